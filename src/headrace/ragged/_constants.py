"""Ragged tensors from nested lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.partition import Partition
from headrace._engine.ragged.tensor import is_ragged, partitioned


def _is_row(item: Any) -> bool:
    if isinstance(item, (np.ndarray, Tensor)):
        return len(item.shape) > 0
    return isinstance(item, (list, tuple, range))


def _items(row: Any) -> Any:
    return np.asarray(row) if isinstance(row, Tensor) else row


def _levels(pylist: Any) -> tuple[list[list[Any]], bool]:
    """The items at each depth, and whether the deepest are scalars."""
    levels = [list(_items(pylist))]
    while levels[-1]:
        kinds = set(map(_is_row, levels[-1]))
        if len(kinds) > 1:
            raise ValueError("all scalar values must have the same nesting depth.")
        if not kinds.pop():
            return levels, True
        levels.append([item for row in levels[-1] for item in _items(row)])
    return levels, False


def taken_apart(pylist: Any, ragged_rank: Any, inner_shape: Any) -> tuple[Any, Any, list[Any]]:
    """The scalars of nested lists, the shape of the flat values, and the splits of each axis."""
    if is_ragged(pylist):
        raise TypeError("pylist may not be a RaggedTensor or RaggedTensorValue.")
    if not _is_row(pylist):
        if ragged_rank or (inner_shape is not None and tuple(inner_shape)):
            raise ValueError(f"Invalid pylist={pylist!r}: a scalar has no ragged or inner axes.")
        return pylist, (), []
    levels, has_scalars = _levels(pylist)
    depth = len(levels) - 1
    if ragged_rank is None:
        ragged_rank = depth if inner_shape is None else max(depth - len(inner_shape), 0)
    if ragged_rank < 0 or (has_scalars and ragged_rank > depth):
        raise ValueError(f"Invalid ragged_rank={ragged_rank} for lists of depth {depth + 1}.")
    levels += [[]] * (ragged_rank - depth)
    lengths = [[len(row) for row in level] for level in levels[:-1]]
    if any(len(set(level)) > 1 for level in lengths[ragged_rank:]):
        raise ValueError("inner values have inconsistent shape.")
    found = [level[0] for level in lengths[ragged_rank:]]
    inner = found if inner_shape is None else list(inner_shape)
    if inner != found and (has_scalars or inner[: len(found)] != found):
        raise ValueError(f"inner values have shape {found}, but inner_shape is {inner}.")
    splits = [np.cumsum([0, *level]) for level in lengths[:ragged_rank]]
    return levels[-1], (len(levels[ragged_rank]), *inner), splits


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A ragged tensor from nested lists. Axes after the first `ragged_rank + 1` are uniform."""
    scalars, shape, splits = taken_apart(pylist, ragged_rank, inner_shape)
    with op_scope(name, "RaggedConstant"):
        values = convert_to_tensor(scalars, dtype, name="values")
        values = values if len(shape) <= 1 else raw.Reshape(values, shape)
        rows = [Partition(convert_to_tensor(each, row_splits_dtype)) for each in splits]
        return partitioned(values, rows)
