"""The exchanges between the cores that run one replicated program."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers

AXIS = "replicas"  # The name of the one axis of the mesh of cores.


def padded(value: Value, shape: Sequence[int]) -> Value:
    """An array with zeros after its end along each axis."""
    widths = [(0, size - own) for size, own in zip(shape, value.shape, strict=True)]
    return value if value.shape == tuple(shape) else jnp.pad(value, widths)


def common_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """The smallest shape that holds all of these."""
    if len(set(map(len, shapes))) > 1:
        raise ValueError(f"the replicas' tensors must have one rank, but have shapes {shapes}.")
    return tuple(map(max, zip(*shapes, strict=True)))


def own_value(values: Sequence[Value], kinds: Sequence[int]) -> Value:
    """Of the values of each kind of replica, this core's, padded to hold any of them."""
    if all(value is values[0] for value in values):
        return values[0]
    shape = common_shape([value.shape for value in values])
    kind = jnp.asarray(kinds, np.int32)[lax.axis_index(AXIS)]
    return lax.select_n(kind, *[padded(value, shape) for value in values])


@lowers("_ReplicaPick")
def _pick(values: list[Value], *, kinds: tuple[int, ...]) -> Value:
    shapes = [values[kind].shape for kind in kinds]
    if len(set(shapes)) > 1:
        raise ValueError(f"the replicas' tensors must have one shape, but have {shapes}.")
    return own_value(values, kinds)


@lowers("_ReplicaSum")
def _sum(inputs: list[Value], *, groups: tuple[int, ...]) -> list[Value]:
    arrays = [jnp.asarray(x) for x in inputs]
    if len(set(groups)) < 2:
        return lax.psum(arrays, AXIS)
    members = [[i for i, own in enumerate(groups) if own == group] for group in set(groups)]
    return lax.psum(arrays, AXIS, axis_index_groups=members)


@lowers("_ReplicaConcat")
def _concat(values: list[Value], *, axis: int, kinds: tuple[int, ...]) -> Value:
    kinds = kinds or (0,) * lax.axis_size(AXIS)
    gathered = lax.all_gather(jnp.asarray(own_value(values, kinds)), AXIS)
    parts = [gathered[(i, *map(slice, values[kind].shape))] for i, kind in enumerate(kinds)]
    return jnp.concatenate(parts, axis)
