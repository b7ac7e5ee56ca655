"""Metrics made from the counts of right and wrong classifications."""

from __future__ import annotations

from typing import Any

import numpy as np

import headrace as tf
from headrace.compat.v1.metrics._streaming import Metric, aligned, streaming, weight_of_each

__all__ = [
    "auc",
    "false_negatives",
    "false_negatives_at_thresholds",
    "false_positives",
    "false_positives_at_thresholds",
    "mean_iou",
    "mean_per_class_accuracy",
    "precision",
    "precision_at_thresholds",
    "recall",
    "recall_at_thresholds",
    "sensitivity_at_specificity",
    "specificity_at_sensitivity",
    "true_negatives",
    "true_negatives_at_thresholds",
    "true_positives",
    "true_positives_at_thresholds",
]

_EPSILON = 1e-7
# Each outcome as the label's and the prediction's truth.
_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _counts(
    labels: Any, predictions: Any, weights: Any, thresholds: Any, *outcomes: str
) -> dict[str, Any]:
    """The weight of each outcome: a scalar, or with `thresholds` one number for each."""
    labels, predictions = aligned(labels, predictions)
    weights = tf.reshape(weight_of_each(weights, labels), [-1])
    truth, scores = tf.reshape(tf.cast(labels, tf.bool), [-1]), tf.reshape(predictions, [-1])
    if thresholds is None:
        guess = tf.cast(scores, tf.bool)
    else:
        scores = tf.cast(scores, tf.float32)
        valid = tf.reduce_all((scores >= 0.0) & (scores <= 1.0))
        with tf.control_dependencies(
            [tf.debugging.Assert(valid, ["predictions must be in [0, 1]"])]
        ):
            guess = scores > tf.constant(thresholds, tf.float32)[:, None]
    counts = {}
    for outcome in outcomes or _OUTCOMES:
        label, guessed = _OUTCOMES[outcome]
        hits = tf.equal(truth, label) & tf.equal(guess, guessed)
        counts[outcome] = tf.reduce_sum(tf.cast(hits, tf.float32) * weights, -1)
    return counts


def _share(part: Any, rest: Any) -> Any:
    return tf.math.divide_no_nan(part, part + rest)


def _spread(count: int, inner: Any = None) -> list[float]:
    """Thresholds from just below 0 to just above 1."""
    inner = np.linspace(0, 1, count)[1:-1].tolist() if inner is None else sorted(inner)
    return [-_EPSILON, *inner, 1 + _EPSILON]


@streaming
def true_positives(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the true positives."""
    return _counts(labels, predictions, weights, None, "true_positives"), tf.identity


@streaming
def true_positives_at_thresholds(
    labels: Any,
    predictions: Any,
    thresholds: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the true positives at each threshold."""
    return _counts(labels, predictions, weights, thresholds, "true_positives"), tf.identity


@streaming
def false_negatives(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the false negatives."""
    return _counts(labels, predictions, weights, None, "false_negatives"), tf.identity


@streaming
def false_negatives_at_thresholds(
    labels: Any,
    predictions: Any,
    thresholds: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the false negatives at each threshold."""
    return _counts(labels, predictions, weights, thresholds, "false_negatives"), tf.identity


@streaming
def true_negatives(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the true negatives."""
    return _counts(labels, predictions, weights, None, "true_negatives"), tf.identity


@streaming
def true_negatives_at_thresholds(
    labels: Any,
    predictions: Any,
    thresholds: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the true negatives at each threshold."""
    return _counts(labels, predictions, weights, thresholds, "true_negatives"), tf.identity


@streaming
def false_positives(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the false positives."""
    return _counts(labels, predictions, weights, None, "false_positives"), tf.identity


@streaming
def false_positives_at_thresholds(
    labels: Any,
    predictions: Any,
    thresholds: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weight of the false positives at each threshold."""
    return _counts(labels, predictions, weights, thresholds, "false_positives"), tf.identity


@streaming
def precision(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the positive predictions that are right."""
    return _counts(labels, predictions, weights, None, "true_positives", "false_positives"), _share


@streaming
def precision_at_thresholds(
    labels: Any,
    predictions: Any,
    thresholds: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the positive predictions that are right, at each threshold."""
    return _counts(
        labels, predictions, weights, thresholds, "true_positives", "false_positives"
    ), _share


@streaming
def recall(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the positive labels that are found."""
    return _counts(labels, predictions, weights, None, "true_positives", "false_negatives"), _share


@streaming
def recall_at_thresholds(
    labels: Any,
    predictions: Any,
    thresholds: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the positive labels that are found, at each threshold."""
    return _counts(
        labels, predictions, weights, thresholds, "true_positives", "false_negatives"
    ), _share


@streaming
def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Any = None,
) -> Metric:
    """The area under the ROC or the precision-recall curve, from a Riemann sum."""
    heights = {
        "trapezoidal": lambda a, b: (a + b) / 2.0,
        "minoring": tf.minimum,
        "majoring": tf.maximum,
    }
    if curve == "ROC":
        heights["careful_interpolation"] = heights["trapezoidal"]
    if curve not in ("ROC", "PR") or summation_method not in heights:
        raise ValueError(
            f"The curve {curve!r} with summation {summation_method!r} is not supported."
        )

    def area(tp: Any, fn: Any, tn: Any, fp: Any) -> Any:
        found = (tp + 1e-6) / (tp + fn + 1e-6)
        x, y = (
            (fp / (fp + tn + 1e-6), found)
            if curve == "ROC"
            else (found, (tp + 1e-6) / (tp + fp + 1e-6))
        )
        return tf.reduce_sum((x[:-1] - x[1:]) * heights[summation_method](y[:-1], y[1:]))

    return _counts(labels, predictions, weights, _spread(num_thresholds, thresholds)), area


@streaming
def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The recall at the first threshold whose specificity is nearest to the given one."""

    def result(tp: Any, fn: Any, tn: Any, fp: Any) -> Any:
        return _share(tp, fn)[tf.argmin(tf.abs(_share(tn, fp) - specificity))]

    return _counts(labels, predictions, weights, _spread(num_thresholds)), result


@streaming
def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The specificity at the last threshold whose recall is nearest to the given one."""

    def result(tp: Any, fn: Any, tn: Any, fp: Any) -> Any:
        return _share(tn, fp)[::-1][tf.argmin(tf.abs(_share(tp, fn) - sensitivity)[::-1])]

    return _counts(labels, predictions, weights, _spread(num_thresholds)), result


@streaming
def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean intersection over union of the classes. The update gives the confusion matrix."""
    labels, predictions = (tf.reshape(tf.cast(x, tf.int64), [-1]) for x in (labels, predictions))
    weights = None if weights is None else tf.reshape(weights, [-1])
    matrix = tf.math.confusion_matrix(labels, predictions, num_classes, weights, tf.float64)

    def result(total: Any) -> Any:
        total = tf.cast(total, tf.float32)
        shared = tf.linalg.diag_part(total)
        union = tf.reduce_sum(total, 0) + tf.reduce_sum(total, 1) - shared
        present = tf.math.count_nonzero(union, dtype=tf.float32)
        return tf.math.divide_no_nan(tf.reduce_sum(tf.math.divide_no_nan(shared, union)), present)

    result.update = tf.identity  # type: ignore[attr-defined]
    return {"total_confusion_matrix": tf.ensure_shape(matrix, [num_classes] * 2)}, result


@streaming
def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the classes' accuracies. The update gives the accuracy of each class."""
    labels, predictions = (tf.reshape(tf.cast(x, tf.int64), [-1]) for x in (labels, predictions))
    weights = weight_of_each(None if weights is None else tf.reshape(weights, [-1]), labels)
    right = tf.cast(tf.equal(labels, predictions), tf.float32) * weights
    total, count = (tf.math.unsorted_segment_sum(x, labels, num_classes) for x in (weights, right))

    def result(total: Any, count: Any) -> Any:
        return tf.reduce_mean(tf.math.divide_no_nan(count, total))

    result.update = lambda total, count: tf.math.divide_no_nan(count, total)  # type: ignore[attr-defined]
    return {"total": total, "count": count}, result
