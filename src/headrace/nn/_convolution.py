"""Convolutions over one to three spatial axes, and their transposes."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.nn._arguments import (
    format_for,
    height_axis,
    padding_attrs,
    per_axis,
    with_height,
    with_one_batch_axis,
)

__all__ = [
    "atrous_conv2d", "atrous_conv2d_transpose", "conv1d", "conv1d_transpose", "conv2d",
    "conv2d_transpose", "conv3d", "conv3d_transpose", "conv_transpose", "convolution",
    "depthwise_conv2d", "depthwise_conv2d_backprop_filter", "depthwise_conv2d_backprop_input",
    "separable_conv2d",
]  # fmt: skip


def window_attrs(
    spatial: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    """The attributes of a convolution op. For one spatial axis, those of the 2-D op."""
    data_format = format_for(spatial, data_format)
    strides = per_axis(strides, data_format, "strides")
    dilations = per_axis(dilations, data_format, "dilations")
    if spatial == 1:
        strides, dilations = with_height(strides, data_format), with_height(dilations, data_format)
        padding, data_format = with_height(padding, data_format, [0, 0]), format_for(2, data_format)
    attrs = padding_attrs(padding)
    attrs.update(strides=strides, dilations=dilations, data_format=data_format)
    return attrs


def _convolve(
    spatial: int, x: Any, filters: Any, attrs: dict[str, Any], name: str | None
) -> Tensor:
    x = convert_to_tensor(
        x, dtype_hint=filters.dtype if hasattr(filters, "__tf_tensor__") else None
    )
    if (x.shape.rank or 0) > spatial + 2:
        with op_scope(name, "squeeze_batch_dims") as scope:
            return with_one_batch_axis(
                lambda flat: _convolve(spatial, flat, filters, attrs, None), x, spatial + 1, scope
            )
    if spatial > 1:
        return (raw.Conv2D if spatial == 2 else raw.Conv3D)(x, filters, name=name, **attrs)
    with op_scope(name, "conv1d") as scope:
        axis = height_axis(attrs["data_format"])
        filters = raw.ExpandDims(convert_to_tensor(filters, dtype_hint=x.dtype), 0)
        y = raw.Conv2D(raw.ExpandDims(x, axis), filters, name=scope, **attrs)
        return raw.Squeeze(y, squeeze_dims=[axis])


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters [width, in, out] over sequences."""
    attrs = window_attrs(1, stride, padding, data_format, dilations)
    return _convolve(1, input, filters, attrs, name)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters [height, width, in, out] over images.

    Images with a multiple of `in` channels are convolved in that many groups.
    """
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return _convolve(2, input, filters, attrs, name)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters [depth, height, width, in, out] over volumes."""
    attrs = window_attrs(3, strides, padding, data_format, dilations)
    return _convolve(3, input, filters, attrs, name)


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, as the rank of the filters says."""
    input, filters = raw.Conv2D.convert_inputs((input, filters), {})
    rank = filters.shape.rank or input.shape.rank
    if rank is None:
        raise ValueError("The rank of the input or of the filters must be known.")
    attrs = window_attrs(rank - 2, strides, padding, data_format, dilations)
    return _convolve(rank - 2, input, filters, attrs, name or "convolution")


def atrous_conv2d(
    value: Any, filters: Any, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    """`conv2d` with stride 1 and filters dilated by `rate`."""
    return convolution(value, filters, None, padding, None, rate, name)


def _transposed(
    spatial: int, x: Any, filters: Any, output_shape: Any, attrs: dict[str, Any], name: str | None
) -> Tensor:
    with op_scope(name, f"conv{spatial}d_transpose") as scope:
        sizes = convert_to_tensor(output_shape, dtype_hint=dtypes.int32, name="input_sizes")
        if sizes.dtype is not dtypes.int32:
            sizes = raw.Cast(sizes, DstT=dtypes.int32)
        if spatial > 1:
            op = raw.Conv2DBackpropInput if spatial == 2 else raw.Conv3DBackpropInputV2
            return op(sizes, filters, x, name=scope, **attrs)
        axis = height_axis(attrs["data_format"])
        x, filters = raw.Conv2D.convert_inputs((x, filters), {})
        sizes = raw.ConcatV2([sizes[:axis], [1], sizes[axis:]], 0)
        filters, x = raw.ExpandDims(filters, 0), raw.ExpandDims(x, axis)
        y = raw.Conv2DBackpropInput(sizes, filters, x, name=scope, **attrs)
        return raw.Squeeze(y, squeeze_dims=[axis])


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`. Filters are [width, out, in]."""
    attrs = window_attrs(1, strides, padding, data_format, dilations)
    return _transposed(1, input, filters, output_shape, attrs, name)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`. Filters are [height, width, out, in]."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return _transposed(2, input, filters, output_shape, attrs, name)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`. Filters are [depth, height, width, out, in]."""
    attrs = window_attrs(3, strides, padding, data_format, dilations)
    return _transposed(3, input, filters, output_shape, attrs, name)


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `convolution`, for as many spatial axes as `output_shape` has."""
    rank = output_shape.shape[0] if isinstance(output_shape, Tensor) else len(output_shape)
    if rank is None:
        raise ValueError("The length of `output_shape` must be known.")
    spatial = int(rank) - 2
    attrs = window_attrs(spatial, strides, padding, data_format, dilations)
    return _transposed(spatial, input, filters, output_shape, attrs, name or "conv_transpose")


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    """The transpose of `atrous_conv2d`."""
    name = name or "atrous_conv2d_transpose"
    return conv2d_transpose(value, filters, output_shape, 1, padding, None, rate, name)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Convolve each channel with its own filters, which are [height, width, in, multiplier]."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNative(input, filter, name=name or "depthwise", **attrs)


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its input."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    op = raw.DepthwiseConv2dNativeBackpropInput
    return op(input_sizes, filter, out_backprop, name=name, **attrs)


def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its filter."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    op = raw.DepthwiseConv2dNativeBackpropFilter
    return op(input, filter_sizes, out_backprop, name=name, **attrs)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then a 1x1 convolution that mixes the channels."""
    with op_scope(name, "separable_conv2d") as scope:
        y = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
        mixer = convert_to_tensor(pointwise_filter, dtype_hint=y.dtype, name="pointwise_filter")
        if not mixer.shape.is_compatible_with([1, 1, None, None]):
            raise ValueError(f"pointwise_filter must be [1, 1, in, out], got {mixer.shape}.")
        return conv2d(y, mixer, 1, "VALID", data_format, None, scope)
