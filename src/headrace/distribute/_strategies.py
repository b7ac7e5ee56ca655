"""Strategies whose replicas all live in this process."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.devices import HOST, DeviceSpec, placement
from headrace._engine.core.state import override, state
from headrace._engine.transforms import autograph
from headrace._engine.transforms.polymorphic_function import PolymorphicFunction
from headrace.distribute import _variables
from headrace.distribute._context import ReplicaContext, current, in_cross_replica_context
from headrace.distribute._inputs import DistributedDataset, InputContext
from headrace.distribute._replicas import run_replicas
from headrace.distribute._values import (
    DistributedValues,
    ReduceOp,
    as_reduce_op,
    reduce_values,
    regroup,
    select,
)


class ValueContext(NamedTuple):
    """What a value function is told about its replica."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class StrategyExtended:
    """The part of a strategy that optimizers and other libraries use."""

    def __init__(self, strategy: Strategy, devices: Sequence[str]) -> None:
        self._strategy = strategy
        self.worker_devices = self.parameter_devices = tuple(devices)

    def _in_multi_worker_mode(self) -> bool:
        return False

    def _use_merge_call(self) -> bool:
        return True

    def colocate_vars_with(
        self, colocate_with_variable: Any
    ) -> contextlib.AbstractContextManager[Any]:
        """Make variables on the devices of another, as those of this scope always are."""
        return contextlib.nullcontext()

    def variable_created_in_scope(self, v: Any) -> bool:
        """Whether this strategy made the variable."""
        return (v._distribute_strategy or _default) is self._strategy

    def value_container(self, value: Any) -> Any:
        """The distributed variable of which `value` is a copy, or else `value`."""
        container = getattr(value, "_distributed_container", None)
        return value if container is None else container()

    def reduce_to(self, reduce_op: Any, value: Any, destinations: Any, options: Any = None) -> Any:
        """Reduce over the replicas. All devices share their memory, so one result serves them."""
        return reduce_values(reduce_op, value, len(self.worker_devices))

    def batch_reduce_to(
        self, reduce_op: Any, value_destination_pairs: Any, options: Any = None
    ) -> list[Any]:
        """`reduce_to` for several pairs."""
        return [self.reduce_to(reduce_op, *pair) for pair in value_destination_pairs]

    def update(
        self,
        var: Any,
        fn: Callable[..., Any],
        args: Any = (),
        kwargs: Any = None,
        group: bool = True,
    ) -> Any:
        """Call `fn(copy, ...)` for each copy of a variable, with the matching copies of others."""
        results = []
        for index, copy in enumerate(getattr(var, "_values", [var])):

            def own(leaf: Any, index: int = index) -> Any:
                return leaf.values[index] if isinstance(leaf, DistributedValues) else leaf

            own_args, own_kwargs = nest.map_structure(own, (tuple(args), kwargs or {}))
            # The function may also reach other distributed variables, and must change one copy.
            with override(current, updated_copy=index):
                results.append(fn(copy, *own_args, **own_kwargs))
        return regroup(results) if group else results


class Strategy:
    """Runs a function once for each replica, on variables that it keeps in step."""

    cluster_resolver = None

    def __init__(self, devices: Sequence[str]) -> None:
        self.extended = StrategyExtended(self, devices)
        self._functions: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    @property
    def num_replicas_in_sync(self) -> int:
        """The number of replicas."""
        return len(self.extended.worker_devices)

    def __deepcopy__(self, memo: Any) -> Strategy:
        return self

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        variable = next_creator(**kwargs)
        variable._distribute_strategy = self
        return _placed(variable, self.extended.parameter_devices[0])

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Make this the current strategy, which then creates the variables."""
        if current.strategy is self:
            yield self
            return
        if current.strategy is not None:
            raise RuntimeError(
                f"Mixing different tf.distribute.Strategy objects: {current.strategy} and {self}."
            )
        # It comes first, and so is called last: other creators see one variable, not its copies.
        creators = (self._create_variable, *state.variable_creators)
        with (
            override(current, strategy=self, replica=None),
            override(state, variable_creators=creators, trace_context=(self,)),
        ):
            yield self

    def run(
        self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None, options: Any = None
    ) -> Any:
        """Call `fn` for each replica, with that replica's part of any PerReplica argument."""
        if not isinstance(args, (list, tuple)):
            raise ValueError(f"The positional arguments must be a list or tuple, got {args!r}.")
        if current.replica is not None:
            raise RuntimeError("strategy.run cannot be called inside a replica.")
        if isinstance(fn, PolymorphicFunction) and self.num_replicas_in_sync > 1:
            return self._whole_function(fn)(tuple(args), kwargs or {})
        with self.scope():
            traced = autograph.converted(fn) if tf.inside_function() else fn
            return run_replicas(self, traced, (tuple(args), kwargs or {}))

    def _whole_function(self, fn: PolymorphicFunction) -> Any:
        """Replicas can only meet within one graph, so all of them are traced together."""
        if fn not in self._functions:
            body = fn.python_function
            self._functions[fn] = tf.function(
                lambda args, kwargs: self.run(body, args, kwargs), autograph=False
            )
        return self._functions[fn]

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The value of each replica, or the copies of a variable."""
        if isinstance(value, (DistributedValues, _variables.AggregatingVariable)):
            return value._values
        parts = [x for x in nest.flatten(value) if isinstance(x, DistributedValues)]
        return tuple(select(index, value) for index in range(len(parts[0].values) if parts else 1))

    def _parts(self, value: Any, method: str) -> list[Any]:
        if current.replica is not None:
            raise RuntimeError(
                f"strategy.{method} is for use outside the replicas. Inside, use all_{method}."
            )
        parts = self.experimental_local_results(value)
        return [tf.convert_to_tensor(x) for x in parts] * (self.num_replicas_in_sync // len(parts))

    def reduce(self, reduce_op: Any, value: Any, axis: int | None = None) -> Any:
        """The sum or mean over the replicas, and also along `axis` if that is given."""
        op = as_reduce_op(reduce_op)

        def reduced(leaf: Any) -> Any:
            parts = self._parts(leaf, "reduce")
            if axis is not None:
                return (tf.reduce_sum if op is ReduceOp.SUM else tf.reduce_mean)(
                    tf.concat(parts, axis), axis
                )
            return reduce_values(op, regroup(parts), len(parts))

        return nest.map_structure(reduced, value)

    def gather(self, value: Any, axis: int) -> Any:
        """The values of all replicas, joined along `axis`."""
        return nest.map_structure(lambda leaf: tf.concat(self._parts(leaf, "gather"), axis), value)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """Split each batch of a dataset among the replicas. `options` is a hint."""
        return DistributedDataset(dataset, self.num_replicas_in_sync, splits=True)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        """Give each replica whole batches of the dataset that `dataset_fn` makes."""
        count = self.num_replicas_in_sync
        return DistributedDataset(dataset_fn(InputContext(1, 0, count)), count, splits=False)

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """One value for each replica."""
        count = self.num_replicas_in_sync
        return regroup([value_fn(ValueContext(index, count)) for index in range(count)])


def _placed(variable: Any, device: str) -> Any:
    if variable.graph is None:
        variable.handle.device = device
    return variable


def _resolved(devices: Any) -> list[str]:
    if not devices:
        return [HOST.to_string()]
    specs = [DeviceSpec.from_string(getattr(device, "name", device)) for device in devices]
    if len({HOST.make_merged_spec(spec) for spec in specs}) != len(specs):
        raise ValueError(f"No device may be listed twice, but got {devices}.")
    return [placement.resolve(spec).to_string() for spec in specs]


class _DefaultStrategy(Strategy):
    """One replica, and variables as they are."""

    def scope(self) -> Any:
        return contextlib.nullcontext(self)

    def run(
        self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None, options: Any = None
    ) -> Any:
        return (autograph.converted(fn) if tf.inside_function() else fn)(*args, **(kwargs or {}))

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        return dataset

    def distribute_datasets_from_function(self, dataset_fn: Any, options: Any = None) -> Any:
        return dataset_fn(InputContext())


class OneDeviceStrategy(Strategy):
    """One replica on one device."""

    def __init__(self, device: Any) -> None:
        super().__init__(_resolved([device]))


class MirroredStrategy(Strategy):
    """One replica, and one copy of each variable, on each device. `cross_device_ops` is a hint."""

    def __init__(self, devices: Any = None, cross_device_ops: Any = None) -> None:
        super().__init__(_resolved(devices))

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        first = super()._create_variable(next_creator, **kwargs)
        copies = [first]
        for index, device in enumerate(self.extended.worker_devices[1:], 1):
            name = f"{first._shared_name}/replica_{index}/"
            value = first.value() if first._initialized_by_call else first.value
            copies.append(
                _placed(next_creator(**kwargs | {"initial_value": value, "name": name}), device)
            )
        on_read = first.synchronization is tf.VariableSynchronization.ON_READ
        cls = _variables.SyncOnReadVariable if on_read else _variables.MirroredVariable
        variable: Any = cls(self, copies, first.aggregation)
        variable._initialized_by_call = first._initialized_by_call
        for copy in copies:
            copy._distributed_container = weakref.ref(variable)
        return variable


class CentralStorageStrategy(MirroredStrategy):
    """Replicas that share one copy of each variable."""

    def __init__(self, compute_devices: Any = None, parameter_device: Any = None) -> None:
        super().__init__(compute_devices)
        self.extended.parameter_devices = tuple(_resolved(parameter_device and [parameter_device]))

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        variable = Strategy._create_variable(self, next_creator, **kwargs)
        if self.num_replicas_in_sync == 1:
            return variable
        return _variables.AggregatingVariable(self, variable, variable.aggregation)


_default = _DefaultStrategy([HOST.to_string()])


def get_strategy() -> Strategy:
    """The current strategy, or the default one."""
    return current.strategy or _default


def get_replica_context() -> ReplicaContext | None:
    """The current replica, or None where the code speaks for all of them."""
    return None if in_cross_replica_context() else current.replica or ReplicaContext(_default, 0)
