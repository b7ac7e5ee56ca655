"""Operations on the bits of integers."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]


def bitwise_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The bits that are set in both."""
    return raw.BitwiseAnd(x, y, name=name)


def bitwise_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The bits that are set in either."""
    return raw.BitwiseOr(x, y, name=name)


def bitwise_xor(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The bits that are set in exactly one."""
    return raw.BitwiseXor(x, y, name=name)


def invert(x: Any, name: str | None = None) -> Tensor:
    """Every bit flipped."""
    return raw.Invert(x, name=name)


def left_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x << y`. A shift is clamped to the width of the type."""
    return raw.LeftShift(x, y, name=name)


def right_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x >> y`, which keeps the sign."""
    return raw.RightShift(x, y, name=name)
