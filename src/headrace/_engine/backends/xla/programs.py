"""Runs a function on a device, by one compiled program for each kind of call."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from headrace import _native
from headrace._engine.backends.xla.buffers import assign_result, for_overwriting, placed
from headrace._engine.backends.xla.calls import Call
from headrace._engine.backends.xla.effects import Effects, seeds_of
from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.backends.xla.translator import NotCompilable, jax_settings, translate
from headrace._engine.backends.xla.values import (
    Foreign,
    Form,
    Known,
    Opaque,
    Slot,
    array_key,
    built,
    form_of,
    leaves_of,
    on_host,
)
from headrace._engine.compiler.pipeline import cleaned
from headrace._engine.core import dtypes, errors
from headrace._engine.core.devices import placement
from headrace._engine.core.function import Function
from headrace._engine.core.resources import VariableCell
from headrace._engine.ops._seeds import replaying

MAX_PROGRAMS = 64  # For each function.
_MAX_EMBEDDED = 1 << 18  # The elements of a constant that may be part of a program's code.


def prepared(function: Function) -> Function:
    """The function in the form that `translate` takes."""
    return cleaned(function, keeps_stand_ins=True)


def jitted(program: Callable[..., Any], donated: Sequence[int]) -> Any:
    """A program for XLA, which may overwrite the arguments at the positions `donated`."""
    options = {"xla_gpu_deterministic_ops": True} if placement.is_deterministic else {}
    return jax.jit(program, donate_argnums=donated, compiler_options=options)


@contextlib.contextmanager
def reporting_failures(function: Function) -> Iterator[None]:
    """Raise what XLA reports as an OpError."""
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        is_full = "RESOURCE_EXHAUSTED" in str(error)
        cls = errors.ResourceExhaustedError if is_full else errors.InternalError
        raise cls.of(f"XLA failed on {function.name}: {error}") from None


class _Passed(Form):
    """The form of a result that is an input, and so need not go through the program."""

    def __init__(self, index: int, is_handle: bool) -> None:
        self.index, self.is_handle = index, is_handle

    def build(self, leaves: Any) -> Any:
        return self


class _Program:
    """One trace of a function. Its results are the outputs, then the variables that it writes."""

    def __init__(
        self, function: Function, call: Call, static: Collection[int], donates: bool
    ) -> None:
        self._function = function
        self.effects = Effects(function)
        arrays = dict(enumerate(map(call.array, range(len(call.values)))))
        self._traced = [i for i, x in arrays.items() if x is not None and i not in static]
        self._forms: list[Form] = []
        self._assigned: list[int] = []
        self.has_checks = False
        types = [jax.ShapeDtypeStruct(arrays[i].shape, arrays[i].dtype) for i in self._traced]
        seeds = jax.ShapeDtypeStruct((len(self.effects.draws), 3), np.uint64)
        trace = jax.make_jaxpr(functools.partial(self._trace, call, static))(*types, seeds)
        self._donated = self._reusable(call) if donates and not self.has_checks else []
        self._is_empty = not trace.out_avals and not self.effects.calls_host
        # Large constants go to the device once, as arguments. In its code they would slow XLA down.
        self._constants = {
            index: jax.device_put(value)
            for index, value in enumerate(trace.consts)
            if value.size > _MAX_EMBEDDED
        }
        jaxpr, small = trace.jaxpr, [None if x.size > _MAX_EMBEDDED else x for x in trace.consts]

        def program(large: dict[int, Value], *arguments: Value) -> list[Value]:
            constants = [large.get(index, value) for index, value in enumerate(small)]
            return jax.core.eval_jaxpr(jaxpr, constants, *arguments)

        self.jitted = jitted(program, [1 + self._traced.index(index) for index in self._donated])
        self.types = [self._constants, *types, seeds]
        self._lock = threading.Lock()

    def _trace(self, call: Call, static: Collection[int], *tracers: Value) -> list[Value]:
        before = dict(zip(self._traced, tracers, strict=False))
        before |= {index: np.asarray(call.array(index)) for index in static}
        inputs: list[Value] = []
        for index in range(len(call.values)):
            if index in call.cells:
                inputs.append(Slot(before.get(index), call.cells[index].name))
            elif index in call.repeats:
                inputs.append(inputs[call.repeats[index]])
            else:
                inputs.append(Foreign() if index in call.foreign else before[index])
        with self.effects.tracing(tracers[-1]):
            try:
                outputs = translate(self._function, inputs)
            except NotCompilable as error:
                wanted = set(map(id, error.wanted))
                error.wanted = [index for index in self._traced if id(inputs[index]) in wanted]
                raise
        failed, self.effects.failed.value = self.effects.failed.value, None
        self.has_checks = not is_known(failed) or bool(failed)
        self._assigned = [i for i in call.cells if inputs[i].value is not before.get(i)]
        passed = {id(before[i]): _Passed(i, False) for i in self._traced}
        passed |= {id(inputs[i]): _Passed(i, True) for i in (*call.cells, *call.foreign)}
        results = [*outputs, *[inputs[index].value for index in self._assigned], failed]
        self._forms = [passed.get(id(x)) or _result_form(x) for x in results[:-1]]
        self._forms.append(form_of(failed))
        return leaves_of(self._forms, results)

    def _reusable(self, call: Call) -> list[int]:
        """The variables whose new values can take the memory of their old ones."""
        passed = {form.index for form in self._forms if isinstance(form, _Passed)}
        forms = self._forms[len(self._function.outputs) :]
        return [
            index
            for index, form in zip(self._assigned, forms, strict=False)
            if index in self._traced
            and index not in passed
            and form
            == form_of(jax.ShapeDtypeStruct(call.array(index).shape, call.array(index).dtype))
        ]

    def _argument(self, call: Call, index: int, device: Any) -> Any:
        cell = call.cells.get(index)
        if cell is None:
            value = call.values[index]
            return value if is_known(value) else placed(value, device)
        if index in self._donated:
            return for_overwriting(cell, device)
        if device is not None and is_known(cell.value):
            cell.value = placed(cell.value, device)  # The next call finds it there.
        return placed(cell.value, device)

    def run(self, call: Call, device: Any, seeds: np.ndarray) -> list[Any] | None:
        """The outputs, or None if a check failed and nothing was changed.

        Results stay on `device`, or come back to the host if that is None.
        """
        arguments = [self._argument(call, index, device) for index in self._traced]
        arguments = [self._constants, *arguments, seeds]
        leaves: list[Any] = []
        held: list[Callable[[], object]] | None = [] if self.has_checks else None
        if self.effects.calls_host:
            with self._lock:
                self.effects.held = held
                leaves = self.jitted(*arguments)
                jax.effects_barrier()
        elif not self._is_empty:
            leaves = self.jitted(*arguments)
        *results, failed = built(self._forms, leaves)
        if self.has_checks and np.asarray(failed):
            return None
        for print_now in held or ():
            print_now()
        for position, result in enumerate(results):
            if isinstance(result, _Passed):
                index = result.index
                result = (
                    call.values[index] if result.is_handle else placed(call.array(index), device)
                )
            elif isinstance(result, Opaque) or is_known(result) or device is None:
                result = on_host(result)
            results[position] = result
        count = len(self._function.outputs)
        for index, value, form in zip(
            self._assigned, results[count:], self._forms[count:], strict=False
        ):
            assign = VariableCell.assign if isinstance(form, _Passed) else assign_result
            assign(call.cells[index], placed(value, device))
        return results[:count]


def _result_form(value: Value) -> Form:
    """Sizes that are known stay on the host, where the next program will want them."""
    form = form_of(value)
    return form.general() if isinstance(form, Known) and form.value.dtype.kind not in "iO" else form


class Compiled:
    """A prepared function as a callable on arrays, which may be on the host or on any device.

    If it is `resident`, results and variables stay on the device. Arguments that a shape depends
    on become constants. A caller that has another way out asks that these be `only_sizes`, since
    data would need a new program for every call.
    """

    def __init__(
        self, function: Function, device: Any, resident: bool = False, only_sizes: bool = False
    ) -> None:
        self._only_sizes = only_sizes
        self._function, self._device, self._resident = function, device, resident
        # Strings reach a program only as constants.
        self._texts = frozenset(
            i for i, x in enumerate(function.inputs) if x.dtype is dtypes.string
        )
        self._static = self._texts
        self._programs: dict[Any, _Program] = {}

    def _key(self, call: Call, static: Collection[int]) -> tuple[Any, ...]:
        known = [(i, array_key(np.asarray(call.array(i)))) for i in sorted(static)]
        return call.kind(), *known

    def _program(self, call: Call) -> _Program:
        static = frozenset(index for index in self._static if call.array(index) is not None)
        program = self._programs.pop(self._key(call, static), None)
        while program is None:
            try:
                program = _Program(self._function, call, static, self._resident)
            except NotCompilable as error:
                is_data = self._only_sizes and not all(map(call.is_size, error.wanted))
                if is_data or not error.wanted:
                    raise
                static |= frozenset(error.wanted)
        self._static |= static
        self._programs[self._key(call, static)] = program  # The latest use comes last.
        if len(self._programs) > MAX_PROGRAMS:
            self._programs.pop(list(self._programs)[0], None)  # noqa: RUF015 (threads may add one)
        return program

    def _with_program(self, values: Sequence[Any], use: Callable[[_Program, Call], Any]) -> Any:
        call = Call(self._function, values)
        with reporting_failures(self._function), jax_settings(), jax.default_device(self._device):
            cells = list(call.cells.values())
            return _native.hold_cells(cells, lambda: use(self._program(call), call))

    def __call__(self, values: Sequence[Any], eager: Any = None) -> list[Any]:
        device, streams = self._device if self._resident else None, {}

        def run(program: _Program, call: Call) -> list[Any] | None:
            streams.update(program.effects.reserved(eager))
            return program.run(call, device, seeds_of(streams))

        results = self._with_program(values, run)
        if results is not None:
            return results
        # XLA cannot raise. The host repeats the call, with the right error and earlier effects.
        # It must draw the same numbers: new ones would make the paths that fail rarer.
        with replaying(streams):
            return list(self._function.run(list(map(np.asarray, values))))

    def lowered(self, values: Sequence[Any]) -> Any:
        """JAX's lowering of the program for these arguments, which can be shown as text."""
        return self._with_program(values, lambda program, _: program.jitted.lower(*program.types))
