"""Activation functions, and the ops that compute their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, REALS, float32
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import attrs_for, check_shape
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import Gradients, batch_elementwise, same_shape, zeros_like

SELU_SCALE = 1.0507009873554804934193349852946
SELU_SCALE_ALPHA = 1.7580993408473768599402175208123


def _define_activation(
    op_type: str,
    function: Callable[..., Any],
    slope: Callable[..., Any],
    curvature: Callable[[Tensor, Tensor], Tensor] | None = None,
    *,
    at_output: bool = False,
    point: str = "features",
    **attrs: Any,
) -> None:
    """Define an activation and its Grad op.

    `slope` is its derivative on arrays, at the input or, if `at_output`, at the output.
    `curvature(point, weight)` is `weight` times the derivative of `slope`, where that is not 0.
    """
    op = define_op(op_type, "features: T -> activations: T", **attrs)
    grad = define_op(f"{op_type}Grad", f"gradients: T, {point}: T -> backprops: T", **attrs)
    op.shape(same_shape)
    op.kernel(function)
    batch_elementwise(op)
    grad.shape(lambda upstream, at: upstream.shape.merge_with(at.shape))
    grad.batching(lambda upstream, at, **given: grad(upstream.stacked, at.stacked, **given))

    @grad.kernel
    def grad_kernel(upstream: np.ndarray, at: np.ndarray, *, alpha: float | None = None) -> Any:
        check_shape("the gradient", upstream.shape, at.shape)
        return upstream * (slope(widened(at)) if alpha is None else slope(widened(at), alpha))

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        at = (call.outputs if at_output else call.inputs)[0]
        return (grad(upstream, at, **attrs_for(grad, call)),)

    @grad.gradient
    def second_gradient(call: OpCall, upstream: Tensor) -> Gradients:
        first, at = call.inputs
        by_point = None
        if call.needed[1]:
            by_point = zeros_like(at) if curvature is None else curvature(at, upstream * first)
        return grad(upstream, at, **attrs_for(grad, call)), by_point


def _where_negative(output: Tensor, weight: Tensor) -> Tensor:
    return raw.SelectV2(output < 0, weight, 0)


def _softplus_curvature(x: Tensor, weight: Tensor) -> Tensor:
    return raw.SigmoidGrad(raw.Sigmoid(x), weight)


def _softsign_curvature(x: Tensor, weight: Tensor) -> Tensor:
    scale = 1 + abs(x)
    return weight * raw.Sign(x) * -2 / (scale * scale * scale)


def _selu(x: np.ndarray) -> np.ndarray:
    x = widened(x)
    return np.where(x < 0, SELU_SCALE_ALPHA * np.expm1(x), SELU_SCALE * x)


_define_activation(
    "Relu", lambda x: np.maximum(x, x.dtype.type(0)), lambda y: y > 0, at_output=True, T=REALS
)
_define_activation(
    "Relu6",
    lambda x: np.clip(widened(x), 0, 6),
    lambda y: (y > 0) & (y < 6),
    at_output=True,
    T=REALS,
)
_define_activation(
    "LeakyRelu",
    lambda x, *, alpha: np.where(x > 0, x, x * x.dtype.type(alpha)),
    lambda x, alpha: np.where(x > 0, x.dtype.type(1), x.dtype.type(alpha)),
    alpha=0.2,
    T=Attr("type", float32, FLOATS),
)
_define_activation(
    "Elu",
    lambda x: np.where(x < 0, np.expm1(x), x),
    lambda y: np.where(y < 0, y + 1, 1),
    _where_negative,
    at_output=True,
    point="outputs",
    T=FLOATS,
)
_define_activation(
    "Selu",
    _selu,
    lambda y: np.where(y < 0, y + SELU_SCALE_ALPHA, SELU_SCALE),
    _where_negative,
    at_output=True,
    point="outputs",
    T=FLOATS,
)
_define_activation(
    "Softplus",
    lambda x: np.logaddexp(widened(x), 0),
    lambda x: 1 / (1 + np.exp(-x)),
    _softplus_curvature,
    T=FLOATS,
)
_define_activation(
    "Softsign",
    lambda x: x / (1 + np.abs(widened(x))),
    lambda x: 1 / np.square(1 + np.abs(x)),
    _softsign_curvature,
    T=FLOATS,
)
