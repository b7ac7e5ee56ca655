"""What the gradients of branches and loops share.

A gradient is traced against a private copy of the forward function. Whatever it reads of that
copy becomes a further output of the forward node, so no effect happens twice.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import constant_of
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import OpDef
from headrace._engine.core.replay import replay
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import override, paused_recording
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.ops._rules import int_vector, shape_of
from headrace._engine.ops.tensor_lists import unset_like
from headrace._engine.transforms.backprop import is_differentiable
from headrace._engine.transforms.control.bodies import BodyGraph, scalar

# What these tell of a tensor is smaller than the tensor, so it is saved in its place.
_MEASURES = {"Shape", "ShapeN", "Size", "Rank", "TensorListLength", "TensorListElementShape"}


def origin_of(tensor: SymbolicTensor, inputs: Collection[int] = ()) -> SymbolicTensor:
    """The first tensor with the same value, looking through identities and loop invariants."""
    while id(tensor) not in inputs and "_gradient_op_type" not in tensor.op.attrs:
        node, index = tensor.op, tensor.value_index
        is_loop = node.type in ("While", "StatelessWhile")
        if node.type != "Identity" and not (is_loop and is_invariant(node.attrs["body"], index)):
            break
        tensor = node.inputs[index]
    return tensor


def is_invariant(body: Function, index: int) -> bool:
    """Whether a loop's body passes this variable on unchanged."""
    variable = body.inputs[index]
    unchanged = origin_of(body.outputs[index], (id(variable),)) is variable
    return unchanged or variable.dtype is dtypes.resource


class Forward:
    """A copy of a function, which may gain inputs and outputs."""

    def __init__(self, function: Function, given: Sequence[Tensor]) -> None:
        self.graph = BodyGraph(getattr(function.graph, "name", "function"))
        self.graph.scopes.gradient_overrides = {}
        self.inputs = self.graph.arguments
        for old, actual in zip(function.inputs, given, strict=True):
            new = self.graph.add_argument(old)
            new.known, new.contents = old.known, old.contents or actual.contents
        with self.graph.as_default():
            self.outputs: list[Any] = replay(function, self.inputs)

    def function(self) -> Function:
        """The copy as it is now."""
        return self.graph.finish(self.outputs)


@contextlib.contextmanager
def aside(graph: Graph, scope: str = "") -> Iterator[None]:
    """Add nodes to a graph, unseen by tapes and free of the open control dependencies."""
    with graph.as_default(), paused_recording(), override(graph.scopes, name=scope, controls=()):
        yield


def widen(node: Operation, attrs: Attrs, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    """Give a node other attributes, further inputs, and further outputs like the given tensors."""
    # Copies of the node share its attributes, and a gradient walk is reading its inputs.
    node.attrs, node.inputs = node.attrs | attrs, [*node.inputs, *inputs]
    for like in outputs:
        node.outputs.append(SymbolicTensor(node, len(node.outputs), like.dtype, like.shape))
        node.outputs[-1].contents = like.contents
    if "output_shapes" in node.attrs:
        shapes = node.attrs["output_shapes"]
        node.attrs["output_shapes"] = (*shapes, *(t.shape for t in node.outputs[len(shapes) :]))
    node.graph.edits += 1


def given_inputs(call: OpCall) -> list[Tensor]:
    """A node's inputs as its caller knows them, which is how tapes know them too."""
    return [*call.inputs, *call.node.inputs[len(call.inputs) :]]


def dense_shape(source: Tensor) -> Tensor:
    """The shape of the gradient of a tensor, or of a variable's handle."""
    if source.dtype is not dtypes.resource:
        return shape_of(source)
    if source.contents is not None and source.contents.shape.is_fully_defined():
        return int_vector(source.contents.shape.as_list())
    return raw.VariableShape(source)


def zeros_for(source: Tensor, dtype: dtypes.DType) -> Tensor:
    """A gradient of zero for a tensor, a list or a variable's handle."""
    if dtype is dtypes.variant:
        return raw.ZerosLike(source)
    return raw.Fill(dense_shape(source), scalar(0, dtype))


class BackwardGraph(BodyGraph):
    """The graph of a gradient, whose ops may take the tensors of the forward function."""

    def __init__(self, name: str, forward: Forward, outer: dict[int, Tensor]) -> None:
        """`outer` has, by id, the forward inputs whose values can be had from outside."""
        super().__init__(name, captures_any_graph=True)
        self._forward = forward.graph
        self._outer = outer
        self._resolved: dict[int, SymbolicTensor] = {}
        self.recomputed: set[Operation] = set()  # Forward nodes to copy, instead of saving.
        # Gives this graph a tensor for any other forward value.
        self.restore: Callable[[SymbolicTensor], SymbolicTensor] = self.add_argument
        self.saved: list[tuple[SymbolicTensor, SymbolicTensor]] = []

    def _is_forward(self, tensor: Any) -> bool:
        return isinstance(tensor, SymbolicTensor) and tensor.op.graph is self._forward

    def _needs_saving(self, tensor: Any) -> bool:
        if not self._is_forward(tensor):
            return False
        tensor = origin_of(tensor)
        return id(tensor) not in self._outer and tensor.op not in self.recomputed

    def capture(self, tensor: Any) -> SymbolicTensor:
        """The tensor of this graph that stands for `tensor`."""
        if not self._is_forward(tensor):
            return super().capture(tensor)
        first = origin_of(tensor)
        if id(first) not in self._resolved:
            with aside(self, "forward/"):
                self._resolve(first)
        return self._resolved[id(first)]

    def _resolve(self, wanted: SymbolicTensor) -> None:
        resolved, pending = self._resolved, [wanted]
        while pending:
            tensor = pending.pop()
            node, value = tensor.op, static_value(tensor)
            if id(tensor) in resolved:
                continue
            if id(tensor) in self._outer:
                resolved[id(tensor)] = super().capture(self._outer[id(tensor)])
            elif value is not None and (node.type == "Const" or not is_differentiable(tensor)):
                resolved[id(tensor)] = super().capture(constant_of(value, tensor.dtype))
            elif node not in self.recomputed:
                resolved[id(tensor)] = restored = self.restore(tensor)
                restored.contents = tensor.contents
                restored.known = None if is_differentiable(tensor) else tensor.known
                self.saved.append((tensor, restored))
            elif missing := [t for t in map(origin_of, node.inputs) if id(t) not in resolved]:
                pending += [tensor, *missing]
            else:
                copy = super().add_node(node.definition, node.inputs, node.attrs, None, node.origin)
                resolved.update(zip(map(id, node.outputs), copy.outputs, strict=True))

    def add_node(
        self,
        op: OpDef,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        name: str | None = None,
        origin: Origin | None = None,
    ) -> Operation:
        """Add a node. One that only measures a forward tensor goes to the forward graph."""
        if op.name in _MEASURES and all(map(self._needs_saving, inputs)):
            return self._forward.add_node(op, inputs, attrs)
        if op.name == "ZerosLike" and self._needs_saving(inputs[0]):
            like, zeros = inputs[0], None
            if like.dtype.is_numeric:
                zeros = zeros_for(like, like.dtype)
            elif like.contents is not None and like.contents.dtype is not dtypes.variant:
                zeros = unset_like(like, like.contents.dtype)
            if isinstance(zeros, SymbolicTensor):
                return zeros.op
        return super().add_node(op, inputs, attrs, name, origin)
