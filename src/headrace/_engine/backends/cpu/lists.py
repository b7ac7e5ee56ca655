"""Tensor lists inside a plan, for lists whose items have one shape.

Lists are values, but native code changes them in place. So each list counts the readers that are
still to come, and an op that changes it works on a copy unless it is the last.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.cpu.lowering import PER_RUN, Buffer, Builder
from headrace._engine.backends.cpu.values import CannotLowerError, require
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import Rule
from headrace._engine.core.resources import box
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.ops._list_value import TensorList

_HEADER_BYTES = 64  # See native/lists.h.


class ListType:
    """What the items of some lists have in common. Their shape is settled by the first use."""

    def __init__(self, dtype: DType, element_shape: TensorShape, limit: int = -1) -> None:
        require(not dtype.numpy.hasobject)
        self.dtype = dtype
        self.element_shape = element_shape
        self.limit = limit
        self.item_shape = tuple(element_shape) if element_shape.is_fully_defined() else None
        self._linked = [self]

    def settle(self, shape: tuple[int, ...], dtype: DType) -> None:
        """Insist that items have this shape and dtype."""
        require(dtype is self.dtype and self.item_shape in (None, shape))
        require(all(each.element_shape.is_compatible_with(shape) for each in self._linked))
        for each in self._linked:
            each.item_shape = shape

    def link(self, other: ListType) -> None:
        """Insist that another type's items are like this one's, now and later."""
        require(self.dtype is other.dtype and self.limit == other.limit)
        for known, unknown in ((self, other), (other, self)):
            if known.item_shape is not None:
                unknown.settle(known.item_shape, known.dtype)
        linked = list(dict.fromkeys(self._linked + other._linked))
        for each in linked:
            each._linked = linked

    def to_python(self, memory: np.ndarray) -> np.ndarray:
        """The boxed TensorList for the bytes of a native one."""
        length, used = memory[:16].view(np.int64).tolist()
        items: list[Any] = []
        if self.item_shape is not None:
            data = memory[_HEADER_BYTES : _HEADER_BYTES + used].view(self.dtype.numpy)
            rows = data.reshape(-1 if all(self.item_shape) else length, *self.item_shape)
            items = [rows[index, ...] for index in range(len(rows))]
        result = TensorList.of(self.dtype, self.element_shape, items).resized(length)
        result.limit = self.limit
        return box(result)

    def to_native(self, boxed: np.ndarray) -> np.ndarray | None:
        """The bytes of a native list for a boxed TensorList, or None if it is of another type."""
        value, shape = boxed.item(), self.item_shape
        if not isinstance(value, TensorList) or shape is None:
            return None
        if value.dtype is not self.dtype or value.limit != self.limit:
            return None
        rows_shape = (len(value), *shape)
        used = int(np.prod(rows_shape)) * self.dtype.size
        memory = np.zeros(_HEADER_BYTES + used, np.uint8)
        memory[:24].view(np.int64)[:] = len(value), used, used
        rows = memory[_HEADER_BYTES:].view(self.dtype.numpy).reshape(rows_shape)
        for index, item in enumerate(value):
            if item is not None:
                if item.shape != shape:
                    return None
                rows[index] = item
        return memory


class DenseList:
    """A list in native memory. `length` is a number, or else a token for an unknown one."""

    def __init__(
        self, kind: ListType, memory: Buffer, length: Any = None, readers: int = 0
    ) -> None:
        self.kind = kind
        self.memory = memory
        self.length: Any = object() if length is None else length
        self.readers = readers


class SparseList(NamedTuple):
    """Zeros, but for at most one item. Adding it to a list takes constant time."""

    kind: ListType
    size: Buffer
    entry: tuple[Buffer, Buffer] | None = None  # The index and the item.


LIST_VALUES = (DenseList, SparseList)


def new_list(b: Builder, kind: ListType, length: Any = None, argument: Any = None) -> DenseList:
    """A list with memory of its own, or with that of the argument at a position."""
    memory = b.argument(argument, (0,), dtypes.uint8, "list")
    memory.storage.level = PER_RUN
    return DenseList(kind, memory, length)


def _emit(b: Builder, kernel: str, params: list[int], reads: Any, writes: Any) -> None:
    for buffer in (*reads, *writes):
        if buffer.storage.kind == "list":
            buffer.storage.level = len(b.loops)
    b.emit(kernel, params, reads, writes)


def copy_list(b: Builder, source: DenseList, target: DenseList) -> DenseList:
    """Replace the contents of `target`."""
    target.kind.link(source.kind)
    _emit(b, "list_copy", [], [source.memory], [target.memory])
    return target


def dense(b: Builder, value: Any) -> DenseList:
    """A list in memory, for reading."""
    if isinstance(value, DenseList):
        return value
    require(isinstance(value, SparseList))
    known = value.size.value
    result = new_list(b, value.kind, None if known is None else int(known))
    _emit(b, "list_reset", [], [value.size], [result.memory])
    if value.entry:
        _emit(b, "list_set", [value.entry[1].nbytes, False], value.entry, [result.memory])
    return result


def owned(b: Builder, value: Any) -> DenseList:
    """A list with the same contents, which the caller may change."""
    source = dense(b, value)
    if source.readers:
        return copy_list(b, source, new_list(b, source.kind, source.length))
    source.readers = 1  # Another input of the same node gets a copy.
    return DenseList(source.kind, source.memory, source.length)


def _shape_in(vector: Any) -> TensorShape:
    value = vector.value if isinstance(vector, Buffer) else None
    if value is None or value.ndim > 1 or (value.ndim == 0 and value != -1):
        raise CannotLowerError
    return TensorShape([None if n < 0 else n for n in value.tolist()]) if value.ndim else UNKNOWN


def _scalar(value: Any) -> Buffer:
    require(isinstance(value, Buffer) and value.shape == () and value.dtype is dtypes.int32)
    return value


def _stored(kind: ListType, item: Any) -> Buffer:
    require(isinstance(item, Buffer))
    kind.settle(item.shape, item.dtype)
    return item


def _item_shape(kind: ListType, requested: Any, dtype: DType) -> tuple[int, ...]:
    shape = kind.item_shape
    if shape is None:
        wanted = _shape_in(requested)
        require(wanted.is_compatible_with(kind.element_shape))
        wanted = wanted.merge_with(kind.element_shape)
        require(wanted.is_fully_defined())
        shape = tuple(wanted)
    kind.settle(shape, dtype)
    return shape


LIST_RULES: dict[str, Rule] = {}


def _rule(*op_types: str) -> Callable[[Callable[..., Any]], None]:
    return lambda rule: LIST_RULES.update(dict.fromkeys(op_types, Rule(rule)))


@_rule("EmptyTensorList")
def _empty(b: Builder, shape: Any, limit: Any, *, element_dtype: DType) -> Any:
    require(_scalar(limit).value is not None)
    kind = ListType(element_dtype, _shape_in(shape), int(limit.value))
    return [SparseList(kind, b.constant(np.int32(0)))]


@_rule("TensorListReserve")
def _reserve(b: Builder, shape: Any, size: Any, *, element_dtype: DType) -> Any:
    require(_scalar(size).value is None or size.value >= 0)
    return [SparseList(ListType(element_dtype, _shape_in(shape)), size)]


@_rule("TensorListLength")
def _length(b: Builder, value: Any) -> Any:
    if isinstance(value, SparseList):
        return [value.size]
    if isinstance(dense(b, value).length, int):
        return [b.constant(np.int32(value.length))]
    length = b.allocate((), dtypes.int32)
    _emit(b, "list_length", [], [value.memory], [length])
    return [length]


@_rule("TensorListElementShape")
def _element_shape(b: Builder, value: Any, *, shape_type: DType) -> Any:
    require(isinstance(value, LIST_VALUES))
    sizes = value.kind.element_shape.sizes
    vector = -1 if sizes is None else [-1 if size is None else size for size in sizes]
    return [b.constant(np.array(vector, shape_type.numpy))]


@_rule("TensorListPushBack")
def _push(b: Builder, value: Any, item: Any) -> Any:
    result = owned(b, value)
    params = [_stored(result.kind, item).nbytes, result.kind.limit]
    _emit(b, "list_push", params, [item], [result.memory])
    result.length = result.length + 1 if isinstance(result.length, int) else object()
    return [result]


@_rule("TensorListPopBack")
def _pop(b: Builder, value: Any, shape: Any, *, element_dtype: DType) -> Any:
    result = owned(b, value)
    item = b.allocate(_item_shape(result.kind, shape, element_dtype), element_dtype)
    item.storage.level = len(b.loops)
    _emit(b, "list_pop", [item.nbytes], [], [item, result.memory])
    result.length = object()
    return [result, item]


@_rule("TensorListGetItem")
def _get(b: Builder, value: Any, index: Any, shape: Any, *, element_dtype: DType) -> Any:
    source = dense(b, value)
    item = b.allocate(_item_shape(source.kind, shape, element_dtype), element_dtype)
    _emit(b, "list_get", [item.nbytes], [source.memory, _scalar(index)], [item])
    return [item]


@_rule("TensorListSetItem")
def _set(b: Builder, value: Any, index: Any, item: Any, **attrs: Any) -> Any:
    require(isinstance(value, LIST_VALUES))
    entry, grows = (
        (_scalar(index), _stored(value.kind, item)),
        attrs["resize_if_index_out_of_bounds"],
    )
    if isinstance(value, SparseList) and value.entry is None and not grows:
        return [value._replace(entry=entry)]
    result = owned(b, value)
    _emit(b, "list_set", [item.nbytes, grows], entry, [result.memory])
    result.length = object() if grows else result.length
    return [result]


@_rule("TensorListFromTensor")
def _unstack(b: Builder, tensor: Any, shape: Any) -> Any:
    require(isinstance(tensor, Buffer) and tensor.shape)
    count, item_shape = tensor.shape[0], tensor.shape[1:]
    result = new_list(b, ListType(tensor.dtype, _shape_in(shape)), count)
    result.kind.settle(item_shape, tensor.dtype)
    _emit(b, "list_unstack", [tensor.nbytes // max(count, 1), count], [tensor], [result.memory])
    return [result]


@_rule("TensorListStack")
def _stack(b: Builder, value: Any, shape: Any, *, element_dtype: DType, num_elements: int) -> Any:
    source = dense(b, value)
    count: Any = source.length if num_elements < 0 else num_elements
    require(isinstance(count, int))
    item_shape = _item_shape(source.kind, shape, element_dtype)
    require(_shape_in(shape).is_compatible_with(item_shape))
    tensor = b.allocate((count, *item_shape), element_dtype)
    _emit(b, "list_stack", [tensor.nbytes // max(count, 1), count], [source.memory], [tensor])
    return [tensor]


@_rule("TensorListScatterIntoExistingList")
def _scatter(b: Builder, value: Any, tensor: Any, indices: Any) -> Any:
    require(isinstance(tensor, Buffer) and isinstance(indices, Buffer))
    require(tensor.shape and indices.shape == tensor.shape[:1])
    result, count = owned(b, value), indices.size
    result.kind.settle(tensor.shape[1:], tensor.dtype)
    params = [tensor.nbytes // max(count, 1), count]
    _emit(b, "list_scatter", params, [tensor, indices], [result.memory])
    if isinstance(result.length, int) and indices.value is not None:
        result.length = max(result.length, int(indices.value.max(initial=-1)) + 1)
    else:
        result.length = object()
    return [result]


@_rule("TensorListGather")
def _gather(b: Builder, value: Any, indices: Any, shape: Any, *, element_dtype: DType) -> Any:
    require(isinstance(indices, Buffer))
    source, count = dense(b, value), indices.size
    item_shape = _item_shape(source.kind, shape, element_dtype)
    require(_shape_in(shape).is_compatible_with(item_shape))
    tensor = b.allocate((count, *item_shape), element_dtype)
    params = [tensor.nbytes // max(count, 1), count]
    _emit(b, "list_gather", params, [source.memory, indices], [tensor])
    return [tensor]


@_rule("ZerosLike")
def _zeros_like(b: Builder, value: Any) -> Any:
    (size,) = LIST_RULES["TensorListLength"].function(b, value)
    return [SparseList(value.kind, size)]


@_rule("AddN")
def _sum(b: Builder, terms: Sequence[Any]) -> Any:
    require(all(isinstance(term, LIST_VALUES) for term in terms))
    terms = list(terms)
    if len(terms) > 1 and isinstance(terms[0], SparseList):
        terms[:2] = terms[1], terms[0]
    for term in terms[1:]:
        if isinstance(term, DenseList):
            term.readers += 1  # It may be the first term too.
    result = owned(b, terms[0])
    float_bytes = result.kind.dtype.size
    require(result.kind.dtype in (dtypes.float32, dtypes.float64))
    for term in terms[1:]:
        result.kind.link(term.kind)
        if isinstance(term, DenseList):
            term.readers -= 1
            _emit(b, "list_add", [float_bytes], [term.memory], [result.memory])
        elif term.entry:
            params = [term.entry[1].nbytes, float_bytes]
            _emit(b, "list_add_item", params, [*term.entry, term.size], [result.memory])
    return [result]
