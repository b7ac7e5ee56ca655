"""Ops that join tensors and take them apart."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, unknown_shape
from headrace._engine.core.static import static_int, static_ints
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import (
    int_or_tensor,
    joined,
    known_axis,
    past_batch,
    prepended,
    sizes_of,
    with_size,
)
from headrace._engine.ops._numeric import cast, size_along
from headrace._engine.ops._rules import Batched, Gradients, int_vector, normalize_axis, shape_of


def _pieces(x: np.ndarray, axis: int, keys: Any) -> list[np.ndarray]:
    leading = (slice(None),) * normalize_axis(axis, x.ndim)
    return [x[(*leading, key, ...)] for key in keys]  # The ellipsis keeps a scalar an array.


pack = define_op("Pack", "values: N * T -> output: T", axis=0)
pack.moved_inputs = 1
pack.batching(lambda values, *, axis: pack([x.stacked for x in values], axis=past_batch(axis)))


@pack.kernel
def _pack_kernel(values: list[np.ndarray], *, axis: int) -> np.ndarray:
    if axis == 0 and values[0].dtype.kind != "O":
        return np.array(values)  # Several times faster for small tensors.
    return np.stack(values, axis)


@pack.shape
def _pack_shape(values: list[Tensor], *, axis: int) -> TensorShape:
    try:
        shape = functools.reduce(TensorShape.merge_with, [x.shape for x in values])
    except ValueError as error:
        raise ValueError(f"all values must have the same shape. {error}") from None
    if shape.rank is None:
        return UNKNOWN
    axis = normalize_axis(axis, shape.rank + 1)
    return shape[:axis] + TensorShape([len(values)]) + shape[axis:]


@pack.gradient
def _pack_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return unpack(upstream, num=len(call.inputs), axis=call.attrs["axis"])


unpack = define_op("Unpack", "value: T -> output: num * T", axis=0)
unpack.moved_inputs = 1
unpack.gradient(lambda call, *upstream: (pack(upstream, axis=call.attrs["axis"]),))
unpack.batching(lambda x, *, num, axis: unpack(x.value, num=num, axis=past_batch(axis)))


@unpack.kernel
def _unpack_kernel(x: np.ndarray, *, num: int, axis: int) -> list[np.ndarray]:
    if x.shape[axis] != num:
        raise ValueError  # The shape rule words it.
    return _pieces(x, axis, range(num))


@unpack.shape
def _unpack_shape(x: Tensor, *, num: int, axis: int) -> list[TensorShape]:
    if x.shape.rank is None:
        return [UNKNOWN] * num
    axis = normalize_axis(axis, x.shape.rank)
    if x.shape[axis] not in (None, num):
        raise ValueError(f"cannot unstack axis {axis} of the shape {x.shape} into {num} tensors.")
    return [x.shape[:axis] + x.shape[axis + 1 :]] * num


parallel_concat = define_op("ParallelConcat", "values: N * T -> output: T", shape=Attr("shape"))
parallel_concat.shape(lambda values, *, shape: shape)
parallel_concat.kernel(lambda values: np.concatenate(values))

concat = define_op("ConcatV2", "values: N * T, axis: Tidx -> output: T", Tidx=INDEX_TYPE)
concat.moved_inputs = 1
concat.kernel(lambda values, axis: np.concatenate(values, axis.item()))
concat.batching(lambda values, axis: concat([x.stacked for x in values], known_axis(axis)))


@concat.shape
def _concat_shape(values: list[Tensor], axis_input: Tensor) -> TensorShape:
    shapes = [x.shape for x in values]
    ranks = {shape.rank for shape in shapes} - {None}
    if len(ranks) > 1 or 0 in ranks:
        hint = " Use tf.stack to join scalars." * (0 in ranks)
        raise ValueError(f"cannot join the shapes {', '.join(map(str, shapes))}.{hint}")
    rank, axis = next(iter(ranks), None), static_int(axis_input)
    if rank is None or axis is None:
        return unknown_shape(rank)
    axis = normalize_axis(axis, rank)
    try:
        rest = functools.reduce(TensorShape.merge_with, [with_size(s, axis, None) for s in shapes])
    except ValueError:
        raise ValueError(
            f"cannot join the shapes {', '.join(map(str, shapes))} along axis {axis}: "
            "all their other sizes must be equal."
        ) from None
    lengths = [shape[axis] for shape in shapes]
    return with_size(rest, axis, None if None in lengths else sum(lengths))


def _split_like(upstream: Any, values: Any, axis_input: Tensor) -> list[Any]:
    axis = int_or_tensor(axis_input)
    lengths = [size_along(x, axis) for x in values]
    rank = values[0].shape.rank
    if not isinstance(upstream, IndexedSlices) or not isinstance(axis, int) or rank is None:
        return split_v(upstream, joined(lengths), axis, num_split=len(values))
    # Sparse rows stay sparse: optimizers treat the rows that they lack differently.
    rows, indices = upstream.values, upstream.indices
    if axis % rank:
        parts = zip(
            split_v(rows, joined(lengths), axis, num_split=len(values)), values, strict=True
        )
        return [IndexedSlices(part, indices, shape_of(x)) for part, x in parts]
    gradients = []
    for x, length in zip(values, lengths, strict=True):
        end = cast(joined([length]), indices.dtype)
        own = raw.Reshape(raw.Where((indices >= 0) & (indices < end)), [-1])
        part, places = (raw.GatherV2(each, own, 0) for each in (rows, indices))
        gradients.append(IndexedSlices(part, places, shape_of(x)))
        indices = indices - end
    return gradients


@concat.raw_gradient(slices=True)
def _concat_gradient(call: OpCall, upstream: Any) -> Gradients:
    return [*_split_like(upstream, call.inputs[:-1], call.inputs[-1]), None]


concat_v1 = define_op("Concat", "concat_dim: int32, values: N * T -> output: T")
concat_v1.moved_inputs = 2
concat_v1.shape(lambda axis, values: _concat_shape(values, axis))
concat_v1.kernel(lambda axis, values: np.concatenate(values, int(axis.item())))
concat_v1.gradient(lambda call, up: [None, *_split_like(up, call.inputs[1:], call.inputs[0])])
concat_v1.batching(lambda axis, values: concat([x.stacked for x in values], known_axis(axis)))

concat_offset = define_op(
    "ConcatOffset",
    "concat_dim: int32, shape: N * shape_type -> offset: N * shape_type",
    shape_type=INDEX_TYPE,
).no_gradient()
concat_offset.shape(lambda axis, shapes: [shape.shape for shape in shapes])


@concat_offset.kernel
def concat_offsets(axis: np.ndarray, shapes: list[np.ndarray]) -> list[np.ndarray]:
    """Where each of several shapes starts when they are joined along an axis."""
    table = np.stack(shapes)
    along = np.arange(table.shape[1]) == normalize_axis(axis.item(), table.shape[1])
    if (table != table[0])[:, ~along].any():
        raise ValueError(f"the shapes {table.tolist()} may differ only along axis {axis}.")
    return list((table.cumsum(0) - table) * along)


def _equal_lengths(total: int | None, count: int) -> list[Any]:
    if count < 1 or (total is not None and total % count):
        raise ValueError(f"cannot split an axis of size {total} evenly into {count} parts.")
    return [None if total is None else total // count] * count


def _filled_lengths(total: int | None, lengths: list[Any]) -> list[Any]:
    """The lengths of the parts, with a -1 worked out."""
    given = [length for length in lengths if length not in (None, -1)]
    if lengths.count(-1) > 1 or min(given, default=0) < 0:
        raise ValueError(f"the sizes {lengths} may have only one -1, and no other negative size.")
    rest = None if total is None or None in lengths else total - sum(given)
    if rest is not None and (rest < 0 or (rest and -1 not in lengths)):
        raise ValueError(f"the sizes {lengths} do not add up to {total}, the size of the axis.")
    return [rest if length == -1 else length for length in lengths]


def _split_array(x: np.ndarray, axis: int, lengths: list[int]) -> list[np.ndarray]:
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return _pieces(x, axis, itertools.starmap(slice, bounds))


def _split_shapes(x: Tensor, axis_input: Tensor, count: int, lengths: Any) -> list[TensorShape]:
    axis = static_int(axis_input)
    if axis is None or x.shape.rank is None:
        return [unknown_shape(x.shape.rank)] * count
    axis = normalize_axis(axis, x.shape.rank)
    return [with_size(x.shape, axis, length) for length in lengths(x.shape[axis])]


split = define_op("Split", "split_dim: int32, value: T -> output: num_split * T")
split.moved_inputs = 2
split.gradient(lambda call, *upstream: (None, _rejoined(upstream, call.inputs[0])))
split.batching(lambda axis, x, *, num_split: split(known_axis(axis), x.value, num_split=num_split))


def _rejoined(parts: Any, axis: Tensor) -> Tensor:
    return concat(parts, axis) if len(parts) > 1 else parts[0]


@split.shape
def _split_shape(axis: Tensor, x: Tensor, *, num_split: int) -> list[TensorShape]:
    return _split_shapes(x, axis, num_split, lambda total: _equal_lengths(total, num_split))


@split.kernel
def _split_kernel(axis: np.ndarray, x: np.ndarray, *, num_split: int) -> list[np.ndarray]:
    return _split_array(x, axis.item(), _equal_lengths(x.shape[axis.item()], num_split))


split_v = define_op(
    "SplitV",
    "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split * T",
    Tlen=Attr("type", dtypes.int64, dtypes.INDICES | {dtypes.int8}),
)
split_v.moved_inputs = 1
split_v.gradient(lambda call, *upstream: (_rejoined(upstream, call.inputs[2]), None, None))


@split_v.shape
def _split_v_shape(x: Tensor, sizes: Tensor, axis: Tensor, *, num_split: int) -> list[TensorShape]:
    sizes.shape.assert_is_compatible_with([num_split])
    lengths = static_ints(sizes) or [None] * num_split
    return _split_shapes(x, axis, num_split, lambda total: _filled_lengths(total, lengths))


@split_v.kernel
def _split_v_kernel(x: np.ndarray, sizes: np.ndarray, axis: np.ndarray) -> list[np.ndarray]:
    return _split_array(x, axis.item(), _filled_lengths(x.shape[axis.item()], sizes.tolist()))


@split_v.batching
def _split_v_batching(x: Batched, sizes: Batched, axis: Batched, *, num_split: int) -> Any:
    return split_v(x.value, sizes.shared, known_axis(axis), num_split=num_split)


tile = define_op("Tile", "input: T, multiples: Tmultiples -> output: T", Tmultiples=INDEX_TYPE)
tile.moved_inputs = 1
tile.batching(lambda x, multiples: tile(x.value, prepended(1, multiples.shared)))


@tile.kernel
def _tile_kernel(x: np.ndarray, multiples: np.ndarray) -> np.ndarray:
    if multiples.shape != (x.ndim,):
        raise ValueError  # The shape rule words it.
    return np.tile(x, multiples.tolist())


@tile.shape
def _tile_shape(x: Tensor, multiples: Tensor) -> TensorShape:
    multiples.shape.with_rank(1)
    counts = static_ints(multiples)
    if counts is None:
        return unknown_shape(x.shape.rank)
    if x.shape.rank not in (None, len(counts)) or any(n is not None and n < 0 for n in counts):
        raise ValueError(f"multiples {counts} must have a count for each axis of {x.shape}.")
    pairs = zip(x.shape.with_rank(len(counts)), counts, strict=True)
    return TensorShape([0 if 0 in p else None if None in p else p[0] * p[1] for p in pairs])


@tile.gradient
def _tile_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, multiples = call.inputs
    counts = static_ints(multiples)
    # Each axis is split into its copies and the original, and the copies are summed.
    if counts is not None and None not in counts and x.shape.rank is not None:
        sizes = joined([n for pair in zip(counts, sizes_of(x), strict=True) for n in pair])
        axes = int_vector(range(0, 2 * len(counts), 2))
    else:
        sizes = raw.Reshape(pack([cast(multiples, dtypes.int32), raw.Shape(x)], axis=1), [-1])
        axes = raw.Range(0, raw.Size(sizes), 2)
    return raw.Sum(raw.Reshape(upstream, sizes), axes), None
