"""Convolutions and their gradients, as strided products over images that are padded first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings import _winograd
from headrace._engine.backends.cpu.lowerings._images import any_format, padded, sizes_in
from headrace._engine.backends.cpu.lowerings._products import (
    NO_EPILOGUE,
    Axis,
    Epilogue,
    are_native,
    emit_parts,
    emit_product,
    strides_of,
)
from headrace._engine.ops._windows import Windows
from headrace._engine.ops.convolution import Convolution

_MOST_TAPS_TO_CUT = 16  # Each makes two more parts along its axis.


def laid_out(
    shape: Sequence[int] | None,
    filter_shape: Sequence[int] | None,
    attrs: dict[str, Any],
    upstream: Buffer | None = None,
    depthwise: bool = False,
) -> tuple[Windows, tuple[int, ...]] | None:
    """The windows and the shape of a convolution's output, unless it is invalid or empty."""
    if shape is None or filter_shape is None:
        return None
    try:
        rules = Convolution(len(attrs["data_format"]), depthwise)
        windows, sizes = rules.lay(shape, filter_shape, attrs)
    except (ValueError, NotImplementedError):
        return None
    output = tuple(sizes)
    return None if 0 in output or (upstream and upstream.shape != output) else (windows, output)


def _channel_axes(
    shape: Sequence[int], filter_shape: Sequence[int], output: Sequence[int]
) -> list[Axis]:
    """The axes that are not spatial, with strides in the input, the filter and the output."""
    depth, filters = filter_shape[-2:]
    groups = shape[-1] // depth
    per_group = filters // groups
    return [
        (shape[0], math.prod(shape[1:]), 0, math.prod(output[1:])),
        (groups, depth, per_group, per_group),
        (per_group, 0, 1, 1),
        (depth, 1, filters, 0),
    ]


def _spatial_strides(
    shape: Sequence[int], filter_shape: Sequence[int], output: Sequence[int]
) -> list[tuple[int, int, int]]:
    in_x, in_y = strides_of(shape)[1:-1], strides_of(output)[1:-1]
    return list(zip(in_x, strides_of(filter_shape)[:-2], in_y, strict=True))


def _all_axes(windows: Windows, *layout: Any) -> list[Axis]:
    """Every axis of a convolution over an input that needs no more padding."""
    axes = _channel_axes(*layout)
    for i, (x, w, y) in enumerate(_spatial_strides(*layout)):
        axes.append((windows.output[i], x * windows.strides[i], 0, y))
        axes.append((windows.window[i], x * windows.dilations[i], w, 0))
    return axes


@lowers("Conv2D", "Conv3D", "_ContractionConv2D")
@any_format("images", "other")
def _convolve(b: Builder, x: Buffer, w: Buffer, operands: Any = (), **attrs: Any) -> Buffer | None:
    laid = laid_out(x.shape, w.shape, attrs) if are_native(x, w) else None
    epilogue = Epilogue.of(operands, attrs)
    if laid is None or not epilogue.fits(laid[1]):
        return None
    windows, output = laid
    if side := _winograd.tile_size(x.shape, w.shape, windows):
        return _winograd.convolve(b, x, w, windows, side, epilogue)
    x = padded(b, x, windows.before, windows.after)
    axes = _all_axes(windows, x.shape, w.shape, output)
    return emit_product(b, x, w, output, axes, epilogue)


@lowers("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", by_value=(1,))
@any_format("images", "other", "images", gives_images=False)
def _filter_gradient(
    b: Builder, x: Buffer, sizes: Buffer, upstream: Buffer, **attrs: Any
) -> Buffer | None:
    shape = sizes_in(sizes)
    laid = laid_out(x.shape, shape, attrs, upstream) if are_native(x, upstream) else None
    if laid is None or shape is None:
        return None
    windows, output = laid
    if side := _winograd.tile_size(x.shape, shape, windows):
        return _winograd.filter_gradient(b, x, upstream, windows, side)
    x = padded(b, x, windows.before, windows.after)
    axes = _all_axes(windows, x.shape, shape, output)
    return emit_product(b, x, upstream, shape, [(n, x, y, w) for n, x, w, y in axes])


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
    """Each phase of the strides is a convolution of the upstream gradient, so no zero is added."""
    shape = sizes_in(sizes)
    if shape is None or not are_native(w, upstream):
        return None
    if len(shape) == 2 and len(w.shape) == len(upstream.shape) == 4:
        shape = (upstream.shape[0], *shape, w.shape[2])
    if (laid := laid_out(shape, w.shape, attrs, upstream)) is None:
        return None
    windows = laid[0]
    if side := _winograd.tile_size(shape, w.shape, windows):
        return _winograd.convolve(b, upstream, w, windows, side, NO_EPILOGUE, backward=True)
    phases = _all_phases(windows, shape[0])
    before = [max([0, *[-p.outputs[-1] for p in each if p.taps]]) for each in phases]
    after = [
        max([0, *[p.outputs[0] + p.positions - size for p in each if p.taps]])
        for each, size in zip(phases, windows.output, strict=True)
    ]
    upstream = padded(b, upstream, before, after)
    layout = shape, w.shape, upstream.shape
    shared = [(n, y, w, x) for n, x, w, y in _channel_axes(*layout)]
    strides, parts = _spatial_strides(*layout), []
    for combination in itertools.product(*phases):
        starts, axes = [0, 0, 0], list(shared)
        for i, (phase, (in_x, in_w, in_y)) in enumerate(zip(combination, strides, strict=True)):
            axes.append((phase.positions, in_y, 0, in_x * windows.strides[i]))
            axes.append((len(phase.taps), in_y * phase.outputs.step, in_w * phase.taps.step, 0))
            starts[2] += in_x * phase.start
            if phase.taps:
                starts[0] += in_y * (phase.outputs[0] + before[i])
                starts[1] += in_w * phase.taps[0]
        parts.append((starts, axes))
    return emit_parts(b, upstream, w, shape, parts)
