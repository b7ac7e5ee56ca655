"""Depthwise convolution and its gradients.

With several filters per channel, each channel is repeated first.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._images import any_format, sizes_in, window_params
from headrace._engine.backends.cpu.lowerings._products import Epilogue, are_native, emit_product
from headrace._engine.backends.cpu.lowerings.convolution import laid_out
from headrace._engine.core.dtypes import float32


def _window(
    shape: Any, filter_shape: Any, attrs: dict[str, Any], upstream: Buffer | None = None
) -> tuple[list[int], tuple[int, ...]] | None:
    """The native window, over repeated channels, and the shape of the convolution's output."""
    laid = laid_out(shape, filter_shape, attrs, upstream, depthwise=True)
    if laid is None:
        return None
    windows, output = laid
    return window_params(output[0], output[3], windows), output


def _repeated(b: Builder, x: Buffer, times: int) -> Buffer:
    if times == 1:
        return x
    ones, shape = b.constant(np.ones(times, np.float32)), (*x.shape[:3], x.shape[3] * times)
    return emit_product(b, x, ones, shape, [(x.size, 1, 0, times), (times, 0, 1, 1)])


@lowers("DepthwiseConv2dNative", "_ContractionDepthwiseConv2dNative")
@any_format("images", "other")
def _convolve(b: Builder, x: Buffer, w: Buffer, operands: Any = (), **attrs: Any) -> Buffer | None:
    laid = _window(x.shape, w.shape, attrs) if are_native(x, w) else None
    epilogue = Epilogue.of(operands, attrs)
    if laid is None or not epilogue.fits(laid[1]):
        return None
    reads, out = [_repeated(b, x, w.shape[3]), w, *epilogue.reads()], b.allocate(laid[1], float32)
    b.emit("depthwise", laid[0] + epilogue.params(), reads, [out])
    return out


@lowers("DepthwiseConv2dNativeBackpropInput", by_value=(0,))
@any_format("sizes", "other", "images")
def _input_gradient(
    b: Builder, sizes: Buffer, w: Buffer, upstream: Buffer, **attrs: Any
) -> Buffer | None:
    shape = sizes_in(sizes)
    laid = _window(shape, w.shape, attrs, upstream) if are_native(w, upstream) else None
    if laid is None or shape is None:
        return None
    out, times = b.allocate((*shape[:3], upstream.shape[3]), float32), w.shape[3]
    b.emit("depthwise_input_gradient", laid[0], [w, upstream], [out])
    if times == 1:
        return out
    ones = b.constant(np.ones(times, np.float32))
    return emit_product(b, out, ones, shape, [(out.size // times, times, 0, 1), (times, 1, 1, 0)])


@lowers("DepthwiseConv2dNativeBackpropFilter", by_value=(1,))
@any_format("images", "other", "images", gives_images=False)
def _filter_gradient(
    b: Builder, x: Buffer, sizes: Buffer, upstream: Buffer, **attrs: Any
) -> Buffer | None:
    shape = sizes_in(sizes)
    laid = _window(x.shape, shape, attrs, upstream) if are_native(x, upstream) else None
    if laid is None or shape is None:
        return None
    reads, out = [_repeated(b, x, shape[3]), upstream], b.allocate(shape, float32)
    b.emit("depthwise_filter_gradient", laid[0], reads, [out])
    return out
