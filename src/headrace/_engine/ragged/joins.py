"""Rules that join, split, repeat and reverse ragged tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.conversions import converted, deepened, splits_dtype
from headrace._engine.ragged.indexing import index, row_range, take_rows
from headrace._engine.ragged.partition import Partition, as_index, checked, count_to
from headrace._engine.ragged.shapes import with_axis
from headrace._engine.ragged.tensor import RaggedTensor, as_ragged_or_tensor, positive_axis

Dense = Callable[..., Any]


def _joined(parts: list[Any], axis: int) -> Any:
    """Join tensors that have one ragged rank."""
    first = parts[0]
    if not isinstance(first, RaggedTensor):
        return raw.ConcatV2(parts, axis)
    levels, values = [x._partition for x in parts], [x.values for x in parts]
    if axis > 1:
        message = "Input tensors have incompatible shapes: their rows differ in length."
        rows = functools.reduce(lambda a, b: a.matched(b, message), levels)
        return RaggedTensor(_joined(values, axis - 1), rows)
    lengths, known = [rows.lengths() for rows in levels], {rows.static_length for rows in levels}
    if axis == 0:
        uniform = first.uniform_row_length if len(known) == 1 and None not in known else None
        rows = Partition.of_lengths(raw.ConcatV2(lengths, 0), uniform)
        return RaggedTensor(_joined(values, 0), rows)
    count = first.nrows()
    first.shape[:1].assert_is_compatible_with(parts[-1].shape[:1])
    same = raw.Equal(raw.Pack([x.nrows() for x in parts]), count)
    count = checked(count, same, "Input tensors have incompatible numbers of rows.")
    order = count_to(count)[:, None] + count_to(as_index(len(parts), count.dtype)) * count
    woven = take_rows(_joined(parts, 0), raw.Reshape(order, [-1]))
    uniform = None if None in known else functools.reduce(operator.add, [r.uniform for r in levels])
    return RaggedTensor(woven.values, Partition(woven.row_splits[:: len(parts)], uniform))


def _common_rank(parts: Sequence[Any]) -> int | None:
    if not parts:
        raise ValueError("There must be at least one tensor to join.")
    ranks = {x.shape.rank for x in parts} - {None}
    if len(ranks) > 1:
        raise ValueError(f"The tensors must have one rank, got {[x.shape for x in parts]}.")
    return ranks.pop() if ranks else None


def _aligned(parts: Sequence[Any], least: int) -> list[Any]:
    depth = max(least, *[getattr(x, "ragged_rank", 0) for x in parts])
    return [deepened(x, depth, splits_dtype(parts)) for x in parts]


def concat(dense: Dense, values: Any, axis: Any, name: Any) -> Any:
    """`tf.concat`."""
    with op_scope(name, "RaggedConcat"):
        parts = converted(values if isinstance(values, (list, tuple)) else [values])
        axis = positive_axis(axis, _common_rank(parts))
        return parts[0] if len(parts) == 1 else _joined(_aligned(parts, 1), axis)


def stack(dense: Dense | None, values: Any, axis: Any, name: Any) -> Any:
    """`tf.stack` and `tf.ragged.stack`."""
    with op_scope(name, "RaggedConcat"):
        parts = converted(values if isinstance(values, (list, tuple)) else [values])
        rank = _common_rank(parts)
        axis = positive_axis(axis, None if rank is None else rank + 1)
        is_dense = not any(isinstance(x, RaggedTensor) for x in parts)
        if rank == 0 or (is_dense and rank is not None and axis >= max(rank - 1, 1)):
            return raw.Pack(parts, axis=axis)
        if rank == 1:  # TensorFlow gives int32 splits here.
            lengths = raw.Pack([raw.Size(x) for x in parts])
            values = raw.ConcatV2(parts, 0) if len(parts) > 1 else parts[0]
            return RaggedTensor(values, Partition.of_lengths(lengths))
        parts = [with_axis(x, axis) for x in _aligned(parts, 1)]
        result = _joined(parts, axis) if len(parts) > 1 else parts[0]
        return RaggedTensor(result.values, Partition(result.row_splits)) if axis <= 1 else result


def _tiled(x: Any, multiples: Tensor) -> Any:
    """Repeat along all axes but the first. `multiples[0]` is ignored."""
    if not isinstance(x, RaggedTensor):
        return raw.Tile(x, raw.ConcatV2([[1], multiples[1:]], 0))
    rows = x._partition
    times = rows.index(multiples[1])
    x = x.with_values(_tiled(x.values, multiples[1:]))
    copies = raw.Tile(count_to(rows.count())[:, None], raw.Pack([1, times]))
    values = take_rows(x, raw.Reshape(copies, [-1])).values
    uniform = None if rows.uniform is None else rows.uniform * times
    return RaggedTensor(values, Partition(rows.splits * times, uniform))


def tile(dense: Dense, x: Any, multiples: Any, name: Any) -> Any:
    """`tf.tile`."""
    with op_scope(name, "RaggedTile"):
        x, multiples = as_ragged_or_tensor(x), convert_to_tensor(multiples)
        multiples.shape.assert_is_compatible_with([x.shape.rank])
        return take_rows(_tiled(x, multiples), raw.Tile(count_to(x.nrows()), multiples[:1]))


def reverse(dense: Dense, x: Any, axes: Any, name: Any) -> Any:
    """`tf.reverse`."""
    x, known = as_ragged_or_tensor(x), static_value(convert_to_tensor(axes))
    if known is None or known.ndim != 1:
        raise TypeError("To reverse a ragged tensor, `axis` must be a constant list of ints.")
    chosen = {positive_axis(axis, x.shape.rank) for axis in known}
    steps = [-1 if axis in chosen else None for axis in range(max(chosen, default=0) + 1)]
    return index(x, [slice(None, None, step) for step in steps])


def split(dense: Dense, x: Any, parts: Any, axis: Any, num: Any, name: Any) -> list[Any]:
    """`tf.split`."""
    x = as_ragged_or_tensor(x)
    if not isinstance(x, RaggedTensor):
        return dense(x, parts, axis, num, name)
    axis = positive_axis(axis, x.shape.rank)
    if axis > 1:
        return [x.with_values(part) for part in split(dense, x.values, parts, axis - 1, num, name)]
    size = x.uniform_row_length if axis else x.nrows()
    if size is None:
        raise ValueError("Cannot split a ragged dimension.")
    if not isinstance(parts, (int, np.integer)):
        parts = convert_to_tensor(parts)
    sizes = [raw.Size(part, out_type=size.dtype) for part in dense(count_to(size), parts, 0, num)]
    ends = Partition.of_lengths(raw.Pack(sizes)).splits
    bounds = [(ends[i], ends[i + 1]) for i in range(len(sizes))]
    return [x[:, a:b] if axis else row_range(x, a, b) for a, b in bounds]
