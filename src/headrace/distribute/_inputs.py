"""Datasets whose elements are shared out among replicas."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.static import static_value
from headrace.distribute._peers import Workers
from headrace.distribute._values import PerReplica, PerReplicaSpec


@dataclasses.dataclass(frozen=True)
class InputContext:
    """What a dataset function is told about its share of the input."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """The batch size of one replica. Raises ValueError if it is no whole number."""
        size, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            raise ValueError(
                f"{global_batch_size} rows do not split among {self.num_replicas_in_sync} replicas."
            )
        return size


class InputReplicationMode(enum.Enum):
    """Whether a dataset function is called once for each worker, or for each replica."""

    PER_WORKER = "PER_WORKER"
    PER_REPLICA = "PER_REPLICA"


class InputOptions(NamedTuple):
    """How input is distributed. All but the replication mode are hints about prefetching."""

    experimental_fetch_to_device: bool | None = None
    experimental_replication_mode: InputReplicationMode = InputReplicationMode.PER_WORKER
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1


def _is_absent(spec: Any) -> bool:
    return spec is None or spec.value_type is type(None)


def _rows_in(spec: Any) -> int | None:
    shape = getattr(spec, "shape", None)
    return None if shape is None or not shape.rank else shape.as_list()[0]


def _rows(batch: Any, start: Any, size: Any) -> Any:
    if isinstance(batch, tf.SparseTensor):
        others = batch.dense_shape[1:]
        begin = tf.concat([[tf.minimum(start, batch.dense_shape[0])], tf.zeros_like(others)], 0)
        return tf.sparse.slice(batch, begin, tf.concat([[size], others], 0))
    return batch[start : start + size]


def _row_count(batch: Any) -> Any:
    if isinstance(batch, tf.SparseTensor):
        return batch.dense_shape[0]
    rows = _rows_in(batch)
    if rows is not None:
        return rows
    return batch.nrows() if isinstance(batch, tf.RaggedTensor) else tf.shape(batch)[0]


def _no_rows(spec: Any) -> Any:
    """An empty batch of some type."""
    if _is_absent(spec):
        return None
    shape = [0, *(size or 0 for size in spec.shape.as_list()[1:])] if spec.shape.rank else [0]
    zeros = tf.zeros(shape, spec.dtype)
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.sparse.from_dense(zeros)
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(
            zeros, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype
        )
    return zeros


@dataclasses.dataclass(frozen=True)
class _Layout:
    """How the elements of a dataset become the steps of this process's replicas."""

    count: int  # Of the replicas here.
    splits: bool  # Whether a batch is cut into pieces, or else goes whole to one replica.
    pieces: int = 1
    first: int = 0  # The first piece of this worker. Pieces go round the workers in turn.
    workers: Workers | None = None  # Those who read data of their own, which may end later.
    has_own_datasets: bool = False  # Whether an element is already a tuple, by replica.

    def _grouped(self, parts: list[Any]) -> Any:
        if self.count == 1:
            return parts[0]
        return nest.map_structure(lambda *x: None if x[0] is None else PerReplica(x), *parts)

    def replica_spec(self, spec: Any) -> Any:
        """The type of one replica's part of an element."""

        def of_leaf(leaf: Any) -> Any:
            rows = _rows_in(leaf)
            if _is_absent(leaf) or (not self.splits and rows is not None and not self.workers):
                return leaf
            if not self.splits and getattr(getattr(leaf, "shape", None), "rank", 0) == 0:
                return leaf
            is_even = self.splits and rows is not None and not rows % self.pieces
            size = rows // self.pieces if rows and is_even and not self.workers else None
            return leaf._unbatch()._batch(size)

        if self.has_own_datasets:
            return spec[0]
        is_whole = self.pieces == self.count == 1 and not self.workers
        return spec if is_whole else nest.map_structure(of_leaf, spec)

    def element_spec(self, spec: Any) -> Any:
        """The type of a step."""
        own = self.replica_spec(spec)
        if self.count == 1:
            return own
        return nest.map_structure(
            lambda s: s if _is_absent(s) else PerReplicaSpec(*[s] * self.count), own
        )

    def _split(self, element: Any) -> Any:
        def piece(batch: Any, index: int) -> Any:
            if batch is None or self.pieces == 1:
                return batch
            size = (_row_count(batch) + self.pieces - 1) // self.pieces
            return _rows(batch, (self.first + index * (self.pieces // self.count)) * size, size)

        return self._grouped(
            [nest.map_structure(lambda x, i=i: piece(x, i), element) for i in range(self.count)]
        )

    def advance(self, iterator: Any) -> tuple[Any, Callable[[], Any]]:
        """Read a step. Return whether there is one, and a function that then gives it."""
        reads = 1 if self.splits or self.has_own_datasets else self.count
        found = [iterator.get_next_as_optional() for _ in range(reads)]
        own = self.replica_spec(iterator.element_spec)
        # A replica can go without data only if its type allows an empty batch.
        may_be_empty = all(
            _is_absent(s) or (s.shape.rank != 0 and _rows_in(s) is None) for s in nest.flatten(own)
        )
        goes_on = found[0 if may_be_empty else -1].has_value()
        if self.workers:
            (active,) = self.workers.sum([tf.cast(goes_on, tf.int32)])
            goes_on = active > 0 if may_be_empty else active >= self.workers.count

        def value_of(index: int) -> Any:
            if not may_be_empty or not (index or self.workers):
                return found[index].get_value()
            empty = nest.map_structure(_no_rows, own)
            return tf.cond(found[index].has_value(), found[index].get_value, lambda: empty)

        def step() -> Any:
            parts = [value_of(index) for index in range(reads)]
            if self.splits:
                return self._split(parts[0])
            return self._grouped(list(parts[0]) if self.has_own_datasets else parts)

        return goes_on, step


class DistributedIterator(CompositeTensor):
    """Gives one PerReplica for each leaf of the dataset's elements."""

    def __init__(self, iterator: Any, layout: _Layout) -> None:
        self._iterator, self._layout = iterator, layout

    @property
    def _type_spec(self) -> TypeSpec:
        return _IteratorSpec(self._iterator._type_spec, self._layout)

    @property
    def element_spec(self) -> Any:
        """The static type of what `next` gives."""
        return self._layout.element_spec(self._iterator.element_spec)

    def get_next(self, name: str | None = None) -> Any:
        """The next element. Raises OutOfRangeError at the end."""
        if self._layout.splits and not self._layout.workers:
            return self._layout._split(self._iterator.get_next(name))
        goes_on, step = self._layout.advance(self._iterator)

        def fail() -> tuple[()]:
            iter(tf.data.Dataset.range(0)).get_next()  # In a graph too, it raises when it runs.
            return ()

        tf.cond(goes_on, lambda: (), fail)
        return step()

    def get_next_as_optional(self) -> Any:
        """An Optional with the next element, or an empty one at the end."""
        goes_on, step = self._layout.advance(self._iterator)
        optional, spec = tf.experimental.Optional, self.element_spec
        return tf.cond(
            goes_on,
            lambda: optional(optional.from_value(step())._variant, spec),
            lambda: optional.empty(spec),
        )

    def __iter__(self) -> DistributedIterator:
        return self

    def _traced_iterator(self) -> Any:
        return lambda: self._layout.advance(self._iterator)

    def __next__(self) -> Any:
        try:
            return self.get_next()
        except tf.errors.OutOfRangeError:
            raise StopIteration from None

    next = __next__


class _PairSpec(TypeSpec):
    """The type of an iterator or a dataset together with a layout."""

    def __init__(self, inner: TypeSpec, layout: _Layout) -> None:
        self._inner, self._layout = inner, layout

    _component_specs = property(lambda self: self._inner)

    def _serialize(self) -> tuple[Any, ...]:
        return self._inner, self._layout


class _IteratorSpec(_PairSpec):
    value_type = property(lambda self: DistributedIterator)

    def _to_components(self, value: DistributedIterator) -> Any:
        return value._iterator

    def _from_components(self, components: Any) -> DistributedIterator:
        return DistributedIterator(components, self._layout)


class _DatasetSpec(_PairSpec):
    value_type = property(lambda self: DistributedDataset)

    def _to_components(self, value: DistributedDataset) -> Any:
        return value._dataset

    def _from_components(self, components: Any) -> DistributedDataset:
        result = object.__new__(DistributedDataset)
        result._dataset, result._layout = components, self._layout
        return result


class DistributedDataset(CompositeTensor):
    """A dataset for `strategy.run`: each batch is split, or each replica takes a batch in turn."""

    # Keras recognises a distributed dataset by its class's name and module.
    __module__ = "headrace._alias.tensorflow.python.distribute"

    def __init__(self, dataset: Any, extended: Any, splits: bool, shared: bool = True) -> None:
        """`dataset` may be a list of one for each replica. If `shared`, all workers have it."""
        count, workers = len(extended.worker_devices), extended._workers
        has_own = isinstance(dataset, list) and not splits
        for each in dataset if has_own else [dataset]:
            if not isinstance(each, tf.data.Dataset):
                raise TypeError(f"Expected a tf.data.Dataset, got {type(each).__name__}.")
        self._dataset = tf.data.Dataset.zip(tuple(dataset)) if has_own else dataset
        pieces = count * workers.count
        if splits and pieces > 1:
            for spec in nest.flatten(dataset.element_spec):
                if not _is_absent(spec) and getattr(spec, "shape", tf.TensorShape([])).rank == 0:
                    raise ValueError(
                        "Only a batched dataset can be split among replicas. Call batch() first."
                    )
        others = workers if workers.count > 1 else None
        if splits and (shared or not others):
            self._layout = _Layout(count, True, pieces, workers.index)
        elif splits:
            self._dataset = dataset.flat_map(lambda *batch: _dealt(batch, dataset, workers.count))
            self._layout = _Layout(count, True, count, workers=others)
        else:
            self._layout = _Layout(count, False, workers=others, has_own_datasets=has_own)

    @property
    def _type_spec(self) -> TypeSpec:
        return _DatasetSpec(self._dataset._type_spec, self._layout)

    @property
    def element_spec(self) -> Any:
        """The static type of an element."""
        return self._layout.element_spec(self._dataset.element_spec)

    @property
    def cardinality(self) -> Any:
        """The number of steps, or a negative number if it is infinite (-1) or unknown (-2)."""
        layout, size = self._layout, static_value(self._dataset.cardinality())
        if size is None or (layout.workers and size >= 0):
            return tf.data.UNKNOWN_CARDINALITY
        if size < 0 or layout.splits or layout.has_own_datasets:
            return size[()]
        own = nest.flatten(layout.replica_spec(self._dataset.element_spec))
        is_fixed = any(not _is_absent(s) and (s.shape.rank == 0 or _rows_in(s)) for s in own)
        return (size[()] + (0 if is_fixed else layout.count - 1)) // layout.count

    def __iter__(self) -> DistributedIterator:
        return DistributedIterator(iter(self._dataset), self._layout)

    def _traced_iterator(self) -> Any:
        return self.__iter__()._traced_iterator()

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any]) -> Any:
        """Fold the steps into one value, with `reduce_func(state, step)`."""
        iterator = self.__iter__()

        def body(step: Any, state: Any) -> Any:
            state = reduce_func(state, step.get_value())
            return iterator.get_next_as_optional(), state

        start = iterator.get_next_as_optional(), initial_state
        return tf.while_loop(lambda step, _: step.has_value(), body, start)[1]


def _dealt(arguments: tuple[Any, ...], dataset: Any, steps: int) -> Any:
    """A dataset of the pieces of one batch, which a worker reads over several steps."""
    batch = arguments if type(dataset.element_spec) is tuple else arguments[0]

    def piece(index: Any) -> Any:
        def of_leaf(leaf: Any) -> Any:
            size = (tf.cast(_row_count(leaf), tf.int64) + steps - 1) // steps
            return _rows(leaf, index * size, size)

        return nest.map_structure(lambda leaf: leaf if leaf is None else of_leaf(leaf), batch)

    return tf.data.Dataset.range(steps).map(piece)
