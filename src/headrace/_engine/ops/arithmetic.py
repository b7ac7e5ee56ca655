"""Elementwise arithmetic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core.dtypes import INEXACT, NUMBERS, SIGNED, string
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._rules import (
    Gradients,
    batch_elementwise,
    broadcast_gradients,
    broadcast_shape,
    conjugate,
)


def define_elementwise(
    op_type: str, signature: str, kernel: Callable[..., Any], **attrs: Any
) -> OpDef:
    """Define an op that broadcasts its inputs and works per element. Only its gradient is left."""
    op = define_op(op_type, signature, **attrs)
    op.shape(broadcast_shape)
    op.kernel(kernel)
    batch_elementwise(op)
    return op


UNARY, BINARY = "x: T -> y: T", "x: T, y: T -> z: T"

add_v1 = define_elementwise("Add", BINARY, np.add, T=NUMBERS | {string})
add = define_elementwise("AddV2", BINARY, np.add, T=NUMBERS)
sub = define_elementwise("Sub", BINARY, np.subtract, T=NUMBERS)
mul = define_elementwise("Mul", BINARY, np.multiply, T=NUMBERS)
real_div = define_elementwise("RealDiv", BINARY, np.true_divide, T=INEXACT)
neg = define_elementwise("Neg", UNARY, np.negative, T=INEXACT | SIGNED)
neg.gradient(lambda call, upstream: (-upstream,))


@add.gradient
@add_v1.gradient
def _add_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return broadcast_gradients(call, lambda: upstream, lambda: upstream)


@sub.gradient
def _sub_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return broadcast_gradients(call, lambda: upstream, lambda: -upstream)


@mul.gradient
def _mul_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = map(conjugate, call.inputs)
    return broadcast_gradients(call, lambda: upstream * y, lambda: x * upstream)


@real_div.gradient
def _real_div_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = map(conjugate, call.inputs)
    return broadcast_gradients(call, lambda: upstream / y, lambda: upstream * (-x / y / y))


add_n = define_op("AddN", "inputs: N * T -> sum: T")
add_n.raw_gradient(slices=True)(lambda call, upstream: [upstream] * len(call.inputs))
add_n.batching(lambda inputs: add_n([each.stacked for each in inputs]))


@add_n.shape
def _add_n_shape(inputs: list[Tensor]) -> TensorShape | Contents:
    return inputs[0].contents or functools.reduce(TensorShape.merge_with, [x.shape for x in inputs])


@add_n.kernel
def _add_n_kernel(inputs: list[np.ndarray]) -> np.ndarray:
    if any(x.shape != inputs[0].shape for x in inputs):
        raise ValueError("all inputs must have the same shape.")
    return functools.reduce(operator.add, inputs)
