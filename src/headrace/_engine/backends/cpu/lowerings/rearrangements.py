"""Ops that wrap, mirror or regroup elements. As copies, they keep a simulation's loop native."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._copies import (
    Window,
    can_copy,
    densified,
    emit_copies,
)
from headrace._engine.backends.cpu.lowerings.elementwise import lower_values
from headrace._engine.compiler.primitives import compute

_MOST_AXES = 4  # The pieces of a roll double with each axis.


def _rolled_by_any(b: Builder, x: Buffer, shift: Buffer, axis: int) -> Buffer:
    """For a shift that is known only at run time: a window on two copies, side by side."""
    size = x.shape[axis]
    starts: Any = lower_values(b, [shift], lambda s: [-compute("floor_mod", *s, size) + size])
    doubled = Window.whole(b.lower("ConcatV2", [[x, x], b.constant(np.int32(axis))]))
    return densified(b, [doubled.along(axis, 0, size).shifted(axis, starts[0], 0, 0, size + 1)])[0]


# The shift is not taken by value: in eager mode, each would need a plan.
@lowers("Roll", by_value=(2,))
def _roll(b: Builder, x: Buffer, shift: Buffer, axis: Buffer) -> Buffer | None:
    rank = len(x.shape)
    if axis.value is None or shift.shape != axis.shape or len(axis.shape) > 1:
        return None
    axes = axis.value.ravel().tolist()
    if not x.size or not can_copy(x) or not all(-rank <= each < rank for each in axes):
        return None
    if shift.value is None or len(axes) > _MOST_AXES:
        for position, each in enumerate(axes):
            x = _rolled_by_any(b, x, b.view(shift, (), position), each % rank)
        return x
    steps = [0] * rank
    for each, step in zip(axes, shift.value.ravel().tolist(), strict=True):
        steps[each] = (steps[each] + step) % x.shape[each]
    result = b.allocate(x.shape, x.dtype)
    pieces = [(Window.whole(x), Window.whole(result))]
    for each, (size, step) in enumerate(zip(x.shape, steps, strict=True)):
        if step:
            moves = (0, step, size - step), (size - step, 0, step)
            pieces = [
                (source.along(each, start, length), target.along(each, to, length))
                for (source, target), (start, to, length) in itertools.product(pieces, moves)
            ]
    emit_copies(b, pieces)
    return result


@lowers("MirrorPad", by_value=(1,))
def _mirror_pad(b: Builder, x: Buffer, paddings: Buffer, *, mode: str) -> Buffer | None:
    if paddings.value is None or paddings.shape != (len(x.shape), 2) or not can_copy(x):
        return None
    skipped = int(mode == "REFLECT")  # Whether the edge itself is left out.
    sized: Any = list(zip(x.shape, paddings.value.tolist(), strict=True))
    if not x.size or any(min(pair) < 0 or max(pair) > size - skipped for size, pair in sized):
        return None
    if sum(any(pair) for _, pair in sized) > _MOST_AXES:
        return None
    result = b.allocate([sum(pair, size) for size, pair in sized], x.dtype)
    pieces = [(Window.whole(x), Window.whole(result))]
    for axis, (size, (before, after)) in enumerate(sized):
        moves = [
            (before - 1 + skipped, -1, 0, before),
            (0, 1, before, size),
            (size - 1 - skipped, -1, before + size, after),
        ]
        pieces = [
            (source.along(axis, start, length, step), target.along(axis, to, length))
            for (source, target), (start, step, to, length) in itertools.product(pieces, moves)
            if length
        ]
    emit_copies(b, pieces)
    return result


def _regrouped(b: Builder, x: Buffer, split: Any, order: Any, shape: Any) -> Buffer:
    (moved,) = densified(b, [Window.whole(b.view(x, split)).with_axes(order)])
    return b.view(moved, shape)


def _takes_blocks(x: Buffer, size: int, data_format: str) -> bool:
    return len(x.shape) == 4 and x.size > 0 and size > 1 and data_format == "NHWC" and can_copy(x)


@lowers("SpaceToDepth")
def _space_to_depth(b: Builder, x: Buffer, *, block_size: int, data_format: str) -> Buffer | None:
    n = block_size
    if not _takes_blocks(x, n, data_format) or x.shape[1] % n or x.shape[2] % n:
        return None
    batch, height, width, depth = x.shape
    split = batch * (height // n), n, width // n, n * depth
    return _regrouped(b, x, split, (0, 2, 1, 3), (batch, height // n, width // n, n * n * depth))


@lowers("DepthToSpace")
def _depth_to_space(b: Builder, x: Buffer, *, block_size: int, data_format: str) -> Buffer | None:
    n = block_size
    if not _takes_blocks(x, n, data_format) or x.shape[3] % (n * n):
        return None
    batch, height, width, depth = x.shape
    split = batch * height, width, n, depth // n
    return _regrouped(b, x, split, (0, 2, 1, 3), (batch, height * n, width * n, depth // (n * n)))


def _block_sizes(x: Buffer, block: Buffer, edges: Buffer) -> list[int] | None:
    """The sizes of the blocks, if they and the paddings or crops are known and valid."""
    if block.value is None or edges.value is None or len(block.shape) != 1 or not x.size:
        return None
    sizes = block.value.tolist()
    if edges.shape != (len(sizes), 2) or not 0 < len(sizes) < len(x.shape):
        return None
    is_valid = min(sizes) > 0 and edges.value.min() >= 0 and can_copy(x, 2 * len(sizes) + 2)
    return sizes if is_valid else None


def _batch_order(count: int) -> list[int]:
    """Each spatial axis is split in two, and the inner halves go in front of the batch."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1]


@lowers("SpaceToBatchND", by_value=(1, 2))
def _space_to_batch(b: Builder, x: Buffer, block: Buffer, paddings: Buffer) -> Buffer | None:
    steps = _block_sizes(x, block, paddings)
    if steps is None or paddings.value is None:
        return None
    rest = x.shape[len(steps) + 1 :]
    if paddings.value.any():
        x = b.lower("Pad", [x, b.constant(np.pad(paddings.value, [(1, len(rest)), (0, 0)]))])
    if any(size % step for size, step in zip(x.shape[1:], steps, strict=False)):
        return None
    outer = [size // step for size, step in zip(x.shape[1:], steps, strict=False)]
    split = x.shape[0], *itertools.chain(*zip(outer, steps, strict=True)), math.prod(rest)
    shape = x.shape[0] * math.prod(steps), *outer, *rest
    return _regrouped(b, x, split, _batch_order(len(steps)), shape)


@lowers("BatchToSpaceND", by_value=(1, 2))
def _batch_to_space(b: Builder, x: Buffer, block: Buffer, crops: Buffer) -> Buffer | None:
    steps = _block_sizes(x, block, crops)
    if steps is None or crops.value is None or x.shape[0] % math.prod(steps):
        return None
    batch = x.shape[0] // math.prod(steps)
    outer, rest = x.shape[1 : len(steps) + 1], x.shape[len(steps) + 1 :]
    shape = batch, *[size * step for size, step in zip(outer, steps, strict=True)], *rest
    order = np.argsort(_batch_order(len(steps))).tolist()
    window = Window.whole(_regrouped(b, x, (*steps, batch, *outer, math.prod(rest)), order, shape))
    for axis, (before, after) in enumerate(crops.value.tolist(), 1):
        if before + after > shape[axis]:
            return None
        window = window.along(axis, before, shape[axis] - before - after)
    return densified(b, [window])[0]


@lowers("MatrixBandPart", by_value=(1, 2))
def _band_part(b: Builder, x: Buffer, below: Buffer, above: Buffer) -> Buffer | None:
    if below.value is None or above.value is None or below.shape or above.shape or not can_copy(x):
        return None
    lower, upper = below.value.item(), above.value.item()
    if len(x.shape) < 2 or not x.size or lower > x.shape[-2] or upper > x.shape[-1]:
        return None
    result, (rows, columns) = b.allocate(x.shape, x.dtype), x.shape[-2:]
    params = [x.dtype.numpy.itemsize, x.size // columns, rows, columns, lower, upper]
    b.emit("keep_band", params, [x], [result])
    return result


@lowers("ReverseSequence")
def _reverse_sequence(
    b: Builder, x: Buffer, lengths: Buffer, *, seq_dim: int, batch_dim: int
) -> Buffer | None:
    if {seq_dim, batch_dim} != {0, 1} or len(x.shape) < 2 or not x.size or not can_copy(x):
        return None
    count, steps = x.shape[batch_dim], x.shape[seq_dim]
    if lengths.shape != (count,):
        return None
    known = lengths.value  # A plan does not expect constants to fail.
    if known is not None and (known.min() < 0 or int(known.max()) > steps):
        return None
    result, size = b.allocate(x.shape, x.dtype), x.nbytes // (count * steps)
    strides = (x.shape[1] * size, size) if seq_dim else (size, x.shape[1] * size)
    params = [lengths.dtype.size, count, steps, size, *strides]
    b.emit("reverse_sequences", params, [x, lengths], [result])
    return result
