"""Reshaping, reordering, joining and splitting."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._types import (
    array,
    asarray,
    axis_of,
    flat_if_none,
    promoted,
    rank,
    sizes,
)  # fmt: skip

__all__ = [
    "append", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to",
    "concatenate", "dsplit", "dstack", "expand_dims", "flatten", "flip", "fliplr", "flipud",
    "hsplit", "hstack", "moveaxis", "pad", "ravel", "repeat", "reshape", "roll", "rot90", "split",
    "squeeze", "stack", "swapaxes", "tile", "transpose", "vsplit", "vstack",
]  # fmt: skip


def _axes(axis: Any, count: int) -> list[int]:
    return [axis_of(each, count) for each in np.ravel(axis)]


def reshape(a: Any, newshape: Any, order: str = "C") -> Tensor:
    """The same elements in another shape, read in C's or Fortran's order."""
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}.")
    newshape = tf.reshape(asarray(newshape, tf.int64), [-1])
    if order == "F":
        return tf.transpose(tf.reshape(transpose(a), newshape[::-1]))
    return tf.reshape(asarray(a), newshape)


def ravel(a: Any) -> Tensor:
    """The elements as a vector."""
    return tf.reshape(asarray(a), [-1])


def flatten(a: Any, order: str = "C") -> Tensor:
    """The elements as a vector, in C's or Fortran's order."""
    return reshape(a, -1, "C" if order in "AK" else order)


def transpose(a: Any, axes: Any = None) -> Tensor:
    """Reorder the axes: by default, reverse them."""
    a = asarray(a)
    return tf.transpose(a, None if axes is None else _axes(axes, rank(a)))


def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    """Move axes to new places, keeping the order of the others."""
    a = asarray(a)
    moves = dict(zip(_axes(destination, rank(a)), _axes(source, rank(a)), strict=True))
    others = (axis for axis in range(rank(a)) if axis not in moves.values())
    return tf.transpose(a, [moves[i] if i in moves else next(others) for i in range(rank(a))])


def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    return moveaxis(a, (axis1, axis2), (axis2, axis1))


def expand_dims(a: Any, axis: Any) -> Tensor:
    """Add axes of size 1."""
    a = asarray(a)
    axes = sorted(_axes(axis, rank(a) + len(axis))) if isinstance(axis, Sequence) else [axis]
    return functools.reduce(tf.expand_dims, axes, a)


def squeeze(a: Any, axis: Any = None) -> Tensor:
    """Remove axes of size 1."""
    return tf.squeeze(asarray(a), axis)


def _one_or_all(arrays: list[Tensor]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


def atleast_1d(*arys: Any) -> Any:
    """Each array, with at least one axis."""
    return _one_or_all([array(a, ndmin=1) for a in arys])


def atleast_2d(*arys: Any) -> Any:
    """Each array, with at least two axes."""
    return _one_or_all([array(a, ndmin=2) for a in arys])


def atleast_3d(*arys: Any) -> Any:
    """Each array, with at least three axes. The third is added last."""
    return _one_or_all([a[..., None] if rank(a) == 2 else a for a in map(atleast_2d, arys)])


def broadcast_to(array: Any, shape: Any) -> Tensor:
    """Repeat an array to fill a shape."""
    return tf.broadcast_to(asarray(array), ravel(asarray(shape, tf.int64)))


def broadcast_arrays(*args: Any) -> Any:
    """The arrays, all in the shape that they broadcast to."""
    arrays = [asarray(a) for a in args]
    shape = functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, arrays))
    return [tf.broadcast_to(a, shape) for a in arrays]


def concatenate(arys: Any, axis: Any = 0) -> Tensor:
    """Join arrays along an axis, or flattened if it is None."""
    arrays = promoted(*arys)
    return tf.concat([*map(ravel, arrays)], 0) if axis is None else tf.concat(arrays, axis)


def append(arr: Any, values: Any, axis: Any = None) -> Tensor:
    """Join two arrays."""
    return concatenate([asarray(arr), asarray(values)], axis)


def stack(arrays: Any, axis: int = 0) -> Tensor:
    """Join arrays along a new axis."""
    return tf.stack(promoted(*arrays), axis)


def hstack(tup: Any) -> Tensor:
    """Join arrays side by side."""
    arrays = [atleast_1d(a) for a in promoted(*tup)]
    return tf.concat(arrays, int(rank(arrays[0]) > 1))


def vstack(tup: Any) -> Tensor:
    """Join arrays as rows."""
    return tf.concat([atleast_2d(a) for a in promoted(*tup)], 0)


def dstack(tup: Any) -> Tensor:
    """Join arrays along the third axis."""
    return tf.concat([atleast_3d(a) for a in promoted(*tup)], 2)


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut an array into a number of equal parts, or at the given positions."""
    ary, axis = flat_if_none(ary, axis)
    if isinstance(indices_or_sections, (int, np.integer)):
        return tf.split(ary, int(indices_or_sections), axis)
    bounds = itertools.pairwise([None, *indices_or_sections, None])
    return [ary[(*[slice(None)] * axis, slice(*pair))] for pair in bounds]


def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` between columns."""
    return split(ary, indices_or_sections, int(rank(asarray(ary)) > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` between rows."""
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


def tile(a: Any, reps: Any) -> Tensor:
    """Repeat the whole array along each axis."""
    reps = ravel(asarray(reps, tf.int32))
    a = array(a, ndmin=sizes(reps)[0])
    return tf.tile(a, tf.pad(reps, [[rank(a) - sizes(reps)[0], 0]], constant_values=1))


def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    """Repeat each element."""
    return tf.repeat(asarray(a), repeats, axis)


def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tensor:
    """Add a border, in the mode "constant", "reflect" or "symmetric"."""
    array = asarray(array)
    widths = tf.broadcast_to(asarray(pad_width, tf.int32), [rank(array), 2])
    return tf.pad(array, widths, mode, asarray(constant_values, array.dtype))


def flip(m: Any, axis: Any = None) -> Tensor:
    """Reverse some axes: by default, all."""
    m = asarray(m)
    return tf.reverse(m, tf.range(rank(m)) if axis is None else _axes(axis, rank(m)))


def fliplr(m: Any) -> Tensor:
    """Reverse the order of the columns."""
    return flip(m, 1)


def flipud(m: Any) -> Tensor:
    """Reverse the order of the rows."""
    return flip(m, 0)


def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    """Shift elements in a circle."""
    a = asarray(a)
    if axis is None:
        return tf.reshape(tf.roll(ravel(a), shift, 0), tf.shape(a))
    return tf.roll(a, *broadcast_arrays(shift, axis))


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    """Turn by `k` quarters, from the first of two axes towards the second."""
    m = asarray(m)
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m
