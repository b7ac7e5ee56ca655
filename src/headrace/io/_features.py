"""Descriptions of the features that are parsed from examples."""

from __future__ import annotations

from collections import namedtuple
from typing import Any, NamedTuple

from headrace._engine.core import dtypes

__all__ = [
    "FixedLenFeature", "FixedLenSequenceFeature", "RaggedFeature", "SparseFeature", "VarLenFeature",
]  # fmt: skip


class FixedLenFeature(NamedTuple):
    """A feature of one shape. Without a default, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of values of one shape, padded with `default_value` to the longest in a batch."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, parsed as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor of `size`, from one feature of values and one of indices for each axis."""

    index_key: Any
    value_key: Any
    dtype: Any
    size: Any
    already_sorted: bool = False


class RaggedFeature(
    namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")
):
    """A RaggedTensor, from a feature of values and further ones that cut it into rows."""

    RowSplits = namedtuple("RowSplits", "key")
    RowLengths = namedtuple("RowLengths", "key")
    RowStarts = namedtuple("RowStarts", "key")
    RowLimits = namedtuple("RowLimits", "key")
    ValueRowIds = namedtuple("ValueRowIds", "key")
    UniformRowLength = namedtuple("UniformRowLength", "length")

    def __new__(
        cls, dtype: Any, value_key: str | None = None, partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32, validate: bool = False,
    ) -> RaggedFeature:  # fmt: skip
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"value_key must be a name or None, got {value_key!r}.")
        if dtype not in (dtypes.int64, dtypes.float32, dtypes.string):
            raise ValueError(f"dtype must be int64, float32 or string, got {dtype.name}.")
        if row_splits_dtype not in dtypes.INDICES:
            raise ValueError(f"row_splits_dtype must be int32 or int64, got {row_splits_dtype}.")
        if not all(hasattr(each, "key") or hasattr(each, "length") for each in partitions):
            raise TypeError(
                f"partitions must be RaggedFeature.RowSplits and the like: {partitions}"
            )
        return super().__new__(cls, dtype, value_key, partitions, row_splits_dtype, validate)
