"""Random ops that are given their stream: as a seed, as a key and a counter, or in a variable."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import (
    FLOATS,
    INDICES,
    REALS,
    DType,
    float32,
    float64,
    int64,
    uint32,
    uint64,
)
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _distributions as sample
from headrace._engine.ops._philox import (
    AUTO_SELECT,
    BLOCKS_PER_OUTPUT,
    MASK_64,
    PHILOX,
    THREEFRY,
    Stream,
)
from headrace._engine.ops._rules import Gradients, same_shape, unbroadcast
from headrace._engine.ops.random import (
    COUNTS,
    categorical_shape,
    gamma_gradient,
    requested_shape,
    requested_sizes,
)

_WORDS = INDICES | {uint32, uint64}
_SEED_TYPE = Attr("type", int64, INDICES)
_FLOAT = Attr("type", float32, FLOATS)
_FULL_INT = Attr("type", uint64, _WORDS)
_BINOMIAL: dict[str, Any] = {
    "S": INDICES,
    "T": Attr("type", float64, COUNTS),
    "dtype": Attr("type", int64, COUNTS),
}
_KEY_COUNTER = "key: uint64, counter: uint64, alg: int32"
_BOUNDS = "minval: dtype, maxval: dtype"


def check_algorithm(algorithm: np.ndarray) -> None:
    if algorithm.item() == THREEFRY:
        raise NotImplementedError("ThreeFry is not available. Use the Philox algorithm.")
    if algorithm.item() not in (PHILOX, AUTO_SELECT):
        raise ValueError(f"Unsupported algorithm id: {algorithm}.")


def _of_seed(seed: np.ndarray) -> Stream:
    if seed.shape != (2,):
        raise ValueError(f"seed must have shape [2], not {list(seed.shape)}.")
    return Stream.of_seed(*seed.tolist())


def check_key_counter(key: Any, counter: Any, algorithm: np.ndarray) -> None:
    """Raise unless these can start a stream."""
    check_algorithm(algorithm)
    if key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
        raise ValueError(
            f"key and counter need shapes [1] and [2], got {key.shape}, {counter.shape}."
        )


def _of_key_counter(key: np.ndarray, counter: np.ndarray, algorithm: np.ndarray) -> Stream:
    check_key_counter(key, counter, algorithm)
    low, high = counter[:2].tolist()
    return Stream(key.item(), low | high << 64)


def _seeded_shape(sizes: Tensor, seed: Tensor, *parameters: Tensor) -> Any:
    if not seed.shape.is_compatible_with([2]):
        raise ValueError(f"seed must have shape [2], not {seed.shape}.")
    return requested_shape(sizes)


def _define_stateless(
    op_type: str, inputs: str, sampler: Callable[..., Any], **attrs: Any
) -> OpDef:
    """After the shape come a seed, or a key, a counter and an algorithm; then any parameters."""
    op = define_op(op_type, f"{inputs} -> output: dtype", **attrs).no_gradient()
    seeded = "Tseed" in inputs
    op.shape(_seeded_shape if seeded else requested_shape)

    @op.kernel
    def kernel(sizes: np.ndarray, *rest: np.ndarray, dtype: DType) -> np.ndarray:
        stream = _of_seed(rest[0]) if seeded else _of_key_counter(*rest[:3])
        return sampler(stream, requested_sizes(sizes), dtype.numpy, *rest[1 if seeded else 3 :])

    return op


_PLAIN: list[tuple[str, Any, Attr]] = [
    ("RandomUniform", sample.uniform, _FLOAT),
    ("RandomNormal", sample.normal, _FLOAT),
    ("TruncatedNormal", sample.truncated_normal, _FLOAT),
    ("RandomUniformFullInt", sample.full_int, _FULL_INT),
]
for _name, _sampler, _dtype in _PLAIN:
    _define_stateless(
        f"Stateless{_name}",
        "shape: T, seed: Tseed",
        _sampler,
        dtype=_dtype,
        T=INDEX_TYPE,
        Tseed=_SEED_TYPE,
    )
    _define_stateless(
        f"Stateless{_name}V2",
        f"shape: Tshape, {_KEY_COUNTER}",
        _sampler,
        dtype=_dtype,
        Tshape=INDEX_TYPE,
    )
_define_stateless(
    "StatelessRandomUniformInt",
    f"shape: T, seed: Tseed, {_BOUNDS}",
    sample.uniform_int,
    dtype=INDICES,
    T=INDICES,
    Tseed=_SEED_TYPE,
)
_define_stateless(
    "StatelessRandomUniformIntV2",
    f"shape: Tshape, {_KEY_COUNTER}, {_BOUNDS}",
    sample.uniform_int,
    dtype=_WORDS,
    Tshape=INDEX_TYPE,
)
_define_stateless(
    "StatelessRandomPoisson",
    "shape: T, seed: Tseed, lam: Rtype",
    sample.poisson,
    Rtype=COUNTS,
    dtype=COUNTS,
    T=INDICES,
    Tseed=_SEED_TYPE,
)
_define_stateless(
    "StatelessRandomBinomial",
    "shape: S, seed: Tseed, counts: T, probs: T",
    sample.binomial,
    Tseed=_SEED_TYPE,
    **_BINOMIAL,
)
_gamma_v2 = _define_stateless(
    "StatelessRandomGammaV2",
    "shape: T, seed: Tseed, alpha: dtype",
    sample.gamma,
    dtype=FLOATS,
    T=INDICES,
    Tseed=_SEED_TYPE,
)
_gamma_v3 = _define_stateless(
    "StatelessRandomGammaV3",
    f"shape: shape_dtype, {_KEY_COUNTER}, alpha: dtype",
    sample.gamma,
    dtype=FLOATS,
    shape_dtype=INDEX_TYPE,
)
_bounded_normal = _define_stateless(
    "StatelessParameterizedTruncatedNormal",
    "shape: S, seed: Tseed, means: dtype, stddevs: dtype, minvals: dtype, maxvals: dtype",
    sample.bounded_normal,
    dtype=FLOATS,
    S=INDICES,
    Tseed=_SEED_TYPE,
)
for _op in (_gamma_v2, _gamma_v3, _bounded_normal):
    _op.differentiable = True
    _op.gradient(gamma_gradient)


@_bounded_normal.gradient
def _bounded_normal_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    """Each sample moves so that it keeps its quantile."""
    mean, scale, low, high = parameters = call.inputs[2:]
    z = (call.outputs[0] - mean) / scale
    # Further out than this, a bound is as good as infinite.
    a = raw.Maximum((low - mean) / scale, z - 40)
    b = raw.Minimum((high - mean) / scale, z + 40)
    side = raw.SelectV2(a > 0, raw.OnesLike(a), -1) * 0.5**0.5  # The tail that has the digits.
    mass_a, mass_z, mass_b = (raw.Erfc(x * side) for x in (a, z, b))
    quantile = (mass_z - mass_a) / (mass_b - mass_a)
    by_low = (1 - quantile) * raw.Exp((z * z - a * a) / 2)
    by_high = quantile * raw.Exp((z * z - b * b) / 2)
    slopes = 1 - by_low - by_high, z - a * by_low - b * by_high, by_low, by_high
    pairs = zip(slopes, parameters, strict=True)
    return None, None, *[unbroadcast(upstream * slope, x) for slope, x in pairs]


multinomial = define_op(
    "StatelessMultinomial",
    "logits: T, num_samples: int32, seed: Tseed -> output: output_dtype",
    T=REALS,
    Tseed=_SEED_TYPE,
    output_dtype=Attr("type", int64, INDICES),
).no_gradient()
multinomial.shape(categorical_shape)
multinomial.kernel(lambda logits, count, seed: sample.categorical(_of_seed(seed), logits, count))

shuffle = define_op("StatelessShuffle", f"value: T, {_KEY_COUNTER} -> output: T").no_gradient()
shuffle.shape(same_shape)
shuffle.kernel(lambda values, *source: sample.shuffled(_of_key_counter(*source), values))


def _key_and_counter(seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    state = _of_seed(seed).as_state()
    return state[2:], state[:2]


_op = define_op(
    "StatelessRandomGetKeyCounter", "seed: Tseed -> key: uint64, counter: uint64", Tseed=_SEED_TYPE
).no_gradient()
_op.shape(lambda seed: ([1], [2]))
_op.kernel(_key_and_counter)
_op = define_op(
    "StatelessRandomGetKeyCounterAlg", f"seed: Tseed -> {_KEY_COUNTER}", Tseed=_SEED_TYPE
).no_gradient()
_op.shape(lambda seed: ([1], [2], []))
_op.kernel(lambda seed: (*_key_and_counter(seed), PHILOX))
_op = define_op("StatelessRandomGetAlg", "-> alg: int32").no_gradient()
_op.shape(lambda: [])
_op.kernel(lambda: PHILOX)


def _advance(resource: np.ndarray, algorithm: Any, outputs: int) -> Stream:
    """Move the state in a variable past this many outputs, and return the stream as it was."""
    check_algorithm(np.asarray(algorithm))
    before: list[Stream] = []

    def change(state: np.ndarray) -> np.ndarray:
        if state.dtype != np.int64 or state.ndim != 1 or len(state) < 3:
            raise ValueError(f"the state must be 3 int64 values, got {state.dtype} {state.shape}.")
        low, high, key = (word & MASK_64 for word in state[:3].tolist())
        before.append(Stream(key, low | high << 64))
        after = before[0].skipped(outputs * BLOCKS_PER_OUTPUT & MASK_64).as_state()
        return np.concatenate([after.view(np.int64), state[3:]])

    resource.item().update(change)
    return before[0]


read_and_skip = define_op(
    "RngReadAndSkip", "resource: resource, alg: int32, delta: uint64 -> value: int64", Effect.WRITES
).no_gradient()
read_and_skip.shape(lambda *inputs: [3])
read_and_skip.kernel(lambda cell, alg, n: _advance(cell, alg, n.item()).as_state().view(np.int64))
skip = define_op("RngSkip", "resource: resource, algorithm: int64, delta: int64 ->", Effect.WRITES)
skip.no_gradient().kernel(lambda cell, alg, delta: _advance(cell, alg, delta.item()))

binomial = define_op(
    "StatefulRandomBinomial",
    "resource: resource, algorithm: int64, shape: S, counts: T, probs: T -> output: dtype",
    Effect.WRITES,
    **_BINOMIAL,
).no_gradient()
binomial.shape(lambda resource, algorithm, sizes, *parameters: requested_shape(sizes))


@binomial.kernel
def _binomial_kernel(
    resource: np.ndarray, algorithm: np.ndarray, sizes: np.ndarray, *given: np.ndarray, dtype: DType
) -> np.ndarray:
    shape, distributions = requested_sizes(sizes), np.broadcast(*given).size
    stream = _advance(resource, algorithm, 50 * (math.prod(shape) + 3 * distributions))
    return sample.binomial(stream, shape, dtype.numpy, *given)


def _define_on_variable(op_type: str, sampler: Any, dtype: Attr, parameters: str = "") -> None:
    inputs = f"resource: resource, algorithm: int64, shape: shape_dtype, {parameters}"
    op = define_op(
        op_type, f"{inputs} -> output: dtype", Effect.WRITES, dtype=dtype, shape_dtype=_SEED_TYPE
    ).no_gradient()
    op.shape(lambda resource, algorithm, sizes, *rest: requested_shape(sizes))

    @op.kernel
    def kernel(
        cell: np.ndarray, alg: np.ndarray, sizes: np.ndarray, *rest: Any, dtype: DType
    ) -> Any:
        shape = requested_sizes(sizes)
        return sampler(_advance(cell, alg, math.prod(shape)), shape, dtype.numpy, *rest)


_define_on_variable("StatefulUniform", sample.uniform, _FLOAT)
_define_on_variable("StatefulStandardNormalV2", sample.normal, _FLOAT)
_define_on_variable("StatefulTruncatedNormal", sample.truncated_normal, _FLOAT)
_define_on_variable("StatefulUniformFullInt", sample.full_int, _FULL_INT)
_define_on_variable("StatefulUniformInt", sample.uniform_int, _SEED_TYPE, _BOUNDS)

entropy = define_op(
    "NonDeterministicInts",
    "shape: shape_dtype -> output: dtype",
    Effect.READS,
    dtype=Attr("type", int64, _WORDS),
    shape_dtype=_SEED_TYPE,
).no_gradient()
entropy.shape(requested_shape)


@entropy.kernel
def _entropy_kernel(sizes: np.ndarray, *, dtype: DType) -> np.ndarray:
    shape = requested_sizes(sizes)
    return (
        np.frombuffer(os.urandom(math.prod(shape) * dtype.size), dtype.numpy).reshape(shape).copy()
    )
