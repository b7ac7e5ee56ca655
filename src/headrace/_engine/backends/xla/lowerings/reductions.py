"""Reductions and scans along axes."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    is_integer,
    quotient,
    widened,
)
from headrace._engine.ops._numeric import highest, lowest
from headrace._engine.ops._rules import normalize_axis
from headrace._engine.ops._windows import to_channels_last
from headrace._engine.ops.reductions import reduced_axes


def _sum(x: Value, axes: tuple[int, ...], keepdims: bool) -> Value:
    return jnp.sum(x, axes, x.dtype, keepdims=keepdims)


def _mean(x: Value, axes: tuple[int, ...], keepdims: bool) -> Value:
    count = math.prod(x.shape[axis] for axis in axes)
    if is_integer(x):  # The sum may not fit the dtype.
        return quotient(jnp.sum(x, axes, keepdims=keepdims), count or 1)
    return _sum(x, axes, keepdims) / count


def _lower_reduction(op_type: str, reduce: Callable[..., Value]) -> None:
    @lowers(op_type, static=(1,))
    def rule(x: Value, axes: np.ndarray, *, keep_dims: bool) -> Value:
        return reduce(widened(x), reduced_axes(axes, x.ndim), keepdims=keep_dims)


_REDUCTIONS: dict[str, Callable[..., Value]] = {
    "Sum": _sum,
    "Mean": _mean,
    "Max": lambda x, axes, keepdims: jnp.max(
        x, axes, None, keepdims, x.dtype.type(lowest(x.dtype))
    ),
    "Min": lambda x, axes, keepdims: jnp.min(
        x, axes, None, keepdims, x.dtype.type(highest(x.dtype))
    ),
    "Prod": lambda x, axes, keepdims: jnp.prod(x, axes, x.dtype, keepdims=keepdims),
    "EuclideanNorm": lambda x, axes, keepdims: jnp.sqrt(_sum(abs(x) ** 2, axes, keepdims)),
    "All": jnp.all,
    "Any": jnp.any,
}
for _op_type, _reduce in _REDUCTIONS.items():
    _lower_reduction(_op_type, _reduce)

lowers("L2Loss")(lambda x: jnp.square(widened(x)).sum() / 2)


@lowers("BiasAddGrad")
def _bias_add_grad(dy: Value, *, data_format: str) -> Value:
    return _sum(widened(to_channels_last(dy, data_format)), tuple(range(dy.ndim - 1)), False)


def _lower_arg(op_type: str, find: Callable[..., Value], worst: float) -> None:
    @lowers(op_type, static=(1,))
    def rule(x: Value, axis: np.ndarray) -> Value:
        if jnp.issubdtype(x.dtype, jnp.floating):  # A NaN never wins.
            x = jnp.where(jnp.isnan(x), worst, x)
        index = normalize_axis(axis.item(), x.ndim)
        return find(x, index, np.int32 if x.size < 2**31 else np.int64)


_lower_arg("ArgMax", lax.argmax, -math.inf)
_lower_arg("ArgMin", lax.argmin, math.inf)


def _lower_scan(op_type: str, scan: Callable[..., Value], identity: float) -> None:
    @lowers(op_type, static=(1,))
    def rule(x: Value, axis: np.ndarray, *, exclusive: bool, reverse: bool) -> Value:
        x, index = widened(x), normalize_axis(axis.item(), x.ndim)
        if exclusive and x.size:
            shift = (-1, 1, 0) if reverse else (1, -1, 0)
            widths = [shift if i == index else (0, 0, 0) for i in range(x.ndim)]
            x = lax.pad(x, x.dtype.type(identity), widths)
        return scan(x, index, reverse)


_lower_scan("Cumsum", lax.cumsum, 0)
_lower_scan("Cumprod", lax.cumprod, 1)
_lower_scan("CumulativeLogsumexp", lax.cumlogsumexp, -math.inf)
