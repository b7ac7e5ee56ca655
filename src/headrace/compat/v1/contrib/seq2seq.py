"""The loss of a sequence model."""

from __future__ import annotations

from typing import Any

import headrace as tf

__all__ = ["sequence_loss"]


def sequence_loss(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    average_across_batch: bool = True, sum_over_timesteps: bool = False,
    sum_over_batch: bool = False, softmax_loss_function: Any = None, name: str | None = None,
) -> Any:  # fmt: skip
    """The weighted cross-entropy of logits of shape [batch, time, classes].

    An average divides by the sum of the weights, and a sum by the number that are not zero.
    """
    averaged = [i for i, on in enumerate((average_across_batch, average_across_timesteps)) if on]
    summed = [i for i, on in enumerate((sum_over_batch, sum_over_timesteps)) if on]
    if averaged and summed:
        raise ValueError("The average_across and sum_over arguments cannot be mixed.")
    with tf.name_scope(name or "sequence_loss"):
        logits, weights = tf.convert_to_tensor(logits), tf.convert_to_tensor(weights)
        logits.shape.assert_has_rank(3)
        weights.shape.assert_has_rank(2)
        loss_of = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        rows = tf.reshape(logits, [-1, tf.shape(logits)[2]])
        losses = loss_of(labels=tf.reshape(targets, [-1]), logits=rows)
        losses = tf.reshape(losses, tf.shape(weights)) * weights
        axes = averaged or summed
        if not axes:
            return losses
        counted = weights if averaged else tf.cast(tf.not_equal(weights, 0), weights.dtype)
        return tf.math.divide_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(counted, axes))
