"""Tensor lists and optionals."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lists import ListValue, Unset, count, joined_items
from headrace._engine.backends.xla.lowering import (
    NeedsValues,
    Value,
    is_known,
    known,
    lowers_objects,
)
from headrace._engine.backends.xla.values import Blank, Deferred, Unread, is_blank
from headrace._engine.core.dtypes import DType
from headrace._engine.core.resources import box
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.ops.optionals import OptionalValue
from headrace._engine.ops.tensor_lists import shape_from_vector, shape_vector


def _list(handle: Value, dtype: DType | None = None) -> ListValue:
    if isinstance(handle, Unread) and dtype is not None:
        return ListValue(dtype, UNKNOWN, 0, count(0), Blank())
    if not isinstance(handle, ListValue):
        raise NeedsValues("the list was made outside the compiled function.", [])
    if dtype is not None and handle.dtype is not dtype:
        raise ValueError(
            f"Invalid data types; op elements {dtype.name} but list elements {handle.dtype.name}."
        )
    return handle


def _hint(shape: Value) -> TensorShape:
    """An element shape matters only for unset items, so it need not be known."""
    return shape_from_vector(shape) if is_known(shape) and not is_blank(shape) else UNKNOWN


def _length(values: ListValue) -> int:
    if not is_known(values.length):
        raise NotImplementedError(
            "the length of the list depends on what is computed. Give the TensorArray a fixed size."
        )
    return int(values.length)


@lowers_objects("EmptyTensorList")
def _empty(shape: Value, limit: Value, *, element_dtype: DType) -> ListValue:
    return ListValue(element_dtype, _hint(shape), 0, count(0), Blank())


@lowers_objects("TensorListReserve", static=(1,))
def _reserve(shape: Value, size: np.ndarray, *, element_dtype: DType) -> ListValue:
    if size < 0:
        raise ValueError(f"the size of a list must not be negative, got {size}.")
    return ListValue(element_dtype, _hint(shape), size.item(), count(size), Unset())


lowers_objects("TensorListLength")(lambda handle: _list(handle).length)
lowers_objects("TensorListResize")(lambda handle, size: _list(handle).resized(count(size)))


@lowers_objects("TensorListElementShape")
def _element_shape(handle: Value) -> np.ndarray:
    return shape_vector(_list(handle).element_shape)


@lowers_objects("TensorListPushBack")
def _push_back(handle: Value, item: Value, *, element_dtype: DType) -> ListValue:
    values = _list(handle, element_dtype)
    if is_known(values.length):
        values = values.with_capacity(int(values.length) + 1)
    elif not values.is_sized:
        values = values.with_capacity(values.capacity + 1)
    return values.set(values.length, item).replace(length=count(values.length + 1))


@lowers_objects("TensorListPopBack")
def _pop_back(handle: Value, shape: Value, *, element_dtype: DType) -> tuple[ListValue, Value]:
    values = _list(handle, element_dtype)
    if is_known(values.length) and not values.length:
        raise ValueError("Trying to pop from an empty list.")
    last = count(values.length - 1)
    return values.replace(length=last, is_dirty=True), values.get(last, _hint(shape))


@lowers_objects("TensorListGetItem")
def _get_item(handle: Value, index: Value, shape: Value, *, element_dtype: DType) -> Value:
    values = _list(handle, element_dtype)
    values.check_index(index, "access")
    return values.get(count(index), _hint(shape))


@lowers_objects("TensorListSetItem")
def _set_item(
    handle: Value,
    index: Value,
    item: Value,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool,
) -> ListValue:
    values, place = _list(handle, element_dtype), count(index)
    if resize_if_index_out_of_bounds:
        if not values.is_sized:
            values = values.with_capacity(known(index, "the index in a growing list").item() + 1)
        module: Any = np if is_known(place) and is_known(values.length) else jnp
        length = count(module.maximum(values.length, place + 1))
        grown = values.replace(is_sized=True).resized(length, may_shrink=False)
        values = grown.replace(is_sized=values.is_sized)
    values.check_index(place, "modify")
    return values.set(place, item)


@lowers_objects("TensorListFromTensor")
def _from_tensor(tensor: Value, shape: Value, *, element_dtype: DType) -> ListValue:
    return ListValue.of_rows(element_dtype, _hint(shape), tensor)


@lowers_objects("TensorListStack")
def _stack(handle: Value, shape: Value, *, element_dtype: DType, num_elements: int) -> Value:
    values = _list(handle, element_dtype)
    size = _length(values) if num_elements < 0 or is_known(values.length) else num_elements
    if num_elements not in (-1, size):
        raise ValueError(f"expected a list with {num_elements} elements, got {size}.")
    return values.with_capacity(size).table(_hint(shape))[:size]


@lowers_objects("TensorListGather")
def _gather(handle: Value, indices: Value, shape: Value, *, element_dtype: DType) -> Value:
    values = _list(handle, element_dtype)
    for index in indices.reshape(-1, 1) if is_known(indices) else ():
        values.check_index(count(index), "access")
    return jnp.take(values.with_capacity(1).table(_hint(shape)), indices.ravel(), 0, mode="clip")


@lowers_objects("TensorListScatterIntoExistingList")
def _scatter_into(handle: Value, rows: Value, indices: Value, *, element_dtype: DType) -> ListValue:
    values = _list(handle, element_dtype)
    if indices.shape != rows.shape[:1]:
        raise ValueError(f"got {len(rows)} rows for indices of shape {indices.shape}.")
    # The op grows the list as far as the indices go.
    size = int(known(indices, "the indices").max(initial=-1)) + 1
    values = values.resized(count(max(size, _length(values))))
    given = ListValue.of_rows(element_dtype, values.element_shape, rows)
    values = values.with_items(joined_items(values.item, given.item))
    return values.replace(buffers=(jnp.asarray(values.buffers[0]).at[indices].set(rows),))


@lowers_objects("TensorListScatter", "TensorListScatterV2", static=(1,))
def _scatter(rows: Value, indices: Value, shape: Value, *size: Value, element_dtype: DType) -> Any:
    limit = known(size[0], "the size").item() if size else -1
    if limit != -1 and indices.max(initial=-1) >= limit:
        raise ValueError(f"index {indices.max()} is beyond a list of {limit} elements.")
    values = _reserve(shape, count(max(limit, 0)), element_dtype=element_dtype)
    return _scatter_into(values, rows, indices, element_dtype=element_dtype)


@lowers_objects("TensorListConcat", "TensorListConcatV2")
def _concat(handle: Value, *hints: Value, element_dtype: DType, **attrs: Any) -> Any:
    values = _list(handle, element_dtype)
    size, shape = _length(values), _hint(hints[0]) if hints else attrs["element_shape"]
    shape = (
        TensorShape([None if size or values.buffers else values.element_shape[0] or 0]) + shape[1:]
    )
    table = values.table(shape)[:size]
    if table.ndim < 2:
        raise ValueError("Concat saw a scalar, but requires at least vectors.")
    return table.reshape(size * table.shape[1], *table.shape[2:]), np.full(size, table.shape[1])


@lowers_objects("TensorListSplit", static=(2,))
def _split(tensor: Value, shape: Value, lengths: np.ndarray, *, element_dtype: DType) -> ListValue:
    if len(set(lengths.tolist())) > 1:
        raise NotImplementedError("the items of a list must have one shape.")
    if not tensor.ndim or lengths.sum() != len(tensor):
        raise ValueError(f"cannot split a tensor of shape {tensor.shape} into lengths {lengths}.")
    rows = tensor.reshape(len(lengths), lengths.max(initial=0), *tensor.shape[1:])
    return ListValue.of_rows(element_dtype, _hint(shape), rows)


@dataclasses.dataclass(frozen=True)
class _Optional:
    """Makes an optional on the host."""

    types: tuple[DType, ...]

    def __call__(self, has_value: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        return box(OptionalValue(parts, self.types) if has_value else OptionalValue(None, ()))


def _optional_parts(handle: Value) -> Any:
    if isinstance(handle, Deferred) and isinstance(handle.make, _Optional):
        return handle.parts
    if is_blank(handle):
        return [np.array(False)]
    raise NeedsValues("the optional was made outside the compiled function.", [])


# As zeros, the parts of another branch's optional say that it has no value.
lowers_objects("OptionalNone")(lambda: box(OptionalValue(None, ())).view(Unread))


@lowers_objects("OptionalFromValue")
def _from_value(parts: list[Value], *, Toutput_types: Any) -> Deferred:
    return Deferred(_Optional(Toutput_types), [jnp.array(True), *parts])


lowers_objects("OptionalHasValue")(lambda handle: _optional_parts(handle)[0])


@lowers_objects("OptionalGetValue")
def _get_value(handle: Value) -> list[Value]:
    if is_blank(handle):
        raise ValueError("The given optional does not have a value.")
    return _optional_parts(handle)[1:]


@lowers_objects("ZerosLike:variant")
def _zeros_like(x: Value) -> Value:
    if is_blank(x):
        return x
    if isinstance(x, Deferred):
        has_value, *parts = _optional_parts(x)
        return Deferred(x.make, [has_value, *map(_zeros_like, parts)])
    if not hasattr(x, "ndim"):
        values = _list(x)
        values = values.with_items(values.item.general())
        if values.dtype.numpy.hasobject:
            return values.replace(item=Unset(), buffers=())
        return values.replace(buffers=tuple(map(jnp.zeros_like, values.buffers)), is_dirty=False)
    return jnp.zeros_like(x)


def _sum(a: Value, b: Value) -> Value:
    if is_blank(a) or is_blank(b):
        return b if is_blank(a) else a
    if hasattr(a, "ndim"):
        return jnp.add(a, b)
    if isinstance(a, Deferred):
        (has_a, *left), (has_b, *right) = _optional_parts(a), _optional_parts(b)
        return Deferred(a.make, [jnp.logical_or(has_a, has_b), *map(_sum, left, right)])
    a, b = _list(a), _list(b)
    if isinstance(a.item, (Blank, Unset)) or isinstance(b.item, (Blank, Unset)):
        return b if isinstance(a.item, (Blank, Unset)) else a
    capacity = max(a.capacity, b.capacity)
    total = _sum(*[x.with_capacity(capacity).table(UNKNOWN) for x in (a, b)])
    return ListValue.of_rows(a.dtype, a.element_shape, total).replace(
        length=a.length, is_sized=a.is_sized or b.is_sized, is_dirty=True
    )


lowers_objects("AddN:variant")(lambda terms: functools.reduce(_sum, terms))
