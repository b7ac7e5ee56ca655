"""Datasets that join elements into batches, or split them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace.data._ops.positions import reading
from headrace.data._ops.selecting import INPUT
from headrace.data._ops.source import (
    NAMED,
    TYPED,
    UNKNOWN,
    Element,
    Items,
    Source,
    Stage,
    at_least,
    cut,
    dataset_op,
    invalid,
    pieces,
    rows_of,
    stacked_column,
)


def _joined(blocks: list[Element]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    position = 0
    for block in blocks:
        for index, (first, array) in enumerate(zip(blocks[0], block, strict=True)):
            if first.shape[1:] != array.shape[1:]:
                return invalid(
                    f"Cannot batch tensors with different shapes in component {index}. First "
                    f"element had shape {list(first.shape[1:])} and element {position} had shape "
                    f"{list(array.shape[1:])}. Use padded_batch or ragged_batch."
                )
        position += len(block[0])
    return tuple(map(np.concatenate, zip(*blocks, strict=True)))


def _recut(blocks: Items, sizes: Iterable[int], drop_remainder: bool) -> Items:
    """Blocks of exactly the given sizes. An error costs the batch that it falls in."""
    sizes = iter(sizes)
    pending: list[Element] = []
    size = missing = next(sizes)
    for block in blocks:
        if type(block) is not tuple:
            pending, missing = [], size
            yield block
            continue
        count = len(block[0])
        while block and count >= missing:
            head = block if count == missing else cut(block, 0, missing)
            block = () if count == missing else cut(block, missing, None)
            yield _joined([*pending, head])
            pending, count = [], count - missing
            size = missing = next(sizes)
        if count:
            pending.append(block)
            missing -= count
    if pending and not drop_remainder:
        yield _joined(pending)


@dataset_op(
    "BatchDatasetV2",
    f"{INPUT}, batch_size: int64, drop_remainder: bool",
    parallel_copy=False,
    **NAMED,
)
class Batch(Stage):
    def __init__(self, source: Source, size: int, drop_remainder: bool) -> None:
        at_least(1, batch_size=size)
        super().__init__(source)
        self._size, self._drops = size, drop_remainder

    def elements(self) -> Items:
        return _recut(self.source.blocks(self._size), itertools.repeat(self._size), self._drops)

    def after(self, count: int) -> Source:
        return reading(self, self.source.after(count * self._size))

    def outline(self) -> str:
        return f"{type(self).__name__}({self._size})"

    def cardinality(self) -> int:
        count = self.source.cardinality()
        return (
            count if count < 0 else count // self._size if self._drops else -(-count // self._size)
        )


def _padded(column: Sequence[np.ndarray], shape: list[int], padding: np.ndarray) -> np.ndarray:
    found = [array.shape for array in column]
    distinct = dict.fromkeys(found)
    for sizes in distinct:
        if len(sizes) != len(shape) or any(0 <= n < m for n, m in zip(shape, sizes, strict=True)):
            raise ValueError(f"An element of shape {list(sizes)} does not fit {shape}.")
    largest = map(max, zip(*distinct, strict=True))
    sizes = tuple(
        most if wanted < 0 else wanted for wanted, most in zip(shape, largest, strict=True)
    )
    if [*distinct] == [sizes]:
        return stacked_column(column)
    batch = np.full((len(column), *sizes), padding, column[0].dtype)
    if all(each[1:] == sizes[1:] for each in distinct):  # Only the lengths differ.
        lengths = np.array([each[0] for each in found])
        batch[np.arange(sizes[0]) < lengths[:, None]] = np.concatenate(column)
        return batch
    for index, array in enumerate(column):
        corner: Any = (index, *map(slice, array.shape), ...)
        batch[corner] = array
    return batch


@dataset_op(
    "PaddedBatchDatasetV2",
    f"{INPUT}, batch_size: int64, padded_shapes: N * int64, padding_values: *Toutput_types, "
    "drop_remainder: bool",
    parallel_copy=False,
    output_shapes=Attr("list(shape)"),
    metadata="",
)
class PaddedBatch(Batch):
    def __init__(self, source: Source, size: int, shapes: Any, paddings: Any, drop: bool) -> None:
        super().__init__(source, size, drop)
        self._shapes, self._paddings = shapes, paddings

    def _batch(self, elements: list[Element]) -> Any:
        try:
            return tuple(map(_padded, zip(*elements, strict=True), self._shapes, self._paddings))
        except ValueError as error:
            return errors.DataLossError.of(f"padded_batch cannot pad to a smaller size. {error}")

    def elements(self) -> Items:
        pending: list[Element] = []
        for item in self.source.elements():
            pending.append(item)
            if type(item) is not tuple or len(pending) == self._size:
                yield self._batch(pending) if type(item) is tuple else item
                pending = []
        if pending and not self._drops:
            yield self._batch(pending)


def _as_block(item: Any) -> Any:
    if type(item) is tuple:
        lengths = {array.shape[:1] for array in item}
        if len(lengths) != 1 or () in lengths:
            shapes = [list(array.shape) for array in item]
            return invalid(f"To unbatch, all components need the same first size, got {shapes}.")
    return item


@dataset_op("UnbatchDataset", INPUT, **NAMED)
class Unbatch(Stage):
    def __init__(self, source: Source) -> None:
        super().__init__(source)

    def elements(self) -> Items:
        return rows_of(map(_as_block, self.source.elements()))

    def blocks(self, size: int) -> Items:
        if not self.is_pure:
            return super().blocks(size)
        return (part for item in self.source.elements() for part in pieces(_as_block(item), size))

    def cardinality(self) -> int:
        count = self.source.cardinality()
        rows = next(filter(None, (s.sizes[0] for s in self.source.shapes if s.sizes)), None)
        return count if count <= 0 else count * rows if rows else UNKNOWN


@dataset_op("RebatchDatasetV2", f"{INPUT}, batch_sizes: int64, drop_remainder: bool", **TYPED)
class Rebatch(Stage):
    def __init__(self, source: Source, sizes: Any, drop_remainder: bool) -> None:
        super().__init__(source)
        self._sizes, self._drops = np.ravel(sizes).tolist(), drop_remainder
        at_least(0, batch_size=min(self._sizes))
        at_least(1, batch_size=max(self._sizes))

    def elements(self) -> Items:
        blocks = map(_as_block, self.source.elements())
        return _recut(blocks, itertools.cycle(self._sizes), self._drops)
