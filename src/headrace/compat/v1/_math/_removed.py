"""The mathematical functions that only TensorFlow 1 has."""

from __future__ import annotations

from typing import Any

from headrace import math
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ragged.overloads import per_pair

__all__ = ["arg_max", "arg_min", "clip_by_average_norm", "div", "floor_div", "sparse_matmul"]


@per_pair
def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y` for floats, and `x // y` for integers."""
    x, y = raw.Div.convert_inputs((x, y), {})
    return (raw.FloorDiv if x.dtype.is_integer else raw.RealDiv)(x, y, name=name or "div")


@per_pair
def floor_div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, rounded down."""
    return raw.FloorDiv(x, y, name=name)


def arg_max(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first largest element along an axis."""
    return math.argmax(input, dimension, output_type, name)


def arg_min(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first smallest element along an axis."""
    return math.argmin(input, dimension, output_type, name)


def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The float32 product of dense matrices that hold many zeros."""
    hints = {"a_is_sparse": a_is_sparse, "b_is_sparse": b_is_sparse}
    return raw.SparseMatMul(
        a, b, transpose_a=transpose_a, transpose_b=transpose_b, name=name, **hints
    )


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """Scale `t` down so that its Euclidean norm, over its size, is at most `clip_norm`."""
    with op_scope(name, "clip_by_average_norm") as name:
        t = convert_to_tensor(t, name="t")
        limit = cast(raw.Size(t), t.dtype) * clip_norm
        return raw.Mul(t, raw.Minimum(limit * raw.Rsqrt(math.reduce_sum(t * t)), 1), name=name)
