"""Sampling the few classes that stand in for all others in a loss."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.resources import current_store
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import sizes_of
from headrace._engine.ops._seeds import SEED_ATTRS, reserve

_BLOCKS_PER_CANDIDATE = 512
Words = Iterator[int]


class _Classes(Protocol):
    """A distribution over classes, of which `possible` can be drawn."""

    possible: int

    def draw(self, words: Words) -> int: ...

    def chances(self, classes: np.ndarray) -> np.ndarray: ...


class _Uniform:
    def __init__(self, *, range_max: int, **attrs: Any) -> None:
        self.possible = range_max

    def draw(self, words: Words) -> int:
        return (next(words) | next(words) << 32) % self.possible

    def chances(self, classes: np.ndarray) -> np.ndarray:
        return np.full(classes.shape, 1 / self.possible)


class _LogUniform(_Uniform):
    """Zipf's law, for classes that are sorted by falling frequency."""

    def draw(self, words: Words) -> int:
        fraction = ((next(words) & 0xFFFFF) << 32 | next(words)) * 2.0**-52
        return (int(math.exp(fraction * math.log1p(self.possible))) - 1) % self.possible

    def chances(self, classes: np.ndarray) -> np.ndarray:
        return np.log1p(1 / (classes + 1.0)) / math.log1p(self.possible)


class _Learned:
    """Each class by how often it has been a true one, plus 1."""

    def __init__(self, *, range_max: int, **attrs: Any) -> None:
        self.possible, self.counts = range_max, np.ones(range_max, np.int64)
        self._totals = self.counts.cumsum()

    def draw(self, words: Words) -> int:
        return int(self._totals.searchsorted(next(words) % int(self._totals[-1]), "right"))

    def chances(self, classes: np.ndarray) -> np.ndarray:
        return self.counts[classes] / self._totals[-1]

    def learn(self, classes: np.ndarray) -> None:
        np.add.at(self.counts, classes, 1)
        self._totals = self.counts.cumsum()


def _given_weights(vocab_file: str, unigrams: Any) -> Any:
    if bool(vocab_file) == bool(unigrams):
        raise ValueError("give either vocab_file or unigrams.")
    if unigrams:
        return unigrams
    with open(vocab_file, "rb") as lines:
        return [float(line.rpartition(b",")[2]) for line in lines if line.strip()]


class _Fixed:
    """Classes of given weights, drawn by Walker's alias method."""

    def __init__(self, *, range_max: int, num_shards: int, shard: int, **attrs: Any) -> None:
        given = np.power(
            _given_weights(attrs["vocab_file"], attrs["unigrams"]), attrs["distortion"]
        )
        weights = np.concatenate([np.zeros(attrs["num_reserved_ids"]), given])
        if len(weights) != range_max:
            raise ValueError(f"range_max is {range_max}, but there are {len(weights)} weights.")
        self._chances = weights / weights.sum()
        weights = weights * (np.arange(range_max) % num_shards == shard)
        self.possible = int(np.count_nonzero(weights))
        self._own = (weights * (range_max / weights.sum())).tolist()
        self._alias = list(range(range_max))
        low = [i for i, share in enumerate(self._own) if share < 1]
        high = [i for i, share in enumerate(self._own) if share >= 1]
        while low and high:
            small, large = low.pop(), high.pop()
            self._alias[small] = large
            self._own[large] -= 1 - self._own[small]
            (low if self._own[large] < 1 else high).append(large)

    def draw(self, words: Words) -> int:
        fraction, slot = (next(words) & 0x7FFFFF) * 2.0**-23, next(words) % len(self._own)
        return slot if fraction < self._own[slot] else self._alias[slot]

    def chances(self, classes: np.ndarray) -> np.ndarray:
        return self._chances[classes]


def _shape(true_classes: Tensor, *, num_true: int, num_sampled: int) -> Any:
    rows, columns = sizes_of(true_classes.shape, 2, "true_classes")
    if columns not in (None, num_true):
        raise ValueError(f"true_classes must have num_true = {num_true} columns, got {columns}.")
    return [num_sampled], [rows, num_true], [num_sampled]


def _define(op_type: str, **attrs: Any) -> OpDef:
    op = define_op(
        op_type,
        "true_classes: int64 -> sampled_candidates: int64, true_expected_count: float32, "
        "sampled_expected_count: float32",
        Effect.READS,
        num_true=int,
        num_sampled=int,
        unique=bool,
        **SEED_ATTRS,
        **attrs,
    ).no_gradient()
    op.shape(_shape)
    return op


def _define_sampler(op_type: str, kind: Callable[..., _Classes], **declared: Any) -> None:
    @_define(op_type, range_max=int, **declared).kernel
    def kernel(true_classes: np.ndarray, *, origin: Origin | None, **attrs: Any) -> Any:
        wanted, limit = attrs["num_sampled"], attrs["range_max"]
        if true_classes.shape[1:] != (attrs["num_true"],) or min(wanted, limit) < 1:
            raise ValueError("true_classes needs num_true columns, and counts must be positive.")
        if ((true_classes < 0) | (true_classes >= limit)).any():
            raise ValueError(f"true_classes must be in [0, {limit}).")
        # Eager ops under a global seed differ in their seeds, but share one table.
        key = origin or frozenset((k, v) for k, v in attrs.items() if k not in SEED_ATTRS)
        classes = current_store().get(key if origin else (op_type, key), lambda: kind(**attrs))
        if attrs["unique"] and wanted > classes.possible:
            raise ValueError(f"cannot draw {wanted} distinct classes out of {classes.possible}.")
        words = reserve(op_type, origin, attrs, wanted * _BLOCKS_PER_CANDIDATE).each_word()
        drawn: dict[int, int] = {}
        tries = 0
        while len(drawn) < wanted:
            candidate, tries = classes.draw(words), tries + 1
            drawn[candidate if attrs["unique"] else tries] = candidate
        sampled = np.array(list(drawn.values()))
        expected = [
            chances * wanted if tries == wanted else -np.expm1(tries * np.log1p(-chances))
            for chances in map(classes.chances, (true_classes, sampled))
        ]
        if isinstance(classes, _Learned):
            classes.learn(true_classes)
        return sampled, *expected


_define_sampler("UniformCandidateSampler", _Uniform)
_define_sampler("LogUniformCandidateSampler", _LogUniform)
_define_sampler("LearnedUnigramCandidateSampler", _Learned)
_define_sampler("ThreadUnsafeUnigramCandidateSampler", _Learned)
_define_sampler(
    "FixedUnigramCandidateSampler",
    _Fixed,
    vocab_file="",
    distortion=1.0,
    num_reserved_ids=0,
    num_shards=1,
    shard=0,
    unigrams=Attr("list(float)", ()),
)
_define("AllCandidateSampler").kernel(
    lambda true, *, num_sampled: (np.arange(num_sampled), np.ones(true.shape), np.ones(num_sampled))
)

accidental_hits = define_op(
    "ComputeAccidentalHits",
    "true_classes: int64, sampled_candidates: int64 "
    "-> indices: int32, ids: int64, weights: float32",
    num_true=int,
    **SEED_ATTRS,
).no_gradient()
accidental_hits.shape(lambda true_classes, sampled: [[None]] * 3)


@accidental_hits.kernel
def _accidental_hits_kernel(true_classes: np.ndarray, sampled: np.ndarray, *, num_true: int) -> Any:
    if true_classes.shape[1:] != (num_true,) or sampled.ndim != 1:
        raise ValueError(f"expected {num_true} true classes per row, and a vector of candidates.")
    places = {candidate: place for place, candidate in enumerate(sampled.tolist())}
    hits = np.isin(true_classes, sampled)
    ids = [places[candidate] for candidate in true_classes[hits].tolist()]
    return np.nonzero(hits)[0], ids, np.full(len(ids), np.finfo(np.float32).min)
