"""The graphs of branches and loop bodies, and the nodes that call them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import constant_of
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.shape import SCALAR, TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import current_scopes, inside_function
from headrace._engine.core.tensor import Contents, SymbolicTensor, Tensor, TensorSpec
from headrace._engine.ops._list_value import zeros_array
from headrace._engine.ops.tensor_lists import shape_vector

_ONLY_REPORT = ("Assert", "PrintV2", "Print")  # They have effects, but change no variable.


class BodyGraph(FuncGraph):
    """The graph of a branch, or of a loop's body or condition."""

    is_control_flow_graph = True

    def __init__(self, name: str, captures_any_graph: bool = False) -> None:
        super().__init__(name, captures_any_graph)
        outer = self.outer_graph
        # In a Session's graph an effect happens only if a result depends on it, here as outside.
        is_users = outer is not None and not captures_any_graph
        self._in_session: bool = is_users and (
            outer._in_session if isinstance(outer, BodyGraph) else not inside_function()
        )
        self.outer_controls: list[Operation] = []

    def add_node(
        self,
        op: OpDef,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        name: str | None = None,
        origin: Origin | None = None,
    ) -> Operation:
        """Add a node. A copy, which has an origin, keeps the effect that it had in its function."""
        node = super().add_node(op, inputs, attrs, name, origin)
        if self._in_session and origin is None and self.control_outputs[-1:] == [node]:
            self.control_outputs.pop()
        return node

    def _control_node(self, item: Any) -> Operation | None:
        node = item if isinstance(item, Operation) else getattr(item, "op", None)
        if self._in_session and isinstance(node, Operation) and node.graph is not self:
            self.outer_controls.append(node)
        return super()._control_node(item)

    def function(self, inputs: Sequence[SymbolicTensor], outputs: Sequence[Tensor]) -> Function:
        """The function with these inputs and outputs, and all effects."""
        function = self.finish(outputs)
        function.inputs = list(inputs)
        return function


@contextlib.contextmanager
def calling(graphs: Sequence[BodyGraph]) -> Iterator[None]:
    """The scope in which to add the ops that stand for these graphs."""
    for graph in graphs:
        for variable in graph.variables_read.values():
            variable._accessed()
    with control_dependencies([node for graph in graphs for node in graph.outer_controls]):
        yield


def _all_captures(graphs: Sequence[BodyGraph]) -> list[Tensor]:
    return list({id(t): t for graph in graphs for t in graph.external_captures}.values())


def scalar(value: Any, dtype: dtypes.DType = dtypes.int32) -> Tensor:
    """A constant."""
    return constant_of(np.array(value, dtype.numpy), dtype)


def empty_list(element_shape: TensorShape, dtype: dtypes.DType) -> Tensor:
    """A list to push tensors on."""
    return raw.EmptyTensorList(shape_vector(element_shape), -1, element_dtype=dtype)


def stand_in(like: Any) -> Tensor:
    """A value that nobody will read, to fill the place of a tensor that was not computed."""
    if like.dtype is dtypes.variant:
        contents = getattr(like, "contents", None)
        return raw.OptionalNone() if contents is None else empty_list(*contents)
    if like.dtype is dtypes.resource:
        return raw.FakeParam(dtype=like.dtype, shape=like.shape)
    sizes = np.array([size or 0 for size in like.shape.sizes or ()], np.int32)
    return raw.Fill(sizes, constant_of(zeros_array((), like.dtype), like.dtype))


def add_branches(
    selector: Tensor,
    graphs: Sequence[BodyGraph],
    results: Sequence[Sequence[Tensor]],
    arguments: Sequence[Tensor] = (),
    *,
    by_index: bool = False,
) -> list[Tensor]:
    """Add an If, or a Case if `by_index`. Each graph has one argument for each of `arguments`."""
    outputs = [[*map(graph.capture, own)] for graph, own in zip(graphs, results, strict=True)]
    captures = _all_captures(graphs)
    branches = [
        graph.function([*graph.arguments, *map(graph.capture, captures)], own)
        for graph, own in zip(graphs, outputs, strict=True)
    ]
    shapes = [tensor.shape for tensor in outputs[0]]
    for own in outputs[1:]:
        shapes = [
            a.most_specific_compatible_shape(b.shape) for a, b in zip(shapes, own, strict=True)
        ]
    attrs: dict[str, Any] = {"Tout": [t.dtype for t in outputs[0]], "output_shapes": shapes}
    if by_index:
        attrs["branches"] = branches
    else:
        attrs["then_branch"], attrs["else_branch"] = branches
    prefix = "" if any(branch.effect for branch in branches) else "Stateless"
    op = getattr(raw, prefix + ("Case" if by_index else "If"))
    with calling(graphs):
        return op(selector, [*arguments, *captures], name=current_scopes().name or None, **attrs)


def may_change_variables(function: Function) -> bool:
    """Whether a function could assign a variable."""
    return any(
        (node.definition.effect is Effect.WRITES and node.type not in _ONLY_REPORT)
        or any(map(may_change_variables, node.functions()))
        for node in function.nodes
    )


class Loop:
    """A While node under construction. Variables can be added while its body is being traced.

    Its inputs are laid out as TensorFlow's gradient expects of a saved loop: a count of the steps,
    their limit, the variables, and then what the body and the condition capture.
    """

    def __init__(self, body: BodyGraph, limit: Tensor | None = None) -> None:
        self.body = body
        self._is_limited = limit is not None
        self._types: list[Any] = []
        self._initial: dict[int, Tensor] = {}
        self._next: dict[int, Tensor] = {}
        limit = scalar(-1) if limit is None else limit
        self.counter = self.carry(scalar(0, limit.dtype))
        self._limit = self.carry(limit, SCALAR)

    def carry(self, initial: Tensor, shape: TensorShape | None = None) -> SymbolicTensor:
        """Add a variable with an initial value, and return the body's tensor for it."""
        spec = TensorSpec(initial.shape if shape is None else shape, initial.dtype)
        variable = self.declare(spec, initial.contents)
        self.start(variable, initial)
        return variable

    def declare(self, spec: TensorSpec, contents: Contents | None = None) -> SymbolicTensor:
        """Add a variable whose initial value `start` will give."""
        spec.contents = contents  # type: ignore[attr-defined]
        self._types.append(spec)
        return self.body.add_argument(spec)

    def start(self, variable: Tensor, initial: Tensor) -> None:
        """Set the value that a variable has before the first step."""
        self._initial[id(variable)] = initial

    def advance(self, variable: Tensor, value: Tensor) -> None:
        """Set the value that a variable has after a step."""
        self._next[id(variable)] = value

    def finish(
        self, test: Callable[[Callable[[Tensor], Tensor]], Any] | None = None, parallel: int = 10
    ) -> Callable[[Tensor], Tensor]:
        """Add the node, and return a function from each variable to its final value.

        `test` computes the condition, given a function from each variable to its current value.
        """
        body, variables = self.body, self.body.arguments
        cond = BodyGraph(body.name.replace("body", "cond"), body._captures_any_graph)
        with cond.as_default():
            current = {
                id(v): cond.add_argument(spec)
                for v, spec in zip(variables, self._types, strict=True)
            }
            goes_on = None if test is None else test(lambda variable: current[id(variable)])
            if self._is_limited:
                below = raw.Less(*cond.arguments[:2])
                goes_on = below if goes_on is None else raw.LogicalAnd(below, goes_on)
            goes_on = cond.capture(goes_on)
        with body.as_default():
            self.advance(self.counter, self.counter + 1)
            results = [body.capture(self._next.get(id(v), v)) for v in variables]
        with calling([cond, body]):
            captures = _hoist_reads([(cond, [goes_on]), (body, results)])
            kept = [*map(body.capture, captures)]
            functions = {
                "cond": cond.function([*cond.arguments, *map(cond.capture, captures)], [goes_on]),
                "body": body.function(variables + kept, results + kept),
            }
            op = raw.While if any(f.effect for f in functions.values()) else raw.StatelessWhile
            outputs = op(
                [*(self._initial[id(v)] for v in variables), *captures],
                output_shapes=[each.shape for each in self._types + captures],
                parallel_iterations=parallel,
                name=current_scopes().name or None,
                **functions,
            )
        final = dict(zip(map(id, variables), outputs, strict=False))
        return lambda variable: final[id(variable)]


def _hoist_reads(parts: list[tuple[BodyGraph, list[Any]]]) -> list[Tensor]:
    """Read variables before a loop that changes none, and return what the loop then captures.

    The weights are then loop invariants, which a gradient need not save at each step.
    """
    graphs = [graph for graph, _ in parts]
    views = [Function("", g, g.inputs, outputs, g.control_outputs) for g, outputs in parts]
    if any(map(may_change_variables, views)):
        return _all_captures(graphs)
    values: dict[int, Tensor] = {}
    still_used = set()
    for graph, view in zip(graphs, views, strict=True):
        outer = {id(inner): tensor for tensor, inner in graph.captures}
        for node in view.nodes:
            handle = outer.get(id(node.inputs[0])) if node.type == "ReadVariableOp" else None
            if handle is not None and "_gradient_op_type" not in node.attrs:
                dtype = node.attrs["dtype"]
                if id(handle) not in values:
                    read = values[id(handle)] = raw.ReadVariableOp(handle, dtype=dtype)
                    read.op.device = node.device or read.op.device
                # The node changes in place, because a custom gradient may hold its output.
                node.definition, node.type, node.attrs = raw.Identity, "Identity", {"T": dtype}
                node.inputs = [graph.capture(values[id(handle)])]
        inputs = [*view.outputs, *(tensor for node in view.nodes for tensor in node.inputs)]
        still_used |= {id(outer[id(tensor)]) for tensor in inputs if id(tensor) in outer}
    return [t for t in _all_captures(graphs) if id(t) in still_used or id(t) not in values]
