"""Copies the nodes of a function into the current graph, as current ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.dispatch import match_call
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.op_call import CUSTOM_GRADIENT
from headrace._engine.core.state import state
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.transforms.legacy import expansions, variables
from headrace._engine.transforms.legacy.flow import ALIASES, malformed
from headrace._engine.transforms.legacy.variables import VARIABLES, Ref

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})


def current_graph() -> Any:
    """The graph that copies go to."""
    return state.graph


class Copier:
    """Knows what each tensor of a function has become: a tensor of any open graph, or a Ref."""

    def __init__(
        self,
        function: Function,
        args: Sequence[Any],
        rewrite: Callable[[Function], Function],
        keeps_shapes: bool = True,
    ) -> None:
        """`rewrite` gives the new form of a function in an attribute."""
        self.function = function
        self.values = {id(old): new for old, new in zip(function.inputs, args, strict=True)}
        self.fed = set(self.values)
        self.rewrite = rewrite
        self.keeps_shapes = keeps_shapes
        self.root = current_graph()
        self.lists = expansions.arrays_as_lists(function)
        # The new graph has no control edges: its nodes run in order, and these are its targets.
        self._asked = {control for node in function.nodes for control in node.control_inputs}
        self._asked.update(function.targets)

    def run(self) -> list[SymbolicTensor]:
        """Copy the function, and return its outputs."""
        for node in self.function.nodes:
            self.copy(node)
        return [self.tensor(output) for output in self.function.outputs]

    def tensor(self, old: SymbolicTensor) -> Any:
        """The value of a tensor for one consumer. A variable is read now."""
        value = self.values[id(old)]
        return value.read(current_graph()) if type(value) is Ref else value

    def handle(self, old: SymbolicTensor, reader: Operation) -> Ref:
        """The variable that a tensor refers to."""
        value = self.values[id(old)]
        if type(value) is not Ref:
            raise malformed(reader, f"needs a variable, but {old.name} is a plain value here.")
        return value

    def bind(self, old: SymbolicTensor, new: Any) -> None:
        """Let later nodes use `new` for `old`, unless that is fed."""
        if id(old) not in self.fed:
            self.values[id(old)] = new

    def keep(self, node: Operation) -> None:
        """Make a new node run even if nothing reads it."""
        if isinstance(node.graph, FuncGraph) and node.type not in ("Const", "VarHandleOp"):
            node.graph.control_outputs.append(node)

    def finish(self, node: Operation, outputs: Sequence[Any]) -> None:
        """Bind all outputs of a node."""
        for old, new in zip(node.outputs, outputs, strict=True):
            self.bind(old, new)
        if node in self._asked and node.definition.name not in CALLS:
            for new in outputs:
                if isinstance(new, SymbolicTensor):
                    self.keep(new.op)

    def copy(self, node: Operation) -> None:
        """Copy one node, whose inputs have been."""
        if node.type in ALIASES:
            self.finish(node, [self.values[id(node.inputs[0])] for _ in node.outputs])
            return
        try:
            outputs = self._translated(node)
        except (ValueError, TypeError) as error:
            raise errors.InvalidArgumentError.of(str(error)) from None
        for old, new in zip(node.outputs, outputs, strict=True):
            self.declare(old, new)
        self.finish(node, outputs)

    def declare(self, old: SymbolicTensor, new: Any) -> None:
        """Pass on what the file or the user declared about a tensor to its new form."""
        is_new = isinstance(new, SymbolicTensor) and new.op.graph is state.graph
        if is_new and self.keeps_shapes and new.dtype is old.dtype and new.op.type != "Placeholder":
            new.contents = new.contents or old.contents
            if new.shape.sizes != old.shape.sizes and new.shape.is_compatible_with(old.shape):
                new.set_shape(old.shape)

    def _translated(self, node: Operation) -> Sequence[Any]:
        op, graph = node.definition, current_graph()
        if op.name in VARIABLES:
            home = graph if op.name == "TemporaryVariable" else self.root
            return [Ref(variables.add_handle(home, node, node.name), node)]
        if variables.takes_variable(op):
            return self._on_resource(node)
        inputs = [self.tensor(tensor) for tensor in node.inputs]
        if op.name in CALLS and CUSTOM_GRADIENT not in node.attrs:
            return self.inline(node.attrs["f"], inputs)
        if node in self.lists or op.name in expansions.EXPANSIONS:
            first = len(graph.nodes)
            if node in self.lists:
                outputs = expansions.list_op(node, inputs, self.lists[node])
            else:
                outputs = expansions.EXPANSIONS[op.name](inputs, node.attrs)
            for made in graph.nodes[first:]:
                made.origin = node.origin
            return outputs
        attrs = node.attrs
        if node.functions():
            attrs = {name: self._with_new_functions(value) for name, value in attrs.items()}
        new = graph.add_node(op, inputs, attrs, node.name, node.origin)
        new.device = node.device
        if node in self._asked and not node.outputs:
            self.keep(new)
        return new.outputs

    def inline(self, function: Function, args: Sequence[Any]) -> list[SymbolicTensor]:
        """Copy a function that a node calls."""
        return type(self)(function, args, self.rewrite, self.keeps_shapes).run()

    def _with_new_functions(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._with_new_functions, value))
        return self.rewrite(value) if isinstance(value, Function) else value

    def _on_resource(self, node: Operation) -> Sequence[Any]:
        signature, op = node.definition.signature, variables.resource_form(node.definition)
        args = [
            self.handle(tensor, node).handle if arg.is_ref else self.tensor(tensor)
            for arg, tensor in zip(signature.inputs, node.inputs, strict=True)
        ]
        given = {"dtype": node.inputs[0].dtype} | node.attrs
        inputs, attrs = match_call(
            op, args, {k: given[k] for k in given.keys() & op.signature.attrs}
        )
        new = current_graph().add_node(op, inputs, attrs, node.name, node.origin)
        return [self.handle(node.inputs[0], node)] if signature.outputs[0].is_ref else new.outputs
