"""Overlapping frames of a signal, and their spectra."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import int_or_tensor, joined
from headrace._engine.ops._numeric import cast, size_along, sizes_between
from headrace._engine.ops._rules import (
    rank_of,
)
from headrace._engine.ops.fourier import resized
from headrace.signal._transforms import dct, irfft, rfft
from headrace.signal._windows import hann_window, vorbis_window

__all__ = [
    "frame", "inverse_mdct", "inverse_stft", "inverse_stft_window_fn", "mdct", "overlap_and_add",
    "stft",
]  # fmt: skip


def _size(value: Any) -> Any:
    """A scalar as an int if it is known, else as an int32 tensor."""
    scalar = convert_to_tensor(value)
    scalar.shape.assert_has_rank(0)
    return int_or_tensor(scalar)


def _parts(size: Any, step: Any) -> Any:
    """How many steps cover a size."""
    return -(-size // step)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """Replace an axis by two: the frames, and the samples in each. `pad_end` keeps the rest."""
    with op_scope(name, "frame"):
        x, axis = convert_to_tensor(signal, name="signal"), _size(axis)
        x.shape.with_rank_at_least(1)
        length, step = _size(frame_length), _size(frame_step)
        size = size_along(x, axis) if isinstance(axis, int) else raw.Shape(x)[axis]
        count = _size(raw.Maximum(_parts(size if pad_end else size - length + 1, step), 0))
        places = raw.Range(0, count, 1)[:, None] * step + raw.Range(0, length, 1)
        if pad_end:  # One more sample stands for all those past the end.
            is_axis = raw.Equal(raw.Range(0, rank_of(x), 1), axis % rank_of(x))
            x = raw.PadV2(x, cast(is_axis, dtypes.int32)[:, None] * [0, 1], pad_value)
            places = raw.Minimum(places, size)
        return raw.GatherV2(x, places, axis)


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Join frames, of shape `[..., frames, samples]`, adding where they overlap."""
    with op_scope(name, "overlap_and_add"):
        x, step = convert_to_tensor(signal, name="signal"), _size(frame_step)
        x.shape.with_rank_at_least(2)
        batch, count, length = sizes_between(x, None, -2), size_along(x, -2), size_along(x, -1)
        total = _size(raw.Maximum((count - 1) * step + length, 0))
        places = raw.Range(0, count, 1)[:, None] * step + raw.Range(0, length, 1)
        samples = raw.Transpose(raw.Reshape(x, [raw.Prod(batch, 0), count, length]), [1, 2, 0])
        summed = raw.Transpose(raw.UnsortedSegmentSum(samples, places, total), [1, 0])
        return raw.Reshape(summed, joined(batch, [total]))


def _fft_length(fft_length: Any, frame_length: Any) -> Any:
    """The given length, or else the least power of two that holds a frame."""
    if fft_length is not None:
        return _size(fft_length)
    if isinstance(frame_length, int):
        return 1 << (frame_length - 1).bit_length()
    powers = convert_to_tensor([1 << bit for bit in range(31)])
    return raw.Min(raw.SelectV2(powers >= frame_length, powers, powers[-1]), 0)


def _windowed(frames: Tensor, window_fn: Any, length: Any) -> Tensor:
    return frames if window_fn is None else frames * window_fn(length, dtype=frames.dtype)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The spectrum of each windowed frame, of shape `[..., frames, fft_length // 2 + 1]`."""
    with op_scope(name, "stft"):
        length = _size(frame_length)
        frames = frame(signals, length, frame_step, pad_end)
        return rfft(_windowed(frames, window_fn, length), [_fft_length(fft_length, length)])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    """A signal from its spectra. With `inverse_stft_window_fn`, it is the original one."""
    with op_scope(name, "inverse_stft"):
        length = _size(frame_length)
        frames = resized(irfft(stfts, [_fft_length(fft_length, length)]), [length])
        return overlap_and_add(_windowed(frames, window_fn, length), frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window function with which `inverse_stft` undoes `stft`."""

    def window_fn(frame_length: Any, dtype: Any) -> Tensor:
        with op_scope(name, "inverse_stft_window_fn"):
            length, step = _size(frame_length), _size(frame_step)
            window, phases = forward_window_fn(length, dtype=dtype), raw.Range(0, length, 1) % step
            energy = raw.UnsortedSegmentSum(raw.Square(window), phases, step)
            return window / raw.GatherV2(energy, phases, 0)

    return window_fn


def _mdct_windowed(frames: Tensor, window_fn: Any, length: Any) -> Tensor:
    return frames * math.sqrt(0.5) if window_fn is None else _windowed(frames, window_fn, length)


def mdct(
    signals: Any,
    frame_length: Any,
    window_fn: Any = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified cosine transform of half-overlapping frames."""
    with op_scope(name, "mdct"):
        length = _size(frame_length)
        if isinstance(length, int) and length % 4:
            raise ValueError(f"`frame_length` must be a multiple of 4, got {length}.")
        frames = _mdct_windowed(frame(signals, length, length // 2, pad_end), window_fn, length)
        a, b, c, d = raw.Split(-1, frames, num_split=4)
        return dct(raw.ConcatV2([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm)


def inverse_mdct(
    mdcts: Any, window_fn: Any = vorbis_window, norm: str | None = None, name: str | None = None
) -> Tensor:
    """A signal from its modified cosine transform."""
    with op_scope(name, "inverse_mdct"):
        folded = dct(mdcts, 4, norm=norm)
        half = size_along(folded, -1)
        if norm is None:
            folded /= cast(convert_to_tensor(2 * half), folded.dtype)
        a, b = raw.Split(-1, folded, num_split=2)
        frames = raw.ConcatV2([b, -b[..., ::-1], -a[..., ::-1], -a], -1)
        return overlap_and_add(_mdct_windowed(frames, window_fn, 2 * half), half)
