"""Ops that cut a block out of a tensor, or write one into it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, unknown_shape
from headrace._engine.core.static import static_ints, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import SHORT_INDICES, blank, prepended
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    same_shape,
    shape_of,
    unbroadcast,
    zeros_like,
)

slice_ = define_op(
    "Slice", "input: T, begin: Index, size: Index -> output: T", Index=dtypes.INDICES
)
slice_.moved_inputs = 1


def _slice_sizes(shape: Any, begin: list[Any], size: list[Any]) -> list[Any]:
    if not len(shape) == len(begin) == len(size):
        raise ValueError(f"begin {begin} and size {size} must each match the rank of {shape}.")
    result = []
    for total, start, length in zip(shape, begin, size, strict=True):
        if length == -1:
            length = None if total is None or start is None else total - start
        low, span = start or 0, length or 0
        if low < 0 or span < 0 or (total is not None and low + span > total):
            raise ValueError(f"begin {begin} and size {size} reach outside the shape {shape}.")
        result.append(length)
    return result


@slice_.shape
def _slice_shape(x: Tensor, begin: Tensor, size: Tensor) -> TensorShape:
    rank = begin.shape.with_rank(1).merge_with(size.shape)[0] if x.shape.rank is None else x.ndim
    if rank is None:
        return UNKNOWN
    starts, lengths = (static_ints(vector) or [None] * rank for vector in (begin, size))
    return TensorShape(_slice_sizes(x.shape.with_rank(rank), starts, lengths))


@slice_.kernel
def _slice_kernel(x: np.ndarray, begin: np.ndarray, size: np.ndarray) -> np.ndarray:
    starts = begin.tolist()
    pairs = zip(starts, _slice_sizes(x.shape, starts, size.tolist()), strict=True)
    key: Any = (*[slice(start, start + length) for start, length in pairs], ...)
    return x[key]


@slice_.gradient
def _slice_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, before = call.inputs[:2]
    after = cast(shape_of(x) - shape_of(call.outputs[0]), before.dtype) - before
    return raw.Pad(upstream, raw.Pack([before, after], axis=1)), None, None


@slice_.batching
def _slice_batching(x: Batched, begin: Batched, size: Batched) -> Tensor:
    return slice_(x.value, prepended(0, begin.shared), prepended(-1, size.shared))


_MASKS: dict[str, Any] = dict.fromkeys(
    ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0
)
_BOUNDS = "begin: Index, end: Index, strides: Index"
_SOME_INDEX, _SOME_RANGE = object(), object()  # Parts of a key whose numbers are not known yet.


def _masks(attrs: dict[str, Any]) -> dict[str, Any]:
    return {name: attrs[name] for name in _MASKS}


@functools.lru_cache(maxsize=1024)
def _key(begin: Any, end: Any, strides: Any, masks: tuple[int, ...]) -> tuple[Any, ...]:
    """The NumPy index that bounds and masks stand for. It always has an ellipsis."""
    if not len(begin) == len(end) == len(strides):
        raise ValueError(f"begin {begin}, end {end} and strides {strides} must have one length.")
    key: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        open_start, open_stop, ellipsis, new_axis, shrink = (m >> position & 1 for m in masks)
        if ellipsis or new_axis:
            key.append(... if ellipsis else None)
        elif step == 0:
            raise ValueError(f"strides[{position}] must be non-zero.")
        elif shrink:
            key.append(_SOME_INDEX if start is None else start)
        elif step is None or (start is None and not open_start) or (stop is None and not open_stop):
            key.append(_SOME_RANGE)
        else:
            key.append(slice(None if open_start else start, None if open_stop else stop, step))
    if key.count(...) > 1:
        raise ValueError("an index may have only one ellipsis.")
    return tuple(key) if ... in key else (*key, ...)


def array_key(bounds: Any, attrs: dict[str, Any]) -> tuple[Any, ...]:
    begin, end, strides = (tuple(vector.tolist()) for vector in bounds)
    return _key(begin, end, strides, tuple([attrs[name] for name in _MASKS]))


strided_slice = define_op(
    "StridedSlice", f"input: T, {_BOUNDS} -> output: T", Index=SHORT_INDICES, **_MASKS
)
strided_slice.moved_inputs = 1
strided_slice.kernel(lambda x, *bounds, **attrs: x[array_key(bounds, attrs)])


@strided_slice.shape
def _strided_slice_shape(x: Tensor, *bounds: Tensor, **attrs: Any) -> TensorShape:
    count = functools.reduce(TensorShape.merge_with, [b.shape for b in bounds], unknown_shape(1))[0]
    if count is None or x.shape.rank is None:
        return UNKNOWN
    begin, end, strides = (tuple(static_ints(vector) or [None] * count) for vector in bounds)
    key = _key(begin, end, strides, tuple(_masks(attrs).values()))
    skipped = x.shape.rank - (len(key) - key.count(None) - 1)
    if skipped < 0:
        raise ValueError(f"too many indices for a tensor of shape {x.shape}.")
    axes = enumerate(x.shape)
    result: list[int | None] = []
    for item in key:
        if item is None or item is ...:
            result += [1] if item is None else [next(axes)[1] for _ in range(skipped)]
            continue
        axis, size = next(axes)
        if isinstance(item, slice):
            result.append(None if size is None else len(range(size)[item]))
        elif item is _SOME_RANGE:
            result.append(None)
        elif item is not _SOME_INDEX and size is not None and not -size <= item < size:
            raise ValueError(
                f"slice index {item} of dimension {axis} out of bounds for the shape {x.shape}."
            )
    return TensorShape(result)


@strided_slice.gradient
def _strided_slice_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, *bounds = call.inputs
    dtype = dtypes.int64 if bounds[0].dtype is dtypes.int64 else dtypes.int32
    vectors = [cast(vector, dtype) for vector in (shape_of(x), *bounds)]
    return strided_slice_grad(*vectors, upstream, **_masks(call.attrs)), None, None, None


def _whole_batch(bounds: Any, attrs: dict[str, Any]) -> tuple[list[Tensor], dict[str, Any]]:
    """Bounds and masks with a `:` in front."""
    masks = {name: mask << 1 for name, mask in _masks(attrs).items()}
    masks["begin_mask"] |= 1
    masks["end_mask"] |= 1
    return [prepended(1, vector.shared) for vector in bounds], masks


@strided_slice.batching
def _strided_slice_batching(x: Batched, *bounds: Batched, **attrs: Any) -> Tensor:
    vectors, masks = _whole_batch(bounds, attrs)
    return strided_slice(x.value, *vectors, **masks)


strided_slice_grad = define_op(
    "StridedSliceGrad",
    f"shape: Index, {_BOUNDS}, dy: T -> output: T",
    Index=dtypes.INDICES,
    **_MASKS,
)
strided_slice_grad.shape(lambda shape, *others: value_as_shape(shape))


@strided_slice_grad.kernel
def _strided_slice_grad_kernel(shape: np.ndarray, *others: np.ndarray, **attrs: Any) -> np.ndarray:
    *bounds, upstream = others
    result = blank(shape.tolist(), upstream.dtype)
    part = result[array_key(bounds, attrs)]
    if part.shape != upstream.shape:
        raise ValueError(f"dy has shape {upstream.shape}, but the slice has shape {part.shape}.")
    part[...] = upstream
    return result


@strided_slice_grad.gradient
def _strided_slice_grad_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return [None] * 4 + [strided_slice(upstream, *call.inputs[1:4], **_masks(call.attrs))]


@strided_slice_grad.batching
def _strided_slice_grad_batching(shape: Batched, *others: Batched, **attrs: Any) -> Tensor:
    vectors, masks = _whole_batch(others[:3], attrs)
    sizes = shape.with_batch_size(shape.shared)
    return strided_slice_grad(sizes, *vectors, others[3].value, **masks)


slice_update = define_op(
    "TensorStridedSliceUpdate",
    f"input: T, {_BOUNDS}, value: T -> output: T",
    Index=dtypes.INDICES,
    **_MASKS,
)
slice_update.shape(same_shape)


@slice_update.kernel
def with_slice(x: np.ndarray, *others: np.ndarray, **attrs: Any) -> np.ndarray:
    """A copy of `x` in which the slice given by begin, end and strides holds a value."""
    *bounds, value = others
    result = x.copy()
    result[array_key(bounds, attrs)] = value
    return result


@slice_update.gradient
def _slice_update_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    _, *bounds, value = call.inputs
    masks = _masks(call.attrs)
    part = strided_slice(upstream, *bounds, **masks)
    rest = slice_update(upstream, *bounds, zeros_like(part), **masks)
    return rest, None, None, None, unbroadcast(part, value)


slice_assign = define_op(
    "ResourceStridedSliceAssign",
    f"ref: resource, {_BOUNDS}, value: T ->",
    Effect.WRITES,
    Index=dtypes.INDICES,
    **_MASKS,
)


@slice_assign.kernel
def _slice_assign_kernel(resource: np.ndarray, *others: np.ndarray, **attrs: Any) -> None:
    *bounds, value = others
    resource.item().modify(lambda x: x.__setitem__(array_key(bounds, attrs), value))
