"""Rewrites a dataset so that each worker reads only its own part of the input."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._engine.core import errors, nest
from headrace._engine.core.function import Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_int
from headrace.data._base import DatasetBase, int64
from headrace.data._options import AutoShardPolicy
from headrace.data.experimental._functions import SHARD_HINT

_READERS = {"TFRecordDataset", "TextLineDataset", "FixedLengthRecordDatasetV2", "CSVDatasetV2"}
_OPENERS = {"FlatMapDataset", "InterleaveDataset", "ParallelInterleaveDatasetV4"}
# Sharding the input of these divides their output too, whatever order each worker gives it.
_ONE_BY_ONE = {
    "ShuffleDataset", "RepeatDataset", "PrefetchDataset", "MapDataset", "ParallelMapDatasetV2",
    "FilterDataset", "CacheDataset",
}  # fmt: skip


class _NoFilesError(Exception):
    """Says why a dataset cannot be sharded by file."""


def _op_type(dataset: Any) -> str:
    return dataset._recipe[0] if dataset._recipe else ""


def _remade(dataset: Any, inputs: Any, **attrs: Any) -> Any:
    op_type, _, before = dataset._recipe
    made = dataset._made_by(getattr(raw, op_type), dataset.element_spec, *inputs, **before | attrs)
    result = copy.copy(dataset)
    vars(result).update(_variant_tensor=made._variant_tensor, _sources=made._sources)
    result._recipe = made._recipe
    return result


def _with_sources(dataset: Any, rewrite: Callable[[Any], Any]) -> Any:
    """The same op on the rewritten datasets that it reads."""
    sources = {id(source): rewrite(source) for source in dataset._sources}
    if all(sources[id(source)] is source for source in dataset._sources):
        return dataset
    if _op_type(dataset) == "AssertCardinalityDataset":  # It counts the whole, not a part.
        return sources[id(dataset._sources[0])]
    inputs = nest.map_structure(lambda x: sources.get(id(x), x), dataset._recipe[1])
    return _remade(dataset, inputs)


def _reads_files(function: Function) -> bool:
    return any(
        node.type in _READERS or any(map(_reads_files, node.functions())) for node in function.nodes
    )


def _unshuffled(dataset: Any) -> Any:
    if _op_type(dataset) == "ShuffleDataset":
        return _unshuffled(dataset._sources[0])
    return _with_sources(dataset, _unshuffled)


class _Part(NamedTuple):
    """One worker's part of a dataset."""

    workers: int
    worker: int

    def _check(self, files: Any) -> None:
        known = static_int(files)
        if known is not None and 0 <= known < self.workers:
            raise _NoFilesError(f"there are {self.workers} workers, and only {known} files")

    def _of_names(self, names: Any) -> Any:
        if _op_type(names) in _ONE_BY_ONE:
            return _with_sources(names, self._of_names)
        self._check(names.cardinality())
        numbers = int64(self.workers), int64(self.worker)
        # The workers must deal from the same order.
        return _unshuffled(names)._then(raw.ShardDataset, *numbers, require_non_empty=True)

    def by_file(self, dataset: Any) -> Any:
        op_type = _op_type(dataset)
        if op_type in _READERS:
            names, *others = dataset._recipe[1]
            names = raw.Reshape(names, [-1])
            self._check(raw.Size(names))
            return _remade(dataset, (names[self.worker :: self.workers], *others))
        if op_type in _OPENERS and _reads_files(dataset._recipe[2]["f"]):
            return _with_sources(dataset, self._of_names)
        if not dataset._sources:
            raise _NoFilesError(f"it starts with {op_type or 'an argument'}, which reads no files")
        return _with_sources(dataset, self.by_file)

    def by_hint(self, dataset: Any) -> Any:
        if _op_type(dataset) == "ShardDataset" and static_int(dataset._recipe[1][1]) == SHARD_HINT:
            source = self.by_hint(dataset._sources[0])
            return _remade(dataset, (source, int64(self.workers), int64(self.worker)))
        return _with_sources(dataset, self.by_hint)


def own_part(dataset: DatasetBase, workers: int, worker: int) -> Any:
    """What a worker reads under the dataset's auto-shard policy.

    None means that all workers read the same batches, and each keeps some of the rows.
    """
    policy = dataset.options().experimental_distribute.auto_shard_policy
    if policy == AutoShardPolicy.HINT:
        return _Part(workers, worker).by_hint(dataset)
    if policy == AutoShardPolicy.DATA or workers == 1:
        return None
    if policy == AutoShardPolicy.OFF:
        return dataset
    try:
        return _Part(workers, worker).by_file(dataset)
    except _NoFilesError as reason:
        if policy == AutoShardPolicy.AUTO:
            return None
        raise errors.InvalidArgumentError.of(
            f"The dataset cannot be sharded by file: {reason}. Set its "
            "options.experimental_distribute.auto_shard_policy to DATA or OFF."
        ) from None


def replica_batches(dataset: Any, replicas: int, first: int) -> Any:
    """Each global batch, cut into batches for single replicas.

    Workers start at their own replica's size, so a step has the global size even if that does
    not divide.
    """
    size, numbers = dataset._last_batch_size, (raw.Range(int64(0), replicas, 1) + first) % replicas
    sizes = (size + replicas - 1 - numbers) // replicas
    is_tuple = type(dataset.element_spec) is tuple
    # One batch at a time, as rows of different batches may be padded to different lengths.
    return dataset.flat_map(
        lambda *batch: dataset.from_tensors(batch if is_tuple else batch[0]).rebatch(sizes)
    )
