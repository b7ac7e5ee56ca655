"""Special functions, which SciPy computes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import (
    scipy_module,
)
from headrace._engine.ops._rules import (
    Gradients,
    broadcast_gradients,
    unbroadcast,
)
from headrace._engine.ops.arithmetic import define_elementwise
from headrace._engine.ops.elementary import define_function

_ROOT_PI = math.sqrt(math.pi)


def _from_scipy(compute: str | Callable[..., Any]) -> Callable[..., Any]:
    """A kernel from a name in `scipy.special`, or from a function of that module and inputs."""

    def kernel(*inputs: np.ndarray) -> np.ndarray:
        special, wide = scipy_module("special"), [x.astype(np.float64) for x in inputs]
        return (
            getattr(special, compute)(*wide)
            if isinstance(compute, str)
            else compute(special, *wide)
        )

    return kernel


def _define(op_type: str, compute: Any, slope: Callable[[Tensor, Tensor], Tensor]) -> None:
    define_function(op_type, _from_scipy(compute), lambda g, x, y: g * slope(x, y), FLOATS)


def _over(value: Tensor, x: Tensor, at: float, limit: float) -> Tensor:
    """`value / (x - at)`, with its limit where that divides by zero."""
    is_pole = raw.Equal(x, at)
    return raw.SelectV2(is_pole, limit, value / raw.SelectV2(is_pole, 1, x - at))


_define(
    "Digamma", lambda s, x: np.where(x == 0, -np.inf, s.psi(x)), lambda x, y: raw.Polygamma(1, x)
)
_define("Erfinv", "erfinv", lambda x, y: raw.Exp(y * y) * (_ROOT_PI / 2))
_define("Ndtri", "ndtri", lambda x, y: raw.Exp(y * y / 2) * math.sqrt(2 * math.pi))
_define("Dawsn", "dawsn", lambda x, y: 1 - 2 * x * y)
_define("Expint", lambda s, x: np.where(x < 0, np.nan, s.expi(x)), lambda x, y: raw.Exp(x) / x)
_define("FresnelSin", lambda s, x: s.fresnel(x)[0], lambda x, y: raw.Sin(x * x * (math.pi / 2)))
_define("FresnelCos", lambda s, x: s.fresnel(x)[1], lambda x, y: raw.Cos(x * x * (math.pi / 2)))
_define("Spence", "spence", lambda x, y: _over(-raw.Log(x), x, 1, -1))
_define("BesselI0", "i0", lambda x, y: raw.BesselI1(x))
_define("BesselI1", "i1", lambda x, y: raw.BesselI0(x) - _over(y, x, 0, 0.5))
_define("BesselI0e", "i0e", lambda x, y: raw.BesselI1e(x) - raw.Sign(x) * y)
_define("BesselI1e", "i1e", lambda x, y: raw.BesselI0e(x) - raw.Sign(x) * y - _over(y, x, 0, 0.5))
_define("BesselK0", "k0", lambda x, y: -raw.BesselK1(x))
_define("BesselK1", "k1", lambda x, y: -raw.BesselK0(x) - y / x)
_define("BesselK0e", "k0e", lambda x, y: y - raw.BesselK1e(x))
_define("BesselK1e", "k1e", lambda x, y: y - y / x - raw.BesselK0e(x))
_define("BesselJ0", "j0", lambda x, y: -raw.BesselJ1(x))
_define("BesselJ1", "j1", lambda x, y: raw.BesselJ0(x) - _over(y, x, 0, 0.5))
_define("BesselY0", "y0", lambda x, y: -raw.BesselY1(x))
_define("BesselY1", "y1", lambda x, y: raw.BesselY0(x) - y / x)


def _define_family(op_type: str, inputs: str, compute: Any) -> OpDef:
    signature = ", ".join(f"{name}: T" for name in inputs) + " -> z: T"
    return define_elementwise(op_type, signature, _from_scipy(compute), T=FLOATS)


def _igamma_by_a(special: Any, a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """SciPy has no such derivative. A fourth-order difference gives about ten digits."""
    step = 1e-3 * np.minimum(a, np.sqrt(a))

    def change(h: np.ndarray) -> np.ndarray:
        # The smaller tail is the more accurate.
        lower = special.gammainc(a + h, x) - special.gammainc(a - h, x)
        upper = special.gammaincc(a - h, x) - special.gammaincc(a + h, x)
        return np.where(x < a, lower, upper)

    return (8 * change(step) - change(2 * step)) / (12 * step)


def _polygamma(special: Any, order: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.where((order >= 0) & (order % 1 == 0), special.polygamma(order, x), np.nan)


polygamma = _define_family("Polygamma", "ax", _polygamma)
zeta = _define_family("Zeta", "xq", "zeta")
igamma = _define_family("Igamma", "ax", "gammainc")
igammac = _define_family("Igammac", "ax", "gammaincc")
igamma_grad_a = _define_family("IgammaGradA", "ax", _igamma_by_a)
betainc = _define_family("Betainc", "abx", "betainc")


@polygamma.gradient
def _polygamma_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    order, x = call.inputs
    return None, unbroadcast(upstream * polygamma(order + 1, x), x)


@zeta.gradient
def _zeta_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, q = call.inputs
    return None, unbroadcast(upstream * -x * zeta(x + 1, q), q)


@igamma.gradient
@igammac.gradient
def _igamma_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    a, x = call.inputs
    signed = upstream if call.definition is igamma else -upstream
    return broadcast_gradients(
        call,
        lambda: signed * igamma_grad_a(a, x),
        lambda: signed * raw.Exp(raw.Xlogy(a - 1, x) - x - raw.Lgamma(a)),
    )


@betainc.gradient
def _betainc_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    a, b, x = call.inputs
    log_beta = raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)
    density = raw.Exp(raw.Xlogy(a - 1, x) + raw.Xlog1py(b - 1, -x) - log_beta)
    return None, None, unbroadcast(upstream * density, x)


sobol_sample = define_op(
    "SobolSample",
    "dim: int32, num_results: int32, skip: int32 -> samples: dtype",
    dtype=Attr("type", dtypes.float32, frozenset({dtypes.float32, dtypes.float64})),
).no_gradient()
sobol_sample.shape(lambda dim, count, skip: [static_int(count), static_int(dim)])


@sobol_sample.kernel
def _sobol_kernel(dim: np.ndarray, count: np.ndarray, skip: np.ndarray) -> np.ndarray:
    if dim < 1 or count < 1 or skip < 0:
        raise ValueError("`dim` and `num_results` must be positive, and `skip` at least 0.")
    sequence = scipy_module("stats.qmc").Sobol(dim.item(), scramble=False, bits=32)
    return sequence.fast_forward(skip.item() + 1).random(count.item())  # Without the origin.
