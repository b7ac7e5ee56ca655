"""Chooses and emits Winograd's algorithm for 3x3 convolutions of stride 1.

It rounds differently from a plain sum, by a few millionths of the largest outputs nearby, and
spreads an infinity or a NaN over a tile of up to 4x4 pixels.
HEADRACE_WINOGRAD=0 turns it off.
"""

from __future__ import annotations

import os

from headrace._engine.backends.cpu.lowering import Buffer, Builder
from headrace._engine.backends.cpu.lowerings._images import window_params
from headrace._engine.backends.cpu.lowerings._products import WIDEST_PANEL, Epilogue
from headrace._engine.core.dtypes import float32
from headrace._engine.ops._windows import Windows

# Costs, in multiply-adds of the plain algorithm.
_TRANSFORM = 14  # Of moving one value into or out of the transformed form.
_WEIGHT = 20  # Of fetching one weight from memory, which overlaps with its use.
_WORTHWHILE = 1 << 21
_FEWEST_CHANNELS = 16  # The kernels need a whole vector of them.


def tile_size(shape: tuple[int, ...], filter_shape: tuple[int, ...], windows: Windows) -> int:
    """The side of the cheapest output tile for an NHWC input, or 0 for the plain algorithm."""
    if windows.window != (3, 3) or windows.strides != (1, 1) or windows.dilations != (1, 1):
        return 0
    (images, *_, channels), (height, width) = shape, windows.output
    depth, filters = filter_shape[2:]
    plain = 9 * channels * filters * max(images * height * width, _WEIGHT)
    if depth != channels or min(channels, filters) < _FEWEST_CHANNELS or plain < _WORTHWHILE:
        return 0

    def cost(side: int) -> int:
        tiles = images * -(-height // side) * -(-width // side)
        products = channels * filters * max(tiles, _WEIGHT)
        return (side + 2) ** 2 * (products + _TRANSFORM * tiles * (channels + filters))

    best = min(2, 4, key=cost)
    return best if cost(best) < 0.85 * plain and os.environ.get("HEADRACE_WINOGRAD") != "0" else 0


def _transformed_filter(b: Builder, channels: int, filters: int, side: int) -> Buffer:
    width = -(-filters // WIDEST_PANEL) * WIDEST_PANEL
    return b.allocate(((side + 2) ** 2, channels * width + 16), float32)


def convolve(
    b: Builder,
    x: Buffer,
    weights: Buffer,
    windows: Windows,
    side: int,
    epilogue: Epilogue,
    backward: bool = False,
) -> Buffer:
    """The convolution, or if `backward`, the gradient of its input from `x`, that of its output."""
    images, channels, filters = x.shape[0], x.shape[3], weights.shape[2 if backward else 3]
    if backward:
        before = tuple(2 - size for size in windows.before)
        windows = windows._replace(input=windows.output, output=windows.input, before=before)
    transformed = _transformed_filter(b, channels, filters, side)
    b.emit("winograd_filter", [channels, filters, side, int(backward)], [weights], [transformed])
    out = b.allocate((images, *windows.output, filters), float32)
    params = [*window_params(images, channels, windows), filters, side, *epilogue.params()]
    b.emit("winograd", params, [x, transformed, *epilogue.reads()], [out])
    return out


def filter_gradient(b: Builder, x: Buffer, upstream: Buffer, windows: Windows, side: int) -> Buffer:
    """The gradient of the filter."""
    images, channels, filters = x.shape[0], x.shape[3], upstream.shape[3]
    out = b.allocate((3, 3, channels, filters), float32)
    params = [*window_params(images, channels, windows), filters, side]
    writes = [out, _transformed_filter(b, channels, filters, side)]
    b.emit("winograd_filter_gradient", params, [x, upstream], writes)
    return out
