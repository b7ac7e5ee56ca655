"""Slices and their updates. A start may be a run-time value, but a size may not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import NeedsValues, Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    transposed_map,
)
from headrace._engine.backends.xla.lowerings._linear import known_elements
from headrace._engine.ops.slices import array_key

_UNKNOWN_SIZE = "the size of the slice must be known while compiling."


@lowers("Slice", static=(2,))
def _slice(x: Value, begin: Value, size: np.ndarray) -> Value:
    starts, sizes = known_elements(np.positive, begin), size.tolist()
    for axis, (total, start) in enumerate(zip(x.shape, starts, strict=True)):
        if sizes[axis] == -1:
            if start is None:
                raise NeedsValues(_UNKNOWN_SIZE, [begin])
            sizes[axis] = total - start
        if not 0 <= (start or 0) <= total - sizes[axis] <= total:
            raise ValueError(f"cannot take sizes {sizes} from {starts} in a shape {x.shape}.")
    corner = [begin[i] if at is None else begin.dtype.type(at) for i, at in enumerate(starts)]
    return lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)


@lowers("XlaDynamicSlice", static=(2,))
def _clamped_slice(x: Value, start: Value, sizes: np.ndarray) -> Value:
    return lax.dynamic_slice(x, list(start), sizes.tolist(), allow_negative_indices=False)


@lowers("XlaDynamicUpdateSlice")
def _clamped_update(x: Value, update: Value, start: Value) -> Value:
    return lax.dynamic_update_slice(x, update, list(start), allow_negative_indices=False)


class _Window(NamedTuple):
    """A strided slice, as a box at a run-time place and then a fixed key into that box."""

    corner: list[Any]
    sizes: list[int]
    key: tuple[Any, ...]


def _require_whole(start: Value, span: int, size: int, total: int) -> None:
    """A range that runs over an end is legal, and shorter. The host then has to take the call."""
    from_end = (start >= -total) & (start < -span)
    from_start = (start >= 0) & (start <= total - size)
    current_effects().fail_if(~(from_end | from_start), "a slice ran over an end")


def _window(shape: Sequence[int], bounds: Sequence[Value], attrs: Any) -> _Window:
    begin, end, strides = bounds
    starts, stops, steps = (known_elements(np.positive, vector) for vector in bounds)
    spans = known_elements(np.subtract, end, begin)
    if None in steps:
        raise NeedsValues(_UNKNOWN_SIZE, [strides])

    def is_set(mask: str, position: int) -> bool:
        return bool(attrs[f"{mask}_mask"] >> position & 1)

    added = sum(is_set("new_axis", i) or is_set("ellipsis", i) for i in range(len(steps)))
    corner: list[Any] = [np.int32(0)] * len(shape)
    sizes, axis = list(shape), 0
    for i, step in enumerate(steps):
        if is_set("ellipsis", i):
            axis += len(shape) - len(steps) + added
            continue
        if is_set("new_axis", i):
            continue
        given = [
            at for at, mask in ((starts[i], "begin"), (stops[i], "end")) if not is_set(mask, i)
        ]
        if is_set("shrink_axis", i):
            if starts[i] is None:
                corner[axis], sizes[axis], starts[i] = begin[i].astype(np.int32), 1, 0
        elif None in given:
            if len(given) < 2 or spans[i] is None or step < 0 or not 0 < spans[i] <= shape[axis]:
                raise NeedsValues(_UNKNOWN_SIZE, [begin, end])
            corner[axis] = begin[i].astype(np.int32)
            sizes[axis] = (spans[i] - 1) // step * step + 1
            starts[i], stops[i] = 0, sizes[axis]
            _require_whole(corner[axis], spans[i], sizes[axis], shape[axis])
        axis += 1
    fixed = [np.array([at or 0 for at in vector], np.int64) for vector in (starts, stops, steps)]
    return _Window(corner, sizes, array_key(fixed, attrs))


def _box(x: Value, window: _Window) -> Value:
    np.broadcast_to(0, window.sizes)[window.key]  # JAX would clamp a bad index that is known now.
    whole = tuple(window.sizes) == x.shape
    return jnp.asarray(x) if whole else lax.dynamic_slice(x, window.corner, window.sizes)


@lowers("StridedSlice")
def _strided_slice(x: Value, *bounds: Value, **attrs: Any) -> Value:
    window = _window(x.shape, bounds, attrs)
    return _box(x, window)[window.key]


@lowers("TensorStridedSliceUpdate")
def with_slice(x: Value, *others: Value, **attrs: Any) -> Value:
    """`x` with a slice replaced. `others` are the begin, end and strides, then the new value."""
    window = _window(x.shape, others[:3], attrs)
    box = _box(x, window).at[window.key].set(others[3])
    return box if box.shape == x.shape else lax.dynamic_update_slice(x, box, window.corner)


@lowers("StridedSliceGrad", static=(0,))
def _strided_slice_grad(sizes: np.ndarray, *others: Value, **attrs: Any) -> Value:
    *bounds, dy = others
    if not jnp.issubdtype(dy.dtype, jnp.inexact):
        return with_slice(jnp.zeros(sizes.tolist(), dy.dtype), *others, **attrs)
    # The transpose is a padding, which XLA fuses better than it does a scatter.
    window = _window(sizes.tolist(), bounds, attrs)
    return transposed_map(lambda x: _box(x, window)[window.key], sizes.tolist(), dy)
