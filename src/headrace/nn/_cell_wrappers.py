"""Recurrent cells that add dropout, a residual connection or a device to another cell."""

from __future__ import annotations

import hashlib
import itertools
import numbers
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.tracking.module import Module

__all__ = ["RNNCellDeviceWrapper", "RNNCellDropoutWrapper", "RNNCellResidualWrapper"]


def map_sizes(function: Callable[[list[int]], Any], sizes: Any) -> Any:
    """Map over a cell's `state_size` or `output_size`, giving each as a list of integers."""
    return nest.map_structure(lambda size: function(tf.TensorShape(size).as_list()), sizes)


class CellWrapper:
    """Takes its sizes and initial state from `cell`. TensorFlow 1's wrappers share this."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        if not callable(cell) or not hasattr(cell, "state_size"):
            raise TypeError(f"Expected a recurrent cell, got {cell!r}.")
        super().__init__(**kwargs)
        self.cell = cell

    @property
    def wrapped_cell(self) -> Any:
        """The inner cell."""
        return self.cell

    @property
    def state_size(self) -> Any:
        """That of the inner cell."""
        return self.cell.state_size

    @property
    def output_size(self) -> Any:
        """That of the inner cell."""
        return self.cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """The inner cell's state of zeros."""
        with tf.name_scope(f"{type(self).__name__}ZeroState"):
            if hasattr(self.cell, "zero_state"):
                return self.cell.zero_state(batch_size, dtype)
            return map_sizes(lambda size: tf.zeros([batch_size, *size], dtype), self.state_size)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        """The state of zeros for a batch like `inputs`, or of this size and dtype."""
        if inputs is not None:
            batch_size, dtype = tf.shape(inputs)[0], inputs.dtype
        return self.zero_state(batch_size, dtype or tf.float32)

    def call(self, inputs: Any, state: Any, **kwargs: Any) -> Any:
        """One step: the output and the next state."""
        raise NotImplementedError

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **kwargs: Any) -> Any:
        return self.call(inputs, state, **kwargs, **({} if scope is None else {"scope": scope}))


def _all_but_memory(state: Any) -> Any:
    if getattr(state, "_fields", None) == ("c", "h"):
        return type(state)(False, True)
    return not isinstance(state, tf.TensorArray)


def _selection(visitor: Callable[[Any], Any], state: Any) -> list[bool]:
    """For each tensor of a state, whether the visitor lets dropout reach it."""
    verdict = visitor(state)
    if not nest.is_nested(state) or verdict is False:
        return [bool(verdict)] * len(nest.flatten(state))
    parts = [state[key] for key in sorted(state)] if isinstance(state, dict) else state
    verdicts = itertools.repeat(True) if verdict is True else nest.flatten(verdict)
    return [
        bool(allowed) and chosen
        for part, allowed in zip(parts, verdicts, strict=False)
        for chosen in _selection(visitor, part)
    ]


class DropoutCell(CellWrapper):
    """Dropout on the input, output and state. An LSTM's memory is spared by default."""

    def __init__(
        self, cell: Any, input_keep_prob: Any = 1.0, output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0, variational_recurrent: bool = False, input_size: Any = None,
        dtype: Any = None, seed: Any = None, dropout_state_filter_visitor: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(cell, **kwargs)
        self._seed, self._visitor = seed, dropout_state_filter_visitor or _all_but_memory
        keep = {"input": input_keep_prob, "output": output_keep_prob, "state": state_keep_prob}
        for role, chance in keep.items():
            if isinstance(chance, numbers.Real) and not 0 <= float(chance) <= 1:
                raise ValueError(f"{role}_keep_prob must be between 0 and 1, got {chance}.")
        self._keep = {k: p for k, p in keep.items() if not isinstance(p, numbers.Real) or p != 1}
        self._noise: dict[str, list[Any]] = {}
        if variational_recurrent:
            if dtype is None or (input_size is None and "input" in self._keep):
                raise ValueError(
                    "variational_recurrent needs `dtype`, and `input_size` to drop inputs."
                )
            sizes = {"input": input_size, "output": cell.output_size, "state": cell.state_size}
            for role in self._keep:  # Drawn outside any loop, so all steps of a run share it.
                self._noise[role] = [
                    tf.random.uniform(
                        [1, *tf.TensorShape(size)], dtype=dtype, seed=self._seed_for(role, i)
                    )
                    for i, size in enumerate(nest.flatten(sizes[role]))
                ]

    def _seed_for(self, role: str, index: int) -> int | None:
        if self._seed is None:
            return None
        digest = hashlib.md5(f"{self._seed}{role}_{index}".encode(), usedforsecurity=False)
        return int.from_bytes(digest.digest()[:4], "big") % 2**31

    def _dropped(self, role: str, values: Any) -> Any:
        if role not in self._keep:
            return values
        flat, keep = nest.flatten(values), self._keep[role]
        chosen = _selection(self._visitor, values) if role == "state" else [True] * len(flat)
        for i in itertools.compress(range(len(flat)), chosen):
            if self._noise:
                flat[i] = flat[i] / keep * tf.floor(keep + self._noise[role][i])
            else:
                flat[i] = tf.nn.dropout(flat[i], 1.0 - keep, seed=self._seed_for(role, i))
        return nest.pack_sequence_as(values, flat)

    def call(self, inputs: Any, state: Any, **kwargs: Any) -> Any:
        output, state = self.cell(self._dropped("input", inputs), state, **kwargs)
        return self._dropped("output", output), self._dropped("state", state)


class ResidualCell(CellWrapper):
    """Adds the input to the output, or joins them with `residual_fn(inputs, outputs)`."""

    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def call(self, inputs: Any, state: Any, **kwargs: Any) -> Any:
        outputs, state = self.cell(inputs, state, **kwargs)
        if self._residual_fn is not None:
            return self._residual_fn(inputs, outputs), state
        for x, y in zip(nest.flatten(inputs), nest.flatten(outputs), strict=True):
            x.shape.assert_is_compatible_with(y.shape)
        return nest.map_structure(tf.add, inputs, outputs), state


class DeviceCell(CellWrapper):
    """Asks for a device for the cell's ops."""

    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def call(self, inputs: Any, state: Any, **kwargs: Any) -> Any:
        with tf.device(self._device):
            return self.cell(inputs, state, **kwargs)


class RNNCellDropoutWrapper(DropoutCell, Module):
    """A cell with dropout on its input, output and state."""


class RNNCellResidualWrapper(ResidualCell, Module):
    """A cell whose input is added to its output."""


class RNNCellDeviceWrapper(DeviceCell, Module):
    """A cell that runs on a given device."""
