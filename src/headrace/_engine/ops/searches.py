"""Ops that sort, search and find distinct values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape, unknown_shape
from headrace._engine.core.static import static_int, static_ints
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import (
    LONG_INDEX_TYPE,
    SHORT_INDICES,
    check_indices,
    count_between,
    reshaped_like,
    with_size,
)
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import Batched, Gradients, normalize_axis, shape_of

_SHORT_INDEX_TYPE = Attr("type", dtypes.int32, SHORT_INDICES)


def _top_shapes(shape: TensorShape, k: int | None) -> list[TensorShape]:
    length = shape.with_rank_at_least(1)[-1]
    if k is not None and (k < 0 or (length is not None and length < k)):
        raise ValueError(f"cannot take the k={k} largest along the last axis of the shape {shape}.")
    return [shape[:-1] + TensorShape([k])] * 2


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """The indices that sort the last axis, with ties in their own order and NaN last."""
    if keys.itemsize != 4 or keys.dtype.kind == "u" or keys.size < 1024:
        return keys.argsort(kind="stable")
    if keys.dtype.kind == "f":
        # Integers in the order of the floats: the magnitude's bits, with the sign.
        bits = abs(keys).view(np.int32)
        keys = np.where(np.isnan(keys), np.int32(2**31 - 1), np.where(keys < 0, -bits, bits))
    # NumPy sorts values many times faster than indices, so each index rides in its key.
    packed = keys.astype(np.int64) << 32 | np.arange(keys.shape[-1])
    packed.sort()
    return packed & 0xFFFFFFFF


def _top(x: np.ndarray, k: int, largest: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The `k` first of each row in order, and their places. Ties go to the lower place."""
    _top_shapes(TensorShape.of(x.shape), k)
    keys = (
        x if x.dtype.kind in "iu" else x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    )
    if largest:
        keys = ~keys if x.dtype.kind in "iu" else -keys
    places = None
    if 0 < k <= x.shape[-1] // 8:
        chosen = keys <= np.partition(keys, k - 1)[..., k - 1 : k]
        if (chosen.sum(-1) == k).all():  # Else there is a tie or a NaN at the edge.
            places = (np.flatnonzero(chosen) % x.shape[-1]).reshape(*x.shape[:-1], k)
            order = np.take_along_axis(keys, places, -1).argsort(kind="stable")
            places = np.take_along_axis(places, order, -1)
    if places is None:
        places = _stable_order(keys)[..., :k]
    return np.take_along_axis(x, places, -1), places


def _top_gradient(call: OpCall, upstream: Tensor, _: Any) -> Gradients:
    x, places = call.inputs[0], cast(call.outputs[1], dtypes.int32)
    rows, length = count_between(x, 0, -1), count_between(x, -1, None)
    starts = raw.Reshape(raw.Range(0, rows, 1) * length, [rows, 1])
    flat = raw.Reshape(raw.Reshape(places, [rows, count_between(places, -1, None)]) + starts, [-1])
    spread = raw.UnsortedSegmentSum(raw.Reshape(upstream, [-1]), flat, rows * length)
    return [reshaped_like(spread, x)] + [None] * (len(call.inputs) - 1)


top_k = define_op(
    "TopKV2",
    "input: T, k: Tk -> values: T, indices: index_type",
    sorted=True,
    T=dtypes.REALS,
    Tk=_SHORT_INDEX_TYPE,
    index_type=_SHORT_INDEX_TYPE,
)
top_k.shape(lambda x, k: _top_shapes(x.shape, static_int(k)))
top_k.kernel(lambda x, k: _top(x, k.item()))
top_k.gradient(_top_gradient)
top_k.batching(lambda x, k, **attrs: top_k(x.value, k.shared, **attrs))

top_k_v1 = define_op(
    "TopK", "input: T -> values: T, indices: int32", k=int, sorted=True, T=dtypes.REALS
)
top_k_v1.shape(lambda x, *, k: _top_shapes(x.shape, k))
top_k_v1.kernel(lambda x, *, k: _top(x, k))
top_k_v1.gradient(_top_gradient)
top_k_v1.batching(lambda x, **attrs: top_k_v1(x.value, **attrs))


def _bound_shape(sorted_rows: Any, values: Any) -> TensorShape:
    shapes = [TensorShape(x.shape).with_rank(2) for x in (sorted_rows, values)]
    return shapes[1].merge_with([shapes[0][0], None])


def _define_bound(op_type: str, side: Any) -> None:
    op = define_op(op_type, "sorted_inputs: T, values: T -> output: out_type", out_type=INDEX_TYPE)
    op.no_gradient().shape(_bound_shape)

    @op.kernel
    def kernel(sorted_rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        result = np.empty(_bound_shape(sorted_rows, values).as_list(), np.int64)
        for index, row in enumerate(sorted_rows):
            result[index] = row.searchsorted(values[index], side)
        return result

    @op.batching
    def batching(sorted_rows: Batched, values: Batched, **attrs: Any) -> Tensor:
        inputs = sorted_rows.stacked, values.stacked
        rows = [raw.Reshape(x, [count_between(x, 0, 2), count_between(x, 2, 3)]) for x in inputs]
        return raw.Reshape(op(*rows, **attrs), shape_of(inputs[1]))


_define_bound("LowerBound", "left")
_define_bound("UpperBound", "right")


def _distinct(x: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct slices in order of first appearance, each slice's number, and the counts."""
    if x.ndim == 1 and x.dtype.kind in "biu":
        _, first, numbers = np.unique(x, return_index=True, return_inverse=True)
        first, numbers = np.sort(first), first.argsort().argsort()[numbers]
    else:
        rows = np.moveaxis(x, axis, 0)
        table = rows.reshape(len(rows), math.prod(rows.shape[1:])).tolist()
        seen: dict[Any, int] = {}  # Each NaN is a new object, and so a value of its own.
        numbers = np.array([seen.setdefault(tuple(row), len(seen)) for row in table], np.int64)
        first = np.unique(numbers, return_index=True)[1]
    return x.take(first, axis), numbers, np.bincount(numbers)


def _unique_axis(shape: TensorShape, axes: list[Any] | None) -> int | None:
    if axes == []:
        shape.with_rank(1)
        return 0
    if axes is not None and len(axes) > 1:
        raise ValueError(f"axis must hold at most one axis, got {axes}.")
    if axes is None or axes[0] is None or shape.rank is None:
        return None
    return normalize_axis(axes[0], shape.rank)


def _define_unique(op_type: str, has_axis: bool, has_counts: bool) -> None:
    inputs = "x: T" + ", axis: Taxis" * has_axis
    outputs = "y: T, idx: out_idx" + ", count: out_idx" * has_counts
    attrs: dict[str, Any] = {"Taxis": LONG_INDEX_TYPE} if has_axis else {}
    op = define_op(op_type, f"{inputs} -> {outputs}", out_idx=INDEX_TYPE, **attrs)

    @op.shape
    def shape(x: Tensor, *given: Tensor) -> list[Any]:
        axis = _unique_axis(x.shape, static_ints(given[0]) if given else [])
        own = x.shape if given else x.shape.with_rank(1)
        values = unknown_shape(own.rank) if axis is None else with_size(own, axis, None)
        return [values, [None if axis is None else own[axis]], [None]][: 2 + has_counts]

    @op.kernel
    def kernel(x: np.ndarray, *given: np.ndarray) -> Any:
        axis = _unique_axis(TensorShape.of(x.shape), given[0].tolist() if given else [])
        return _distinct(x, axis or 0)[: 2 + has_counts]


for _has_axis in (False, True):
    _define_unique("Unique" + "V2" * _has_axis, _has_axis, has_counts=False)
    _define_unique("UniqueWithCounts" + "V2" * _has_axis, _has_axis, has_counts=True)

list_diff = define_op(
    "ListDiff", "x: T, y: T -> out: T, idx: out_idx", out_idx=INDEX_TYPE
).no_gradient()
list_diff.shape(lambda x, y: [[None], [None]])


@list_diff.kernel
def _list_diff_kernel(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError(f"x and y must be vectors, got the shapes {x.shape} and {y.shape}.")
    removed = set(y.tolist())
    places = np.flatnonzero([item not in removed for item in x.tolist()])
    return x[places], places


unravel_index = define_op(
    "UnravelIndex", "indices: Tidx, dims: Tidx -> output: Tidx", Tidx=INDEX_TYPE
).no_gradient()
unravel_index.shape(lambda i, dims: dims.shape.with_rank(1) + i.shape.with_rank_at_most(1))


@unravel_index.kernel
def _unravel_index_kernel(indices: np.ndarray, dims: np.ndarray) -> np.ndarray:
    if indices.ndim > 1 or dims.ndim != 1 or (dims <= 0).any():
        raise ValueError(f"dims must be a vector of positive sizes, got {dims}.")
    check_indices(indices, math.prod(dims.tolist()))
    return np.array(np.unravel_index(indices, dims.tolist()))
