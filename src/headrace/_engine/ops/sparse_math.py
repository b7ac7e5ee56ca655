"""Arithmetic on sparse tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape, unknown_shape
from headrace._engine.core.static import partial_value, static_int, static_value, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import LONG_INDEX_TYPE, combine_rows, flat_rows
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import Gradients, conjugate, normalize_axis, shape_of
from headrace._engine.ops._sparse_rules import (
    check_inside,
    check_parts,
    distinct_rows,
    parts_shapes,
    sparse_input,
    values_at,
)
from headrace._engine.ops.scatters import scatter_slices

_PAIR = f"{sparse_input('a_')}, {sparse_input('b_')}"


def _pair_shapes(*inputs: Any) -> list[Any]:
    ranks = [TensorShape(check_parts(*inputs[start : start + 3])[1:]) for start in (0, 3)]
    return parts_shapes(ranks[0].merge_with(ranks[1])[0])


def _aligned(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The coordinates that either tensor has, the values of each there, and which both have."""
    _pair_shapes(*inputs)
    a_indices, a, a_shape, b_indices, b, b_shape = inputs
    if a_shape.tolist() != b_shape.tolist():
        raise ValueError(f"both operands must have one shape, got {a_shape} and {b_shape}.")
    rows, numbers = distinct_rows(np.concatenate([a_indices, b_indices]))
    left, right = np.zeros((2, len(rows)), a.dtype)
    np.add.at(left, numbers[: len(a)], a)
    np.add.at(right, numbers[len(a) :], b)
    return rows, left, right, np.bincount(numbers) > 1


add = define_op("SparseAdd", f"{_PAIR}, thresh: Treal -> {sparse_input('sum_')}", T=dtypes.NUMBERS)
add.shape(_pair_shapes)
add.known_value(lambda *inputs: [None, None, partial_value(inputs[2])])


@add.kernel
def _add_kernel(*inputs: np.ndarray) -> Any:
    rows, left, right, shared = _aligned(*inputs[:6])
    total = left + right
    kept = ~shared | (abs(total) >= inputs[6].reshape(()))
    return rows[kept], total[kept], inputs[2]


@add.gradient
def _add_gradient(call: OpCall, _: Any, upstream: Tensor, __: Any) -> Gradients:
    a, b = add_grad(upstream, call.inputs[0], call.inputs[3], call.outputs[0])
    return None, a, None, None, b, None, None


add_grad = define_op(
    "SparseAddGrad",
    "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64"
    " -> a_val_grad: T, b_val_grad: T",
)
add_grad.shape(lambda upstream, a, b, total: [a.shape[:1], b.shape[:1]])
add_grad.kernel(lambda upstream, a, b, total: [values_at(x, total, upstream) for x in (a, b)])


def _define_extreme(op_type: str, choose: np.ufunc) -> None:
    op = define_op(op_type, f"{_PAIR} -> output_indices: int64, output_values: T", T=dtypes.REALS)
    op.shape(lambda *inputs: _pair_shapes(*inputs)[:2])

    @op.kernel
    def kernel(*inputs: np.ndarray) -> Any:
        rows, left, right, _ = _aligned(*inputs)
        return rows, choose(left, right)


_define_extreme("SparseSparseMaximum", np.maximum)
_define_extreme("SparseSparseMinimum", np.minimum)

dense_add = define_op(
    "SparseTensorDenseAdd",
    "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T",
    Tindices=dtypes.INDICES,
)
dense_add.shape(lambda indices, values, shape, b: b.shape.merge_with(value_as_shape(shape)))
dense_add.gradient(lambda call, up: (None, raw.GatherNd(up, call.inputs[0]), None, up))


@dense_add.kernel
def _dense_add_kernel(indices: np.ndarray, values: np.ndarray, shape: np.ndarray, b: Any) -> Any:
    TensorShape(shape.tolist()).assert_is_compatible_with(b.shape)
    return scatter_slices("Add", b, indices, values)


def _define_with_dense(kind: str, combine: Any) -> OpDef:
    op = define_op(
        f"SparseDenseCwise{kind}", f"{sparse_input('sp_')}, dense: T -> output: T", T=dtypes.NUMBERS
    )
    op.shape(lambda indices, values, shape, dense: check_parts(indices, values, shape)[:1])

    @op.kernel
    def kernel(indices: np.ndarray, values: np.ndarray, shape: np.ndarray, dense: Any) -> Any:
        check_parts(indices, values, shape)
        check_inside(indices, shape)
        sizes = shape[len(shape) - dense.ndim :].tolist()
        if dense.ndim > len(shape) or any(
            n not in (1, m) for n, m in zip(dense.shape, sizes, strict=True)
        ):
            raise ValueError(f"cannot broadcast the dense shape {dense.shape} to {shape.tolist()}.")
        places = indices[:, len(shape) - dense.ndim :] % np.array(dense.shape, np.int64)
        return combine(values, dense[tuple(places.T)])

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        indices, values, shape, dense = call.inputs
        sizes = cast(shape_of(dense), dtypes.int64)
        # A leading coordinate of 0 lets a scalar be indexed too.
        places = raw.Pad(indices[:, raw.Size(shape) - raw.Size(sizes) :] % sizes, [[0, 0], [1, 0]])
        met = conjugate(raw.GatherNd(raw.ExpandDims(dense, 0), places))
        own = other = upstream
        if kind == "Mul":
            own, other = upstream * met, upstream * conjugate(values)
        elif kind == "Div":
            own, other = upstream / met, upstream * (-conjugate(values) / met / met)
        return None, own, None, raw.ScatterNd(places, other, raw.ConcatV2([[1], sizes], 0))[0]

    return op


_define_with_dense("Add", np.add)
_define_with_dense("Mul", np.multiply)
_define_with_dense("Div", np.divide)

matmul = define_op(
    "SparseTensorDenseMatMul",
    "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T",
    Tindices=LONG_INDEX_TYPE,
    adjoint_a=False,
    adjoint_b=False,
)
_BLOCK = 1 << 20  # How many products are held at once.


def _product_shape(a: TensorShape, b: TensorShape, adjoint_a: bool, adjoint_b: bool) -> list[Any]:
    rows, inner = a.with_rank(2)[:: -1 if adjoint_a else 1]
    other, columns = b.with_rank(2)[:: -1 if adjoint_b else 1]
    if None not in (inner, other) and inner != other:
        raise ValueError(
            f"cannot multiply a {a} by b {b}: the inner sizes are {inner} and {other}."
        )
    return [rows, columns]


@matmul.shape
def _matmul_shape(*inputs: Tensor, adjoint_a: bool, adjoint_b: bool) -> list[Any]:
    check_parts(*inputs[:3])
    return _product_shape(value_as_shape(inputs[2]), inputs[3].shape, adjoint_a, adjoint_b)


@matmul.kernel
def _matmul_kernel(*inputs: np.ndarray, adjoint_a: bool, adjoint_b: bool) -> np.ndarray:
    indices, values, shape, b = inputs
    check_parts(indices, values, shape)
    sizes = _product_shape(TensorShape(shape.tolist()), TensorShape(b.shape), adjoint_a, adjoint_b)
    check_inside(indices, shape)
    if values.dtype.kind == "c":
        values, b = values.conj() if adjoint_a else values, b.conj() if adjoint_b else b
    (rows, inner), b = indices.T[:: -1 if adjoint_a else 1], b.T if adjoint_b else b
    result = np.zeros(sizes, np.float32 if b.dtype.itemsize == 2 else b.dtype)
    step = _BLOCK // max(sizes[1], 1) + 1
    for start in range(0, len(values), step):
        part = slice(start, start + step)
        products = b[inner[part]].astype(result.dtype, copy=False)
        products *= values[part, None].astype(result.dtype, copy=False)
        combine_rows(np.add, result, rows[part], products)
    return result


@matmul.gradient
def _matmul_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    indices, values, shape, b = call.inputs
    adjoint_a, adjoint_b = call.attrs["adjoint_a"], call.attrs["adjoint_b"]
    own = other = None
    if call.needed[1]:
        rows, inner = raw.Unpack(indices, num=2, axis=1)[:: -1 if adjoint_a else 1]
        right = raw.Transpose(b, [1, 0]) if adjoint_b else conjugate(b)
        own = raw.Sum(raw.GatherV2(upstream, rows, 0) * raw.GatherV2(right, inner, 0), 1)
        own = conjugate(own) if adjoint_a else own
    if call.needed[3]:
        other = matmul(indices, values, shape, upstream, adjoint_a=not adjoint_a)
        other = conjugate(raw.Transpose(other, [1, 0])) if adjoint_b else other
    return None, own, None, other


def _extremes(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    result = np.empty(count, values.dtype)
    result[numbers] = values
    np.maximum.at(result, numbers, values)
    return result


def _totals(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    if values.dtype.kind in "fV":
        return np.bincount(numbers, values.astype(np.float64), count).astype(values.dtype)
    result = np.zeros(count, values.dtype)
    np.add.at(result, numbers, values)
    return result


def _reduced_axes(axes: np.ndarray, rank: int) -> np.ndarray:
    return np.isin(np.arange(rank), [normalize_axis(axis, rank) for axis in axes.flat])


def _define_reduction(op_type: str, reduce: Any) -> OpDef:
    inputs = f"{sparse_input('input_')}, reduction_axes: int32"
    sparse = define_op(
        f"{op_type}Sparse", f"{inputs} -> {sparse_input('output_')}", keep_dims=False
    )
    dense = define_op(op_type, f"{inputs} -> output: T", keep_dims=False)

    @dense.shape
    def dense_shape(*given: Tensor, keep_dims: bool) -> TensorShape:
        sizes, axes = value_as_shape(given[2]).sizes, static_value(given[3])
        if sizes is None or axes is None:
            return unknown_shape(check_parts(*given[:3])[1] if keep_dims else None)
        pairs = zip(sizes, _reduced_axes(axes, len(sizes)), strict=True)
        return TensorShape([1 if gone else size for size, gone in pairs if keep_dims or not gone])

    sparse.shape(lambda *x, keep_dims: parts_shapes(dense_shape(*x, keep_dims=keep_dims).rank))

    @sparse.kernel
    def sparse_kernel(*given: np.ndarray, keep_dims: bool) -> Any:
        indices, values, shape, axes = given
        check_parts(indices, values, shape)
        check_inside(indices, shape)
        gone = _reduced_axes(axes, len(shape))
        rows, numbers = distinct_rows(indices * ~gone if keep_dims else indices[:, ~gone])
        sizes = np.where(gone, 1, shape) if keep_dims else shape[~gone]
        return rows, reduce(numbers, values, len(rows)), sizes

    @dense.kernel
    def dense_kernel(*given: np.ndarray, keep_dims: bool) -> np.ndarray:
        rows, values, sizes = sparse_kernel(*given, keep_dims=keep_dims)
        result = np.zeros(math.prod(sizes), values.dtype)
        result[flat_rows(rows, tuple(sizes))[0]] = values
        return result.reshape(sizes)

    return dense


_define_reduction("SparseReduceMax", _extremes)
reduce_sum = _define_reduction("SparseReduceSum", _totals)


@reduce_sum.gradient
def _reduce_sum_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    indices, _, shape, axes = call.inputs
    rank = raw.Size(shape)
    counts = raw.Sum(raw.OneHot(raw.Reshape(axes, [-1]) % rank, rank, 1, 0), 0)
    sizes = raw.SelectV2(counts > 0, raw.OnesLike(shape), shape)
    return None, raw.GatherNd(raw.Reshape(upstream, sizes), indices % sizes), None, None


softmax = define_op("SparseSoftmax", f"{sparse_input('sp_')} -> output: T", T=dtypes.FLOATS)
softmax.shape(lambda *parts: check_parts(*parts)[:1])


@softmax.kernel
def _softmax_kernel(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    check_parts(indices, values, shape)
    if len(shape) < 2:
        raise ValueError(f"the tensor must have rank 2 or more, got the shape {shape.tolist()}.")
    rows, numbers = distinct_rows(indices[:, :-1])
    weights = np.exp(values - _extremes(numbers, values, len(rows))[numbers])
    return weights / _totals(numbers, weights, len(rows))[numbers]


@softmax.gradient
def _softmax_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (weights,) = call.outputs
    numbers = raw.UniqueV2(call.inputs[0][:, :-1], [0])[1]
    totals = raw.UnsortedSegmentSum(upstream * weights, numbers, raw.Size(numbers))
    return None, (upstream - raw.GatherV2(totals, numbers, 0)) * weights, None


bincount = define_op(
    "SparseBincount",
    f"{sparse_input('', 'Tidx', 'dense_shape')}, size: Tidx, weights: T -> output: T",
    Tidx=dtypes.INDICES,
    binary_output=False,
).no_gradient()


@bincount.shape
def _bincount_shape(indices: Tensor, values: Tensor, shape: Tensor, size: Tensor, _: Any) -> Any:
    return value_as_shape(shape).with_rank_at_most(2)[:-1] + TensorShape([static_int(size)])


@bincount.kernel
def _bincount_kernel(*inputs: np.ndarray, binary_output: bool) -> np.ndarray:
    indices, values, shape, size, weights = inputs
    check_parts(indices, values, shape)
    check_inside(indices, shape)
    if (values < 0).any() or len(shape) > 2:
        raise ValueError("the values must not be negative, and the rank must be 1 or 2.")
    result, kept = np.zeros((*shape[:-1], size.item()), weights.dtype), values < size
    added = weights[kept] if weights.size and not binary_output else 1
    np.add.at(result, (*indices[kept, :-1].T, values[kept]), added)
    return result.clip(0, 1) if binary_output else result
