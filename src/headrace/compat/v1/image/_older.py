"""The image functions that TensorFlow 2 changed or renamed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace import image as current
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_ints
from headrace._engine.core.tensor import Tensor
from headrace.image._arguments import as_batch
from headrace.image._boxes import sampling_attrs
from headrace.image._resizing import fitted, target_size

__all__ = [
    "ResizeMethod", "crop_and_resize", "draw_bounding_boxes", "extract_glimpse",
    "extract_image_patches", "resize", "resize_area", "resize_bicubic", "resize_bilinear",
    "resize_image_with_crop_or_pad", "resize_image_with_pad", "resize_images",
    "resize_nearest_neighbor", "sample_distorted_bounding_box", "transpose_image",
]  # fmt: skip

resize_image_with_crop_or_pad = current.resize_with_crop_or_pad
transpose_image = current.transpose


class ResizeMethod:
    """The ways of interpolating that `resize` knows."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def resize_bilinear(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize a batch by linear interpolation."""
    return raw.ResizeBilinear(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_nearest_neighbor(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize a batch by repeating or dropping pixels."""
    return raw.ResizeNearestNeighbor(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_bicubic(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize a batch by cubic interpolation."""
    return raw.ResizeBicubic(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_area(
    images: Any, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """Resize a batch by averaging the pixels that each new one covers."""
    return raw.ResizeArea(images, size, align_corners=align_corners, name=name)


_METHODS: dict[Any, Callable[..., Tensor]] = {
    "bilinear": resize_bilinear,
    "nearest": resize_nearest_neighbor,
    "bicubic": resize_bicubic,
    "area": resize_area,
}
_METHODS |= dict(enumerate(_METHODS.values()))


def resize(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize an image or a batch. One that has the size already keeps its dtype."""
    if method not in _METHODS:
        raise ValueError(f"method must be a member of ResizeMethod, got {method!r}.")

    def resized(batch: Tensor) -> Tensor:
        target = target_size(batch, size, preserve_aspect_ratio)
        if batch.shape[1:3].is_fully_defined() and static_ints(target) == list(batch.shape[1:3]):
            return batch
        return _METHODS[method](batch, target, align_corners)

    with op_scope(name, "resize"):
        return as_batch(images, resized)


resize_images = resize


def resize_image_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """Resize without distortion, and fill the rest of the target with zeros."""
    return fitted(
        image, target_height, target_width, lambda x, size: resize(x, size, method, align_corners)
    )


def _either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    if value is not None and old_value is not None:
        raise ValueError(f"give {name} or {old_name}, not both.")
    return old_value if value is None else value


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    """Sample boxes `[top, left, bottom, right]`, in fractions of their image, at one size."""
    owners = _either("box_indices", box_indices, "box_ind", box_ind)
    return current.crop_and_resize(
        image, boxes, owners, crop_size, method, extrapolation_value, name
    )


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """The pixels of each sliding window, laid along the channel axis."""
    sizes = _either("sizes", sizes, "ksizes", ksizes)
    return current.extract_patches(images, sizes, strides, rates, padding, name)


def draw_bounding_boxes(
    images: Any, boxes: Any, name: str | None = None, colors: Any = None
) -> Tensor:
    """Outline boxes, given in fractions of their image."""
    return current.draw_bounding_boxes(images, boxes, colors, name)


def extract_glimpse(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    """One window of each image, centred on its offset. Noise fills what lies outside."""
    attrs = {"centered": centered, "normalized": normalized, "uniform_noise": uniform_noise}
    return raw.ExtractGlimpse(input, size, offsets, name=name, **attrs)


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = None,
    seed2: Any = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random crop that covers enough of some box: its begin and size for `slice`, and its box."""
    attrs = sampling_attrs(
        aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    )
    attrs.update(seed=seed or 0, seed2=seed2 or 0)
    with op_scope(name, "sample_distorted_bounding_box"):
        return raw.SampleDistortedBoundingBoxV2(
            image_size, bounding_boxes, min_object_covered, **attrs
        )
