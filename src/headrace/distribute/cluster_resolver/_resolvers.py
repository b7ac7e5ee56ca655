"""Resolvers that are told about the cluster. None of them asks the network."""

from __future__ import annotations

import abc
import collections
import json
import os
from typing import Any

import headrace as tf
from headrace.train._cluster_spec import ClusterSpec

__all__ = ["ClusterResolver", "SimpleClusterResolver", "TFConfigClusterResolver", "UnionResolver"]


def format_master_url(master: str, rpc_layer: str | None = None) -> str:
    """An address with its protocol in front, if there is one."""
    return f"{rpc_layer}://{master}" if rpc_layer else master


class _Setting:
    """An attribute kept under `_name`, where subclasses set it. None gives way to `_default`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, resolver: Any, owner: type | None = None) -> Any:
        if resolver is None:
            return self
        value = getattr(resolver, f"_{self.name}", None)
        return resolver._default(self.name) if value is None else value

    def __set__(self, resolver: Any, value: Any) -> None:
        setattr(resolver, f"_{self.name}", value)


class ClusterResolver(abc.ABC):
    """Tells a strategy which tasks there are, and which of them this process is."""

    task_type: Any = _Setting()
    task_id: Any = _Setting()
    environment: Any = _Setting()

    def _default(self, name: str) -> Any:
        return "" if name == "environment" else None

    @abc.abstractmethod
    def cluster_spec(self) -> ClusterSpec:
        """The cluster as it is now."""

    @abc.abstractmethod
    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The address of the given task, or else of the one that a session would connect to."""

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        """How many accelerators of each type this machine has. All tasks are taken to be alike."""
        kinds = (device.device_type for device in tf.config.list_logical_devices())
        counts = collections.Counter(kind for kind in kinds if kind != "CPU")
        return collections.defaultdict(int, counts)


class SimpleClusterResolver(ClusterResolver):
    """Gives back what it was made with."""

    rpc_layer: Any = _Setting()

    def __init__(
        self,
        cluster_spec: ClusterSpec,
        master: str = "",
        task_type: str | None = None,
        task_id: int | None = None,
        environment: str = "",
        num_accelerators: dict[str, int] | None = None,
        rpc_layer: str | None = None,
    ) -> None:
        if not isinstance(cluster_spec, ClusterSpec):
            raise TypeError(f"cluster_spec must be a tf.train.ClusterSpec, got {cluster_spec!r}.")
        if not isinstance(master, str):
            raise TypeError(f"master must be a string, got {master!r}.")
        self._cluster_spec, self._master = cluster_spec, master
        self._task_type, self._task_id, self._environment = task_type, task_id, environment
        self._num_accelerators, self._rpc_layer = num_accelerators, rpc_layer

    def cluster_spec(self) -> ClusterSpec:
        """The cluster that was given."""
        return self._cluster_spec

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The address of the given task, or else the master that was given."""
        is_named = task_type is not None and task_id is not None
        address = self.cluster_spec().task_address(task_type, task_id) if is_named else self._master
        return format_master_url(address, rpc_layer or self.rpc_layer)

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        """The counts that were given."""
        return self._num_accelerators or {}


def read_tf_config() -> dict[str, Any]:
    """The JSON object in the TF_CONFIG environment variable, which may be absent."""
    text = os.environ.get("TF_CONFIG", "").strip() or "{}"
    try:
        config = json.loads(text)
    except ValueError as error:
        raise ValueError(f"TF_CONFIG is not valid JSON ({error}): {text}") from None
    if not isinstance(config, dict) or not isinstance(config.get("task", {}), dict):
        raise ValueError(f'TF_CONFIG must be like {{"cluster": {{...}}, "task": {{...}}}}: {text}')
    return config


class TFConfigClusterResolver(ClusterResolver):
    """Reads TF_CONFIG each time that it is asked. Its arguments override that."""

    rpc_layer: Any = _Setting()

    def __init__(
        self,
        task_type: str | None = None,
        task_id: int | None = None,
        rpc_layer: str | None = None,
        environment: str | None = None,
    ) -> None:
        self._task_type, self._task_id = task_type, task_id
        self._rpc_layer, self._environment = rpc_layer, environment

    def _default(self, name: str) -> Any:
        config = read_tf_config()
        task = config.get("task", {})
        if name == "task_type":
            return str(task["type"]) if "type" in task else None
        if name == "task_id":
            return int(task["index"]) if "index" in task else None
        return config.get("rpc_layer") if name == "rpc_layer" else None

    def cluster_spec(self) -> ClusterSpec:
        """The cluster in TF_CONFIG, or an empty one."""
        return ClusterSpec(read_tf_config().get("cluster", {}))

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The address of the given task or this one. A cluster of one task needs none."""
        config, cluster = read_tf_config(), self.cluster_spec()
        if "session_master" in config:
            return config["session_master"]
        if sum(map(cluster.num_tasks, cluster.jobs)) <= 1:
            return ""
        address = cluster.task_address(
            self.task_type if task_type is None else task_type,
            self.task_id if task_id is None else task_id,
        )
        return format_master_url(address, rpc_layer or self.rpc_layer)


class UnionResolver(ClusterResolver):
    """Joins the clusters of several resolvers. The first of them answers all other questions."""

    rpc_layer: Any = _Setting()

    def __init__(self, *args: ClusterResolver, **kwargs: Any) -> None:
        for name in ("task_type", "task_id", "rpc_layer"):
            setattr(self, name, kwargs.pop(name, None))
        if kwargs:
            raise ValueError(f"Unexpected keyword arguments: {sorted(kwargs)}.")
        if not args:
            raise ValueError("At least one ClusterResolver is required.")
        if not all(isinstance(resolver, ClusterResolver) for resolver in args):
            raise TypeError(f"All arguments must be ClusterResolvers, got {args}.")
        self._resolvers = args

    def _default(self, name: str) -> Any:
        return getattr(self._resolvers[0], name, None)

    def cluster_spec(self) -> ClusterSpec:
        """Lists of tasks are joined in order. In a job with gaps, tasks keep their index."""
        parts = collections.defaultdict(list)
        for resolver in self._resolvers:
            for job, tasks in resolver.cluster_spec().as_dict().items():
                parts[job].append(tasks)
        return ClusterSpec({job: _joined(job, lists) for job, lists in parts.items()})

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The address of the given task, or else the first resolver's master."""
        if task_type is None or task_id is None:
            return self._resolvers[0].master(rpc_layer=rpc_layer)
        address = self.cluster_spec().task_address(task_type, task_id)
        return format_master_url(address, rpc_layer or getattr(self, "_rpc_layer", None))

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        """The first resolver's counts."""
        return self._resolvers[0].num_accelerators(task_type, task_id, config_proto)


def _joined(job: str, parts: list[Any]) -> Any:
    if all(isinstance(part, list) for part in parts):
        return [address for part in parts for address in part]
    joined: dict[int, str] = {}
    for part in parts:
        tasks = part if isinstance(part, dict) else dict(enumerate(part))
        if twice := sorted(joined.keys() & tasks.keys()):
            raise KeyError(f"Two clusters both have the tasks {twice} of job {job!r}.")
        joined |= tasks
    return joined
