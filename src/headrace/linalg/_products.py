"""Products of matrices and tensors."""

from __future__ import annotations

import functools
import math
import numbers
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import einsum as _einsum
from headrace._engine.ops._numeric import size_along, transposed
from headrace._engine.ops._rules import conjugate as _conjugate, normalize_axis
from headrace._engine.ragged.overloads import accepts_ragged
from headrace.math._arithmetic import as_pair

__all__ = ["adjoint", "cross", "einsum", "matmul", "matrix_transpose", "matvec", "tensordot"]


_GUESSED_SIZE = 32  # For an unknown size, when choosing the order of contractions.


@accepts_ragged("products.matmul")
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of two matrices, or of two batches of them that broadcast.

    The `is_sparse` and `grad` arguments are hints that change nothing here.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("Only one of `transpose` and `adjoint` can be True for each operand.")
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = as_pair(a, b)
    flip_a, flip_b = transpose_a or adjoint_a, transpose_b or adjoint_b
    ranks = a.shape.rank, b.shape.rank
    converts = output_type is not None and not (a.dtype == output_type and b.dtype == output_type)
    if not converts and None not in ranks and max(ranks) <= 2:
        if not (flip_a or flip_b):
            return raw.MatMul(a, b, name=name)
        a, b = _conjugate(a) if adjoint_a else a, _conjugate(b) if adjoint_b else b
        return raw.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)
    a, b = _conjugate(a) if transpose_a else a, _conjugate(b) if transpose_b else b
    name = name or "MatMul"
    if converts:
        return raw.BatchMatMulV3(a, b, Tout=output_type, adj_x=flip_a, adj_y=flip_b, name=name)
    return raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=name)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices and vectors."""
    with op_scope(name, "MatVec"):
        a, b = as_pair(a, b)
        product = matmul(a, raw.ExpandDims(b, -1), transpose_a, adjoint_a=adjoint_a)
        return raw.Squeeze(product, squeeze_dims=[-1])


def matrix_transpose(a: Any, name: str = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Swap the last two axes."""
    with op_scope(name, "matrix_transpose"):
        a = convert_to_tensor(a, name="a")
        if a.shape.rank in (0, 1):
            raise ValueError(f"`a` must hold matrices, so have rank 2 or more. Got {a.shape}.")
        return transposed(_conjugate(a) if conjugate else a, "transpose")


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross products of vectors along a last axis of size 3."""
    return raw.Cross(a, b, name=name)


def _paired_axes(axes: Any) -> list[Any]:
    """The axes of each operand of `tensordot`: lists, or int32 vectors if they are not known."""
    if isinstance(axes, Tensor) and (known := static_value(axes)) is not None:
        axes = known.tolist()
    if isinstance(axes, numbers.Integral):
        if int(axes) < 0:
            raise ValueError(f"`axes` must be at least 0, got {axes}.")
        return [list(range(-int(axes), 0)), list(range(int(axes)))]
    if isinstance(axes, Tensor):
        return [raw.Reshape(axes[0], [-1]), raw.Reshape(axes[1], [-1])]
    pair = [np.ravel(each).astype(int).tolist() for each in axes]
    if len(pair) != 2 or len(pair[0]) != len(pair[1]):
        raise ValueError(f"`axes` must be a number or two lists of one length, got {axes}.")
    return pair


def _as_matrix(x: Tensor, axes: Any, free_first: bool) -> tuple[Tensor, Any]:
    """`x` with `axes` joined in one axis and the others in another, and the others' sizes."""
    rank, step = x.shape.rank, 1 if free_first else -1
    if rank is None or isinstance(axes, Tensor):
        count = raw.Rank(x)
        summed = convert_to_tensor(axes, dtypes.int32) % count
        groups = [raw.ListDiff(raw.Range(0, count, 1), summed)[0], summed]
        sizes = [raw.GatherV2(raw.Shape(x), group, 0) for group in groups]
        x = raw.Transpose(x, raw.ConcatV2(groups[::step], 0))
        return raw.Reshape(x, [raw.Prod(each, 0) for each in sizes[::step]]), sizes[0]
    listed = [normalize_axis(axis, rank) for axis in axes]
    groups = [[axis for axis in range(rank) if axis not in listed], listed]
    sizes = [[size_along(x, axis) for axis in group] for group in groups]
    order = [axis for group in groups[::step] for axis in group]
    if order != list(range(rank)):
        x = raw.Transpose(x, order)
    if rank != 2 or len(listed) != 1:
        x = raw.Reshape(x, [math.prod(each) for each in sizes[::step]])
    return x, sizes[0]


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sum products over pairs of axes: two lists, or the last `axes` of `a` and first of `b`."""
    with op_scope(name, "Tensordot") as name:
        a, b = as_pair(a, b)
        a_axes, b_axes = _paired_axes(axes)
        (left, rows), (right, columns) = _as_matrix(a, a_axes, True), _as_matrix(b, b_axes, False)
        if isinstance(rows, list) and isinstance(columns, list):
            shape = rows + columns
        else:
            shape = raw.ConcatV2([rows, columns], 0)
        return raw.Reshape(raw.MatMul(left, right), shape, name=name)


@functools.lru_cache(maxsize=256)
def _contraction_order(equation: str, shapes: Any, optimize: Any) -> list[tuple[int, ...]]:
    if None in shapes:
        return [(0, 1)] * (len(shapes) - 1)
    import opt_einsum

    sizes = _einsum.label_sizes(equation, shapes)
    terms, output, _ = _einsum.spell_out(equation, tuple(map(len, shapes)))
    guessed = [[sizes[label] or _GUESSED_SIZE for label in term] for term in terms]
    spelled = f"{','.join(terms)}->{''.join(dict.fromkeys(output))}"
    return opt_einsum.contract_path(spelled, *guessed, shapes=True, optimize=optimize)[0]


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """A sum of products that an equation describes, such as `'bij,bjk->bik'`.

    `optimize` chooses how opt_einsum orders the contractions of more than two inputs.
    """
    name, optimize = kwargs.pop("name", None), kwargs.pop("optimize", "greedy")
    if kwargs:
        raise TypeError(f"einsum takes only `name` and `optimize`, got {sorted(kwargs)}.")
    with op_scope(name, "einsum"):
        terms, output = _einsum.parse(equation, len(inputs))
        if len(inputs) <= 2:
            return _einsum.contract(inputs, terms, output)
        tensors = raw.Einsum.convert_inputs([inputs], {})
        order = _contraction_order(equation, tuple(x.shape.sizes for x in tensors), optimize)
        pending = list(zip(tensors, terms, strict=True))
        for step in order:
            group = [pending.pop(index) for index in sorted(step, reverse=True)][::-1]
            while len(group) > 1:
                (x, left), (y, right), *group = group
                later = "".join(term for _, term in pending + group) + output + _einsum.ELLIPSIS
                kept = "".join(label for label in dict.fromkeys(left + right) if label in later)
                kept = kept if pending or group else output
                group.insert(0, (_einsum.contract([x, y], [left, right], kept), kept))
            pending += group
        return pending[0][0]
