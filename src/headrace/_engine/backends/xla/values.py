"""What stands for a tensor while a function is compiled, and how it crosses control flow.

XLA passes only arrays of fixed shapes into a loop, or out of a branch or a program. A `Form` is
the rest of a value: it takes the value apart into such arrays, its leaves, and builds it again.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace._engine.core.resources import box

_MAX_KNOWN = 64  # The elements of an array that is worth following through control flow.


class Slot:
    """A variable. Its value is an array or a tracer, or None before the first assignment."""

    shape = ()  # That of the handle.

    def __init__(self, value: Any = None, name: str = "Variable") -> None:
        self.value = value
        self.name = name


class Unread(np.ndarray):
    """Zeros that fill the place of something which was not computed, and may have any form."""


class Opaque:
    """A value that is no array. This base stands for an object that only the host can use."""

    shape: tuple[int, ...] = ()

    def form(self) -> Form:
        """How the value is taken apart."""
        return Same(self)

    def on_host(self) -> np.ndarray:
        """The value as a kernel takes it, once it is built from arrays that have been computed."""
        raise NotImplementedError


class Foreign(Opaque):
    """An argument that a program can only hand back, such as an iterator or a table."""


class Form:
    """The part of a value that is fixed when a program is compiled."""

    def leaves(self, value: Any) -> list[Any]:
        """The arrays of a value whose own form this one covers. Those of None are zeros."""
        return []

    def build(self, leaves: Iterator[Any]) -> Any:
        """The value, from the next arrays."""
        raise NotImplementedError

    def general(self) -> Form:
        """The form that covers this one and zeros."""
        return self

    def _joined(self, other: Any) -> Form | None:
        return None


@dataclasses.dataclass(frozen=True)
class Blank(Form):
    """The form of what nobody reads. Every other form covers it."""

    value: Any = dataclasses.field(default=None, compare=False)

    def build(self, leaves: Iterator[Any]) -> Any:
        return self.value


@dataclasses.dataclass(frozen=True, eq=False)
class Same(Form):
    """The form of one particular object."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value

    def build(self, leaves: Iterator[Any]) -> Any:
        return self.value


@dataclasses.dataclass(frozen=True)
class Traced(Form):
    """The form of any array of one shape and dtype."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def leaves(self, value: Any) -> list[Any]:
        return [jnp.zeros(self.shape, self.dtype) if is_blank(value) else jnp.asarray(value)]

    def build(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)


@dataclasses.dataclass(frozen=True, eq=False)
class Known(Form):
    """The form of an array that is known while compiling."""

    value: np.ndarray

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and array_key(self.value) == array_key(other.value)

    def build(self, leaves: Iterator[Any]) -> Any:
        return self.value

    def general(self) -> Form:
        if self.value.dtype.hasobject:
            raise NotImplementedError("XLA has no strings, and this one is not a constant.")
        return Traced(self.value.shape, self.value.dtype)


def array_key(array: np.ndarray) -> tuple[Any, ...]:
    """A key that is equal for equal arrays."""
    data = tuple(array.flat) if array.dtype.hasobject else array.tobytes()
    return array.shape, array.dtype, data


def is_blank(value: Any) -> bool:
    """Whether any value will do in place of this one."""
    return value is None or isinstance(value, Unread)


def form_of(value: Any) -> Form:
    """The narrowest form that covers a value."""
    if is_blank(value):
        return Blank(value)
    if isinstance(value, Opaque):
        return value.form()
    if isinstance(value, Slot):
        return Same(value)
    if isinstance(value, np.ndarray) and (value.size <= _MAX_KNOWN or value.dtype.hasobject):
        return Known(value)
    return Traced(value.shape, value.dtype)


def joined(a: Form, b: Form) -> Form:
    """The narrowest form that covers two others."""
    if isinstance(b, Blank) or a == b:
        return a
    if isinstance(a, Blank):
        return b
    if isinstance(a, Known) or isinstance(b, Known):
        return joined(a.general(), b.general())
    result = a._joined(b) or b._joined(a)
    if result is not None:
        return result
    if isinstance(a, Traced) and isinstance(b, Traced):
        raise NotImplementedError(
            f"a tensor must have one shape on all paths, but has {a.shape} and {b.shape}."
        )
    raise NotImplementedError("a handle or a text must be the same on all paths.")


def leaves_of(forms: Sequence[Form], values: Sequence[Any]) -> list[Any]:
    """The arrays of several values."""
    return [x for form, value in zip(forms, values, strict=True) for x in form.leaves(value)]


def built(forms: Sequence[Form], leaves: Sequence[Any]) -> list[Any]:
    """The inverse of `leaves_of`."""
    remaining = iter(leaves)
    return [form.build(remaining) for form in forms]


def on_host(value: Any) -> np.ndarray:
    """A value that has been computed, as a kernel takes it."""
    if value is None:
        return box(None)
    return value.on_host() if isinstance(value, Opaque) else np.asarray(value)


class Deferred(Opaque):
    """A value that the host will make from computed parts, such as a text or an optional."""

    def __init__(self, make: Callable[..., np.ndarray], parts: Sequence[Any]) -> None:
        self.make, self.parts = make, parts

    def form(self) -> Form:
        return _DeferredForm(self.make, tuple(map(form_of, self.parts)))

    def on_host(self) -> np.ndarray:
        return self.make(*map(on_host, self.parts))


@dataclasses.dataclass(frozen=True)
class _DeferredForm(Form):
    make: Callable[..., np.ndarray]
    parts: tuple[Form, ...]

    def leaves(self, value: Any) -> list[Any]:
        return leaves_of(self.parts, [None] * len(self.parts) if is_blank(value) else value.parts)

    def build(self, leaves: Iterator[Any]) -> Any:
        return Deferred(self.make, [part.build(leaves) for part in self.parts])

    def general(self) -> Form:
        return _DeferredForm(self.make, tuple(part.general() for part in self.parts))

    def _joined(self, other: Any) -> Form | None:
        if not isinstance(other, _DeferredForm) or other.make != self.make:
            return None
        return _DeferredForm(self.make, tuple(map(joined, self.parts, other.parts)))


def is_traced(value: Any) -> bool:
    """Whether a value is an array that only the compiled program will know."""
    return isinstance(value, jax.Array)
