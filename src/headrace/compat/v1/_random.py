"""TensorFlow 1's top-level names for random numbers and initializers."""

from __future__ import annotations

from typing import Any

from headrace import random
from headrace._engine.core import dtypes
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._seeds import get_seed
from headrace.compat.v1.initializers._classes import (
    constant as constant_initializer,
    glorot_normal as glorot_normal_initializer,
    glorot_uniform as glorot_uniform_initializer,
    ones as ones_initializer,
    orthogonal as orthogonal_initializer,
    random_normal as random_normal_initializer,
    random_uniform as random_uniform_initializer,
    truncated_normal as truncated_normal_initializer,
    uniform_unit_scaling as uniform_unit_scaling_initializer,
    variance_scaling as variance_scaling_initializer,
    zeros as zeros_initializer,
)
from headrace.random._stateful import (
    gamma as random_gamma,
    normal as random_normal,
    set_seed as set_random_seed,
    shuffle as random_shuffle,
    truncated_normal,
    uniform as random_uniform,
)

__all__ = [
    "constant_initializer", "get_seed", "glorot_normal_initializer", "glorot_uniform_initializer",
    "multinomial", "ones_initializer", "orthogonal_initializer", "random_gamma", "random_normal",
    "random_normal_initializer", "random_poisson", "random_shuffle", "random_uniform",
    "random_uniform_initializer", "set_random_seed", "truncated_normal",
    "truncated_normal_initializer", "uniform_unit_scaling_initializer",
    "variance_scaling_initializer", "zeros_initializer",
]  # fmt: skip


def multinomial(
    logits: Any,
    num_samples: Any,
    seed: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """`tf.random.categorical`."""
    return random.categorical(logits, num_samples, output_dtype, seed, name or "multinomial")


def stateless_multinomial(
    logits: Any,
    num_samples: Any,
    seed: Any,
    output_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """`tf.random.stateless_categorical`."""
    name = name or "stateless_multinomial"
    return random.stateless_categorical(logits, num_samples, seed, output_dtype, name)


def random_poisson(
    lam: Any, shape: Any, dtype: Any = dtypes.float32, seed: Any = None, name: str | None = None
) -> Tensor:
    """`tf.random.poisson`, with the rates first."""
    return random.poisson(shape, lam, dtype, seed, name)
