"""Convolution, pooling, normalization and resizing in ONNX, which puts channels first.

Each op transposes there and back. ONNX Runtime cancels the transposes between neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.onnx.builder import Builder, UnsupportedError, Value, lowers
from headrace._engine.ops._windows import is_channels_first, lay_windows, split_axes


def _channels_first(b: Builder, x: Value, data_format: str, op: Callable[[Value], Value]) -> Value:
    if is_channels_first(data_format):
        return op(x)
    rank = len(x.shape)
    return b.transposed(
        op(b.transposed(x, [0, rank - 1, *range(1, rank - 1)])), [0, *range(2, rank), 1]
    )


def _geometry(shape: Sequence[int], window: Sequence[int], attrs: dict[str, Any]) -> dict[str, Any]:
    names = "strides", "padding", "data_format", "dilations", "explicit_paddings"
    laid = lay_windows(shape, window, *[attrs.get(name, ()) for name in names])
    found = {"kernel_shape": window, "strides": laid.strides, "pads": laid.before + laid.after}
    return found | ({"dilations": laid.dilations} if "dilations" in attrs else {})


def _weights(b: Builder, kernel: Value, rank: int) -> Value:
    return b.transposed(kernel, [rank - 1, rank - 2, *range(rank - 2)])


@lowers("Conv2D Conv3D")
def _convolution(b: Builder, x: Value, kernel: Value, **attrs: Any) -> Value:
    geometry = _geometry(x.shape, kernel.shape[:-2], attrs)
    group = split_axes(x.shape, attrs["data_format"])[2] // kernel.shape[-2]
    weights = _weights(b, kernel, len(x.shape))
    return _channels_first(
        b, x, attrs["data_format"], lambda y: b.Conv(y, weights, group=group, **geometry)
    )


@lowers("DepthwiseConv2dNative")
def _depthwise(b: Builder, x: Value, kernel: Value, **attrs: Any) -> Value:
    shape = (*kernel.shape[:2], 1, kernel.shape[2] * kernel.shape[3])
    grouped = b.reshaped(kernel, shape)
    grouped.shape = shape
    return _convolution(b, x, grouped, **attrs)


@lowers("Conv2DBackpropInput")
def _transposed_convolution(
    b: Builder, sizes: Value, kernel: Value, x: Value, **attrs: Any
) -> Value:
    shape, data_format = b.output_shapes[0], attrs["data_format"]
    _, wanted, channels = split_axes(shape, data_format)
    geometry = _geometry(shape, kernel.shape[:2], attrs)
    if channels != kernel.shape[2]:
        raise UnsupportedError("it has groups")
    given, pads = np.array(split_axes(x.shape, data_format)[1]), np.array(geometry["pads"])
    reach = (np.array(kernel.shape[:2]) - 1) * geometry["dilations"] + 1
    extra = wanted - ((given - 1) * geometry["strides"] + reach - pads[:2] - pads[2:])
    weights = _weights(b, kernel, 4)
    return _channels_first(
        b,
        x,
        data_format,
        lambda y: b.ConvTranspose(y, weights, output_padding=extra.tolist(), **geometry),
    )


def _define_pool(op_types: str, onnx_type: str) -> None:
    @lowers(op_types)
    def rule(b: Builder, x: Value, **attrs: Any) -> Value:
        batch, window, channels = split_axes(attrs["ksize"], attrs["data_format"])
        if (batch, channels) != (1, 1):
            raise UnsupportedError("it pools across channels")
        geometry = _geometry(x.shape, window, attrs)
        return _channels_first(
            b, x, attrs["data_format"], lambda y: getattr(b, onnx_type)(y, **geometry)
        )


_define_pool("MaxPool MaxPool3D", "MaxPool")
_define_pool("AvgPool AvgPool3D", "AveragePool")


@lowers("BiasAdd")
def _bias_add(b: Builder, x: Value, bias: Value, *, data_format: str) -> Value:
    trailing = [1] * (len(x.shape) - 2) * is_channels_first(data_format)
    return b.Add(x, b.reshaped(bias, [*bias.shape, *trailing]) if trailing else bias)


@lowers("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(
    b: Builder, x: Value, *statistics: Value, epsilon: float, data_format: str, is_training: bool
) -> Value:
    if is_training:
        raise UnsupportedError("it is in training mode")
    return _channels_first(
        b, x, data_format, lambda y: b.BatchNormalization(y, *statistics, epsilon=epsilon)
    )


@lowers("LRN")
def _local_response(
    b: Builder, x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    size = 2 * depth_radius + 1
    return _channels_first(
        b, x, "NHWC", lambda y: b.LRN(y, size=size, bias=bias, alpha=alpha * size, beta=beta)
    )


def _resized(b: Builder, x: Value, **how: str) -> Value:
    batch, height, width, channels = b.output_shapes[0]
    return _channels_first(
        b, x, "NHWC", lambda y: b.Resize(y, None, None, [batch, channels, height, width], **how)
    )


@lowers("ResizeBilinear")
def _bilinear(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    mapping = (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )
    return _resized(b, x, mode="linear", coordinate_transformation_mode=mapping)


@lowers("ResizeNearestNeighbor")
def _nearest(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    # ONNX rounds differently at ties, so the rows and columns are picked here.
    for axis in (1, 2):
        old, new = x.shape[axis], b.output_shapes[0][axis]
        scale = (
            np.float32(old - 1) / (new - 1) if align_corners and new > 1 else np.float32(old) / new
        )
        places = (np.arange(new, dtype=np.float32) + 0.5 * half_pixel_centers) * scale
        picks = np.minimum(np.floor(places + 0.5 * align_corners), old - 1).astype(np.int64)
        shape, x = x.shape, b.Gather(x, picks, axis=axis)
        x.shape = shape
    return x
