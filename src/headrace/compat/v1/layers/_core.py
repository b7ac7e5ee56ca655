"""Dense, dropout and flattening layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace.compat import v1
from headrace.compat.v1.layers._base import (
    InputSpec,
    Layer,
    as_function,
    checked_format,
    known_size,
    named,
)  # fmt: skip

__all__ = ["Dense", "Dropout", "Flatten", "dense", "dropout", "flatten"]

ZEROS, ONES = v1.zeros_initializer(), v1.ones_initializer()


def static_flag(flag: Any) -> bool | None:
    """The value of a flag such as `training`, or None if only a run can tell."""
    value = tf.get_static_value(flag) if tf.is_tensor(flag) else bool(flag)
    return None if value is None else bool(value)


def choose(flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`tf.cond`, which builds only one branch when the flag is known."""
    known = static_flag(flag)
    if known is None:
        return tf.cond(tf.cast(flag, tf.bool), if_true, if_false)
    return if_true() if known else if_false()


class Weighted(Layer):
    """A linear map, then a bias and an activation. Its arguments become attributes."""

    use_bias: bool

    def _configure(self, arguments: dict[str, Any]) -> None:
        own = {k: v for k, v in arguments.items() if k not in ("self", "__class__")}
        shared = {key: own.pop(key) for key in ("trainable", "name", "activity_regularizer")}
        Layer.__init__(self, **shared, **own.pop("kwargs"))
        vars(self).update(own)
        self.activation = named(own["activation"], tf.nn)

    def _add(self, role: str, shape: Any, name: str | None = None) -> Any:
        options = {
            key: getattr(self, f"{role}_{key}")
            for key in ("initializer", "regularizer", "constraint")
        }
        return self.add_weight(name or role, shape, **options)

    def _add_bias(self, size: int) -> None:
        self.bias = self._add("bias", [size]) if self.use_bias else None

    def _finish(self, outputs: Any, data_format: str | None = None) -> Any:
        if self.bias is not None:
            outputs = tf.nn.bias_add(outputs, self.bias, data_format)
        return outputs if self.activation is None else self.activation(outputs)


class Dense(Weighted):
    """`activation(inputs @ kernel + bias)`, over the last axis."""

    def __init__(
        self, units: Any, activation: Any = None, use_bias: bool = True,
        kernel_initializer: Any = None, bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None, bias_regularizer: Any = None,
        activity_regularizer: Any = None, kernel_constraint: Any = None,
        bias_constraint: Any = None, trainable: bool = True, name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        self._configure(locals())
        self.units = int(units)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        if not tf.as_dtype(self.dtype or tf.float32).real_dtype.is_floating:
            raise TypeError(f"Layer {self.name} needs floating inputs, got {self.dtype}.")
        size = known_size(self, input_shape, -1)
        self.input_spec = InputSpec(min_ndim=2, axes={-1: size})
        self.kernel = self._add("kernel", [size, self.units])
        self._add_bias(self.units)
        self.built = True

    def call(self, inputs: Any) -> Any:
        if inputs.shape.rank == 2:
            return self._finish(tf.matmul(tf.cast(inputs, self.kernel.dtype), self.kernel))
        outputs = tf.tensordot(inputs, self.kernel, [[inputs.shape.rank - 1], [0]])
        outputs.set_shape([*inputs.shape[:-1], self.units])
        return self._finish(outputs)


class Dropout(Layer):
    """While training, zeroes a share `rate` of the inputs and scales up the others."""

    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: Any = None, name: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = False) -> Any:
        shape = self.noise_shape
        if isinstance(shape, (list, tuple)):
            shape = [tf.shape(inputs)[i] if size is None else size for i, size in enumerate(shape)]
        return choose(
            training,
            lambda: tf.nn.dropout(inputs, self.rate, shape, self.seed),
            lambda: tf.identity(inputs),
        )


class Flatten(Layer):
    """Joins all axes but the first. Channels that come first are moved to the end before that."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = checked_format(data_format)

    def call(self, inputs: Any) -> Any:
        rank = inputs.shape.rank
        if self.data_format == "channels_first" and rank and rank > 1:
            inputs = tf.transpose(inputs, [0, *range(2, rank), 1])
        if rank and inputs.shape[1:].is_fully_defined():
            return tf.reshape(inputs, [-1, math.prod(inputs.shape[1:])])
        return tf.reshape(inputs, [tf.shape(inputs)[0], -1])


dense = as_function(Dense, "dense")


def dropout(
    inputs: Any, rate: Any = 0.5, noise_shape: Any = None, seed: Any = None,
    training: Any = False, name: Any = None,
) -> Any:  # fmt: skip
    """Make a `Dropout` layer and apply it to `inputs`."""
    return Dropout(rate, noise_shape, seed, name)(inputs, training=training)


def flatten(inputs: Any, name: Any = None, data_format: str = "channels_last") -> Any:
    """Make a `Flatten` layer and apply it to `inputs`."""
    return Flatten(data_format, name=name)(inputs)
