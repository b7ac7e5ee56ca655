"""Ops that reduce a tensor along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import NUMBERS, REALS
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, unknown_shape
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import (
    cast,
    highest,
    is_narrow_float,
    lowest,
    masked,
    truncated_quotient,
    widened,
)
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    conjugate,
    int_vector,
    normalize_axis,
    shape_of,
)

_SHORT_SUM = 128  # NumPy's pairwise sum adds this many values in a row too.


def reduced_axes(indices: np.ndarray, rank: int) -> tuple[int, ...]:
    """The axes that a reduction's second input names, from 0 and in order."""
    axes = sorted([normalize_axis(axis, rank) for axis in indices.ravel().tolist()])
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {indices.tolist()} name one axis twice.")
    return tuple(axes)


def _static_axes(x: Tensor, indices: Tensor) -> tuple[int, ...] | None:
    value, rank = static_value(indices), x.shape.rank
    return None if value is None or rank is None else reduced_axes(value, rank)


def _reduced_sizes(sizes: Sequence[Any], axes: Sequence[int], keep_dims: bool) -> list[Any]:
    return [1 if i in axes else size for i, size in enumerate(sizes) if keep_dims or i not in axes]


def _reduction_shape(x: Tensor, indices: Tensor, *, keep_dims: bool) -> TensorShape:
    axes, rank, count = _static_axes(x, indices), x.shape.rank, indices.shape.num_elements()
    if axes is not None:
        return TensorShape(_reduced_sizes(x.shape.as_list(), axes, keep_dims))
    if keep_dims or rank is None:
        return unknown_shape(rank)
    return UNKNOWN if count is None or count > rank else unknown_shape(rank - count)


def past_batch_axis(axis: Batched) -> Tensor:
    """Axes of a row as axes of the batch. Negative ones still count from the end."""
    value = axis.shared
    return value + cast(value >= 0, value.dtype)


def _define_reduction(op_type: str, reduce: Callable[..., Any], types: Any = None) -> OpDef:
    kind, attrs = ("T", {"T": types}) if types else ("bool", {})
    signature = f"input: {kind}, reduction_indices: Tidx -> output: {kind}"
    op = define_op(op_type, signature, keep_dims=False, Tidx=INDEX_TYPE, **attrs)
    op.shape(_reduction_shape)

    @op.kernel
    def kernel(x: np.ndarray, indices: np.ndarray, *, keep_dims: bool) -> np.ndarray:
        return reduce(x, reduced_axes(indices, x.ndim), keepdims=keep_dims)

    @op.batching
    def batching(x: Batched, indices: Batched, *, keep_dims: bool) -> Tensor:
        return op(x.stacked, past_batch_axis(indices), keep_dims=keep_dims)

    return op


def accurate_sum(x: np.ndarray, axes: tuple[int, ...], keepdims: Any = False) -> np.ndarray:
    """A sum, maybe in a wider dtype, whose error does not grow with its length."""
    wide: Any = np.float64 if is_narrow_float(x.dtype) else None
    if x.dtype.char in "fF" and math.prod([x.shape[axis] for axis in axes]) > _SHORT_SUM:
        # NumPy adds pairwise only along memory that is contiguous.
        is_pairwise = x.flags.c_contiguous and min(axes) == x.ndim - len(axes)
        wide = None if is_pairwise else np.promote_types(x.dtype, np.float64)
    return np.add.reduce(x, axes, wide, keepdims=keepdims)


def _mean(x: np.ndarray, axes: tuple[int, ...], keepdims: bool) -> np.ndarray:
    total, count = accurate_sum(x, axes, keepdims), math.prod([x.shape[axis] for axis in axes])
    return truncated_quotient(total, count or 1) if x.dtype.kind in "iu" else total / count


def _euclidean_norm(x: np.ndarray, axes: tuple[int, ...], keepdims: bool) -> np.ndarray:
    return np.sqrt(accurate_sum(np.square(np.abs(widened(x))), axes, keepdims))


def _extreme(ufunc: np.ufunc, initial: Callable[[np.dtype], Any]) -> Callable[..., Any]:
    return lambda x, axes, keepdims: ufunc.reduce(
        widened(x), axes, keepdims=keepdims, initial=initial(x.dtype)
    )


reduce_sum = _define_reduction("Sum", accurate_sum, NUMBERS)
reduce_mean = _define_reduction("Mean", _mean, NUMBERS)
reduce_max = _define_reduction("Max", _extreme(np.maximum, lowest), REALS)
reduce_min = _define_reduction("Min", _extreme(np.minimum, highest), REALS)
reduce_prod = _define_reduction("Prod", _extreme(np.multiply, lambda dtype: 1), NUMBERS)
euclidean_norm = _define_reduction("EuclideanNorm", _euclidean_norm, NUMBERS)
_define_reduction("All", np.logical_and.reduce).no_gradient()
_define_reduction("Any", np.logical_or.reduce).no_gradient()


def _aligned(call: OpCall, value: Tensor) -> Tensor:
    """A value shaped like a reduction's output, made to broadcast against its input."""
    x, indices = call.inputs
    if call.attrs["keep_dims"] or value.shape.rank == 0:
        return value
    axes = _static_axes(x, indices)
    if axes is None:
        rank = raw.Rank(x)
        listed = raw.Reshape(cast(indices, dtypes.int32), [-1, 1]) % raw.Maximum(rank, 1)
        is_reduced = raw.Any(raw.Equal(listed, raw.Range(0, rank, 1)), 0)
        return raw.Reshape(value, raw.SelectV2(is_reduced, 1, raw.Shape(x)))
    if axes == tuple(range(len(axes))):
        return value
    sizes = _reduced_sizes(x.shape.as_list(), axes, keep_dims=True)
    if None not in sizes:
        return raw.Reshape(value, int_vector(sizes))
    for axis in axes:
        value = raw.ExpandDims(value, axis)
    return value


@reduce_sum.gradient
def _sum_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return raw.BroadcastTo(_aligned(call, upstream), shape_of(call.inputs[0])), None


@reduce_mean.gradient
def _mean_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, indices = call.inputs
    axes = _static_axes(x, indices)
    sizes: list[Any] = [None] if axes is None else [x.shape.as_list()[axis] for axis in axes]
    # A count can be too large for 16 bits.
    wide = dtypes.float32 if is_narrow_float(x.dtype.numpy) else x.dtype
    if None in sizes:
        whole, kept = (raw.Size(each, out_type=dtypes.int64) for each in (x, upstream))
        count: Any = cast(whole // raw.Maximum(kept, 1), wide)
    else:
        count = math.prod(sizes)
    return _sum_gradient(call, cast(cast(upstream, wide) / count, x.dtype))


@reduce_max.gradient
@reduce_min.gradient
def _extreme_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, indices = call.inputs
    chosen = cast(raw.Equal(x, _aligned(call, call.outputs[0])), x.dtype)
    ties = reduce_sum(chosen, indices, keep_dims=True)
    return chosen * (_aligned(call, upstream) / ties), None


@reduce_prod.gradient
def _prod_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, indices = conjugate(call.inputs[0]), call.inputs[1]
    axes, gradient = _static_axes(x, indices), _aligned(call, upstream)
    if axes is None:
        is_zero = raw.Equal(x, 0)
        zeros, nonzero = cast(is_zero, dtypes.int32), raw.SelectV2(is_zero, 1, x)
        no_other_zero = raw.Equal(reduce_sum(zeros, indices, keep_dims=True), zeros)
        others = reduce_prod(nonzero, indices, keep_dims=True) / nonzero
        return gradient * masked(no_other_zero, others), None
    # The product of all the other elements, without a division that a zero would spoil.
    for axis in axes:
        gradient *= raw.Cumprod(x, axis, exclusive=True)
        gradient *= raw.Cumprod(x, axis, exclusive=True, reverse=True)
        if axis != axes[-1]:
            x = reduce_prod(x, axis, keep_dims=True)
    return gradient, None


@euclidean_norm.gradient
def _euclidean_norm_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    if upstream.dtype.is_complex:
        upstream = (upstream + raw.Conj(upstream)) * 0.5
    return call.inputs[0] * _aligned(call, raw.DivNoNan(upstream, call.outputs[0])), None


def _arg_shape(x: Tensor, axis: Tensor) -> TensorShape:
    rank, index = x.shape.rank, static_int(axis)
    if rank is None or index is None:
        return unknown_shape(rank - 1 if rank else None)
    sizes = x.shape.as_list()
    if sizes.pop(normalize_axis(index, rank)) == 0:
        raise ValueError(f"Reduction axis {index} is empty in shape {x.shape}.")
    return TensorShape(sizes)


def _define_arg(op_type: str, find: Callable[..., Any], worst: Callable[[np.dtype], Any]) -> None:
    op = define_op(
        op_type,
        "input: T, dimension: Tidx -> output: output_type",
        T=REALS | {dtypes.bool},
        Tidx=Attr("type", dtypes.int32, dtypes.INDICES | {dtypes.int16}),
        output_type=Attr("type", dtypes.int64, dtypes.INDICES | {dtypes.int16, dtypes.uint16}),
    ).no_gradient()
    op.shape(_arg_shape)

    @op.kernel
    def kernel(x: np.ndarray, axis: np.ndarray) -> np.ndarray:
        x = widened(x)
        if x.dtype.kind == "f" and (missing := np.isnan(x)).any():
            x = np.where(missing, worst(x.dtype), x)  # NumPy would choose the NaN.
        return find(x, normalize_axis(axis.item(), x.ndim))

    @op.batching
    def batching(x: Batched, axis: Batched, *, output_type: dtypes.DType) -> Tensor:
        return op(x.stacked, past_batch_axis(axis), output_type=output_type)


_define_arg("ArgMax", np.argmax, lowest)
_define_arg("ArgMin", np.argmin, highest)
