"""Parses Examples a block at a time for a map that asks for features of varying length.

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

_RECORDS_AT_ONCE = 128


def _spans(splits: np.ndarray) -> Iterable[slice]:
    return itertools.starmap(slice, itertools.pairwise(splits.tolist()))


def _values(column: Any, inner: Any = ()) -> Iterable[np.ndarray]:
    """Each record's values, in rows of the shape `inner`. Raises ValueError if they do not fit."""
    splits = np.concatenate([[0], np.cumsum(np.maximum(column.counts, 0))])
    size = int(np.prod(inner))
    if not size or (splits % size).any():
        raise ValueError
    return map(column.values.reshape(-1, *inner).__getitem__, _spans(splits // size))


class _Parsed(Stage):
    """For each record, some of the record itself and the outputs of a ParseExampleV2 node."""

    def __init__(self, source: Source, node: Operation, wanted: list[int]) -> None:
        super().__init__(source)
        self._node, self._wanted = node, wanted
        self._parse = run_reference(node.definition, node.attrs, node.origin)
        self._settings: Any = [static_value(tensor) for tensor in node.inputs[1:]]

    def _one(self, item: Any) -> Any:
        if type(item) is not tuple:
            return item
        try:
            parsed = (*item, *self._parse(*item, *self._settings))
        except errors.OpError as error:
            return error
        return tuple([parsed[index] for index in self._wanted])

    def _columns(self, records: np.ndarray) -> list[Iterable[np.ndarray]]:
        from headrace._engine.formats.message_ops.features import Batch

        attrs, batch = self._node.attrs, Batch(records)
        types = attrs["sparse_types"], attrs["Tdense"], attrs["ragged_value_types"]
        keys = [key for group in self._settings[1:4] for key in group.ravel().tolist()]
        found = iter(batch.columns(keys, [*itertools.chain(*types)]))
        sparse, dense, ragged = ([next(found) for _ in group] for group in types)

        def whole(array: np.ndarray) -> Iterable[np.ndarray]:
            return (row for (row,) in rows((array,)))

        def indices(column: Any) -> Iterable[np.ndarray]:
            positions = np.arange(column.counts.max(initial=0), dtype=np.int64)[:, None]
            return (positions[: max(count, 0)] for count in column.counts.tolist())

        def counts(column: Any, factors: list[int], dtype: Any) -> Any:
            return (np.maximum(column.counts, 0)[:, None] * factors).astype(dtype)

        return [
            whole(records),
            *map(indices, sparse),
            *map(_values, sparse),
            *(counts(column, [1], np.int64) for column in sparse),
            *(
                whole(batch.dense(column, shape, default))
                if shape.is_fully_defined()
                else _values(column, shape.as_list()[1:])
                for column, shape, default in zip(
                    dense, attrs["dense_shapes"], self._settings[4:], strict=True
                )
            ),
            *map(_values, ragged),
            *(
                counts(column, [0, 1], dtype.numpy)
                for column, dtype in zip(ragged, attrs["ragged_split_types"], strict=True)
            ),
        ]

    def _rows(self, block: Any) -> Iterable[Any]:
        if type(block) is not tuple:
            return (block,)
        try:
            columns = self._columns(block[0])
        except (ValueError, errors.OpError):
            return map(self._one, rows(block))  # This finds the record at fault.
        return zip(*[columns[index] for index in self._wanted], strict=True)

    def elements(self) -> Items:
        return itertools.chain.from_iterable(map(self._rows, self.source.blocks(_RECORDS_AT_ONCE)))

    def cardinality(self) -> int:
        return self.source.cardinality()


def _parses_argument(node: Operation, function: Function) -> bool:
    def varies_only_in_length(shape: Any, default: Any) -> bool:
        sizes = shape.sizes
        return shape.is_fully_defined() or (sizes and None not in sizes[1:] and default.size == 1)

    if node.type != "ParseExampleV2":
        return False
    settings = [static_value(tensor) for tensor in node.inputs[1:]]
    return (
        node.inputs[0] is function.inputs[0]
        and node.inputs[0].shape.rank == 0
        and node.inputs[1].shape.num_elements() == 0  # The examples have no names.
        and all(value is not None for value in settings)
        and all(map(varies_only_in_length, node.attrs["dense_shapes"], settings[4:]))
    )


def _after(row: Function, parser: Operation) -> tuple[Function, list[int]]:
    """The rest of a function, and what `_Parsed` must give for its arguments."""
    given = list(enumerate([row.inputs[0], *parser.outputs]))
    count = parser.attrs["num_sparse"]
    for node, index in itertools.product(row.nodes, range(count)):
        indices, values, shape = parser.outputs[index : 3 * count : count]
        # The feature of one record has no gaps, so its dense form is its values.
        if (
            node.type == "SparseToDense"
            and all(a is b for a, b in zip(node.inputs, (indices, shape, values), strict=False))
            and node.inputs[3].shape.rank == 0
        ):
            given.append((1 + count + index, node.outputs[0]))

    def rest() -> Function:
        inputs = [*(tensor for _, tensor in given), *row.inputs[1:]]
        return Function(f"{row.name}_rest", row.graph, inputs, row.outputs, row.targets)

    read = {id(tensor) for node in rest().nodes for tensor in node.inputs}
    read.update(map(id, row.outputs))
    used = [pair for pair in given if id(pair[1]) in read]
    # A node that others only wait for must still be cut off, by all of its outputs.
    is_waited_for = row.targets or any(node.control_inputs for node in row.nodes)
    given = given if is_waited_for or not used else used
    return rest(), [index for index, _ in given]


def parse_early(source: Source, call: Call) -> tuple[Source, Call]:
    """The same map, with its parsing moved into its source if that is possible."""
    row = call.function
    if len(row.inputs) == 1 + len(call.captured):
        for node in itertools.takewhile(lambda node: node.effect is not Effect.WRITES, row.nodes):
            if _parses_argument(node, row) and _has_varying_length(node):
                if "after_parsing" not in vars(row):  # It is compiled once.
                    vars(row)["after_parsing"] = _after(row, node)
                rest, wanted = vars(row)["after_parsing"]
                return _Parsed(source, node, wanted), call.like(rest)
    return source, call


def _has_varying_length(parser: Operation) -> bool:
    attrs = parser.attrs
    is_fixed = all(shape.is_fully_defined() for shape in attrs["dense_shapes"])
    return bool(attrs["num_sparse"] or attrs["ragged_value_types"] or not is_fixed)
