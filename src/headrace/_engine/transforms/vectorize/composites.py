"""How `map_fn` splits composite tensors into rows, and stacks them.

A spec takes part by having the methods that `_SparseRows` adds, and `_batch` and `_unbatch`.
"""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.sparse_tensor import SparseTensorSpec
from headrace._engine.core.tensor import Tensor, TensorSpec


class _SparseRows:
    def __init__(self, spec: SparseTensorSpec) -> None:
        self._spec = spec
        self._flat_tensor_specs = [TensorSpec([3], dtypes.variant)]

    def _to_tensor_list(self, value: Any) -> list[Tensor]:
        """One value, as tensors whose shapes are the same for all values."""
        return [raw.SerializeSparse(*self._spec._to_components(value), out_type=dtypes.variant)]

    def _to_batched_tensor_list(self, value: Any) -> list[Tensor]:
        """The same for each row of a value, stacked."""
        parts = self._spec._to_components(value)
        packed = raw.SerializeManySparse(*parts, out_type=dtypes.variant)
        packed.set_shape([value.shape[0], 3])
        return [packed]

    def _from_compatible_tensor_list(self, tensors: list[Tensor]) -> Any:
        """The inverse of both."""
        parts = raw.DeserializeSparse(tensors[0], dtype=self._spec.dtype)
        for part, spec in zip(parts, self._spec._component_specs, strict=True):
            part.set_shape(spec.shape)
        return self._spec._from_components(parts)


def can_batch(spec: Any) -> bool:
    """Whether values of this type go through `batching_of`."""
    return isinstance(spec, SparseTensorSpec) or hasattr(spec, "_to_batched_tensor_list")


def batching_of(spec: Any) -> Any:
    """What takes apart and stacks the values of a composite type."""
    if not can_batch(spec):
        raise TypeError(f"map_fn cannot take apart or stack values of type {spec}.")
    return spec if hasattr(spec, "_to_batched_tensor_list") else _SparseRows(spec)


def flat_specs(spec: Any) -> list[TensorSpec]:
    """The specs of the tensors that stand for one value of a type in a batch."""
    return [spec] if isinstance(spec, TensorSpec) else batching_of(spec)._flat_tensor_specs
