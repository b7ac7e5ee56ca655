"""Resizing, cropping and colouring images, and suppressing boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.core.dtypes import float32, int32, uint8
from headrace._engine.ops import _resampling
from headrace._engine.ops._resampling import Taps
from headrace._engine.ops.resizing import filter_taps, grid_taps


def _target(images: Buffer, size: Buffer) -> list[int] | None:
    """The height and width to sample at, if all sizes are known and usable."""
    if len(images.shape) != 4 or not images.size or size.value is None or size.shape != (2,):
        return None
    return size.value.tolist() if size.value.min() > 0 else None


def _as_floats(b: Builder, x: Buffer) -> Buffer | None:
    return x if x.dtype is float32 else b.lower("Cast", [x], {"DstT": float32, "Truncate": False})


def _sampled(
    b: Builder, kernel: str, reads: list[Buffer], shape: Sequence[int], options: Sequence[int]
) -> Buffer | None:
    images = reads[0] if reads[0].dtype is uint8 else _as_floats(b, reads[0])
    if images is None:
        return None
    result = b.allocate([*shape, images.shape[3]], float32)
    params = [images.dtype.size, *images.shape, *shape, *options]
    b.emit(kernel, params, [images, *reads[1:]], [result])
    return result


@lowers("ResizeBilinear", by_value=(1,))
def _bilinear(
    b: Builder, images: Buffer, size: Buffer, *, align_corners: bool, half_pixel_centers: bool
) -> Buffer | None:
    target = _target(images, size)
    if target is None or (align_corners and half_pixel_centers):
        return None
    if list(images.shape[1:3]) == target:
        return _as_floats(b, images)
    options = int(align_corners), int(half_pixel_centers)
    return _sampled(b, "resize_bilinear", [images], [images.shape[0], *target], options)


@lowers("CropAndResize", by_value=(3,))
def _crop(
    b: Builder, images: Buffer, boxes: Buffer, owners: Buffer, size: Buffer, **attrs: Any
) -> Buffer | None:
    target, count = _target(images, size), owners.size
    if target is None or attrs["method"] != "bilinear" or not count:
        return None
    if boxes.shape != (count, 4) or owners.shape != (count,):
        return None
    fill = int(np.float32(attrs["extrapolation_value"]).view(np.int32))
    return _sampled(b, "crop_bilinear", [images, boxes, owners], [count, *target], [fill])


def _valid_taps(make: Callable[..., list[Taps]], shape: Any, size: Any, *rest: Any) -> Any:
    """The taps for rows and columns, or None if the arguments are unknown or invalid."""
    if size is None or len(size) != 2 or 0 in size or any(each is None for each in rest):
        return None
    try:
        return make([int(n) for n in shape], [int(n) for n in size], *rest)
    except ValueError:
        return None


def _resampled(b: Builder, images: Buffer, taps: Sequence[Taps] | None) -> Buffer | None:
    x = None if taps is None else _as_floats(b, images)
    if x is None or taps is None:
        return None
    # Rows are long vectors and columns short ones, so columns are done on the smaller image.
    for axis in (1, 2) if len(taps[0].sources) <= x.shape[1] else (2, 1):
        sources, weights = taps[axis - 1]
        outer, inner, (count, width) = x.shape[:axis], x.shape[axis + 1 :], sources.shape
        result = b.allocate([*outer, count, *inner], float32)
        params = [math.prod(outer), x.shape[axis], count, math.prod(inner), width]
        tables = b.constant(sources, int32), b.constant(weights, float32)
        b.emit("resample_axis", params, [x, *tables], [result])
        x = result
    return x


def _carried_back(b: Builder, grads: Buffer, shape: Any, make: Any, *rest: Any) -> Buffer | None:
    if grads.dtype is not float32 or not grads.size or len(grads.shape) != 4:
        return None
    taps = _valid_taps(make, shape, grads.shape[1:3], *rest)
    if taps is None or grads.shape[::3] != tuple(shape[::3]):
        return None
    return _resampled(b, grads, [taps[i].transposed(int(shape[i + 1])) for i in range(2)])


def _lower_by_table(op_type: str, rule: Callable[..., Taps]) -> None:
    @lowers(op_type, by_value=(1,))
    def forward(b: Builder, x: Buffer, size: Buffer, **attrs: Any) -> Buffer | None:
        return _resampled(b, x, _valid_taps(grid_taps, x.shape, _target(x, size), rule, attrs))


def _lower_gradient(op_type: str, rule: Callable[..., Taps]) -> None:
    @lowers(op_type)
    def backward(b: Builder, grads: Buffer, x: Buffer, **attrs: Any) -> Buffer | None:
        return (
            _carried_back(b, grads, x.shape, grid_taps, rule, attrs) if x.dtype is float32 else None
        )


_lower_by_table("ResizeBicubic", _resampling.cubic)
_lower_by_table("ResizeArea", _resampling.area)
_lower_gradient("ResizeBilinearGrad", _resampling.linear)
_lower_gradient("ResizeBicubicGrad", _resampling.cubic)


@lowers("ResizeNearestNeighbor", by_value=(1,))
def _nearest(b: Builder, x: Buffer, size: Buffer, **attrs: Any) -> Buffer | None:
    taps = _valid_taps(grid_taps, x.shape, _target(x, size), _resampling.nearest, attrs)
    if taps is None:
        return None
    for axis in (1, 2) if len(taps[0].sources) <= x.shape[1] else (2, 1):
        sources = b.constant(taps[axis - 1].sources[:, 0], int32)
        x = b.lower("GatherV2", [x, sources, b.constant(axis, int32)])
    return x


@lowers("ResizeNearestNeighborGrad", by_value=(1,))
def _nearest_gradient(b: Builder, grads: Buffer, size: Buffer, **attrs: Any) -> Buffer | None:
    if (target := _target(grads, size)) is None:
        return None
    shape = [grads.shape[0], *target, grads.shape[3]]
    return _carried_back(b, grads, shape, grid_taps, _resampling.nearest, attrs)


@lowers("ScaleAndTranslate", by_value=(1, 2, 3))
def _scaled(
    b: Builder, x: Buffer, size: Buffer, scale: Buffer, shift: Buffer, **attrs: Any
) -> Buffer | None:
    taps = _valid_taps(filter_taps, x.shape, _target(x, size), scale.value, shift.value, attrs)
    return _resampled(b, x, taps)


@lowers("ScaleAndTranslateGrad", by_value=(2, 3))
def _scaled_gradient(
    b: Builder, grads: Buffer, x: Buffer, scale: Buffer, shift: Buffer, **attrs: Any
) -> Buffer | None:
    return _carried_back(b, grads, x.shape, filter_taps, scale.value, shift.value, attrs)


_FILL_MODES = ["CONSTANT", "REFLECT", "WRAP", "NEAREST"]


@lowers("ImageProjectiveTransformV3", by_value=(2,))
def _project(
    b: Builder, x: Buffer, transforms: Buffer, size: Buffer, fill: Buffer, **attrs: Any
) -> Buffer | None:
    target, method, mode = _target(x, size), attrs["interpolation"], attrs["fill_mode"]
    if target is None or method not in ("NEAREST", "BILINEAR") or mode not in _FILL_MODES:
        return None
    if x.dtype is not float32 or fill.shape or transforms.shape not in ((1, 8), (x.shape[0], 8)):
        return None
    result = b.allocate([x.shape[0], *target, x.shape[3]], float32)
    options = int(transforms.size > 8), int(method == "BILINEAR"), _FILL_MODES.index(mode)
    b.emit("project_images", [*x.shape, *target, *options], [x, transforms, fill], [result])
    return result


def _is_adjustable(x: Buffer, amount: Buffer) -> bool:
    return x.dtype is float32 and len(x.shape) >= 3 and x.size > 0 and not amount.shape


def _adjusted(b: Builder, kernel: str, x: Buffer, amount: Buffer) -> Buffer | None:
    if not _is_adjustable(x, amount) or x.shape[-1] != 3:
        return None
    result = b.allocate(x.shape, float32)
    b.emit(kernel, [x.size // 3], [x, amount], [result])
    return result


lowers("AdjustHue")(lambda b, x, delta: _adjusted(b, "adjust_hue", x, delta))
lowers("AdjustSaturation")(lambda b, x, scale: _adjusted(b, "adjust_saturation", x, scale))


@lowers("AdjustContrastv2")
def _contrast(b: Builder, x: Buffer, factor: Buffer) -> Buffer | None:
    if not _is_adjustable(x, factor):
        return None
    # The means are spread over a whole row, since a few channels make a poor inner loop.
    columns = b.lower("Mean", [x, b.constant([-3], int32)], {"keep_dims": True})
    mean = b.lower("Mean", [columns, b.constant([-2], int32)], {"keep_dims": True})
    mean = b.lower("BroadcastTo", [mean, b.constant(columns.shape, int32)])
    return b.lower("AddV2", [b.lower("Mul", [b.lower("Sub", [x, mean]), factor]), mean])


@lowers("_SmoothChroma")
def _smooth_chroma(b: Builder, planes: Buffer, *, across: int, down: int) -> Buffer:
    result = b.allocate(planes.shape, uint8)
    b.emit("smooth_chroma", [*planes.shape[:2], across, down], [planes], [result])
    return result


@lowers("_SuppressBoxes")
def _suppress(b: Builder, boxes: Buffer, scores: Buffer, *limits: Buffer) -> list[Buffer] | None:
    count = scores.size
    if boxes.shape != (count, 4) or scores.shape != (count,) or not count:
        return None
    if any(each.shape for each in limits):
        return None
    results = [b.allocate([count], int32), b.allocate([], int32)]
    b.emit("suppress_boxes", [count], [boxes, scores, *limits], results)
    return results
