"""Every combination of one value from each of several feature columns."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.registry import define_op
from headrace._engine.ops._array_rules import check_indices
from headrace._engine.ops._sparse_rules import (
    check_parts,
    parts_shapes,
    ranks_in_groups,
    sparse_input,
)

COLUMNS = "indices: N * int64, values: *sparse_types, shapes: N * int64, dense_inputs: *dense_types"
TYPES = Attr("list(type)", allowed=frozenset({dtypes.int64, dtypes.string}))


def _sparse_rows(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> list[list[Any]]:
    if check_parts(indices, values, shape)[1] != 2:
        raise ValueError(f"each input must have rank 2, got the shape {shape.tolist()}.")
    check_indices(indices[:, 0], shape[0], "the row of indices")
    rows: list[list[Any]] = [[] for _ in range(shape[0])]
    for row, value in zip(indices[:, 0].tolist(), values.tolist(), strict=True):
        rows[row].append(value)
    return rows


def crossed(indices: Any, values: Any, shapes: Any, dense: Any, combine: Any) -> Any:
    """A sparse tensor with `combine(values)` for each combination in each row."""
    if any(x.ndim != 2 for x in dense):
        raise ValueError(f"each input must have rank 2, got {[x.shape for x in dense]}.")
    columns = [*map(_sparse_rows, indices, values, shapes), *[x.tolist() for x in dense]]
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"all inputs must have one batch size, got {[*map(len, columns)]}.")
    rows = [[*map(combine, itertools.product(*row))] for row in zip(*columns, strict=True)]
    counts = np.array([len(row) for row in rows], np.int64)
    table = np.stack([np.repeat(np.arange(len(rows)), counts), ranks_in_groups(counts)], 1)
    return table, [item for row in rows for item in row], [len(rows), counts.max(initial=0)]


cross = define_op(
    "SparseCrossV2",
    f"{COLUMNS}, sep: string -> {sparse_input('output_', 'string')}",
    sparse_types=TYPES,
    dense_types=TYPES,
).no_gradient()
cross.shape(lambda *inputs: parts_shapes(2))


@cross.kernel
def _cross_kernel(indices: Any, values: Any, shapes: Any, dense: Any, sep: np.ndarray) -> Any:
    def joined(items: Any) -> bytes:
        return sep.item().join([b"%d" % item if type(item) is int else item for item in items])

    return crossed(indices, values, shapes, dense, joined)
