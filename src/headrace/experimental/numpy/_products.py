"""Products of vectors and matrices."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._shapes import broadcast_arrays, moveaxis, ravel
from headrace.experimental.numpy._types import array, promoted, rank, sizes

__all__ = ["cross", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "vdot"]


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """Sum products over pairs of axes."""
    a, b = promoted(a, b)
    return tf.tensordot(a, b, axes)


def dot(a: Any, b: Any) -> Tensor:
    """Sum products over the last axis of `a` and the last but one of `b`."""
    a, b = promoted(a, b)
    return tf.tensordot(a, b, [[-1], [max(rank(b) - 2, 0)]]) if rank(a) and rank(b) else a * b


def inner(a: Any, b: Any) -> Tensor:
    """Sum products over the last axes."""
    a, b = promoted(a, b)
    return tf.tensordot(a, b, [[-1], [-1]]) if rank(a) and rank(b) else a * b


def matmul(x1: Any, x2: Any) -> Tensor:
    """The product of matrices, batches of matrices, or vectors."""
    a, b = promoted(x1, x2)
    ranks = a.shape.rank, b.shape.rank
    return dot(a, b) if 1 in ranks and 0 not in ranks else tf.matmul(a, b)


def vdot(a: Any, b: Any) -> Tensor:
    """The dot product of the flattened arrays, with the first conjugated."""
    return dot(tf.math.conj(ravel(a)), ravel(b))


def outer(a: Any, b: Any) -> Tensor:
    """The product of each element of `a` with each of `b`, as a matrix."""
    a, b = promoted(a, b)
    return ravel(a)[:, None] * ravel(b)


def kron(a: Any, b: Any) -> Tensor:
    """The Kronecker product."""
    a, b = promoted(a, b)
    count = max(rank(a), rank(b))
    a, b = array(a, ndmin=count), array(b, ndmin=count)
    blocks = a[(slice(None), None) * count] * b[(None, slice(None)) * count]
    return tf.reshape(blocks, [m * n for m, n in zip(sizes(a), sizes(b), strict=True)])


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Tensor:
    """The cross product of vectors with 2 or 3 elements."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(moveaxis(a, axisa, -1), moveaxis(b, axisb, -1))
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    full = [
        tf.concat([x, tf.zeros_like(x[..., :1])], -1) if x.shape[-1] == 2 else x for x in (a, b)
    ]
    return moveaxis(tf.linalg.cross(*broadcast_arrays(*full)), -1, axisc)


def einsum(subscripts: str, *operands: Any, dtype: Any = None, optimize: Any = False) -> Tensor:
    """Sum products as `subscripts` says. The order is always optimized."""
    return tf.einsum(subscripts, *[array(x, dtype) for x in promoted(*operands)])
