"""The gradient of a convolution's input, which is also the transposed convolution.

Each phase of the strides is a convolution of the upstream gradient, so no zeros are put between.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings import _winograd
from headrace._engine.backends.cpu.lowerings._images import any_format, padded, sizes_in
from headrace._engine.backends.cpu.lowerings._products import (
    NO_EPILOGUE,
    are_native,
    emit_parts,
    emit_product,
)
from headrace._engine.backends.cpu.lowerings.convolution import (
    channel_axes,
    depthwise_filter,
    laid_out,
    spatial_strides,
)
from headrace._engine.ops._windows import Windows

_MOST_TAPS_TO_CUT = 16  # Each makes two more parts along its axis.


class _Phase(NamedTuple):
    """The input positions `start`, `start + stride`... of one axis, which meet the same taps."""

    start: int
    positions: int
    taps: range
    outputs: range  # For each tap, the output through which it reaches the first position.


def _phases(windows: Windows, axis: int) -> list[_Phase]:
    size, window, stride, dilation, before = (field[axis] for field in windows[:5])
    period = stride // math.gcd(stride, dilation)
    phases = []
    for start in range(min(stride, size)):
        meets = (k for k in range(window) if (start + before - k * dilation) % stride == 0)
        taps = range(next(meets, window), window, period)
        first, step = (
            (start + before - taps.start * dilation) // stride,
            period * dilation // stride,
        )
        outputs = range(first, first - len(taps) * step, -step)
        phases.append(_Phase(start, -((start - size) // stride), taps, outputs))
    return phases


def _without_padding(phase: _Phase, stride: int, size: int) -> list[_Phase]:
    """A phase cut into runs of positions, each with the taps that reach one of `size` outputs."""

    def reaching(position: int) -> slice:
        inside = [i for i, at in enumerate(phase.outputs) if 0 <= at + position < size]
        return slice(inside[0], inside[-1] + 1) if inside else slice(0)

    runs = []
    for taps, group in itertools.groupby(range(phase.positions), reaching):
        first, *rest = group
        seen = phase.outputs[taps]
        outputs = range(seen.start + first, seen.stop + first, seen.step)
        runs.append(_Phase(phase.start + first * stride, 1 + len(rest), phase.taps[taps], outputs))
    return runs


def _all_phases(windows: Windows, images: int) -> list[list[_Phase]]:
    """The phases of each axis. Where the output is much the smaller, padding would be the work."""
    result, rows = [], images * math.prod(windows.input) // math.prod(windows.strides)
    for axis, (size, stride, count) in enumerate(
        zip(windows.input, windows.strides, windows.output, strict=True)
    ):
        phases, fewer = _phases(windows, axis), rows * stride // size
        waste = 100 * size // (stride * count)
        if windows.window[axis] <= _MOST_TAPS_TO_CUT and waste > (125 if fewer >= 24 else 300):
            phases = [run for phase in phases for run in _without_padding(phase, stride, count)]
            rows = fewer
        result.append(phases)
    return result


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2", by_value=(0,))
@any_format("sizes", "other", "images")
def _input_gradient(
    b: Builder, sizes: Buffer, w: Buffer, upstream: Buffer, **attrs: Any
) -> Buffer | None:
    shape = sizes_in(sizes)
    if shape is None or not are_native(w, upstream):
        return None
    if len(shape) == 2 and len(w.shape) == len(upstream.shape) == 4:
        shape = (upstream.shape[0], *shape, w.shape[2])
    if (laid := laid_out(shape, w.shape, attrs, upstream)) is None:
        return None
    windows = laid[0]
    if narrow := depthwise_filter(shape, w.shape):
        inputs = [sizes, b.view(w, narrow), upstream]
        if result := b.lower("DepthwiseConv2dNativeBackpropInput", inputs, attrs):
            return result
    if side := _winograd.tile_size(shape, w.shape, windows):
        return _winograd.convolve(b, upstream, w, windows, side, NO_EPILOGUE, backward=True)
    *window, channels, filters = w.shape
    width = math.prod(window) * channels
    if channels != shape[-1] or channels > 4 or not channels < width <= 4 * filters:
        return _gather(b, shape, w, upstream, windows)
    # So few channels would leave most lanes idle. One wide product gets what each output gives to
    # each tap, and then the filter that gathers those has only to pick them.
    axes = [
        (upstream.size // filters, filters, 0, width),
        (width, 0, filters, 1),
        (filters, 1, 1, 0),
    ]
    by_tap = emit_product(b, upstream, w, (*upstream.shape[:-1], width), axes)
    return _gather(b, shape, w, by_tap, windows, is_by_tap=True)


def _gather(
    b: Builder,
    shape: tuple[int, ...],
    w: Buffer,
    upstream: Buffer,
    windows: Windows,
    is_by_tap: bool = False,
) -> Buffer:
    """Sum, for each input position, over the outputs whose windows hold it."""
    phases = _all_phases(windows, shape[0])
    before = [max([0, *[-p.outputs[-1] for p in each if p.taps]]) for each in phases]
    after = [
        max([0, *[p.outputs[0] + p.positions - size for p in each if p.taps]])
        for each, size in zip(phases, windows.output, strict=True)
    ]
    upstream = padded(b, upstream, before, after)
    layout = shape, w.shape, upstream.shape
    shared = [(n, y, w, x) for n, x, w, y in channel_axes(*layout)]
    strides, parts = spatial_strides(*layout), []
    channels, filters = w.shape[-2:]
    if is_by_tap:
        shared[1:] = [(channels, 0, 1, 1), (channels, 1, channels, 0)]
        w = b.constant(np.eye(channels, dtype=np.float32))
    for combination in itertools.product(*phases):
        starts, axes = [0, 0, 0], list(shared)
        for i, (phase, (in_x, in_w, in_y)) in enumerate(zip(combination, strides, strict=True)):
            y_tap, w_tap = (in_w // filters, 0) if is_by_tap else (0, in_w)
            taps, outputs = phase.taps, phase.outputs
            axes.append((phase.positions, in_y, 0, in_x * windows.strides[i]))
            axes.append((len(taps), in_y * outputs.step + y_tap * taps.step, w_tap * taps.step, 0))
            starts[2] += in_x * phase.start
            if taps:
                starts[0] += in_y * (outputs[0] + before[i]) + y_tap * taps[0]
                starts[1] += w_tap * taps[0]
        parts.append((starts, axes))
    return emit_parts(b, upstream, w, shape, parts)
