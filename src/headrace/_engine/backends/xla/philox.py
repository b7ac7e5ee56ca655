"""The Philox streams and samplers of `ops/_philox.py`, on traced values.

A stream is three uint64 numbers: the low and the high half of the counter, and the key.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.ops import _philox
from headrace._engine.ops._philox import BLOCKS_PER_OUTPUT, words_per_value

Shape = Sequence[int]


def skipped(stream: Value, blocks: Any) -> Value:
    """The stream that starts this many blocks later."""
    low = stream[0] + jnp.asarray(blocks, np.uint64)
    return jnp.stack([low, stream[1] + (low < stream[0]), stream[2]])


def of_seed(seed: Value) -> Value:
    """The stream of a stateless op's seed."""
    if seed.shape != (2,):
        raise ValueError(f"seed must have shape [2], not {list(seed.shape)}.")
    first, second = jnp.asarray(seed).astype(np.int64).astype(np.uint64)
    a, b, c, d = _rounds(np.uint64(_philox.SEED_MIXING_KEY), first, second)
    return jnp.stack([np.uint64(0), c | d << 32, a | b << 32])


_rounds = jax.jit(_philox.rounds)  # Its trace is long, and is kept for the next op.


def _blocks(stream: Value, offsets: Value) -> Value:
    lows = stream[0] + offsets.astype(np.uint64)
    return jnp.stack(_rounds(stream[2], lows, stream[1] + (lows < stream[0])), -1).astype(np.uint32)


def _words(stream: Value, count: int) -> Value:
    return _blocks(stream, jnp.arange(-(-count // 4))).ravel()[:count]


def _to_normal(words: Value, dtype: np.dtype) -> Value:
    pairs = _philox.to_uniform(words, dtype if dtype.itemsize == 8 else np.dtype(np.float32))
    radius = jnp.sqrt(-2 * jnp.log(jnp.maximum(pairs[..., ::2], 1e-7)))
    angle = pairs[..., 1::2] * (2 * math.pi)
    return jnp.stack([jnp.sin(angle) * radius, jnp.cos(angle) * radius], -1).reshape(pairs.shape)


def uniform(stream: Value, shape: Shape, dtype: np.dtype) -> Value:
    """Numbers in [0, 1)."""
    words = _words(stream, math.prod(shape) * words_per_value(dtype))
    return _philox.to_uniform(words, dtype).reshape(shape)


def normal(stream: Value, shape: Shape, dtype: np.dtype) -> Value:
    """Standard normal numbers."""
    count = math.prod(shape)
    words = _words(stream, (count + count % 2) * words_per_value(dtype))
    return _to_normal(words, dtype)[:count].reshape(shape)


def truncated_normal(stream: Value, shape: Shape, dtype: np.dtype) -> Value:
    """Standard normal numbers between -2 and 2. Each lane draws blocks until it is full."""
    count, width = math.prod(shape), 4 // words_per_value(dtype)
    lanes = jnp.arange(-(-count // width))

    def draw(carry: tuple[Value, Value, Value]) -> tuple[Value, Value, Value]:
        positions, filled, result = carry
        for values in _to_normal(_blocks(stream, positions), dtype).T:
            kept = jnp.abs(values) < 2
            is_next = kept[:, None] & (filled[:, None] == jnp.arange(width))
            filled, result = filled + kept, jnp.where(is_next, values[:, None], result)
        return positions + 1, filled, result

    empty = jnp.zeros((len(lanes), width), np.float64 if dtype.itemsize == 8 else np.float32)
    start = lanes * (width * BLOCKS_PER_OUTPUT // 4), jnp.zeros_like(lanes), empty
    result = lax.while_loop(lambda carry: (carry[1] < width).any(), draw, start)[2]
    return result.ravel()[:count].reshape(shape)


def full_int(stream: Value, shape: Shape, dtype: np.dtype) -> Value:
    """Integers from the whole range of their type."""
    words = _words(stream, math.prod(shape) * words_per_value(dtype))
    if dtype.itemsize == 8:
        words = words[::2].astype(np.uint64) | words[1::2].astype(np.uint64) << 32
    return lax.bitcast_convert_type(words, dtype).reshape(shape)


def uniform_int(stream: Value, shape: Shape, dtype: np.dtype, low: Value, high: Value) -> Value:
    """Integers in [low, high)."""
    if low.ndim or high.ndim:
        raise ValueError(
            f"minval and maxval must be scalars, got shapes {low.shape}, {high.shape}."
        )
    if is_known(low) and is_known(high) and low >= high and 0 not in shape:
        raise ValueError(f"Need minval < maxval, got {low} >= {high}.")
    unsigned = np.dtype(f"u{dtype.itemsize}")
    span = jnp.maximum(lax.bitcast_convert_type(jnp.subtract(high, low), unsigned), 1)
    return lax.bitcast_convert_type(full_int(stream, shape, unsigned) % span, dtype) + low


def shuffled(stream: Value, values: Value) -> Value:
    """The rows in a random order, by the Fisher-Yates shuffle."""
    count = len(values) if values.ndim else 0
    if count < 2:
        return values
    if values.dtype == object:
        raise NotImplementedError("XLA has no strings.")
    steps = jnp.arange(count - 1)
    partners = steps + _words(stream, count - 1) % (count - steps)

    def swap(here: Value, order: Value) -> Value:
        there = partners[here]
        return order.at[here].set(order[there]).at[there].set(order[here])

    return jnp.asarray(values)[lax.fori_loop(0, count - 1, swap, jnp.arange(count))]


def categorical(stream: Value, logits: Value, count: int) -> Value:
    """For each row of logits, `count` class numbers. Logits that are not finite are never drawn."""
    if count < 0 or not logits.shape[1]:
        raise ValueError(f"cannot draw {count} classes from logits of shape {logits.shape}.")
    logits = jnp.where(jnp.isfinite(logits), logits.astype(np.float64), -np.inf)
    top = logits.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    totals = jnp.exp(logits - top).cumsum(1)
    marks = uniform(stream, (len(logits), count), totals.dtype) * totals[:, -1:]
    return jax.vmap(lambda row, mark: jnp.searchsorted(row, mark, "right"))(totals, marks)
