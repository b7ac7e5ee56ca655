"""Reductions, and running sums and products."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import constant_of, convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast, masked
from headrace._engine.ragged.overloads import accepts_ragged

__all__ = [
    "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_logsumexp",
    "is_non_decreasing", "is_strictly_increasing", "l2_normalize", "reduce_all", "reduce_any",
    "reduce_euclidean_norm", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance", "zero_fraction",
]  # fmt: skip


@functools.cache
def _first_axes(rank: int) -> np.ndarray:
    return np.arange(rank, dtype=np.int32)


def _reduce(op: OpDef, x: Any, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    if axis is not None:
        return op(x, axis, keep_dims=True, name=name) if keepdims else op(x, axis, name=name)
    x = convert_to_tensor(x)
    rank = x.shape.rank
    if rank is not None:
        return _reduce(op, x, constant_of(_first_axes(rank), dtypes.int32), keepdims, name)
    result = _reduce(op, x, raw.Range(0, raw.Rank(x), 1), keepdims, name)
    if not keepdims:
        result.set_shape(())
    return result


@accepts_ragged("reductions.reduce_sum")
def reduce_sum(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The sum along `axis`: one axis, a list, or None for all. `keepdims` leaves them size 1."""
    return _reduce(raw.Sum, input_tensor, axis, keepdims, name)


@accepts_ragged("reductions.reduce_mean")
def reduce_mean(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean along `axis`. For integers it is rounded towards zero."""
    return _reduce(raw.Mean, input_tensor, axis, keepdims, name)


@accepts_ragged("reductions.reduce_max")
def reduce_max(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The largest element along `axis`."""
    return _reduce(raw.Max, input_tensor, axis, keepdims, name)


@accepts_ragged("reductions.reduce_min")
def reduce_min(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The smallest element along `axis`."""
    return _reduce(raw.Min, input_tensor, axis, keepdims, name)


@accepts_ragged("reductions.reduce_prod")
def reduce_prod(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The product along `axis`."""
    return _reduce(raw.Prod, input_tensor, axis, keepdims, name)


@accepts_ragged("reductions.reduce_all")
def reduce_all(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Whether all elements along `axis` are true."""
    return _reduce(raw.All, input_tensor, axis, keepdims, name)


@accepts_ragged("reductions.reduce_any")
def reduce_any(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Whether any element along `axis` is true."""
    return _reduce(raw.Any, input_tensor, axis, keepdims, name)


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of the sum of squared magnitudes along `axis`."""
    return _reduce(raw.EuclideanNorm, input_tensor, axis, keepdims, name)


def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """`log(reduce_sum(exp(input_tensor), axis))`, without overflow."""
    with op_scope(name, "ReduceLogSumExp") as name:
        x = convert_to_tensor(input_tensor)
        peak = reduce_max(raw.StopGradient(x), axis, keepdims=True)
        shift = masked(raw.IsFinite(peak), peak)
        terms = cast(raw.Exp(x - shift), dtypes.float32 if x.dtype is dtypes.float16 else x.dtype)
        total = cast(raw.Log(reduce_sum(terms, axis, keepdims)), x.dtype)
        return raw.AddV2(total, shift if keepdims else reduce_sum(shift, axis), name=name)


@accepts_ragged("reductions.reduce_variance")
def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean along `axis`."""
    with op_scope(name, "reduce_variance") as name:
        x = convert_to_tensor(input_tensor)
        if x.dtype.is_integer:
            raise TypeError(f"A variance needs floats, got {x.dtype.name}. Use tf.cast.")
        squares = raw.SquaredDifference(x, reduce_mean(x, axis, keepdims=True))
        if x.dtype.is_complex:
            squares = raw.Real(squares, Tout=x.dtype.real_dtype)
        return reduce_mean(squares, axis, keepdims, name)


@accepts_ragged("reductions.reduce_std")
def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The standard deviation along `axis`."""
    with op_scope(name, "reduce_std") as name:
        return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims), name=name)


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """The number of elements along `axis` that are not zero, False or the empty string."""
    with op_scope(name, "count_nonzero"):
        x = convert_to_tensor(input, name="input")
        if not x.dtype.is_bool:
            x = raw.NotEqual(x, "" if x.dtype is dtypes.string else 0)
        return cast(reduce_sum(cast(x, dtypes.int64), axis, bool(keepdims)), dtypes.as_dtype(dtype))


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of elements that are zero, as a float32."""
    with op_scope(name, "zero_fraction"):
        x = convert_to_tensor(value, name="value")
        size = raw.Size(x, out_type=dtypes.int64)
        return cast((size - count_nonzero(x)) / size, dtypes.float32)


def argmax(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first largest element along `axis`, which is 0 by default."""
    return raw.ArgMax(input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first smallest element along `axis`, which is 0 by default."""
    return raw.ArgMin(input, 0 if axis is None else axis, output_type=output_type, name=name)


@accepts_ragged("reductions.cumsum")
def cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running sum along `axis`. With `exclusive`, each sum stops before its own element."""
    return raw.Cumsum(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running product along `axis`."""
    return raw.Cumprod(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumulative_logsumexp(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow."""
    return raw.CumulativeLogsumexp(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """`x` divided by its length along `axis`, or by `sqrt(epsilon)` if that is larger."""
    if axis is not None and dim is not None:
        raise ValueError("Give `axis` or its old name `dim`, not both.")
    with op_scope(name, "l2_normalize") as name:
        x = convert_to_tensor(x, name="x")
        squares = cast(x * raw.Conj(x), x.dtype.real_dtype) if x.dtype.is_complex else raw.Square(x)
        total = reduce_sum(squares, dim if axis is None else axis, keepdims=True)
        return raw.Mul(x, cast(raw.Rsqrt(raw.Maximum(total, epsilon)), x.dtype), name=name)


def _is_ordered(op: OpDef, x: Any, name: str) -> Tensor:
    with op_scope(name, name):
        flat = raw.Reshape(x, [-1])
        return reduce_all(op(flat[:-1], flat[1:]))


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is below the one before it."""
    return _is_ordered(raw.LessEqual, x, name or "is_non_decreasing")


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is above the one before it."""
    return _is_ordered(raw.Less, x, name or "is_strictly_increasing")
