"""Reads the columns of a vocabulary file."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.ops._numerals import to_numbers
from headrace._engine.ops._strings import BYTE_ORDER_MARK, shown, strings

WHOLE_LINE, LINE_NUMBER = -2, -1


def read_lines(path: str, count: int = -1) -> list[bytes]:
    """The first `count` lines, or all, with any line ending and without a byte order mark."""
    with open(path, "rb") as file:
        data = file.read()
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        data = data.decode("utf-16").encode()
    data = data.removeprefix(BYTE_ORDER_MARK)
    ending = b"\n" if b"\n" in data else b"\r"
    lines = (data.replace(b"\r", b"") if ending == b"\n" else data).split(ending)
    while lines and not lines[-1]:
        lines.pop()
    if len(lines) < count:
        raise ValueError(f"vocab_size is {count}, but {path} has only {len(lines)} lines.")
    lines = lines if count < 0 else lines[:count]
    if not lines:
        raise ValueError(f"{path} is empty.")
    if b"" in lines:
        raise ValueError(f"{path}, line {lines.index(b'') + 1}: the line is empty.")
    return lines


def column(
    path: str, lines: list[bytes], index: int, dtype: DType, delimiter: bytes, offset: int
) -> np.ndarray:
    """The lines, their numbers or one of their fields. `offset` shifts line numbers and int32."""

    def place(number: int) -> str:
        return f"{path}, line {number + 1}: "

    if index == LINE_NUMBER:
        if dtype is not dtypes.int64:
            raise ValueError(f"line numbers are int64, but the table holds {dtype.name}.")
        return np.arange(len(lines)) + offset
    if index != WHOLE_LINE:
        rows = [line.split(delimiter) for line in lines]
        for number, row in enumerate(rows):
            if not 0 <= index < len(row):
                raise ValueError(
                    f"{place(number)}{shown(lines[number])} has no column {index} when it is "
                    f"split at {shown(delimiter)}."
                )
        lines = [row[index] for row in rows]
    if dtype is dtypes.string:
        return strings(lines)
    numbers: Any = to_numbers(lines, dtype, place)
    return numbers + offset if dtype is dtypes.int32 else numbers
