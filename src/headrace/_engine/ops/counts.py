"""Ops that sort values into bins or clusters."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import REALS
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import combine_rows
from headrace._engine.ops.arithmetic import define_elementwise

_WEIGHTS = dtypes.INDICES | {dtypes.float32, dtypes.float64}

bincount = define_op(
    "Bincount", "arr: int32, size: int32, weights: T -> bins: T", T=_WEIGHTS
).no_gradient()
bincount.shape(lambda values, size, weights: [static_int(size)])
dense_bincount = define_op(
    "DenseBincount",
    "input: Tidx, size: Tidx, weights: T -> output: T",
    Tidx=dtypes.INDICES,
    T=_WEIGHTS,
    binary_output=False,
).no_gradient()


@dense_bincount.shape
def _dense_bincount_shape(values: Tensor, size: Tensor, weights: Tensor) -> TensorShape:
    return values.shape.with_rank_at_most(2)[:-1] + TensorShape([static_int(size)])


@dense_bincount.kernel
def _count_rows(
    values: np.ndarray, size: np.ndarray, weights: np.ndarray, *, binary_output: bool = False
) -> np.ndarray:
    if weights.size and weights.shape != values.shape:
        raise ValueError(f"weights of shape {weights.shape} do not fit values of {values.shape}.")
    if values.ndim > 2 or size < 0 or (values < 0).any():
        raise ValueError("it takes a vector or a matrix, and nothing may be negative.")
    table = np.atleast_2d(values)
    result = np.zeros((len(table), size.item()), weights.dtype)
    inside = table < size
    places = (table + np.arange(len(table))[:, None] * size.item())[inside]
    if binary_output:
        result.ravel()[places] = 1
    else:
        added = weights.reshape(table.shape)[inside] if weights.size else np.ones_like(places)
        combine_rows(np.add, result.reshape(-1, 1), places, added.astype(result.dtype)[:, None])
    return result if values.ndim == 2 else result[0]


@bincount.kernel
def _bincount_kernel(values: np.ndarray, size: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _count_rows(values.ravel(), size, weights.ravel())


histogram = define_op(
    "HistogramFixedWidth",
    "values: T, value_range: T, nbins: int32 -> out: dtype",
    T=REALS,
    dtype=INDEX_TYPE,
).no_gradient()


@histogram.shape
def _histogram_shape(values: Tensor, limits: Tensor, bins: Tensor) -> list[int | None]:
    limits.shape.assert_is_compatible_with([2])
    return [static_int(bins)]


@histogram.kernel
def _histogram_kernel(values: np.ndarray, limits: np.ndarray, bins: np.ndarray) -> np.ndarray:
    (low, high), count = limits.astype(np.float64), bins.item()
    if not low < high or count < 1:
        raise ValueError(f"it needs a rising range and some bins, got {limits} and {count}.")
    flat = values.astype(np.float64).ravel()
    if np.isnan(flat).any():
        raise ValueError("Histogram values must not contain NaN.")
    places = np.clip((flat - low) / ((high - low) / count), 0, count - 1)
    return np.bincount(places.astype(np.intp), minlength=count)


def _bucketize_kernel(x: np.ndarray, *, boundaries: tuple[float, ...]) -> Any:
    if list(boundaries) != sorted(boundaries):
        raise ValueError(f"the boundaries must be sorted, got {list(boundaries)}.")
    return np.searchsorted(boundaries, x, side="right")


define_elementwise(
    "Bucketize",
    "input: T -> output: int32",
    _bucketize_kernel,
    T=_WEIGHTS,
    boundaries=Attr("list(float)"),
).no_gradient()

nearest_neighbors = define_op(
    "NearestNeighbors",
    "points: float32, centers: float32, k: int64 "
    "-> nearest_center_indices: int64, nearest_center_distances: float32",
).no_gradient()
nearest_neighbors.shape(lambda points, centers, k: [[points.shape.with_rank(2)[0], None]] * 2)


@nearest_neighbors.kernel
def _nearest_neighbors_kernel(points: np.ndarray, centers: np.ndarray, k: np.ndarray) -> Any:
    if points.ndim != 2 or centers.shape[1:] != points.shape[1:] or k < 0:
        raise ValueError(f"cannot find {k} of centers {centers.shape} for points {points.shape}.")
    x, y = points.astype(np.float64), centers.astype(np.float64)
    squares = (x * x).sum(1)[:, None] - 2 * x @ y.T + (y * y).sum(1)
    nearest = np.argsort(squares, axis=1, kind="stable")[:, : k.item()]
    return nearest, np.take_along_axis(squares, nearest, 1)
