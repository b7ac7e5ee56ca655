"""Convolution and its two gradients in NumPy, for any rank and number of groups.

Images have their channels last. Filters are [*window, channels per group, output channels].
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from headrace._engine.ops._windows import Windows

_MAX_PATCH_VALUES = 1 << 22  # Bounds the memory that unfolded patches take.


def _by_group(rows: np.ndarray, groups: int) -> np.ndarray:
    """[..., channels] as [groups, rows, channels per group]."""
    return rows.reshape(-1, groups, rows.shape[-1] // groups).swapaxes(0, 1)


def _unfolded(x: np.ndarray, windows: Windows, groups: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Slices of the batch, with their patches as [groups, windows, values per patch]."""
    taps, depth = math.prod(windows.window), x.shape[-1] // groups
    step = max(1, _MAX_PATCH_VALUES // (math.prod(windows.output) * taps * x.shape[-1]))
    for start in range(0, len(x), step):
        part = slice(start, start + step)
        patches = windows.patches(windows.pad(x[part])).reshape(-1, taps, groups, depth)
        yield part, patches.transpose(2, 0, 1, 3).reshape(groups, -1, taps * depth)


def convolve(x: np.ndarray, filters: np.ndarray, windows: Windows) -> np.ndarray:
    """The sum over each window of the input times the filters."""
    depth, count = filters.shape[-2:]
    result = np.zeros((len(x), *windows.output, count), x.dtype)
    if not result.size or not x.size:
        return result
    groups = x.shape[-1] // depth
    if depth == 1 and groups > 1:
        padded = np.repeat(windows.pad(x), count // groups, -1)
        for position, seen in windows.taps():
            result += padded[seen] * filters[position]
        return result
    for part, patches in _unfolded(x, windows, groups):
        product = patches @ _by_group(filters, groups)
        result[part] = product.swapaxes(0, 1).reshape(-1, *result.shape[1:])
    return result


def input_gradient(
    channels: int, filters: np.ndarray, upstream: np.ndarray, windows: Windows
) -> np.ndarray:
    """The gradient of `convolve` for an input with this many channels."""
    padded = windows.canvas(len(upstream), channels, upstream.dtype)
    if not padded.size or not upstream.size:
        return windows.crop(padded)
    depth = filters.shape[-2]
    groups, shape = channels // depth, (*upstream.shape[:-1], channels)
    rows = _by_group(upstream, groups)
    for position, seen in windows.taps():
        if depth == 1 and groups > 1:
            padded[seen] += (upstream * filters[position]).reshape(*shape, -1).sum(-1)
        else:
            product = rows @ _by_group(filters[position], groups).swapaxes(1, 2)
            padded[seen] += product.swapaxes(0, 1).reshape(shape)
    return windows.crop(padded)


def filter_gradient(
    x: np.ndarray, filter_shape: Sequence[int], upstream: np.ndarray, windows: Windows
) -> np.ndarray:
    """The gradient of `convolve` for filters of this shape."""
    total = np.zeros(filter_shape, x.dtype)
    if not x.size or not upstream.size:
        return total
    groups = x.shape[-1] // filter_shape[-2]
    for part, patches in _unfolded(x, windows, groups):
        product = patches.swapaxes(1, 2) @ _by_group(upstream[part], groups)
        total += product.swapaxes(0, 1).reshape(filter_shape)
    return total
