"""Elementwise arithmetic, comparisons and logic."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes, operators
from headrace._engine.core.convert import convert_to_tensor, find_dtype
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import accepts_ragged, per_element, per_pair

__all__ = [
    "accumulate_n", "add", "add_n", "divide", "divide_no_nan", "equal", "floordiv", "floormod",
    "greater", "greater_equal", "less", "less_equal", "logical_and", "logical_not", "logical_or",
    "logical_xor", "maximum", "minimum", "mod", "multiply", "multiply_no_nan", "negative",
    "not_equal", "pow", "scalar_mul", "squared_difference", "subtract", "truediv",
]  # fmt: skip


def as_pair(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Two values as tensors. A plain value takes the dtype of the other if it can."""
    x = convert_to_tensor(x, dtype_hint=None if isinstance(x, Tensor) else find_dtype(y), name="x")
    return x, convert_to_tensor(y, dtype_hint=x.dtype, name="y")


@per_pair
def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x + y`, which joins strings."""
    if not isinstance(x, Tensor):
        x, y = as_pair(x, y)
    return operators.add(x, y, x.dtype, name or "Add")


@per_pair
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, which gives floats for integers."""
    if not isinstance(x, Tensor):
        x, y = as_pair(x, y)
    return operators.true_divide(x, y, x.dtype, name or "truediv")


def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, which gives floats for integers."""
    return truediv(x, y, name)


@per_pair
def subtract(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x - y`."""
    return raw.Sub(x, y, name=name)


@per_pair
def multiply(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * y`."""
    return raw.Mul(x, y, name=name)


@per_element
def negative(x: Any, name: str | None = None) -> Any:
    """`-x`."""
    if isinstance(x, SparseTensor):
        return x.with_values(negative(x.values, name))
    return raw.Neg(x, name=name)


@per_pair
def pow(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x` to the power `y`."""
    return raw.Pow(x, y, name=name)


@per_pair
def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, rounded down."""
    return raw.FloorDiv(x, y, name=name or "floordiv")


@per_pair
def floormod(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The remainder of a division that rounds down. It has the sign of `y`."""
    return raw.FloorMod(x, y, name=name)


@per_pair
def divide_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, or 0 where `y` is 0. It gives floats for integers."""
    x, y = as_pair(x, y)
    if x.dtype.is_integer and y.dtype is x.dtype:
        wide = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = raw.Cast(x, DstT=wide), raw.Cast(y, DstT=wide)
    return raw.DivNoNan(x, y, name=name or "div_no_nan")


@per_pair
def multiply_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * y`, or 0 where `y` is 0, even if `x` is not finite."""
    return raw.MulNoNan(x, y, name=name or "multiply_no_nan")


@per_pair
def maximum(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The larger of each pair of elements."""
    return raw.Maximum(x, y, name=name)


@per_pair
def minimum(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The smaller of each pair of elements."""
    return raw.Minimum(x, y, name=name)


@per_pair
def squared_difference(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The squared magnitude of `x - y`."""
    return raw.SquaredDifference(x, y, name=name)


@per_pair
def equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x == y`."""
    return raw.Equal(x, y, name=name)


@per_pair
def not_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x != y`."""
    return raw.NotEqual(x, y, name=name)


@per_pair
def less(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x < y`."""
    return raw.Less(x, y, name=name)


@per_pair
def less_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x <= y`."""
    return raw.LessEqual(x, y, name=name)


@per_pair
def greater(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x > y`."""
    return raw.Greater(x, y, name=name)


@per_pair
def greater_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x >= y`."""
    return raw.GreaterEqual(x, y, name=name)


@per_pair
def logical_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Whether both are true."""
    return raw.LogicalAnd(x, y, name=name)


@per_pair
def logical_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Whether either is true."""
    return raw.LogicalOr(x, y, name=name)


@per_element
def logical_not(x: Any, name: str | None = None) -> Tensor:
    """Whether `x` is false."""
    return raw.LogicalNot(x, name=name)


mod = floormod


@per_pair
def logical_xor(x: Any, y: Any, name: str = "LogicalXor") -> Tensor:
    """Whether exactly one of the two is true."""
    return raw.NotEqual(x, y, T=dtypes.bool, name=name)


@accepts_ragged("elementwise.of_list")
def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """The sum of a list of tensors or IndexedSlices of one shape."""
    items = list(inputs) if hasattr(inputs, "__iter__") else []
    if not items:
        raise ValueError("`inputs` must be a list of at least one tensor, all of one shape.")
    if len(items) > 1:
        return raw.AddN(items, name=name)
    return raw.Identity(items[0], name=name) if name else convert_to_tensor(items[0])


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """Like `add_n`. `shape` and `tensor_dtype` are checked against the result."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but the inputs are {total.dtype.name}.")
    total.set_shape(TensorShape(shape))
    return total


@per_pair
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """A tensor or an IndexedSlices times a scalar."""
    scalar = convert_to_tensor(scalar, find_dtype(x), name="scalar")
    if scalar.shape.rank != 0:
        raise ValueError(f"`scalar` must be a scalar, got shape {scalar.shape}.")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(raw.Mul(scalar, x.values, name=name), x.indices, x.dense_shape)
    return raw.Mul(scalar, x, name=name)
