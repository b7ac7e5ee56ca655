"""Reads the features of Example and SequenceExample messages into columns, and lays those out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace import _native
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.shape import TensorShape
from headrace._engine.formats import protos
from headrace._engine.ops._array_rules import blank
from headrace._engine.ops._sparse_rules import ranks_in_groups
from headrace._engine.ops._strings import row_splits, shown

KINDS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}
_FIELD_NUMBERS = {dtype: number for number, dtype in enumerate(KINDS, 1)}


class Column(NamedTuple):
    """One feature of a batch of examples."""

    key: bytes
    values: np.ndarray
    counts: np.ndarray  # Of the values in each example, or in each step of a list; -1 if missing.
    steps: np.ndarray | None = None  # For a feature list: of the steps in each example, or -1.


class Batch:
    """Serialized examples, with the names that errors call them by."""

    def __init__(self, serialized: np.ndarray, names: np.ndarray | None = None) -> None:
        if serialized.ndim > 1:
            raise ValueError(f"serialized must be a scalar or a vector, got {serialized.shape}.")
        self.records, self.is_single = serialized.ravel().tolist(), serialized.ndim == 0
        self.names = [] if names is None else names.ravel().tolist()
        if self.names and len(self.names) != len(self.records):
            raise ValueError(f"there are {len(self.names)} names for {len(self.records)} examples.")

    def refusal(self, row: Any, key: bytes, fault: str) -> ValueError:
        """The error for a feature of one example."""
        example = shown(self.names[row]) if self.names else row
        where = "" if self.is_single and not self.names else f" of example {example}"
        return ValueError(f"feature {shown(key)}{where} {fault}")

    def _messages(self, cls: Any) -> list[Any]:
        from google.protobuf.message import DecodeError

        messages: list[Any] = []
        try:
            messages.extend(map(cls.FromString, self.records))
        except DecodeError:
            record = self.records[len(messages)]
            raise ValueError(
                f"could not parse example {len(messages)} as a {cls.__name__}: {shown(record)}."
            ) from None
        return messages

    def _read(self, key: bytes, dtype: DType, features: list[Any], rows: Any) -> Any:
        values: list[Any] = []
        counts, wanted = [], KINDS[dtype]
        for row, feature in zip(rows, features, strict=True):
            kind = feature and feature.WhichOneof("kind")
            if kind and kind != wanted:
                raise self.refusal(row, key, f"is a {kind}, but was asked for as {dtype.name}.")
            items = getattr(feature, wanted).value[:] if kind else []
            values += items
            counts.append(len(items) if kind else -1)
        return np.fromiter(values, dtype.numpy, len(values)), np.array(counts, np.int64)

    def columns(self, keys: Sequence[bytes], types: Sequence[DType]) -> list[Column]:
        """The features of Examples, which are also the context of SequenceExamples."""
        kinds = bytes(_FIELD_NUMBERS[dtype] for dtype in types)
        if (found := _native.read_features(self.records, list(keys), kinds)) is not None:
            return [Column(key, *arrays) for key, arrays in zip(keys, found, strict=True)]
        maps = [message.features.feature for message in self._messages(protos.Example)]
        rows = range(len(maps))
        return [
            Column(key, *self._read(key, dtype, [each.get(key) for each in maps], rows))
            for key, dtype in zip(keys, types, strict=True)
        ]

    def list_columns(self, keys: Sequence[bytes], types: Sequence[DType]) -> list[Column]:
        """The feature lists of SequenceExamples."""
        maps = [each.feature_lists.feature_list for each in self._messages(protos.SequenceExample)]
        columns = []
        for key, dtype in zip(keys, types, strict=True):
            lists = [each.get(key) for each in maps]
            steps = np.array([-1 if x is None else len(x.feature) for x in lists], np.int64)
            features = [feature for x in lists if x is not None for feature in x.feature]
            rows = np.repeat(np.arange(len(lists)), steps.clip(0))
            values, counts = self._read(key, dtype, features, rows)
            columns.append(Column(key, values, counts, steps))
        return columns

    def sparse(self, column: Column) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """A column as the parts of a sparse tensor."""
        counts = np.maximum(column.counts, 0)
        places, shape = [np.arange(len(self.records))], [len(self.records)]
        if column.steps is not None:
            steps = np.maximum(column.steps, 0)
            places = [np.repeat(places[0], steps), ranks_in_groups(steps)]
            shape.append(steps.max(initial=0))
        axes = [*(np.repeat(place, counts) for place in places), ranks_in_groups(counts)]
        first = int(self.is_single)
        return np.stack(axes[first:], 1), column.values, [*shape, counts.max(initial=0)][first:]

    def splits(self, counts: Any) -> np.ndarray:
        """The row splits for the counts or steps of a column."""
        return row_splits(np.maximum(counts, 0))

    def _unbatched(self, array: np.ndarray) -> np.ndarray:
        return array[0, ...] if self.is_single else array

    def _padded(self, values: np.ndarray, lengths: Any, inner: Any, padding: Any) -> np.ndarray:
        result = blank((len(lengths), lengths.max(initial=0), *inner), values.dtype)
        if padding is not None:
            result[...] = padding
        result[np.arange(result.shape[1]) < lengths[:, None]] = values.reshape(
            lengths.sum(), *inner
        )
        return self._unbatched(result)

    def dense(self, column: Column, shape: TensorShape, default: np.ndarray) -> np.ndarray:
        """A column with a fixed shape per example, or padded if the first size is unknown."""
        key, values, counts, _ = column
        sizes = shape.as_list()
        if sizes[:1] == [None]:
            if default.size != 1:
                raise ValueError(f"the padding of feature {shown(key)} must be one value.")
            counts, size = np.maximum(counts, 0), math.prod(sizes[1:])
            for row in np.flatnonzero(counts % size):
                fault = f"has {counts[row]} values, which is no multiple of {size}."
                raise self.refusal(row, key, fault)
            return self._padded(values, counts // size, sizes[1:], default.reshape(()))
        size = math.prod(sizes)
        if default.size and list(default.shape) != sizes:
            raise ValueError(f"the default of {shown(key)} has shape {default.shape}, not {shape}.")
        if counts.tobytes() == size.to_bytes(8, "little") * len(counts):  # The usual case, quickly.
            return values.reshape(sizes if self.is_single else [len(counts), *sizes])
        odd, present = np.flatnonzero(counts != size), counts >= 0
        for row in odd[present[odd]]:
            fault = f"has {counts[row]} values, but its shape {shape} needs {size}."
            raise self.refusal(row, key, fault)
        if not default.size:
            fault = "is required but could not be found. Give it a default_value."
            raise self.refusal(odd[0], key, fault)
        result = np.empty((len(counts), *sizes), values.dtype)
        result[odd] = default
        result[present] = values.reshape(len(counts) - len(odd), *sizes)
        return self._unbatched(result)

    def dense_list(self, column: Column, shape: TensorShape, optional: bool) -> Any:
        """A feature list with a fixed shape per step, padded with zeros, and its lengths."""
        key, values, counts, steps = column
        assert steps is not None
        for row in () if optional else np.flatnonzero(steps < 0):
            fault = "is required but could not be found. Pass allow_missing=True to allow that."
            raise self.refusal(row, key, fault)
        steps, counts, size = np.maximum(steps, 0), np.maximum(counts, 0), shape.num_elements()
        for step in np.flatnonzero(counts != size):
            fault = f"has a step of {counts[step]} values, but its shape {shape} needs {size}."
            raise self.refusal(np.searchsorted(steps.cumsum(), step, "right"), key, fault)
        return self._padded(values, steps, shape.as_list(), None), self._unbatched(steps)
