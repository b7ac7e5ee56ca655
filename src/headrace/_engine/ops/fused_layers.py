"""Ops that TensorFlow's optimizer leaves in some model files: a layer with what follows it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import define_op
from headrace._engine.ops._windows import from_channels_last, to_channels_last
from headrace._engine.ops.convolution import ATTRS_2D, CONV_2D

_FUSED: dict[str, Any] = {
    "T": FLOATS,
    "fused_ops": Attr("list(string)", ()),
    "epsilon": 0.0001,
    "leakyrelu_alpha": 0.2,
}
_PLAIN_STEPS = ("Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")


def _run(op_type: str, *inputs: np.ndarray, **attrs: Any) -> np.ndarray:
    op = getattr(raw, op_type)
    return op.kernel_rule.bind(op.signature.defaults | attrs)(*inputs)


def _finish(x: np.ndarray, args: Sequence[np.ndarray], attrs: dict[str, Any]) -> np.ndarray:
    """Apply the fused steps, which take their operands from `args` in turn."""
    operands, data_format = list(args), attrs.get("data_format", "NHWC")
    for step in attrs["fused_ops"]:
        if step == "BiasAdd":
            x = _run(step, x, operands.pop(0), data_format=data_format)
        elif step in ("Add", "AddV2"):
            x = x + operands.pop(0)
        elif step == "FusedBatchNorm":
            scale, offset, mean, variance, *operands = operands
            factor = scale / np.sqrt(variance + attrs["epsilon"])
            x = from_channels_last(
                (to_channels_last(x, data_format) - mean) * factor + offset, data_format
            )
        elif step == "GeluApproximate":
            x = 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))
        elif step == "GeluExact":
            x = 0.5 * x * _run("Erfc", x * -0.7071067811865476)
        elif step in _PLAIN_STEPS:
            x = _run(step, x, alpha=attrs["leakyrelu_alpha"])
        else:
            raise NotImplementedError(f"the fused step {step!r} is not supported.")
    return x


fused_matmul = define_op(
    "_FusedMatMul",
    "a: T, b: T, args: num_args * T -> product: T",
    transpose_a=False,
    transpose_b=False,
    **_FUSED,
)
fused_matmul.shape(lambda a, b, args, **attrs: raw.MatMul.shape_rule.bind(attrs)(a, b))


@fused_matmul.kernel
def _fused_matmul_kernel(a: np.ndarray, b: np.ndarray, args: Any, **attrs: Any) -> np.ndarray:
    return _finish(_run("MatMul", a, b, **attrs), args, attrs)


fused_conv2d = define_op(
    "_FusedConv2D",
    "input: T, filter: T, args: *TArgs, host_args: num_host_args * float32 -> output: T",
    num_args=int,
    num_host_args=0,
    filter_format=Attr("string", "HWIO", ("HWIO",)),
    use_cudnn_on_gpu=True,
    **ATTRS_2D,
    **_FUSED,
)
fused_conv2d.shape(lambda x, filters, *rest, **attrs: CONV_2D.output_shape(x, filters, attrs))
fused_conv2d.kernel(
    lambda x, w, args, _, **attrs: _finish(CONV_2D.forward(x, w, attrs), args, attrs)
)
