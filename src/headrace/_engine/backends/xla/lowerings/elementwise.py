"""Arithmetic, elementary functions, activations, comparisons and casts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, is_known, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    is_integer,
    lower_all,
    lower_as_kernels,
    quotient,
    widened,
)
from headrace._engine.backends.xla.lowerings._linear import followed
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.ops.activations import SELU_SCALE, SELU_SCALE_ALPHA

lower_as_kernels("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad Real Imag")
lower_as_kernels("SquaredDifference BiasAdd BiasAddV1")

lowers("Add", "AddV2")(lambda x, y: followed(jnp.add(x, y), np.add, x, y))
lowers("Sub")(lambda x, y: followed(jnp.subtract(x, y), np.subtract, x, y))


@lowers("Mul")
def _multiply(x: Value, y: Value) -> Value:
    product = jnp.multiply(x, y)
    factor, other = (x, y) if is_known(x) else (y, x)
    if is_known(factor):
        return followed(product, lambda value: value * factor, other)
    return product


def _shift(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, y: function(x, jnp.clip(y, 0, x.dtype.itemsize * 8 - 1))


def _unless_zero(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, y: jnp.where(x == 0, 0, x * function(y))


lower_all(
    {
        "Neg": jnp.negative,
        "RealDiv Div": quotient,
        "DivNoNan": lambda x, y: jnp.where(y == 0, 0, x / y),
        "MulNoNan": lambda x, y: jnp.where(y == 0, 0, x * y),
        "FloorDiv": lambda x, y: x // y if is_integer(x) else jnp.floor(x / y),
        "TruncateDiv": lambda x, y: quotient(x, y) if is_integer(x) else jnp.trunc(x / y),
        "FloorMod": jnp.mod,
        "Mod TruncateMod": jnp.fmod,
        "Maximum": jnp.maximum,
        "Minimum": jnp.minimum,
        "ClipByValue": lambda x, low, high: jnp.maximum(jnp.minimum(x, high), low),
        "Square": jnp.square,
        "Abs ComplexAbs": jnp.abs,
        "Sign": jnp.sign,
        "Floor": jnp.floor,
        "Ceil": jnp.ceil,
        "Rint Round": jnp.round,
        "NextAfter": jnp.nextafter,
        "Less": jnp.less,
        "LessEqual": jnp.less_equal,
        "Greater": jnp.greater,
        "GreaterEqual": jnp.greater_equal,
        "IsNan": jnp.isnan,
        "IsInf": jnp.isinf,
        "IsFinite": jnp.isfinite,
        "LogicalAnd BitwiseAnd": operator.and_,
        "LogicalOr BitwiseOr": operator.or_,
        "LogicalNot Invert": operator.invert,
        "BitwiseXor": operator.xor,
        "LeftShift": _shift(jnp.left_shift),
        "RightShift": _shift(jnp.right_shift),
        "PopulationCount": lambda x: lax.population_count(x.astype(f"u{x.dtype.itemsize}")),
        "Complex": lambda real, imag: lax.complex(*jnp.broadcast_arrays(real, imag)),
        "Conj": jnp.conj,
        "Angle": jnp.angle,
        "SelectV2": jnp.where,
        "Relu": lambda x: jnp.maximum(x, 0),
        "Relu6": lambda x: jnp.clip(x, 0, 6),
        "ReluGrad": lambda dy, y: dy * (y > 0),
        "Relu6Grad": lambda dy, y: dy * ((y > 0) & (y < 6)),
    }
)
lower_all(
    {
        "Tanh": jnp.tanh,
        "Sigmoid": lax.logistic,
        "Sqrt": jnp.sqrt,
        "Rsqrt": lax.rsqrt,
        "Reciprocal Inv": lambda x: 1 / x,
        "Exp": jnp.exp,
        "Expm1": jnp.expm1,
        "Log": jnp.log,
        "Log1p": jnp.log1p,
        "Sin": jnp.sin,
        "Cos": jnp.cos,
        "Tan": jnp.tan,
        "Asin": jnp.arcsin,
        "Acos": jnp.arccos,
        "Atan": jnp.arctan,
        "Atan2": jnp.arctan2,
        "Sinh": jnp.sinh,
        "Cosh": jnp.cosh,
        "Asinh": jnp.arcsinh,
        "Acosh": jnp.arccosh,
        "Atanh": jnp.arctanh,
        "Xlogy": _unless_zero(jnp.log),
        "Xlog1py": _unless_zero(jnp.log1p),
        "Xdivy": lambda x, y: jnp.where(x == 0, 0, x / y),
        "Elu": lambda x: jnp.where(x < 0, jnp.expm1(x), x),
        "EluGrad": lambda dy, y: dy * jnp.where(y < 0, y + 1, 1),
        "Selu": lambda x: jnp.where(x < 0, SELU_SCALE_ALPHA * jnp.expm1(x), SELU_SCALE * x),
        "SeluGrad": lambda dy, y: dy * jnp.where(y < 0, y + SELU_SCALE_ALPHA, SELU_SCALE),
        "Softplus": lambda x: jnp.logaddexp(x, 0),
        "SoftplusGrad": lambda dy, x: dy * lax.logistic(x),
        "Softsign": lambda x: x / (1 + abs(x)),
        "SoftsignGrad": lambda dy, x: dy / jnp.square(1 + abs(x)),
    },
    wide=True,
)
lowers("LeakyRelu")(lambda x, *, alpha: jnp.where(x > 0, x, jnp.multiply(x, alpha)))
lowers("LeakyReluGrad")(lambda dy, x, *, alpha: jnp.where(x > 0, dy, jnp.multiply(dy, alpha)))
lowers("ApproximateEqual")(lambda x, y, *, tolerance: jnp.abs(x - y) < tolerance)
lowers("AddN", "AccumulateNV2")(lambda terms: functools.reduce(jnp.add, map(widened, terms)))


@lowers("Pow")
def _power(x: Value, y: Value) -> Value:
    if is_known(y) and not y.ndim and y in (2, 3):
        return lax.integer_pow(widened(x), int(y.real))
    return jnp.power(widened(x), widened(y))


def _lower_equality(op_type: str, compare: Callable[..., Value], if_incompatible: bool) -> None:
    @lowers(op_type)
    def rule(x: Value, y: Value, *, incompatible_shape_error: bool) -> Value:
        pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
        if incompatible_shape_error or all(a == b or 1 in (a, b) for a, b in pairs):
            return compare(x, y)
        return np.array(if_incompatible)


_lower_equality("Equal", jnp.equal, False)
_lower_equality("NotEqual", jnp.not_equal, True)


@lowers("Select")
def _select_rows(condition: Value, x: Value, y: Value) -> Value:
    return jnp.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@lowers("Cast")
def _cast(x: Value, *, SrcT: DType, DstT: DType, Truncate: bool) -> Value:
    if DstT.numpy.kind == "O":
        raise NotImplementedError(f"XLA has no {DstT.name} values.")
    if SrcT.is_complex and not DstT.is_complex:
        x = x.real
    if Truncate and DstT.is_floating and jnp.issubdtype(x.dtype, jnp.floating):
        dropped = max(int(jnp.finfo(x.dtype).nmant - jnp.finfo(DstT.numpy).nmant), 0)
        bits = lax.bitcast_convert_type(x, f"u{x.dtype.itemsize}") >> dropped << dropped
        x = jnp.where(jnp.isnan(x), x, lax.bitcast_convert_type(bits, x.dtype))
    if DstT in dtypes.INDICES and jnp.issubdtype(x.dtype, jnp.floating):
        # XLA saturates. What does not fit gives the least integer, as it does on a CPU.
        fits = abs(widened(x)) < -float(DstT.min)
        return jnp.where(fits, x.astype(DstT.numpy), DstT.min)
    return followed(x.astype(DstT.numpy), np.positive, x)


@lowers("Bitcast")
def _bitcast(x: Value, *, T: DType, type: DType) -> Value:
    if T.size < type.size:
        return x.reshape(-1).view(type.numpy).reshape(x.shape[:-1])
    extra = (T.size // type.size,) * (T.size > type.size)
    return x.reshape(-1).view(type.numpy).reshape(x.shape + extra)
