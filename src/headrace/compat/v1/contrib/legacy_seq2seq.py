"""Sequence models whose steps are items of Python lists."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.compat import v1

__all__ = ["rnn_decoder", "sequence_loss", "sequence_loss_by_example"]


def rnn_decoder(
    decoder_inputs: Any, initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """Outputs and the last state. `loop_function(output, step)` makes each later step's input."""
    outputs: list[Any] = []
    state = initial_state
    with v1.variable_scope(scope or "rnn_decoder") as entered:
        for step, inputs in enumerate(decoder_inputs):
            if outputs and loop_function is not None:
                with v1.variable_scope("loop_function", reuse=True):
                    inputs = loop_function(outputs[-1], step)
            output, state = cell(inputs, state)
            outputs.append(output)
            entered.reuse_variables()
    return outputs, state


def sequence_loss_by_example(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    softmax_loss_function: Any = None, name: str | None = None,
) -> Any:  # fmt: skip
    """For each example, the weighted cross-entropy over all steps."""
    if not len(logits) == len(targets) == len(weights):
        raise ValueError("logits, targets and weights must have the same number of steps.")

    def cross_entropy(labels: Any, logits: Any) -> Any:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.reshape(labels, [-1]), logits)

    loss_of = softmax_loss_function or cross_entropy
    with tf.name_scope(name or "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([loss_of(labels=y, logits=x) * weight for x, y, weight in steps])
        return total / (tf.add_n(weights) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    average_across_batch: bool = True, softmax_loss_function: Any = None, name: str | None = None,
) -> Any:  # fmt: skip
    """The mean, or else the sum, of `sequence_loss_by_example`."""
    with tf.name_scope(name or "sequence_loss"):
        options = average_across_timesteps, softmax_loss_function
        losses = sequence_loss_by_example(logits, targets, weights, *options)
        return tf.reduce_mean(losses) if average_across_batch else tf.reduce_sum(losses)
