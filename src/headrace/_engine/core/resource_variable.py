"""The one kind of variable that owns storage."""

from __future__ import annotations

import copy
from typing import Any

from headrace import _native
from headrace._engine.core import dtypes, errors, hooks
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.devices import is_accelerator, placement
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.replay import replay
from headrace._engine.core.resources import VariableCell, box
from headrace._engine.core.scopes import init_scope, name_scope
from headrace._engine.core.shape import UNKNOWN, as_shape
from headrace._engine.core.state import current_scopes, outermost_graph, state
from headrace._engine.core.tensor import Contents, EagerTensor, Tensor
from headrace._engine.core.variable import Variable, VariableAggregation, VariableSynchronization

GLOBAL_VARIABLES = "variables"
TRAINABLE_VARIABLES = "trainable_variables"


def _lifted(tensor: Any) -> Tensor | None:
    """Compute a traced tensor outside its function. None if it depends on an argument."""
    graph = getattr(tensor, "graph", None)
    if not isinstance(graph, FuncGraph):
        return tensor
    whole = Function("initializer", graph, graph.inputs, [tensor])
    used = {id(source) for node in whole.nodes for source in node.inputs} | {id(tensor)}
    captures = [(_lifted(outer), inner) for outer, inner in graph.captures if id(inner) in used]
    args = [outer for outer, _ in captures if outer is not None]
    if len(args) < len(captures) or any(id(argument) in used for argument in graph.arguments):
        return None
    try:
        return replay(Function("initializer", graph, [i for _, i in captures], [tensor]), args)[0]
    except errors.FailedPreconditionError:
        return None  # It reads a variable that itself waits for the first call.


class ResourceVariable(Variable):
    """A variable in eager mode, or in a graph, where each Session has its own value for it."""

    initializer: Any = None
    _initial_value: Tensor | None = None
    _graph_element: Tensor | None = None

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        dtype: Any = None,
        variable_def: Any = None,
        import_scope: str | None = None,
        constraint: Any = None,
        distribute_strategy: Any = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
        experimental_enable_variable_lifting: bool | None = None,
    ) -> None:
        if variable_def is not None:
            hooks.variable_from_proto(self, variable_def, import_scope)
            return
        if initial_value is None:
            raise ValueError("tf.Variable needs an `initial_value`.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"The `constraint` argument must be callable, got {constraint!r}.")
        self.synchronization = VariableSynchronization(synchronization or 0)
        self.aggregation = VariableAggregation(aggregation or 0)
        on_read = self.synchronization is VariableSynchronization.ON_READ
        self.trainable = not on_read if trainable is None else bool(trainable)
        self.constraint = constraint
        self._distribute_strategy = distribute_strategy
        with init_scope(), name_scope(name or "Variable") as scope, name_scope("Initializer"):
            given = initial_value() if callable(initial_value) else initial_value
            if not _holds_traced_tensors(given):
                given = convert_to_tensor(given, dtype, name="initial_value")
        value = convert_to_tensor(given, dtype)
        self.name = f"{scope[:-1]}:0"
        self.dtype = value.dtype
        self.shape = (
            as_shape(shape) if shape is not None else value.shape if validate_shape else UNKNOWN
        )
        if not self.shape.is_compatible_with(value.shape):
            raise ValueError(
                f"In this `tf.Variable` creation, the initial value's shape ({value.shape}) is not "
                f"compatible with the explicitly supplied `shape` argument ({self.shape})."
            )
        with init_scope(), name_scope(scope):
            lifted = None if experimental_enable_variable_lifting is False else _lifted(value)
            if state.graph is None:
                self._create_storage(lifted)
            else:
                self._create_nodes(lifted, collections)
        if lifted is None:  # The function's first call initializes it.
            self.assign(value)
        self._initialized_by_call = lifted is None

    def _create_storage(self, value: Any) -> None:
        cell = VariableCell(self._shared_name)
        if value is not None:
            cell.assign(
                (hooks.move_tensor(value, state.device) if placement.is_active else value)._array
            )
        self.handle = EagerTensor(box(cell), dtypes.resource)
        self.handle.contents = Contents(self.shape, self.dtype)
        if state.device is not None and not (
            is_accelerator(state.device) and self.dtype.numpy.hasobject
        ):
            self.handle.device = state.device

    def _create_nodes(self, value: Tensor | None, collections: Any) -> None:
        if value is None:
            raise ValueError(
                f"The initial value of {self.name} depends on the arguments of a function, branch "
                "or loop. Pass a lambda that computes it from nothing as the initial value."
            )
        self.handle = raw.VarHandleOp(
            dtype=self.dtype,
            shape=self.shape,
            shared_name=self._shared_name,
            name=current_scopes().name,
        )
        self._initial_value = value
        self.initializer = raw.AssignVariableOp(self.handle, value, name="Assign")
        self._graph_element = raw.ReadVariableOp(
            self.handle, dtype=self.dtype, name="Read/ReadVariableOp"
        )
        keys = [GLOBAL_VARIABLES] if collections is None else list(collections)
        self.handle.graph.add_to_collections(keys + [TRAINABLE_VARIABLES] * self.trainable, self)

    @property
    def _shared_name(self) -> str:
        return self.name.rpartition(":")[0]

    @property
    def _unique_id(self) -> str:
        return f"{self._shared_name}_{id(self.handle)}"

    @property
    def _in_graph_mode(self) -> bool:
        return self.graph is not None

    @property
    def initial_value(self) -> Tensor:
        """The tensor that the initializer assigns, in a graph."""
        if self._initial_value is None:
            raise RuntimeError("initial_value is not kept when executing eagerly.")
        return self._initial_value

    def initialized_value(self) -> Tensor:
        """The value or, if there is none yet, the initial one: for other initializers to use."""
        if self._initial_value is None:
            return self.value()
        # Both branches take the handle and the initial value.
        inputs, branches = [self.handle, self._initial_value], []
        for reads in (True, False):
            with FuncGraph("initialized_value").as_default() as graph:
                handle, initial = map(graph.add_argument, inputs)
                value = raw.ReadVariableOp(handle, dtype=self.dtype) if reads else initial
                branches.append(graph.finish([raw.Identity(value)]))
        attrs = {"then_branch": branches[0], "else_branch": branches[1], "Tout": [self.dtype]}
        (value,) = raw.If(self.is_initialized(), inputs, **attrs)
        value.set_shape(self.shape)
        return value

    def load(self, value: Any, session: Any = None) -> None:
        """Assign `value` without adding a node to the graph."""
        if self.graph is None:
            self.assign(value)
        else:
            self.graph.run_in_session(
                self.initializer, {self.initializer.inputs[1]: value}, session
            )

    def _act_as_reference(self) -> None:
        """Let the variable's name find the variable, and not its handle."""
        if self.graph is not None:
            self._is_reference = True
            self.graph.reference_variables[self.name] = self

    def _as_graph_element(self) -> Any:
        return self._graph_element

    def to_proto(self, export_scope: str | None = None) -> Any:
        """This variable as a VariableDef."""
        return hooks.to_proto("variable_def", self, export_scope=export_scope)

    def __reduce__(self) -> tuple[Any, ...]:
        value = convert_to_tensor(self.numpy(), self.dtype)
        options: dict[str, Any] = {
            "trainable": self.trainable,
            "constraint": self.constraint,
            "shape": self.shape,
        }
        options |= {"synchronization": self.synchronization, "aggregation": self.aggregation}
        return _recreate, (value, self._shared_name, options)

    def __copy__(self) -> ResourceVariable:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> ResourceVariable:
        if outermost_graph() is not None:
            raise NotImplementedError("A variable can only be copied when executing eagerly.")
        with init_scope():
            return _recreate(*copy.deepcopy(self.__reduce__()[1], memo))


def _holds_traced_tensors(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_traced_tensors, value))
    return isinstance(getattr(value, "graph", None), FuncGraph)


def _recreate(value: Tensor, name: str, options: dict[str, Any]) -> ResourceVariable:
    return ResourceVariable(value, name=f"{name}/", **options)


Variable._default_creator = ResourceVariable
_native.connect_eager(state, hooks, EagerTensor, ResourceVariable, dtypes.DType)
