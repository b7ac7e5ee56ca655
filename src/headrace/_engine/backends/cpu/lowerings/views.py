"""Ops that need no instruction: they rename memory, or ask for a shape that is already known."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.core.dtypes import DType
from headrace._engine.core.shape import TensorShape

IDENTITIES = ("Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient")


@lowers(*IDENTITIES, "PlaceholderWithDefault")
def _identity(b: Builder, x: Buffer) -> Buffer:
    return x


@lowers("EnsureShape")
def _ensure_shape(b: Builder, x: Buffer, *, shape: TensorShape) -> Buffer | None:
    return x if shape.is_compatible_with(x.shape) else None


@lowers("Reshape", by_value=(1,))
def _reshape(b: Builder, x: Buffer, shape: Buffer) -> Buffer | None:
    if shape.value is None or shape.value.ndim > 1:
        return None
    sizes = shape.value.ravel().tolist()
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    if min(sizes, default=0) < 0 or math.prod(sizes) != x.size:
        return None
    return b.view(x, sizes)


@lowers("ExpandDims", by_value=(1,))
def _expand_dims(b: Builder, x: Buffer, axis: Buffer) -> Buffer | None:
    rank = len(x.shape) + 1
    if axis.value is None or axis.size != 1 or not -rank <= axis.value.item() < rank:
        return None
    index = axis.value.item() % rank
    return b.view(x, (*x.shape[:index], 1, *x.shape[index:]))


@lowers("Squeeze")
def _squeeze(b: Builder, x: Buffer, *, squeeze_dims: Sequence[int]) -> Buffer | None:
    rank = len(x.shape)
    if not all(-rank <= axis < rank and x.shape[axis] == 1 for axis in squeeze_dims):
        return None
    axes = {axis % rank for axis in squeeze_dims} or range(rank)
    return b.view(x, [size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


@lowers("Bitcast")
def _bitcast(b: Builder, x: Buffer, *, type: DType) -> Buffer | None:
    return b.view(x, x.shape, dtype=type) if type.size == x.dtype.size else None


def _sizes(b: Builder, sizes: int | tuple[int, ...], dtype: DType) -> Buffer | None:
    wide = np.array(sizes, np.int64)
    narrow = wide.astype(dtype.numpy)
    return b.constant(narrow, dtype) if (narrow == wide).all() else None


@lowers("Shape")
def _shape(b: Builder, x: Buffer, *, out_type: DType) -> Buffer | None:
    return _sizes(b, x.shape, out_type)


@lowers("ShapeN")
def _shape_n(b: Builder, xs: list[Buffer], *, out_type: DType) -> list[Buffer] | None:
    shapes = [shape for x in xs if (shape := _sizes(b, x.shape, out_type))]
    return shapes if len(shapes) == len(xs) else None


@lowers("Size")
def _size(b: Builder, x: Buffer, *, out_type: DType) -> Buffer | None:
    return _sizes(b, x.size, out_type)


@lowers("Rank")
def _rank(b: Builder, x: Buffer) -> Buffer:
    return b.constant(np.int32(len(x.shape)))
