"""Simplifications that change no result, not even the sign of a zero or a NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.compiler.rewrite import Const, Pattern, Phase, Var
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import int_vector

SIMPLIFY = Phase()

_X = Var("x")


def _keeps_shape(node: Operation, x: Tensor) -> bool:
    return x.shape.is_fully_defined() and x.shape.sizes == node.outputs[0].shape.sizes


def _is_neutral(node: Operation, x: Tensor, operand: np.ndarray, neutral: int) -> bool:
    """Whether an operand is `neutral` throughout, and does not broadcast `x` to a larger shape."""
    if x.dtype.is_complex or operand.dtype.kind == "O" or not operand.size:
        return False
    if operand.flat[0] != neutral or not (operand.ndim == 0 or _keeps_shape(node, x)):
        return False
    return bool((operand == neutral).all())


@SIMPLIFY.rule(Pattern("Mul", _X, Const("operand"), commutes=True))
@SIMPLIFY.rule(Pattern(("RealDiv", "Pow"), _X, Const("operand")))
def drop_one(node: Operation, x: Tensor, operand: np.ndarray) -> Tensor | None:
    """Gradients start from ones, and models scale by them."""
    return x if _is_neutral(node, x, operand, 1) else None


@SIMPLIFY.rule(Pattern(("Add", "AddV2"), _X, Const("operand"), commutes=True))
@SIMPLIFY.rule(Pattern("Sub", _X, Const("operand")))
def drop_integer_zero(node: Operation, x: Tensor, operand: np.ndarray) -> Tensor | None:
    """Only for integers: adding 0.0 changes -0.0."""
    return x if x.dtype.is_integer and _is_neutral(node, x, operand, 0) else None


@SIMPLIFY.rule(Pattern("Neg", Pattern("Neg", _X)))
@SIMPLIFY.rule(Pattern("LogicalNot", Pattern("LogicalNot", _X)))
def drop_double_negation(node: Operation, x: Tensor) -> Tensor:
    """The two cancel."""
    return x


@SIMPLIFY.rule(Pattern("AddN", _X))
def drop_sum_of_one(node: Operation, x: Tensor) -> Tensor:
    """There is nothing to add."""
    return x


@SIMPLIFY.rule(Pattern("Cast", _X))
def drop_idle_cast(node: Operation, x: Tensor) -> Tensor | None:
    """Libraries cast whatever they are given."""
    return x if x.dtype is node.outputs[0].dtype else None


@SIMPLIFY.rule(Pattern(("Reshape", "BroadcastTo", "Tile", "Pad", "PadV2", "Slice", "Squeeze")))
@SIMPLIFY.rule(Pattern(("Sum", "Prod", "Mean", "All", "Any")))
def drop_idle_reshaping(node: Operation) -> Tensor | None:
    """If these keep the shape, they keep the values."""
    x, *rest = node.inputs
    return x if _keeps_shape(node, x) and all(t.known is not None for t in rest) else None


@SIMPLIFY.rule(Pattern("Reshape", Pattern(("Reshape", "ExpandDims", "Squeeze"), name="inner"), _X))
def skip_inner_reshape(node: Operation, inner: Operation, x: Tensor) -> Tensor | None:
    """Only the last shape matters, once it is sure that the first one fits."""
    sizes = {t.shape.num_elements() for t in (inner.inputs[0], inner.outputs[0])}
    return None if len(sizes) > 1 or sizes & {None, 0} else raw.Reshape(inner.inputs[0], x)


@SIMPLIFY.rule(Pattern("EnsureShape", _X))
def drop_proven_shape_check(node: Operation, x: Tensor) -> Tensor | None:
    """A full shape that fits needs no check."""
    fits = x.shape.is_fully_defined() and x.shape.is_compatible_with(node.attrs["shape"])
    return x if fits else None


@SIMPLIFY.rule(Pattern(("ZerosLike", "OnesLike"), _X))
def fill_known_shape(node: Operation, x: Tensor) -> Tensor | None:
    """Then `x` need not be computed."""
    if not x.dtype.is_numeric or not x.shape.is_fully_defined():
        return None
    return raw.Fill(int_vector(x.shape.as_list()), np.array(node.type == "OnesLike", x.dtype.numpy))


def _is_permutation(order: np.ndarray, x: Any) -> bool:
    return x.shape.rank is not None and sorted(order.flat) == list(range(x.shape.rank))


@SIMPLIFY.rule(Pattern("Transpose", _X, Const("order")))
def drop_idle_transpose(node: Operation, x: Tensor, order: np.ndarray) -> Tensor | None:
    """The axes stay where they are."""
    return x if _is_permutation(order, x) and order.tolist() == sorted(order.flat) else None


@SIMPLIFY.rule(Pattern("Transpose", Pattern("Transpose", _X, Const("first")), Const("second")))
def merge_transposes(
    node: Operation, x: Tensor, first: np.ndarray, second: np.ndarray
) -> Tensor | None:
    """One copy does the work of two. Converted models wrap each layer in a pair."""
    if not _is_permutation(first, x) or not _is_permutation(second, x):
        return None
    return raw.Transpose(x, int_vector(first[second].tolist()))
