"""Spectra on the mel scale of pitch."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast, size_along
from headrace.signal._transforms import dct

__all__ = ["linear_to_mel_weight_matrix", "mfccs_from_log_mel_spectrograms"]


def _mel(hertz: Tensor) -> Tensor:
    return 1127.0 * raw.Log(1.0 + hertz / 700.0)


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: Any = 125.0,
    upper_edge_hertz: Any = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The matrix of triangular filters that turns a linear spectrum into a mel spectrum."""
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"`dtype` must be a floating type, got {dtype.name}.")
    with op_scope(name, "linear_to_mel_weight_matrix") as name:
        given = sample_rate, lower_edge_hertz, upper_edge_hertz
        rate, low, high = (cast(convert_to_tensor(x, dtype_hint=dtype), dtype) for x in given)
        valid = (low >= 0) & (low < high) & (high <= rate / 2) & (num_mel_bins > 0)
        if (known := static_value(valid)) is not None and not known:
            raise ValueError(
                "Expected some mel bins, and 0 <= lower edge < upper edge <= sample_rate / 2. "
                f"Got {num_mel_bins} bins, edges {given[1]} and {given[2]}, and rate {given[0]}."
            )
        pitches = _mel(_evenly(0, rate / 2, num_spectrogram_bins))[:, None]
        edges = _evenly(_mel(low), _mel(high), num_mel_bins + 2)
        left, middle, right = edges[:-2], edges[1:-1], edges[2:]
        rising, falling = (pitches - left) / (middle - left), (right - pitches) / (right - middle)
        return raw.Maximum(raw.Minimum(rising, falling), 0, name=name)


def _evenly(start: Any, stop: Tensor, count: Any) -> Tensor:
    steps = cast(raw.Range(0, count, 1), stop.dtype)
    return start + raw.DivNoNan(stop - start, steps[-1]) * steps


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """The mel-frequency cepstral coefficients, scaled as HTK scales them."""
    with op_scope(name, "mfccs_from_log_mel_spectrograms"):
        x = convert_to_tensor(log_mel_spectrograms)
        if x.shape[-1] == 0:
            raise ValueError(f"There must be at least one mel bin, got shape {x.shape}.")
        return dct(x) * raw.Rsqrt(cast(convert_to_tensor(2 * size_along(x, -1)), x.dtype))
