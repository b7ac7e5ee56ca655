"""Runs a traced function of one row on all rows: vectorized where it can be, else as a loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.transforms.control.rows import (
    ANY_ROWS,
    Traced,
    map_chunks,
    map_rows,
    row_count,
)
from headrace._engine.transforms.vectorize.vectorizer import Vectorizer, varies

_CHUNK_ELEMENTS = 1 << 20  # The size to aim at for the largest intermediate of a chunk.
_ROWS_OF_UNKNOWN_SIZE = 16


def _batched(row: Traced, specs: Sequence[Any], may_loop: bool) -> Traced:
    """The function of a batch. It is traced apart, so that a failure leaves nothing behind."""

    def function(tensors: list[Any]) -> list[Tensor]:
        vectorizer = Vectorizer(row_count(tensors), may_loop)
        shared = [
            vectorizer.shared(tensors[0].graph.capture(t)) for t in row.graph.external_captures
        ]
        results = vectorizer.apply(row.function, [*map(vectorizer.stacked, tensors), *shared])
        if any(each.value.dtype is dtypes.variant for each in results):
            raise NotImplementedError("a result is a variant")
        return [each.stacked for each in results]

    batch = Traced("vectorized", specs, function, any_graph=True)
    batch.graph.variables_read = row.graph.variables_read
    batch.graph.outer_controls = row.graph.outer_controls
    return batch


def _chunk_specs(tensors: Sequence[Tensor]) -> list[TensorSpec]:
    return [TensorSpec(ANY_ROWS + tensor.shape[1:], tensor.dtype) for tensor in tensors]


def _rows_per_chunk(batch: Traced) -> int:
    rows = _CHUNK_ELEMENTS
    for tensor in [*batch.graph.arguments, *(t for n in batch.function.nodes for t in n.outputs)]:
        sizes = tensor.shape.sizes
        if sizes is None or sizes.count(None) > 1:
            rows = min(rows, _ROWS_OF_UNKNOWN_SIZE)
        elif None in sizes:
            rows = min(rows, _CHUNK_ELEMENTS // math.prod(filter(None, sizes)))
    return rows


def map_like_a_loop(row: Traced, tensors: Sequence[Tensor], count: Tensor) -> list[Tensor]:
    """Map with the results and effects of a loop. A pure function runs on chunks of rows."""
    if not any(map(varies, row.function.nodes)):
        try:
            batch = _batched(row, _chunk_specs(tensors), may_loop=False)
        except (NotImplementedError, ValueError):
            pass  # A rule may also refuse the unknown size of a chunk. The loop needs no rule.
        else:
            rows = _rows_per_chunk(batch)
            # A lookup's gradient is sparse, and must pass through a loop to become dense.
            looks_up = any(
                "Gather" in n.type or "Segment" in n.type or n.functions()
                for n in batch.function.nodes
            )
            if 0 < (static_int(count) or 0) <= rows and not looks_up:
                return batch(tensors)
            if rows > 1:
                return map_chunks(batch, tensors, count, rows)
    return map_rows(row, tensors, count)


def map_vectorized(
    row: Traced, tensors: Sequence[Tensor], may_loop: bool = True, rows: int | None = None
) -> list[Tensor]:
    """Map over all rows at once, or so many at a time, running each op for all of them."""
    count = row_count(tensors)
    try:
        batch = _batched(row, tensors if rows is None else _chunk_specs(tensors), may_loop)
    except NotImplementedError as error:
        if not may_loop:
            raise ValueError(f"{error}. Pass fallback_to_while_loop=True to run a loop.") from None
        if static_int(count) != 0:
            return map_rows(row, tensors, count)
        # Only a traced loop knows the shapes of results that it never computes.
        return Traced("loop", tensors, lambda xs: map_rows(row, xs, row_count(xs)))(tensors)
    return batch(tensors) if rows is None else map_chunks(batch, tensors, count, rows)
