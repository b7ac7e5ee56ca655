"""Convolutions and their filter gradients, as strided products over padded images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings import _winograd
from headrace._engine.backends.cpu.lowerings._images import any_format, padded, sizes_in
from headrace._engine.backends.cpu.lowerings._products import (
    Axis,
    Epilogue,
    are_native,
    emit_product,
    strides_of,
)
from headrace._engine.ops._windows import Windows
from headrace._engine.ops.convolution import Convolution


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


def depthwise_filter(shape: Sequence[int], filter_shape: Sequence[int]) -> tuple[int, ...] | None:
    """The filter's shape for the depthwise kernels, if each group is too narrow for a product."""
    channels, filters = shape[-1], filter_shape[-1]
    if len(shape) != 4 or filter_shape[2] != 1 or channels < 4 or filters > 4 * channels:
        return None
    return *filter_shape[:2], channels, filters // channels


def channel_axes(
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


def spatial_strides(
    shape: Sequence[int], filter_shape: Sequence[int], output: Sequence[int]
) -> list[tuple[int, int, int]]:
    """For each spatial axis, its stride in the input, the filter and the output."""
    in_x, in_y = strides_of(shape)[1:-1], strides_of(output)[1:-1]
    return list(zip(in_x, strides_of(filter_shape)[:-2], in_y, strict=True))


def _all_axes(windows: Windows, *layout: Any) -> list[Axis]:
    """Every axis of a convolution over an input that needs no more padding."""
    axes = channel_axes(*layout)
    for i, (x, w, y) in enumerate(spatial_strides(*layout)):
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
    if narrow := depthwise_filter(x.shape, w.shape):
        inputs = [x, b.view(w, narrow), operands]
        if result := b.lower("_ContractionDepthwiseConv2dNative", inputs, attrs):
            return result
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
    if narrow := depthwise_filter(x.shape, shape):
        inputs = [x, b.constant(list(map(int, narrow)), sizes.dtype), upstream]
        if result := b.lower("DepthwiseConv2dNativeBackpropFilter", inputs, attrs):
            return b.view(result, shape)
    if side := _winograd.tile_size(x.shape, shape, windows):
        return _winograd.filter_gradient(b, x, upstream, windows, side)
    x = padded(b, x, windows.before, windows.after)
    axes = _all_axes(windows, x.shape, shape, output)
    return emit_product(b, x, upstream, shape, [(n, x, y, w) for n, x, w, y in axes])
