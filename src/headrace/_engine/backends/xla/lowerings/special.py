"""Special functions."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from headrace._engine.backends.xla.lowering import Value
from headrace._engine.backends.xla.lowerings._arrays import (
    lower_all,
    lower_as_kernels,
)


def _broadcasting(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *inputs: function(*jnp.broadcast_arrays(*inputs))


def _polygamma(order: Value, x: Value) -> Value:
    return jnp.where((order >= 0) & (order % 1 == 0), lax.polygamma(order, x), jnp.nan)


def _exponential_integral(x: Value) -> Value:
    usable = (x > 0) & (x < jnp.inf)  # JAX's iteration may not end on anything else.
    edges = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where(usable, special.expi(jnp.where(usable, x, 1)), edges)


def _gamma_sample_slope(a: Value, x: Value) -> Value:
    """How a sample moves with the shape parameter while its quantile stays the same."""
    density = jnp.exp((a - 1) * jnp.log(x) - x - lax.lgamma(a))
    return jnp.where(x == 0, 0, -lax.igamma_grad_a(a, x) / density)


lower_all(
    {
        "Erf": lax.erf,
        "Erfc": lax.erfc,
        "Erfinv": lax.erf_inv,
        "Ndtri": special.ndtri,
        "Lgamma": lax.lgamma,
        "Digamma": lambda x: jnp.where(x == 0, -jnp.inf, lax.digamma(x)),
        "Expint": _exponential_integral,
        "FresnelSin": lambda x: special.fresnel(x)[0],
        "FresnelCos": lambda x: special.fresnel(x)[1],
        "Dawsn": special.dawsn,
        "Spence": special.spence,
        "BesselI0": special.i0,
        "BesselI1": special.i1,
        "BesselI0e": special.i0e,
        "BesselI1e": special.i1e,
        "Polygamma": _broadcasting(_polygamma),
        "Zeta": _broadcasting(lax.zeta),
        "Igamma": _broadcasting(lax.igamma),
        "Igammac": _broadcasting(lax.igammac),
        "IgammaGradA": _broadcasting(lax.igamma_grad_a),
        "RandomGammaGrad": _broadcasting(_gamma_sample_slope),
        "Betainc": _broadcasting(lax.betainc),
    },
    wide=True,
)
lower_as_kernels("SobolSample", static=(0, 1, 2))
