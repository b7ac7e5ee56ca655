"""`RNNCell`, and the cells that are made of other cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace.compat import v1
from headrace.compat.v1.layers._base import Layer
from headrace.nn._cell_wrappers import DeviceCell, DropoutCell, ResidualCell, map_sizes

__all__ = ["DeviceWrapper", "DropoutWrapper", "MultiRNNCell", "RNNCell", "ResidualWrapper"]


class RNNCell(Layer):
    """Maps an input and a state to an output and the next state.

    A subclass gives `state_size`, `output_size` and `call`, which may use `get_variable`.
    """

    @property
    def state_size(self) -> Any:
        """The size of the state without its batch axis, or a nest of such sizes."""
        raise NotImplementedError(f"{type(self).__name__} must define state_size.")

    @property
    def output_size(self) -> Any:
        """The size of the output without its batch axis, or a nest of such sizes."""
        raise NotImplementedError(f"{type(self).__name__} must define output_size.")

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """A state of zeros."""
        known = tf.get_static_value(batch_size) if tf.is_tensor(batch_size) else batch_size

        def zeros(size: list[int]) -> Any:
            if known is not None:
                return tf.zeros([int(known), *size], dtype)
            state = tf.zeros(tf.concat([tf.reshape(batch_size, [1]), size], 0), dtype)
            state.set_shape([None, *size])
            return state

        with tf.name_scope(f"{type(self).__name__}ZeroState"):
            return map_sizes(zeros, self.state_size)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        """The state of zeros for a batch like `inputs`, or of this size and dtype."""
        if inputs is not None:
            batch_size, dtype = tf.shape(inputs)[0], inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("An initial state needs `inputs`, or `batch_size` and `dtype`.")
        return self.zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        def owning(getter: Any, *args: Any, **kwargs: Any) -> Any:
            return self._own(getter(*args, **kwargs))

        with v1.variable_scope(scope or v1.get_variable_scope(), custom_getter=owning) as entered:
            return super().__call__(inputs, state, scope=scope and entered)


class MultiRNNCell(RNNCell):
    """A stack of cells, each fed the output of the one before."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not nest.is_nested(cells):
            raise TypeError(f"cells must be a list or a tuple, got {cells!r}.")
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell.")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("Some cells have tuples as states, so state_is_tuple must be true.")
        self._cells, self._state_is_tuple = list(cells), state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        with tf.name_scope(f"{type(self).__name__}ZeroState"):
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            state = tf.split(state, [cell.state_size for cell in self._cells], 1)
        elif not nest.is_nested(state) or len(state) != len(self._cells):
            raise ValueError(f"Expected one state for each of {len(self._cells)} cells: {state}.")
        states = []
        for index, cell in enumerate(self._cells):
            with v1.variable_scope(f"cell_{index}"):
                inputs, after = cell(inputs, state[index])
            states.append(after)
        return inputs, tuple(states) if self._state_is_tuple else tf.concat(states, 1)


class DropoutWrapper(DropoutCell, RNNCell):
    """A cell with dropout on its input, output and state."""


class ResidualWrapper(ResidualCell, RNNCell):
    """A cell whose input is added to its output."""


class DeviceWrapper(DeviceCell, RNNCell):
    """A cell that runs on a given device."""
