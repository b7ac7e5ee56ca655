"""Ops that pick slices of a tensor or variable by index."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, unknown_shape
from headrace._engine.core.static import static_int, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import (
    BAD_INDICES_POLICY,
    SHORT_INDICES,
    blank,
    check_indices,
    combine_rows,
    count_between,
    flat_rows,
    int_or_tensor,
    joined,
    known,
    reshaped_like,
    zero_of,
)
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    int_vector,
    normalize_axis,
    rank_of,
    shape_of,
)
from headrace._engine.ops.variables import variable_shape


def _gathered_shape(
    params: TensorShape, indices: TensorShape, axis: int | None, batch_dims: int
) -> TensorShape:
    if params.with_rank_at_least(1).rank is None or indices.rank is None:
        return UNKNOWN
    batch = batch_dims + len(indices) * (batch_dims < 0)
    if not 0 <= batch <= len(indices):
        raise ValueError(f"batch_dims {batch_dims} is out of range for indices of shape {indices}.")
    if axis is None:
        return unknown_shape(len(params) + len(indices) - 1 - batch)
    axis = normalize_axis(axis, len(params))
    if batch > axis or not params[:batch].is_compatible_with(indices[:batch]):
        raise ValueError(
            f"params {params} and indices {indices} must share their first {batch} sizes "
            f"(batch_dims), and axis {axis} must come after those."
        )
    shared = params[:batch].merge_with(indices[:batch])
    return shared + params[batch:axis] + indices[batch:] + params[axis + 1 :]


def _take(params: np.ndarray, indices: np.ndarray, axis: int, batch_dims: int = 0) -> np.ndarray:
    axis = normalize_axis(axis, params.ndim)
    if 0 in params.shape[:axis] + params.shape[axis + 1 :]:  # Nothing is read, so no index is bad.
        shapes = TensorShape(params.shape), TensorShape(indices.shape)
        return blank(_gathered_shape(*shapes, axis, batch_dims).as_list(), params.dtype)
    check_indices(indices, params.shape[axis])
    if not batch_dims:
        shape = params.shape[:axis] + indices.shape + params.shape[axis + 1 :]
        return params.take(indices.reshape(-1), axis).reshape(shape)
    sizes = _gathered_shape(TensorShape(params.shape), TensorShape(indices.shape), axis, batch_dims)
    batch = batch_dims + indices.ndim * (batch_dims < 0)
    rows, middle = math.prod(params.shape[:batch]), math.prod(params.shape[batch:axis])
    starts = np.arange(rows * middle).reshape(rows, middle, 1) * params.shape[axis]
    places = starts + indices.reshape(rows, 1, math.prod(indices.shape[batch:]))
    table = params.reshape(math.prod(params.shape[: axis + 1]), *params.shape[axis + 1 :])
    return table.take(places, 0).reshape(sizes.as_list())


def _rows_gradient(dense_shape: Tensor, indices: Tensor, upstream: Tensor) -> IndexedSlices:
    if indices.shape.rank != 1:
        row = value_as_shape(dense_shape)[1:]
        sizes = row.as_list() if row.is_fully_defined() else dense_shape[1:]
        upstream = raw.Reshape(upstream, joined([count_between(indices, 0, None)], sizes))
        indices = raw.Reshape(indices, [-1])
    return IndexedSlices(upstream, indices, dense_shape)


def _gather_gradient(
    params: Tensor, indices: Tensor, axis: Any, batch: Any, upstream: Tensor
) -> Any:
    if isinstance(axis, int) and axis == 0:
        return _rows_gradient(shape_of(params), indices, upstream)
    if not isinstance(axis, int) or axis < 0:
        axis = axis % rank_of(params)
    if batch < 0:
        batch = batch + rank_of(indices)
    rows, middle = count_between(params, 0, batch), count_between(params, batch, axis)
    length, inner = count_between(params, axis, axis + 1), count_between(params, axis + 1, None)
    picks = count_between(indices, batch, None)
    # With the picked axis next to the batch, one segment sum serves all rows.
    places = raw.Reshape(cast(indices, dtypes.int32), [rows, picks])
    places += raw.Reshape(raw.Range(0, rows, 1) * length, [rows, 1])
    moved = raw.Transpose(raw.Reshape(upstream, [rows, middle, picks, inner]), [0, 2, 1, 3])
    summed = raw.Reshape(segment_sum(moved, places, rows * length), [rows, length, middle, inner])
    return reshaped_like(raw.Transpose(summed, [0, 2, 1, 3]), params)


gather = define_op(
    "GatherV2",
    "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams",
    batch_dims=0,
    Tindices=SHORT_INDICES,
    Taxis=dtypes.INDICES,
)
gather.moved_inputs = 1
gather.kernel(lambda x, indices, axis, *, batch_dims: _take(x, indices, axis.item(), batch_dims))


@gather.shape
def _gather_shape(params: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> TensorShape:
    return _gathered_shape(params.shape, indices.shape, static_int(axis), batch_dims)


@gather.gradient
def _gather_v2_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    params, indices, axis = call.inputs
    batch = call.attrs["batch_dims"]
    return _gather_gradient(params, indices, int_or_tensor(axis), batch, upstream), None, None


def _gather_rows(params: Batched, indices: Batched, axis: int, batch: int) -> Tensor:
    axis = axis % params.row_rank if axis < 0 else axis
    batch = batch + indices.row_rank if batch < 0 else batch
    if not batch and not indices.is_stacked:
        return gather(params.value, indices.value, axis + 1)
    if not batch and not params.is_stacked:
        picked = gather(params.value, indices.value, axis)
        if not axis:
            return picked
        rest = range(axis + 1, params.row_rank + indices.row_rank)
        return raw.Transpose(picked, [axis, *range(axis), *rest])
    return gather(params.stacked, indices.stacked, axis + 1, batch_dims=batch + 1)


gather.batching(lambda x, i, axis, *, batch_dims: _gather_rows(x, i, known(axis), batch_dims))

gather_v1 = define_op(
    "Gather",
    "params: Tparams, indices: Tindices -> output: Tparams",
    validate_indices=True,
    Tindices=dtypes.INDICES,
)
gather_v1.moved_inputs = 1
gather_v1.shape(lambda params, indices: _gathered_shape(params.shape, indices.shape, 0, 0))
gather_v1.kernel(lambda params, indices: _take(params, indices, 0))
gather_v1.gradient(
    lambda call, up: (_rows_gradient(shape_of(call.inputs[0]), call.inputs[1], up), None)
)
gather_v1.batching(lambda params, indices: _gather_rows(params, indices, 0, 0))

resource_gather = define_op(
    "ResourceGather",
    "resource: resource, indices: Tindices -> output: dtype",
    Effect.READS,
    batch_dims=0,
    validate_indices=True,
    Tindices=dtypes.INDICES,
)


@resource_gather.shape
def _resource_gather_shape(resource: Tensor, indices: Tensor, *, batch_dims: int) -> TensorShape:
    return _gathered_shape(variable_shape(resource), indices.shape, batch_dims, batch_dims)


@resource_gather.kernel
def _resource_gather_kernel(resource: np.ndarray, indices: np.ndarray, *, batch_dims: int) -> Any:
    return _take(resource.item().read(), indices, batch_dims, batch_dims)


def _shape_of_variable(resource: Tensor) -> Tensor:
    shape = variable_shape(resource)
    return int_vector(shape.as_list()) if shape.is_fully_defined() else raw.VariableShape(resource)


@resource_gather.gradient
def _resource_gather_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (resource, indices), batch = call.inputs, call.attrs["batch_dims"]
    if not batch:
        return _rows_gradient(_shape_of_variable(resource), indices, upstream), None
    params = raw.ReadVariableOp(resource, dtype=upstream.dtype)
    return _gather_gradient(params, indices, batch, batch, upstream), None


@resource_gather.batching
def _resource_gather_batching(resource: Batched, indices: Batched, **attrs: Any) -> Tensor:
    if attrs["batch_dims"]:
        raise NotImplementedError("the variable has no batch axis")
    return resource_gather(resource.shared, indices.value, **attrs)


def _nd_shape(params: TensorShape, indices: TensorShape) -> TensorShape:
    depth = indices.with_rank_at_least(1)[-1]
    if depth is None:
        return UNKNOWN
    if params.rank is not None and depth > params.rank:
        raise ValueError(
            f"indices of shape {indices} hold {depth} coordinates each, but params has only the "
            f"shape {params}."
        )
    return indices[:-1] + params[depth:]


gather_nd = define_op(
    "GatherNd",
    "params: Tparams, indices: Tindices -> output: Tparams",
    Tindices=SHORT_INDICES,
    bad_indices_policy=BAD_INDICES_POLICY,
)
gather_nd.shape(lambda params, indices: _nd_shape(params.shape, indices.shape))


@gather_nd.kernel
def _take_nd(
    params: np.ndarray, indices: np.ndarray, *, bad_indices_policy: str = ""
) -> np.ndarray:
    rows, inside = flat_rows(indices, params.shape, bad_indices_policy)
    depth = indices.shape[-1]
    table = params.reshape(math.prod(params.shape[:depth]), *params.shape[depth:])
    if inside is None:
        picked = table.take(rows, 0)
    else:
        picked = blank((len(rows), *table.shape[1:]), table.dtype)
        picked[inside] = table[rows[inside]]
    return picked.reshape(indices.shape[:-1] + table.shape[1:])


def _nd_gradient(shape: Tensor, indices: Tensor, upstream: Tensor, policy: str = "") -> Any:
    if indices.shape.rank == 2 and indices.shape[1] == 1 and policy != "IGNORE":
        return IndexedSlices(upstream, raw.Reshape(indices, [-1]), shape)
    sizes = cast(shape, indices.dtype)
    return raw.ScatterNd(indices, upstream, sizes, bad_indices_policy=policy)


@gather_nd.gradient
def _gather_nd_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    params, indices = call.inputs
    return _nd_gradient(shape_of(params), indices, upstream, call.attrs["bad_indices_policy"]), None


def with_row_numbers(indices: Batched) -> Tensor:
    """Stacked coordinates, each with the number of its row in the batch put first."""
    stacked = indices.stacked
    numbers = raw.Reshape(raw.Range(0, indices.size, 1), [-1] + [1] * indices.row_rank)
    column = raw.BroadcastTo(cast(numbers, stacked.dtype), joined(shape_of(stacked)[:-1], [1]))
    return raw.ConcatV2([column, stacked], -1)


@gather_nd.batching
def _gather_nd_batching(params: Batched, indices: Batched, **attrs: Any) -> Tensor:
    places = with_row_numbers(indices) if params.is_stacked else indices.value
    return gather_nd(params.value, places, **attrs)


resource_gather_nd = define_op(
    "ResourceGatherNd",
    "resource: resource, indices: Tindices -> output: dtype",
    Effect.READS,
    Tindices=dtypes.INDICES,
)
resource_gather_nd.shape(lambda resource, i: _nd_shape(variable_shape(resource), i.shape))
resource_gather_nd.kernel(lambda resource, indices: _take_nd(resource.item().read(), indices))


@resource_gather_nd.gradient
def _resource_gather_nd_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return _nd_gradient(_shape_of_variable(call.inputs[0]), call.inputs[1], upstream), None


# The transpose of a gather, which also makes an IndexedSlices dense.
segment_sum = define_op(
    "UnsortedSegmentSum",
    "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T",
    T=dtypes.NUMBERS,
    Tindices=SHORT_INDICES,
    Tnumsegments=INDEX_TYPE,
)


@segment_sum.shape
def _segment_sum_shape(data: Tensor, ids: Tensor, count: Tensor) -> TensorShape:
    rank = ids.shape.rank
    if rank is None:
        return UNKNOWN
    if not data.shape[:rank].is_compatible_with(ids.shape):
        raise ValueError(f"data of shape {data.shape} must start with the ids' shape {ids.shape}.")
    return TensorShape([static_int(count)]) + data.shape[rank:]


@segment_sum.kernel
def _segment_sum_kernel(data: np.ndarray, ids: np.ndarray, count: np.ndarray) -> np.ndarray:
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError  # The shape rule words it.
    row = data.shape[ids.ndim :]
    result = np.zeros((count.item(), math.prod(row)), data.dtype)
    rows, updates = ids.reshape(-1), data.reshape(ids.size, result.shape[1])
    if rows.size and rows.min() < 0:  # A negative id drops its row.
        rows, updates = rows[rows >= 0], updates[rows >= 0]
    check_indices(rows, len(result), "segment_ids")
    combine_rows(np.add, result, rows, updates)
    return result.reshape(len(result), *row)


@segment_sum.gradient
def _segment_sum_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    ids = call.inputs[1]
    # Negative ids pick a row of zeros, which is put first.
    zeros = raw.Fill(joined([1], shape_of(upstream)[1:]), zero_of(upstream.dtype))
    return gather(raw.ConcatV2([zeros, upstream], 0), raw.Maximum(ids + 1, 0), 0), None, None


@segment_sum.batching
def _segment_sum_batching(data: Batched, ids: Batched, count: Batched) -> Tensor:
    length, own = int_or_tensor(count.shared), cast(ids.stacked, dtypes.int32)
    starts = raw.Reshape(raw.Range(0, ids.size, 1) * length, [-1] + [1] * ids.row_rank)
    # An id past the end must fail, not land in the next row.
    places = raw.SelectV2(own < length, own + starts, ids.size * length)
    summed = segment_sum(data.stacked, raw.SelectV2(own < 0, -1, places), ids.size * length)
    return raw.Reshape(summed, joined([ids.size, length], shape_of(summed)[1:]))
