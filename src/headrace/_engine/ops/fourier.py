"""Discrete Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_ints, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined
from headrace._engine.ops._matrices import (
    batch_leading,
)
from headrace._engine.ops._numeric import (
    cast,
    size_along,
    sizes_between,
)
from headrace._engine.ops._rules import (
    Gradients,
)
from headrace._engine.ops.complex_numbers import COMPLEX_TYPE, PART_TYPE, check_precision, real_part


def transform(kind: str, rank: int) -> OpDef:
    """The op of a kind, such as `RFFT`, over this many axes."""
    return getattr(raw, _op_type(kind, rank))


def _op_type(kind: str, rank: int) -> str:
    return kind if rank == 1 else f"{kind}{rank}D"


def resized(x: Tensor, sizes: Sequence[Any]) -> Tensor:
    """`x` with its last axes cut, or padded with zeros, to these sizes."""
    for axis, size in enumerate(sizes, -len(sizes)):
        own, trailing = size_along(x, axis), [slice(None)] * (-axis - 1)
        known = isinstance(size, int) and isinstance(own, int)
        if not known or size > own:
            missing = size - own if known else raw.Maximum(size - own, 0)
            shape = joined(
                sizes_between(x, None, axis),
                [missing],
                *[[size_along(x, i)] for i in range(axis + 1, 0)],
            )
            x = raw.ConcatV2([x, raw.Fill(shape, 0, T=x.dtype)], axis)
        if not known or size < own:
            x = x[(..., slice(size), *trailing)]
    return x


def _last_sizes(x: Tensor, rank: int) -> list[Any]:
    return [size_along(x, axis) for axis in range(-rank, 0)]


def _count(x: Tensor, rank: int) -> Any:
    """The number of points in one transform, to scale `x` by."""
    count = math.prod(_last_sizes(x, rank))
    return count if isinstance(count, int) else cast(count, x.dtype)


def _axes(x: np.ndarray, rank: int) -> tuple[int, ...]:
    if x.ndim < rank:
        raise ValueError(f"the input must have rank {rank} or more, got shape {x.shape}.")
    return tuple(range(-rank, 0))


def _define_complex(rank: int, inverse: bool) -> None:
    op_type = _op_type("IFFT" if inverse else "FFT", rank)
    op = define_op(op_type, "input: Tcomplex -> output: Tcomplex", Tcomplex=COMPLEX_TYPE)
    op.shape(lambda x: x.shape.with_rank_at_least(rank))
    batch_leading(op)

    @op.kernel
    def kernel(x: np.ndarray) -> np.ndarray:
        axes = _axes(x, rank)
        return (np.fft.ifftn if inverse else np.fft.fftn)(x, axes=axes) if x.size else x

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        if inverse:
            return (transform("FFT", rank)(upstream) / _count(upstream, rank),)
        return (transform("IFFT", rank)(upstream) * _count(upstream, rank),)


def _spectrum_sizes(lengths: Sequence[Any]) -> list[Any]:
    """Real signals have symmetric spectra, of which half is kept."""
    return [*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1]


def _define_real(rank: int, inverse: bool) -> None:
    source, target = ("Tcomplex", "Treal") if inverse else ("Treal", "Tcomplex")
    op = define_op(
        _op_type("IRFFT" if inverse else "RFFT", rank),
        f"input: {source}, fft_length: int32 -> output: {target}",
        Treal=PART_TYPE,
        Tcomplex=COMPLEX_TYPE,
    )
    batch_leading(op)

    @op.shape
    def shape(x: Tensor, length: Tensor) -> TensorShape:
        length.shape.assert_is_compatible_with([rank])
        lengths = static_ints(length) or [None] * rank
        batch = x.shape.with_rank_at_least(rank)[:-rank]
        return batch + TensorShape(lengths if inverse else _spectrum_sizes(lengths))

    @op.kernel
    def kernel(x: np.ndarray, length: np.ndarray, *, Treal: Any, Tcomplex: Any) -> np.ndarray:
        check_precision(Treal, Tcomplex)
        axes, lengths = _axes(x, rank), length.reshape(rank).tolist()
        needed, sizes = (_spectrum_sizes(lengths), lengths)[:: 1 if inverse else -1]
        if not x.size or not all(lengths):
            return np.zeros((*x.shape[:-rank], *sizes))
        if any(own < size for own, size in zip(x.shape[-rank:], needed, strict=True)):
            raise ValueError(f"an input of shape {x.shape} is too short for lengths {lengths}.")
        return (np.fft.irfftn if inverse else np.fft.rfftn)(x, lengths, axes)

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        x, length = call.inputs
        known = static_value(length)
        lengths = [length[i] for i in range(rank)] if known is None else known.tolist()
        if inverse:
            # Every bin but the first and the one at half the rate stands for two.
            bins = raw.Range(0, lengths[-1] // 2 + 1, 1)
            weights = cast(1 + cast((bins > 0) & (bins * 2 < lengths[-1]), dtypes.int32), x.dtype)
            spectrum = transform("RFFT", rank)(
                upstream / _count(upstream, rank), length, Tcomplex=x.dtype
            )
            result = spectrum * weights
        else:
            signal = real_part(transform("IFFT", rank)(resized(upstream, lengths)))
            result = signal * _count(signal, rank)
        return resized(result, _last_sizes(x, rank)), None


for _rank in (1, 2, 3):
    for _inverse in (False, True):
        _define_complex(_rank, _inverse)
        _define_real(_rank, _inverse)
