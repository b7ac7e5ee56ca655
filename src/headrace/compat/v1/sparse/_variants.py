"""The `sparse_*` functions of TensorFlow 1, without their prefix."""

from headrace.compat.v1._composites import (
    sparse_add as add,
    sparse_concat as concat,
    sparse_merge as merge,
    sparse_placeholder as placeholder,
    sparse_reduce_max as reduce_max,
    sparse_reduce_max_sparse as reduce_max_sparse,
    sparse_reduce_sum as reduce_sum,
    sparse_reduce_sum_sparse as reduce_sum_sparse,
    sparse_segment_mean as segment_mean,
    sparse_segment_sqrt_n as segment_sqrt_n,
    sparse_segment_sum as segment_sum,
    sparse_split as split,
    sparse_tensor_dense_matmul as matmul,
)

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
