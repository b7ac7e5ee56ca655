"""Diagonals, bands and identity matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined, zero_of
from headrace._engine.ops._numeric import cast

__all__ = [
    "band_part", "diag", "diag_part", "eye", "set_diag", "tensor_diag", "tensor_diag_part", "trace",
]  # fmt: skip


def _padding(value: Any, like: Tensor) -> Any:
    """The default of 0 also serves for truth values and strings."""
    return zero_of(like.dtype) if isinstance(value, int) and value == 0 else value


def diag(
    diagonal: Any,
    name: str = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with these diagonals. `k` is one diagonal, counted upwards, or a band of them."""
    diagonal = convert_to_tensor(diagonal)
    padding = _padding(padding_value, diagonal)
    return raw.MatrixDiagV3(diagonal, k, num_rows, num_cols, padding, align=align, name=name)


def diag_part(
    input: Any,
    name: str = "diag_part",
    k: Any = 0,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """One diagonal of each matrix, or the band `k = (low, high)` with one row per diagonal."""
    x = convert_to_tensor(input)
    return raw.MatrixDiagPartV3(x, k, _padding(padding_value, x), align=align, name=name)


def set_diag(
    input: Any, diagonal: Any, name: str = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """The matrices with a diagonal, or a band, replaced."""
    return raw.MatrixSetDiagV3(input, diagonal, k, align=align, name=name)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keep this many diagonals below and above the main one, or all for -1. The rest is zero."""
    return raw.MatrixBandPart(input, num_lower, num_upper, name=name)


def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal` where both halves of the index are equal."""
    return raw.Diag(diagonal, name=name)


def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements at which both halves of the index are equal."""
    return raw.DiagPart(input, name=name)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of each matrix's diagonal."""
    with op_scope(name, "Trace") as name:
        return raw.Sum(diag_part(x), [-1], name=name)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    with op_scope(name, "eye"):
        sizes = [
            convert_to_tensor(n)
            for n in (num_rows, num_rows if num_columns is None else num_columns)
        ]
        if not all(size.dtype.is_integer for size in sizes):
            raise TypeError(f"The sizes must be integers, got {num_rows!r} and {num_columns!r}.")
        rows, columns = (cast(size, dtypes.int32) for size in sizes)
        shape = joined([] if batch_shape is None else batch_shape, [raw.Minimum(rows, columns)])
        return diag(
            raw.Fill(shape, np.ones((), dtypes.as_dtype(dtype).numpy)),
            num_rows=rows,
            num_cols=columns,
        )
