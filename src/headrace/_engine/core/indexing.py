"""Turns `tensor[key]` into ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import Dimension

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__tf_tensor__")


def _checked(index: Any) -> Any:
    if _is_tensor(index):
        if index.dtype.is_integer and index.shape.rank in (0, None):
            return index
    elif isinstance(index, (int, np.integer, Dimension)) or (
        isinstance(index, np.ndarray) and index.ndim == 0 and index.dtype.kind in "iu"
    ):
        return int(index)
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar integer "
        f"tensors are valid indices, got {index!r}. Use tf.gather to pick by a list of indices."
    )


def slice_arguments(key: Any) -> tuple[list[Any], dict[str, int]]:
    """The begin, end and strides inputs, and the masks, of the StridedSlice that `key` means."""
    masks = dict.fromkeys(_MASKS, 0)
    rows: list[list[Any]] = []
    for position, item in enumerate(key if isinstance(key, (tuple, list)) else (key,)):
        bit = 1 << position
        if isinstance(item, slice):
            masks["begin_mask"] |= bit * (item.start is None)
            masks["end_mask"] |= bit * (item.stop is None)
            parts = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            rows.append([default if part is None else _checked(part) for part, default in parts])
        elif item is Ellipsis or item is None:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            rows.append([0, 0, 1])
        else:
            index = _checked(item)
            masks["shrink_axis_mask"] |= bit
            rows.append([index, index + 1, 1])
    flat = [part for row in rows for part in row]
    wide = any(p.dtype.size == 8 if _is_tensor(p) else abs(p) >= 2**31 for p in flat)
    dtype = dtypes.int64 if wide else dtypes.int32
    return [_vector(flat[column::3], dtype) for column in range(3)], masks


def _vector(parts: list[Any], dtype: dtypes.DType) -> Any:
    if not any(map(_is_tensor, parts)):
        return np.array(parts, dtype.numpy)
    return raw.Pack(
        [raw.Cast(p, DstT=dtype) if _is_tensor(p) and p.dtype is not dtype else p for p in parts]
    )


def index_tensor(tensor: Any, key: Any) -> Any:
    """`tensor[key]`, for a basic NumPy index or a boolean mask."""
    if isinstance(key, bool) or (
        (_is_tensor(key) or isinstance(key, np.ndarray)) and dtypes.bool == key.dtype
    ):
        if np.ndim(key) == 0 if not _is_tensor(key) else key.shape.rank == 0:
            tensor, key = raw.ExpandDims(tensor, 0), raw.ExpandDims(key, 0)
        (mask,) = raw.Where.convert_inputs((key,), {})
        if mask.shape.rank is not None:
            tensor.shape[: mask.shape.rank].assert_is_compatible_with(mask.shape)
        tensor = raw.Reshape(tensor, raw.Shape(tensor))  # This makes the gradient dense.
        return raw.GatherNd(tensor, raw.Where(mask), name="boolean_mask")
    vectors, masks = slice_arguments(key)
    return raw.StridedSlice(tensor, *vectors, name="strided_slice", **masks)
