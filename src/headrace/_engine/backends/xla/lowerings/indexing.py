"""Gathers, scatters and segments.

A compiled program cannot refuse a run-time index: a gather clamps it, and a scatter drops it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, is_known, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    is_integer,
    quotient,
)
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.ops._array_rules import check_indices, flat_rows
from headrace._engine.ops._rules import normalize_axis
from headrace._engine.ops._numeric import highest, lowest, widened

_METHODS = {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Min": "min",
    "Max": "max",
    "Mul": "multiply",
    "Div": "divide",
}


def _as_indices(indices: Value) -> Value:
    return indices if indices.dtype.itemsize >= 4 else indices.astype(np.int32)


def gather(params: Value, indices: Value, axis: int, batch_dims: int = 0) -> Value:
    """What GatherV2 gives."""
    axis, batch = normalize_axis(axis, params.ndim), batch_dims + indices.ndim * (batch_dims < 0)
    if is_known(indices):
        check_indices(indices, params.shape[axis])
    if not params.size:
        sizes = params.shape[:axis] + indices.shape[batch:] + params.shape[axis + 1 :]
        return jnp.zeros(sizes, params.dtype)
    take: Any = functools.partial(jnp.take, axis=axis - batch, mode="clip")
    for _ in range(batch):
        take = jax.vmap(take)
    return take(jnp.asarray(params), _as_indices(indices))


lowers("Gather")(lambda params, indices: gather(params, indices, 0))
lowers("GatherV2", static=(2,))(
    lambda x, i, axis, *, batch_dims: gather(x, i, axis.item(), batch_dims)
)


def _columns(indices: Value, shape: Sequence[int], policy: str) -> tuple[Value, ...]:
    if is_known(indices):
        flat_rows(indices, tuple(shape), policy)  # Refuses a bad index.
    return tuple(jnp.moveaxis(_as_indices(indices), -1, 0))


@lowers("GatherNd")
def gather_nd(params: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    """What GatherNd gives."""
    key, depth = _columns(indices, params.shape, bad_indices_policy), indices.shape[-1]
    sizes = indices.shape[:-1] + params.shape[depth:]
    if not depth or not params.size:
        return jnp.zeros(sizes, params.dtype) if depth else jnp.broadcast_to(params, sizes)
    bad: Any = (
        {"mode": "fill", "fill_value": 0} if bad_indices_policy == "IGNORE" else {"mode": "clip"}
    )
    return jnp.asarray(params).at[key].get(**bad, wrap_negative_indices=False)


def _scatter(kind: str, x: Value, key: Any, updates: Value) -> Value:
    if not x.size or not np.size(updates):
        return x
    if kind == "Div" and is_integer(x):  # Rounding twice towards zero is rounding once.
        return quotient(x, _scatter("Mul", jnp.ones_like(x), key, updates))
    if x.dtype == bool and kind == "Add":
        kind = "Max"
    combine = getattr(jnp.asarray(x).at[key], _METHODS[kind])
    return combine(updates, mode="drop", wrap_negative_indices=False)


def scatter_rows(kind: str, x: Value, indices: Value, updates: Value) -> Value:
    """`x` with updates merged into its rows. `kind` is Update, Add, Sub, Min, Max, Mul or Div."""
    if is_known(indices):
        check_indices(indices, len(x))
    return _scatter(kind, x, _as_indices(indices), updates)


def scatter_nd(kind: str, x: Value, indices: Value, updates: Value, policy: str = "") -> Value:
    """Like `scatter_rows`, where the last axis of `indices` indexes the first axes of `x`."""
    if not updates.size:
        return x
    if not indices.shape[-1]:
        return _scatter(kind, x[None], jnp.zeros(indices.shape[:-1], np.int32), updates)[0]
    return _scatter(kind, x, _columns(indices, x.shape, policy), updates)


def _lower_scatter(op_type: str, kind: str) -> None:
    @lowers(op_type)
    def rule(x: Value, indices: Value, updates: Value, *, bad_indices_policy: str) -> Value:
        return scatter_nd(kind, x, indices, updates, bad_indices_policy)


def _lower_inplace(kind: str) -> None:
    lowers(f"Inplace{kind}")(lambda x, rows, updates: scatter_rows(kind, x, rows % len(x), updates))


_lower_scatter("ScatterNdNonAliasingAdd", "Add")
for _kind in ("Update", "Add", "Sub", "Min", "Max"):
    _lower_scatter(f"TensorScatter{_kind}", _kind)
for _kind in ("Update", "Add", "Sub"):
    _lower_inplace(_kind)


@lowers("ScatterNd", static=(2,))
def _scatter_nd(
    indices: Value, updates: Value, sizes: np.ndarray, *, bad_indices_policy: str
) -> Value:
    zeros = jnp.zeros(sizes.tolist(), updates.dtype)
    return scatter_nd("Add", zeros, indices, updates, bad_indices_policy)


@lowers("SparseToDense", static=(1,))
def _sparse_to_dense(indices: Value, sizes: np.ndarray, values: Value, default: Value) -> Value:
    table = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    dense = jnp.broadcast_to(default.reshape(()), sizes.tolist())
    return scatter_nd("Update", dense, table, jnp.broadcast_to(values, table.shape[:1]))


@lowers("SparseTensorDenseMatMul", static=(2,))
def _sparse_product(
    indices: Value, values: Value, sizes: np.ndarray, b: Value, *, adjoint_a: bool, adjoint_b: bool
) -> Value:
    rows, inner = indices[:, int(adjoint_a)], indices[:, int(not adjoint_a)]
    values, b = (
        widened(values.conj() if adjoint_a else values),
        widened(b.conj().T if adjoint_b else b),
    )
    if len(b) != sizes[int(not adjoint_a)]:
        raise ValueError(f"cannot multiply a {sizes.tolist()} by a matrix of {len(b)} rows.")
    return _segments("Sum", gather(b, inner, 0) * values[:, None], rows, int(sizes[int(adjoint_a)]))


@lowers("OneHot", static=(1,))
def _one_hot(indices: Value, depth: np.ndarray, on: Value, off: Value, *, axis: int) -> Value:
    axis, indices = axis % (indices.ndim + 1), _as_indices(indices)
    classes = jnp.arange(depth.item(), dtype=indices.dtype)
    classes = classes.reshape(len(classes), *[1] * (indices.ndim - axis))
    return jnp.where(jnp.expand_dims(indices, axis) == classes, on, off)


@lowers("DynamicPartition", static=(1,))
def _partition(data: Value, parts: np.ndarray, *, num_partitions: int) -> list[Value]:
    check_indices(parts, num_partitions, "partitions")
    rows = data.reshape(parts.size, *data.shape[parts.ndim :])
    return [gather(rows, np.flatnonzero(parts == part), 0) for part in range(num_partitions)]


@lowers("DynamicStitch", "ParallelDynamicStitch", static=(0,))
def _stitch(indices: list[np.ndarray], data: list[Value]) -> Value:
    row = data[0].shape[indices[0].ndim :]
    rows = [x.reshape(places.size, *row) for places, x in zip(indices, data, strict=True)]
    places = np.concatenate([places.ravel() for places in indices])
    # Row 0 is for the places that get nothing.
    sources = raw.DynamicStitch.kernel_rule.function([places], [np.arange(len(places)) + 1])
    return gather(jnp.concatenate([jnp.zeros((1, *row), data[0].dtype), *rows]), sources, 0)


def _segment_sizes(ids: Value, count: int, rank: int) -> Value:
    sizes = _segments("Sum", jnp.ones(ids.shape, np.int32), ids, count)
    return sizes.reshape(count, *[1] * (rank - 1))


def _segments(kind: str, data: Value, ids: Value, count: int, empty: Any = None) -> Value:
    """Reduce rows by id. A segment without rows is `empty`, or else the reduction's identity."""
    if is_known(ids):
        check_indices(ids[ids >= 0], count, "segment_ids")
    data = widened(data)
    start = {"Max": lowest(data.dtype), "Min": highest(data.dtype), "Prod": 1}.get(kind, 0)
    result = jnp.full((count, *data.shape[ids.ndim :]), data.dtype.type(start))
    combine = {"Prod": "Mul", "Max": "Max", "Min": "Min"}.get(kind, "Add")
    result = _scatter(combine, result, _as_indices(ids), data)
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
        return _segments(kind, data, ids, _sorted_count(ids), 0 if kind in ("Max", "Min") else None)

    def counted(data: Value, ids: Value, count: np.ndarray, *, T: DType) -> Value:
        empty = T.min if kind == "Max" else T.max if kind == "Min" else None
        return _segments(kind, data, ids, count.item(), empty)

    if kind != "Mean":
        lowers(f"UnsortedSegment{kind}", f"Segment{kind}V2", static=(2,))(counted)


def _lower_sparse_segments(kind: str) -> None:
    @lowers(f"SparseSegment{kind}", static=(2,))
    def uncounted(data: Value, indices: Value, ids: np.ndarray) -> Value:
        return _segments(kind, gather(data, indices, 0), ids, _sorted_count(ids))

    @lowers(f"SparseSegment{kind}WithNumSegments", static=(3,))
    def counted(data: Value, indices: Value, ids: Value, count: np.ndarray) -> Value:
        return _segments(kind, gather(data, indices, 0), ids, count.item())

    @lowers(f"SparseSegment{kind}Grad", static=(3,))
    def gradient(dy: Value, indices: Value, ids: Value, count: np.ndarray) -> Value:
        dy = widened(dy)
        sizes = jnp.maximum(_segment_sizes(ids, len(dy), dy.ndim), 1).astype(dy.dtype)
        shares = dy if kind == "Sum" else dy / (sizes if kind == "Mean" else jnp.sqrt(sizes))
        return _segments("Sum", gather(shares, ids, 0), indices, count.item())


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
    counts = jax.vmap(lambda row, ids: _segments("Sum", row, ids, size.item()))(weights, table)
    counts = counts > 0 if binary_output else counts
    return counts if values.ndim == 2 else counts[0]


lowers("Bincount", static=(1,))(lambda x, size, weights: _count_rows(x.ravel(), size, weights))


@lowers("HistogramFixedWidth", static=(2,))
def _histogram(values: Value, limits: Value, bins: np.ndarray) -> Value:
    (low, high), count = limits.astype(np.float64), bins.item()
    places = jnp.clip((values.astype(np.float64) - low) / ((high - low) / count), 0, count - 1)
    return _segment_sizes(places.astype(np.int32), count, 1)
