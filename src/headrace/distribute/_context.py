"""Which strategy is current, and whether this thread speaks for one replica or for all."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms.backprop import is_differentiable


class _Current(threading.local):
    strategy: Any = None  # None stands for the default strategy.
    replica: Any = None  # None in a strategy's scope means all replicas at once.
    updated_copy: int | None = None  # Inside `extended.update`, the copy that is being changed.
    is_merging = False  # Whether the default strategy is inside `merge_call`.
    program: Any = None  # The one program for several cores that is being traced.


current = _Current()


def current_program() -> Any:
    """The program for several cores that ops now go to, if any. `tf.init_scope` leaves it."""
    program, graph = current.program, state.graph
    while program is not None and graph is not None:
        if graph is program.graph:
            return program
        graph = graph.outer_graph
    return None


class ReplicaContext:
    """What code inside `strategy.run` knows about its replica, and its way to the others."""

    def __init__(self, strategy: Any, replica_id_in_sync_group: int) -> None:
        self.strategy = strategy
        self.index = replica_id_in_sync_group  # Among the replicas of this process.

    @property
    def replica_id_in_sync_group(self) -> Any:
        """This replica's number, as a tensor."""
        program = current_program()
        if program is not None:
            return program.replica_id
        return convert_to_tensor(self.strategy.extended._first_replica + self.index)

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
        with (
            override(current, replica=None, is_merging=True),
            override(state, trace_context=(*state.trace_context, "merging")),
        ):
            return merge_fn(self.strategy, *args, **(kwargs or {}))

    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """The sum or mean of `value` over all replicas."""
        if self.num_replicas_in_sync == 1:
            return nest.map_structure(_as_operand, value)
        leaves = [*map(_as_operand, nest.flatten(value))]
        results = self.merge_call(
            lambda strategy, values: strategy.extended._reduce_all(reduce_op, values, options),
            (leaves,),
        )
        results = self._received(
            results, leaves, lambda _, upstream: self.all_reduce(reduce_op, upstream, options)
        )
        return nest.pack_sequence_as(value, results)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """The values of all replicas, joined along `axis`."""
        leaves = [*map(convert_to_tensor, nest.flatten(value))]
        results = self.merge_call(
            lambda strategy, values: [strategy.extended._gather(x, axis, options) for x in values],
            (leaves,),
        )

        def own_part(source: Tensor, total: Tensor) -> Tensor:
            shape = raw.Shape(source)
            sizes = self.all_gather(shape[axis][None], 0)
            is_earlier = raw.Range(0, self.num_replicas_in_sync, 1) < self.replica_id_in_sync_group
            start = raw.Sum(raw.SelectV2(is_earlier, sizes, 0), 0)
            rank = raw.Rank(source)
            return raw.Slice(total, raw.OneHot(axis % rank, rank, 1, 0) * start, shape)

        def backward(sources: list[Tensor], upstream: list[Tensor]) -> list[Tensor]:
            return list(map(own_part, sources, self.all_reduce("SUM", upstream)))

        return nest.pack_sequence_as(value, self._received(results, leaves, backward))

    def _received(
        self, results: list[Any], sources: list[Any], backward: Callable[..., list[Tensor]]
    ) -> list[Any]:
        """This replica's own copies of what all share, with the gradient of the exchange."""
        dense = [i for i, x in enumerate(sources) if isinstance(x, Tensor) and is_differentiable(x)]
        inputs = [sources[i] for i in dense]

        def rule(call: OpCall, *upstream: Any) -> list[Any]:
            given = list(upstream[: len(dense)])
            if current.replica is not self:
                return given + [None] * len(dense)  # A tape around `run` saw the merge itself.
            filled = [
                raw.ZerosLike(output) if g is None else convert_to_tensor(g)
                for output, g in zip(call.outputs, given, strict=False)
            ]
            return [None] * len(dense) + backward(inputs, filled)

        attrs: dict[str, Any] = {CUSTOM_GRADIENT: rule}
        marked = raw.IdentityN([results[i] for i in dense] + inputs, **attrs) if dense else []
        own = dict(zip(dense, marked, strict=False))
        return [
            own[i] if i in own else nest.map_structure(_copy, x, expand_composites=True)
            for i, x in enumerate(results)
        ]


def _copy(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else raw.Identity(tensor)


def _as_operand(value: Any) -> Any:
    is_sparse = hasattr(value, "indices") and hasattr(value, "dense_shape")
    return value if is_sparse else convert_to_tensor(value)


def has_strategy() -> bool:
    """Whether this thread is inside the scope of a strategy."""
    return current.strategy is not None


def in_cross_replica_context() -> bool:
    """Whether this thread speaks for all replicas: in a scope or a merge, and outside `run`."""
    return current.replica is None and (has_strategy() or current.is_merging)
