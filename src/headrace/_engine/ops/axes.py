"""Ops that add, drop, reorder or reverse axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, unknown_shape
from headrace._engine.core.static import static_int, static_ints, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import (
    LONG_INDEX_TYPE,
    check_indices,
    known,
    known_axis,
    past_batch,
    prepended,
    reshaped_like,
    with_size,
)
from headrace._engine.ops._rules import Batched, Gradients, int_vector, normalize_axis, same_shape

expand_dims = define_op("ExpandDims", "input: T, dim: Tdim -> output: T", Tdim=INDEX_TYPE)
expand_dims.moved_inputs = 1
expand_dims.gradient(lambda call, upstream: (reshaped_like(upstream, call.inputs[0]), None))
expand_dims.batching(lambda x, axis: expand_dims(x.value, known_axis(axis)))


@expand_dims.kernel
def _expand_dims_kernel(x: np.ndarray, dim: np.ndarray) -> np.ndarray:
    axis = normalize_axis(dim.item(), x.ndim + 1)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


@expand_dims.shape
def _expand_dims_shape(x: Tensor, dim: Tensor) -> TensorShape:
    axis, rank = static_int(dim), x.shape.rank
    if rank is None or axis is None:
        return UNKNOWN if rank is None else unknown_shape(rank + 1)
    axis = normalize_axis(axis, rank + 1)
    return x.shape[:axis] + TensorShape([1]) + x.shape[axis:]


squeeze = define_op("Squeeze", "input: T -> output: T", squeeze_dims=Attr("list(int)", ()))
squeeze.moved_inputs = 1
squeeze.gradient(lambda call, upstream: (reshaped_like(upstream, call.inputs[0]),))


def _squeezed_axes(sizes: Any, given: tuple[int, ...]) -> set[int]:
    if not given:
        return {axis for axis, size in enumerate(sizes) if size == 1}
    axes = {normalize_axis(axis, len(sizes)) for axis in given}
    for axis in axes:
        if sizes[axis] not in (1, None):
            raise ValueError(f"cannot squeeze axis {axis} of the shape {sizes}: it is not 1.")
    return axes


squeeze.kernel(lambda x, *, squeeze_dims: x.squeeze(tuple(_squeezed_axes(x.shape, squeeze_dims))))


@squeeze.shape
def _squeeze_shape(x: Tensor, *, squeeze_dims: tuple[int, ...]) -> TensorShape:
    sizes = x.shape.sizes
    if sizes is None or (None in sizes and not squeeze_dims):
        return UNKNOWN
    axes = _squeezed_axes(sizes, squeeze_dims)
    return TensorShape([size for axis, size in enumerate(sizes) if axis not in axes])


@squeeze.batching
def _squeeze_batching(x: Batched, *, squeeze_dims: tuple[int, ...]) -> Tensor:
    if not squeeze_dims and not x.row_shape.is_fully_defined():
        raise NotImplementedError("the axes to drop are unknown")
    axes = [past_batch(axis) for axis in squeeze_dims or _squeezed_axes(x.row_shape.sizes, ())]
    return squeeze(x.value, squeeze_dims=axes) if axes else x.value


def _transpose_shape(x: Tensor, perm: Tensor) -> TensorShape:
    perm.shape.with_rank(1)
    order = static_ints(perm)
    if order is None:
        return unknown_shape(x.shape.rank)
    axes = [None if axis is None else normalize_axis(axis, len(order)) for axis in order]
    if x.shape.rank not in (None, len(axes)) or (None not in axes and len({*axes}) < len(axes)):
        raise ValueError(f"perm {order} must list each axis of the shape {x.shape} once.")
    return TensorShape([None if axis is None else x.shape[axis] for axis in axes])


def _define_transpose(op_type: str) -> OpDef:
    op = define_op(op_type, "x: T, perm: Tperm -> y: T", Tperm=INDEX_TYPE)
    op.shape(_transpose_shape)

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        perm = call.inputs[1]
        order = static_value(perm)
        if order is not None:
            return op(upstream, int_vector(np.argsort(order % max(len(order), 1)).tolist())), None
        return op(upstream, invert_permutation(perm % raw.Size(perm, out_type=perm.dtype))), None

    @op.batching
    def batching(x: Batched, perm: Batched) -> Tensor:
        return op(x.value, [0, *map(past_batch, known(perm))])

    return op


transpose = _define_transpose("Transpose")
transpose.moved_inputs = 1
transpose.kernel(lambda x, perm: x.transpose(perm.tolist()))


@_define_transpose("ConjugateTranspose").kernel
def _conjugate_transpose_kernel(x: np.ndarray, perm: np.ndarray) -> np.ndarray:
    return (x.conj() if x.dtype.kind == "c" else x).transpose(perm.tolist())


invert_permutation = define_op("InvertPermutation", "x: T -> y: T", T=INDEX_TYPE).no_gradient()
invert_permutation.shape(lambda x: x.shape.with_rank(1))


@invert_permutation.kernel
def _invert_permutation_kernel(x: np.ndarray) -> np.ndarray:
    inverse = np.argsort(x)
    if x.ndim != 1 or not np.array_equal(x[inverse], np.arange(x.size)):
        raise ValueError(f"{x} is not a permutation of the numbers from 0 to {x.size - 1}.")
    return inverse


reverse = define_op("ReverseV2", "tensor: T, axis: Tidx -> output: T", Tidx=INDEX_TYPE)
reverse.moved_inputs = 1
reverse.gradient(lambda call, upstream: (reverse(upstream, call.inputs[1]), None))
reverse.batching(lambda x, axis: reverse(x.value, int_vector([*map(past_batch, known(axis))])))


@reverse.kernel
def _reverse_kernel(x: np.ndarray, axes: np.ndarray) -> np.ndarray:
    if axes.ndim != 1:
        raise ValueError(f"axis must be a vector, got shape {axes.shape}.")
    return np.flip(x, axes.tolist()) if x.ndim else x


@reverse.shape
def _reverse_shape(x: Tensor, axis: Tensor) -> TensorShape:
    axis.shape.with_rank(1)
    given, rank = static_value(axis), x.shape.rank
    if given is not None and rank and len({normalize_axis(a, rank) for a in given}) < len(given):
        raise ValueError(f"axis {given.tolist()} names an axis twice.")
    return x.shape


reverse_v1 = define_op("Reverse", "tensor: T, dims: bool -> output: T")
reverse_v1.shape(same_shape)
reverse_v1.gradient(lambda call, upstream: (reverse_v1(upstream, call.inputs[1]), None))
reverse_v1.batching(lambda x, dims: reverse_v1(x.value, prepended(False, dims.shared)))


@reverse_v1.kernel
def _reverse_v1_kernel(x: np.ndarray, dims: np.ndarray) -> np.ndarray:
    if dims.shape != (x.ndim,):
        raise ValueError(f"dims must have one flag for each axis of the shape {x.shape}.")
    return _reverse_kernel(x, np.flatnonzero(dims))


reverse_sequence = define_op(
    "ReverseSequence",
    "input: T, seq_lengths: Tlen -> output: T",
    seq_dim=int,
    batch_dim=0,
    Tlen=LONG_INDEX_TYPE,
)


def _sequence_sizes(x: Any, lengths: Any, seq_dim: int, batch_dim: int) -> TensorShape:
    shape, count = TensorShape(x.shape), TensorShape(lengths.shape).with_rank(1)
    if seq_dim == batch_dim or min(seq_dim, batch_dim) < 0:
        raise ValueError(f"seq_dim {seq_dim} and batch_dim {batch_dim} must be two different axes.")
    shape.with_rank_at_least(max(seq_dim, batch_dim) + 1)
    return with_size(shape, batch_dim, count.merge_with([shape[batch_dim]])[0])


reverse_sequence.shape(
    lambda x, n, *, seq_dim, batch_dim: _sequence_sizes(x, n, seq_dim, batch_dim)
)


@reverse_sequence.kernel
def _reverse_sequence_kernel(
    x: np.ndarray, lengths: np.ndarray, *, seq_dim: int, batch_dim: int
) -> np.ndarray:
    _sequence_sizes(x, lengths, seq_dim, batch_dim)
    check_indices(lengths, x.shape[seq_dim] + 1, "seq_lengths")
    steps, ends = np.arange(x.shape[seq_dim]), lengths[:, None]
    source = np.where(steps < ends, ends - 1 - steps, steps)
    picked = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))[np.arange(len(ends))[:, None], source]
    return np.moveaxis(picked, (0, 1), (batch_dim, seq_dim))


@reverse_sequence.gradient
def _reverse_sequence_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    axes = {name: call.attrs[name] for name in ("seq_dim", "batch_dim")}
    return reverse_sequence(upstream, call.inputs[1], **axes), None


@reverse_sequence.batching
def _reverse_sequence_batching(
    x: Batched, lengths: Batched, *, seq_dim: int, batch_dim: int
) -> Tensor:
    return reverse_sequence(x.value, lengths.shared, seq_dim=seq_dim + 1, batch_dim=batch_dim + 1)


roll = define_op(
    "Roll",
    "input: T, shift: Tshift, axis: Taxis -> output: T",
    Tshift=dtypes.INDICES,
    Taxis=dtypes.INDICES,
)
roll.shape(same_shape)
roll.gradient(lambda call, upstream: (roll(upstream, -call.inputs[1], call.inputs[2]), None, None))


@roll.kernel
def _roll_kernel(x: np.ndarray, shift: np.ndarray, axis: np.ndarray) -> np.ndarray:
    if shift.shape != axis.shape or axis.ndim > 1:
        raise ValueError(f"shift {shift} and axis {axis} must be scalars or vectors of one length.")
    return np.roll(x, shift.tolist(), axis.tolist()) if axis.size else x


@roll.batching
def _roll_batching(x: Batched, shift: Batched, axis: Batched) -> Tensor:
    axes = np.array(known(axis), np.int32)
    return roll(x.value, shift.shared, axes + (axes >= 0))
