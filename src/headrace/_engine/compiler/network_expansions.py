"""The ops of neural networks as primitives: activations, biases, softmax, batch normalization."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._engine.compiler.expansions import (
    NUMBERS,
    exp,
    expands,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    require,
    sigmoid,
    sqrt,
    squared_difference,
)
from headrace._engine.compiler.primitives import Value, compute, constant, counting, where
from headrace._engine.core import dtypes

_SELU_SCALE, _SELU_SCALE_ALPHA = 1.0507009873554805, 1.7580993408473768

expands("Relu", NUMBERS)(lambda x: maximum(x, 0))
expands("Relu6", NUMBERS)(lambda x: minimum(maximum(x, 0), 6))
expands("LeakyRelu")(lambda x, *, alpha: where(x > 0, x, x * alpha))
expands("Elu")(lambda x: where(x < 0, expm1(x), x))
expands("Selu")(lambda x: where(x < 0, _SELU_SCALE_ALPHA * expm1(x), _SELU_SCALE * x))
expands("Softplus")(lambda x: maximum(x, 0) + log1p(exp(-abs(x))))
expands("Softsign")(lambda x: x / (1 + abs(x)))


def _expand_gradient(op_type: str, rule: Callable[..., Value]) -> None:
    @expands(op_type)
    def checked(upstream: Value, at: Value) -> Value:
        require(upstream.shape == at.shape)
        return rule(upstream, at)


def _gate(upstream: Value, opening: Value) -> Value:
    return compute("gate", upstream, opening)  # upstream * (opening > 0)


_expand_gradient("ReluGrad", _gate)
_expand_gradient("Relu6Grad", lambda g, y: _gate(_gate(g, y), 6 - y))
_expand_gradient("EluGrad", lambda g, y: g * where(y < 0, y + 1, 1))
_expand_gradient("SeluGrad", lambda g, y: g * where(y < 0, y + _SELU_SCALE_ALPHA, _SELU_SCALE))
_expand_gradient("SoftplusGrad", lambda g, x: g * sigmoid(x))
_expand_gradient("SoftsignGrad", lambda g, x: g / squared_difference(abs(x), constant(-1, x.dtype)))


@expands("LeakyReluGrad")
def _leaky_relu_gradient(upstream: Value, x: Value, *, alpha: float) -> Value:
    require(upstream.shape == x.shape)
    return where(x > 0, upstream, upstream * alpha)


class _Channels:
    """The channel axis of an image, and vectors that lie along it."""

    def __init__(self, x: Value, data_format: str) -> None:
        rank = len(x.shape)
        require(rank >= 2)
        axis = 1 if data_format.startswith("NC") else rank - 1
        self.size = x.shape[axis]
        self.others = [other for other in range(rank) if other != axis]
        self.count = math.prod([x.shape[other] for other in self.others])
        self._trailing = [1] * (rank - 1 - axis)

    def spread(self, vector: Value) -> Value:
        require(vector.shape == (self.size,))
        return vector.reshape(self.size, *self._trailing)

    def sums(self, x: Value) -> Value:
        return x.reduce("sum", self.others, keep_dims=False)


@expands("BiasAdd", NUMBERS)
def _bias_add(x: Value, bias: Value, *, data_format: str) -> Value:
    return x + _Channels(x, data_format).spread(bias)


expands("BiasAddV1", NUMBERS)(lambda x, bias: _bias_add(x, bias, data_format="NHWC"))
expands("BiasAddGrad", NUMBERS)(lambda x, *, data_format: _Channels(x, data_format).sums(x))


def _shifted(logits: Value) -> Value:
    return logits - logits.reduce("greatest", [-1])


@expands("Softmax")
def _softmax(logits: Value) -> Value:
    weights = exp(_shifted(logits))
    return weights * (1 / weights.sum(-1))


@expands("LogSoftmax")
def _log_softmax(logits: Value) -> Value:
    shifted = _shifted(logits)
    return shifted - log(exp(shifted).sum(-1))


def _surprise_and_probabilities(logits: Value) -> tuple[Value, Value]:
    require(len(logits.shape) == 2)
    shifted = _shifted(logits)
    weights = exp(shifted)
    total = weights.sum(-1)
    return log(total) - shifted, weights * (1 / total)


@expands("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Value, labels: Value) -> tuple[Value, Value]:
    surprise, probabilities = _surprise_and_probabilities(logits)
    labels = labels.broadcast_to(logits.shape)
    return (labels * surprise).reduce("sum", [1], keep_dims=False), probabilities - labels


@expands("SparseSoftmaxCrossEntropyWithLogits", NUMBERS)
def _sparse_cross_entropy(logits: Value, labels: Value) -> tuple[Value, Value]:
    surprise, probabilities = _surprise_and_probabilities(logits)
    rows, classes = logits.shape
    require(labels.shape == (rows,) and classes < 2**31)
    labels = compute("checked_index", labels, classes).cast(dtypes.int32)
    is_label = labels.reshape(rows, 1).equals(counting(classes, dtypes.int32))
    loss = where(is_label, surprise, 0).reduce("sum", [1], keep_dims=False)
    return loss, probabilities - is_label.cast(logits.dtype)


def _batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    old_mean: Value,
    old_variance: Value,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
    **others: Any,
) -> list[Value]:
    require(len(x.shape) == len(data_format) and x.dtype is scale.dtype)
    channels, factor = _Channels(x, data_format), exponential_avg_factor
    spread, count = channels.spread, channels.count
    used = [scale] if is_training and factor == 1 else [scale, old_mean, old_variance]
    require(all(vector.shape == (channels.size,) for vector in used))
    mean, variance = running = old_mean, old_variance
    if is_training:
        mean = channels.sums(x) / count
        variance = channels.sums(squared_difference(x, spread(mean))) / count
        samples = constant(count, x.dtype)
        running = mean, variance * (samples / maximum(samples - 1, 1))
    if is_training and factor != 1:
        running = (
            (1 - factor) * old_mean + factor * running[0],
            (1 - factor) * old_variance + factor * running[1],
        )
    y = (x - spread(mean)) * spread(scale / sqrt(variance + epsilon)) + spread(offset)
    return [y, *running, mean, variance]


expands("FusedBatchNorm FusedBatchNormV2")(_batch_norm)
expands("FusedBatchNormV3")(
    lambda *inputs, **attrs: [*_batch_norm(*inputs, **attrs), constant(0, dtypes.float32)]
)


@expands("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_gradient(
    upstream: Value,
    x: Value,
    scale: Value,
    mean: Value,
    variance: Value,
    *unused: Value,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    require(len(x.shape) == len(data_format) and x.dtype is scale.dtype)
    require(upstream.shape == x.shape and scale.shape == mean.shape == variance.shape)
    channels = _Channels(x, data_format)
    spread, inverse = channels.spread, 1 / sqrt(variance + epsilon)
    by_offset = channels.sums(upstream)
    by_scale = channels.sums(upstream * (x - spread(mean))) * inverse
    if is_training:
        # Subtracting the mean again is cheaper than reading the difference back from memory.
        slope, level = by_scale * inverse / channels.count, by_offset / channels.count
        upstream = upstream - ((x - spread(mean)) * spread(slope) + spread(level))
    empty = constant([], x.dtype)
    return [upstream * spread(scale * inverse), by_scale, by_offset, empty, empty]
