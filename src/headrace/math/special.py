"""Special functions of physics and engineering. They need SciPy."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import per_element

__all__ = [
    "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "bessel_j0", "bessel_j1", "bessel_k0",
    "bessel_k0e", "bessel_k1", "bessel_k1e", "bessel_y0", "bessel_y1", "dawsn", "expint",
    "fresnel_cos", "fresnel_sin", "spence",
]  # fmt: skip


@per_element
def bessel_i0(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return raw.BesselI0(x, name=name)


@per_element
def bessel_i1(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return raw.BesselI1(x, name=name)


@per_element
def bessel_i0e(x: Any, name: str | None = None) -> Tensor:
    """`bessel_i0(x) * exp(-abs(x))`, which does not overflow."""
    return raw.BesselI0e(x, name=name)


@per_element
def bessel_i1e(x: Any, name: str | None = None) -> Tensor:
    """`bessel_i1(x) * exp(-abs(x))`, which does not overflow."""
    return raw.BesselI1e(x, name=name)


@per_element
def bessel_j0(x: Any, name: str | None = None) -> Tensor:
    """The Bessel function of the first kind and order 0."""
    return raw.BesselJ0(x, name=name)


@per_element
def bessel_j1(x: Any, name: str | None = None) -> Tensor:
    """The Bessel function of the first kind and order 1."""
    return raw.BesselJ1(x, name=name)


@per_element
def bessel_k0(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the second kind and order 0."""
    return raw.BesselK0(x, name=name)


@per_element
def bessel_k1(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the second kind and order 1."""
    return raw.BesselK1(x, name=name)


@per_element
def bessel_k0e(x: Any, name: str | None = None) -> Tensor:
    """`bessel_k0(x) * exp(x)`."""
    return raw.BesselK0e(x, name=name)


@per_element
def bessel_k1e(x: Any, name: str | None = None) -> Tensor:
    """`bessel_k1(x) * exp(x)`."""
    return raw.BesselK1e(x, name=name)


@per_element
def bessel_y0(x: Any, name: str | None = None) -> Tensor:
    """The Bessel function of the second kind and order 0."""
    return raw.BesselY0(x, name=name)


@per_element
def bessel_y1(x: Any, name: str | None = None) -> Tensor:
    """The Bessel function of the second kind and order 1."""
    return raw.BesselY1(x, name=name)


@per_element
def dawsn(x: Any, name: str | None = None) -> Tensor:
    """Dawson's integral."""
    return raw.Dawsn(x, name=name)


@per_element
def expint(x: Any, name: str | None = None) -> Tensor:
    """The exponential integral Ei, for `x` of at least 0."""
    return raw.Expint(x, name=name)


@per_element
def fresnel_cos(x: Any, name: str | None = None) -> Tensor:
    """The integral of `cos(pi * t**2 / 2)` from 0 to `x`."""
    return raw.FresnelCos(x, name=name)


@per_element
def fresnel_sin(x: Any, name: str | None = None) -> Tensor:
    """The integral of `sin(pi * t**2 / 2)` from 0 to `x`."""
    return raw.FresnelSin(x, name=name)


@per_element
def spence(x: Any, name: str | None = None) -> Tensor:
    """The integral of `log(t) / (1 - t)` from 1 to `x`."""
    return raw.Spence(x, name=name)
