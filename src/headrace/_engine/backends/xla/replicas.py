"""Runs a function on several cores, as one SPMD program whose variables stay on those cores."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from headrace import _native
from headrace._engine.backends.xla import programs
from headrace._engine.backends.xla.devices import accelerators
from headrace._engine.backends.xla.effects import Effects, all_nodes
from headrace._engine.backends.xla.lockstep import in_lockstep
from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.backends.xla.lowerings.collectives import AXIS
from headrace._engine.backends.xla.lowerings.host_calls import HostHandle
from headrace._engine.backends.xla.translator import NotCompilable, jax_settings, translate
from headrace._engine.backends.xla.values import (
    Foreign,
    Form,
    Opaque,
    Slot,
    array_key,
    built,
    form_of,
    leaves_of,
    on_host,
)
from headrace._engine.core import dtypes, errors
from headrace._engine.core.devices import DeviceSpec
from headrace._engine.core.function import Function
from headrace._engine.core.origin import describe
from headrace._engine.core.resources import VariableCell

_MAX_PROGRAMS = 64  # For each function.
_BY_CORE = PartitionSpec(AXIS)
_CHECKS = ("Assert", "CheckNumerics", "CheckNumericsV2")
_lock = threading.RLock()  # Collectives deadlock unless all cores start programs in one order.
_compiled: weakref.WeakKeyDictionary[Function, _Replicated] = weakref.WeakKeyDictionary()

# The cores' arrays are joined along their first axis, which a scalar must be given.
_with_axis = jax.jit(lambda scalars: [x[None] for x in scalars])
_without_axis = jax.jit(lambda vectors: [x[0] for x in vectors])


class _Identity:
    """A key for the resource behind a handle, which it keeps alive."""

    def __init__(self, handle: np.ndarray) -> None:
        self._resource = handle.item() if handle.ndim == 0 else handle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._resource is self._resource

    def __hash__(self) -> int:
        return id(self._resource)


class _Call:
    """The arguments of one call. A variable stands for its value, in its first position only."""

    def __init__(self, function: Function, own: int, count: int, values: Sequence[Any]) -> None:
        shared = list(values[own * count :])
        self.rows = [[*values[r * own : (r + 1) * own], *shared] for r in range(count)]
        self.own = own
        self.cells: dict[int, list[VariableCell]] = {}
        self.repeats: dict[int, int] = {}
        self.foreign: list[int] = []
        first: dict[VariableCell, int] = {}
        for index, tensor in enumerate(function.inputs):
            if tensor.dtype is not dtypes.resource and tensor.dtype is not dtypes.variant:
                continue
            cells: list[Any] = [
                row[index].item() if row[index].ndim == 0 else None for row in self.rows
            ]
            if not isinstance(cells[0], VariableCell):
                self.foreign.append(index)
            elif first.setdefault(cells[0], index) == index:
                self.cells[index] = cells
            else:
                self.repeats[index] = first[cells[0]]

    def array(self, replica: int, index: int) -> Any:
        """The array that a position stands for in a replica, if any."""
        if index in self.cells:
            return self.cells[index][replica].value
        is_handle = index in self.foreign or index in self.repeats
        return None if is_handle else self.rows[replica][index]

    def is_fixed(self, replica: int, index: int, static: Collection[int]) -> bool:
        """Whether an array is compiled into the program."""
        array = self.array(replica, index)
        return index in static or array.dtype == object or not array.size

    def kind(self, replica: int, static: Collection[int]) -> tuple[Any, ...]:
        """What the code for a replica depends on."""
        parts: list[Any] = [*self.repeats.items()]
        parts += [_Identity(self.rows[replica][index]) for index in self.foreign]
        for index in range(len(self.rows[replica])):
            array = self.array(replica, index)
            if array is not None and self.is_fixed(replica, index, static):
                parts.append(array_key(np.asarray(array)))
            else:
                parts.append(None if array is None else (array.shape, array.dtype))
        return tuple(parts)


class _Program:
    """One compilation. Each kind of replica has its outputs, then the variables that it writes."""

    def __init__(
        self, function: Function, mesh: Mesh, call: _Call, kinds: list[int], static: Collection[int]
    ) -> None:
        self._size = len(function.outputs)
        self._function = in_lockstep(function, kinds) if max(kinds) else function
        self._sharding, self._cores = NamedSharding(mesh, _BY_CORE), list(mesh.devices)
        self._kinds, self._models = kinds, [kinds.index(kind) for kind in range(max(kinds) + 1)]
        self._effects = Effects(self._function, ordered=False)
        self._traced = [
            (kind, index)
            for kind, model in enumerate(self._models)
            for index in range(len(function.inputs))
            if call.array(model, index) is not None and not call.is_fixed(model, index, static)
        ]
        self._forms: list[Form] = []
        self._assigned: list[list[int]] = []
        self._shapes: list[tuple[int, ...]] = []
        arrays = [call.array(self._models[kind], index) for kind, index in self._traced]
        types = [self._joined_type(x.shape, x.dtype) for x in arrays]
        seeds = jax.ShapeDtypeStruct((len(self._effects.draws), 3), np.uint64)
        on_each_core = jax.shard_map(
            lambda *given: self._trace(call, *given),
            mesh=mesh,
            in_specs=(_BY_CORE, PartitionSpec()),
            out_specs=_BY_CORE,
            check_vma=False,
        )
        jitted = jax.jit(on_each_core, compiler_options=programs.compiler_options)
        self._executable = jitted.lower(types, seeds).compile()

    def _joined_type(self, shape: tuple[int, ...], dtype: Any) -> Any:
        rows, *rest = shape or (1,)
        return jax.ShapeDtypeStruct(
            (rows * len(self._cores), *rest), dtype, sharding=self._sharding
        )

    def _inputs(self, call: _Call, kind: int, tracers: dict[Any, Value]) -> list[Value]:
        model = self._models[kind]
        inputs: list[Value] = []
        for index in range(len(call.rows[model])):
            value = call.array(model, index)
            if (kind, index) in tracers:
                value = tracers[kind, index].reshape(value.shape)
            elif value is not None:
                value = np.asarray(value)
            if index in call.cells:
                value = Slot(value, call.cells[index][0].name)
            elif value is None:
                handle = HostHandle(call.rows[model][index])
                value = inputs[call.repeats[index]] if index in call.repeats else handle
            inputs.append(value)
        return inputs

    def _trace(self, call: _Call, tracers: list[Value], seeds: Value) -> list[Value]:
        given = dict(zip(self._traced, tracers, strict=True))
        inputs = [self._inputs(call, kind, given) for kind in range(len(self._models))]
        before = [{index: own[index].value for index in call.cells} for own in inputs]
        keys = np.array([0, 0, 1], np.uint64) * jax.lax.axis_index(AXIS).astype(np.uint64)
        with self._effects.tracing(seeds + keys):  # Each replica draws numbers of its own.
            try:
                outputs = translate(self._function, [x for own in inputs for x in own])
            except NotCompilable as error:
                wanted = set(map(id, error.wanted))
                error.wanted = [i for kind, i in self._traced if id(inputs[kind][i]) in wanted]
                raise
        results, self._effects.failed.value = [self._effects.failed.value], None
        for kind, own in enumerate(inputs):
            self._assigned.append([i for i in call.cells if own[i].value is not before[kind][i]])
            results += outputs[kind * self._size : (kind + 1) * self._size]
            results += [own[index].value for index in self._assigned[kind]]
        if any(isinstance(result, (Slot, Foreign)) for result in results):
            raise errors.InvalidArgumentError.of("A TPU computation cannot return a handle.")
        self._forms = list(map(form_of, results))
        leaves = leaves_of(self._forms, results)
        self._shapes = [leaf.shape for leaf in leaves]
        return [jnp.atleast_1d(leaf) for leaf in leaves]

    def _arguments(self, call: _Call, replica: int) -> list[Any]:
        """The arrays for one core. For another kind than its own, it gets that kind's data."""
        core, arrays = self._cores[replica], []
        for kind, index in self._traced:
            is_own = kind == self._kinds[replica]
            array = call.array(replica if is_own else self._models[kind], index)
            if is_own and index in call.cells and (index < call.own or replica == 0):
                array = call.cells[index][replica].value = programs.placed(array, core)
            arrays.append(programs.placed(array, core))
        return _changed(arrays, [x.ndim == 0 for x in arrays], _with_axis)

    def _results(self, leaves: Sequence[Any]) -> list[list[Any]]:
        """The results of all kinds, as each core has computed them."""
        columns = [{part.device: part.data for part in x.addressable_shards} for x in leaves]
        scalars = [not shape for shape in self._shapes]
        return [
            built(self._forms, _changed([x[core] for x in columns], scalars, _without_axis))
            for core in self._cores
        ]

    def run(self, call: _Call) -> list[Any]:
        """The outputs of each replica in turn. If a check fails, no variable changes."""
        rows = [self._arguments(call, replica) for replica in range(len(self._cores))]
        joined = [
            jax.make_array_from_single_device_arrays(
                (len(parts) * len(parts[0]), *parts[0].shape[1:]), self._sharding, list(parts)
            )
            for parts in zip(*rows, strict=True)
        ]
        results = self._results(self._executable(joined, self._effects.seeds()))
        if self._effects.prints:
            jax.effects_barrier()
        if any(np.asarray(own[0]) for own in results):
            checks = [node for node in all_nodes(self._function) if node.type in _CHECKS]
            places = dict.fromkeys(describe(node.type, node.origin) for node in checks)
            raise errors.InvalidArgumentError.of(f"A check failed on a TPU: {' or '.join(places)}.")
        outputs = []
        for replica, (kind, core) in enumerate(zip(self._kinds, self._cores, strict=True)):
            start = 1 + sum(self._size + len(assigned) for assigned in self._assigned[:kind])
            own = results[replica][start:]
            outputs += [on_host(x) if isinstance(x, Opaque) else x for x in own[: self._size]]
            for index, value in zip(self._assigned[kind], own[self._size :], strict=False):
                # A variable that all replicas share takes the value that the first one gave it.
                if index < call.own or replica == 0:
                    is_text = is_known(value) and value.dtype == object
                    call.cells[index][replica].assign(
                        value if is_text else programs.placed(value, core)
                    )
        return outputs


def _changed(arrays: list[Any], chosen: Sequence[bool], change: Any) -> list[Any]:
    """Apply a function of several arrays, in one call, to those that are chosen."""
    inputs = [array for array, is_chosen in zip(arrays, chosen, strict=True) if is_chosen]
    results = iter(change(inputs) if inputs else ())
    return [next(results) if is_chosen else x for x, is_chosen in zip(arrays, chosen, strict=True)]


class _Replicated:
    """The programs of one function, for the kinds of calls that it has had."""

    def __init__(self, function: Function, devices: Sequence[str]) -> None:
        specs, known = list(map(DeviceSpec.from_string, devices)), accelerators()
        self._mesh = Mesh(np.array([known[spec] for spec in specs]), (AXIS,))
        self._function = programs.prepared(function)
        self._static: set[int] = set()
        self._programs: dict[Any, _Program] = {}

    def program(self, call: _Call) -> _Program:
        """The program for a call. Inputs that a size or an axis depends on join its key."""
        while True:
            key = tuple(call.kind(replica, self._static) for replica in range(len(call.rows)))
            if key in self._programs:
                return self._programs[key]
            kinds = list(map(list(dict.fromkeys(key)).index, key))
            try:
                program = _Program(self._function, self._mesh, call, kinds, self._static)
            except NotCompilable as error:
                if not error.wanted:
                    raise
                self._static.update(error.wanted)
                continue
            if len(self._programs) >= _MAX_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = program


def run_on_cores(
    function: Function, devices: Sequence[str], own: int, values: Sequence[Any]
) -> list[Any]:
    """The kernel of `_Replicate`."""
    call = _Call(function, own, len(devices), values)
    cells = list({cell for copies in call.cells.values() for cell in copies})
    try:
        with _lock, jax_settings():
            if function not in _compiled:
                _compiled[function] = _Replicated(function, devices)
            replicated = _compiled[function]
            return _native.hold_cells(cells, lambda: replicated.program(call).run(call))
    except jax.errors.JaxRuntimeError as error:
        is_full = "RESOURCE_EXHAUSTED" in str(error)
        cls = errors.ResourceExhaustedError if is_full else errors.InternalError
        raise cls.of(f"XLA failed on {function.name}: {error}") from None


def forget_programs() -> None:
    """Free all that has been compiled. A function that runs again is compiled again."""
    with _lock:
        _compiled.clear()
