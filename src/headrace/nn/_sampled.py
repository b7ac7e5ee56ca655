"""Losses that compare the true classes with a sample of the others."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._seeds import get_seed, seed_attrs
from headrace.nn._embeddings import lookup
from headrace.nn._losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits
from headrace.random._candidates import log_uniform_candidate_sampler

__all__ = ["compute_accidental_hits", "nce_loss", "sampled_softmax_loss"]


def compute_accidental_hits(
    true_classes: Any,
    sampled_candidates: Any,
    num_true: int,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """The rows and the candidates' places where a candidate is a true class, and huge penalties."""
    attrs = seed_attrs(seed)
    return raw.ComputeAccidentalHits(
        true_classes, sampled_candidates, num_true=num_true, name=name, **attrs
    )


class SampledLayer(NamedTuple):
    """An output layer of which only the true and the sampled classes are computed."""

    weights: Any
    biases: Any
    labels: Any
    inputs: Any
    num_sampled: int
    num_classes: int
    num_true: int
    sampled_values: Any
    remove_accidental_hits: bool
    strategy: str
    seed: Any = None

    def _targets_and_logits(self) -> tuple[Tensor, Tensor]:
        """For each example, columns for its true classes and then for the sampled ones."""
        labels, inputs = (
            cast(convert_to_tensor(self.labels), dtypes.int64),
            convert_to_tensor(self.inputs),
        )
        drawn = self.sampled_values
        if drawn is None:
            counts = self.num_true, self.num_sampled, True, self.num_classes
            drawn = log_uniform_candidate_sampler(labels, *counts, self.seed)
        sampled, *expected = map(raw.StopGradient, drawn)
        labels, sampled = raw.Reshape(labels, [-1, self.num_true]), cast(sampled, dtypes.int64)
        true_w, other_w, true_b, other_b = (
            cast(lookup(table, ids, self.strategy, None), inputs.dtype)
            for table in (self.weights, self.biases)
            for ids in (labels, sampled)
        )
        true_q, other_q = (raw.Log(cast(each, inputs.dtype)) for each in expected)
        true = raw.Sum(raw.ExpandDims(inputs, 1) * true_w, 2) + true_b - true_q
        others = raw.MatMul(inputs, other_w, transpose_b=True) + other_b - other_q
        if self.remove_accidental_hits:
            get_seed(None)  # TensorFlow spends a seed here, which later draws depend on.
            hits = raw.Any(raw.Equal(raw.ExpandDims(labels, 2), sampled), 1)
            others = raw.SelectV2(hits, max(float(inputs.dtype.min), np.finfo("f").min), others)
        targets = raw.ConcatV2([raw.OnesLike(true) / self.num_true, raw.ZerosLike(others)], 1)
        return targets, raw.ConcatV2([true, others], 1)

    def nce_loss(self, name: str | None) -> Tensor:
        """The logistic loss of telling each true class from the sampled ones."""
        with op_scope(name, "nce_loss") as scope:
            losses = sigmoid_cross_entropy_with_logits(*self._targets_and_logits())
            return raw.Sum(losses, 1, name=scope)

    def softmax_loss(self, name: str | None) -> Tensor:
        """The softmax cross entropy over the true and the sampled classes."""
        with op_scope(name, "sampled_softmax_loss"):
            return softmax_cross_entropy_with_logits(*self._targets_and_logits())


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Tensor:
    """The noise-contrastive estimation loss of each example. Weights are [classes, inputs].

    Without `sampled_values` from a sampler, classes must be sorted by falling frequency.
    """
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    return SampledLayer(weights, biases, labels, inputs, *sampling, "div").nce_loss(name)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: Any = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """An estimate of each example's softmax cross entropy, with arguments as for `nce_loss`."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    return SampledLayer(weights, biases, labels, inputs, *sampling, "div", seed).softmax_loss(name)
