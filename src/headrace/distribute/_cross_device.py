"""Ways to combine the values of this process's devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core.indexed_slices import IndexedSlices
from headrace.distribute._values import (
    DistributedValues,
    PerReplica,
    ReduceOp,
    as_reduce_op,
    copied_to,
    devices_of,
    divided,
    on_device,
    sum_of,
)


def _per_replica(value: Any) -> DistributedValues:
    if isinstance(value, DistributedValues):
        return value
    return PerReplica(value if isinstance(value, (list, tuple)) else [value])


class CrossDeviceOps:
    """The base of reductions. A subclass defines `reduce_implementation`."""

    def reduce(
        self, reduce_op: Any, per_replica_value: Any, destinations: Any, options: Any = None
    ) -> Any:
        """The sum or mean of the replicas' values, on the devices of `destinations`."""
        value = _per_replica(per_replica_value)
        return self.reduce_implementation(as_reduce_op(reduce_op), value, destinations, options)

    def batch_reduce(
        self, reduce_op: Any, value_destination_pairs: Any, options: Any = None
    ) -> list[Any]:
        """`reduce` for several pairs."""
        pairs = [(_per_replica(value), where) for value, where in value_destination_pairs]
        return self.batch_reduce_implementation(as_reduce_op(reduce_op), pairs, options)

    def broadcast(self, tensor: Any, destinations: Any) -> Any:
        """A copy of a tensor on each device of `destinations`."""
        return self.broadcast_implementation(tensor, destinations)

    def reduce_implementation(
        self, reduce_op: Any, per_replica_value: Any, destinations: Any, options: Any
    ) -> Any:
        """What `reduce` does."""
        raise NotImplementedError(f"{type(self).__name__} must define reduce_implementation.")

    def batch_reduce_implementation(
        self, reduce_op: Any, value_destination_pairs: Any, options: Any
    ) -> list[Any]:
        """What `batch_reduce` does."""
        return [
            self.reduce_implementation(reduce_op, value, destinations, options)
            for value, destinations in value_destination_pairs
        ]

    def broadcast_implementation(self, tensor: Any, destinations: Any) -> Any:
        """What `broadcast` does."""
        return copied_to(tensor, devices_of(destinations))


class ReductionToOneDevice(CrossDeviceOps):
    """Adds the values up on one device, with `accumulation_fn` if given, and copies the result."""

    def __init__(
        self, reduce_to_device: str | None = None, accumulation_fn: Callable[..., Any] | None = None
    ) -> None:
        self.reduce_to_device, self.accumulation_fn = reduce_to_device, accumulation_fn

    def reduce_implementation(
        self, reduce_op: Any, per_replica_value: Any, destinations: Any, options: Any
    ) -> Any:
        parts, devices = list(per_replica_value.values), devices_of(destinations)
        is_sparse = any(isinstance(part, IndexedSlices) for part in parts)
        with on_device(self.reduce_to_device or devices[0]):
            total = (sum_of if is_sparse else self.accumulation_fn or sum_of)(parts)
            result = divided(total, len(parts)) if reduce_op is ReduceOp.MEAN else total
        return self.broadcast(result, destinations)


class _PackedAllReduce(ReductionToOneDevice):
    def __init__(self, num_packs: int = 1) -> None:
        if num_packs < 0:
            raise ValueError(f"num_packs must not be negative, got {num_packs}.")
        super().__init__()


class NcclAllReduce(_PackedAllReduce):
    """The same sums as ReductionToOneDevice: the route and `num_packs` are hints."""


class HierarchicalCopyAllReduce(_PackedAllReduce):
    """The same sums as ReductionToOneDevice: the route and `num_packs` are hints."""
