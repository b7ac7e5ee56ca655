"""Integers that record the arithmetic done on them, so that it can be redone for other values.

Lowering an op takes a hundred times longer than the arithmetic on sizes within it. Given `Size`s in
place of ints, an unchanged rule leaves a trace: each operation, and each comparison with the way it
went. For other sizes whose comparisons go the same way, the rule would do the same, so replaying
the trace gives its result. Whatever needs a real int, as `range` does, pins the size to its value.
"""

from __future__ import annotations

import array
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace import _native

_Operation = Callable[[Any, Any], Any]
# Those that native/replay.cpp does itself, in its order.
_BUILT_IN: list[_Operation] = [operator.add, operator.sub, operator.mul, operator.floordiv]
_BUILT_IN += [operator.mod, operator.lt, operator.le, operator.eq]


class Trace:
    """Numbered values: the inputs, then constants and results in the order of their making."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.is_open = True
        self.inputs = [Size(self, index, size) for index, size in enumerate(sizes)]
        self._values: list[Any] = list(sizes)
        self._operations = _BUILT_IN.copy()
        self._steps: list[int] = []
        self._known: dict[Any, int] = {}

    def _number(self, operand: Any) -> int:
        if isinstance(operand, Size) and operand.trace is self:
            return operand.index
        value = operator.index(operand)
        if value not in self._known:
            self._known[value] = len(self._values)
            self._values.append(value)
        return self._known[value]

    def apply(self, operation: _Operation, x: Any, y: Any) -> Any:
        """Record an operation. A comparison gives a plain bool, and must give the same again."""
        key = operation, self._number(x), self._number(y)
        if key not in self._known:
            result = operation(self._values[key[1]], self._values[key[2]])
            result = result if operation in _BUILT_IN else int(result)
            self._known[key] = len(self._values)
            if operation not in self._operations:
                self._operations.append(operation)
            self._steps += self._operations.index(operation), *key[1:], len(self._values)
            self._values.append(result)
        result = self._values[self._known[key]]
        return result if type(result) is bool else Size(self, self._known[key], result)

    def close(self) -> None:
        """Stop recording. Sizes that outlive the trace act as their values."""
        self.is_open = False
        self._known.clear()

    @functools.cached_property
    def _packed(self) -> tuple[bytes, bytes, list[_Operation]]:
        steps, values = (array.array("q", x).tobytes() for x in (self._steps, self._values))
        return steps, values, self._operations[len(_BUILT_IN) :]

    def replay(self, sizes: list[int]) -> bytes | None:
        """All values for other inputs, as int64s, or None if a comparison goes the other way."""
        return _native.replay(*self._packed, sizes)

    def template(self, nested: Any) -> Any:
        """A copy of nested lists with `(number of its value,)` for each Size, as Plan takes it."""
        if isinstance(nested, Size):
            return (nested.index,) if nested.trace is self else nested.value
        is_nested = isinstance(nested, (list, tuple))
        return [self.template(item) for item in nested] if is_nested else nested


def unpinned(operation: _Operation, x: Any, y: Any) -> Any:
    """Apply a pure function of two ints, such as `math.gcd`, without pinning a Size."""
    for operand in (x, y):
        if isinstance(operand, Size) and operand.trace.is_open:
            return operand.trace.apply(operation, x, y)
    return operation(operator.index(x), operator.index(y))


def _methods(operation: _Operation, is_recorded: bool = True) -> tuple[Any, Any]:
    def apply(x: Any, y: Any) -> Any:
        if is_recorded and isinstance(x, _INTEGERS) and isinstance(y, _INTEGERS):
            return unpinned(operation, x, y)
        if not isinstance(x, _NUMBERS) or not isinstance(y, _NUMBERS):
            return NotImplemented
        return operation(*[int(each) if isinstance(each, Size) else each for each in (x, y)])

    return apply, lambda x, y: apply(y, x)


class Size:
    """An integer in a trace."""

    __slots__ = ("index", "trace", "value")
    __array_ufunc__ = None  # NumPy's operators then leave the work to ours.

    def __init__(self, trace: Trace, index: int, value: int) -> None:
        self.trace = trace
        self.index = index
        self.value = value

    __add__, __radd__ = _methods(operator.add)
    __sub__, __rsub__ = _methods(operator.sub)
    __mul__, __rmul__ = _methods(operator.mul)
    __floordiv__, __rfloordiv__ = _methods(operator.floordiv)
    __mod__, __rmod__ = _methods(operator.mod)
    __truediv__, __rtruediv__ = _methods(operator.truediv, is_recorded=False)
    __pow__, __rpow__ = _methods(operator.pow, is_recorded=False)
    __lt__, __gt__ = _methods(operator.lt)
    __le__, __ge__ = _methods(operator.le)
    __eq__ = _methods(operator.eq)[0]

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return self != 0

    def __hash__(self) -> int:
        # A set may thus tell apart two sizes that a replay makes equal, and only miss a shortcut.
        return hash(self.value)

    def __index__(self) -> int:
        if self.trace.is_open:
            self.trace.apply(operator.eq, self, self.value)
        return self.value

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(int(self), dtype)

    def __repr__(self) -> str:
        return f"Size({self.value})"


_INTEGERS = (int, Size, np.integer)
_NUMBERS = (*_INTEGERS, float, np.floating, np.ndarray)


def as_sizes(shape: Sequence[Any]) -> tuple[int, ...]:
    """A tuple of Python ints, or Sizes."""
    return tuple([size if type(size) is Size else int(size) for size in shape])  # type: ignore[misc]
