"""Moments, and normalizing by them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ragged.overloads import accepts_ragged

__all__ = [
    "batch_norm_with_global_normalization", "batch_normalization", "local_response_normalization",
    "lrn", "moments", "normalize_moments", "sufficient_statistics", "weighted_moments",
]  # fmt: skip


def _precise(x: Tensor) -> Tensor:
    """float16 as float32: sums of squares overflow it."""
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def _axes_of(x: Tensor, axes: Any) -> Tensor:
    if axes is None:
        return raw.Range(0, raw.Rank(x), 1)
    return convert_to_tensor(axes, dtype_hint=dtypes.int32)


def _without(kept: Tensor, axes: Tensor) -> Tensor:
    """Drop the axes of size 1 that a reduction kept."""
    known = static_value(axes)
    if known is None or not known.size:
        return raw.Sum(kept, axes)
    return raw.Squeeze(kept, squeeze_dims=known.ravel().tolist())


@accepts_ragged("reductions.moments")
def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` is a numerical hint that is not needed."""
    with op_scope(name, "moments"):
        x = convert_to_tensor(x)
        y, axes = _precise(x), _axes_of(x, axes)
        mean = raw.Mean(y, axes, keep_dims=True, name="mean")
        # Holding the centre still spares the gradient a pass over `x`. The second term is zero,
        # as is its derivative, and it puts the higher derivatives right.
        centre = raw.StopGradient(mean)
        spread = raw.Mean(raw.SquaredDifference(y, centre), axes, keep_dims=True)
        variance = raw.Sub(spread, raw.SquaredDifference(mean, centre), name="variance")
        if not keepdims:
            mean, variance = _without(mean, axes), _without(variance, axes)
        return cast(mean, x.dtype), cast(variance, x.dtype)


def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`, with each value counted by its weight."""
    with op_scope(name, "weighted_moments"):
        x = convert_to_tensor(x, name="x")
        y, axes = _precise(x), _axes_of(x, axes)
        weights = cast(convert_to_tensor(frequency_weights, dtype_hint=y.dtype), y.dtype)
        total = raw.Sum(weights + raw.ZerosLike(y), axes, keep_dims=True)
        mean = raw.DivNoNan(raw.Sum(weights * y, axes, keep_dims=True), total)
        squares = weights * raw.SquaredDifference(y, mean)
        variance = raw.DivNoNan(raw.Sum(squares, axes, keep_dims=True), total)
        if not keepdims:
            mean, variance = _without(mean, axes), _without(variance, axes)
        return cast(mean, x.dtype), cast(variance, x.dtype)


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of x - shift over `axes`, and the shift."""
    with op_scope(name, "sufficient_statistics"):
        x, axes = convert_to_tensor(x, name="x"), sorted(set(axes))
        sizes = [None] if x.shape.rank is None else [x.shape.as_list()[axis] for axis in axes]
        if None in sizes:
            chosen = raw.GatherV2(raw.Shape(x), np.array(axes, np.int32) % raw.Rank(x), 0)
            count = raw.Prod(cast(chosen, x.dtype), 0, name="count")
        else:
            count = convert_to_tensor(math.prod(sizes), x.dtype)
        if shift is not None:
            shift = convert_to_tensor(shift, dtype_hint=x.dtype, name="shift")
            x = x - shift
        total = raw.Sum(x, axes, keep_dims=bool(keepdims), name="mean_ss")
        return count, total, raw.Sum(x * x, axes, keep_dims=bool(keepdims), name="var_ss"), shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance from what `sufficient_statistics` returns."""
    with op_scope(name, "normalize"):
        mean = raw.RealDiv(mean_ss, counts)
        variance = raw.Sub(raw.RealDiv(variance_ss, counts), mean * mean, name="variance")
        return mean if shift is None else raw.AddV2(mean, shift, name="mean"), variance


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset. Scale and offset may be None."""
    with op_scope(name, "batchnorm"):
        factor = raw.Rsqrt(raw.AddV2(variance, variance_epsilon, name="add"))
        if scale is not None:
            factor = factor * scale
        x = convert_to_tensor(x, dtype_hint=factor.dtype)
        scaled, moved = x * cast(factor, x.dtype), raw.Mul(mean, factor, name="mul")
        return scaled + cast(
            -moved if offset is None else raw.Sub(offset, moved, name="sub"), x.dtype
        )


def batch_norm_with_global_normalization(
    input: Any,
    mean: Any,
    variance: Any,
    beta: Any,
    gamma: Any,
    variance_epsilon: Any,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """`batch_normalization`, with `gamma` used only if `scale_after_normalization`."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon, name)


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divide by (bias + alpha * the sum of squares over nearby channels) ** beta."""
    return raw.LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)


lrn = local_response_normalization
