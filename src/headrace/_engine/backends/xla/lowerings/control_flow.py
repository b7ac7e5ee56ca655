"""Identities, calls, branches and loops."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lists import ListForm, ListValue, count
from headrace._engine.backends.xla.lowering import NeedsValues, Value, is_known, lowers_objects
from headrace._engine.backends.xla.translator import NotCompilable, like_sizes, translate
from headrace._engine.backends.xla.trips import Length, follow_loop
from headrace._engine.backends.xla.values import (
    Form,
    Known,
    Same,
    Slot,
    Unread,
    built,
    form_of,
    is_traced,
    joined,
    leaves_of,
)
from headrace._engine.core.errors import OpError
from headrace._engine.core.function import Function, all_nodes
from headrace._engine.core.lookup import raw
from headrace._engine.ops.control_flow import is_true
from headrace._engine.ops.replicas import replica_concat, replica_sum

_MAX_UNROLLED = 256  # The steps of a loop that only compiles when it is written out.
# Optimizers keep these in a branch for rare cases, which should not keep a step from compiling.
_SIZED_BY_DATA = frozenset({"Where", "Unique", "UniqueV2"})
_EXCHANGES = (replica_sum, replica_concat)
_IDENTITIES = ("Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient")
lowers_objects(*_IDENTITIES, "PlaceholderWithDefault")(lambda x: x)
lowers_objects("NoOp")(lambda: None)
lowers_objects("PartitionedCall", "StatefulPartitionedCall")(lambda args, *, f: translate(f, args))
lowers_objects("FakeParam")(lambda **attrs: raw.FakeParam.bind_kernel(attrs)()[0].view(Unread))


@lowers_objects("ToBool")
def _truth(x: Value) -> Value:
    if is_known(x):
        return np.array(is_true(x))
    if not is_traced(x):
        raise NotImplementedError("the condition is not a number.")
    return np.array(x.size > 0) if x.ndim else x.astype(bool)


def _slots(args: Sequence[Value]) -> list[Slot]:
    """The state that a branch or a body can change."""
    variables = dict.fromkeys(arg for arg in args if isinstance(arg, Slot))
    return [*current_effects().slots(), *variables]


def _store(slots: Sequence[Slot], values: Sequence[Value]) -> None:
    for slot, value in zip(slots, values, strict=True):
        slot.value = value


@contextlib.contextmanager
def _aside(slots: Sequence[Slot]) -> Iterator[None]:
    """The scope of an inner trace, whose tracers must not stay behind in the slots."""
    before = [slot.value for slot in slots]
    try:
        with current_effects().nested():
            yield
        if any(
            old is None and slot.value is not None for old, slot in zip(before, slots, strict=True)
        ):
            raise NotImplementedError("a variable gets its first value on only some paths.")
    finally:
        _store(slots, before)


class _Branch:
    """One trace of a branch. Its results are its outputs, then the values of the slots."""

    def __init__(self, function: Function, args: Sequence[Value], slots: Sequence[Slot]) -> None:
        outer = {id(x) for x in (*args, *[slot.value for slot in slots]) if is_traced(x)}
        self.forms: list[Form] = []

        def traced() -> list[Value]:
            with _aside(slots):
                try:
                    outputs = translate(function, args)
                except OpError as error:
                    # The host repeats a call that takes this branch, and may well raise.
                    problems = error.problems if isinstance(error, NotCompilable) else ()
                    if not all(node.type in _SIZED_BY_DATA for node, _ in problems):
                        raise
                    current_effects().fail_if(
                        np.array(True), f"a branch was taken where {error.message}"
                    )
                    outputs = [_unread(x.dtype.numpy) for x in function.outputs]
                results = [*outputs, *[slot.value for slot in slots]]
            self.forms = [Same(x) if id(x) in outer else form_of(x) for x in results]
            return leaves_of(self.forms, results)

        self._program = jaxpr_as_fun(jax.make_jaxpr(traced)())

    def leaves(self, forms: Sequence[Form]) -> list[Value]:
        """Run it, and give the results in forms that all branches agree on."""
        return leaves_of(forms, built(self.forms, self._program()))


def _unread(dtype: np.dtype) -> np.ndarray:
    return np.zeros((), dtype).view(Unread)


def _common(*forms: Form) -> Form:
    if all(form == forms[0] for form in forms):
        return forms[0]
    return functools.reduce(joined, [form_of(x.value) if isinstance(x, Same) else x for x in forms])


def _choose(index: Value, functions: Sequence[Function], args: list[Value]) -> list[Value]:
    if is_known(index):
        return translate(functions[int(index)], args)
    slots, branches, errors = _slots(args), [], []
    for function in functions:
        try:
            branches.append(_Branch(function, args, slots))
        except NotCompilable as error:
            errors.append(error)
    if errors:
        problems = [problem for error in errors for problem in error.problems]
        raise NotCompilable.listing("", problems, [x for error in errors for x in error.wanted])
    forms = list(map(_common, *[branch.forms for branch in branches]))
    calls = [functools.partial(branch.leaves, forms) for branch in branches]
    results = built(forms, lax.switch(index.astype(np.int32), calls))
    _store(slots, results[-len(slots) :])
    return results[: -len(slots)]


@lowers_objects("If", "StatelessIf")
def _if(cond: Value, args: list[Value], *, then_branch: Function, else_branch: Function) -> Any:
    try:
        return _choose(_truth(cond), [else_branch, then_branch], args)
    except NotImplementedError as error:  # Branches that disagree are fine if only one is needed.
        raise NeedsValues(str(error), [cond]) from None


@lowers_objects("Case", "StatelessCase")
def _case(index: Value, args: list[Value], *, branches: Sequence[Function]) -> list[Value]:
    if index.ndim:
        raise ValueError(f"branch_index must be a scalar, got shape {index.shape}.")
    last, module = len(branches) - 1, np if is_known(index) else jnp
    return _choose(module.where((index < 0) | (index > last), last, index), branches, args)


class _Widen(Exception):
    """A step gave results that the forms of the loop's state do not cover."""


def _entry_form(value: Value) -> Form:
    form = form_of(value)
    return form.general() if isinstance(form, Known) and form.value.dtype != object else form


def _next_form(form: Form, before: Value, after: Value) -> Form:
    if isinstance(form, Same) and after is before:
        return form
    own = _entry_form(form.value) if isinstance(form, Same) else form
    wider = joined(own, form_of(after))
    if isinstance(own, ListForm) and isinstance(wider, ListForm):
        is_growing = wider.capacity > max(own.capacity, 1)
        if is_growing and own.length == own.length.general():
            raise NotImplementedError(
                "a list grows with each step, and the steps have no bound that is known while "
                "compiling. Pass maximum_iterations."
            )
    return wider


def _repeat(
    step: Callable[[list[Value]], tuple[Value, list[Value]]],
    goes_on: Value,
    initial: list[Value],
    forms: list[Form],
) -> list[Value]:
    """An XLA loop over a state. The forms widen until they cover what a step gives."""

    def body(carry: tuple[Value, list[Value]]) -> tuple[Value, list[Value]]:
        before = built(forms, carry[1])
        again, after = step(before)
        wider = list(map(_next_form, forms, before, after))
        if wider != forms:
            forms[:] = wider
            raise _Widen
        return jnp.asarray(again), leaves_of(forms, after)

    while True:
        with contextlib.suppress(_Widen):
            carry = jnp.asarray(goes_on), leaves_of(forms, initial)
            return built(forms, lax.while_loop(lambda carry: carry[0], body, carry)[1])


def _sized(value: Value, final: Any) -> Value:
    if not isinstance(value, ListValue) or value.is_sized or not isinstance(final, Length):
        return value
    return value.with_capacity(final.peak).replace(is_sized=True)


def _after_loop(value: Value, before: Value, final: Any) -> Value:
    """A variable's last value, with what following the loop has shown about it."""
    if isinstance(value, ListValue) and isinstance(before, ListValue):
        if isinstance(final, Length) and final.low == final.high and not before.is_sized:
            value = value.replace(length=count(final.low))
        return value.replace(is_sized=before.is_sized)
    return final if is_known(final) and final.dtype.kind in "biu" else value


def _rolled(cond: Function, body: Function, args: list[Value], finals: Sequence[Any]) -> Any:
    slots, effects, size = _slots(args), current_effects(), len(args)
    # A failed check ends a loop, unless other cores would then wait for this one for ever.
    meets = any(node.definition in _EXCHANGES for each in (cond, body) for node in all_nodes(each))

    def test(values: list[Value]) -> Value:
        goes_on = _truth(translate(cond, values)[0])
        return jnp.logical_and(goes_on, meets or jnp.logical_not(effects.failed.value))

    def step(state: list[Value]) -> tuple[Value, list[Value]]:
        with _aside(slots):
            _store(slots, state[size:])
            values = translate(body, state[:size])
            return test(values), [*values, *[slot.value for slot in slots]]

    goes_on = test(args)
    initial = [*map(_sized, args, finals), *[slot.value for slot in slots]]
    changes = [x is not y for x, y in zip(body.inputs, body.outputs, strict=True)]
    changes += [False] * len(slots)
    forms = [_entry_form(x) if c else Same(x) for x, c in zip(initial, changes, strict=True)]
    results = _repeat(step, goes_on, initial, forms)
    _store(slots, results[size:])
    return list(map(_after_loop, results[:size], args, finals))


@lowers_objects("While", "StatelessWhile")
def _while(args: list[Value], *, cond: Function, body: Function) -> list[Value]:
    steps, finals = follow_loop(cond, body, args)
    if steps != 0:
        try:
            return _rolled(cond, body, args, finals)
        except NotCompilable as error:
            if steps is None or steps > _MAX_UNROLLED:
                error.wanted = [*error.wanted, *like_sizes(args)]
                raise
        except NotImplementedError:
            if steps is None or steps > _MAX_UNROLLED:
                raise
    # Written out, each step can have shapes of its own, and knows its counter.
    for _ in range(steps):
        translate(cond, args)
        args = translate(body, args)
    translate(cond, args)
    return args
