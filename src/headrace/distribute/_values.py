"""Values that differ between replicas, and their reduction."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor, type_spec_from_value
from headrace._engine.core.devices import HOST
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.operators import Operators
from headrace._engine.core.state import current_scopes
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms.backprop import add_gradients
from headrace.distribute._context import current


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


class Mirrored(DistributedValues, Operators):
    """One value, with a copy on each of several devices. It can be used as a tensor."""

    __hash__ = object.__hash__

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    def _own(self) -> Any:
        index = current.replica.index if current.replica else current.updated_copy or 0
        return self._values[index % len(self._values)]

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return convert_to_tensor(self._own())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._own(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own(), name)

    def __repr__(self) -> str:
        return f"Mirrored:{dict(enumerate(self._values))}"


def select(replica: int, structure: Any, kinds: Any = (PerReplica, Mirrored)) -> Any:
    """One replica's view of a structure. Variables stay whole: they know which replica reads."""
    if not any(isinstance(leaf, kinds) for leaf in nest.flatten(structure)):
        return structure
    return nest.map_structure(
        lambda x: x.values[replica % len(x.values)] if isinstance(x, kinds) else x, structure
    )


def regroup(results: Sequence[Any], cls: Any = PerReplica, always: bool = False) -> Any:
    """One structure from those of all replicas. Unless `always`, a shared leaf stays as it is."""

    def joined(*leaves: Any) -> Any:
        return leaves[0] if not always and all(x is leaves[0] for x in leaves) else cls(leaves)

    if not always and all(result is results[0] for result in results):
        return results[0]
    return nest.map_structure(joined, *results)


def sum_of(parts: Sequence[Any]) -> Any:
    """The sum of tensors or IndexedSlices. It is sparse if they all are."""
    return add_gradients(
        [x if isinstance(x, IndexedSlices) else convert_to_tensor(x) for x in parts]
    )


def divided(total: Any, count: int) -> Any:
    """A tensor or IndexedSlices over a number."""
    if isinstance(total, IndexedSlices):
        return IndexedSlices(total.values / count, total.indices, total.dense_shape)
    return total / count


def on_device(name: str) -> contextlib.AbstractContextManager[Any]:
    """A device scope, left out where it would only name the default."""
    is_default = name == HOST.to_string() and not current_scopes().devices
    return contextlib.nullcontext() if is_default else tf.device(name)


def devices_of(destinations: Any) -> list[str]:
    """The devices that hold a variable or a distributed value, or the one that is named."""
    if isinstance(destinations, str):
        return [destinations]
    parts = destinations._values if isinstance(destinations, DistributedValues) else [destinations]
    if not all(hasattr(part, "device") or hasattr(part, "handle") for part in parts):
        raise ValueError(
            "destinations must be a variable, a tensor, a distributed value or a device name, "
            f"got {destinations!r}."
        )
    return [getattr(part, "handle", part).device or HOST.to_string() for part in parts]


def copied_to(value: Any, devices: Sequence[str]) -> Any:
    """A tensor or IndexedSlices on some devices: Mirrored if there are several."""
    copies = []
    for device in devices:
        with on_device(device):
            operand = value if isinstance(value, IndexedSlices) else convert_to_tensor(value)
            parts = [x if x is None else raw.Identity(x) for x in nest.flatten(operand, True)]
            copies.append(nest.pack_sequence_as(operand, parts, expand_composites=True))
    return copies[0] if len(copies) == 1 else Mirrored(copies)
