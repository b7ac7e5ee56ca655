"""Slices and gathers. Indices may be unknown until the run, as long as the result's shape is not.

No start of a slice is taken by value: `x[i]` in eager mode would need a plan for each `i`.
"""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._copies import (
    Window,
    can_copy,
    densified,
    emit_copies,
)
from headrace._engine.backends.cpu.lowerings._encoding import TYPE_CODES
from headrace._engine.backends.cpu.lowerings.movement import known_axis, zero_like
from headrace._engine.compiler.expansions import INTEGERS, NUMBERS
from headrace._engine.ops._numeric import LONG_SUM


@lowers("Slice", by_value=(2,))
def _slice(b: Builder, x: Buffer, begin: Buffer, size: Buffer) -> Buffer | None:
    if size.value is None or not begin.shape == size.shape == (len(x.shape),) or not can_copy(x):
        return None
    window = Window.whole(x)
    for axis, (total, length) in enumerate(zip(x.shape, size.value.tolist(), strict=True)):
        if begin.value is None:
            if not 0 < length <= total:
                return None
            window = window.along(axis, 0, length).shifted(axis, begin, axis, 0, total - length + 1)
            continue
        start = int(begin.value[axis])
        length = total - start if length == -1 else length
        if not 0 <= start <= start + length <= total:
            return None
        window = window.along(axis, start, length)
    return densified(b, [window])[0]


def _strided(x: Buffer, begin: Buffer, end: Buffer, strides: Buffer, attrs: Any) -> Window | None:
    count = begin.size
    if strides.value is None or not begin.shape == end.shape == strides.shape == (count,):
        return None

    def marked(mask: str) -> set[int]:
        return {position for position in range(count) if attrs[f"{mask}_mask"] >> position & 1}

    ellipses, open_starts, open_ends = marked("ellipsis"), marked("begin"), marked("end")
    new_axes, shrunk = marked("new_axis") - ellipses, marked("shrink_axis")
    skipped = len(x.shape) - (count - len(ellipses) - len(new_axes))
    if len(ellipses) > 1 or skipped < 0 or begin.dtype not in INTEGERS or not can_copy(x):
        return None
    window, axis = Window.whole(x), 0
    kept: list[int | None] = []
    for position, step in enumerate(strides.value.tolist()):
        if position in new_axes:
            kept.append(None)
            continue
        if position in ellipses:
            kept += range(axis, axis + skipped)
            axis += skipped
            continue
        size = x.shape[axis]
        start, stop = (None if v.value is None else int(v.value[position]) for v in (begin, end))
        if position in shrunk:
            if step <= 0 or not -size <= (start or 0) < size:
                return None
            if start is None:
                window = window.shifted(axis, begin, position, size, size)
            window = window.along(axis, (start or 0) % size, 1)
        else:
            bounds = (start, position in open_starts), (stop, position in open_ends)
            if not step or (None, False) in bounds:
                return None
            first, last = (None if is_open else at for at, is_open in bounds)
            if (first, last, step) != (None, None, 1):
                span = range(size)[first:last:step]
                window = window.along(axis, span.start, len(span), step if len(span) > 1 else 1)
            kept.append(axis)
        axis += 1
    window = window.with_axes([*kept, *range(axis, len(x.shape))])
    return None if window.shifts and 0 in window.shape else window  # Nothing would check the index.


@lowers("StridedSlice", by_value=(3,))
def _strided_slice(
    b: Builder, x: Buffer, begin: Buffer, end: Buffer, strides: Buffer, **attrs: Any
) -> Buffer | None:
    window = _strided(x, begin, end, strides, attrs)
    return None if window is None else densified(b, [window])[0]


@lowers("StridedSliceGrad", by_value=(0, 3))
def _strided_slice_gradient(
    b: Builder, shape: Buffer, begin: Buffer, end: Buffer, strides: Buffer, dy: Buffer, **attrs: Any
) -> Buffer | None:
    if shape.value is None or len(shape.shape) != 1 or shape.value.min(initial=0) < 0:
        return None
    result = b.allocate(shape.value.tolist(), dy.dtype)
    window = _strided(result, begin, end, strides, attrs)
    if window is None or window.shape != dy.shape:
        return None
    emit_copies(b, [Window.whole(result).filled_with(zero_like(b, dy)), (Window.whole(dy), window)])
    return result


def _gathered(
    b: Builder, x: Buffer, indices: Buffer, axis: int | None, batch: int = 0
) -> Buffer | None:
    if axis is None or indices.dtype not in INTEGERS or not x.size or not can_copy(x):
        return None
    if not 0 <= batch <= axis or indices.shape[:batch] != x.shape[:batch]:
        return None
    if indices.value is not None and indices.size:  # A plan does not expect constants to fail.
        lowest, highest = int(indices.value.min()), int(indices.value.max())
        if lowest < 0 or highest >= x.shape[axis]:
            return None
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    result = b.allocate(outer + indices.shape[batch:] + inner, x.dtype)
    params = [indices.dtype.size, math.prod(outer), x.shape[axis], math.prod(indices.shape[batch:])]
    if indices.size:
        row_bytes = math.prod(inner) * x.dtype.numpy.itemsize
        b.emit(
            "gather_rows", [*params, row_bytes, math.prod(outer[batch:])], [x, indices], [result]
        )
    return result


@lowers("GatherV2", by_value=(2,))
def _gather(
    b: Builder, x: Buffer, indices: Buffer, axis: Buffer, *, batch_dims: int
) -> Buffer | None:
    return _gathered(b, x, indices, known_axis(axis, len(x.shape)), batch_dims)


lowers("Gather")(lambda b, x, indices: _gathered(b, x, indices, 0 if x.shape else None))


@lowers("UnsortedSegmentSum", by_value=(2,))
def _sum_segments(b: Builder, data: Buffer, ids: Buffer, count: Buffer) -> Buffer | None:
    if data.dtype not in NUMBERS or ids.dtype not in INTEGERS or count.value is None or count.shape:
        return None
    segments, rank = int(count.value), len(ids.shape)
    if data.shape[:rank] != ids.shape or not data.size or segments <= 0:
        return None
    if data.dtype.name == "float32" and ids.size > LONG_SUM * segments:
        return None  # The NumPy kernel adds such long segments in float64.
    result = b.allocate((segments, *data.shape[rank:]), data.dtype)
    params = [TYPE_CODES[data.dtype], ids.dtype.size, ids.size]
    b.emit("sum_segments", [*params, data.size // ids.size, segments], [data, ids], [result])
    return result
