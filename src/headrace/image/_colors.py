"""Changing the dtype, colour space, brightness and colour of images."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import float32, uint8
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.image._arguments import as_images, require_least

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_jpeg_quality",
    "adjust_saturation", "convert_image_dtype", "grayscale_to_rgb", "hsv_to_rgb",
    "per_image_standardization", "rgb_to_grayscale", "rgb_to_hsv", "rgb_to_yiq", "rgb_to_yuv",
    "yiq_to_rgb", "yuv_to_rgb",
]  # fmt: skip

# Rows are for red, green and blue.
_TO_YIQ = np.array([
    [0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]
])  # fmt: skip
_TO_YUV = np.array([
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
])  # fmt: skip


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Cast and rescale: floats span [0, 1], and integers [0, their maximum]."""
    image, dtype = convert_to_tensor(image, name="image"), dtypes.as_dtype(dtype)
    if not dtype.is_floating and not dtype.is_integer:
        raise AttributeError(f"dtype must be a float or an integer type, got {dtype.name}.")
    if dtype is image.dtype:
        return raw.Identity(image, name=name)
    cast: Any = tf.saturate_cast if saturate else tf.cast
    with op_scope(name, "convert_image") as scope:
        if not image.dtype.is_integer:
            if dtype.is_floating:
                return tf.cast(image, dtype, name=scope)
            return cast(image * (int(dtype.max) + 0.5), dtype, name=scope)
        if dtype.is_floating:
            return tf.multiply(tf.cast(image, dtype), 1 / int(image.dtype.max), name=scope)
        old, new = int(image.dtype.max) + 1, int(dtype.max) + 1
        if old > new:
            return cast(image // (old // new), dtype, name=scope)
        return tf.multiply(cast(image, dtype), new // old, name=scope)


def _in_floats(
    image: Any, change: Callable[[Tensor], Tensor], scope: str, saturate: bool = True
) -> Tensor:
    with op_scope(scope, scope):
        image = convert_to_tensor(image, name="image")
        floats = (
            image
            if image.dtype in (dtypes.float16, float32)
            else convert_image_dtype(image, float32)
        )
        return convert_image_dtype(change(floats), image.dtype, saturate)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Add `delta`, for which the full range of an integer image counts as 1."""
    return _in_floats(image, lambda x: x + tf.cast(delta, x.dtype), "adjust_brightness")


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scale each channel's distance from its mean."""
    return _in_floats(images, lambda x: raw.AdjustContrastv2(x, contrast_factor), "adjust_contrast")


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """`gain * image ** gamma`, with integer images taken to span [0, 1]."""
    require_least(0, gamma=gamma)
    return _in_floats(image, lambda x: gain * x**gamma, "adjust_gamma")


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turn the hue of RGB images by a fraction of the circle, from -1 to 1."""
    if not tf.is_tensor(delta) and not -1 <= delta <= 1:
        raise ValueError(f"delta must be in [-1, 1], got {delta}.")
    return _in_floats(image, lambda x: raw.AdjustHue(x, delta), name or "adjust_hue", False)


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Scale the saturation of RGB images."""
    scope = name or "adjust_saturation"
    return _in_floats(image, lambda x: raw.AdjustSaturation(x, saturation_factor), scope, False)


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Tensor:
    """An image as it is after being saved as JPEG, with a quality from 0 to 100."""
    with op_scope(name, "adjust_jpeg_quality"):
        image = as_images(image, 3)
        data = raw.EncodeJpegVariableQuality(convert_image_dtype(image, uint8, True), jpeg_quality)
        decoded = raw.DecodeJpeg(data, channels=image.shape[-1] or 0, dct_method=dct_method)
        return convert_image_dtype(decoded, image.dtype, True)


def per_image_standardization(image: Any) -> Tensor:
    """Give each image a mean of 0 and a variance of 1, in float32."""
    with op_scope(None, "per_image_standardization") as scope:
        image, axes = tf.cast(as_images(image, None), float32), [-3, -2, -1]
        least = tf.math.rsqrt(tf.cast(tf.reduce_prod(tf.shape(image)[-3:]), float32))
        deviation = tf.maximum(tf.math.reduce_std(image, axes, keepdims=True), least)
        return tf.divide(image - tf.reduce_mean(image, axes, keepdims=True), deviation, name=scope)


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The luminance, as a single channel."""
    with op_scope(name, "rgb_to_grayscale") as scope:
        images = convert_to_tensor(images, name="images")
        grey = tf.tensordot(convert_image_dtype(images, float32), [0.2989, 0.587, 0.114], [-1, -1])
        return convert_image_dtype(tf.expand_dims(grey, -1), images.dtype, name=scope)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Repeat a single channel three times."""
    with op_scope(name, "grayscale_to_rgb") as scope:
        images = convert_to_tensor(images, name="images")
        if images.shape.with_rank_at_least(2)[-1] not in (None, 1):
            raise ValueError(f"a grey image has one channel, got shape {images.shape}.")
        return tf.concat([images] * 3, -1, name=scope)


def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1."""
    return raw.RGBToHSV(images, name=name)


def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    return raw.HSVToRGB(images, name=name)


def _mixed(images: Any, matrix: np.ndarray) -> Tensor:
    images = convert_to_tensor(images, name="images")
    if not images.dtype.is_floating:
        raise TypeError(f"expected floats, got {images.dtype.name}. Use convert_image_dtype first.")
    return tf.tensordot(images, tf.constant(matrix.tolist(), images.dtype), 1)


def rgb_to_yiq(images: Any) -> Tensor:
    """Luminance and NTSC's two chroma channels."""
    return _mixed(images, _TO_YIQ)


def yiq_to_rgb(images: Any) -> Tensor:
    """The inverse of `rgb_to_yiq`."""
    return _mixed(images, np.linalg.inv(_TO_YIQ))


def rgb_to_yuv(images: Any) -> Tensor:
    """Luminance and PAL's two chroma channels."""
    return _mixed(images, _TO_YUV)


def yuv_to_rgb(images: Any) -> Tensor:
    """The inverse of `rgb_to_yuv`."""
    return _mixed(images, np.linalg.inv(_TO_YUV))
