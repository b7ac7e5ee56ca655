"""Ops that rearrange a sparse tensor, or make it dense."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_ints, static_value, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import check_indices, flat_rows, joined
from headrace._engine.ops._numeric import size_along
from headrace._engine.ops._rules import Gradients, normalize_axis, unbroadcast
from headrace._engine.ops._sparse_rules import (
    check_ordered,
    check_parts,
    parts_shapes,
    row_major_order,
    sparse_input,
    values_at,
)
from headrace._engine.ops.joins import concat_offsets
from headrace._engine.ops.shapes import filled_sizes

_OUTPUT = sparse_input("output_")
_Parts = tuple[np.ndarray, np.ndarray, np.ndarray]

to_dense = define_op(
    "SparseToDense",
    "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T"
    " -> dense: T",
    validate_indices=True,
    Tindices=dtypes.INDICES,
)
to_dense.shape(lambda indices, shape, values, default: value_as_shape(shape))


@to_dense.kernel
def _to_dense_kernel(
    indices: np.ndarray,
    shape: np.ndarray,
    values: np.ndarray,
    default: np.ndarray,
    *,
    validate_indices: bool,
) -> np.ndarray:
    table = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    check_parts(table, values if values.ndim else np.empty(len(table), bool), shape)
    result = np.full(shape.tolist(), default.reshape(()), values.dtype)
    rows = flat_rows(table, result.shape)[0]
    if validate_indices and (rows[1:] <= rows[:-1]).any():
        check_ordered(table)
    result.reshape(-1)[rows] = values
    return result


@to_dense.gradient
def _to_dense_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    indices, _, values, _ = call.inputs
    table = raw.Reshape(indices, [-1, 1]) if indices.shape.rank in (0, 1) else indices
    picked, rest = raw.GatherNd(upstream, table), None
    if call.needed[3]:
        rest = raw.Sum(raw.Reshape(upstream, [-1]), 0) - raw.Sum(picked, 0)
    return None, None, unbroadcast(picked, values), rest


reshape = define_op(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64"
    " -> output_indices: int64, output_shape: int64",
).no_gradient()


@reshape.shape
def _reshape_shape(indices: Tensor, shape: Tensor, new_shape: Tensor) -> list[Any]:
    rank = new_shape.shape.with_rank(1)[0]
    return [[indices.shape.with_rank(2)[0], rank], [rank]]


@reshape.known_value
def _reshape_value(indices: Tensor, shape: Tensor, new_shape: Tensor) -> list[Any]:
    old, new = static_value(shape), static_ints(new_shape)
    if old is not None and new is not None and None not in new:
        return [None, filled_sizes(tuple(old.tolist()), new)]
    sizes = value_as_shape(new_shape).sizes
    return [None, None if sizes is None else np.array(sizes, object)]


@reshape.kernel
def _reshape_kernel(indices: np.ndarray, shape: np.ndarray, new_shape: np.ndarray) -> Any:
    old = tuple(shape.tolist())
    sizes = filled_sizes(old, new_shape.tolist())
    if list(old) == sizes:
        return indices, shape
    if math.prod(old) >= 2**63:
        raise ValueError(f"the shape {old} has too many elements to number in 64 bits.")
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)
    return flat_rows(indices, old)[0][:, None] // strides % np.array(sizes, np.int64), sizes


reorder = define_op(
    "SparseReorder", f"{sparse_input('input_')} -> output_indices: int64, output_values: T"
)
reorder.shape(lambda *parts: parts_shapes(*check_parts(*parts)[::-1])[:2])


@reorder.kernel
def _reorder_kernel(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> Any:
    check_parts(indices, values, shape)
    order = row_major_order(indices)
    return indices[order], values[order]


def _numbers(count: Any) -> Tensor:
    return raw.Range(0, count, 1)


@reorder.gradient
def _reorder_gradient(call: OpCall, _: Any, upstream: Tensor) -> Gradients:
    indices, values, shape = call.inputs
    order = reorder(indices, _numbers(size_along(values, 0)), shape)[1]
    return None, raw.GatherV2(upstream, raw.InvertPermutation(order), 0), None


fill_rows = define_op(
    "SparseFillEmptyRows",
    f"{sparse_input('', shape='dense_shape')}, default_value: T -> output_indices: int64,"
    " output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
)


@fill_rows.shape
def _fill_rows_shape(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Any]:
    count, rank = check_parts(indices, values, shape)
    default.shape.with_rank(0)
    return [[None, rank], [None], value_as_shape(shape)[:1], [count]]


@fill_rows.kernel
def _fill_rows_kernel(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, default: np.ndarray
) -> Any:
    check_parts(indices, values, shape)
    check_indices(indices[:, 0], shape[0], "the row of indices")
    is_empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.zeros((is_empty.sum(), len(shape)), np.int64)
    added[:, 0] = np.flatnonzero(is_empty)
    table = np.concatenate([indices, added])
    filled = np.concatenate([values, np.broadcast_to(default.reshape(()), len(added))])
    order = table[:, 0].argsort(kind="stable")
    return table[order], filled[order], is_empty, order.argsort()[: len(indices)]


@fill_rows.gradient
def _fill_rows_gradient(call: OpCall, _: Any, upstream: Tensor, *others: Any) -> Gradients:
    values, default = fill_rows_grad(call.outputs[3], upstream)
    return None, values, None, default


fill_rows_grad = define_op(
    "SparseFillEmptyRowsGrad",
    "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T",
)
fill_rows_grad.shape(lambda places, upstream: [places.shape.with_rank(1), []])


@fill_rows_grad.kernel
def _fill_rows_grad_kernel(places: np.ndarray, upstream: np.ndarray) -> Any:
    check_indices(places, len(upstream), "reverse_index_map")
    return upstream[places], np.delete(upstream, places).sum()


@fill_rows_grad.gradient
def _fill_rows_grad_gradient(call: OpCall, values: Tensor, default: Tensor) -> Gradients:
    places, upstream = call.inputs
    filled = raw.Fill(raw.Shape(upstream), default)
    return None, raw.TensorScatterUpdate(filled, raw.ExpandDims(places, 1), values)


concat = define_op(
    "SparseConcat",
    f"indices: N * int64, values: N * T, shapes: N * int64 -> {_OUTPUT}",
    concat_dim=int,
)


@concat.shape
def _concat_shape(indices: list[Tensor], values: list[Tensor], shapes: list[Tensor]) -> list[Any]:
    counts: Any = [check_parts(*parts)[0] for parts in zip(indices, values, shapes, strict=True)]
    rank = functools.reduce(TensorShape.merge_with, [shape.shape for shape in shapes])[0]
    return parts_shapes(rank, None if None in counts else sum(counts))


@concat.kernel
def _concat_kernel(indices: Any, values: Any, shapes: Any, *, concat_dim: int) -> _Parts:
    offsets = concat_offsets(np.array(concat_dim), shapes)
    table = np.concatenate([own + offset for own, offset in zip(indices, offsets, strict=True)])
    whole = np.concatenate(values)
    check_parts(table, whole, shapes[0])
    order = row_major_order(table)
    return table[order], whole[order], offsets[-1] + shapes[-1]


@concat.gradient
def _concat_gradient(call: OpCall, _: Any, upstream: Tensor, __: Any) -> Gradients:
    count = call.attrs["N"]
    indices, values, shapes = (call.inputs[i * count : (i + 1) * count] for i in range(3))
    lengths = joined([size_along(part, 0) for part in values])
    numbers = raw.SplitV(_numbers(raw.Sum(lengths, 0)), lengths, 0, num_split=count)
    order = concat(indices, numbers, shapes, concat_dim=call.attrs["concat_dim"])[1]
    picked = raw.GatherV2(upstream, raw.InvertPermutation(order), 0)
    return [None] * count + raw.SplitV(picked, lengths, 0, num_split=count) + [None] * count


slice_ = define_op("SparseSlice", f"{sparse_input('')}, start: int64, size: int64 -> {_OUTPUT}")
slice_.shape(lambda *inputs: parts_shapes(check_parts(*inputs[:3])[1]))


@slice_.kernel
def _slice_kernel(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, start: np.ndarray, size: np.ndarray
) -> _Parts:
    check_parts(indices, values, shape)
    if not start.shape == size.shape == shape.shape or (start < 0).any() or (size < 0).any():
        raise ValueError(f"start {start} and size {size} need a number from 0 for each of {shape}.")
    moved = indices - start
    kept = ((moved >= 0) & (moved < size)).all(1)
    return moved[kept], values[kept], np.clip(shape - start, 0, size)


@slice_.gradient
def _slice_gradient(call: OpCall, _: Any, upstream: Tensor, __: Any) -> Gradients:
    picked = slice_grad(upstream, call.inputs[0], call.inputs[3], call.outputs[0])
    return None, picked, None, None, None


slice_grad = define_op(
    "SparseSliceGrad",
    "backprop_val_grad: T, input_indices: int64, input_start: int64, output_indices: int64"
    " -> val_grad: T",
)
slice_grad.shape(lambda upstream, indices, start, sliced: indices.shape.with_rank(2)[:1])
slice_grad.kernel(lambda up, indices, start, sliced: values_at(indices, sliced + start, up))


@slice_grad.gradient
def _slice_grad_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    _, indices, start, sliced = call.inputs
    return slice_grad(upstream, sliced, -start, indices), None, None, None


split = define_op(
    "SparseSplit",
    f"split_dim: int64, {sparse_input('')} -> output_indices: num_split * int64,"
    " output_values: num_split * T, output_shape: num_split * int64",
)


@split.shape
def _split_shape(axis: Tensor, *parts: Tensor, num_split: int) -> list[Any]:
    return [[shape] * num_split for shape in parts_shapes(check_parts(*parts)[1])]


@split.kernel
def _split_kernel(axis: np.ndarray, *parts: np.ndarray, num_split: int) -> list[Any]:
    indices, values, shape = parts
    along = np.arange(len(shape)) == normalize_axis(axis.item(), len(shape))
    total = shape[along].item()
    if not 0 < num_split <= total:
        raise ValueError(f"cannot split an axis of size {total} into {num_split} parts.")
    lengths = total // num_split + (np.arange(num_split) < total % num_split)
    pieces = [
        _slice_kernel(indices, values, shape, along * start, np.where(along, length, shape))
        for start, length in zip(lengths.cumsum() - lengths, lengths, strict=True)
    ]
    return [list(column) for column in zip(*pieces, strict=True)]
