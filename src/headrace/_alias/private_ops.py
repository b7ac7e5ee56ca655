"""Ops that libraries call through TensorFlow's private modules."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import as_shape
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


def _element_shape(shape: Any) -> Any:
    if isinstance(shape, Tensor):
        return shape
    sizes = as_shape(shape).sizes
    return -1 if sizes is None else np.array([-1 if n is None else n for n in sizes], np.int32)


def empty_tensor_list(
    element_shape: Any, element_dtype: Any, max_num_elements: Any = None, name: Any = None
) -> Tensor:
    """A list of tensors that has none yet."""
    limit = -1 if max_num_elements is None else max_num_elements
    shape = _element_shape(element_shape)
    return raw.EmptyTensorList(shape, limit, element_dtype=element_dtype, name=name)


def tensor_list_from_tensor(tensor: Any, element_shape: Any, name: Any = None) -> Tensor:
    """The list of a tensor's rows."""
    return raw.TensorListFromTensor(tensor, _element_shape(element_shape), name=name)


def tensor_list_length(input_handle: Any, name: Any = None) -> Tensor:
    """The number of tensors in a list."""
    return raw.TensorListLength(input_handle, name=name)


def tensor_list_stack(
    input_handle: Any,
    element_dtype: Any,
    num_elements: int = -1,
    element_shape: Any = None,
    name: Any = None,
) -> Tensor:
    """The tensors of a list as the rows of one."""
    attrs = {"element_dtype": element_dtype, "num_elements": num_elements, "name": name}
    return raw.TensorListStack(input_handle, _element_shape(element_shape), **attrs)
