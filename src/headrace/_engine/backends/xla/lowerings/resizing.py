"""Resizing, with the taps that the kernels use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.ops import _resampling
from headrace._engine.ops._resampling import Taps
from headrace._engine.ops.resizing import filter_taps, grid_taps, positive_pair


def _apply(taps: Taps, x: Value, axis: int) -> Value:
    weights = taps.weights.astype(x.dtype).reshape(*taps.weights.shape, *[1] * (3 - axis))
    terms = jnp.take(x, taps.sources.astype(np.int32), axis, mode="clip") * weights
    return jnp.where(weights != 0, terms, 0).sum(axis + 1)  # An unused infinity must not spread.


def _resampled(images: Value, taps: Sequence[Taps]) -> Value:
    return _apply(taps[1], _apply(taps[0], images.astype(np.float32), 1), 2)


def _carried_back(dy: Value, shape: Sequence[int], taps: Sequence[Taps]) -> Value:
    dy = dy if dy.dtype == np.float64 else dy.astype(np.float32)
    return _apply(taps[0].transposed(shape[1]), _apply(taps[1].transposed(shape[2]), dy, 2), 1)


@lowers("ResizeBilinear", static=(1,))
def _bilinear(images: Value, size: np.ndarray, **attrs: Any) -> Value:
    rows, columns = grid_taps(images.shape, positive_pair(size), _resampling.linear, attrs)
    x = images.astype(np.float32)
    if images.shape[1:3] == tuple(size):
        return x
    # Stepping from one neighbour towards the other keeps flat regions exactly flat.
    for axis, taps in ((2, columns), (1, rows)):
        low, high = (jnp.take(x, sources, axis, mode="clip") for sources in taps.sources.T)
        x = low + (high - low) * taps.weights[:, 1].reshape(-1, *[1] * (3 - axis))
    return x


@lowers("ResizeNearestNeighbor", static=(1,))
def _nearest(x: Value, size: np.ndarray, **attrs: Any) -> Value:
    for axis, taps in enumerate(
        grid_taps(x.shape, positive_pair(size), _resampling.nearest, attrs)
    ):
        x = jnp.take(x, taps.sources[:, 0], axis + 1, mode="clip")
    return x


@lowers("ResizeNearestNeighborGrad", static=(1,))
def _nearest_grad(dy: Value, size: np.ndarray, **attrs: Any) -> Value:
    shape = (len(dy), *positive_pair(size), *dy.shape[3:])
    return _carried_back(dy, shape, grid_taps(shape, dy.shape[1:3], _resampling.nearest, attrs))


def _lower_resize(op_type: str, rule: Callable[..., Taps]) -> None:
    @lowers(op_type, static=(1,))
    def resize(x: Value, size: np.ndarray, **attrs: Any) -> Value:
        return _resampled(x, grid_taps(x.shape, positive_pair(size), rule, attrs))


def _lower_gradient(op_type: str, rule: Callable[..., Taps]) -> None:
    @lowers(op_type)
    def gradient(dy: Value, x: Value, **attrs: Any) -> Value:
        return _carried_back(dy, x.shape, grid_taps(x.shape, dy.shape[1:3], rule, attrs))


_lower_resize("ResizeBicubic", _resampling.cubic)
_lower_resize("ResizeArea", _resampling.area)
_lower_gradient("ResizeBilinearGrad", _resampling.linear)
_lower_gradient("ResizeBicubicGrad", _resampling.cubic)


@lowers("ScaleAndTranslate", static=(1, 2, 3))
def _scaled(
    x: Value, size: np.ndarray, scale: np.ndarray, shift: np.ndarray, **attrs: Any
) -> Value:
    return _resampled(x, filter_taps(x.shape, positive_pair(size), scale, shift, attrs))


@lowers("ScaleAndTranslateGrad", static=(2, 3))
def _scaled_grad(dy: Value, x: Value, scale: np.ndarray, shift: np.ndarray, **attrs: Any) -> Value:
    return _carried_back(dy, x.shape, filter_taps(x.shape, dy.shape[1:3], scale, shift, attrs))
