"""Elementwise comparisons, and operations on truth values and bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core.dtypes import FLOATS, INTEGERS, NUMBERS, REALS
from headrace._engine.core.shape import SCALAR, TensorShape, broadcast_shapes
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops.arithmetic import BINARY, UNARY, define_elementwise

_COMPARISON = "x: T, y: T -> z: bool"


def _define(op_type: str, signature: str, kernel: Callable[..., Any], **attrs: Any) -> None:
    define_elementwise(op_type, signature, kernel, **attrs).no_gradient()


def _define_equality(op_type: str, compare: np.ufunc, if_incompatible: bool) -> None:
    def kernel(x: np.ndarray, y: np.ndarray, *, incompatible_shape_error: bool) -> Any:
        try:
            return compare(x, y)
        except ValueError:
            if incompatible_shape_error:
                raise
            return if_incompatible

    op = define_elementwise(op_type, _COMPARISON, kernel, incompatible_shape_error=True)

    @op.no_gradient().shape
    def shape(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> TensorShape:
        try:
            return broadcast_shapes(x.shape, y.shape)
        except ValueError:
            if incompatible_shape_error:
                raise
            return SCALAR


_define_equality("Equal", np.equal, False)
_define_equality("NotEqual", np.not_equal, True)
_define("Less", _COMPARISON, np.less, T=REALS)
_define("LessEqual", _COMPARISON, np.less_equal, T=REALS)
_define("Greater", _COMPARISON, np.greater, T=REALS)
_define("GreaterEqual", _COMPARISON, np.greater_equal, T=REALS)
_define(
    "ApproximateEqual",
    _COMPARISON,
    lambda x, y, *, tolerance: np.abs(x - y) < tolerance,
    T=NUMBERS,
    tolerance=1e-5,
)
_define("IsNan", "x: T -> y: bool", np.isnan, T=FLOATS)
_define("IsInf", "x: T -> y: bool", np.isinf, T=FLOATS)
_define("IsFinite", "x: T -> y: bool", np.isfinite, T=FLOATS)

_define("LogicalAnd", "x: bool, y: bool -> z: bool", np.logical_and)
_define("LogicalOr", "x: bool, y: bool -> z: bool", np.logical_or)
_define("LogicalNot", "x: bool -> y: bool", np.logical_not)


def _shift(ufunc: np.ufunc) -> Callable[..., Any]:
    """Shifts are clamped to the width of the type."""
    return lambda x, y: ufunc(x, np.clip(y, 0, x.itemsize * 8 - 1))


_define("BitwiseAnd", BINARY, np.bitwise_and, T=INTEGERS)
_define("BitwiseOr", BINARY, np.bitwise_or, T=INTEGERS)
_define("BitwiseXor", BINARY, np.bitwise_xor, T=INTEGERS)
_define("Invert", UNARY, np.invert, T=INTEGERS)
_define("LeftShift", BINARY, _shift(np.left_shift), T=INTEGERS)
_define("RightShift", BINARY, _shift(np.right_shift), T=INTEGERS)
_define(
    "PopulationCount",
    "x: T -> y: uint8",
    lambda x: np.bitwise_count(x.astype(f"u{x.itemsize}")),
    T=INTEGERS,
)
