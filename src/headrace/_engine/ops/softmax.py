"""Softmax, the cross entropies built on it, and other losses that are single ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import FLOATS, INDICES, int64
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape, broadcast_shapes
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import batch_by_merging, check_shape, sizes_of
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    batch_elementwise,
    scalar_shape,
    unbroadcast,
)

softmax = define_op("Softmax", "logits: T -> softmax: T", T=FLOATS)
log_softmax = define_op("LogSoftmax", "logits: T -> logsoftmax: T", T=FLOATS)
for _op in (softmax, log_softmax):
    _op.shape(lambda logits: logits.shape.with_rank_at_least(1))
    batch_elementwise(_op)


def _shifted(logits: np.ndarray) -> np.ndarray:
    """The logits less their row's maximum, so that `exp` cannot overflow."""
    if not logits.ndim:
        raise ValueError("the logits must have at least one axis.")
    logits = widened(logits)
    return logits - logits.max(-1, keepdims=True, initial=-np.inf)


@softmax.kernel
def _softmax_kernel(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(_shifted(logits))
    return weights / weights.sum(-1, keepdims=True)


@log_softmax.kernel
def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """The logarithm of the softmax along the last axis."""
    shifted = _shifted(logits)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _through_softmax(probabilities: Tensor, upstream: Tensor) -> Tensor:
    return (upstream - raw.Sum(upstream * probabilities, -1, keep_dims=True)) * probabilities


softmax.gradient(lambda call, upstream: (_through_softmax(call.outputs[0], upstream),))


@log_softmax.gradient
def _log_softmax_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return (upstream - raw.Sum(upstream, -1, keep_dims=True) * raw.Exp(call.outputs[0]),)


cross_entropy = define_op(
    "SoftmaxCrossEntropyWithLogits", "features: T, labels: T -> loss: T, backprop: T", T=FLOATS
)
sparse_cross_entropy = define_op(
    "SparseSoftmaxCrossEntropyWithLogits",
    "features: T, labels: Tlabels -> loss: T, backprop: T",
    T=FLOATS,
    Tlabels=Attr("type", int64, INDICES),
)
batch_by_merging(sparse_cross_entropy, 0, 1)


@cross_entropy.shape
def _cross_entropy_shape(logits: Tensor, labels: Tensor) -> Any:
    sizes = sizes_of(broadcast_shapes(logits.shape, labels.shape), 2, "logits and labels")
    return sizes[:1], sizes


@cross_entropy.kernel
def _cross_entropy_kernel(logits: np.ndarray, labels: np.ndarray) -> Any:
    logits, labels = np.broadcast_arrays(logits, widened(labels))
    if logits.ndim != 2:
        raise ValueError("logits and labels must be matrices.")
    logs = log_probabilities(logits)
    return (labels * -logs).sum(-1), np.exp(logs) - labels


@cross_entropy.batching
def _cross_entropy_batching(logits: Batched, labels: Batched) -> Any:
    logs, wanted = log_softmax(logits.aligned(2)), labels.aligned(2)
    return raw.Sum(wanted * -logs, -1), raw.Exp(logs) - wanted


def _logits_gradient(call: OpCall, of_loss: Tensor | None, of_backprop: Tensor | None) -> Any:
    total = None if of_loss is None else raw.ExpandDims(of_loss, -1) * call.outputs[1]
    if of_backprop is None:
        return total
    second = _through_softmax(softmax(call.inputs[0]), of_backprop)
    return second if total is None else total + second


@cross_entropy.raw_gradient(none=True)
def _cross_entropy_gradient(
    call: OpCall, of_loss: Tensor | None, of_backprop: Tensor | None
) -> Gradients:
    logits, labels = call.inputs
    by_logits = by_labels = None
    if call.needed[0]:
        by_logits = unbroadcast(_logits_gradient(call, of_loss, of_backprop), logits)
    if call.needed[1]:
        terms = [] if of_loss is None else [raw.ExpandDims(of_loss, -1) * log_softmax(logits)]
        terms += [] if of_backprop is None else [of_backprop]
        by_labels = unbroadcast(-sum(terms[1:], terms[0]), labels)
    return by_logits, by_labels


def _check_one_label_per_row(logits: Tensor, labels: Tensor) -> TensorShape:
    rows, classes = sizes_of(logits.shape, 2, "the logits")
    (count,) = sizes_of(labels.shape, 1, "the labels, which are class numbers,")
    if None not in (rows, count) and rows != count:
        raise ValueError(f"logits {logits.shape} have {rows} rows, but there are {count} labels.")
    return TensorShape([count if rows is None else rows, classes])


@sparse_cross_entropy.shape
def _sparse_cross_entropy_shape(logits: Tensor, labels: Tensor) -> Any:
    shape = _check_one_label_per_row(logits, labels)
    return shape[:1], shape


@sparse_cross_entropy.kernel
def _sparse_cross_entropy_kernel(logits: np.ndarray, labels: np.ndarray) -> Any:
    rows, classes = logits.shape
    check_shape("the labels", labels.shape, (rows,))
    if not classes:
        raise ValueError("the logits must have at least one class.")
    outside = labels[(labels < 0) | (labels >= classes)]
    if outside.size:
        raise ValueError(
            f"Received a label value of {outside[0]} which is outside the valid range of "
            f"[0, {classes})."
        )
    logs, chosen = log_probabilities(logits), (np.arange(rows), labels)
    backprop = np.exp(logs)
    backprop[chosen] -= 1
    return 0 - logs[chosen], backprop


@sparse_cross_entropy.raw_gradient(none=True)
def _sparse_cross_entropy_gradient(
    call: OpCall, of_loss: Tensor | None, of_backprop: Tensor | None
) -> Gradients:
    return _logits_gradient(call, of_loss, of_backprop), None


l2_loss = define_op("L2Loss", "t: T -> output: T", T=FLOATS)
l2_loss.shape(scalar_shape)
l2_loss.kernel(lambda x: np.square(widened(x)).ravel().sum() / 2)
l2_loss.gradient(lambda call, upstream: (call.inputs[0] * upstream,))
l2_loss.batching(lambda x: raw.Sum(x.value * x.value, np.arange(1, x.row_rank + 1)) * 0.5)

in_top_k = define_op(
    "InTopK", "predictions: float32, targets: T -> precision: bool", k=int, T=INDEX_TYPE
).no_gradient()
in_top_k_v2 = define_op(
    "InTopKV2", "predictions: float32, targets: T, k: T -> precision: bool", T=INDEX_TYPE
).no_gradient()
for _op in (in_top_k, in_top_k_v2):
    _op.shape(lambda predictions, targets, *k: _check_one_label_per_row(predictions, targets)[:1])
    batch_by_merging(_op, 0, 1)


@in_top_k_v2.kernel
def _in_top_k_kernel(predictions: np.ndarray, targets: np.ndarray, k: Any) -> np.ndarray:
    rows, classes = predictions.shape
    check_shape("the targets", targets.shape, (rows,))
    check_shape("k", np.shape(k), ())
    usable = (targets >= 0) & (targets < classes) & np.isfinite(predictions).all(1)
    if not classes:
        return usable
    own = predictions[np.arange(rows), np.where(usable, targets, 0)]
    return usable & ((predictions > own[:, None]).sum(1) < k)


in_top_k.kernel(lambda predictions, targets, *, k: _in_top_k_kernel(predictions, targets, k))
