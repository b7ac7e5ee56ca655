"""Products and convolutions that end in an epilogue, which kernels apply before they store.

`_ContractionConv2D(a, b, operands)` is `activation(Conv2D(a, b) * scale + bias + residual)`, and
likewise for the other ops. `epilogue` names the operands that are present, in that order. The
activation "PRelu" is a LeakyRelu with a `slope` for each channel.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape, broadcast_shapes
from headrace._engine.core.tensor import Tensor

PREFIX = "_Contraction"
CONTRACTION_TYPES = ("MatMul", "BatchMatMulV2", "Einsum", "Conv2D", "DepthwiseConv2dNative")
STEPS = ("scale", "bias", "residual", "slope")
ACTIVATIONS = ("Relu", "Relu6", "LeakyRelu")


@functools.cache
def fused_op(op_type: str) -> OpDef:
    """The fused form of one of `CONTRACTION_TYPES`, which is defined on first use."""
    plain = getattr(raw, op_type)
    fused = define_op(
        PREFIX + op_type,
        "a: T, b: T, operands: Count * T -> output: T",
        epilogue=Attr("list(string)", (), STEPS),
        activation=Attr("string", "", ("", "PRelu", *ACTIVATIONS)),
        alpha=0.0,
        **plain.signature.attrs,
    )

    @fused.shape
    def shape(a: Tensor, b: Tensor, operands: list[Tensor], **attrs: Any) -> TensorShape:
        inputs = plain.signature.group_inputs([a, b], attrs)
        result = TensorShape(plain.shape_rule.bind(attrs)(*inputs))
        if "residual" in attrs["epilogue"]:
            return broadcast_shapes(result, operands[attrs["epilogue"].index("residual")].shape)
        return result

    @fused.kernel
    def kernel(a: np.ndarray, b: np.ndarray, operands: list[np.ndarray], **attrs: Any) -> Any:
        (result,) = plain.bind_kernel(attrs)(a, b)
        for step, operand in zip(attrs["epilogue"], operands, strict=True):
            if step == "slope":
                result = np.where(result > 0, result, result * operand)
            else:
                result = result * operand if step == "scale" else result + operand
        if attrs["activation"] in ACTIVATIONS:
            (result,) = getattr(raw, attrs["activation"]).bind_kernel(attrs)(result)
        return result

    return fused.no_gradient()
