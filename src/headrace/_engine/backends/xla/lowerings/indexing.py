"""Gathers and scatters.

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
    kernel_of,
    quotient,
)
from headrace._engine.ops._array_rules import check_indices, flat_rows
from headrace._engine.ops._rules import normalize_axis

_METHODS = {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Min": "min",
    "Max": "max",
    "Mul": "multiply",
    "Div": "divide",
}


def as_indices(indices: Value) -> Value:
    """Indices of at least 32 bits, so that any size compares with them."""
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
    return take(jnp.asarray(params), as_indices(indices))


lowers("Gather")(lambda params, indices: gather(params, indices, 0))
lowers("GatherV2", static=(2,))(
    lambda x, i, axis, *, batch_dims: gather(x, i, axis.item(), batch_dims)
)


def _columns(indices: Value, shape: Sequence[int], policy: str) -> tuple[Value, ...]:
    if is_known(indices):
        flat_rows(indices, tuple(shape), policy)  # Refuses a bad index.
    return tuple(jnp.moveaxis(as_indices(indices), -1, 0))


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


def scatter(kind: str, x: Value, key: Any, updates: Value) -> Value:
    """`x` with updates merged in at `x[key]`, whose indices are not checked."""
    if not x.size or not np.size(updates):
        return x
    if kind == "Div" and is_integer(x):  # Rounding twice towards zero is rounding once.
        return quotient(x, scatter("Mul", jnp.ones_like(x), key, updates))
    if x.dtype == bool and kind == "Add":
        kind = "Max"
    combine = getattr(jnp.asarray(x).at[key], _METHODS[kind])
    return combine(updates, mode="drop", wrap_negative_indices=False)


def scatter_rows(kind: str, x: Value, indices: Value, updates: Value) -> Value:
    """`x` with updates merged into its rows. `kind` is Update, Add, Sub, Min, Max, Mul or Div."""
    if is_known(indices):
        check_indices(indices, len(x))
    return scatter(kind, x, as_indices(indices), updates)


def scatter_nd(kind: str, x: Value, indices: Value, updates: Value, policy: str = "") -> Value:
    """Like `scatter_rows`, where the last axis of `indices` indexes the first axes of `x`."""
    if not updates.size:
        return x
    if not indices.shape[-1]:
        return scatter(kind, x[None], jnp.zeros(indices.shape[:-1], np.int32), updates)[0]
    return scatter(kind, x, _columns(indices, x.shape, policy), updates)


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


@lowers("OneHot", static=(1,))
def _one_hot(indices: Value, depth: np.ndarray, on: Value, off: Value, *, axis: int) -> Value:
    axis, indices = axis % (indices.ndim + 1), as_indices(indices)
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
    sources = kernel_of("DynamicStitch")([places], [np.arange(len(places)) + 1])
    return gather(jnp.concatenate([jnp.zeros((1, *row), data[0].dtype), *rows]), sources, 0)
