"""Runs a function on several cores, as one SPMD program whose variables stay on those cores."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from headrace import _native
from headrace._engine.backends.xla.buffers import assign_result, for_overwriting, placed
from headrace._engine.backends.xla.calls import Call
from headrace._engine.backends.xla.devices import accelerators
from headrace._engine.backends.xla.effects import Effects, seeds_of
from headrace._engine.backends.xla.lockstep import in_lockstep
from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.backends.xla.lowerings.collectives import AXIS
from headrace._engine.backends.xla.lowerings.host_calls import HostHandle
from headrace._engine.backends.xla.programs import (
    MAX_PROGRAMS,
    jitted,
    prepared,
    reporting_failures,
)
from headrace._engine.backends.xla.translator import NotCompilable, jax_settings, translate
from headrace._engine.backends.xla.values import (
    Foreign,
    Form,
    Opaque,
    Slot,
    array_key,
    built,
    form_of,
    is_traced,
    leaves_of,
    on_host,
)
from headrace._engine.core import errors
from headrace._engine.core.devices import DeviceSpec
from headrace._engine.core.function import Function

_BY_CORE = PartitionSpec(AXIS)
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


def _is_fixed(call: Call, index: int, static: Collection[int]) -> bool:
    """Whether an array is compiled into the program."""
    array = call.array(index)
    return array is not None and (index in static or array.dtype == object or not array.size)


def _kind(call: Call, static: Collection[int]) -> tuple[Any, ...]:
    """What the code for a replica depends on."""
    fixed = [index for index in range(len(call.values)) if _is_fixed(call, index, static)]
    values = [(index, array_key(np.asarray(call.array(index)))) for index in fixed]
    return call.kind(), *values, *[_Identity(call.values[index]) for index in call.foreign]


class _Program:
    """One compilation. Each kind of replica has its outputs, then the variables that it writes.

    `calls` has the arguments of each replica, of which the first `own` are not shared.
    """

    def __init__(
        self,
        function: Function,
        mesh: Mesh,
        own: int,
        calls: list[Call],
        kinds: list[int],
        static: Collection[int],
    ) -> None:
        self._size, self._own = len(function.outputs), own
        self._function = in_lockstep(function, kinds) if max(kinds) else function
        self._sharding, self._cores = NamedSharding(mesh, _BY_CORE), list(mesh.devices)
        self._kinds, self._models = kinds, [kinds.index(kind) for kind in range(max(kinds) + 1)]
        self._effects = Effects(self._function, ordered=False)
        models = [calls[replica] for replica in self._models]
        self._traced = [
            (kind, index)
            for kind, call in enumerate(models)
            for index in range(len(function.inputs))
            if call.array(index) is not None and not _is_fixed(call, index, static)
        ]
        self._forms: list[Form] = []
        self._assigned: list[list[int]] = []
        self._shapes: list[tuple[int, ...]] = []
        self._donated: list[int] = []
        arrays = [models[kind].array(index) for kind, index in self._traced]
        types = [self._joined_type(x.shape, x.dtype) for x in arrays]
        seeds = jax.ShapeDtypeStruct((len(self._effects.draws), 3), np.uint64)
        on_each_core = jax.shard_map(
            lambda *given: self._trace(models, *given),
            mesh=mesh,
            in_specs=(_BY_CORE, PartitionSpec()),
            out_specs=_BY_CORE,
            check_vma=False,
        )
        # Only the trace shows which arguments the program may overwrite.
        program = jaxpr_as_fun(jax.make_jaxpr(on_each_core)(types, seeds))
        donated = [self._traced.index((0, index)) for index in self._donated]
        self._executable = jitted(program, donated).lower(*types, seeds).compile()

    def _joined_type(self, shape: tuple[int, ...], dtype: Any) -> Any:
        rows, *rest = shape or (1,)
        return jax.ShapeDtypeStruct(
            (rows * len(self._cores), *rest), dtype, sharding=self._sharding
        )

    def _inputs(self, call: Call, kind: int, tracers: dict[Any, Value]) -> list[Value]:
        inputs: list[Value] = []
        for index, given in enumerate(call.values):
            value = call.array(index)
            if (kind, index) in tracers:
                value = tracers[kind, index].reshape(value.shape)
            elif value is not None:
                value = np.asarray(value)
            if index in call.cells:
                value = Slot(value, call.cells[index].name)
            elif value is None:
                value = inputs[call.repeats[index]] if index in call.repeats else HostHandle(given)
            inputs.append(value)
        return inputs

    def _trace(self, models: list[Call], tracers: list[Value], seeds: Value) -> list[Value]:
        given = dict(zip(self._traced, tracers, strict=True))
        inputs = [self._inputs(call, kind, given) for kind, call in enumerate(models)]
        before = [
            {i: inputs[kind][i].value for i in call.cells} for kind, call in enumerate(models)
        ]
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
            self._assigned.append([i for i, x in before[kind].items() if own[i].value is not x])
            results += outputs[kind * self._size : (kind + 1) * self._size]
            results += [own[index].value for index in self._assigned[kind]]
        if any(isinstance(result, (Slot, Foreign)) for result in results):
            raise errors.InvalidArgumentError.of("A TPU computation cannot return a handle.")
        # After a failed check the old values are needed. Uneven replicas read each other's.
        if not self._effects.checks and len(models) == 1:
            self._donated = [
                index
                for index in self._assigned[0]
                if index < self._own and _fits(before[0][index], inputs[0][index].value)
            ]
        self._forms = list(map(form_of, results))
        leaves = leaves_of(self._forms, results)
        self._shapes = [leaf.shape for leaf in leaves]
        return [jnp.atleast_1d(leaf) for leaf in leaves]

    def _argument(self, calls: list[Call], replica: int, kind: int, index: int) -> Any:
        """An array for one core. For another kind than its own, it gets that kind's data."""
        core, cell = self._cores[replica], calls[replica].cells.get(index)
        if kind != self._kinds[replica]:
            return placed(calls[self._models[kind]].array(index), core)
        if cell is not None and index in self._donated:
            return for_overwriting(cell, core)
        if cell is not None and self._keeps(replica, index):
            cell.value = placed(cell.value, core)  # The next call finds it there.
        return placed(calls[replica].array(index), core)

    def _keeps(self, replica: int, index: int) -> bool:
        """Whether a variable lives on a replica's core. One that all share is the first one's."""
        return index < self._own or replica == 0

    def _arguments(self, calls: list[Call], replica: int) -> list[Any]:
        arrays = [self._argument(calls, replica, kind, index) for kind, index in self._traced]
        return _changed(arrays, [x.ndim == 0 for x in arrays], _with_axis)

    def _results(self, leaves: Sequence[Any]) -> list[list[Any]]:
        """The results of all kinds, as each core has computed them."""
        columns = [{part.device: part.data for part in x.addressable_shards} for x in leaves]
        scalars = [not shape for shape in self._shapes]
        return [
            built(self._forms, _changed([x[core] for x in columns], scalars, _without_axis))
            for core in self._cores
        ]

    def run(self, calls: list[Call]) -> list[Any]:
        """The outputs of each replica in turn. If a check fails, no variable changes."""
        rows = [self._arguments(calls, replica) for replica in range(len(self._cores))]
        joined = [
            jax.make_array_from_single_device_arrays(
                (len(parts) * len(parts[0]), *parts[0].shape[1:]), self._sharding, list(parts)
            )
            for parts in zip(*rows, strict=True)
        ]
        results = self._results(self._executable(*joined, seeds_of(self._effects.reserved())))
        if self._effects.calls_host:
            jax.effects_barrier()
        if any(np.asarray(own[0]) for own in results):
            causes = ", or ".join(self._effects.checks)
            raise errors.InvalidArgumentError.of(f"A check failed on a TPU: {causes}")
        outputs = []
        for replica, (kind, core) in enumerate(zip(self._kinds, self._cores, strict=True)):
            start = 1 + sum(self._size + len(assigned) for assigned in self._assigned[:kind])
            own = results[replica][start:]
            outputs += [on_host(x) if isinstance(x, Opaque) else x for x in own[: self._size]]
            for index, value in zip(self._assigned[kind], own[self._size :], strict=False):
                if self._keeps(replica, index):
                    cell = calls[replica].cells[index]
                    if is_known(value):
                        cell.assign(placed(value, core))
                    else:
                        assign_result(cell, value)
        return outputs


def _fits(old: Value, new: Value) -> bool:
    """Whether a variable's new value can take the memory of its old one."""
    return is_traced(old) and old.ndim > 0 and form_of(old) == form_of(new)


def _changed(arrays: list[Any], chosen: Sequence[bool], change: Any) -> list[Any]:
    """Apply a function of several arrays, in one call, to those that are chosen."""
    inputs = [array for array, is_chosen in zip(arrays, chosen, strict=True) if is_chosen]
    results = iter(change(inputs) if inputs else ())
    return [next(results) if is_chosen else x for x, is_chosen in zip(arrays, chosen, strict=True)]


class _Replicated:
    """The programs of one function, for the kinds of calls that it has had."""

    def __init__(self, function: Function, devices: Sequence[str], own: int) -> None:
        specs, known = list(map(DeviceSpec.from_string, devices)), accelerators()
        self._mesh = Mesh(np.array([known[spec] for spec in specs]), (AXIS,))
        self._function, self._own = prepared(function), own
        self._static: set[int] = set()
        self._programs: dict[Any, _Program] = {}

    def program(self, calls: list[Call]) -> _Program:
        """The program for a call. Inputs that a size or an axis depends on join its key."""
        while True:
            key = tuple(_kind(call, self._static) for call in calls)
            if key in self._programs:
                return self._programs[key]
            kinds = list(map(list(dict.fromkeys(key)).index, key))
            try:
                program = _Program(
                    self._function, self._mesh, self._own, calls, kinds, self._static
                )
            except NotCompilable as error:
                if not error.wanted:
                    raise
                self._static.update(error.wanted)
                continue
            if len(self._programs) >= MAX_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = program


def run_on_cores(
    function: Function, devices: Sequence[str], own: int, values: Sequence[Any]
) -> list[Any]:
    """The kernel of `_Replicate`."""
    count = len(devices)
    rows = [[*values[r * own : (r + 1) * own], *values[own * count :]] for r in range(count)]
    calls = [Call(function, row) for row in rows]
    cells = list({cell for call in calls for cell in call.cells.values()})
    with _lock, reporting_failures(function), jax_settings():
        if function not in _compiled:
            _compiled[function] = _Replicated(function, devices, own)
        replicated = _compiled[function]
        return _native.hold_cells(cells, lambda: replicated.program(calls).run(calls))


def forget_programs() -> None:
    """Free all that has been compiled. A function that runs again is compiled again."""
    with _lock:
        _compiled.clear()
