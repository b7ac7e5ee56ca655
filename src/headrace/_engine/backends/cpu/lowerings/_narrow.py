"""Ops on float16 and bfloat16: widen the inputs, use the float32 rule, and round the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.backends.cpu.lowering import NARROW_FLOATS, Buffer, Builder
from headrace._engine.compiler.expansions import EXPANSIONS
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType, float32
from headrace._engine.core.lookup import find_op
from headrace._engine.core.signature import Attrs

# Besides the expansions, the ops whose result is that of float32, rounded once.
_OTHERS = """
    MatMul BatchMatMul BatchMatMulV2 Einsum Conv2D Conv2DBackpropInput Conv2DBackpropFilter
    DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter
    MaxPool MaxPoolGrad AvgPool AvgPoolGrad ArgMax ArgMin
"""
_WIDENED = frozenset(_OTHERS.split())
# A quotient that is rounded to a whole number depends on the precision that it had.
_EXACT = frozenset({"FloorDiv", "TruncateDiv"})


def _converted(b: Builder, x: Buffer, kernel: str, narrow: DType, dtype: DType) -> Buffer:
    if x.value is not None and x.size == 1:
        return b.constant(x.value.astype(dtype.numpy), dtype)
    result = b.allocate(x.shape, dtype)
    if x.size:
        b.emit(kernel, [x.size, narrow is dtypes.bfloat16], [x], [result])
    return result


def _widened(b: Builder, x: Any) -> Any:
    if not isinstance(x, Buffer):
        return [_widened(b, each) for each in x]
    return _converted(b, x, "widen_floats", x.dtype, float32) if x.dtype in NARROW_FLOATS else x


def _narrowed(b: Builder, x: Buffer, dtype: DType) -> Buffer:
    return _converted(b, x, "narrow_floats", dtype, dtype) if dtype in NARROW_FLOATS else x


def _cast(b: Builder, x: Buffer, dtype: DType) -> Buffer | None:
    if x.dtype is dtypes.float64:  # By way of float32, it would be rounded twice.
        return None
    wide, wanted = _widened(b, x), float32 if dtype in NARROW_FLOATS else dtype
    if wide.dtype is not wanted:
        wide = b.lower("Cast", [wide], {"DstT": wanted, "Truncate": False})
    return wide and _narrowed(b, wide, dtype)


def lower_widened(b: Builder, op_type: str, inputs: Sequence[Any], attrs: Attrs) -> Any:
    """The results of an op that has a narrow float among its attributes, or None."""
    if op_type == "Cast":
        return None if attrs["Truncate"] else _cast(b, inputs[0], attrs["DstT"])
    op = find_op(op_type)
    if op is None or op_type in _EXACT or (op_type not in EXPANSIONS and op_type not in _WIDENED):
        return None
    types = op.signature.output_dtypes(attrs)
    wide_attrs = {
        name: float32 if isinstance(value, DType) and value in NARROW_FLOATS else value
        for name, value in attrs.items()
    }
    results = b.lower(op_type, _widened(b, inputs), wide_attrs)
    if isinstance(results, Buffer):
        return _narrowed(b, results, types[0])
    return results and [_narrowed(b, x, dtype) for x, dtype in zip(results, types, strict=True)]
