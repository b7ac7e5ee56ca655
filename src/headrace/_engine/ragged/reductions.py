"""Rules that combine the values along an axis of a ragged tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.conversions import deepened, splits_dtype
from headrace._engine.ragged.partition import Partition, as_index, checked
from headrace._engine.ragged.shapes import with_axis
from headrace._engine.ragged.tensor import (
    RaggedTensor,
    as_ragged_or_tensor,
    partitions_of,
    positive_axis,
)

Dense = Callable[..., Any]


def _by_segment(op: Dense, x: Any, ids: Tensor, count: Any) -> Any:
    """Combine the rows that share an id. A result's row is as long as the longest of them."""
    if not isinstance(x, RaggedTensor):
        return op(x, ids, count)
    own = x._partition
    longest = raw.UnsortedSegmentMax(own.lengths(), ids, count)
    rows = Partition.of_lengths(raw.Maximum(longest, 0))
    targets = raw.GatherV2(own.index(ids), own.row_ids(), 0)
    places = raw.GatherV2(rows.splits, raw.Maximum(targets, 0), 0) + own.offsets()
    places = raw.SelectV2(targets < 0, targets, places)  # A negative id drops its row.
    return RaggedTensor(_by_segment(op, x.values, places, rows.splits[-1]), rows)


def segments(dense: Dense, x: Any, ids: Any, count: Any, name: Any) -> Any:
    """The `unsorted_segment_` functions."""
    x, ids = as_ragged_or_tensor(x), as_ragged_or_tensor(ids)
    dtype = splits_dtype([x, ids])
    with op_scope(name, "RaggedSegment"):
        while ids.shape.rank > 1:
            x, ids = deepened(x, 1, dtype), deepened(ids, 1, dtype)
            same = raw.Equal(x.row_splits, ids.row_splits, incompatible_shape_error=False)
            message = "The shape of data must start with that of segment_ids."
            count = checked(convert_to_tensor(count), same, message)
            x, ids = x.values, ids.values
        return _by_segment(dense, x, ids, count)


def _along(dense: Dense, op: Dense, x: Any, axis: int, keepdims: bool) -> Any:
    if not isinstance(x, RaggedTensor):
        return dense(x, axis, keepdims)
    if axis > 1:
        return x.with_values(_along(dense, op, x.values, axis - 1, keepdims))
    if axis == 1:
        result = _by_segment(op, x.values, x.value_rowids(), x.nrows())
        return with_axis(result, 1) if keepdims else result
    result = _by_segment(op, x, raw.Fill([x.nrows()], 0), 1).values
    return with_axis(result, 0) if keepdims else result


def _axes(axis: Any, rank: int | None) -> list[int]:
    known = static_value(convert_to_tensor(axis))
    if known is None:
        raise ValueError("The axis of a ragged tensor must be known when the graph is built.")
    return sorted({positive_axis(each, rank) for each in np.ravel(known)}, reverse=True)


def _reduce(dense: Dense, op: Dense, x: Any, axis: Any, keepdims: Any) -> Any:
    x = as_ragged_or_tensor(x)
    if axis is None:
        result = dense(x.flat_values, None, bool(keepdims))
        for _ in range(x.ragged_rank if keepdims else 0):
            result = raw.ExpandDims(result, 0)
        return result
    for each in _axes(axis, x.shape.rank):
        x = _along(dense, op, x, each, bool(keepdims))
    return x


def _of_flags(op: Dense) -> Dense:
    return lambda x, ids, count: op(raw.Cast(x, DstT=dtypes.int32), ids, count) > 0


def _rule(op_type: str, of_flags: bool = False) -> Dense:
    def rule(dense: Dense, x: Any, axis: Any, keepdims: Any, name: Any) -> Any:
        op = getattr(raw, op_type)
        with op_scope(name, "RaggedReduce"):
            return _reduce(dense, _of_flags(op) if of_flags else op, x, axis, keepdims)

    return rule


reduce_sum = _rule("UnsortedSegmentSum")
reduce_prod = _rule("UnsortedSegmentProd")
reduce_max = _rule("UnsortedSegmentMax")
reduce_min = _rule("UnsortedSegmentMin")
reduce_any = _rule("UnsortedSegmentMax", of_flags=True)
reduce_all = _rule("UnsortedSegmentMin", of_flags=True)


def _dense_sum(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    return raw.Sum(x, raw.Range(0, raw.Rank(x), 1) if axis is None else axis, keep_dims=keepdims)


def _flat_mapped(op: Dense, x: Any) -> Any:
    return x.with_flat_values(op(x.flat_values)) if isinstance(x, RaggedTensor) else op(x)


def reduce_mean(dense: Dense, x: Any, axis: Any, keepdims: Any, name: Any) -> Any:
    """`tf.reduce_mean`, which gives floats for integers, and NaN for an empty row."""
    x = as_ragged_or_tensor(x)
    total = reduce_sum(_dense_sum, x, axis, keepdims, name)
    return total / reduce_sum(_dense_sum, _flat_mapped(raw.OnesLike, x), axis, keepdims, name)


def reduce_variance(dense: Dense, x: Any, axis: Any, keepdims: Any, name: Any) -> Any:
    """`tf.math.reduce_variance`."""
    x = as_ragged_or_tensor(x)
    if x.dtype.is_complex:
        raise ValueError("The variance of a complex RaggedTensor is not supported.")
    dtype = reduce_mean(dense, x, axis, keepdims, name).dtype
    # The two terms nearly cancel when the mean is large, so they need the wider type.
    x = _flat_mapped(lambda flat: raw.Cast(flat, DstT=dtypes.float64), x)
    mean, squares = (reduce_mean(dense, y, axis, keepdims, name) for y in (x, x * x))
    excess = squares - mean * mean
    return _flat_mapped(lambda flat: raw.Cast(raw.Maximum(flat, 0), DstT=dtype), excess)


def reduce_std(dense: Dense, *arguments: Any) -> Any:
    """`tf.math.reduce_std`."""
    return _flat_mapped(raw.Sqrt, reduce_variance(dense, *arguments))


def moments(dense: Dense, x: Any, axes: Any, shift: Any, keepdims: Any, name: Any) -> Any:
    """`tf.nn.moments`."""
    return tuple(rule(dense, x, axes, keepdims, name) for rule in (reduce_mean, reduce_variance))


def softmax(dense: Dense, x: Any, axis: Any, name: Any) -> Any:
    """`tf.nn.softmax`."""
    x = as_ragged_or_tensor(x)
    axis = positive_axis(-1 if axis is None else axis, x.shape.rank)
    if axis > x.ragged_rank:
        return x.with_flat_values(dense(x.flat_values, axis - x.ragged_rank, name))
    # Number the values that differ only along `axis` alike.
    levels = partitions_of(x)
    if axis == 0:
        ids, count = raw.Fill([x.nrows()], levels[0].index(0)), levels[0].index(1)
    else:
        ids, count = levels[axis - 1].row_ids(), levels[axis - 1].count()
    for rows in levels[axis:]:
        longest = raw.Maximum(raw.UnsortedSegmentMax(rows.lengths(), ids, count), 0)
        splits = Partition.of_lengths(longest).splits
        starts = raw.GatherV2(splits, raw.GatherV2(ids, rows.row_ids(), 0), 0)
        ids, count = starts + rows.offsets(), splits[-1]
    flat = x.flat_values
    peaks = raw.UnsortedSegmentMax(raw.StopGradient(flat), ids, count)
    powers = raw.Exp(flat - raw.GatherV2(peaks, ids, 0))
    totals = raw.GatherV2(raw.UnsortedSegmentSum(powers, ids, count), ids, 0)
    return x.with_flat_values(powers / totals)


def cumsum(dense: Dense, x: Any, axis: Any, *rest: Any) -> Any:
    """`tf.cumsum`."""
    x = as_ragged_or_tensor(x)
    axis = positive_axis(axis, x.shape.rank)
    if axis > x.ragged_rank:
        return x.with_flat_values(dense(x.flat_values, axis - x.ragged_rank, *rest))
    if axis > 1:
        return x.with_values(cumsum(dense, x.values, axis - 1, *rest))
    sums = dense(x.to_tensor(), axis, *rest)
    return x.with_flat_values(RaggedTensor.from_tensor(sums, x.nested_row_lengths()).flat_values)


def bincount(dense: Dense, x: Any, weights: Any, *rest: Any) -> Tensor:
    """`tf.math.bincount`."""
    least, most, dtype, name, axis, binary = rest
    x = as_ragged_or_tensor(x)
    if weights is not None:
        if not isinstance(weights, RaggedTensor):
            raise ValueError("The weights of a RaggedTensor must be ragged too.")
        message = "The weights must have the rows of the values."
        weights = checked(weights.flat_values, raw.Equal(x.row_splits, weights.row_splits), message)
    counts = dense(x.flat_values, weights, least, most, dtype, name, None, binary)
    if not axis:
        return counts
    if axis != -1 or x.shape.rank != 2:
        raise ValueError("A ragged bincount takes axis 0, or axis -1 of a tensor of rank 2.")
    values = as_index(x.values, dtypes.int64)
    weights = convert_to_tensor([], dtype) if weights is None else weights
    size, splits = raw.Size(counts, out_type=dtypes.int64), as_index(x.row_splits, dtypes.int64)
    return raw.RaggedBincount(splits, values, size, weights, binary_output=binary)
