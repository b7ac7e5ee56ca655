"""Functions of single elements, and the broadcasting of ragged tensors.

A rule gets the dense function, and then the arguments of the call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes, errors
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.conversions import converted, deepened, splits_dtype
from headrace._engine.ragged.indexing import take_rows
from headrace._engine.ragged.joins import concat
from headrace._engine.ragged.partition import Partition, as_index, checked, count_to
from headrace._engine.ragged.shapes import with_leading_axis
from headrace._engine.ragged.tensor import (
    RaggedTensor,
    as_ragged_or_tensor,
    is_ragged,
    partitioned,
    partitions_of,
    row_count,
)

Dense = Callable[..., Any]
_MISMATCH = "Unable to broadcast: the lengths of the rows differ."


def _rank(x: Any) -> int:
    if x.shape.rank is None:
        raise ValueError("Unable to broadcast a ragged tensor with one of unknown rank.")
    return x.shape.rank


def _joint_rows(levels: list[Partition], picks: list[Any], count: Tensor) -> Partition:
    """The result's rows along one axis. `picks[i]` is the row of operand `i` for each, or None."""
    ragged = [pair for pair in zip(levels, picks, strict=True) if pair[0].uniform is None]
    lengths: list[Any] = [rows.uniform for rows in levels if rows.static_length != 1]
    lengths = [length for length in lengths if length is not None]
    if ragged:
        found = [
            rows if pick is None else Partition.of_lengths(raw.GatherV2(rows.lengths(), pick, 0))
            for rows, pick in ragged
        ]
        joint = functools.reduce(lambda a, b: a.matched(b, _MISMATCH), found)
    else:
        longest = lengths[0] if lengths else as_index(1, count.dtype)
        for length in lengths[1:]:
            longest = raw.SelectV2(raw.Equal(longest, 1), length, longest)
        joint = Partition.of_uniform(longest, count)
    for length in lengths if ragged or len(lengths) > 1 else ():
        fits = raw.Equal(joint.lengths(), length) | raw.Equal(length, 1)
        joint = Partition(checked(joint.splits, fits, _MISMATCH), joint.uniform)
    return joint


def _next_pick(own: Partition, pick: Tensor | None, joint: Partition) -> Tensor | None:
    """The operand's value for each value of the result, or None if they are the same."""
    if pick is None and (own.uniform is None or own.uniform is joint.uniform):
        return None
    if pick is None and own.static_length is not None and own.static_length == joint.static_length:
        return None
    starts = own.starts() if pick is None else raw.GatherV2(own.starts(), pick, 0)
    places = raw.GatherV2(starts, joint.row_ids(), 0)
    if own.uniform is None:
        return places + joint.offsets()
    if static_int(own.uniform) == 1:
        return places
    return places + joint.offsets() * own.index(raw.NotEqual(own.uniform, 1))


def broadcast(operands: Sequence[Any]) -> tuple[list[Partition], list[Tensor]]:
    """The partitions of the result, and dense values that broadcast to its flat values."""
    ragged = [x for x in operands if isinstance(x, RaggedTensor)]
    if len(ragged) == 1 and all(x is ragged[0] or x.shape.rank == 0 for x in operands):
        return partitions_of(ragged[0]), [getattr(x, "flat_values", x) for x in operands]
    rank, dtype = max(map(_rank, operands)), splits_dtype(operands)
    depth = max(x.ragged_rank + rank - _rank(x) for x in ragged)
    # An operand that only spans inner axes broadcasts against the flat values as it is.
    spanning = {i: x for i, x in enumerate(operands) if _rank(x) >= rank - depth}
    for i, x in spanning.items():
        for _ in range(rank - _rank(x) + 1):  # One more, so that the first axis is a partition too.
            x = with_leading_axis(x)
        spanning[i] = deepened(x, depth + 1, dtype)
    picks: list[Any] = [None] * len(spanning)
    partitions: list[Partition] = []
    for levels in zip(*map(partitions_of, spanning.values()), strict=True):
        count = partitions[-1].splits[-1] if partitions else as_index(1, dtype)
        partitions.append(_joint_rows(list(levels), picks, count))
        picks = [_next_pick(*pair, partitions[-1]) for pair in zip(levels, picks, strict=True)]
    flat = list(operands)
    for (i, x), pick in zip(spanning.items(), picks, strict=True):
        flat[i] = x.flat_values if pick is None else raw.GatherV2(x.flat_values, pick, 0)
    return partitions[1:], flat


def unary(dense: Dense, x: Any, *rest: Any, **options: Any) -> Any:
    """Apply the function to the flat values of its first argument."""
    if not is_ragged(x):
        return dense(x, *rest, **options)
    x = as_ragged_or_tensor(x)
    return x.with_flat_values(dense(x.flat_values, *rest, **options))


def _broadcasting(dense: Dense, operands: list[Any], *rest: Any, **options: Any) -> Any:
    if not any(map(is_ragged, operands)):
        return dense(*operands, *rest, **options)
    partitions, flat = broadcast(operands)
    result = dense(*flat, *rest, **options)
    return partitioned(result, partitions) if isinstance(result, Tensor) else result


def binary(dense: Dense, x: Any, y: Any, *rest: Any, **options: Any) -> Any:
    """Apply the function to its first two arguments, broadcast against each other."""
    return _broadcasting(dense, converted([x, y]), *rest, **options)


def of_list(dense: Dense, inputs: Any, *rest: Any) -> Any:
    """The same for a list of arguments."""
    return _broadcasting(lambda *flat: dense(list(flat), *rest), converted(list(inputs)))


def compare(x: RaggedTensor, y: Any, equal: bool) -> Any:
    """`x == y` or `x != y`. Shapes that do not broadcast give a plain bool."""
    try:
        return binary(raw.Equal if equal else raw.NotEqual, x, y)
    except (errors.InvalidArgumentError, ValueError):
        return not equal


def where(dense: Dense, condition: Any, x: Any, y: Any, name: Any) -> Any:
    """`tf.where`."""
    if (x is None) != (y is None):
        raise ValueError("x and y must both be given, or both be None.")
    condition = as_ragged_or_tensor(condition)
    if x is not None:
        return _broadcasting(dense, [condition, *converted([x, y])], name)
    places = dense(condition.flat_values)
    for rows in reversed(partitions_of(condition)):
        own = [raw.GatherV2(part, places[:, 0], 0) for part in (rows.row_ids(), rows.offsets())]
        places = raw.ConcatV2([as_index(raw.Pack(own, axis=1), places.dtype), places[:, 1:]], 1)
    return places


def where_rows(dense: Dense, condition: Any, x: Any, y: Any, name: Any) -> Any:
    """`tf.compat.v1.where`, in which a vector of conditions picks whole rows."""
    condition = as_ragged_or_tensor(condition)
    if x is None or y is None:
        return where(dense, condition, x, y, name)
    if condition.shape.rank != 1:
        return where(lambda *parts: raw.SelectV2(*parts[:3]), condition, x, y, name)
    count = row_count(condition, dtypes.int64)
    rows = count_to(count) + count * as_index(~condition, count.dtype)
    return take_rows(concat(dense, [x, y], 0, name), rows)


def dropout(dense: Dense, x: Any, *rest: Any) -> Any:
    """The forms of `tf.nn.dropout`, whose noise has the shape of the flat values."""
    names = dense.__code__.co_varnames[1 : len(rest) + 1]
    if rest[names.index("noise_shape")] is not None:
        raise ValueError("noise_shape is not supported for a RaggedTensor.")
    return unary(dense, x, *rest)


def one_hot(dense: Dense, x: Any, depth: Any, on: Any, off: Any, axis: Any, *rest: Any) -> Any:
    """`tf.one_hot`."""
    if axis is not None and axis >= 0:
        if axis <= x.ragged_rank:
            raise ValueError(f"axis ({axis}) must be greater than indices.ragged_rank.")
        axis -= x.ragged_rank
    return unary(dense, x, depth, on, off, axis, *rest)
