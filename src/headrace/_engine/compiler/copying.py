"""Copies a function into a new graph, node by node. Every pass of the compiler is such a copy."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._engine.compiler.variables import identity_of, set_identity
from headrace._engine.core import static
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.tensor import SymbolicTensor, Tensor


class CompiledGraph(FuncGraph):
    """A graph without scopes or control edges: its nodes run in their order. It counts uses."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.outer_graph = None
        self.origin = Origin(name, None)  # What new nodes stand for.
        self.node_device = ""  # Where they are asked to run.
        # By the tensor's id: its readers, both those in this graph and those yet to be copied.
        self.uses: collections.Counter[int] = collections.Counter()

    def add_bare_node(
        self, op: OpDef, inputs: Sequence[Any], attrs: Attrs, name: str, origin: Origin
    ) -> Operation:
        """Add a node, and leave the shapes of its outputs to the caller."""
        index = len(self.nodes)
        while name in self._by_name:
            name = f"{name}_{index}"
        node = self._by_name[name] = Operation(self, op, name, list(inputs), attrs, origin)
        node.index, node.device = index, self.node_device
        self.nodes.append(node)
        for tensor in inputs:
            self.uses[id(tensor)] += 1
        return node

    def add_node(
        self,
        op: OpDef,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        name: str | None = None,
        origin: Origin | None = None,
    ) -> Operation:
        """Add a node and infer its shapes. If they do not fit, the error is left for the run."""
        origin = origin or self.origin
        name = (name or op.name).rstrip("/")
        node = self.add_bare_node(op, [self.capture(x) for x in inputs], attrs, name, origin)
        try:  # noqa: SIM105 (this is the compiler's hottest line)
            static.infer(node)
        except (ValueError, IndexError, TypeError):
            pass
        return node

    def constant(self, array: np.ndarray, dtype: DType, name: str | None = None) -> SymbolicTensor:
        """Add a Const node. There is nothing to infer."""
        attrs = {"value": array, "dtype": dtype}
        (tensor,) = self.add_bare_node(raw.Const, (), attrs, name or "Const", self.origin).outputs
        tensor.shape, tensor.known = TensorShape.of(array.shape), array
        return tensor

    def full_name(self, name: str) -> str:
        """Names are made unique as nodes are added."""
        return name.rstrip("/")

    def capture(self, tensor: Any) -> SymbolicTensor:
        """The tensor itself, or a constant for an eager one. The inputs never change."""
        if isinstance(tensor, SymbolicTensor):
            assert tensor.op.graph is self, f"{tensor!r} has not been copied"
            return tensor
        return self.constant(tensor._value, tensor.dtype)


def uses(tensor: Any) -> int:
    """How often a tensor of the graph being rewritten is read, or returned."""
    return tensor.op.graph.uses[id(tensor)]


def has_effect(node: Operation, at_least: Effect = Effect.READS) -> bool:
    """Like comparing `node.effect`, but quick for the many ops that call no function."""
    op = node.definition
    calls = _CALLS_FUNCTIONS.get(op)
    if calls is None:
        calls = _CALLS_FUNCTIONS[op] = any("func" in a.kind for a in op.signature.attrs.values())
    return (node.effect if calls else op.effect) >= at_least


_CALLS_FUNCTIONS: dict[OpDef, bool] = {}


class Copy:
    """A function in the making, with the same inputs, outputs and effects as `source`."""

    def __init__(self, source: Function) -> None:
        self.source = source
        self.graph = CompiledGraph(source.name)
        self.values: dict[int, SymbolicTensor] = {}  # What each old tensor has become, by its id.
        self.old_uses = collections.Counter(id(x) for node in source.nodes for x in node.inputs)
        self.old_uses.update(map(id, source.outputs))
        # Nodes that only a target or a control edge asks for still run, since they may fail.
        asked = {control for node in source.nodes for control in node.control_inputs}
        self._unread = [
            node
            for node in sorted(asked.union(source.targets), key=lambda node: node.index)
            if node.outputs and not any(self.old_uses[id(x)] for x in node.outputs)
        ]
        self.old_uses.update(id(node.outputs[0]) for node in self._unread)
        self.results = source.outputs + [node.outputs[0] for node in self._unread]
        self.inputs = [self.graph.add_argument(x, x.op.name) for x in source.inputs]
        for old, new in zip(source.inputs, self.inputs, strict=True):
            set_identity(new, identity_of(old))
        self.removed: set[Operation] = set()

    def bind(self, old: Iterable[SymbolicTensor], new: Iterable[SymbolicTensor]) -> None:
        """Let later nodes read `new` in place of `old`. A fed tensor keeps its fed value."""
        for before, after in zip(old, new, strict=True):
            if id(before) not in self.values:
                self.values[id(before)] = after
                self.graph.uses[id(after)] += self.old_uses[id(before)]

    def inputs_of(self, node: Operation) -> list[SymbolicTensor]:
        """The copies of an old node's inputs. Call it once: it hands their uses to the caller."""
        inputs = [self.values[id(x)] for x in node.inputs]
        for tensor in inputs:
            self.graph.uses[id(tensor)] -= 1
        return inputs

    def clone(self, node: Operation) -> Operation:
        """Copy a node with what is known about its outputs, without inferring that again."""
        copy = self.graph.add_bare_node(
            node.definition, self.inputs_of(node), node.attrs, node.name, node.origin
        )
        copy.device = node.device
        for old, new in zip(node.outputs, copy.outputs, strict=True):
            new.shape, new.known = old.shape, old.known
            if old.contents is not None:
                new.contents = old.contents
        return copy

    def finish(self) -> Function:
        """The new function."""
        outputs = self.graph.outputs = [self.values[id(x)] for x in self.source.outputs]
        given = {x.op for x in self.inputs}
        kept = [self.values.get(id(node.outputs[0])) for node in self._unread]
        targets = [x.op for x in kept if x is not None and x.op not in given]
        targets += [
            node
            for node in self.graph.nodes
            if (has_effect(node, Effect.WRITES) or not node.outputs) and node not in self.removed
        ]
        self.graph.control_outputs = targets = list(dict.fromkeys(targets))
        function = Function(self.source.name, self.graph, self.inputs, outputs, targets)
        function.attrs = self.source.attrs
        return function
