"""The variables, attributes and items that a block assigns, as things to save and restore."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from typing import Any

from headrace._engine.transforms.autograph.syntax import PREFIX


class _Undefined:
    def __repr__(self) -> str:
        return "<undefined>"


UNDEFINED: Any = _Undefined()
RESULT = f"{PREFIX}result"
_ATTRIBUTES: Any = getattr, setattr, delattr
_ITEMS: Any = operator.getitem, operator.setitem, operator.delitem
_MISSING = (NameError, AttributeError, LookupError, TypeError, ValueError)


class Place:
    """Where a value is kept. It may be empty, which reads as UNDEFINED."""

    def __init__(self, name: str, locate: Callable[[], Any], is_item: bool, is_path: bool) -> None:
        self.name = name
        self.is_path = is_path  # An attribute or item, and no variable.
        self._locate = locate  # Gives the owner and the key.
        self._get, self._set, self._delete = _ITEMS if is_item else _ATTRIBUTES

    def get(self) -> Any:
        """The value."""
        with contextlib.suppress(*_MISSING):
            return self._get(*self._locate())
        return UNDEFINED

    def set(self, value: Any) -> None:
        """Replace the value."""
        if value is self.get():
            return
        if value is UNDEFINED and self.name != RESULT:
            self._delete(*self._locate())
        else:
            self._set(*self._locate(), value)

    def __str__(self) -> str:
        return "The return value" if self.name == RESULT else repr(self.name)


def places_of(state: Any) -> list[Place]:
    """The places that converted code describes: a lambda that reads the variables, and paths."""
    reader, paths = state
    cells = zip(reader.__code__.co_freevars, reader.__closure__ or (), strict=True)
    owners = [(name, cell, "cell_contents", False) for name, cell in cells]
    owners += [(name, reader.__globals__, name, True) for name in reader.__code__.co_names]
    variables = [
        Place(name, lambda pair=(owner, key): pair, is_item, False)  # type: ignore[misc]
        for name, owner, key, is_item in owners
    ]
    return variables + [Place(text, locate, is_item, True) for text, is_item, locate in paths]
