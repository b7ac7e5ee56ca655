"""Weighted losses that add themselves to a collection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace.compat.v1._graphs import GraphKeys, add_to_collection, get_collection

__all__ = [
    "Reduction", "absolute_difference", "add_loss", "compute_weighted_loss", "cosine_distance",
    "get_losses", "get_regularization_loss", "get_regularization_losses", "get_total_loss",
    "hinge_loss", "huber_loss", "log_loss", "mean_pairwise_squared_error", "mean_squared_error",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "sparse_softmax_cross_entropy",
]  # fmt: skip


class Reduction:
    """How weighted losses become one number."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_LOSSES, _DEFAULT = GraphKeys.LOSSES, Reduction.SUM_BY_NONZERO_WEIGHTS
# What the weighted sum is divided by, given the weight of each loss.
_DIVISORS: dict[str, Callable[[Any], Any]] = {
    Reduction.MEAN: lambda weights: tf.reduce_sum(weights),
    Reduction.SUM_OVER_BATCH_SIZE: lambda weights: tf.size(weights),
    Reduction.SUM_BY_NONZERO_WEIGHTS: lambda weights: tf.math.count_nonzero(weights),
}


def add_loss(loss: Any, loss_collection: Any = _LOSSES) -> None:
    """Add a loss to a collection of the graph being built."""
    if loss_collection and not tf.executing_eagerly() and not tf.inside_function():
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: Any = _LOSSES) -> list[Any]:
    """The losses in a collection."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    """The losses that variables' regularizers have added."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Any:
    """The sum of the regularization losses."""
    losses = get_regularization_losses(scope)
    return tf.add_n(losses, name=name) if losses else tf.constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Any:
    """The sum of all losses in the graph."""
    extra = get_regularization_losses(scope) if add_regularization_losses else []
    return tf.add_n(get_losses(scope) + extra, name=name)


def broadcast_weights(weights: Any, values: Any) -> Any:
    """One weight for each value, from a scalar or from weights of the same rank."""
    weights = tf.cast(weights, values.dtype)
    if weights.shape.rank and values.shape.rank not in (None, weights.shape.rank):
        raise ValueError(f"weights {weights.shape} can not be broadcast to values {values.shape}.")
    return tf.broadcast_to(weights, tf.shape(values))


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """Weight the losses, reduce them, and add the result to `loss_collection`."""
    if reduction not in (Reduction.NONE, Reduction.SUM, *_DIVISORS):
        raise ValueError(f"Invalid Reduction Key {reduction!r}.")
    with tf.name_scope(scope or "weighted_loss"):
        losses = tf.convert_to_tensor(losses)
        values = tf.cast(losses, tf.float32)
        weights = broadcast_weights(weights, values)
        loss = values * weights
        if reduction != Reduction.NONE:
            loss = tf.reduce_sum(loss)
        if reduction in _DIVISORS:
            divisor = tf.cast(_DIVISORS[reduction](weights), tf.float32)
            loss = tf.math.divide_no_nan(loss, divisor, name="value")
        loss = tf.cast(loss, losses.dtype)
    add_loss(loss, loss_collection)
    return loss


def _loss(
    name: str, formula: Callable[[Any, Any], Any], labels: Any, outputs: Any, *rest: Any
) -> Any:
    """The weighted loss of `formula(labels, outputs)`. `rest` is weights, collection, reduction."""
    if labels is None or outputs is None:
        raise ValueError("The labels and the predictions must not be None.")
    with tf.name_scope(name) as scope:
        outputs = tf.convert_to_tensor(outputs)
        outputs = outputs if outputs.dtype.is_floating else tf.cast(outputs, tf.float32)
        labels = tf.cast(labels, outputs.dtype)
        outputs.shape.assert_is_compatible_with(labels.shape)
        return compute_weighted_loss(formula(labels, outputs), rest[0], scope, *rest[1:])


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """The L1 loss."""
    rest = labels, predictions, weights, loss_collection, reduction
    return _loss(scope or "absolute_difference", lambda y, p: tf.abs(p - y), *rest)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """The squared difference."""
    rest = labels, predictions, weights, loss_collection, reduction
    return _loss(scope or "mean_squared_error", tf.math.squared_difference, *rest)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: int | None = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
    dim: int | None = None,
) -> Any:
    """One minus the dot product of unit vectors along `axis`."""
    if (axis is None) == (dim is None):
        raise ValueError("Specify exactly one of `axis` and `dim`.")

    def formula(y: Any, p: Any) -> Any:
        return 1.0 - tf.reduce_sum(y * p, dim if axis is None else axis, keepdims=True)

    rest = labels, predictions, weights, loss_collection, reduction
    return _loss(scope or "cosine_distance_loss", formula, *rest)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """The hinge loss, for labels of 0 and 1."""
    rest = labels, logits, weights, loss_collection, reduction
    return _loss(scope or "hinge_loss", lambda y, z: tf.nn.relu(1.0 - (2.0 * y - 1.0) * z), *rest)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """Half the squared difference up to `delta`, and linear beyond it."""

    def formula(y: Any, p: Any) -> Any:
        error = tf.abs(p - y)
        inner = tf.minimum(error, delta)
        return 0.5 * inner * inner + delta * (error - inner)

    return _loss(
        scope or "huber_loss", formula, labels, predictions, weights, loss_collection, reduction
    )


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: Any = 1e-7,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """Binary cross entropy of probabilities."""

    def formula(y: Any, p: Any) -> Any:
        return -y * tf.math.log(p + epsilon) - (1.0 - y) * tf.math.log(1.0 - p + epsilon)

    return _loss(
        scope or "log_loss", formula, labels, predictions, weights, loss_collection, reduction
    )


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """Binary cross entropy of logits."""

    def formula(y: Any, z: Any) -> Any:
        smooth = y * (1 - label_smoothing) + 0.5 * label_smoothing
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=smooth, logits=z)

    rest = multi_class_labels, logits, weights, loss_collection, reduction
    return _loss(scope or "sigmoid_cross_entropy_loss", formula, *rest)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """Cross entropy between a distribution and logits, along the last axis."""

    def formula(y: Any, z: Any) -> Any:
        smooth = y * (1 - label_smoothing) + label_smoothing / tf.cast(tf.shape(y)[-1], y.dtype)
        return tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(smooth), z)

    rest = onehot_labels, logits, weights, loss_collection, reduction
    return _loss(scope or "softmax_cross_entropy_loss", formula, *rest)


def without_trailing_one(value: Any, rank: int | None) -> Any:
    """Drop a last axis of size 1 if that gives `value` this rank."""
    value = tf.convert_to_tensor(value)
    extra = rank is not None and value.shape.rank == rank + 1 and value.shape[-1] in (1, None)
    return tf.squeeze(value, [-1]) if extra else value


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
    reduction: str = _DEFAULT,
) -> Any:
    """Cross entropy between class numbers and logits."""
    with tf.name_scope(scope or "sparse_softmax_cross_entropy_loss") as inner:
        logits = tf.convert_to_tensor(logits)
        rank = logits.shape[:-1].rank
        labels, weights = without_trailing_one(labels, rank), without_trailing_one(weights, rank)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits, name="xentropy")
        return compute_weighted_loss(losses, weights, inner, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = _LOSSES,
) -> Any:
    """The squared error of the differences between each pair of outputs, summed over the batch."""
    with tf.name_scope(scope or "mean_pairwise_squared_error"):
        errors = tf.cast(predictions, tf.float32) - tf.cast(labels, tf.float32)
        rows = tf.reshape(errors, [tf.shape(errors)[0], -1])
        count = tf.cast(tf.shape(rows)[1], tf.float32)
        centered = rows - tf.reduce_mean(rows, 1, keepdims=True)
        losses = tf.math.divide_no_nan(2.0 * tf.reduce_sum(centered * centered, 1), count - 1.0)
        loss = tf.reduce_sum(losses * tf.reshape(tf.cast(weights, tf.float32), [-1]), name="value")
    add_loss(loss, loss_collection)
    return loss
