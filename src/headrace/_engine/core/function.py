"""Functions: the part of a graph that computes some outputs from some inputs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, hooks
from headrace._engine.core.dtypes import DType
from headrace._engine.core.graph import Graph, Operation, get_default_graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import Origin, describe
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import current_scopes, override, state
from headrace._engine.core.static import partial_value, static_value
from headrace._engine.core.tensor import Contents, SymbolicTensor, Tensor

_serial = itertools.count()


class Function:
    """A view of a graph. It runs the nodes that `outputs` and `targets` need, in graph order.

    Any tensor can be an input, which cuts off what produces it. `tf.function`, a branch, a loop
    body and a `Session.run` are all Functions.
    """

    def __init__(
        self,
        name: str,
        graph: Graph,
        inputs: Sequence[SymbolicTensor],
        outputs: Sequence[SymbolicTensor],
        targets: Sequence[Operation] = (),
    ) -> None:
        self.name = name
        self.graph = graph
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.targets = list(targets)
        self.attrs: Attrs = {}
        self._schedule: tuple[int, list[Operation]] = (-1, [])

    @property
    def nodes(self) -> list[Operation]:
        """The nodes to run, each after those that it needs unless they form a cycle."""
        if self._schedule[0] != self.graph.edits:
            self._schedule = self.graph.edits, self._needed_nodes()
        return self._schedule[1]

    @nodes.setter
    def nodes(self, nodes: list[Operation]) -> None:
        self._schedule = self.graph.edits, nodes

    def _needed_nodes(self) -> list[Operation]:
        given = {id(tensor) for tensor in self.inputs}

        def is_fed(node: Operation) -> bool:
            return bool(node.outputs) and all(id(output) in given for output in node.outputs)

        def needs(node: Operation) -> list[Operation]:
            data = [tensor.op for tensor in node.inputs if id(tensor) not in given]
            return data + [control for control in node.control_inputs if not is_fed(control)]

        pending = [tensor.op for tensor in self.outputs if id(tensor) not in given]
        pending += [target for target in self.targets if not is_fed(target)]
        found: dict[Operation, list[Operation]] = {}
        while pending:
            node = pending.pop()
            if node not in found:
                found[node] = needs(node)
                pending += found[node]
        ordered = sorted(found, key=lambda node: node.index)
        return _dependencies_first(ordered, found) if self.graph.edits else ordered

    @functools.cached_property
    def effect(self) -> Effect:
        """The strongest effect of any node."""
        return max((node.effect for node in self.nodes), default=Effect.NONE)

    def constant_inputs(self) -> dict[int, np.ndarray]:
        """The inputs that have the same value at every call, by position: captured constants."""
        captured = {id(tensor) for tensor in getattr(self.graph, "internal_captures", ())}
        values = [static_value(t) if id(t) in captured else None for t in self.inputs]
        return {index: value for index, value in enumerate(values) if value is not None}

    @functools.cached_property
    def run(self) -> hooks.Runner:
        """The compiled function, from a sequence of input arrays to one of output arrays."""
        return hooks.compile_function(self)

    def __repr__(self) -> str:
        return f"<Function {self.name}>"


def all_nodes(function: Function) -> Iterator[Operation]:
    """The nodes of a function and of those that it calls."""
    for node in function.nodes:
        yield node
        for inner in node.functions():
            yield from all_nodes(inner)


def _dependencies_first(
    nodes: list[Operation], needs: dict[Operation, list[Operation]]
) -> list[Operation]:
    """Reorder after edits made nodes depend on later ones. A loop's back edge is ignored."""
    ordered, seen = [], set()
    stack = [(node, False) for node in reversed(nodes)]
    while stack:
        node, ready = stack.pop()
        if ready:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(n, False) for n in needs[node] if not n.type.endswith("NextIteration")]
    return ordered


class FuncGraph(Graph):
    """The graph of a function being traced. Tensors from outside become extra inputs."""

    building_function = keeps_program_order = True
    structured_outputs: Any = None  # Both are set for the trace of a `tf.function`.
    signature: Callable[[], Any] = staticmethod(lambda: None)
    structured_input_signature = property(lambda self: self.signature())

    def __init__(self, name: str, captures_any_graph: bool = False) -> None:
        super().__init__()
        self.name = name
        self.outer_graph = state.graph
        self.arguments: list[SymbolicTensor] = []
        self.control_outputs: list[Operation] = []
        self.outputs: list[SymbolicTensor] = []
        self.variables_read: MutableMapping[int, Any] = {}
        self._captures: dict[int, tuple[Tensor, SymbolicTensor]] = {}
        # A gradient function reads the tensors of a forward graph that does not enclose it.
        self._captures_any_graph = captures_any_graph
        outer = get_default_graph()
        self.seed = outer.seed
        self._collections = outer._collections
        self.scopes.gradient_overrides = current_scopes().gradient_overrides

    def _placeholder(
        self, dtype: DType, shape: TensorShape, contents: Contents | None, name: str
    ) -> SymbolicTensor:
        with override(self.scopes, name="", controls=(), devices=()):
            attrs = {"dtype": dtype, "shape": shape}
            (tensor,) = self.add_node(raw.Placeholder, (), attrs, name).outputs
        tensor.contents = contents
        return tensor

    def add_argument(self, like: Any, name: str = "arg") -> SymbolicTensor:
        """Add an input with the dtype, shape and contents of a tensor or a TensorSpec."""
        contents = getattr(like, "contents", None)
        self.arguments.append(self._placeholder(like.dtype, like.shape, contents, name))
        return self.arguments[-1]

    def capture(self, tensor: Any) -> SymbolicTensor:
        """The tensor of this graph that stands for `tensor`."""
        if isinstance(tensor, SymbolicTensor) and tensor.op.graph is self:
            return tensor
        if id(tensor) not in self._captures:
            if isinstance(tensor, SymbolicTensor) and not self._can_see(tensor.graph):
                raise TypeError(
                    f"{tensor!r} is out of scope and cannot be used here. It belongs to "
                    f"{tensor.graph}, where it was made by "
                    f"{describe(tensor.op.type, tensor.op.origin)}. Return it from there."
                )
            inner = self._placeholder(tensor.dtype, tensor.shape, tensor.contents, "capture")
            if tensor.dtype not in (dtypes.resource, dtypes.variant):
                inner.known = partial_value(tensor)
            self._captures[id(tensor)] = tensor, inner
        return self._captures[id(tensor)][1]

    def _can_see(self, graph: Graph) -> bool:
        inner: Graph | None = self
        while isinstance(inner, FuncGraph):
            if inner._captures_any_graph or inner.outer_graph is graph:
                return True
            inner = inner.outer_graph
        return not graph.building_function

    @property
    def captures(self) -> list[tuple[Tensor, SymbolicTensor]]:
        """Each tensor from outside, with the input that stands for it."""
        return list(self._captures.values())

    @property
    def external_captures(self) -> list[Tensor]:
        """The tensors from outside."""
        return [outer for outer, _ in self._captures.values()]

    @property
    def internal_captures(self) -> list[SymbolicTensor]:
        """The inputs that stand for tensors from outside."""
        return [inner for _, inner in self._captures.values()]

    @property
    def inputs(self) -> list[SymbolicTensor]:
        """The arguments, then the captures."""
        return self.arguments + self.internal_captures

    def add_node(
        self,
        op: OpDef,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        name: str | None = None,
        origin: Origin | None = None,
    ) -> Operation:
        """Add a node. One that changes state will run whether or not an output needs it."""
        node = super().add_node(op, inputs, attrs, name, origin)
        if node.effect is Effect.WRITES:
            self.control_outputs.append(node)
        return node

    def _control_node(self, item: Any) -> Operation | None:
        node = item if isinstance(item, Operation) else getattr(item, "op", None)
        if node is None or node.graph is not self:
            return None  # What is outside has run before the function is called.
        return node

    def variable_accessed(self, variable: Any) -> None:
        """Remember a variable, so that tapes around a call can watch it."""
        self.variables_read.setdefault(id(variable), variable)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables that are read."""
        return tuple(self.variables_read.values())

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        """The trainable ones among `variables`."""
        return tuple(variable for variable in self.variables if variable.trainable)

    def finish(self, outputs: Iterable[Tensor]) -> Function:
        """The function from all inputs to `outputs`, with all effects."""
        self.outputs = [self.capture(tensor) for tensor in outputs]
        name = f"{self.name}_{next(_serial)}"
        return Function(name, self, self.inputs, self.outputs, self.control_outputs)

    def __repr__(self) -> str:
        return f"FuncGraph(name={self.name})"
