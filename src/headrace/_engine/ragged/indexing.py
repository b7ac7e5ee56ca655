"""Picking from ragged tensors: `x[key]`, gathers and masks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.conversions import deepened, merge_dims, splits_dtype
from headrace._engine.ragged.partition import Partition, as_index, checked, count_to
from headrace._engine.ragged.shapes import with_axis
from headrace._engine.ragged.tensor import (
    RaggedTensor,
    as_ragged_or_tensor,
    partitioned,
    partitions_of,
    positive_axis,
    row_count,
)

Dense = Callable[..., Any]
_EVERYTHING = slice(None)


def _ranges(x: RaggedTensor, starts: Any, limits: Any, step: Any, uniform: Any) -> RaggedTensor:
    """One row for each range of `x.values`."""
    splits, places = raw.RaggedRange(starts, limits, step, Tsplits=x.row_splits.dtype)
    return RaggedTensor(take_rows(x.values, places), Partition(splits, uniform))


def take_rows(x: Any, rows: Tensor) -> Any:
    """The rows of a ragged or dense tensor at a vector of indices."""
    if not isinstance(x, RaggedTensor):
        return raw.GatherV2(x, rows, 0)
    starts, limits = (raw.GatherV2(ends, rows, 0) for ends in (x.row_starts(), x.row_limits()))
    return _ranges(x, starts, limits, 1, x.uniform_row_length)


def row_range(x: Any, start: Any, limit: Any) -> Any:
    """`x[start:limit]`, for bounds that are in range and in order."""
    if not isinstance(x, RaggedTensor):
        return x[start:limit]
    splits = x.row_splits[start : limit + 1]
    values = row_range(x.values, splits[0], splits[-1])
    return RaggedTensor(values, Partition(splits - splits[0], x.uniform_row_length))


def _row(x: RaggedTensor, row: Any) -> Any:
    if isinstance(row, (list, tuple, float)) or getattr(row, "shape", None) not in (None, ()):
        raise TypeError(f"A ragged tensor is indexed by scalars and slices, got {row!r}.")
    row, count = x._partition.index(row), x.shape[0]
    known = static_int(row)
    if known is not None and count is not None and not -count <= known < count:
        raise IndexError(f"Row key {known} out of bounds for {count} rows.")
    return row_range(x.values, x.row_starts()[row], x.row_limits()[row])


def _bounds(key: slice, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What `key.indices(length)` gives, for each of `lengths`."""
    step = as_index(1 if key.step is None else key.step, lengths.dtype)
    back = as_index(step < 0, lengths.dtype)
    low, high = raw.ZerosLike(lengths) - back, lengths - back

    def bound(given: Any, forward: Tensor, backward: Tensor) -> Tensor:
        if given is None:
            return raw.SelectV2(step < 0, backward, forward)
        given = as_index(given, lengths.dtype)
        place = raw.SelectV2(given < 0, given + lengths, given)
        return raw.Minimum(raw.Maximum(place, low), high)

    return bound(key.start, low, high), bound(key.stop, high, low), step


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and all(x is None for x in (key.start, key.stop, key.step))


def _within_rows(x: Any, keys: list[Any]) -> Any:
    """`x[:, *keys]`."""
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[(_EVERYTHING, *keys)]
    key, rest, rows = keys[0], keys[1:], x._partition
    if key is None:
        return with_axis(_within_rows(x, rest), 1)
    if not isinstance(key, slice):
        if rows.uniform is None:
            raise ValueError("Cannot index into an inner ragged dimension. Use a slice.")
        column = count_to(rows.uniform)[key]
        return _within_rows(take_rows(x.values, rows.starts() + column), rest)
    if not _is_everything(key):
        first, last, step = _bounds(key, rows.lengths())
        uniform = None
        if rows.uniform is not None:
            uniform = raw.Size(count_to(rows.uniform)[key], out_type=rows.dtype)
        x = _ranges(x, rows.starts() + first, rows.starts() + last, step, uniform)
    return x.with_values(_within_rows(x.values, rest))


def index(x: Any, keys: list[Any]) -> Any:
    """`x[*keys]`."""
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[tuple(keys)]
    gaps = [place for place, key in enumerate(keys) if key is Ellipsis]
    used = sum(key is not None and key is not Ellipsis for key in keys)
    rank = x.shape.rank
    if rank is not None and used > rank:
        raise IndexError(f"Too many indices for a RaggedTensor of rank {rank}.")
    if gaps:
        if rank is None or len(gaps) > 1:
            raise ValueError("An index may have one ellipsis, and only if the rank is known.")
        keys = [*keys[: gaps[0]], *[_EVERYTHING] * (rank - used), *keys[gaps[0] + 1 :]]
    key, rest = keys[0], keys[1:]
    if key is None:
        return with_axis(index(x, rest), 0)
    if not isinstance(key, slice):
        return index(_row(x, key), rest)
    return _within_rows(x if _is_everything(key) else take_rows(x, count_to(x.nrows())[key]), rest)


def _flattened(x: Any, dtype: dtypes.DType, keep: int = 0) -> tuple[list[Partition], Tensor]:
    """Partitions for all axes of `x` but the last `keep`, and the values that they cut."""
    if x.shape.rank is None:
        raise ValueError("To pick from or by a ragged tensor, the indices need a known rank.")
    x = deepened(x, x.shape.rank - 1 - keep, dtype)
    return partitions_of(x), getattr(x, "flat_values", x)


def _take(x: Any, indices: Any) -> Any:
    """`gather` along the first axis."""
    if not isinstance(x, RaggedTensor):
        if isinstance(indices, RaggedTensor):
            return indices.with_flat_values(raw.GatherV2(x, indices.flat_values, 0))
        return raw.GatherV2(x, indices, 0)
    if indices.shape.rank == 0:
        return take_rows(x, indices[None]).values
    partitions, flat = _flattened(indices, x.row_splits.dtype)
    return partitioned(take_rows(x, flat), partitions)


def _places(x: RaggedTensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Where `x[rows[i], columns[i]]` is in `x.values`."""
    columns = x._partition.index(columns)
    inside = (columns >= 0) & (columns < raw.GatherV2(x.row_lengths(), rows, 0))
    places = raw.GatherV2(x.row_starts(), rows, 0) + columns
    return checked(places, inside, "An index is out of range for its row of the ragged tensor.")


def _batch_rows(partitions: list[Partition], flat: Tensor, dtype: dtypes.DType) -> Tensor:
    """The outermost row that each of the flat values belongs to."""
    rows = count_to(row_count(flat, dtype))
    for level in reversed(partitions):
        rows = raw.GatherV2(level.row_ids(), rows, 0)
    return rows


def _without_batch_axes(x: Any, indices: Any, count: int) -> tuple[list[Partition], Any, Any]:
    """Merge the first `count` axes of both, which must agree, and return their partitions."""
    dtype, partitions = splits_dtype([x, indices]), []
    message = "The batch shape of the indices does not match that of params."
    same = raw.Equal(row_count(x, dtype), row_count(indices, dtype))
    if isinstance(indices, RaggedTensor):
        indices = indices.with_flat_values(checked(indices.flat_values, same, message))
    else:
        indices = checked(indices, same, message)
    for _ in range(count - 1):
        x, indices = deepened(x, 1, dtype), deepened(indices, 1, dtype)
        partitions.append(indices._partition.matched(x._partition, message))
        x, indices = x.values, indices.values
    return partitions, deepened(x, 1, dtype), indices


def _gather_in_rows(x: RaggedTensor, indices: Any, axis: int) -> Any:
    """`gather` with one batch axis."""
    dtype = x.row_splits.dtype
    if axis > 1:
        return x.with_values(_gather(x.values, _take(indices, x.value_rowids()), axis - 1, 1))
    partitions, flat = _flattened(indices, dtype)
    places = _places(x, _batch_rows(partitions, flat, dtype), flat)
    if not isinstance(indices, RaggedTensor) and not isinstance(x.values, RaggedTensor):
        return raw.GatherV2(x.values, raw.Reshape(places, raw.Shape(indices)), 0)
    return partitioned(take_rows(x.values, places), partitions)


def _gather(x: Any, indices: Any, axis: int, batch_dims: int) -> Any:
    if not isinstance(x, RaggedTensor) and not isinstance(indices, RaggedTensor):
        return raw.GatherV2(x, indices, axis, batch_dims=batch_dims)
    dtype = splits_dtype([x, indices])
    if batch_dims:
        partitions, x, indices = _without_batch_axes(x, indices, batch_dims)
        return partitioned(_gather_in_rows(x, indices, axis - batch_dims + 1), partitions)
    if axis == 0:
        return _take(x, indices)
    x = deepened(x, 1, dtype)
    if axis > 1:
        return x.with_values(_gather(x.values, indices, axis - 1, 0))
    copies = take_rows(with_axis(indices, 0), raw.Fill([x.nrows()], 0))
    return _gather_in_rows(x, copies, 1)


def gather(
    dense: Dense, x: Any, indices: Any, validate: Any, axis: Any, batch_dims: int, name: Any
) -> Any:
    """`tf.gather`."""
    indices = as_ragged_or_tensor(indices)
    if batch_dims < 0:
        batch_dims += indices.shape.rank
    if (
        not hasattr(x, "ragged_rank")
        and not batch_dims
        and not isinstance(axis, Tensor)
        and not axis
    ):
        return indices.with_flat_values(dense(x, indices.flat_values, name=name))
    x = as_ragged_or_tensor(x)
    axis = positive_axis(batch_dims if axis is None else axis, x.shape.rank)
    if axis < batch_dims:
        raise ValueError(f"axis ({axis}) must not be less than batch_dims ({batch_dims}).")
    return _gather(x, indices, axis, batch_dims)


def gather_nd(dense: Dense, x: Any, indices: Any, batch_dims: int, *rest: Any) -> Any:
    """`tf.gather_nd`."""
    if not isinstance(batch_dims, int) or batch_dims:
        raise ValueError("batch_dims other than 0 is not supported for ragged tensors.")
    x, indices = as_ragged_or_tensor(x), as_ragged_or_tensor(indices)
    if not isinstance(x, RaggedTensor):
        return indices.with_flat_values(dense(x, indices.flat_values, 0, *rest))
    if indices.shape.rank == 1:
        return index(gather_nd(dense, x, indices[None], 0, *rest), [0])
    partitions, flat = _flattened(indices, x.row_splits.dtype, keep=1)
    depth = indices.shape[-1]
    if not depth:
        raise ValueError("The last axis of the indices must have a known size above 0.")
    rows = x._partition.index(flat[:, 0])
    for column in range(1, depth):
        x = deepened(x, 1, rows.dtype)
        rows, x = _places(x, rows, flat[:, column]), x.values
    return partitioned(take_rows(x, rows), partitions)


def masked(x: Any, mask: Any) -> Any:
    """The elements of `x` where `mask` is true, each left in its row."""
    if mask.shape.rank in (None, 0):
        raise ValueError(f"The mask needs a known rank of at least 1, got shape {mask.shape}.")
    if mask.dtype is not dtypes.bool:
        raise TypeError(f"The mask must have dtype bool, got {mask.dtype.name}.")
    dtype = splits_dtype([x, mask])
    message = "The mask does not have the shape of the data."
    if mask.shape.rank == 1:
        same = raw.Equal(row_count(x, dtype), row_count(mask, dtype))
        return take_rows(x, checked(raw.Where(mask)[:, 0], same, message))
    x, mask = deepened(x, 1, dtype), deepened(mask, 1, dtype)
    rows = x._partition.matched(mask._partition, message)
    if mask.shape.rank == 2:
        kept = Partition.of_lengths(rows.index(mask.values))
        rows = Partition(raw.GatherV2(kept.splits, rows.splits, 0))
    return RaggedTensor(masked(x.values, mask.values), rows)


def stacked_partitions(x: Any, ids: Any, count: Any) -> RaggedTensor:
    """Row `i` holds the slices of `x` whose id is `i`."""
    rank = ids.shape.rank
    if rank is None:
        raise ValueError("The partitions must have a known rank.")
    if rank == 0:
        x, ids = with_axis(x, 0), ids[None]
    if rank > 1:
        _, x, ids = _without_batch_axes(x, ids, rank - 1)
        ids = deepened(ids, 1, x.row_splits.dtype)
        x, ids = x.values, merge_dims(ids, 0, 1)
    dtype = splits_dtype([x]) if isinstance(x, RaggedTensor) else ids.dtype
    ids, count = as_index(ids, dtype), as_index(count, dtype)
    ids = checked(ids, (ids >= 0) & (ids < count), "partitions must be in [0, num_partitions).")
    same = raw.Equal(row_count(x, dtype), row_count(ids, dtype))
    ids = checked(ids, same, "The shape of data must start with that of partitions.")
    order = raw.TopKV2(-ids, raw.Size(ids))[1]  # Equal ids keep their order.
    return RaggedTensor(take_rows(x, order), Partition.of_row_ids(ids, count))


def dynamic_partition(dense: Dense, x: Any, ids: Any, count: int, name: Any) -> list[Any]:
    """`tf.dynamic_partition`."""
    return list(stacked_partitions(as_ragged_or_tensor(x), as_ragged_or_tensor(ids), count))
