"""Between ragged, dense and sparse tensors, and between ragged ranks."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.partition import Partition, as_index, checked, count_to, size_of
from headrace._engine.ragged.tensor import RaggedTensor, as_ragged_or_tensor, partitions_of


def merge_dense(x: Tensor, outer: int, inner: int) -> Tensor:
    """Flatten the axes of a dense tensor from `outer` to `inner` into one."""
    sizes = raw.Shape(x)
    merged = raw.Prod(sizes[outer : inner + 1], 0, keep_dims=True)
    result = raw.Reshape(x, raw.ConcatV2([sizes[:outer], merged, sizes[inner + 1 :]], 0))
    known = TensorShape([x.shape[outer : inner + 1].num_elements()])
    result.set_shape(x.shape[:outer] + known + x.shape[inner + 1 :])
    return result


def deepened(x: Any, ragged_rank: int, dtype: DType) -> Any:
    """`x` with at least this ragged rank, and row splits of `dtype`. New partitions are uniform."""
    if isinstance(x, RaggedTensor):
        return RaggedTensor(deepened(x.values, ragged_rank - 1, dtype), x._partition.cast(dtype))
    if ragged_rank <= 0:
        return x
    x.shape.with_rank_at_least(ragged_rank + 1)
    rows = Partition.of_uniform(size_of(x, 1, dtype), size_of(x, 0, dtype))
    return RaggedTensor(deepened(merge_dense(x, 0, 1), ragged_rank - 1, dtype), rows)


def splits_dtype(values: Sequence[Any]) -> DType:
    """The dtype for the row splits of a result: int32 only if all ragged `values` use it."""
    found = {x.row_splits.dtype for x in values if isinstance(x, RaggedTensor)}
    return found.pop() if len(found) == 1 else dtypes.int64


def converted(values: Sequence[Any]) -> list[Any]:
    """Ragged or dense tensors. Plain values take the dtype of the others if they can."""
    typed = [x for x in values if isinstance(x, (Tensor, RaggedTensor))]
    return [as_ragged_or_tensor(x, typed[0].dtype if typed else None) for x in values]


def merge_dims(x: Any, outer: int, inner: int) -> Any:
    """Flatten the axes from `outer` to `inner` into one."""
    if outer == inner:
        return x
    if not isinstance(x, RaggedTensor):
        return merge_dense(x, outer, inner)
    if outer == 0:
        return merge_dims(x.values, 0, inner - 1)
    if outer > 1:
        return x.with_values(merge_dims(x.values, outer - 1, inner - 1))
    rows = x._partition
    values = deepened(x.values, 1, rows.dtype)
    lengths = rows.uniform, values.uniform_row_length
    uniform = None if lengths[0] is None or lengths[1] is None else lengths[0] * lengths[1]
    merged = Partition(raw.GatherV2(values.row_splits, rows.splits, 0), uniform)
    return merge_dims(RaggedTensor(values.values, merged), 1, inner - 1)


def _cut_rows(x: Tensor, lengths: Any, dtype: DType) -> RaggedTensor:
    width = size_of(x, 1, dtype)
    lengths = raw.Maximum(raw.Minimum(as_index(lengths, dtype), width), 0)
    lengths.shape.assert_has_rank(1)
    starts = count_to(size_of(x, 0, dtype)) * width
    one_each = raw.Equal(size_of(lengths, 0, dtype), size_of(x, 0, dtype))
    lengths = checked(lengths, one_each, "There must be one length for each row of the tensor.")
    splits, places = raw.RaggedRange(starts, starts + lengths, 1, Tsplits=dtype)
    return RaggedTensor(raw.GatherV2(merge_dense(x, 0, 1), places, 0), Partition(splits))


def _unpadded_lengths(x: Tensor, padding: Any, dtype: DType) -> Tensor:
    padding = convert_to_tensor(padding, x.dtype, name="padding")
    differs = raw.Any(raw.NotEqual(x, padding), raw.Range(2, raw.Rank(x), 1))
    ends = raw.Cast(differs, DstT=dtype) * (count_to(size_of(x, 1, dtype)) + 1)
    return raw.Maximum(raw.Max(ends, 1), 0)


def from_tensor(x: Any, lengths: Any, padding: Any, ragged_rank: int, dtype: DType) -> Any:
    """`RaggedTensor.from_tensor`."""
    if operator.index(ragged_rank) < 1:
        raise ValueError(f"A result needs at least one ragged axis; ragged_rank is {ragged_rank}.")
    if not (lengths is None or padding is None):
        raise ValueError("Rows end either at their `lengths` or at `padding`. Pass only one.")
    x = convert_to_tensor(x, name="tensor")
    x.shape.with_rank_at_least(ragged_rank + 1)
    if isinstance(lengths, (list, tuple)) and lengths and as_index(lengths[0], dtype).shape.rank:
        if ragged_rank not in (1, len(lengths)):
            raise ValueError("With nested lengths, ragged_rank must be their number.")
        outer = _cut_rows(x, lengths[0], dtype)
        if len(lengths) == 1:
            return outer
        return outer.with_values(from_tensor(outer.values, lengths[1:], None, 1, dtype))
    result = deepened(x, ragged_rank - 1, dtype)
    inner = result.flat_values if ragged_rank > 1 else x
    if padding is not None:
        lengths = _unpadded_lengths(inner, padding, dtype)
    inner = deepened(inner, 1, dtype) if lengths is None else _cut_rows(inner, lengths, dtype)
    return result.with_flat_values(inner) if ragged_rank > 1 else inner


def from_sparse(x: SparseTensor, dtype: DType) -> RaggedTensor:
    """`RaggedTensor.from_sparse`."""
    if x.shape.rank not in (None, 2):
        raise ValueError(f"The SparseTensor must have rank 2, got shape {x.shape}.")
    ids = as_index(x.indices[:, 0], dtype)
    rows = Partition.of_row_ids(ids, as_index(x.dense_shape[0], dtype))
    packed = raw.Equal(rows.index(x.indices[:, 1]), rows.offsets()) & raw.Equal(ids, rows.row_ids())
    message = "SparseTensor is not right-ragged: each row must be in order and start at column 0."
    return RaggedTensor(x.values, Partition(checked(rows.splits, packed, message)))


def to_tensor(x: RaggedTensor, default: Any, shape: Any) -> Tensor:
    """`RaggedTensor.to_tensor`."""
    dtype, flat = x.row_splits.dtype, x.flat_values
    if default is None:
        default = {dtypes.string: "", dtypes.bool: False}.get(x.dtype, 0)
    if isinstance(shape, TensorShape):
        shape = shape.sizes
    if shape is None and x.shape.rank is not None:
        shape = [None] * x.shape.rank
    if isinstance(shape, (list, tuple)):
        if x.shape.rank not in (None, len(shape)):
            raise ValueError(f"shape must have {x.shape.rank} sizes, got {shape}.")
        known = [None, *[rows.uniform for rows in partitions_of(x)], *[None] * len(shape)]
        sizes = [own if size is None else size for size, own in zip(shape, known, strict=False)]
        shape = raw.Pack([as_index(-1 if size is None else size, dtype) for size in sizes])
    return raw.RaggedTensorToTensor(
        as_index(-1 if shape is None else shape, dtype),
        flat,
        convert_to_tensor(default, x.dtype, name="default_value"),
        x.nested_row_splits,
        row_partition_types=["ROW_SPLITS"] * x.ragged_rank,
    )
