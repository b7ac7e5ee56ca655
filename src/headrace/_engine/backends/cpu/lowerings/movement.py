"""Ops that only move elements: transposes, joins, splits and pads."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._copies import (
    Window,
    can_copy,
    densified,
    emit_copies,
)


def known_axes(axes: Buffer, rank: int) -> list[int] | None:
    """Axes counted from 0, if they are known, valid and all different."""
    if axes.value is None or len(axes.shape) > 1:
        return None
    found = [axis % rank for axis in axes.value.ravel().tolist() if -rank <= axis < rank]
    return found if len(set(found)) == axes.size else None


def known_axis(axis: Buffer, rank: int) -> int | None:
    """One axis counted from 0, if it is known and valid."""
    found = None if axis.shape else known_axes(axis, rank)
    return found[0] if found else None


@lowers("Transpose", by_value=(1,))
def _transpose(b: Builder, x: Buffer, perm: Buffer) -> Buffer | None:
    order = known_axes(perm, len(x.shape))
    if order is None or perm.shape != (len(x.shape),) or not can_copy(x):
        return None
    return densified(b, [Window.whole(x).with_axes(order)])[0]


@lowers("ReverseV2", by_value=(1,))
def _reverse(b: Builder, x: Buffer, axes: Buffer) -> Buffer | None:
    reversed_axes, window = known_axes(axes, len(x.shape)), Window.whole(x)
    if reversed_axes is None or not axes.shape or not can_copy(x):
        return None
    for axis in reversed_axes:
        window = window.along(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return densified(b, [window])[0]


def _joined(b: Builder, parts: list[Buffer], axis: int | None) -> Buffer | None:
    first = parts[0]
    if axis is None or not can_copy(first) or any(len(x.shape) != len(first.shape) for x in parts):
        return None
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    if any(x.shape[:axis] != before or x.shape[axis + 1 :] != after for x in parts):
        return None
    if len(parts) == 1:
        return first
    *starts, total = itertools.accumulate([x.shape[axis] for x in parts], initial=0)
    whole = Window.whole(b.allocate((*before, total, *after), first.dtype))
    targets = [whole.along(axis, at, x.shape[axis]) for at, x in zip(starts, parts, strict=True)]
    emit_copies(b, list(zip(map(Window.whole, parts), targets, strict=True)))
    return whole.buffer


@lowers("ConcatV2", by_value=(1,))
def _concat(b: Builder, parts: list[Buffer], axis: Buffer) -> Buffer | None:
    return _joined(b, parts, known_axis(axis, len(parts[0].shape)))


lowers("Concat", by_value=(0,))(lambda b, axis, parts: _concat(b, parts, axis))


@lowers("Pack")
def _pack(b: Builder, parts: list[Buffer], *, axis: int) -> Buffer | None:
    shape = parts[0].shape
    if any(x.shape != shape for x in parts) or not -len(shape) - 1 <= axis <= len(shape):
        return None
    axis %= len(shape) + 1
    return _joined(b, [b.view(x, (*shape[:axis], 1, *shape[axis:])) for x in parts], axis)


def _parts(x: Buffer, axis: int, lengths: list[int]) -> list[Window]:
    whole, starts = Window.whole(x), itertools.accumulate(lengths, initial=0)
    return [whole.along(axis, at, length) for at, length in zip(starts, lengths, strict=False)]


@lowers("Unpack")
def _unpack(b: Builder, x: Buffer, *, num: int, axis: int) -> list[Buffer] | None:
    rank = len(x.shape)
    if not -rank <= axis < rank or x.shape[axis] != num or not can_copy(x):
        return None
    others = [other for other in range(rank) if other != axis % rank]
    return densified(b, [part.with_axes(others) for part in _parts(x, axis, [1] * num)])


@lowers("Split", by_value=(0,))
def _split(b: Builder, dimension: Buffer, x: Buffer, *, num_split: int) -> list[Buffer] | None:
    axis = known_axis(dimension, len(x.shape))
    if axis is None or num_split < 1 or x.shape[axis] % num_split or not can_copy(x):
        return None
    return densified(b, _parts(x, axis, [x.shape[axis] // num_split] * num_split))


@lowers("SplitV", by_value=(1, 2))
def _split_v(
    b: Builder, x: Buffer, sizes: Buffer, dimension: Buffer, *, num_split: int
) -> list[Buffer] | None:
    axis = known_axis(dimension, len(x.shape))
    if axis is None or sizes.value is None or sizes.shape != (num_split,) or not can_copy(x):
        return None
    lengths = sizes.value.tolist()
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.shape[axis] - sum(lengths) - 1
    if min(lengths, default=-1) < 0 or sum(lengths) != x.shape[axis]:
        return None
    return densified(b, _parts(x, axis, lengths))


def zero_like(b: Builder, x: Buffer) -> Buffer:
    """A scalar zero."""
    return b.constant(np.zeros((), x.dtype.numpy), x.dtype)


@lowers("Pad", "PadV2", by_value=(1,))
def _pad(b: Builder, x: Buffer, paddings: Buffer, *given: Buffer) -> Buffer | None:
    if paddings.value is None or paddings.shape != (len(x.shape), 2) or not can_copy(x):
        return None
    element = given[0] if given else zero_like(b, x)
    if paddings.value.min(initial=0) < 0 or element.shape:
        return None
    widths: Any = paddings.value.tolist()
    result = b.allocate([sum(pair, n) for n, pair in zip(x.shape, widths, strict=True)], x.dtype)
    inside, pieces = Window.whole(result), []
    for axis, (before, after) in enumerate(widths):
        pieces.append(inside.along(axis, 0, before).filled_with(element))
        pieces.append(inside.along(axis, before + x.shape[axis], after).filled_with(element))
        inside = inside.along(axis, before, x.shape[axis])
    emit_copies(b, [*pieces, (Window.whole(x), inside)])
    return result
