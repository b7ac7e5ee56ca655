"""Lists of tensors, which loops fill and `tf.TensorArray` wraps.

The gradient of a list is a list of the same length.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import INDICES, DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._list_value import TensorList, zeros_array
from headrace._engine.ops._rules import Gradients, scalar_shape, shape_of, zeros_like

_ANY_LENGTH = TensorShape([None])


def shape_vector(shape: TensorShape) -> np.ndarray:
    """A partly known shape as these ops take it: -1 for an unknown size, or for unknown rank."""
    sizes = shape.sizes
    return np.array(-1 if sizes is None else [-1 if s is None else s for s in sizes], np.int32)


def shape_from_vector(vector: np.ndarray) -> TensorShape:
    if vector.ndim == 0 and vector == -1:
        return UNKNOWN
    if vector.ndim != 1:
        raise ValueError(f"an element shape must be a vector or -1, got {vector}.")
    return TensorShape.of(tuple([None if size < 0 else size for size in vector.tolist()]))


def _list_in(handle: np.ndarray, dtype: DType | None = None) -> TensorList:
    value = handle.item()
    if not isinstance(value, TensorList):
        raise ValueError(f"the input is not a list, but a {type(value).__name__}.")
    if dtype is not None and value.dtype is not dtype:
        raise ValueError(
            f"Invalid data types; op elements {dtype.name} but list elements {value.dtype.name}."
        )
    return value


def _rows(tensor: np.ndarray, element_shape: TensorShape) -> list[np.ndarray]:
    if not tensor.ndim:
        raise ValueError("the tensor must be at least a vector, but it is a scalar.")
    element_shape.assert_is_compatible_with(tensor.shape[1:])
    return [tensor[index, ...] for index in range(len(tensor))]


def _full_shape(shape: TensorShape, known: Iterable[Any]) -> list[int]:
    """The shape of unset items, which set ones may have to tell."""
    if not shape.is_fully_defined():
        for item in known:
            shape = shape if item is None else shape.merge_with(item.shape)
    if not shape.is_fully_defined():
        raise ValueError(
            f"Tried to read unset elements, or stack none, of a list whose element shape {shape} "
            "is not fully defined. Give the TensorArray an element_shape."
        )
    return shape.as_list()


def _read(values: TensorList, index: int, element_shape: np.ndarray) -> np.ndarray:
    item = values[index]
    if item is None:
        shape = values.element_shape.merge_with(shape_from_vector(element_shape))
        return zeros_array(_full_shape(shape, values), values.dtype)
    return item


def _stacked(values: TensorList, items: list[Any], element_shape: np.ndarray) -> np.ndarray:
    sizes = _full_shape(values.element_shape.merge_with(shape_from_vector(element_shape)), items)
    result = zeros_array([len(items), *sizes], values.dtype)
    for index, item in enumerate(items):
        if item is not None:
            if item.shape != result.shape[1:]:
                raise ValueError(f"cannot stack elements of shapes {tuple(sizes)}, {item.shape}.")
            result[index, ...] = item
    return result


def _element_shape(handle: Tensor, requested: Tensor | None = None) -> TensorShape:
    own = UNKNOWN if handle.contents is None else handle.contents.shape
    return own if requested is None else own.merge_with(value_as_shape(requested))


def _same_list(handle: Tensor, *others: Any) -> Any:
    return handle.contents or SCALAR


def _list_with(handle: Tensor, item_shape: TensorShape, dtype: DType) -> Contents:
    if handle.contents is not None and handle.contents.dtype is not dtype:
        raise ValueError(f"a list of {handle.contents.dtype.name} cannot hold {dtype.name}.")
    _element_shape(handle).assert_is_compatible_with(item_shape)
    return Contents(_element_shape(handle), dtype)


def _new_list(element_shape: Tensor, *others: Any, element_dtype: DType) -> Contents:
    return Contents(value_as_shape(element_shape), element_dtype)


def unset_like(handle: Tensor, dtype: DType) -> Tensor:
    """A list of zeros that needs only the length and element shape of another."""
    known = _element_shape(handle)
    shape: Any = shape_vector(known)
    if not known.is_fully_defined():
        shape = element_shape_of(handle, shape_type=dtypes.int32)
    return reserve(shape, length(handle), element_dtype=dtype)


empty = define_op(
    "EmptyTensorList",
    "element_shape: shape_type, max_num_elements: int32 -> handle: variant",
    element_dtype=DType,
    shape_type=INDICES,
).no_gradient()
empty.shape(_new_list)


@empty.kernel
def _empty_kernel(shape: np.ndarray, limit: np.ndarray, *, element_dtype: DType) -> np.ndarray:
    return box(TensorList(element_dtype, shape_from_vector(shape), limit=limit.item()))


reserve = define_op(
    "TensorListReserve",
    "element_shape: shape_type, num_elements: int32 -> handle: variant",
    element_dtype=DType,
    shape_type=INDICES,
).no_gradient()
reserve.shape(_new_list)


@reserve.kernel
def _reserve_kernel(shape: np.ndarray, count: np.ndarray, *, element_dtype: DType) -> np.ndarray:
    return box(TensorList(element_dtype, shape_from_vector(shape)).resized(count.item()))


length = define_op("TensorListLength", "input_handle: variant -> length: int32").no_gradient()
length.shape(scalar_shape)
length.kernel(lambda handle: len(_list_in(handle)))

element_shape_of = define_op(
    "TensorListElementShape",
    "input_handle: variant -> element_shape: shape_type",
    shape_type=INDICES,
).no_gradient()
element_shape_of.kernel(lambda handle: shape_vector(_list_in(handle).element_shape))

push_back = define_op(
    "TensorListPushBack", "input_handle: variant, tensor: element_dtype -> output_handle: variant"
)
push_back.shape(lambda handle, item: _list_with(handle, item.shape, item.dtype))


@push_back.kernel
def _push_back_kernel(handle: np.ndarray, item: np.ndarray, *, element_dtype: DType) -> np.ndarray:
    return box(_list_in(handle, element_dtype).pushed(item))


@push_back.gradient
def _push_back_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    item = call.inputs[1]
    return pop_back(upstream, shape_of(item), element_dtype=item.dtype)


pop_back = define_op(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: element_dtype",
)
pop_back.shape(lambda handle, shape: (_same_list(handle), _element_shape(handle, shape)))


@pop_back.kernel
def _pop_back_kernel(handle: np.ndarray, shape: np.ndarray, *, element_dtype: DType) -> Any:
    values = _list_in(handle, element_dtype)
    if not len(values):
        raise ValueError("Trying to pop from an empty list.")
    return box(values.resized(len(values) - 1)), _read(values, len(values) - 1, shape)


@pop_back.gradient
def _pop_back_gradient(call: OpCall, of_list: Any, of_item: Any) -> Gradients:
    of_list, of_item = (
        zeros_like(output) if gradient is None else gradient
        for output, gradient in zip(call.outputs, (of_list, of_item), strict=True)
    )
    return push_back(of_list, of_item), None


get_item = define_op(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: Tshape -> item: element_dtype",
    Tshape=INDEX_TYPE,
)
get_item.shape(lambda handle, index, shape: _element_shape(handle, shape))


@get_item.kernel
def _get_item_kernel(
    handle: np.ndarray, index: np.ndarray, shape: np.ndarray, *, element_dtype: DType
) -> np.ndarray:
    return _read(_list_in(handle, element_dtype), index.item(), shape)


@get_item.gradient
def _get_item_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    handle, index, _ = call.inputs
    return set_item(unset_like(handle, upstream.dtype), index, upstream), None, None


set_item = define_op(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant",
    resize_if_index_out_of_bounds=False,
)
set_item.shape(lambda handle, index, item: _list_with(handle, item.shape, item.dtype))


@set_item.kernel
def _set_item_kernel(
    handle: np.ndarray,
    index: np.ndarray,
    item: np.ndarray,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool,
) -> np.ndarray:
    values, position = _list_in(handle, element_dtype), index.item()
    if resize_if_index_out_of_bounds and position >= len(values):
        values = values.resized(position + 1)
    return box(values.set(position, item))


@set_item.gradient
def _set_item_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    handle, index, item = call.inputs
    of_list = of_item = None
    if call.needed[2]:
        of_item = get_item(upstream, index, shape_of(item), element_dtype=item.dtype)
    if call.needed[0]:
        of_list = set_item(upstream, index, zeros_like(item))
        if call.attrs["resize_if_index_out_of_bounds"]:
            of_list = resize(of_list, length(handle))
    return of_list, None, of_item


resize = define_op(
    "TensorListResize", "input_handle: variant, size: int32 -> output_handle: variant"
)
resize.shape(_same_list)
resize.kernel(lambda handle, size: box(_list_in(handle).resized(size.item())))
resize.gradient(lambda call, upstream: (resize(upstream, length(call.inputs[0])), None))

from_tensor = define_op(
    "TensorListFromTensor",
    "tensor: element_dtype, element_shape: shape_type -> output_handle: variant",
    shape_type=INDICES,
)


@from_tensor.shape
def _from_tensor_shape(tensor: Tensor, shape: Tensor) -> Contents:
    value_as_shape(shape).assert_is_compatible_with(tensor.shape.with_rank_at_least(1)[1:])
    return Contents(value_as_shape(shape), tensor.dtype)


@from_tensor.kernel
def _from_tensor_kernel(tensor: np.ndarray, shape: np.ndarray, *, element_dtype: DType) -> Any:
    element_shape = shape_from_vector(shape)
    return box(TensorList.of(element_dtype, element_shape, _rows(tensor, element_shape)))


def _row_shape(tensor: Tensor) -> Any:
    rows = tensor.shape[1:]
    return shape_vector(rows) if rows.is_fully_defined() else raw.Shape(tensor)[1:]


@from_tensor.gradient
def _from_tensor_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    tensor = call.inputs[0]
    count = tensor.shape[0]
    options: Any = {"element_dtype": tensor.dtype, "num_elements": -1 if count is None else count}
    return stack(upstream, _row_shape(tensor), **options), None


stack = define_op(
    "TensorListStack",
    "input_handle: variant, element_shape: int32 -> tensor: element_dtype",
    num_elements=-1,
)
stack.gradient(
    lambda call, upstream: (from_tensor(upstream, shape_vector(upstream.shape[1:])), None)
)


@stack.shape
def _stack_shape(handle: Tensor, shape: Tensor, *, num_elements: int) -> TensorShape:
    return TensorShape([None if num_elements < 0 else num_elements]) + _element_shape(handle, shape)


@stack.kernel
def _stack_kernel(
    handle: np.ndarray, shape: np.ndarray, *, element_dtype: DType, num_elements: int
) -> np.ndarray:
    values = _list_in(handle, element_dtype)
    if num_elements not in (-1, len(values)):
        raise ValueError(f"expected a list with {num_elements} elements, got {len(values)}.")
    return _stacked(values, list(values), shape)


gather = define_op(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype",
)


@gather.shape
def _gather_shape(handle: Tensor, indices: Tensor, shape: Tensor) -> TensorShape:
    return TensorShape([indices.shape.num_elements()]) + _element_shape(handle, shape)


@gather.kernel
def _gather_kernel(
    handle: np.ndarray, indices: np.ndarray, shape: np.ndarray, *, element_dtype: DType
) -> np.ndarray:
    values = _list_in(handle, element_dtype)
    return _stacked(values, [values[index] for index in indices.ravel().tolist()], shape)


@gather.gradient
def _gather_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    handle, indices, _ = call.inputs
    distinct, places = raw.Unique(raw.Reshape(indices, [-1]))  # An item may be read twice.
    summed = raw.UnsortedSegmentSum(upstream, places, raw.Size(distinct))
    return scatter_into(unset_like(handle, upstream.dtype), summed, distinct), None, None


def _scattered(values: TensorList, tensor: np.ndarray, indices: np.ndarray) -> np.ndarray:
    rows = _rows(tensor, values.element_shape)
    if indices.shape != (len(rows),):
        raise ValueError(f"got {len(rows)} rows for indices of shape {indices.shape}.")
    values = values.resized(max(len(values), int(indices.max(initial=-1)) + 1))
    for index, row in zip(indices.tolist(), rows, strict=True):
        values = values.set(index, row)
    return box(values)


def _scattered_rows_gradient(upstream: Tensor, tensor: Tensor, indices: Tensor) -> Tensor:
    return gather(upstream, indices, _row_shape(tensor), element_dtype=tensor.dtype)


scatter_into = define_op(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
)
scatter_into.shape(lambda handle, rows, indices: _list_with(handle, rows.shape[1:], rows.dtype))


@scatter_into.kernel
def _scatter_into_kernel(
    handle: np.ndarray, tensor: np.ndarray, indices: np.ndarray, *, element_dtype: DType
) -> np.ndarray:
    return _scattered(_list_in(handle, element_dtype), tensor, indices)


@scatter_into.gradient
def _scatter_into_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    handle, tensor, indices = call.inputs
    of_list = None
    if call.needed[0]:
        of_list = resize(scatter_into(upstream, zeros_like(tensor), indices), length(handle))
    return of_list, _scattered_rows_gradient(upstream, tensor, indices), None


def _define_scatter(op_type: str, size: str) -> None:
    inputs = f"tensor: element_dtype, indices: int32, element_shape: shape_type{size}"
    op = define_op(op_type, f"{inputs} -> output_handle: variant", shape_type=INDICES)
    op.shape(lambda tensor, indices, shape, *size: Contents(value_as_shape(shape), tensor.dtype))

    @op.kernel
    def kernel(
        tensor: np.ndarray, indices: np.ndarray, shape: np.ndarray, *size: Any, element_dtype: DType
    ) -> np.ndarray:
        count = size[0].item() if size else -1
        if count != -1 and indices.max(initial=-1) >= count:
            raise ValueError(f"index {indices.max()} is beyond a list of {count} elements.")
        values = TensorList(element_dtype, shape_from_vector(shape), max(count, 0))
        return _scattered(values, tensor, indices)

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        rows = _scattered_rows_gradient(upstream, *call.inputs[:2])
        return [rows] + [None] * (len(call.inputs) - 1)


_define_scatter("TensorListScatter", "")
_define_scatter("TensorListScatterV2", ", num_elements: int32")


def _concatenated(values: TensorList, shape: TensorShape, leading: list[int]) -> Any:
    shape = values.element_shape.merge_with(_ANY_LENGTH + shape[1:]).with_rank_at_least(1)
    first = next((item for item in values if item is not None), None)
    rest = _full_shape(shape[1:] if first is None else shape[1:].merge_with(first.shape[1:]), ())
    parts = []
    for index, item in enumerate(values):
        if item is None:
            size = leading[index] if shape[0] is None and index < len(leading) else shape[0]
            item = zeros_array(_full_shape(TensorShape([size, *rest]), values), values.dtype)
        if not item.ndim:
            raise ValueError("Concat saw a scalar, but requires at least vectors.")
        parts.append(item)
    joined = np.concatenate([zeros_array([0, *rest], values.dtype), *parts])
    return joined, [len(part) for part in parts]


def _concat_shape(handle: Tensor, shape: TensorShape) -> Any:
    return _ANY_LENGTH + _element_shape(handle)[1:].merge_with(shape[1:]), _ANY_LENGTH


concat = define_op(
    "TensorListConcat",
    "input_handle: variant -> tensor: element_dtype, lengths: int64",
    element_shape=Attr("shape", UNKNOWN),
)
concat.shape(lambda handle, *, element_shape: _concat_shape(handle, element_shape))


@concat.kernel
def _concat_kernel(handle: np.ndarray, *, element_dtype: DType, element_shape: TensorShape) -> Any:
    return _concatenated(_list_in(handle, element_dtype), element_shape, [])


concat_v2 = define_op(
    "TensorListConcatV2",
    "input_handle: variant, element_shape: shape_type, leading_dims: int64"
    " -> tensor: element_dtype, lengths: int64",
    shape_type=INDICES,
)
concat_v2.shape(lambda handle, shape, leading: _concat_shape(handle, value_as_shape(shape)))


@concat_v2.kernel
def _concat_v2_kernel(
    handle: np.ndarray, shape: np.ndarray, leading: np.ndarray, *, element_dtype: DType
) -> Any:
    return _concatenated(
        _list_in(handle, element_dtype), shape_from_vector(shape), leading.tolist()
    )


@concat.gradient
@concat_v2.gradient
def _concat_gradient(call: OpCall, upstream: Tensor, _: Any) -> Gradients:
    shape = shape_vector(_ANY_LENGTH + upstream.shape[1:])
    return [split(upstream, shape, call.outputs[1])] + [None] * (len(call.inputs) - 1)


split = define_op(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant",
    shape_type=INDICES,
)
split.shape(lambda tensor, shape, lengths: Contents(value_as_shape(shape), tensor.dtype))


@split.kernel
def _split_kernel(
    tensor: np.ndarray, shape: np.ndarray, lengths: np.ndarray, *, element_dtype: DType
) -> np.ndarray:
    if not tensor.ndim or lengths.ndim != 1 or lengths.min(initial=0) < 0:
        raise ValueError(f"cannot split a tensor of shape {tensor.shape} into lengths {lengths}.")
    if lengths.sum() != len(tensor):
        raise ValueError(f"the lengths sum to {lengths.sum()}, but there are {len(tensor)} rows.")
    element_shape = shape_from_vector(shape)
    element_shape[1:].assert_is_compatible_with(tensor.shape[1:])
    parts = np.split(tensor, np.cumsum(lengths))[:-1]
    return box(TensorList.of(element_dtype, element_shape, parts))


@split.gradient
def _split_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    tensor, _, lengths = call.inputs
    shape = raw.ConcatV2([[-1], shape_of(tensor)[1:]], 0)
    return concat_v2(upstream, shape, lengths, element_dtype=tensor.dtype)[0], None, None
