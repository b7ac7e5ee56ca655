"""WAV files of 16-bit samples."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._strings import check_scalar, one_string, scalar

_FORMAT = struct.Struct("<HHIIHH")  # Coding, channels, rate, bytes a second, bytes a frame, bits.
_PCM, _EXTENSIBLE = 1, 0xFFFE


def wav_bytes(audio: np.ndarray, rate: int) -> bytes:
    """A WAV file from [frames, channels] values between -1 and 1."""
    if audio.ndim != 2 or not 0 < audio.shape[1] < 2**15:
        raise ValueError(f"audio must be [frames, channels], got shape {audio.shape}.")
    frame = 2 * audio.shape[1]
    if not 0 < rate * frame < 2**32 or audio.size >= 2**31 - 22:
        raise ValueError(f"a WAV file cannot hold audio {audio.shape} at the rate {rate}.")
    scaled = np.nan_to_num(audio.astype(np.float64) * 32768)
    data = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-32768, 32767).astype("<i2").tobytes()
    start = struct.pack("<4sI8sI", b"RIFF", len(data) + 36, b"WAVEfmt ", _FORMAT.size)
    described = _FORMAT.pack(_PCM, audio.shape[1], rate, rate * frame, frame, 16)
    return start + described + struct.pack("<4sI", b"data", len(data)) + data


def _read_wav(data: bytes) -> tuple[np.ndarray, int]:
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        raise ValueError(f"a WAV file starts with RIFF and WAVE, but this with {data[:12]!r}.")
    chunks: dict[bytes, bytes] = {}
    position = 12
    while position + 8 <= len(data) and b"data" not in chunks:
        name, size = struct.unpack_from("<4sI", data, position)
        chunks[name] = data[position + 8 : position + 8 + size]
        if len(chunks[name]) < size:
            raise ValueError(f"the WAV file is cut short: its {name!r} chunk needs {size} bytes.")
        position += 8 + size + size % 2
    if len(chunks.get(b"fmt ", b"")) < _FORMAT.size or b"data" not in chunks:
        raise ValueError("the WAV file lacks its format or its samples.")
    coding, channels, rate, _, _, bits = _FORMAT.unpack_from(chunks[b"fmt "])
    if coding not in (_PCM, _EXTENSIBLE) or bits != 16 or not channels:
        raise ValueError(
            f"only 16-bit PCM can be read, but the WAV file has {channels} channels of {bits} "
            f"bits in coding {coding}."
        )
    frames = len(chunks[b"data"]) // (2 * channels)
    return np.frombuffer(chunks[b"data"], "<i2", frames * channels).reshape(frames, channels), rate


encode = define_op("EncodeWav", "audio: float32, sample_rate: int32 -> contents: string")
encode.no_gradient().shape(lambda audio, rate: rate.shape.with_rank(0))
encode.kernel(lambda audio, rate: one_string(wav_bytes(audio, scalar(rate, "sample_rate"))))

decode = define_op(
    "DecodeWav",
    "contents: string -> audio: float32, sample_rate: int32",
    desired_channels=-1,
    desired_samples=-1,
).no_gradient()


@decode.shape
def _decode_shape(contents: Tensor, *, desired_channels: int, desired_samples: int) -> Any:
    check_scalar(contents, "contents")
    return [None if size == -1 else size for size in (desired_samples, desired_channels)], []


@decode.kernel
def _decode_kernel(contents: np.ndarray, *, desired_channels: int, desired_samples: int) -> Any:
    samples, rate = _read_wav(scalar(contents, "contents"))
    if desired_channels != -1:  # The last channel stands for those that are missing.
        samples = samples[:, np.minimum(np.arange(desired_channels), samples.shape[1] - 1)]
    if desired_samples != -1:
        samples = samples[:desired_samples]
        samples = np.pad(samples, ((0, desired_samples - len(samples)), (0, 0)))
    return samples / np.float32(32768), rate
