"""Ops that move blocks of an image into the batch or the channels, and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape, unknown_shape
from headrace._engine.core.static import static_ints
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import count_between, joined, reshaped_like
from headrace._engine.ops._rules import Batched, Gradients, shape_of


def _times(size: int | None, factor: int | None) -> int | None:
    return None if size is None or factor is None else size * factor


def _divided(size: int | None, factor: int | None, what: str) -> int | None:
    if size is None or factor is None:
        return None
    if factor < 1 or size % factor:
        raise ValueError(f"{what} is {size}, which is not divisible by {factor}.")
    return size // factor


def _batch_sizes(shape: TensorShape, block: Any, edges: Any, to_batch: bool) -> TensorShape:
    """The shape after a move between space and batch. `edges` are flat paddings or crops."""
    if block is None or shape.rank is None:
        return unknown_shape(shape.rank)
    shape.with_rank_at_least(len(block) + 1)
    edges = edges or [None] * (2 * len(block))
    if len(edges) != 2 * len(block) or any(n is not None and n < 0 for n in edges):
        raise ValueError(f"each of the blocks {block} needs two edges of 0 or more, got {edges}.")
    count = None if None in block else math.prod(block)
    sizes = [_times(shape[0], count) if to_batch else _divided(shape[0], count, "the batch size")]
    for size, step, *pair in zip(shape[1:], block, edges[::2], edges[1::2], strict=False):
        if size is None or step is None or None in pair:
            sizes.append(None)
        elif to_batch:
            sizes.append(_divided(size + sum(pair), step, "a padded size"))
        else:
            sizes.append(size * step - sum(pair))
    return TensorShape(sizes) + shape[len(sizes) :]


def _move_batch(x: np.ndarray, block: list[int], edges: np.ndarray, to_batch: bool) -> np.ndarray:
    count, pairs = len(block), edges.reshape(len(block), 2).tolist()
    shape = _batch_sizes(TensorShape.of(x.shape), block, edges.ravel().tolist(), to_batch).as_list()
    few, many = (x.shape, shape) if to_batch else (shape, x.shape)
    spatial, rest = many[1 : count + 1], many[count + 1 :]
    # Each spatial axis is split in two, and the inner halves go in front of the batch.
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2)]
    order += range(len(order), len(order) + len(rest))
    steps = list(zip(spatial, block, strict=True))
    if to_batch:
        x = np.pad(x, [[0, 0], *pairs, *[[0, 0]] * len(rest)]) if edges.any() else x
        split = x.reshape(few[0], *[n for step in steps for n in step], *rest)
        return split.transpose(order).reshape(shape)
    split = x.reshape(*block, few[0], *spatial, *rest).transpose(np.argsort(order))
    whole = split.reshape(few[0], *map(math.prod, steps), *rest)
    kept = [slice(pair[0], pair[0] + n) for pair, n in zip(pairs, shape[1:], strict=False)]
    return whole[:, *kept]


def _define_batch_move(name: str, inverse: str, edges: str, square_type: str) -> None:
    to_batch = edges == "paddings"
    types: Any = {"Tblock_shape": INDEX_TYPE, f"T{edges}": INDEX_TYPE}
    signature = f"input: T, block_shape: Tblock_shape, {edges}: T{edges} -> output: T"
    op = define_op(f"{name}ND", signature, **types)
    op.shape(lambda x, b, e: _batch_sizes(x.shape, static_ints(b), static_ints(e), to_batch))
    op.kernel(lambda x, block, pairs: _move_batch(x, block.tolist(), pairs, to_batch))
    op.gradient(lambda call, up: (getattr(raw, f"{inverse}ND")(up, *call.inputs[1:]), None, None))

    types = {square_type: INDEX_TYPE}
    square = define_op(
        name, f"input: T, {edges}: {square_type} -> output: T", block_size=int, **types
    )
    square.kernel(lambda x, pairs, *, block_size: _move_batch(x, [block_size] * 2, pairs, to_batch))

    @square.shape
    def shape(x: Tensor, pairs: Tensor, *, block_size: int) -> TensorShape:
        return _batch_sizes(x.shape.with_rank(4), [block_size] * 2, static_ints(pairs), to_batch)

    @square.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        size = call.attrs["block_size"]
        return getattr(raw, inverse)(upstream, call.inputs[1], block_size=size), None


_define_batch_move("SpaceToBatch", "BatchToSpace", "paddings", "Tpaddings")
_define_batch_move("BatchToSpace", "SpaceToBatch", "crops", "Tidx")


def _depth_sizes(shape: TensorShape, size: int, layout: str, to_depth: bool) -> list[Any]:
    if size < 2:
        raise ValueError(f"block_size must be at least 2, got {size}.")
    sizes = dict(zip(layout, shape.with_rank(4), strict=True))
    for axis, what in (("H", "the height"), ("W", "the width"), ("C", "the number of channels")):
        factor, shrinks = size * size if axis == "C" else size, to_depth != (axis == "C")
        sizes[axis] = (
            _divided(sizes[axis], factor, what) if shrinks else _times(sizes[axis], factor)
        )
    return list(sizes.values())


def _merge_batches(op: OpDef) -> None:
    """Batch an op whose one input has a batch axis of its own."""

    @op.batching
    def rule(x: Batched, **attrs: Any) -> Tensor:
        sizes = shape_of(x.value)
        result = op(
            raw.Reshape(x.value, joined([count_between(x.value, 0, 2)], sizes[2:])), **attrs
        )
        return raw.Reshape(result, joined(sizes[:2], shape_of(result)[1:]))


def _define_depth_move(name: str, inverse: str) -> None:
    to_depth = name == "SpaceToDepth"
    layouts = Attr("string", "NHWC", frozenset({"NHWC", "NCHW"}))
    op = define_op(name, "input: T -> output: T", block_size=int, data_format=layouts)
    op.gradient(lambda call, upstream: (getattr(raw, inverse)(upstream, **_public(call)),))
    _merge_batches(op)

    @op.shape
    def shape(x: Tensor, *, block_size: int, data_format: str) -> list[Any]:
        return _depth_sizes(x.shape, block_size, data_format, to_depth)

    @op.kernel
    def kernel(x: np.ndarray, *, block_size: int, data_format: str) -> np.ndarray:
        x = x if data_format == "NHWC" else x.transpose(0, 2, 3, 1)
        sizes = _depth_sizes(TensorShape.of(x.shape), block_size, "NHWC", to_depth)
        batch, height, width = (sizes if to_depth else x.shape)[:3]
        middle = (block_size, width) if to_depth else (width, block_size)
        split = x.reshape(batch, height, *middle, block_size, min(x.shape[3], sizes[3]))
        result = split.swapaxes(2, 3).reshape(sizes)
        return result if data_format == "NHWC" else result.transpose(0, 3, 1, 2)


def _public(call: OpCall) -> dict[str, Any]:
    return {name: call.attrs[name] for name in call.definition.signature.attrs if name != "T"}


_define_depth_move("SpaceToDepth", "DepthToSpace")
_define_depth_move("DepthToSpace", "SpaceToDepth")

volume_patches = define_op(
    "ExtractVolumePatches",
    "input: T -> patches: T",
    ksizes=Attr("list(int)"),
    strides=Attr("list(int)"),
    padding=Attr("string", allowed=frozenset({"SAME", "VALID"})),
)
_merge_batches(volume_patches)


@volume_patches.shape
def _patches_shape(x: Any, *, ksizes: Any, strides: Any, padding: str) -> list[Any]:
    batch, *spatial, channels = TensorShape(x.shape).with_rank(5)
    if any(len(v) != 5 or v[::4] != (1, 1) or min(v) < 1 for v in (ksizes, strides)):
        raise ValueError(f"ksizes {ksizes} and strides {strides} must be like [1, d, h, w, 1].")
    counts = [
        None if size is None else -((-size if padding == "SAME" else window - 1 - size) // step)
        for size, window, step in zip(spatial, ksizes[1:4], strides[1:4], strict=True)
    ]
    return [batch, *counts, _times(channels, math.prod(ksizes))]


@volume_patches.kernel
def _patches_kernel(x: np.ndarray, *, ksizes: Any, strides: Any, padding: str) -> np.ndarray:
    shape = _patches_shape(x, ksizes=ksizes, strides=strides, padding=padding)
    if not math.prod(shape):
        return np.zeros(shape, x.dtype)
    extra = [max((shape[i] - 1) * strides[i] + ksizes[i] - x.shape[i], 0) for i in (1, 2, 3)]
    padded = np.pad(x, [(n // 2, n - n // 2) for n in (0, *extra, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, ksizes[1:4], (1, 2, 3))
    strided = windows[:, :: strides[1], :: strides[2], :: strides[3]]
    return np.moveaxis(strided, 4, -1).reshape(shape)


@volume_patches.gradient
def _patches_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    # The patches of the elements' numbers say where each value came from. Padding gives -1.
    (x,) = call.inputs
    count = count_between(x, 0, None)
    sources = volume_patches(reshaped_like(raw.Range(1, count + 1, 1), x), **_public(call)) - 1
    return (reshaped_like(raw.UnsortedSegmentSum(upstream, sources, count), x),)
