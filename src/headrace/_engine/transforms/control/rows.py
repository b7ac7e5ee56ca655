"""Loops over the rows of tensors, which maps, folds and vectorization share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.replay import replay
from headrace._engine.core.shape import SCALAR, TensorShape
from headrace._engine.core.state import state
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Contents, Tensor, TensorSpec
from headrace._engine.ops.tensor_lists import shape_vector
from headrace._engine.transforms.control.bodies import BodyGraph, Loop, calling, empty_list, scalar

Flat = Callable[[list[Any]], Sequence[Tensor]]
ANY_ROWS = TensorShape([None])


class Traced:
    """A function of a list of tensors, traced once. A call applies its ops again."""

    def __init__(
        self, name: str, specs: Sequence[Any], function: Flat, any_graph: bool = False
    ) -> None:
        self.graph = BodyGraph(name, any_graph)
        with self.graph.as_default():
            self.function = self.graph.finish(function([*map(self.graph.add_argument, specs)]))

    def __call__(self, args: Sequence[Tensor]) -> list[Tensor]:
        with calling([self.graph]):
            return replay(self.function, [*args, *self.graph.external_captures])


def row_spec(tensor: Tensor) -> TensorSpec:
    """The type of one row."""
    return TensorSpec(tensor.shape[1:], tensor.dtype)


def row_count(tensors: Sequence[Tensor]) -> Tensor:
    """The size of the first axis, which all the tensors must share."""
    sizes = {tensor.shape[0] for tensor in tensors} - {None}
    if len(sizes) > 1:
        raise ValueError(f"All elems must have the same number of rows, got {sorted(sizes)}.")
    return scalar(sizes.pop()) if sizes else raw.Shape(tensors[0])[0]


def row_reader(tensor: Tensor) -> Callable[[Any], Tensor]:
    """A function from an index to that row. Unlike a slice's, its gradient costs one row."""
    if state.graph is None:
        return raw.Unpack(tensor, num=len(tensor)).__getitem__
    shape = shape_vector(tensor.shape[1:])
    rows = raw.TensorListFromTensor(tensor, shape)
    return lambda index: raw.TensorListGetItem(rows, index, shape, element_dtype=tensor.dtype)


def _shape_if_empty(shape: TensorShape, count: Tensor) -> Any:
    """An element shape. With no element to tell them, its unknown sizes are zero."""
    vector = shape_vector(shape)
    if shape.rank is None or shape.is_fully_defined() or static_int(count):
        return vector
    return raw.SelectV2(raw.Equal(count, 0), np.maximum(vector, 0), vector)


def collect(loop: Loop, tensor: Tensor, count: Tensor, joined: bool = False) -> Callable[..., Any]:
    """Keep a tensor of the body from each step. The result stacks or joins them after the loop.

    It may be given a tensor that they are `like`, which tells their shape if no step runs.
    """
    shape, dtype = ANY_ROWS + tensor.shape[1:] if joined else tensor.shape, tensor.dtype
    stack = loop.declare(TensorSpec(SCALAR, dtypes.variant), Contents(shape, dtype))
    loop.start(stack, empty_list(shape, dtype))
    with loop.body.as_default():
        loop.advance(stack, raw.TensorListPushBack(stack, tensor))

    def result(final: Callable[[Tensor], Tensor], like: Tensor | None = None) -> Tensor:
        is_told = like is not None and not shape.is_fully_defined()
        sizes = raw.Shape(like) if is_told else _shape_if_empty(shape, count)
        if joined:
            leading = np.zeros(0, np.int64)
            return raw.TensorListConcatV2(final(stack), sizes, leading, element_dtype=dtype)[0]
        length = static_int(count)
        options: Any = {"element_dtype": dtype, "num_elements": -1 if length is None else length}
        return raw.TensorListStack(final(stack), sizes, **options)

    return result


def map_rows(function: Flat, tensors: Sequence[Tensor], count: Tensor) -> list[Tensor]:
    """Apply a function to each row in turn, and stack its results. Eagerly, there must be a row."""
    readers = [*map(row_reader, tensors)]
    if state.graph is None:
        steps = range(static_int(count) or 0)
        results = [function([read(index) for read in readers]) for index in steps]
        return [raw.Pack(column) for column in zip(*results, strict=True)]
    loop = Loop(BodyGraph("while_body"), count)
    with loop.body.as_default():
        outputs = function([read(loop.counter) for read in readers])
    stacks = [collect(loop, tensor, count) for tensor in outputs]
    final = loop.finish()
    return [stack(final) for stack in stacks]


def map_chunks(function: Flat, tensors: Sequence[Tensor], count: Tensor, rows: int) -> list[Tensor]:
    """Apply a function to at most so many rows at a time, and join its results."""
    known = static_int(count)
    if state.graph is None:
        starts = range(0, known or 1, rows)
        results = [function([x[start : start + rows] for x in tensors]) for start in starts]
        return [
            raw.ConcatV2(column, 0) if len(column) > 1 else column[0]
            for column in zip(*results, strict=True)
        ]
    lengths = raw.Cast(raw.Minimum(count - raw.Range(0, count, rows), rows), DstT=dtypes.int64)
    shapes = [shape_vector(ANY_ROWS + tensor.shape[1:]) for tensor in tensors]
    chunks = [raw.TensorListSplit(x, s, lengths) for x, s in zip(tensors, shapes, strict=True)]
    loop = Loop(BodyGraph("while_body"), raw.Size(lengths))
    with loop.body.as_default():
        outputs = function(
            [
                raw.TensorListGetItem(chunk, loop.counter, shape, element_dtype=tensor.dtype)
                for chunk, shape, tensor in zip(chunks, shapes, tensors, strict=True)
            ]
        )
    parts = [collect(loop, tensor, count, joined=True) for tensor in outputs]
    final = loop.finish()
    joined = [part(final) for part in parts]
    for tensor in joined:
        tensor.set_shape(TensorShape([known]) + tensor.shape[1:])
    return joined
