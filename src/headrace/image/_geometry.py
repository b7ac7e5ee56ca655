"""Cropping, padding, flipping and turning images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import int32
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.image._arguments import (
    as_images,
    height_and_width,
    is_known,
    require_least,
    with_known_rank,
)

__all__ = [
    "central_crop", "crop_to_bounding_box", "extract_glimpse", "extract_patches",
    "flip_left_right", "flip_up_down", "pad_to_bounding_box", "resize_with_crop_or_pad", "rot90",
    "transpose",
]  # fmt: skip


def flip_left_right(image: Any) -> Tensor:
    """Mirror an image or a batch along its width."""
    with op_scope(None, "flip_left_right"):
        return raw.ReverseV2(as_images(image), [-2])


def flip_up_down(image: Any) -> Tensor:
    """Mirror an image or a batch along its height."""
    with op_scope(None, "flip_up_down"):
        return raw.ReverseV2(as_images(image), [-3])


def transpose(image: Any, name: str | None = None) -> Tensor:
    """Swap height and width."""
    with op_scope(name, "transpose"):
        image = with_known_rank(image)
        return raw.Transpose(image, [1, 0, 2] if image.shape.rank == 3 else [0, 2, 1, 3])


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` quarters."""
    with op_scope(name, "rot90"):
        image = with_known_rank(image)
        turns = [
            lambda: raw.Identity(image),
            lambda: transpose(flip_left_right(image)),
            lambda: raw.ReverseV2(image, [-3, -2]),
            lambda: flip_left_right(transpose(image)),
        ]
        return turns[k % 4]() if is_known(k) else tf.switch_case(tf.cast(k, int32) % 4, turns)


def _with_size(images: Tensor, *size: Any) -> Tensor:
    known = [each if is_known(each) else None for each in size]
    images.set_shape([*images.shape[:-3], *known, None])
    return images


def _room_left(images: Tensor, offsets: Sequence[Any], size: Sequence[Any], sign: int) -> list[Any]:
    """What remains below and right of the target in the image, or the reverse if `sign` is -1."""
    require_least(0, offset_height=offsets[0], offset_width=offsets[1])
    require_least(1, target_height=size[0], target_width=size[1])
    rest = [
        sign * (own - target) - offset
        for own, target, offset in zip(height_and_width(images), size, offsets, strict=True)
    ]
    if any(is_known(each) and each < 0 for each in rest):
        parts = f"a target of size {tuple(size)}", f"an image of shape {images.shape}"
        inner, outer = parts[::sign]
        raise ValueError(f"{inner} at offset {tuple(offsets)} does not fit in {outer}.")
    return rest


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The part of an image or a batch that starts at an offset and has the target size."""
    with op_scope(None, "crop_to_bounding_box"):
        image, size = with_known_rank(image), (target_height, target_width)
        _room_left(image, (offset_height, offset_width), size, 1)
        first = 4 - len(image.shape)
        begin, sizes = [0, offset_height, offset_width, 0][first:], [-1, *size, -1][first:]
        return _with_size(raw.Slice(image, tf.stack(begin), tf.stack(sizes)), *size)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Place an image or a batch at an offset, on zeros of the target size."""
    with op_scope(None, "pad_to_bounding_box"):
        image, size = with_known_rank(image), (target_height, target_width)
        below, right = _room_left(image, (offset_height, offset_width), size, -1)
        paddings = [[0, 0], [offset_height, below], [offset_width, right], [0, 0]]
        return _with_size(tf.pad(image, paddings[-len(image.shape) :]), *size)


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Reach a size by cutting or adding zeros evenly on both sides."""

    def positive(x: Any) -> Any:
        return max(x, 0) if is_known(x) else tf.maximum(x, 0)

    with op_scope(None, "resize_image_with_crop_or_pad"):
        image = with_known_rank(image)
        height, width = height_and_width(image)
        rows, columns = positive(height - target_height), positive(width - target_width)
        part = crop_to_bounding_box(image, rows // 2, columns // 2, height - rows, width - columns)
        top, left = positive(target_height - height) // 2, positive(target_width - width) // 2
        return pad_to_bounding_box(part, top, left, target_height, target_width)


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """The middle of an image or a batch, with about this fraction of its height and width."""
    if is_known(central_fraction) and not 0 < central_fraction <= 1:
        raise ValueError(f"central_fraction must be in (0, 1], got {central_fraction}.")

    def margin(size: Any) -> Any:
        if is_known(size, central_fraction):
            return int((size - size * central_fraction) / 2)
        whole, fraction = (
            convert_to_tensor(x, dtype_hint=tf.float64) for x in (size, central_fraction)
        )
        whole = tf.cast(whole, tf.float64)
        return tf.cast((whole - whole * tf.cast(fraction, tf.float64)) / 2, int32)

    with op_scope(None, "central_crop"):
        image = with_known_rank(image)
        height, width = height_and_width(image)
        top, left = margin(height), margin(width)
        return crop_to_bounding_box(image, top, left, height - 2 * top, width - 2 * left)


def extract_patches(
    images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """The pixels of each sliding window, laid along the channel axis."""
    attrs = {"ksizes": sizes, "strides": strides, "rates": rates, "padding": padding}
    return raw.ExtractImagePatches(images, name=name, **attrs)


def extract_glimpse(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """One window of each image. What lies outside the image is filled with noise or zeros."""
    attrs = {"centered": centered, "normalized": normalized, "noise": noise}
    return raw.ExtractGlimpseV2(input, size, offsets, uniform_noise=False, name=name, **attrs)
