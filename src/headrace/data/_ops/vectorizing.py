"""Turns a function of one element into one of a block, as far as its ops have batching rules."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import Effect
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import TensorSpec
from headrace.data._ops.source import Call

_BLOCK_ROWS, _BLOCK_VALUES = 128, 1 << 18
_ROWS_OF_UNKNOWN_SIZE = 16


def _once_per_function(trace: Callable[[Call], Any]) -> Callable[[Call], Any]:
    """Keep a result with its function. It is None if the function cannot be vectorized."""

    @functools.wraps(trace)
    def cached(call: Call) -> Any:
        known = vars(call.function)
        if trace.__name__ not in known:
            try:
                known[trace.__name__] = trace(call)
            except (NotImplementedError, ValueError):
                known[trace.__name__] = None
        return known[trace.__name__]

    return cached


def _has_variant(tensors: Any) -> bool:
    return any(tensor.dtype is dtypes.variant for tensor in tensors)


@contextlib.contextmanager
def _tracing_blocks(call: Call) -> Iterator[tuple[FuncGraph, Any, list[Any]]]:
    """A new graph, its vectorizer, and what stands for each input of the call."""
    from headrace._engine.transforms.vectorize.vectorizer import Vectorizer

    count = len(call.function.inputs) - len(call.captured)
    rows, captures = call.function.inputs[:count], call.function.inputs[count:]
    if not rows or _has_variant(rows):
        raise NotImplementedError
    with override(state, graph=None, recorders=()):
        graph = FuncGraph("vectorized")
        with graph.as_default():
            specs = [TensorSpec(TensorShape([None]) + row.shape, row.dtype) for row in rows]
            blocks, shared = ([*map(graph.add_argument, group)] for group in (specs, captures))
            for new, old in zip(shared, captures, strict=True):
                new.known = old.known
            vectorizer = Vectorizer(raw.Shape(blocks[0])[0], may_loop=False)
            inputs = [*map(vectorizer.stacked, blocks), *map(vectorizer.shared, shared)]
            yield graph, vectorizer, inputs


@_once_per_function
def _block_function(call: Call) -> Function:
    from headrace._engine.transforms.vectorize.vectorizer import varies

    if _has_variant(call.function.outputs) or any(map(varies, call.function.nodes)):
        raise NotImplementedError
    with _tracing_blocks(call) as (graph, vectorizer, inputs):
        return graph.finish([each.stacked for each in vectorizer.apply(call.function, inputs)])


def on_blocks(call: Call) -> Call | None:
    """The same call for many elements at once, or None."""
    function = _block_function(call)
    return function and Call(function, call.captured)


@_once_per_function
def head_and_rest(call: Call) -> tuple[Function, Function]:
    """The pure start of a function that works on blocks, such as parsing, and what follows it."""
    row = call.function
    with _tracing_blocks(call) as (_, vectorizer, inputs):
        values, head = dict(zip(map(id, row.inputs), inputs, strict=True)), set()
        for node in row.nodes:
            if node.effect is Effect.WRITES:
                break  # It may be an assertion that guards what comes after.
            given: Any = [values.get(id(tensor)) for tensor in node.inputs]
            if node.effect or node.control_inputs or _has_variant(node.outputs) or None in given:
                continue
            single = Function("node", row.graph, node.inputs, node.outputs)
            with contextlib.suppress(NotImplementedError, ValueError):
                results = vectorizer.apply(single, given)
                values.update(zip(map(id, node.outputs), results, strict=True))
                if any(each.is_stacked for each in given):
                    head.add(node)
    if all(node.type == "Identity" for node in head):
        raise NotImplementedError
    count = len(row.inputs) - len(call.captured)
    per_row = [
        *row.inputs[:count],
        *(t for node in row.nodes if node in head for t in node.outputs),
    ]
    read = {id(t) for node in row.nodes if node not in head for t in node.inputs}
    read.update(map(id, row.outputs))
    cuts = [tensor for tensor in per_row if id(tensor) in read]
    if not cuts:
        raise NotImplementedError
    return (
        Function(f"{row.name}_head", row.graph, row.inputs, cuts),
        Function(
            f"{row.name}_rest", row.graph, cuts + row.inputs[count:], row.outputs, row.targets
        ),
    )


def rows_at_once(function: Function) -> int:
    """How many elements make a block whose largest tensor stays in the cache."""

    def is_unknown(tensor: Any) -> bool:
        return tensor.shape.sizes is None or tensor.shape.sizes.count(None) > 1

    if any(map(is_unknown, function.inputs)):
        return 1
    tensors = [*function.inputs, *(t for node in function.nodes for t in node.outputs)]
    batched = [t.shape.sizes or () for t in tensors if None in (t.shape.sizes or ())]
    largest = max((math.prod(filter(None, sizes)) for sizes in batched), default=1)
    limit = _ROWS_OF_UNKNOWN_SIZE if any(map(is_unknown, function.outputs)) else _BLOCK_ROWS
    return max(1, min(limit, _BLOCK_VALUES // largest))
