"""Softmax, cross entropies, and batch and local response normalization."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import widened
from headrace._engine.ops._windows import from_channels_last, to_channels_last


def _shifted(logits: Value) -> Value:
    logits = widened(logits)
    return logits - jnp.max(logits, -1, keepdims=True, initial=-np.inf)


@lowers("Softmax")
def _softmax(logits: Value) -> Value:
    weights = jnp.exp(_shifted(logits))
    return weights / weights.sum(-1, keepdims=True)


@lowers("LogSoftmax")
def _log_softmax(logits: Value) -> Value:
    shifted = _shifted(logits)
    return shifted - jnp.log(jnp.exp(shifted).sum(-1, keepdims=True))


@lowers("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Value, labels: Value) -> tuple[Value, Value]:
    logits, labels = jnp.broadcast_arrays(logits, widened(labels))
    logs = _log_softmax(logits)
    return (labels * -logs).sum(-1), jnp.exp(logs) - labels


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Value, labels: Value) -> tuple[Value, Value]:
    logs, classes = _log_softmax(logits), logits.shape[1]
    chosen = labels[:, None] == jnp.arange(classes, dtype=labels.dtype)
    valid = (labels >= 0) & (labels < classes)
    loss = jnp.where(valid, 0 - jnp.where(chosen, logs, 0).sum(-1), np.nan)
    return loss, jnp.where(valid[:, None], jnp.exp(logs) - chosen, np.nan)


def _channel_sums(x: Value) -> Value:
    return jnp.sum(x, tuple(range(x.ndim - 1)))


@lowers("FusedBatchNorm", "FusedBatchNormV2")
def _batch_norm(x: Value, *vectors: Value, **attrs: Any) -> list[Value]:
    scale, offset, *running = map(widened, vectors)
    x, factor = to_channels_last(widened(x), attrs["data_format"]), attrs["exponential_avg_factor"]
    mean, variance = new = running
    if attrs["is_training"]:
        count = math.prod(x.shape[:-1])
        mean = _channel_sums(x) / count
        variance = _channel_sums(jnp.square(x - mean)) / count
        new = [mean, variance * (count / max(count - 1, 1))]
        if factor != 1:
            new = [(1 - factor) * old + factor * now for old, now in zip(running, new, strict=True)]
    y = (x - mean) * (scale * lax.rsqrt(variance + attrs["epsilon"])) + offset
    return [from_channels_last(y, attrs["data_format"]), *new, mean, variance]


lowers("FusedBatchNormV3")(lambda *inputs, **attrs: [*_batch_norm(*inputs, **attrs), np.zeros(())])


@lowers("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _batch_norm_grad(
    *inputs: Value, epsilon: float, data_format: str, is_training: bool
) -> list[Value]:
    dy, x, scale, mean, variance = map(widened, inputs[:5])
    dy, x = to_channels_last(dy, data_format), to_channels_last(x, data_format)
    inverse = lax.rsqrt(variance + epsilon)
    normalized = (x - mean) * inverse
    by_scale, by_offset = _channel_sums(dy * normalized), _channel_sums(dy)
    if is_training:
        dy = dy - (by_offset + normalized * by_scale) / math.prod(x.shape[:-1])
    by_x = from_channels_last(dy * (scale * inverse), data_format)
    return [by_x, by_scale, by_offset, np.zeros(0), np.zeros(0)]


@lowers("BatchNormWithGlobalNormalization")
def _global_norm(*inputs: Value, variance_epsilon: float, scale_after_normalization: bool) -> Value:
    x, mean, variance, offset, scale = map(widened, inputs)
    factor = (scale if scale_after_normalization else 1) * lax.rsqrt(variance + variance_epsilon)
    return (x - mean) * factor + offset


def _neighbour_sums(x: Value, radius: int) -> Value:
    return lax.reduce_window(
        x, x.dtype.type(0), lax.add, (1, 1, 1, 2 * radius + 1), (1,) * 4, "SAME"
    )


@lowers("LRN")
def _lrn(x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Value:
    x = widened(x)
    return x * (bias + alpha * _neighbour_sums(x * x, depth_radius)) ** -beta


@lowers("LRNGrad")
def _lrn_grad(*inputs: Value, depth_radius: int, bias: float, alpha: float, beta: float) -> Value:
    dy, x, y = map(widened, inputs)
    norm = bias + alpha * _neighbour_sums(x * x, depth_radius)
    return dy * norm**-beta - 2 * alpha * beta * x * _neighbour_sums(dy * y / norm, depth_radius)
