"""Datasets that pass on some or all elements of another, unchanged."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from headrace._engine.core import errors
from headrace.data._ops.positions import reading
from headrace.data._ops.source import (
    AUTOTUNE,
    INFINITE,
    NAMED,
    TYPED,
    UNKNOWN,
    Items,
    Source,
    Stage,
    at_least,
    cut,
    dataset_op,
    define_maker,
    invalid,
)
from headrace.data._ops.threads import read_ahead

INPUT = "input_dataset: variant"
_COUNTED = f"{INPUT}, count: int64"


class Relay(Stage):
    """A stage that treats a stream of elements and one of blocks alike."""

    def relay(self, read: Callable[[Source], Items]) -> Items:
        """The stream, given how to start one of a dataset."""
        return read(self.source)

    def elements(self) -> Items:
        return self.relay(lambda source: source.elements())

    def blocks(self, size: int) -> Items:
        return self.relay(lambda source: source.blocks(size))

    def cardinality(self) -> int:
        return self.source.cardinality()


define_maker("OptionsDataset", INPUT, lambda source: source, serialized_options=str, **NAMED)


@dataset_op(
    "PrefetchDataset",
    f"{INPUT}, buffer_size: int64",
    slack_period=0,
    legacy_autotune=True,
    buffer_size_min=0,
    **NAMED,
)
class Prefetch(Relay):
    def __init__(self, source: Source, depth: int) -> None:
        at_least(AUTOTUNE, buffer_size=depth)
        super().__init__(source)
        self._depth, self._at_once = depth, depth != AUTOTUNE and not source.is_pure

    def elements(self) -> Items:
        return read_ahead(self.source.elements(), self._depth, self._at_once)

    def blocks(self, size: int) -> Items:
        if self._at_once:
            return Source.blocks(self, size)
        depth = self._depth if self._depth == AUTOTUNE else -(-self._depth // size)
        return read_ahead(self.source.blocks(size), depth, False)

    def after(self, count: int) -> Source:
        return reading(self, self.source.after(count))

    def outline(self) -> str:
        return ""


@dataset_op("TakeDataset", _COUNTED, **NAMED)
class Take(Stage):
    def __init__(self, source: Source, count: int) -> None:
        super().__init__(source)
        self._count = sys.maxsize if count < 0 else count

    def _first(self, items: Items, are_blocks: bool) -> Items:
        left = self._count
        while left > 0 and (item := next(items, None)) is not None:
            if type(item) is tuple:
                item = cut(item, 0, left) if are_blocks else item
                left -= len(item[0]) if are_blocks else 1
            yield item

    def elements(self) -> Items:
        return self._first(self.source.elements(), False)

    def blocks(self, size: int) -> Items:
        return self._first(self.source.blocks(size), True) if self.is_pure else super().blocks(size)

    def cardinality(self) -> int:
        count = self.source.cardinality()
        if self._count == sys.maxsize or (count == UNKNOWN and self._count):
            return count
        return self._count if count < 0 else min(count, self._count)

    def table(self) -> Any:
        table = self.source.table()
        return table and cut(table, 0, self._count)

    def after(self, count: int) -> Source:
        if count >= self._count:
            return super().after(count)
        left = self._count if self._count == sys.maxsize else self._count - count
        return Take(self.source.after(count), left)


@dataset_op("SkipDataset", _COUNTED, **NAMED)
class Skip(Stage):
    def __init__(self, source: Source, count: int) -> None:
        super().__init__(source)
        self._count = count

    def _rest(self, items: Items, are_blocks: bool) -> Items:
        left = self._count
        while left > 0 and (item := next(items, None)) is not None:
            if type(item) is not tuple:
                yield item
            elif (left := left - (len(item[0]) if are_blocks else 1)) < 0:
                yield cut(item, left, None)
        if self._count >= 0:
            yield from items

    def elements(self) -> Items:
        return self._rest(self.source.elements(), False)

    def blocks(self, size: int) -> Items:
        return self._rest(self.source.blocks(size), True) if self.is_pure else super().blocks(size)

    def cardinality(self) -> int:
        count = self.source.cardinality()
        return count if count < 0 else 0 if self._count < 0 else max(0, count - self._count)

    def table(self) -> Any:
        table = self.source.table() if self._count >= 0 else None
        return table and cut(table, self._count, None)

    def after(self, count: int) -> Source:
        return self if self._count < 0 else self.source.after(self._count + count)


@dataset_op(
    "ShardDataset", f"{INPUT}, num_shards: int64, index: int64", require_non_empty=False, **NAMED
)
class Shard(Stage):
    def __init__(self, source: Source, shards: int, index: int, *, require_non_empty: bool) -> None:
        self._is_hint = shards == -1  # SHARD_HINT, which a strategy replaces before it is read.
        at_least(1, num_shards=abs(shards) if self._is_hint else shards)
        if not 0 <= index < shards and not self._is_hint:
            raise ValueError(f"index must be between 0 and {shards - 1}, got {index}.")
        super().__init__(source)
        self._shards, self._index, self._needs_all = shards, index, require_non_empty

    def elements(self) -> Items:
        if self._is_hint:
            yield errors.FailedPreconditionError.of(
                "SHARD_HINT needs a distribution strategy, and the auto-shard policy HINT."
            )
            return
        position = 0
        for item in self.source.elements():
            if type(item) is not tuple or position % self._shards == self._index:
                yield item
            position += type(item) is tuple
        if self._needs_all and position < self._shards:
            yield invalid(f"The dataset has {position} elements for {self._shards} shards.")

    def cardinality(self) -> int:
        count = UNKNOWN if self._is_hint else self.source.cardinality()
        return count if count < 0 else len(range(self._index, count, self._shards))

    def outline(self) -> str:
        return f"Shard({self._shards}, {self._index})"


@dataset_op("UniqueDataset", INPUT, **NAMED)
class Unique(Stage):
    def __init__(self, source: Source) -> None:
        super().__init__(source)

    def elements(self) -> Items:
        seen = set()
        for item in self.source.elements():
            key = (item[0].shape, *item[0].flat) if type(item) is tuple else item
            if key not in seen:
                seen.add(key)
                yield item


@dataset_op("IgnoreErrorsDataset", INPUT, log_warning=False, **TYPED)
class IgnoreErrors(Relay):
    def __init__(self, source: Source, *, log_warning: bool) -> None:
        super().__init__(source)
        self._warns = log_warning

    def relay(self, read: Callable[[Source], Items]) -> Items:
        for item in read(self.source):
            if type(item) is tuple:
                yield item
            elif self._warns:
                import logging

                logging.getLogger("tensorflow").warning("A dataset skips an error: %s", item)

    def cardinality(self) -> int:
        return UNKNOWN


@dataset_op("AssertCardinalityDataset", f"{INPUT}, cardinality: int64", **TYPED)
class AssertCardinality(Stage):
    def __init__(self, source: Source, expected: int) -> None:
        super().__init__(source)
        self._expected = expected

    def _mismatch(self, found: str) -> errors.OpError:
        expected = "infinitely many" if self._expected == INFINITE else self._expected
        return errors.FailedPreconditionError.of(
            f"Input dataset was expected to contain {expected} elements but contained {found}."
        )

    def elements(self) -> Items:
        count = 0
        for item in self.source.elements():
            count += type(item) is tuple
            if count > self._expected >= 0:
                yield self._mismatch(f"at least {count}")
                return
            yield item
        if count != self._expected:
            yield self._mismatch(f"only {count}")

    def cardinality(self) -> int:
        return self._expected
