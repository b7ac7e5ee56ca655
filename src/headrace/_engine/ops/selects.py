"""Ops that choose elements by a condition or an index."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import past_batch, zero_of
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    batch_elementwise,
    broadcast_gradients,
    broadcast_shape,
    normalize_axis,
    zeros_like,
)

_SELECT = "condition: bool, t: T, e: T -> output: T"

select = define_op("SelectV2", _SELECT)
select.shape(broadcast_shape)
select.kernel(lambda condition, x, y: np.where(condition, x, y))
batch_elementwise(select)


@select.gradient
def _select_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    condition, zero = call.inputs[0], zero_of(upstream.dtype)
    return broadcast_gradients(
        call,
        lambda: condition,  # Never needed: it is boolean.
        lambda: select(condition, upstream, zero),
        lambda: select(condition, zero, upstream),
    )


select_v1 = define_op("Select", _SELECT)


@select_v1.shape
def _select_v1_shape(condition: Tensor, x: Tensor, y: Tensor) -> Any:
    shape, rank = x.shape.merge_with(y.shape), condition.shape.rank
    if not rank:
        return (x.contents if x.contents == y.contents else None) or shape
    if not condition.shape.is_compatible_with(shape[:1] if rank == 1 else shape):
        raise ValueError(
            f"the condition has shape {condition.shape}, but must be a scalar or match the shape "
            f"{shape} or its first size. TensorFlow 2's tf.where broadcasts."
        )
    return shape.merge_with(condition.shape + shape[1:] if rank == 1 else condition.shape)


@select_v1.kernel
def _select_v1_kernel(condition: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.shape != y.shape or condition.shape not in ((), x.shape[:1], x.shape):
        raise ValueError  # The shape rule words it.
    if not condition.ndim:
        return x if condition else y
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@select_v1.gradient
def _select_v1_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    condition, zeros = call.inputs[0], zeros_like(upstream)
    return (
        None,
        select_v1(condition, upstream, zeros) if call.needed[1] else None,
        select_v1(condition, zeros, upstream) if call.needed[2] else None,
    )


@select_v1.batching
def _select_v1_batching(condition: Batched, x: Batched, y: Batched) -> Tensor:
    flags = condition.value
    for _ in range(x.row_rank - condition.row_rank):
        flags = raw.ExpandDims(flags, -1)
    return select(flags, x.value, y.value)


where = define_op(
    "Where", "input: T -> index: int64", T=Attr("type", dtypes.bool, dtypes.NUMBERS | {dtypes.bool})
).no_gradient()
where.shape(lambda x: [None, x.shape.rank])


@where.kernel
def _where_kernel(x: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(x)  # Much faster than a search with several axes.
    result = np.empty((len(places), x.ndim), np.int64)
    for axis in range(x.ndim - 1, 0, -1):
        outer = places // x.shape[axis]
        result[:, axis], places = places - outer * x.shape[axis], outer
    result[:, :1] = places[:, None]
    return result


one_hot = define_op(
    "OneHot",
    "indices: TI, depth: int32, on_value: T, off_value: T -> output: T",
    axis=-1,
    TI=Attr("type", dtypes.int64, dtypes.INTEGERS),
).no_gradient()


@one_hot.shape
def _one_hot_shape(indices: Tensor, depth: Tensor, *values: Tensor, axis: int) -> TensorShape:
    for scalar in (depth, *values):
        scalar.shape.with_rank(0)
    if axis < -1:
        raise ValueError(f"axis must be -1 or count from 0, got {axis}.")
    if indices.shape.rank is None:
        return UNKNOWN
    axis = normalize_axis(axis, indices.shape.rank + 1)
    return indices.shape[:axis] + TensorShape([static_int(depth)]) + indices.shape[axis:]


@one_hot.kernel
def _one_hot_kernel(
    indices: np.ndarray, depth: np.ndarray, on: np.ndarray, off: np.ndarray, *, axis: int
) -> np.ndarray:
    if axis < -1 or depth.ndim or on.ndim or off.ndim:
        raise ValueError  # The shape rule words it.
    flat, count = indices.reshape(-1), depth.item()
    result = np.full((len(flat), count), off, off.dtype)
    (rows,) = np.nonzero((flat >= 0) & (flat < count))
    result[rows, flat[rows]] = on
    result = result.reshape(*indices.shape, count)
    return result if axis == -1 else np.moveaxis(result, -1, axis)


@one_hot.batching
def _one_hot_batching(indices: Batched, *others: Batched, axis: int) -> Tensor:
    return one_hot(indices.value, *[each.shared for each in others], axis=past_batch(axis))
