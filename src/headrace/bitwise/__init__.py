"""Operations on the bits of integers."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import per_element, per_pair

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]


@per_pair
def bitwise_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The bits that are set in both."""
    return raw.BitwiseAnd(x, y, name=name)


@per_pair
def bitwise_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The bits that are set in either."""
    return raw.BitwiseOr(x, y, name=name)


@per_pair
def bitwise_xor(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The bits that are set in exactly one."""
    return raw.BitwiseXor(x, y, name=name)


@per_element
def invert(x: Any, name: str | None = None) -> Tensor:
    """Every bit flipped."""
    return raw.Invert(x, name=name)


@per_pair
def left_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x << y`. A shift is clamped to the width of the type."""
    return raw.LeftShift(x, y, name=name)


@per_pair
def right_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x >> y`, which keeps the sign."""
    return raw.RightShift(x, y, name=name)
