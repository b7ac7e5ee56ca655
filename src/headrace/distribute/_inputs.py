"""Datasets whose elements are shared out among replicas."""

from __future__ import annotations

import dataclasses
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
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


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """Hints about prefetching to devices."""

    experimental_fetch_to_device: bool | None = None
    experimental_per_replica_buffer_size: int = 1


def _split(batch: Any, count: int) -> PerReplica:
    if batch.shape.rank == 0:
        raise ValueError("Only a batched dataset can be split among replicas. Call batch() first.")
    rows = tf.shape(batch)[0] if batch.shape[0] is None else batch.shape[0]
    size = (rows + count - 1) // count
    return PerReplica([batch[index * size : (index + 1) * size] for index in range(count)])


class DistributedIterator(CompositeTensor):
    """Gives one PerReplica for each leaf of the dataset's elements."""

    def __init__(self, iterator: Any, count: int, splits: bool) -> None:
        self._iterator, self._count, self._splits = iterator, count, splits

    @property
    def _type_spec(self) -> TypeSpec:
        return _IteratorSpec(self._iterator._type_spec, self._count, self._splits)

    @property
    def element_spec(self) -> Any:
        """The static type of what `next` gives."""
        return _element_spec(self._iterator.element_spec, self._count)

    def _shared_out(self, first: Any) -> Any:
        if self._count == 1:
            return first
        if self._splits:
            return nest.map_structure(lambda batch: _split(batch, self._count), first)

        def following() -> Any:  # At the end of the data, a replica gets an empty batch.
            element = self._iterator.get_next_as_optional()
            return tf.cond(
                element.has_value(),
                element.get_value,
                lambda: nest.map_structure(lambda x: x[:0], first),
            )

        rest = [following() for _ in range(self._count - 1)]
        return nest.map_structure(lambda *parts: PerReplica(parts), first, *rest)

    def get_next(self) -> Any:
        """The next element. Raises OutOfRangeError at the end."""
        return self._shared_out(self._iterator.get_next())

    def get_next_as_optional(self) -> Any:
        """An Optional with the next element, or an empty one at the end."""
        first, optional = self._iterator.get_next_as_optional(), tf.experimental.Optional

        def present() -> Any:
            element = optional.from_value(self._shared_out(first.get_value()))
            empty = optional.empty(self.element_spec)
            return nest.pack_sequence_as(empty, nest.flatten(element, True), True)

        return tf.cond(first.has_value(), present, lambda: optional.empty(self.element_spec))

    def __iter__(self) -> DistributedIterator:
        return self

    def _traced_iterator(self) -> Any:
        advance = self._iterator._traced_iterator()

        def step() -> tuple[Any, Any]:
            has_element, element = advance()
            return has_element, lambda: self._shared_out(element())

        return step

    def __next__(self) -> Any:
        return self._shared_out(next(self._iterator))


def _element_spec(spec: Any, count: int) -> Any:
    if count == 1:
        return spec
    return nest.map_structure(lambda s: PerReplicaSpec(*[s._unbatch()._batch(None)] * count), spec)


class _IteratorSpec(TypeSpec):
    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    value_type = property(lambda self: DistributedIterator)
    _component_specs = property(lambda self: self._parts[0])

    def _serialize(self) -> tuple[Any, ...]:
        return self._parts

    def _to_components(self, value: DistributedIterator) -> Any:
        return value._iterator

    def _from_components(self, components: Any) -> DistributedIterator:
        return DistributedIterator(components, *self._parts[1:])


class DistributedDataset:
    """A dataset for `strategy.run`: each batch is split, or each replica takes a batch in turn."""

    __module__ = "headrace._alias.tensorflow.python.data"  # Keras looks at this.

    def __init__(self, dataset: Any, count: int, splits: bool) -> None:
        self._dataset, self._count, self._splits = dataset, count, splits

    @property
    def element_spec(self) -> Any:
        """The static type of an element."""
        return _element_spec(self._dataset.element_spec, self._count)

    @property
    def cardinality(self) -> Any:
        """The number of steps, or a negative number if it is unknown or infinite."""
        size = self._dataset.cardinality()
        return size if self._splits or size < 0 else (size + self._count - 1) // self._count

    def __iter__(self) -> DistributedIterator:
        return DistributedIterator(iter(self._dataset), self._count, self._splits)

    def _traced_iterator(self) -> Any:
        return self.__iter__()._traced_iterator()
