"""The public view of how a ragged axis cuts values into rows."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.partition import Partition, index_vector
from headrace._engine.ragged.tensor import RaggedTensor, partitions_of


def _vector(value: Any, name: str, dtype: Any, hint: Any) -> Tensor:
    vector = index_vector(value, name, dtypes.as_dtype(dtype or hint or dtypes.int64))
    return vector if dtype is None else raw.Cast(vector, DstT=dtype)


def _values(count: Any) -> Tensor:
    """That many empty values, so that RaggedTensor's factories can check the rows."""
    return raw.Fill([count, 0], False)


class RowPartition:
    """A division of a run of values into rows. Make one with a `from_` method."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self.dtype = partition, partition.dtype

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Row `i` runs from `row_splits[i]` to `row_splits[i + 1]`."""
        splits = _vector(row_splits, "row_splits", dtype, dtype_hint)
        rows = RaggedTensor.from_row_splits(_values(splits[-1]), splits, validate=validate)
        return cls(*partitions_of(rows))

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Rows with these lengths."""
        lengths = _vector(row_lengths, "row_lengths", dtype, dtype_hint)
        return cls.from_row_splits(Partition.of_lengths(lengths).splits, validate)

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Any,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Rows from the sorted row numbers of the values."""
        ids = _vector(value_rowids, "value_rowids", dtype, dtype_hint)
        return cls(
            *partitions_of(RaggedTensor.from_value_rowids(ids, ids, nrows, validate=validate))
        )

    def row_splits(self) -> Tensor:
        """Where each row starts, and where the last ends."""
        return self._partition.splits

    def row_starts(self) -> Tensor:
        """Where each row starts."""
        return self._partition.starts()

    def row_limits(self) -> Tensor:
        """Where each row ends."""
        return self._partition.limits()

    def row_lengths(self) -> Tensor:
        """The length of each row."""
        return self._partition.lengths()

    def value_rowids(self) -> Tensor:
        """The row of each value."""
        return self._partition.row_ids()

    def offsets_in_rows(self) -> Tensor:
        """The position of each value in its row."""
        return self._partition.offsets()

    def nrows(self) -> Tensor:
        """The number of rows."""
        return self._partition.count()

    def nvals(self) -> Tensor:
        """The number of values."""
        return self._partition.splits[-1]
