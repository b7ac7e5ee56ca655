"""The interface of variables, and the chain of creators that `tf.Variable(...)` goes through."""

from __future__ import annotations

import abc
import contextlib
import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, hooks
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.devices import placement
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.indexing import slice_arguments
from headrace._engine.core.lookup import raw
from headrace._engine.core.operators import Operators
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import EagerTensor, Tensor
from headrace._engine.core.trackable import VARIABLE_VALUE, Trackable


class VariableSynchronization(enum.Enum):
    """When the copies of a distributed variable are brought in line."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the copies of a distributed variable, or updates to them, are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def variable_creator_scope(
    variable_creator: Callable[..., Any],
) -> contextlib.AbstractContextManager[None]:
    """Send variable creation through `variable_creator(next_creator, **kwargs)`."""
    return override(state, variable_creators=(*state.variable_creators, variable_creator))


def create_variable(default_creator: Callable[..., Any], **kwargs: Any) -> Any:
    """Make a variable through all open creator scopes, the innermost first."""
    creator = default_creator
    for outer in state.variable_creators:
        creator = functools.partial(outer, creator)
    return creator(**kwargs)


class VariableMeta(abc.ABCMeta):
    """Calling a class that itself defines `_create` calls that, in place of the constructor."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if "_create" in vars(cls):
            return cls._create(*args, **kwargs)  # type: ignore[attr-defined]
        return super().__call__(*args, **kwargs)


def _scatter(op_type: str, doc: str) -> Any:
    def method(
        self: Variable, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta must be a tf.IndexedSlices, got {sparse_delta!r}.")
        values = convert_to_tensor(sparse_delta.values, self.dtype)
        op = getattr(raw, op_type)
        return self._after(op(self.handle, sparse_delta.indices, values, name=name))

    method.__doc__ = doc
    return method


def _scatter_nd(op_type: str, doc: str) -> Any:
    def method(self: Variable, indices: Any, updates: Any, name: str | None = None) -> Any:
        values = convert_to_tensor(updates, self.dtype)
        return self._after(getattr(raw, op_type)(self.handle, indices, values, name=name))

    method.__doc__ = doc
    return method


def _on_value(operator: str) -> Any:
    return lambda self, *others: getattr(self.value(), operator)(*others)


class Variable(Operators, Trackable, metaclass=VariableMeta):
    """A tensor that can be assigned to. Every method works through the resource `handle`."""

    # What `tf.Variable(...)` makes when no creator intervenes. `resource_variable.py` sets it.
    _default_creator: Callable[..., Any]
    _distribute_strategy: Any = None
    _save_slice_info = None  # No variable is a part of another.
    _is_reference = False  # In TensorFlow 1 a variable's name stands for its value.
    handle: Any
    name: str
    trainable: bool
    constraint: Callable[[Tensor], Tensor] | None = None
    synchronization = VariableSynchronization.AUTO
    aggregation = VariableAggregation.NONE

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Calling `tf.Variable` goes to `_create`; a subclass has a constructor of its own."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "value" in vars(cls):  # Operators read through it, not through a registered conversion.
            for name in cls.OVERLOADABLE_OPERATORS - {"__eq__", "__ne__"}:
                if getattr(cls, name) is getattr(Operators, name):
                    setattr(cls, name, _on_value(name))

    @classmethod
    def _create(
        cls,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Any = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> Any:
        kwargs = {key: value for key, value in locals().items() if key != "cls"}
        return create_variable(Variable._default_creator, **kwargs)

    def _should_act_as_resource_variable(self) -> None:
        """Marks variables, and other libraries' wrappers of them."""

    def _export_to_saved_model_graph(
        self, object_map: Any, tensor_map: Any, options: Any = None, **kwargs: Any
    ) -> list[Tensor]:
        """The handles that saved functions may capture. Saving makes no copies to map these to."""
        object_map[self], tensor_map[self.handle] = self, self.handle
        return [self.handle]

    def _write_object_proto(self, proto: Any, options: Any) -> None:
        """Describe this variable in a SavedObject."""
        saved, shape = proto.variable, TensorShape(self.shape)
        saved.name = self.name.rpartition(":")[0] or self.name
        saved.dtype, saved.trainable = self.dtype.as_datatype_enum, self.trainable
        for field in ("synchronization", "aggregation"):
            setattr(saved, field, getattr(getattr(self, field, None), "value", 0))
        saved.shape.CopyFrom(shape.as_proto())

    def _accessed(self) -> Any:
        """The handle, after telling the tapes and the function being traced about the read."""
        if state.graph is not None:
            state.graph.variable_accessed(self)
        for recorder in state.recorders:
            recorder.variable_accessed(self)
        return self.handle

    def _after(self, update: Operation | None, read_value: bool = True) -> Any:
        """What an update returns: the variable, to be read once the update has run."""
        if not read_value:
            return update
        return self if update is None else _UpdatedVariable(self, update)

    def value(self) -> Tensor:
        """The current value."""
        return raw.ReadVariableOp(self._accessed(), dtype=self.dtype)

    def read_value(self) -> Tensor:
        """The current value."""
        return self.value()

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.value()

    def _eager_value(self) -> EagerTensor:
        if state.graph is not None:
            raise NotImplementedError(
                f"The value of {self.name} is only available when executing eagerly. In a "
                "tf.function use the variable as a tensor; in a graph use session.run(variable)."
            )
        with override(state, recorders=()):
            return self.value()  # type: ignore[return-value]

    def numpy(self) -> Any:
        """A copy of the current value."""
        return self._eager_value().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def _checked(self, value: Any) -> Tensor:
        tensor = convert_to_tensor(value, self.dtype)
        if tensor.shape.sizes != self.shape.sizes and not self.shape.is_compatible_with(
            tensor.shape
        ):
            raise ValueError(
                f"Cannot assign value to variable {self.name!r}: Shape mismatch. The variable "
                f"shape {self.shape}, and the assigned value shape {tensor.shape} are incompatible."
            )
        return tensor

    def assign(
        self, value: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Replace the value. Every update is atomic, whatever `use_locking` says."""
        update = raw.AssignVariableOp(self.handle, self._checked(value), name=name)
        return self._after(update, read_value)

    def assign_add(
        self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Add `delta` to the value."""
        delta = convert_to_tensor(delta, self.dtype)
        return self._after(raw.AssignAddVariableOp(self.handle, delta, name=name), read_value)

    def assign_sub(
        self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtract `delta` from the value."""
        delta = convert_to_tensor(delta, self.dtype)
        return self._after(raw.AssignSubVariableOp(self.handle, delta, name=name), read_value)

    scatter_add = _scatter("ResourceScatterAdd", "Add to some rows.")
    scatter_sub = _scatter("ResourceScatterSub", "Subtract from some rows.")
    scatter_mul = _scatter("ResourceScatterMul", "Multiply some rows.")
    scatter_div = _scatter("ResourceScatterDiv", "Divide some rows.")
    scatter_min = _scatter("ResourceScatterMin", "Lower some rows to at most the given values.")
    scatter_max = _scatter("ResourceScatterMax", "Raise some rows to at least the given values.")
    scatter_update = _scatter("ResourceScatterUpdate", "Replace some rows.")
    scatter_nd_add = _scatter_nd("ResourceScatterNdAdd", "Add to the slices at `indices`.")
    scatter_nd_sub = _scatter_nd("ResourceScatterNdSub", "Subtract from the slices at `indices`.")
    scatter_nd_min = _scatter_nd("ResourceScatterNdMin", "Cap the slices at `indices`.")
    scatter_nd_max = _scatter_nd(
        "ResourceScatterNdMax", "Put a floor under the slices at `indices`."
    )
    scatter_nd_update = _scatter_nd("ResourceScatterNdUpdate", "Replace the slices at `indices`.")

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Read some rows. The gradient is an IndexedSlices."""
        return raw.ResourceGather(
            self._accessed(), indices, dtype=self.dtype, name=name or "Gather"
        )

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        """Read the slices at `indices`."""
        return raw.GatherNd(self, indices, name=name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        """Whether the variable has a value, as a boolean tensor."""
        return raw.VarIsInitializedOp(self.handle, name=name)

    def count_up_to(self, limit: int) -> Tensor:
        """Add 1 and return the value before, or raise OutOfRangeError at `limit`."""
        return raw.ResourceCountUpTo(self.handle, limit=limit, T=self.dtype)

    def __getitem__(self, key: Any) -> Tensor:
        part = self.value()[key]

        def assign(value: Any, name: str | None = None) -> Any:
            vectors, masks = slice_arguments(key)
            value = convert_to_tensor(value, self.dtype)
            op = raw.ResourceStridedSliceAssign
            return self._after(op(self.handle, *vectors, value, name=name, **masks))

        part.assign = assign  # type: ignore[attr-defined]
        return part

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {VARIABLE_VALUE: self.value()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return self.assign(restored_tensors[VARIABLE_VALUE], read_value=False)

    def get_shape(self) -> TensorShape:
        """The static shape."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Declare more about the shape."""
        self.shape = self.shape.merge_with(shape)

    @property
    def device(self) -> str:
        """The device that holds the value."""
        return (placement.is_active and hooks.device_of(self.handle)) or self.handle.device

    @property
    def graph(self) -> Graph | None:
        """The graph that holds the variable, or None in eager mode."""
        return getattr(self.handle, "graph", None)

    @property
    def op(self) -> Any:
        """The node that makes the handle, or None in eager mode, as for the result of an update."""
        # An imported variable may be a reference.
        return getattr(getattr(self, "_ref", self.handle), "op", None)

    def eval(self, session: Any = None) -> Any:
        """Read the value in `session`, or else in the default Session."""
        if self.graph is None:
            raise RuntimeError("eval() needs a graph and a Session. Use .numpy() instead.")
        return self.graph.run_in_session(self, None, session)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.value())

    def __bool__(self) -> bool:
        return bool(self.value())

    def __int__(self) -> int:
        return int(self._eager_value())

    def __float__(self) -> float:
        return float(self._eager_value())

    def __complex__(self) -> complex:
        return complex(self._eager_value())

    def __index__(self) -> int:
        return self._eager_value().__index__()

    def __format__(self, format_spec: str) -> str:
        return format(self._eager_value(), format_spec) if format_spec else str(self)

    def _refuse_in_place(self, other: Any) -> Any:
        if self._is_reference:
            return NotImplemented  # Python then binds the name to a new tensor.
        raise RuntimeError(
            "An in-place operator on a tf.Variable would replace it by a tensor. Use assign, "
            "assign_add or assign_sub to change it, or `x = variable + y` for a new tensor."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse_in_place

    def __repr__(self) -> str:
        text = f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}"
        if state.graph is not None or self.graph is not None:
            return text + ">"
        if not self.is_initialized() or self.dtype is dtypes.variant:
            return text + ", numpy=<unavailable>>"
        return f"{text}, numpy={repr(self._eager_value()).partition('numpy=')[2]}"


class _UpdatedVariable(Variable):
    """The result of an update in a graph: reading it runs the update first."""

    def __init__(self, variable: Variable, update: Operation) -> None:
        self._variable, self._update = variable, update
        self.handle, self.dtype, self.shape = variable.handle, variable.dtype, variable.shape
        self.name, self.trainable = variable.name, variable.trainable
        # A Session may fetch this after the graph is finalized, so the read is made now.
        self._read = None if update.graph.building_function else self.value()

    def _accessed(self) -> Any:
        return self._variable._accessed()

    def value(self) -> Tensor:
        with control_dependencies([self._update]):
            return super().value()

    @property
    def op(self) -> Operation:
        return self._update

    def _as_graph_element(self) -> Any:
        return self._update if self._read is None else self._read
