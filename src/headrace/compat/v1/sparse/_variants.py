"""The `sparse_*` functions of TensorFlow 1, without their prefix."""

from headrace.compat.v1 import _composites

__all__ = [
    "add",
    "concat",
    "merge",
    "placeholder",
    "reduce_max",
    "reduce_max_sparse",
    "reduce_sum",
    "reduce_sum_sparse",
    "segment_mean",
    "segment_sqrt_n",
    "segment_sum",
    "split",
    "matmul",
]

add = _composites.sparse_add
concat = _composites.sparse_concat
merge = _composites.sparse_merge
placeholder = _composites.sparse_placeholder
reduce_max = _composites.sparse_reduce_max
reduce_max_sparse = _composites.sparse_reduce_max_sparse
reduce_sum = _composites.sparse_reduce_sum
reduce_sum_sparse = _composites.sparse_reduce_sum_sparse
segment_mean = _composites.sparse_segment_mean
segment_sqrt_n = _composites.sparse_segment_sqrt_n
segment_sum = _composites.sparse_segment_sum
split = _composites.sparse_split
matmul = _composites.sparse_tensor_dense_matmul
