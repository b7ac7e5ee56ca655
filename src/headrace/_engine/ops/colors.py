"""Colour spaces, and adjustments of contrast, hue and saturation."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, float16, float32
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._any_array import xp
from headrace._engine.ops._numeric import cast, widened
from headrace._engine.ops._rules import Gradients, batch_elementwise, same_shape, zeros_like

_ANY_FLOAT, _NARROW = Attr("type", float32, FLOATS), Attr("type", float32, {float16, float32})


def _color_shape(images: Tensor, *rest: Tensor) -> TensorShape:
    if images.shape.rank is None:
        return images.shape
    if not images.shape[-1:].is_compatible_with([3]):
        raise ValueError(f"the images must have 3 channels, got shape {images.shape}.")
    return images.shape[:-1].concatenate([3])


def _to_hsv(images: np.ndarray) -> list[np.ndarray]:
    red, green, blue = xp.moveaxis(widened(images), -1, 0)
    value = xp.maximum(xp.maximum(red, green), blue)
    spread = value - xp.minimum(xp.minimum(red, green), blue)
    others = xp.where(green == value, (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = xp.where(spread > 0, xp.where(red == value, (green - blue) / spread, others), 0) / 6
    return [hue + (hue < 0), xp.where(value > 0, spread / value, 0), value]


def _mixture(hue: np.ndarray) -> np.ndarray:
    """The purest colour of each hue."""
    sixths = hue * 6
    levels = [xp.abs(sixths - 3) - 1, 2 - xp.abs(sixths - 2), 2 - xp.abs(sixths - 4)]
    return xp.stack(levels, -1).clip(0, 1)


def _to_rgb(hue: np.ndarray, saturation: np.ndarray, value: np.ndarray) -> np.ndarray:
    return (1 - saturation[..., None] + saturation[..., None] * _mixture(hue)) * value[..., None]


to_hsv = define_op("RGBToHSV", "images: T -> output: T", T=_ANY_FLOAT)
to_hsv.kernel(lambda images: xp.stack(_to_hsv(images), -1))
to_rgb = define_op("HSVToRGB", "images: T -> output: T", T=_ANY_FLOAT)
to_rgb.kernel(lambda images: _to_rgb(*xp.moveaxis(widened(images), -1, 0)))
for _op in (to_hsv, to_rgb):
    _op.shape(_color_shape)
    batch_elementwise(_op)


@to_hsv.gradient
def _to_hsv_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (images,) = call.inputs
    by_hue, by_saturation, by_value = raw.Split(-1, upstream, num_split=3)
    highest, lowest = (
        cast(raw.OneHot(pick(images, -1), 3, 1.0, 0.0), images.dtype)
        for pick in (raw.ArgMax, raw.ArgMin)
    )

    def along(direction: Tensor) -> Tensor:
        return raw.Sum(images * direction, -1, keep_dims=True)

    # The hue is a constant plus the difference of the two other channels, over six spreads.
    difference = raw.Roll(highest, 1, -1) - raw.Roll(highest, 2, -1)
    value, spread = along(highest), along(highest - lowest)
    hue = difference - (highest - lowest) * raw.DivNoNan(along(difference), spread)
    saturation = highest * raw.DivNoNan(value - spread, value) - lowest
    by_hue, by_saturation = raw.DivNoNan(by_hue, 6 * spread), raw.DivNoNan(by_saturation, value)
    return (by_hue * hue + by_saturation * saturation + by_value * highest,)


def _check(images: np.ndarray, amount: np.ndarray) -> None:
    if images.ndim < 3 or amount.ndim:
        raise ValueError(
            "expected images of rank 3 or more and a scalar, "
            f"got shapes {images.shape} and {amount.shape}."
        )


def _define_adjustment(op_type: str, amount: str, shape_rule: Any) -> OpDef:
    op = define_op(op_type, f"images: T, {amount}: float32 -> output: T", T=_NARROW)
    op.shape(shape_rule)
    op.batching(lambda images, amount: op(images.stacked, amount.shared))
    return op


@_define_adjustment("AdjustHue", "delta", _color_shape).kernel
def _hue_kernel(images: np.ndarray, delta: np.ndarray) -> np.ndarray:
    _check(images, delta)
    hue, _, value = _to_hsv(images)
    low = widened(images).min(-1, keepdims=True)
    return low + (value[..., None] - low) * _mixture((hue + delta) % 1)


@_define_adjustment("AdjustSaturation", "scale", _color_shape).kernel
def _saturation_kernel(images: np.ndarray, scale: np.ndarray) -> np.ndarray:
    _check(images, scale)
    hue, saturation, value = _to_hsv(images)
    return _to_rgb(hue, xp.clip(saturation * scale, 0, 1), value)


contrast = _define_adjustment("AdjustContrastv2", "contrast_factor", same_shape)


@contrast.kernel
def _contrast_kernel(images: np.ndarray, factor: np.ndarray) -> np.ndarray:
    _check(images, factor)
    total = images.sum((-3, -2), np.float64, keepdims=True)
    mean = (total / (images.shape[-3] * images.shape[-2])).astype(np.float32)
    return (images.astype(np.float32, copy=False) - mean) * factor + mean


@contrast.gradient
def _contrast_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    images, factor = call.inputs
    if not call.needed[1]:
        return contrast(upstream, factor), None
    slopes = cast(upstream * (images - contrast(images, zeros_like(factor))), float32)
    return contrast(upstream, factor), raw.Sum(raw.Reshape(slopes, [-1]), 0)
