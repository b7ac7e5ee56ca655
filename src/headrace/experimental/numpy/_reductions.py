"""Sums, extremes and statistics along axes."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._creation import diagonal
from headrace.experimental.numpy._types import asarray, axis_of, flat_if_none, floats, rank

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "average", "count_nonzero", "cumprod",
    "cumsum", "diff", "max", "mean", "min", "nanmean", "nanprod", "nansum", "prod", "ptp", "std",
    "sum", "trace", "var",
]  # fmt: skip


def _widened(a: Any, dtype: Any) -> Tensor:
    a = asarray(a, dtype)
    if dtype is None and (a.dtype.is_integer or a.dtype is tf.bool):
        return asarray(a, tf.uint64 if a.dtype.is_unsigned else tf.int64)
    return a


def _refuse(out: Any) -> None:
    if out is not None:
        raise ValueError("Tensors never change, so `out` must be None.")


def all(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Whether no element is zero."""
    return tf.reduce_all(asarray(a, bool), axis, bool(keepdims))


def any(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Whether some element is not zero."""
    return tf.reduce_any(asarray(a, bool), axis, bool(keepdims))


def sum(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    """The sum. Integers and booleans are added in 64 bits."""
    return tf.reduce_sum(_widened(a, dtype), axis, bool(keepdims))


def prod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    """The product. Integers and booleans are multiplied in 64 bits."""
    return tf.reduce_prod(_widened(a, dtype), axis, bool(keepdims))


def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Running sums."""
    return tf.cumsum(*flat_if_none(_widened(a, dtype), axis))


def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Running products."""
    return tf.math.cumprod(*flat_if_none(_widened(a, dtype), axis))


def max(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """The largest element."""
    a = asarray(a)
    return (tf.reduce_any if a.dtype is tf.bool else tf.reduce_max)(a, axis, bool(keepdims))


def min(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """The smallest element."""
    a = asarray(a)
    return (tf.reduce_all if a.dtype is tf.bool else tf.reduce_min)(a, axis, bool(keepdims))


def amax(a: Any, axis: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    """The largest element."""
    _refuse(out)
    return max(a, axis, keepdims)


def amin(a: Any, axis: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    """The smallest element."""
    _refuse(out)
    return min(a, axis, keepdims)


def ptp(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """The largest element less the smallest."""
    return max(a, axis, keepdims) - min(a, axis, keepdims)


def argmax(a: Any, axis: Any = None) -> Tensor:
    """The index of the largest element."""
    return tf.argmax(*flat_if_none(a, axis))


def argmin(a: Any, axis: Any = None) -> Tensor:
    """The index of the smallest element."""
    return tf.argmin(*flat_if_none(a, axis))


def count_nonzero(a: Any, axis: Any = None) -> Tensor:
    """The number of elements that are not zero."""
    return sum(asarray(a, bool), axis)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = None
) -> Tensor:
    """The mean."""
    _refuse(out)
    (a,) = floats(asarray(a, dtype))
    return asarray(tf.reduce_mean(a, axis, bool(keepdims)), dtype)


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    """The weighted mean, and the sum of the weights if `returned`."""
    a, weights = floats(a, 1 if weights is None else weights)
    if axis is not None and rank(weights) == 1:
        weights = weights[(..., *[None] * (rank(a) - 1 - axis_of(axis, rank(a))))]
    total = sum(tf.broadcast_to(weights, tf.shape(a)), axis)
    result = sum(a * weights, axis) / total
    return (result, total) if returned else result


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: Any = None,
) -> Tensor:
    """The sum of the squared deviations, over their number less `ddof`."""
    _refuse(out)
    (a,) = floats(asarray(a, dtype))
    result = tf.math.reduce_variance(a, axis, bool(keepdims))
    if ddof:
        count = asarray(tf.size(a) // tf.maximum(tf.size(result), 1), float)
        result *= asarray(count / tf.maximum(count - ddof, 0), result.dtype)
    return result


def std(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """The standard deviation."""
    return tf.sqrt(var(a, axis, keepdims=keepdims))


def _without_nan(a: Any, value: int) -> Tensor:
    a = asarray(a)
    return tf.where(tf.equal(a, a), a, asarray(value, a.dtype))


def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(_without_nan(a, 0), axis, dtype, keepdims)


def nanprod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    """The product of the elements that are not NaN."""
    return prod(_without_nan(a, 1), axis, dtype, keepdims)


def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    """The mean of the elements that are not NaN."""
    (a,) = floats(asarray(a, dtype))
    return nansum(a, axis, None, keepdims) / sum(tf.equal(a, a), axis, a.dtype, keepdims)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    """The sum along a diagonal."""
    return tf.reduce_sum(diagonal(asarray(a, dtype), offset, axis1, axis2), -1)


def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    """The differences of neighbours, taken `n` times."""
    if n < 0:
        raise ValueError(f"n must not be negative, got {n}.")
    a, axis = flat_if_none(a, axis)
    for _ in range(n):
        later, earlier = (a[(*[slice(None)] * axis, s)] for s in (slice(1, None), slice(-1)))
        a = later ^ earlier if a.dtype is tf.bool else later - earlier
    return a
