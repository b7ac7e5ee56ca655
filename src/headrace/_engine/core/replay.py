"""Applies a function's ops again in the current context, which inlines it or runs it op by op."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.devices import is_accelerator
from headrace._engine.core.dispatch import apply_with_node
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.registry import Effect
from headrace._engine.core.scopes import device
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import SymbolicTensor, Tensor


def replay(function: Function, args: Sequence[Tensor]) -> list[Tensor]:
    """Apply the ops of `function` to `args`, one per input, and return its outputs."""
    return replay_with_effects(function, args)[0]


def replay_with_effects(
    function: Function, args: Sequence[Tensor]
) -> tuple[list[Tensor], Operation | None]:
    """Like `replay`. In a Session's graph, also return the node that completes the effects."""
    graph = state.graph
    copies = _Copies(function, args)
    # A Session runs only what edges ask for, so there program order must become edges.
    needs_edges = graph is not None and not graph.keeps_program_order
    last_effect = None
    for node in function.nodes:
        if needs_edges and node.effect:
            last_effect = copies.copy(node, last_effect)
        else:
            copies.copy(node, None)
    outputs = [copies.values[id(tensor)] for tensor in function.outputs]
    if graph is None or last_effect is None or function.effect is not Effect.WRITES:
        return outputs, None
    with graph.control_dependencies([last_effect]):
        return [raw.Identity(tensor) for tensor in outputs], last_effect


class _Copies:
    """What each tensor of the function has become."""

    def __init__(self, function: Function, args: Sequence[Tensor]) -> None:
        self.function = function
        self.values = {id(old): new for old, new in zip(function.inputs, args, strict=True)}
        self.nodes: dict[Operation, Operation] = {}
        self.graph = state.graph

    def copy(self, node: Operation, after: Operation | None) -> Operation | None:
        attrs, values, graph = node.attrs, self.values, state.graph
        if CUSTOM_GRADIENT in attrs:
            attrs = attrs | {CUSTOM_GRADIENT: self._moved_gradient(node)}
        inputs = [values[id(tensor)] for tensor in node.inputs]
        scope: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if graph is not None and (node.control_inputs or after or node.device):
            controls = [self.nodes.get(control) for control in node.control_inputs] + [after]
            scope = override(
                graph.scopes,
                controls=(*graph.scopes.controls, *filter(None, controls)),
                devices=graph.scopes.devices + (node.device,) * bool(node.device),
            )
        elif graph is None and node.device and is_accelerator(node.device):
            scope = device(node.device)
        with scope:
            outputs, copy = apply_with_node(node.definition, inputs, attrs, node.name, node.origin)
        for old, new in zip(node.outputs, outputs, strict=True):
            values.setdefault(id(old), new)
            if isinstance(new, SymbolicTensor):
                new.contents = new.contents or old.contents
                if new.shape.is_compatible_with(old.shape):
                    new.set_shape(old.shape)  # Keep what the user declared.
        if copy is not None:
            self.nodes[node] = copy
        return copy

    def _resolve(self, tensor: Tensor) -> Tensor:
        """The copy of a tensor. One that no output needed is computed now."""
        if not isinstance(tensor, SymbolicTensor):
            return tensor
        graph = self.function.graph
        if tensor.graph is not graph:
            inner = graph.capture(tensor) if id(tensor) in getattr(graph, "_captures", ()) else None
            return self.values.get(id(inner), tensor)
        if id(tensor) in self.values:
            return self.values[id(tensor)]
        known = [t for node in graph.nodes for t in node.outputs if id(t) in self.values]
        rest = Function("rest", graph, known, [tensor])
        return replay(rest, [self.values[id(t)] for t in known])[0]

    def _moved_gradient(self, node: Operation) -> Callable[..., Any]:
        """A custom gradient is Python code that closes over the old graph's tensors.

        So it is traced when needed, and that trace is replayed on their copies.
        """

        def gradient(call: OpCall, *upstream: Any) -> list[Any]:
            backward = FuncGraph("custom_gradient", captures_any_graph=True)
            given = [None if g is None else convert_to_tensor(g) for g in upstream]
            with backward.as_default():
                stand_ins = [None if g is None else backward.add_argument(g) for g in given]
                old = OpCall(node.definition, node.inputs, node.outputs, node.attrs, call.needed)
                results = node.attrs[CUSTOM_GRADIENT](old, *stand_ins)
                function = backward.finish(convert_to_tensor(g) for g in results if g is not None)
            args = [g for g in given if g is not None]
            moved = iter(replay(function, [*args, *map(self._resolve, backward.external_captures)]))
            return [None if g is None else next(moved) for g in results]

        return gradient
