"""The shape of a ragged tensor as a value, and the rules that take one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_ints, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged import elementwise, overloads
from headrace._engine.ragged.partition import Partition, as_index
from headrace._engine.ragged.tensor import as_ragged_or_tensor, partitioned, partitions_of

Dense = Callable[..., Any]


class DynamicRaggedShape:
    """What `tf.shape` gives for a ragged tensor: its rows, and the shape of its flat values."""

    def __init__(self, row_partitions: Sequence[Partition], inner_shape: Tensor) -> None:
        self._partitions, self.inner_shape = list(row_partitions), inner_shape
        self.dtype, self.num_row_partitions = inner_shape.dtype, len(row_partitions)
        self.inner_rank: Any = inner_shape.shape[0]
        self.rank: Any = None if self.inner_rank is None else self.inner_rank + len(row_partitions)
        overloads.activate(DynamicRaggedShape)

    def is_uniform(self, axis: int) -> bool:
        """Whether all rows along an axis are declared to have one length."""
        is_partition = 0 < axis <= self.num_row_partitions
        return not is_partition or self._partitions[axis - 1].uniform is not None

    def __getitem__(self, axis: int) -> Any:
        if not isinstance(axis, int):
            raise TypeError("A ragged shape is indexed by an int. See also `bounding_shape()`.")
        if self.rank is not None and not -self.rank <= axis < self.rank:
            raise IndexError(f"Axis {axis} is out of range for rank {self.rank}.")
        axis = axis if axis >= 0 else axis + self.rank
        if not self.is_uniform(axis):
            raise ValueError(f"Index {axis} is not uniform: the rows differ in length.")
        if axis > self.num_row_partitions:
            return self.inner_shape[axis - self.num_row_partitions]
        return self._partitions[axis - 1].uniform if axis else self._partitions[0].count()

    def static_lengths(self) -> list[Any]:
        """For each axis its size, or a tuple of row lengths. None where that is unknown."""
        sizes: list[Any] = [self._partitions[0].static_count]
        for rows in self._partitions:
            known = static_value(rows.splits) if rows.uniform is None else None
            pairs = () if known is None else itertools.pairwise(known.tolist())
            sizes.append(rows.static_length if known is None else tuple(b - a for a, b in pairs))
        return sizes + (static_ints(self.inner_shape) or [None, ...])[1:]

    def __repr__(self) -> str:
        count = self.num_row_partitions
        return f"<DynamicRaggedShape lengths={self.static_lengths()} num_row_partitions={count}>"


def shape(dense: Dense, x: Any, out_type: Any, name: Any) -> DynamicRaggedShape:
    """`tf.shape`."""
    x, dtype = as_ragged_or_tensor(x), dtypes.as_dtype(out_type or dtypes.int32)
    partitions = [rows.cast(dtype) for rows in partitions_of(x)]
    return DynamicRaggedShape(partitions, dense(x.flat_values, dtype, name))


def filled(dense: Dense, shape: Any, *rest: Any) -> Any:
    """`tf.zeros`, `tf.ones` and `tf.fill`."""
    if not isinstance(shape, DynamicRaggedShape):
        return dense(shape, *rest)
    return partitioned(dense(shape.inner_shape, *rest), shape._partitions)


def reshape(dense: Dense, x: Any, shape: Any, name: Any) -> Any:
    """`tf.reshape`."""
    flat = getattr(x, "flat_values", x)
    return filled(lambda sizes: dense(flat, sizes, name), shape)


def broadcast_to(dense: Dense, x: Any, shape: Any, name: Any) -> Any:
    """`tf.broadcast_to`."""
    if not isinstance(shape, DynamicRaggedShape):
        raise ValueError("A RaggedTensor broadcasts to the `tf.shape` of another, not to a vector.")
    template = filled(lambda sizes: raw.Fill(as_index(sizes, dtypes.int64), False), shape)
    _, (_, flat) = elementwise.broadcast([template, as_ragged_or_tensor(x)])
    return filled(lambda sizes: dense(flat, sizes, name), shape)
