"""Metrics that are weighted means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace.compat.v1.metrics._streaming import Metric, aligned, streaming, weight_of_each

__all__ = [
    "accuracy",
    "mean",
    "mean_absolute_error",
    "mean_cosine_distance",
    "mean_relative_error",
    "mean_squared_error",
    "mean_tensor",
    "percentage_below",
    "root_mean_squared_error",
]


def _mean(values: Any, weights: Any, result: Callable[..., Any] | None = None) -> Metric:
    values = tf.cast(values, tf.float32)
    weights = weight_of_each(weights, values)
    amounts = {"total": tf.reduce_sum(values * weights), "count": tf.reduce_sum(weights)}
    return amounts, result or tf.math.divide_no_nan


def _errors(labels: Any, predictions: Any) -> Any:
    labels, predictions = aligned(labels, predictions)
    return predictions - tf.cast(labels, predictions.dtype)


@streaming
def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the values."""
    return _mean(values, weights)


@streaming
def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of each element over all batches."""
    values = tf.cast(values, tf.float32)
    weights = weight_of_each(weights, values)
    return {"total_tensor": values * weights, "count_tensor": weights}, tf.math.divide_no_nan


@streaming
def accuracy(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """How often the predictions equal the labels."""
    labels, predictions = aligned(labels, predictions)
    return _mean(tf.equal(tf.cast(predictions, labels.dtype), labels), weights)


@streaming
def mean_absolute_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean absolute difference."""
    return _mean(tf.abs(_errors(labels, predictions)), weights)


@streaming
def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean squared difference."""
    return _mean(tf.square(_errors(labels, predictions)), weights)


@streaming
def root_mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The root of the mean squared difference."""
    squares = tf.square(_errors(labels, predictions))
    return _mean(squares, weights, lambda *totals: tf.sqrt(tf.math.divide_no_nan(*totals)))


@streaming
def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean absolute difference, each divided by its normalizer."""
    errors = tf.abs(_errors(labels, predictions))
    return _mean(tf.math.divide_no_nan(errors, aligned(errors, normalizer)[1]), weights)


@streaming
def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """One minus the mean dot product of unit vectors along `dim`."""
    labels, predictions = aligned(labels, predictions)
    dots = tf.reduce_sum(labels * predictions, dim, keepdims=True)
    return _mean(dots, weights, lambda *totals: 1.0 - tf.math.divide_no_nan(*totals))


@streaming
def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the values that are below the threshold."""
    return _mean(tf.less(values, threshold), weights)
