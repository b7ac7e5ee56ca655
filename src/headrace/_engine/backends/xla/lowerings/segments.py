"""Reductions of rows by segment, and counts."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, is_known, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    quotient,
    widened,
)
from headrace._engine.backends.xla.lowerings.indexing import as_indices, gather, scatter
from headrace._engine.core.dtypes import DType
from headrace._engine.ops._array_rules import check_indices
from headrace._engine.ops._numeric import highest, lowest


def _segment_sizes(ids: Value, count: int, rank: int) -> Value:
    sizes = reduce_segments("Sum", jnp.ones(ids.shape, np.int32), ids, count)
    return sizes.reshape(count, *[1] * (rank - 1))


def reduce_segments(kind: str, data: Value, ids: Value, count: int, empty: Any = None) -> Value:
    """Reduce rows by id. A segment without rows is `empty`, or else the reduction's identity."""
    if is_known(ids):
        check_indices(ids[ids >= 0], count, "segment_ids")
    data = widened(data)
    start = {"Max": lowest(data.dtype), "Min": highest(data.dtype), "Prod": 1}.get(kind, 0)
    result = jnp.full((count, *data.shape[ids.ndim :]), data.dtype.type(start))
    combine = {"Prod": "Mul", "Max": "Max", "Min": "Min"}.get(kind, "Add")
    result = scatter(combine, result, as_indices(ids), data)
    if kind in ("Mean", "SqrtN"):
        sizes = jnp.maximum(_segment_sizes(ids, count, result.ndim), 1).astype(data.dtype)
        return quotient(result, sizes if kind == "Mean" else jnp.sqrt(sizes))
    if empty is None:
        return result
    return jnp.where(_segment_sizes(ids, count, result.ndim) > 0, result, data.dtype.type(empty))


def _sorted_count(ids: np.ndarray) -> int:
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise ValueError("the segment ids must be sorted, and not negative.")
    return int(ids.max(initial=-1)) + 1


def _lower_segments(kind: str) -> None:
    @lowers(f"Segment{kind}", static=(1,))
    def uncounted(data: Value, ids: np.ndarray) -> Value:
        return reduce_segments(
            kind, data, ids, _sorted_count(ids), 0 if kind in ("Max", "Min") else None
        )

    def counted(data: Value, ids: Value, count: np.ndarray, *, T: DType) -> Value:
        empty = T.min if kind == "Max" else T.max if kind == "Min" else None
        return reduce_segments(kind, data, ids, count.item(), empty)

    def unsorted(data: Value, ids: Value, count: np.ndarray, *, T: DType) -> Value:
        result = reduce_segments(kind, data, ids, count.item())
        if kind == "Max":  # Every segment starts at the least finite value.
            return jnp.maximum(result, result.dtype.type(T.min))
        return jnp.minimum(result, result.dtype.type(T.max)) if kind == "Min" else result

    if kind != "Mean":
        lowers(f"Segment{kind}V2", static=(2,))(counted)
        lowers(f"UnsortedSegment{kind}", static=(2,))(unsorted)


def _lower_sparse_segments(kind: str) -> None:
    @lowers(f"SparseSegment{kind}", static=(2,))
    def uncounted(data: Value, indices: Value, ids: np.ndarray) -> Value:
        return reduce_segments(kind, gather(data, indices, 0), ids, _sorted_count(ids))

    @lowers(f"SparseSegment{kind}WithNumSegments", static=(3,))
    def counted(data: Value, indices: Value, ids: Value, count: np.ndarray) -> Value:
        return reduce_segments(kind, gather(data, indices, 0), ids, count.item())

    @lowers(f"SparseSegment{kind}Grad", static=(3,))
    def gradient(dy: Value, indices: Value, ids: Value, count: np.ndarray) -> Value:
        dy = widened(dy)
        sizes = jnp.maximum(_segment_sizes(ids, len(dy), dy.ndim), 1).astype(dy.dtype)
        shares = dy if kind == "Sum" else dy / (sizes if kind == "Mean" else jnp.sqrt(sizes))
        return reduce_segments("Sum", gather(shares, ids, 0), indices, count.item())


for _kind in ("Sum", "Mean", "Max", "Min", "Prod"):
    _lower_segments(_kind)
for _kind in ("Sum", "Mean", "SqrtN"):
    _lower_sparse_segments(_kind)


@lowers("DenseBincount", static=(1,))
def _count_rows(
    values: Value, size: np.ndarray, weights: Value, *, binary_output: bool = False
) -> Value:
    table = jnp.atleast_2d(values)
    weighted = weights.size and not binary_output
    weights = weights.reshape(table.shape) if weighted else jnp.ones(table.shape, weights.dtype)
    counts = jax.vmap(lambda row, ids: reduce_segments("Sum", row, ids, size.item()))(
        weights, table
    )
    counts = counts > 0 if binary_output else counts
    return counts if values.ndim == 2 else counts[0]


lowers("Bincount", static=(1,))(lambda x, size, weights: _count_rows(x.ravel(), size, weights))


@lowers("HistogramFixedWidth", static=(2,))
def _histogram(values: Value, limits: Value, bins: np.ndarray) -> Value:
    (low, high), count = limits.astype(np.float64), bins.item()
    places = jnp.clip((values.astype(np.float64) - low) / ((high - low) / count), 0, count - 1)
    return _segment_sizes(places.astype(np.int32), count, 1)
