"""Linear operators as composite tensors, made of the tensors among their arguments."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.specs import BatchableTypeSpec, VariableSpec
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.core.variable import Variable


def _described(leaf: Any) -> Any:
    """The spec of a component. Anything else, known sizes included, is part of the type."""
    if isinstance(leaf, Variable):
        return VariableSpec.from_value(leaf)
    if (
        isinstance(leaf, Tensor)
        and leaf.dtype.is_integer
        and (size := static_value(leaf)) is not None
    ):
        return size.tolist()
    return leaf._type_spec if isinstance(leaf, (Tensor, CompositeTensor)) else leaf


class OperatorSpec(BatchableTypeSpec):
    """An operator's class, with its arguments by name: specs for some, and values for the rest."""

    def __init__(self, cls: type, specs: dict[str, Any], values: dict[str, Any]) -> None:
        self._class, self._specs, self._values = cls, specs, values

    @classmethod
    def of(cls, operator: Any) -> OperatorSpec:
        """The spec of an operator."""
        specs, values = {}, {}
        for name, argument in operator.parameters.items():
            described = nest.map_structure(_described, argument)
            are_specs = [isinstance(leaf, TypeSpec) for leaf in nest.flatten(described)]
            if are_specs and all(are_specs):
                specs[name] = described
            else:
                values[name] = argument if any(are_specs) else described
        return cls(type(operator), specs, values)

    value_type = property(lambda self: self._class)
    _component_specs = property(lambda self: self._specs)

    def _serialize(self) -> tuple[Any, ...]:
        return self._class, self._specs, self._values

    def _to_components(self, value: Any) -> Any:
        return {name: value.parameters[name] for name in self._specs}

    def _from_components(self, components: Any) -> Any:
        return self._class(**self._values, **components)
