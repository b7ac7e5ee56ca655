"""What stands for a tensor while a function is lowered, besides a Buffer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer


class CannotLowerError(Exception):
    """A node has no native form, so Python must run it."""


def require(condition: object) -> None:
    """Give up on the current node unless a condition holds."""
    if not condition:
        raise CannotLowerError


class Opaque:
    """A value that native code can only pass along: a string, a table, an array of unknown size."""

    __slots__ = ("position", "value")

    def __init__(self, value: np.ndarray | None = None, position: int = -1) -> None:
        self.value = value  # If it is a constant.
        self.position = position  # If it is an argument.


class Handle(NamedTuple):
    """A variable, by the buffer that holds its value when the plan starts."""

    initial: Buffer
    identity: int  # The same in other plans for the same variable.
