"""Which strategy is current, and whether this thread speaks for one replica or for all."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.state import override
from headrace.distribute._values import as_reduce_op, reduce_values


class _Current(threading.local):
    strategy: Any = None  # None stands for the default strategy.
    replica: Any = None  # None in a strategy's scope means all replicas at once.
    updated_copy: int | None = None  # Inside `extended.update`, the copy that is being changed.
    is_merging = False  # Whether the default strategy is inside `merge_call`.


current = _Current()


class ReplicaContext:
    """What code inside `strategy.run` knows about its replica, and its way to the others."""

    def __init__(self, strategy: Any, replica_id_in_sync_group: int) -> None:
        self.strategy = strategy
        self.index = replica_id_in_sync_group

    @property
    def replica_id_in_sync_group(self) -> Any:
        """This replica's number, as a tensor."""
        return convert_to_tensor(self.index)

    @property
    def num_replicas_in_sync(self) -> int:
        """The number of replicas."""
        return self.strategy.num_replicas_in_sync

    @property
    def devices(self) -> tuple[str]:
        """This replica's device."""
        return (self.strategy.extended.worker_devices[self.index],)

    def merge_call(self, merge_fn: Callable[..., Any], args: Any = (), kwargs: Any = None) -> Any:
        """Wait for all replicas, and call `merge_fn(strategy, ...)` once for them all."""
        with override(current, replica=None, is_merging=True):
            return merge_fn(self.strategy, *args, **(kwargs or {}))

    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """The sum or mean of `value` over all replicas. `options` is a hint."""
        op, count = as_reduce_op(reduce_op), self.num_replicas_in_sync

        def merge(strategy: Any, values: Any) -> Any:
            return nest.map_structure(lambda x: reduce_values(op, x, count), values)

        return self.merge_call(merge, (value,))

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """The values of all replicas, joined along `axis`. `options` is a hint."""
        return self.merge_call(lambda strategy, values: strategy.gather(values, axis), (value,))


def has_strategy() -> bool:
    """Whether this thread is inside the scope of a strategy."""
    return current.strategy is not None


def in_cross_replica_context() -> bool:
    """Whether this thread speaks for all replicas: in a scope or a merge, and outside `run`."""
    return current.replica is None and (has_strategy() or current.is_merging)
