"""Searches in sorted rows."""

from __future__ import annotations

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._encoding import TYPE_CODES
from headrace._engine.compiler.expansions import NUMBERS
from headrace._engine.core.dtypes import DType


def _register_bound(op_type: str) -> None:
    @lowers(op_type)
    def rule(b: Builder, rows: Buffer, values: Buffer, *, out_type: DType) -> Buffer | None:
        if rows.dtype not in NUMBERS or not len(rows.shape) == len(values.shape) == 2:
            return None
        if rows.shape[0] != values.shape[0] or not (rows.size and values.size):
            return None
        result = b.allocate(values.shape, out_type)
        params = [TYPE_CODES[rows.dtype], op_type == "UpperBound", out_type.size, *rows.shape]
        b.emit("search_sorted", [*params, values.shape[1]], [rows, values], [result])
        return result


_register_bound("LowerBound")
_register_bound("UpperBound")
