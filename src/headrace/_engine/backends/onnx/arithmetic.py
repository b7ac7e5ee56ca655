"""Elementwise ops, reductions and products in ONNX."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from headrace._engine.backends.onnx.builder import (
    FLOAT,
    MOVABLE,
    NUMERIC,
    TYPE_NUMBERS,
    Builder,
    UnsupportedError,
    Value,
    lowers,
)
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType

_ONE, _ZERO = np.float32(1), np.float32(0)


def _renamed(op_types: str, onnx_type: str, allowed: Any) -> None:
    lowers(op_types, allowed)(lambda b, *inputs: getattr(b, onnx_type)(*inputs))


for _name in [
    "Exp",
    "Log",
    "Sqrt",
    "Tanh",
    "Sigmoid",
    "Erf",
    "Sin",
    "Cos",
    "Floor",
    "Ceil",
    "Round",
    "Reciprocal",
    "Pow",
    "Relu",
    "Elu",
    "Selu",
    "Softplus",
    "Softsign",
]:
    _renamed(_name, _name, FLOAT)
for _name in ["Sub", "Mul", "Neg", "Abs", "Sign", "Less", "Greater", "Equal"]:
    _renamed(_name, _name, NUMERIC)
_renamed("Add AddV2", "Add", NUMERIC)
_renamed("RealDiv Div", "Div", FLOAT)
_renamed("Maximum", "Max", NUMERIC)
_renamed("Minimum", "Min", NUMERIC)
_renamed("LessEqual", "LessOrEqual", NUMERIC)
_renamed("GreaterEqual", "GreaterOrEqual", NUMERIC)
_renamed("SelectV2", "Where", NUMERIC)
for _name in ("And", "Or", "Not"):
    _renamed(f"Logical{_name}", _name, ())

lowers("NotEqual", NUMERIC)(lambda b, x, y: b.Not(b.Equal(x, y)))
lowers("Square", NUMERIC)(lambda b, x: b.Mul(x, x))
lowers("SquaredDifference", NUMERIC)(lambda b, x, y: b.Mul(*[b.Sub(x, y)] * 2))
lowers("Rsqrt")(lambda b, x: b.Reciprocal(b.Sqrt(x)))
lowers("Erfc")(lambda b, x: b.Sub(_ONE, b.Erf(x)))
lowers("Relu6")(lambda b, x: b.Clip(x, _ZERO, np.float32(6)))
lowers("LeakyRelu")(lambda b, x, *, alpha: b.LeakyRelu(x, alpha=alpha))
lowers("DivNoNan")(lambda b, x, y: b.Where(b.Equal(y, _ZERO), _ZERO, b.Div(x, y)))
lowers("ClipByValue", NUMERIC)(lambda b, x, low, high: b.Max(b.Min(x, high), low))
lowers("AddN", NUMERIC)(lambda b, inputs: functools.reduce(b.Add, inputs))
lowers("Softmax")(lambda b, x: b.Softmax(x, axis=-1))
lowers("LogSoftmax")(lambda b, x: b.LogSoftmax(x, axis=-1))


@lowers("Select", NUMERIC)
def _select(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    rows = condition.shape + (1,) * (len(x.shape) - len(condition.shape))
    return b.Where(b.reshaped(condition, rows), x, y)


@lowers("Cast", MOVABLE)
def _cast(b: Builder, x: Value, *, DstT: DType, Truncate: bool) -> Value:
    if Truncate:
        raise UnsupportedError("it truncates")
    return b.Cast(x, to=TYPE_NUMBERS[DstT.name])


def _define_reduction(op_type: str, onnx_type: str, allowed: Any) -> None:
    @lowers(op_type, allowed)
    def rule(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
        chosen = sorted({axis % len(x.shape) for axis in axes.ints()}) if x.shape else []
        if not chosen:
            return b.Abs(x) if onnx_type == "ReduceL2" else x
        if x.dtype is not dtypes.bool:
            return getattr(b, onnx_type)(x, chosen, keepdims=keep_dims)
        numbers = b.Cast(x, to=TYPE_NUMBERS["int32"])
        return b.Cast(
            getattr(b, onnx_type)(numbers, chosen, keepdims=keep_dims), to=TYPE_NUMBERS["bool"]
        )


_define_reduction("Sum", "ReduceSum", FLOAT)
_define_reduction("Mean", "ReduceMean", FLOAT)
_define_reduction("EuclideanNorm", "ReduceL2", FLOAT)
_define_reduction("Prod", "ReduceProd", FLOAT)
_define_reduction("Max Any", "ReduceMax", FLOAT | {dtypes.int32})
_define_reduction("Min All", "ReduceMin", FLOAT | {dtypes.int32})


def _define_search(op_type: str) -> None:
    @lowers(op_type, FLOAT | {dtypes.int32})
    def rule(b: Builder, x: Value, axis: Value, *, output_type: DType) -> Value:
        found = getattr(b, op_type)(x, axis=axis.ints()[0], keepdims=0)
        return (
            found
            if output_type is dtypes.int64
            else b.Cast(found, to=TYPE_NUMBERS[output_type.name])
        )


_define_search("ArgMax")
_define_search("ArgMin")


def _flipped(b: Builder, x: Value, flip: bool) -> Value:
    rank = len(x.shape)
    return b.transposed(x, [*range(rank - 2), rank - 1, rank - 2]) if flip else x


@lowers("MatMul")
def _matmul(b: Builder, x: Value, y: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    return b.MatMul(_flipped(b, x, transpose_a), _flipped(b, y, transpose_b))


@lowers("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Value:
    if {x.dtype, y.dtype} != FLOAT:
        raise UnsupportedError("it is lowered only for float32")
    return b.MatMul(_flipped(b, x, adj_x), _flipped(b, y, adj_y))


@lowers("Einsum")
def _einsum(b: Builder, inputs: list[Value], *, equation: str) -> Value:
    terms = zip(equation.partition("->")[0].replace(" ", "").split(","), inputs, strict=True)
    if len({len(x.shape) - len(term) for term, x in terms if "..." in term}) > 1:
        raise UnsupportedError("its ellipses stand for different ranks")
    result = equation.partition("->")[2].replace("...", "").strip()
    if len(set(result)) < len(result):
        raise UnsupportedError("its result repeats a label")
    return b.Einsum(*inputs, equation=equation)
