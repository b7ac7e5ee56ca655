"""Datasets that read several others."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from headrace._engine.core.function import Function, all_nodes
from headrace._engine.core.registry import Effect
from headrace._engine.ops._seeds import draws_seeded, stream_of_seeds
from headrace.data._ops.mapping import CALLING
from headrace.data._ops.passes import Passes, Seeded, serials
from headrace.data._ops.positions import stages
from headrace.data._ops.selecting import INPUT, Relay
from headrace.data._ops.source import (
    AUTOTUNE,
    FUNC,
    INFINITE,
    NAMED,
    TYPED,
    UNKNOWN,
    Call,
    Element,
    Items,
    Source,
    Stage,
    at_least,
    blocks_of,
    dataset_op,
    invalid,
    pieces,
    source_in,
)
from headrace.data._ops.threads import core_count, read_ahead

_CYCLE = f"{CALLING}, cycle_length: int64, block_length: int64"


@dataset_op("ZipDataset", "input_datasets: N * variant", **NAMED)
class Zip(Source):
    def __init__(self, sources: list[Source]) -> None:
        self._sources = sources
        self.is_pure = all(source.is_pure for source in sources)

    def elements(self) -> Items:
        for items in zip(*[source.elements() for source in self._sources], strict=False):
            failure = next((item for item in items if type(item) is not tuple), None)
            yield failure or sum(items, ())

    def blocks(self, size: int) -> Items:
        table = self.table()
        return super().blocks(size) if table is None else iter(pieces(table, size))

    def cardinality(self) -> int:
        counts = [source.cardinality() for source in self._sources]
        return (
            UNKNOWN if UNKNOWN in counts else min((n for n in counts if n >= 0), default=INFINITE)
        )

    def table(self) -> Element | None:
        tables: list[Any] = [source.table() for source in self._sources]
        if not all(tables):
            return None
        count = min(len(table[0]) for table in tables)
        return tuple(array[:count] for table in tables for array in table)

    def after(self, count: int) -> Source:
        return Zip([source.after(count) for source in self._sources])


@dataset_op("ConcatenateDataset", f"{INPUT}, another_dataset: variant", **NAMED)
class Concatenate(Relay):
    def __init__(self, source: Source, other: Source) -> None:
        super().__init__(source)
        self._other, self.is_pure = other, source.is_pure and other.is_pure

    def relay(self, read: Callable[[Source], Items]) -> Items:
        yield from read(self.source)
        yield from read(self._other)

    def cardinality(self) -> int:
        counts = self.source.cardinality(), self._other.cardinality()
        return INFINITE if INFINITE in counts else UNKNOWN if UNKNOWN in counts else sum(counts)


def _only_makes_datasets(function: Function) -> bool:
    """Whether a function is pure but for its dataset ops, which all count as reading state."""
    return all(
        all(map(_only_makes_datasets, node.functions()))
        and (node.definition.effect is Effect.NONE or "Dataset" in node.type)
        and not node.type.startswith("_")
        for node in function.nodes
    )


def opened(result: Any, read: Callable[[Source], Items] = lambda s: s.elements()) -> Items:
    """A stream of the dataset that a function returned, or of its error."""
    return read(source_in(result[0])) if type(result) is tuple else iter((result,))


@dataset_op("FlatMapDataset", CALLING, f=FUNC, **NAMED)
class FlatMap(Stage, Seeded):
    def __init__(self, source: Source, captured: Any, *, f: Function) -> None:
        super().__init__(source)
        self._call = Call(f, captured)
        known = [array.item() for array in captured if array.dtype == object and not array.ndim]
        self.is_pure &= _only_makes_datasets(f) and all(getattr(x, "is_pure", True) for x in known)
        if any(node.type in ("ShuffleDataset", "RandomDatasetV2") for node in all_nodes(f)):
            self.passes = Passes(0, 0, True)

    def _seeded(self, words: Any, item: Any) -> Any:
        """The function's result. Its new stages that have no seed get one that can be saved."""
        before, result = next(serials), self._call(item)
        for stage in stages(source_in(result[0])) if type(result) is tuple else ():
            passes: Any = getattr(stage, "passes", None)
            if passes and not passes.is_seeded and passes.serial > before:
                getattr(passes, "shared", passes).restart(stream_of_seeds(next(words), next(words)))
        return result

    def _results(self) -> Items:
        if not self.passes:
            return map(self._call, self.source.elements())
        words = self.passes.next().each_word()
        return (self._seeded(words, item) for item in self.source.elements())

    def elements(self) -> Items:
        return itertools.chain.from_iterable(map(opened, self._results()))

    def blocks(self, size: int) -> Items:
        if not self.is_pure:
            return super().blocks(size)
        results = self._results()
        return (b for result in results for b in opened(result, lambda s: s.blocks(size)))


@dataset_op("InterleaveDataset", _CYCLE, f=FUNC, **NAMED)
@dataset_op(
    "ParallelInterleaveDatasetV4",
    f"{_CYCLE}, buffer_output_elements: int64, prefetch_input_elements: int64, "
    "num_parallel_calls: int64",
    f=FUNC,
    deterministic="default",
    **NAMED,
)
class Interleave(FlatMap):
    def __init__(
        self, source: Source, captured: Any, cycle: int, block: int, depth: int = 0,
        early: int = 0, width: int = 1, *, f: Function,
    ) -> None:  # fmt: skip
        super().__init__(source, captured, f=f)
        width = 1 if depth == 0 else width
        automatic = core_count() if width in (1, AUTOTUNE) else min(width, core_count())
        self._cycle, self._block = automatic if cycle == AUTOTUNE else cycle, block
        at_least(1, cycle_length=self._cycle, block_length=block)
        if width != AUTOTUNE:
            at_least(1, num_parallel_calls=width)
        if draws_seeded(f):  # The datasets share their random ops, so they must take turns.
            width = 1
        self._depth = 0 if width == 1 else 2 * block if depth == AUTOTUNE else depth
        self._at_once = width != AUTOTUNE and not self.is_pure

    def _streams(self) -> Items:
        for stream in map(opened, self._results()):
            yield read_ahead(stream, self._depth, self._at_once) if self._depth else stream

    def elements(self) -> Items:
        streams, block = self._streams(), self._block
        slots: list[Any] = [None] * self._cycle
        has_more = True
        while has_more or any(slots):
            for index, stream in enumerate(slots):
                if stream is None and has_more:
                    stream = slots[index] = next(streams, None)
                    has_more = stream is not None
                left = block if stream is not None else 0
                while left:
                    item = next(stream, None)
                    if item is None:
                        slots[index] = None
                        break
                    left -= 1
                    yield item

    def blocks(self, size: int) -> Items:
        return super().blocks(size) if self._cycle == 1 else blocks_of(self.elements(), size)

    def outline(self) -> str:
        return f"Interleave(cycle_length={self._cycle}, block_length={self._block})"


@dataset_op(
    "DirectedInterleaveDataset",
    "selector_input_dataset: variant, data_input_datasets: N * variant",
    stop_on_empty_dataset=False,
    **TYPED,
)
class Directed(Stage):
    def __init__(self, selector: Source, sources: Any, *, stop_on_empty_dataset: bool) -> None:
        super().__init__(selector)
        self._sources, self._stops = sources, stop_on_empty_dataset
        self.is_pure &= all(source.is_pure for source in sources)

    def elements(self) -> Items:
        streams = dict(enumerate(source.elements() for source in self._sources))
        for choice in self.source.elements():
            if type(choice) is not tuple:
                yield choice
            elif not 0 <= (index := int(choice[0])) < len(self._sources):
                yield invalid(f"The choice {index} is not one of {len(self._sources)} datasets.")
            elif index in streams:
                if (item := next(streams[index], None)) is not None:
                    yield item
                    continue
                del streams[index]
                if self._stops or not streams:
                    return

    def cardinality(self) -> int:
        counts = [source.cardinality() for source in (self.source, *self._sources)]
        return INFINITE if set(counts) == {INFINITE} else UNKNOWN
