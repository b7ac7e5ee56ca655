"""The values that cross the boundary of a branch or loop, as flat lists of tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor, convert_to_tensor_or_composite
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.shape import SCALAR
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.transforms.control.tensor_array import TensorArray, TensorArraySpec


def as_value(leaf: Any) -> Any:
    """A leaf as a tensor or a composite tensor. A node becomes a tensor that waits for it."""
    if isinstance(leaf, Operation):
        with control_dependencies([leaf]):
            return raw.Identity(True)
    return convert_to_tensor_or_composite(leaf)


def as_predicate(value: Any, what: str) -> Tensor:
    """A condition as a scalar boolean tensor."""
    tensor = convert_to_tensor(value)
    if tensor.shape.num_elements() not in (None, 1):
        raise ValueError(f"{what} must be a scalar, but it has shape {tensor.shape}.")
    if tensor.shape.rank != 0:
        tensor = raw.Reshape(tensor, SCALAR)
    return tensor if tensor.dtype is dtypes.bool else raw.ToBool(tensor)


def spec_of(value: Any) -> Any:
    """The type of a tensor or a composite tensor."""
    return value._sized_spec() if isinstance(value, TensorArray) else value._type_spec


def common_spec(a: Any, b: Any) -> Any:
    """The type of a value that has one of two types, or None if they do not go together."""
    if isinstance(a, TensorArraySpec):
        return a._joined(b)
    return a.most_specific_common_supertype([b])


def components(spec: Any, value: Any) -> list[Tensor]:
    """The tensors that a value of this type is made of."""
    return [*map(convert_to_tensor, nest.flatten(spec._to_components(value), True))]


def component_specs(spec: Any) -> list[TensorSpec]:
    """The types of those tensors."""
    return nest.flatten(spec._component_specs, expand_composites=True)


def assembled(spec: Any, tensors: Iterator[Tensor] | Sequence[Tensor]) -> Any:
    """A value of this type, from as many of the next tensors as it needs."""
    tensors = iter(tensors)
    parts = [next(tensors) for _ in component_specs(spec)]
    return nest.pack_sequence_as(spec, parts, expand_composites=True)
