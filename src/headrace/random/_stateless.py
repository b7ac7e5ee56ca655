"""Draws that depend only on their arguments. A seed is a pair of integers."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.random._common import (
    between,
    check_uniform_arguments,
    gamma_parameters,
    positive_quotient,
    scaled,
    shape_tensor,
)

__all__ = [
    "Algorithm", "fold_in", "split", "stateless_binomial", "stateless_categorical",
    "stateless_gamma", "stateless_normal", "stateless_parameterized_truncated_normal",
    "stateless_poisson", "stateless_truncated_normal", "stateless_uniform",
]  # fmt: skip


class Algorithm(enum.Enum):
    """A generator of random bits. AUTO_SELECT means Philox; ThreeFry is not available."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def algorithm_number(alg: Any) -> Any:
    """The number of an algorithm that is given by number, by name or as an `Algorithm`."""
    if isinstance(alg, str):
        known = {member.name.replace("_", ""): member for member in Algorithm}
        plain = alg.strip().upper().replace("-", "").replace("_", "")
        if plain not in known:
            raise ValueError(f"Unknown algorithm {alg!r}. Use 'philox' or 'auto_select'.")
        alg = known[plain]
    if not isinstance(alg, (int, Algorithm)) and not hasattr(alg, "__tf_tensor__"):
        raise TypeError(f"Can't convert {alg!r} to a random number algorithm.")
    return alg.value if isinstance(alg, Algorithm) else alg


def _source(seed: Any, alg: Any = None) -> tuple[Any, ...]:
    """The key, the counter and the algorithm that stateless ops take."""
    number = Algorithm.AUTO_SELECT.value if alg is None else algorithm_number(alg)
    if isinstance(seed, np.ndarray) and seed.dtype.kind == "u":
        seed = seed.astype(np.int64)
    return *raw.StatelessRandomGetKeyCounter(seed), number


def draw_uniform(
    sizes: Tensor, source: Callable[[], Any], low: Any, high: Any, dtype: Any, name: str | None
) -> Tensor:
    """Uniform numbers from the key, the counter and the algorithm that `source` gives."""
    dtype = dtypes.as_dtype(dtype)
    check_uniform_arguments(dtype, low, high, full_range=True)
    if dtype.is_floating:
        draw = drawing(raw.StatelessRandomUniformV2, sizes, source(), dtype)
        return between(draw, low, high, dtype, name)
    if low is None:
        return raw.StatelessRandomUniformFullIntV2(sizes, *source(), dtype=dtype, name=name)
    return raw.StatelessRandomUniformIntV2(sizes, *source(), low, high, dtype=dtype, name=name)


def drawing(op: OpDef, sizes: Tensor, source: Any, dtype: Any) -> Callable[[str | None], Tensor]:
    """A function that applies a stateless op under the name that it is given."""
    return lambda name: op(sizes, *source, dtype=dtype, name=name)


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Numbers spread evenly over [minval, maxval). Integers with both None use their full range."""
    with op_scope(name, "stateless_random_uniform") as scope:
        sizes = shape_tensor(shape)
        return draw_uniform(sizes, lambda: _source(seed, alg), minval, maxval, dtype, scope)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Normally distributed numbers."""
    with op_scope(name, "stateless_random_normal") as scope:
        draw = drawing(raw.StatelessRandomNormalV2, shape_tensor(shape), _source(seed, alg), dtype)
        return scaled(draw, stddev, mean, scope)


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Normally distributed numbers within two `stddev` of the mean."""
    with op_scope(name, "stateless_truncated_normal") as scope:
        op = raw.StatelessTruncatedNormalV2
        return scaled(
            drawing(op, shape_tensor(shape), _source(seed, alg), dtype), stddev, mean, scope
        )


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers between any bounds. The parameters broadcast to `shape`."""
    with op_scope(name, "stateless_parameterized_truncated_normal"):
        op = raw.StatelessParameterizedTruncatedNormal
        return op(shape_tensor(shape), seed, means, stddevs, minvals, maxvals)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """For each row of logits, `num_samples` classes drawn by its softmax."""
    if dtype is not None and dtypes.as_dtype(dtype) not in dtypes.INDICES:
        raise ValueError(f"dtype must be int32 or int64, got {dtype!r}.")
    with op_scope(name, "stateless_categorical"):
        return raw.StatelessMultinomial(logits, num_samples, seed, output_dtype=dtype)


def stateless_gamma(
    shape: Any,
    seed: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Gamma numbers for concentrations `alpha` and rates `beta`, with whose shape `shape` ends."""
    with op_scope(name, "stateless_random_gamma"):
        alpha, beta = gamma_parameters(alpha, beta, dtype)
        samples = raw.StatelessRandomGammaV3(shape_tensor(shape), *_source(seed), alpha)
        return positive_quotient(samples, beta)


def stateless_poisson(
    shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Poisson counts for the rates `lam`, with whose shape `shape` ends."""
    with op_scope(name, "stateless_random_poisson"):
        return raw.StatelessRandomPoisson(shape_tensor(shape), seed, lam, dtype=dtype)


def stateless_binomial(
    shape: Any,
    seed: Any,
    counts: Any,
    probs: Any,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The successes among `counts` trials of chance `probs`, with whose shape `shape` ends."""
    with op_scope(name, "stateless_random_binomial"):
        probs = convert_to_tensor(probs, dtype_hint=dtypes.float32, name="probs")
        sizes = shape_tensor(shape)
        return raw.StatelessRandomBinomial(sizes, seed, counts, probs, dtype=output_dtype)


def stateless_shuffle(
    value: Any, seed: Any, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """The rows of `value` in a random order."""
    with op_scope(name, "stateless_shuffle"):
        return raw.StatelessShuffle(value, *_source(seed, alg))


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, one per row, whose streams are independent."""
    seed = convert_to_tensor(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A new seed from a seed and an integer, such as a step number."""
    data = convert_to_tensor(data)
    return raw.Pack([stateless_uniform((), seed, None, None, data.dtype, alg=alg), data])
