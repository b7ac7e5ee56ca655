"""The few convolution functions that TensorFlow exports at the top level."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace.nn._convolution import convolution

__all__ = ["conv", "conv2d_backprop_filter_v2", "conv2d_backprop_input_v2"]

_FORMATS = {"CHANNELS_LAST": "NHWC", "CHANNELS_FIRST": "NCHW"}


def conv(
    input: Any,
    filter: Any,
    strides: Any,
    padding: str,
    explicit_paddings: Any = (),
    data_format: str = "CHANNELS_LAST",
    dilations: Any = (),
    batch_dims: int = 1,
    groups: int = 1,
    name: str | None = None,
) -> Tensor:
    """`tf.nn.convolution`, checking that the shapes imply `batch_dims` and `groups`."""
    x, filters = raw.Conv2D.convert_inputs((input, filter), {})
    if data_format not in _FORMATS:
        raise ValueError(f"data_format must be one of {list(_FORMATS)}, got {data_format!r}.")
    if x.shape and filters.shape:
        sizes = x.shape.with_rank(len(filters.shape) + batch_dims - 1).as_list()
        channels, depth = (
            sizes[-1 if data_format == "CHANNELS_LAST" else batch_dims],
            filters.shape.as_list()[-2],
        )
        if None not in (channels, depth) and channels != depth * groups:
            raise ValueError(f"{groups} groups of {depth} do not make the {channels} channels.")
    pairs = list(zip(explicit_paddings[::2], explicit_paddings[1::2], strict=True))
    pads = pairs if padding == "EXPLICIT" else padding
    return convolution(
        x, filters, strides, pads, _FORMATS[data_format], dilations or None, name or "Conv"
    )


def conv2d_backprop_input_v2(
    input: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: str,
    use_cudnn_on_gpu: bool = True,
    explicit_paddings: Any = (),
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of a 2-D convolution for `input`, of which only the shape matters."""
    attrs = {"strides": strides, "padding": padding, "explicit_paddings": explicit_paddings}
    attrs.update(data_format=data_format, dilations=dilations, name=name)
    return raw.Conv2DBackpropInputV2(input, filter, out_backprop, **attrs)


def conv2d_backprop_filter_v2(
    input: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: str,
    use_cudnn_on_gpu: bool = True,
    explicit_paddings: Any = (),
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of a 2-D convolution for `filter`, of which only the shape matters."""
    attrs = {"strides": strides, "padding": padding, "explicit_paddings": explicit_paddings}
    attrs.update(data_format=data_format, dilations=dilations, name=name)
    return raw.Conv2DBackpropFilterV2(input, filter, out_backprop, **attrs)
