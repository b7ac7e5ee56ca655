"""Ops that add a border to a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import static_ints
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import blank, prepended
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import Batched, Gradients, shape_of

_MODE = Attr("string", allowed=frozenset({"REFLECT", "SYMMETRIC"}))


def _padded_shape(x: Tensor, paddings: Tensor, sign: int = 1) -> TensorShape:
    if not paddings.shape.is_compatible_with([x.shape.rank, 2]):
        raise ValueError(
            f"paddings must have a [before, after] pair for each axis of the shape {x.shape}, "
            f"but has shape {paddings.shape}."
        )
    rank = paddings.shape[0] if x.shape.rank is None else x.shape.rank
    if rank is None:
        return UNKNOWN
    widths = static_ints(paddings) or [None] * (2 * rank)
    if any(width is not None and width < 0 for width in widths):
        raise ValueError(f"paddings must not be negative, got {widths}.")
    rows: Any = zip(x.shape.with_rank(rank), widths[::2], widths[1::2], strict=True)
    return TensorShape([None if None in row else row[0] + sign * sum(row[1:]) for row in rows])


def _widths(x: np.ndarray, paddings: np.ndarray) -> list[list[int]]:
    if paddings.shape != (x.ndim, 2) or paddings.min(initial=0) < 0:
        raise ValueError  # The shape rule words it.
    return paddings.tolist()


def _pad_kernel(x: np.ndarray, paddings: np.ndarray, value: np.ndarray | None = None) -> np.ndarray:
    rows = list(zip(x.shape, _widths(x, paddings), strict=True))
    shape = [size + before + after for size, (before, after) in rows]
    result = blank(shape, x.dtype) if value is None else np.full(shape, value, x.dtype)
    key: Any = (*[slice(before, before + size) for size, (before, _) in rows], ...)
    result[key] = x
    return result


def _inside(call: OpCall, upstream: Tensor) -> Tensor:
    x, paddings = call.inputs[:2]
    return raw.Slice(upstream, cast(paddings[:, 0], dtypes.int32), shape_of(x))


def _define_pad(op_type: str, extra: str = "", **attrs: Any) -> OpDef:
    signature = f"input: T, paddings: Tpaddings{extra} -> output: T"
    op = define_op(op_type, signature, Tpaddings=INDEX_TYPE, **attrs)
    op.shape(lambda x, paddings, *value: _padded_shape(x, paddings))

    @op.batching
    def batching(x: Batched, paddings: Batched, *value: Batched, **given: Any) -> Tensor:
        widths = prepended([0, 0], paddings.shared)
        return op(x.value, widths, *[each.shared for each in value], **given)

    return op


pad = _define_pad("Pad")
pad.kernel(_pad_kernel)
pad.gradient(lambda call, upstream: (_inside(call, upstream), None))

pad_v2 = _define_pad("PadV2", ", constant_values: T")
pad_v2.kernel(lambda x, paddings, value: _pad_kernel(x, paddings, value.reshape(())))


@pad_v2.gradient
def _pad_v2_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    inside, border = _inside(call, upstream), None
    if call.needed[2]:
        border = raw.Sum(raw.Reshape(upstream - pad(inside, call.inputs[1]), [-1]), 0)
    return inside, None, border


def mirrored_places(size: int, before: int, after: int, mode: str) -> np.ndarray:
    """For each position along a padded axis, the position that it copies."""
    limit = max(size - (mode == "REFLECT"), 0)
    if max(before, after) > limit:
        raise ValueError(
            f"in {mode} mode an axis of size {size} can be padded by at most {limit}, "
            f"got [{before}, {after}]."
        )
    places, edge = np.arange(-before, size + after), mode == "SYMMETRIC"
    places = np.where(places < 0, -places - edge, places)
    return np.where(places >= size, 2 * (size - 1) + edge - places, places)


mirror_pad = _define_pad("MirrorPad", mode=_MODE)
mirror_pad_grad = _define_pad("MirrorPadGrad", mode=_MODE)
mirror_pad_grad.shape(lambda x, paddings: _padded_shape(x, paddings, -1))


@mirror_pad.kernel
def _mirror_pad_kernel(x: np.ndarray, paddings: np.ndarray, *, mode: str) -> np.ndarray:
    for axis, (before, after) in enumerate(_widths(x, paddings)):
        if before or after:
            x = x.take(mirrored_places(x.shape[axis], before, after, mode), axis)
    return x


@mirror_pad_grad.kernel
def _mirror_pad_grad_kernel(x: np.ndarray, paddings: np.ndarray, *, mode: str) -> np.ndarray:
    for axis, (before, after) in enumerate(_widths(x, paddings)):
        if before or after:
            x = np.moveaxis(x, axis, 0)
            end = len(x) - after
            source = mirrored_places(end - before, before, after, mode)
            inside = x[before:end].copy(order="K")
            inside[source[:before]] += x[:before]
            inside[source[end:]] += x[end:]
            x = np.moveaxis(inside, 0, axis)
    return x


@mirror_pad.gradient
def _mirror_pad_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return mirror_pad_grad(upstream, call.inputs[1], mode=call.attrs["mode"]), None


@mirror_pad_grad.gradient
def _mirror_pad_grad_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return mirror_pad(upstream, call.inputs[1], mode=call.attrs["mode"]), None
