"""Filled arrays, ranges, and diagonal and triangular matrices."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._shapes import moveaxis, ravel
from headrace.experimental.numpy._types import as_dtype, asarray, floats, promoted, rank, sizes

__all__ = [
    "arange", "diag", "diag_indices", "diagflat", "diagonal", "empty", "empty_like", "eye", "full",
    "full_like", "geomspace", "identity", "ix_", "linspace", "logspace", "meshgrid", "ones",
    "ones_like", "tri", "tril", "triu", "vander", "zeros", "zeros_like",
]  # fmt: skip


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """`fill_value`, broadcast to a shape."""
    return tf.broadcast_to(asarray(fill_value, dtype), ravel(asarray(shape, tf.int64)))


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tensor:
    """`fill_value`, in the shape and dtype of `a`. Tensors have no `order` and no subclasses."""
    a = asarray(a)
    return full(sizes(a) if shape is None else shape, fill_value, dtype or a.dtype)


def zeros(shape: Any, dtype: Any = float) -> Tensor:
    """An array of zeros."""
    return full(shape, 0, dtype or float)


def ones(shape: Any, dtype: Any = float) -> Tensor:
    """An array of ones."""
    return full(shape, 1, dtype or float)


def zeros_like(a: Any, dtype: Any = None) -> Tensor:
    """Zeros in the shape of `a`."""
    return tf.zeros_like(asarray(a), dtype and as_dtype(dtype))


def ones_like(a: Any, dtype: Any = None) -> Tensor:
    """Ones in the shape of `a`."""
    return tf.ones_like(asarray(a), dtype and as_dtype(dtype))


empty, empty_like = zeros, zeros_like


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """Numbers from `start` up to `stop`, `step` apart."""
    start, stop, step = promoted(*((0, start) if stop is None else (start, stop)), step)
    known = tf.get_static_value(step)
    if known is not None and known == 0:
        raise ValueError("step must not be zero.")
    stop = tf.where(step > 0, tf.maximum(start, stop), tf.minimum(start, stop))
    return asarray(tf.range(start, stop, step), dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = float,
    axis: int = 0,
) -> Any:
    """`num` evenly spaced numbers, and their distance if `retstep`."""
    if num < 0:
        raise ValueError(f"num must not be negative, got {num}.")
    start, stop = asarray(start, float), asarray(stop, float)
    parts = num - endpoint
    step = (stop - start) / (parts if parts > 0 else float("nan"))
    count = max(parts, 1) + 1
    result = asarray(moveaxis(tf.linspace(start, stop, count)[:num], 0, axis), dtype)
    return (result, step) if retstep else result


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """Powers of `base`, with evenly spaced exponents."""
    return asarray(asarray(base, float) ** linspace(start, stop, num, endpoint, axis=axis), dtype)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    """Numbers from `start` to `stop`, each a fixed multiple of the one before."""
    start, stop = floats(start, stop)
    growth = tf.exp(linspace(0.0, tf.math.log(asarray(stop / start, float)), num, endpoint))
    return asarray(moveaxis(asarray(start, float) * growth, 0, axis), dtype or start.dtype)


def _offsets(rows: Any, columns: Any) -> Tensor:
    return tf.range(rows if columns is None else columns) - tf.range(rows)[:, None]


def eye(N: Any, M: Any = None, k: int = 0, dtype: Any = float) -> Tensor:
    """A matrix with ones on the diagonal `k`."""
    return asarray(tf.equal(_offsets(N, M), k), dtype or float)


def identity(n: Any, dtype: Any = float) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = None) -> Tensor:
    """A matrix with ones on and below the diagonal `k`."""
    return asarray(_offsets(N, M) <= k, dtype or float)


def tril(m: Any, k: int = 0) -> Tensor:
    """Matrices with zeros above the diagonal `k`."""
    m = asarray(m)
    return tf.where(_offsets(sizes(m)[-2], sizes(m)[-1]) <= k, m, tf.zeros([], m.dtype))


def triu(m: Any, k: int = 0) -> Tensor:
    """Matrices with zeros below the diagonal `k`."""
    m = asarray(m)
    return tf.where(_offsets(sizes(m)[-2], sizes(m)[-1]) >= k, m, tf.zeros([], m.dtype))


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonals of the matrices that two axes span, as the last axis."""
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    return tf.linalg.diag_part(a[..., offset:] if offset >= 0 else a[..., -offset:, :])


def diagflat(v: Any, k: int = 0) -> Tensor:
    """A matrix with the elements of `v` on the diagonal `k`."""
    return tf.linalg.diag(ravel(v), k=k)


def diag(v: Any, k: int = 0) -> Tensor:
    """A diagonal of a matrix, or the matrix that has a vector as that diagonal."""
    v = asarray(v)
    if rank(v) not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, got shape {v.shape}.")
    return diagflat(v, k) if rank(v) == 1 else diagonal(v, k)


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The indices of the main diagonal."""
    return (tf.range(n),) * ndim


def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """The first `N` powers of a vector, as columns."""
    x = asarray(x)
    powers = asarray(tf.range(sizes(x)[0] if N is None else N), x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])


def meshgrid(*xi: Any, indexing: str = "xy") -> list[Tensor]:
    """Coordinate arrays, from coordinate vectors."""
    return tf.meshgrid(*map(asarray, xi), indexing=indexing)


def ix_(*args: Any) -> tuple[Tensor, ...]:
    """Index vectors, shaped so that together they pick their cross product."""
    vectors = [tf.where(x)[:, 0] if x.dtype is tf.bool else x for x in map(asarray, args)]
    return tuple(
        tf.reshape(x, [-1 if i == axis else 1 for i in range(len(args))])
        for axis, x in enumerate(vectors)
    )
