"""Max and average pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, INDICES, REALS, float32, int64
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.static import static_value, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import (
    ANY_PADDING,
    FORMAT_2D,
    FORMAT_3D,
    INTS,
    PADDING,
    attrs_for,
    batch_by_merging,
    check_shape,
    check_windows_fit,
    sizes_of,
)
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import Gradients, same_shape, shape_of, zeros_like
from headrace._engine.ops._windows import (
    Windows,
    from_channels_last,
    join_axes,
    lay_windows,
    spatial_attr,
    split_axes,
    to_channels_last,
)

Attrs = dict[str, Any]


def _format(attrs: Attrs) -> str:
    return attrs.get("data_format", "NHWC")


def pooling_windows(sizes: Sequence[Any], attrs: Attrs) -> Windows:
    """The windows that a pooling op's attributes lay over an input of these sizes."""
    data_format, explicit = _format(attrs), attrs.get("explicit_paddings", ())
    window = spatial_attr("ksize", attrs["ksize"], len(data_format), data_format)
    windows = lay_windows(
        sizes, window, attrs["strides"], attrs["padding"], data_format, (), explicit
    )
    if explicit and any(
        max(pair) >= size for size, *pair in zip(window, windows.before, windows.after, strict=True)
    ):
        raise ValueError(f"the padding {list(explicit)} must be smaller than the window {window}.")
    return windows


def _channel_window(attrs: Attrs) -> int:
    """How many neighbouring channels a max pooling joins. If more than one, it joins only them."""
    ksize = attrs["ksize"]
    if len(ksize) != 4 or _format(attrs) != "NHWC" or ksize[3] <= 1:
        return 1
    if tuple(ksize[:3]) != (1, 1, 1) or tuple(attrs["strides"]) != tuple(ksize):
        raise NotImplementedError("pooling across channels needs ksize = strides = [1, 1, 1, n].")
    return ksize[3]


def _pooled_shape(x: Tensor, **attrs: Any) -> list[Any]:
    data_format = _format(attrs)
    sizes = sizes_of(x.shape, len(data_format), f"the input, laid out as {data_format},")
    batch, spatial, channels = split_axes(sizes, data_format)
    if (joined := _channel_window(attrs)) > 1:
        return [batch, *spatial, channels and channels // joined]
    windows = pooling_windows(sizes, attrs)
    check_windows_fit(windows)
    return join_axes(batch, windows.output, channels, data_format)


def _padded_for_max(x: np.ndarray, attrs: Attrs) -> tuple[np.ndarray, Windows]:
    windows, x = pooling_windows(x.shape, attrs), to_channels_last(widened(x), _format(attrs))
    return windows.pad(x, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min), windows


def _max_kernel(x: np.ndarray, **attrs: Any) -> np.ndarray:
    if (joined := _channel_window(attrs)) > 1:
        if x.shape[3] % joined:
            raise NotImplementedError(f"{x.shape[3]} channels do not divide into {joined}s.")
        return x.reshape(*x.shape[:3], x.shape[3] // joined, joined).max(-1)
    padded, windows = _padded_for_max(x, attrs)
    result = functools.reduce(np.maximum, (padded[seen] for _, seen in windows.taps()))
    return from_channels_last(result, _format(attrs))


def _winners(x: np.ndarray, attrs: Attrs) -> np.ndarray:
    """For each window, where its first maximum lies in the flattened input."""
    padded, windows = _padded_for_max(x, attrs)
    places = np.arange(x.size).reshape(x.shape)
    places = windows.pad(to_channels_last(places, _format(attrs)), -1)
    (_, first), *others = windows.taps()
    best, winners = padded[first], places[first]
    for _, seen in others:
        better = (padded[seen] > best) | (winners < 0)
        best = np.where(better, padded[seen], best)
        winners = np.where(better, places[seen], winners)
    return from_channels_last(winners, _format(attrs))


def add_at(shape: Sequence[int], places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An array of zeros with each value added at its place, which counts flat."""
    check_shape("the gradient", values.shape, places.shape)
    return np.bincount(places.ravel(), widened(values).ravel(), math.prod(shape)).reshape(shape)


def _max_grad_kernel(x: np.ndarray, y: np.ndarray, upstream: np.ndarray, **attrs: Any) -> Any:
    winners = _winners(x, attrs)
    check_shape("orig_output", y.shape, winners.shape)
    return add_at(x.shape, winners, upstream)


def _max_grad_grad_kernel(x: np.ndarray, y: np.ndarray, upstream: np.ndarray, **attrs: Any) -> Any:
    check_shape("the gradient", upstream.shape, x.shape)
    return upstream.ravel()[_winners(x, attrs)]


def _link_max_gradients(pool: OpDef, grad: OpDef, grad_grad: OpDef) -> None:
    """The window is in the attributes or in the last inputs, and is passed on either way."""
    pool.gradient(
        lambda call, upstream: (
            grad(
                call.inputs[0], call.outputs[0], upstream, *call.inputs[1:], **attrs_for(grad, call)
            ),
            *[None] * len(call.inputs[1:]),
        )
    )

    def transposed(op: OpDef, call: OpCall, upstream: Tensor) -> Gradients:
        x, y, _, *window = call.inputs
        flat = [
            zeros_like(t) if needed else None
            for t, needed in zip((x, y), call.needed, strict=False)
        ]
        return *flat, op(x, y, upstream, *window, **attrs_for(op, call)), *[None] * len(window)

    grad.gradient(functools.partial(transposed, grad_grad))
    grad_grad.gradient(functools.partial(transposed, grad))
    grad.shape(same_shape)
    grad_grad.shape(lambda x, y, *rest: y.shape)
    batch_by_merging(pool, 0)
    batch_by_merging(grad, 0, 1, 2)
    batch_by_merging(grad_grad, 0, 1, 2)


_POOL_2D: Attrs = {"ksize": INTS, "strides": INTS, "padding": PADDING, "data_format": FORMAT_2D}
_PADDED_2D: Attrs = _POOL_2D | ANY_PADDING
_POOL_3D: Attrs = _POOL_2D | {"data_format": FORMAT_3D}
_ANY_REAL = Attr("type", float32, REALS)
_POOL = "input: T -> output: T"
_GRAD = "orig_input: T, orig_output: T, grad: T -> output: T"

max_pool = define_op("MaxPool", _POOL, T=_ANY_REAL, **_PADDED_2D)
max_pool_grad = define_op("MaxPoolGrad", _GRAD, T=_ANY_REAL, **_PADDED_2D)
max_pool_grad_grad = define_op("MaxPoolGradGrad", _GRAD, T=REALS, **_POOL_2D)
_max_3d = (
    define_op("MaxPool3D", _POOL, T=FLOATS, **_POOL_3D),
    define_op(
        "MaxPool3DGrad",
        "orig_input: TInput, orig_output: TInput, grad: T -> output: T",
        T=_ANY_REAL,
        TInput=_ANY_REAL,
        **_POOL_3D,
    ),
    define_op("MaxPool3DGradGrad", _GRAD, T=REALS, **_POOL_3D),
)
_MAX_KERNELS: tuple[Any, ...] = (_max_kernel, _max_grad_kernel, _max_grad_grad_kernel)
for _ops in ((max_pool, max_pool_grad, max_pool_grad_grad), _max_3d):
    _link_max_gradients(*_ops)
    _ops[0].shape(_pooled_shape)
    for _op, _kernel in zip(_ops, _MAX_KERNELS, strict=True):
        _op.kernel(_kernel)


def _define_with_window_inputs(op_type: str, signature: str, kernel: Any, dtype: Any) -> OpDef:
    signature = signature.replace(" ->", ", ksize: int32, strides: int32 ->")
    op = define_op(op_type, signature, T=dtype, padding=PADDING, data_format=FORMAT_2D)

    @op.kernel
    def run(*inputs: np.ndarray, **attrs: Any) -> np.ndarray:
        return kernel(*inputs[:-2], ksize=inputs[-2].tolist(), strides=inputs[-1].tolist(), **attrs)

    return op


max_pool_v2 = _define_with_window_inputs("MaxPoolV2", _POOL, _max_kernel, _ANY_REAL)
_link_max_gradients(
    max_pool_v2,
    _define_with_window_inputs("MaxPoolGradV2", _GRAD, _max_grad_kernel, _ANY_REAL),
    _define_with_window_inputs("MaxPoolGradGradV2", _GRAD, _max_grad_grad_kernel, REALS),
)


@max_pool_v2.shape
def _max_pool_v2_shape(x: Tensor, ksize: Tensor, strides: Tensor, **attrs: Any) -> list[Any]:
    window, steps = static_value(ksize), static_value(strides)
    if window is None or steps is None:
        return [sizes_of(x.shape, 4, "the input")[0], None, None, None]
    return _pooled_shape(x, ksize=window.tolist(), strides=steps.tolist(), **attrs)


_ARGMAX: Attrs = {
    "ksize": INTS,
    "strides": INTS,
    "padding": PADDING,
    "include_batch_in_index": False,
    "T": REALS,
}
_ARGMAX_GRAD = "input: T, grad: T, argmax: Targmax -> output: T"
with_argmax = define_op(
    "MaxPoolWithArgmax",
    "input: T -> output: T, argmax: Targmax",
    Targmax=Attr("type", int64, INDICES),
    **_ARGMAX,
)
argmax_grad = define_op("MaxPoolGradWithArgmax", _ARGMAX_GRAD, Targmax=INDICES, **_ARGMAX)
argmax_grad_grad = define_op("MaxPoolGradGradWithArgmax", _ARGMAX_GRAD, Targmax=INDICES, **_ARGMAX)
with_argmax.shape(lambda x, **attrs: [_pooled_shape(x, **attrs)] * 2)
argmax_grad.shape(same_shape)
argmax_grad_grad.shape(lambda x, upstream, argmax: argmax.shape)


def image_starts(x: np.ndarray, included: bool) -> Any:
    """What turns places within one image into places within the batch."""
    return 0 if included else np.arange(len(x)).reshape(-1, 1, 1, 1) * math.prod(x.shape[1:])


def _places(x: np.ndarray, argmax: np.ndarray, included: bool) -> np.ndarray:
    places = argmax + image_starts(x, included)
    if places.size and not 0 <= places.min() <= places.max() < x.size:
        raise ValueError(f"argmax points outside the input, which has shape {x.shape}.")
    return places


@with_argmax.kernel
def _with_argmax_kernel(x: np.ndarray, *, include_batch_in_index: bool, **attrs: Any) -> Any:
    winners = _winners(x, attrs)
    return x.ravel()[winners], winners - image_starts(x, include_batch_in_index)


@argmax_grad.kernel
def _argmax_grad_kernel(
    x: np.ndarray, upstream: np.ndarray, argmax: np.ndarray, *, include_batch_in_index: bool
) -> np.ndarray:
    return add_at(x.shape, _places(x, argmax, include_batch_in_index), upstream)


@argmax_grad_grad.kernel
def _argmax_grad_grad_kernel(
    x: np.ndarray, upstream: np.ndarray, argmax: np.ndarray, *, include_batch_in_index: bool
) -> np.ndarray:
    check_shape("the gradient", upstream.shape, x.shape)
    return upstream.ravel()[_places(x, argmax, include_batch_in_index)]


@with_argmax.gradient
def _with_argmax_gradient(call: OpCall, upstream: Tensor, _: None) -> Gradients:
    return (argmax_grad(call.inputs[0], upstream, call.outputs[1], **attrs_for(argmax_grad, call)),)


def _transposed_by_argmax(op: OpDef, call: OpCall, upstream: Tensor) -> Gradients:
    x, _, argmax = call.inputs
    return None, op(x, upstream, argmax, **attrs_for(op, call)), None


argmax_grad.gradient(functools.partial(_transposed_by_argmax, argmax_grad_grad))
argmax_grad_grad.gradient(functools.partial(_transposed_by_argmax, argmax_grad))


def _window_sums(x: np.ndarray, windows: Windows) -> np.ndarray:
    padded = windows.pad(x)
    wide = np.float64 if math.prod(windows.window) > 64 else x.dtype
    total = np.zeros((len(x), *windows.output, x.shape[-1]), wide)
    for _, seen in windows.taps():
        total += padded[seen]
    return total


def _window_counts(windows: Windows, dtype: Any) -> np.ndarray:
    """How many values each window averages: padding does not count."""
    return _window_sums(np.ones((1, *windows.input, 1), dtype), windows)


def _average_kernel(x: np.ndarray, **attrs: Any) -> np.ndarray:
    windows, x = pooling_windows(x.shape, attrs), to_channels_last(widened(x), _format(attrs))
    result = _window_sums(x, windows) / _window_counts(windows, x.dtype)
    return from_channels_last(result, _format(attrs))


def _average_grad_kernel(sizes: np.ndarray, upstream: np.ndarray, **attrs: Any) -> np.ndarray:
    data_format, windows = _format(attrs), pooling_windows(sizes.tolist(), attrs)
    batch, _, channels = split_axes(sizes.tolist(), data_format)
    check_shape(
        "the gradient", upstream.shape, join_axes(batch, windows.output, channels, data_format)
    )
    upstream = to_channels_last(widened(upstream), data_format)
    shares = upstream / _window_counts(windows, upstream.dtype)
    padded = windows.canvas(batch, channels, shares.dtype)
    for _, seen in windows.taps():
        padded[seen] += shares
    return from_channels_last(windows.crop(padded), data_format)


def _define_average(op_type: str, signature: str, attrs: Attrs) -> None:
    pool = define_op(op_type, signature, T=FLOATS, **attrs)
    grad = define_op(
        f"{op_type}Grad", "orig_input_shape: int32, grad: T -> output: T", T=FLOATS, **attrs
    )
    pool.shape(_pooled_shape)
    pool.kernel(_average_kernel)
    pool.gradient(lambda call, dy: (grad(shape_of(call.inputs[0]), dy, **attrs_for(grad, call)),))
    batch_by_merging(pool, 0)
    grad.shape(lambda sizes, dy, *, data_format: value_as_shape(sizes).with_rank(len(data_format)))
    grad.kernel(_average_grad_kernel)
    grad.gradient(lambda call, upstream: (None, pool(upstream, **attrs_for(pool, call))))


_define_average("AvgPool", "value: T -> output: T", _POOL_2D)
_define_average("AvgPool3D", _POOL, _POOL_3D)
