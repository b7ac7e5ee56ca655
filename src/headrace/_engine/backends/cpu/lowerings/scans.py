"""Running sums, and the rank of a target among its row."""

from __future__ import annotations

import math

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._encoding import TYPE_CODES
from headrace._engine.backends.cpu.lowerings.movement import known_axis
from headrace._engine.compiler.expansions import NUMBERS
from headrace._engine.core import dtypes
from headrace._engine.ops._numeric import LONG_SUM


@lowers("Cumsum", by_value=(1,))
def _cumsum(
    b: Builder, x: Buffer, axis: Buffer, *, exclusive: bool, reverse: bool
) -> Buffer | None:
    index = known_axis(axis, len(x.shape))
    if index is None or x.dtype not in NUMBERS or not x.size:
        return None
    length, result = x.shape[index], b.allocate(x.shape, x.dtype)
    sizes = math.prod(x.shape[:index]), length, math.prod(x.shape[index + 1 :])
    params = [TYPE_CODES[x.dtype], *sizes, exclusive, reverse, bool(length > LONG_SUM)]
    b.emit("running_sum", params, [x], [result])
    return result


@lowers("InTopKV2")
def _in_top_k(b: Builder, scores: Buffer, targets: Buffer, k: Buffer) -> Buffer | None:
    if len(scores.shape) != 2 or targets.shape != scores.shape[:1] or k.shape or not scores.size:
        return None
    result = b.allocate(targets.shape, dtypes.bool)
    b.emit("in_top_k", [targets.dtype.size, *scores.shape], [scores, targets, k], [result])
    return result
