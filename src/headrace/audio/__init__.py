"""WAV files."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw

__all__ = ["decode_wav", "encode_wav"]


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> Any:
    """The `audio` of a 16-bit WAV file, as [frames, channels] in -1 to 1, and its `sample_rate`."""
    return raw.DecodeWav(
        contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name
    )


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Any:
    """A 16-bit WAV file from [frames, channels] values, which are clipped to -1 to 1."""
    return raw.EncodeWav(audio, sample_rate, name=name)
