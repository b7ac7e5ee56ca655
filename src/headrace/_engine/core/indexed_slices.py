"""Some rows of a tensor: the form that the gradient of a gather takes."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import UNKNOWN, TensorShape, as_shape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor, TensorSpec


class IndexedSlicesValue(NamedTuple):
    """An IndexedSlices as a Session returns it."""

    values: Any
    indices: Any
    dense_shape: Any = None


class IndexedSlices(CompositeTensor):
    """A tensor that is zero except for `values[i]`, which is added to row `indices[i]`."""

    _counts_as_tensor = True

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values = values
        self.indices = indices
        self.dense_shape = dense_shape

    dtype = property(lambda self: self.values.dtype)
    name = property(lambda self: self.values.name)
    device = property(lambda self: self.values.device)
    op = property(lambda self: self.values.op)
    graph = property(lambda self: self.values.graph)

    @property
    def shape(self) -> TensorShape:
        """The static shape of the dense tensor."""
        if self.dense_shape is None:
            return UNKNOWN
        return value_as_shape(convert_to_tensor(self.dense_shape))

    @property
    def _type_spec(self) -> IndexedSlicesSpec:
        values, indices = convert_to_tensor(self.values), convert_to_tensor(self.indices)
        shape = (TensorShape([None]) + values.shape[1:]).merge_with(self.shape)
        dense = None if self.dense_shape is None else convert_to_tensor(self.dense_shape).dtype
        return IndexedSlicesSpec(shape, values.dtype, indices.dtype, dense, indices.shape)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("IndexedSlices without a dense_shape cannot become a dense tensor.")
        rows = convert_to_tensor(self.dense_shape)[0]
        return raw.UnsortedSegmentSum(self.values, self.indices, rows, name=name)

    def _fetched_value(self, components: list[Any]) -> IndexedSlicesValue:
        return IndexedSlicesValue(*components)

    def _fed_components(self, value: Any) -> list[tuple[Any, Any]]:
        return list(zip(self._type_spec._to_components(self), value, strict=False))

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        dense = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{dense})"


class IndexedSlicesSpec(TypeSpec):
    """The static type of an IndexedSlices."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        self._shape = as_shape(shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._indices_dtype = dtypes.as_dtype(indices_dtype)
        self._dense_shape_dtype = dense_shape_dtype and dtypes.as_dtype(dense_shape_dtype)
        self._indices_shape = as_shape(indices_shape).with_rank(1)

    @property
    def value_type(self) -> type:
        """The Python class of the values."""
        return IndexedSlices

    def _serialize(self) -> tuple[Any, ...]:
        types = self._dtype, self._indices_dtype, self._dense_shape_dtype
        return self._shape, *types, self._indices_shape

    @property
    def _component_specs(self) -> tuple[TensorSpec, ...]:
        values = TensorSpec(self._indices_shape + self._shape[1:], self._dtype)
        indices = TensorSpec(self._indices_shape, self._indices_dtype)
        if self._dense_shape_dtype is None:
            return values, indices
        return values, indices, TensorSpec([self._shape.rank], self._dense_shape_dtype)

    def _to_components(self, value: IndexedSlices) -> tuple[Any, ...]:
        parts = value.values, value.indices, value.dense_shape
        return parts[:2] if value.dense_shape is None else parts

    def _from_components(self, components: Any) -> IndexedSlices:
        return IndexedSlices(*components)
