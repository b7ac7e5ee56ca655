"""Convolution layers: plain, transposed and separable."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.compat.v1.layers._base import (
    InputSpec,
    as_function,
    checked_format,
    known_size,
    one_of,
    op_format,
    per_axis,
)  # fmt: skip
from headrace.compat.v1.layers._core import ZEROS, Weighted

__all__ = [
    "Conv1D", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose", "SeparableConv1D",
    "SeparableConv2D", "conv1d", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose",
    "separable_conv1d", "separable_conv2d",
]  # fmt: skip


class _Windowed(Weighted):
    rank: int

    def _configure(self, arguments: dict[str, Any]) -> None:
        super()._configure(arguments)
        self.filters = int(arguments["filters"])
        self.kernel_size, self.strides, self.dilation_rate = (
            per_axis(arguments.get(key, 1), self.rank, key)
            for key in ("kernel_size", "strides", "dilation_rate")
        )
        causal = ["causal"] * (self.rank == 1)
        self.padding = one_of(arguments["padding"], "padding", "valid", "same", *causal)
        self.data_format = checked_format(arguments["data_format"])
        self._channel_axis = 1 if self.data_format == "channels_first" else self.rank + 1
        self._format = op_format(self.data_format, self.rank)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def build(self, input_shape: Any) -> None:
        channels = known_size(self, input_shape, self._channel_axis)
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        self._add_kernels(channels)
        self._add_bias(self.filters)
        self.built = True

    def _add_kernels(self, channels: int) -> None:
        raise NotImplementedError

    def _convolve(self, inputs: Any, padding: str) -> Any:
        raise NotImplementedError

    def _laid_out(self, batch: Any, spatial: Any, channels: Any) -> list[Any]:
        items = [batch, *spatial]
        items.insert(self._channel_axis, channels)
        return items

    def call(self, inputs: Any) -> Any:
        if self.padding == "causal":
            before = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            inputs = tf.pad(inputs, self._laid_out([0, 0], [[before, 0]], [0, 0]))
        outputs = self._convolve(inputs, "SAME" if self.padding == "same" else "VALID")
        return self._finish(outputs, "NCHW" if self._channel_axis == 1 else "NHWC")


class _Conv(_Windowed):
    def __init__(
        self, filters: Any, kernel_size: Any, strides: Any = 1, padding: str = "valid",
        data_format: str = "channels_last", dilation_rate: Any = 1, activation: Any = None,
        use_bias: bool = True, kernel_initializer: Any = None, bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None, bias_regularizer: Any = None,
        activity_regularizer: Any = None, kernel_constraint: Any = None,
        bias_constraint: Any = None, trainable: bool = True, name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        self._configure(locals())

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, channels, self.filters])

    def _convolve(self, inputs: Any, padding: str) -> Any:
        strides, dilations = (self._laid_out(1, x, 1) for x in (self.strides, self.dilation_rate))
        convolve = getattr(tf.nn, f"conv{self.rank}d")
        return convolve(inputs, self.kernel, strides, padding, self._format, dilations)


class _Transposed(_Windowed):
    def __init__(
        self, filters: Any, kernel_size: Any, strides: Any = 1, padding: str = "valid",
        data_format: str = "channels_last", activation: Any = None,
        use_bias: bool = True, kernel_initializer: Any = None, bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None, bias_regularizer: Any = None,
        activity_regularizer: Any = None, kernel_constraint: Any = None,
        bias_constraint: Any = None, trainable: bool = True, name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        self._configure(locals())

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, self.filters, channels])

    def _convolve(self, inputs: Any, padding: str) -> Any:
        sizes = [tf.shape(inputs)[i] if n is None else n for i, n in enumerate(inputs.shape)]
        del sizes[self._channel_axis]
        spatial = [
            size * stride + (max(window - stride, 0) if padding == "VALID" else 0)
            for size, stride, window in zip(sizes[1:], self.strides, self.kernel_size, strict=True)
        ]
        shape = self._laid_out(sizes[0], spatial, self.filters)
        convolve = getattr(tf.nn, f"conv{self.rank}d_transpose")
        strides = self._laid_out(1, self.strides, 1)
        outputs = convolve(inputs, self.kernel, tf.stack(shape), strides, padding, self._format)
        outputs.set_shape([size if isinstance(size, int) else None for size in shape])
        return outputs


class _Separable(_Windowed):
    def __init__(
        self, filters: Any, kernel_size: Any, strides: Any = 1, padding: str = "valid",
        data_format: str = "channels_last", dilation_rate: Any = 1, depth_multiplier: int = 1,
        activation: Any = None, use_bias: bool = True, depthwise_initializer: Any = None,
        pointwise_initializer: Any = None, bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None, pointwise_regularizer: Any = None,
        bias_regularizer: Any = None, activity_regularizer: Any = None,
        depthwise_constraint: Any = None, pointwise_constraint: Any = None,
        bias_constraint: Any = None, trainable: bool = True, name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        self._configure(locals())
        self.depth_multiplier = depth_multiplier

    def _add_kernels(self, channels: int) -> None:
        depthwise = [*self.kernel_size, channels, self.depth_multiplier]
        pointwise = [1] * self.rank + [channels * self.depth_multiplier, self.filters]
        self.depthwise_kernel = self._add("depthwise", depthwise, "depthwise_kernel")
        self.pointwise_kernel = self._add("pointwise", pointwise, "pointwise_kernel")

    def _convolve(self, inputs: Any, padding: str) -> Any:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        strides, dilations = list(self.strides), list(self.dilation_rate)
        height_axis = 2 if self._channel_axis == 1 else 1
        if self.rank == 1:  # A sequence is an image with one row.
            inputs = tf.expand_dims(inputs, height_axis)
            kernels = tf.expand_dims(kernels[0], 0), tf.expand_dims(kernels[1], 0)
            strides, dilations = strides * 2, [1, *dilations]
        strides = [1] * height_axis + strides + [1] * (2 - height_axis)
        layout = op_format(self.data_format, 2)
        outputs = tf.nn.separable_conv2d(inputs, *kernels, strides, padding, layout, dilations)
        return tf.squeeze(outputs, [height_axis]) if self.rank == 1 else outputs


class Conv1D(_Conv):
    """A convolution over sequences."""

    rank = 1


class Conv2D(_Conv):
    """A convolution over images."""

    rank = 2


class Conv3D(_Conv):
    """A convolution over volumes."""

    rank = 3


class Conv2DTranspose(_Transposed):
    """The transpose of a convolution over images, whose strides enlarge them."""

    rank = 2


class Conv3DTranspose(_Transposed):
    """The transpose of a convolution over volumes, whose strides enlarge them."""

    rank = 3


class SeparableConv1D(_Separable):
    """Convolves each channel of a sequence alone, then mixes the channels."""

    rank = 1


class SeparableConv2D(_Separable):
    """Convolves each channel of an image alone, then mixes the channels."""

    rank = 2


conv1d = as_function(Conv1D, "conv1d")
conv2d = as_function(Conv2D, "conv2d")
conv3d = as_function(Conv3D, "conv3d")
conv2d_transpose = as_function(Conv2DTranspose, "conv2d_transpose")
conv3d_transpose = as_function(Conv3DTranspose, "conv3d_transpose")
separable_conv1d = as_function(SeparableConv1D, "separable_conv1d")
separable_conv2d = as_function(SeparableConv2D, "separable_conv2d")
