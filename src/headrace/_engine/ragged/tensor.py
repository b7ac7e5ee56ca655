"""A tensor whose rows differ in length, and its static type."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor, register_tensor_conversion_function
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape, as_shape
from headrace._engine.core.sparse_tensor import SparseTensor, as_sparse
from headrace._engine.core.specs import register
from headrace._engine.core.state import executing_eagerly_outside_functions, settings
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.ragged import overloads
from headrace._engine.ragged.partition import Partition, as_index, checked, index_vector, size_of
from headrace._engine.ragged.value import RaggedTensorValue, as_array, value_of_parts


def _rules(module: str) -> Any:
    """A module that builds on this one. Most programs only ever test for the class."""
    return importlib.import_module(f"{__package__}.{module}")


def _binary(function: Any) -> tuple[Any, Any]:
    """An operator and its reflection."""
    return (
        lambda self, other: _rules("elementwise").binary(function, self, other),
        lambda self, other: _rules("elementwise").binary(function, other, self),
    )


def _unary(function: Any) -> Any:
    return lambda self: self.with_flat_values(function(self.flat_values))


def _described(values: Any, rows: Any, name: str) -> tuple[Any, Tensor]:
    """The first two arguments of a factory, converted."""
    values = as_ragged_or_tensor(values, name="values")
    if not isinstance(values, RaggedTensor):
        return values, index_vector(rows, name)
    dtype = values.row_splits.dtype
    vector = index_vector(rows, name, dtype)
    if vector.dtype is not dtype:
        raise ValueError(f"dtype mismatch: {name} is {vector.dtype.name}, values use {dtype.name}.")
    return values, vector


def _assembled(values: Any, splits: Tensor, validate: Any, name: str) -> RaggedTensor:
    if not isinstance(validate, bool):
        raise TypeError(f"validate must be True or False, got {validate!r}.")
    if splits.shape[0] == 0:
        raise ValueError("row_splits may not be empty: it starts with 0.")
    if validate:
        values.shape.with_rank_at_least(1)
        problem = f"The {name} do not form a valid RaggedTensor: "
        splits = checked(splits, raw.Equal(splits[0], 0), problem + "the first row starts at 0.")
        splits = checked(splits, splits[:-1] <= splits[1:], problem + "a row has negative length.")
        covered = raw.Equal(splits[-1], row_count(values, splits.dtype))
        splits = checked(splits, covered, problem + "the last row must end with the values.")
    return RaggedTensor(values, Partition(splits))


class RaggedTensor(CompositeTensor):
    """Rows of `values` with different lengths. Make one by `tf.ragged.constant` or a `from_`."""

    __module__ = "headrace._alias.tensorflow.python.framework"  # Keras looks at this.
    _overrides_tensor_operators = _counts_as_tensor = True
    __array_priority__ = 100  # So that `array + ragged` gives a ragged tensor.

    def __init__(self, values: Any, row_partition: Partition) -> None:
        if not isinstance(row_partition, Partition):
            raise ValueError("Make a RaggedTensor with a factory, such as from_row_lengths.")
        values.shape.with_rank_at_least(1)
        self.values = values
        self._partition = row_partition
        overloads.activate(RaggedTensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedTensor, (self.values, self._partition)

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""
        with op_scope(name, "RaggedFromRowSplits"):
            return _assembled(*_described(values, row_splits, "row_splits"), validate, "row_splits")

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` has the next `row_lengths[i]` values."""
        with op_scope(name, "RaggedFromRowLengths"):
            values, lengths = _described(values, row_lengths, "row_lengths")
            return _assembled(values, Partition.of_lengths(lengths).splits, validate, "row_lengths")

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` starts at `values[row_starts[i]]`."""
        with op_scope(name, "RaggedFromRowStarts"):
            values, starts = _described(values, row_starts, "row_starts")
            splits = raw.ConcatV2([starts, row_count(values, starts.dtype)[None]], 0)
            return _assembled(values, splits, validate, "row_starts")

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` ends before `values[row_limits[i]]`."""
        with op_scope(name, "RaggedFromRowLimits"):
            values, limits = _described(values, row_limits, "row_limits")
            return _assembled(values, raw.ConcatV2([[0], limits], 0), validate, "row_limits")

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """`values[i]` is in row `value_rowids[i]`. `nrows` allows for empty rows at the end."""
        with op_scope(name, "RaggedFromValueRowIds"):
            values, ids = _described(values, value_rowids, "value_rowids")
            needed = raw.Maximum(raw.Max(ids, 0), -1) + 1
            count = needed if nrows is None else as_index(nrows, ids.dtype)
            if (enough := static_value(count >= needed)) is not None and not enough:
                raise ValueError(f"Expected nrows >= value_rowids[-1] + 1, got nrows={nrows}.")
            if validate:
                ordered = raw.ConcatV2([[0], ids], 0)[:-1] <= ids
                ids = checked(ids, ordered, "value_rowids must be sorted, and not negative.")
            splits = Partition.of_row_ids(ids, count).splits
            return _assembled(values, splits, validate, "value_rowids")

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: str | None = None,
    ) -> RaggedTensor:
        """Rows of one length, which gives a uniform axis above ragged ones."""
        with op_scope(name, "RaggedFromUniformRowLength"):
            values = as_ragged_or_tensor(values, name="values")
            length = convert_to_tensor(uniform_row_length, dtype_hint=dtypes.int64)
            length.shape.assert_has_rank(0)
            if isinstance(values, RaggedTensor):
                length = values._partition.index(length)
            total = row_count(values, length.dtype)
            count = as_index(
                total // raw.Maximum(length, 1) if nrows is None else nrows, total.dtype
            )
            if validate:
                fits = raw.Equal(count * length, total) & (length >= 0)
                count = checked(count, fits, "uniform_row_length * nrows must equal len(values).")
            return cls(values, Partition.of_uniform(length, count))

    @classmethod
    def _from_nested(cls, factory: Any, values: Any, nested: Any, validate: bool) -> Any:
        if isinstance(nested, Tensor):
            raise TypeError("Expected a list with one vector for each ragged axis, got a tensor.")
        values = as_ragged_or_tensor(values)
        for rows in reversed(nested):
            values = factory(values, rows, validate=validate)
        return values

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Any:
        """`from_row_splits` for several axes, outermost first."""
        with op_scope(name, "RaggedFromNestedRowSplits"):
            return cls._from_nested(cls.from_row_splits, flat_values, nested_row_splits, validate)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Any:
        """`from_row_lengths` for several axes, outermost first."""
        with op_scope(name, "RaggedFromNestedRowlengths"):
            return cls._from_nested(cls.from_row_lengths, flat_values, nested_row_lengths, validate)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """`from_value_rowids` for several axes, outermost first."""
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        if len(counts) != len(nested_value_rowids):
            raise ValueError("nested_nrows must be as long as nested_value_rowids.")
        with op_scope(name, "RaggedFromNestedValueRowIds"):
            result = as_ragged_or_tensor(flat_values)
            for ids, count in zip(nested_value_rowids[::-1], counts[::-1], strict=True):
                result = cls.from_value_rowids(result, ids, count, validate=validate)
            return result

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> RaggedTensor:
        """The rows of a dense tensor, cut to `lengths` or without their trailing `padding`."""
        with op_scope(name, "RaggedFromTensor"):
            dtype = dtypes.as_dtype(row_splits_dtype)
            return _rules("conversions").from_tensor(tensor, lengths, padding, ragged_rank, dtype)

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64
    ) -> RaggedTensor:
        """The rows of a sparse matrix whose values are packed to the left."""
        with op_scope(name, "RaggedFromSparse"):
            dtype = dtypes.as_dtype(row_splits_dtype)
            return _rules("conversions").from_sparse(as_sparse(st_input), dtype)

    dtype = property(lambda self: self.values.dtype)
    row_splits = property(lambda self: self._partition.splits)
    uniform_row_length = property(lambda self: self._partition.uniform)
    ragged_rank = property(lambda self: len(partitions_of(self)))
    nested_row_splits = property(lambda self: tuple(rows.splits for rows in partitions_of(self)))

    @property
    def flat_values(self) -> Any:
        """The innermost values, which are dense."""
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def shape(self) -> TensorShape:
        """The static shape, with None for ragged axes."""
        rows = self._partition
        return TensorShape([rows.static_count, rows.static_length]) + self.values.shape[1:]

    def get_shape(self) -> TensorShape:
        """The static shape."""
        return self.shape

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        """The number of rows."""
        return as_index(self._partition.count(), dtypes.as_dtype(out_type or self.row_splits.dtype))

    def row_starts(self, name: str | None = None) -> Tensor:
        """Where each row starts in `values`."""
        return self._partition.starts()

    def row_limits(self, name: str | None = None) -> Tensor:
        """Where each row ends in `values`."""
        return self._partition.limits()

    def value_rowids(self, name: str | None = None) -> Tensor:
        """The row of each of `values`."""
        return self._partition.row_ids()

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        """`value_rowids` for each ragged axis."""
        return tuple(rows.row_ids() for rows in partitions_of(self))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        """The row lengths of each ragged axis, as vectors."""
        return tuple(rows.lengths() for rows in partitions_of(self))

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """The lengths along an axis, shaped like the axes before it."""
        axis = positive_axis(axis, self.shape.rank)
        if axis <= 1:
            return self._partition.lengths() if axis else self.nrows()
        if isinstance(self.values, RaggedTensor):
            return self.with_values(self.values.row_lengths(axis - 1))
        sizes = raw.Shape(self.values, out_type=self.row_splits.dtype)
        return self.with_values(raw.Fill(sizes[: axis - 1], sizes[axis - 1]))

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Tensor:
        """The shape of the smallest dense tensor that holds this one, or some of its sizes."""
        with op_scope(name, "RaggedBoundingBox"):
            outer = [self.nrows(), *[rows.longest() for rows in partitions_of(self)]]
            inner = raw.Shape(self.flat_values, out_type=self.row_splits.dtype)[1:]
            sizes = raw.ConcatV2([raw.Pack(outer), inner], 0)
            if axis is not None:
                sizes = sizes[axis] if isinstance(axis, int) else raw.GatherV2(sizes, axis, 0)
            return as_index(sizes, dtypes.as_dtype(out_type or sizes.dtype))

    def with_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other `values`."""
        values = as_ragged_or_tensor(new_values)
        self.values.shape[:1].assert_is_compatible_with(values.shape.with_rank_at_least(1)[:1])
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(self.row_splits.dtype)
        return RaggedTensor(values, self._partition)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other `flat_values`."""
        nested = isinstance(self.values, RaggedTensor)
        return self.with_values(self.values.with_flat_values(new_values) if nested else new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        """The same tensor with int32 or int64 row splits."""
        dtype = dtypes.as_dtype(dtype)
        if dtype not in dtypes.INDICES:
            raise ValueError(f"Row splits are int32 or int64, not {dtype.name}.")
        if dtype is self.row_splits.dtype:
            return self
        return partitioned(self.flat_values, [rows.cast(dtype) for rows in partitions_of(self)])

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """Flatten the axes from `outer_axis` to `inner_axis` into one."""
        outer, inner = (positive_axis(axis, self.shape.rank) for axis in (outer_axis, inner_axis))
        if outer > inner:
            raise ValueError(f"outer_axis ({outer}) must not be after inner_axis ({inner}).")
        return _rules("conversions").merge_dims(self, outer, inner)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Tensor:
        """A dense tensor padded with `default_value`, and cut or padded to any sizes in `shape`."""
        with op_scope(name, "RaggedToTensor"):
            return _rules("conversions").to_tensor(self, default_value, shape)

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """The same values as a SparseTensor."""
        parts = raw.RaggedTensorToSparse(self.nested_row_splits, self.flat_values, name=name)
        return SparseTensor(*parts)

    def _is_eager(self) -> bool:
        return all(isinstance(x, EagerTensor) for x in (self.flat_values, *self.nested_row_splits))

    def _eager_value(self) -> RaggedTensorValue:
        if not self._is_eager():
            raise ValueError("A RaggedTensor has a value only in eager mode.")
        splits = [part.numpy() for part in self.nested_row_splits]
        return value_of_parts(self.flat_values.numpy(), splits)

    def to_list(self) -> list[Any]:
        """The rows as nested lists."""
        return self._eager_value().to_list()

    def numpy(self) -> np.ndarray:
        """An array, which holds the rows as objects if their lengths differ."""
        return as_array(self._eager_value())

    def consumers(self) -> list[Any]:
        """The nodes that read a component."""
        parts = self.flat_values, *self.nested_row_splits
        return list(dict.fromkeys(node for part in parts for node in part.consumers()))

    @property
    def _type_spec(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    def _gradient_component(self) -> Tensor:
        return self.flat_values

    def _fetched_value(self, components: list[Any]) -> RaggedTensorValue:
        return value_of_parts(components[0], components[1:])

    def _fed_components(self, value: Any) -> list[tuple[Any, Any]]:
        if not isinstance(value, (RaggedTensor, RaggedTensorValue)):
            raise TypeError(f"Feed a RaggedTensor with a RaggedTensorValue, got {value!r}.")
        own, given = ((x.flat_values, *x.nested_row_splits) for x in (self, value))
        return list(zip(own, given, strict=True))

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __pow__, __rpow__ = _binary(operator.pow)
    __and__, __rand__ = _binary(operator.and_)
    __or__, __ror__ = _binary(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor)
    __lt__, __gt__ = _binary(operator.lt)
    __le__, __ge__ = _binary(operator.le)
    __neg__, __abs__, __invert__ = map(_unary, (operator.neg, operator.abs, operator.invert))

    def _compare(self, other: Any, equal: bool) -> Any:
        if other is None or not (
            settings.tensor_equality and executing_eagerly_outside_functions()
        ):
            return (self is other) == equal
        return _rules("elementwise").compare(self, other, equal)

    def __eq__(self, other: Any) -> Any:
        return self._compare(other, True)

    def __ne__(self, other: Any) -> Any:
        return self._compare(other, False)

    def __hash__(self) -> int:
        if settings.tensor_equality and executing_eagerly_outside_functions():
            raise TypeError("RaggedTensor is unhashable.")
        return id(self)

    def __bool__(self) -> bool:
        raise TypeError("RaggedTensor may not be used as a boolean.")

    def __getitem__(self, key: Any) -> Any:
        with op_scope(None, "RaggedGetItem"):
            return _rules("indexing").index(self, [*key] if type(key) in (list, tuple) else [key])

    def __iter__(self) -> Iterator[Any]:
        count = self._partition.static_count
        if count is None:
            raise TypeError("Cannot iterate over an unknown number of rows. Use tf.map_fn.")
        return (self[row] for row in range(count))

    def __repr__(self) -> str:
        if self._is_eager():
            return f"<tf.RaggedTensor {self._eager_value().text()}>"
        return f"tf.RaggedTensor(values={self.values!s}, row_splits={self.row_splits!s})"


def _refuse_conversion(value: Any, **options: Any) -> Tensor:
    raise ValueError(
        "This function takes dense tensors, but got a RaggedTensor. Pad it with `to_tensor()`, "
        "or apply the function to its values with tf.ragged.map_flat_values."
    )


register_tensor_conversion_function(RaggedTensor, _refuse_conversion)


def is_ragged(value: Any) -> bool:
    """Whether this is a RaggedTensor or a RaggedTensorValue."""
    return isinstance(value, (RaggedTensor, RaggedTensorValue))


def as_ragged_or_tensor(value: Any, dtype_hint: Any = None, name: str | None = None) -> Any:
    """Like `convert_to_tensor`, but ragged values become a RaggedTensor."""
    if isinstance(value, RaggedTensor):
        return value
    if isinstance(value, RaggedTensorValue):
        values = as_ragged_or_tensor(value.values, dtype_hint)
        return RaggedTensor(values, Partition(convert_to_tensor(value.row_splits)))
    return convert_to_tensor(value, dtype_hint=dtype_hint, name=name)


def partitions_of(x: Any) -> list[Partition]:
    """The partitions of a tensor, outermost first. A dense one has none."""
    return [x._partition, *partitions_of(x.values)] if isinstance(x, RaggedTensor) else []


def partitioned(values: Any, partitions: Sequence[Partition]) -> Any:
    """`values` cut into rows by each partition, outermost first."""
    for rows in reversed(partitions):
        values = RaggedTensor(values, rows)
    return values


def row_count(x: Any, dtype: dtypes.DType) -> Tensor:
    """The size of the first axis of a ragged or dense tensor."""
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else size_of(x, 0, dtype)


def positive_axis(axis: Any, rank: int | None) -> int:
    """An axis as a number from 0."""
    if not isinstance(axis, (int, np.integer)):
        known = static_value(convert_to_tensor(axis))
        if known is None:
            raise ValueError("The axis of a ragged tensor must be known when the graph is built.")
        axis = known.item()
    if rank is None and axis < 0:
        raise ValueError(f"axis={axis} may only be negative if the rank is known.")
    if rank is not None and not -rank <= axis < rank:
        raise ValueError(f"axis={axis} is out of bounds: expected {-rank} <= axis < {rank}.")
    return int(axis if axis >= 0 else axis + rank)


@register("tf.RaggedTensorSpec")
class RaggedTensorSpec(TypeSpec):
    """The static type of a RaggedTensor. With `ragged_rank=0`, that of a dense row of one."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: Any = None,
    ) -> None:
        if flat_values_spec is not None:
            raise NotImplementedError("The flat values of a RaggedTensor must be a plain tensor.")
        self.shape, self.dtype = as_shape(shape), dtypes.as_dtype(dtype)
        self.row_splits_dtype = dtypes.as_dtype(row_splits_dtype)
        self.flat_values_spec = None
        rank = self.shape.rank
        if ragged_rank is None:
            if rank is None:
                raise ValueError("Must specify ragged_rank or a shape with a known rank.")
            ragged_rank = rank - 1
        if rank is not None and ragged_rank >= rank:
            raise ValueError(f"ragged_rank ({ragged_rank}) must be less than the rank ({rank}).")
        self.ragged_rank = operator.index(ragged_rank)

    @classmethod
    def from_value(cls, value: Any) -> RaggedTensorSpec:
        """The spec of a RaggedTensor or RaggedTensorValue."""
        return as_ragged_or_tensor(value)._type_spec

    @property
    def value_type(self) -> type:
        """The Python class of the values."""
        return RaggedTensor if self.ragged_rank > 0 else Tensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could have both types."""
        if self.ragged_rank <= 0 and isinstance(spec_or_value, (Tensor, TensorSpec)):
            return TensorSpec(self.shape, self.dtype).is_compatible_with(spec_or_value)
        return super().is_compatible_with(spec_or_value)

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        if self.ragged_rank <= 0:
            return [TensorSpec(self.shape, self.dtype)]
        count = self.shape[0]
        sizes = [None if count is None else count + 1] + [None] * (self.ragged_rank - 1)
        flat = TensorSpec(TensorShape([None]) + self.shape[self.ragged_rank + 1 :], self.dtype)
        return [flat, *[TensorSpec([size], self.row_splits_dtype) for size in sizes]]

    def _to_components(self, value: Any) -> list[Any]:
        return [value.flat_values, *value.nested_row_splits] if is_ragged(value) else [value]

    def _from_components(self, components: Any) -> Any:
        flat, *nested = components
        if all(isinstance(part, np.ndarray) for part in components):
            return value_of_parts(flat, nested)
        tensors = [convert_to_tensor(part) for part in components]
        for tensor, spec in zip(tensors, self._component_specs, strict=True):
            if tensor.shape.is_compatible_with(spec.shape):
                tensor.set_shape(spec.shape)
        partitions = []
        for axis, splits in enumerate(tensors[1:], 1):
            length = self.shape[axis]
            uniform = None if length is None else as_index(length, splits.dtype)
            partitions.append(Partition(splits, uniform))
        return partitioned(tensors[0], partitions)

    def _batch(self, batch_size: int | None) -> RaggedTensorSpec:
        shape = TensorShape([batch_size]) + self.shape
        return RaggedTensorSpec(shape, self.dtype, self.ragged_rank + 1, self.row_splits_dtype)

    def _unbatch(self) -> RaggedTensorSpec:
        shape = self.shape[1:]
        return RaggedTensorSpec(shape, self.dtype, self.ragged_rank - 1, self.row_splits_dtype)

    @property
    def _flat_tensor_specs(self) -> list[TensorSpec]:
        return [TensorSpec([], dtypes.variant)]

    def _packed(self, value: Any, batched: bool) -> list[Tensor]:
        flat, *nested = self._to_components(value)
        options: dict[str, Any] = {"batched_input": batched, "Tsplits": self.row_splits_dtype}
        return [raw.RaggedTensorToVariant(nested, flat, **options)]

    def _to_tensor_list(self, value: Any) -> list[Tensor]:
        """One value, as a variant scalar."""
        return self._packed(value, False)

    def _to_batched_tensor_list(self, value: Any) -> list[Tensor]:
        """The rows of a value, as a variant vector."""
        return self._packed(value, True)

    def _from_compatible_tensor_list(self, tensors: list[Tensor]) -> Any:
        """The inverse of both."""
        nested, flat = raw.RaggedTensorFromVariant(
            tensors[0],
            input_ragged_rank=-1,
            output_ragged_rank=self.ragged_rank,
            Tvalues=self.dtype,
            Tsplits=self.row_splits_dtype,
        )
        inner = self.shape[self.ragged_rank + 1 :]
        if isinstance(flat, EagerTensor) and nested and flat.shape == [0] and inner.rank:
            flat = raw.Reshape(flat, [0, *[size or 0 for size in inner]])  # No row told its shape.
        return self._from_components([flat, *nested])
