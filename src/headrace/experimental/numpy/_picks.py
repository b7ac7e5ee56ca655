"""Picking elements by condition, by index or by order."""

from __future__ import annotations

from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core.indexing import index_tensor
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._shapes import atleast_1d, broadcast_arrays, moveaxis
from headrace.experimental.numpy._types import asarray, flat_if_none, promoted, rank, sizes

__all__ = ["argsort", "compress", "nonzero", "select", "sort", "take", "take_along_axis", "where"]


def nonzero(a: Any) -> list[Tensor]:
    """For each axis, the indices of the elements that are not zero."""
    a = atleast_1d(asarray(a, bool))
    return tf.unstack(tf.where(a), rank(a), 1)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. Without them, `nonzero`."""
    if (x is None) != (y is None):
        raise ValueError("Give both x and y, or neither.")
    return nonzero(condition) if x is None else tf.where(asarray(condition, bool), *promoted(x, y))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """For each element, the choice of the first condition that holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select needs one choice for each of at least one condition, got {len(condlist)} "
            f"conditions and {len(choicelist)} choices."
        )
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = where(condition, choice, result)
    return result


def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    """The slices along an axis for which a vector of conditions holds."""
    a, axis = flat_if_none(a, axis)
    return tf.gather(a, nonzero(condition)[0], axis=axis)


def take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "clip") -> Tensor:
    """Slices by index. An index out of range is clipped, or wraps if `mode` is "wrap"."""
    if out is not None or mode not in ("clip", "wrap"):
        raise ValueError(f"take has the modes 'clip' and 'wrap', and no `out`; got {mode=}.")
    a, axis = flat_if_none(a, axis)
    indices, count = asarray(indices, tf.int64), asarray(sizes(a)[axis], tf.int64)
    indices = indices % count if mode == "wrap" else tf.clip_by_value(indices, 0, count - 1)
    return tf.gather(a, indices, axis=axis)


def _gather(a: Tensor, indices: list[Any]) -> Tensor:
    """Index the leading axes with one array each. Negative indices count from the end."""
    places = tf.stack(broadcast_arrays(*[asarray(i, tf.int64) for i in indices]), -1)
    counts = tf.shape(a, tf.int64)[: len(indices)]
    return tf.gather_nd(a, tf.where(places < 0, places + counts, places))


def take_along_axis(arr: Any, indices: Any, axis: Any) -> Tensor:
    """From each lane along an axis, the elements that the same lane of `indices` names."""
    arr, axis = flat_if_none(arr, axis)
    if rank(asarray(indices)) != rank(arr):
        raise ValueError(f"indices must have the rank of the array, which is {rank(arr)}.")
    lanes = [tf.range(n)[(..., *[None] * (rank(arr) - 1 - i))] for i, n in enumerate(sizes(arr))]
    return _gather(arr, [*lanes[:axis], indices, *lanes[axis + 1 :]])


def index(a: Any, key: Any) -> Tensor:
    """`a[key]`, with NumPy's indexing by arrays."""
    a, items = asarray(a), list(key) if isinstance(key, tuple) else [key]

    def is_array(item: Any) -> bool:
        is_tensor = tf.is_tensor(item) or isinstance(item, np.ndarray)
        return isinstance(item, (list, tuple, range)) or (is_tensor and item.shape != ())

    if not any(map(is_array, items)):
        return index_tensor(a, key)
    parts: list[Any] = []
    for item in items:
        is_mask = is_array(item) and asarray(item).dtype is tf.bool
        if is_mask and len(items) == 1:
            return index_tensor(a, asarray(item))
        parts += nonzero(item) if is_mask else [item]
    is_plain = [part is None or part is ... or isinstance(part, slice) for part in parts]
    rest = index_tensor(
        a, [p if ok else slice(None) for p, ok in zip(parts, is_plain, strict=True)]
    )
    picks = [i for i, plain in enumerate(is_plain) if not plain]
    gap = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    axes = [i if i < gap else i + rank(rest) - len(parts) for i in picks]
    result = _gather(moveaxis(rest, axes, range(len(axes))), [parts[i] for i in picks])
    # The picked axes lead, unless their indices stand side by side in the key.
    added = range(rank(result) - rank(rest) + len(axes))
    is_run = picks[-1] - picks[0] < len(picks)
    return moveaxis(result, added, [axes[0] + i for i in added]) if is_run and added else result


def _sortable(a: Any, axis: Any, order: Any) -> tuple[Tensor, int]:
    if order is not None:
        raise ValueError("Tensors have no fields, so `order` must be None.")
    return flat_if_none(a, axis)


def sort(a: Any, axis: Any = -1, kind: str = "quicksort", order: None = None) -> Tensor:
    """Sort along an axis."""
    return tf.sort(*_sortable(a, axis, order))


def argsort(a: Any, axis: Any = -1, kind: str = "quicksort", order: None = None) -> Tensor:
    """The indices that sort an array. Every `kind` is stable."""
    return tf.cast(tf.argsort(*_sortable(a, axis, order), stable=True), tf.int64)
