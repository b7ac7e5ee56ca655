"""Batching rules for tensor lists. A batch of lists is one list, whose items have a batch axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import UNKNOWN
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Batched, rank_of, shape_of
from headrace._engine.ops.tensor_lists import shape_vector


def _swapped(x: Tensor) -> Tensor:
    """With the first two axes exchanged."""
    return raw.Transpose(x, raw.ConcatV2([[1, 0], raw.Range(2, rank_of(x), 1)], 0))


def _item_shape(shape: Batched) -> Any:
    vector = shape.shared
    if vector.shape.rank is None:
        raise NotImplementedError("the rank of a list's items may be unknown")
    return shape.with_batch_size(vector) if vector.shape.rank else shape_vector(UNKNOWN)


def stacked(each: Batched) -> Tensor:
    """Like `Batched.stacked`, for a value that may be a list."""
    value: Any = each.value
    if value.dtype is dtypes.resource:
        raise NotImplementedError("a handle cannot differ between rows")
    if each.is_stacked or value.dtype is not dtypes.variant:
        return each.stacked
    if value.contents is None or value.contents.dtype is dtypes.variant:
        raise NotImplementedError("a variant that differs between rows must be a list of tensors")
    shape, dtype = value.contents
    source = value.op
    while source.type == "Identity":
        source = source.inputs[0].op
    if source.type in ("EmptyTensorList", "TensorListReserve"):
        sizes = _item_shape(Batched(source.inputs[0], False, each.size))
        return source.definition(sizes, source.inputs[1], element_dtype=dtype)
    if not shape.is_fully_defined():
        raise NotImplementedError("the shape of a list's items is unknown")
    items = raw.TensorListStack(value, shape_vector(shape), element_dtype=dtype)
    rows = _swapped(Batched(items, False, each.size).stacked)
    return raw.TensorListFromTensor(rows, shape_of(rows)[1:])


def _item(each: Batched) -> Tensor:
    if each.value.dtype is dtypes.variant:
        raise NotImplementedError("a list of lists differs between rows")
    return each.stacked


def _element_shape(handle: Batched, **attrs: Any) -> Batched:
    contents = handle.value.contents
    if contents is None or contents.shape.rank is None:
        raise NotImplementedError("the rank of a list's items is unknown")
    return Batched(raw.TensorListElementShape(handle.value, **attrs)[1:], False, handle.size)


RULES: dict[str, Callable[..., Any]] = {
    "AddN": lambda lists, **attrs: raw.AddN([*map(stacked, lists)]),
    "Identity": lambda x, **attrs: raw.Identity(x.value),
    "StopGradient": lambda x, **attrs: raw.StopGradient(x.value),
    "ZerosLike": lambda x, **attrs: raw.ZerosLike(x.value),
    "TensorListElementShape": _element_shape,
    "TensorListLength": lambda x: Batched(raw.TensorListLength(x.value), False, x.size),
    "TensorListResize": lambda x, size: raw.TensorListResize(x.value, size.shared),
    "TensorListPushBack": lambda x, item, **attrs: raw.TensorListPushBack(stacked(x), _item(item)),
    "TensorListPopBack": lambda x, shape, **attrs: raw.TensorListPopBack(
        stacked(x), _item_shape(shape), **attrs
    ),
    "TensorListGetItem": lambda x, index, shape, **attrs: raw.TensorListGetItem(
        stacked(x), index.shared, _item_shape(shape), **attrs
    ),
    "TensorListSetItem": lambda x, index, item, **attrs: raw.TensorListSetItem(
        stacked(x), index.shared, _item(item), **attrs
    ),
    "TensorListFromTensor": lambda rows, shape, **attrs: raw.TensorListFromTensor(
        _swapped(_item(rows)), _item_shape(shape)
    ),
    "TensorListStack": lambda x, shape, **attrs: _swapped(
        raw.TensorListStack(stacked(x), _item_shape(shape), **attrs)
    ),
    "TensorListGather": lambda x, indices, shape, **attrs: _swapped(
        raw.TensorListGather(stacked(x), indices.shared, _item_shape(shape), **attrs)
    ),
    "TensorListScatterIntoExistingList": lambda x, rows, indices, **attrs: (
        raw.TensorListScatterIntoExistingList(stacked(x), _swapped(_item(rows)), indices.shared)
    ),
}
