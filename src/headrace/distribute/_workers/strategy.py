"""The strategy whose replicas live in several processes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core.devices import HOST
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.state import outermost_graph
from headrace.distribute._extended import StrategyExtended
from headrace.distribute._inputs import DistributedDataset
from headrace.distribute._peers import Workers
from headrace.distribute._strategies import MirroredStrategy
from headrace.distribute._values import select
from headrace.distribute._workers.collectives import Collective
from headrace.distribute._workers.link import Task, join
from headrace.distribute._workers.options import CommunicationImplementation, CommunicationOptions
from headrace.distribute._workers.peers import Cluster
from headrace.distribute._workers.sharding import own_part, replica_batches
from headrace.distribute.cluster_resolver._resolvers import ClusterResolver, TFConfigClusterResolver

_TRAINING_JOBS = ("chief", "worker")


def _task(job: str, index: int, address: str) -> Task:
    name = f"/job:{job}/task:{index}"
    host, _, port = address.removeprefix("grpc://").rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError(f"The address of {name} must be like `host:port`, got {address!r}.")
    if host in ("0.0.0.0", "[::]"):
        raise ValueError(f"The address of {name} must name one host, got {address!r}.")
    return Task(name, host.strip("[]"), int(port))


def _place(resolver: ClusterResolver) -> tuple[list[Task], int]:
    """The tasks that train together, the chief first, and this one's position. Alone: none."""
    cluster, job, index = resolver.cluster_spec(), resolver.task_type, resolver.task_id
    if not cluster or job == "evaluator":
        return [], 0
    if unknown := set(cluster.jobs) - {*_TRAINING_JOBS, "evaluator", "ps"}:
        raise ValueError(
            f"A cluster's jobs are chief, worker and evaluator, not {sorted(unknown)}."
        )
    if "chief" in cluster.jobs and cluster.num_tasks("chief") > 1:
        raise ValueError(f"There must be at most one chief, but the cluster is {cluster}.")
    jobs = [each for each in _TRAINING_JOBS if each in cluster.jobs]
    places = [(each, number) for each in jobs for number in cluster.task_indices(each)]
    if (job, index) not in places:
        raise ValueError(
            f"This task's type {job!r} and index {index!r} name no chief or worker of {cluster}."
        )
    tasks = [_task(*place, cluster.task_address(*place)) for place in places]
    return tasks, places.index((job, index))


def _local_devices(resolver: ClusterResolver) -> list[str]:
    counts = resolver.num_accelerators()
    kind = "GPU" if counts.get("GPU") else "CPU"
    if not counts.get(kind):
        return [HOST.to_string()]
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    if len(names) < counts[kind]:
        raise ValueError(
            f"The cluster resolver asks for {counts[kind]} {kind}s in each worker, but this one "
            f"has {len(names)}. See tf.config.set_logical_device_configuration."
        )
    return names[: counts[kind]]


def _ends_together(dataset: Any, workers: Workers) -> bool:
    """Whether each worker's dataset is known to have the same length, so that no step need ask."""
    if not tf.executing_eagerly():
        return False
    lengths = set(np.asarray(workers.concat(dataset.cardinality()[None], 0)).tolist())
    return len(lengths) == 1 and tf.data.UNKNOWN_CARDINALITY not in lengths


class _Extended(StrategyExtended):
    experimental_between_graph = True

    def __init__(self, strategy: Any, devices: Any, workers: Cluster) -> None:
        super().__init__(strategy, devices)
        if workers.count > 1:
            self._workers = workers
        self._is_chief = self.should_checkpoint = self.should_save_summary = workers.index == 0
        self._num_workers = workers.count

    def _of_first_replica(self, value: Any) -> Any:
        first = select(0, value)
        if not isinstance(first, IndexedSlices):
            return super()._of_first_replica(value)
        # Only the chief knows how many rows it has.
        end = None if self._is_chief else 0
        values, indices = (self._workers.concat(x[:end], 0) for x in (first.values, first.indices))
        return IndexedSlices(values, indices, first.dense_shape)


class MultiWorkerMirroredStrategy(MirroredStrategy):
    """Mirrors variables on all the workers of a cluster, by default the one in TF_CONFIG.

    Each worker runs the same program, and creating the strategy waits for them all. A worker has a
    replica on each GPU, or else one on its CPU.
    """

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        resolver = TFConfigClusterResolver() if cluster_resolver is None else cluster_resolver
        if not isinstance(resolver, ClusterResolver):
            raise ValueError(f"cluster_resolver must be a ClusterResolver, got {resolver!r}.")
        if not isinstance(communication_options, (CommunicationOptions, type(None))):
            raise ValueError(
                f"Expected CommunicationOptions or None, got {communication_options!r}."
            )
        tasks, index = _place(resolver)
        super().__init__(_local_devices(resolver))
        self.cluster_resolver, devices = resolver, self.extended.worker_devices
        workers = Cluster(max(len(tasks), 1), index)
        self.extended = _Extended(self, devices, workers.with_options(communication_options))
        if len(tasks) > 1:
            census = Collective(join(tasks, index), "to start a strategy", timeout=0)
            counts = census.gather(np.array([len(devices)])).tolist()
            if len(set(counts)) > 1:
                raise ValueError(f"All workers need the same number of devices, but have {counts}.")

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        given = kwargs.get("initial_value")
        if outermost_graph() is not None and given is not None:
            # A Session runs only the initializer, so that is where the chief's value must arrive.
            def from_chief() -> Any:
                value = given() if callable(given) else given
                return self.extended._workers.from_chief(
                    tf.convert_to_tensor(value, kwargs.get("dtype"))
                )

            kwargs["initial_value"] = from_chief
        return super()._create_variable(next_creator, **kwargs)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """Divide a dataset of global batches among all replicas, by its auto-shard policy."""
        shared = super().experimental_distribute_dataset(dataset, options)
        extended, workers = self.extended, self.extended._workers
        own = own_part(dataset, workers.count, workers.index)
        if own is None:
            if workers.count > 1 and not _ends_together(dataset, workers):
                shared._layout = dataclasses.replace(shared._layout, workers=workers)
            return shared
        if own._last_batch_size is None or workers.count == 1:
            return DistributedDataset(own, extended, splits=True, shared=False)
        batches = replica_batches(own, self.num_replicas_in_sync, extended._first_replica)
        return DistributedDataset(batches, extended, splits=False)


class ExperimentalMultiWorkerMirroredStrategy(MultiWorkerMirroredStrategy):
    """MultiWorkerMirroredStrategy, with the arguments that it first had."""

    def __init__(
        self, communication: Any = CommunicationImplementation.AUTO, cluster_resolver: Any = None
    ) -> None:
        super().__init__(cluster_resolver, CommunicationOptions(implementation=communication))
