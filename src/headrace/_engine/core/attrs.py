"""The declaration of an op's attributes, and the one Python form that each kind takes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import to_array
from headrace._engine.core.dtypes import DType
from headrace._engine.core.shape import as_shape

REQUIRED: Any = object()


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")  # Encoding the same way restores any bytes.
    if not isinstance(value, str):
        raise TypeError(f"expected a string, got {value!r}")
    return value


def _integer(value: Any) -> int:
    is_whole = isinstance(value, (float, np.floating)) and value.is_integer()
    return int(value) if is_whole else operator.index(value)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"expected True or False, got {value!r}")
    return bool(value)


_NORMALIZERS: dict[str, Callable[[Any], Any]] = {
    "int": _integer,
    "float": lambda value: float(np.float32(value)),  # Files hold float attributes in 32 bits.
    "bool": _flag,
    "string": _text,
    "type": dtypes.as_dtype,
    "shape": as_shape,
    "tensor": lambda value: value if isinstance(value, np.ndarray) else to_array(value)[0],
    "func": lambda value: getattr(value, "function", value),  # A core Function.
}
_KIND_OF_DEFAULT = {bool: "bool", int: "int", float: "float", str: "string", DType: "type"}


class Attr(NamedTuple):
    """An attribute: its kind (`int`, `list(shape)`, ...), default and allowed values."""

    kind: str
    default: Any = REQUIRED
    allowed: Any = None

    def normalize(self, value: Any) -> Any:
        """Convert a caller's value. Lists become tuples, and strings `str`."""
        if self.kind in _NORMALIZERS:
            return self._checked(_NORMALIZERS[self.kind](value))
        if isinstance(value, (str, bytes)) or not hasattr(value, "__iter__"):
            raise TypeError(f"expected a list, got {value!r}")
        return tuple([self._checked(_NORMALIZERS[self.kind[5:-1]](item)) for item in value])

    def _checked(self, value: Any) -> Any:
        if self.allowed is None or value in self.allowed:
            return value
        names = sorted(getattr(each, "name", repr(each)) for each in self.allowed)
        shown = getattr(value, "name", repr(value))
        error = TypeError if isinstance(value, DType) else ValueError
        raise error(f"{shown} is not among the allowed values: {', '.join(names)}")


INDEX_TYPE = Attr("type", dtypes.int32, dtypes.INDICES)


def as_attr(declared: Any) -> Attr:
    """Read the short forms: a set of allowed dtypes, a Python type, or a default value."""
    if isinstance(declared, Attr):
        return declared
    if isinstance(declared, frozenset):
        return Attr("type", allowed=declared)
    if isinstance(declared, type):
        return Attr(_KIND_OF_DEFAULT[declared])
    return Attr(_KIND_OF_DEFAULT[type(declared)], declared)
