"""Elementwise powers, logarithms, trigonometry and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, INEXACT, NUMBERS, SIGNED
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import in_float32, masked
from headrace._engine.ops._rules import Gradients, broadcast_gradients, conjugate, zeros_like
from headrace._engine.ops.arithmetic import BINARY, UNARY, define_elementwise

Derivative = Callable[[Tensor, Tensor, Tensor], Tensor]  # From upstream, input and output.


def define_function(
    op_type: str, kernel: Callable[..., Any], derivative: Derivative, types: Any = INEXACT
) -> OpDef:
    """Define a function of one variable. `derivative` gets a conjugated input and output."""
    op = define_elementwise(op_type, UNARY, kernel, T=types)

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        return (derivative(upstream, conjugate(call.inputs[0]), conjugate(call.outputs[0])),)

    return op


def _define_with_gradient_op(
    op_type: str,
    kernel: Callable[..., Any],
    backward: Callable[[Any, Any], Any],
    curvature: Callable[[Tensor], Any],
    conjugates: bool = True,
) -> None:
    """Define a function whose slope follows from its output, and the op that applies that slope.

    `curvature` is the derivative of the slope by the output. Some of these ops conjugate a
    complex output themselves, and some leave that to their caller.
    """
    op = define_elementwise(op_type, UNARY, kernel, T=INEXACT)
    gradient_op = define_elementwise(
        f"{op_type}Grad",
        "y: T, dy: T -> z: T",
        in_float32(
            lambda y, dy: backward(y.conj() if conjugates and y.dtype.kind == "c" else y, dy)
        ),
        T=INEXACT,
    )

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        y = call.outputs[0]
        return (gradient_op(y if conjugates else conjugate(y), upstream),)

    @gradient_op.gradient
    def second_gradient(call: OpCall, upstream: Tensor) -> Gradients:
        y, dy = call.inputs
        scale = (conjugate(upstream), dy) if conjugates else (upstream, conjugate(dy))
        return broadcast_gradients(
            call,
            lambda: scale[0] * scale[1] * curvature(conjugate(y)),
            lambda: gradient_op(conjugate(y), upstream),
        )


_define_with_gradient_op(
    "Tanh", np.tanh, lambda y, dy: dy * (1 - y * y), lambda y: -2 * y, conjugates=False
)
_define_with_gradient_op(
    "Sigmoid",
    in_float32(lambda x: 1 / (1 + np.exp(-x))),
    lambda y, dy: dy * y * (1 - y),
    lambda y: 1 - 2 * y,
    conjugates=False,
)
_define_with_gradient_op("Sqrt", np.sqrt, lambda y, dy: 0.5 * dy / y, lambda y: -0.5 / (y * y))
_define_with_gradient_op(
    "Rsqrt",
    in_float32(lambda x: 1 / np.sqrt(x)),
    lambda y, dy: -0.5 * dy * y * y * y,
    lambda y: -1.5 * y * y,
)
for _name in ("Reciprocal", "Inv"):
    _define_with_gradient_op(_name, lambda x: 1 / x, lambda y, dy: -dy * y * y, lambda y: -2 * y)

define_function("Square", np.square, lambda g, x, y: g * (x * 2), NUMBERS)
# Not for unsigned types, where `abs(a - b)` would hide that the difference has wrapped around.
define_function("Abs", np.abs, lambda g, x, y: g * raw.Sign(x), FLOATS | SIGNED)
define_function("Sign", np.sign, lambda g, x, y: zeros_like(x), NUMBERS)
define_function("Exp", np.exp, lambda g, x, y: g * y)
define_function("Expm1", np.expm1, lambda g, x, y: g * raw.Exp(x))
define_function("Log", np.log, lambda g, x, y: g / x)
define_function("Log1p", np.log1p, lambda g, x, y: g / (1 + x))
define_function("Sin", np.sin, lambda g, x, y: g * raw.Cos(x))
define_function("Cos", np.cos, lambda g, x, y: -g * raw.Sin(x))
define_function("Tan", np.tan, lambda g, x, y: g * (1 + y * y))
define_function("Asin", np.arcsin, lambda g, x, y: g * raw.Rsqrt(1 - x * x))
define_function("Acos", np.arccos, lambda g, x, y: -g * raw.Rsqrt(1 - x * x))
define_function("Atan", np.arctan, lambda g, x, y: g / (1 + x * x))
define_function("Sinh", np.sinh, lambda g, x, y: g * raw.Cosh(x))
define_function("Cosh", np.cosh, lambda g, x, y: g * raw.Sinh(x))
define_function("Asinh", np.arcsinh, lambda g, x, y: g / raw.Cosh(y))
define_function("Acosh", np.arccosh, lambda g, x, y: g / raw.Sinh(y))
define_function("Atanh", np.arctanh, lambda g, x, y: g / (1 - x * x))


def _per_element(function: Callable[[float], float]) -> Callable[[np.ndarray], np.ndarray]:
    """A kernel from the standard library, for what NumPy lacks and should not need SciPy."""
    return lambda x: np.fromiter(
        map(function, x.astype(np.float64).ravel().data), np.float64, x.size
    ).reshape(x.shape)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # At a pole, or too large.
        return math.inf


def _erf_slope(x: Tensor) -> Tensor:
    return raw.Exp(-raw.Square(x)) * (2 / math.sqrt(math.pi))


define_function("Erf", _per_element(math.erf), lambda g, x, y: g * _erf_slope(x), FLOATS)
define_function("Erfc", _per_element(math.erfc), lambda g, x, y: -g * _erf_slope(x), FLOATS)
define_function("Lgamma", _per_element(_log_gamma), lambda g, x, y: g * raw.Digamma(x), FLOATS)

for _name, _kernel in {"Floor": np.floor, "Ceil": np.ceil, "Rint": np.rint}.items():
    define_elementwise(_name, UNARY, _kernel, T=FLOATS).no_gradient()
define_elementwise(
    "Round", UNARY, lambda x: x if x.dtype.kind in "iu" else np.rint(x), T=NUMBERS
).no_gradient()

atan2 = define_elementwise("Atan2", "y: T, x: T -> z: T", np.arctan2, T=FLOATS)


@atan2.gradient
def _atan2_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    y, x = call.inputs
    scale = upstream / (x * x + y * y)
    return broadcast_gradients(call, lambda: x * scale, lambda: -y * scale)


def _define_scaled(op_type: str, kernel: Callable[..., Any], *slopes: Callable[..., Any]) -> None:
    """Define `x * f(y)`, which is zero wherever `x` is, from its derivatives by `x` and `y`."""
    zeroed = in_float32(lambda x, y: np.where(x == 0, 0, kernel(x, y)))
    op = define_elementwise(op_type, BINARY, zeroed, T=INEXACT)

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        x, y = map(conjugate, call.inputs)
        return broadcast_gradients(
            call,
            lambda: upstream * slopes[0](x, y),
            lambda: upstream * slopes[1](x, y),
        )


_define_scaled(
    "Xlogy", lambda x, y: x * np.log(y), lambda x, y: raw.Log(y), lambda x, y: raw.Xdivy(x, y)
)
_define_scaled(
    "Xlog1py",
    lambda x, y: x * np.log1p(y),
    lambda x, y: raw.Log1p(y),
    lambda x, y: raw.Xdivy(x, y + 1),
)
_define_scaled(
    "Xdivy",
    np.true_divide,
    lambda x, y: masked(raw.NotEqual(x, 0), 1 / y),
    lambda x, y: raw.Xdivy(-x, y * y),
)

next_after = define_elementwise(
    "NextAfter", "x1: T, x2: T -> output: T", np.nextafter, T=Attr("type", dtypes.float32, FLOATS)
)
next_after.gradient(
    lambda call, upstream: broadcast_gradients(call, lambda: upstream, lambda: zeros_like(upstream))
)
