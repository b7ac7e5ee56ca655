"""Functions that make a tensor, or change its dtype."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import constant_of, convert_to_tensor
from headrace._engine.core.dtypes import as_dtype
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import on_current_device, op_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _numeric
from headrace._engine.ops._array_rules import blank, joined
from headrace._engine.ops._rules import rank_of, shape_of
from headrace._engine.ragged.overloads import accepts_ragged, per_element

__all__ = [
    "bitcast", "cast", "fill", "guarantee_const", "linspace", "meshgrid", "one_hot", "ones",
    "ones_like", "range", "saturate_cast", "sequence_mask", "zeros", "zeros_like",
]  # fmt: skip

_LARGEST_CONSTANT = 1000  # Larger zeros and ones are filled when they run, to keep files small.
_RANGE_TYPES = [
    dtypes.int32, dtypes.int64, dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64,
]  # fmt: skip


def _has_values(x: Any) -> bool:
    """Whether `x` is a sparse or ragged tensor."""
    return isinstance(x, CompositeTensor) and hasattr(x, "with_values")


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Convert to another dtype. Floats are cut toward zero, and imaginary parts dropped."""
    dtype = as_dtype(dtype)
    if not isinstance(x, Tensor):
        if isinstance(x, IndexedSlices):
            return IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
        if _has_values(x):
            return x.with_values(cast(x.values, dtype, name))
        if hasattr(x, "_should_act_as_resource_variable") and x.dtype is dtype:
            return x
        with op_scope(name, "Cast") as name:
            x = convert_to_tensor(x, name="x")
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype, name=name)


@per_element
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Like `cast`, but values outside the new dtype's range become its nearest limit."""
    with op_scope(name, "saturate_cast") as scope:
        x, dtype = convert_to_tensor(value, name="value"), as_dtype(dtype)
        if x.dtype.is_complex and dtype.is_complex:
            parts = (part(x, Tout=x.dtype.real_dtype) for part in (raw.Real, raw.Imag))
            clipped = [saturate_cast(part, dtype.real_dtype) for part in parts]
            return raw.Complex(*clipped, Tout=dtype, name=scope)
        x, target = cast(x, x.dtype.real_dtype), dtype.real_dtype
        for bound, limit in (("min", raw.Maximum), ("max", raw.Minimum)):
            edge = int(getattr(target, bound))
            if abs(edge) < abs(int(getattr(x.dtype, bound))):
                nearest = np.array(float(edge) if x.dtype.is_floating else edge, x.dtype.numpy)
                if abs(int(nearest)) > abs(edge):  # It was rounded to outside the range.
                    nearest = np.nextafter(nearest, np.zeros_like(nearest))
                x = limit(x, constant_of(np.asarray(nearest), x.dtype))
        return cast(x, dtype, name=scope)


@per_element
def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """View the bytes of a tensor as another dtype."""
    return raw.Bitcast(input, type=type, name=name)


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    """The same value, with a promise that it never changes."""
    return raw.GuaranteeConst(input, name=name)


def _refuse_layout(layout: Any) -> None:
    if layout is not None:
        raise NotImplementedError("headrace has no DTensor layouts: leave `layout` as None.")


@accepts_ragged("dynamic_shape.filled")
def fill(dims: Any, value: Any, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor of shape `dims` in which every element is `value`."""
    _refuse_layout(layout)
    return raw.Fill(dims, value, name=name)


def _filled(shape: Any, one: bool, dtype: Any, name: str | None) -> Tensor:
    dtype = as_dtype(dtype)
    value = np.ones((), dtype.numpy) if one else blank((), dtype.numpy)
    if one and dtype is dtypes.string:
        raise TypeError("There is no one of dtype string.")
    is_plain = isinstance(shape, (list, tuple)) and all(type(n) is int and n >= 0 for n in shape)
    if is_plain and math.prod(shape) < _LARGEST_CONSTANT:
        return on_current_device(constant_of(np.full(shape, value, value.dtype), dtype, name))
    with op_scope(name, "Fill") as scope:
        listed = shape if isinstance(shape, (list, tuple, TensorShape)) else [shape]
        is_long = any(isinstance(n, (int, np.integer)) and n >= 2**31 for n in listed)
        hint = dtypes.int64 if is_long else dtypes.int32  # A hint of int32 would wrap around.
        sizes = convert_to_tensor(shape, dtype_hint=hint, name="shape_as_tensor")
        if sizes.shape.rank == 0:
            sizes = raw.Reshape(sizes, [-1])
        return raw.Fill(sizes, constant_of(value, dtype), name=scope)


@accepts_ragged("dynamic_shape.filled")
def zeros(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of zeros."""
    _refuse_layout(layout)
    return _filled(shape, False, dtype, name or "zeros")


@accepts_ragged("dynamic_shape.filled")
def ones(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of ones."""
    _refuse_layout(layout)
    return _filled(shape, True, dtype, name or "ones")


def _filled_like(x: Any, one: bool, dtype: Any, name: str) -> Any:
    if _has_values(x):
        return x.with_values(_filled_like(x.values, one, dtype, name))
    x = convert_to_tensor(x)
    dtype = x.dtype if dtype is None else as_dtype(dtype)
    if dtype is not dtypes.variant and x.shape.is_fully_defined():
        return _filled(x.shape.as_list(), one, dtype, name)
    if dtype is x.dtype:
        return (raw.OnesLike if one else raw.ZerosLike)(x, name=name)
    return _filled(raw.Shape(x), one, dtype, name)


def zeros_like(input: Any, dtype: Any = None, name: str | None = None, layout: Any = None) -> Any:
    """Zeros in the shape of `input`, and by default in its dtype."""
    _refuse_layout(layout)
    return _filled_like(input, False, dtype, name or "zeros_like")


def ones_like(input: Any, dtype: Any = None, name: str | None = None, layout: Any = None) -> Any:
    """Ones in the shape of `input`, and by default in its dtype."""
    _refuse_layout(layout)
    return _filled_like(input, True, dtype, name or "ones_like")


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range"
) -> Tensor:
    """The numbers from `start` up to, but not including, `limit`. One argument is the limit."""
    given = {"start": 0, "limit": start} if limit is None else {"start": start, "limit": limit}
    with op_scope(name, "Range") as scope:
        bounds = [
            convert_to_tensor(value, None if isinstance(value, Tensor) else dtype, name=label)
            for label, value in {**given, "delta": delta}.items()
        ]
        if dtype is None:
            found = {bound.dtype for bound in bounds}
            if not found.issubset(_RANGE_TYPES):
                raise TypeError(f"tf.range takes 32- or 64-bit integers and floats, got {found}.")
            dtype = max(found, key=_RANGE_TYPES.index)
        return raw.Range(*[cast(bound, dtype) for bound in bounds], name=scope)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: Any = 0) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included, along a new axis."""
    with op_scope(name, "linspace") as scope:
        start = convert_to_tensor(start, name="start")
        stop = convert_to_tensor(stop, start.dtype, name="stop")
        count = cast(num, dtypes.int32)
        ends: Any = raw.ExpandDims(start, axis), raw.ExpandDims(stop, axis)
        if start.shape.rank != stop.shape.rank or start.shape.rank is None:
            both = raw.BroadcastArgs(shape_of(start), shape_of(stop))
            ends = tuple(raw.ExpandDims(raw.BroadcastTo(end, both), axis) for end in (start, stop))
        step = (ends[1] - ends[0]) / cast(raw.Maximum(count - 1, 1), start.dtype)
        first, last = (cast(end, step.dtype) for end in ends)
        rank = rank_of(step)
        along = raw.Equal(raw.Range(0, rank, 1), axis % rank)
        places = raw.Reshape(raw.Range(0, count, 1), raw.SelectV2(along, count, 1))
        # The last value is `stop` itself, whatever the steps round to.
        is_last = raw.Equal(places, raw.Maximum(count - 1, 1))
        return raw.SelectV2(is_last, last, first + step * cast(places, step.dtype), name=scope)


def meshgrid(*args: Any, indexing: str = "xy", name: str = "meshgrid") -> list[Tensor]:
    """One grid for each vector of coordinates. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}.")
    with op_scope(name, "meshgrid"):
        vectors = [raw.Reshape(arg, [-1]) for arg in args]
        order = list(builtins.range(len(args)))
        if indexing == "xy":
            order[:2] = order[1::-1]
        shape = joined([], *[shape_of(vectors[index]) for index in order])
        return [
            raw.BroadcastTo(raw.Reshape(vector, [-1 if i == own else 1 for i in order]), shape)
            for own, vector in enumerate(vectors)
        ]


@accepts_ragged("elementwise.one_hot")
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of size `depth` that holds `on_value` at each index and `off_value` elsewhere."""
    with op_scope(name, "one_hot") as scope:
        given = {"on_value": on_value, "off_value": off_value}
        values = {
            label: convert_to_tensor(value, dtype_hint=dtype, name=label)
            for label, value in given.items()
            if value is not None
        }
        types = {value.dtype for value in values.values()}
        types |= set() if dtype is None else {as_dtype(dtype)}
        if len(types) > 1:
            raise TypeError(f"on_value, off_value and dtype must agree, got the dtypes {types}.")
        dtype = types.pop() if types else dtypes.float32
        for label, number in (("on_value", 1), ("off_value", 0)):
            if label not in values:
                if dtype is dtypes.string:
                    raise TypeError(f"{label} must be given for the dtype string.")
                values[label] = constant_of(np.array(number, dtype.numpy), dtype, label)
        on, off = values["on_value"], values["off_value"]
        return raw.OneHot(indices, depth, on, off, axis=axis, name=scope)


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Tensor:
    """A new last axis that is true at the first `lengths[...]` positions."""
    with op_scope(name, "SequenceMask"):
        lengths = convert_to_tensor(lengths)
        if maxlen is None:
            maxlen = raw.Maximum(raw.Max(raw.Reshape(lengths, [-1]), 0), 0)
        maxlen = convert_to_tensor(maxlen)
        if maxlen.shape.rank:
            raise ValueError(f"maxlen must be a scalar, got shape {maxlen.shape}.")
        mask = raw.Range(0, maxlen, 1) < _numeric.cast(raw.ExpandDims(lengths, -1), maxlen.dtype)
        return mask if dtype is None else cast(mask, dtype)
