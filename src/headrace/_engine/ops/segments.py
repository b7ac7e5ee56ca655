"""Reductions of the rows that share a segment id. UnsortedSegmentSum is with the gathers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, hooks
from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.dtypes import NUMBERS, REALS
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import check_indices, combine_rows, joined
from headrace._engine.ops._numeric import (
    cast,
    highest,
    lowest,
    masked,
    size_along,
    truncated_quotient,
    widened,
)
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    conjugate,
)

_IDS = "data: T, segment_ids: Tindices"
_COUNT = ", num_segments: Tnumsegments"
_COMBINE = {"Max": np.maximum, "Min": np.minimum, "Prod": np.multiply}
_WORTH_A_PLAN = 1 << 14  # Elements. Each new number of segments needs a plan.


def summed_rows(rows: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
    """A matrix of `count` rows, to which each of `rows` is added at its id, which is in range."""
    if rows.size >= _WORTH_A_PLAN and rows.dtype.kind == "f":
        types = {"T": dtypes.as_dtype(rows.dtype), "Tindices": dtypes.as_dtype(ids.dtype)}
        inputs = [rows, ids, np.array(count, np.int64)]
        types["Tnumsegments"] = dtypes.int64
        return hooks.run_op(raw.UnsortedSegmentSum, inputs, types, None)[0]
    result = np.zeros((count, rows.shape[1]), rows.dtype)
    combine_rows(np.add, result, ids, rows)
    return result


def _start(kind: str, dtype: dtypes.DType) -> Any:
    """What a segment without rows holds."""
    return dtype.min if kind == "Max" else dtype.max if kind == "Min" else int(kind == "Prod")


def _reduce(kind: str, data: np.ndarray, ids: np.ndarray, count: int, empty: Any = 0) -> np.ndarray:
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"data of shape {data.shape} must start with the ids' shape {ids.shape}.")
    row = data.shape[ids.ndim :]
    ids, rows = ids.ravel(), widened(data).reshape(ids.size, math.prod(row))
    if ids.size and ids.min() < 0:  # A negative id drops its row.
        ids, rows = ids[ids >= 0], rows[ids >= 0]
    check_indices(ids, count, "segment_ids")
    sizes = np.bincount(ids, minlength=count)
    if kind in _COMBINE:
        neutral = {"Max": lowest(rows.dtype), "Min": highest(rows.dtype), "Prod": 1}[kind]
        result = np.full((count, rows.shape[1]), neutral, rows.dtype)
        combine_rows(_COMBINE[kind], result, ids, rows)
        result[sizes == 0] = empty
    else:
        result = summed_rows(rows, ids, count)
    if kind == "Mean":
        divisor = np.maximum(sizes, 1)[:, None]
        result = (truncated_quotient if rows.dtype.kind in "iu" else np.divide)(result, divisor)
    return result.reshape(count, *row)


def _sorted_count(ids: np.ndarray, count: np.ndarray | None) -> int:
    """Check sorted ids, and return the number of segments."""
    if ids.ndim != 1:
        raise ValueError(f"segment_ids must be a vector, got shape {ids.shape}.")
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise ValueError(
            "segment ids must be at least 0, and must not decrease. "
            "For ids in any order, use tf.math.unsorted_segment_sum and its kin."
        )
    return count.item() if count is not None else int(ids[-1]) + 1 if ids.size else 0


def _segment_shape(data: Tensor, ids: Tensor, count: Tensor | None = None) -> TensorShape:
    rank = ids.shape.rank
    if rank is None:
        return UNKNOWN
    if not data.shape[:rank].is_compatible_with(ids.shape):
        raise ValueError(f"data of shape {data.shape} must start with the ids' shape {ids.shape}.")
    return TensorShape([None if count is None else static_int(count)]) + data.shape[rank:]


def per_row(x: Tensor, like: Tensor) -> Tensor:
    """`x` with axes of size 1 added at the end, up to the rank of `like`."""
    if x.shape.rank is None or like.shape.rank is None:
        ones = raw.Fill([raw.Rank(like) - raw.Rank(x)], 1)
        return raw.Reshape(x, joined(raw.Shape(x), ones))
    for _ in range(like.shape.rank - x.shape.rank):
        x = raw.ExpandDims(x, -1)
    return x


def _spread(kind: str, upstream: Tensor, ids: Tensor) -> Tensor:
    """The gradient of a sum or a mean by each row. No id is negative."""
    if kind == "Mean":
        ones = raw.OnesLike(cast(ids, dtypes.int32))
        sizes = raw.UnsortedSegmentSum(ones, ids, size_along(upstream, 0))
        divisor = per_row(cast(raw.Maximum(sizes, 1), upstream.dtype), upstream)
        upstream = upstream / divisor
    return raw.GatherV2(upstream, ids, 0)


def _data_gradient(
    kind: str, data: Tensor, ids: Tensor, output: Tensor, upstream: Tensor
) -> Tensor:
    if kind in ("Sum", "Mean"):
        return _spread(kind, upstream, ids)
    count, kept, places = size_along(output, 0), per_row(ids >= 0, data), raw.Maximum(ids, 0)

    def of_segment(values: Tensor) -> Tensor:
        return raw.GatherV2(values, places, 0)

    if kind != "Prod":
        chosen = cast(raw.Equal(data, of_segment(output)) & kept, data.dtype)
        return chosen * of_segment(
            raw.DivNoNan(upstream, raw.UnsortedSegmentSum(chosen, ids, count))
        )
    is_zero = raw.Equal(data, 0)
    zeros, nonzero = cast(is_zero, dtypes.int32), raw.SelectV2(is_zero, 1, conjugate(data))
    no_other_zero = raw.Equal(of_segment(raw.UnsortedSegmentSum(zeros, ids, count)), zeros)
    others = of_segment(upstream * raw.UnsortedSegmentProd(nonzero, ids, count)) / nonzero
    return masked(no_other_zero & kept, others)


def _define_segment(op_type: str, kind: str, is_sorted: bool, has_count: bool) -> None:
    op = define_op(
        op_type,
        f"{_IDS}{_COUNT * has_count} -> output: T",
        T=REALS if kind in ("Max", "Min") else NUMBERS,
        Tindices=dtypes.INDICES,
        **({"Tnumsegments": INDEX_TYPE} if has_count else {}),  # type: ignore[arg-type]
    )
    op.shape(_segment_shape)

    @op.kernel
    def kernel(data: np.ndarray, ids: np.ndarray, count: Any = None, *, T: dtypes.DType) -> Any:
        empty = _start(kind, T) if has_count or kind == "Prod" else 0
        if is_sorted:
            return _reduce(kind, data, ids, _sorted_count(ids, count), empty)
        result = _reduce(kind, data, ids, count.item(), empty)
        # Every segment starts at that value, so the greatest of only -inf is finite.
        return result if kind == "Prod" else _COMBINE[kind](result, np.array(empty, result.dtype))

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        data, ids, *rest = call.inputs
        return _data_gradient(kind, data, ids, call.outputs[0], upstream), None, *[None] * len(rest)

    @op.batching
    def batching(data: Batched, ids: Batched, *rest: Batched) -> Tensor:
        if ids.row_rank != 1:
            raise NotImplementedError("the ids are not a vector")
        swap = [1, 0, *range(2, data.row_rank + 1)]
        rows = raw.Transpose(data.stacked, swap)
        return raw.Transpose(op(rows, ids.shared, *[each.shared for each in rest]), swap)


for _kind in ("Sum", "Mean", "Max", "Min", "Prod"):
    _define_segment(f"Segment{_kind}", _kind, is_sorted=True, has_count=False)
    if _kind != "Mean":
        _define_segment(f"Segment{_kind}V2", _kind, is_sorted=True, has_count=True)
    if _kind in _COMBINE:
        _define_segment(f"UnsortedSegment{_kind}", _kind, is_sorted=False, has_count=True)
