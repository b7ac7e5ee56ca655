"""The plain, GRU and LSTM cells."""

from __future__ import annotations

from typing import Any, NamedTuple

import headrace as tf
from headrace.compat.v1.layers._base import InputSpec, Layer, known_size, named
from headrace.compat.v1.layers._core import ONES, ZEROS
from headrace.compat.v1.nn.rnn_cell._base import RNNCell

__all__ = ["BasicLSTMCell", "BasicRNNCell", "GRUCell", "LSTMCell", "LSTMStateTuple"]


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory `c` and its output `h`."""

    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        """The dtype of both parts."""
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"The state mixes {self.c.dtype.name} and {self.h.dtype.name}.")
        return self.c.dtype


def _affine(inputs: Any, state: Any, kernel: Any, bias: Any) -> Any:
    return tf.nn.bias_add(tf.matmul(tf.concat([inputs, state], 1), kernel), bias)


def _clipped(x: Any, limit: Any) -> Any:
    return x if limit is None else tf.clip_by_value(x, -limit, limit)


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in `build`."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **kwargs: Any) -> Any:
        return Layer.__call__(self, inputs, state, scope=scope, **kwargs)


class _Units(LayerRNNCell):
    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(name=name, dtype=dtype, _reuse=reuse, **kwargs)
        self._num_units = int(num_units)
        self._activation = named(activation or tf.tanh, tf.nn) or tf.identity
        self.input_spec = InputSpec(ndim=2)

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _add_affine(
        self, prefix: str, input_shape: Any, gates: int, kernel: Any = None, bias: Any = ZEROS
    ) -> tuple[Any, Any]:
        rows, columns = (
            known_size(self, input_shape, -1) + self.output_size,
            gates * self._num_units,
        )
        return (
            self.add_weight(f"{prefix}kernel", [rows, columns], initializer=kernel),
            self.add_weight(f"{prefix}bias", [columns], initializer=bias),
        )


class BasicRNNCell(_Units):
    """`activation([inputs, state] @ kernel + bias)` is both output and state."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", inputs_shape, 1)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(_affine(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(_Units):
    """A gated recurrent unit. The reset gate acts before the candidate's matrix product."""

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None,
        kernel_initializer: Any = None, bias_initializer: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        kernel, bias = self._kernel_initializer, self._bias_initializer
        self._gate_kernel, self._gate_bias = self._add_affine(
            "gates/", inputs_shape, 2, kernel, bias or ONES
        )
        self._candidate_kernel, self._candidate_bias = self._add_affine(
            "candidate/", inputs_shape, 1, kernel, bias or ZEROS
        )
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        gates = tf.sigmoid(_affine(inputs, state, self._gate_kernel, self._gate_bias))
        reset, update = tf.split(gates, 2, 1)
        candidate = _affine(inputs, reset * state, self._candidate_kernel, self._candidate_bias)
        output = update * state + (1 - update) * self._activation(candidate)
        return output, output


class _LSTM(_Units):
    _state_is_tuple: bool
    _forget_bias: Any
    _use_peepholes = False
    _cell_clip: Any = None
    _proj_clip: Any = None
    _num_proj: int | None = None
    _initializer: Any = None

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    def build(self, inputs_shape: Any) -> None:
        units, initializer = self._num_units, self._initializer
        self._kernel, self._bias = self._add_affine("", inputs_shape, 4, initializer)
        self._peepholes = {
            gate: self.add_weight(f"w_{gate}_diag", [units], initializer=initializer)
            for gate in ("fio" if self._use_peepholes else "")
        }
        if self._num_proj:
            shape = [units, self._num_proj]
            self._proj_kernel = self.add_weight("projection/kernel", shape, initializer=initializer)
        self.built = True

    def _gate(self, name: str, logits: Any, memory: Any) -> Any:
        return tf.sigmoid(logits + self._peepholes[name] * memory if self._peepholes else logits)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            state = tf.split(state, [self._num_units, self.output_size], 1)
        memory, output = state
        write, news, forget, read = tf.split(
            _affine(inputs, output, self._kernel, self._bias), 4, 1
        )
        kept = memory * self._gate("f", forget + self._forget_bias, memory)
        memory = kept + self._gate("i", write, memory) * self._activation(news)
        memory = _clipped(memory, self._cell_clip)
        output = self._activation(memory) * self._gate("o", read, memory)
        if self._num_proj:
            output = _clipped(tf.matmul(output, self._proj_kernel), self._proj_clip)
        after = LSTMStateTuple(memory, output)
        return output, after if self._state_is_tuple else tf.concat(list(after), 1)


class BasicLSTMCell(_LSTM):
    """An LSTM cell. `forget_bias` is added to the forget gate at each step."""

    def __init__(
        self, num_units: int, forget_bias: Any = 1.0, state_is_tuple: bool = True,
        activation: Any = None, reuse: Any = None, name: Any = None, dtype: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple


class LSTMCell(_LSTM):
    """An LSTM cell with optional peepholes, clipping and projection. Shard counts are hints."""

    def __init__(
        self, num_units: int, use_peepholes: bool = False, cell_clip: Any = None,
        initializer: Any = None, num_proj: int | None = None, proj_clip: Any = None,
        num_unit_shards: Any = None, num_proj_shards: Any = None, forget_bias: Any = 1.0,
        state_is_tuple: bool = True, activation: Any = None, reuse: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._cell_clip, self._num_proj, self._proj_clip = cell_clip, num_proj, proj_clip
