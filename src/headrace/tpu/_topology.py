"""Where TPU cores lie in their mesh, and which of them each replica gets."""

from __future__ import annotations

import enum
import itertools
from typing import Any

import numpy as np

from headrace._engine.formats import protos

_RANK = 4  # The axes are x, y, z and the core on a chip.


def _device_name(job: str | None, task: int, device: str) -> str:
    return ("" if job is None else f"/job:{job}") + f"/task:{task}/device:{device}"


class Topology:
    """The shape of a mesh of cores, and the coordinates of each task's cores in it."""

    def __init__(
        self,
        serialized: bytes | None = None,
        mesh_shape: Any = None,
        device_coordinates: Any = None,
    ) -> None:
        if serialized:
            mesh_shape, device_coordinates = _parsed(serialized)
        elif mesh_shape is None or device_coordinates is None:
            raise ValueError("Pass either `serialized`, or `mesh_shape` and `device_coordinates`.")
        self._serialized = serialized
        self.mesh_shape = shape = np.array(mesh_shape, np.int32)
        self.device_coordinates = places = np.array(device_coordinates, np.int32)
        if shape.shape != (_RANK,) or (shape < 1).any():
            raise ValueError(f"`mesh_shape` must be {_RANK} positive sizes, got {shape}.")
        if places.ndim != 3 or places.shape[2] != _RANK:
            raise ValueError(
                f"`device_coordinates` must have the shape [tasks, cores, {_RANK}], got "
                f"{places.shape}."
            )
        if ((places < 0) | (places >= shape)).any():
            raise ValueError(f"Some `device_coordinates` lie outside the mesh of shape {shape}.")
        self._cores = {tuple(places[core].tolist()): core for core in np.ndindex(places.shape[:2])}

    @property
    def mesh_rank(self) -> int:
        """The number of axes of the mesh."""
        return len(self.mesh_shape)

    @property
    def num_tasks(self) -> int:
        """The number of hosts."""
        return self.device_coordinates.shape[0]

    @property
    def num_tpus_per_task(self) -> int:
        """The number of cores on each host."""
        return self.device_coordinates.shape[1]

    @property
    def missing_devices(self) -> np.ndarray:
        """The coordinates in the mesh where there is no core."""
        missing = [place for place in np.ndindex(*self.mesh_shape) if place not in self._cores]
        return np.array(missing, np.int64).reshape(-1, _RANK)

    def _core_at(self, coordinates: Any) -> tuple[int, ...]:
        return self._cores.get(tuple(map(int, coordinates)), (-1, -1))

    def task_ordinal_at_coordinates(self, device_coordinates: Any) -> int:
        """The number of the host that has the core at some place, or -1."""
        return self._core_at(device_coordinates)[0]

    def tpu_device_ordinal_at_coordinates(self, device_coordinates: Any) -> int:
        """The number on its host of the core at some place, or -1."""
        return self._core_at(device_coordinates)[1]

    def cpu_device_name_at_coordinates(self, device_coordinates: Any, job: Any = None) -> str:
        """The name of the CPU of the host that has the core at some place."""
        return _device_name(job, self._core_at(device_coordinates)[0], "CPU:0")

    def tpu_device_name_at_coordinates(self, device_coordinates: Any, job: Any = None) -> str:
        """The name of the core at some place."""
        task, core = self._core_at(device_coordinates)
        return _device_name(job, task, f"TPU:{core}")

    def serialized(self) -> bytes:
        """This topology as a serialized TopologyProto."""
        return (
            self._serialized
            or protos.TopologyProto(
                mesh_shape=self.mesh_shape.tolist(),
                num_tasks=self.num_tasks,
                num_tpu_devices_per_task=self.num_tpus_per_task,
                device_coordinates=self.device_coordinates.ravel().tolist(),
            ).SerializeToString()
        )


def _parsed(serialized: bytes) -> tuple[Any, Any]:
    proto = protos.TopologyProto.FromString(serialized)
    sizes = proto.num_tasks, proto.num_tpu_devices_per_task, len(proto.mesh_shape)
    if min(sizes) < 0 or np.prod(sizes) != len(proto.device_coordinates):
        raise ValueError(
            f"The topology has {len(proto.device_coordinates)} coordinates, which do not fit its "
            f"numbers of tasks, cores and axes: {sizes}."
        )
    return proto.mesh_shape, np.reshape(proto.device_coordinates, sizes)


class DeviceOrderMode(enum.IntEnum):
    """A hint about the order in which replicas are laid over the mesh."""

    AUTO = 0
    RING = 1
    MESH = 2


def _grid(sizes: Any) -> list[np.ndarray]:
    """All places in a box: the cores of a chip come together, then chips along x, y and z."""
    x, y, z, cores = map(range, sizes)
    return [np.array([i, j, k, core]) for k, j, i, core in itertools.product(z, y, x, cores)]


class DeviceAssignment:
    """The coordinates of the cores of each replica."""

    def __init__(self, topology: Topology, core_assignment: Any) -> None:
        if not isinstance(topology, Topology):
            raise ValueError(f"`topology` must be a Topology, got {type(topology).__name__}.")
        self.topology = topology
        self.core_assignment = places = np.array(core_assignment, np.int32)
        if places.ndim != 3 or places.shape[2] != topology.mesh_rank:
            raise ValueError(
                f"`core_assignment` must have the shape [replicas, cores, {topology.mesh_rank}], "
                f"got {places.shape}."
            )
        self.num_replicas, self.num_cores_per_replica = places.shape[:2]

    @classmethod
    def build(
        cls,
        topology: Any,
        computation_shape: Any = None,
        computation_stride: Any = None,
        num_replicas: int = 1,
        device_order_mode: DeviceOrderMode = DeviceOrderMode.AUTO,
    ) -> DeviceAssignment:
        """Give each replica a box of cores of `computation_shape`, `computation_stride` apart."""
        topology = Topology(topology) if isinstance(topology, bytes) else topology
        if not isinstance(topology, Topology):
            raise ValueError(f"`topology` must be a Topology, got {type(topology).__name__}.")
        box = np.array([1] * _RANK if computation_shape is None else computation_shape)
        stride = box if computation_stride is None else np.array(computation_stride)
        if box.shape != (_RANK,) or stride.shape != (_RANK,) or ((box < 1) | (stride < box)).any():
            raise ValueError(
                f"The shape and the stride of a computation must be {_RANK} positive sizes each, "
                f"and the stride no smaller than the shape. Got {box} and {stride}."
            )
        corners = _grid(np.maximum((topology.mesh_shape - box) // stride + 1, 0))
        boxes = [[corner * stride + place for place in _grid(box)] for corner in corners]
        whole = [
            each for each in boxes if min(map(topology.task_ordinal_at_coordinates, each)) >= 0
        ]
        if not 0 < num_replicas <= len(whole):
            raise ValueError(
                f"{num_replicas} replicas were asked for, but 1 to {len(whole)} of shape {box} "
                f"and stride {stride} fit in a TPU mesh of shape {topology.mesh_shape}."
            )
        return cls(topology, whole[:num_replicas])

    def coordinates(self, replica: int, logical_core: int) -> tuple[int, ...]:
        """The place in the mesh of one of a replica's cores."""
        return tuple(self.core_assignment[replica, logical_core].tolist())

    def lookup_replicas(self, task_id: int, logical_core: int) -> list[int]:
        """The replicas that have this logical core on a host."""
        tasks = map(
            self.topology.task_ordinal_at_coordinates, self.core_assignment[:, logical_core]
        )
        found = [replica for replica, task in enumerate(tasks) if task == task_id]
        if not found:
            raise ValueError(f"No replica has its logical core {logical_core} in task {task_id}.")
        return found

    def tpu_ordinal(self, replica: int = 0, logical_core: int = 0) -> int:
        """The number on its host of one of a replica's cores."""
        place = self.coordinates(replica, logical_core)
        return self.topology.tpu_device_ordinal_at_coordinates(place)

    def host_device(self, replica: int = 0, logical_core: int = 0, job: str | None = None) -> str:
        """The name of the CPU beside one of a replica's cores."""
        place = self.coordinates(replica, logical_core)
        return self.topology.cpu_device_name_at_coordinates(place, job)

    def tpu_device(self, replica: int = 0, logical_core: int = 0, job: str | None = None) -> str:
        """The name of one of a replica's cores."""
        place = self.coordinates(replica, logical_core)
        return self.topology.tpu_device_name_at_coordinates(place, job)
