"""Rules that measure a ragged tensor, or add and drop axes of size 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.ragged.partition import Partition, checked
from headrace._engine.ragged.tensor import RaggedTensor, as_ragged_or_tensor, positive_axis

Dense = Callable[..., Any]


def with_leading_axis(x: Any) -> Any:
    """`x` as the only row of a tensor."""
    if not isinstance(x, RaggedTensor):
        return raw.ExpandDims(x, 0)
    return RaggedTensor(x, Partition.of_uniform(x.nrows(), x._partition.index(1)))


def with_axis(x: Any, axis: int) -> Any:
    """`x` with a new axis of size 1."""
    if not isinstance(x, RaggedTensor):
        return raw.ExpandDims(x, axis)
    if axis == 0:
        return with_leading_axis(x)
    if axis == 1:
        return RaggedTensor(x, Partition.of_uniform(x._partition.index(1), x.nrows()))
    return x.with_values(with_axis(x.values, axis - 1))


def expand_dims(dense: Dense, x: Any, axis: Any, name: Any) -> Any:
    """`tf.expand_dims`."""
    x = as_ragged_or_tensor(x)
    return with_axis(x, positive_axis(axis, None if x.shape.rank is None else x.shape.rank + 1))


def _without_axis(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return raw.Squeeze(x, squeeze_dims=[axis])
    if axis > 1:
        return x.with_values(_without_axis(x.values, axis - 1))
    ones = raw.Equal(x.row_lengths(axis), 1)
    message = "Only an axis of size 1 can be squeezed."
    return x.with_flat_values(checked(x.flat_values, ones, message)).values


def squeeze(dense: Dense, x: Any, axis: Any, name: Any) -> Any:
    """`tf.squeeze`."""
    if axis is None:
        raise ValueError("To squeeze a ragged tensor, name the axes.")
    x = as_ragged_or_tensor(x)
    for each in sorted({positive_axis(a, x.shape.rank) for a in np.ravel(axis)}, reverse=True):
        x = _without_axis(x, each)
    return x


def size(dense: Dense, x: Any, *rest: Any) -> Any:
    """`tf.size`."""
    return dense(x.flat_values, *rest)


def rank(dense: Dense, x: Any, name: Any) -> Any:
    """`tf.rank`."""
    return dense(x.flat_values, name) + convert_to_tensor(x.ragged_rank, dtypes.int32)
