"""Datasets that read files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import TensorSpec
from headrace.data._base import DatasetBase, int64
from headrace.data._dataset import Dataset, Name
from headrace.data._recipes import paths

_STRING = TensorSpec([], dtypes.string)


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value


class _Reader(Dataset):
    def _read(self, filenames: Any, width: Any, op: Any, *inputs: Any) -> None:
        """Read files one after another, or `width` of them in turn."""
        read: Callable[[Any], Any] = lambda names: self._made_by(op, _STRING, names, *inputs)  # noqa: E731
        if not isinstance(filenames, DatasetBase):
            names = raw.Reshape(paths(filenames), [-1])
            if width is None:
                return self._become(read(names))
            filenames = self.from_tensor_slices(names)
        if not _STRING.is_compatible_with(filenames.element_spec):
            raise TypeError(f"File names must be string scalars, got {filenames.element_spec}.")
        if width is None:
            return self._become(filenames.flat_map(read))
        return self._become(filenames.interleave(read, width, num_parallel_calls=width))


class TFRecordDataset(_Reader):
    """The records of TFRecord files. `compression_type` is "", "ZLIB" or "GZIP"."""

    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None,
        num_parallel_reads: Any = None, name: Name = None,
    ) -> None:  # fmt: skip
        inputs = _or(compression_type, ""), int64(_or(buffer_size, 0))
        self._read(filenames, num_parallel_reads, raw.TFRecordDataset, *inputs)


class TextLineDataset(_Reader):
    """The lines of text files, without line endings or a byte order mark."""

    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None,
        num_parallel_reads: Any = None, name: Name = None,
    ) -> None:  # fmt: skip
        inputs = _or(compression_type, ""), int64(_or(buffer_size, 0))
        self._read(filenames, num_parallel_reads, raw.TextLineDataset, *inputs)


class FixedLengthRecordDataset(_Reader):
    """The records of `record_bytes` each that lie between a file's header and its footer."""

    def __init__(
        self, filenames: Any, record_bytes: Any, header_bytes: Any = None, footer_bytes: Any = None,
        buffer_size: Any = None, compression_type: Any = None, num_parallel_reads: Any = None,
        name: Name = None,
    ) -> None:  # fmt: skip
        sizes = [int64(_or(n, 0)) for n in (header_bytes, record_bytes, footer_bytes, buffer_size)]
        op = raw.FixedLengthRecordDatasetV2
        self._read(filenames, num_parallel_reads, op, *sizes, _or(compression_type, ""))


class CsvDataset(Dataset):
    """The rows of CSV files as tuples. A default is a value, or a dtype for a required column."""

    def __init__(
        self, filenames: Any, record_defaults: Any, compression_type: Any = None,
        buffer_size: Any = None, header: Any = False, field_delim: Any = ",",
        use_quote_delim: Any = True, na_value: Any = "", select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:  # fmt: skip
        defaults = [
            convert_to_tensor([], each)
            if isinstance(each, dtypes.DType)
            else convert_to_tensor(each)
            for each in record_defaults
        ]
        none = np.empty(0, np.int64)
        dataset = self._made_by(
            raw.CSVDatasetV2,
            tuple(TensorSpec([], default.dtype) for default in defaults),
            *(paths(filenames), _or(compression_type, ""), int64(_or(buffer_size, 0))),
            *(header, field_delim, use_quote_delim, na_value),
            *(int64(_or(select_cols, none)), defaults, int64(_or(exclude_cols, none))),
        )
        self._become(dataset)
