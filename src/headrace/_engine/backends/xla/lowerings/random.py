"""Random ops. They draw the same numbers from a seed as their kernels do."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla import philox
from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import Value, lowers_objects
from headrace._engine.backends.xla.lowerings.variables import read
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import Origin
from headrace._engine.ops._philox import BLOCKS_PER_OUTPUT, PHILOX
from headrace._engine.ops.random import requested_sizes
from headrace._engine.ops.stateless_random import check_algorithm, check_key_counter


def _of_key_counter(key: Value, counter: Value, algorithm: np.ndarray) -> Value:
    check_key_counter(key, counter, algorithm)
    return jnp.concatenate([counter[:2], key])


def _of_node(origin: Origin, blocks: int) -> Value:
    slot = current_effects().stream(origin, blocks)
    stream, slot.value = slot.value, philox.skipped(slot.value, blocks)
    return stream


def _of_variable(handle: Value, algorithm: np.ndarray, outputs: Any) -> Value:
    check_algorithm(algorithm)
    state = jnp.asarray(read(handle))
    if state.dtype != np.int64 or state.ndim != 1 or len(state) < 3:
        raise ValueError(f"the state must be 3 int64 values, got {state.dtype} {state.shape}.")
    stream = state[:3].astype(np.uint64)
    blocks = jnp.asarray(outputs).astype(np.uint64).reshape(()) * np.uint64(BLOCKS_PER_OUTPUT)
    handle.value = state.at[:3].set(philox.skipped(stream, blocks).astype(np.int64))
    return stream


def _lower_sampler(
    sampler: Callable[..., Value], stateless: str, on_variable: str, stateful: str = ""
) -> None:
    @lowers_objects(stateless, static=(0,))
    def by_seed(sizes: np.ndarray, seed: Value, *bounds: Value, dtype: DType) -> Value:
        return sampler(philox.of_seed(seed), requested_sizes(sizes), dtype.numpy, *bounds)

    @lowers_objects(f"{stateless}V2", static=(0, 3))
    def by_key(sizes: np.ndarray, *rest: Value, dtype: DType) -> Value:
        return sampler(_of_key_counter(*rest[:3]), requested_sizes(sizes), dtype.numpy, *rest[3:])

    @lowers_objects(on_variable, static=(1, 2))
    def by_variable(handle: Value, alg: Any, sizes: Any, *bounds: Value, dtype: DType) -> Value:
        shape = requested_sizes(sizes)
        return sampler(_of_variable(handle, alg, math.prod(shape)), shape, dtype.numpy, *bounds)

    def by_node(sizes: np.ndarray, *bounds: Value, origin: Origin, **attrs: Any) -> Value:
        shape, dtype = requested_sizes(sizes), attrs.get("Tout") or attrs["dtype"]
        stream = _of_node(origin, math.prod(shape) * BLOCKS_PER_OUTPUT)
        return sampler(stream, shape, dtype.numpy, *bounds)

    if stateful:
        lowers_objects(stateful, static=(0,))(by_node)


_lower_sampler(philox.uniform, "StatelessRandomUniform", "StatefulUniform", "RandomUniform")
_lower_sampler(
    philox.normal, "StatelessRandomNormal", "StatefulStandardNormalV2", "RandomStandardNormal"
)
_lower_sampler(
    philox.truncated_normal,
    "StatelessTruncatedNormal",
    "StatefulTruncatedNormal",
    "TruncatedNormal",
)
_lower_sampler(
    philox.uniform_int, "StatelessRandomUniformInt", "StatefulUniformInt", "RandomUniformInt"
)
_lower_sampler(philox.full_int, "StatelessRandomUniformFullInt", "StatefulUniformFullInt")


@lowers_objects("StatelessRandomGetKeyCounter")
def _key_and_counter(seed: Value) -> tuple[Value, Value]:
    stream = philox.of_seed(seed)
    return stream[2:], stream[:2]


lowers_objects("StatelessRandomGetKeyCounterAlg")(lambda seed: (*_key_and_counter(seed), PHILOX))
lowers_objects("StatelessRandomGetAlg")(lambda: PHILOX)
lowers_objects("RngReadAndSkip", "RngSkip", static=(1,))(lambda *inputs: _of_variable(*inputs))


@lowers_objects("StatelessShuffle", static=(3,))
def _stateless_shuffle(values: Value, *source: Value) -> Value:
    return philox.shuffled(_of_key_counter(*source), values)


@lowers_objects("RandomShuffle")
def _shuffle(values: Value, *, origin: Origin) -> Value:
    swaps = max(len(values) - 1, 0) if values.ndim and values.size > 1 else 0
    return philox.shuffled(_of_node(origin, -(-swaps // 4)), values)


@lowers_objects("StatelessMultinomial", static=(1,))
def _stateless_multinomial(logits: Value, count: np.ndarray, seed: Value) -> Value:
    return philox.categorical(philox.of_seed(seed), logits, count.item())


@lowers_objects("Multinomial", static=(1,))
def _multinomial(logits: Value, count: np.ndarray, *, origin: Origin) -> Value:
    blocks = len(logits) * -(-max(count.item(), 0) // 4) * 8 * BLOCKS_PER_OUTPUT
    return philox.categorical(_of_node(origin, blocks), logits, count.item())
