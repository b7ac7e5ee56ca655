"""Ragged values that a Session is fed."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.ragged.partition import Partition
from headrace._engine.ragged.tensor import partitioned
from headrace._engine.ragged.value import RaggedTensorValue, value_of_parts
from headrace.compat.v1 import _graphs
from headrace.ragged._constants import taken_apart

__all__ = ["RaggedTensorValue", "constant_value", "placeholder"]


def constant_value(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    row_splits_dtype: Any = "int64",
) -> Any:
    """Like `tf.ragged.constant`, but the result is a RaggedTensorValue of NumPy arrays."""
    scalars, shape, splits = taken_apart(pylist, ragged_rank, inner_shape)
    values = np.array(scalars, getattr(dtype, "as_numpy_dtype", dtype)).reshape(shape)
    index_type = dtypes.as_dtype(row_splits_dtype).numpy
    return value_of_parts(values, [each.astype(index_type) for each in splits])


def placeholder(dtype: Any, ragged_rank: int, value_shape: Any = None, name: Any = None) -> Any:
    """A ragged tensor that each `Session.run` feeds. `value_shape` is that of one flat value."""
    if ragged_rank == 0:
        return _graphs.placeholder(dtype, value_shape, name)
    with op_scope(name, "RaggedPlaceholder"):
        shape = TensorShape([None]) + TensorShape(value_shape)
        values = _graphs.placeholder(dtype, shape, "flat_values")
        names = [f"row_splits_{axis}" for axis in range(ragged_rank)]
        rows = [Partition(_graphs.placeholder(dtypes.int64, [None], each)) for each in names]
        return partitioned(values, rows)
