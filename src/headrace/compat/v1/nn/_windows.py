"""TensorFlow 1's convolutions and pooling. `use_cudnn_on_gpu` is a hint that is not needed."""

from __future__ import annotations

from typing import Any

from headrace import nn
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace.nn._arguments import either
from headrace.nn._convolution import window_attrs

__all__ = [
    "avg_pool", "avg_pool2d", "conv1d", "conv2d", "conv2d_backprop_filter", "conv2d_backprop_input",
    "conv2d_transpose", "conv3d", "conv3d_backprop_filter", "conv3d_backprop_filter_v2",
    "conv3d_transpose", "convolution", "depthwise_conv2d", "depthwise_conv2d_native", "dilation2d",
    "erosion2d", "fractional_avg_pool", "fractional_max_pool", "max_pool", "max_pool_with_argmax",
    "pool", "separable_conv2d",
]  # fmt: skip


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = None,
    data_format: Any = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.conv1d`, with TensorFlow 1's arguments."""
    input = either("input", input, "value", value)
    return nn.conv1d(input, filters, stride, padding, data_format, dilations, name)


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """`tf.nn.conv2d`, with TensorFlow 1's arguments."""
    filters = either("filters", filters, "filter", filter)
    return nn.conv2d(input, filters, strides, padding, data_format, dilations, name)


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: Any = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """`tf.nn.conv3d`, with TensorFlow 1's arguments."""
    filters = either("filters", filters, "filter", filter)
    return nn.conv3d(input, filters, strides, padding, data_format, dilations, name)


def convolution(
    input: Any,
    filter: Any,
    padding: Any,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.convolution`, with TensorFlow 1's arguments."""
    filters = either("filters", filters, "filter", filter)
    dilations = either("dilations", dilations, "dilation_rate", dilation_rate)
    return nn.convolution(input, filters, strides, padding, data_format, dilations, name)


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: Any = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.conv2d_transpose`, with TensorFlow 1's arguments."""
    input = either("input", input, "value", value)
    filters = either("filters", filters, "filter", filter)
    return nn.conv2d_transpose(
        input, filters, output_shape, strides, padding, data_format, dilations, name
    )


def conv3d_transpose(
    value: Any,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: Any = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.conv3d_transpose`, with TensorFlow 1's arguments."""
    input = either("input", input, "value", value)
    filters = either("filters", filters, "filter", filter)
    return nn.conv3d_transpose(
        input, filters, output_shape, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """The gradient of `conv2d` for its input."""
    filters = either("filters", filters, "filter", filter)
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.Conv2DBackpropInput(input_sizes, filters, out_backprop, name=name, **attrs)


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` for its filter."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.Conv2DBackpropFilter(input, filter_sizes, out_backprop, name=name, **attrs)


def conv3d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d` for its filter."""
    attrs = window_attrs(3, strides, padding, data_format, dilations)
    return raw.Conv3DBackpropFilterV2(input, filter_sizes, out_backprop, name=name, **attrs)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.depthwise_conv2d`, with TensorFlow 1's arguments."""
    dilations = either("dilations", dilations, "rate", rate)
    return nn.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, name)


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """`tf.nn.depthwise_conv2d`, named after its op."""
    name = name or "DepthwiseConv2dNative"
    return nn.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, name)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.separable_conv2d`, with TensorFlow 1's arguments."""
    dilations = either("dilations", dilations, "rate", rate)
    return nn.separable_conv2d(
        input, depthwise_filter, pointwise_filter, strides, padding, data_format, dilations, name
    )


def max_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """`tf.nn.max_pool2d`, with TensorFlow 1's arguments."""
    input = either("input", input, "value", value)
    return nn.max_pool2d(input, ksize, strides, padding, data_format, name or "MaxPool")


def avg_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """`tf.nn.avg_pool2d`, with TensorFlow 1's arguments."""
    input = either("input", input, "value", value)
    return nn.avg_pool2d(input, ksize, strides, padding, data_format, name or "AvgPool")


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: Any = False,
) -> Any:
    """`tf.nn.max_pool_with_argmax`, with TensorFlow 1's arguments."""
    dtype = either("output_dtype", output_dtype, "Targmax", Targmax)
    return nn.max_pool_with_argmax(
        input, ksize, strides, padding, data_format, dtype, include_batch_in_index, name
    )


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: Any,
    padding: Any,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.pool`, with TensorFlow 1's arguments."""
    dilations = either("dilations", dilations, "dilation_rate", dilation_rate)
    return nn.pool(
        input, window_shape, pooling_type, strides, padding, data_format, dilations, name
    )


def fractional_max_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: Any = False,
    overlapping: Any = False,
    deterministic: Any = False,
    seed: Any = 0,
    seed2: Any = 0,
    name: str | None = None,
) -> Any:
    """`tf.nn.fractional_max_pool`, with the op's own seeds."""
    options = {"pseudo_random": pseudo_random, "overlapping": overlapping}
    options.update(deterministic=deterministic, seed=seed, seed2=seed2, name=name)
    return raw.FractionalMaxPool(value, pooling_ratio=pooling_ratio, **options)


def fractional_avg_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: Any = False,
    overlapping: Any = False,
    deterministic: Any = False,
    seed: Any = 0,
    seed2: Any = 0,
    name: str | None = None,
) -> Any:
    """`tf.nn.fractional_avg_pool`, with the op's own seeds."""
    options = {"pseudo_random": pseudo_random, "overlapping": overlapping}
    options.update(deterministic=deterministic, seed=seed, seed2=seed2, name=name)
    return raw.FractionalAvgPool(value, pooling_ratio=pooling_ratio, **options)


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`tf.nn.dilation2d`, with TensorFlow 1's arguments."""
    filters = either("filters", filters, "filter", filter)
    dilations = either("dilations", dilations, "rates", rates)
    return nn.dilation2d(input, filters, strides, padding, "NHWC", dilations, name)


def erosion2d(
    value: Any, kernel: Any, strides: Any, rates: Any, padding: Any, name: str | None = None
) -> Tensor:
    """`tf.nn.erosion2d`, with TensorFlow 1's arguments."""
    return nn.erosion2d(value, kernel, strides, padding, "NHWC", rates, name)


avg_pool2d = avg_pool
conv3d_backprop_filter_v2 = conv3d_backprop_filter
