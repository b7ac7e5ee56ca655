"""Lets functions of flat tensors take ragged ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.ragged.tensor import as_ragged_or_tensor, is_ragged


def dense_or_ragged(x: Any, dtype: Any = None) -> Any:
    """A tensor, or a RaggedTensor if `x` is ragged."""
    return as_ragged_or_tensor(x) if is_ragged(x) else convert_to_tensor(x, dtype)


def on_values(op: Callable[..., Any], x: Any, *others: Any, **attrs: Any) -> Any:
    """Apply an elementwise op to a tensor, or to the values of a ragged one."""
    if not is_ragged(x):
        return op(x, *others, **attrs)
    x = dense_or_ragged(x)
    return x.with_flat_values(op(x.flat_values, *others, **attrs))


def known_rank(x: Any) -> int:
    """The rank, which the nesting of a ragged result depends on."""
    if x.shape.rank is None:
        raise ValueError("The rank of `input` must be known. Set it with tf.ensure_shape.")
    return x.shape.rank


def on_vectors(function: Callable[[Any], list[Any]], x: Any) -> list[Any]:
    """Apply a function from a vector of strings to ragged rows, at any rank."""
    if is_ragged(x):
        return [x.with_values(rows) for rows in on_vectors(function, x.values)]
    rank = x.shape.rank
    if rank == 0:
        return [rows.values for rows in function(tf.reshape(x, [1]))]
    if rank in (1, None):  # As in TensorFlow, an unknown rank counts as 1.
        return function(x)
    return on_vectors(function, tf.RaggedTensor.from_tensor(x, ragged_rank=rank - 1))
