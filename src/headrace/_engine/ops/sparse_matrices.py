"""Sparse matrices, or batches of them, held in one variant, and their product."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Gradients, scalar_shape

_TYPES = frozenset({dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128})


@dataclass(frozen=True)
class SparseMatrix:
    """Coordinates, one row for each value."""

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]

    def merged(self) -> SparseMatrix:
        """The same matrix in row-major order, with the values at one place added up."""
        indices, place = np.unique(self.indices, axis=0, return_inverse=True)
        values = np.zeros(len(indices), self.values.dtype)
        np.add.at(values, place.ravel(), self.values)
        return SparseMatrix(indices, values, self.shape)

    def flipped(self, transpose: bool, adjoint: bool) -> SparseMatrix:
        """The matrix, its transpose or its adjoint."""
        if transpose and adjoint:
            raise ValueError("an operand cannot be both transposed and adjoint.")
        if not (transpose or adjoint):
            return self
        order = [*range(len(self.shape) - 2), -1, -2]
        values = self.values.conj() if adjoint else self.values
        return SparseMatrix(self.indices[:, order], values, tuple(self.shape[i] for i in order))

    def zeros_like(self) -> SparseMatrix:
        """A matrix of this shape with no values."""
        return SparseMatrix(self.indices[:0], self.values[:0], self.shape)

    def __add__(self, other: Any) -> SparseMatrix:
        other = other.item() if isinstance(other, np.ndarray) else other
        indices = np.concatenate([self.indices, other.indices])
        return SparseMatrix(indices, np.r_[self.values, other.values], self.shape).merged()


def _matrix_in(handle: np.ndarray, dtype: DType) -> SparseMatrix:
    matrix = handle.item()
    if not isinstance(matrix, SparseMatrix) or matrix.values.dtype != dtype.numpy:
        raise ValueError(f"the input is not a sparse matrix of dtype {dtype.name}.")
    return matrix


to_matrix = define_op(
    "SparseTensorToCSRSparseMatrix",
    "indices: int64, values: T, dense_shape: int64 -> sparse_matrix: variant",
    T=_TYPES,
)
to_matrix.shape(scalar_shape)


@to_matrix.kernel
def _to_matrix_kernel(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    if shape.shape not in ((2,), (3,)) or indices.shape != values.shape + shape.shape:
        raise ValueError(
            "a sparse matrix has rank 2 or 3 and one row of indices for each value, got the "
            f"dense shape {shape.tolist()}, indices {indices.shape} and values {values.shape}."
        )
    if ((indices < 0) | (indices >= shape)).any():
        raise ValueError(f"an index lies outside the dense shape {shape.tolist()}.")
    # Copies, because a variant outlives the buffers that a plan lends to a kernel.
    return box(SparseMatrix(indices.copy(), values.copy(), tuple(shape.tolist())))


@to_matrix.gradient
def _to_matrix_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    indices, values, _ = call.inputs
    places, found, _ = to_tensor(upstream, type=values.dtype)
    return None, raw.SparseAddGrad(found, indices, indices, places)[0], None


to_tensor = define_op(
    "CSRSparseMatrixToSparseTensor",
    "sparse_matrix: variant -> indices: int64, values: type, dense_shape: int64",
    type=_TYPES,
)
to_tensor.shape(lambda matrix: [TensorShape([None] * rank) for rank in (2, 1, 1)])


@to_tensor.kernel
def _to_tensor_kernel(handle: np.ndarray, *, type: DType) -> tuple[np.ndarray, ...]:
    matrix = _matrix_in(handle, type)
    return matrix.indices, matrix.values, np.array(matrix.shape, np.int64)


@to_tensor.gradient
def _to_tensor_gradient(call: OpCall, _: Tensor, upstream: Tensor, __: Tensor) -> Gradients:
    return (to_matrix(call.outputs[0], upstream, call.outputs[2]),)


product = define_op(
    "SparseMatrixSparseMatMul",
    "a: variant, b: variant -> c: variant",
    type=_TYPES,
    transpose_a=False,
    transpose_b=False,
    adjoint_a=False,
    adjoint_b=False,
)
product.shape(scalar_shape)


def _multiply(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    if a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply sparse matrices of shapes {a.shape} and {b.shape}.")
    # Each value of `a` meets the values in one row of `b`, which stand together once sorted.
    b = b.merged()
    inner = a.shape[-1] if len(a.shape) == 3 else 0
    wanted = a.indices[:, 0] * inner + a.indices[:, -1]
    rows = b.indices[:, 0] * inner + b.indices[:, -2]
    first = np.searchsorted(rows, wanted)
    counts = np.searchsorted(rows, wanted, "right") - first
    left = np.repeat(np.arange(len(wanted)), counts)
    right = np.arange(len(left)) + (first - np.cumsum(counts) + counts)[left]
    indices = np.column_stack([a.indices[left, :-1], b.indices[right, -1]])
    shape = (*a.shape[:-1], b.shape[-1])
    return SparseMatrix(indices, a.values[left] * b.values[right], shape).merged()


@product.kernel
def _product_kernel(
    a: np.ndarray,
    b: np.ndarray,
    *,
    type: DType,
    transpose_a: bool,
    transpose_b: bool,
    adjoint_a: bool,
    adjoint_b: bool,
) -> np.ndarray:
    left = _matrix_in(a, type).flipped(transpose_a, adjoint_a)
    return box(_multiply(left, _matrix_in(b, type).flipped(transpose_b, adjoint_b)))


@product.gradient
def _product_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (a, b), attrs = call.inputs, call.attrs
    if attrs["type"].is_complex and (attrs["transpose_a"] or attrs["transpose_b"]):
        raise NotImplementedError("Complex sparse products have gradients with adjoint_a/b only.")
    flip_a, flip_b = (attrs[f"transpose_{x}"] or attrs[f"adjoint_{x}"] for x in "ab")

    def times(x: Tensor, flip_x: bool, y: Tensor, flip_y: bool) -> Tensor:
        return product(x, y, type=attrs["type"], adjoint_a=flip_x, adjoint_b=flip_y)

    return (
        times(b, flip_b, upstream, True) if flip_a else times(upstream, False, b, not flip_b),
        times(upstream, True, a, flip_a) if flip_b else times(a, not flip_a, upstream, False),
    )
