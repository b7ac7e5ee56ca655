"""Datasets of the records, lines and rows of files."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.origin import Origin
from headrace._engine.ops.decoding import (
    _other_delimiter,
    csv_column,
    regular_columns,
    split_fields,
)
from headrace._engine.ops.files import permitted_path
from headrace.data._ops.source import (
    Items,
    Source,
    at_least,
    dataset_op,
    invalid,
    objects,
    pieces,
    rows_of,
)

_FILES = "filenames: string, compression_type: string, buffer_size: int64"
_TITLE_LINES = 5
_UTF8_MARK, _UTF16_MARKS = b"\xef\xbb\xbf", (b"\xff\xfe", b"\xfe\xff")


def _records() -> Any:
    from headrace._engine.formats import records  # It loads a library for checksums.

    return records


def read_lines(path: str, compression: str) -> Iterator[list[bytes]]:
    """The lines of a file, as many at a time as one read gives. A CR before LF stays."""
    ending, held = b"", list[bytes]()
    for chunk in filter(None, _records().read_chunks(path, compression)):
        if not ending:
            if chunk.startswith(_UTF16_MARKS):
                raise invalid(f"{path} is UTF-16 text. Save it as UTF-8.")
            chunk = chunk.removeprefix(_UTF8_MARK)
            ending = b"\r" if b"\n" not in chunk and b"\r" in chunk[:-1] else b"\n"
        *lines, rest = chunk.split(ending)
        if lines:
            lines[0], held = b"".join([*held, lines[0]]), []
            yield lines
        held.append(rest)
    if any(held):
        yield [b"".join(held)]


class Files(Source):
    """Reads files in order. An error ends the file that has it."""

    def __init__(self, names: Any, compression: bytes, origin: Origin | None) -> None:
        self.paths = [
            permitted_path(n, origin) for n in (names if type(names) is list else [names])
        ]
        self.compression = compression.decode()
        _records().check_compression(self.compression)

    def read(self, path: str) -> Items:
        """The blocks of one file."""
        raise NotImplementedError

    def _all(self) -> Items:
        for path in self.paths:
            try:
                yield from self.read(path)
            except errors.OpError as error:
                yield error

    def elements(self) -> Items:
        return rows_of(self._all())

    def blocks(self, size: int) -> Items:
        held = None  # The end of the last read, which the next fills up.
        for block in self._all():
            if held is not None and type(block) is tuple:
                block = tuple(map(np.concatenate, zip(held, block, strict=True)))
            elif held is not None:
                yield held
            held = None
            for piece in pieces(block, size):
                if type(piece) is tuple and len(piece[0]) < size:
                    held = piece
                else:
                    yield piece
        if held is not None:
            yield held


@dataset_op("TFRecordDataset", _FILES, metadata="")
class Records(Files):
    def __init__(self, names: Any, compression: bytes, hint: int, *, origin: Origin | None) -> None:
        super().__init__(names, compression, origin)

    def read(self, path: str) -> Items:
        return ((objects(part),) for part in _records().read_record_batches(path, self.compression))


@dataset_op("TextLineDataset", _FILES, metadata="")
class Lines(Records):
    def read(self, path: str) -> Items:
        for lines in read_lines(path, self.compression):
            yield (objects([line.removesuffix(b"\r") for line in lines]),)


@dataset_op(
    "FixedLengthRecordDatasetV2",
    "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64, "
    "buffer_size: int64, compression_type: string",
    metadata="",
)
class FixedRecords(Files):
    def __init__(
        self, names: Any, header: int, size: int, footer: int, hint: int, compression: bytes, *,
        origin: Origin | None,
    ) -> None:  # fmt: skip
        super().__init__(names, compression, origin)
        at_least(0, header_bytes=header, footer_bytes=footer)
        at_least(1, record_bytes=size)
        self._header, self._size, self._footer = header, size, footer

    def read(self, path: str) -> Items:
        held, skipped, size, total = bytearray(), self._header, self._size, 0
        for chunk in _records().read_chunks(path, self.compression):
            held += chunk[skipped:]
            skipped, total = max(0, skipped - len(chunk)), total + len(chunk)
            if (end := (len(held) - self._footer) // size * size) > 0:
                data = bytes(held[:end])
                del held[:end]
                yield (objects([data[start : start + size] for start in range(0, end, size)]),)
        if skipped or len(held) != self._footer:
            raise invalid(
                f"{path} has {total} bytes, which is not a header of {self._header}, whole "
                f"records of {size} and a footer of {self._footer}."
            )


def csv_records(path: str, compression: str, delimiter: bytes, quoted: bool) -> Items:
    """Lists of the records of a CSV file, each after a list of the lines at which they start."""
    opens_quote = re.compile(rb'(?:^|%b)"' % re.escape(delimiter)).search
    number, held = 0, list[bytes]()
    for lines in read_lines(path, compression):
        if not held and not (quoted and b'"' in b"".join(lines)):
            yield range(number + 1, number + 1 + len(lines)), lines
            number += len(lines)
            continue
        numbers, found = [], []
        for line in lines:
            number += 1
            is_odd = quoted and line.count(b'"') % 2
            if held or (is_odd and opens_quote(line)):
                held.append(line)
                if is_odd and len(held) > 1:
                    numbers.append(number - len(held) + 1)
                    found.append(b"\n".join(held))
                    held = []
            else:
                numbers.append(number)
                found.append(line)
        yield numbers, found
    if held:
        raise invalid(f"{path}, line {number - len(held) + 1}: a quote is never closed.")


@dataset_op(
    "CSVDatasetV2",
    f"{_FILES}, header: bool, field_delim: string, use_quote_delim: bool, na_value: string, "
    "select_cols: int64, record_defaults: *output_types, exclude_cols: int64",
    output_shapes=Attr("list(shape)"),
)
class Csv(Files):
    def __init__(
        self, names: Any, compression: bytes, hint: int, header: bool, delimiter: bytes,
        quoted: bool, missing: bytes, selected: list[int], defaults: Any, excluded: list[int], *,
        output_types: Any, origin: Origin | None,
    ) -> None:  # fmt: skip
        super().__init__(names, compression, origin)
        if len(delimiter) != 1:
            raise ValueError(f"field_delim must be one byte, got {delimiter!r}.")
        if selected and excluded:
            raise ValueError("Either select_cols or exclude_cols should be empty.")
        if any(given != sorted({n for n in given if n >= 0}) for given in (selected, excluded)):
            raise ValueError("Column numbers must rise, from 0 on.")
        self._width = 0 if selected else len(defaults) + len(excluded)
        self._columns = selected or [n for n in range(self._width) if n not in excluded]
        if len(self._columns) != len(defaults):
            raise ValueError(
                f"There are {len(defaults)} defaults for {len(self._columns)} columns."
            )
        self._header, self._delimiter, self._quoted = header, delimiter, quoted
        self._missing, self._defaults, self._types = missing, defaults, output_types

    def _parsed(self, records: list[bytes]) -> Any:
        form = self._delimiter, self._quoted, self._missing
        wanted = self._columns, self._defaults, self._types
        if found := regular_columns(records, form, self._width, *wanted):
            return tuple(found)
        rows = [split_fields(text, self._delimiter, self._quoted) or [b""] for text in records]
        count = self._width or self._columns[-1] + 1
        for row, text in zip(rows, records, strict=True):
            if len(row) < count or (self._width and len(row) > count):
                hint = _other_delimiter(text, self._delimiter, count)
                raise ValueError(f"Expect {count} fields but have {len(row)} in record.{hint}")

        def column(index: int, default: np.ndarray, dtype: Any) -> np.ndarray:
            fields = [row[index] for row in rows]
            return csv_column(fields, default, dtype, self._missing, lambda _: f"field {index}: ")

        return tuple(map(column, *wanted))

    def _blocks(self, path: str, numbers: Any, records: list[bytes]) -> Items:
        try:
            block = self._parsed(records)
        except (ValueError, errors.OpError) as error:
            if len(records) > 1:  # Halving finds the rows at fault.
                half = len(records) // 2
                yield from self._blocks(path, numbers[:half], records[:half])
                yield from self._blocks(path, numbers[half:], records[half:])
                return
            is_first = numbers[0] == 1 and not self._header
            hint = " If this line is a header, pass header=True." if is_first else ""
            if self._header and numbers[0] <= _TITLE_LINES and "Expect" in str(error):
                hint = " The header must be the first line: remove any title above it."
            block = invalid(f"{path}, line {numbers[0]}: {error}{hint}")
        yield block

    def read(self, path: str) -> Items:
        skipped, blanks = int(self._header), b" \r".replace(self._delimiter, b"")
        for numbers, records in csv_records(path, self.compression, self._delimiter, self._quoted):
            kept = [record.strip(blanks) for record in records]
            if self._width != 1 and not all(kept):  # In one column, a blank is a missing value.
                numbers, records = ([*itertools.compress(x, kept)] for x in (numbers, records))
            if len(records) > skipped:
                yield from self._blocks(path, numbers[skipped:], records[skipped:])
            skipped = 0 if records else skipped
