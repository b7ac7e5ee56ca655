"""How one axis of a ragged tensor cuts the next into rows."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes, errors
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor


def as_index(value: Any, dtype: DType) -> Tensor:
    """Sizes or indices as a tensor of this dtype."""
    tensor = convert_to_tensor(value, dtype_hint=dtype)
    return tensor if tensor.dtype is dtype else raw.Cast(tensor, DstT=dtype)


def size_of(x: Tensor, axis: int, dtype: DType) -> Tensor:
    """The size of an axis of a dense tensor: a constant if it is known."""
    size = x.shape[axis]
    return raw.Shape(x, out_type=dtype)[axis] if size is None else as_index(size, dtype)


def count_to(limit: Tensor) -> Tensor:
    """The integers below `limit`."""
    return raw.Range(0, limit, 1)


def checked(result: Tensor, conditions: Tensor, message: str) -> Tensor:
    """`result`, which raises InvalidArgumentError unless all `conditions` hold."""
    known = static_value(conditions)
    if known is not None:
        if not known.all():
            raise errors.InvalidArgumentError.of(message)
        return result
    holds = raw.All(raw.Reshape(conditions, [-1]), 0)
    with control_dependencies([raw.Assert(holds, [convert_to_tensor(message)])]):
        return raw.Identity(result)


def index_vector(value: Any, name: str, dtype: DType = dtypes.int64) -> Tensor:
    """A caller's description of rows. Plain numbers take `dtype`."""
    is_narrow = getattr(value, "dtype", None) == dtypes.int32.numpy
    tensor = convert_to_tensor(value, dtype_hint=dtypes.int32 if is_narrow else dtype, name=name)
    if tensor.dtype not in dtypes.INDICES:
        raise ValueError(f"{name} must have dtype int32 or int64, got {tensor.dtype.name}.")
    if tensor.shape.rank not in (None, 1):
        raise ValueError(f"{name} must have rank 1, got shape {tensor.shape}.")
    tensor.set_shape([None])
    return tensor


class Partition:
    """Row `i` is `values[splits[i]:splits[i + 1]]`. `uniform` is the length of all, or None."""

    def __init__(self, splits: Tensor, uniform: Tensor | None = None) -> None:
        self.splits, self.uniform, self.dtype = splits, uniform, splits.dtype

    @classmethod
    def of_lengths(cls, lengths: Tensor, uniform: Tensor | None = None) -> Partition:
        """Rows with these lengths."""
        return cls(raw.ConcatV2([[0], raw.Cumsum(lengths, 0)], 0), uniform)

    @classmethod
    def of_uniform(cls, length: Tensor, count: Tensor) -> Partition:
        """`count` rows of one length."""
        return cls(count_to(count + 1) * length, length)

    @classmethod
    def of_row_ids(cls, ids: Tensor, count: Tensor) -> Partition:
        """`count` rows, from the sorted row numbers of the values."""
        return cls.of_lengths(raw.UnsortedSegmentSum(raw.OnesLike(ids), ids, count))

    @property
    def static_count(self) -> int | None:
        """The number of rows, if it is known."""
        size = self.splits.shape[0]
        return None if size is None else size - 1

    @property
    def static_length(self) -> int | None:
        """The length of all rows, if they are declared to have one and it is known."""
        return None if self.uniform is None else static_int(self.uniform)

    def count(self) -> Tensor:
        """The number of rows."""
        known = self.static_count
        return size_of(self.splits, 0, self.dtype) - 1 if known is None else self.index(known)

    def index(self, value: Any) -> Tensor:
        """Sizes or indices in the dtype of the splits."""
        return as_index(value, self.dtype)

    def starts(self) -> Tensor:
        """Where each row starts."""
        return self.splits[:-1]

    def limits(self) -> Tensor:
        """Where each row ends."""
        return self.splits[1:]

    def lengths(self) -> Tensor:
        """The length of each row."""
        return self.limits() - self.starts()

    def longest(self) -> Tensor:
        """The length of the longest row."""
        return raw.Maximum(raw.Max(self.lengths(), 0), 0) if self.uniform is None else self.uniform

    def row_ids(self) -> Tensor:
        """The row of each value."""
        places = count_to(self.splits[-1])
        return raw.UpperBound(self.limits()[None], places[None], out_type=self.dtype)[0]

    def offsets(self) -> Tensor:
        """The position of each value in its row."""
        return raw.RaggedRange(0, self.lengths(), 1)[1]

    def cast(self, dtype: DType) -> Partition:
        """The same rows, described in another dtype."""
        if dtype is self.dtype:
            return self
        uniform = None if self.uniform is None else as_index(self.uniform, dtype)
        return Partition(as_index(self.splits, dtype), uniform)

    def matched(self, other: Partition, message: str) -> Partition:
        """These rows, checked to be the same as `other`."""
        if other.splits is self.splits:
            return self
        same = raw.Equal(self.splits, self.index(other.splits), incompatible_shape_error=False)
        return Partition(checked(self.splits, same, message), self.uniform)
