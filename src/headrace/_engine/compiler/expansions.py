"""Ops as primitives. Whatever has an expansion here runs natively, alone or fused with others."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from headrace._engine.compiler.primitives import Value, compute, constant, counting, where
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import Rule

_F = TypeVar("_F", bound=Callable[..., Any])

FLOATS = frozenset({dtypes.float32, dtypes.float64})
INTEGERS = frozenset({dtypes.int32, dtypes.int64})
NUMBERS = FLOATS | INTEGERS
TYPES = NUMBERS | {dtypes.bool}


class Expansion(NamedTuple):
    """A function from an op's flat inputs, as Values, to its outputs."""

    rule: Rule
    types: Collection[DType]  # What every input may be.
    by_value: tuple[int, ...]  # The inputs that must be known: sizes and axes, of any dtype.

    def takes(self, inputs: Sequence[Any]) -> bool:
        """Whether it handles the dtypes of these inputs."""
        return all(x.dtype in self.types or i in self.by_value for i, x in enumerate(inputs))


EXPANSIONS: dict[str, Expansion] = {}


def expands(
    op_types: str, types: Collection[DType] = FLOATS, by_value: tuple[int, ...] = ()
) -> Callable[[_F], _F]:
    """Register the expansion of some ops, whose names are separated by spaces."""

    def register(rule: _F) -> _F:
        EXPANSIONS.update(dict.fromkeys(op_types.split(), Expansion(Rule(rule), types, by_value)))
        return rule

    return register


def require(condition: bool) -> None:
    """Leave the op to its NumPy kernel, which handles the case or words the error."""
    if not condition:
        raise ValueError("the op has no expansion for these inputs.")


def _primitive(name: str) -> Callable[..., Value]:
    return functools.partial(compute, name)


minimum, maximum = _primitive("minimum"), _primitive("maximum")
exp, expm1, log, log1p = map(_primitive, ["exp", "expm1", "log", "log1p"])
sqrt, floor, sigmoid = map(_primitive, ["sqrt", "floor", "sigmoid"])

for _name in (
    "Sqrt",
    "Exp",
    "Expm1",
    "Log",
    "Log1p",
    "Tanh",
    "Sigmoid",
    "Erf",
    "Erfc",
    "Sin",
    "Cos",
):
    expands(_name)(_primitive(_name.lower()))

expands("Add AddV2", NUMBERS)(operator.add)
expands("Sub", NUMBERS)(operator.sub)
expands("Mul", NUMBERS)(operator.mul)
expands("Div", NUMBERS)(operator.truediv)  # Integers are rounded towards zero.
expands("Neg", NUMBERS)(operator.neg)
expands("Abs", NUMBERS)(abs)
expands("Minimum", NUMBERS)(minimum)
expands("Maximum", NUMBERS)(maximum)
expands("ClipByValue", NUMBERS)(lambda x, low, high: maximum(minimum(x, high), low))
expands("Square", NUMBERS)(lambda x: x * x)
expands("Sign", NUMBERS)(lambda x: where(x > 0, 1, where(x < 0, -1, abs(x))))
expands("Mod TruncateMod", NUMBERS)(_primitive("remainder"))
expands("FloorMod", NUMBERS)(_primitive("floor_mod"))
expands("DivNoNan")(lambda x, y: where(y.equals(0), 0, x / y))
expands("MulNoNan")(lambda x, y: where(y.equals(0), 0, x * y))
expands("Xdivy")(lambda x, y: where(x.equals(0), 0, x / y))
expands("Xlogy")(lambda x, y: where(x.equals(0), 0, x * log(y)))
expands("Xlog1py")(lambda x, y: where(x.equals(0), 0, x * log1p(y)))
expands("Reciprocal Inv")(lambda x: 1 / x)
expands("Rsqrt")(lambda x: 1 / sqrt(x))
expands("Floor")(floor)
expands("Ceil")(lambda x: -floor(-x))
expands("Rint Round")(_primitive("rint"))

expands("TanhGrad")(lambda y, dy: dy * (1 - y * y))
expands("SigmoidGrad")(lambda y, dy: dy * y * (1 - y))
expands("SqrtGrad")(lambda y, dy: 0.5 * dy / y)
expands("RsqrtGrad")(lambda y, dy: -0.5 * dy * y * y * y)
expands("ReciprocalGrad InvGrad")(lambda y, dy: -dy * y * y)

expands("Equal", TYPES)(Value.equals)
expands("NotEqual", TYPES)(Value.differs)
expands("Less", NUMBERS)(operator.lt)
expands("LessEqual", NUMBERS)(operator.le)
expands("Greater", NUMBERS)(operator.gt)
expands("GreaterEqual", NUMBERS)(operator.ge)
expands("IsNan")(lambda x: x.differs(x))
expands("IsInf")(lambda x: abs(x).equals(math.inf))
expands("IsFinite")(lambda x: abs(x) < math.inf)
expands("LogicalAnd BitwiseAnd", TYPES - FLOATS)(operator.and_)
expands("LogicalOr BitwiseOr", TYPES - FLOATS)(operator.or_)
expands("BitwiseXor", INTEGERS)(operator.xor)
expands("LogicalNot", {dtypes.bool})(lambda x: x ^ True)
expands("Invert", INTEGERS)(lambda x: x ^ -1)
expands("SelectV2", TYPES)(where)

expands("ZerosLike", TYPES)(lambda x: constant(0, x.dtype).broadcast_to(x.shape))
expands("OnesLike", TYPES)(lambda x: constant(1, x.dtype).broadcast_to(x.shape))


@expands("SquaredDifference", NUMBERS)
def squared_difference(x: Value, y: Value) -> Value:
    """`(x - y) ** 2`"""
    return compute("squared_difference", x, y)


@expands("RealDiv")
def _divide(x: Value, y: Value) -> Value:
    fraction, exponent = math.frexp(y.known.item() if y.known is not None and not y.shape else 0)
    # Multiplying by the inverse of a power of two is quicker, and gives the same bits.
    return x * 2.0 ** (1 - exponent) if fraction == 0.5 and abs(exponent) < 100 else x / y


@expands("FloorDiv", NUMBERS)
def _floor_divide(x: Value, y: Value) -> Value:
    return floor(x / y) if x.dtype in FLOATS else compute("floor_divide", x, y)


@expands("TruncateDiv", NUMBERS)
def _truncate_divide(x: Value, y: Value) -> Value:
    quotient = x / y
    if x.dtype in INTEGERS:
        return quotient
    return where(quotient < 0, -floor(-quotient), floor(quotient))


@expands("Pow")
def _power(x: Value, y: Value) -> Value:
    exponent = y.known.item() if y.known is not None and not y.shape else None
    if exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x
    return compute("power", x, y)


@expands("AddN AccumulateNV2", NUMBERS)
def _add_n(*terms: Value) -> Value:
    require(all(term.shape == terms[0].shape for term in terms))
    return functools.reduce(operator.add, terms)


@expands("Select", TYPES)
def _select(condition: Value, x: Value, y: Value) -> Value:
    require(x.shape == y.shape and condition.shape in ((), x.shape[:1], x.shape))
    return where(
        condition.reshape(*condition.shape, *[1] * len(x.shape[len(condition.shape) :])), x, y
    )


@expands("Cast", TYPES | {dtypes.uint8})
def _cast(x: Value, *, DstT: DType, Truncate: bool) -> Value:
    require(DstT in TYPES and not Truncate)
    return x.cast(DstT)


@expands("Reshape", TYPES, by_value=(1,))
def _reshape(x: Value, shape: Value) -> Value:
    sizes = shape.integers()
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.node.size // -math.prod(sizes)
    return x.reshape(*sizes)


@expands("ExpandDims", TYPES, by_value=(1,))
def _expand_dims(x: Value, dimension: Value) -> Value:
    (axis,), rank = dimension.integers(), len(x.shape) + 1
    require(-rank <= axis < rank)
    return x.reshape(*x.shape[: axis % rank], 1, *x.shape[axis % rank :])


@expands("Squeeze", TYPES)
def _squeeze(x: Value, *, squeeze_dims: Sequence[int]) -> Value:
    rank = len(x.shape)
    require(all(-rank <= axis < rank and x.shape[axis] == 1 for axis in squeeze_dims))
    axes = {axis % rank for axis in squeeze_dims} or range(rank)
    return x.reshape(*[size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


@expands("Fill", TYPES, by_value=(0,))
def _fill(sizes: Value, value: Value) -> Value:
    return value.reshape().broadcast_to(tuple(sizes.integers()))


@expands("BroadcastTo", TYPES, by_value=(1,))
def _broadcast_to(x: Value, sizes: Value) -> Value:
    require(len(sizes.shape) == 1)
    return x.broadcast_to(tuple(sizes.integers()))


@expands("Tile", TYPES, by_value=(1,))
def _tile(x: Value, multiples: Value) -> Value:
    require(multiples.shape == (len(x.shape),))
    pairs = list(zip(multiples.integers(), x.shape, strict=True))
    spaced = x.reshape(*[size for _, own in pairs for size in (1, own)])
    repeated = spaced.broadcast_to(tuple([size for pair in pairs for size in pair]))
    return repeated.reshape(*map(math.prod, pairs))


@expands("OneHot", TYPES, by_value=(1,))
def _one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    rank = len(indices.shape)
    require(-1 <= axis <= rank and not (depth.shape or on.shape or off.shape))
    (count,), axis = depth.integers(), axis % (rank + 1)
    classes = counting(count, indices.dtype).reshape(count, *[1] * (rank - axis))
    spaced = indices.reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    return where(spaced.equals(classes), on, off)


def _expand_reduction(op_type: str, kind: str, types: Collection[DType] = NUMBERS) -> None:
    @expands(op_type, types, by_value=(1,))
    def rule(x: Value, axes: Value, *, keep_dims: bool) -> Value:
        return x.reduce(kind, axes.integers(), keep_dims)


_expand_reduction("Sum", "sum")
_expand_reduction("Prod", "product")
_expand_reduction("Min", "least")
_expand_reduction("Max", "greatest")
_expand_reduction("All", "least", {dtypes.bool})
_expand_reduction("Any", "greatest", {dtypes.bool})


@expands("Mean", NUMBERS, by_value=(1,))
def _mean(x: Value, axes: Value, *, keep_dims: bool) -> Value:
    require(all(-len(x.shape) <= axis < len(x.shape) for axis in axes.integers()))
    count = math.prod([x.shape[axis] for axis in axes.integers()])
    if x.dtype.is_floating:
        return x.reduce("sum", axes.integers(), keep_dims) / count
    # The mean of integers always fits, even where their sum does not.
    return (x.cast(dtypes.int64).reduce("sum", axes.integers(), keep_dims) / count).cast(x.dtype)


@expands("EuclideanNorm", by_value=(1,))
def _euclidean_norm(x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return sqrt((x * x).reduce("sum", axes.integers(), keep_dims))


expands("L2Loss")(lambda x: (x * x).sum(*range(len(x.shape))).reshape() / 2)
