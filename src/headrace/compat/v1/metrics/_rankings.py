"""Metrics of the k best classes, where a row may have several labels."""

from __future__ import annotations

from typing import Any

import numpy as np

import headrace as tf
from headrace.compat.v1.metrics._streaming import Metric, streaming, weight_of_each

__all__ = [
    "average_precision_at_k",
    "precision_at_k",
    "precision_at_top_k",
    "recall_at_k",
    "recall_at_top_k",
    "sparse_average_precision_at_k",
    "sparse_precision_at_k",
]


def _hits(
    labels: Any, ranked: Any, weights: Any, class_id: int | None
) -> tuple[Any, Any, Any, Any]:
    """Per row: whether each ranked class counts, whether it is a label, the labels, the weight."""
    if not isinstance(labels, (tf.Tensor, np.ndarray, list, tuple)):
        labels = tf.sparse.to_dense(labels, default_value=-1)
    labels, ranked = tf.cast(labels, tf.int64), tf.cast(ranked, tf.int64)
    labels = tf.sort(labels if labels.shape.rank == ranked.shape.rank else labels[..., None])
    repeated = tf.concat(
        [tf.zeros_like(labels[..., :1], tf.bool), tf.equal(labels[..., 1:], labels[..., :-1])], -1
    )
    wanted, counted = (
        x >= 0 if class_id is None else tf.equal(x, class_id) for x in (labels, ranked)
    )
    hits = counted & tf.reduce_any(tf.equal(ranked[..., None], labels[..., None, :]), -1)
    counted, hits, wanted = (tf.cast(x, tf.float64) for x in (counted, hits, wanted & ~repeated))
    return (
        counted,
        hits,
        tf.reduce_sum(wanted, -1),
        tf.cast(weight_of_each(weights, hits[..., 0]), tf.float64),
    )


def _share(labels: Any, ranked: Any, weights: Any, class_id: int | None, miss: str) -> Metric:
    counted, hits, wanted, weights = _hits(labels, ranked, weights, class_id)
    found = tf.reduce_sum(hits, -1)
    missed = (wanted if miss == "false_negative" else tf.reduce_sum(counted, -1)) - found
    amounts = {
        "true_positive": tf.reduce_sum(found * weights),
        miss: tf.reduce_sum(missed * weights),
    }
    return amounts, lambda right, wrong: right / (right + wrong)


@streaming
def precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the k best classes that are labels."""
    return _share(labels, tf.math.top_k(predictions, k)[1], weights, class_id, "false_positive")


@streaming
def precision_at_top_k(
    labels: Any,
    predictions_idx: Any,
    k: int | None = None,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the given classes that are labels. `k` is only a label."""
    return _share(labels, predictions_idx, weights, class_id, "false_positive")


@streaming
def recall_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the labels that are among the k best classes."""
    return _share(labels, tf.math.top_k(predictions, k)[1], weights, class_id, "false_negative")


@streaming
def recall_at_top_k(
    labels: Any,
    predictions_idx: Any,
    k: int | None = None,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the labels that are among the given classes. `k` is only a label."""
    return _share(labels, predictions_idx, weights, class_id, "false_negative")


@streaming
def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean over rows of the precision at each rank up to k that holds a label."""
    _, hits, wanted, weights = _hits(labels, tf.math.top_k(predictions, k)[1], weights, None)
    precisions = tf.cumsum(hits, -1) / tf.range(1, k + 1, dtype=tf.float64)
    averages = tf.reduce_sum(precisions * hits, -1) / tf.minimum(wanted, k)
    amounts = {"max": tf.reduce_sum(weights), "total": tf.reduce_sum(averages * weights)}
    return amounts, lambda count, total: tf.math.divide_no_nan(total, count)


sparse_precision_at_k = precision_at_k
sparse_average_precision_at_k = average_precision_at_k
