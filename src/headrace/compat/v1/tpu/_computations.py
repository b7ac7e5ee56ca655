"""Computations that are compiled for TPU cores."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_value
from headrace._engine.transforms.concrete_function import as_output, tensors_of
from headrace._engine.transforms.control.bodies import BodyGraph, calling
from headrace.distribute._context import current_program
from headrace.distribute._program import Program, with_tensors
from headrace.distribute._values import PerReplica
from headrace.tpu._system import local_topology, replica_devices

__all__ = [
    "PaddingSpec",
    "batch_parallel",
    "bfloat16_scope",
    "core",
    "cross_replica_sum",
    "initialize_system",
    "outside_compilation",
    "replicate",
    "rewrite",
    "shard",
    "shutdown_system",
]

Computation = Callable[..., Any]


class PaddingSpec(enum.IntEnum):
    """A hint about the sizes that changing shapes are padded to."""

    AUTO = 0
    POWER_OF_TWO = 1


def _check_job(job: str | None) -> None:
    if job not in (None, "localhost"):
        raise ValueError(f"Only the TPU cores of this process can be used, not those of {job!r}.")


def initialize_system(
    embedding_config: Any = None,
    job: str | None = None,
    compilation_failure_closes_chips: bool = True,
    tpu_cancellation_closes_chips: bool | None = None,
) -> Any:
    """Start this machine's cores, and return their serialized topology as a tensor.

    The cores stay open after a failure, whatever the last two arguments allow.
    """
    if embedding_config is not None:
        raise NotImplementedError("TPU embeddings are not supported.")
    _check_job(job)
    return tf.constant(local_topology().serialized(), name="ConfigureDistributedTPU")


def shutdown_system(job: str | None = None) -> Any:
    """A node that ends the use of the cores. They hold nothing that outlives the graph."""
    _check_job(job)
    return tf.no_op(name="ShutdownDistributedTPU")


def core(num: int) -> str:
    """The device name for one of a replica's cores, in a computation."""
    return f"device:TPU_REPLICATED_CORE:{num}"


def bfloat16_scope(name: str | None = None) -> Any:
    """A variable scope that stores bfloat16 variables as float32, and casts them when asked for."""

    def getter(next_getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dtype") != tf.bfloat16:
            return next_getter(*args, **kwargs)
        return tf.cast(next_getter(*args, **kwargs | {"dtype": tf.float32}), tf.bfloat16)

    return tf.compat.v1.variable_scope(name or "", custom_getter=getter)


def replica_groups(group_assignment: Any, count: int) -> list[int]:
    """The number of each replica's group, from a matrix with the members of a group in each row."""
    if group_assignment is None:
        return [0] * count
    rows = static_value(tf.convert_to_tensor(group_assignment))
    if rows is None or rows.ndim != 2 or sorted(rows.ravel()) != list(range(count)):
        raise ValueError(
            f"group_assignment must be a constant matrix that names each of {count} replicas once, "
            f"got {group_assignment}."
        )
    return (np.argsort(rows.ravel()) // rows.shape[1]).tolist()


def cross_replica_sum(x: Any, group_assignment: Any = None, name: str | None = None) -> Any:
    """The sum over all replicas, or over those in this one's row of `group_assignment`."""
    program = current_program()
    groups = replica_groups(group_assignment, program.count if program else 1)
    if program is None:
        return tf.identity(tf.convert_to_tensor(x), name)
    return raw._ReplicaSum([tf.convert_to_tensor(x)], groups=groups, name=name)[0]


def outside_compilation(computation: Computation, *args: Any, **kwargs: Any) -> Any:
    """Have the host compute `computation(*args, **kwargs)` for each replica.

    It may use any op, but must return numbers of known shapes, and change no variable.
    """
    if current_program() is None:
        return computation(*args, **kwargs)
    graph = BodyGraph("outside_compilation")
    with graph.as_default():
        result = computation(*args, **kwargs)
        graph.control_outputs += [x for x in nest.flatten(result) if isinstance(x, tf.Operation)]
        result = nest.map_structure(as_output, result)
        function = graph.finish(tensors_of(result))
    with calling([graph]):
        types = [x.dtype for x in function.outputs]
        outputs = raw._OnHost(graph.external_captures, f=function, Tout=types)
    return with_tensors(result, outputs)


def replicate(
    computation: Computation,
    inputs: Any = None,
    infeed_queue: Any = None,
    device_assignment: Any = None,
    name: str | None = None,
    maximum_shapes: Any = None,
    padding_spec: PaddingSpec | None = None,
    xla_options: Any = None,
) -> list[Any]:
    """Run `computation(*inputs[i])` on core i, and return the results of each.

    Tensors, alone or in a flat sequence, come back as a list. If there are none, a node does.
    Shapes may change and may differ between replicas, so the last three arguments are hints.
    """
    if infeed_queue is not None:
        raise NotImplementedError("Infeed queues are not supported. Pass the data as `inputs`.")
    if tf.executing_eagerly():
        raise RuntimeError("A TPU computation needs a graph or a tf.function around it.")
    inputs = [[]] if inputs is None else inputs
    if not isinstance(inputs, list) or not all(isinstance(x, (list, tuple)) for x in inputs):
        raise TypeError("tpu.replicate() inputs must be a list of lists or tuples.")
    if not inputs:
        return []
    args = nest.map_structure(lambda *leaves: PerReplica(leaves), *map(tuple, inputs))
    try:
        inspect.signature(computation).bind(*args)
    except TypeError as error:
        raise TypeError(f"The computation cannot take {len(args)} inputs: {error}.") from None

    def traced(*args: Any) -> Any:
        result = computation(*args)
        items = result if isinstance(result, (list, tuple)) else [result]
        if any(map(nest.is_nested, items)):
            return result
        return [each for each in items if each is not None]

    program = Program(name or "cluster", replica_devices(device_assignment, len(inputs)))
    results, node = program.run(traced, (args, {}))
    if isinstance(results[0], list) and not any(map(nest.is_nested, results[0])):
        results = [[x for x in own if x is not None] for own in results]  # Nodes became None.
        with tf.control_dependencies([node]):
            return [own or tf.no_op(f"shard_{index}") for index, own in enumerate(results)]
    return results


def rewrite(
    computation: Computation,
    inputs: Any = None,
    infeed_queue: Any = None,
    device_assignment: Any = None,
    name: str | None = None,
    xla_options: Any = None,
) -> Any:
    """Run `computation(*inputs)` on one core. The results are as those of `replicate`."""
    given = None if inputs is None else [inputs]
    return replicate(computation, given, infeed_queue, device_assignment, name)[0]


def _one_each(given: Any, default: Any, count: int, what: str) -> list[Any]:
    values = [default if given is None else given] * count
    values = list(given) if isinstance(given, (list, tuple)) else values
    if len(values) != count:
        raise ValueError(f"{what} must have {count} items, got {given}.")
    return values


def shard(
    computation: Computation,
    inputs: Any = None,
    num_shards: int = 1,
    input_shard_axes: Any = None,
    outputs_from_all_shards: Any = True,
    output_shard_axes: Any = None,
    infeed_queue: Any = None,
    device_assignment: Any = None,
    name: str | None = None,
    xla_options: Any = None,
) -> list[Any]:
    """Cut each input into a part for each core, and join the results or take the first core's."""
    if num_shards <= 0:
        raise ValueError(f"num_shards must be positive, got {num_shards}.")
    if not isinstance(inputs, (list, type(None))):
        raise TypeError(f"tpu.shard() inputs must be a list of tensors or None, got {inputs!r}.")
    inputs = inputs or []
    axes = _one_each(input_shard_axes, 0, len(inputs), "input_shard_axes")
    parts = [tf.split(x, num_shards, axis) for x, axis in zip(inputs, axes, strict=True)]
    shards = [[each[index] for each in parts] for index in range(num_shards)]
    results = replicate(computation, shards, infeed_queue, device_assignment, name)
    if isinstance(results[0], tf.Operation):
        return [results[0]]
    columns = list(zip(*map(nest.flatten, results), strict=True))
    joins = _one_each(outputs_from_all_shards, True, len(columns), "outputs_from_all_shards")
    axes = _one_each(output_shard_axes, 0, len(columns), "output_shard_axes")

    def joined(column: Any, axis: int) -> Any:
        return tf.stack(column) if column[0].shape.rank == 0 else tf.concat(column, axis)

    rows = zip(columns, joins, axes, strict=True)
    return [joined(column, axis) if join else column[0] for column, join, axis in rows]


def batch_parallel(
    computation: Computation,
    inputs: Any = None,
    num_shards: int = 1,
    infeed_queue: Any = None,
    device_assignment: Any = None,
    name: str | None = None,
    xla_options: Any = None,
) -> list[Any]:
    """`shard` along the first axis of every input and output."""
    placed = {"infeed_queue": infeed_queue, "device_assignment": device_assignment}
    return shard(computation, inputs, num_shards, name=name, **placed)
