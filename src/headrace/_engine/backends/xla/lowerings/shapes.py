"""Shapes, and ops that rearrange, repeat or pad the elements of a tensor."""

from __future__ import annotations

import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import NeedsValues, Value, is_known, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    is_integer,
    kernel_of,
    lower_all,
    lower_as_kernels,
    widened,
)
from headrace._engine.backends.xla.lowerings._linear import followed, known_elements
from headrace._engine.ops.pads import mirrored_places

lowers("Shape")(lambda x: np.array(x.shape, np.int64))
lowers("ShapeN")(lambda inputs: [np.array(x.shape, np.int64) for x in inputs])
lowers("Size")(lambda x: np.array(x.size))
lowers("Rank")(lambda x: np.array(x.ndim))

lower_as_kernels("DeepCopy GuaranteeConst")
lower_as_kernels("Squeeze Unpack SpaceToDepth DepthToSpace DataFormatVecPermute")
lower_as_kernels("Reshape ExpandDims Transpose ConjugateTranspose BatchToSpace", static=(1,))
lower_as_kernels("SplitV BatchToSpaceND", static=(1, 2))
lower_as_kernels("Split Empty DataFormatDimMap", static=(0,))
lower_as_kernels("BroadcastArgs BroadcastGradientArgs ConcatOffset", static=(0, 1))

lower_all({"ZerosLike": jnp.zeros_like, "OnesLike": jnp.ones_like})
lowers("InvertPermutation")(lambda x: jnp.argsort(x))
lowers("ParallelConcat")(lambda values: jnp.concatenate(values))
lowers("Fill", static=(0,))(
    lambda sizes, x: jnp.broadcast_to(x.reshape(()), sizes.ravel().tolist())
)
lowers("BroadcastTo", static=(1,))(lambda x, sizes: jnp.broadcast_to(x, sizes.tolist()))
lowers("Tile", static=(1,))(lambda x, multiples: jnp.tile(x, multiples.tolist()))
lowers("ReverseV2", static=(1,))(lambda x, axes: jnp.flip(x, axes.tolist()) if x.ndim else x)
lowers("Reverse", static=(1,))(lambda x, dims: jnp.flip(x, np.flatnonzero(dims).tolist()))


@lowers("Range")
def _range(start: Value, limit: Value, delta: Value) -> Value:
    span = known_elements(np.subtract, limit, start)[0] if is_integer(start) else None
    if span is None or not is_known(delta):
        if not all(is_known(x) for x in (start, limit, delta)):
            raise NeedsValues("the length must be known while compiling.", [start, limit, delta])
        return kernel_of("Range")(start, limit, delta)
    bounds = np.array([0, span], start.dtype)
    return start.reshape(()) + kernel_of("Range")(*bounds, delta)


@lowers("LinSpace", static=(2,))
def _lin_space(start: Value, stop: Value, count: np.ndarray) -> Value:
    return jnp.linspace(widened(start), widened(stop), count.item())


@lowers("Pack")
def _pack(values: list[Value], *, axis: int) -> Value:
    return followed(jnp.stack(values, axis), lambda *parts: np.stack(parts, axis), *values)


@lowers("ConcatV2", static=(1,))
def _concat(values: list[Value], axis: np.ndarray) -> Value:
    along = axis.item()
    return followed(jnp.concatenate(values, along), lambda *p: np.concatenate(p, along), *values)


lowers("Concat", static=(0,))(lambda axis, values: _concat(values, axis))


@lowers("Roll", static=(2,))
def _roll(x: Value, shift: Value, axis: np.ndarray) -> Value:
    return jnp.roll(x, shift, axis.tolist()) if axis.size and x.size else x


@lowers("ReverseSequence")
def _reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    steps, ends = np.arange(x.shape[seq_dim], dtype=lengths.dtype), lengths[:, None]
    source = jnp.where(steps < ends, ends - 1 - steps, steps)
    rows = jnp.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    picked = jnp.take_along_axis(
        rows, source.reshape(source.shape + (1,) * (x.ndim - 2)), 1, "clip"
    )
    return jnp.moveaxis(picked, (0, 1), (batch_dim, seq_dim))


@lowers("Pad", "PadV2")
def _pad(x: Value, paddings: Value, value: Any = 0) -> Value:
    value = jnp.asarray(value, x.dtype).reshape(())
    if not is_known(paddings):  # The gradient of a slice at a run-time place has known totals.
        totals = known_elements(lambda pairs: pairs.sum(1), paddings)
        if None in totals:
            raise NeedsValues("the padded sizes must be known while compiling.", [paddings])
        canvas = jnp.broadcast_to(value, list(map(operator.add, x.shape, totals)))
        corner = list(paddings[:, 0])
        return lax.dynamic_update_slice(canvas, x, corner, allow_negative_indices=False)
    if paddings.min(initial=0) < 0:
        raise ValueError(f"paddings must not be negative, got {paddings.tolist()}.")
    widths = [(before, after, 0) for before, after in paddings.tolist()]
    return lax.pad(x, value, widths)


@lowers("MirrorPad", static=(1,))
def _mirror_pad(x: Value, paddings: np.ndarray, *, mode: str) -> Value:
    for size, (before, after) in zip(x.shape, paddings.tolist(), strict=True):
        mirrored_places(size, before, after, mode)  # Refuses more than one reflection.
    return jnp.pad(x, paddings.tolist(), mode.lower()) if paddings.any() else x


@lowers("MirrorPadGrad", static=(1,))
def _mirror_pad_grad(dy: Value, paddings: np.ndarray, *, mode: str) -> Value:
    for axis, (before, after) in enumerate(paddings.tolist()):
        if before or after:
            rows = jnp.moveaxis(dy, axis, 0)
            size = len(rows) - before - after
            places = mirrored_places(size, before, after, mode)
            dy = jnp.moveaxis(jnp.zeros_like(rows[:size]).at[places].add(rows), 0, axis)
    return dy


@lowers("SpaceToBatchND", static=(1, 2))
def _space_to_batch(x: Value, block: np.ndarray, paddings: np.ndarray) -> Value:
    widths = np.pad(paddings.reshape(-1, 2), [(1, x.ndim - len(block) - 1), (0, 0)])
    return kernel_of("SpaceToBatchND")(_pad(x, widths), block, paddings * 0)


@lowers("SpaceToBatch", static=(1,))
def _square_space_to_batch(x: Value, paddings: np.ndarray, *, block_size: int) -> Value:
    return _space_to_batch(x, np.array([block_size] * 2), paddings)
