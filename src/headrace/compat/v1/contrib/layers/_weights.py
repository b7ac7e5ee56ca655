"""Initializers and regularizers."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace.compat import v1
from headrace.compat.v1.initializers._classes import _TRUNCATED_STDDEV

__all__ = [
    "apply_regularization", "l1_l2_regularizer", "l1_regularizer", "l2_regularizer",
    "sum_regularizer", "variance_scaling_initializer", "xavier_initializer",
    "xavier_initializer_conv2d",
]  # fmt: skip


def variance_scaling_initializer(
    factor: float = 2.0, mode: str = "FAN_IN", uniform: bool = False, seed: Any = None,
    dtype: Any = tf.float32,
) -> Any:  # fmt: skip
    """Weights whose variance is about `factor` over a unit's inputs, outputs or their mean."""
    if uniform:
        return v1.initializers.variance_scaling(factor, mode.lower(), "uniform", seed, dtype)
    # This one makes up for the truncation with the round factor 1.3.
    scale = factor * 1.3 * _TRUNCATED_STDDEV**2
    return v1.initializers.variance_scaling(scale, mode.lower(), "truncated_normal", seed, dtype)


def xavier_initializer(uniform: bool = True, seed: Any = None, dtype: Any = tf.float32) -> Any:
    """Weights whose variance is 2 / (inputs + outputs)."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer


def _regularizer(scale: Any, name: str, measure: Callable[[Any], Any]) -> Callable[..., Any]:
    if isinstance(scale, numbers.Real):
        if isinstance(scale, numbers.Integral) or scale < 0:
            raise ValueError(f"A regularizer's scale must be a float of at least 0, got {scale!r}.")
        if scale == 0:
            return v1.no_regularizer

    def regularizer(weights: Any) -> Any:
        with v1.name_scope(name) as scope:
            loss = measure(weights)
            return tf.multiply(tf.convert_to_tensor(scale, loss.dtype), loss, name=scope)

    return regularizer


def l1_regularizer(scale: Any, scope: str | None = None) -> Callable[..., Any]:
    """A function that gives `scale` times the sum of the weights' magnitudes."""
    return _regularizer(scale, scope or "l1_regularizer", lambda x: tf.reduce_sum(tf.abs(x)))


def l2_regularizer(scale: Any, scope: str | None = None) -> Callable[..., Any]:
    """A function that gives `scale` times half the sum of the weights' squares."""
    return _regularizer(scale, scope or "l2_regularizer", tf.nn.l2_loss)


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Callable[..., Any] | None:
    """The sum of `l1_regularizer` and `l2_regularizer`."""
    parts = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return sum_regularizer(parts, scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Any, scope: str | None = None) -> Callable[..., Any] | None:
    """A function that adds up several regularizers. None if there are none."""
    parts = [part for part in regularizer_list if part is not None]

    def regularizer(weights: Any) -> Any:
        with v1.name_scope(scope, "sum_regularizer") as name:
            losses = [loss for part in parts if (loss := part(weights)) is not None]
            return tf.add_n(losses, name=name) if losses else None

    return regularizer if parts else None


def apply_regularization(regularizer: Any, weights_list: Any = None) -> Any:
    """The total penalty of some weights, which also joins the regularization losses."""
    weights = weights_list or v1.get_collection(v1.GraphKeys.WEIGHTS)
    if not weights:
        raise ValueError("No weights to regularize.")
    with v1.name_scope("get_regularization_penalty") as name:
        losses = [tf.constant(0.0) if loss is None else loss for loss in map(regularizer, weights)]
        total = tf.add_n(losses, name=name)
    v1.add_to_collection(v1.GraphKeys.REGULARIZATION_LOSSES, total)
    return total
