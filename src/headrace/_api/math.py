"""The parts of `tf.math` that the top level repeats, and the matrix products."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops.complex_numbers import make_complex
from headrace._engine.ragged.overloads import per_pair
from headrace.linalg._products import einsum, matmul, tensordot
from headrace.math._arithmetic import (
    add,
    add_n,
    as_pair,
    divide,
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    pow,
    scalar_mul,
    subtract,
    truediv,
)
from headrace.math._clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from headrace.math._elementary import (
    abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    exp,
    floor,
    round,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
)
from headrace.math._reductions import (
    argmax,
    argmin,
    cumsum,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
)

__all__ = [
    "abs", "acos", "acosh", "add", "add_n", "argmax", "argmin", "asin", "asinh", "atan", "atan2",
    "atanh", "clip_by_global_norm", "clip_by_norm", "clip_by_value", "complex", "cos", "cosh",
    "cumsum", "divide", "einsum", "equal", "exp", "floor", "greater", "greater_equal", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "matmul", "maximum", "minimum",
    "multiply", "negative", "not_equal", "pow", "realdiv", "reduce_all", "reduce_any",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
    "round", "scalar_mul", "sigmoid", "sign", "sin", "sinh", "sqrt", "square", "subtract", "tan",
    "tanh", "tensordot", "truediv", "truncatediv", "truncatemod",
]  # fmt: skip


@per_pair
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Complex numbers from their float32 or float64 parts."""
    real, imag = as_pair(real, imag)
    if real.dtype is not imag.dtype or real.dtype not in (dtypes.float32, dtypes.float64):
        got = f"{real.dtype.name} and {imag.dtype.name}"
        raise TypeError(f"`real` and `imag` must be both float32 or both float64, got {got}.")
    return make_complex(real, imag, name)


@per_pair
def realdiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y` for floats."""
    return raw.RealDiv(x, y, name=name)


@per_pair
def truncatediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, rounded towards zero."""
    return raw.TruncateDiv(x, y, name=name)


@per_pair
def truncatemod(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The remainder of a division that rounds towards zero. It has the sign of `x`."""
    return raw.TruncateMod(x, y, name=name)
