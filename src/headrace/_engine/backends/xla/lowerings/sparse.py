"""The ops on sparse tensors whose results have sizes that do not depend on the values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    kernel_of,
    quotient,
    widened,
)
from headrace._engine.backends.xla.lowerings.indexing import gather, gather_nd, scatter_nd
from headrace._engine.backends.xla.lowerings.segments import reduce_segments
from headrace._engine.ops._rules import normalize_axis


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
    return reduce_segments(
        "Sum", gather(b, inner, 0) * values[:, None], rows, int(sizes[int(adjoint_a)])
    )


lowers("SparseTensorDenseAdd")(lambda indices, values, _, b: scatter_nd("Add", b, indices, values))


def _lower_with_dense(kind: str, combine: Callable[..., Value]) -> None:
    @lowers(f"SparseDenseCwise{kind}")
    def rule(indices: Value, values: Value, sizes: Value, dense: Value) -> Value:
        places = indices[:, len(sizes) - dense.ndim :] % np.array(dense.shape, np.int64)
        return combine(values, gather_nd(dense, places))


_lower_with_dense("Add", jnp.add)
_lower_with_dense("Mul", jnp.multiply)
_lower_with_dense("Div", quotient)


def _flat_places(indices: Value, sizes: Sequence[int]) -> Value:
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)
    return jnp.sum(indices * strides, 1)


def _lower_reduction(kind: str, empty: int | None) -> None:
    @lowers(f"SparseReduce{kind}", static=(2, 3))
    def rule(indices: Value, values: Value, sizes: Value, axes: Value, *, keep_dims: bool) -> Value:
        gone = np.isin(np.arange(len(sizes)), [normalize_axis(a, len(sizes)) for a in axes.flat])
        kept = np.where(gone, 1, sizes).tolist()
        places = _flat_places(indices * ~gone, kept)
        result = reduce_segments(kind, values, places, math.prod(kept), empty)
        return result.reshape(kept if keep_dims else sizes[~gone].tolist())


_lower_reduction("Sum", None)
_lower_reduction("Max", 0)


@lowers("SparseReshape", static=(1, 2))
def _reshape(indices: Value, old: np.ndarray, asked: np.ndarray) -> list[Value]:
    _, new = kernel_of("SparseReshape")(np.zeros((0, len(old)), np.int64), old, asked)
    if not len(indices) or not len(new):
        return [np.zeros((len(indices), len(new))), new]
    return [jnp.stack(jnp.unravel_index(_flat_places(indices, old.tolist()), list(new)), 1), new]


@lowers("SparseReorder")
def _reorder(indices: Value, values: Value, sizes: Value) -> list[Value]:
    order = jnp.lexsort(jnp.asarray(indices).T[::-1])
    return [gather(indices, order, 0), gather(values, order, 0)]


@lowers("SparseSoftmax", static=(2,))
def _softmax(indices: Value, values: Value, sizes: np.ndarray) -> Value:
    # Rows are numbered by rank, as the dense shape may have far more rows than hold a value.
    rows, count = _flat_places(indices[:, :-1], sizes[:-1].tolist()), len(values)
    rows = jnp.searchsorted(jnp.sort(rows), rows)
    weights = jnp.exp(
        widened(values) - gather(reduce_segments("Max", values, rows, count), rows, 0)
    )
    return weights / gather(reduce_segments("Sum", weights, rows, count), rows, 0)
