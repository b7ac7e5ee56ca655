"""Ops that ask for a shape, change one, or fill one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape, broadcast_shapes
from headrace._engine.core.static import static_int, static_ints, static_value, value_as_shape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._array_rules import blank
from headrace._engine.ops._list_value import zeros_like_array
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    batch_elementwise,
    scalar_shape,
    shape_of,
    unbroadcast,
)

shape = define_op("Shape", "input: T -> output: out_type", out_type=INDEX_TYPE).no_gradient()
shape.shape(lambda x: [x.shape.rank])
shape.kernel(lambda x: x.shape)


@shape.known_value
def _known_shape(x: Tensor) -> np.ndarray | None:
    return None if x.shape.rank is None else np.array(x.shape.sizes, object)


reshape = define_op("Reshape", "tensor: T, shape: Tshape -> output: T", Tshape=INDEX_TYPE)
reshape.moved_inputs = 1
reshape.kernel(lambda x, sizes: x.reshape(filled_sizes(x.shape, sizes.ravel().tolist())))


def filled_sizes(old: tuple[int, ...], sizes: list[int]) -> list[int]:
    """`sizes` with its -1 worked out."""
    count, rest = math.prod(old), math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) > 1:
        raise ValueError(f"Only one input size may be -1, but the shape is {sizes}.")
    if min(sizes, default=0) < -1:
        axis = sizes.index(min(sizes))
        raise ValueError(f"Size {axis} must be non-negative, not {sizes[axis]}, in {sizes}.")
    asked = tuple(sizes)
    if -1 in sizes:
        # With a zero on both sides, the other sizes decide.
        missing = math.prod(filter(None, old if not rest else [count])) * bool(count or not rest)
        divisor = math.prod(size for size in sizes if size > 0)
        sizes = [missing // divisor if size == -1 else size for size in sizes]
    if math.prod(sizes) != count:
        # Programs look for TensorFlow's words.
        wanted = f"requires a multiple of {rest}" if -1 in asked else f"has {rest}"
        raise ValueError(
            f"Input to reshape is a tensor with {count} values, but the requested shape {wanted}: "
            f"cannot reshape {old} to {asked}."
        )
    return sizes


@reshape.shape
def _reshape_shape(x: Tensor, new_shape: Tensor) -> TensorShape:
    sizes = static_ints(new_shape)
    if sizes is None or not x.shape.is_fully_defined():
        if sizes and x.shape.rank and 0 in x.shape.as_list() and not {0, None} & set(sizes):
            return TensorShape([max(size, 0) for size in sizes])  # A -1 can only be 0.
        return value_as_shape(new_shape)
    if None in sizes:
        if sizes.count(None) > 1 or -1 in sizes or 0 in sizes or 0 in x.shape.as_list():
            return value_as_shape(new_shape)
        sizes = [-1 if size is None else size for size in sizes]  # Only one value can fit.
    return TensorShape(filled_sizes(tuple(x.shape), sizes))


@reshape.gradient
def _reshape_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return reshape(upstream, shape_of(call.inputs[0])), None


@reshape.batching
def _reshape_batching(x: Batched, new_shape: Batched) -> Tensor:
    return reshape(x.stacked, x.with_batch_size(reshape(new_shape.shared, [-1])))


fill = define_op("Fill", "dims: index_type, value: T -> output: T", index_type=INDEX_TYPE)


@fill.shape
def _fill_shape(dims: Tensor, value: Tensor) -> TensorShape:
    value.shape.with_rank(0)
    if any(size is not None and size < 0 for size in static_ints(dims) or ()):
        raise ValueError(f"sizes must not be negative, got {static_ints(dims)}.")
    return value_as_shape(dims)


@fill.kernel
def _fill_kernel(dims: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.full(dims.ravel().tolist(), value.reshape(()), value.dtype)


@fill.gradient
def _fill_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return None, raw.Sum(reshape(upstream, [-1]), 0)


@fill.batching
def _fill_batching(dims: Batched, value: Batched) -> Tensor:
    return _broadcast_to_batching(value, dims)


def _like_shape(x: Tensor) -> TensorShape | Contents:
    return x.contents or x.shape


zeros_like = define_op("ZerosLike", "x: T -> y: T").no_gradient()
ones_like = define_op("OnesLike", "x: T -> y: T").no_gradient()
ones_like.kernel(lambda x: np.ones(x.shape, x.dtype))
for _op in (zeros_like, ones_like):
    _op.shape(_like_shape)
    batch_elementwise(_op)


@zeros_like.kernel
def _zeros_like_kernel(x: np.ndarray, *, T: DType) -> Any:
    if T is dtypes.variant:
        return zeros_like_array(x, T)
    return blank(x.shape, x.dtype)


deep_copy = define_op("DeepCopy", "x: T -> y: T").no_gradient()
guarantee_const = define_op("GuaranteeConst", "input: T -> output: T")
guarantee_const.gradient(lambda call, upstream: (upstream,))
for _op in (deep_copy, guarantee_const):
    _op.shape(_like_shape)
    _op.kernel(lambda x: x)

empty = define_op("Empty", "shape: int32 -> output: dtype", init=False).no_gradient()
empty.shape(value_as_shape)
empty.kernel(lambda sizes, *, dtype: blank(sizes.tolist(), dtype.numpy))

shape_n = define_op(
    "ShapeN", "input: N * T -> output: N * out_type", out_type=INDEX_TYPE
).no_gradient()
shape_n.shape(lambda inputs: [[x.shape.rank] for x in inputs])
shape_n.kernel(lambda inputs: [x.shape for x in inputs])
shape_n.known_value(lambda inputs: [_known_shape(x) for x in inputs])

size = define_op("Size", "input: T -> output: out_type", out_type=INDEX_TYPE).no_gradient()
size.shape(scalar_shape)
size.kernel(lambda x: x.size)
size.known_value(lambda x: x.shape.num_elements())

rank = define_op("Rank", "input: T -> output: int32").no_gradient()
rank.shape(scalar_shape)
rank.kernel(lambda x: x.ndim)
rank.known_value(lambda x: x.shape.rank)

broadcast_to = define_op("BroadcastTo", "input: T, shape: Tidx -> output: T", Tidx=INDEX_TYPE)
broadcast_to.moved_inputs = 1
broadcast_to.kernel(lambda x, sizes: np.broadcast_to(x, sizes.tolist()))
broadcast_to.gradient(lambda call, upstream: (unbroadcast(upstream, call.inputs[0]), None))


@broadcast_to.shape
def _broadcast_to_shape(x: Tensor, sizes: Tensor) -> TensorShape:
    sizes.shape.with_rank(1)
    wanted = value_as_shape(sizes)
    if x.shape.rank is None or wanted.rank is None:
        return wanted
    extra = wanted.rank - x.shape.rank
    needed = TensorShape([None] * extra + [None if n == 1 else n for n in x.shape])
    if not wanted.is_compatible_with(needed):
        raise ValueError(f"cannot broadcast a tensor of shape {x.shape} to the shape {wanted}.")
    return wanted.merge_with(needed)


@broadcast_to.batching
def _broadcast_to_batching(x: Batched, sizes: Batched) -> Tensor:
    length = sizes.shared.shape[0]
    if length is None:
        raise NotImplementedError("the rank of the result is unknown")
    return broadcast_to(x.aligned(length), x.with_batch_size(sizes.value))


broadcast_args = define_op("BroadcastArgs", "s0: T, s1: T -> r0: T", T=INDEX_TYPE).no_gradient()


def _broadcast_sizes(a: np.ndarray, b: np.ndarray) -> list[int]:
    return broadcast_shapes(TensorShape(a.tolist()), TensorShape(b.tolist())).as_list()


broadcast_args.kernel(_broadcast_sizes)


@broadcast_args.shape
def _broadcast_args_shape(a: Tensor, b: Tensor) -> list[int | None]:
    a.shape.with_rank(1)
    b.shape.with_rank(1)
    return [broadcast_shapes(value_as_shape(a), value_as_shape(b)).rank]


@broadcast_args.known_value
def _broadcast_args_value(a: Tensor, b: Tensor) -> np.ndarray | None:
    sizes = broadcast_shapes(value_as_shape(a), value_as_shape(b)).sizes
    return None if sizes is None else np.array(sizes, object)


gradient_args = define_op(
    "BroadcastGradientArgs", "s0: T, s1: T -> r0: T, r1: T", T=INDEX_TYPE
).no_gradient()


@gradient_args.kernel
def _gradient_args_kernel(a: np.ndarray, b: np.ndarray) -> list[list[int]]:
    if a.tolist() == b.tolist():
        return [[], []]
    count = len(_broadcast_sizes(a, b))
    padded = ([1] * (count - len(sizes)) + sizes.tolist() for sizes in (a, b))
    return [[axis for axis, n in enumerate(sizes) if n == 1] for sizes in padded]


@gradient_args.shape
def _gradient_args_shape(a: Tensor, b: Tensor) -> list[Any]:
    values = static_value(a), static_value(b)
    if values[0] is None or values[1] is None:
        return [[None], [None]]
    return [[len(axes)] for axes in _gradient_args_kernel(values[0], values[1])]


range_ = define_op(
    "Range",
    "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx",
    Tidx=Attr("type", dtypes.int32, dtypes.REALS),
).no_gradient()


def _range_length(start: Any, limit: Any, delta: Any) -> int:
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"cannot go from start {start} to limit {limit} in steps of {delta}.")
    if start.dtype.kind in "iu":
        return len(range(start.item(), limit.item(), delta.item()))
    return math.ceil(abs(float((limit - start) / delta)))


@range_.shape
def _range_shape(*bounds: Tensor) -> list[int | None]:
    for bound in bounds:
        bound.shape.with_rank(0)
    values = [value for value in map(static_value, bounds) if value is not None]
    return [_range_length(*values) if len(values) == 3 else None]


@range_.kernel
def _range_kernel(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    start, limit, delta = start.reshape(()), limit.reshape(()), delta.reshape(())
    if start.dtype.kind in "iu":
        _range_length(start, limit, delta)
        return np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype)
    return start + np.arange(_range_length(start, limit, delta)).astype(start.dtype) * delta


lin_space = define_op(
    "LinSpace", "start: T, stop: T, num: Tidx -> output: T", T=dtypes.FLOATS, Tidx=INDEX_TYPE
).no_gradient()
lin_space.shape(lambda start, stop, num: [static_int(num)])


@lin_space.kernel
def _lin_space_kernel(start: np.ndarray, stop: np.ndarray, num: np.ndarray) -> np.ndarray:
    if num <= 0:
        raise ValueError(f"num must be positive, got {num}.")
    return np.linspace(start.item(), stop.item(), num.item())
