"""Ops that move elements, in ONNX. All shapes are fixed, so many of them are a Reshape."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._engine.backends.onnx.builder import (
    MOVABLE,
    TYPE_NUMBERS,
    Builder,
    UnsupportedError,
    Value,
    lowers,
)
from headrace._engine.ops.slices import array_key

lowers("Identity Snapshot StopGradient PreventGradient EnsureShape", MOVABLE)(lambda b, x: x)
lowers("Transpose", MOVABLE)(
    lambda b, x, perm: b.transposed(x, [i % len(x.shape) for i in perm.ints()])
)
lowers("ConcatV2", MOVABLE)(lambda b, values, axis: b.Concat(*values, axis=axis.ints()[0]))
lowers("Tile", MOVABLE)(lambda b, x, multiples: b.Tile(x, multiples.ints()))
lowers("BroadcastTo", MOVABLE)(lambda b, x, shape: b.Expand(x, shape.ints()))
lowers("Fill", MOVABLE)(lambda b, shape, value: b.Expand(value, shape.ints()))
lowers("ZerosLike", MOVABLE)(lambda b, x: b.Expand(np.zeros((), x.dtype.numpy), list(x.shape)))
lowers("OnesLike", MOVABLE)(lambda b, x: b.Expand(np.ones((), x.dtype.numpy), list(x.shape)))


@lowers("Reshape Squeeze ExpandDims", MOVABLE)
def _reshape(b: Builder, x: Value, *how: Value) -> Value:
    return b.reshaped(x, b.output_shapes[0])


@lowers("Pack", MOVABLE)
def _pack(b: Builder, values: list[Value], *, axis: int) -> Value:
    return b.Concat(*[b.Unsqueeze(value, [axis]) for value in values], axis=axis)


def _pieces(b: Builder, x: Value, axis: int, sizes: list[int]) -> list[Value]:
    return b.add("Split", [x, sizes], len(sizes), axis=axis)


@lowers("Unpack", MOVABLE)
def _unpack(b: Builder, x: Value, *, axis: int, num: int) -> list[Value]:
    return [b.reshaped(piece, b.output_shapes[0]) for piece in _pieces(b, x, axis, [1] * num)]


@lowers("Split", MOVABLE)
def _split(b: Builder, axis: Value, x: Value) -> list[Value]:
    (at,) = axis.ints()
    return _pieces(b, x, at, [shape[at] for shape in b.output_shapes])


@lowers("SplitV", MOVABLE)
def _split_v(b: Builder, x: Value, sizes: Value, axis: Value) -> list[Value]:
    sizes.ints()
    return _split(b, axis, x)


def _sliced(b: Builder, x: Value, ranges: list[range]) -> Value:
    # A stop of -1 means "before the first element" to `range`, and "the last" to ONNX.
    stops = [-(2**62) if each.stop < 0 else each.stop for each in ranges]
    starts, steps = [each.start for each in ranges], [each.step for each in ranges]
    return b.Slice(x, starts, stops, list(range(len(ranges))), steps) if ranges else x


@lowers("Slice", MOVABLE)
def _slice(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    pairs = zip(begin.ints(), b.output_shapes[0], strict=True)
    return _sliced(b, x, [range(start, start + length) for start, length in pairs])


@lowers("StridedSlice", MOVABLE)
def _strided_slice(b: Builder, x: Value, *bounds: Value, **attrs: Any) -> Value:
    key = [k for k in array_key([np.array(v.ints()) for v in bounds], attrs) if k is not None]
    at = next(index for index, item in enumerate(key) if item is Ellipsis)
    key[at : at + 1] = [slice(None)] * (len(x.shape) - len(key) + 1)
    picked = [range(size)[item] for size, item in zip(x.shape, key, strict=True)]
    ranges = [each if isinstance(each, range) else range(each, each + 1) for each in picked]
    return b.reshaped(_sliced(b, x, ranges), b.output_shapes[0])


@lowers("ReverseV2", MOVABLE)
def _reverse(b: Builder, x: Value, axes: Value) -> Value:
    chosen = {axis % len(x.shape) for axis in axes.ints()}
    return _sliced(b, x, [range(n)[:: -1 if i in chosen else 1] for i, n in enumerate(x.shape)])


def _pads(flat: list[int]) -> list[int]:
    return flat[::2] + flat[1::2]


@lowers("Pad PadV2")
def _pad(b: Builder, x: Value, paddings: Value, fill: Value | None = None) -> Value:
    return b.Pad(x, _pads(paddings.ints()), fill)


@lowers("MirrorPad")
def _mirror_pad(b: Builder, x: Value, paddings: Value, *, mode: str) -> Value:
    if mode != "REFLECT":
        raise UnsupportedError(f"ONNX has no {mode} padding")
    return b.Pad(x, _pads(paddings.ints()), mode="reflect")


@lowers("GatherV2", MOVABLE)
def _gather(b: Builder, x: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    if batch_dims:
        raise UnsupportedError("it has batch dimensions")
    (at,) = axis.ints()
    if indices.known is None:
        # ONNX counts a negative index from the end. Moved out of range, it fails as it should.
        wide = b.Cast(indices, to=TYPE_NUMBERS["int64"])
        indices = b.Where(b.Less(wide, np.int64(0)), np.int64(x.shape[at]), wide)
    return b.Gather(x, indices, axis=at)


@lowers("OneHot")
def _one_hot(
    b: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int
) -> Value:
    rank = len(indices.shape) + 1
    classes = np.arange(depth.ints()[0]).reshape(-1, *[1] * (rank - 1 - axis % rank))
    wide = b.Unsqueeze(b.Cast(indices, to=TYPE_NUMBERS["int64"]), [axis])
    return b.Where(b.Equal(wide, classes), on, off)


@lowers("SpaceToBatchND")
def _space_to_batch(b: Builder, x: Value, block_shape: Value, paddings: Value) -> Value:
    blocks, shape = block_shape.ints(), b.output_shapes[0]
    count, rest = len(blocks), shape[len(blocks) + 1 :]
    padded = b.Pad(x, _pads([0, 0, *paddings.ints(), *[0, 0] * len(rest)]))
    split = [x.shape[0], *itertools.chain(*zip(shape[1:], blocks, strict=False)), *rest]
    order = [
        *range(2, 2 * count + 1, 2),
        0,
        *range(1, 2 * count, 2),
        *range(2 * count + 1, len(split)),
    ]
    return b.reshaped(b.transposed(b.reshaped(padded, split), order), shape)


@lowers("BatchToSpaceND")
def _batch_to_space(b: Builder, x: Value, block_shape: Value, crops: Value) -> Value:
    blocks, shape = block_shape.ints(), b.output_shapes[0]
    count, split = len(blocks), [*blocks, shape[0], *x.shape[1:]]
    woven = itertools.chain(*[(count + 1 + axis, axis) for axis in range(count)])
    order = [count, *woven, *range(2 * count + 1, len(split))]
    whole = [shape[0], *np.multiply(blocks, x.shape[1 : count + 1]).tolist(), *shape[count + 1 :]]
    joined = b.reshaped(b.transposed(b.reshaped(x, split), order), whole)
    pairs = zip([0, *crops.ints()[::2]], shape, strict=False)
    return _sliced(b, joined, [range(start, start + length) for start, length in pairs])
