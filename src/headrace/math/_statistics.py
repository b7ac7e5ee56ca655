"""The special functions of statistics. Most need SciPy."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import per_element, per_pair
from headrace.math.special import bessel_i0, bessel_i0e, bessel_i1, bessel_i1e

__all__ = [
    "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "betainc", "digamma", "erfcinv", "erfinv",
    "igamma", "igammac", "lbeta", "ndtri", "polygamma", "sobol_sample", "zeta",
]  # fmt: skip


@per_element
def digamma(x: Any, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return raw.Digamma(x, name=name)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Derivative number `a` of `digamma`."""
    return raw.Polygamma(a, x, name=name)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The lower regularized incomplete gamma function."""
    return raw.Igamma(a, x, name=name)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The upper regularized incomplete gamma function, `1 - igamma(a, x)`."""
    return raw.Igammac(a, x, name=name)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularized incomplete beta function. Only `x` has a gradient."""
    return raw.Betainc(a, b, x, name=name)


@per_pair
def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """The Hurwitz zeta function: the sum of `(q + n) ** -x` over all n from 0."""
    return raw.Zeta(x, q, name=name)


@per_element
def erfinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erf`."""
    return raw.Erfinv(x, name=name)


@per_element
def ndtri(x: Any, name: str | None = None) -> Tensor:
    """The quantile function of the standard normal distribution."""
    return raw.Ndtri(x, name=name)


@per_element
def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    with op_scope(name, "erfcinv"):
        return raw.Ndtri(convert_to_tensor(x) * 0.5) * -math.sqrt(0.5)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function, along the last axis."""
    with op_scope(name, "lbeta"):
        x = convert_to_tensor(x, name="x")
        return raw.Sum(raw.Lgamma(x), -1) - raw.Lgamma(raw.Sum(x, -1))


def sobol_sample(
    dim: Any, num_results: Any, skip: Any = 0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Points of the Sobol sequence, which fills the unit cube evenly."""
    return raw.SobolSample(dim, num_results, skip, dtype=dtype, name=name)
