"""Datasets of tensors, numbers and Python generators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.state import override, state
from headrace._engine.ops.callbacks import callback_error
from headrace.data._ops.source import (
    NAMED,
    TYPED,
    Element,
    Items,
    Source,
    dataset_op,
    pieces,
    rows,
    rows_of,
)

_COMPONENTS = "components: *Toutput_types"
_SHAPED: dict[str, Any] = {"output_shapes": Attr("list(shape)"), "metadata": ""}
_NUMBERS_AT_ONCE = 256


class Listed(Source):
    """Elements that are in a list."""

    def __init__(self, items: Sequence[Element]) -> None:
        self.items = items

    def elements(self) -> Items:
        return iter(self.items)

    def cardinality(self) -> int:
        return len(self.items)


@dataset_op("TensorDataset", _COMPONENTS, **_SHAPED)
class Single(Listed):
    def __init__(self, components: list[np.ndarray]) -> None:
        super().__init__([tuple(components)])


@dataset_op("TensorSliceDataset", _COMPONENTS, is_files=False, replicate_on_split=False, **_SHAPED)
class Slices(Source):
    def __init__(self, components: Sequence[np.ndarray]) -> None:
        lengths = {array.shape[:1] for array in components}
        if len(lengths) != 1 or () in lengths:
            shapes = [array.shape for array in components]
            raise ValueError(f"all components must have the same first size, got shapes {shapes}.")
        self._table = tuple(components)

    def elements(self) -> Items:
        return iter(rows(self._table))

    def blocks(self, size: int) -> Items:
        return iter(pieces(self._table, size))

    def cardinality(self) -> int:
        return len(self._table[0])

    def table(self) -> Element:
        return self._table


@dataset_op(
    "RangeDataset", "start: int64, stop: int64, step: int64", replicate_on_split=False, **NAMED
)
class Range(Source):
    def __init__(self, start: int, stop: int, step: int, *, output_types: Any) -> None:
        if step == 0:
            raise ValueError("step must be a non-zero integer.")
        self._numbers, self._dtype = range(start, stop, step), output_types[0].numpy
        self._count = max(0, -((start - stop) // step))

    def elements(self) -> Items:
        return rows_of(self.blocks(_NUMBERS_AT_ONCE))

    def blocks(self, size: int) -> Items:
        for start in range(0, self._count, size):
            part = self._numbers[start : start + size]
            numbers = np.arange(len(part), dtype=np.int64) * part.step + part.start
            yield (numbers.astype(self._dtype, copy=False),)

    def cardinality(self) -> int:
        # A range up to the largest integer is how a counter is written.
        return -1 if abs(self._numbers.stop) >= 2**63 - 1 else self._count


@dataset_op("_PythonDataset", "arguments: *Targuments", **TYPED)
class Generated(Source):
    """The items of a Python iterator. Its maker travels with the node, as a py_function does."""

    is_pure, is_generated = False, True

    def __init__(self, arguments: list[np.ndarray], *, _callback: Callable[..., Items]) -> None:
        if _callback is None:
            raise errors.NotFoundError.of(
                "this dataset reads a Python generator of the program that built the graph. "
                "Files do not hold such generators."
            )
        self._arguments, self._make = arguments, _callback

    def elements(self) -> Items:
        items = None
        while True:
            try:
                with override(state, graph=None, recorders=(), store=None):
                    items = items or self._make(self._arguments)
                    item = next(items, None)
            except Exception as error:
                item = callback_error(error)
                item.__cause__ = None if item is error else error
                items = items or iter(())
            if item is None:
                return
            yield item
