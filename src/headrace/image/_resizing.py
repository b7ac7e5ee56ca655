"""Resizing images."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import float32, int32
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.image._arguments import as_batch, as_images, height_and_width, require_least
from headrace.image._geometry import pad_to_bounding_box

__all__ = ["ResizeMethod", "crop_and_resize", "resize", "resize_with_pad"]


class ResizeMethod:
    """The ways of interpolating that `resize` knows."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_OPS = {
    "bilinear": "ResizeBilinear",
    "nearest": "ResizeNearestNeighbor",
    "bicubic": "ResizeBicubic",
}
_FILTERS = {"bilinear": "triangle", "bicubic": "keyscubic"} | {
    name: name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")
}


def _float_size(images: Tensor) -> Tensor:
    return tf.cast(tf.stack(height_and_width(images)), float32)


def target_size(images: Tensor, size: Any, preserve_aspect_ratio: bool) -> Tensor:
    """The height and width to resize to."""
    try:
        size = convert_to_tensor(size, int32, name="size")
    except (TypeError, ValueError):
        raise ValueError(f"size must be two int32 numbers, got {size!r}.") from None
    if not size.shape.is_compatible_with([2]):
        raise ValueError(f"size must hold a height and a width, got shape {size.shape}.")
    if not preserve_aspect_ratio:
        return size
    own = _float_size(images)
    return tf.cast(tf.round(tf.reduce_min(tf.cast(size, float32) / own) * own), int32)


def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize an image or a batch, which may be ragged. Only `nearest` does not give float32."""
    if method not in (*_FILTERS, "nearest", "area"):
        raise ValueError(f"method must be one of {', '.join(_FILTERS)}, nearest, area: {method!r}.")

    def resized(batch: Tensor) -> Tensor:
        target = target_size(batch, size, preserve_aspect_ratio)
        if method == "area":
            return raw.ResizeArea(batch, target)
        if method == "nearest" or (method in _OPS and not antialias):
            return getattr(raw, _OPS[method])(batch, target, half_pixel_centers=True)
        scale = tf.cast(target, float32) / _float_size(batch)
        return raw.ScaleAndTranslate(
            batch, target, scale, [0.0, 0.0], kernel_type=_FILTERS[method], antialias=antialias
        )

    def resized_row(row: Any) -> Tensor:
        return as_batch(row if isinstance(row, Tensor) else row.to_tensor(), resized)

    with op_scope(name, "resize"):
        if hasattr(images, "nested_row_splits"):
            if images.shape.rank != 4 or preserve_aspect_ratio:
                raise ValueError("ragged images need rank 4, and preserve_aspect_ratio=False.")
            dtype = images.dtype if method == "nearest" else float32
            return tf.map_fn(resized_row, images, fn_output_signature=dtype)
        images = as_images(images)
        if images.shape.rank is None:
            raise ValueError(
                "the rank of the images is unknown. Use tf.ensure_shape, or pass "
                "expand_animations=False to decode_image."
            )
        return as_batch(images, resized)


def fitted(image: Any, height: Any, width: Any, resized: Callable[..., Tensor]) -> Tensor:
    """An image, made as large as fits by `resized(images, size)` and then centred on zeros."""
    require_least(1, target_height=height, target_width=width)

    def fit(batch: Tensor) -> Tensor:
        own, room = _float_size(batch), tf.cast(tf.stack([height, width]), float32)
        exact = own / tf.reduce_max(own / room)
        top, left = tf.unstack(tf.maximum(tf.cast(tf.floor((room - exact) / 2), int32), 0))
        smaller = resized(batch, tf.cast(tf.floor(exact), int32))
        return pad_to_bounding_box(smaller, top, left, height, width)

    with op_scope(None, "resize_image_with_pad"):
        return as_batch(image, fit)


def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resize without distortion, and fill the rest of the target with zeros."""
    return fitted(
        image,
        target_height,
        target_width,
        lambda x, size: resize(x, size, method, False, antialias),
    )


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Sample boxes `[top, left, bottom, right]`, in fractions of their image, at one size."""
    attrs = {"method": method, "extrapolation_value": extrapolation_value}
    return raw.CropAndResize(image, boxes, box_indices, crop_size, name=name, **attrs)
