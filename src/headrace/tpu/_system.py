"""Finding the TPU cores of this machine."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.xla.devices import accelerators
from headrace._engine.core.devices import DeviceSpec
from headrace._engine.core.errors import NotFoundError
from headrace.tpu._topology import DeviceAssignment, Topology

NO_CORES = (
    "This machine has no TPU cores that JAX can reach. To try a program without any, set "
    "HEADRACE_EMULATED_TPUS to a number of cores."
)


class XLAOptions(NamedTuple):
    """Hints about how XLA partitions and pads a computation."""

    use_spmd_for_xla_partitioning: bool = True
    enable_xla_dynamic_padder: bool = True
    use_shardy_partitioner: bool = False


class TPUSystemMetadata(NamedTuple):
    """The size of a TPU system, and its devices."""

    num_cores: int
    num_hosts: int
    num_of_cores_per_host: int
    topology: Any
    devices: Any


def local_cores() -> dict[DeviceSpec, Any]:
    """JAX's device for each TPU core of this machine."""
    return {spec: each for spec, each in accelerators().items() if spec.device_type == "TPU"}


def local_topology() -> Topology:
    """The layout of this machine's cores. Raises NotFoundError if it has none."""
    cores = list(local_cores().values())
    if not cores:
        raise NotFoundError.of(NO_CORES)
    if all(hasattr(core, "coords") for core in cores):
        places = np.array([[*core.coords, core.core_on_chip] for core in cores])
        places -= places.min(0)
    else:  # Emulated cores come two to a chip, and chips two to a row, where their number allows.
        on_chip = 2 - len(cores) % 2
        in_row = 2 - len(cores) // on_chip % 2
        chips, numbers = np.divmod(np.arange(len(cores)), on_chip)
        places = np.stack([chips % in_row, chips // in_row, chips * 0, numbers], 1)
    return Topology(mesh_shape=places.max(0) + 1, device_coordinates=[places])


def replica_devices(assignment: DeviceAssignment | None, count: int | None = None) -> list[str]:
    """The name of the core of each of `count` replicas. By default there are as many as fit."""
    topology, names = local_topology(), [spec.to_string() for spec in local_cores()]
    if assignment is None:
        if count is not None and not 0 < count <= len(names):
            raise ValueError(f"{count} replicas were asked for, but there are {len(names)} cores.")
        return names[:count]
    if count not in (None, assignment.num_replicas):
        raise ValueError(f"The assignment is for {assignment.num_replicas} replicas, not {count}.")
    places = assignment.core_assignment[:, 0]
    numbers = list(map(topology.tpu_device_ordinal_at_coordinates, places))
    if min(numbers) < 0 or len(set(numbers)) < len(numbers):
        raise ValueError(
            f"Each replica needs a core of its own on this machine, but the assignment gives them "
            f"{places.tolist()} in a mesh of shape {topology.mesh_shape}."
        )
    return [names[number] for number in numbers]


def initialize_tpu_system(cluster_resolver: Any = None) -> Topology:
    """Start this machine's TPU cores, and return their topology. Variables keep their values."""
    topology = local_topology()
    if hasattr(cluster_resolver, "set_tpu_topology"):
        cluster_resolver.set_tpu_topology(topology.serialized())
    return topology


def shutdown_tpu_system(cluster_resolver: Any = None) -> None:
    """Free the programs that were compiled for the cores. Variables keep their values."""
    if local_cores():
        from headrace._engine.backends.xla import replicas

        replicas.forget_programs()
