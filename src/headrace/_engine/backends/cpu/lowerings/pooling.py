"""Max and average pooling of float32 images, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._images import any_format, sizes_in, window_params
from headrace._engine.backends.cpu.lowerings._products import are_native
from headrace._engine.core.dtypes import float32
from headrace._engine.ops.pooling import pooling_windows


def _pool(
    b: Builder,
    kernel: str,
    shape: tuple[int, ...] | None,
    reads: Sequence[Buffer],
    attrs: dict[str, Any],
    pooled: Sequence[Buffer] = (),
) -> Buffer | None:
    """Pool images of this shape, or get their gradient from inputs that have the `pooled` shape."""
    if shape is None or not are_native(*reads):
        return None
    try:
        windows = pooling_windows(shape, attrs)
    except (ValueError, NotImplementedError):
        return None
    output = (shape[0], *windows.output, shape[3])
    if 0 in output or any(x.shape != output for x in pooled):
        return None
    out = b.allocate(shape if pooled else output, float32)
    b.emit(kernel, window_params(shape[0], shape[3], windows), reads, [out])
    return out


@lowers("MaxPool")
@any_format("images")
def _max(b: Builder, x: Buffer, **attrs: Any) -> Buffer | None:
    return _pool(b, "max_pool", x.shape, [x], attrs)


@lowers("MaxPoolGrad")
@any_format("images", "images", "images")
def _max_gradient(
    b: Builder, x: Buffer, y: Buffer, upstream: Buffer, **attrs: Any
) -> Buffer | None:
    return _pool(b, "max_pool_gradient", x.shape, [x, upstream], attrs, [y, upstream])


@lowers("MaxPoolV2", by_value=(1, 2))
def _max_v2(b: Builder, x: Buffer, ksize: Buffer, strides: Buffer, **attrs: Any) -> Buffer | None:
    return _max(b, x, ksize=sizes_in(ksize) or (), strides=sizes_in(strides) or (), **attrs)


@lowers("MaxPoolGradV2", by_value=(3, 4))
def _max_gradient_v2(b: Builder, *inputs: Buffer, **attrs: Any) -> Buffer | None:
    ksize, strides = (sizes_in(each) or () for each in inputs[3:])
    return _max_gradient(b, *inputs[:3], ksize=ksize, strides=strides, **attrs)


@lowers("AvgPool")
@any_format("images")
def _average(b: Builder, x: Buffer, **attrs: Any) -> Buffer | None:
    return _pool(b, "average_pool", x.shape, [x], attrs)


@lowers("AvgPoolGrad", by_value=(0,))
@any_format("sizes", "images")
def _average_gradient(b: Builder, sizes: Buffer, upstream: Buffer, **attrs: Any) -> Buffer | None:
    return _pool(b, "average_pool_gradient", sizes_in(sizes), [upstream], attrs, [upstream])
