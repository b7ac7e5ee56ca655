"""Reads numbers from text."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from headrace._engine.core.dtypes import DType
from headrace._engine.ops._strings import shown


def _float(item: bytes) -> float:
    is_hexadecimal = item.strip().lstrip(b"+-")[:2].lower() == b"0x"
    return float.fromhex(item.decode()) if is_hexadecimal else float(item)


def to_numbers(
    items: list[bytes], dtype: DType, place: Callable[[int], str] = lambda index: ""
) -> np.ndarray:
    """A vector of the numbers that are spelled. `place` words where an item is, for an error."""
    read = float if dtype.is_floating else int
    if b"_" not in b"".join(items):  # Python would read 1_0 as ten.
        try:
            return np.fromiter(map(read, items), dtype.numpy, len(items))
        except (ValueError, OverflowError):
            pass
    result = np.empty(len(items), dtype.numpy)
    for index, item in enumerate(items):
        try:
            if b"_" in item:
                raise ValueError
            result[index] = _float(item) if dtype.is_floating else int(item)
        except (ValueError, OverflowError) as error:
            fault = "is out of range for" if isinstance(error, OverflowError) else "is not a valid"
            raise ValueError(f"{place(index)}{shown(item)} {fault} {dtype.name}.") from None
    return result
