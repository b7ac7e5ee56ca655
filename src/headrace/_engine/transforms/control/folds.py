"""`tf.scan`, `tf.foldl` and `tf.foldr`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import state
from headrace._engine.core.static import static_int
from headrace._engine.transforms import autograph
from headrace._engine.transforms.control.bodies import BodyGraph, Loop
from headrace._engine.transforms.control.loops import LoopValue, without_gradient
from headrace._engine.transforms.control.rows import collect, row_count, row_reader
from headrace._engine.transforms.control.values import as_value

Step = Callable[[Any, Any], Any]


def _fold(fn: Step, elems: Any, initializer: Any, reverse: bool, keep_steps: bool) -> Any:
    """The last accumulated value, or with `keep_steps` all of them in the order of `elems`."""
    if not callable(fn):
        raise TypeError(f"fn must be callable, got {fn!r}.")
    fn = autograph.converted_if_active(fn)
    tensors = [convert_to_tensor(leaf, name="elem") for leaf in nest.flatten(elems)]
    if any(tensor.shape.rank == 0 for tensor in tensors):
        raise ValueError("elems must be 1+ dimensional Tensors, not scalars.")
    count, readers = row_count(tensors), [*map(row_reader, tensors)]
    skipped = int(initializer is None)
    if skipped and static_int(count) == 0:
        raise ValueError("elems has no rows, so an initializer is needed.")
    size: Any = static_int(count) if state.graph is None else count

    def row(step: Any) -> Any:
        index = size - 1 - step if reverse else step
        return nest.pack_sequence_as(elems, [read(index) for read in readers])

    first = row(0) if skipped else nest.map_structure(as_value, initializer)

    def advanced(leaves: list[Any], step: Any) -> list[Any]:
        result = fn(nest.pack_sequence_as(first, leaves), row(step + 1 if skipped else step))
        nest.assert_same_structure(first, result, check_types=False)
        return [*map(as_value, nest.flatten(result))]

    run = _run if state.graph is None else _trace
    results = run(advanced, nest.flatten(first), size - skipped, keep_steps)
    if keep_steps and skipped:
        pairs = zip(nest.flatten(first), results, strict=True)
        results = [raw.ConcatV2([raw.ExpandDims(head, 0), rest], 0) for head, rest in pairs]
    if keep_steps and reverse:
        results = [raw.ReverseV2(tensor, [0]) for tensor in results]
    return nest.pack_sequence_as(first, results)


def _run(advanced: Step, leaves: list[Any], count: int, keep_steps: bool) -> list[Any]:
    steps = []
    for step in range(count):
        leaves = advanced(leaves, step)
        steps += [leaves] * keep_steps
    if keep_steps and not steps:
        return [raw.ExpandDims(leaf, 0)[:0] for leaf in leaves]
    return [*map(raw.Pack, zip(*steps, strict=True))] if keep_steps else leaves


def _trace(advanced: Step, leaves: list[Any], count: Any, keep_steps: bool) -> list[Any]:
    loop = Loop(BodyGraph("while_body"), count)
    values = [LoopValue(loop, leaf, None, "The accumulated value") for leaf in leaves]
    with loop.body.as_default():
        results = advanced([value.value() for value in values], loop.counter)
        results = [value.advance(result) for value, result in zip(values, results, strict=True)]
    stacks = [collect(loop, tensor, count) for tensor in results] if keep_steps else []
    final = loop.finish()
    last = [value.value(final) for value in values]
    if not keep_steps:
        return last
    return [stack(final, like) for stack, like in zip(stacks, last, strict=True)]


def scan(
    fn: Step,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Stack the values of `a = fn(a, row)`. With no `initializer`, the first row is the first."""
    with op_scope(name, "scan"):
        result = _fold(fn, elems, initializer, reverse, keep_steps=True)
        return result if back_prop else without_gradient(result)


def foldl(
    fn: Step,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `a = fn(a, row)`, going from the first row to the last."""
    with op_scope(name, "foldl"):
        result = _fold(fn, elems, initializer, reverse=False, keep_steps=False)
        return result if back_prop else without_gradient(result)


def foldr(
    fn: Step,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `a = fn(a, row)`, going from the last row to the first."""
    with op_scope(name, "foldr"):
        result = _fold(fn, elems, initializer, reverse=True, keep_steps=False)
        return result if back_prop else without_gradient(result)
