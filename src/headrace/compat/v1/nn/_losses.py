"""TensorFlow 1's losses."""

from __future__ import annotations

from typing import Any

from headrace import nn
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace.nn._arguments import either
from headrace.nn._ctc import beam_search as ctc_beam_search_decoder, blank_last_loss
from headrace.nn._sampled import SampledLayer

__all__ = [
    "ctc_beam_search_decoder", "ctc_loss", "in_top_k", "nce_loss", "sampled_softmax_loss",
    "softmax_cross_entropy_with_logits", "softmax_cross_entropy_with_logits_v2",
    "weighted_cross_entropy_with_logits",
]  # fmt: skip


def softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, dim: Any = -1, name: str | None = None, axis: Any = None
) -> Tensor:
    """`tf.nn.softmax_cross_entropy_with_logits`, with no gradient for the labels."""
    if hasattr(labels, "__tf_tensor__"):
        with op_scope(name, "softmax_cross_entropy_with_logits_sg") as name:
            labels = raw.StopGradient(labels, name="labels_stop_gradient")
    return nn.softmax_cross_entropy_with_logits(labels, logits, dim if axis is None else axis, name)


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """`tf.nn.softmax_cross_entropy_with_logits`, with TensorFlow 1's arguments."""
    return nn.softmax_cross_entropy_with_logits(
        labels, logits, either("axis", axis, "dim", dim), name
    )


def weighted_cross_entropy_with_logits(
    labels: Any = None,
    logits: Any = None,
    pos_weight: Any = None,
    name: str | None = None,
    targets: Any = None,
) -> Tensor:
    """`tf.nn.weighted_cross_entropy_with_logits`, with TensorFlow 1's arguments."""
    labels = either("labels", labels, "targets", targets)
    return nn.weighted_cross_entropy_with_logits(labels, logits, pos_weight, name)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """`tf.nn.in_top_k`, with the predictions first."""
    return nn.in_top_k(targets, predictions, k, name)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: Any,
    num_classes: Any,
    num_true: Any = 1,
    sampled_values: Any = None,
    remove_accidental_hits: Any = False,
    partition_strategy: Any = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """`tf.nn.nce_loss`, with TensorFlow 1's arguments."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    return SampledLayer(weights, biases, labels, inputs, *sampling, partition_strategy).nce_loss(
        name
    )


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: Any,
    num_classes: Any,
    num_true: Any = 1,
    sampled_values: Any = None,
    remove_accidental_hits: Any = True,
    partition_strategy: Any = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: Any = None,
) -> Tensor:
    """`tf.nn.sampled_softmax_loss`, with TensorFlow 1's arguments."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    layer = SampledLayer(weights, biases, labels, inputs, *sampling, partition_strategy, seed)
    return layer.softmax_loss(name)


def ctc_loss(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: Any = False,
    ctc_merge_repeated: Any = True,
    ignore_longer_outputs_than_inputs: Any = False,
    time_major: Any = True,
    logits: Any = None,
) -> Tensor:
    """The CTC loss for labels in a SparseTensor. The last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"The labels must be a SparseTensor, got {type(labels).__name__}.")
    return blank_last_loss(
        labels.indices,
        labels.values,
        either("logits", logits, "inputs", inputs),
        sequence_length,
        time_major,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )
