"""Ops that write slices into a tensor or variable by index, and that deal rows out and back."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import static_value, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import (
    BAD_INDICES_POLICY,
    SHORT_INDICES,
    blank,
    check_indices,
    combine_rows,
    flat_rows,
    reshaped_like,
)
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import Batched, Gradients, same_shape, zeros_like
from headrace._engine.ops.gathers import with_row_numbers
from headrace._engine.ops.variables import variable_shape

# How an update is merged with the value that it lands on. None overwrites.
COMBINERS: dict[str, np.ufunc | None] = {
    "Update": None,
    "Add": np.add,
    "Sub": np.subtract,
    "Min": np.minimum,
    "Max": np.maximum,
    "Mul": np.multiply,
    "Div": np.divide,
}


def _check_row_updates(target: TensorShape, indices: TensorShape, updates: TensorShape) -> None:
    wanted = indices + target.with_rank_at_least(1)[1:]
    if updates.rank != 0 and not updates.is_compatible_with(wanted):
        raise ValueError(
            f"for indices {indices} into the shape {target}, updates must be a scalar or have the "
            f"shape {wanted}, got {updates}."
        )


def _check_dtypes(x: np.ndarray, updates: np.ndarray) -> None:
    if updates.dtype != x.dtype:
        raise ValueError(f"cannot update values of dtype {x.dtype} by ones of {updates.dtype}.")


def _merge_rows(kind: str, x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    """Merge updates into rows of the C-ordered `x`. Nothing is written if they are refused."""
    _check_row_updates(*[TensorShape.of(array.shape) for array in (x, indices, updates)])
    _check_dtypes(x, updates)
    check_indices(indices, len(x))
    table = x.reshape(len(x), math.prod(x.shape[1:]))
    shape = indices.size, table.shape[1]
    updates = updates.reshape(shape) if updates.ndim else np.broadcast_to(updates, shape)
    if kind == "Div" and x.dtype.kind in "iu":  # Integers are divided toward zero.
        if not updates.all():
            raise ValueError("updates must not contain 0.")
        for row, divisor in zip(indices.flat, updates, strict=True):
            table[row] = (table[row] - np.fmod(table[row], divisor)) // divisor
    else:
        combine_rows(COMBINERS[kind], table, indices.reshape(-1), updates)
    return x


def _check_nd_updates(target: TensorShape, indices: TensorShape, updates: TensorShape) -> None:
    if indices.rank is None or indices.with_rank_at_least(1)[-1] is None:
        return
    depth = indices[-1]
    if not updates.is_compatible_with(indices[:-1] + target.with_rank_at_least(depth)[depth:]):
        raise ValueError(
            f"for indices {indices} into the shape {target}, updates must have the shape "
            f"{indices[:-1] + target[depth:]}, got {updates}."
        )


def _scatter_into(
    kind: str, x: np.ndarray, indices: np.ndarray, updates: np.ndarray, policy: str
) -> np.ndarray:
    _check_dtypes(x, updates)
    if not indices.size and not updates.size:
        return x
    _check_nd_updates(*[TensorShape.of(array.shape) for array in (x, indices, updates)])
    rows, inside = flat_rows(indices, x.shape, policy)
    depth = indices.shape[-1]
    table = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    updates = updates.reshape(len(rows), table.shape[1])
    if inside is not None:
        rows, updates = rows[inside], updates[inside]
    combine_rows(COMBINERS[kind], table, rows, updates)
    return x


def scatter_slices(
    kind: str, x: np.ndarray, indices: np.ndarray, updates: np.ndarray, policy: str = ""
) -> np.ndarray:
    """A copy of `x` with updates merged into the slices at some coordinates."""
    return _scatter_into(kind, x.copy(), indices, updates, policy)


def _define_resource_scatter(kind: str) -> None:
    op = define_op(
        f"ResourceScatter{kind}",
        "resource: resource, indices: Tindices, updates: dtype ->",
        Effect.WRITES,
        Tindices=dtypes.INDICES,
    )
    op.shape(lambda ref, i, new: _check_row_updates(variable_shape(ref), i.shape, new.shape))
    op.kernel(lambda ref, i, new: ref.item().modify(lambda x: _merge_rows(kind, x, i, new)))


def _define_resource_scatter_nd(kind: str) -> None:
    op = define_op(
        f"ResourceScatterNd{kind}",
        "ref: resource, indices: Tindices, updates: T ->",
        Effect.WRITES,
        Tindices=dtypes.INDICES,
        use_locking=True,
        bad_indices_policy=BAD_INDICES_POLICY,
    )
    op.shape(lambda ref, i, new: _check_nd_updates(variable_shape(ref), i.shape, new.shape))

    @op.kernel
    def kernel(ref: np.ndarray, i: np.ndarray, new: np.ndarray, *, bad_indices_policy: str) -> None:
        ref.item().modify(lambda x: _scatter_into(kind, x, i, new, bad_indices_policy))


def _policy(call: OpCall) -> dict[str, Any]:
    return {"bad_indices_policy": call.attrs["bad_indices_policy"]}


scatter_nd = define_op(
    "ScatterNd",
    "indices: Tindices, updates: T, shape: Tindices -> output: T",
    Tindices=SHORT_INDICES,
    bad_indices_policy=BAD_INDICES_POLICY,
)


@scatter_nd.shape
def _scatter_nd_shape(indices: Tensor, updates: Tensor, shape: Tensor) -> TensorShape:
    shape.shape.with_rank(1)
    if indices.shape.num_elements() != 0:
        _check_nd_updates(value_as_shape(shape), indices.shape, updates.shape)
    return value_as_shape(shape)


@scatter_nd.kernel
def _scatter_nd_kernel(
    indices: np.ndarray, updates: np.ndarray, shape: np.ndarray, *, bad_indices_policy: str
) -> np.ndarray:
    zeros = blank(shape.tolist(), updates.dtype)
    return _scatter_into("Add", zeros, indices, updates, bad_indices_policy)


@scatter_nd.gradient
def _scatter_nd_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return None, raw.GatherNd(upstream, call.inputs[0], **_policy(call)), None


@scatter_nd.batching
def _scatter_nd_batching(indices: Batched, updates: Batched, shape: Batched, **attrs: Any) -> Any:
    sizes = shape.with_batch_size(shape.shared)
    return scatter_nd(with_row_numbers(indices), updates.stacked, sizes, **attrs)


def _tensor_scatter_gradient(kind: str, call: OpCall, upstream: Tensor) -> Gradients:
    x, indices, updates = call.inputs
    pick = functools.partial(raw.GatherNd, **_policy(call))
    if kind == "Update":
        rest = raw.TensorScatterUpdate(upstream, indices, zeros_like(updates), **_policy(call))
        return rest, None, pick(upstream, indices)
    if kind in ("Add", "Sub"):
        picked = pick(upstream, indices)
        return upstream, None, picked if kind == "Add" else -picked
    # All the values that equal the extreme share its gradient.
    (result,) = call.outputs
    kept = cast(raw.Equal(x, result), x.dtype)
    won = cast(raw.Equal(updates, pick(result, indices)), x.dtype)
    share = upstream / raw.TensorScatterAdd(kept, indices, won, **_policy(call))
    return share * kept, None, pick(share, indices) * won


def _define_tensor_scatter(op_type: str, kind: str, first: str = "tensor") -> OpDef:
    op = define_op(
        op_type,
        f"{first}: T, indices: Tindices, updates: T -> output: T",
        Tindices=SHORT_INDICES,
        bad_indices_policy=BAD_INDICES_POLICY,
    )
    op.gradient(functools.partial(_tensor_scatter_gradient, kind))

    @op.shape
    def shape(x: Tensor, indices: Tensor, updates: Tensor) -> TensorShape:
        if indices.shape.num_elements() != 0:
            _check_nd_updates(x.shape, indices.shape, updates.shape)
        return x.shape

    @op.kernel
    def kernel(x: np.ndarray, i: np.ndarray, new: np.ndarray, *, bad_indices_policy: str) -> Any:
        if new.shape[: i.ndim - 1] != i.shape[:-1]:  # Even if both are empty.
            _check_nd_updates(*[TensorShape.of(array.shape) for array in (x, i, new)])
        return scatter_slices(kind, x, i, new, bad_indices_policy)

    @op.batching
    def batching(x: Batched, indices: Batched, updates: Batched, **attrs: Any) -> Tensor:
        return op(x.stacked, with_row_numbers(indices), updates.stacked, **attrs)

    return op


def _define_inplace(kind: str) -> None:
    op = define_op(f"Inplace{kind}", "x: T, i: int32, v: T -> y: T").no_gradient()
    op.shape(same_shape)
    op.kernel(lambda x, i, v: _merge_rows(kind, x.copy(), i % len(x), v))


_define_tensor_scatter("ScatterNdNonAliasingAdd", "Add", "input")
for _kind in COMBINERS:
    _define_resource_scatter(_kind)
    if _kind not in ("Mul", "Div"):
        _define_resource_scatter_nd(_kind)
        _define_tensor_scatter(f"TensorScatter{_kind}", _kind)
    if _kind in ("Update", "Add", "Sub"):
        _define_inplace(_kind)


def _row_shape(data: Any, indices: Any) -> TensorShape:
    """What is left of the shape of `data` after that of `indices`, with which it must start."""
    whole, start = TensorShape(data.shape), TensorShape(indices.shape)
    if start.rank is None:
        return UNKNOWN
    if not whole[: start.rank].is_compatible_with(start):
        raise ValueError(f"the shape {whole} of the data must start with {start}, the indices'.")
    return whole[start.rank :]


partition = define_op(
    "DynamicPartition", "data: T, partitions: int32 -> outputs: num_partitions * T"
)


@partition.shape
def _partition_shape(data: Tensor, parts: Tensor, *, num_partitions: int) -> list[TensorShape]:
    return [TensorShape([None]) + _row_shape(data, parts)] * num_partitions


@partition.kernel
def _partition_kernel(data: np.ndarray, parts: np.ndarray, *, num_partitions: int) -> list[Any]:
    check_indices(parts, num_partitions, "partitions")
    rows = data.reshape(parts.size, *_row_shape(data, parts))
    ends = np.bincount(parts.reshape(-1), minlength=num_partitions).cumsum()
    return np.split(rows[parts.reshape(-1).argsort(kind="stable")], ends[:-1])


@partition.gradient
def _partition_gradient(call: OpCall, *upstream: Tensor) -> Gradients:
    data, parts = call.inputs
    numbers = reshaped_like(raw.Range(0, raw.Size(parts), 1), parts)
    places = partition(numbers, parts, num_partitions=len(upstream))
    return reshaped_like(raw.DynamicStitch(places, upstream), data), None


def _stitched_row(indices: list[Any], data: list[Any]) -> TensorShape:
    return functools.reduce(TensorShape.merge_with, map(_row_shape, data, indices))


def _stitch_shape(indices: list[Tensor], data: list[Tensor]) -> TensorShape:
    values = [value for value in map(static_value, indices) if value is not None]
    count = max(v.max(initial=-1) for v in values) + 1 if len(values) == len(indices) else None
    return TensorShape([count]) + _stitched_row(indices, data)


def _stitch_kernel(indices: list[np.ndarray], data: list[np.ndarray]) -> np.ndarray:
    row = _stitched_row(indices, data).as_list()
    result = blank([max(i.max(initial=-1) for i in indices) + 1, *row], data[0].dtype)
    for places, values in zip(indices, data, strict=True):
        check_indices(places, len(result))
        result[places.reshape(-1)] = values.reshape(places.size, *row)
    return result


def _stitch_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    indices = call.inputs[: len(call.inputs) // 2]
    # Only the last row that is written to a place is seen. Stitching the rows' numbers tells which.
    flat = [raw.Reshape(places, [-1]) for places in indices]
    ends = itertools.accumulate(map(raw.Size, flat), initial=0)
    numbers = [raw.Range(start, stop, 1) for start, stop in itertools.pairwise(ends)]
    winners = raw.DynamicStitch(flat, numbers)
    gradients = []
    for places, own in zip(flat, numbers, strict=True):
        is_seen = raw.Equal(raw.GatherV2(winners, places, 0), own)
        rows = raw.GatherV2(upstream, places, 0)
        gradients.append(raw.Select(is_seen, rows, zeros_like(rows)))
    return [None] * len(indices) + [*map(reshaped_like, gradients, call.inputs[len(indices) :])]


for _name in ("DynamicStitch", "ParallelDynamicStitch"):
    _op = define_op(_name, "indices: N * int32, data: N * T -> merged: T")
    _op.shape(_stitch_shape)
    _op.kernel(_stitch_kernel)
    _op.gradient(_stitch_gradient)
