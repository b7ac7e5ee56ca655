"""Fuses the scaling, bias, residual and activation that follow a product or a convolution into it.

A batch norm becomes a scale and a bias. They cost a kernel next to nothing, so the weights are
left as they are, and may as well be variables.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.compiler.contractions_layout import CONTRACTIONS
from headrace._engine.compiler.contractions_ops import (
    ACTIVATIONS,
    CONTRACTION_TYPES,
    PREFIX,
    STEPS,
    fused_op,
)
from headrace._engine.compiler.rewrite import Const, Pattern, Var, uses
from headrace._engine.core.dtypes import float32
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.ops._rules import int_vector

_PLAIN_TYPES = {prefix + name: name for name in CONTRACTION_TYPES for prefix in ("", PREFIX)}
_RESHAPES = ("Reshape", "Squeeze", "ExpandDims")


def fuse_contractions(function: Function) -> Function:
    """An equal function, up to rounding, with fewer passes over memory."""
    if not any(node.type in _PLAIN_TYPES or "BatchMatMul" in node.type for node in function.nodes):
        return function
    return CONTRACTIONS(function)


class _Chain:
    """A contraction that only one node reads, perhaps through a reshape, with its epilogue."""

    def __init__(self, node: Operation, reshape: Operation | None, channels: int | None) -> None:
        self.node, self.reshape, self.channels = node, reshape, channels
        steps = node.attrs.get("epilogue", ())
        self.operands: dict[str, Any] = dict(zip(steps, node.inputs[2:], strict=True))

    @staticmethod
    def ending_in(tensor: SymbolicTensor, readers: int = 1) -> _Chain | None:
        """The chain that computes a tensor, if it can take another step that has these readers."""
        inner, reshape = tensor, None
        if tensor.op.type in _RESHAPES and uses(tensor) == readers:
            inner, reshape, readers = tensor.op.inputs[0], tensor.op, 1
        node = inner.op
        if node.type not in _PLAIN_TYPES or inner.dtype is not float32 or uses(inner) != readers:
            return None
        attrs = node.attrs
        if attrs.get("activation") or attrs.get("N", 2) != 2 or attrs.get("data_format") == "NCHW":
            return None
        inside, outside = ((x.shape.sizes or [None])[-1] for x in (inner, tensor))
        return _Chain(node, reshape, inside if inside == outside else None)

    def takes_vector(self, step: str, regroups: bool = False) -> bool:
        """Whether a scale or a bias can follow. Most often, only in the epilogue's own order."""
        if self.channels is None or "residual" in self.operands:
            return False
        # After a convolution, a bias that is scaled and shifted again is a batch norm.
        if regroups or "Conv2" in self.node.type:
            return True
        return "bias" not in self.operands and step not in self.operands

    def vector(self, tensor: SymbolicTensor) -> Any:
        """The tensor as a vector, or its value, if it has one number per channel."""
        sizes, rank = tensor.shape.sizes, (self.reshape or self.node).outputs[0].shape.rank
        if (
            self.channels is None
            or not sizes
            or sizes[-1] != self.channels
            or len(sizes) > (rank or 1)
        ):
            return None
        if any(size != 1 for size in sizes[:-1]):
            return None
        if len(sizes) > 1:
            value = static_value(tensor)
            return raw.Reshape(tensor, [-1]) if value is None else value.ravel()
        return tensor

    def scale(self, vector: Any) -> None:
        if "bias" in self.operands:
            self.operands["bias"] = _vector_op("Mul", self.operands["bias"], vector)
        self._combine("scale", "Mul", vector)

    def shift(self, vector: Any) -> None:
        self._combine("bias", "AddV2", vector)

    def _combine(self, step: str, op_type: str, vector: Any) -> None:
        old = self.operands.get(step)
        self.operands[step] = vector if old is None else _vector_op(op_type, old, vector)

    def build(self, **attrs: Any) -> Tensor:
        """The fused node, in the shape that the chain ended in."""
        steps = [step for step in STEPS if step in self.operands]
        attrs = self.node.attrs | attrs | {"epilogue": steps, "Count": len(steps)}
        operands = [self.operands[step] for step in steps]
        result = fused_op(_PLAIN_TYPES[self.node.type])(*self.node.inputs[:2], operands, **attrs)
        result.op.origin = self.node.origin  # If shapes do not fit, that is the line to blame.
        if self.reshape is None:
            return result
        return self.reshape.definition(result, *self.reshape.inputs[1:], **self.reshape.attrs)


_NUMPY: dict[str, Any] = {
    "Mul": np.multiply,
    "AddV2": np.add,
    "Sub": np.subtract,
    "RealDiv": np.divide,
}
_NUMPY |= {"Sqrt": np.sqrt, "Neg": np.negative}


def _vector_op(op_type: str, *inputs: Any) -> Any:
    """Apply an op, at once if its inputs are known: no pass folds constants after this one."""
    values: Any = [static_value(x) if isinstance(x, Tensor) else x for x in inputs]
    if any(value is None for value in values):
        return getattr(raw, op_type)(*inputs)
    with np.errstate(all="ignore"):
        return _NUMPY[op_type](*values)


def _either_way(node: Operation) -> list[tuple[_Chain, SymbolicTensor]]:
    """Each input that ends a chain, with the other input. The later chain comes first."""
    if len(node.inputs) != 2:
        return []
    x, y = node.inputs
    pairs = [(x, y)] if node.type == "Sub" else [(x, y), (y, x)]
    pairs.sort(key=lambda pair: -pair[0].op.index)
    return [(chain, other) for own, other in pairs if (chain := _Chain.ending_in(own))]


@CONTRACTIONS.rule(Pattern(("BiasAdd", "BiasAddV1")))
def fuse_bias_add(node: Operation) -> Tensor | None:
    """Add the bias while the sums are in registers."""
    x, bias = node.inputs
    chain = _Chain.ending_in(x)
    if chain is None or node.attrs.get("data_format") == "NCHW" or (x.shape.rank or 0) < 2:
        return None
    if not chain.takes_vector("bias") or bias.shape.sizes != (chain.channels,):
        return None
    chain.shift(bias)
    return chain.build()


@CONTRACTIONS.rule(Pattern(("Add", "AddV2", "Sub", "Mul")))
def fuse_vector(node: Operation) -> Tensor | None:
    """The same, for a bias or a scale that is written with operators."""
    for chain, other in _either_way(node):
        if not chain.takes_vector("scale" if node.type == "Mul" else "bias"):
            continue
        vector = chain.vector(other)
        if vector is None:
            continue
        if node.type == "Mul":
            chain.scale(vector)
        else:
            chain.shift(_vector_op("Neg", vector) if node.type == "Sub" else vector)
        return chain.build()
    return None


@CONTRACTIONS.rule(Pattern(("Add", "AddV2", "AddN")))
def fuse_residual(node: Operation) -> Tensor | None:
    """Skip connections, and gradients that add up."""
    for chain, other in _either_way(node):
        sizes = other.shape.sizes
        if (
            "residual" in chain.operands
            or sizes is None
            or len({x.shape.sizes for x in node.inputs}) > 1
        ):
            continue
        if None in sizes and (chain.reshape or node.type == "AddN"):
            continue  # The fused op would broadcast, which these must not.
        if chain.reshape:
            shape = chain.node.outputs[0].shape
            if not shape.is_fully_defined():
                continue
            other = raw.Reshape(other, int_vector(shape.as_list()))
        chain.operands["residual"] = other
        return chain.build()
    return None


@CONTRACTIONS.rule(Pattern(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")))
def fuse_batch_norm(node: Operation) -> list[Any] | None:
    """Outside training, a batch norm is a scale and a bias."""
    x, scale, offset, mean, variance = node.inputs
    chain, attrs = _Chain.ending_in(x), node.attrs
    if chain is None or attrs["is_training"] or attrs["data_format"] != "NHWC" or x.shape.rank != 4:
        return None
    if not chain.takes_vector("scale", regroups=True) or any(map(uses, node.outputs[5:])):
        return None
    if any(vector.shape.sizes != (chain.channels,) for vector in node.inputs[1:]):
        return None
    spread = _vector_op("Sqrt", _vector_op("AddV2", variance, np.float32(attrs["epsilon"])))
    factor = _vector_op("RealDiv", scale, spread)
    chain.scale(factor)
    chain.shift(_vector_op("Sub", offset, _vector_op("Mul", mean, factor)))
    return [chain.build(), mean, variance, mean, variance, mean][: len(node.outputs)]


@CONTRACTIONS.rule(Pattern(ACTIVATIONS))
def fuse_activation(node: Operation) -> Tensor | None:
    """It ends the epilogue."""
    chain = _Chain.ending_in(node.inputs[0])
    if chain is None:
        return None
    return chain.build(activation=node.type, alpha=node.attrs.get("alpha", 0.0))


_X = Var("x")
_SLOPED = Pattern("Mul", _X, Var("slope"), sole=True, commutes=True)


def _with_slope(x: SymbolicTensor, readers: int, slope: SymbolicTensor, sign: int) -> Tensor | None:
    """End the chain of `x` by multiplying its negative values by `sign * slope`."""
    chain, value = _Chain.ending_in(x, readers), static_value(slope)
    if chain is None or slope is x:
        return None
    if value is not None and value.ndim == 0:
        return chain.build(activation="LeakyRelu", alpha=sign * float(value))
    if (vector := chain.vector(slope)) is None:
        return None
    chain.operands["slope"] = vector if sign > 0 else _vector_op("Neg", vector)
    return chain.build(activation="PRelu")


@CONTRACTIONS.rule(
    Pattern(("Select", "SelectV2"), Pattern("Greater", _X, Const("zero"), sole=True), _X, _SLOPED)
)
def fuse_selected_slope(
    node: Operation, x: SymbolicTensor, zero: np.ndarray, slope: SymbolicTensor
) -> Tensor | None:
    """TensorFlow has no op for a parametric ReLU, so models spell it out."""
    return _with_slope(x, 3, slope, 1) if zero.ndim == 0 and zero == 0 else None


_NEGATIVE_PART = Pattern("Relu", Pattern("Neg", _X, sole=True), sole=True)


@CONTRACTIONS.rule(
    Pattern(
        ("Add", "AddV2"),
        Pattern("Relu", _X, sole=True),
        Pattern("Mul", _NEGATIVE_PART, Var("slope"), sole=True, commutes=True),
        commutes=True,
    )
)
def fuse_added_slope(node: Operation, x: SymbolicTensor, slope: SymbolicTensor) -> Tensor | None:
    """This is how Keras spells it."""
    return _with_slope(x, 2, slope, -1)


@CONTRACTIONS.rule(Pattern("Maximum", _X, _SLOPED, commutes=True))
def fuse_maximum_slope(node: Operation, x: SymbolicTensor, slope: SymbolicTensor) -> Tensor | None:
    """And this is the leaky ReLU of older models."""
    value = static_value(slope)
    is_leaky = (
        value is not None and value.dtype == np.float32 and ((value > 0) & (value <= 1)).all()
    )
    return _with_slope(x, 2, slope, 1) if is_leaky else None
