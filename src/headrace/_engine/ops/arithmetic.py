"""Elementwise arithmetic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import INDICES, INEXACT, NUMBERS, REALS, SIGNED, string
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._numeric import in_float32, masked, truncated_quotient, widened
from headrace._engine.ops._rules import (
    Gradients,
    batch_elementwise,
    broadcast_gradients,
    broadcast_shape,
    conjugate,
    unbroadcast,
)


def define_elementwise(
    op_type: str, signature: str, kernel: Callable[..., Any], **attrs: Any
) -> OpDef:
    """Define an op that broadcasts its inputs and works per element. Only its gradient is left."""
    op = define_op(op_type, signature, **attrs)
    op.shape(broadcast_shape)
    op.kernel(kernel)
    batch_elementwise(op)
    return op


UNARY, BINARY = "x: T -> y: T", "x: T, y: T -> z: T"

add_v1 = define_elementwise("Add", BINARY, np.add, T=NUMBERS | {string})
add = define_elementwise("AddV2", BINARY, np.add, T=NUMBERS)
sub = define_elementwise("Sub", BINARY, np.subtract, T=NUMBERS)
mul = define_elementwise("Mul", BINARY, np.multiply, T=NUMBERS)
real_div = define_elementwise("RealDiv", BINARY, np.true_divide, T=INEXACT)
neg = define_elementwise("Neg", UNARY, np.negative, T=INEXACT | SIGNED)
neg.gradient(lambda call, upstream: (-upstream,))


@add.gradient
@add_v1.gradient
def _add_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return broadcast_gradients(call, lambda: upstream, lambda: upstream)


@sub.gradient
def _sub_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return broadcast_gradients(call, lambda: upstream, lambda: -upstream)


@mul.gradient
def _mul_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = map(conjugate, call.inputs)
    return broadcast_gradients(call, lambda: upstream * y, lambda: x * upstream)


def _division(of_integers: Callable[..., Any], of_floats: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if x.dtype.kind not in "iu":
            return of_floats(x, y)
        if x.size and not y.all():
            raise ValueError("Integer division by zero.")
        return of_integers(x, y)

    return kernel


div = define_elementwise("Div", BINARY, _division(truncated_quotient, np.true_divide), T=NUMBERS)
div_no_nan = define_elementwise(
    "DivNoNan", BINARY, lambda x, y: np.where(y == 0, y.dtype.type(0), x / y), T=INEXACT
)
mul_no_nan = define_elementwise(
    "MulNoNan", BINARY, lambda x, y: np.where(y == 0, y.dtype.type(0), x * y), T=INEXACT
)
define_elementwise(
    "FloorDiv", BINARY, _division(np.floor_divide, lambda x, y: np.floor(x / y)), T=REALS
).no_gradient()
define_elementwise(
    "TruncateDiv", BINARY, _division(truncated_quotient, lambda x, y: np.trunc(x / y)), T=REALS
).no_gradient()


@real_div.gradient
@div.gradient
@div_no_nan.gradient
def _divide_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = map(conjugate, call.inputs)
    divide = call.definition
    return broadcast_gradients(
        call, lambda: divide(upstream, y), lambda: upstream * divide(divide(-x, y), y)
    )


@mul_no_nan.gradient
def _mul_no_nan_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = map(conjugate, call.inputs)
    return broadcast_gradients(
        call, lambda: mul_no_nan(upstream, y), lambda: mul_no_nan(x, upstream)
    )


def _define_remainder(op_type: str, kernel: np.ufunc, quotient: str) -> None:
    op = define_elementwise(op_type, BINARY, _division(kernel, kernel), T=REALS)
    op.gradient(
        lambda call, upstream: broadcast_gradients(
            call, lambda: upstream, lambda: upstream * -getattr(raw, quotient)(*call.inputs)
        )
    )


_define_remainder("FloorMod", np.mod, "FloorDiv")
_define_remainder("Mod", np.fmod, "TruncateDiv")
_define_remainder("TruncateMod", np.fmod, "TruncateDiv")

power = define_elementwise("Pow", BINARY, in_float32(np.power), T=NUMBERS)


@power.gradient
def _power_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = map(conjugate, call.inputs)

    def of_exponent() -> Tensor:
        # Where the base has no logarithm, the exponent gets no gradient.
        has_log = raw.NotEqual(x, 0) if x.dtype.is_complex else x > 0
        return upstream * conjugate(call.outputs[0]) * raw.Log(raw.SelectV2(has_log, x, 1))

    def of_base() -> Tensor:
        known = static_value(y)
        if known is not None and known.all():
            return upstream * y * power(x, y - 1)
        # x ** 0 is constant, also at 0, where the formula would give 0 * inf.
        return upstream * y * power(raw.SelectV2(raw.Equal(x, 0) & raw.Equal(y, 0), 1, x), y - 1)

    return broadcast_gradients(call, of_base, of_exponent)


def _define_extremum(op_type: str, kernel: np.ufunc, first_wins: Callable[..., Any]) -> None:
    @define_elementwise(op_type, BINARY, kernel, T=REALS).gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        mask = first_wins(*call.inputs)
        return broadcast_gradients(
            call, lambda: masked(mask, upstream), lambda: raw.SelectV2(mask, 0, upstream)
        )


_define_extremum("Maximum", np.maximum, operator.ge)
_define_extremum("Minimum", np.minimum, operator.le)

clip_by_value = define_elementwise(
    "ClipByValue",
    "t: T, clip_value_min: T, clip_value_max: T -> output: T",
    lambda x, low, high: np.maximum(np.minimum(x, high), low),
    T=REALS,
)


@clip_by_value.gradient
def _clip_by_value_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, low, high = call.inputs
    masks = ~((x < low) | (x > high)), x < low, x > high
    return [
        unbroadcast(masked(mask, upstream), each) if needed else None
        for mask, each, needed in zip(masks, call.inputs, call.needed, strict=True)
    ]


def _squared_difference_kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    difference = x - y
    return difference * (difference.conj() if x.dtype.kind == "c" else difference)


squared_difference = define_elementwise(
    "SquaredDifference", BINARY, _squared_difference_kernel, T=INEXACT | INDICES
)


@squared_difference.gradient
def _squared_difference_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = call.inputs
    doubled = upstream + raw.Conj(upstream) if x.dtype.is_complex else upstream * 2
    gradient = doubled * (x - y)
    return broadcast_gradients(call, lambda: gradient, lambda: -gradient)


add_n = define_op("AddN", "inputs: N * T -> sum: T")
accumulate_n = define_op("AccumulateNV2", "inputs: N * T -> sum: T", shape=Attr("shape"))
for _op in (add_n, accumulate_n):
    _op.raw_gradient(slices=True)(lambda call, upstream: [upstream] * len(call.inputs))
    _op.batching(lambda inputs: add_n([each.stacked for each in inputs]))


@add_n.shape
@accumulate_n.shape
def _add_n_shape(inputs: list[Tensor]) -> TensorShape | Contents:
    return inputs[0].contents or functools.reduce(TensorShape.merge_with, [x.shape for x in inputs])


@add_n.kernel
@accumulate_n.kernel
def _add_n_kernel(inputs: list[np.ndarray]) -> np.ndarray:
    if any(x.shape != inputs[0].shape for x in inputs):
        raise ValueError("all inputs must have the same shape.")
    if inputs[0].dtype.kind == "O" and not inputs[0].ndim:  # Tensor lists add themselves.
        return box(functools.reduce(operator.add, [x.item() for x in inputs]))
    return functools.reduce(operator.add, map(widened, inputs))
