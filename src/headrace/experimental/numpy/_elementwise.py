"""Functions of each element, which broadcast and promote their operands."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._types import asarray, floats, promoted

_ANY: dict[str, Callable[..., Any]] = {
    "abs absolute": lambda x: x if x.dtype.is_unsigned or x.dtype is tf.bool else tf.abs(x),
    "add": lambda x1, x2: x1 | x2 if x1.dtype is tf.bool else tf.add(x1, x2),
    "bitwise_and": lambda x1, x2: x1 & x2,
    "bitwise_not": lambda x: ~x,
    "bitwise_or": lambda x1, x2: x1 | x2,
    "bitwise_xor": lambda x1, x2: x1 ^ x2,
    "conj conjugate": lambda x: tf.math.conj(x),
    "divmod": lambda x1, x2: (x1 // x2, x1 % x2),
    "equal": lambda x1, x2: tf.equal(x1, x2),
    "floor_divide": lambda x1, x2: x1 // x2,
    "gcd": lambda x1, x2: _gcd(x1, x2),
    "greater": lambda x1, x2: _number(x1) > _number(x2),
    "greater_equal": lambda x1, x2: _number(x1) >= _number(x2),
    "imag": lambda val: tf.math.imag(val),
    "iscomplex": lambda x: tf.not_equal(tf.math.imag(x), 0),
    "isreal": lambda x: tf.equal(tf.math.imag(x), 0),
    "lcm": lambda x1, x2: tf.abs(x1 // tf.maximum(_gcd(x1, x2), 1) * x2),
    "less": lambda x1, x2: _number(x1) < _number(x2),
    "less_equal": lambda x1, x2: _number(x1) <= _number(x2),
    "logical_and": lambda x1, x2: asarray(x1, bool) & asarray(x2, bool),
    "logical_not": lambda x: ~asarray(x, bool),
    "logical_or": lambda x1, x2: asarray(x1, bool) | asarray(x2, bool),
    "logical_xor": lambda x1, x2: asarray(x1, bool) ^ asarray(x2, bool),
    "maximum": lambda x1, x2: x1 | x2 if x1.dtype is tf.bool else tf.maximum(x1, x2),
    "minimum": lambda x1, x2: x1 & x2 if x1.dtype is tf.bool else tf.minimum(x1, x2),
    "mod remainder": lambda x1, x2: x1 % x2,
    "multiply": lambda x1, x2: x1 & x2 if x1.dtype is tf.bool else tf.multiply(x1, x2),
    "negative": lambda x: -x,
    "not_equal": lambda x1, x2: tf.not_equal(x1, x2),
    "positive": lambda x: x,
    "power": lambda x1, x2: x1**x2,
    "real": lambda val: tf.math.real(val),
    "reciprocal": lambda x: tf.math.reciprocal(x),
    "sign": lambda x: tf.sign(x),
    "square": lambda x: tf.square(x),
    "subtract": lambda x1, x2: x1 - x2,
}
_FLOAT: dict[str, Callable[..., Any]] = {
    "arctan2": lambda x1, x2: tf.atan2(x1, x2),
    "cbrt": lambda x: tf.sign(x) * tf.abs(x) ** (1 / 3),
    "deg2rad": lambda x: x * (math.pi / 180),
    "divide true_divide": lambda x1, x2: x1 / x2,
    "exp2": lambda x: 2**x,
    "fabs": lambda x: tf.abs(x),
    "fix": lambda x: tf.where(x < 0, tf.math.ceil(x), tf.floor(x)),
    "float_power": lambda x1, x2: x1**x2,
    "heaviside": lambda x1, x2: tf.where(tf.equal(x1, 0), x2, tf.maximum(tf.sign(x1), 0)),
    "hypot": lambda x1, x2: _hypot(tf.abs(x1), tf.abs(x2)),
    "isneginf": lambda x: tf.equal(x, -math.inf),
    "isposinf": lambda x: tf.equal(x, math.inf),
    "log10": lambda x: tf.math.log(x) / math.log(10),
    "log2": lambda x: tf.math.log(x) / math.log(2),
    "logaddexp": lambda x1, x2: _log_of_sum(x1, x2),
    "logaddexp2": lambda x1, x2: _log_of_sum(x1 * math.log(2), x2 * math.log(2)) / math.log(2),
    "nextafter": lambda x1, x2: tf.math.nextafter(x1, x2),
    "rad2deg": lambda x: x * (180 / math.pi),
    "signbit": lambda x: tf.bitcast(x, f"int{8 * x.dtype.size}") < 0,
    "sinc": lambda x: _sinc(x * math.pi),
}
_SAME_IN_MATH = """arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh exp expm1 floor
isfinite isinf isnan log log1p sin sinh sqrt tan tanh"""

__all__ = ["allclose", "angle", "around", "array_equal", "clip", "isclose", "polyval", "round"]


def _number(x: Tensor) -> Tensor:
    return tf.cast(x, tf.int32) if x.dtype is tf.bool else x


def _gcd(a: Tensor, b: Tensor) -> Tensor:
    def step(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return tf.where(b > 0, b, a), a % tf.maximum(b, 1)

    start = tf.abs(a + 0 * b), tf.abs(b + 0 * a)
    return tf.while_loop(lambda a, b: tf.reduce_any(b > 0), step, start)[0]


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    # Scaling by the longer side keeps the squares from overflowing.
    longer = tf.stop_gradient(tf.maximum(a, b))
    scale = tf.where(tf.math.is_finite(longer) & (longer > 0), longer, 1)
    return scale * tf.sqrt(tf.square(a / scale) + tf.square(b / scale))


def _log_of_sum(a: Tensor, b: Tensor) -> Tensor:
    return tf.reduce_logsumexp([a + tf.zeros_like(b), b + tf.zeros_like(a)], 0)


def _sinc(x: Tensor) -> Tensor:
    safe = tf.where(tf.equal(x, 0), 1, x)
    return tf.where(tf.equal(x, 0), 1, tf.sin(safe) / safe)


def _define(names: str, rule: Callable[..., Any], convert: Callable[..., list[Tensor]]) -> None:
    signature = inspect.signature(rule)

    def function(*args: Any, **named: Any) -> Any:
        return rule(*convert(*signature.bind(*args, **named).args))

    function.__name__ = function.__qualname__ = name = names.split()[0]
    function.__doc__ = f"NumPy's `{name}`, for each element."
    function.__signature__ = signature  # type: ignore[attr-defined]
    globals().update(dict.fromkeys(names.split(), function))
    __all__.extend(names.split())


def _from_math(name: str) -> Callable[..., Any]:
    name = name.replace("arc", "a").replace("is", "is_")
    return lambda x: getattr(tf.math, name)(x)


for _names, _rule in _ANY.items():
    _define(_names, _rule, promoted)
for _names, _rule in (_FLOAT | {n: _from_math(n) for n in _SAME_IN_MATH.split()}).items():
    _define(_names, _rule, floats)


def angle(z: Any, deg: bool = False) -> Tensor:
    """The argument of a complex number, in radians or degrees."""
    return tf.math.angle(*floats(z)) * (180 / math.pi if deg else 1)


def around(a: Any, decimals: int = 0) -> Tensor:
    """Round to a number of decimals, with halves going to the even neighbour."""
    a = asarray(a)
    if not a.dtype.is_floating and decimals >= 0:
        return a
    wide, scale = asarray(a, float), 10.0 ** math.fabs(decimals)
    rounded = tf.round(wide * scale) / scale if decimals > 0 else tf.round(wide / scale) * scale
    return asarray(rounded, a.dtype)


round = around


def clip(a: Any, a_min: Any, a_max: Any) -> Tensor:
    """Limit values to a range. Either bound may be None."""
    if a_min is None and a_max is None:
        raise ValueError("clip needs a_min or a_max.")
    a = a if a_min is None else tf.maximum(*promoted(a, a_min))
    return a if a_max is None else tf.minimum(*promoted(a, a_max))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether each pair differs by at most `atol + rtol * |b|`."""
    a, b = floats(a, b)
    near = (tf.abs(a - b) <= atol + rtol * tf.abs(b)) & tf.math.is_finite(tf.abs(b))
    return near | tf.equal(a, b) | (tf.not_equal(a, a) & tf.not_equal(b, b) & equal_nan)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return tf.reduce_all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any) -> Tensor:
    """Whether shapes and elements are the same."""
    a1, a2 = promoted(a1, a2)
    same = [
        tf.reduce_all(tf.raw_ops.Equal(x=x, y=y, incompatible_shape_error=False))
        for x, y in [(tf.rank(a1), tf.rank(a2)), (tf.shape(a1), tf.shape(a2)), (a1, a2)]
    ]
    return tf.reduce_all(same)


def polyval(p: Any, x: Any) -> Tensor:
    """The polynomial with the coefficients `p`, highest power first, at `x`."""
    p, x = promoted(p, x)
    return tf.math.polyval(tf.unstack(p), x) + tf.zeros_like(x)
