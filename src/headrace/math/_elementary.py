"""Elementwise functions of real and complex numbers."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import zeros_like
from headrace._engine.ragged.overloads import per_element, per_pair

__all__ = [
    "abs", "acos", "acosh", "angle", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "conj",
    "cos", "cosh", "erf", "erfc", "exp", "expm1", "floor", "imag", "is_finite", "is_inf", "is_nan",
    "lgamma", "log", "log1p", "log_sigmoid", "nextafter", "polyval", "real", "reciprocal",
    "reciprocal_no_nan", "rint", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "softplus",
    "softsign", "sqrt", "square", "tan", "tanh", "xdivy", "xlog1py", "xlogy",
]  # fmt: skip


@per_element
def abs(x: Any, name: str | None = None) -> Any:
    """The absolute value, which is real for complex numbers."""
    if isinstance(x, SparseTensor):
        return x.with_values(abs(x.values, name))
    x = convert_to_tensor(x, name="x")
    if x.dtype.is_complex:
        return raw.ComplexAbs(x, Tout=x.dtype.real_dtype, name=name or "Abs")
    return raw.Abs(x, name=name)


@per_element
def square(x: Any, name: str | None = None) -> Any:
    """`x * x`."""
    if isinstance(x, SparseTensor):
        return x.with_values(square(x.values, name))
    return raw.Square(x, name=name)


@per_element
def sqrt(x: Any, name: str | None = None) -> Any:
    """The square root."""
    if isinstance(x, SparseTensor):
        return x.with_values(sqrt(x.values, name))
    return raw.Sqrt(x, name=name)


@per_element
def rsqrt(x: Any, name: str | None = None) -> Tensor:
    """`1 / sqrt(x)`."""
    return raw.Rsqrt(x, name=name)


@per_element
def reciprocal(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`."""
    return raw.Reciprocal(x, name=name)


@per_element
def sign(x: Any, name: str | None = None) -> Any:
    """-1, 0 or 1 by the sign, or `x / abs(x)` for a complex number."""
    if isinstance(x, SparseTensor):
        return x.with_values(sign(x.values, name))
    return raw.Sign(x, name=name)


@per_element
def exp(x: Any, name: str | None = None) -> Tensor:
    """e to the power `x`."""
    return raw.Exp(x, name=name)


@per_element
def expm1(x: Any, name: str | None = None) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return raw.Expm1(x, name=name)


@per_element
def log(x: Any, name: str | None = None) -> Tensor:
    """The natural logarithm."""
    return raw.Log(x, name=name)


@per_element
def log1p(x: Any, name: str | None = None) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return raw.Log1p(x, name=name)


@per_element
def sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return raw.Sigmoid(x, name=name)


@per_element
def softplus(features: Any, name: str | None = None) -> Tensor:
    """`log(1 + exp(features))`."""
    return raw.Softplus(features, name=name)


@per_element
def softsign(features: Any, name: str | None = None) -> Tensor:
    """`features / (1 + abs(features))`."""
    return raw.Softsign(features, name=name)


@per_element
def erf(x: Any, name: str | None = None) -> Any:
    """The error function."""
    if isinstance(x, SparseTensor):
        return x.with_values(erf(x.values, name))
    return raw.Erf(x, name=name)


@per_element
def erfc(x: Any, name: str | None = None) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
    return raw.Erfc(x, name=name)


@per_element
def lgamma(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the absolute value of the gamma function."""
    return raw.Lgamma(x, name=name)


@per_element
def sin(x: Any, name: str | None = None) -> Tensor:
    """The sine."""
    return raw.Sin(x, name=name)


@per_element
def cos(x: Any, name: str | None = None) -> Tensor:
    """The cosine."""
    return raw.Cos(x, name=name)


@per_element
def tan(x: Any, name: str | None = None) -> Tensor:
    """The tangent."""
    return raw.Tan(x, name=name)


@per_element
def asin(x: Any, name: str | None = None) -> Tensor:
    """The inverse sine."""
    return raw.Asin(x, name=name)


@per_element
def acos(x: Any, name: str | None = None) -> Tensor:
    """The inverse cosine."""
    return raw.Acos(x, name=name)


@per_element
def atan(x: Any, name: str | None = None) -> Tensor:
    """The inverse tangent."""
    return raw.Atan(x, name=name)


@per_pair
def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point `(x, y)`, between -pi and pi."""
    return raw.Atan2(y, x, name=name)


@per_element
def sinh(x: Any, name: str | None = None) -> Tensor:
    """The hyperbolic sine."""
    return raw.Sinh(x, name=name)


@per_element
def cosh(x: Any, name: str | None = None) -> Tensor:
    """The hyperbolic cosine."""
    return raw.Cosh(x, name=name)


@per_element
def tanh(x: Any, name: str | None = None) -> Any:
    """The hyperbolic tangent."""
    if isinstance(x, SparseTensor):
        return x.with_values(tanh(x.values, name))
    return raw.Tanh(x, name=name)


@per_element
def asinh(x: Any, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return raw.Asinh(x, name=name)


@per_element
def acosh(x: Any, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return raw.Acosh(x, name=name)


@per_element
def atanh(x: Any, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return raw.Atanh(x, name=name)


@per_element
def floor(x: Any, name: str | None = None) -> Tensor:
    """The largest whole number that is not above `x`."""
    return raw.Floor(x, name=name)


@per_element
def ceil(x: Any, name: str | None = None) -> Tensor:
    """The smallest whole number that is not below `x`."""
    return raw.Ceil(x, name=name)


@per_element
def rint(x: Any, name: str | None = None) -> Tensor:
    """The nearest whole number to a float. Halves go to the even one."""
    return raw.Rint(x, name=name)


@per_element
def round(x: Any, name: str | None = None) -> Tensor:
    """The nearest whole number. Halves go to the even one."""
    return raw.Round(x, name=name)


@per_element
def is_nan(x: Any, name: str | None = None) -> Tensor:
    """Whether `x` is NaN."""
    return raw.IsNan(x, name=name)


@per_element
def is_inf(x: Any, name: str | None = None) -> Tensor:
    """Whether `x` is infinite."""
    return raw.IsInf(x, name=name)


@per_element
def is_finite(x: Any, name: str | None = None) -> Tensor:
    """Whether `x` is neither infinite nor NaN."""
    return raw.IsFinite(x, name=name)


@per_pair
def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """The next float after `x1` in the direction of `x2`."""
    return raw.NextAfter(x1, x2, name=name)


@per_pair
def xlogy(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * log(y)`, or 0 where `x` is 0."""
    return raw.Xlogy(x, y, name=name)


@per_pair
def xlog1py(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * log1p(y)`, or 0 where `x` is 0."""
    return raw.Xlog1py(x, y, name=name)


@per_pair
def xdivy(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, or 0 where `x` is 0."""
    return raw.Xdivy(x, y, name=name)


@per_element
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`, or 0 where `x` is 0."""
    return raw.DivNoNan(1, convert_to_tensor(x), name=name or "reciprocal_no_nan")


@per_element
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, accurate for very negative `x`."""
    with op_scope(name, "LogSigmoid") as name:
        return raw.Neg(raw.Softplus(raw.Neg(x)), name=name)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """The value of a polynomial, from a list of coefficients with the highest power first."""
    if not isinstance(coeffs, list):
        raise ValueError(f"`coeffs` must be a list, got {type(coeffs).__name__}.")
    with op_scope(name, "polyval"):
        x = convert_to_tensor(x, name="x")
        total = convert_to_tensor(coeffs[0], dtype_hint=x.dtype) if coeffs else zeros_like(x)
        for coefficient in coeffs[1:]:
            total = total * x + coefficient
        return total


@per_element
def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate. Real values pass."""
    x = convert_to_tensor(x, name="x")
    if not x.dtype.is_numeric:
        raise TypeError(f"Expected a numeric tensor, got dtype {x.dtype.name}.")
    return raw.Conj(x, name=name) if x.dtype.is_complex else x


@per_element
def real(input: Any, name: str | None = None) -> Tensor:
    """The real part."""
    x = convert_to_tensor(input, name="input")
    return raw.Real(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else conj(x)


@per_element
def imag(input: Any, name: str | None = None) -> Tensor:
    """The imaginary part, which is 0 for real values."""
    x = convert_to_tensor(input, name="input")
    return raw.Imag(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else zeros_like(x)


@per_element
def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of a complex number: 0 or pi for a real one."""
    x = convert_to_tensor(input, name="input")
    if x.dtype.is_complex:
        return raw.Angle(x, Tout=x.dtype.real_dtype, name=name)
    return raw.SelectV2(x < 0, math.pi, zeros_like(x), name=name or "Angle")
