"""Sampling parts of images: boxes, glimpses and projective transforms."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, bfloat16, float32, int32, int64, uint8
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._any_array import surely, xp
from headrace._engine.ops._nn_rules import check_shape, sizes_of
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._resampling import round_half_away
from headrace._engine.ops._rules import Gradients, shape_of
from headrace._engine.ops.resizing import PIXELS, positive_pair, size_pair

_METHOD = Attr("string", "bilinear", ("bilinear", "nearest"))
crop = define_op(
    "CropAndResize",
    "image: T, boxes: float32, box_ind: int32, crop_size: int32 -> crops: float32",
    T=PIXELS - {bfloat16},
    method=_METHOD,
    extrapolation_value=0.0,
)
by_image = define_op(
    "CropAndResizeGradImage",
    "grads: float32, boxes: float32, box_ind: int32, image_size: int32 -> output: T",
    T=FLOATS - {bfloat16},
    method=_METHOD,
)
by_boxes = define_op(
    "CropAndResizeGradBoxes",
    "grads: float32, image: T, boxes: float32, box_ind: int32 -> output: float32",
    T=PIXELS - {bfloat16},
    method=Attr("string", "bilinear", ("bilinear",)),
)


class _Samples(NamedTuple):
    """Along one axis, each box's samples, shaped to broadcast as [box, row, column]."""

    low: np.ndarray
    high: np.ndarray
    fraction: np.ndarray  # This and `inside` have a channel axis too.
    inside: np.ndarray


def _samples(boxes: np.ndarray, axis: int, size: int, count: int, method: str) -> _Samples:
    start, end, last = boxes[:, axis, None], boxes[:, axis + 2, None], np.float32(size - 1)
    if count > 1:
        step = (end - start) * last / np.float32(count - 1)
        at = start * last + np.arange(count, dtype=np.float32) * step
    else:
        at = np.float32(0.5) * (start + end) * last
    at = xp.expand_dims(at, 2 - axis)
    inside = (at >= 0) & (at <= last)
    at = xp.where(inside, round_half_away(at).astype(np.float32) if method == "nearest" else at, 0)
    low, high = xp.floor(at), xp.ceil(at)
    return _Samples(low.astype(int), high.astype(int), (at - low)[..., None], inside[..., None])


def _grid(shape: Any, boxes: np.ndarray, owners: np.ndarray, size: Any, method: str) -> Any:
    """The image of each box, its rows and its columns."""
    if len(shape) != 4 or min(shape[1:3]) <= 0:
        raise ValueError(f"the images must have rank 4 and not be empty, got shape {shape}.")
    if not boxes.size and not owners.size:
        boxes, owners = boxes.reshape(0, 4), owners.reshape(0)
    check_shape("the boxes", boxes.shape, (owners.size, 4))
    check_shape("the box indices", owners.shape, (len(boxes),))
    if surely(~xp.isfinite(boxes)):
        raise ValueError("the boxes must be finite.")
    if surely((owners < 0) | (owners >= shape[0])):
        raise errors.OutOfRangeError.of(f"box indices must be in [0, {shape[0]}), got {owners}.")
    axes = [_samples(boxes, axis, shape[axis + 1], size[axis], method) for axis in range(2)]
    return owners[:, None, None], *axes


def _corners(image: np.ndarray, owners: np.ndarray, y: _Samples, x: _Samples) -> Iterator[Any]:
    for row, column in itertools.product((y.low, y.high), (x.low, x.high)):
        yield image[owners, row, column].astype(np.float32, copy=False)


@crop.shape
def _crop_shape(image: Tensor, boxes: Tensor, owners: Tensor, size: Tensor) -> Any:
    channels = sizes_of(image.shape, 4, "the images")[3]
    count = boxes.shape.merge_with([None, 4])[:1].merge_with(owners.shape)[0]
    return count, *size_pair(size, "crop_size"), channels


@crop.kernel
def _crop_kernel(
    image: np.ndarray, boxes: Any, owners: Any, size: Any, *, method: str, extrapolation_value: Any
) -> np.ndarray:
    owners, y, x = _grid(image.shape, boxes, owners, positive_pair(size, "crop_size"), method)
    corners = _corners(image, owners, y, x)
    values = next(corners)
    if method == "bilinear":
        top_right, bottom_left, bottom_right = corners
        top = values + (top_right - values) * x.fraction
        values = top + (bottom_left + (bottom_right - bottom_left) * x.fraction - top) * y.fraction
    return xp.where(y.inside & x.inside, values, np.float32(extrapolation_value))


@crop.gradient
def _crop_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    image, boxes, owners, _ = call.inputs
    gradients: list[Any] = [None] * 4
    if call.needed[0] and image.dtype.is_floating:
        attrs = {"T": image.dtype, "method": call.attrs["method"]}
        gradients[0] = by_image(upstream, boxes, owners, shape_of(image), **attrs)
    if call.needed[1]:  # As in TensorFlow, `nearest` borrows the slope of `bilinear`.
        gradients[1] = by_boxes(upstream, image, boxes, owners)
    return gradients


by_image.shape(lambda grads, boxes, owners, sizes: value_as_shape(sizes).with_rank(4))
by_boxes.shape(lambda grads, image, boxes, owners: boxes.shape)


@by_image.kernel
def _by_image_kernel(grads: np.ndarray, boxes: Any, owners: Any, sizes: Any, *, method: str) -> Any:
    owners, y, x = _grid(sizes.tolist(), boxes, owners, grads.shape[1:3], method)
    check_shape("the gradient", grads.shape, (len(owners), *grads.shape[1:3], sizes[3]))
    total, grads = np.zeros(sizes, np.float32), np.where(y.inside & x.inside, grads, 0)
    for row, share in ((y.low, 1 - y.fraction), (y.high, y.fraction)):
        for column, part in ((x.low, 1 - x.fraction), (x.high, x.fraction)):
            np.add.at(total, (owners, row, column), grads * share * part)
    return total


@by_boxes.kernel
def _by_boxes_kernel(grads: np.ndarray, image: np.ndarray, boxes: Any, owners: Any) -> np.ndarray:
    owners, y, x = _grid(image.shape, boxes, owners, grads.shape[1:3], "bilinear")
    check_shape("the gradient", grads.shape, (len(owners), *grads.shape[1:3], image.shape[3]))
    a, b, c, d = _corners(image, owners, y, x)
    grads = xp.where(y.inside & x.inside, grads, 0)
    down = (grads * ((1 - x.fraction) * (c - a) + x.fraction * (d - b))).sum((2, 3))
    across = (grads * ((1 - y.fraction) * (b - a) + y.fraction * (d - c))).sum((1, 3))
    starts, ends = [], []
    for axis, slopes in enumerate((down, across)):
        along = np.linspace(0, 1, slopes.shape[1]) if slopes.shape[1] > 1 else np.array([0.5])
        slopes = slopes * (image.shape[axis + 1] - 1)
        starts.append(slopes @ (1 - along))
        ends.append(slopes @ along)
    return xp.stack(starts + ends, 1)


def _glimpse_shape(images: Tensor, size: Tensor, offsets: Tensor) -> Any:
    batch, _, _, channels = sizes_of(images.shape, 4, "the images")
    return offsets.shape.merge_with([batch, 2])[0], *size_pair(size), channels


def _noise(image: np.ndarray, shape: Any, kind: str) -> np.ndarray:
    """Filling that looks like the image, channel by channel."""
    if kind == "zero":
        return np.zeros(shape)
    rng, low, high = np.random.default_rng(), image.min((0, 1)), image.max((0, 1))
    if kind == "uniform":
        return rng.uniform(low, high, shape)
    return rng.normal(image.mean((0, 1)), image.std((0, 1)), shape).clip(low, high)


def _define_glimpse(op_type: str, always_shifts: bool) -> None:
    op = define_op(
        op_type,
        "input: float32, size: int32, offsets: float32 -> glimpse: float32",
        centered=True,
        normalized=True,
        uniform_noise=True,
        noise="uniform",
    )
    op.no_gradient().shape(_glimpse_shape)

    @op.kernel
    def kernel(images: np.ndarray, size: np.ndarray, offsets: np.ndarray, **attrs: Any) -> Any:
        noise = attrs["noise"] or ("uniform" if attrs["uniform_noise"] else "gaussian")
        if noise not in ("uniform", "gaussian", "zero"):
            raise ValueError(f"noise must be 'uniform', 'gaussian' or 'zero', got {noise!r}.")
        if attrs["uniform_noise"] and noise != "uniform":
            raise ValueError(f"uniform_noise=True contradicts noise={noise!r}.")
        check_shape("the offsets", offsets.shape, (len(images), 2))
        extent = np.array(images.shape[1:3], np.float32)
        at = offsets * extent if attrs["normalized"] else offsets
        if attrs["centered"]:
            at = (at + extent) / 2 if always_shifts or attrs["normalized"] else at + extent / 2
        if always_shifts or (attrs["centered"] and attrs["normalized"]):
            at = at - size.astype(np.float32) / 2
        result = np.empty((len(images), *size, images.shape[3]), np.float32)
        for glimpse, image, start in zip(result, images, at.astype(int), strict=True):
            low, high = np.clip([start, start + size], 0, image.shape[:2])
            if (high - low != size).any():
                glimpse[...] = _noise(image, glimpse.shape, noise)
            if (high > low).all():
                part = image[tuple(map(slice, low, high))]
                glimpse[tuple(map(slice, low - start, high - start))] = part
        return result


_define_glimpse("ExtractGlimpse", always_shifts=True)
_define_glimpse("ExtractGlimpseV2", always_shifts=False)


def _folded(at: np.ndarray, size: int, fill_mode: str) -> np.ndarray:
    """Coordinates outside the image, moved to those that fill them."""
    if fill_mode == "CONSTANT":
        return at
    outside = (at < 0) | (at > size - 1)
    if fill_mode == "REFLECT":
        moved = xp.where(at < 0, -at - 1, at)
        moved = xp.where(moved < 0, moved, moved % (2 * size))
        at = xp.where(outside, xp.where(moved >= size, 2 * size - moved - 1, moved), at)
    elif fill_mode == "WRAP":
        laps = xp.where(at < 0, xp.trunc(-at / max(size - 1, 1)) + 1, -xp.trunc(at / (size - 1)))
        at = xp.where(outside, at + size * laps if size > 1 else 0, at)
    elif fill_mode != "NEAREST":
        raise ValueError(f"fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST, got {fill_mode}.")
    return xp.clip(at, 0, size - 1)


def _transform_kernel(
    images: np.ndarray,
    transforms: np.ndarray,
    size: np.ndarray,
    fill: Any = 0,
    *,
    interpolation: str,
    fill_mode: str,
) -> np.ndarray:
    batch, height, width, _ = images.shape
    if transforms.shape not in ((1, 8), (batch, 8)):
        raise ValueError(f"transforms must have shape (1, 8) or ({batch}, 8): {transforms.shape}.")
    rows, columns = np.indices(positive_pair(size, "output_shape"), np.float32)
    a, b, c, d, e, f, g, h = transforms.T[..., None, None]
    depth = g * columns + h * rows + 1
    x = _folded((a * columns + b * rows + c) / depth, width, fill_mode)
    y = _folded((d * columns + e * rows + f) / depth, height, fill_mode)
    x, y = (xp.where(xp.isfinite(at) & (depth != 0), at, -2) for at in (x, y))
    owners, fill = np.arange(batch)[:, None, None], xp.asarray(fill).astype(images.dtype)

    def read(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        row, column = (xp.where(inside, at, 0).astype(int) for at in (row, column))
        return widened(xp.where(inside[..., None], images[owners, row, column], fill))

    if interpolation == "NEAREST":
        return read(round_half_away(y), round_half_away(x))
    if interpolation != "BILINEAR":
        raise ValueError(f"interpolation must be NEAREST or BILINEAR, got {interpolation!r}.")
    top, left = xp.floor(y), xp.floor(x)
    upper, lower = (
        (left + 1 - x)[..., None] * read(row, left) + (x - left)[..., None] * read(row, left + 1)
        for row in (top, top + 1)
    )
    return (top + 1 - y)[..., None] * upper + (y - top)[..., None] * lower


def _transform_shape(images: Tensor, transforms: Tensor, size: Tensor, *fill: Tensor) -> Any:
    batch, _, _, channels = sizes_of(images.shape, 4, "the images")
    return batch, *size_pair(size, "output_shape"), channels


def _transform_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    """TensorFlow's approximation: the inverse transform of the upstream gradient."""
    images, transforms = call.inputs[:2]
    square = raw.Reshape(raw.PadV2(transforms, [[0, 0], [0, 1]], 1.0), [-1, 3, 3])
    inverse = raw.Reshape(raw.MatrixInverse(square), [-1, 9])
    gradient = raw.ImageProjectiveTransformV3(
        upstream,
        inverse[:, :8] / inverse[:, 8:],
        shape_of(images)[1:3],
        raw.Cast(0, DstT=float32),
        interpolation=call.attrs["interpolation"],
        fill_mode=call.attrs["fill_mode"],
    )
    return gradient, *[None] * (len(call.inputs) - 1)


for _name, _more in (
    ("ImageProjectiveTransformV2", ""),
    ("ImageProjectiveTransformV3", ", fill_value: float32"),
):
    _op = define_op(
        _name,
        f"images: dtype, transforms: float32, output_shape: int32{_more} "
        "-> transformed_images: dtype",
        dtype=FLOATS | {uint8, int32, int64},
        interpolation=str,
        fill_mode="CONSTANT",
    )
    _op.shape(_transform_shape)
    _op.kernel(_transform_kernel)
    _op.gradient(_transform_gradient)
