"""Ragged tensors as NumPy arrays."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._engine.ragged import overloads


class RaggedTensorValue:
    """A RaggedTensor as a Session takes and returns it."""

    def __init__(self, values: Any, row_splits: Any) -> None:
        if not isinstance(values, (RaggedTensorValue, np.ndarray, np.generic)):
            raise TypeError(f"The values are a {type(values).__name__}. Wrap them in np.array.")
        if getattr(row_splits, "dtype", None) not in ("int32", "int64") or row_splits.ndim != 1:
            raise TypeError(f"Rows are split by a NumPy vector of indices, not by {row_splits!r}.")
        self.values: Any = values
        self.row_splits = row_splits
        self.flat_values: Any = getattr(values, "flat_values", values)
        inner = getattr(values, "nested_row_splits", ())
        self.nested_row_splits: tuple[np.ndarray, ...] = (row_splits, *inner)
        self.ragged_rank = len(self.nested_row_splits)
        self.dtype: Any = self.values.dtype
        self.shape: tuple[Any, ...] = (len(row_splits) - 1, None, *self.values.shape[1:])
        overloads.activate(RaggedTensorValue)

    def to_list(self) -> list[Any]:
        """The rows as nested lists."""
        values = self.values.to_list() if self.ragged_rank > 1 else self.values.tolist()
        return [values[a:b] for a, b in itertools.pairwise(self.row_splits.tolist())]

    def text(self) -> str:
        """The rows as they print, shortened by NumPy's options if there are many values."""
        options = np.get_printoptions()
        edge_items = options["edgeitems"] if self.flat_values.size > options["threshold"] else None
        return _text(as_array(self), edge_items)

    def __str__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"

    def __repr__(self) -> str:
        return f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"


def value_of_parts(flat_values: Any, nested_splits: Any) -> Any:
    """A RaggedTensorValue, or `flat_values` itself if there are no splits."""
    for splits in reversed(nested_splits):
        flat_values = RaggedTensorValue(flat_values, splits)
    return flat_values


def as_array(value: Any) -> np.ndarray:
    """An array that holds the rows as objects wherever their shapes differ."""
    if not isinstance(value, RaggedTensorValue):
        return value
    values, splits = as_array(value.values), value.row_splits
    lengths = set(np.diff(splits).tolist())
    if len(lengths) <= 1:
        return values.reshape(len(splits) - 1, max(lengths, default=0), *values.shape[1:])
    rows = np.empty(len(splits) - 1, object)
    for row, (start, limit) in enumerate(itertools.pairwise(splits)):
        rows[row] = values[start:limit]
    return rows


def _text(rows: Any, edge_items: int | None) -> str:
    if not isinstance(rows, np.ndarray):
        return str(rows)
    if edge_items is None or len(rows) <= 2 * edge_items:
        return "[" + ", ".join(_text(row, edge_items) for row in rows) + "]"
    ends = rows[:edge_items], rows[len(rows) - edge_items :]
    head, tail = (_text(end, edge_items) for end in ends)
    return f"{head[:-1]}, ..., {tail[1:]}"
