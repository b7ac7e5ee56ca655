"""TensorFlow 1's tensor arrays and stacks, which its loops change in place.

`transforms.legacy` turns most arrays into tensor lists. These kernels serve the others: those
whose gradient array is in the graph too.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._list_value import zeros_array
from headrace._engine.ops._rules import scalar_shape

_SHAPE = Attr("shape", UNKNOWN)
_ANY_LENGTH = TensorShape([None])


class _Array:
    """Elements that are written once each. A gradient array sums what is written to it."""

    def __init__(self, dtype: DType, size: int, shape: TensorShape, grows: bool = False) -> None:
        if size < 0:
            raise ValueError(f"the size must not be negative, got {size}.")
        self.dtype, self.shape, self.grows = dtype, shape, grows
        self.items: list[np.ndarray | None] = [None] * size
        self.has_one_shape = False
        self.forward: _Array | None = None
        self.gradients: dict[str, _Array] = {}

    def write(self, index: int, value: np.ndarray) -> None:
        if self.grows and index >= len(self.items):
            self.items += [None] * (index + 1 - len(self.items))
        old = self._item(index)
        self.shape.assert_is_compatible_with(value.shape)
        if value.dtype != self.dtype.numpy:
            raise ValueError(f"an array of {self.dtype.name} cannot hold {value.dtype}.")
        if old is not None and (self.forward is None or old.shape != value.shape):
            raise ValueError(f"index {index} of the TensorArray has already been written to.")
        if self.has_one_shape:
            self.shape = TensorShape.of(value.shape)
        self.items[index] = value if old is None else np.asarray(old + value)

    def _item(self, index: int) -> np.ndarray | None:
        if not 0 <= index < len(self.items):
            raise ValueError(f"index {index} is outside a TensorArray of size {len(self.items)}.")
        return self.items[index]

    def read(self, index: int, shape: TensorShape = UNKNOWN) -> np.ndarray:
        item = self._item(index)
        if item is not None:
            return item
        like = None if self.forward is None else self.forward.items[index]
        return self.zeros([], shape if like is None else TensorShape.of(like.shape))

    def zeros(self, leading: list[int], shape: TensorShape) -> np.ndarray:
        shape = shape if shape.is_fully_defined() else self.shape.merge_with(shape)
        if not shape.is_fully_defined():
            raise ValueError(f"the element was not written, and its shape {shape} is not known.")
        return zeros_array(leading + shape.as_list(), self.dtype)

    def write_all(self, indices: Iterable[int], values: Iterable[np.ndarray]) -> None:
        for index, value in zip(indices, values, strict=True):
            self.write(index, value)


array = define_op(
    "TensorArrayV3",
    "size: int32 -> handle: resource, flow: float",
    Effect.WRITES,
    dtype=DType,
    element_shape=_SHAPE,
    dynamic_size=False,
    clear_after_read=True,  # A hint: elements are freed with the array.
    identical_element_shapes=False,
    tensor_array_name="",
).no_gradient()
array.shape(lambda size: (UNKNOWN, SCALAR))


@array.kernel
def _array_kernel(size: np.ndarray, **attrs: Any) -> Any:
    made = _Array(attrs["dtype"], size.item(), attrs["element_shape"], attrs["dynamic_size"])
    made.has_one_shape = attrs["identical_element_shapes"]
    return box(made), 0.0


def _define_use(name: str, inputs: str, outputs: str, effect: Effect, **attrs: Any) -> OpDef:
    signature = f"handle: resource, {inputs}, flow_in: float -> {outputs}"
    return define_op(f"TensorArray{name}V3", signature, effect, **attrs)


def _define_write(name: str, inputs: str) -> OpDef:
    op = _define_use(name, inputs, "flow_out: float", Effect.WRITES)
    op.shape(scalar_shape)
    return op


gradient_array = _define_use(
    "Grad", "", "grad_handle: resource, flow_out: float", Effect.WRITES, source=str
)
gradient_array.shape(lambda handle, flow: (UNKNOWN, SCALAR))


@gradient_array.kernel
def _gradient_array_kernel(handle: np.ndarray, flow: np.ndarray, *, source: str) -> Any:
    forward = handle.item()
    if source not in forward.gradients:
        forward.grows = False
        made = forward.gradients[source] = _Array(forward.dtype, len(forward.items), forward.shape)
        made.forward = _Array(forward.dtype, 0, UNKNOWN)  # Not `forward`, which would be a cycle.
        made.forward.items = forward.items
    return box(forward.gradients[source]), flow


@_define_write("Write", "index: int32, value: T").kernel
def _write_kernel(handle: Any, index: np.ndarray, value: np.ndarray, flow: np.ndarray) -> Any:
    handle.item().write(index.item(), value)
    return flow


@_define_write("Scatter", "indices: int32, value: T").kernel
def _scatter_kernel(handle: Any, indices: np.ndarray, value: np.ndarray, flow: np.ndarray) -> Any:
    if indices.ndim != 1 or indices.shape != value.shape[:1]:
        raise ValueError(f"cannot put rows of shape {value.shape} at {indices.shape} indices.")
    handle.item().write_all(indices.tolist(), [value[row, ...] for row in range(len(value))])
    return flow


@_define_write("Split", "value: T, lengths: int64").kernel
def _split_kernel(handle: Any, value: np.ndarray, lengths: np.ndarray, flow: np.ndarray) -> Any:
    if (lengths.sum(),) != value.shape[:1] or lengths.min(initial=0) < 0:
        raise ValueError(f"cannot split a tensor of shape {value.shape} into lengths {lengths}.")
    handle.item().write_all(range(len(lengths)), np.split(value, np.cumsum(lengths))[:-1])
    return flow


read = _define_use("Read", "index: int32", "value: dtype", Effect.READS)
read.kernel(lambda handle, index, flow: handle.item().read(index.item()))

size = _define_use("Size", "", "size: int32", Effect.READS).no_gradient()
size.shape(scalar_shape)
size.kernel(lambda handle, flow: len(handle.item().items))

gather = _define_use("Gather", "indices: int32", "value: dtype", Effect.READS, element_shape=_SHAPE)


@gather.shape
def _gather_shape(handle: Any, indices: Tensor, flow: Any, *, element_shape: TensorShape) -> Any:
    return indices.shape.with_rank(1) + element_shape


@gather.kernel
def _gather_kernel(handle: Any, indices: Any, flow: Any, *, element_shape: TensorShape) -> Any:
    items = [handle.item().read(index, element_shape) for index in indices.tolist()]
    return np.stack(items) if items else handle.item().zeros([0], element_shape)


concat = _define_use(
    "Concat", "", "value: dtype, lengths: int64", Effect.READS, element_shape_except0=_SHAPE
)
concat.shape(
    lambda handle, flow, *, element_shape_except0: (
        _ANY_LENGTH + element_shape_except0,
        _ANY_LENGTH,
    )
)


@concat.kernel
def _concat_kernel(handle: Any, flow: Any, *, element_shape_except0: TensorShape) -> Any:
    source = handle.item()
    items = [source.read(index) for index in range(len(source.items))]
    if not items:
        return source.zeros([], TensorShape([0]) + element_shape_except0), []
    return np.concatenate(items), [len(item) for item in items]


for _op_type in ("TensorArrayCloseV3", "StackCloseV2"):
    define_op(_op_type, "handle: resource ->", Effect.WRITES).kernel(lambda handle: None)

stack = define_op(
    "StackV2", "max_size: int32 -> handle: resource", Effect.WRITES, elem_type=DType, stack_name=""
).no_gradient()
stack.kernel(lambda max_size: box(([], max_size.item())))
push = define_op(
    "StackPushV2", "handle: resource, elem: T -> output: T", Effect.WRITES, swap_memory=False
)
push.shape(lambda handle, elem: elem.shape)
pop = define_op("StackPopV2", "handle: resource -> elem: elem_type", Effect.WRITES)


@push.kernel
def _push_kernel(handle: np.ndarray, elem: np.ndarray) -> np.ndarray:
    items, limit = handle.item()
    if len(items) == limit:
        raise ValueError(f"the stack is full: it has {limit} elements.")
    items.append(elem)
    return elem


@pop.kernel
def _pop_kernel(handle: np.ndarray) -> np.ndarray:
    items, _ = handle.item()
    if not items:
        raise ValueError("the stack is empty.")
    return items.pop()


# Before the V2 forms a stack's handle was a string.
define_op("Stack", "-> handle: Ref(string)", Effect.WRITES, elem_type=DType, stack_name="")
define_op(
    "StackPush", "handle: Ref(string), elem: T -> output: T", Effect.WRITES, swap_memory=False
)
define_op("StackPop", "handle: Ref(string) -> elem: elem_type", Effect.WRITES)
