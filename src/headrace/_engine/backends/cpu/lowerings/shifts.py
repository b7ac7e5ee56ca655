"""Bit shifts of int32 and int64."""

from __future__ import annotations

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.compiler.expansions import INTEGERS


def _shifted(b: Builder, x: Buffer, y: Buffer, to_left: bool) -> Buffer | None:
    if x.dtype not in INTEGERS or not x.size:
        return None
    if y.shape not in ((), x.shape):  # Adding zeros broadcasts each operand against the other.
        x, y = [b.lower("AddV2", [p, b.lower("ZerosLike", [q])]) for p, q in ((x, y), (y, x))]
        if x is None or not x.size:
            return None
    result = b.allocate(x.shape, x.dtype)
    b.emit("shift_bits", [x.dtype.size, x.size, to_left, not y.shape], [x, y], [result])
    return result


lowers("LeftShift")(lambda b, x, y: _shifted(b, x, y, True))
lowers("RightShift")(lambda b, x, y: _shifted(b, x, y, False))
