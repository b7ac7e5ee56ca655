"""Strided windows on buffers, and the instruction that copies between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from headrace._engine.backends.cpu.lowering import Buffer, Builder

_MAX_RANK = 8
_SHORT = 16  # Axes below this size are not worth a vector.


class Shift(NamedTuple):
    """Moves a window by `stride` times an index that is known only at run time."""

    indices: Buffer
    position: int
    wrap: int  # What is added to a negative index.
    limit: int
    stride: int


class Window(NamedTuple):
    """Some elements of a buffer. Strides and the offset count elements."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    shifts: tuple[Shift, ...] = ()

    @staticmethod
    def whole(buffer: Buffer) -> Window:
        """All of a buffer."""
        shape = buffer.shape
        return Window(buffer, shape, tuple([math.prod(shape[i + 1 :]) for i in range(len(shape))]))

    def along(self, axis: int, start: int, length: int, step: int = 1) -> Window:
        """A range of one axis."""
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = length, strides[axis] * step
        return Window(self.buffer, tuple(shape), tuple(strides), offset, self.shifts)

    def with_axes(self, axes: Sequence[int | None]) -> Window:
        """These axes in this order. None adds one of size 1, and those left out stay at 0."""
        shape = tuple([1 if axis is None else self.shape[axis] for axis in axes])
        strides = tuple([0 if axis is None else self.strides[axis] for axis in axes])
        return Window(self.buffer, shape, strides, self.offset, self.shifts)

    def shifted(self, axis: int, indices: Buffer, position: int, wrap: int, limit: int) -> Window:
        """Moved along an axis by one of `indices`."""
        shift = Shift(indices, position, wrap, limit, self.strides[axis])
        return self._replace(shifts=(*self.shifts, shift))

    def filled_with(self, element: Buffer) -> tuple[Window, Window]:
        """The piece that sets every element."""
        return Window(element, self.shape, (0,) * len(self.shape)), self

    @property
    def is_dense(self) -> bool:
        """Whether the elements follow each other from a known place."""
        expected = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size != 1 and stride != expected:
                return False
            expected *= size
        return not self.shifts


def _axes(source: Window, target: Window, size: int, unit: int) -> list[tuple[int, int, int]]:
    """The fewest axes, as (size, source stride, target stride) in bytes, with the best one last."""
    scaled = zip(source.shape, source.strides, target.strides, strict=True)
    axes: list[tuple[int, int, int]] = []
    for length, a, b in [
        *[(n, a * size, b * size) for n, a, b in scaled],
        (size // unit, unit, unit),
    ]:
        if length != 1 and axes and axes[-1][1:] == (length * a, length * b):
            axes[-1] = axes[-1][0] * length, a, b
        elif length != 1:
            axes.append((length, a, b))
    if axes and axes[-1][1] not in (0, unit):
        dense = [axis for axis in axes if axis[1] == unit and axis[0] >= _SHORT]
        if axes[-1][0] < _SHORT // 2:
            axes.append(axes.pop(axes.index(max(axes))))
        elif dense:  # The kernel transposes the last two axes in registers.
            axes.remove(dense[0])
            axes.insert(-1, dense[0])
    return axes or [(1, unit, unit)]


def can_copy(x: Buffer, rank: int = 0) -> bool:
    """Whether the kernel can move these elements."""
    return not x.dtype.numpy.hasobject and max(len(x.shape), rank) < _MAX_RANK


def emit_copies(b: Builder, pieces: Sequence[tuple[Window, Window]]) -> None:
    """Copy each source window into its target window, in order."""
    pieces = [piece for piece in pieces if 0 not in piece[0].shape]
    if not pieces:
        return
    indices = [shift.indices for piece in pieces for window in piece for shift in window.shifts]
    reads = list(dict.fromkeys([source.buffer for source, _ in pieces] + indices))
    writes = list(dict.fromkeys(target.buffer for _, target in pieces))
    number = {buffer: index for index, buffer in enumerate(reads + writes)}
    size = writes[0].dtype.numpy.itemsize
    unit = min(size, 8)
    params = [unit, len(pieces)]
    for source, target in pieces:
        axes = _axes(source, target, size, unit)
        params += number[source.buffer], source.offset * size
        params += number[target.buffer], target.offset * size
        params += math.prod(source.shape) * size // unit, len(axes)
        params += len(source.shifts + target.shifts), *[value for axis in axes for value in axis]
        for window, steps in (source, (size, 0)), (target, (0, size)):
            for shift in window.shifts:
                params += number[shift.indices], shift.position, shift.indices.dtype.size
                params += shift.wrap, shift.limit, *[shift.stride * step for step in steps]
    b.emit("copy_pieces", params, reads, writes)


def densified(b: Builder, windows: Sequence[Window]) -> list[Buffer]:
    """The elements of each window as a buffer, which is a view where that is possible."""
    buffers, pieces = [], []
    for window in windows:
        if window.is_dense and 0 not in window.shape:
            buffers.append(b.view(window.buffer, window.shape, window.offset))
        else:
            buffers.append(b.allocate(window.shape, window.buffer.dtype))
            pieces.append((window, Window.whole(buffers[-1])))
    emit_copies(b, pieces)
    return buffers
