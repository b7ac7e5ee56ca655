"""Datasets of windows and groups."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.function import Function
from headrace._engine.core.resources import box
from headrace.data._ops.combining import opened
from headrace.data._ops.selecting import INPUT
from headrace.data._ops.source import (
    FUNC,
    NAMED,
    TYPED,
    Call,
    Element,
    Items,
    Source,
    Stage,
    at_least,
    checked,
    dataset_op,
    invalid,
)
from headrace.data._ops.sources import Listed


def _grouping_op(op_type: str, roles: Sequence[str], **attrs: Any) -> Any:
    captures = [f"{role}_func_other_arguments: *T{role}_func_other_arguments" for role in roles]
    functions = {f"{role}_func": FUNC for role in roles}
    return dataset_op(op_type, ", ".join([INPUT, *captures]), **functions, **attrs)


@dataset_op(
    "WindowDataset",
    f"{INPUT}, size: int64, shift: int64, stride: int64, drop_remainder: bool",
    **NAMED,
)
class Window(Stage):
    def __init__(self, source: Source, size: int, shift: int, stride: int, drop: bool) -> None:
        at_least(1, size=size, shift=shift, stride=stride)
        super().__init__(source)
        self._span, self._shift, self._stride = (size - 1) * stride + 1, shift, stride
        self._drops = drop

    def elements(self) -> Items:
        items, held = self.source.elements(), collections.deque[Any]()
        while True:
            held.extend(itertools.islice(items, self._span - len(held)))
            if not held or (self._drops and len(held) < self._span):
                return
            window = list(held)[:: self._stride]
            failure = next((item for item in window if type(item) is not tuple), None)
            yield failure or tuple(
                box(Listed([(array,) for array in column])) for column in zip(*window, strict=True)
            )
            for _ in range(self._shift):
                if (held.popleft() if held else next(items, None)) is None:
                    return

    def cardinality(self) -> int:
        count = self.source.cardinality()
        last = count - self._span + 1 if self._drops else count
        return count if count < 0 else len(range(0, last, self._shift))


@_grouping_op("GroupByWindowDataset", ["key", "reduce", "window_size"], **NAMED)
class GroupByWindow(Stage):
    def __init__(
        self, source: Source, *captured: Any, key_func: Function, reduce_func: Function,
        window_size_func: Function,
    ) -> None:  # fmt: skip
        functions = key_func, reduce_func, window_size_func
        self._key, self._reduce, self._size = calls = [*map(Call, functions, captured)]
        super().__init__(source, *calls)

    def _reduced(self, key: int, group: list[Element]) -> Items:
        return opened(self._reduce((np.array(key, np.int64), box(Listed(group)))))

    def elements(self) -> Items:
        groups: dict[int, list[Element]] = {}
        sizes: dict[int, int] = {}
        for item in self.source.elements():
            result = self._key(item)
            if type(result) is not tuple:
                yield result
                continue
            key = int(result[0])
            if key not in sizes:
                sizes[key] = int(checked(self._size(result))[0])
            if sizes[key] < 1:
                yield invalid(f"Window size must be greater than zero, but got {sizes[key]}.")
                continue
            groups.setdefault(key, []).append(item)
            if len(groups[key]) == sizes[key]:
                yield from self._reduced(key, groups.pop(key))
        for key in sorted(groups):
            yield from self._reduced(key, groups[key])


@_grouping_op("GroupByReducerDataset", ["key", "init", "reduce", "finalize"], **TYPED)
class GroupByReducer(Stage):
    def __init__(
        self, source: Source, *captured: Any, key_func: Function, init_func: Function,
        reduce_func: Function, finalize_func: Function,
    ) -> None:  # fmt: skip
        self._calls = [*map(Call, (key_func, init_func, reduce_func, finalize_func), captured)]
        super().__init__(source, *self._calls)

    def elements(self) -> Items:
        key_of, start, reduce, finalize = self._calls
        states: dict[int, Element] = {}
        for item in self.source.elements():
            result = key_of(item)
            if type(result) is not tuple:
                yield result
                continue
            key = int(result[0])
            state = states[key] if key in states else checked(start(result))
            states[key] = checked(reduce(state + item))
        for key in sorted(states):
            yield finalize(states[key])
