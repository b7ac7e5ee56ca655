"""The geometry of sliding windows, for convolutions and pooling of any rank."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np


class Windows(NamedTuple):
    """Where the windows lie. Each field has one entry per spatial axis.

    While a graph is built, sizes and what depends on them may be None.
    """

    input: tuple[Any, ...]
    window: tuple[Any, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[Any, ...]  # The padding on each side.
    after: tuple[Any, ...]
    output: tuple[Any, ...]

    def pad(self, x: np.ndarray, fill: Any = 0) -> np.ndarray:
        """A channels-last array with the padding around it."""
        if not any(self.before) and not any(self.after):
            return x
        padded = self.canvas(x.shape[0], x.shape[-1], x.dtype, fill)
        self.crop(padded)[...] = x
        return padded

    def canvas(self, batch: int, channels: int, dtype: Any, fill: Any = 0) -> np.ndarray:
        """A new channels-last array with the size of a padded input."""
        sizes = map(sum, zip(self.before, self.input, self.after, strict=True))
        return np.full((batch, *sizes, channels), fill, dtype)

    def crop(self, padded: np.ndarray) -> np.ndarray:
        """The view of a padded array that leaves the padding out."""
        inside = [slice(b, b + size) for b, size in zip(self.before, self.input, strict=True)]
        return padded[:, *inside]

    def taps(self) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each position in the window, with what it sees of a padded array from all windows."""
        for position in itertools.product(*map(range, self.window)):
            axes = zip(position, self.dilations, self.strides, self.output, strict=True)
            seen = [slice(at * d, at * d + count * s, s) for at, d, s, count in axes]
            yield position, (slice(None), *seen)

    def patches(self, padded: np.ndarray) -> np.ndarray:
        """A view of a padded array, with the axes [batch, *output, *window, channels]."""
        batch, *steps, channel = padded.strides
        moves = [
            a * b for by in (self.strides, self.dilations) for a, b in zip(steps, by, strict=True)
        ]
        shape = (len(padded), *self.output, *self.window, padded.shape[-1])
        return np.lib.stride_tricks.as_strided(
            padded, shape, (batch, *moves, channel), writeable=False
        )


def is_channels_first(data_format: str) -> bool:
    """Whether channels come before the spatial axes."""
    return data_format.startswith("NC")


def split_axes(values: Sequence[Any], data_format: str) -> tuple[Any, tuple[Any, ...], Any]:
    """The batch entry, the spatial entries and the channel entry of a per-axis list."""
    if is_channels_first(data_format):
        return values[0], tuple(values[2:]), values[1]
    return values[0], tuple(values[1:-1]), values[-1]


def join_axes(batch: Any, spatial: Sequence[Any], channels: Any, data_format: str) -> list[Any]:
    """The inverse of `split_axes`."""
    if is_channels_first(data_format):
        return [batch, channels, *spatial]
    return [batch, *spatial, channels]


def to_channels_last(x: np.ndarray, data_format: str) -> np.ndarray:
    """A view of an array with its channels last."""
    return np.moveaxis(x, 1, -1) if is_channels_first(data_format) else x


def from_channels_last(x: np.ndarray, data_format: str) -> np.ndarray:
    """A view of a channels-last array in the given format."""
    return np.moveaxis(x, -1, 1) if is_channels_first(data_format) else x


def spatial_attr(name: str, values: Sequence[int], rank: int, data_format: str) -> tuple[int, ...]:
    """The spatial entries of `strides`, `dilations` or `ksize`, whose others must be 1."""
    if len(values) != rank:
        raise ValueError(f"{name} must have {rank} entries, got {list(values)}.")
    if min(values) < 1:
        raise ValueError(f"{name} must be positive, got {list(values)}.")
    batch, spatial, channels = split_axes(values, data_format)
    if batch != 1 or channels != 1:
        raise NotImplementedError(
            f"{name} must be 1 on the batch and channel axes, got {list(values)} for {data_format}."
        )
    return spatial


def _explicit_pairs(flat: Sequence[int], rank: int, data_format: str) -> tuple[Any, ...]:
    if len(flat) != 2 * rank or min(flat) < 0:
        raise ValueError(f"explicit padding needs {rank} pairs of sizes from 0, got {list(flat)}.")
    batch, spatial, channels = split_axes(
        list(zip(flat[::2], flat[1::2], strict=True)), data_format
    )
    if any(batch + channels):
        raise ValueError(f"the batch and channel axes cannot be padded, got {list(flat)}.")
    return spatial


def _lay_out(size: Any, window: Any, stride: int, dilation: int, pair: Any) -> tuple[Any, ...]:
    """The padding before and after one axis, and its output size. No `pair` means SAME."""
    if size is None or window is None:
        return *(pair or (None, None)), None if pair or size is None else -(-size // stride)
    span = (window - 1) * dilation + 1
    if pair is None:
        count = -(-size // stride)
        total = max((count - 1) * stride + span - size, 0)
        return total // 2, total - total // 2, count
    room = size + sum(pair) - span + stride
    if room <= -stride:
        raise ValueError(
            f"a window that spans {span} does not fit an input of size {size + sum(pair)}. "
            "Use padding='SAME', a smaller window or a larger input."
        )
    return *pair, max(room, 0) // stride


def lay_windows(
    input_shape: Sequence[Any],
    window: Sequence[Any],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> Windows:
    """Lay windows over an input.

    `window` has the spatial sizes only. The other lists are as ops hold them: one entry
    (for `explicit_paddings`, two) per axis of the input, in the order of `data_format`.
    """
    rank = len(window) + 2
    if len(input_shape) != rank:
        raise ValueError(f"the input must have rank {rank}, got shape {tuple(input_shape)}.")
    if 0 in window:
        raise ValueError(f"the window must not be empty, got sizes {tuple(window)}.")
    sizes = split_axes(input_shape, data_format)[1]
    strides = spatial_attr("strides", strides, rank, data_format)
    dilations = spatial_attr("dilations", dilations or (1,) * rank, rank, data_format)
    if padding == "EXPLICIT":
        pairs = _explicit_pairs(explicit_paddings, rank, data_format)
    elif explicit_paddings:
        raise ValueError(f"explicit_paddings needs padding='EXPLICIT', got {padding!r}.")
    else:
        pairs = (None if padding == "SAME" else (0, 0),) * len(window)
    before, after, output = zip(
        *map(_lay_out, sizes, window, strides, dilations, pairs), strict=True
    )
    return Windows(sizes, tuple(window), strides, dilations, before, after, output)
