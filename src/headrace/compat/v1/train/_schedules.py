"""Learning rates that change with the global step.

In a graph each function returns a tensor. In eager mode it returns a function that computes the
current rate, which the optimizers call at every step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import headrace as tf

__all__ = [
    "cosine_decay", "cosine_decay_restarts", "exponential_decay", "inverse_time_decay",
    "linear_cosine_decay", "natural_exp_decay", "noisy_linear_cosine_decay", "piecewise_constant",
    "piecewise_constant_decay", "polynomial_decay",
]  # fmt: skip


def _scheduled(name: str, rate: Callable[[], Any]) -> Any:
    if tf.executing_eagerly():
        return rate
    with tf.name_scope(name) as scope:
        return tf.identity(rate(), name=scope)


def _decayed(
    name: str, formula: Callable[..., Any], learning_rate: Any, step: Any, *settings: Any
) -> Any:
    """Schedule `formula(learning_rate, step, *settings)`, all in the learning rate's dtype."""
    if step is None:
        raise ValueError(f"global_step is required for {name}.")

    def rate() -> Any:
        start = tf.convert_to_tensor(learning_rate, name="learning_rate")
        return formula(start, *(tf.cast(value, start.dtype) for value in (step, *settings)))

    return _scheduled(name, rate)


def _periods(step: Any, length: Any, staircase: bool) -> Any:
    return tf.floor(step / length) if staircase else step / length


def _half_cosine(fraction: Any) -> Any:
    return 0.5 * (1.0 + tf.cos(math.pi * fraction))


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """Multiply the rate by `decay_rate` every `decay_steps`, smoothly or in stairs."""

    def formula(start: Any, step: Any, length: Any, factor: Any) -> Any:
        return start * factor ** _periods(step, length, staircase)

    return _decayed(
        name or "ExponentialDecay", formula, learning_rate, global_step, decay_steps, decay_rate
    )


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """Multiply the rate by `exp(-decay_rate)` every `decay_steps`."""

    def formula(start: Any, step: Any, length: Any, speed: Any) -> Any:
        return start * tf.exp(-speed * _periods(step, length, staircase))

    return _decayed(
        name or "NaturalExpDecay", formula, learning_rate, global_step, decay_steps, decay_rate
    )


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """Divide the rate by `1 + decay_rate * global_step / decay_steps`."""

    def formula(start: Any, step: Any, length: Any, speed: Any) -> Any:
        return start / (1.0 + speed * _periods(step, length, staircase))

    return _decayed(
        name or "InverseTimeDecay", formula, learning_rate, global_step, decay_steps, decay_rate
    )


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """Go to `end_learning_rate` in `decay_steps`. With `cycle`, the end keeps moving out."""

    def formula(start: Any, step: Any, length: Any, end: Any, exponent: Any) -> Any:
        if cycle:
            length *= tf.maximum(tf.math.ceil(step / length), 1.0)
        return (start - end) * (1.0 - tf.minimum(step, length) / length) ** exponent + end

    settings = decay_steps, end_learning_rate, power
    return _decayed(name or "PolynomialDecay", formula, learning_rate, global_step, *settings)


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Follow half a cosine wave down to `alpha` times the rate."""

    def formula(start: Any, step: Any, length: Any, floor: Any) -> Any:
        return start * ((1.0 - floor) * _half_cosine(tf.minimum(step, length) / length) + floor)

    return _decayed(name or "CosineDecay", formula, learning_rate, global_step, decay_steps, alpha)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Repeat a cosine decay, each time `t_mul` times as long and `m_mul` times as high."""

    def formula(start: Any, step: Any, length: Any, stretch: Any, shrink: Any, floor: Any) -> Any:
        done, even = step / length, tf.equal(stretch, 1.0)
        growing = tf.math.log(1.0 - done * (1.0 - stretch)) / tf.math.log(stretch)
        restarts = tf.floor(tf.where(even, done, growing))
        before = tf.where(even, restarts, (1.0 - stretch**restarts) / (1.0 - stretch))
        wave = shrink**restarts * _half_cosine((done - before) / stretch**restarts)
        return start * ((1.0 - floor) * wave + floor)

    settings = first_decay_steps, t_mul, m_mul, alpha
    return _decayed(name or "SGDRDecay", formula, learning_rate, global_step, *settings)


def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    """`linear_cosine_decay` with fading Gaussian noise on the linear part."""

    def formula(start: Any, step: Any, length: Any, periods: Any, lift: Any, floor: Any) -> Any:
        step = tf.minimum(step, length)
        linear = lift + 1.0 - step / length
        if initial_variance is not None:
            spread = tf.sqrt(initial_variance / (1.0 + step) ** variance_decay)
            linear += tf.random.normal([], stddev=spread, dtype=start.dtype)
        return start * (linear * _half_cosine(2.0 * periods * step / length) + floor)

    settings = decay_steps, num_periods, alpha, beta
    return _decayed(
        name or "NoisyLinearCosineDecay", formula, learning_rate, global_step, *settings
    )


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    """Multiply the rate by a falling line and by a cosine wave."""
    settings = decay_steps, None, None, num_periods, alpha, beta
    return noisy_linear_cosine_decay(
        learning_rate, global_step, *settings, name or "LinearCosineDecay"
    )


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Any:
    """`values[i]`, where `i` is the number of boundaries that the step `x` has passed."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"{len(boundaries)} boundaries need one more value, got {len(values)}.")

    def rate() -> Any:
        step = tf.convert_to_tensor(x)
        passed = step > tf.cast(
            tf.convert_to_tensor(list(boundaries), dtype_hint=step.dtype), step.dtype
        )
        return tf.gather(tf.stack(list(values)), tf.reduce_sum(tf.cast(passed, tf.int32)))

    return _scheduled(name or "PiecewiseConstant", rate)


piecewise_constant_decay = piecewise_constant
