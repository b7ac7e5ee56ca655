"""Fourier transforms."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, lowers


def _lower(rank: int, prefix: str, of_complex: Any, of_real: Any) -> None:
    suffix, axes = f"{rank}D" * (rank > 1), tuple(range(-rank, 0))
    lowers(f"{prefix}FFT{suffix}")(lambda x: of_complex(x, axes=axes) if x.size else x)

    @lowers(f"{prefix}RFFT{suffix}", static=(1,))
    def real(x: Value, length: np.ndarray) -> Value:
        lengths = length.reshape(rank).tolist()
        spectrum = [*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1]
        needed, sizes = (spectrum, lengths) if prefix else (lengths, spectrum)
        if not x.size or not all(lengths):
            return jnp.zeros((*x.shape[:-rank], *sizes), np.float32)
        if any(own < size for own, size in zip(x.shape[-rank:], needed, strict=True)):
            raise ValueError(
                f"fft_length {lengths} needs sizes of at least {needed}, got {x.shape}."
            )
        return of_real(x, lengths, axes)


for _rank in (1, 2, 3):
    _lower(_rank, "", jnp.fft.fftn, jnp.fft.rfftn)
    _lower(_rank, "I", jnp.fft.ifftn, jnp.fft.irfftn)
