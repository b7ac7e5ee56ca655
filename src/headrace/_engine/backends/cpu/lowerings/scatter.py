"""Scatters, unsorted segments and GatherNd.

Indices first become row numbers, in an instruction of their own. So a bad one stops the op before
it has written anything, even if it writes over a variable.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._encoding import TYPE_CODES
from headrace._engine.compiler.expansions import INTEGERS, NUMBERS
from headrace._engine.core import dtypes
from headrace._engine.ops._numeric import LONG_SUM

# The order of these lists is shared with `scatter.cpp`.
_MERGES = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
_SKIP_NONE, _SKIP_NEGATIVE, _SKIP_OUTSIDE = range(3)


def number_rows(
    b: Builder, indices: Buffer, sizes: Sequence[int], skipped: int = _SKIP_NONE
) -> Buffer | None:
    """The row, of a table whose first axes have `sizes`, at each run of as many indices."""
    if indices.dtype not in INTEGERS or not indices.size or not sizes:
        return None
    if indices.value is not None and skipped != _SKIP_OUTSIDE:
        # A plan does not expect constants to fail.
        known = indices.value.reshape(-1, len(sizes))
        if (known >= list(map(int, sizes))).any() or (skipped == _SKIP_NONE and known.min() < 0):
            return None
    rows = b.allocate([indices.size // len(sizes)], dtypes.int64)
    params = [indices.dtype.size, rows.size, skipped, len(sizes), *sizes]
    b.emit("number_rows", params, [indices], [rows])
    return rows


def take_rows(b: Builder, x: Buffer, depth: int, rows: Buffer) -> Buffer | None:
    """The slices of `x` at some numbers, which count along its first `depth` axes."""
    table = b.view(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))
    return b.lower("Gather", [table, rows])


def merge_rows(
    b: Builder,
    merge: str,
    start: Buffer,
    shape: tuple[int, ...],
    depth: int,
    rows: Buffer | None,
    updates: Buffer,
) -> Buffer | None:
    """`start` with updates merged into some rows. It, and the updates, may be one scalar."""
    dtype, size = start.dtype, start.dtype.numpy.itemsize
    if rows is None or updates.dtype is not dtype or not math.prod(shape):
        return None
    if size > 8 or dtype.numpy.hasobject or (merge != "Update" and dtype not in NUMBERS):
        return None
    if merge == "Div" and updates.value is not None and not updates.value.all():
        return None
    result = b.allocate(shape, dtype)
    params = [_MERGES.index(merge), TYPE_CODES.get(dtype, 0), size, math.prod(shape[:depth])]
    params += math.prod(shape[depth:]), rows.size, not start.shape, not updates.shape
    # Of the reads, only the table may share memory with the result.
    in_place = bool(start.shape) and result.nbytes not in (rows.nbytes, updates.nbytes)
    b.emit("scatter_rows", params, [start, rows, updates], [result], in_place)
    return result


def _scatter_rows(
    merge: str, b: Builder, x: Buffer, indices: Buffer, updates: Buffer, **attrs: Any
) -> Buffer | None:
    if updates.shape not in ((), indices.shape + x.shape[1:]):
        return None
    return merge_rows(b, merge, x, x.shape, 1, number_rows(b, indices, x.shape[:1]), updates)


def _depth(indices: Buffer, shape: tuple[int, ...]) -> int:
    """How many coordinates each index has, or 0 if that does not fit the shape."""
    return int(indices.shape[-1]) if indices.shape and indices.shape[-1] <= len(shape) else 0


def _scatter_slices(
    merge: str,
    b: Builder,
    x: Buffer,
    indices: Buffer,
    updates: Buffer,
    shape: tuple[int, ...] | None = None,
    **attrs: Any,
) -> Buffer | None:
    shape = x.shape if shape is None else shape
    depth = _depth(indices, shape)
    if updates.shape != indices.shape[:-1] + shape[depth:]:
        return None
    skipped = _SKIP_OUTSIDE if attrs["bad_indices_policy"] == "IGNORE" else _SKIP_NONE
    rows = number_rows(b, indices, shape[:depth], skipped)
    return merge_rows(b, merge, x, shape, depth, rows, updates)


# The ops that change some of a variable, as rules from its value to its new value.
VARIABLE_SCATTERS: dict[str, Callable[..., Buffer | None]] = {}


def _register_scatters(merge: str) -> None:
    VARIABLE_SCATTERS[f"ResourceScatter{merge}"] = functools.partial(_scatter_rows, merge)
    if merge in ("Mul", "Div"):
        return
    VARIABLE_SCATTERS[f"ResourceScatterNd{merge}"] = functools.partial(_scatter_slices, merge)

    @lowers(f"TensorScatter{merge}", *["ScatterNdNonAliasingAdd"] * (merge == "Add"))
    def rule(b: Builder, x: Buffer, indices: Buffer, updates: Buffer, **attrs: Any) -> Any:
        return _scatter_slices(merge, b, x, indices, updates, **attrs)


for _merge in _MERGES:
    _register_scatters(_merge)


@lowers("ScatterNd", by_value=(2,))
def _scatter_nd(
    b: Builder, indices: Buffer, updates: Buffer, shape: Buffer, **attrs: Any
) -> Buffer | None:
    if shape.value is None or len(shape.shape) != 1 or shape.value.min(initial=0) < 0:
        return None
    if updates.dtype.name == "float32" and updates.size > LONG_SUM * int(shape.value.prod()):
        return None  # The NumPy kernel adds so many values for each place in float64.
    zero = b.constant(np.zeros((), updates.dtype.numpy), updates.dtype)
    return _scatter_slices("Add", b, zero, indices, updates, tuple(shape.value.tolist()), **attrs)


@lowers("GatherNd")
def _gather_nd(b: Builder, x: Buffer, indices: Buffer, *, bad_indices_policy: str) -> Buffer | None:
    depth = _depth(indices, x.shape)
    rows = None if bad_indices_policy == "IGNORE" else number_rows(b, indices, x.shape[:depth])
    taken = rows and take_rows(b, x, depth, rows)
    return taken and b.view(taken, indices.shape[:-1] + x.shape[depth:])


def _register_segments(op_type: str, merge: str, empty: Callable[[dtypes.DType], Any]) -> None:
    @lowers(op_type, by_value=(2,))
    def rule(b: Builder, data: Buffer, ids: Buffer, count: Buffer) -> Buffer | None:
        rank = len(ids.shape)
        if data.dtype not in NUMBERS or count.value is None or count.shape or count.value <= 0:
            return None
        if data.shape[:rank] != ids.shape:
            return None
        shape = int(count.value), *data.shape[rank:]
        rows = number_rows(b, ids, shape[:1], _SKIP_NEGATIVE)
        start = b.constant(empty(data.dtype), data.dtype)
        return merge_rows(b, merge, start, shape, 1, rows, data)


_register_segments("UnsortedSegmentProd", "Mul", lambda dtype: 1)
_register_segments("UnsortedSegmentMin", "Min", lambda dtype: dtype.max)
_register_segments("UnsortedSegmentMax", "Max", lambda dtype: dtype.min)
