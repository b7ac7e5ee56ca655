"""Looking up rows of a table, which may be split into shards, and combining them."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import rank_of, shape_of

__all__ = ["embedding_lookup", "embedding_lookup_sparse", "safe_embedding_lookup_sparse"]


def _rows(table: Any, ids: Tensor, name: str | None = None) -> Tensor:
    if hasattr(table, "sparse_read"):
        return table.sparse_read(ids, name=name)
    return raw.GatherV2(table, ids, 0, name=name)


def _row_count(table: Any) -> Any:
    known = table.shape.as_list()[0] if hasattr(table, "sparse_read") and table.shape else None
    return shape_of(convert_to_tensor(table))[0] if known is None else known


def _sharded_rows(shards: Any, ids: Tensor, strategy: str) -> Tensor:
    flat, count = raw.Reshape(ids, [-1]), len(shards)
    if strategy == "mod":
        owners, rows = flat % count, flat // count
    elif strategy == "div":
        # Shards hold stretches of ids. The first `longer` of them have one more than the others.
        total = cast(convert_to_tensor(sum(map(_row_count, shards))), flat.dtype)
        size, longer = total // count, total % count
        owners = raw.Maximum(flat // (size + 1), (flat - longer) // raw.Maximum(size, 1))
        rows = flat - owners * size - raw.Minimum(owners, longer)
    else:
        raise ValueError(f"partition_strategy must be 'mod' or 'div', got {strategy!r}.")
    wanted, places = (
        raw.DynamicPartition(values, cast(owners, dtypes.int32), num_partitions=count)
        for values in (rows, raw.Range(0, raw.Size(flat), 1))
    )
    found = raw.DynamicStitch(places, list(map(_rows, shards, wanted)))
    result = raw.Reshape(found, raw.ConcatV2([shape_of(ids), shape_of(found)[1:]], 0))
    result.set_shape(ids.shape + found.shape[1:])
    return result


def lookup(params: Any, ids: Any, strategy: str, max_norm: Any, name: str | None = None) -> Any:
    """`embedding_lookup` with either way of assigning ids to shards."""
    if hasattr(ids, "with_flat_values"):
        return ids.with_flat_values(lookup(params, ids.flat_values, strategy, max_norm, name))
    shards = params if isinstance(params, (list, tuple)) else [params]
    if params is None or not shards:
        raise ValueError("params must be a table, or a list of at least one shard.")
    with op_scope(name, "embedding_lookup") as scope:
        ids = convert_to_tensor(ids, name="ids")
        sharded = len(shards) > 1
        rows = _sharded_rows(shards, ids, strategy) if sharded else _rows(shards[0], ids, scope)
        if max_norm is not None:
            squares = raw.Sum(
                rows * rows, raw.Range(rank_of(ids), rank_of(rows), 1), keep_dims=True
            )
            limit = convert_to_tensor(max_norm, rows.dtype)
            rows = rows * raw.DivNoNan(limit, raw.Sqrt(raw.Maximum(squares, limit * limit)))
        # TensorFlow 1 programs fetch the result under this node's name.
        return rows if scope is None else raw.Identity(rows)


def embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Any:
    """The rows of `params` at `ids`, shortened to `max_norm` if they are longer.

    A list of tables stands for their concatenation.
    """
    return lookup(params, ids, "div", max_norm, name)


def _entries(ids: Any, weights: Any) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
    """The ids and weights as vectors, the number of the bag of each, and the shape of the bags."""
    if hasattr(ids, "value_rowids"):
        shape = raw.Reshape(ids.nrows(), [1])
        bags = ids.value_rowids()
    elif isinstance(ids, SparseTensor):
        shape = ids.dense_shape[:-1]
        steps = raw.Cumprod(shape, 0, exclusive=True, reverse=True)
        bags = raw.Sum(ids.indices[:, :-1] * steps, 1)
    else:
        raise TypeError(f"The ids must be a SparseTensor or a RaggedTensor, got {type(ids)}.")
    if weights is None:
        return ids.values, None, bags, shape
    if type(weights) is not type(ids):
        raise TypeError(f"The weights must be a {type(ids).__name__} too, got {type(weights)}.")
    ids.values.shape.assert_is_compatible_with(weights.values.shape)
    return ids.values, weights.values, bags, shape


def _per_row(vector: Tensor, rows: Tensor) -> Tensor:
    """A vector with axes added so that it broadcasts against the rows."""
    return raw.Reshape(
        vector, raw.ConcatV2([shape_of(vector), raw.Fill([rank_of(rows) - 1], 1)], 0)
    )


def _combine(rows: Tensor, weights: Any, bags: Tensor, count: Any, combiner: str) -> Tensor:
    if combiner not in ("mean", "sqrtn", "sum"):
        raise ValueError(f"combiner must be 'mean', 'sqrtn' or 'sum', got {combiner!r}.")
    dtype = rows.dtype
    rows = cast(rows, dtypes.float32) if dtype.is_floating and dtype.size == 2 else rows
    factors = _per_row(cast(raw.OnesLike(bags) if weights is None else weights, rows.dtype), rows)
    sums = raw.UnsortedSegmentSum(rows if weights is None else rows * factors, bags, count)
    if combiner == "mean":
        sums = raw.DivNoNan(sums, raw.UnsortedSegmentSum(factors, bags, count))
    elif combiner == "sqrtn":
        sums = raw.DivNoNan(sums, raw.Sqrt(raw.UnsortedSegmentSum(factors * factors, bags, count)))
    result = cast(sums, dtype)
    result.set_shape([None] + rows.shape[1:])  # noqa: RUF005  (the rank may be unknown)
    return result


def sparse_lookup(
    params: Any, ids: Any, weights: Any, strategy: str, combiner: Any, max_norm: Any, name: Any
) -> Tensor:
    """`embedding_lookup_sparse` with either way of assigning ids to shards."""
    with op_scope(name, "embedding_lookup_sparse") as scope:
        values, weights, bags, _ = _entries(ids, weights)
        bags = ids.indices[:, 0] if isinstance(ids, SparseTensor) else bags
        count = raw.Maximum(raw.Max(bags, 0), -1) + 1
        rows = lookup(params, values, strategy, max_norm)
        return raw.Identity(_combine(rows, weights, bags, count, combiner or "mean"), name=scope)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """For each row of ids, the weighted 'mean', 'sum' or 'sqrtn' of their embeddings."""
    return sparse_lookup(params, sp_ids, sp_weights, "div", combiner, max_norm, name)


def safe_sparse_lookup(
    params: Any,
    ids: Any,
    weights: Any,
    strategy: str,
    combiner: Any,
    default_id: Any,
    max_norm: Any,
    name: Any,
) -> Tensor:
    """`safe_embedding_lookup_sparse` with either way of assigning ids to shards."""
    with op_scope(name, "embedding_lookup") as scope:
        values, weights, bags, shape = _entries(ids, weights)
        usable = values >= 0
        if weights is not None and combiner != "sum":
            usable &= weights > 0
        kept, count = raw.Reshape(raw.Where(usable), [-1]), raw.Prod(shape, 0)
        bags, weights = _rows(bags, kept), None if weights is None else _rows(weights, kept)
        rows = lookup(params, _rows(values, kept), strategy, max_norm)
        result = _combine(rows, weights, bags, count, combiner or "mean")
        if default_id is not None:
            empty = raw.Equal(raw.UnsortedSegmentSum(raw.OnesLike(bags), bags, count), 0)
            default = lookup(params, default_id, strategy, max_norm)
            result = raw.SelectV2(_per_row(empty, rows), default, result)
        sizes = raw.ConcatV2([cast(shape, dtypes.int32), shape_of(rows)[1:]], 0)
        result = raw.Reshape(result, sizes, name=scope)
        result.set_shape(ids.shape[:-1] + rows.shape[1:])
        return result


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` along the last axis, without negative ids and weights.

    A row that has no id left gets the embedding of `default_id`, or zeros.
    """
    given = embedding_weights, sparse_ids, sparse_weights
    return safe_sparse_lookup(*given, "div", combiner, default_id, max_norm, name)
