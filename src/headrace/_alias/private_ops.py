"""Ops that libraries call through TensorFlow's private modules."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor


class _SparseParts(NamedTuple):
    indices: Tensor
    values: Tensor
    dense_shape: Tensor


def dynamic_slice(input: Any, start_indices: Any, size_indices: Any, name: Any = None) -> Tensor:
    """A slice whose start is moved as far as is needed for it to fit."""
    return raw.XlaDynamicSlice(input, start_indices, size_indices, name=name)


def dynamic_update_slice(input: Any, update: Any, indices: Any, name: Any = None) -> Tensor:
    """`input` with `update` written at `indices`, or at the nearest place where it fits."""
    return raw.XlaDynamicUpdateSlice(input, update, indices, name=name)


def sparse_tensor_to_csr_sparse_matrix(
    indices: Any, values: Any, dense_shape: Any, name: Any = None
) -> Tensor:
    """A variant that holds a sparse matrix, or a batch of them."""
    return raw.SparseTensorToCSRSparseMatrix(indices, values, dense_shape, name=name)


def csr_sparse_matrix_to_sparse_tensor(sparse_matrix: Any, type: Any, name: Any = None) -> Any:
    """The indices, values and dense shape of a sparse matrix."""
    return _SparseParts(*raw.CSRSparseMatrixToSparseTensor(sparse_matrix, type=type, name=name))


def sparse_matrix_sparse_mat_mul(a: Any, b: Any, type: Any, **options: Any) -> Tensor:
    """The product of two sparse matrices. `options` may transpose either, as in `matmul`."""
    return raw.SparseMatrixSparseMatMul(a, b, type=type, **options)
