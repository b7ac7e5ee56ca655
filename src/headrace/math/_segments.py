"""Reductions of the rows that share an id."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops.segments import per_row
from headrace._engine.ragged.overloads import accepts_ragged

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum",
]  # fmt: skip


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The sum of the rows of each id. The ids must be sorted."""
    return raw.SegmentSum(data, segment_ids, name=name)


def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The mean of the rows of each sorted id, or 0 if it has none."""
    return raw.SegmentMean(data, segment_ids, name=name)


def segment_max(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The maximum of the rows of each sorted id, or 0 if it has none."""
    return raw.SegmentMax(data, segment_ids, name=name)


def segment_min(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The minimum of the rows of each sorted id, or 0 if it has none."""
    return raw.SegmentMin(data, segment_ids, name=name)


def segment_prod(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The product of the rows of each sorted id."""
    return raw.SegmentProd(data, segment_ids, name=name)


@accepts_ragged("reductions.segments")
def unsorted_segment_sum(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of the rows of each id. A negative id drops its row."""
    return raw.UnsortedSegmentSum(data, segment_ids, num_segments, name=name)


@accepts_ragged("reductions.segments")
def unsorted_segment_max(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The maximum of the rows of each id, or the lowest finite value if it has none."""
    return raw.UnsortedSegmentMax(data, segment_ids, num_segments, name=name)


@accepts_ragged("reductions.segments")
def unsorted_segment_min(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The minimum of the rows of each id, or the highest finite value if it has none."""
    return raw.UnsortedSegmentMin(data, segment_ids, num_segments, name=name)


@accepts_ragged("reductions.segments")
def unsorted_segment_prod(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The product of the rows of each id."""
    return raw.UnsortedSegmentProd(data, segment_ids, num_segments, name=name)


def _scaled_sums(data: Any, segment_ids: Any, num_segments: Any, by_root: bool) -> Tensor:
    data, ids = convert_to_tensor(data), convert_to_tensor(segment_ids, name="segment_ids")
    wide = dtypes.float32 if data.dtype is dtypes.float16 else data.dtype  # Sums would overflow.
    sums = raw.UnsortedSegmentSum(cast(data, wide), ids, num_segments)
    sizes = raw.UnsortedSegmentSum(raw.OnesLike(ids), ids, num_segments)
    sizes = per_row(cast(raw.Maximum(sizes, 1), wide), sums)
    result = sums / (raw.Sqrt(sizes) if by_root else sizes)
    return result if wide is data.dtype else cast(result, data.dtype)


@accepts_ragged("reductions.segments")
def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The mean of the rows of each id, or 0 if it has none."""
    with op_scope(name, "UnsortedSegmentMean"):
        return _scaled_sums(data, segment_ids, num_segments, by_root=False)


@accepts_ragged("reductions.segments")
def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of the rows of each id, over the square root of their number."""
    with op_scope(name, "UnsortedSegmentSqrtN"):
        return _scaled_sums(data, segment_ids, num_segments, by_root=True)
