"""Sparse functions with TensorFlow 1's names, argument orders and old argument names."""

from __future__ import annotations

from typing import Any

from headrace import sparse
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorValue, as_sparse
from headrace._engine.core.tensor import Tensor
from headrace.compat.v1._arrays import either
from headrace.compat.v1._graphs import placeholder
from headrace.sparse._layout import merged, shaped

__all__ = [
    "SparseTensorValue", "convert_to_tensor_or_sparse_tensor", "sparse_add", "sparse_concat",
    "sparse_fill_empty_rows", "sparse_mask", "sparse_maximum", "sparse_merge", "sparse_minimum",
    "sparse_placeholder", "sparse_reduce_max", "sparse_reduce_max_sparse", "sparse_reduce_sum",
    "sparse_reduce_sum_sparse", "sparse_reorder", "sparse_reset_shape", "sparse_reshape",
    "sparse_retain", "sparse_segment_mean", "sparse_segment_sqrt_n", "sparse_segment_sum",
    "sparse_slice", "sparse_softmax", "sparse_split", "sparse_tensor_dense_matmul",
    "sparse_tensor_to_dense", "sparse_to_dense", "sparse_to_indicator", "sparse_transpose",
]  # fmt: skip

sparse_fill_empty_rows = sparse.fill_empty_rows
sparse_mask = sparse.mask
sparse_maximum = sparse.maximum
sparse_minimum = sparse.minimum
sparse_reorder = sparse.reorder
sparse_reset_shape = sparse.reset_shape
sparse_reshape = sparse.reshape
sparse_retain = sparse.retain
sparse_slice = sparse.slice
sparse_softmax = sparse.softmax
sparse_tensor_dense_matmul = sparse.sparse_dense_matmul
sparse_tensor_to_dense = sparse.to_dense
sparse_to_indicator = sparse.to_indicator
sparse_transpose = sparse.transpose


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """Like `convert_to_tensor`, but sparse values become a SparseTensor."""
    if not isinstance(value, (SparseTensor, SparseTensorValue)):
        return convert_to_tensor(value, dtype, name=name)
    result = as_sparse(value)
    if dtype is not None and result.dtype != dtype:
        raise RuntimeError(f"Expected a sparse tensor of dtype {dtype}, got {result.dtype}.")
    return result


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A sparse tensor that each `Session.run` feeds, as (indices, values, dense_shape)."""
    if shape is not None and not isinstance(shape, TensorShape):
        shape = [None if size is None or size == -1 else size for size in shape]
    known = TensorShape(shape)
    names = {part: name and f"{name}/{part}" for part in ("values", "shape", "indices")}
    values = placeholder(dtype, [None], names["values"])
    if known.is_fully_defined():
        default = convert_to_tensor(known, dtypes.int64)
        dense_shape = raw.PlaceholderWithDefault(default, shape=[known.rank], name=names["shape"])
    else:
        dense_shape = placeholder(dtypes.int64, [known.rank], names["shape"])
    indices = placeholder(dtypes.int64, [None, known.rank], names["indices"])
    return shaped(indices, values, dense_shape, known)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A dense tensor with values at some indices. One value may stand for all."""
    inputs = sparse_indices, output_shape, sparse_values, default_value
    return raw.SparseToDense(*inputs, validate_indices=validate_indices, name=name)


def sparse_merge(
    sp_ids: Any, sp_values: Any, vocab_size: Any, name: Any = None, already_sorted: bool = False
) -> SparseTensor:
    """`sp_values`, with the ids in `sp_ids` in place of the last coordinate."""
    if isinstance(sp_ids, (SparseTensor, SparseTensorValue)):
        sp_ids, vocab_size = [sp_ids], [vocab_size]
    with op_scope(name, "SparseMerge"):
        result = merged(sp_ids, as_sparse(sp_values).values, vocab_size)
        return result if already_sorted else sparse.reorder(result)


def sparse_add(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    """The sum, which is dense if one operand is."""
    limit = either(threshold=threshold, thresh=thresh)
    return sparse.add(a, b, 0 if limit is None else limit)


def sparse_concat(
    axis: Any,
    sp_inputs: Any,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: Any = None,
) -> SparseTensor:
    """Join sparse tensors along an axis."""
    expand = bool(expand_nonconcat_dim or expand_nonconcat_dims)
    return sparse.concat(either(axis=axis, concat_dim=concat_dim), sp_inputs, expand, name)


def sparse_split(
    *, sp_input: Any, num_split: int, axis: Any = None, name: Any = None, split_dim: Any = None
) -> list[SparseTensor]:
    """Cut an axis into parts."""
    return sparse.split(sp_input, num_split, either(axis=axis, split_dim=split_dim), name)


def _reduction(reduce: Any, output_is_sparse: bool) -> Any:
    def function(
        sp_input: Any,
        axis: Any = None,
        keepdims: Any = None,
        reduction_axes: Any = None,
        keep_dims: Any = None,
    ) -> Any:
        axis = either(axis=axis, reduction_axes=reduction_axes)
        return reduce(
            sp_input, axis, either(keepdims=keepdims, keep_dims=keep_dims), output_is_sparse
        )

    function.__name__ = f"sparse_{reduce.__name__}{'_sparse' * output_is_sparse}"
    function.__doc__ = reduce.__doc__
    return function


sparse_reduce_sum = _reduction(sparse.reduce_sum, False)
sparse_reduce_max = _reduction(sparse.reduce_max, False)
sparse_reduce_sum_sparse = _reduction(sparse.reduce_sum, True)
sparse_reduce_max_sparse = _reduction(sparse.reduce_max, True)


def _segment(combine: Any) -> Any:
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        name: str | None = None,
        num_segments: Any = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        return combine(data, indices, segment_ids, num_segments, name, sparse_gradient)

    function.__name__, function.__doc__ = f"sparse_{combine.__name__}", combine.__doc__
    return function


sparse_segment_sum = _segment(sparse.segment_sum)
sparse_segment_mean = _segment(sparse.segment_mean)
sparse_segment_sqrt_n = _segment(sparse.segment_sqrt_n)
