"""Lowering once for many shapes.

Each size that changes between calls is replaced by a large prime. Any count of elements is then a
product from which the primes can be divided out again, and the real sizes multiplied in.
"""

from __future__ import annotations

from collections.abc import Sequence

from headrace._engine.compiler.primitives import STAND_INS, Shape


class Sizes(dict[int, int]):
    """From a product of stand-ins and fixed sizes to what it is for the shapes at hand."""

    def __init__(self, real: Sequence[int] = ()) -> None:
        self._real = list(zip(STAND_INS, real, strict=False))
        self.assumptions: list[tuple[int, int, bool]] = []

    def __missing__(self, product: int) -> int:
        rest, result = product, 1
        for prime, size in self._real:
            while rest and not rest % prime:
                rest, result = rest // prime, result * size
        self[product] = rest * result
        return rest * result

    def real(self, numbers: Sequence[int]) -> list[int]:
        """Several at once. Small numbers, which need not be sizes, stay as they are."""
        smallest = STAND_INS[0]
        return [number if number < smallest else self[number] for number in numbers]

    def is_within(self, product: int, limit: int) -> bool:
        """Compare a size with a limit, and remember that the result depends on the answer."""
        self.assumptions.append((product, limit, self[product] <= limit))
        return self[product] <= limit

    def agrees_with(self, other: Sizes) -> bool:
        """Whether every comparison that `other` made comes out the same."""
        return all((self[size] <= limit) == answer for size, limit, answer in other.assumptions)


def with_stand_ins(
    shapes: Sequence[Shape], declared: Sequence[Sequence[int | None] | None]
) -> tuple[tuple[Shape, ...], Sizes] | None:
    """The shapes with a stand-in for each size that was not declared, if there are such sizes."""
    stand_ins: dict[int, int] = {}  # Equal sizes share one, so that they still broadcast.
    general = []
    for shape, known in zip(shapes, declared, strict=True):
        sizes = list(shape)
        for axis, size in enumerate(shape):
            if size >= STAND_INS[0] or len(stand_ins) == len(STAND_INS):
                return None
            if size > 1 and (known is None or len(known) != len(shape) or known[axis] is None):
                sizes[axis] = stand_ins.setdefault(size, STAND_INS[len(stand_ins)])
        general.append(tuple(sizes))
    return (tuple(general), Sizes(list(stand_ins))) if stand_ins else None
