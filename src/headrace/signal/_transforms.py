"""Fourier and cosine transforms."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast, size_along
from headrace._engine.ops._rules import (
    rank_of,
    shape_of,
)
from headrace._engine.ops.complex_numbers import complex_type, make_complex, real_part
from headrace._engine.ops.fourier import resized, transform

__all__ = [
    "dct", "fft", "fft2d", "fft3d", "fftnd", "fftshift", "idct", "ifft", "ifft2d", "ifft3d",
    "ifftnd", "ifftshift", "irfft", "irfft2d", "irfft3d", "irfftnd", "rfft", "rfft2d", "rfft3d",
    "rfftnd",
]  # fmt: skip


def fft(input: Any, name: str | None = None) -> Tensor:
    """The Fourier transform over the last axis."""
    return raw.FFT(input, name=name)


def fft2d(input: Any, name: str | None = None) -> Tensor:
    """The Fourier transform over the last two axes."""
    return raw.FFT2D(input, name=name)


def fft3d(input: Any, name: str | None = None) -> Tensor:
    """The Fourier transform over the last three axes."""
    return raw.FFT3D(input, name=name)


def ifft(input: Any, name: str | None = None) -> Tensor:
    """The inverse Fourier transform over the last axis."""
    return raw.IFFT(input, name=name)


def ifft2d(input: Any, name: str | None = None) -> Tensor:
    """The inverse Fourier transform over the last two axes."""
    return raw.IFFT2D(input, name=name)


def ifft3d(input: Any, name: str | None = None) -> Tensor:
    """The inverse Fourier transform over the last three axes."""
    return raw.IFFT3D(input, name=name)


def _lengths(fft_length: Any, rank: int) -> list[Any]:
    """One length per axis: an int if it is known, else a scalar tensor."""
    vector = cast(convert_to_tensor(fft_length, name="fft_length"), dtypes.int32)
    vector.shape.assert_is_compatible_with([rank])
    known = static_value(vector)
    return [vector[i] for i in range(rank)] if known is None else known.tolist()


def _rfft(input_tensor: Any, fft_length: Any, rank: int, name: str | None) -> Tensor:
    x = convert_to_tensor(input_tensor, dtype_hint=dtypes.float32)
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"A real transform needs float32 or float64, got {x.dtype.name}.")
    with op_scope(name, transform("RFFT", rank).name.lower()) as name:
        if fft_length is None:
            lengths = [size_along(x, axis) for axis in range(-rank, 0)]
        else:
            x = resized(x, lengths := _lengths(fft_length, rank))
        return transform("RFFT", rank)(x, lengths, Tcomplex=complex_type(x.dtype), name=name)


def _irfft(input_tensor: Any, fft_length: Any, rank: int, name: str | None) -> Tensor:
    x = convert_to_tensor(input_tensor, dtype_hint=dtypes.complex64)
    if not x.dtype.is_complex:
        raise ValueError(f"An inverse real transform needs complex values, got {x.dtype.name}.")
    with op_scope(name, transform("IRFFT", rank).name.lower()) as name:
        if fft_length is None:
            lengths = [size_along(x, axis) for axis in range(-rank, 0)]
            bins = lengths.pop()
            lengths.append(
                2 * (bins - 1) if isinstance(bins, int) and bins else raw.Maximum(2 * (bins - 1), 0)
            )
        else:
            lengths = _lengths(fft_length, rank)
            x = resized(x, [*lengths[:-1], lengths[-1] // 2 + 1])
        return transform("IRFFT", rank)(x, lengths, Treal=x.dtype.real_dtype, name=name)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The spectrum of a real signal over the last axis, without its negative frequencies."""
    return _rfft(input_tensor, fft_length, 1, name)


def rfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The spectrum of a real signal over the last two axes, without its negative frequencies."""
    return _rfft(input_tensor, fft_length, 2, name)


def rfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The spectrum of a real signal over the last three axes, without its negative frequencies."""
    return _rfft(input_tensor, fft_length, 3, name)


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The real signal that `rfft` turns into this spectrum."""
    return _irfft(input_tensor, fft_length, 1, name)


def irfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The real signal that `rfft2d` turns into this spectrum."""
    return _irfft(input_tensor, fft_length, 2, name)


def irfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The real signal that `rfft3d` turns into this spectrum."""
    return _irfft(input_tensor, fft_length, 3, name)


def _over_axes(
    input_tensor: Any, fft_length: Any, axes: Any, norm: str | None, inverse: bool, real: bool
) -> Tensor:
    """A transform over any axes, as one transform per axis."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"`norm` must be None, 'backward', 'ortho' or 'forward', got {norm!r}.")
    x = convert_to_tensor(input_tensor, name="input_tensor")
    rank = len(x.shape)
    axes = (
        range(rank - (rank if fft_length is None else len(fft_length)), rank)
        if axes is None
        else axes
    )
    lengths = [None] * len(axes) if fft_length is None else _lengths(fft_length, len(axes))
    steps = list(enumerate(zip(axes, lengths, strict=True), 1 - len(axes)))
    power = {"ortho": 0.5, "forward": 1}.get(norm or "", 0)
    for position, (axis, length) in steps if inverse else reversed(steps):
        order = list(range(rank))
        order[int(axis)], order[-1] = order[-1], order[int(axis)]
        x = raw.Transpose(x, order)
        is_real = real and position == 0
        if length is not None and not (is_real and inverse):
            x = resized(x, [length])
        if is_real:
            y = irfft(x, None if length is None else [length]) if inverse else rfft(x)
        else:
            y = ifft(x) if inverse else fft(x)
        if power:
            count = cast(convert_to_tensor(size_along(y if inverse else x, -1)), y.dtype.real_dtype)
            y *= cast(count ** (power if inverse else -power), y.dtype)
        x = raw.Transpose(y, order)
    return x


def fftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`fft` over several axes, which are all of them by default."""
    with op_scope(name, "fftnd"):
        return _over_axes(input_tensor, fft_length, axes, norm, inverse=False, real=False)


def ifftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`ifft` over several axes, which are all of them by default."""
    with op_scope(name, "ifftnd"):
        return _over_axes(input_tensor, fft_length, axes, norm, inverse=True, real=False)


def rfftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`rfft` over several axes, which are all of them by default."""
    with op_scope(name, "rfftnd"):
        return _over_axes(input_tensor, fft_length, axes, norm, inverse=False, real=True)


def irfftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`irfft` over several axes, which are all of them by default."""
    with op_scope(name, "irfftnd"):
        return _over_axes(input_tensor, fft_length, axes, norm, inverse=True, real=True)


def _shifted(x: Any, axes: Any, sign: int, name: str | None) -> Tensor:
    x = convert_to_tensor(x, name="x")
    axes = raw.Range(0, rank_of(x), 1) if axes is None else raw.Reshape(axes, [-1]) % rank_of(x)
    return raw.Roll(x, sign * (raw.GatherV2(shape_of(x), axes, 0) // 2), axes, name=name)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle of each of the axes."""
    return _shifted(x, axes, 1, name or "fftshift")


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Undo `fftshift`."""
    return _shifted(x, axes, -1, name or "ifftshift")


def _cosine_input(
    input: Any, type: int, n: Any, axis: int, norm: str | None
) -> tuple[Tensor, Tensor]:
    """The signal at its final length, and that length as a float."""
    if axis != -1:
        raise NotImplementedError(f"`axis` must be -1, got {axis}. Transpose the input.")
    if type not in (1, 2, 3, 4) or norm not in (None, "ortho") or (type == 1 and norm):
        raise ValueError(
            f"`type` is 1 to 4, and `norm` None or (from type 2) 'ortho'. Got {type} and {norm!r}."
        )
    if isinstance(n, int) and n < 1:
        raise ValueError(f"`n` must be positive, got {n}.")
    x = convert_to_tensor(input, name="input")
    x = x if n is None else resized(x, [n])
    if type == 1 and x.shape[-1] in (0, 1):
        raise ValueError("A transform of type 1 needs at least two samples.")
    return x, cast(convert_to_tensor(size_along(x, -1)), x.dtype)


def dct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The discrete cosine transform of a type from 1 to 4, over the last axis."""
    with op_scope(name, "dct"):
        x, count = _cosine_input(input, type, n, axis, norm)
        if type == 1:
            return real_part(rfft(raw.ConcatV2([x, x[..., -2:0:-1]], -1)))
        size = size_along(x, -1)
        if type == 4:
            result = dct(x, n=2 * size)[..., 1::2]
            return result * raw.Rsqrt(2 * count) if norm else result
        steps = cast(raw.Range(0, size, 1), x.dtype)
        turns = raw.Exp(make_complex(0, steps * (-math.pi / 2) / count))
        is_first = raw.Equal(steps, 0)
        if type == 2:
            result = 2 * real_part(rfft(x, [2 * size])[..., :size] * turns)
            return (
                result * raw.Rsqrt(raw.SelectV2(is_first, 4 * count, 2 * count)) if norm else result
            )
        if norm:
            x *= raw.Rsqrt(raw.SelectV2(is_first, count, 2 * count))
        return irfft(cast(x, turns.dtype) * raw.Conj(turns), [2 * size])[..., :size] * (2 * count)


def idct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `dct`. Without `norm`, it is so only up to a factor of twice the length."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name or "idct")
