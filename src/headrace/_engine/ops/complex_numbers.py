"""Ops that build complex numbers and take them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Gradients, broadcast_gradients
from headrace._engine.ops.arithmetic import define_elementwise

COMPLEX_TYPE = Attr("type", dtypes.complex64, dtypes.COMPLEX)
PART_TYPE = Attr("type", dtypes.float32, frozenset({dtypes.float32, dtypes.float64}))


def complex_type(dtype: dtypes.DType) -> dtypes.DType:
    """The complex type that holds values of this type."""
    return dtypes.complex128 if dtype.real_dtype is dtypes.float64 else dtypes.complex64


def make_complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """A complex tensor from its parts, of which one may be a plain number."""
    dtype = (real if isinstance(real, Tensor) else imag).dtype
    return complex_op(real, imag, Tout=complex_type(dtype), name=name)


def real_part(x: Tensor) -> Tensor:
    """The real part. Real values pass."""
    return raw.Real(x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else x


def check_precision(a: dtypes.DType, b: dtypes.DType) -> None:
    """Raise ValueError unless one is the complex type of the other."""
    if a.real_dtype is not b.real_dtype:
        raise ValueError(f"{a.name} and {b.name} differ in precision. Set the output's type.")


def _complex_kernel(
    real: np.ndarray, imag: np.ndarray, *, T: dtypes.DType, Tout: dtypes.DType
) -> np.ndarray:
    check_precision(T, Tout)
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), Tout.numpy)
    result.real, result.imag = real, imag  # Multiplying by 1j would turn infinities into NaN.
    return result


complex_op = define_elementwise(
    "Complex", "real: T, imag: T -> out: Tout", _complex_kernel, T=PART_TYPE, Tout=COMPLEX_TYPE
)
conj = define_elementwise("Conj", "input: T -> output: T", np.conj, T=COMPLEX_TYPE)
conj.gradient(lambda call, upstream: (conj(upstream),))


@complex_op.gradient
def _complex_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return broadcast_gradients(
        call, lambda: real_part(upstream), lambda: raw.Imag(upstream, Tout=call.attrs["T"])
    )


def _define_part(
    op_type: str,
    kernel: Callable[..., Any],
    gradient: Callable[[Tensor, Tensor, Tensor], Tensor],
    signature: str = "input: T -> output: Tout",
) -> None:
    def checked(x: np.ndarray, *, T: dtypes.DType, Tout: dtypes.DType) -> np.ndarray:
        check_precision(T, Tout)
        return kernel(x)

    op = define_elementwise(op_type, signature, checked, T=COMPLEX_TYPE, Tout=PART_TYPE)
    op.gradient(lambda call, upstream: (gradient(upstream, call.inputs[0], call.outputs[0]),))


_define_part("Real", lambda x: x.real, lambda g, x, y: make_complex(g, 0))
_define_part("Imag", lambda x: x.imag, lambda g, x, y: make_complex(0, g))
_define_part("Angle", np.angle, lambda g, x, y: make_complex(0, g) / conj(x))
_define_part(
    "ComplexAbs",
    np.abs,
    lambda g, x, y: make_complex(raw.DivNoNan(g, y), 0) * x,
    "x: T -> y: Tout",
)
