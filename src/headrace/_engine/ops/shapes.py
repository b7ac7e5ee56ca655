"""Ops that ask for a shape, change one, or fill one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_ints, value_as_shape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._rules import Batched, Gradients, batch_elementwise, shape_of

shape = define_op("Shape", "input: T -> output: out_type", out_type=INDEX_TYPE).no_gradient()
shape.shape(lambda x: [x.shape.rank])
shape.kernel(lambda x: x.shape)
shape.known_value(lambda x: None if x.shape.rank is None else np.array(x.shape.sizes, object))

reshape = define_op("Reshape", "tensor: T, shape: Tshape -> output: T", Tshape=INDEX_TYPE)
reshape.moved_inputs = 1
reshape.kernel(lambda x, sizes: x.reshape(_filled_sizes(x.shape, sizes.ravel().tolist())))


def _filled_sizes(old: tuple[int, ...], sizes: list[int]) -> list[int]:
    """`sizes` with its -1 worked out."""
    count, rest = math.prod(old), math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        raise ValueError(f"the shape {sizes} may have only one -1, and no other negative size.")
    if -1 in sizes:
        # With a zero on both sides, the other sizes decide.
        missing = math.prod(filter(None, old if not rest else [count])) * bool(count or not rest)
        divisor = math.prod(size for size in sizes if size > 0)
        sizes = [missing // divisor if size == -1 else size for size in sizes]
    if math.prod(sizes) != count:
        raise ValueError(f"cannot reshape {old}, which has {count} values, to {tuple(sizes)}.")
    return sizes


@reshape.shape
def _reshape_shape(x: Tensor, new_shape: Tensor) -> TensorShape:
    sizes = static_ints(new_shape)
    if sizes is None or None in sizes or not x.shape.is_fully_defined():
        return value_as_shape(new_shape)
    return TensorShape(_filled_sizes(tuple(x.shape), sizes))


@reshape.gradient
def _reshape_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return reshape(upstream, shape_of(call.inputs[0])), None


@reshape.batching
def _reshape_batching(x: Batched, new_shape: Batched) -> Tensor:
    return reshape(x.stacked, x.with_batch_size(reshape(new_shape.shared, [-1])))


fill = define_op("Fill", "dims: index_type, value: T -> output: T", index_type=INDEX_TYPE)


@fill.shape
def _fill_shape(dims: Tensor, value: Tensor) -> TensorShape:
    value.shape.with_rank(0)
    if any(size is not None and size < 0 for size in static_ints(dims) or ()):
        raise ValueError(f"sizes must not be negative, got {static_ints(dims)}.")
    return value_as_shape(dims)


@fill.kernel
def _fill_kernel(dims: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.full(dims.ravel().tolist(), value.reshape(()), value.dtype)


@fill.gradient
def _fill_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return None, raw.Sum(reshape(upstream, [-1]), 0)


def _like_shape(x: Tensor) -> TensorShape | Contents:
    return x.contents or x.shape


zeros_like = define_op("ZerosLike", "x: T -> y: T").no_gradient()
ones_like = define_op("OnesLike", "x: T -> y: T").no_gradient()
ones_like.kernel(lambda x: np.ones(x.shape, x.dtype))
for _op in (zeros_like, ones_like):
    _op.shape(_like_shape)
    batch_elementwise(_op)


@zeros_like.kernel
def _zeros_like_kernel(x: np.ndarray, *, T: DType) -> Any:
    if T is dtypes.variant:
        return box(x.item().zeros_like())
    return np.full(x.shape, b"", object) if T is dtypes.string else np.zeros(x.shape, x.dtype)
