"""Functions that ask for a shape, rearrange a tensor, or join and split tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import constant_of, convert_to_tensor
from headrace._engine.core.dtypes import as_dtype
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import Dimension, TensorShape, as_shape, broadcast_shapes
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined, with_size
from headrace._engine.ops._numeric import cast, size_along
from headrace._engine.ops._rules import normalize_axis, shape_of
from headrace._engine.ragged.overloads import accepts_ragged

__all__ = [
    "broadcast_dynamic_shape", "broadcast_static_shape", "broadcast_to", "concat", "expand_dims",
    "pad", "parallel_stack", "rank", "repeat", "reshape", "reverse", "reverse_sequence", "roll",
    "shape", "shape_n", "size", "split", "squeeze", "stack", "tile", "transpose", "unstack",
]  # fmt: skip


def _dense_shape(x: Any) -> Tensor | None:
    """The shape tensor that a sparse tensor carries."""
    return getattr(x, "dense_shape", None) if isinstance(x, CompositeTensor) else None


def _measure(op: Any, x: Any, known: Any, name: str | None, **attrs: Any) -> Tensor:
    """Apply Shape, Size or Rank. What is known is a constant, so that `x` need not be computed."""
    x = convert_to_tensor(x)
    value = known(x.shape)
    if value is None:
        return op(x, name=name, **attrs)
    dtype = as_dtype(attrs.get("out_type") or dtypes.int32)
    if dtype not in dtypes.INDICES:
        raise TypeError(f"out_type must be int32 or int64, got {dtype.name}.")
    return constant_of(np.array(value, dtype.numpy), dtype, name or op.name)


def _known_sizes(shape: TensorShape) -> Any:
    return shape.sizes if shape.is_fully_defined() else None


@accepts_ragged("dynamic_shape.shape")
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The shape as a vector, which is int32 by default."""
    if (sizes := _dense_shape(input)) is not None:
        return cast(convert_to_tensor(sizes), as_dtype(out_type or dtypes.int32))
    return _measure(raw.Shape, input, _known_sizes, name, out_type=out_type)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shapes of several tensors of one dtype."""
    return raw.ShapeN(input, out_type=out_type, name=name)


@accepts_ragged("shapes.size")
def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    if out_type is not None and as_dtype(out_type) not in dtypes.INDICES:
        return raw.Cast(size(input, dtypes.int64), DstT=out_type, name=name)
    if _dense_shape(input) is not None:
        return raw.Prod(shape(input, out_type), 0, name=name or "Size")
    return _measure(raw.Size, input, TensorShape.num_elements, name, out_type=out_type)


@accepts_ragged("shapes.rank")
def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes."""
    if (sizes := _dense_shape(input)) is not None:
        return size(sizes, name=name or "Rank")
    return _measure(raw.Rank, input, lambda shape: shape.rank, name)


@accepts_ragged("dynamic_shape.reshape")
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1, which takes what is left."""
    return raw.Reshape(tensor, shape, name=name)


@accepts_ragged("shapes.expand_dims")
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """Insert an axis of size 1."""
    return raw.ExpandDims(input, axis, name=name)


@accepts_ragged("shapes.squeeze")
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Drop the given axes of size 1, or all such axes."""
    axes = None if axis is None else np.ravel(axis).tolist()
    return raw.Squeeze(input, squeeze_dims=axes, name=name)


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    """Reorder the axes: axis `i` of the result is axis `perm[i]`. By default, reverse them."""
    a = convert_to_tensor(a)
    if perm is None:
        count = a.shape.rank
        perm = raw.Range(raw.Rank(a) - 1, -1, -1) if count is None else [*range(count)][::-1]
    op = raw.ConjugateTranspose if conjugate and a.dtype.is_complex else raw.Transpose
    return op(a, perm, name=name or "transpose")


@accepts_ragged("dynamic_shape.broadcast_to")
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Repeat a tensor along new leading axes and axes of size 1, to reach `shape`."""
    return raw.BroadcastTo(input, shape, name=name)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape vector that results from broadcasting two others."""
    return raw.BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The TensorShape that results from broadcasting two others."""
    return broadcast_shapes(as_shape(shape_x), as_shape(shape_y))


@accepts_ragged("joins.concat")
def concat(values: Any, axis: Any, name: str = "concat") -> Tensor:
    """Join tensors along an axis that they have."""
    values = values if isinstance(values, (list, tuple)) else [values]
    if len(values) == 1:
        return raw.Identity(values[0], name=name or "concat")
    if not values:
        raise ValueError("tf.concat needs at least one tensor.")
    return raw.ConcatV2(values, axis, name=name or "concat")


@accepts_ragged("joins.stack")
def stack(values: Any, axis: int = 0, name: str = "stack") -> Tensor:
    """Join tensors of one shape along a new axis."""
    if axis == 0 and not (
        isinstance(values, (list, tuple)) and all(isinstance(x, Tensor) for x in values) and values
    ):
        return convert_to_tensor(values, name=name or "stack")
    count = convert_to_tensor(values[0]).shape.rank if axis else None
    if count is not None:
        normalize_axis(axis, count + 1)
    return raw.Pack(values, axis=axis, name=name or "stack")


def parallel_stack(values: Any, name: str = "parallel_stack") -> Tensor:
    """Join tensors of one shape along a new first axis."""
    return stack(list(values), name=name)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str = "unstack") -> Any:
    """The list of slices along an axis, whose size must be known or given as `num`."""
    value = convert_to_tensor(value)
    if num is None and value.shape.rank is not None:
        num = value.shape[normalize_axis(axis, value.shape.rank)]
    if num is None:
        raise ValueError(f"Cannot infer argument `num` from shape {value.shape}. Pass it.")
    return raw.Unpack(value, num=num, axis=axis, name=name or "unstack")


@accepts_ragged("joins.split")
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    """Cut an axis into a number of equal parts, or into parts of the given sizes."""
    if isinstance(num_or_size_splits, (int, np.integer, Dimension)):
        return raw.Split(axis, value, num_split=num_or_size_splits, name=name or "split")
    sizes = convert_to_tensor(num_or_size_splits)
    if sizes.shape.rank == 0:
        raise ValueError("The number of parts must be a Python integer, not a scalar tensor.")
    num = sizes.shape[0] if num is None else num
    if num is None:
        raise ValueError(f"Cannot infer argument `num` from sizes of shape {sizes.shape}. Pass it.")
    return raw.SplitV(value, sizes, axis, num_split=num, name=name or "split")


@accepts_ragged("joins.tile")
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Repeat the whole tensor `multiples[i]` times along each axis `i`."""
    return raw.Tile(input, multiples, name=name)


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Repeat each slice along an axis, or each element of the flattened tensor."""
    with op_scope(name, "Repeat"):
        x = convert_to_tensor(input, name="data")
        if axis is None or x.shape.rank == 0:
            x, axis = raw.Reshape(x, [-1]), 0
        if x.shape.rank is not None:
            axis = normalize_axis(axis, x.shape.rank)
        elif axis < 0:
            raise ValueError("A negative axis needs a tensor of known rank.")
        counts = cast(convert_to_tensor(repeats, dtype_hint=dtypes.int32), dtypes.int32)
        counts.shape.with_rank_at_most(1)
        length = size_along(x, axis)
        if counts.shape.num_elements() == 1:
            count, sizes = raw.Reshape(counts, []), shape_of(x)
            before, after = sizes[:axis], sizes[axis + 1 :]
            copies = raw.ExpandDims(x, axis + 1)
            copies = raw.BroadcastTo(copies, joined(before, [length, count], after))
            return raw.Reshape(copies, joined(before, [length * count], after))
        x.shape[axis : axis + 1].assert_is_compatible_with([counts.shape.num_elements()])
        counts = raw.BroadcastTo(counts, [length])
        # Position p of the result copies the first slice whose running count exceeds p.
        ends = raw.ExpandDims(raw.Cumsum(counts, 0), 0)
        places = raw.ExpandDims(raw.Range(0, raw.Sum(counts, 0), 1), 0)
        result = raw.GatherV2(x, raw.UpperBound(ends, places)[0], axis)
        if (known := static_value(convert_to_tensor(repeats))) is not None:
            if (known < 0).any():
                raise ValueError(f"repeats must not be negative, got {known}.")
            result.set_shape(with_size(x.shape, axis, int(known.sum())))
        return result


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Tensor:
    """Add a [before, after] border to each axis: CONSTANT, or a REFLECT or SYMMETRIC mirror."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return raw.MirrorPad(tensor, paddings, mode=mode, name=name)
    if mode != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, got {mode!r}.")
    if constant_values is None or (np.isscalar(constant_values) and constant_values == 0):
        return raw.Pad(tensor, paddings, name=name)
    return raw.PadV2(tensor, paddings, constant_values, name=name)


@accepts_ragged("joins.reverse")
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """Reverse the order along each of a list of axes."""
    return raw.ReverseV2(tensor, axis, name=name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of each sequence `i` of a batch."""
    return raw.ReverseSequence(
        input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis, name=name
    )


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Shift elements along axes. Those that fall off the end come back at the start."""
    return raw.Roll(input, shift, axis, name=name)
