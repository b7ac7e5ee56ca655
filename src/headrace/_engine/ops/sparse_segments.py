"""Ops that pick rows and combine them by segment, as an embedding of several ids does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import check_indices
from headrace._engine.ops._numeric import size_along
from headrace._engine.ops._rules import Gradients, shape_of
from headrace._engine.ops.segments import summed_rows

_PICKS = "indices: Tidx, segment_ids: Tsegmentids"
_TYPES: dict[str, Any] = {"Tidx": INDEX_TYPE, "Tsegmentids": INDEX_TYPE}
# The power of a segment's size by which its sum is divided.
_POWERS = {"Sum": 0.0, "Mean": 1.0, "SqrtN": 0.5}


def _summed(data: np.ndarray, picks: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, to which each `data[picks[i]]` is added at `targets[i]`."""
    is_narrow = data.dtype.kind in "fV" and data.dtype.itemsize == 2
    rows = data.take(picks, 0).reshape(len(picks), math.prod(data.shape[1:]))
    result = summed_rows(rows.astype(np.float32) if is_narrow else rows, targets, count)
    return result.reshape(count, *data.shape[1:])


def _scaled(rows: np.ndarray, ids: np.ndarray, power: float) -> np.ndarray:
    if not power:
        return rows
    divisors = np.maximum(np.bincount(ids, minlength=len(rows)), 1) ** power
    return rows / divisors.astype(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1))


def _rows_shape(data: Any, indices: Any, ids: Any, count: int | None) -> TensorShape:
    if not TensorShape(indices.shape).with_rank(1).is_compatible_with(ids.shape):
        raise ValueError(f"indices {indices.shape} and segment_ids {ids.shape} must be one shape.")
    return TensorShape([count]) + TensorShape(data.shape).with_rank_at_least(1)[1:]


def _forward_shape(data: Tensor, indices: Tensor, ids: Tensor, *count: Tensor) -> TensorShape:
    known = static_value(ids)
    implied = None if known is None else known.max(initial=-1) + 1
    return _rows_shape(data, indices, ids, static_int(count[0]) if count else implied)


def _define_family(kind: str, power: float) -> None:
    name = f"SparseSegment{kind}"
    types = {"T": dtypes.FLOATS if power else dtypes.REALS, **_TYPES}
    plain = define_op(name, f"data: T, {_PICKS} -> output: T", sparse_gradient=False, **types)
    sized = define_op(
        f"{name}WithNumSegments",
        f"data: T, {_PICKS}, num_segments: Tnumsegments -> output: T",
        sparse_gradient=False,
        Tnumsegments=INDEX_TYPE,
        **types,
    )
    dense = define_op(f"{name}Grad", f"grad: T, {_PICKS}, output_dim0: int32 -> output: T", **types)
    sparse = define_op(
        f"{name}GradV2",
        f"grad: T, {_PICKS}, dense_output_dim0: int32 -> output: T, sorted_unique_indices: Tidx",
        **types,
    )

    def kernel(data: np.ndarray, indices: np.ndarray, ids: np.ndarray, *given: np.ndarray) -> Any:
        count = given[0].item() if given else ids.max(initial=-1) + 1
        _rows_shape(data, indices, ids, count)
        check_indices(indices, len(data))
        check_indices(ids, count, "segment_ids")
        if (ids[1:] < ids[:-1]).any():
            raise ValueError("segment ids are not increasing. Sort them, and the indices alike.")
        return _scaled(_summed(data, indices, ids, count), ids, power)

    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        data, indices, ids, *count = call.inputs
        inputs = upstream, indices, ids, size_along(data, 0)
        rest = [None] * (2 + len(count))
        if not call.attrs["sparse_gradient"]:
            return [dense(*inputs), *rest]
        values, rows = sparse(*inputs)
        return [IndexedSlices(values, rows, shape_of(data)), *rest]

    for op in (plain, sized):
        op.shape(_forward_shape)
        op.kernel(kernel)
        op.gradient(gradient)
    _define_transposes(dense, sparse, sized, power)


def _define_transposes(dense: OpDef, sparse: OpDef, sized: OpDef, power: float) -> None:
    dense.shape(lambda up, indices, ids, count: _rows_shape(up, indices, ids, static_int(count)))
    sparse.shape(lambda up, indices, ids, count: [_rows_shape(up, indices, ids, None), [None]])

    @dense.kernel
    def kernel(upstream: np.ndarray, indices: np.ndarray, ids: np.ndarray, count: Any) -> Any:
        _rows_shape(upstream, indices, ids, None)
        check_indices(indices, int(count))
        check_indices(ids, len(upstream), "segment_ids")
        return _summed(_scaled(upstream, ids, power), ids, indices, int(count))

    @sparse.kernel
    def rows_kernel(upstream: np.ndarray, indices: np.ndarray, ids: np.ndarray, count: Any) -> Any:
        check_indices(indices, int(count))
        distinct, numbers = np.unique(indices, return_inverse=True)
        return kernel(upstream, numbers, ids, len(distinct)), distinct

    @dense.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        rows, indices, ids, _ = call.inputs
        return sized(upstream, indices, ids, size_along(rows, 0)), None, None, None


for _kind, _power in _POWERS.items():
    _define_family(_kind, _power)
