"""A tensor that stores only some of its elements, by their coordinates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape, as_shape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor, TensorSpec


class SparseTensorValue(NamedTuple):
    """A SparseTensor as a Session takes and returns it."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(CompositeTensor):
    """A tensor of `dense_shape` that is zero except for `values[i]` at `indices[i]`."""

    __module__ = "headrace._alias.tensorflow.python.framework"  # Keras looks at this.
    _overrides_tensor_operators = _counts_as_tensor = True

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with op_scope(None, "SparseTensor"):
            self.indices = convert_to_tensor(indices, dtypes.int64, name="indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, name="dense_shape")
        count, rank = self.values.shape.with_rank(1)[0], self.dense_shape.shape.with_rank(1)[0]
        if not self.indices.shape.is_compatible_with([count, rank]):
            raise ValueError(
                f"indices must have a row for each value and a column for each axis, which is the "
                f"shape {(count, rank)}, but have the shape {self.indices.shape}."
            )
        self.shape = value_as_shape(self.dense_shape)

    dtype = property(lambda self: self.values.dtype)
    op = property(lambda self: self.values.op)
    graph = property(lambda self: self.indices.graph)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        """A SparseTensor from another, or from a SparseTensorValue."""
        value = sparse_tensor_value
        if not isinstance(value, (SparseTensor, SparseTensorValue)):
            raise TypeError(f"Expected a SparseTensor or a SparseTensorValue, got {value!r}.")
        return cls(value.indices, value.values, value.dense_shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        """A SparseTensor with other values at the same places."""
        result = SparseTensor(self.indices, new_values, self.dense_shape)
        result.shape = self.shape
        return result

    def get_shape(self) -> TensorShape:
        """The static shape of the dense tensor."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Declare more about the shape. Raises ValueError if it contradicts what is known."""
        self.shape = self.shape.merge_with(shape)

    def consumers(self) -> list[Any]:
        """The nodes that read a component."""
        parts: Any = self.indices, self.values, self.dense_shape
        return list(dict.fromkeys(node for part in parts for node in part.consumers()))

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        """Compute this tensor in `session`, or else in the default Session."""
        return self.graph.run_in_session(self, feed_dict, session)

    @property
    def _type_spec(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape, self.dtype)

    def _fetched_value(self, components: list[Any]) -> SparseTensorValue:
        return SparseTensorValue(*components)

    def _fed_components(self, value: Any) -> list[tuple[Any, Any]]:
        parts = value._type_spec._to_components(value) if isinstance(value, SparseTensor) else value
        return list(zip((self.indices, self.values, self.dense_shape), parts, strict=True))

    def _with_dense(self, op: Any, dense: Any, name: str) -> SparseTensor:
        return self.with_values(op(self.indices, self.values, self.dense_shape, dense, name=name))

    def __mul__(self, dense: Any) -> SparseTensor:
        return self._with_dense(raw.SparseDenseCwiseMul, dense, "mul")

    __rmul__ = __mul__

    def __truediv__(self, dense: Any) -> SparseTensor:
        dense, x = convert_to_tensor(dense, self.dtype), self
        if self.dtype.is_integer:
            wide = dtypes.float32 if self.dtype.size <= 2 else dtypes.float64
            dense, x = raw.Cast(dense, DstT=wide), x.with_values(raw.Cast(x.values, DstT=wide))
        return x._with_dense(raw.SparseDenseCwiseDiv, dense, "truediv")

    def __repr__(self) -> str:
        return (
            f"SparseTensor(indices={self.indices!s}, values={self.values!s}, "
            f"dense_shape={self.dense_shape!s})"
        )


def as_sparse(value: Any) -> SparseTensor:
    """`value` if it is a SparseTensor, or the one that a SparseTensorValue stands for."""
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


class SparseTensorSpec(TypeSpec):
    """The static type of a SparseTensor."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape = as_shape(shape)
        self.dtype = dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> SparseTensorSpec:
        """The spec of a SparseTensor or SparseTensorValue."""
        return as_sparse(value)._type_spec

    @property
    def value_type(self) -> type:
        """The Python class of the values."""
        return SparseTensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        rank = self.shape.rank
        return [
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], self.dtype),
            TensorSpec([rank], dtypes.int64),
        ]

    def _to_components(self, value: Any) -> list[Tensor]:
        value = as_sparse(value)
        return [value.indices, value.values, value.dense_shape]

    def _from_components(self, components: Any) -> Any:
        if all(isinstance(part, np.ndarray) for part in components):
            return SparseTensorValue(*components)
        result = SparseTensor(*components)
        if result.shape.is_compatible_with(self.shape):
            result.set_shape(self.shape)
        return result

    def _batch(self, batch_size: int | None) -> SparseTensorSpec:
        return SparseTensorSpec(TensorShape([batch_size]) + self.shape, self.dtype)

    def _unbatch(self) -> SparseTensorSpec:
        if self.shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1.")
        return SparseTensorSpec(self.shape[1:], self.dtype)
