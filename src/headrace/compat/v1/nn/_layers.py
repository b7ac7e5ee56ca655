"""TensorFlow 1's activations, dropout, normalization and embeddings."""

from __future__ import annotations

from typing import Any

from headrace import nn
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.nn._arguments import either
from headrace.nn._embeddings import lookup, safe_sparse_lookup, sparse_lookup

__all__ = [
    "batch_norm_with_global_normalization", "crelu", "dropout", "embedding_lookup",
    "embedding_lookup_sparse", "fused_batch_norm", "log_softmax", "moments", "relu_layer",
    "safe_embedding_lookup_sparse", "softmax", "sufficient_statistics", "weighted_moments",
    "xw_plus_b",
]  # fmt: skip


def softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`tf.nn.softmax`, with TensorFlow 1's arguments."""
    return nn.softmax(logits, either("axis", axis, "dim", dim), name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`tf.nn.log_softmax`, with TensorFlow 1's arguments."""
    return nn.log_softmax(logits, either("axis", axis, "dim", dim), name)


def crelu(features: Any, name: str | None = None, axis: Any = -1) -> Tensor:
    """`tf.nn.crelu`, with TensorFlow 1's arguments."""
    return nn.crelu(features, axis, name)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """x @ weights + biases."""
    with op_scope(name, "xw_plus_b") as scope:
        return raw.BiasAdd(raw.MatMul(x, weights), biases, name=scope)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """relu(x @ weights + biases)."""
    with op_scope(name, "relu_layer") as scope:
        return raw.Relu(raw.BiasAdd(raw.MatMul(x, weights), biases), name=scope)


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: Any = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """`tf.nn.dropout`, given the chance of keeping an element or the `rate` of dropping it."""
    if keep_prob is None and rate is None:
        raise ValueError("Pass `keep_prob` or `rate`.")
    rate = either("rate", rate, "keep_prob", None if keep_prob is None else 1.0 - keep_prob)
    return nn.dropout(x, rate, noise_shape, seed, name)


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: Any = None,
    keepdims: Any = None,
) -> Any:
    """`tf.nn.moments`, with TensorFlow 1's arguments."""
    keepdims = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
    return nn.moments(x, axes, shift, keepdims, name)


def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: Any = None,
    keepdims: Any = None,
) -> Any:
    """`tf.nn.weighted_moments`, with TensorFlow 1's arguments."""
    keepdims = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
    return nn.weighted_moments(x, axes, frequency_weights, keepdims, name)


def sufficient_statistics(
    x: Any,
    axes: Any,
    shift: Any = None,
    keep_dims: Any = None,
    name: str | None = None,
    keepdims: Any = None,
) -> Any:
    """`tf.nn.sufficient_statistics`, with TensorFlow 1's arguments."""
    keepdims = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
    return nn.sufficient_statistics(x, axes, shift, keepdims, name)


def batch_norm_with_global_normalization(
    t: Any = None,
    m: Any = None,
    v: Any = None,
    beta: Any = None,
    gamma: Any = None,
    variance_epsilon: Any = None,
    scale_after_normalization: Any = None,
    name: str | None = None,
    input: Any = None,
    mean: Any = None,
    variance: Any = None,
) -> Tensor:
    """`tf.nn.batch_norm_with_global_normalization`, with TensorFlow 1's arguments."""
    x, mean = either("input", input, "t", t), either("mean", mean, "m", m)
    variance = either("variance", variance, "v", v)
    scale = gamma if scale_after_normalization else None
    return nn.batch_normalization(x, mean, variance, beta, scale, variance_epsilon, name)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: Any = 0.001,
    data_format: Any = "NHWC",
    is_training: Any = True,
    name: str | None = None,
    exponential_avg_factor: Any = 1.0,
) -> Any:
    """The normalized images, and a mean and a variance: in training, the updated ones."""
    if (not is_training or exponential_avg_factor != 1) and (mean is None or variance is None):
        raise ValueError("Inference and running averages need `mean` and `variance`.")
    moments: list[Any] = [[] if given is None else given for given in (mean, variance)]
    attrs = {"epsilon": epsilon, "exponential_avg_factor": exponential_avg_factor}
    attrs.update(data_format=data_format, is_training=is_training, name=name)
    return tuple(raw.FusedBatchNormV3(x, scale, offset, *moments, **attrs)[:3])


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: Any = "mod",
    name: str | None = None,
    validate_indices: Any = True,
    max_norm: Any = None,
) -> Any:
    """`tf.nn.embedding_lookup`. With 'mod', shards take ids in turn. Ids are always checked."""
    return lookup(params, ids, partition_strategy, max_norm, name)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    partition_strategy: Any = "mod",
    name: str | None = None,
    combiner: Any = None,
    max_norm: Any = None,
    allow_fast_lookup: Any = False,
) -> Tensor:
    """`tf.nn.embedding_lookup_sparse`, with TensorFlow 1's arguments."""
    return sparse_lookup(params, sp_ids, sp_weights, partition_strategy, combiner, max_norm, name)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: Any = "mean",
    default_id: Any = None,
    name: str | None = None,
    partition_strategy: Any = "div",
    max_norm: Any = None,
    allow_fast_lookup: Any = False,
) -> Tensor:
    """`tf.nn.safe_embedding_lookup_sparse`, with TensorFlow 1's arguments."""
    given = embedding_weights, sparse_ids, sparse_weights
    return safe_sparse_lookup(*given, partition_strategy, combiner, default_id, max_norm, name)
