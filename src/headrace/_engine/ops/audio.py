"""WAV files of 16-bit samples, and the features that speech models compute from them."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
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


spectrogram = define_op(
    "AudioSpectrogram",
    "input: float32 -> spectrogram: float32",
    window_size=int,
    stride=int,
    magnitude_squared=False,
).no_gradient()


@spectrogram.shape
def _spectrogram_shape(audio: Any, *, window_size: int, stride: int) -> list[Any]:
    if window_size < 2 or stride < 1:
        raise ValueError(
            f"window_size must be 2 or more and stride 1 or more, got {window_size} and {stride}."
        )
    samples, channels = TensorShape(audio.shape).with_rank(2).as_list()
    frames = None if samples is None else max((samples - window_size) // stride + 1, 0)
    return [channels, frames, (1 << (window_size - 1).bit_length()) // 2 + 1]


@spectrogram.kernel
def _spectrogram_kernel(
    audio: np.ndarray, *, window_size: int, stride: int, magnitude_squared: bool
) -> np.ndarray:
    _, count, bins = _spectrogram_shape(audio, window_size=window_size, stride=stride)
    frames = audio.T[:, np.arange(count)[:, None] * stride + np.arange(window_size)]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], 2 * (bins - 1)))
    return np.square(magnitudes) if magnitude_squared else magnitudes


mfcc = define_op(
    "Mfcc",
    "spectrogram: float32, sample_rate: int32 -> output: float32",
    upper_frequency_limit=4000.0,
    lower_frequency_limit=20.0,
    filterbank_channel_count=40,
    dct_coefficient_count=13,
).no_gradient()


@mfcc.shape
def _mfcc_shape(powers: Tensor, rate: Tensor, *, dct_coefficient_count: int) -> TensorShape:
    return powers.shape.with_rank(3)[:2].concatenate([dct_coefficient_count])


def _mel_filters(bins: int, rate: int, low: float, high: float, count: int) -> np.ndarray:
    """[bins, count] weights: triangles that are evenly spaced on the mel scale."""
    spacing, numbers = rate / 2 / (bins - 1), np.arange(bins)
    lowest, highest = np.log1p(low / 700), np.log1p(high / 700)
    places = (np.log1p(numbers * spacing / 700) - lowest) / (highest - lowest) * (count + 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(1, count + 1)), 0)
    return weights * (numbers >= int(1.5 + low / spacing))[:, None]


@mfcc.kernel
def _mfcc_kernel(
    powers: np.ndarray, rate: np.ndarray, *, upper_frequency_limit: float,
    lower_frequency_limit: float, filterbank_channel_count: int, dct_coefficient_count: int,
) -> np.ndarray:  # fmt: skip
    limits, count = (lower_frequency_limit, upper_frequency_limit), filterbank_channel_count
    if powers.ndim != 3 or powers.shape[2] < 2 or scalar(rate, "sample_rate") < 1:
        raise ValueError(
            f"expected 2 or more bins and a positive rate, got {powers.shape}, {rate}."
        )
    if not 0 <= limits[0] < limits[1] or not 0 < dct_coefficient_count <= count:
        raise ValueError(
            "the limits must rise from 0, and there must be a channel per coefficient."
        )
    energies = np.sqrt(powers, dtype=float) @ _mel_filters(
        powers.shape[2], int(rate), *limits, count
    )
    angles = np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count)) * np.pi / count
    return np.log(np.maximum(energies, 1e-12)) @ np.cos(angles) * np.sqrt(2 / count)
