"""The part of a strategy that optimizers use, and every exchange between its replicas."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import override
from headrace._engine.core.tensor import Tensor
from headrace.distribute._context import current, current_program
from headrace.distribute._peers import Workers
from headrace.distribute._values import (
    DistributedValues,
    Mirrored,
    PerReplica,
    ReduceOp,
    as_reduce_op,
    copied_to,
    devices_of,
    divided,
    regroup,
    select,
    sum_of,
)


class StrategyExtended:
    """The part of a strategy that optimizers and other libraries use."""

    experimental_require_static_shapes = False
    experimental_between_graph = False
    experimental_should_init = should_checkpoint = should_save_summary = True

    def __init__(self, strategy: Any, devices: Sequence[str]) -> None:
        self._strategy = strategy
        self.worker_devices = self.parameter_devices = tuple(devices)
        self._workers = Workers()
        self._cross_device_ops: Any = None

    @property
    def _first_replica(self) -> int:
        """The number of this process's first replica."""
        return self._workers.index * len(self.worker_devices)

    def _in_multi_worker_mode(self) -> bool:
        return self._workers.count > 1

    def _use_merge_call(self) -> bool:
        return True

    def _in_program(self) -> bool:
        """Whether one program is being traced for all replicas, so that a tensor is each one's."""
        return current_program() is not None

    def _peers(self) -> Workers:
        """Those who hold the values of the replicas that code here cannot see."""
        return current_program() or self._workers

    def _parts(self, value: Any) -> Sequence[Any]:
        """The value of each replica that code here can see."""
        if isinstance(value, PerReplica):
            return value.values
        return [value] * (1 if self._in_program() else len(self.worker_devices))

    def _local_sum(self, value: Any) -> Any:
        parts = self._parts(value)
        if self._cross_device_ops is None or len(parts) == 1:
            return sum_of(parts)
        first = self.worker_devices[0]
        return self._cross_device_ops.reduce(ReduceOp.SUM, PerReplica(parts), first)

    def _reduce_all(self, reduce_op: Any, values: Sequence[Any], options: Any = None) -> list[Any]:
        """The sum or mean of each value over all replicas, in one exchange."""
        is_mean, peers = (
            as_reduce_op(reduce_op) is ReduceOp.MEAN,
            self._peers().with_options(options),
        )
        count = self._strategy.num_replicas_in_sync

        def is_settled(value: Any) -> bool:
            is_shared = peers.count == 1 and not isinstance(value, PerReplica)
            return is_shared and (is_mean or count == 1)

        totals = {i: self._local_sum(v) for i, v in enumerate(values) if not is_settled(v)}
        dense = [i for i, total in totals.items() if not isinstance(total, IndexedSlices)]
        if dense:
            totals.update(zip(dense, peers.sum([totals[i] for i in dense]), strict=True))
        for i, total in totals.items():
            if isinstance(total, IndexedSlices):
                rows = peers.concat(total.values, 0), peers.concat(total.indices, 0)
                total = IndexedSlices(*rows, total.dense_shape)
            totals[i] = divided(total, count) if is_mean and count > 1 else total
        return [totals.get(i, value) for i, value in enumerate(values)]

    def _gather(self, value: Any, axis: int, options: Any = None) -> Tensor:
        """The tensors of all replicas, joined along `axis`."""
        is_shared = not isinstance(value, PerReplica)
        parts = [*map(convert_to_tensor, [value] if is_shared else value.values)]
        local = parts[0] if len(parts) == 1 else raw.ConcatV2(parts, axis)
        return self._peers().with_options(options).concat(local, axis)

    def _of_first_replica(self, value: Any) -> Any:
        """The value that the first replica has."""
        first, peers = select(0, value), self._peers()
        if isinstance(first, IndexedSlices):
            rows = peers.from_chief(first.values), peers.from_chief(first.indices)
            return IndexedSlices(*rows, first.dense_shape)
        return peers.from_chief(convert_to_tensor(first))

    def colocate_vars_with(
        self, colocate_with_variable: Any
    ) -> contextlib.AbstractContextManager[Any]:
        """Make variables on the devices of another, as those of this scope always are."""
        owner = getattr(self.value_container(colocate_with_variable), "_distribute_strategy", None)
        if current.strategy is self._strategy and owner is not self._strategy:
            raise ValueError(
                f"{getattr(colocate_with_variable, 'name', colocate_with_variable)} was not "
                f"created in the scope of this {type(self._strategy).__name__}. Create the model "
                "and its optimizer in the same scope."
            )
        return contextlib.nullcontext()

    def variable_created_in_scope(self, v: Any) -> bool:
        """Whether this strategy made the variable."""
        return (v._distribute_strategy or self._strategy._for_plain_variables) is self._strategy

    def value_container(self, value: Any) -> Any:
        """The distributed variable of which `value` is a copy, or else `value`."""
        container = getattr(value, "_distributed_container", None)
        return value if container is None else container()

    def call_for_each_replica(
        self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None
    ) -> Any:
        """Like `strategy.run`. From a merge, it goes back into the replicas."""
        with override(current, is_merging=False):
            return self._strategy.run(fn, args, kwargs)

    def reduce_to(self, reduce_op: Any, value: Any, destinations: Any, options: Any = None) -> Any:
        """The sum or mean over the replicas, on the devices of `destinations`."""
        return self.batch_reduce_to(reduce_op, [(value, destinations)], options)[0]

    def batch_reduce_to(
        self, reduce_op: Any, value_destination_pairs: Any, options: Any = None
    ) -> list[Any]:
        """`reduce_to` for several pairs."""
        if current.replica is not None:
            raise RuntimeError("reduce_to is for use outside the replicas. Inside, use all_reduce.")
        pairs = list(value_destination_pairs)
        results = self._reduce_all(reduce_op, [value for value, _ in pairs], options)
        if self._in_program() or len(self.worker_devices) == 1:
            return results
        return [
            copied_to(x, devices_of(where)) for x, (_, where) in zip(results, pairs, strict=True)
        ]

    def update(
        self,
        var: Any,
        fn: Callable[..., Any],
        args: Any = (),
        kwargs: Any = None,
        group: bool = True,
    ) -> Any:
        """Call `fn(copy, ...)` for each copy of a variable, with the matching copies of others."""
        if not hasattr(var, "_on_each") and hasattr(getattr(var, "value", None), "_on_each"):
            var = var.value  # Another library's wrapper of a distributed variable.
        if current.replica is not None and self._strategy.num_replicas_in_sync > 1:
            return current.replica.merge_call(
                lambda _, a, k: self.update(var, fn, a, k, group), (args, kwargs or {})
            )

        def updated(index: int, copy: Any) -> Any:
            own_args, own_kwargs = select(index, (tuple(args), kwargs or {}), DistributedValues)
            # The function may also reach other distributed variables, and must change one copy.
            with override(current, updated_copy=index):
                return fn(copy, *own_args, **own_kwargs)

        results = var._on_each(updated) if hasattr(var, "_on_each") else [updated(0, var)]
        return regroup(results, Mirrored) if group else tuple(results)
