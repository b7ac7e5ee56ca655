"""Where each pixel of a resized image comes from, one axis at a time.

Positions are computed in float32, as TensorFlow's are, since their rounding picks the pixels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.ops._any_array import xp

_HALF, _ONE = np.float32(0.5), np.float32(1)
_CUBIC_STEPS = 1024  # ResizeBicubic rounds positions to this fraction of a pixel.


class Taps(NamedTuple):
    """Output `i` is the sum over `k` of `weights[i, k]` times input `sources[i, k]`."""

    sources: np.ndarray
    weights: np.ndarray

    def apply(self, x: np.ndarray, axis: int) -> np.ndarray:
        """Resample one axis of an array of floats."""
        total = np.zeros((*x.shape[:axis], len(self.sources), *x.shape[axis + 1 :]), x.dtype)
        for sources, weights in zip(self.sources.T, self.weights.T, strict=True):
            weights = weights.reshape(-1, *[1] * (x.ndim - axis - 1))
            # Unused taps are skipped, so that they spread no NaN.
            np.add(total, x.take(sources, axis) * weights, out=total, where=weights != 0)
        return total

    def transposed(self, size: int) -> Taps:
        """The taps that carry gradients back to an input of this size."""
        outputs, columns = np.nonzero(self.weights)
        order = np.argsort(self.sources[outputs, columns], kind="stable")
        outputs, columns = outputs[order], columns[order]
        inputs = self.sources[outputs, columns]
        slots = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
        shape = size, slots.max(initial=0) + 1
        result = Taps(np.zeros(shape, np.intp), np.zeros(shape, np.float32))
        result.sources[inputs, slots] = outputs
        result.weights[inputs, slots] = self.weights[outputs, columns]
        return result


def round_half_away(x: np.ndarray) -> np.ndarray:
    """Round as C does."""
    return xp.trunc(x.astype(np.float64) + xp.copysign(0.5, x))


def _step(size: int, count: int, align_corners: bool) -> np.float32:
    ends = int(align_corners and count > 1)
    return np.float32(size - ends) / np.float32(max(count - ends, 1))


def _positions(size: int, count: int, align_corners: bool, half_pixel_centers: bool) -> Any:
    outputs, step = np.arange(count, dtype=np.float32), _step(size, count, align_corners)
    return (outputs + _HALF) * step - _HALF if half_pixel_centers else outputs * step


def _clipped(sources: np.ndarray, size: int) -> np.ndarray:
    return np.clip(sources, 0, size - 1).astype(np.intp)


def nearest(size: int, count: int, *, align_corners: bool, half_pixel_centers: bool) -> Taps:
    """One pixel."""
    outputs = np.arange(count, dtype=np.float32) + _HALF * half_pixel_centers
    at = outputs * _step(size, count, align_corners)
    sources = round_half_away(at) if align_corners else np.floor(at)
    return Taps(_clipped(sources, size)[:, None], np.ones((count, 1), np.float32))


def linear(size: int, count: int, *, align_corners: bool, half_pixel_centers: bool) -> Taps:
    """The pixels on either side."""
    at = _positions(size, count, align_corners, half_pixel_centers)
    fraction = at - np.floor(at)
    sources = np.stack([np.floor(at), np.ceil(at)], 1)
    return Taps(_clipped(sources, size), np.stack([1 - fraction, fraction], 1))


def _cubic(x: np.ndarray, a: float) -> np.ndarray:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _normalized(weights: np.ndarray) -> np.ndarray:
    total = weights.sum(1, keepdims=True)
    usable = np.abs(total) >= 1000 * np.finfo(np.float32).tiny
    return (weights * usable / np.where(usable, total, 1)).astype(np.float32)


def cubic(size: int, count: int, *, align_corners: bool, half_pixel_centers: bool) -> Taps:
    """Four pixels. With half-pixel centres the edge is left out; without, it repeats."""
    at = _positions(size, count, align_corners, half_pixel_centers)[:, None]
    fraction = np.rint((at - np.floor(at)) * _CUBIC_STEPS) / _CUBIC_STEPS
    offsets = np.arange(-1, 3)
    sources = np.floor(at) + offsets
    weights = _cubic(np.abs(offsets - fraction), -0.5 if half_pixel_centers else -0.75)
    if half_pixel_centers:
        weights = _normalized(weights * ((sources >= 0) & (sources < size)))
    return Taps(_clipped(sources, size), weights.astype(np.float32))


def area(size: int, count: int, *, align_corners: bool) -> Taps:
    """The pixels that an output covers, each by its share."""
    step = _step(size, count, align_corners)
    edges = np.arange(count + 1, dtype=np.float32)[:, None] * step
    sources = np.floor(edges[:-1]) + np.arange(int(np.ceil(step)) + 1, dtype=np.float32)
    covered = np.minimum(sources + 1, edges[1:]) - np.maximum(sources, edges[:-1])
    return Taps(_clipped(sources, size), np.maximum(covered, 0) / step)


def _lanczos(radius: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.where(x > radius, 0, np.sinc(x) * np.sinc(x / radius))


def _mitchell(x: np.ndarray) -> np.ndarray:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


# Each filter's radius, and its weight at a distance.
FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "lanczos1": (1, _lanczos(1)),
    "lanczos3": (3, _lanczos(3)),
    "lanczos5": (5, _lanczos(5)),
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, lambda x: _cubic(x, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


def filtered(size: int, count: int, scale: Any, shift: Any, kind: str, antialias: bool) -> Taps:
    """The pixels under a filter, which antialiasing widens when the image shrinks."""
    if kind.lower() not in FILTERS:
        raise ValueError(f"kernel_type must be one of {', '.join(FILTERS)}, got {kind!r}.")
    if not scale > 0:
        raise ValueError(f"the scale must be positive, got {scale}.")
    radius, weigh = FILTERS[kind.lower()]
    step = _ONE / np.float32(scale)
    spread = max(step, _ONE) if antialias else _ONE
    at = ((np.arange(count, dtype=np.float32) + _HALF) * step - step * np.float32(shift))[:, None]
    reach = np.float32(radius) * spread
    first = np.clip(np.ceil(at - reach - _HALF), 0, size - 1)
    last = np.clip(np.floor(at + reach - _HALF), 0, size - 1)
    sources = first + np.arange(int((last - first).max(initial=0)) + 1, dtype=np.float32)
    weights = weigh(np.abs((sources + _HALF - at) * (_ONE / spread)))
    used = (sources <= last) & (at >= 0) & (at <= size)
    return Taps(_clipped(sources, size), _normalized(weights * used))
