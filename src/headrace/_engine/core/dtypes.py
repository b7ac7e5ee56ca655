"""Element types of tensors."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

_REF_OFFSET = 100  # TensorFlow numbers the reference variant of a type this much higher.


class DType:
    """The element type of a tensor. There is one instance per type, so `is` compares them."""

    name: str
    as_datatype_enum: int
    _kind: str
    _numpy_name: str
    _numpy: np.dtype | None

    def __new__(cls, type_enum: Any) -> DType:
        return as_dtype(type_enum)

    @property
    def numpy(self) -> np.dtype:
        """The dtype of the arrays that hold such tensors."""
        if self._numpy is None:
            import ml_dtypes  # Slow to import, and only the narrow types need it.

            self._numpy = np.dtype(getattr(ml_dtypes, self._numpy_name))
        return self._numpy

    @property
    def as_numpy_dtype(self) -> Any:
        """The NumPy scalar type."""
        return object if self.numpy.kind == "O" else self.numpy.type

    @property
    def base_dtype(self) -> DType:
        """This type: headrace has no reference types."""
        return self

    @property
    def real_dtype(self) -> DType:
        """The type of the real part."""
        return {"complex64": float32, "complex128": float64}.get(self.name, self)

    is_bool = property(lambda self: self._kind == "b")
    is_floating = property(lambda self: self._kind == "f")
    is_complex = property(lambda self: self._kind == "c")
    is_integer = property(lambda self: self._kind in "iu")
    is_unsigned = property(lambda self: self._kind == "u")
    is_quantized = property(lambda self: self._kind == "q")
    is_numeric = property(lambda self: self._kind in "iufcq")
    is_numpy_compatible = property(lambda self: self._kind != "h")
    _is_ref_dtype = False

    @property
    def size(self) -> int:
        """Bytes per element."""
        return self.numpy.itemsize

    def _limits(self) -> Any:
        if self._kind not in "iufq":
            raise TypeError(f"{self.name} has no smallest or largest value.")
        source: Any = np
        if self.numpy.type.__module__ != "numpy":
            import ml_dtypes

            source = ml_dtypes
        return (source.finfo if self.is_floating else source.iinfo)(self.numpy)

    @property
    def min(self) -> Any:
        """The lowest finite value."""
        return self._limits().min

    @property
    def max(self) -> Any:
        """The highest finite value."""
        return self._limits().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of intensities of an image of this type, without negative values."""
        return (0, 1 if self.is_floating or self.is_bool else self.max)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether `other` names the same type."""
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if type(other) is DType or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __int__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


_BY_KEY: dict[Any, DType] = {}
BY_NUMPY: dict[np.dtype, DType] = {}


def _define(name: str, number: int, kind: str, numpy_name: str | None = None) -> DType:
    dtype = object.__new__(DType)
    dtype.name, dtype.as_datatype_enum, dtype._kind = name, number, kind
    dtype._numpy_name = numpy_name or name
    known = dtype._numpy_name in np.sctypeDict
    dtype._numpy = np.dtype(dtype._numpy_name) if known else None
    if dtype._numpy is not None:
        BY_NUMPY.setdefault(dtype._numpy, dtype)
    for key in (name, f"{name}_ref", number, number + _REF_OFFSET):
        _BY_KEY[key] = dtype
    return dtype


float32 = _define("float32", 1, "f")
float64 = double = _define("float64", 2, "f")
int32 = _define("int32", 3, "i")
uint8 = _define("uint8", 4, "u")
int16 = _define("int16", 5, "i")
int8 = _define("int8", 6, "i")
string = _define("string", 7, "s", "object")
complex64 = _define("complex64", 8, "c")
int64 = _define("int64", 9, "i")
bool = _define("bool", 10, "b")
bfloat16 = _define("bfloat16", 14, "f")
uint16 = _define("uint16", 17, "u")
complex128 = _define("complex128", 18, "c")
float16 = half = _define("float16", 19, "f")
resource = _define("resource", 20, "h", "object")
variant = _define("variant", 21, "h", "object")
uint32 = _define("uint32", 22, "u")
uint64 = _define("uint64", 23, "u")
float8_e5m2 = _define("float8_e5m2", 24, "f")
float8_e4m3fn = _define("float8_e4m3fn", 25, "f")
int4 = _define("int4", 29, "i")
uint4 = _define("uint4", 30, "u")
qint8 = _define("qint8", 11, "q", "int8")
quint8 = _define("quint8", 12, "q", "uint8")
qint32 = _define("qint32", 13, "q", "int32")
qint16 = _define("qint16", 15, "q", "int16")
quint16 = _define("quint16", 16, "q", "uint16")
_BY_KEY.update({"half": float16, "float": float32, "double": float64})
_BY_KEY.update({float: float32, builtins.bool: bool, str: string, bytes: string, object: string})

FLOATS = frozenset({float16, bfloat16, float32, float64})
COMPLEX = frozenset({complex64, complex128})
SIGNED = frozenset({int8, int16, int32, int64})
UNSIGNED = frozenset({uint8, uint16, uint32, uint64})
QUANTIZED = frozenset({qint8, quint8, qint16, quint16, qint32})
INDICES = frozenset({int32, int64})
INTEGERS = SIGNED | UNSIGNED
INEXACT = FLOATS | COMPLEX
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEX


def as_dtype(type_value: Any) -> DType:
    """Return the DType named by a DType, a string, an enum number or a NumPy type."""
    if type(type_value) is DType:
        return type_value
    if isinstance(type_value, np.dtype):
        found = BY_NUMPY.get(type_value)
        if found is None:
            found = string if type_value.kind in "SUT" else _BY_KEY.get(type_value.name)
    elif isinstance(type_value, (str, int, type)) and type_value in _BY_KEY:
        found = _BY_KEY[type_value]
    elif isinstance(type_value, type) and issubclass(type_value, (np.generic, int, complex)):
        return as_dtype(np.dtype(type_value))
    else:
        inner = getattr(type_value, "dtype", None)
        found = as_dtype(inner) if isinstance(inner, (np.dtype, DType)) else None
    if found is None:
        raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType.")
    return found
