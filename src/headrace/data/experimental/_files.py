"""Whole pipelines over CSV and TFRecord files, and tables and files made from datasets."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import headrace as tf
from headrace import io, lookup
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import TensorSpec
from headrace._engine.ops._paths import local_path
from headrace._engine.ops._strings import shown
from headrace._engine.ops.decoding import split_fields
from headrace.data._dataset import AUTOTUNE, Dataset, Name
from headrace.data._ops.files import csv_records
from headrace.data._readers import CsvDataset, TFRecordDataset
from headrace.data._recipes import paths
from headrace.lookup._initializers import TableInitializerBase

__all__ = [
    "DatasetInitializer", "SqlDataset", "TFRecordWriter", "index_table_from_dataset",
    "make_batched_features_dataset", "make_csv_dataset", "table_from_dataset",
]  # fmt: skip

_INFERRED = dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64, dtypes.string
_TEXT = len(_INFERRED) - 1
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class _Row(NamedTuple):
    place: str
    fields: list[bytes]


def _rows(path: str, compression: str, delimiter: bytes, quoted: bool) -> Iterator[_Row]:
    parts = csv_records(path, compression, delimiter, quoted)
    for number, text in itertools.chain.from_iterable(itertools.starmap(zip, parts)):
        try:
            fields = split_fields(text, delimiter, quoted)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
        if len(fields) > 1 or text.strip():
            yield _Row(f"{path}, line {number}", fields)


def _kind(field: bytes) -> int:
    """The position in `_INFERRED` of the narrowest dtype that holds a field."""
    if b"_" not in field:  # Python reads 1_000 as a number.
        with contextlib.suppress(ValueError):
            if -(2**63) <= (number := int(field)) < 2**63:
                return 0 if -(2**31) <= number < 2**31 else 1
        with contextlib.suppress(ValueError):
            return 3 if _FLOAT32_MAX < abs(float(field)) < np.inf else 2
    return _TEXT


def _inferred_default(rows: list[_Row], index: int, name: str, missing: bytes) -> Any:
    present = [row for row in rows if index < len(row.fields)]
    present = [row for row in present if row.fields[index] not in (b"", missing)]
    kinds = [_kind(row.fields[index]) for row in present]
    texts = [row for row, kind in zip(present, kinds, strict=True) if kind == _TEXT]
    # TensorFlow makes this a column of strings too, so it is no error.
    if len({row.fields[index] for row in texts}) == 1 and 2 * len(texts) < len(present):
        warnings.warn(
            f"{texts[0].place}: column {name!r} is read as strings only because of "
            f"{shown(texts[0].fields[index])}. Remove the line if it is a total or a note, pass "
            "`na_value` if the value is missing, or pass `column_defaults`.",
            stacklevel=3,
        )
    dtype = _INFERRED[max(kinds, default=_TEXT)]
    return tf.constant(["" if dtype is dtypes.string else 0], dtype)


def _column_numbers(selected: Any, names: list[str]) -> list[int]:
    unknown = [x for x in selected if x not in names and x not in range(len(names))]
    if unknown or len(set(selected)) < len(selected):
        raise ValueError(f"`select_columns` must be distinct and among {names}, got {selected}.")
    return sorted(names.index(x) if isinstance(x, str) else x for x in selected)


def _check_headers(files: list[str], headers: list[list[bytes]], delimiter: bytes) -> None:
    for path, header in zip(files, headers, strict=True):
        if not header:
            raise ValueError(f"{path} is empty: it has no header.")
        if header.count(b"") > 1:
            raise ValueError(
                f"{path}, line 1 has several columns without a name: {header}. The header must be "
                "the first line: remove any title above it, or pass `column_names`."
            )
        if header != headers[0]:
            raise ValueError(f"{path} has the columns {header}, but {files[0]} has {headers[0]}.")
    for other in {b";", b"\t"} - {delimiter}:
        if len(headers[0]) == 1 and other in headers[0][0]:
            raise ValueError(
                f"{files[0]}, line 1 reads as the one column {headers[0][0]!r}. Pass "
                f"field_delim={other.decode()!r}, or `column_names` if that is right."
            )


def _epochs(dataset: Any, count: Any, shuffle: bool, buffer_size: Any, seed: Any) -> Any:
    return (dataset.shuffle(buffer_size, seed) if shuffle else dataset).repeat(count)


def make_csv_dataset(
    file_pattern: Any, batch_size: Any, column_names: Any = None, column_defaults: Any = None,
    label_name: Name = None, select_columns: Any = None, field_delim: str = ",",
    use_quote_delim: bool = True, na_value: str = "", header: bool = True, num_epochs: Any = None,
    shuffle: bool = True, shuffle_buffer_size: Any = 10000, shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None, num_parallel_reads: Any = None, sloppy: bool = False,
    num_rows_for_inference: Any = 100, compression_type: Name = None, ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:  # fmt: skip
    """Batches of CSV rows as dicts by column name, each paired with its labels if asked.

    Without `column_defaults`, the dtypes are inferred from the first rows.
    """
    patterns = file_pattern if isinstance(file_pattern, (list, tuple)) else [file_pattern]
    files = [name for each in patterns for name in sorted(io.gfile.glob(local_path(each)))]
    if not files:
        raise ValueError(f"No files match `file_pattern` {file_pattern}.")
    form = compression_type or "", field_delim.encode(), use_quote_delim
    if column_names is None:
        if not header:
            raise ValueError("Pass `column_names`, or files with a header.")
        headers = [next(_rows(path, *form), _Row(path, [])).fields for path in files]
        _check_headers(files, headers, form[1])
        try:
            column_names = [name.decode(encoding) for name in headers[0]]
        except UnicodeDecodeError:
            raise ValueError(f"{files[0]}, line 1 is not {encoding}. Pass `encoding`.") from None
    names = list(column_names)
    if len(set(names)) < len(names):
        raise ValueError(f"Column names must be distinct, got {names}.")
    selected = None if select_columns is None else _column_numbers(select_columns, names)
    columns = selected or range(len(names))
    names = [names[index] for index in columns]
    if label_name is not None and label_name not in names:
        raise ValueError(f"`label_name` {label_name!r} is not one of the columns {names}.")
    if column_defaults is None:
        rows = (row for path in files for row in itertools.islice(_rows(path, *form), header, None))
        first = list(itertools.islice(rows, num_rows_for_inference))
        if empty := [row.place for row in first if not any(row.fields)]:
            warnings.warn(f"{empty[0]} has no values, and gives a row of defaults.", stacklevel=2)
        infer = functools.partial(_inferred_default, first, missing=na_value.encode())
        column_defaults = list(map(infer, columns, names))
    if len(column_defaults) != len(names):
        raise ValueError(f"There are {len(column_defaults)} defaults for the columns {names}.")

    def read(path: Any) -> Dataset:
        options = header, field_delim, use_quote_delim, na_value, selected
        rows = CsvDataset(path, column_defaults, compression_type, None, *options)
        return rows.ignore_errors() if ignore_errors else rows

    def by_name(*values: Any) -> Any:
        features = collections.OrderedDict(zip(names, values, strict=True))
        return features if label_name is None else (features, features.pop(label_name))

    width = num_parallel_reads or 1
    dataset = _epochs(Dataset.from_tensor_slices(files), 1, shuffle, len(files), shuffle_seed)
    dataset = dataset.interleave(read, width, num_parallel_calls=width)
    dataset = _epochs(dataset, num_epochs, shuffle, shuffle_buffer_size, shuffle_seed)
    return dataset.batch(batch_size, num_epochs is None).map(by_name).prefetch(prefetch_buffer_size)


def make_batched_features_dataset(
    file_pattern: Any, batch_size: Any, features: Any, reader: Any = None, label_key: Name = None,
    reader_args: Any = None, num_epochs: Any = None, shuffle: bool = True,
    shuffle_buffer_size: Any = 10000, shuffle_seed: Any = None, prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None, parser_num_threads: Any = None, sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:  # fmt: skip
    """Batches of parsed Examples, each paired with its labels if asked."""
    if label_key is not None and label_key not in features:
        raise ValueError(f"`label_key` {label_key!r} is not one of the features {[*features]}.")

    def parse(batch: Any) -> Any:
        parsed = io.parse_example(batch, features)
        return parsed if label_key is None else (parsed, parsed.pop(label_key))

    width, reader = reader_num_threads or 1, reader or TFRecordDataset
    dataset = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    dataset = dataset.interleave(lambda path: reader(path, *(reader_args or ())), width, 1, width)
    dataset = _epochs(dataset, num_epochs, shuffle, shuffle_buffer_size, shuffle_seed)
    dataset = dataset.batch(batch_size, drop_final_batch or num_epochs is None)
    return dataset.map(parse, parser_num_threads or AUTOTUNE).prefetch(prefetch_buffer_size)


class SqlDataset(Dataset):
    """The rows that a query gives from an SQLite file."""

    def __init__(
        self, driver_name: Any, data_source_name: Any, query: Any, output_types: Any
    ) -> None:
        def rows(driver: bytes, path: bytes, sql: bytes) -> Iterator[Any]:
            import sqlite3

            if driver != b"sqlite":
                raise ValueError(f"The only driver is 'sqlite', got {driver!r}.")
            with contextlib.closing(sqlite3.connect(path, check_same_thread=False)) as database:
                yield from database.execute(sql.decode())

        spec = tuple(TensorSpec([], dtype) for dtype in output_types)
        arguments = driver_name, paths(data_source_name), query
        self._become(Dataset.from_generator(rows, args=arguments, output_signature=spec))


class TFRecordWriter:
    """Writes a dataset of strings to a TFRecord file."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename, self._compression = paths(filename), compression_type or ""

    def write(self, dataset: Any) -> Any:
        """Write all elements. In a graph, return the node that does."""
        if not TensorSpec([], dtypes.string).is_compatible_with(dataset.element_spec):
            raise TypeError(f"The elements must be string scalars, got {dataset.element_spec}.")
        return raw.DatasetToTFRecord(dataset._variant_tensor, self._filename, self._compression)


class DatasetInitializer(TableInitializerBase):
    """Fills a lookup table from a dataset of keys paired with values."""

    def __init__(self, dataset: Any) -> None:
        spec = dataset.element_spec
        if not isinstance(spec, tuple) or [each.shape.rank for each in spec] != [0, 0]:
            raise ValueError(f"The elements must be pairs of scalars, got {spec}.")
        self.dataset = dataset
        super().__init__(spec[0].dtype, spec[1].dtype)

    def initialize(self, table: Any) -> Any:
        """Fill the table. In a graph, return the node that does."""
        empty = tuple(tf.zeros([0], dtype) for dtype in (self.key_dtype, self.value_dtype))
        whole = self.dataset.batch(np.iinfo(np.int32).max).reduce(empty, lambda _, batch: batch)
        return self._fill(raw.LookupTableImportV2, table, *whole)


def table_from_dataset(
    dataset: Any = None, num_oov_buckets: int = 0, vocab_size: Any = None,
    default_value: Any = None, hasher_spec: Any = None, key_dtype: Any = dtypes.string,
    name: Name = None,
) -> Any:  # fmt: skip
    """A lookup table of a dataset's keys and values."""
    if hasher_spec is not None and hasher_spec[0] != "fasthash":
        raise NotImplementedError("Unknown keys can only be hashed with 'fasthash'.")
    if vocab_size is not None:
        dataset = dataset.take(vocab_size).apply(
            tf.data.experimental.assert_cardinality(vocab_size)
        )
    initializer = DatasetInitializer(dataset)
    if num_oov_buckets:
        return lookup.StaticVocabularyTable(initializer, num_oov_buckets, name=name)
    if default_value is None:
        default_value = "" if initializer.value_dtype is dtypes.string else -1
    return lookup.StaticHashTable(initializer, default_value, name)


def index_table_from_dataset(
    dataset: Any = None, num_oov_buckets: int = 0, vocab_size: Any = None, default_value: Any = -1,
    hasher_spec: Any = None, key_dtype: Any = dtypes.string, name: Name = None,
) -> Any:  # fmt: skip
    """A lookup table from each element of a dataset to its position."""
    pairs = dataset.enumerate().map(lambda index, key: (key, index))
    options = num_oov_buckets, vocab_size, default_value, hasher_spec, key_dtype, name
    return table_from_dataset(pairs, *options)
