"""The functions that are only for ragged tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace import sparse
from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorValue, as_sparse
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged import indexing, joins
from headrace._engine.ragged.conversions import deepened
from headrace._engine.ragged.partition import Partition, as_index, index_vector
from headrace._engine.ragged.tensor import (
    RaggedTensor,
    as_ragged_or_tensor,
    is_ragged,
    partitioned,
    partitions_of,
)

__all__ = [
    "boolean_mask", "cross", "cross_hashed", "map_flat_values", "range",
    "row_splits_to_segment_ids", "segment_ids_to_row_splits", "stack", "stack_dynamic_partitions",
]  # fmt: skip

_RANGE_TYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `op` with the flat values of its ragged arguments, and give the result their rows."""
    ragged = []

    def flattened(leaf: Any) -> Any:
        if not is_ragged(leaf):
            return leaf
        ragged.append(as_ragged_or_tensor(leaf))
        return ragged[-1].flat_values

    flat_args, flat_kwargs = nest.map_structure(flattened, (args, kwargs))
    if not ragged:
        return op(*args, **kwargs)
    if len({x.ragged_rank for x in ragged}) > 1:
        raise ValueError("All ragged inputs must have the same ragged_rank.")
    if len({x.flat_values.shape[0] for x in ragged} - {None}) > 1:
        raise ValueError("All ragged inputs must have the same number of flat values.")
    message = "All ragged inputs must have the same row splits."
    partitions = [
        functools.reduce(lambda a, b: a.matched(b, message), level)
        for level in zip(*map(partitions_of, ragged), strict=True)
    ]
    rows = partitioned(ragged[0].flat_values, partitions)
    return rows.with_flat_values(op(*flat_args, **flat_kwargs))


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """The elements where `mask` is true. Unlike `tf.boolean_mask`, each stays in its row."""
    with op_scope(name, "RaggedMask"):
        return indexing.masked(as_ragged_or_tensor(data), as_ragged_or_tensor(mask, dtypes.bool))


def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    """Row `i` is `tf.range(starts[i], limits[i], deltas[i])`. A scalar serves all rows."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    with op_scope(name, "RaggedRange") as scope:
        bounds = [convert_to_tensor(bound, dtype) for bound in given]
        if dtype is None:
            widest = max((bound.dtype for bound in bounds), key=_RANGE_TYPES.index)
            bounds = [as_index(bound, widest) for bound in bounds]
        splits, values = raw.RaggedRange(*bounds, Tsplits=row_splits_dtype, name=scope)
        return RaggedTensor(values, Partition(splits))


def row_splits_to_segment_ids(splits: Any, name: Any = None, out_type: Any = None) -> Tensor:
    """The row of each value."""
    with op_scope(name, "RaggedSplitsToSegmentIds"):
        splits = index_vector(splits, "splits")
        if splits.shape[0] == 0:
            raise ValueError("Invalid row_splits: [].")
        return as_index(Partition(splits).row_ids(), dtypes.as_dtype(out_type or splits.dtype))


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """The row splits of values with these sorted row numbers."""
    with op_scope(name, "SegmentIdsToRaggedSplits"):
        ids = index_vector(segment_ids, "segment_ids")
        needed = raw.Maximum(raw.Max(ids, 0), -1) + 1
        count = needed if num_segments is None else as_index(num_segments, ids.dtype)
        splits = Partition.of_row_ids(raw.SelectV2(ids < count, ids, -1), count).splits
        return as_index(splits, dtypes.as_dtype(out_type or splits.dtype))


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> RaggedTensor:
    """Row `i` holds the slices of `data` whose entry in `partitions` is `i`."""
    with op_scope(name, "RaggedStackDynamicPartitions"):
        ids = as_ragged_or_tensor(partitions)
        return indexing.stacked_partitions(as_ragged_or_tensor(data), ids, num_partitions)


def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Join tensors of one rank along a new axis. Their sizes may differ."""
    return joins.stack(None, values, axis, name)


def _columns(inputs: Any) -> list[SparseTensor]:
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"inputs must be a list, got {inputs!r}.")
    kinds = SparseTensor, SparseTensorValue
    return [
        as_sparse(x)
        if isinstance(x, kinds)
        else deepened(as_ragged_or_tensor(x), 1, dtypes.int64).to_sparse()
        for x in inputs
    ]


def cross(inputs: Any, name: str | None = None) -> RaggedTensor:
    """For each row, every combination of one value per input, joined as text."""
    with op_scope(name, "RaggedCross"):
        return RaggedTensor.from_sparse(sparse.cross(_columns(inputs)))


def cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> RaggedTensor:
    """For each row, a hash of every combination of one value per input, below `num_buckets`."""
    with op_scope(name, "RaggedCrossHashed"):
        crossed = sparse.cross_hashed(_columns(inputs), num_buckets or 0, hash_key)
        return RaggedTensor.from_sparse(crossed)
