"""The matrix product of ragged tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.conversions import converted, deepened, splits_dtype
from headrace._engine.ragged.partition import Partition, checked
from headrace._engine.ragged.tensor import RaggedTensor


def _padded(x: Any) -> tuple[Tensor, Tensor, Tensor]:
    """A batch of matrices padded to one size, and the height and width of each."""
    x = deepened(x, 2, dtypes.int64)
    rows, lengths = x._partition, x.values.row_lengths()
    if x.values.uniform_row_length is not None:
        return x.to_tensor(), rows.lengths(), raw.Fill([x.nrows()], x.values.uniform_row_length)
    widths = raw.Maximum(raw.UnsortedSegmentMax(lengths, rows.row_ids(), x.nrows()), 0)
    even = raw.Equal(lengths, raw.GatherV2(widths, rows.row_ids(), 0))
    message = "The rows of each matrix in a product must have one length."
    return checked(x.to_tensor(), even, message), rows.lengths(), widths


def matmul(dense: Callable[..., Any], a: Any, b: Any, *options: Any) -> Any:
    """`tf.matmul`. Only batch axes are ragged: each matrix is rectangular."""
    a, b = converted([a, b])
    rank, dtype = a.shape.rank, splits_dtype([a, b])
    if rank is None or rank != b.shape.rank or rank < 2:
        raise ValueError(f"Ragged factors need one known rank of 2 or more: {a.shape}, {b.shape}.")
    if not isinstance(a, RaggedTensor) and not isinstance(b, RaggedTensor):
        return dense(a, b, *options)
    a_flips, b_flips = options[0] or options[2], options[1] or options[3]
    if rank == 2:
        return dense(_padded(a[None])[0][0], _padded(b[None])[0][0], *options)
    if rank > 3:
        a, b = deepened(a, 1, dtype), deepened(b, 1, dtype)
        rows = a._partition.matched(b._partition, "The batch axes of the factors differ.")
        return RaggedTensor(deepened(matmul(dense, a.values, b.values, *options), 0, dtype), rows)
    if isinstance(b, Tensor) and a.ragged_rank == 1 and not a_flips:
        factors = a.values[:, None], raw.GatherV2(b, a.value_rowids(), 0)
        return a.with_values(dense(*factors, *options)[:, 0])
    (left, *a_sizes), (right, *b_sizes) = _padded(a), _padded(b)
    heights, a_inner = a_sizes[::-1] if a_flips else a_sizes
    b_inner, widths = b_sizes[::-1] if b_flips else b_sizes
    fits = raw.Equal(a_inner, b_inner) | raw.Equal(heights * widths, 0)
    left = checked(left, fits, "The inner sizes of the matrices in a ragged product differ.")
    row_widths = raw.GatherV2(widths, Partition.of_lengths(heights).row_ids(), 0)
    product = dense(left, right, *options)
    return RaggedTensor.from_tensor(product, [heights, row_widths], row_splits_dtype=dtype)
