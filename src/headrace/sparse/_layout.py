"""Making, rearranging and densifying sparse tensors."""

from __future__ import annotations

from typing import Any

from headrace._api import arrays
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies, op_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorValue, as_sparse
from headrace._engine.core.static import static_value, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import with_size, zero_of
from headrace._engine.ops._rules import normalize_axis
from headrace._engine.ops.shapes import filled_sizes

__all__ = [
    "concat", "cross", "cross_hashed", "expand_dims", "eye", "fill_empty_rows", "from_dense",
    "mask", "reorder", "reset_shape", "reshape", "retain", "slice", "split", "to_dense",
    "to_indicator", "transpose",
]  # fmt: skip


def parts(x: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The indices, values and dense shape of a SparseTensor or SparseTensorValue."""
    x = as_sparse(x)
    return x.indices, x.values, x.dense_shape


def shaped(indices: Any, values: Any, dense_shape: Any, known: Any) -> SparseTensor:
    """A SparseTensor, with what is known of its shape."""
    result = SparseTensor(indices, values, dense_shape)
    result.set_shape(known)
    return result


def _longs(values: Any) -> Tensor:
    return arrays.cast(convert_to_tensor(values, dtype_hint=dtypes.int64), dtypes.int64)


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero, or not the empty string."""
    with op_scope(name, "dense_to_sparse"):
        x = convert_to_tensor(tensor)
        indices = raw.Where(raw.NotEqual(x, zero_of(x.dtype)))
        return SparseTensor(indices, raw.GatherNd(x, indices), arrays.shape(x, dtypes.int64))


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: Any = None
) -> Tensor:
    """The dense tensor, with `default_value` or zero where no value is stored."""
    x = as_sparse(sp_input)
    default = zero_of(x.dtype) if default_value is None else default_value
    dense = raw.SparseToDense(
        x.indices, x.dense_shape, x.values, default, validate_indices=validate_indices, name=name
    )
    dense.set_shape(x.shape)
    return dense


def merged(ids: Any, values: Any, sizes: Any) -> SparseTensor:
    """A tensor with `values`, in which the values of `ids` replace the last coordinate."""
    first = as_sparse(ids[0])
    columns = [raw.ExpandDims(_longs(as_sparse(each).values), 1) for each in ids]
    indices = raw.ConcatV2([first.indices[:, :-1], *columns], 1)
    return SparseTensor(indices, values, raw.ConcatV2([first.dense_shape[:-1], _longs(sizes)], 0))


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """A dense boolean tensor whose last axis marks the ids that each row holds."""
    with op_scope(name, "SparseToIndicator") as scope:
        marks = merged([sp_input], arrays.ones_like(sp_input.values, dtypes.bool), [vocab_size])
        return to_dense(marks, validate_indices=False, name=scope)


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """A matrix with ones on its diagonal."""
    with op_scope(name, "eye"):
        sizes = [_longs(num_rows), _longs(num_rows if num_columns is None else num_columns)]
        diagonal = raw.Range(0, raw.Minimum(*sizes), 1)
        ones = arrays.ones_like(diagonal, dtype)
        return SparseTensor(raw.Pack([diagonal, diagonal], axis=1), ones, sizes)


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same tensor with its indices in row-major order, which most functions expect."""
    x = as_sparse(sp_input)
    indices, values = raw.SparseReorder(*parts(x), name=name)
    return shaped(indices, values, x.dense_shape, x.shape)


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """The same values in another dense shape. One size may be -1."""
    x, sizes = as_sparse(sp_input), _longs(shape)
    known = static_value(sizes)
    static = value_as_shape(sizes)
    if known is not None and x.shape.is_fully_defined():
        static = TensorShape(filled_sizes(tuple(x.shape), known.tolist()))
    indices, dense_shape = raw.SparseReshape(x.indices, x.dense_shape, sizes, name=name)
    return shaped(indices, x.values, dense_shape, static)


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Insert an axis of size 1, by default at the end."""
    x = as_sparse(sp_input)
    with op_scope(name, "expand_dims"):
        axis, rank = -1 if axis is None else axis, x.shape.rank
        known = TensorShape(None)
        if isinstance(axis, int) and rank is not None:
            axis = normalize_axis(axis, rank + 1)
            known = x.shape[:axis] + TensorShape([1]) + x.shape[axis:]
        else:
            axis = arrays.cast(axis, dtypes.int32) % (raw.Size(x.dense_shape) + 1)
        before = raw.Pad(x.indices[:, :axis], [[0, 0], [0, 1]])
        sizes = raw.ConcatV2([x.dense_shape[:axis], [1], x.dense_shape[axis:]], 0)
        return shaped(raw.ConcatV2([before, x.indices[:, axis:]], 1), x.values, sizes, known)


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Reorder the axes. By default, reverse them."""
    x = as_sparse(sp_input)
    with op_scope(name, "SparseTranspose"):
        order = raw.Range(arrays.rank(x) - 1, -1, -1) if perm is None else convert_to_tensor(perm)
        known = static_value(order)
        static = None if known is None else [x.shape[axis] for axis in known.tolist()]
        indices, sizes = raw.GatherV2(x.indices, order, 1), raw.GatherV2(x.dense_shape, order, 0)
        return reorder(shaped(indices, x.values, sizes, static))


def concat(
    axis: int, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Join along an axis. With `expand_nonconcat_dims`, other sizes grow to the largest."""
    if not isinstance(sp_inputs, (list, tuple)) or not sp_inputs:
        raise TypeError(f"sp_inputs must be a list of sparse tensors, got {sp_inputs!r}.")
    inputs = [as_sparse(each) for each in sp_inputs]
    if len(inputs) == 1:
        return inputs[0]
    indices, values, shapes = zip(*map(parts, inputs), strict=True)
    if expand_nonconcat_dims:
        largest, rank = raw.Max(raw.Pack(shapes), 0), arrays.rank(inputs[0])
        along = raw.Equal(raw.Range(0, rank, 1), axis % rank)
        shapes = tuple(raw.SelectV2(along, shape, largest) for shape in shapes)
    result = SparseTensor(*raw.SparseConcat(indices, values, shapes, concat_dim=axis, name=name))
    if all(each.shape.is_fully_defined() for each in inputs):
        sizes = list(zip(*[each.shape for each in inputs], strict=True))
        largest = TensorShape([max(column) for column in sizes])
        result.set_shape(with_size(largest, axis % len(sizes), sum(sizes[axis])))
    return result


def split(
    sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None
) -> list[SparseTensor]:
    """Cut an axis into parts. If it does not divide evenly, the first ones are one longer."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("tf.sparse.split needs sp_input, num_split and axis.")
    pieces = raw.SparseSplit(axis, *parts(sp_input), num_split=num_split, name=name)
    return list(map(SparseTensor, *pieces))


def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """The block that begins at `start`, cut off at the tensor's edge."""
    return SparseTensor(*raw.SparseSlice(*parts(sp_input), start, size, name=name))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """Keep only the stored values whose flag is true."""
    x = as_sparse(sp_input)
    indices, values = (arrays.boolean_mask(part, to_retain) for part in (x.indices, x.values))
    return shaped(indices, values, x.dense_shape, x.shape)


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same values in a larger dense shape, or by default in the smallest that holds them."""
    x = as_sparse(sp_input)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, raw.Maximum(raw.Max(x.indices, 0), -1) + 1)
    sizes = _longs(new_shape)
    sizes.shape.assert_is_compatible_with(x.dense_shape.shape)
    fits = raw.All(x.dense_shape <= sizes, 0)
    message = "new_shape must not be smaller than the dense shape along any axis."
    if static_value(fits) is None:
        with control_dependencies([raw.Assert(fits, [message, sizes, x.dense_shape])]):
            sizes = raw.Identity(sizes)
    elif not static_value(fits):
        raise ValueError(f"{message} They are {value_as_shape(sizes)} and {x.shape}.")
    return SparseTensor(x.indices, x.values, sizes)


def fill_empty_rows(sp_input: Any, default_value: Any, name: Any = None) -> tuple[Any, Tensor]:
    """Give each empty row `default_value` in its first column. Also returns which were empty."""
    x = as_sparse(sp_input)
    indices, values, was_empty, _ = raw.SparseFillEmptyRows(*parts(x), default_value, name=name)
    return shaped(indices, values, x.dense_shape, x.shape), was_empty


def mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """An IndexedSlices without the rows in `mask_indices`."""
    with op_scope(name, "sparse_mask"):
        indices, places = raw.ListDiff(a.indices, mask_indices)
        return IndexedSlices(raw.GatherV2(a.values, places, 0), indices, a.dense_shape)


def cross_columns(inputs: Any) -> list[list[Tensor]]:
    """Sparse and dense feature columns as the four list inputs of the ops that cross them."""
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"inputs must be a list, got {inputs!r}.")

    def feature(x: Any) -> Tensor:
        x = convert_to_tensor(x)
        return x if x.dtype is dtypes.string else _longs(x)

    kinds = SparseTensor, SparseTensorValue
    sparse = [as_sparse(x) for x in inputs if isinstance(x, kinds)]
    return [
        [x.indices for x in sparse],
        [feature(x.values) for x in sparse],
        [x.dense_shape for x in sparse],
        [feature(x) for x in inputs if not isinstance(x, kinds)],
    ]


def cross(inputs: Any, name: str | None = None, separator: Any = None) -> SparseTensor:
    """For each row, every combination of one value per input, joined as text."""
    separator = "_X_" if separator is None else separator
    return SparseTensor(*raw.SparseCrossV2(*cross_columns(inputs), separator, name=name))


def cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """For each row, a hash of every combination of one value per input, below `num_buckets`."""
    columns = cross_columns(inputs)
    has_numbers = any(x.dtype is dtypes.int64 for x in columns[1] + columns[3])
    parts = raw.SparseCross(
        *columns,
        hashed_output=True,
        num_buckets=num_buckets,
        hash_key=hash_key or 0xDECAFCAFFE,
        out_type=dtypes.int64,
        internal_type=dtypes.int64 if has_numbers else dtypes.string,
        name=name,
    )
    return SparseTensor(*parts)
