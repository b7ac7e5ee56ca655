"""Random order and random numbers, drawn as TensorFlow draws them from the same seeds."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from headrace._engine.ops._philox import Stream
from headrace.data._ops.passes import Passes, Seeded
from headrace.data._ops.selecting import INPUT
from headrace.data._ops.source import (
    INFINITE,
    NAMED,
    UNKNOWN,
    Items,
    Source,
    Stage,
    at_least,
    dataset_op,
    define_maker,
    rows_of,
)

_SEEDS = "seed: int64, seed2: int64"


def _word_arrays(stream: Stream) -> Iterator[np.ndarray]:
    blocks = 16
    while True:
        yield stream.words(4 * blocks)
        stream, blocks = stream.skipped(blocks), min(4 * blocks, 4096)


def _words(stream: Stream) -> Iterator[int]:
    return itertools.chain.from_iterable(map(np.ndarray.tolist, _word_arrays(stream)))


def _shuffled(items: Iterable[Any], size: int, stream: Stream) -> Items:
    """Draw from a ring of `size` items. The oldest takes the place of the one that was drawn."""
    ring: list[Any] = []
    start, words = 0, _words(stream)
    for item in items:
        if isinstance(item, Exception):
            yield item
            continue
        if len(ring) < size:
            ring.append(item)
            if len(ring) < size:
                continue
        else:
            ring[start - 1] = item
        index = (start + next(words) % size) % size
        drawn, ring[index] = ring[index], ring[start]
        ring[start], start = None, (start + 1) % size
        yield drawn
    held = len(ring) - (len(ring) == size)
    for left, word in zip(range(held, 0, -1), words, strict=False):
        index = (start + word % left) % len(ring)
        drawn, ring[index] = ring[index], ring[start]
        ring[start], start = None, (start + 1) % len(ring)
        yield drawn


@dataset_op(
    "ShuffleDataset",
    f"{INPUT}, buffer_size: int64, {_SEEDS}",
    reshuffle_each_iteration=True,
    **NAMED,
)
class Shuffle(Stage, Seeded):
    def __init__(
        self, source: Source, size: int, seed: int, seed2: int, *, reshuffle_each_iteration: bool
    ) -> None:
        super().__init__(source)
        self._size = sys.maxsize if size == UNKNOWN else size
        at_least(1, buffer_size=self._size)
        self.passes = Passes(seed, seed2, reshuffle_each_iteration)

    def elements(self) -> Items:
        table = self.source.table()
        if table is None:
            return _shuffled(self.source.elements(), self._size, self.passes.next())
        order = _shuffled(range(len(table[0])), self._size, self.passes.next())
        return (tuple([array[index, ...] for array in table]) for index in order)

    def blocks(self, size: int) -> Items:
        table = self.source.table()
        if table is None:
            return super().blocks(size)
        order = _shuffled(range(len(table[0])), self._size, self.passes.next())
        chosen = iter(lambda: list(itertools.islice(order, size)), [])
        return (tuple([a[indices] for a in table]) for indices in map(np.array, chosen))

    def cardinality(self) -> int:
        return self.source.cardinality()

    def outline(self) -> str:
        return f"Shuffle({self._size})"


class Random(Seeded):
    def __init__(self, seed: int, seed2: int, differ: bool = False) -> None:
        self.passes = Passes(seed, seed2, differ)

    def elements(self) -> Items:
        return rows_of((words.astype(np.int64),) for words in _word_arrays(self.passes.next()))

    def cardinality(self) -> int:
        return INFINITE


def _random(seed: int, seed2: int, generator: Any, *, rerandomize_each_iteration: bool) -> Source:
    return Random(seed, seed2, rerandomize_each_iteration)


define_maker(
    "RandomDatasetV2",
    f"{_SEEDS}, seed_generator: resource",
    _random,
    rerandomize_each_iteration=False,
    **NAMED,
)
