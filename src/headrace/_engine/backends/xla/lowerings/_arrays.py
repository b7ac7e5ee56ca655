"""What the numeric lowerings share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.core.lookup import raw
from headrace._engine.ops import _numeric

# It asks nothing of an array that a tracer lacks.
widened: Callable[[Value], Value] = _numeric.widened


def kernel_of(op_type: str) -> Callable[..., Any]:
    """An op's NumPy kernel, which takes attributes by keyword."""
    return getattr(raw, op_type).kernel_rule.function


def lower_as_kernels(op_types: str, static: tuple[int, ...] = ()) -> None:
    """Lower ops by their own kernels, which must ask of an input only what a tracer offers."""
    for op_type in op_types.split():
        lowers(op_type, static=static)(kernel_of(op_type))


def lower_all(table: dict[str, Callable[..., Any]], *, wide: bool = False) -> None:
    """Lower ops without attributes. If `wide`, 16-bit floats are computed as float32."""
    for op_types, function in table.items():
        lowers(*op_types.split())(in_float32(function) if wide else _positional(function))


def _positional(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: function(*map(jnp.asarray, inputs))


def in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with its 16-bit float inputs widened."""
    return lambda *inputs: function(*[widened(jnp.asarray(x)) for x in inputs])


def is_integer(x: Value) -> bool:
    """Whether `x` holds signed or unsigned integers."""
    return x.dtype.kind in "iu"


def quotient(x: Value, y: Any) -> Value:
    """`x / y`, rounded towards zero for integers."""
    if not is_integer(x):
        return x / y
    return lax.div(*jnp.broadcast_arrays(x, jnp.asarray(y, x.dtype)))


def transposed_map(linear: Callable[[Value], Value], shape: Sequence[int], dy: Value) -> Value:
    """The gradient of a linear function whose input has this shape, and the dtype of `dy`."""
    if not dy.size or 0 in shape:
        return jnp.zeros(shape, dy.dtype)
    source = jax.ShapeDtypeStruct(tuple(shape), dy.dtype)
    return jax.linear_transpose(linear, source)(jnp.asarray(dy))[0]
