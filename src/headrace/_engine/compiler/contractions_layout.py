"""Rules that let a product or a convolution read and write in place what another op would copy."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.compiler.rewrite import Const, Pattern, Phase, Var
from headrace._engine.core.dtypes import float32
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.ops._rules import int_vector
from headrace._engine.ops.einsum import contract, spell_out

CONTRACTIONS = Phase()

_PRODUCTS = ("MatMul", "BatchMatMulV2", "Einsum")
_FLIPS = {"MatMul": ("transpose_a", "transpose_b"), "BatchMatMulV2": ("adj_x", "adj_y")}


@CONTRACTIONS.rule(Pattern(("BatchMatMul", "BatchMatMulV3"), Var("x"), Var("y")))
def use_one_batch_product(node: Operation, x: Tensor, y: Tensor) -> Tensor | None:
    """Then the other rules need to know only one version."""
    same_batch = x.shape.rank == y.shape.rank and x.shape[:-2] == y.shape[:-2]
    if node.type == "BatchMatMul" and not (same_batch and x.shape[:-2].is_fully_defined()):
        return None
    if any(tensor.dtype is not float32 for tensor in (x, y, node.outputs[0])):
        return None
    return raw.BatchMatMulV2(x, y, adj_x=node.attrs["adj_x"], adj_y=node.attrs["adj_y"])


def _order_of(tensor: SymbolicTensor) -> list[int] | None:
    """The permutation, if the tensor comes from a valid Transpose of float32."""
    node = tensor.op
    if node.type != "Transpose" or tensor.dtype is not float32:
        return None
    order, rank = static_value(node.inputs[1]), node.inputs[0].shape.rank
    if order is None or not rank or order.ndim != 1 or sorted(order) != list(range(rank)):
        return None
    return order.tolist()


def _labels(node: Operation) -> tuple[list[str], str] | None:
    """A valid product as an Einsum that broadcasts nothing: the labels of inputs and output."""
    shapes: list[Any] = [x.shape.sizes for x in node.inputs]
    if len(shapes) != 2 or None in shapes or node.outputs[0].dtype is not float32:
        return None
    if node.outputs[0].shape.rank is None:
        return None
    if node.type == "Einsum":
        terms, output, broadcast = spell_out(node.attrs["equation"], tuple(map(len, shapes)))
        return None if set(broadcast).intersection(*terms) else (list(terms), output)
    short, long = sorted((shape[:-2] for shape in shapes), key=len)
    if None in short or long[len(long) - len(short) :] != short or len(long) > 26:
        return None
    batch = string.ascii_uppercase[: len(long)]
    own = [
        batch[len(long) + 2 - len(shape) :] + (matrix[::-1] if node.attrs[flip] else matrix)
        for shape, matrix, flip in zip(shapes, ("ik", "kj"), _FLIPS[node.type], strict=True)
    ]
    return own, batch + "ij"


def _product(inputs: Sequence[Tensor], terms: Sequence[str], output: str) -> Tensor | None:
    """The Einsum, unless the adjacent elements of some tensor belong to different matrices."""
    batch = set(output).intersection(*terms)
    if any(labels[-1:] in batch for labels in (*terms, output)):
        return None
    return contract(inputs, terms, output)


@CONTRACTIONS.rule(Pattern(_PRODUCTS))
def read_transposed(node: Operation) -> Tensor | None:
    """A product reads its operands in any order, so they need not be copied."""
    for index, tensor in enumerate(node.inputs):
        if (order := _order_of(tensor)) is None:
            continue
        inputs = list(node.inputs)
        inputs[index] = tensor.op.inputs[0]
        swaps_matrices = [*range(len(order) - 2), len(order) - 1, len(order) - 2]
        if node.type in _FLIPS and order == swaps_matrices:
            flip = _FLIPS[node.type][index]
            attrs: dict[str, Any] = node.attrs | {flip: not node.attrs[flip]}
            return node.definition(*inputs, **attrs)
        if labels := _labels(node):
            terms, output = labels
            terms[index] = "".join(terms[index][axis] for axis in np.argsort(order))
            if (product := _product(inputs, terms, output)) is not None:
                return product
    return None


@CONTRACTIONS.rule(Pattern("Transpose", Pattern(_PRODUCTS, name="product", sole=True), Const("_")))
def write_transposed(node: Operation, product: Operation, _: np.ndarray) -> Tensor | None:
    """It writes its result in any order too."""
    order, labels = _order_of(node.outputs[0]), _labels(product)
    if order is None or labels is None:
        return None
    return _product(product.inputs, labels[0], "".join(labels[1][axis] for axis in order))


@CONTRACTIONS.rule(Pattern("Sum", Pattern(_PRODUCTS, name="product", sole=True), Const("axes")))
def sum_within_product(node: Operation, product: Operation, axes: np.ndarray) -> Tensor | None:
    """The gradient of a matrix that a batch shares is one long product, not a sum of many."""
    labels, shape = _labels(product), node.outputs[0].shape
    if labels is None or shape.rank is None or not axes.size:
        return None
    terms, output = labels
    summed = {output[axis] for axis in axes.flat}
    if summed != summed.intersection(*terms) or len(set(output)) < len(output):
        return None
    if node.attrs["keep_dims"] and not shape.is_fully_defined():
        return None
    result = _product(product.inputs, terms, "".join(x for x in output if x not in summed))
    if result is None or not node.attrs["keep_dims"]:
        return result
    return raw.Reshape(result, int_vector(shape.as_list()))


@CONTRACTIONS.rule(
    Pattern(
        ("Conv2D", "DepthwiseConv2dNative"),
        Pattern("Pad", Var("x"), Const("paddings")),
        Var("filters"),
    )
)
def pad_within_convolution(
    node: Operation, x: Tensor, paddings: np.ndarray, filters: Tensor
) -> Tensor | None:
    """Models pad by hand before a strided convolution, whose kernel can do that itself."""
    attrs = node.attrs
    if attrs["padding"] != "VALID" or attrs["explicit_paddings"] or attrs["data_format"] != "NHWC":
        return None
    if paddings.shape != (4, 2) or paddings[[0, 3]].any() or paddings.min() < 0:
        return None
    explicit = {"padding": "EXPLICIT", "explicit_paddings": paddings.ravel().tolist()}
    return node.definition(x, filters, **attrs | explicit)
