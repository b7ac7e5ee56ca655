"""Checks and prints. A text is put together on the host, from the numbers that it shows."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import Value, lowers_objects
from headrace._engine.backends.xla.values import Deferred, Foreign, Slot
from headrace._engine.core.dispatch import run_reference
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import Origin, describe
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import override, state


@lowers_objects("Assert")
def _assert(condition: Value, data: list[Value], *, origin: Origin) -> None:
    if condition.size != 1:
        raise ValueError(f"the condition must be a scalar, but has shape {condition.shape}.")
    current_effects().fail_if(~condition.reshape(1), f"{describe('Assert', origin)} did not hold")


@lowers_objects("CheckNumerics", "CheckNumericsV2")
def _check_numerics(x: Value, *, origin: Origin) -> Value:
    what = f"{describe('CheckNumerics', origin)} found a NaN or an infinity"
    current_effects().fail_if(~jnp.isfinite(x).all(), what)
    return x


@lowers_objects("EnsureShape")
def _ensure_shape(x: Value, *, shape: TensorShape) -> Value:
    if not shape.is_compatible_with(x.shape):
        raise ValueError(f"the shape {x.shape} is not compatible with the expected {shape}.")
    return x


def _printable(values: list[Value]) -> list[Value]:
    if any(isinstance(value, (Slot, Foreign)) for value in values):
        raise NotImplementedError("a handle cannot be printed.")
    return values


def _lower_text(op_type: str) -> None:
    @lowers_objects(op_type)
    def rule(given: Value, *, origin: Origin, **attrs: Any) -> Deferred:
        kernel = run_reference(getattr(raw, op_type), attrs, origin)
        parts = _printable(given if isinstance(given, list) else [given])
        return Deferred(lambda *arrays: kernel(*arrays)[0], parts)


def _lower_print(op_type: str) -> None:
    @lowers_objects(op_type)
    def rule(first: Value, *data: list[Value], origin: Origin, **attrs: Any) -> Value:
        kernel, store = run_reference(getattr(raw, op_type), attrs, origin), state.store

        def in_store(*arrays: Any) -> None:
            with override(state, store=store):  # XLA may call from a thread of its own.
                kernel(*arrays)

        current_effects().call_host(in_store, _printable([first, *(data[0] if data else ())]))
        return first


_lower_text("StringFormat")
_lower_text("StringJoin")
_lower_print("Print")
_lower_print("PrintV2")
