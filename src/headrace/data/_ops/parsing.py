"""Parses Examples a block at a time for a map that asks for a VarLenFeature of each.

No batching rule can do this, because the results differ in shape from row to row.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.dispatch import run_reference
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Effect
from headrace._engine.core.static import static_value
from headrace.data._ops.source import Call, Items, Source, Stage, rows

_RECORDS_AT_ONCE = 64


class _Parsed(Stage):
    """Each record, followed by what a ParseExampleV2 node gives for it."""

    def __init__(self, source: Source, node: Operation) -> None:
        super().__init__(source)
        self._parse = run_reference(node.definition, node.attrs, node.origin)
        self._settings = [static_value(tensor) for tensor in node.inputs[1:]]
        self._sparse = node.attrs["num_sparse"]

    def _one(self, item: Any) -> Any:
        try:
            return (*item, *self._parse(*item, *self._settings)) if type(item) is tuple else item
        except errors.OpError as error:
            return error

    def _rows(self, block: Any) -> Iterable[Any]:
        parsed, count = self._one(block), self._sparse
        if type(parsed) is not tuple:
            return map(self._one, rows(block))
        indices, values, shapes = [], [], []
        for where, found in zip(parsed[1 : 1 + count], parsed[1 + count :], strict=False):
            bounds = np.searchsorted(where[:, 0], np.arange(len(block[0]) + 1))
            spans = list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))
            indices.append(map(where[:, 1:].copy().__getitem__, spans))
            values.append(map(found.__getitem__, spans))
            shapes.append(np.diff(bounds)[:, None])
        sparse = zip(*indices, *values, *shapes, strict=True)
        others = rows((parsed[0], *parsed[1 + 3 * count :]))
        return (row[:1] + parts + row[1:] for row, parts in zip(others, sparse, strict=True))

    def elements(self) -> Items:
        return itertools.chain.from_iterable(map(self._rows, self.source.blocks(_RECORDS_AT_ONCE)))

    def cardinality(self) -> int:
        return self.source.cardinality()


def _parses_argument(node: Operation, function: Function) -> bool:
    attrs = node.attrs
    return (
        node.type == "ParseExampleV2"
        and node.inputs[0] is function.inputs[0]
        and node.inputs[0].shape.rank == 0
        and node.inputs[1].shape.num_elements() == 0  # The examples have no names.
        and bool(attrs["num_sparse"] and not attrs["ragged_value_types"])
        and all(shape.is_fully_defined() for shape in attrs["dense_shapes"])
        and all(static_value(tensor) is not None for tensor in node.inputs[1:])
    )


def parse_early(source: Source, call: Call) -> tuple[Source, Call]:
    """The same map, with its parsing moved into its source if that is possible."""
    row = call.function
    if len(row.inputs) == 1 + len(call.captured):
        for node in itertools.takewhile(lambda node: node.effect is not Effect.WRITES, row.nodes):
            if _parses_argument(node, row):
                inputs = [row.inputs[0], *node.outputs, *row.inputs[1:]]
                rest = Function(f"{row.name}_rest", row.graph, inputs, row.outputs, row.targets)
                rest = vars(row).setdefault("after_parsing", rest)  # It is compiled once.
                return _Parsed(source, node), Call(rest, call.captured)
    return source, call
