"""What the rules of many op families share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import constant_of
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef
from headrace._engine.core.shape import SCALAR, TensorShape, broadcast_shapes
from headrace._engine.core.tensor import Tensor

Gradients = Sequence[Any]  # One per input: a tensor, an IndexedSlices or None.


def same_shape(first: Tensor, *others: Any) -> TensorShape:
    """The shape rule of an op whose output is shaped like its first input."""
    return first.shape


def scalar_shape(*inputs: Any) -> TensorShape:
    """The shape rule of an op whose output is a scalar."""
    return SCALAR


def broadcast_shape(*inputs: Tensor) -> TensorShape:
    """The shape rule of an op that broadcasts its inputs against each other."""
    return functools.reduce(broadcast_shapes, [tensor.shape for tensor in inputs])


def normalize_axis(axis: int, rank: int) -> int:
    """An axis as a number from 0, counting a negative one from the end."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {rank}.")
    return int(axis) % rank


def int_vector(values: Sequence[int]) -> Tensor:
    """A constant vector of sizes or axes."""
    dtype = dtypes.int32 if max(values, default=0) < 2**31 else dtypes.int64
    return constant_of(np.array(values, dtype.numpy), dtype)


def shape_of(x: Tensor) -> Tensor:
    """The shape as a tensor: a constant if it is known, so that `x` need not be computed for it."""
    return int_vector(x.shape.as_list()) if x.shape.is_fully_defined() else raw.Shape(x)


def rank_of(x: Tensor) -> Any:
    """The rank: an int if it is known, else a tensor."""
    return raw.Rank(x) if x.shape.rank is None else x.shape.rank


def zeros_like(x: Tensor) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    if x.dtype.is_numeric and x.shape.is_fully_defined():
        return raw.Fill(shape_of(x), constant_of(np.zeros((), x.dtype.numpy), x.dtype))
    return raw.ZerosLike(x)


def conjugate(x: Tensor) -> Tensor:
    """The complex conjugate, which gradients of complex functions need. Real values pass."""
    return raw.Conj(x) if x.dtype.is_complex else x


def _broadcast_axes(own: Sequence[int | None], result: Sequence[int | None]) -> list[int] | None:
    """The axes along which a shape was broadcast, or None if that depends on unknown sizes."""
    extra = len(result) - len(own)
    if None in own:
        return None
    stretched = [i + extra for i, size in enumerate(own) if size == 1 and result[i + extra] != 1]
    return [*range(extra), *stretched]


def unbroadcast(gradient: Tensor, x: Tensor) -> Tensor:
    """Sum a gradient over the axes along which `x` was broadcast to its shape."""
    own, result = x.shape.sizes, gradient.shape.sizes
    axes = None if own is None or result is None else _broadcast_axes(own, result)
    if axes is None or own is None or result is None:
        shape = raw.Shape(x)
        summed = raw.Sum(gradient, raw.BroadcastGradientArgs(shape, raw.Shape(gradient))[0])
        return raw.Reshape(summed, shape)
    if not axes:
        return gradient
    summed = raw.Sum(gradient, int_vector(axes), keep_dims=len(own) == len(result))
    return summed if summed.shape.sizes == own else raw.Reshape(summed, shape_of(x))


def broadcast_gradients(call: OpCall, *partials: Callable[[], Tensor]) -> Gradients:
    """The gradients of a broadcasting op, from one function per input. Only needed ones run."""
    gradients = []
    for x, partial, needed in zip(call.inputs, partials, call.needed, strict=True):
        stretched = any(other is not x and other.shape.sizes != () for other in call.inputs)
        gradients.append(
            None if not needed else unbroadcast(partial(), x) if stretched else partial()
        )
    return gradients


class Batched:
    """An input of a batching rule: one value per row of a batch, or one value for all rows."""

    def __init__(self, value: Tensor, is_stacked: bool, size: Tensor) -> None:
        self.value = value  # It has the batch axis first if `is_stacked`.
        self.is_stacked = is_stacked
        self.size = size  # The number of rows, as an int32 scalar.

    @property
    def row_shape(self) -> TensorShape:
        """The static shape of one row's value."""
        return self.value.shape[1:] if self.is_stacked else self.value.shape

    @property
    def row_rank(self) -> int:
        """The rank of one row's value."""
        rank = self.row_shape.rank
        if rank is None:
            raise NotImplementedError("the rank of an input is unknown")
        return rank

    @property
    def stacked(self) -> Tensor:
        """The value with a leading batch axis, repeated if it is the same for all rows."""
        if self.is_stacked:
            return self.value
        return raw.BroadcastTo(self.value, self.with_batch_size(shape_of(self.value)))

    @property
    def shared(self) -> Tensor:
        """The value, which must be the same for all rows.

        NotImplementedError from a batching rule makes the op run once per row.
        """
        if self.is_stacked:
            raise NotImplementedError("an input differs between rows")
        return self.value

    def with_batch_size(self, shape: Tensor) -> Tensor:
        """A shape vector with the number of rows put in front."""
        size = self.size if shape.dtype is dtypes.int32 else raw.Cast(self.size, DstT=shape.dtype)
        return raw.ConcatV2([raw.Reshape(size, [1]), shape], 0)

    def aligned(self, row_rank: int) -> Tensor:
        """The value, with axes added after the batch axis so that its rows have this rank."""
        value = self.value
        for _ in range(row_rank - self.row_rank if self.is_stacked else 0):
            value = raw.ExpandDims(value, 1)
        return value


def batch_elementwise(op: OpDef) -> None:
    """Give an op that broadcasts its inputs and works per element its batching rule."""

    @op.batching
    def rule(*inputs: Batched, **attrs: Any) -> Any:
        if len(inputs) == 1:
            return op(inputs[0].value, **attrs)
        rank = max(each.row_rank for each in inputs)
        return op(*[each.aligned(rank) for each in inputs], **attrs)
