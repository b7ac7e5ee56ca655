"""What the stateful, stateless and Generator forms of a distribution share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor, find_dtype
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor

_NUMBERS = (int, float)


def shape_tensor(shape: Any) -> Tensor:
    """A list of sizes, some of which may be tensors, as a vector."""
    if isinstance(shape, (list, tuple)) and (not shape or find_dtype(shape) is not None):
        return convert_to_tensor(shape, find_dtype(shape) or dtypes.int32, name="shape")
    return convert_to_tensor(shape, name="shape")


def scaled(
    draw: Callable[[str | None], Tensor], scale: Any, shift: Any, name: str | None
) -> Tensor:
    """`draw(...) * scale + shift`, without steps that change nothing. The last op gets `name`."""
    scales = type(scale) not in _NUMBERS or scale != 1
    shifts = type(shift) not in _NUMBERS or shift != 0
    values = draw(None if scales or shifts else name)
    if scales:
        values = raw.Mul(values, scale, name="mul" if shifts else name)
    return raw.AddV2(values, shift, name=name) if shifts else values


def between(
    draw: Callable[[str | None], Tensor], low: Any, high: Any, dtype: dtypes.DType, name: str | None
) -> Tensor:
    """Stretch numbers from [0, 1) to [low, high). No `high` means 1."""
    high = 1 if high is None else high
    if type(low) in _NUMBERS and low == 0:
        return draw(None) if type(high) is int and high == 1 else scaled(draw, high, 0, name)
    low, high = (
        convert_to_tensor(low, dtype, name="min"),
        convert_to_tensor(high, dtype, name="max"),
    )
    return scaled(draw, high - low, low, name)


def check_uniform_arguments(dtype: dtypes.DType, low: Any, high: Any, full_range: bool) -> None:
    """`full_range` says whether integers may have neither bound."""
    wide = dtype in dtypes.INDICES or (full_range and dtype in (dtypes.uint32, dtypes.uint64))
    if dtype not in dtypes.FLOATS and not wide:
        raise ValueError(f"Cannot draw uniform numbers of dtype {dtype.name}.")
    if wide and (high is None or low is None) and not (full_range and low is high):
        raise ValueError(f"Must specify minval and maxval for the integer dtype {dtype.name}.")


def gamma_parameters(alpha: Any, beta: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    """The concentration, broadcast against the rate, and the rate."""
    alpha = convert_to_tensor(alpha, dtype, name="alpha")
    beta = convert_to_tensor(1 if beta is None else beta, dtype, name="beta")
    return alpha if beta.shape.rank == 0 else alpha + raw.ZerosLike(beta), beta


def positive_quotient(samples: Tensor, rate: Tensor) -> Tensor:
    """Gamma samples for a rate. Those that underflow become the least normal number, not 0."""
    exponent = {"float16": -14, "float64": -1022}.get(samples.dtype.name, -126)
    return raw.Maximum(2.0**exponent, samples / rate)
