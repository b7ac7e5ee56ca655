"""The random stream of each pass over a dataset."""

from __future__ import annotations

import copy
import itertools
from typing import Any

from headrace._engine.ops._philox import Stream
from headrace._engine.ops._seeds import stream_of_seeds
from headrace.data._ops.source import Source

serials = itertools.count()


class Passes:
    """Always the stream of the seeds, or for each pass one that is seeded by its next two words."""

    def __init__(self, seed: int, seed2: int, differ: bool) -> None:
        self.is_seeded, self.serial, self._differ = bool(seed or seed2), next(serials), differ
        self.restart(stream_of_seeds(seed, seed2))

    def restart(self, stream: Stream, number: int = 0) -> None:
        """Go on with the pass of this number."""
        self.stream, self._numbers, self.number = stream, itertools.count(number), number

    def _take(self) -> tuple[Stream, int]:
        number = next(self._numbers)
        self.number = number + 1
        return self.stream, number

    def next(self) -> Stream:
        """The stream of a new pass."""
        stream, number = self._take()
        if not self._differ:
            return stream
        return stream_of_seeds(*stream.block(number // 2)[number % 2 * 2 :][:2])


class NotedPasses(Passes):
    """The passes that one reader takes from those that all readers share."""

    def __init__(self, shared: Passes) -> None:
        vars(self).update(vars(shared))
        self.shared: Passes = getattr(shared, "shared", shared)
        self.runs: list[list[int]] = []  # A stream's key and counter, a first pass, and a count.
        self.noted = self.taken = 0

    def _take(self) -> tuple[Stream, int]:
        index, self.taken = self.taken, self.taken + 1
        if index < self.noted:
            for key, counter, first, count in self.runs:
                if index < count:
                    return Stream(key, counter), first + index
                index -= count
        stream, number = self.shared._take()
        last = self.runs[-1] if self.runs else None
        if last and (*last[:2], last[2] + last[3]) == (*stream, number):
            last[3] += 1
        else:
            self.runs.append([*stream, number, 1])
        self.noted += 1
        return stream, number


class Seeded(Source):
    """A dataset that may draw random numbers."""

    passes: Any = None

    def start_notes(self, is_resuming: bool) -> None:
        self.passes = self.passes and NotedPasses(self.passes)

    def notes(self) -> Any:
        own = self.passes
        return own and [copy.deepcopy(own.runs), own.shared.stream, own.shared.number]

    def take_notes(self, notes: Any) -> None:
        if notes and self.passes:
            self.passes.runs, stream, number = notes
            self.passes.noted = sum(run[3] for run in self.passes.runs)
            self.passes.shared.restart(Stream(*stream), number)
