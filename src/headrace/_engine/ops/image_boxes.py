"""Drawing boxes on images, choosing random ones, and cutting images into patches."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import INDICES, SIGNED, float16, float32, uint8
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import INTS, PADDING, batch_by_merging, check_shape, sizes_of
from headrace._engine.ops._philox import MASK_32, Stream
from headrace._engine.ops._rules import Gradients, same_shape, shape_of
from headrace._engine.ops._seeds import SEED_ATTRS, reserve
from headrace._engine.ops._windows import Windows, lay_windows, spatial_attr

_PALETTE = np.array([
    [1, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 1], [0.5, 0, 0.5, 1],
    [0.5, 0.5, 0, 1], [0.5, 0, 0, 1], [0, 0, 0.5, 1], [0, 1, 1, 1], [1, 0, 1, 1],
])  # fmt: skip
_WHOLE = np.array([0, 0, 1, 1], np.float32)


def _draw_kernel(images: np.ndarray, boxes: np.ndarray, colors: Any = None) -> Any:
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4):
        raise ValueError(f"expected a batch of images of 1, 3 or 4 channels, got {images.shape}.")
    _, height, width, channels = images.shape
    check_shape("the boxes", boxes.shape, (len(images), *boxes.shape[1:2], 4))
    if colors is None or not colors.size:
        colors = _PALETTE if channels > 1 else np.ones((1, 1))
    if colors.ndim != 2 or colors.shape[1] < channels:
        raise ValueError(f"colors must be rows of {channels} or more, got shape {colors.shape}.")
    result, last = images.copy(), np.array([height - 1, width - 1] * 2, np.float32)
    for image, own in zip(result, (boxes * last).astype(int), strict=True):
        for number, (top, left, bottom, right) in enumerate(own):
            if max(top, 0) <= bottom and max(left, 0) <= right:
                color = colors[number % len(colors), :channels]
                rows, columns = slice(max(top, 0), bottom + 1), slice(max(left, 0), right + 1)
                image[[row for row in (top, bottom) if 0 <= row < height], columns] = color
                image[rows, [column for column in (left, right) if 0 <= column < width]] = color
    return result


for _name, _more in (("DrawBoundingBoxes", ""), ("DrawBoundingBoxesV2", ", colors: float32")):
    _type = Attr("type", float32, {float16, float32})
    _op = define_op(_name, f"images: T, boxes: float32{_more} -> output: T", T=_type).no_gradient()
    _op.shape(same_shape)
    _op.kernel(_draw_kernel)


def _below(words: Iterator[int], limit: int) -> int:
    """A uniform integer. Words that would favour small ones are skipped."""
    skipped = MASK_32 % limit + 1 if limit & (limit - 1) else 0
    return next(word for word in words if word >= skipped) % limit


def _try_crop(words: Iterator[int], rows: int, columns: int, attrs: dict[str, Any]) -> Any:
    """The top, left, height and width of one random crop, or None if its area does not fit."""
    narrowest, widest = np.array(attrs["aspect_ratio_range"], np.float32)
    aspect = np.float32((next(words) & 0x7FFFFF) * 2.0**-23) * (widest - narrowest) + narrowest
    least, most = np.array(attrs["area_range"], np.float32) * columns * rows

    def width_at(height: int) -> int:
        return round(height * aspect)

    height, tallest = (round(np.sqrt(area / aspect)) for area in (least, most))
    if width_at(tallest) > columns:
        tallest = int((columns + 0.5 - 1e-7) / float(aspect))
        tallest -= width_at(tallest) > columns
    tallest = min(tallest, rows)
    height = height + _below(words, tallest - height + 1) if height < tallest else tallest
    height += int(height * width_at(height) < least)
    height -= int(height * width_at(height) > most)
    width = width_at(height)
    if not (least <= height * width <= most and 0 < height <= rows and 0 < width <= columns):
        return None
    top, left = (_below(words, room) if room else 0 for room in (rows - height, columns - width))
    return top, left, height, width


def _distorted(stream: Stream, size: Any, boxes: Any, covered: Any, attrs: dict[str, Any]) -> Any:
    check_shape("image_size", size.shape, (3,))
    if size[:2].min() <= 0:
        raise ValueError(f"the image's height and width must be positive, got {size}.")
    if boxes.ndim != 3 or boxes.shape[2] != 4 or ((boxes < 0) | (boxes > 1)).any():
        raise ValueError(f"bounding_boxes must be [batch, count, 4] and in [0, 1], got {boxes}.")
    ratios, areas = attrs["aspect_ratio_range"], attrs["area_range"]
    if not (len(ratios) == len(areas) == 2 and min(ratios + areas) > 0 and max(areas) <= 1):
        raise ValueError(f"expected positive aspect ratios and areas up to 1: {ratios}, {areas}.")
    if covered < 0 or attrs["max_attempts"] <= 0:
        raise ValueError("min_object_covered must not be negative, nor max_attempts below 1.")
    if not boxes.size and not attrs["use_image_if_no_bounding_boxes"]:
        raise ValueError("there are no boxes. Give one, or set use_image_if_no_bounding_boxes.")
    rows, columns, _ = size.tolist()
    extent = np.array([rows, columns] * 2, np.float32)
    objects = ((boxes if boxes.size else _WHOLE).reshape(-1, 4) * extent).astype(int)
    objects = objects[(objects[:, 2:] - objects[:, :2]).prod(1) >= 1]
    low, high, words, chosen = objects[:, :2], objects[:, 2:], stream.each_word(), None
    for _ in range(attrs["max_attempts"]):
        if (crop := _try_crop(words, rows, columns, attrs)) is not None:
            sides = np.minimum(high, np.add(crop[:2], crop[2:])) - np.maximum(low, crop[:2])
            if (np.float32(sides.clip(0).prod(1) / (high - low).prod(1)) >= covered).any():
                chosen = crop
                break
    top, left, height, width = chosen or (0, 0, rows, columns)
    corners = np.array([[[top, left, top + height, left + width]]]) / extent
    return np.array([top, left, 0]), np.array([height, width, -1]), corners


def _define_sampler(op_type: str, inputs: str, effect: Effect, **attrs: Any) -> Any:
    op = define_op(
        op_type,
        f"image_size: T, bounding_boxes: float32{inputs} -> begin: T, size: T, bboxes: float32",
        effect,
        T=SIGNED | {uint8},
        aspect_ratio_range=Attr("list(float)", (0.75, 1.33)),
        area_range=Attr("list(float)", (0.05, 1.0)),
        max_attempts=100,
        use_image_if_no_bounding_boxes=False,
        **attrs,
    )
    op.shape(lambda *inputs: ((3,), (3,), (1, 1, 4)))
    return op.no_gradient()


def _stateful_kernel(
    size: Any, boxes: Any, covered: Any = None, *, origin: Any, **attrs: Any
) -> Any:
    stream = reserve("SampleDistortedBoundingBox", origin, attrs, attrs["max_attempts"])
    return _distorted(stream, size, boxes, attrs.get("min_object_covered", covered), attrs)


def _stateless_kernel(size: Any, boxes: Any, covered: Any, seed: Any, **attrs: Any) -> Any:
    check_shape("the seed", seed.shape, (2,))
    return _distorted(Stream.of_seed(*seed.tolist()), size, boxes, covered, attrs)


_NAME, _COVERED = "SampleDistortedBoundingBox", ", min_object_covered: float32"
_op = _define_sampler(_NAME, "", Effect.READS, min_object_covered=0.1, **SEED_ATTRS)
_op.kernel(_stateful_kernel)
_define_sampler(f"{_NAME}V2", _COVERED, Effect.READS, **SEED_ATTRS).kernel(_stateful_kernel)
_op = _define_sampler(f"Stateless{_NAME}", f"{_COVERED}, seed: Tseed", Effect.NONE, Tseed=INDICES)
_op.kernel(_stateless_kernel)

_PATCHES: dict[str, Any] = {"ksizes": INTS, "strides": INTS, "rates": INTS, "padding": PADDING}
patches = define_op("ExtractImagePatches", "images: T -> patches: T", **_PATCHES)
batch_by_merging(patches, 0)


def _windows(sizes: Any, attrs: dict[str, Any]) -> Windows:
    window = spatial_attr("ksizes", attrs["ksizes"], 4, "NHWC")
    return lay_windows(sizes, window, attrs["strides"], attrs["padding"], "NHWC", attrs["rates"])


@patches.shape
def _patches_shape(images: Tensor, **attrs: Any) -> Any:
    sizes = sizes_of(images.shape, 4, "the images")
    windows = _windows(sizes, attrs)
    return sizes[0], *windows.output, sizes[3] and sizes[3] * math.prod(windows.window)


@patches.kernel
def _patches_kernel(images: np.ndarray, **attrs: Any) -> np.ndarray:
    windows = _windows(images.shape, attrs)
    depth = images.shape[3] * math.prod(windows.window)
    return windows.patches(windows.pad(images)).copy().reshape(len(images), *windows.output, depth)


@patches.gradient
def _patches_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    # The patches of the pixels' numbers say where each value came from. Padding gives -1.
    shape = shape_of(call.inputs[0])
    count = raw.Prod(shape[:3], 0)
    numbers = raw.Reshape(raw.Range(1, count + 1, 1), raw.ConcatV2([shape[:3], [1]], 0))
    sources = raw.Reshape(patches(numbers, **{name: call.attrs[name] for name in _PATCHES}), [-1])
    pixels = raw.Reshape(upstream, raw.ConcatV2([shape_of(sources), shape[3:]], 0))
    return (raw.Reshape(raw.UnsortedSegmentSum(pixels, sources - 1, count), shape),)
