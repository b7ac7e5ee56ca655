"""Arithmetic on sparse tensors, and sums over picked rows."""

from __future__ import annotations

from typing import Any

from headrace._api import arrays
from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies, op_scope
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorValue, as_sparse
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import conjugate
from headrace.sparse._layout import parts, reorder, shaped

__all__ = [
    "add", "bincount", "map_values", "maximum", "minimum", "reduce_max", "reduce_sum",
    "sampled_addmm", "segment_mean", "segment_sqrt_n", "segment_sum", "softmax",
    "sparse_dense_matmul",
]  # fmt: skip

_SPARSE = SparseTensor, SparseTensorValue


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """The sum, which is dense if one operand is. Sums smaller than `threshold` are dropped."""
    if not isinstance(a, _SPARSE):
        a, b = b, a
    x = as_sparse(a)
    if not isinstance(b, _SPARSE):
        return raw.SparseTensorDenseAdd(*parts(x), b)
    y = as_sparse(b)
    known = x.shape.merge_with(y.shape)
    limit = convert_to_tensor(threshold, x.dtype.real_dtype)
    indices, values, sizes = raw.SparseAdd(*parts(x), *parts(y), limit)
    return shaped(indices, values, sizes, known)


def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The larger of each pair of elements, wherever either tensor stores one."""
    indices, values = raw.SparseSparseMaximum(*parts(sp_a), *parts(sp_b), name=name)
    return SparseTensor(indices, values, sp_a.dense_shape)


def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The smaller of each pair of elements, wherever either tensor stores one."""
    indices, values = raw.SparseSparseMinimum(*parts(sp_a), *parts(sp_b), name=name)
    return SparseTensor(indices, values, sp_a.dense_shape)


def map_values(op: Any, *args: Any, **kwargs: Any) -> SparseTensor:
    """Call `op` with the values of each sparse argument. They must all have the same indices."""
    sparse = [x for x in nest.flatten((args, kwargs)) if isinstance(x, SparseTensor)]
    if not sparse:
        raise ValueError("tf.sparse.map_values needs a SparseTensor among its arguments.")
    first, message = sparse[0], "All sparse arguments must have the same indices."
    same = [raw.All(raw.Equal(first.indices, x.indices), [0, 1]) for x in sparse[1:]]
    with control_dependencies([raw.Assert(flag, [message]) for flag in same]):
        args, kwargs = nest.map_structure(
            lambda x: x.values if isinstance(x, SparseTensor) else x, (args, kwargs)
        )
        return first.with_values(op(*args, **kwargs))


def _reduction(kind: str, doc: str) -> Any:
    def function(
        sp_input: Any,
        axis: Any = None,
        keepdims: Any = None,
        output_is_sparse: bool = False,
        name: str | None = None,
    ) -> Any:
        x = as_sparse(sp_input)
        axes = raw.Range(0, arrays.rank(x), 1) if axis is None else axis
        op = getattr(raw, f"SparseReduce{kind}{'Sparse' * output_is_sparse}")
        result = op(*parts(x), axes, keep_dims=bool(keepdims), name=name)
        return SparseTensor(*result) if output_is_sparse else result

    function.__name__ = function.__qualname__ = f"reduce_{kind.lower()}"
    function.__doc__ = doc
    return function


reduce_sum = _reduction("Sum", "The sum along some axes, or all.")
reduce_max = _reduction("Max", "The largest stored value along some axes, or 0 if there is none.")


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """A softmax along the last axis, over the stored values only."""
    return as_sparse(sp_input).with_values(raw.SparseSoftmax(*parts(sp_input), name=name))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of two matrices, of which one is sparse."""
    if isinstance(b, _SPARSE) and not isinstance(sp_a, _SPARSE):
        swapped = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
        return conjugate(raw.Transpose(swapped, [1, 0], name=name))
    a = as_sparse(sp_a)
    op = raw.SparseTensorDenseMatMul
    product = op(*parts(a), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b, name=name)
    product.set_shape([a.shape[int(adjoint_a)], None])
    return product


def sampled_addmm(
    indices: Any,
    values: Any,
    dense_shape: Any,
    mat1: Any,
    mat2: Any,
    beta: Any = 1.0,
    alpha: Any = 1.0,
    output_type: Any = dtypes.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """`beta * values + alpha * (mat1 @ mat2)` at the [row, column] pairs in `indices` only."""
    indices, sizes = convert_to_tensor(indices), convert_to_tensor(dense_shape)
    values, left, right = (arrays.cast(x, output_type) for x in (values, mat1, mat2))
    known = static_value(sizes)
    if known is not None:
        (left.shape[-2:-1] + right.shape[-1:]).assert_is_compatible_with(known[-2:].tolist())
    batch = len(indices.shape) - 2
    rows = arrays.gather(left, indices[..., 0], axis=-2, batch_dims=batch)
    right = raw.Transpose(right, [*range(len(right.shape) - 2), -1, -2])
    columns = arrays.gather(right, indices[..., 1], axis=-2, batch_dims=batch)
    return indices, alpha * raw.Sum(rows * columns, -1) + beta * values, sizes


def _segment(kind: str, function_name: str, doc: str) -> Any:
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        count = [] if num_segments is None else [num_segments]
        op = getattr(raw, f"SparseSegment{kind}{'WithNumSegments' * len(count)}")
        return op(data, indices, segment_ids, *count, sparse_gradient=sparse_gradient, name=name)

    function.__name__ = function.__qualname__ = function_name
    function.__doc__ = f"For each sorted segment id, {doc} of the rows of `data` at its `indices`."
    return function


segment_sum = _segment("Sum", "segment_sum", "the sum")
segment_mean = _segment("Mean", "segment_mean", "the mean")
segment_sqrt_n = _segment("SqrtN", "segment_sqrt_n", "the sum over the root of the count")


def _rows_and_values(x: Any, by_row: bool) -> tuple[Tensor | None, Tensor, Any]:
    """The row of each value if rows are counted apart, the flat values, and the number of rows."""
    if isinstance(x, SparseTensor):
        by_row = by_row and x.shape.rank != 1
        return x.indices[:, 0] if by_row else None, x.values, x.dense_shape[0] if by_row else None
    if hasattr(x, "value_rowids"):  # A ragged tensor.
        return x.value_rowids() if by_row else None, x.flat_values, x.nrows()
    x = convert_to_tensor(x)
    flat = raw.Reshape(x, [-1])
    if not by_row or x.shape.rank == 1:
        return None, flat, None
    count, width = raw.Unpack(arrays.shape(x, dtypes.int64), num=2)
    return raw.Range(0, count * width, 1) // raw.Maximum(width, 1), flat, count


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """How often each integer occurs, in all the values (axis 0) or in each row (axis -1)."""
    if axis not in (None, 0, -1):
        raise ValueError(f"axis must be 0 or -1, got {axis}.")
    if weights is not None and binary_output:
        raise ValueError("weights and binary_output cannot be used together.")
    with op_scope(name, "count"):
        rows, ids, row_count = _rows_and_values(values, axis == -1)
        added = raw.OnesLike(ids) if weights is None else _rows_and_values(weights, False)[1]
        ids = arrays.cast(ids, dtypes.int64)
        check = raw.Assert(raw.All(ids >= 0, 0), ["Input values must all be non-negative."])
        with control_dependencies([check]):
            keys = raw.Pack([ids] if rows is None else [rows, ids], axis=1)
        if maxlength is None:
            width = raw.Maximum(raw.Max(ids, 0), -1) + 1
            width = raw.Maximum(
                width, arrays.cast(0 if minlength is None else minlength, ids.dtype)
            )
        else:
            width = arrays.cast(maxlength, dtypes.int64)
            keys, added = (arrays.boolean_mask(x, ids < width) for x in (keys, added))
        indices, numbers = raw.UniqueV2(keys, [0])
        totals = raw.UnsortedSegmentSum(added, numbers, arrays.shape(indices)[0])
        sizes = [width] if rows is None else [row_count, width]
        return reorder(
            SparseTensor(indices, raw.OnesLike(totals) if binary_output else totals, sizes)
        )
