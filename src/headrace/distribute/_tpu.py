"""The strategy for TPU cores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.state import override, state
from headrace._engine.transforms.trace_key import with_arrays_converted
from headrace.distribute import _variables
from headrace.distribute._context import ReplicaContext, current
from headrace.distribute._extended import StrategyExtended
from headrace.distribute._program import Program
from headrace.distribute._strategies import MirroredStrategy
from headrace.distribute._values import regroup
from headrace.distribute.cluster_resolver._tpu import TPUClusterResolver
from headrace.tpu._system import replica_devices


class TPUExtended(StrategyExtended):
    """Adds what libraries ask a TPU strategy about its machines."""

    experimental_require_static_shapes = True
    num_hosts = 1

    @property
    def num_replicas_per_host(self) -> int:
        """The number of replicas, since all are on this machine."""
        return len(self.worker_devices)


class TPUStrategy(MirroredStrategy):
    """One replica on each TPU core. Each `run` is one compiled program for them all."""

    _mirrored_class = _variables.TPUMirroredVariable

    def __init__(
        self,
        tpu_cluster_resolver: Any = None,
        experimental_device_assignment: Any = None,
        experimental_spmd_xla_partitioning: bool = False,
    ) -> None:
        """A replica that is assigned several cores runs on the first, so partitioning is a hint."""
        self.cluster_resolver = tpu_cluster_resolver or TPUClusterResolver("local")
        assignment = experimental_device_assignment
        super().__init__(replica_devices(assignment))
        self.extended = TPUExtended(self, self.extended.worker_devices)
        self._cores_per_replica = 1 if assignment is None else assignment.num_cores_per_replica

    def _run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if tf.executing_eagerly():
            raise NotImplementedError(
                "TPUStrategy.run(fn, ...) does not support pure eager execution. Make fn a "
                "tf.function, or call strategy.run inside one."
            )

        def replica(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = with_arrays_converted((args, kwargs))
            with (
                override(current, replica=ReplicaContext(self, 0)),
                override(state, trace_context=(self, "replica")),
            ):
                return fn(*args, **kwargs)

        if self.extended._in_program():  # A merge calls back: this is still the one program.
            return replica(*args, **kwargs)
        with self.scope():
            program = Program("tpu_step", self.extended.worker_devices)
            results, node = program.run(replica, (args, kwargs))
        is_in_session = not tf.inside_function() and not any(
            leaf is not None for leaf in nest.flatten(results[0])
        )
        return node if is_in_session else regroup(results)

    def experimental_assign_to_logical_device(self, tensor: Any, logical_device_id: int) -> Any:
        """Ask for one of a replica's cores to compute a tensor. It is a hint."""
        if not 0 <= logical_device_id < self._cores_per_replica:
            raise ValueError(
                f"A replica has {self._cores_per_replica} cores, and so no logical device "
                f"{logical_device_id}."
            )
        return tf.identity(tensor)

    def experimental_split_to_logical_devices(
        self, tensor: Any, partition_dimensions: Sequence[int]
    ) -> Any:
        """Ask for a tensor to be cut among a replica's cores. It is a hint."""
        sizes, cuts = tensor.shape.as_list(), list(partition_dimensions)
        if len(sizes) != len(cuts) or any(n and n % k for n, k in zip(sizes, cuts, strict=True)):
            raise ValueError(f"A tensor of shape {tensor.shape} cannot be cut into {cuts} parts.")
        if math.prod(cuts) != self._cores_per_replica:
            raise ValueError(
                f"{cuts} parts do not fit a replica's {self._cores_per_replica} cores."
            )
        return tf.identity(tensor)

    def experimental_replicate_to_logical_devices(self, tensor: Any) -> Any:
        """Ask for a tensor on all of a replica's cores. It is a hint."""
        return tf.identity(tensor)


class ExperimentalTPUStrategy(TPUStrategy):
    """TPUStrategy with the older name of its second argument."""

    def __init__(self, tpu_cluster_resolver: Any = None, device_assignment: Any = None) -> None:
        super().__init__(tpu_cluster_resolver, device_assignment)
