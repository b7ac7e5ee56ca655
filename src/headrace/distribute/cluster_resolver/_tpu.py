"""The resolver for the TPU cores of this machine. It never asks a cloud service."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.distribute.cluster_resolver._resolvers import ClusterResolver
from headrace.tpu import _system
from headrace.tpu._topology import Topology
from headrace.train._cluster_spec import ClusterSpec

__all__ = ["TPUClusterResolver"]


class TPUClusterResolver(ClusterResolver):
    """Stands for the cores of this machine. `tpu` must be "local", empty or None.

    Unless it is "local", ValueError is raised if there are none: programs test for a TPU that way.
    """

    def __init__(
        self,
        tpu: Any = None,
        zone: str | None = None,
        project: str | None = None,
        job_name: str = "worker",
        coordinator_name: str | None = None,
        coordinator_address: str | None = None,
        credentials: Any = "default",
        service: Any = None,
        discovery_url: str | None = None,
    ) -> None:
        name = tpu[0] if isinstance(tpu, (list, tuple)) and len(tpu) == 1 else tpu
        name = name.decode() if isinstance(name, bytes) else name
        remote = [
            *(zone, project, coordinator_name, coordinator_address, service, discovery_url),
            None if credentials == "default" else credentials,
            None if name == "local" else name,
        ]
        if any(remote):
            raise ValueError(
                f"Remote TPUs and cloud look-ups are not supported, but got "
                f"{[each for each in remote if each]}. Run the program on the machine that has the "
                "TPU, with TPUClusterResolver('local')."
            )
        if not name and not _system.local_cores():
            raise ValueError(f"Please provide a TPU Name to connect to. {_system.NO_CORES}")
        self.task_type, self.task_id = job_name, 0
        self._topology: Topology | None = None

    @staticmethod
    def connect(tpu: Any = None, zone: Any = None, project: Any = None) -> TPUClusterResolver:
        """Make a resolver, and initialize its TPU system."""
        resolver = TPUClusterResolver(tpu, zone, project)
        _system.initialize_tpu_system(resolver)
        return resolver

    def cluster_spec(self) -> ClusterSpec:
        """An empty cluster, since there is only this process."""
        return ClusterSpec({})

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        """The empty address, which stands for this process."""
        return ""

    def get_master(self) -> str:
        """The same as `master`."""
        return self.master()

    def get_job_name(self) -> str:
        """The job name that was given."""
        return self.task_type

    def num_accelerators(
        self, task_type: Any = None, task_id: Any = None, config_proto: Any = None
    ) -> dict[str, int]:
        """The number of cores, under the key "TPU"."""
        return {"TPU": len(_system.local_cores())}

    def set_tpu_topology(self, serialized_tpu_topology: bytes) -> None:
        """Remember the topology that initializing the system found."""
        self._topology = Topology(serialized_tpu_topology)

    def get_tpu_system_metadata(self) -> _system.TPUSystemMetadata:
        """The numbers of cores and hosts, the topology if it was set, and the devices."""
        count, devices = len(_system.local_cores()), tuple(tf.config.list_logical_devices())
        return _system.TPUSystemMetadata(count, min(count, 1), count, self._topology, devices)
