"""Follows arithmetic on run-time indices, so that `x[i : i + 3, 1:]` has a known shape.

A small integer tensor is described as a sum of unknown scalars, each times an array.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from headrace._engine.backends.xla.lowering import Value, is_known

Form = dict[Any, np.ndarray]  # From an unknown, or None for the number 1, to its coefficients.

_MAX_SIZE = _MAX_UNKNOWNS = 16
_FORMS: dict[int, Form] = {}  # By the id of a living tracer: tracers cannot be hashed.


def _is_index(x: Value) -> bool:
    return x.dtype in (np.int32, np.int64) and x.ndim <= 2 and x.size <= _MAX_SIZE


def _remember(x: Value, form: Form) -> None:
    if id(x) not in _FORMS:
        _FORMS[id(x)] = form
        weakref.finalize(x, _FORMS.pop, id(x), None)


def _form(x: Value) -> Form:
    if is_known(x):
        return {None: x.astype(np.int64)}
    _remember(x, {object(): row.reshape(x.shape) for row in np.eye(x.size, dtype=np.int64)})
    return _FORMS[id(x)]


def _applied(linear: Callable[..., Any], inputs: Sequence[Value]) -> Form:
    forms = [(_form(x), np.zeros(x.shape, np.int64)) for x in inputs]
    unknowns = {unknown for form, _ in forms for unknown in form}
    return {u: np.asarray(linear(*[form.get(u, zero) for form, zero in forms])) for u in unknowns}


def followed(result: Value, linear: Callable[..., Any], *inputs: Value) -> Value:
    """Note that `result` is a linear function of the inputs, and return it."""
    if isinstance(result, jax.core.Tracer) and all(map(_is_index, (result, *inputs))):
        form = _applied(linear, inputs)
        if len(form) <= _MAX_UNKNOWNS:
            _remember(result, form)
    return result


def known_elements(linear: Callable[..., Any], *inputs: Value) -> list[Any]:
    """A linear function of integer tensors as a flat list, with None for each run-time value."""
    form = _applied(linear, inputs)
    constant = form.pop(None) if None in form else linear(*[np.zeros(x.shape, int) for x in inputs])
    varies = functools.reduce(np.logical_or, form.values(), np.zeros(np.shape(constant), bool))
    pairs = zip(np.ravel(varies), np.ravel(constant).tolist(), strict=True)
    return [None if unknown else value for unknown, value in pairs]
