"""Ops on the parts of a ragged tensor: its flat values, and the row splits of each axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import static_int, static_ints, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import LONG_INDEX_TYPE, check_indices
from headrace._engine.ops._rules import Gradients, shape_of, unbroadcast

SPLITS_TYPE: dict[str, Any] = {"Tsplits": LONG_INDEX_TYPE}
PARTS = "rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: "


def splits_of(lengths: Any) -> np.ndarray:
    """The row splits of rows with these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _offsets(splits: np.ndarray) -> np.ndarray:
    """The position of each value in its row."""
    return np.arange(splits[-1]) - np.repeat(splits[:-1], np.diff(splits))


def check_splits(nested: Sequence[np.ndarray], values: np.ndarray) -> None:
    """Refuse row splits that do not describe `values`."""
    if any(splits.ndim != 1 or not splits.size for splits in nested) or not values.ndim:
        raise ValueError("row splits must be vectors that are not empty, and values not a scalar.")
    counts = [*[len(splits) - 1 for splits in nested[1:]], len(values)]
    for splits, count in zip(nested, counts, strict=False):
        if splits[0] != 0 or splits[-1] != count or (np.diff(splits) < 0).any():
            raise ValueError(f"row splits must rise from 0 to {count}, got {splits}.")


def _coordinates(nested: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each outer axis, the index of each flat value along it."""
    columns = [np.arange(len(nested[0]) - 1)]
    for splits in nested:
        columns = [*[np.repeat(column, np.diff(splits)) for column in columns], _offsets(splits)]
    return columns


def _bounding_shape(nested: Sequence[np.ndarray], values: np.ndarray) -> list[int]:
    widths = [np.diff(splits).max(initial=0) for splits in nested]
    return [len(nested[0]) - 1, *widths, *values.shape[1:]]


_range = define_op(
    "RaggedRange",
    "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T",
    T=Attr(
        "type", dtypes.int32, dtypes.INDICES | {dtypes.bfloat16, dtypes.float32, dtypes.float64}
    ),
    **SPLITS_TYPE,
).no_gradient()


@_range.shape
def _range_shape(*bounds: Tensor) -> Any:
    rows = TensorShape([None])
    for bound in bounds:
        if bound.shape.with_rank_at_most(1).rank == 1:
            rows = rows.merge_with(bound.shape)
    count = 1 if all(bound.shape.rank == 0 for bound in bounds) else rows[0]
    return [None if count is None else count + 1], [None]


@_range.kernel
def _range_kernel(*bounds: np.ndarray) -> Any:
    if len({bound.shape for bound in bounds} - {()}) > 1 or any(b.ndim > 1 for b in bounds):
        raise ValueError("starts, limits and deltas must be scalars, or vectors of one length.")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not deltas.all():
        raise ValueError("a delta must not be 0.")
    if starts.dtype.kind == "i":
        lengths = -((starts.astype(np.int64) - limits) // deltas)
    else:
        lengths = np.ceil((limits - starts) / deltas).astype(np.int64)
    lengths = np.maximum(lengths, 0)
    splits = splits_of(lengths)
    return splits, np.repeat(starts, lengths) + _offsets(splits) * np.repeat(deltas, lengths)


_gather = define_op(
    "RaggedGather",
    "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, params_dense_values: Tvalues, "
    "indices: Tindices -> output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, "
    "output_dense_values: Tvalues",
    Tindices=dtypes.INDICES,
    **SPLITS_TYPE,
)


@_gather.shape
def _gather_shape(nested: Any, values: Tensor, indices: Tensor, *, OUTPUT_RAGGED_RANK: int) -> Any:
    return [[None]] * OUTPUT_RAGGED_RANK, TensorShape([None]) + values.shape[1:]


@_gather.kernel
def _gather_kernel(nested: Any, values: np.ndarray, indices: np.ndarray) -> Any:
    check_splits(nested, values)
    check_indices(indices, len(nested[0]) - 1, "indices")
    sizes, rows = indices.shape, indices.ravel()
    result = [np.arange(np.prod(sizes[:i]) + 1) * sizes[i] for i in range(1, len(sizes))]
    for splits in nested:
        lengths = np.diff(splits)[rows]
        result.append(splits_of(lengths))
        rows = np.repeat(splits[rows], lengths) + _offsets(result[-1])
    return result if sizes else result[1:], values[rows]


@_gather.gradient
def _gather_gradient(call: OpCall, *upstream: Any) -> Gradients:
    nested, values, indices = call.inputs[:-2], call.inputs[-2], call.inputs[-1]
    count, depth = shape_of(values)[0], call.attrs["OUTPUT_RAGGED_RANK"]
    places = raw.RaggedGather(nested, raw.Range(0, count, 1), indices, OUTPUT_RAGGED_RANK=depth)[1]
    return [*[None] * len(nested), raw.UnsortedSegmentSum(upstream[-1], places, count), None]


_to_sparse = define_op(
    "RaggedTensorToSparse",
    PARTS + "T -> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
    **SPLITS_TYPE,
)


@_to_sparse.shape
def _to_sparse_shape(nested: Any, values: Tensor) -> Any:
    count = values.shape.num_elements()
    rank = None if values.shape.rank is None else values.shape.rank + len(nested)
    return [count, rank], [count], [rank]


@_to_sparse.kernel
def _to_sparse_kernel(nested: Any, values: np.ndarray) -> Any:
    check_splits(nested, values)
    rows, *inner = np.indices(values.shape).reshape(values.ndim, values.size)
    indices = np.stack([*[column[rows] for column in _coordinates(nested)], *inner], 1)
    return indices, values.ravel(), _bounding_shape(nested, values)


@_to_sparse.gradient
def _to_sparse_gradient(call: OpCall, *upstream: Any) -> Gradients:
    return [*[None] * (len(call.inputs) - 1), raw.Reshape(upstream[1], shape_of(call.inputs[-1]))]


_to_tensor = define_op(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T, "
    "row_partition_tensors: num_row_partition_tensors * Tindex -> result: T",
    Tindex=dtypes.INDICES,
    Tshape=dtypes.INDICES,
    row_partition_types=Attr("list(string)"),
)


@_to_tensor.shape
def _to_tensor_shape(
    shape: Tensor, values: Tensor, default: Tensor, parts: Any, *, row_partition_types: Any
) -> Any:
    if values.shape.rank is None or shape.shape.rank != 1:
        return value_as_shape(shape) if shape.shape.rank == 1 else UNKNOWN
    depth = sum(kind != "FIRST_DIM_SIZE" for kind in row_partition_types)
    known = value_as_shape(shape).with_rank(depth + values.shape.rank)
    given = static_ints(shape)
    size = parts[0].shape[0] if row_partition_types[0] == "ROW_SPLITS" else None
    own = [size and size - 1, *[None] * depth, *values.shape[1:]]
    if given is None:
        return known
    return [mine if wanted == -1 else wanted for wanted, mine in zip(given, own, strict=True)]


def _as_splits(parts: Sequence[np.ndarray], kinds: Sequence[str]) -> list[np.ndarray]:
    nested, count = [], 0
    for part, kind in zip(parts, kinds, strict=True):
        if kind == "FIRST_DIM_SIZE":
            count = part.item()
            continue
        if kind not in ("ROW_SPLITS", "VALUE_ROWIDS"):
            raise ValueError(f"{kind!r} is not a kind of row partition that this op takes.")
        is_splits = kind == "ROW_SPLITS"
        nested.append(part if is_splits else splits_of(np.bincount(part, minlength=count)))
        count = nested[-1][-1] if nested[-1].size else 0
    return nested


@_to_tensor.kernel
def _to_tensor_kernel(
    shape: np.ndarray, values: np.ndarray, default: Any, parts: Any, *, row_partition_types: Any
) -> Any:
    nested = _as_splits(parts, row_partition_types)
    check_splits(nested, values)
    bounds = _bounding_shape(nested, values)
    sizes = np.where(shape < 0, bounds, shape).tolist()
    if sizes[len(nested) + 1 :] != list(values.shape[1:]):
        raise ValueError(f"shape {sizes} must end with {values.shape[1:]}, that of a flat value.")
    result = np.empty(sizes, values.dtype)
    result[...] = np.broadcast_to(default, sizes[len(nested) + 1 :])
    columns = _coordinates(nested)
    if any(size < bound for size, bound in zip(sizes, bounds, strict=True)):
        kept = np.all([column < size for column, size in zip(columns, sizes, strict=False)], 0)
        columns, values = [column[kept] for column in columns], values[kept]
    result[tuple(columns)] = values
    return result


@_to_tensor.gradient
def _to_tensor_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    shape, values, default, *parts = call.inputs
    count = raw.Size(values)
    numbers = raw.Reshape(raw.Range(0, count, 1), shape_of(values))
    kinds = call.attrs["row_partition_types"]
    sources = raw.RaggedTensorToTensor(shape, numbers, -1, parts, row_partition_types=kinds)
    gradient = raw.Reshape(raw.UnsortedSegmentSum(upstream, sources, count), shape_of(values))
    padding = (
        unbroadcast(raw.SelectV2(sources < 0, upstream, 0), default) if call.needed[2] else None
    )
    return [None, gradient, padding, *[None] * len(parts)]


_bincount = define_op(
    "RaggedBincount",
    "splits: int64, values: Tidx, size: Tidx, weights: T -> output: T",
    Tidx=dtypes.INDICES,
    T=dtypes.INDICES | {dtypes.float32, dtypes.float64},
    binary_output=False,
).no_gradient()


@_bincount.shape
def _bincount_shape(splits: Tensor, values: Tensor, size: Tensor, weights: Tensor) -> Any:
    count = splits.shape.with_rank(1)[0]
    return [count and count - 1, static_int(size)]


@_bincount.kernel
def _bincount_kernel(
    splits: np.ndarray, values: np.ndarray, size: Any, weights: Any, *, binary_output: bool
) -> Any:
    check_splits([splits], values)
    if (values < 0).any():
        raise ValueError("values must not be negative.")
    counts, kept = np.zeros((len(splits) - 1, size.item()), weights.dtype), values < size
    places = _coordinates([splits])[0][kept], values[kept]
    np.add.at(counts, places, weights[kept] if weights.size and not binary_output else 1)
    return counts > 0 if binary_output else counts


_fill_rows = define_op(
    "RaggedFillEmptyRows",
    "value_rowids: int64, values: T, nrows: int64, default_value: T -> output_value_rowids: int64, "
    "output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
)
_fill_rows.shape(lambda ids, values, count, _: ([None], [None], [static_int(count)], ids.shape))


@_fill_rows.gradient
def _fill_rows_gradients(call: OpCall, *upstream: Any) -> Gradients:
    values, default = raw.RaggedFillEmptyRowsGrad(call.outputs[3], upstream[1])
    return None, values, None, default


@_fill_rows.kernel
def _fill_rows_kernel(ids: np.ndarray, values: np.ndarray, count: Any, default: Any) -> Any:
    check_indices(ids, count.item(), "value_rowids")
    if ids.shape != values.shape or default.ndim:
        raise ValueError("there must be a row for each value, and a scalar default_value.")
    empty = np.bincount(ids, minlength=count.item()) == 0
    ids = np.concatenate([ids, np.flatnonzero(empty)])
    order = ids.argsort(kind="stable")
    filled = np.concatenate([values, np.broadcast_to(default, empty.sum())])
    return ids[order], filled[order], empty, order.argsort()[: len(values)]


_fill_rows_gradient = define_op(
    "RaggedFillEmptyRowsGrad",
    "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T",
).no_gradient()
_fill_rows_gradient.shape(lambda places, upstream: (places.shape, []))


@_fill_rows_gradient.kernel
def _fill_rows_gradient_kernel(places: np.ndarray, upstream: np.ndarray) -> Any:
    check_indices(places, len(upstream), "reverse_index_map")
    return upstream[places], np.delete(upstream, places).sum()
