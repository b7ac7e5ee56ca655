"""Dropout, from any source of uniform numbers."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import shape_of
from headrace._engine.ops._seeds import get_seed, seed_attrs
from headrace._engine.ragged.overloads import accepts_ragged
from headrace.random._common import shape_tensor
from headrace.random._stateless import stateless_uniform

__all__ = ["dropout"]


def _noise_shape(x: Tensor, given: Any) -> Tensor:
    if given is None:
        return shape_of(x)
    if not hasattr(given, "__tf_tensor__") and any(size is None for size in given):
        given = [shape_of(x)[i - len(given)] if n is None else n for i, n in enumerate(given)]
    return shape_tensor(given)


def general_dropout(
    x: Any,
    rate: Any,
    uniform_sampler: Callable[..., Any],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout` by the numbers in [0, 1) that `uniform_sampler(shape=..., dtype=...)` gives."""
    with op_scope(name, "general_dropout"):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(
                f"Dropout scales `x`, so it must be floating-point, got {x.dtype.name}."
            )
        if hasattr(rate, "__tf_tensor__"):
            rate = convert_to_tensor(rate, x.dtype)
            rate.shape.assert_has_rank(0)
            kept = x / (1 - rate)
        elif not isinstance(rate, numbers.Real) or not 0 <= float(rate) < 1:
            raise ValueError(f"`rate` must be a scalar tensor or a float in [0, 1), got {rate!r}.")
        elif rate == 0:
            return x
        else:
            kept = x * (1 / (1 - float(rate)))
        noise = uniform_sampler(shape=_noise_shape(x, noise_shape), dtype=x.dtype)
        result = raw.SelectV2(noise >= rate, kept, 0)
        result.set_shape(x.shape)
        return result


@accepts_ragged("elementwise.dropout")
def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """Zero each element with chance `rate`, and scale the others so that the mean stays.

    Elements along an axis where `noise_shape` is 1 are kept or dropped together.
    """

    def sample(shape: Tensor, dtype: Any) -> Tensor:
        return raw.RandomUniform(shape, dtype=dtype, name="random_uniform", **seed_attrs(seed))

    if isinstance(rate, (int, float)) and rate == 0:
        get_seed(seed)  # Later draws stay the same whatever the rate.
    return general_dropout(x, rate, sample, noise_shape, name or "dropout")


@accepts_ragged("elementwise.dropout")
def stateless_dropout(
    x: Any,
    rate: Any,
    seed: Any,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout` whose mask depends only on `seed`, a pair of integers."""

    def sample(shape: Tensor, dtype: Any) -> Tensor:
        return stateless_uniform(shape, seed, dtype=dtype, alg=rng_alg)

    return general_dropout(x, rate, sample, noise_shape, name or "stateless_dropout")
