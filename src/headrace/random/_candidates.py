"""Sampling classes for losses that cannot afford to score them all.

Each sampler returns the candidates, and how often the true classes and the candidates were
expected to be among them. With `unique`, no candidate repeats.
"""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.ops._seeds import seed_attrs

__all__ = [
    "all_candidate_sampler", "fixed_unigram_candidate_sampler", "learned_unigram_candidate_sampler",
    "log_uniform_candidate_sampler", "uniform_candidate_sampler",
]  # fmt: skip


def _sample(
    op: OpDef,
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: Any,
    name: str | None,
    **attrs: Any,
) -> Any:
    attrs.update(seed_attrs(seed), num_true=num_true, num_sampled=num_sampled, unique=unique)
    return op(true_classes, name=name, **attrs)


def uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Draw evenly from the classes below `range_max`."""
    op = raw.UniformCandidateSampler
    return _sample(op, true_classes, num_true, num_sampled, unique, seed, name, range_max=range_max)


def log_uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Draw by Zipf's law, which suits classes that are sorted by falling frequency."""
    op = raw.LogUniformCandidateSampler
    return _sample(op, true_classes, num_true, num_sampled, unique, seed, name, range_max=range_max)


def learned_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Draw classes by how often they have been among the true ones so far."""
    op = raw.LearnedUnigramCandidateSampler
    return _sample(op, true_classes, num_true, num_sampled, unique, seed, name, range_max=range_max)


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Draw by the weights in `unigrams`, or in a CSV file's last column, raised to `distortion`."""
    attrs: dict[str, Any] = {
        "vocab_file": vocab_file,
        "unigrams": unigrams,
        "distortion": distortion,
    }
    attrs.update(range_max=range_max, num_reserved_ids=num_reserved_ids, num_shards=num_shards)
    op = raw.FixedUnigramCandidateSampler
    return _sample(
        op, true_classes, num_true, num_sampled, unique, seed, name, shard=shard, **attrs
    )


def all_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Take every class below `num_sampled`, which is useful in tests."""
    return _sample(raw.AllCandidateSampler, true_classes, num_true, num_sampled, unique, seed, name)
