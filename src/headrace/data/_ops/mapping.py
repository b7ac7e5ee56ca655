"""Datasets that call a traced function on each element."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.convert import constant_of
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import TensorSpec
from headrace.data._ops.parsing import parse_early
from headrace.data._ops.positions import reading
from headrace.data._ops.source import (
    AUTOTUNE,
    FUNC,
    NAMED,
    TYPED,
    Call,
    Items,
    Source,
    Stage,
    at_least,
    blocks_of,
    dataset_op,
    define_maker,
    pieces,
    rows,
    rows_of,
)
from headrace.data._ops.threads import Debug, map_in_order
from headrace.data._ops.vectorizing import head_and_rest, on_blocks, rows_at_once

CALLING = "input_dataset: variant, other_arguments: *Targuments"
_MAP_ATTRS = NAMED | {"f": FUNC, "use_inter_op_parallelism": True, "preserve_cardinality": False}
_FEWEST_ROWS = 4  # Smaller blocks do not pay for stacking and splitting.
_FEW = 32  # A dataset with fewer elements does not pay for tracing a function of blocks.


def _is_worth_tracing(source: Source) -> bool:
    return not Debug.is_on and not 0 <= source.cardinality() < _FEW


@dataset_op("MapDataset", CALLING, force_synchronous=False, **_MAP_ATTRS)
@dataset_op(
    "ParallelMapDatasetV2",
    f"{CALLING}, num_parallel_calls: int64",
    deterministic="default",
    use_unbounded_threadpool=False,
    **_MAP_ATTRS,
)
class Map(Stage):
    def __init__(self, source: Source, captured: Any, width: int = 1, *, f: Function) -> None:
        if width != AUTOTUNE:
            at_least(1, num_parallel_calls=width)
        self._call, self._width = Call(f, captured), width
        super().__init__(source, self._call)

    def _mapped(self, step: Any, items: Items) -> Items:
        at_once = self._width != AUTOTUNE and not self._call.is_pure
        return map_in_order(step, items, self._width, at_once)

    def _vectorized(self) -> Call | None:
        return on_blocks(self._call) if _is_worth_tracing(self.source) else None

    def _row_by_row(self) -> Items:
        call, source = self._call, self.source
        if source.is_pure and _is_worth_tracing(source) and on_blocks(call) is None:
            source, call = parse_early(source, call)
            parts: Any = head_and_rest(call) if call is self._call else None
            head = parts and on_blocks(Call(parts[0], call.captured))
            if head and rows_at_once(head.function) >= _FEWEST_ROWS:
                call, source = call.like(parts[1]), Map(source, call.captured, f=parts[0])
        return self._mapped(call, source.elements())

    def _mapped_blocks(self, call: Call, size: int) -> Items:
        def step(block: Any) -> Any:
            result = call(block)
            if type(result) is tuple or result is block:
                return (result,)
            # Row by row finds which element is at fault, or gives results of several shapes.
            return list(blocks_of(map(self._call, rows(block)), size))

        return itertools.chain.from_iterable(self._mapped(step, self.source.blocks(size)))

    def elements(self) -> Items:
        call = self._vectorized() if self.is_pure else None
        size = 1 if call is None else rows_at_once(call.function)
        if call is None or size < _FEWEST_ROWS:
            return self._row_by_row()
        return rows_of(self._mapped_blocks(call, size))

    def blocks(self, size: int) -> Items:
        call = self._vectorized() if size > 1 else None
        if call is None:
            return super().blocks(size)
        # Small batches are cut from larger blocks, which share the cost of a call.
        larger = size * max(1, rows_at_once(call.function) // size if self.is_pure else 1)
        blocks = self._mapped_blocks(call, larger)
        return blocks if larger == size else (p for block in blocks for p in pieces(block, size))

    def cardinality(self) -> int:
        return self.source.cardinality()

    def after(self, count: int) -> Source:
        return reading(self, self.source.after(count))


@dataset_op("FilterDataset", CALLING, predicate=FUNC, **NAMED)
class Filter(Stage):
    selects = True

    def __init__(self, source: Source, captured: Any, *, predicate: Function) -> None:
        self._test = Call(predicate, captured)
        super().__init__(source, self._test)

    def _kept(self, items: Any) -> Items:
        for item in items:
            verdict = self._test(item)
            if type(verdict) is not tuple:
                yield verdict
            elif verdict[0]:
                yield item

    def _kept_blocks(self, test: Call, size: int) -> Items:
        for block in self.source.blocks(size):
            verdicts = test(block)
            if type(verdicts) is not tuple:
                yield from blocks_of(self._kept(rows(block)), size)
            elif verdicts[0].any():
                yield tuple([array[verdicts[0]] for array in block])

    def _vectorized(self) -> Call | None:
        test = on_blocks(self._test) if self.is_pure and _is_worth_tracing(self.source) else None
        return test if test and rows_at_once(test.function) >= _FEWEST_ROWS else None

    def elements(self) -> Items:
        test = self._vectorized()
        if test is None:
            return self._kept(self.source.elements())
        return rows_of(self._kept_blocks(test, rows_at_once(test.function)))

    def blocks(self, size: int) -> Items:
        test = self._vectorized()
        return super().blocks(size) if test is None else self._kept_blocks(test, size)


@dataset_op("TakeWhileDataset", CALLING, predicate=FUNC, **NAMED)
class TakeWhile(Stage):
    selects = True

    def __init__(self, source: Source, captured: Any, *, predicate: Function) -> None:
        self._test = Call(predicate, captured)
        super().__init__(source, self._test)

    def elements(self) -> Items:
        for item in self.source.elements():
            verdict = self._test(item)
            if type(verdict) is tuple and not verdict[0]:
                return
            yield item if type(verdict) is tuple else verdict


class Scan(Stage):
    def __init__(self, source: Source, initial: Any, captured: Any, *, f: Function) -> None:
        self._initial, self._call = tuple(initial), Call(f, captured)
        super().__init__(source, self._call)

    def elements(self) -> Items:
        current, count = self._initial, len(self._initial)
        for item in self.source.elements():
            if type(item) is tuple and type(item := self._call(current + item)) is tuple:
                current, item = item[:count], item[count:]
            yield item

    def cardinality(self) -> int:
        return self.source.cardinality()


define_maker(
    "ScanDataset",
    "input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments",
    Scan,
    f=FUNC,
    preserve_cardinality=False,
    use_default_device=True,
    **NAMED,
)


@dataset_op(
    "ParseExampleDatasetV2",
    "input_dataset: variant, num_parallel_calls: int64, dense_defaults: *Tdense",
    sparse_keys=Attr("list(string)"),
    dense_keys=Attr("list(string)"),
    sparse_types=Attr("list(type)"),
    dense_shapes=Attr("list(shape)"),
    deterministic="default",
    ragged_keys=Attr("list(string)", ()),
    ragged_value_types=Attr("list(type)", ()),
    ragged_split_types=Attr("list(type)", ()),
    **TYPED,
)
class ParseExamples(Map):
    """A map of ParseExampleV2, as files have it. The components are in the order of their keys."""

    def __init__(
        self, source: Source, width: int, defaults: Any, *, sparse_keys: Any, dense_keys: Any,
        ragged_keys: Any, sparse_types: Any, Tdense: Any, dense_shapes: Any,
        ragged_value_types: Any, ragged_split_types: Any,
    ) -> None:  # fmt: skip
        keys = [np.array(group, object) for group in ((), sparse_keys, dense_keys, ragged_keys)]
        with override(state, graph=None, recorders=()):
            graph = FuncGraph("parse_examples")
            with graph.as_default():
                parsed = raw.ParseExampleV2(
                    graph.add_argument(TensorSpec([None], dtypes.string)),
                    *keys,
                    [*map(constant_of, defaults, Tdense)],
                    num_sparse=len(sparse_keys),
                    sparse_types=sparse_types,
                    dense_shapes=dense_shapes,
                    ragged_value_types=ragged_value_types,
                    ragged_split_types=ragged_split_types,
                )
                found = dict(zip(dense_keys, parsed[3], strict=True))
                for key, *parts in zip(sparse_keys, *parsed[:3], strict=True):
                    found[key] = raw.SerializeSparse(*parts, out_type=dtypes.variant)
                for key, values, splits in zip(ragged_keys, *parsed[4:], strict=True):
                    found[key] = raw.RaggedTensorToVariant([splits], values, batched_input=False)
                function = graph.finish([found[key] for key in sorted(found)])
        super().__init__(source, (), width, f=function)
