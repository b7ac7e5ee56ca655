"""A value that may be absent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace.data import _structure


class Optional(CompositeTensor):
    """An element or nothing, which a graph can tell apart only when it runs."""

    def __init__(self, variant_tensor: Tensor, element_spec: Any) -> None:
        self._variant = variant_tensor
        self._element_spec = element_spec  # Keras sets this on an optional that began empty.

    @property
    def element_spec(self) -> Any:
        """The type of the value."""
        return self._element_spec

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        """An optional without a value."""
        return Optional(raw.OptionalNone(), element_spec)

    @staticmethod
    def from_value(value: Any) -> Optional:
        """An optional that holds a value."""
        value = _structure.normalize(value)
        spec = _structure.spec_of(value)
        return Optional(raw.OptionalFromValue(_structure.to_tensors(spec, value)), spec)

    def has_value(self, name: str | None = None) -> Tensor:
        """Whether there is a value."""
        return raw.OptionalHasValue(self._variant, name=name)

    def get_value(self, name: str | None = None) -> Any:
        """The value. InvalidArgumentError is raised if there is none."""
        attrs = _structure.flat_attrs(self.element_spec)
        tensors = raw.OptionalGetValue(self._variant, **attrs, name=name)
        return _structure.from_tensors(self.element_spec, tensors)

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self.element_spec)


class OptionalSpec(TypeSpec):
    """The static type of an Optional."""

    value_type = Optional

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: Optional) -> OptionalSpec:
        """The type of an optional."""
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    def most_specific_common_supertype(self, others: Iterable[Any]) -> Any:
        """The narrowest type of all. One whose `element_spec` is None fits any other."""
        specs = [self, *others]
        typed = [spec for spec in specs if spec != OptionalSpec(None)] or specs
        is_optional = isinstance(typed[0], OptionalSpec)
        return TypeSpec.most_specific_common_supertype(typed[0], typed[1:]) if is_optional else None

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [TensorSpec([], dtypes.variant)]

    def _to_components(self, value: Optional) -> list[Tensor]:
        return [value._variant]

    def _from_components(self, components: Any) -> Optional:
        return Optional(components[0], self._element_spec)
