"""Window functions."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast

__all__ = [
    "hamming_window", "hann_window", "kaiser_bessel_derived_window", "kaiser_window",
    "vorbis_window",
]  # fmt: skip


def _steps(window_length: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    """The numbers from 0 as floats, and how many they are."""
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"`dtype` must be a floating type, got {dtype.name}.")
    length = convert_to_tensor(window_length, dtypes.int32, name="window_length")
    length.shape.assert_has_rank(0)
    return cast(raw.Range(0, length, 1), dtype), length


def _raised_cosine(window_length: Any, periodic: Any, dtype: Any, level: float) -> Tensor:
    steps, length = _steps(window_length, dtype)
    # A window of odd length is symmetric even if it is asked to be periodic.
    extra = cast(convert_to_tensor(periodic), dtypes.int32) * (1 - length % 2)
    angles = 2 * math.pi * steps / cast(length + extra - 1, steps.dtype)
    return raw.SelectV2(raw.Equal(length, 1), 1, level - (1 - level) * raw.Cos(angles))


def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A Hann window. A periodic one suits spectra, and a symmetric one filters."""
    with op_scope(name, "hann_window"):
        return _raised_cosine(window_length, periodic, dtype, 0.5)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A Hamming window."""
    with op_scope(name, "hamming_window"):
        return _raised_cosine(window_length, periodic, dtype, 0.54)


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A Kaiser window, which narrows as `beta` grows."""
    with op_scope(name, "kaiser_window"):
        steps, length = _steps(window_length, dtype)
        beta = cast(convert_to_tensor(beta, dtype_hint=steps.dtype), steps.dtype)
        last = cast(length - 1, steps.dtype)
        inner = beta * raw.Sqrt(1 - raw.Square(raw.DivNoNan(2 * steps - last, last)))
        return raw.Exp(inner - beta) * raw.BesselI0e(inner) / raw.BesselI0e(beta)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A window of even length that lets `inverse_mdct` restore a signal."""
    with op_scope(name, "kaiser_bessel_derived_window"):
        totals = raw.Cumsum(kaiser_window(window_length // 2 + 1, beta, dtype), 0)
        half = raw.Sqrt(totals[:-1] / totals[-1])
        return raw.ConcatV2([half, half[::-1]], 0)


def vorbis_window(
    window_length: Any, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The window of the Vorbis codec."""
    with op_scope(name, "vorbis_window"):
        steps, length = _steps(window_length, dtype)
        inner = raw.Sin(math.pi * (steps + 0.5) / cast(length, steps.dtype))
        return raw.Sin(math.pi / 2 * raw.Square(inner))
