"""What the ops on batches of matrices share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import (
    transposed,
)
from headrace._engine.ops._rules import (
    Batched,
    conjugate,
)


def matrix_sizes(x: Tensor) -> tuple[TensorShape, Any, Any]:
    """The batch shape, rows and columns, as far as they are known."""
    if x.shape.rank in (0, 1):
        raise ValueError(f"the input must hold matrices, so have rank 2 or more. Got {x.shape}.")
    rows, columns = (x.shape.sizes or (None, None))[-2:]
    return x.shape[:-2], rows, columns


def square_shape(x: Tensor) -> TensorShape:
    """The shape of a batch of matrices that must be square."""
    batch, rows, columns = matrix_sizes(x)
    if None not in (rows, columns) and rows != columns:
        raise ValueError(f"the input matrices must be square, got shape {x.shape}.")
    return batch + [columns if rows is None else rows] * 2


def check_matrices(x: np.ndarray, square: bool = False) -> None:
    """Raise ValueError unless an array holds matrices."""
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ValueError(f"expected {'square ' * square}matrices, got shape {x.shape}.")


def each_matrix(function: Callable[..., Any], like: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """Apply a function of single matrices over a batch. The result is shaped as `like`."""
    result = np.empty(like.shape, like.dtype)
    if result.size:
        for index in np.ndindex(like.shape[:-2]):
            result[index] = function(*[array[index] for array in arrays])
    return result


def batch_leading(op: OpDef, count: int = 1) -> None:
    """Give its batching rule to an op whose first `count` inputs have the same batch axes."""

    @op.batching
    def rule(*inputs: Batched, **attrs: Any) -> Any:
        if not (attrs.get("compute_uv", True) and attrs.get("compute_v", True)):
            raise NotImplementedError("the unused outputs have no batch axis")
        shared = [each.shared for each in inputs[count:]]
        return op(*[each.stacked for each in inputs[:count]], *shared, **attrs)


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return transposed(conjugate(x))


def product(x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    """A matrix product, of adjoints if asked."""
    if x.shape.rank == y.shape.rank == 2 and not x.dtype.is_complex:
        return raw.MatMul(x, y, transpose_a=adj_x, transpose_b=adj_y)
    return raw.BatchMatMulV2(x, y, adj_x=adj_x, adj_y=adj_y)


def identity(size: Any, dtype: dtypes.DType) -> Tensor:
    """One identity matrix."""
    return raw.MatrixDiag(raw.Fill([size], 1, T=dtype))


def triangle(x: Tensor, lower: bool) -> Tensor:
    """One triangle of each matrix, with the diagonal."""
    return raw.MatrixBandPart(x, -1, 0) if lower else raw.MatrixBandPart(x, 0, -1)


def without_imaginary(x: Tensor) -> Tensor:
    """The real part, in the dtype of `x`."""
    return (x + raw.Conj(x)) * 0.5 if x.dtype.is_complex else x


def with_half_diagonal(x: Tensor) -> Tensor:
    """Each matrix with its diagonal halved."""
    return raw.MatrixSetDiag(x, raw.MatrixDiagPart(x) * 0.5)
