"""Reading and updating variables, and the steps of optimizers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import NeedsValues, Value, lowers_objects
from headrace._engine.backends.xla.lowerings import indexing, slices
from headrace._engine.backends.xla.values import Opaque, Slot
from headrace._engine.core.dtypes import DType
from headrace._engine.core.resources import uninitialized_error
from headrace._engine.ops import optimizers
from headrace._engine.ops.scatters import COMBINERS


def _slot(handle: Value) -> Slot:
    if not isinstance(handle, Slot):
        raise NeedsValues("the handle is not a variable of numbers.", [])
    return handle


def read(handle: Value, dtype: np.dtype | None = None) -> Value:
    """The value of a variable, which must have `dtype` if that is given."""
    slot = _slot(handle)
    if slot.value is None:
        raise uninitialized_error(slot.name)
    if dtype is not None and slot.value.dtype != dtype:
        raise ValueError(f"cannot use a variable of dtype {slot.value.dtype} as {dtype}.")
    return slot.value


def _check_same_shape(old: Value, new: Value) -> None:
    if old.shape != new.shape:
        raise ValueError(
            f"cannot update a variable of shape {old.shape} by a value of shape {new.shape}."
        )


lowers_objects("ReadVariableOp")(lambda handle, *, dtype: read(handle, dtype.numpy))
lowers_objects("VarIsInitializedOp")(lambda handle: _slot(handle).value is not None)
lowers_objects("VariableShape")(lambda handle: read(handle).shape)


@lowers_objects("AssignVariableOp")
def _assign(handle: Value, value: Value, *, validate_shape: bool) -> None:
    slot = _slot(handle)
    if isinstance(value, (Opaque, Slot)) or value.dtype == object:
        raise NeedsValues("a variable on a device holds only numbers.", [])
    if validate_shape and slot.value is not None:
        _check_same_shape(slot.value, value)
    slot.value = value


def _lower_update(op_type: str, combine: Callable[..., Value]) -> None:
    @lowers_objects(op_type)
    def rule(handle: Value, change: Value) -> None:
        _check_same_shape(read(handle, change.dtype), change)
        handle.value = combine(handle.value, change)


_lower_update("AssignAddVariableOp", jnp.add)
_lower_update("AssignSubVariableOp", jnp.subtract)


@lowers_objects("ResourceCountUpTo")
def _count_up_to(handle: Value, *, limit: int) -> Value:
    old = jnp.asarray(read(handle))
    current_effects().fail_if(old >= limit, f"count_up_to reached its limit of {limit}")
    handle.value = old + 1
    return old


@lowers_objects("ResourceGather")
def _gather(handle: Value, indices: Value, *, batch_dims: int, dtype: DType) -> Value:
    return indexing.gather(read(handle, dtype.numpy), indices, batch_dims, batch_dims)


lowers_objects("ResourceGatherNd")(
    lambda handle, indices: indexing.gather_nd(read(handle), indices)
)


def _lower_scatters(kind: str) -> None:
    @lowers_objects(f"ResourceScatter{kind}")
    def by_rows(handle: Value, indices: Value, updates: Value) -> None:
        handle.value = indexing.scatter_rows(kind, read(handle, updates.dtype), indices, updates)

    def by_coordinates(handle: Value, at: Value, new: Value, *, bad_indices_policy: str) -> None:
        old = read(handle, new.dtype)
        handle.value = indexing.scatter_nd(kind, old, at, new, bad_indices_policy)

    if kind not in ("Mul", "Div"):
        lowers_objects(f"ResourceScatterNd{kind}")(by_coordinates)


for _kind in COMBINERS:
    _lower_scatters(_kind)


@lowers_objects("ResourceStridedSliceAssign")
def _assign_slice(handle: Value, *others: Value, **attrs: Any) -> None:
    handle.value = slices.with_slice(read(handle, others[-1].dtype), *others, **attrs)


def _optimizer_step(form: optimizers.Form, *inputs: Value, **attrs: Any) -> None:
    handles, others = inputs[: form.variables], list(map(jnp.asarray, inputs[form.variables :]))
    states = [jnp.asarray(read(handle, attrs["T"].numpy)) for handle in handles]
    options = {key: attrs[key] for key in form.step.__kwdefaults__ or ()}

    def step(states: list[Value], others: list[Value]) -> list[Value]:
        return [x.astype(states[0].dtype) for x in form.step(jnp, *states, *others, **options)]

    if "indices" in form.names:
        states = _by_rows(step, states, others, form.names.index("indices") - form.variables)
    else:
        optimizers.check_shapes(form.names, states, tuple(others))
        states = step(states, others)
    for handle, state in zip(handles, states, strict=True):
        handle.value = state


def _by_rows(step: Any, states: list[Value], others: list[Value], at: int) -> list[Value]:
    """A repeated index takes one step for each time that it occurs, so this goes in rounds."""
    gradient, indices, shape = others[at - 1], others[at], states[0].shape
    if indices.ndim != 1 or gradient.shape != (*indices.shape, *shape[1:]):
        raise ValueError(f"grad {gradient.shape} must hold one row of var for each index.")
    if any(state.shape != shape for state in states):
        raise ValueError("var and its slots must have the same shape.")
    if not gradient.size:
        return states
    order = jnp.argsort(indices, stable=True)
    ranks = jnp.arange(len(order)) - jnp.searchsorted(indices[order], indices[order])
    earlier = jnp.zeros_like(ranks).at[order].set(ranks)

    def one_round(number: Value, states: list[Value]) -> list[Value]:
        rows = step([x[indices] for x in states], [*others[:at], *others[at + 1 :]])
        places = jnp.where((earlier == number) & (indices >= 0), indices, shape[0])
        return [x.at[places].set(row, mode="drop") for x, row in zip(states, rows, strict=True)]

    return lax.fori_loop(0, earlier.max() + 1, one_round, states)


def _lower_optimizer(op_type: str, form: optimizers.Form) -> None:
    step = functools.partial(_optimizer_step, form)
    lowers_objects(op_type)(lambda *inputs, **attrs: step(*inputs, **attrs))


for _op_type, _form in optimizers.FORMS.items():
    _lower_optimizer(_op_type, _form)
