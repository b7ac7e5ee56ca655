"""Max and average pooling over one to three spatial axes."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.nn._arguments import format_for, height_axis, padding_attrs, per_axis, with_height

__all__ = [
    "avg_pool", "avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool", "max_pool1d", "max_pool2d",
    "max_pool3d", "max_pool_with_argmax",
]  # fmt: skip


def _pool(
    op_type: str, x: Any, ksize: Any, strides: Any, padding: Any, data_format: str, name: str | None
) -> Tensor:
    ksize, strides = (
        per_axis(ksize, data_format, "ksize"),
        per_axis(strides, data_format, "strides"),
    )
    if min(ksize) < 1:
        raise ValueError(f"ksize must be positive, got {ksize}.")
    if not isinstance(padding, (str, bytes)) and (op_type != "MaxPool" or len(data_format) == 5):
        raise ValueError("Only max pooling in one or two dimensions takes explicit padding.")
    if len(data_format) > 3:
        op = getattr(raw, op_type if len(data_format) == 4 else f"{op_type}3D")
        attrs = padding_attrs(padding)
        return op(x, ksize=ksize, strides=strides, data_format=data_format, name=name, **attrs)
    with op_scope(name, op_type) as scope:
        axis, padding = height_axis(data_format), with_height(padding, data_format, [0, 0])
        ksize, strides = with_height(ksize, data_format), with_height(strides, data_format)
        x = raw.ExpandDims(x, axis)
        y = _pool(op_type, x, ksize, strides, padding, format_for(2, data_format), scope)
        return raw.Squeeze(y, squeeze_dims=[axis])


def _format_of(x: Tensor, data_format: str | None) -> str:
    rank = x.shape.rank or (data_format and len(data_format))
    if not rank:
        raise ValueError("Pooling needs an input of known rank, or a data_format.")
    return format_for(rank - 2, data_format)


def max_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The maximum of each window, over as many spatial axes as the input has."""
    x = convert_to_tensor(input)
    return _pool("MaxPool", x, ksize, strides, padding, _format_of(x, data_format), name)


def max_pool1d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of each window over sequences."""
    data_format = format_for(1, data_format)
    return _pool("MaxPool", input, ksize, strides, padding, data_format, name or "MaxPool1d")


def max_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of each window over images."""
    data_format = format_for(2, data_format)
    return _pool("MaxPool", input, ksize, strides, padding, data_format, name or "MaxPool2d")


def max_pool3d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of each window over volumes."""
    data_format = format_for(3, data_format)
    return _pool("MaxPool", input, ksize, strides, padding, data_format, name or "MaxPool3D")


def avg_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, over as many spatial axes as the input has."""
    x = convert_to_tensor(input)
    return _pool("AvgPool", x, ksize, strides, padding, _format_of(x, data_format), name)


def avg_pool1d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window over sequences."""
    data_format = format_for(1, data_format)
    return _pool("AvgPool", input, ksize, strides, padding, data_format, name or "AvgPool1D")


def avg_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window over images."""
    data_format = format_for(2, data_format)
    return _pool("AvgPool", input, ksize, strides, padding, data_format, name or "AvgPool2D")


def avg_pool3d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window over volumes."""
    data_format = format_for(3, data_format)
    return _pool("AvgPool", input, ksize, strides, padding, data_format, name or "AvgPool3D")


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window, and where it lies in the flattened image or batch."""
    if data_format != "NHWC":
        raise ValueError(
            f"max_pool_with_argmax takes only data_format='NHWC', got {data_format!r}."
        )
    return raw.MaxPoolWithArgmax(
        input,
        ksize=per_axis(ksize, data_format, "ksize"),
        strides=per_axis(strides, data_format, "strides"),
        padding=padding,
        Targmax=output_dtype,
        include_batch_in_index=include_batch_in_index,
        name=name,
    )
