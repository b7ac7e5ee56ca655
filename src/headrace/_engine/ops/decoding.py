"""Reading numbers and fields out of strings: raw bytes, CSV and compressed data."""

from __future__ import annotations

import functools
import re
import zlib
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.core import dtypes, errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numerals import to_numbers
from headrace._engine.ops._rules import Batched
from headrace._engine.ops._strings import (
    BYTE_ORDER_MARK,
    elementwise,
    encoded,
    mapped,
    scalar,
    shown,
    strings,
)

_PLAIN = dtypes.FLOATS | dtypes.SIGNED | {dtypes.uint8, dtypes.uint16}


def _viewed(items: list[bytes], shape: Any, size: int, dtype: DType, little: bool) -> np.ndarray:
    if size % dtype.size:
        raise ValueError(f"{size} bytes are no whole number of {dtype.name} values.")
    data = b"".join(items)
    values = np.frombuffer(data, np.uint8 if dtype is dtypes.bool else dtype.numpy)
    if not little:
        values = values.view(f"u{dtype.real_dtype.size}").byteswap().view(values.dtype)
    return values.reshape(*shape, size // dtype.size)


decode_raw = define_op(
    "DecodeRaw",
    "bytes: string -> output: out_type",
    out_type=_PLAIN | dtypes.COMPLEX | {dtypes.bool},
    little_endian=True,
).no_gradient()
decode_raw.shape(lambda x: x.shape.concatenate([None]))
decode_raw.batching(lambda x, **attrs: decode_raw(x.stacked, **attrs))


@decode_raw.kernel
def _decode_raw_kernel(x: np.ndarray, *, out_type: DType, little_endian: bool) -> np.ndarray:
    items = x.ravel().tolist()
    sizes = sorted(set(map(len, items))) or [0]
    if len(sizes) > 1:
        raise ValueError(
            f"all strings must have one length, got {sizes[0]} and {sizes[-1]}. Pass fixed_length."
        )
    return _viewed(items, x.shape, sizes[0], out_type, little_endian)


decode_padded = define_op(
    "DecodePaddedRaw",
    "input_bytes: string, fixed_length: int32 -> output: out_type",
    out_type=_PLAIN,
    little_endian=True,
).no_gradient()
decode_padded.batching(lambda x, size, **attrs: decode_padded(x.stacked, size.shared, **attrs))


@decode_padded.shape
def _decode_padded_shape(x: Tensor, length: Tensor, *, out_type: DType) -> TensorShape:
    size = static_int(length)
    return x.shape.concatenate([None if size is None else size // out_type.size])


@decode_padded.kernel
def _decode_padded_kernel(
    x: np.ndarray, length: np.ndarray, *, out_type: DType, little_endian: bool
) -> np.ndarray:
    size = scalar(length, "fixed_length")
    if size < 1:
        raise ValueError(f"fixed_length must be positive, got {size}.")
    items = [item[:size].ljust(size, b"\0") for item in x.flat]
    return _viewed(items, x.shape, size, out_type, little_endian)


@elementwise("DecodeCompressed", "bytes: string -> output: string", compression_type="").kernel
def _decompress_kernel(x: np.ndarray, *, compression_type: str) -> np.ndarray:
    if compression_type not in ("", "ZLIB", "GZIP"):
        raise ValueError(
            f"compression_type must be '', 'ZLIB' or 'GZIP', got {compression_type!r}."
        )
    if not compression_type:
        return x
    import gzip

    try:
        return mapped(zlib.decompress if compression_type == "ZLIB" else gzip.decompress, x)
    except (zlib.error, OSError, EOFError) as error:
        raise errors.DataLossError.of(
            f"the data is not whole {compression_type}: {error}"
        ) from None


@functools.cache
def _field_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    escaped = re.escape(delimiter)
    return re.compile(rb'(?:"((?:[^"]++|"")*+)"|([^"\r\n%b]*))(%b|\Z)' % (escaped, escaped))


def split_fields(record: bytes, delimiter: bytes, quoted: bool = True) -> list[bytes]:
    """The fields of a CSV record as RFC 4180 has it. A BOM and a line ending are dropped."""
    record = record.removeprefix(BYTE_ORDER_MARK).strip(b"\r\n")
    if not quoted or b'"' not in record:
        if b"\n" in record or b"\r" in record:
            raise ValueError("it has a line break outside quotes.")
        return record.split(delimiter) if record else []
    fields, position, pattern = [], 0, _field_pattern(delimiter)
    while match := pattern.match(record, position):
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        if not match[3]:
            return fields
        position = match.end()
    raise ValueError(
        f"field {len(fields)} has a stray quote or line break. Put the whole field in quotes and "
        "double the quotes within, or pass use_quote_delim=False."
    )


decode_csv = define_op(
    "DecodeCSV",
    "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE",
    OUT_TYPE=Attr(
        "list(type)", allowed=dtypes.INDICES | {dtypes.float32, dtypes.float64, dtypes.string}
    ),
    field_delim=",",
    use_quote_delim=True,
    na_value="",
    select_cols=Attr("list(int)", ()),
).no_gradient()


@decode_csv.shape
def _decode_csv_shape(records: Tensor, defaults: list[Tensor]) -> list[TensorShape]:
    for default in defaults:
        if (default.shape.rank or 0) > 1 or (default.shape.num_elements() or 0) > 1:
            raise ValueError(f"a default must be one value or none, got shape {default.shape}.")
    return [records.shape] * len(defaults)


@decode_csv.batching
def _decode_csv_batching(records: Batched, defaults: list[Batched], **attrs: Any) -> Any:
    return decode_csv(records.stacked, [each.shared for each in defaults], **attrs)


def csv_column(fields: Any, default: np.ndarray, dtype: DType, na: bytes, place: Any) -> np.ndarray:
    """The values of one column. `place` words where a row's field is, for an error."""
    if default.size > 1:
        raise ValueError(f"a default must be one value or none, got shape {default.shape}.")
    has_gaps = b"" in fields or na in fields
    gaps = [row for row, field in enumerate(fields) if field in (b"", na)] if has_gaps else []
    if gaps and not default.size:
        raise ValueError(f"{place(gaps[0])}the field is required but missing.")
    filled = [b"0" if field in (b"", na) else field for field in fields] if gaps else fields
    column = strings(filled) if dtype is dtypes.string else to_numbers(filled, dtype, place)
    if gaps:
        column[gaps] = default.reshape(())
    return column


def regular_columns(
    records: list[bytes], form: tuple[bytes, bool, bytes], width: int, chosen: Any, defaults: Any,
    types: Any,
) -> list[np.ndarray] | None:  # fmt: skip
    """Some columns of CSV records, or None if a record is unusual or wrong.

    `form` is the delimiter, whether quotes count, and what marks a missing value. A `width` of 0
    allows further fields.
    """
    kinds = b"".join(b"f" if t.is_floating else b"i" if t.is_integer else b"s" for t in types)
    found = _native.read_csv(records, *form, width, list(chosen), kinds)
    if found is None:
        return None
    columns = []
    for (wide, gaps), default, dtype in zip(found, defaults, types, strict=True):
        with np.errstate(over="ignore"):
            column = wide.astype(dtype.numpy, copy=False)
        if default.size > 1 or (gaps and not default.size):
            return None
        if dtype.is_integer and column is not wide and (column != wide).any():
            return None
        if gaps:
            column[gaps] = default.reshape(())
        columns.append(column)
    return columns


def _other_delimiter(record: bytes, delimiter: bytes, count: int) -> str:
    fits = [d for d in (b",", b";", b"\t", b"|") if d != delimiter and record.count(d) + 1 >= count]
    return f" Is the delimiter {shown(fits[0])}?" if fits and count > 1 else ""


@decode_csv.kernel
def _decode_csv_kernel(
    records: np.ndarray, defaults: list[np.ndarray], *, OUT_TYPE: Any, field_delim: str,
    use_quote_delim: bool, na_value: str, select_cols: tuple[int, ...],
) -> list[np.ndarray]:  # fmt: skip
    delimiter, lines = encoded(field_delim), records.ravel().tolist()
    if len(delimiter) != 1:
        raise ValueError(f"field_delim must be one byte, got {field_delim!r}.")
    chosen = select_cols or range(len(defaults))
    if len(chosen) != len(defaults) or list(chosen) != sorted({*chosen}) or chosen[0] < 0:
        raise ValueError(f"select_cols must be {len(defaults)} rising column numbers, from 0.")
    rows: list[list[bytes]] = []
    count, form = chosen[-1] + 1, (delimiter, use_quote_delim, encoded(na_value))
    if found := regular_columns(
        lines, form, 0 if select_cols else count, chosen, defaults, OUT_TYPE
    ):
        return [column.reshape(records.shape) for column in found]
    for line in lines:
        try:
            row = split_fields(line, delimiter, use_quote_delim)
            if len(row) < count or (len(row) > count and not select_cols):
                hint = _other_delimiter(line, delimiter, count)
                raise ValueError(f"Expect {count} fields but have {len(row)}.{hint}")
        except ValueError as error:
            raise ValueError(f"record {len(rows)}, {shown(line)}: {error}") from None
        rows.append(row)

    def column(index: int, default: np.ndarray, dtype: DType) -> np.ndarray:
        def place(row: int) -> str:
            return f"field {index} of record {row}, {shown(lines[row])}: "

        fields = [row[index] for row in rows]
        return csv_column(fields, default, dtype, encoded(na_value), place).reshape(records.shape)

    return list(map(column, chosen, defaults, OUT_TYPE))
