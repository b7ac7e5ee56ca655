"""Losses, and how they are averaged."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import shape_of
from headrace._engine.ragged.overloads import per_pair
from headrace.nn._arguments import is_last_axis, move_axis_last

__all__ = [
    "in_top_k", "l2_loss", "log_poisson_loss", "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits", "sparse_softmax_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits",
]  # fmt: skip


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return raw.L2Loss(t, name=name)


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """For each row, whether fewer than `k` predictions exceed that of its target class."""
    with op_scope(name, "in_top_k") as scope:
        return raw.InTopKV2(predictions, targets, k, name=name and scope)


def _require(labels: Any, logits: Any) -> None:
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be given.")


def _as_rows(x: Tensor) -> Tensor:
    return x if x.shape.rank == 2 else raw.Reshape(x, raw.ConcatV2([[-1], shape_of(x)[-1:]], 0))


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: Any = -1, name: str | None = None
) -> Tensor:
    """The cross entropy between the distributions `labels` and softmax(logits) along `axis`."""
    _require(labels, logits)
    with op_scope(name, "softmax_cross_entropy_with_logits") as scope:
        logits = convert_to_tensor(logits, name="logits")
        labels = convert_to_tensor(labels, dtype_hint=logits.dtype, name="labels")
        if labels.dtype is not logits.dtype:
            labels = raw.Cast(labels, DstT=logits.dtype)
        if not is_last_axis(logits, axis):
            logits, labels = move_axis_last(logits, axis)[0], move_axis_last(labels, axis)[0]
        op = raw.SoftmaxCrossEntropyWithLogits
        loss = op(_as_rows(logits), _as_rows(labels), name=scope)[0]
        if logits.shape.rank == 2:
            return loss
        loss = raw.Reshape(loss, shape_of(logits)[:-1])
        loss.set_shape(logits.shape[:-1])
        return loss


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """-log(softmax(logits)) at the class numbers `labels`, which lack the logits' last axis."""
    _require(labels, logits)
    with op_scope(name, "SparseSoftmaxCrossEntropyWithLogits"):
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        shape, op = logits.shape, raw.SparseSoftmaxCrossEntropyWithLogits
        if shape.rank == 0 or not shape[:-1].is_compatible_with(labels.shape):
            raise ValueError(
                f"`labels.shape` must equal `logits.shape` except for the last dimension, got "
                f"labels {labels.shape} and logits {shape}. For one-hot labels, use "
                "softmax_cross_entropy_with_logits."
            )
        if shape.rank == 2:
            return op(logits, labels, name=name)[0]
        loss = op(_as_rows(logits), raw.Reshape(labels, [-1]), name=name)[0]
        loss = raw.Reshape(loss, shape_of(labels))
        loss.set_shape(labels.shape)
        return loss


def _same_shaped(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    _require(labels, logits)
    logits = convert_to_tensor(logits, name="logits")
    labels = convert_to_tensor(labels, dtype_hint=logits.dtype, name="labels")
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"`logits` and `labels` must have the same shape: {logits.shape} vs {labels.shape}."
        )
    return labels, logits


@per_pair
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The cross entropy between each probability in `labels` and sigmoid(logits)."""
    with op_scope(name, "logistic_loss") as scope:
        labels, x = _same_shaped(labels, logits)
        # Selecting, unlike abs and max, gives the right derivatives at 0.
        positive = x >= 0
        linear = raw.SelectV2(positive, x, 0) - x * labels
        return raw.AddV2(linear, raw.Softplus(raw.SelectV2(positive, -x, x)), name=scope)


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """The sigmoid cross entropy, with its term for positive labels times `pos_weight`."""
    with op_scope(name, "logistic_loss") as scope:
        labels, x = _same_shaped(labels, logits)
        weight = 1 + (pos_weight - 1) * labels
        return raw.AddV2((1 - labels) * x, weight * raw.Softplus(-x), name=scope)


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """-log of the Poisson likelihood. Only the full loss has Stirling's term for log(targets!)."""
    with op_scope(name, "log_poisson_loss"):
        targets, log_input = _same_shaped(targets, log_input)
        loss = raw.Exp(log_input) - log_input * targets
        if not compute_full_loss:
            return loss
        stirling = targets * raw.Log(targets) - targets + 0.5 * raw.Log(2 * math.pi * targets)
        return loss + raw.SelectV2((targets >= 0) & (targets <= 1), 0, stirling)
