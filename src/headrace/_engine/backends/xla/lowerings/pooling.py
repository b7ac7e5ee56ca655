"""Pooling, patches and morphology: the ops that slide a window without multiplying."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    is_integer,
    transposed_map,
    widened,
)
from headrace._engine.ops._nn_rules import check_shape
from headrace._engine.ops._numeric import lowest
from headrace._engine.ops._windows import (
    Windows,
    from_channels_last,
    join_axes,
    lay_windows,
    spatial_attr,
    to_channels_last,
)
from headrace._engine.ops.pooling import image_starts, pooling_windows

Attrs = dict[str, Any]


def _pool(x: Value, start: Any, combine: Any, attrs: Attrs) -> Value:
    windows, layout = pooling_windows(x.shape, attrs), attrs.get("data_format", "NHWC")
    pairs = join_axes((0, 0), list(zip(windows.before, windows.after, strict=True)), (0, 0), layout)
    return lax.reduce_window(
        x, x.dtype.type(start), combine, attrs["ksize"], attrs["strides"], pairs
    )


@lowers("MaxPool", "MaxPool3D")
def _max_pool(x: Value, **attrs: Any) -> Value:
    x, ksize = widened(x), attrs["ksize"]
    if attrs["data_format"] == "NHWC" and ksize[3] > 1:
        return x.reshape(*x.shape[:3], x.shape[3] // ksize[3], ksize[3]).max(-1)
    return _pool(x, lowest(x.dtype), lax.max, attrs)


@lowers("MaxPoolGrad", "MaxPool3DGrad")
def _max_pool_grad(x: Value, y: Value, dy: Value, **attrs: Any) -> Value:
    if is_integer(x) or is_integer(dy) or not dy.size:
        return _add_at(x.shape, _winners(x, attrs), dy)
    pooled, backward = jax.vjp(lambda x: _pool(x, -np.inf, lax.max, attrs), widened(x))
    check_shape("the gradient", dy.shape, pooled.shape)
    return backward(dy.astype(pooled.dtype))[0]


def _padded(x: Value, windows: Windows, fill: Any) -> Value:
    inner = [
        (before, after, 0) for before, after in zip(windows.before, windows.after, strict=True)
    ]
    return lax.pad(x, x.dtype.type(fill), [(0, 0, 0), *inner, (0, 0, 0)])


def _numbered(x: Value) -> Value:
    return jnp.arange(x.size, dtype=np.int32 if x.size < 2**31 else np.int64).reshape(x.shape)


def _taps(x: Value, windows: Windows, fill: Any = 0) -> Value:
    """What each window sees, along a new axis before the channels, which come last."""
    padded = _padded(x, windows, fill)
    return jnp.stack([padded[seen] for _, seen in windows.taps()], -2)


def _first_greatest(values: Value, places: Value) -> Value:
    """Which tap of each window wins. The padding, whose place is -1, never does."""
    inside = places >= 0
    best = jnp.where(inside, values, values.dtype.type(lowest(values.dtype))).max(-2, keepdims=True)
    return jnp.argmax(inside & ~(values < best), -2, keepdims=True)


def _winners(x: Value, attrs: Attrs) -> Value:
    """The flat place in `x` of each window's first greatest element."""
    windows, layout = pooling_windows(x.shape, attrs), attrs.get("data_format", "NHWC")
    values = _taps(to_channels_last(widened(x), layout), windows)
    places = _taps(to_channels_last(_numbered(x), layout), windows, -1)
    chosen: Value = jnp.take_along_axis(places, _first_greatest(values, places), -2)
    return from_channels_last(chosen[..., 0, :], layout)


def _add_at(shape: Sequence[int], places: Value, values: Value) -> Value:
    check_shape("the gradient", values.shape, places.shape)
    values = widened(values)
    return jnp.zeros(math.prod(shape), values.dtype).at[places].add(values).reshape(shape)


@lowers("MaxPoolGradGrad", "MaxPool3DGradGrad")
def _max_pool_grad_grad(x: Value, y: Value, ddx: Value, **attrs: Any) -> Value:
    return jnp.ravel(ddx)[_winners(x, attrs)]


def _lower_with_window_inputs(op_type: str, rule: Callable[..., Value], count: int) -> None:
    @lowers(op_type, static=(count, count + 1))
    def with_inputs(*inputs: Value, **attrs: Any) -> Value:
        return rule(
            *inputs[:count], ksize=inputs[-2].tolist(), strides=inputs[-1].tolist(), **attrs
        )


_lower_with_window_inputs("MaxPoolV2", _max_pool, 1)
_lower_with_window_inputs("MaxPoolGradV2", _max_pool_grad, 3)
_lower_with_window_inputs("MaxPoolGradGradV2", _max_pool_grad_grad, 3)


@lowers("MaxPoolWithArgmax")
def _with_argmax(x: Value, *, include_batch_in_index: bool, **attrs: Any) -> tuple[Value, Value]:
    winners = _winners(x, attrs)
    return jnp.ravel(x)[winners], winners - image_starts(x, include_batch_in_index)


@lowers("MaxPoolGradWithArgmax")
def _argmax_grad(x: Value, dy: Value, argmax: Value, *, include_batch_in_index: bool) -> Value:
    return _add_at(x.shape, argmax + image_starts(x, include_batch_in_index), dy)


@lowers("MaxPoolGradGradWithArgmax")
def _argmax_grad_grad(
    x: Value, ddx: Value, argmax: Value, *, include_batch_in_index: bool
) -> Value:
    return jnp.ravel(ddx)[argmax + image_starts(x, include_batch_in_index)]


@lowers("AvgPool", "AvgPool3D")
def _average_pool(x: Value, **attrs: Any) -> Value:
    x, windows = widened(x), pooling_windows(x.shape, attrs)
    counts = np.ones((), x.dtype)  # The padding does not count.
    axes = zip(
        windows.input, windows.window, windows.strides, windows.before, windows.output, strict=True
    )
    for size, window, stride, before, count in axes:
        starts = np.arange(count) * stride - before
        seen = np.minimum(starts + window, size) - np.maximum(starts, 0)
        counts = counts[..., None] * seen.astype(x.dtype)
    shape = join_axes(1, counts.shape, 1, attrs["data_format"])
    return _pool(x, 0, lax.add, attrs) / counts.reshape(shape)


@lowers("AvgPoolGrad", "AvgPool3DGrad", static=(0,))
def _average_pool_grad(sizes: np.ndarray, dy: Value, **attrs: Any) -> Value:
    return transposed_map(lambda x: _average_pool(x, **attrs), sizes.tolist(), widened(dy))


@lowers("ExtractImagePatches", "ExtractVolumePatches")
def _patches(x: Value, *, ksizes: Any, strides: Any, padding: str, rates: Any = ()) -> Value:
    layout = "NHWC" if x.ndim == 4 else "NDHWC"
    window = spatial_attr("ksizes", ksizes, x.ndim, layout)
    taps = _taps(x, lay_windows(x.shape, window, strides, padding, layout, rates))
    return taps.reshape(*taps.shape[:-2], math.prod(taps.shape[-2:]))


def _dilate(x: Value, filters: Value, attrs: Attrs) -> list[Value]:
    """Each window's greatest sum, and the flat places of its terms in `x` and in `filters`."""
    windows = lay_windows(
        x.shape, filters.shape[:2], attrs["strides"], attrs["padding"], "NHWC", attrs["rates"]
    )
    flat = widened(filters).reshape(math.prod(filters.shape[:2]), filters.shape[2])
    sums, places = _taps(widened(x), windows) + flat, _taps(_numbered(x), windows, -1)
    chosen = _first_greatest(sums, places)
    parts = (sums, places, jnp.broadcast_to(_numbered(flat), sums.shape))
    best, in_input, in_filter = (jnp.take_along_axis(a, chosen, -2)[..., 0, :] for a in parts)
    least = (np.iinfo if is_integer(sums) else np.finfo)(sums.dtype).min
    return [jnp.where(in_input < 0, least, best), jnp.maximum(in_input, 0), in_filter]


lowers("Dilation2D")(lambda x, w, **attrs: _dilate(x, w, attrs)[0])
lowers("Dilation2DBackpropInput")(
    lambda x, w, dy, **attrs: _add_at(x.shape, _dilate(x, w, attrs)[1], dy)
)
lowers("Dilation2DBackpropFilter")(
    lambda x, w, dy, **attrs: _add_at(w.shape, _dilate(x, w, attrs)[2], dy)
)
