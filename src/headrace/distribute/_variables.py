"""Variables that keep one copy for each replica, or that wrap one shared copy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.state import SAVING, state
from headrace._engine.core.tensor import Tensor
from headrace._engine.core.variable import Variable, VariableAggregation, VariableSynchronization
from headrace.distribute._context import current, current_program
from headrace.distribute._values import DistributedValues, Mirrored, PerReplica, on_device, select

Change = Callable[[Variable, Any], Any]  # Applies a value to one copy.


def _is_saving() -> bool:
    return state.trace_context[:1] == SAVING


def _beside(copy: Variable) -> contextlib.AbstractContextManager[Any]:
    """The scope that keeps a copy where it is: a variable moves to the device that uses it."""
    is_free = current_program() or _is_saving() or not copy.device
    return contextlib.nullcontext() if is_free else on_device(copy.device)


def _updater(method: str, operands: int = 1) -> Any:
    def update(self: _WrappingVariable, *args: Any, **kwargs: Any) -> Any:
        names = getattr(Variable, method).__code__.co_varnames[1:]
        given = dict(zip(names, args, strict=False)) | kwargs
        read_value = given.pop("read_value", True)
        key = names[operands - 1]

        def change(copy: Variable, value: Any) -> Any:
            return getattr(copy, method)(**given | {key: value})

        return self._updated(method, change, given[key], read_value)

    update.__name__, update.__doc__ = method, getattr(Variable, method).__doc__
    return update


class _WrappingVariable(Variable):
    """Reads the current replica's copy. Outside a replica, it reads the first and updates all."""

    def __init__(self, strategy: Any, copies: Sequence[Variable], aggregation: Any) -> None:
        if not copies:
            raise ValueError(f"A {type(self).__name__} needs at least one variable.")
        self._distribute_strategy = strategy
        self._values = tuple(copies)
        self.aggregation = VariableAggregation(aggregation or 0)
        first = self._primary = copies[0]
        self.dtype, self.shape = first.dtype, first.shape
        self.name, self.trainable, self.constraint = first.name, first.trainable, first.constraint

    distribute_strategy = property(lambda self: self._distribute_strategy)
    handle = property(lambda self: self._own_copy().handle)
    _shared_name = property(lambda self: self._primary._shared_name)
    _unique_id = property(lambda self: self._primary._unique_id)

    def _replica(self) -> Any:
        return current.replica if current.strategy is self._distribute_strategy else None

    def _own_copy(self) -> Variable:
        replica = self._replica()
        index = current.updated_copy or 0 if replica is None else replica.index
        return self._values[index % len(self._values)]

    @property
    def initializer(self) -> Any:
        """The node that initializes all copies, in a graph."""
        with control_dependencies([getattr(copy, "initializer", None) for copy in self._values]):
            return raw.NoOp()

    def _aggregated(self, value: Any) -> Any:
        if self.aggregation is VariableAggregation.NONE:
            raise ValueError(f"{self.name} needs an `aggregation` to combine the replicas' values.")
        strategy = self._distribute_strategy or tf.distribute.get_strategy()
        if self.aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
            return strategy.extended._of_first_replica(value)
        (result,) = strategy.extended._reduce_all(self.aggregation, [value])
        return (
            raw.Cast(result, DstT=self.dtype)
            if isinstance(result, Tensor) and result.dtype is not self.dtype
            else result
        )

    def _copies(self) -> tuple[Variable, ...]:
        """The copies that code here can reach. A program for all replicas has only its own."""
        return self._values[:1] if current_program() or _is_saving() else self._values

    def _updates_alone(self, method: str) -> bool:
        """Whether a replica applies an update without meeting the others."""
        return self.aggregation is VariableAggregation.NONE

    def _on_each(self, function: Callable[[int, Variable], Any]) -> list[Any]:
        """Call `function(index, copy)` on the device of each copy."""
        results = []
        for index, copy in enumerate(self._copies()):
            with _beside(copy):
                results.append(function(index, copy))
        return results

    def _update_all(self, change: Change, value: Any) -> list[Any]:
        return self._on_each(lambda index, copy: change(copy, select(index, value, Mirrored)))

    def _apply_update(self, method: str, change: Change, value: Any) -> list[Any]:
        replica = self._replica()
        if current.updated_copy is not None:
            return [change(self._own_copy(), value)]
        if replica is None:
            return self._update_all(change, value)
        if replica.num_replicas_in_sync == 1 or self._updates_alone(method):
            with _beside(self._own_copy()):
                return [change(self._own_copy(), value)]
        is_first = self.aggregation is VariableAggregation.ONLY_FIRST_REPLICA
        is_linear = method.startswith("assign") or method in ("scatter_add", "scatter_sub")
        if "_nd_" in method or not (is_linear or is_first):
            raise NotImplementedError(
                f"The replicas' {method} updates of {self.name} cannot be combined by "
                f"{self.aggregation.name}."
            )
        if self.aggregation is VariableAggregation.MEAN and self.dtype.is_integer:
            raise ValueError(
                f"The replicas' updates of {self.name} cannot be averaged: it holds integers. "
                "Give it another `aggregation`."
            )
        if isinstance(value, IndexedSlices):
            rows = convert_to_tensor(value.values, self.dtype), convert_to_tensor(value.indices)
            value = IndexedSlices(*rows, value.dense_shape)
        else:
            value = convert_to_tensor(value, self.dtype)
        return replica.merge_call(
            lambda _, v: self._update_all(change, self._aggregated(v)), (value,)
        )

    def _updated(self, method: str, change: Change, value: Any, read_value: bool = True) -> Any:
        with control_dependencies(self._apply_update(method, change, value)):
            return self._after(raw.NoOp(), read_value)

    assign, assign_add, assign_sub = map(_updater, ("assign", "assign_add", "assign_sub"))
    scatter_add, scatter_sub = _updater("scatter_add"), _updater("scatter_sub")
    scatter_mul, scatter_div = _updater("scatter_mul"), _updater("scatter_div")
    scatter_min, scatter_max = _updater("scatter_min"), _updater("scatter_max")
    scatter_update, scatter_nd_update = _updater("scatter_update"), _updater("scatter_nd_update", 2)
    scatter_nd_add, scatter_nd_sub = _updater("scatter_nd_add", 2), _updater("scatter_nd_sub", 2)
    scatter_nd_min, scatter_nd_max = _updater("scatter_nd_min", 2), _updater("scatter_nd_max", 2)

    def __getitem__(self, key: Any) -> Tensor:
        def assign(value: Any, name: str | None = None) -> Any:
            def change(copy: Any, own: Any) -> Any:
                return copy[key].assign(own, name)

            return self._updated("assign_slice", change, value)

        part = self.value()[key]
        part.assign = assign  # type: ignore[attr-defined]
        return part

    def _as_graph_element(self) -> Any:
        return self._primary._as_graph_element()  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._distribute_strategy, self._values, self.aggregation)


class DistributedVariable(_WrappingVariable, DistributedValues):
    """A variable with one copy for each replica."""

    def __init__(
        self, strategy: Any, values: Sequence[Variable], aggregation: Any, var_policy: Any = None
    ) -> None:
        if var_policy is not None:
            raise NotImplementedError("A variable's class decides how it is kept in step.")
        super().__init__(strategy, values, aggregation)


class MirroredVariable(DistributedVariable):
    """A variable whose copies always hold the same value."""

    synchronization = VariableSynchronization.ON_WRITE


class TPUMirroredVariable(MirroredVariable):
    """A mirrored variable whose copies are on TPU cores."""


class SyncOnReadVariable(DistributedVariable):
    """A variable that each replica updates alone. Reading it outside them combines the copies."""

    synchronization = VariableSynchronization.ON_READ

    def _is_local(self) -> bool:
        """Whether code here sees one copy, and not their aggregate."""
        count = getattr(self._distribute_strategy, "num_replicas_in_sync", len(self._values))
        is_inside = self._replica() is not None or current.updated_copy is not None
        return count == 1 or is_inside or _is_saving()

    def value(self) -> Tensor:
        """This replica's value, or outside the replicas the aggregate."""
        if self._is_local():
            return super().value()
        return self._aggregated(PerReplica(self._on_each(lambda _, copy: copy.value())))

    def _apply_update(self, method: str, change: Change, value: Any) -> list[Any]:
        if self._is_local():
            return [change(self._own_copy(), value)]
        if self.aggregation is not VariableAggregation.SUM:
            return self._update_all(change, value)
        if not method.startswith("assign"):
            raise ValueError(f"{method} of the summed variable {self.name} needs a replica.")
        # The first replica takes it all, so that the sum is exact, for integers too.
        value, strategy = convert_to_tensor(value, self.dtype), self._distribute_strategy
        first = strategy.extended._first_replica if strategy else 0
        if strategy and strategy.extended._in_program():
            first = strategy.extended._peers().replica_id
        zeros = raw.ZerosLike(value)
        shares = [raw.SelectV2(raw.Equal(first, 0), value, zeros)] + [zeros] * len(self._values)
        return self._update_all(change, Mirrored(shares))


class AggregatingVariable(_WrappingVariable):
    """One copy that all replicas share."""

    def __init__(self, strategy: Any, v: Variable, aggregation: Any) -> None:
        super().__init__(strategy, [v], aggregation)

    def _updates_alone(self, method: str) -> bool:
        return method.startswith("scatter") or method == "assign_slice"

    def value(self) -> Tensor:
        """The value, read on the variable's own device."""
        with _beside(self._primary):
            return super().value()

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Some rows, read on the variable's own device."""
        with _beside(self._primary):
            return super().sparse_read(indices, name)

    def get(self) -> Variable:
        """The wrapped variable."""
        return self._primary

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._distribute_strategy, self._primary, self.aggregation)
