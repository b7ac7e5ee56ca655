"""`tf.TensorArray`: a tensor list, with what is known about it while tracing."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import constant_of, convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape, as_shape
from headrace._engine.core.state import state
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.ops.tensor_lists import shape_vector


def _as_int32(value: Any) -> Tensor:
    tensor = convert_to_tensor(value, dtype_hint=dtypes.int32)
    wrong_width = tensor.dtype.is_integer and tensor.dtype is not dtypes.int32
    return raw.Cast(tensor, DstT=dtypes.int32) if wrong_width else tensor


class TensorArray(CompositeTensor):
    """A list of tensors that a traced loop can fill. Use the array that each change returns.

    `clear_after_read`, `tensor_array_name` and `colocate_with_first_write_call` are hints.
    """

    handle = None

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise ValueError("A TensorArray has no handle: pass the `flow` of another one.")
        if (flow is None) == (size is None):
            raise ValueError("A TensorArray needs either a `size` or a `flow`.")
        self.dtype = dtypes.as_dtype(dtype)
        self.dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        # The arrays that derive from this one share the cell, so a write informs them all.
        self._element_shape = [as_shape(element_shape)]
        self._size: int | None = None
        if flow is None:
            with op_scope(name, "TensorArrayV2") as scope:
                size = _as_int32(size)
                self._size = None if dynamic_size else static_int(size)
                shape = shape_vector(self.element_shape)
                flow = raw.TensorListReserve(shape, size, element_dtype=self.dtype, name=scope)
        elif not isinstance(flow, Tensor) or flow.dtype is not dtypes.variant:
            raise TypeError(f"`flow` must be a variant tensor, got {flow!r}.")
        self.flow: Tensor = flow

    @property
    def element_shape(self) -> TensorShape:
        """What is known of the shape of each element."""
        return self._element_shape[0]

    @property
    def _type_spec(self) -> TensorArraySpec:
        return TensorArraySpec(self.element_shape, self.dtype, self.dynamic_size, self._infer_shape)

    def _sized_spec(self) -> TensorArraySpec:
        """The type with the size, which branches and loops keep but signatures do not."""
        spec = self._type_spec
        spec._size = self._size
        return spec

    def _changed(self, flow: Tensor, resized: bool = False) -> TensorArray:
        result = copy.copy(self)
        result.flow, result._size = flow, None if resized else self._size
        if isinstance(flow, EagerTensor):  # Eager programs may rely on a change in place.
            self.flow, self._size = flow, result._size
        return result

    def _note_shape(self, shape: TensorShape) -> None:
        if not shape.is_compatible_with(self.element_shape):
            raise ValueError(
                f"Inconsistent shapes: saw {shape} but expected {self.element_shape}. Pass "
                "infer_shape=False to a TensorArray whose elements differ in shape."
            )
        if self._infer_shape:
            self._element_shape[0] = self.element_shape.merge_with(shape)

    def _element(self, value: Any) -> Tensor:
        tensor = convert_to_tensor(value, dtype_hint=self.dtype, name="value")
        if tensor.dtype is not self.dtype:
            raise errors.InvalidArgumentError.of(
                f"TensorArray dtype is {self.dtype.name}, but the value to write has dtype "
                f"{tensor.dtype.name}. Convert it with tf.cast."
            )
        return tensor

    def _eager_length(self) -> int | None:
        flow = self.flow
        is_known = state.graph is None and isinstance(flow, EagerTensor)
        return len(flow._value.item()) if is_known else None  # type: ignore[attr-defined]

    def _index(self, index: Any, may_grow: bool) -> Any:
        index, length = _as_int32(index), self._eager_length()
        if length is not None and (int(index) < 0 or (int(index) >= length and not may_grow)):
            raise errors.OutOfRangeError.of(
                f"Index {int(index)} is out of range for a TensorArray of size {length}."
            )
        return index

    def identity(self) -> TensorArray:
        """The same array, after the open control dependencies."""
        return self._changed(raw.Identity(self.flow))

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements."""
        if self._size is not None:
            return constant_of(np.array(self._size, np.int32), dtypes.int32, name)
        return raw.TensorListLength(self.flow, name=name)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """One element. One that was never written is zero."""
        with op_scope(name, "TensorArrayV2Read"):
            shape = shape_vector(self.element_shape)
            index = self._index(index, may_grow=False)
            return raw.TensorListGetItem(self.flow, index, shape, element_dtype=self.dtype)

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with one element set."""
        with op_scope(name, "TensorArrayV2Write"):
            index, value = self._index(index, self.dynamic_size), self._element(value)
            self._note_shape(value.shape)
            grows: Any = {"resize_if_index_out_of_bounds": self.dynamic_size}
            return self._changed(raw.TensorListSetItem(self.flow, index, value, **grows))

    def stack(self, name: str | None = None) -> Tensor:
        """All elements, along a new first axis."""
        with op_scope(name, "TensorArrayV2Stack"):
            shape = self.element_shape
            if self._eager_length() == 0 and not shape.is_fully_defined():
                shape = TensorShape([size or 0 for size in shape.sizes or ()])
            count = -1 if self._size is None else self._size
            return raw.TensorListStack(
                self.flow, shape_vector(shape), element_dtype=self.dtype, num_elements=count
            )

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """Some elements, along a new first axis."""
        shape, indices = shape_vector(self.element_shape), _as_int32(indices)
        return raw.TensorListGather(self.flow, indices, shape, element_dtype=self.dtype, name=name)

    def concat(self, name: str | None = None) -> Tensor:
        """All elements, joined along their first axis."""
        shape = self.element_shape
        shape = UNKNOWN if shape.rank is None else TensorShape([None]) + shape[1:]
        leading = np.zeros(0, np.int64)
        return raw.TensorListConcatV2(
            self.flow, shape_vector(shape), leading, element_dtype=self.dtype, name=name
        )[0]

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """The array whose elements are the rows of `value`."""
        with op_scope(name, "TensorArrayUnstack"):
            value = self._element(value)
            self._note_shape(value.shape.with_rank_at_least(1)[1:])
            rows = value.shape[0]
            if self._size is not None and rows is not None and rows > self._size:
                raise ValueError(f"Cannot unstack {rows} rows into a TensorArray of {self._size}.")
            flow = raw.TensorListFromTensor(value, shape_vector(self.element_shape))
            return self._changed(flow, resized=rows not in (None, self._size))

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with the elements at `indices` set to the rows of `value`."""
        with op_scope(name, "TensorArrayScatter"):
            value = self._element(value)
            self._note_shape(value.shape[1:])
            flow = raw.TensorListScatterIntoExistingList(self.flow, value, _as_int32(indices))
            return self._changed(flow)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """The array whose elements are consecutive parts of `value` with these lengths."""
        with op_scope(name, "TensorArraySplit"):
            value, lengths = self._element(value), convert_to_tensor(lengths)
            known = static_value(lengths)
            sizes = set() if known is None else set(known.ravel().tolist())
            self._note_shape(TensorShape([*sizes] if len(sizes) == 1 else [None]) + value.shape[1:])
            lengths = raw.Cast(lengths, DstT=dtypes.int64)
            flow = raw.TensorListSplit(value, shape_vector(self.element_shape), lengths)
            return self._changed(flow, resized=lengths.shape[0] not in (None, self._size))

    def close(self, name: str | None = None) -> Any:
        """Do nothing: an array's memory is freed when it is no longer used."""
        return raw.NoOp(name=name)

    def mark_used(self) -> None:
        """Do nothing: no warning is given for an unused array."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self.dtype.name} element_shape={self.element_shape}>"


class TensorArraySpec(TypeSpec):
    """The static type of a TensorArray."""

    _size: int | None = None

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element_shape = as_shape(element_shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape

    @staticmethod
    def from_value(value: Any) -> TensorArraySpec:
        """The type of an array."""
        if not isinstance(value, TensorArray):
            raise TypeError(f"Expected a TensorArray, got {value!r}.")
        return value._type_spec

    @property
    def value_type(self) -> type:
        """The Python class of the values."""
        return TensorArray

    def _serialize(self) -> tuple[Any, ...]:
        return self._element_shape, self._dtype, self._dynamic_size, self._infer_shape

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [TensorSpec(SCALAR, dtypes.variant)]

    def _to_components(self, value: TensorArray) -> list[Tensor]:
        return [value.flow]

    def _from_components(self, components: Any) -> TensorArray:
        array = TensorArray(
            self._dtype,
            dynamic_size=self._dynamic_size,
            flow=components[0],
            infer_shape=self._infer_shape,
            element_shape=self._element_shape,
        )
        array._size = self._size
        return array

    def _joined(self, other: Any) -> TensorArraySpec | None:
        """The type of an array that is one of two. A write to either tells the element shape."""
        if not isinstance(other, TensorArraySpec) or other._dtype is not self._dtype:
            return None
        a, b = self._element_shape, other._element_shape
        uniform = self._infer_shape and other._infer_shape and a.is_compatible_with(b)
        shape = a.merge_with(b) if uniform else a.most_specific_compatible_shape(b)
        grows = self._dynamic_size or other._dynamic_size
        joined = TensorArraySpec(shape, self._dtype, grows, self._infer_shape)
        joined._size = self._size if self._size == other._size else None
        return joined
