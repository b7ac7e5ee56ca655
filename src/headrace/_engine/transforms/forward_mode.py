"""`tf.autodiff.ForwardAccumulator`: derivatives along one direction, computed as ops run."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.ops._rules import zeros_like
from headrace._engine.transforms.backprop import (
    UnconnectedGradients,
    _input_gradients,
    is_differentiable,
    source_tensor,
    zero_gradient,
)
from headrace._engine.transforms.tape import GradientTape


class ForwardAccumulator:
    """Computes, for each tensor of its `with` block, the Jacobian by `primals` times `tangents`."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        # By id: a weak reference to a tensor, and its tangent or the reason why it has none.
        self._tangents: dict[int, tuple[Any, Any]] = {}
        self._has_started = False
        sources, directions = nest.flatten(primals), nest.flatten(tangents)
        if len(sources) != len(directions):
            raise ValueError(f"Got {len(directions)} tangents for {len(sources)} primals.")
        for source, direction in zip(sources, directions, strict=True):
            tensor = source_tensor(source)
            if id(tensor) in self._tangents:
                raise ValueError(f"{source!r} was specified as a primal multiple times.")
            self._set(tensor, convert_to_tensor(direction, source.dtype))

    def __enter__(self) -> ForwardAccumulator:
        if self in state.recorders:
            raise ValueError("This accumulator is already recording.")
        self._has_started = True
        state.recorders += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        state.recorders = tuple([each for each in state.recorders if each is not self])

    def _set(self, tensor: Tensor, tangent: Any) -> None:
        key, table = id(tensor), self._tangents
        table[key] = weakref.ref(tensor, lambda _: table.pop(key, None)), tangent

    def _get(self, tensor: Tensor) -> Any:
        if id(tensor) not in self._tangents and isinstance(tensor, SymbolicTensor):
            node = tensor.op
            entry = self._tangents.get(id(node)) if node.functions() else None
            if entry is not None:  # A branch or loop has gained outputs since it was recorded.
                self.record(node.definition, entry[1], node.outputs, node.attrs)
        return self._tangents.get(id(tensor), (None, None))[1]

    def variable_accessed(self, variable: Any) -> None:
        """Only primals have tangents, so a read needs no attention. Variables call this."""

    def record(
        self, op: OpDef, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        """Compute the tangents of an op's outputs. The dispatcher calls this."""
        tangents = [*map(self._get, inputs)]
        is_reached = any(tangent is not None for tangent in tangents)
        new = [t for t in outputs if is_differentiable(t) and id(t) not in self._tangents]
        if not (is_reached and new and (op.differentiable or "_gradient_op_type" in attrs)):
            return
        call = OpCall(op, inputs, tuple(outputs), attrs, [t is not None for t in tangents])
        if call.node is not None:
            self._set(call.node, inputs)
        # Recorders that were opened earlier see these ops, which gives higher derivatives.
        recorders = state.recorders
        outer = recorders[: recorders.index(self)] if self in recorders else recorders
        with override(state, recorders=outer):
            try:
                results = _pushed_forward(call, tangents, new)
            except LookupError as error:
                results = [error] * len(new)  # It matters only if someone asks for them.
        for output, tangent in zip(new, results, strict=True):
            self._set(output, tangent)

    def jvp(self, primals: Any, unconnected_gradients: Any = UnconnectedGradients.NONE) -> Any:
        """The tangent of each tensor in a nest, or None if it does not depend on the primals."""
        zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        if not self._has_started:
            raise ValueError("Called jvp() without first tracing anything.")

        def tangent_of(value: Any) -> Any:
            tangent = self._get(source_tensor(value))
            if isinstance(tangent, LookupError):
                raise tangent
            return zero_gradient(source_tensor(value)) if tangent is None and zeros else tangent

        return nest.map_structure(tangent_of, primals)


def _pushed_forward(call: OpCall, tangents: list[Any], wanted: list[Tensor]) -> list[Any]:
    """A gradient is linear in its upstream, so differentiating by that transposes it."""
    upstream = {id(t): zeros_like(t) for t in wanted if t.dtype.name != "resource"}
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(list(upstream.values()))
        gradients = _input_gradients(call, [upstream.get(id(t)) for t in call.outputs])
        pairs = zip(gradients, tangents, strict=True)
        live = [(convert_to_tensor(g), t) for g, t in pairs if g is not None and t is not None]
    for _, tangent in live:
        if isinstance(tangent, LookupError):
            raise tangent
    results = tape.gradient([g for g, _ in live], upstream, [t for _, t in live])
    results = {key: convert_to_tensor(r) for key, r in results.items() if r is not None}
    # A handle passes through an op unchanged, and so does the tangent of its variable.
    passed = dict(zip(map(id, call.outputs), tangents, strict=False))
    return [results.get(id(t)) if id(t) in upstream else passed.get(id(t)) for t in wanted]
