"""What the ops on sparse tensors share."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.shape import TensorShape
from headrace._engine.ops._array_rules import flat_rows


def sparse_input(prefix: str, values: str = "T", shape: str = "shape") -> str:
    """The three arguments of a signature that make up one sparse tensor."""
    return f"{prefix}indices: int64, {prefix}values: {values}, {prefix}{shape}: int64"


def check_parts(indices: Any, values: Any, shape: Any) -> list[int | None]:
    """Check that tensors or arrays form a sparse tensor. Returns its count of values and rank."""
    table, count, rank = (TensorShape(part.shape) for part in (indices, values, shape))
    wanted = count.with_rank(1) + rank.with_rank(1)
    if not table.is_compatible_with(wanted):
        raise ValueError(
            f"indices must have a row for each value and a column for each axis, which is the "
            f"shape {wanted}, but have the shape {table}."
        )
    return table.merge_with(wanted).as_list()


def parts_shapes(rank: int | None, count: int | None = None) -> list[list[int | None]]:
    """The static shapes of a sparse tensor's indices, values and dense shape."""
    return [[count, rank], [count], [rank]]


def check_inside(indices: np.ndarray, shape: np.ndarray) -> None:
    """Raise ValueError unless all coordinates lie inside the shape."""
    flat_rows(indices, tuple(shape.tolist()))


def row_major_order(indices: np.ndarray) -> np.ndarray:
    """The stable order that sorts coordinates. Flat positions could overflow, so none are made."""
    return np.lexsort(indices.T[::-1]) if indices.shape[1] else np.arange(len(indices))


def distinct_rows(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct coordinates in row-major order, and for each given one its number there."""
    order = row_major_order(indices)
    ordered, is_new = indices[order], np.ones(len(indices), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    numbers = np.empty(len(indices), np.int64)
    numbers[order] = is_new.cumsum() - 1
    return ordered[is_new], numbers


def check_ordered(indices: np.ndarray) -> None:
    """Raise ValueError unless the coordinates are in row-major order, with none repeated."""
    steps = np.diff(indices, axis=0)
    first = steps[np.arange(len(steps)), (steps != 0).argmax(1)] if steps.size else np.ones(0)
    if (first <= 0).any():
        row = int((first <= 0).argmax()) + 1
        fault = "repeated" if first[row - 1] == 0 else "out of order. Use tf.sparse.reorder"
        raise ValueError(f"indices[{row}] = {indices[row].tolist()} is {fault}.")


def values_at(wanted: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value at each wanted coordinate, or zero where `indices` lack it."""
    rows, numbers = distinct_rows(np.concatenate([wanted, indices]))
    table = np.zeros(len(rows), values.dtype)
    table[numbers[len(wanted) :]] = values
    return table[numbers[: len(wanted)]]


def ranks_in_groups(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... up to each count in turn."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
