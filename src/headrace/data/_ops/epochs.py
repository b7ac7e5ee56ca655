"""Datasets that make several passes over another, or keep one."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from typing import Any

from headrace._engine.core.origin import Origin
from headrace._engine.ops.files import permitted_path
from headrace.data._ops.positions import own_copy, reading, stages
from headrace.data._ops.selecting import INPUT
from headrace.data._ops.source import (
    INFINITE,
    NAMED,
    Items,
    Source,
    Stage,
    dataset_op,
    define_maker,
)
from headrace.data._ops.sources import Listed

_MARKS = 64  # A reader that is further behind than this many epochs resumes from the first.


def _passes_in(source: Source, into_caches: bool) -> list[Any]:
    found = (getattr(stage, "passes", None) for stage in stages(source, into_caches))
    return [passes for passes in found if passes]


@dataset_op("RepeatDataset", f"{INPUT}, count: int64", **NAMED)
class Repeat(Stage):
    # In a reader's own copy, for each recent epoch: its number, the count of elements before it,
    # and how many passes each random stage had made.
    _marks: Any = None
    _resumed: Any = None  # The epoch under way, the count of elements so far, and the epoch's rest.

    def __init__(self, source: Source, count: int) -> None:
        super().__init__(source)
        self._count = count

    def _epochs(self, size: int) -> Items:
        """Blocks of a size, or for 0 elements."""
        first, given, rest = self._resumed or (0, 0, None)
        marks = self._marks
        passes = [] if marks is None else _passes_in(self.source, False)
        if marks and rest is None:
            marks.clear()
        for epoch in itertools.count(first) if self._count < 0 else range(first, self._count):
            if marks is not None and rest is None:
                marks.append((epoch, given, [each.taken for each in passes]))
            item, source = None, rest or self.source
            for item in source.blocks(size) if size else source.elements():
                given += len(item[0]) if size and type(item) is tuple else 1
                yield item
            if item is None and self._count < 0 and rest is None:
                return
            rest = None

    def elements(self) -> Items:
        return self._epochs(0)

    def blocks(self, size: int) -> Items:
        if 0 <= self.source.cardinality() < size or not self.is_pure:
            return super().blocks(size)
        return self._epochs(size)

    def cardinality(self) -> int:
        count = self.source.cardinality()
        if count == 0 or self._count == 0:
            return 0
        return INFINITE if self._count < 0 else count if count < 0 else count * self._count

    def start_notes(self, is_resuming: bool) -> None:
        self._marks = collections.deque(maxlen=_MARKS)

    def notes(self) -> Any:
        return list(self._marks)

    def take_notes(self, notes: Any) -> None:
        self._marks.extend(notes)

    def after(self, count: int) -> Source:
        while self._marks and self._marks[-1][1] > count:
            self._marks.pop()
        if not self._marks:
            return super().after(count)
        epoch, given, taken = self._marks[-1]
        for passes, number in zip(_passes_in(self.source, False), taken, strict=True):
            passes.taken = number
        for inner in stages(self.source, False):
            if isinstance(inner, Repeat):
                inner._marks.clear()  # They may be of a later epoch.
        return reading(self, self.source, _resumed=(epoch, count, self.source.after(count - given)))


@dataclasses.dataclass
class _Contents:
    elements: Source | None = None
    filler: Source | None = None


class MemoryCache(Stage):
    """Keeps the elements of the first complete pass."""

    shared = "source", "_filler", "_next_filler"
    unhashed = "_contents", "_filler", "_next_filler", "_is_resuming"
    _filler: Any = None
    _next_filler: Any = None
    _is_resuming = False

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._contents = _Contents()

    def _fill(self, source: Source) -> Items:
        kept, contents = [], self._contents
        # After `take`, a reader that knows the length may never ask for the end.
        count = source.cardinality()
        for item in source.elements():
            if type(item) is tuple:
                kept.append(item)
                if len(kept) == count:
                    contents.filler, contents.elements = source, Listed(kept)
            yield item
        contents.filler, contents.elements = source, Listed(kept)

    def elements(self) -> Items:
        if (kept := self._contents.elements) is not None:
            self._filler = self._contents.filler
            return kept.elements()
        self._filler, self._next_filler = self._next_filler or own_copy(self.source), None
        return self._fill(self._filler)

    def cardinality(self) -> int:
        return self.source.cardinality()

    def start_notes(self, is_resuming: bool) -> None:
        self._filler, self._next_filler, self._is_resuming = None, None, is_resuming
        if is_resuming and self._contents.elements and _passes_in(self.source, True):
            self._contents = _Contents()  # What is kept may be in another order.

    def filler(self) -> Source:
        if self._filler is None and not self._is_resuming:
            self._filler = self._contents.filler
        if self._filler is None:
            self._filler = self._next_filler = own_copy(self.source, self._is_resuming)
        return self._filler


def _cache(source: Source, filename: bytes, *, origin: Origin | None) -> Source:
    if not filename:
        return source if source.table() else MemoryCache(source)
    from headrace.data._ops.storing import FileCache

    return FileCache(source, permitted_path(filename + b".elements", origin, writing=True))


define_maker("CacheDataset", f"{INPUT}, filename: string", _cache, **NAMED)
