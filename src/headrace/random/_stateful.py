"""Draws that differ from call to call, and repeat from run to run once they are seeded."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._seeds import seed_attrs, set_global_seed
from headrace.random._common import (
    between,
    check_uniform_arguments,
    gamma_parameters,
    positive_quotient,
    scaled,
    shape_tensor,
)

__all__ = [
    "categorical", "gamma", "normal", "poisson", "set_seed", "shuffle", "truncated_normal",
    "uniform",
]  # fmt: skip


def set_seed(seed: int | None) -> None:
    """Set the global seed, which with each op's own seed decides all later draws.

    Eagerly, this also restarts the streams of ops that have run and of traced functions.
    """
    set_global_seed(seed)


def _drawing(op: OpDef, shape: Any, dtype: Any, seed: Any) -> Any:
    sizes = shape_tensor(shape)
    return lambda name: op(sizes, dtype=dtype, name=name, **seed_attrs(seed))


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Numbers spread evenly over [minval, maxval). For floats, `maxval` defaults to 1."""
    dtype = dtypes.as_dtype(dtype)
    check_uniform_arguments(dtype, minval, maxval, full_range=False)
    with op_scope(name, "random_uniform") as scope:
        if dtype.is_floating:
            return between(
                _drawing(raw.RandomUniform, shape, dtype, seed), minval, maxval, dtype, scope
            )
        sizes = shape_tensor(shape)
        return raw.RandomUniformInt(
            sizes, minval, maxval, Tout=dtype, name=scope, **seed_attrs(seed)
        )


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers."""
    with op_scope(name, "random_normal") as scope:
        return scaled(_drawing(raw.RandomStandardNormal, shape, dtype, seed), stddev, mean, scope)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, drawn again until within two `stddev` of the mean."""
    with op_scope(name, "truncated_normal") as scope:
        return scaled(_drawing(raw.TruncatedNormal, shape, dtype, seed), stddev, mean, scope)


def shuffle(value: Any, seed: Any = None, name: str | None = None) -> Tensor:
    """The rows of `value` in a random order."""
    return raw.RandomShuffle(value, name=name, **seed_attrs(seed))


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """For each row of logits, `num_samples` classes drawn by its softmax."""
    if dtype is not None and dtypes.as_dtype(dtype) not in dtypes.INDICES:
        raise ValueError(f"dtype must be int32 or int64, got {dtype!r}.")
    with op_scope(name, "categorical"):
        return raw.Multinomial(logits, num_samples, output_dtype=dtype, **seed_attrs(seed))


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each concentration `alpha` and rate `beta`, whose axes come last."""
    with op_scope(name, "random_gamma"):
        alpha, beta = gamma_parameters(alpha, beta, dtype)
        return positive_quotient(
            raw.RandomGamma(shape_tensor(shape), alpha, **seed_attrs(seed)), beta
        )


def poisson(
    shape: Any, lam: Any, dtype: Any = dtypes.float32, seed: Any = None, name: str | None = None
) -> Tensor:
    """`shape` counts for each rate in `lam`, whose axes come last."""
    with op_scope(name, "random_poisson"):
        lam = convert_to_tensor(lam, name="lam")
        return raw.RandomPoissonV2(shape_tensor(shape), lam, dtype=dtype, **seed_attrs(seed))
