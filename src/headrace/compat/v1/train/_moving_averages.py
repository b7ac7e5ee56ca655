"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import headrace as tf
from headrace.compat.v1._graphs import GraphKeys, add_to_collection
from headrace.compat.v1._variables import (
    global_variables,
    moving_average_variables,
    trainable_variables,
)
from headrace.compat.v1.train._optimizer import create_slot
from headrace.distribute._context import current

__all__ = ["ExponentialMovingAverage"]


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Any:
    """Move `variable` toward `value`. `zero_debias` corrects for its having started at zero."""
    replica = current.replica
    if replica is not None and replica.num_replicas_in_sync > 1:  # One step, toward their mean.

        def merged(strategy: Any, values: Any) -> Any:
            mean = strategy.reduce("MEAN", values, None)
            return assign_moving_average(variable, mean, decay, zero_debias, name)

        return replica.merge_call(merged, (tf.convert_to_tensor(value),))
    with tf.name_scope(name or "AssignMovingAvg") as scope:
        rate = tf.cast(1.0 - decay, variable.dtype)
        if not zero_debias:
            return variable.assign_sub((variable - value) * rate, name=scope)
        biased = create_slot(variable, lambda: tf.zeros(variable.shape, variable.dtype), "biased")
        steps = create_slot(variable, lambda: tf.zeros([], variable.dtype), "local_step")
        moved = biased.assign_sub((biased - value) * rate)
        return variable.assign(moved / (1.0 - (1.0 - rate) ** steps.assign_add(1)), name=scope)


def _plain_name(value: Any) -> str:
    return value.name.rpartition(":")[0]


class ExponentialMovingAverage:
    """Keeps a shadow variable that follows each variable or tensor that it is applied to."""

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self._zero_debias = decay, num_updates, zero_debias
        self.name = name
        self._averages: dict[Any, Any] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """Take one step for these variables or tensors, by default all trainable variables."""
        values = list(trainable_variables() if var_list is None else var_list)
        for value in values:
            if not value.dtype.is_floating:
                raise TypeError(
                    f"A moving average needs floats, but {value.name} is {value.dtype.name}."
                )
            if value.ref() not in self._averages:
                self._averages[value.ref()] = self._shadow(value)
        with tf.name_scope(self.name) as scope:
            decay = tf.convert_to_tensor(self._decay, dtype_hint=tf.float32)
            if self._num_updates is not None:
                count = tf.cast(self._num_updates, decay.dtype)
                decay = tf.minimum(decay, (1.0 + count) / (10.0 + count))
            updates = [
                assign_moving_average(
                    self.average(v), v, decay, self._zero_debias and not isinstance(v, tf.Variable)
                )
                for v in values
            ]
            return tf.group(updates, name=scope)

    def _shadow(self, value: Any) -> Any:
        if not isinstance(value, tf.Variable):
            return create_slot(value, lambda: tf.zeros(value.shape, value.dtype), self.name)
        if value.graph is not None:
            add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, value)
        return create_slot(value, value.read_value, self.name)

    def average(self, var: Any) -> Any:
        """The shadow variable of `var`, or None."""
        return self._averages.get(var.ref())

    def average_name(self, var: Any) -> str:
        """The name that the shadow variable of `var` has, or would have."""
        shadow = self.average(var)
        return f"{_plain_name(var)}/{self.name}" if shadow is None else _plain_name(shadow)

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Any]:
        """A map for a Saver that loads the averages into the variables themselves."""
        averaged = moving_avg_variables
        if averaged is None:
            averaged = trainable_variables() + moving_average_variables()
        names = {self.average_name(variable): variable for variable in averaged}
        taken = {variable.ref() for variable in averaged}
        return {_plain_name(v): v for v in global_variables() if v.ref() not in taken} | names
