"""Values that differ between replicas, and their reduction."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor, type_spec_from_value
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.transforms.backprop import add_gradients


class ReduceOp(enum.Enum):
    """How the values of the replicas become one."""

    SUM = "SUM"
    MEAN = "MEAN"


def as_reduce_op(value: Any) -> ReduceOp:
    """A ReduceOp from itself, its name or a VariableAggregation."""
    name = getattr(value, "name", value).upper()
    if name not in ReduceOp.__members__:
        raise ValueError(f"The reduction must be SUM or MEAN, got {value!r}.")
    return ReduceOp[name]


class DistributedValues:
    """One value for each replica."""

    _values: tuple[Any, ...]

    @property
    def values(self) -> tuple[Any, ...]:
        """The value of each replica."""
        return self._values


class PerReplica(DistributedValues, CompositeTensor):
    """Values that may differ between the replicas."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    @property
    def _type_spec(self) -> PerReplicaSpec:
        return PerReplicaSpec(*map(type_spec_from_value, self._values))

    def __repr__(self) -> str:
        return f"PerReplica:{dict(enumerate(self._values))}"


class PerReplicaSpec(TypeSpec):
    """The static type of a PerReplica."""

    def __init__(self, *value_specs: TypeSpec) -> None:
        self._value_specs = value_specs

    value_type = property(lambda self: PerReplica)
    _component_specs = property(lambda self: self._value_specs)

    def _serialize(self) -> tuple[Any, ...]:
        return self._value_specs

    def _to_components(self, value: PerReplica) -> tuple[Any, ...]:
        return tuple(v if nest.is_nested(v, True) else convert_to_tensor(v) for v in value.values)

    def _from_components(self, components: Any) -> PerReplica:
        return PerReplica(components)


def select(replica: int, structure: Any) -> Any:
    """One replica's view of a structure. Variables stay whole: they know which replica reads."""
    if not any(isinstance(leaf, PerReplica) for leaf in nest.flatten(structure)):
        return structure
    return nest.map_structure(
        lambda x: x.values[replica] if isinstance(x, PerReplica) else x, structure
    )


def regroup(results: Sequence[Any]) -> Any:
    """One structure from those of all replicas. A leaf that they all share stays as it is."""
    if all(result is results[0] for result in results):
        return results[0]
    return nest.map_structure(
        lambda *leaves: leaves[0] if all(x is leaves[0] for x in leaves) else PerReplica(leaves),
        *results,
    )


def reduce_values(op: Any, value: Any, replicas: int) -> Any:
    """The sum or mean over the replicas of one value, which they may share."""
    is_mean = as_reduce_op(op) is ReduceOp.MEAN
    if is_mean and not isinstance(value, PerReplica):
        return value
    parts = value.values if isinstance(value, PerReplica) else [value] * replicas
    total = add_gradients(
        [x if isinstance(x, IndexedSlices) else convert_to_tensor(x) for x in parts]
    )
    if not is_mean:
        return total
    if isinstance(total, IndexedSlices):
        return IndexedSlices(total.values / len(parts), total.indices, total.dense_shape)
    return total / len(parts)
