"""Strategies, and those whose replicas take turns in this process."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.devices import HOST, DeviceSpec, placement
from headrace._engine.core.scopes import init_scope
from headrace._engine.core.state import override, state
from headrace._engine.transforms import autograph
from headrace._engine.transforms.polymorphic_function import PolymorphicFunction
from headrace.distribute import _variables
from headrace.distribute._context import ReplicaContext, current, in_cross_replica_context
from headrace.distribute._cross_device import CrossDeviceOps
from headrace.distribute._extended import StrategyExtended
from headrace.distribute._inputs import DistributedDataset, InputContext, InputReplicationMode
from headrace.distribute._replicas import run_replicas
from headrace.distribute._values import (
    DistributedValues,
    PerReplica,
    ReduceOp,
    as_reduce_op,
    on_device,
    regroup,
    select,
)


class ValueContext(NamedTuple):
    """What a value function is told about its replica."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class RunOptions(NamedTuple):
    """Hints for `strategy.run` on a TPU about batches whose size changes."""

    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


def _is_per_replica(options: Any) -> bool:
    mode = getattr(options, "experimental_replication_mode", None)
    return mode is InputReplicationMode.PER_REPLICA


class Strategy:
    """Runs a function once for each replica, on variables that it keeps in step."""

    cluster_resolver: Any = None
    _should_use_with_coordinator = False  # Keras 2 asks.
    _for_plain_variables: Strategy  # The default strategy.
    _wraps_values = False  # Whether a value function gives a PerReplica even for one replica.

    def __init__(self, devices: Sequence[str]) -> None:
        self.extended = StrategyExtended(self, devices)
        self._functions: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    @property
    def num_replicas_in_sync(self) -> int:
        """The number of replicas."""
        return len(self.extended.worker_devices) * self.extended._workers.count

    def __deepcopy__(self, memo: Any) -> Strategy:
        return self

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        variable = _created_on(self.extended.parameter_devices[0], next_creator, kwargs)
        variable._distribute_strategy = self
        return variable

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Make this the current strategy, which then creates the variables."""
        if current.strategy is self:
            yield self
            return
        self._refuse_others()
        # It comes first, and so is called last: other creators see one variable, not its copies.
        creators = (self._create_variable, *state.variable_creators)
        with (
            override(current, strategy=self, replica=None),
            override(state, variable_creators=creators, trace_context=(self,)),
        ):
            yield self

    def _refuse_others(self) -> None:
        if current.strategy is not None:
            raise RuntimeError(
                f"Mixing different tf.distribute.Strategy objects: {current.strategy} and {self}."
            )

    def run(
        self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None, options: Any = None
    ) -> Any:
        """Call `fn` for each replica, with that replica's part of any PerReplica argument."""
        if not isinstance(args, (list, tuple)):
            raise ValueError(f"The positional arguments must be a list or tuple, got {args!r}.")
        if current.replica is not None:
            raise RuntimeError("strategy.run cannot be called inside a replica.")
        if isinstance(fn, PolymorphicFunction) and self._traces_whole_functions():
            return self._whole_function(fn)(tuple(args), kwargs or {})
        traced = autograph.converted(fn) if tf.inside_function() else fn
        return self._run(traced, tuple(args), kwargs or {})

    def _run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self.scope():
            return run_replicas(self, fn, (args, kwargs))

    def _traces_whole_functions(self) -> bool:
        return self.extended.worker_devices != (HOST.to_string(),)

    def _whole_function(self, fn: PolymorphicFunction) -> Any:
        """Replicas can only meet within one graph, so all of them are traced together."""
        key = fn._lock  # It lives as long as the function, and a method is a new object each time.
        if key not in self._functions:
            # A second function of the same code checks the arguments, and keeps `fn` mortal.
            twin = PolymorphicFunction(fn.python_function, fn.input_signature)
            converts = fn._autograph

            def replica(*args: Any, **kwargs: Any) -> Any:
                args, kwargs = twin._bind(args, kwargs)
                body = twin.python_function
                body = body.bound() if hasattr(body, "bound") else body
                return (autograph.converted(body) if converts else body)(*args, **kwargs)

            def all_replicas(args: Any, kwargs: Any) -> Any:
                return self._run(replica, args, kwargs)

            all_replicas.__name__ = fn._name
            relaxes = fn._reduce_retracing or fn.input_signature is not None
            self._functions[key] = tf.function(
                all_replicas, autograph=False, reduce_retracing=relaxes
            )
        return self._functions[key]

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The value of each replica in this process, or the copies of a variable."""
        kinds = (DistributedValues, _variables.AggregatingVariable)
        if isinstance(value, kinds):
            return value._values
        counts = [len(x._values) for x in nest.flatten(value) if isinstance(x, DistributedValues)]
        return tuple(select(i, value, DistributedValues) for i in range(max(counts, default=1)))

    unwrap = experimental_local_results

    def _refuse_in_replica(self, method: str) -> None:
        if current.replica is not None:
            raise RuntimeError(
                f"strategy.{method} is for use outside the replicas. Inside, use all_{method}."
            )

    def reduce(self, reduce_op: Any, value: Any, axis: Any = None) -> Any:
        """The sum or mean over the replicas, and also along `axis` if that is given."""
        self._refuse_in_replica("reduce")
        op, extended = as_reduce_op(reduce_op), self.extended
        leaves = nest.flatten(value)
        if axis is None:
            return nest.pack_sequence_as(value, extended._reduce_all(op, leaves))

        def each(function: Callable[[Any], Any]) -> list[Any]:
            parts = [map(tf.convert_to_tensor, extended._parts(leaf)) for leaf in leaves]
            return [PerReplica([*map(function, own)]) for own in parts]

        def axes_of(x: Any) -> Any:
            # Keras asks several workers for the mean of its scalar metrics along axis 0.
            return [] if x.shape.rank == 0 and extended._in_multi_worker_mode() else axis

        def size_of(x: Any) -> Any:
            axes = tf.cast(axes_of(x), tf.int32) % tf.maximum(tf.rank(x), 1)
            return tf.reduce_prod(tf.gather(tf.shape(x, tf.int64), axes))

        sizes = each(size_of) if op is ReduceOp.MEAN else []
        sums = extended._reduce_all("SUM", each(lambda x: tf.reduce_sum(x, axes_of(x))) + sizes)
        results = sums[: len(leaves)]
        for index, size in enumerate(sums[len(leaves) :]):
            results[index] /= tf.cast(size, results[index].dtype)
        return nest.pack_sequence_as(value, results)

    def gather(self, value: Any, axis: int) -> Any:
        """The values of all replicas, joined along `axis`."""
        self._refuse_in_replica("gather")
        return nest.map_structure(lambda leaf: self.extended._gather(leaf, axis), value)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """Split each batch of a dataset among the replicas."""
        if _is_per_replica(options):
            raise NotImplementedError("PER_REPLICA input needs distribute_datasets_from_function.")
        return DistributedDataset(dataset, self.extended, splits=True)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        """Give each replica whole batches of the dataset that `dataset_fn` makes."""
        extended, total = self.extended, self.num_replicas_in_sync
        if _is_per_replica(options):
            dataset = [dataset_fn(InputContext(total, i, total)) for i in self._replica_numbers()]
        else:
            workers = extended._workers
            dataset = dataset_fn(InputContext(workers.count, workers.index, total))
        return DistributedDataset(dataset, extended, splits=False)

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def _replica_numbers(self) -> range:
        first = self.extended._first_replica
        return range(first, first + len(self.extended.worker_devices))

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """One value for each replica."""
        total = self.num_replicas_in_sync
        values = [value_fn(ValueContext(number, total)) for number in self._replica_numbers()]
        return regroup(values, always=self._wraps_values)


def _created_on(device: str, next_creator: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    with on_device(device):
        variable = next_creator(**kwargs)
    if variable.graph is None:
        variable.handle.device = device
    return variable


def _resolved(devices: Any) -> list[str]:
    if not devices:
        return [each.name for each in tf.config.list_logical_devices("GPU")] or [HOST.to_string()]
    specs = [DeviceSpec.from_string(getattr(device, "name", device)) for device in devices]
    if len({HOST.make_merged_spec(spec) for spec in specs}) != len(specs):
        raise ValueError(f"No device may be listed twice, but got {devices}.")
    return [placement.resolve(spec).to_string() for spec in specs]


class _DefaultStrategy(Strategy):
    """One replica, and variables as they are."""

    def scope(self) -> Any:
        self._refuse_others()
        return contextlib.nullcontext(self)

    def run(
        self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None, options: Any = None
    ) -> Any:
        return (autograph.converted(fn) if tf.inside_function() else fn)(*args, **(kwargs or {}))

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        return dataset

    def distribute_datasets_from_function(self, dataset_fn: Any, options: Any = None) -> Any:
        return dataset_fn(InputContext())

    experimental_distribute_datasets_from_function = distribute_datasets_from_function


class OneDeviceStrategy(Strategy):
    """One replica on one device."""

    def __init__(self, device: Any) -> None:
        super().__init__(_resolved([device]))


class MirroredStrategy(Strategy):
    """One replica, and one copy of each variable, on each device: by default, on each GPU."""

    _wraps_values = True
    _mirrored_class: type[_variables.DistributedVariable] = _variables.MirroredVariable

    def __init__(self, devices: Any = None, cross_device_ops: Any = None) -> None:
        if not isinstance(cross_device_ops, (CrossDeviceOps, type(None))):
            raise TypeError(f"cross_device_ops must be a CrossDeviceOps, got {cross_device_ops!r}.")
        super().__init__(_resolved(devices))
        self.extended._cross_device_ops = cross_device_ops

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        if kwargs.get("synchronization") is tf.VariableSynchronization.NONE:
            raise ValueError("A variable of a mirrored strategy must be synchronized.")
        first = super()._create_variable(next_creator, **kwargs)
        waits = first._initialized_by_call
        if waits or self.extended._in_multi_worker_mode():  # Each has computed a value of its own.
            with contextlib.nullcontext() if waits else init_scope():
                first.assign(self.extended._of_first_replica(first))
        copies = [first]
        for index, device in enumerate(self.extended.worker_devices[1:], 1):
            name = f"{first._shared_name}/replica_{index}/"
            value = first.value if first.graph is None else first.initial_value
            own = {"initial_value": first.value() if waits else value, "name": name}
            if first.graph is not None:  # The graph's collections list it once.
                own |= {"trainable": False}
            copies.append(_created_on(device, next_creator, kwargs | own))
        on_read = first.synchronization is tf.VariableSynchronization.ON_READ
        cls = _variables.SyncOnReadVariable if on_read else self._mirrored_class
        variable: Any = cls(self, copies, first.aggregation)
        variable._initialized_by_call = waits
        for copy in copies:
            copy._distributed_container = weakref.ref(variable)
            copy.handle._distributed_container = copy._distributed_container
        return variable


class CentralStorageStrategy(MirroredStrategy):
    """Replicas that share one copy of each variable."""

    def __init__(self, compute_devices: Any = None, parameter_device: Any = None) -> None:
        super().__init__(compute_devices)
        own = self.extended.worker_devices
        default = own[0] if len(own) == 1 else HOST.to_string()
        self.extended.parameter_devices = tuple(_resolved([parameter_device or default]))

    def _create_variable(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        variable = Strategy._create_variable(self, next_creator, **kwargs)
        if self.num_replicas_in_sync == 1:
            return variable
        wrapper: Any = _variables.AggregatingVariable(self, variable, variable.aggregation)
        wrapper._initialized_by_call = variable._initialized_by_call
        return wrapper


_default = Strategy._for_plain_variables = _DefaultStrategy([HOST.to_string()])
_lasting_scope = contextlib.ExitStack()


def get_strategy() -> Strategy:
    """The current strategy, or the default one."""
    return current.strategy or _default


def get_replica_context() -> ReplicaContext | None:
    """The current replica, or None where the code speaks for all of them."""
    return None if in_cross_replica_context() else current.replica or ReplicaContext(_default, 0)


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Enter a strategy's scope until the next call. None only leaves the last one."""
    _lasting_scope.close()
    if current.strategy is not None:
        raise RuntimeError("experimental_set_strategy cannot be called in a strategy's scope.")
    if strategy is not None:
        _lasting_scope.enter_context(strategy.scope())
