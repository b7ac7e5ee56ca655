"""What stands for a tensor while a function is compiled, if it is not an array."""

from __future__ import annotations

from typing import Any


class Slot:
    """A variable. Its value is an array or a tracer, or None before the first assignment."""

    shape = ()  # That of the handle.

    def __init__(self, value: Any = None, name: str = "Variable") -> None:
        self.value = value
        self.name = name


class Opaque:
    """The base of other values that rules pass among themselves, such as tensor lists."""
