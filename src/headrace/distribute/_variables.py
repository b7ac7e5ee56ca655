"""Variables that keep one copy for each device, or that wrap one shared copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.variable import Variable, VariableAggregation, VariableSynchronization


class DistributedValues:
    """One value for each replica."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    @property
    def values(self) -> tuple[Any, ...]:
        """The value of each replica."""
        return self._values


class _WrappingVariable(Variable):
    """Reads the first of its copies, and sends each update to all of them."""

    def __init__(self, strategy: Any, copies: Sequence[Variable], aggregation: Any) -> None:
        if not copies:
            raise ValueError(f"A {type(self).__name__} needs at least one variable.")
        self._distribute_strategy = strategy
        self._values = tuple(copies)
        self.aggregation = VariableAggregation(aggregation or 0)
        first = self._primary = copies[0]
        self.handle, self.dtype, self.shape = first.handle, first.dtype, first.shape
        self.name, self.trainable, self.constraint = first.name, first.trainable, first.constraint

    @property
    def distribute_strategy(self) -> Any:
        """The strategy that made this variable."""
        return self._distribute_strategy

    @property
    def initializer(self) -> Any:
        """The node that initializes all copies, in a graph."""
        with control_dependencies([getattr(copy, "initializer", None) for copy in self._values]):
            return raw.NoOp()

    def _after(self, update: Any, read_value: bool = True) -> Any:
        # Every kind of update has just gone to the first copy; the others take its value.
        if len(self._values) > 1:
            with control_dependencies([update]):
                value = convert_to_tensor(self._primary)
            updates = [copy.assign(value, read_value=False) for copy in self._values[1:]]
            with control_dependencies(updates):
                update = raw.NoOp()
        return super()._after(update, read_value)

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


class AggregatingVariable(_WrappingVariable):
    """One copy that all replicas share."""

    def __init__(self, strategy: Any, v: Variable, aggregation: Any) -> None:
        super().__init__(strategy, [v], aggregation)

    def get(self) -> Variable:
        """The wrapped variable."""
        return self._primary

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._distribute_strategy, self._primary, self.aggregation)
