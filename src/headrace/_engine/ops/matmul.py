"""Matrix products, and the cross product."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import NUMBERS
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, broadcast_shapes
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast, size_along, widened
from headrace._engine.ops._rules import Batched, Gradients, conjugate, unbroadcast

_PRODUCT = "a: T, b: T -> product: T"
_BATCH_PRODUCT = "x: T, y: T -> output: T"
_BATCH_ATTRS: dict[str, Any] = {"adj_x": False, "adj_y": False, "grad_x": False, "grad_y": False}
_SPARSE_TYPE = Attr("type", dtypes.float32, frozenset({dtypes.float32, dtypes.bfloat16}))

mat_mul = define_op(
    "MatMul", _PRODUCT, transpose_a=False, transpose_b=False, T=NUMBERS, grad_a=False, grad_b=False
)
sparse_mat_mul = define_op(
    "SparseMatMul",
    "a: Ta, b: Tb -> product: float32",
    transpose_a=False,
    transpose_b=False,
    a_is_sparse=False,
    b_is_sparse=False,
    Ta=_SPARSE_TYPE,
    Tb=_SPARSE_TYPE,
)
batch_mat_mul_v1 = define_op("BatchMatMul", _BATCH_PRODUCT, T=NUMBERS, **_BATCH_ATTRS)
batch_mat_mul = define_op("BatchMatMulV2", _BATCH_PRODUCT, T=NUMBERS, **_BATCH_ATTRS)
batch_mat_mul_v3 = define_op(
    "BatchMatMulV3", "x: Ta, y: Tb -> output: Tout", Ta=NUMBERS, Tb=NUMBERS, **_BATCH_ATTRS
)


def _product_sizes(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> list[int | None]:
    """The rows and columns of a product."""
    rows, inner_a = (a.shape.sizes or (None, None))[-2:][:: -1 if flip_a else 1]
    inner_b, columns = (b.shape.sizes or (None, None))[-2:][:: -1 if flip_b else 1]
    if None not in (inner_a, inner_b) and inner_a != inner_b:
        left, right = (" transposed" * flip for flip in (flip_a, flip_b))
        hint = " Did you mean to transpose b?" if inner_a == columns and not flip_b else ""
        raise ValueError(
            f"Matrix size-incompatible: cannot multiply a {a.shape}{left} by b {b.shape}{right}: "
            f"a has {inner_a} columns, b has {inner_b} rows.{hint}"
        )
    return [rows, columns]


@mat_mul.shape
@sparse_mat_mul.shape
def _mat_mul_shape(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> TensorShape:
    if not {a.shape.rank, b.shape.rank} <= {2, None}:
        raise ValueError(
            f"both inputs must have rank 2, got shapes {a.shape} and {b.shape}. "
            "For a vector, use tf.linalg.matvec or add an axis."
        )
    return TensorShape(_product_sizes(a, b, transpose_a, transpose_b))


def _product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = x @ y
    # BLAS ends by multiplying by 1 + 0j, which turns the other part of an infinity into NaN.
    if result.dtype.kind == "c" and np.isnan(result).any():
        return np.einsum("...ij,...jk->...ik", x, y)
    return result


@mat_mul.kernel
@sparse_mat_mul.kernel
def _mat_mul_kernel(a: np.ndarray, b: np.ndarray, *, transpose_a: bool, transpose_b: bool) -> Any:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("both inputs must be matrices.")
    return _product(widened(a.T if transpose_a else a), widened(b.T if transpose_b else b))


@mat_mul.gradient
@sparse_mat_mul.gradient
def _mat_mul_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    a, b = (cast(conjugate(each), upstream.dtype) for each in call.inputs)
    flip_a, flip_b = call.attrs["transpose_a"], call.attrs["transpose_b"]
    operands = _gradient_operands(a, b, upstream, flip_a, flip_b)
    return [
        cast(mat_mul(x, y, transpose_a=flip_x, transpose_b=flip_y), own.dtype) if needed else None
        for (x, y, flip_x, flip_y), own, needed in zip(
            operands, call.inputs, call.needed, strict=True
        )
    ]


def _gradient_operands(
    a: Tensor, b: Tensor, upstream: Tensor, flip_a: bool, flip_b: bool
) -> list[tuple[Tensor, Tensor, bool, bool]]:
    """For each input, the two factors of its gradient, and whether to transpose them."""
    return [
        (b, upstream, flip_b, True) if flip_a else (upstream, b, False, not flip_b),
        (upstream, a, True, flip_a) if flip_b else (a, upstream, not flip_a, False),
    ]


@mat_mul.batching
def _mat_mul_batching(a: Batched, b: Batched, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    x = conjugate(a.value) if transpose_a else a.value
    y = conjugate(b.value) if transpose_b else b.value
    return batch_mat_mul(x, y, adj_x=transpose_a, adj_y=transpose_b)


@batch_mat_mul.shape
@batch_mat_mul_v3.shape
def _batch_shape(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> TensorShape:
    if not {x.shape.rank, y.shape.rank}.isdisjoint((0, 1)):
        raise ValueError(
            f"both inputs must have rank 2 or more, got shapes {x.shape} and {y.shape}. "
            "For a vector, use tf.linalg.matvec or add an axis."
        )
    sizes = _product_sizes(x, y, adj_x, adj_y)
    if x.shape.rank is None or y.shape.rank is None:
        return UNKNOWN
    return broadcast_shapes(x.shape[:-2], y.shape[:-2]) + sizes


@batch_mat_mul_v1.shape
def _batch_v1_shape(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> TensorShape:
    shape = _batch_shape(x, y, adj_x=adj_x, adj_y=adj_y)
    return shape if shape.rank is None else x.shape[:-2].merge_with(y.shape[:-2]) + shape[-2:]


def adjoint_array(x: np.ndarray) -> np.ndarray:
    """The conjugate transpose of each matrix."""
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


@batch_mat_mul.kernel
def _batch_kernel(x: np.ndarray, y: np.ndarray, *, adj_x: bool, adj_y: bool) -> np.ndarray:
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError("both inputs must hold matrices.")
    x, y = widened(adjoint_array(x) if adj_x else x), widened(adjoint_array(y) if adj_y else y)
    if y.ndim == 2:  # One large product is faster than many small ones.
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return _product(rows, y).reshape(*x.shape[:-1], y.shape[-1])
    return _product(x, y)


@batch_mat_mul_v1.kernel
def _batch_v1_kernel(x: np.ndarray, y: np.ndarray, *, adj_x: bool, adj_y: bool) -> np.ndarray:
    if x.shape[:-2] != y.shape[:-2]:
        raise ValueError("both inputs must have the same batch shape.")
    return _batch_kernel(x, y, adj_x=adj_x, adj_y=adj_y)


@batch_mat_mul_v3.kernel
def _batch_v3_kernel(
    x: np.ndarray, y: np.ndarray, *, adj_x: bool, adj_y: bool, Tout: dtypes.DType
) -> np.ndarray:
    return _batch_kernel(x.astype(Tout.numpy), y.astype(Tout.numpy), adj_x=adj_x, adj_y=adj_y)


def _as_rows(x: Tensor) -> Tensor:
    """All matrices of a batch, one below the other."""
    columns = size_along(x, -1)
    if isinstance(columns, int) and columns:
        return raw.Reshape(x, [-1, columns])
    return raw.Reshape(x, [raw.Prod(raw.Shape(x)[:-1], 0), columns])


def _input_gradient(own: Tensor, x: Tensor, y: Tensor, adj_x: bool, adj_y: bool) -> Tensor:
    """The product of `x` and `y`, summed over the batch axes that `own` lacks."""
    if own.shape.rank == 2 and adj_x and not adj_y:
        return mat_mul(conjugate(_as_rows(x)), _as_rows(y), transpose_a=True)
    return unbroadcast(batch_mat_mul(x, y, adj_x=adj_x, adj_y=adj_y), own)


@batch_mat_mul.gradient
@batch_mat_mul_v1.gradient
@batch_mat_mul_v3.gradient
def _batch_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = (cast(each, upstream.dtype) for each in call.inputs)
    operands = _gradient_operands(x, y, upstream, call.attrs["adj_x"], call.attrs["adj_y"])
    gradients: list[Tensor | None] = [None, None]
    for index, (left, right, adj_left, adj_right) in enumerate(operands):
        own, other = call.inputs[index], call.inputs[1 - index]
        if not call.needed[index]:
            continue
        if other.shape.rank == 2 or call.definition is batch_mat_mul_v1:  # `own` is not broadcast.
            gradient = batch_mat_mul(left, right, adj_x=adj_left, adj_y=adj_right)
        else:
            gradient = _input_gradient(own, left, right, adj_left, adj_right)
        gradients[index] = cast(gradient, own.dtype)
    return gradients


@batch_mat_mul.batching
@batch_mat_mul_v1.batching
@batch_mat_mul_v3.batching
def _batch_batching(x: Batched, y: Batched, **attrs: Any) -> Tensor:
    rank = max(x.row_rank, y.row_rank)
    op = batch_mat_mul_v3 if "Tout" in attrs else batch_mat_mul
    return op(x.aligned(rank), y.aligned(rank), **attrs)


cross = define_op("Cross", "a: T, b: T -> product: T", T=dtypes.REALS)
cross.batching(lambda a, b: cross(a.stacked, b.stacked))
cross.gradient(lambda call, g: (cross(call.inputs[1], g), cross(g, call.inputs[0])))


@cross.shape
def _cross_shape(a: Any, b: Any) -> TensorShape:
    shape = TensorShape(a.shape).merge_with(b.shape)
    if shape.sizes is not None and shape.sizes[-1:] not in ((3,), (None,)):
        raise ValueError(f"the last axis must have size 3, got shape {shape}.")
    return shape


@cross.kernel
def _cross_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    _cross_shape(a, b)
    return np.cross(widened(a), widened(b))
