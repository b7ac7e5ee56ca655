"""Activation functions, and adding a bias."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.errors import InvalidArgumentError
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import accepts_ragged, per_element
from headrace.nn._arguments import is_last_axis, move_axis_last

__all__ = [
    "bias_add", "crelu", "elu", "gelu", "leaky_relu", "log_softmax", "relu", "relu6", "selu",
    "sigmoid", "silu", "softmax", "softplus", "softsign", "swish", "tanh",
]  # fmt: skip


@per_element
def relu(features: Any, name: str | None = None) -> Tensor:
    """max(features, 0)."""
    return raw.Relu(features, name=name)


@per_element
def relu6(features: Any, name: str | None = None) -> Tensor:
    """The features, clipped to the range from 0 to 6."""
    return raw.Relu6(features, name=name)


@per_element
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """The features, with the negative ones multiplied by `alpha`."""
    features = convert_to_tensor(features)
    if features.dtype.is_integer:
        features = raw.Cast(features, DstT=dtypes.float32)
    if hasattr(alpha, "__tf_tensor__"):
        return raw.SelectV2(features > 0, features, features * alpha, name=name or "LeakyRelu")
    return raw.LeakyRelu(features, alpha=alpha, name=name)


@per_element
def elu(features: Any, name: str | None = None) -> Tensor:
    """The features, with exp(x) - 1 in place of a negative x."""
    return raw.Elu(features, name=name)


@per_element
def selu(features: Any, name: str | None = None) -> Tensor:
    """A scaled `elu` that keeps the mean at 0 and the variance at 1."""
    return raw.Selu(features, name=name)


@per_element
def softplus(features: Any, name: str | None = None) -> Tensor:
    """log(1 + exp(features))."""
    return raw.Softplus(features, name=name)


@per_element
def softsign(features: Any, name: str | None = None) -> Tensor:
    """features / (1 + |features|)."""
    return raw.Softsign(features, name=name)


@per_element
def sigmoid(x: Any, name: str | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
    return raw.Sigmoid(x, name=name)


@per_element
def tanh(x: Any, name: str | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return raw.Tanh(x, name=name)


@per_element
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """features * sigmoid(beta * features)."""
    x = convert_to_tensor(features)
    if isinstance(beta, (int, float)):
        return x * raw.Sigmoid(x if beta == 1 else x * beta)
    return x * raw.Sigmoid(x * raw.Cast(beta, DstT=x.dtype))


swish = silu


@per_element
def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """Each x times the normal distribution's mass below x, or an estimate of it by tanh."""
    with op_scope(name, "Gelu"):
        x = convert_to_tensor(features, name="features")
        if not x.dtype.is_floating:
            raise ValueError(f"gelu needs floating-point features, got {x.dtype.name}.")
        if approximate:
            return 0.5 * x * (1.0 + raw.Tanh(0.7978845608028654 * (x + 0.044715 * (x * x * x))))
        return 0.5 * x * raw.Erfc(x * -0.7071067811865476)  # 1 + erf cancels for negative x.


def crelu(features: Any, axis: Any = -1, name: str | None = None) -> Tensor:
    """The positive and the negative part of the features, side by side along `axis`."""
    with op_scope(name, "CRelu") as scope:
        x = convert_to_tensor(features, name="features")
        return raw.Relu(raw.ConcatV2([x, -x], axis, name=scope))


def _along(op: OpDef, logits: Any, axis: Any, name: str | None) -> Tensor:
    x = convert_to_tensor(logits)
    rank = x.shape.rank
    if isinstance(axis, int) and rank and not -rank <= axis < rank:
        raise InvalidArgumentError.of(f"axis {axis} is out of range for logits of rank {rank}.")
    if is_last_axis(x, axis):
        return op(x, name=name)
    moved, order = move_axis_last(x, axis)
    result = raw.Transpose(op(moved), raw.InvertPermutation(order), name=name)
    result.set_shape(x.shape)
    return result


@accepts_ragged("reductions.softmax")
def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """exp(logits), scaled to sum to 1 along `axis`, by default the last."""
    if axis is None:
        return raw.Softmax(logits, name=name)
    return _along(raw.Softmax, logits, axis, name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return _along(raw.LogSoftmax, logits, axis, name)


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Add one value per channel. Channels are last, or second if `data_format` starts with NC."""
    if data_format is None:
        return raw.BiasAdd(value, bias, name=name)
    first = data_format.startswith("NC")
    if not first and not (data_format.startswith("N") and data_format.endswith("C")):
        raise ValueError(f"data_format must look like 'N...C' or 'NC...', got {data_format!r}.")
    return raw.BiasAdd(value, bias, data_format="NCHW" if first else "NHWC", name=name)
