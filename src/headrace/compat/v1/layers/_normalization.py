"""Batch normalization."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.compat import v1
from headrace.compat.v1.layers._base import InputSpec, Layer, known_size
from headrace.compat.v1.layers._core import ONES, ZEROS, choose, static_flag

__all__ = ["BatchNormalization", "batch_normalization"]


_RENORM_WEIGHTS = "moving_stddev", "renorm_mean", "renorm_stddev"


class BatchNormalization(Layer):
    """Normalizes with the batch's statistics while training, and else with their moving averages.

    In a graph, the averages move only when the ops in `GraphKeys.UPDATE_OPS` run.
    """

    gamma: Any
    beta: Any
    _creation_order = ("gamma", "beta")

    def __init__(
        self, axis: Any = -1, momentum: Any = 0.99, epsilon: float = 0.001, center: bool = True,
        scale: bool = True, beta_initializer: Any = ZEROS, gamma_initializer: Any = ONES,
        moving_mean_initializer: Any = ZEROS, moving_variance_initializer: Any = ONES,
        beta_regularizer: Any = None, gamma_regularizer: Any = None, beta_constraint: Any = None,
        gamma_constraint: Any = None, renorm: bool = False, renorm_clipping: Any = None,
        renorm_momentum: float = 0.99, fused: bool | None = None, trainable: bool = True,
        virtual_batch_size: int | None = None, adjustment: Any = None, name: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        if virtual_batch_size is not None or adjustment is not None:
            raise NotImplementedError(
                "Batch normalization does not support virtual_batch_size or adjustment."
            )
        if renorm and (unknown := set(renorm_clipping or ()) - {"rmin", "rmax", "dmax"}):
            raise ValueError(f"renorm_clipping takes rmin, rmax and dmax, got {sorted(unknown)}.")
        super().__init__(trainable, name, **kwargs)
        self.axis, self.momentum, self.epsilon, self.fused = axis, momentum, epsilon, fused
        self.center, self.scale = center, scale
        self.renorm, self.renorm_momentum = renorm, renorm_momentum
        self.renorm_clipping = renorm_clipping or {}
        self.beta_initializer, self.gamma_initializer = beta_initializer, gamma_initializer
        self.moving_mean_initializer = moving_mean_initializer
        self.moving_variance_initializer = moving_variance_initializer
        self.beta_regularizer, self.gamma_regularizer = beta_regularizer, gamma_regularizer
        self.beta_constraint, self.gamma_constraint = beta_constraint, gamma_constraint

    def build(self, input_shape: Any) -> None:
        rank = tf.TensorShape(input_shape).rank
        axes = tf.nest.flatten(self.axis)
        if not rank or any(not -rank <= axis < rank for axis in axes):
            raise ValueError(f"Layer {self.name} cannot keep axis {self.axis} of {input_shape}.")
        self.axis = [axis % rank for axis in axes]
        sizes = {axis: known_size(self, input_shape, axis) for axis in self.axis}
        self.input_spec = InputSpec(ndim=rank, axes=sizes)
        # The two forms differ in more than speed: the fused one averages the unbiased variance.
        self.fused = self.fused is not False and rank == 4 and self.axis in ([1], [3])
        self.fused = self.fused and not self.renorm
        self._broadcast_shape = [sizes.get(axis, 1) for axis in range(rank)]
        shape = list(sizes.values() if len(sizes) == 1 else self._broadcast_shape)
        dtype = tf.float32 if self.dtype in ("float16", "bfloat16") else self.dtype
        for role in self._creation_order:
            options = [getattr(self, f"{role}_{key}") for key in ("initializer", "regularizer")]
            options += [True, getattr(self, f"{role}_constraint")]
            wanted = self.scale if role == "gamma" else self.center
            setattr(self, role, self.add_weight(role, shape, dtype, *options) if wanted else None)
        self.moving_mean, self.moving_variance = (
            self.add_weight(
                name, shape, dtype, getattr(self, f"{name}_initializer"), trainable=False
            )
            for name in ("moving_mean", "moving_variance")
        )
        if self.renorm:

            def stddev(*args: Any, **kwargs: Any) -> Any:
                return tf.sqrt(self.moving_variance.initial_value)

            if tf.executing_eagerly():
                stddev = v1.constant_initializer(tf.sqrt(self.moving_variance).numpy())
            starts = stddev, self.moving_mean_initializer, stddev
            self.moving_stddev, self.renorm_mean, self.renorm_stddev = (
                self.add_weight(name, shape, dtype, start, trainable=False)
                for name, start in zip(_RENORM_WEIGHTS, starts, strict=True)
            )
        self.built = True

    def _fused(self, inputs: Any, training: Any) -> Any:
        like = self.moving_mean
        gamma = tf.ones(like.shape, like.dtype) if self.gamma is None else self.gamma
        beta = tf.zeros(like.shape, like.dtype) if self.beta is None else self.beta
        layout = "NCHW" if self.axis == [1] else "NHWC"

        def normalize(mean: Any = None, variance: Any = None) -> Any:
            return v1.nn.fused_batch_norm(
                inputs, gamma, beta, mean, variance, self.epsilon, layout, mean is None
            )

        return choose(
            training, normalize, lambda: normalize(self.moving_mean, self.moving_variance)
        )

    def _corrections(self, mean: Any, variance: Any) -> tuple[Any, Any]:
        """The r and d of batch renormalization (Ioffe, 2017)."""
        limits, endless = self.renorm_clipping, float("inf")
        spread = tf.maximum(self.renorm_stddev, self.epsilon**0.5)
        r, d = tf.sqrt(variance + self.epsilon) / spread, (mean - self.renorm_mean) / spread
        r = tf.clip_by_value(r, limits.get("rmin", -endless), limits.get("rmax", endless))
        d = tf.clip_by_value(d, -limits.get("dmax", endless), limits.get("dmax", endless))
        return tf.stop_gradient(r), tf.stop_gradient(d)

    def _averages(self, mean: Any, variance: Any) -> list[tuple[Any, Any, Any]]:
        """Each moving average, with its momentum and the value that it moves towards."""
        if not self.renorm:
            return [
                (self.moving_mean, self.momentum, mean),
                (self.moving_variance, self.momentum, variance),
            ]
        stddev = tf.sqrt(variance + self.epsilon)
        return [
            (self.renorm_mean, self.renorm_momentum, mean),
            (self.renorm_stddev, self.renorm_momentum, stddev),
            (self.moving_mean, self.momentum, mean),
            (self.moving_stddev, self.momentum, stddev),
        ]

    def _unfused(self, inputs: Any, training: Any) -> Any:
        rank = inputs.shape.rank
        moving = self.moving_mean, self.moving_variance
        reduced = [axis for axis in range(rank) if axis not in self.axis]
        wide = tf.cast(inputs, self.moving_mean.dtype)
        mean, variance = choose(
            training,
            lambda: tuple(tf.nn.moments(wide, reduced, keepdims=len(self.axis) > 1)),
            lambda: tuple(map(tf.convert_to_tensor, moving)),
        )
        terms: Any = (mean, variance, self.beta, self.gamma)
        if self.renorm:
            r, d = choose(
                training,
                lambda: self._corrections(mean, variance),
                lambda: (tf.ones_like(mean), tf.zeros_like(mean)),
            )
            scale = 1.0 if self.gamma is None else self.gamma
            terms = mean, variance, d * scale + (0.0 if self.beta is None else self.beta), r * scale
        if self.axis != [rank - 1]:
            terms = [x if x is None else tf.reshape(x, self._broadcast_shape) for x in terms]
        center, spread, beta, gamma = terms
        outputs = tf.nn.batch_normalization(wide, center, spread, beta, gamma, self.epsilon)
        return tf.cast(outputs, inputs.dtype), mean, variance

    def call(self, inputs: Any, training: Any = False) -> Any:
        outputs, mean, variance = (self._fused if self.fused else self._unfused)(inputs, training)
        outputs.set_shape(inputs.shape)
        if static_flag(training) is not False and self.trainable:
            is_on: Any = 1.0
            if static_flag(training) is None:
                is_on = tf.cast(tf.cast(training, tf.bool), mean.dtype)
            rates = {}
            for momentum in (self.momentum, self.renorm_momentum)[: 1 + bool(self.renorm)]:
                rate = tf.cast(1.0 - momentum, mean.dtype)
                rates[id(momentum)] = rate * is_on if tf.is_tensor(is_on) else rate
            with tf.control_dependencies([outputs] if self.renorm else []):
                for average, momentum, value in self._averages(mean, variance):
                    with v1.name_scope("AssignMovingAvg") as name:
                        step = (average - value) * rates[id(momentum)]
                        update = average.assign_sub(step, name=name, read_value=False)
                    self.add_update(update)
            if self.renorm:
                with tf.control_dependencies([] if update is None else [update]):
                    moved = tf.nn.relu(self.moving_stddev.read_value() ** 2 - self.epsilon)
                    value = tf.where(tf.cast(is_on, tf.bool), moved, self.moving_variance)
                    self.add_update(self.moving_variance.assign(value, read_value=False))
        return outputs


def batch_normalization(
    inputs: Any, axis: Any = -1, momentum: Any = 0.99, epsilon: float = 0.001, center: bool = True,
    scale: bool = True, beta_initializer: Any = ZEROS, gamma_initializer: Any = ONES,
    moving_mean_initializer: Any = ZEROS, moving_variance_initializer: Any = ONES,
    beta_regularizer: Any = None, gamma_regularizer: Any = None, beta_constraint: Any = None,
    gamma_constraint: Any = None, training: Any = False, trainable: bool = True, name: Any = None,
    reuse: Any = None, renorm: bool = False, renorm_clipping: Any = None,
    renorm_momentum: float = 0.99, fused: bool | None = None,
    virtual_batch_size: int | None = None, adjustment: Any = None,
) -> Any:  # fmt: skip
    """Make a `BatchNormalization` layer and apply it to `inputs`."""
    options = {k: v for k, v in locals().items() if k not in ("inputs", "training", "reuse")}
    return BatchNormalization(**options, _scope=name, _reuse=reuse)(inputs, training=training)
