"""Resizing batches of images."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import FLOATS, SIGNED, float32, float64, int8, int32, uint8
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.static import static_ints
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _resampling
from headrace._engine.ops._nn_rules import batch_by_merging, check_shape, sizes_of
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._resampling import Taps
from headrace._engine.ops._rules import Gradients, shape_of

PIXELS = FLOATS | SIGNED | {uint8, dtypes.uint16}
_GRID: dict[str, Any] = {"align_corners": False, "half_pixel_centers": False}
_RESIZE = "images: T, size: int32 -> resized_images: "
_BACK = "grads: float32, original_image: T -> output: T"


def size_pair(size: Tensor, what: str = "size") -> Sequence[Any]:
    """What is known of a height and a width."""
    if not size.shape.is_compatible_with([2]):
        raise ValueError(f"{what} must hold a height and a width, got shape {size.shape}.")
    return static_ints(size) or (None, None)


def positive_pair(size: np.ndarray, what: str = "size") -> list[int]:
    """A height and a width."""
    if size.shape != (2,) or size.min() <= 0:
        raise ValueError(f"{what} must be a positive height and width, got {size.tolist()}.")
    return size.tolist()


def _resized_shape(images: Tensor, size: Tensor, *rest: Tensor) -> Any:
    batch, _, _, channels = sizes_of(images.shape, 4, "the images")
    return batch, *size_pair(size), channels


def grid_taps(shape: Any, size: Any, rule: Callable[..., Taps], attrs: Any) -> list[Taps]:
    """The taps for the rows and the columns of a resize."""
    if len(shape) != 4 or 0 in shape[1:]:
        raise ValueError(f"the images must have rank 4 and not be empty, got shape {shape}.")
    grid = {name: attrs[name] for name in _GRID if name in attrs}
    if sum(grid.values()) == 2:
        raise ValueError("align_corners and half_pixel_centers cannot both be true.")
    return [rule(old, new, **grid) for old, new in zip(shape[1:3], size, strict=True)]


def _resampled(images: np.ndarray, taps: Sequence[Taps]) -> np.ndarray:
    return taps[1].apply(taps[0].apply(images.astype(np.float32, copy=False), 1), 2)


def _carried_back(grads: np.ndarray, shape: Sequence[int], taps: Sequence[Taps]) -> np.ndarray:
    check_shape("the gradient", grads.shape, (shape[0], *grads.shape[1:3], shape[3]))
    grads = grads if grads.dtype == np.float64 else grads.astype(np.float32, copy=False)
    return taps[0].transposed(shape[1]).apply(taps[1].transposed(shape[2]).apply(grads, 2), 1)


def _size_of(images: Tensor) -> Tensor:
    return shape_of(images)[1:3]


def _grid(call: OpCall) -> dict[str, Any]:
    return {name: call.attrs[name] for name in _GRID}


def _define_resize(op_type: str, output: str = "float32", **attrs: Any) -> OpDef:
    op = define_op(op_type, _RESIZE + output, T=PIXELS, **attrs)
    op.shape(_resized_shape)
    batch_by_merging(op, 0)
    return op


def _define_gradient(op: OpDef, rule: Callable[..., Taps], types: Any) -> None:
    back = define_op(f"{op.name}Grad", _BACK, T=types, **_GRID)
    back.shape(lambda grads, original: original.shape)

    @back.kernel
    def kernel(grads: np.ndarray, original: np.ndarray, **attrs: Any) -> np.ndarray:
        taps = grid_taps(original.shape, grads.shape[1:3], rule, attrs)
        return _carried_back(grads, original.shape, taps)

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        images = call.inputs[0]
        return back(upstream, images, **_grid(call)) if images.dtype in types else None, None

    back.gradient(lambda call, up: (op(up, _size_of(call.inputs[0]), **_grid(call)), None))


bilinear = _define_resize("ResizeBilinear", **_GRID)
_define_gradient(bilinear, _resampling.linear, FLOATS)


@bilinear.kernel
def _bilinear_kernel(images: np.ndarray, size: np.ndarray, **attrs: Any) -> np.ndarray:
    rows, columns = grid_taps(images.shape, positive_pair(size), _resampling.linear, attrs)
    x = images.astype(np.float32, copy=False)
    if images.shape[1:3] == tuple(size):
        return x
    # Stepping from one neighbour towards the other keeps flat regions exactly flat.
    for axis, taps in ((2, columns), (1, rows)):
        low, high = (x.take(sources, axis) for sources in taps.sources.T)
        x = low + (high - low) * taps.weights[:, 1].reshape(-1, *[1] * (3 - axis))
    return x


def _plain_kernel(rule: Callable[..., Taps]) -> Callable[..., np.ndarray]:
    return lambda x, size, **attrs: _resampled(
        x, grid_taps(x.shape, positive_pair(size), rule, attrs)
    )


bicubic = _define_resize("ResizeBicubic", **_GRID)
bicubic.kernel(_plain_kernel(_resampling.cubic))
_define_gradient(bicubic, _resampling.cubic, frozenset({float32, float64}))

_define_resize("ResizeArea", align_corners=False).kernel(_plain_kernel(_resampling.area))

nearest = _define_resize("ResizeNearestNeighbor", "T", **_GRID)
nearest_back = define_op(
    "ResizeNearestNeighborGrad",
    "grads: T, size: int32 -> output: T",
    T=FLOATS | {uint8, int8, int32},
    **_GRID,
)
nearest_back.shape(_resized_shape)
nearest.gradient(lambda call, up: (nearest_back(up, _size_of(call.inputs[0]), **_grid(call)), None))
nearest_back.gradient(lambda call, up: (nearest(up, _size_of(call.inputs[0]), **_grid(call)), None))


@nearest.kernel
def _nearest_kernel(images: np.ndarray, size: np.ndarray, **attrs: Any) -> np.ndarray:
    rows, columns = grid_taps(images.shape, positive_pair(size), _resampling.nearest, attrs)
    return images.take(columns.sources[:, 0], 2).take(rows.sources[:, 0], 1)


@nearest_back.kernel
def _nearest_back_kernel(grads: np.ndarray, size: np.ndarray, **attrs: Any) -> np.ndarray:
    shape = (len(grads), *positive_pair(size), *grads.shape[3:])
    return _carried_back(
        grads, shape, grid_taps(shape, grads.shape[1:3], _resampling.nearest, attrs)
    )


_FILTER: dict[str, Any] = {"kernel_type": "lanczos3", "antialias": True}
scaled = define_op(
    "ScaleAndTranslate",
    "images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32",
    T=PIXELS,
    **_FILTER,
)
scaled_back = define_op(
    "ScaleAndTranslateGrad",
    "grads: T, original_image: T, scale: float32, translation: float32 -> output: T",
    T=frozenset({float32}),
    **_FILTER,
)
scaled.shape(_resized_shape)
scaled_back.shape(lambda grads, original, scale, translation: original.shape)
batch_by_merging(scaled, 0)


def filter_taps(shape: Any, size: Any, scale: Any, shift: Any, attrs: Any) -> list[Taps]:
    """The taps for the rows and the columns of ScaleAndTranslate."""
    if len(shape) != 4 or 0 in shape[1:]:
        raise ValueError(f"the images must have rank 4 and not be empty, got shape {shape}.")
    check_shape("scale", scale.shape, (2,))
    check_shape("translation", shift.shape, (2,))
    kind, antialias = attrs["kernel_type"], attrs["antialias"]
    return [
        _resampling.filtered(shape[i + 1], size[i], scale[i], shift[i], kind, antialias)
        for i in range(2)
    ]


@scaled.kernel
def _scaled_kernel(x: np.ndarray, size: np.ndarray, scale: Any, shift: Any, **attrs: Any) -> Any:
    return _resampled(x, filter_taps(x.shape, positive_pair(size), scale, shift, attrs))


@scaled_back.kernel
def _scaled_back_kernel(grads: np.ndarray, x: Any, scale: Any, shift: Any, **attrs: Any) -> Any:
    taps = filter_taps(x.shape, grads.shape[1:3], scale, shift, attrs)
    return _carried_back(grads, x.shape, taps)


@scaled.gradient
def _scaled_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    images, _, *motion = call.inputs
    attrs = {name: call.attrs[name] for name in _FILTER}
    gradient = scaled_back(upstream, cast(images, float32), *motion, **attrs)
    return cast(gradient, images.dtype), None, None, None


@scaled_back.gradient
def _scaled_back_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    grads, _, *motion = call.inputs
    attrs = {name: call.attrs[name] for name in _FILTER}
    return scaled(upstream, _size_of(grads), *motion, **attrs), None, None, None
