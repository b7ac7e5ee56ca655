"""Dtypes, conversion, and the promotion of mixed operands."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import (
    bool_,
    complex64,
    complex128,
    e,
    float16,
    float32,
    float64,
    iinfo,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    issubdtype,
    newaxis,
    object_,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)  # fmt: skip

import headrace as tf
from headrace._engine.core.tensor import Tensor

__all__ = [
    "array", "asanyarray", "asarray", "ascontiguousarray", "bool_", "complex64", "complex128",
    "complex_", "copy", "e", "finfo", "float16", "float32", "float64", "float_", "iinfo",
    "inexact", "inf", "int8", "int16", "int32", "int64", "int_", "iscomplexobj", "isrealobj",
    "isscalar", "issubdtype", "ndarray", "ndim", "newaxis", "object_", "pi", "promote_types",
    "result_type", "shape", "size", "string_", "uint8", "uint16", "uint32", "uint64", "unicode_",
]  # fmt: skip

ndarray = Tensor
complex_, float_, string_, unicode_ = np.complex128, np.float64, np.bytes_, np.str_


class Preference:
    """Whether Python's floats become float32 where no other operand decides."""

    float32 = False


def _operands(value: Any) -> list[Any]:
    """What NumPy's promotion needs of a value: dtypes, and Python numbers, which are weak."""
    if isinstance(value, tf.DType):
        return [np.dtype(value.as_numpy_dtype)]
    if isinstance(value, (list, tuple)):
        return list({type(x): x for item in value for x in _operands(item)}.values())
    if isinstance(value, type):
        return [np.dtype(value)]
    if hasattr(value, "dtype"):
        return [np.dtype(tf.as_dtype(value.dtype).as_numpy_dtype)]
    return [np.dtype(object) if isinstance(value, (str, bytes)) else value]


def as_dtype(dtype: Any) -> tf.DType:
    """A dtype, with Python's `int` and `float` read as NumPy reads them."""
    return tf.as_dtype(np.dtype(dtype) if isinstance(dtype, type) else dtype)


def _common(operands: list[Any]) -> tf.DType:
    strong = [tf.as_dtype(x) for x in operands if isinstance(x, (np.dtype, type))]
    if tf.bfloat16 in strong:  # It promotes as float16 does, and the two meet in float32.
        half = [np.float16 if x is tf.bfloat16 else x.as_numpy_dtype for x in strong]
        found = _common(half + [x for x in operands if isinstance(x, (int, float, complex))])
        if found is tf.float16:
            return tf.float32 if tf.float16 in strong else tf.bfloat16
        return found
    found = tf.as_dtype(np.result_type(*operands or [0.0]))
    if Preference.float32 and not strong:
        return {tf.float64: tf.float32, tf.complex128: tf.complex64}.get(found, found)
    return found


def result_type(*arrays_and_dtypes: Any) -> tf.DType:
    """The dtype in which these values and dtypes meet."""
    return _common(_operands([np.dtype(x) if type(x) is str else x for x in arrays_and_dtypes]))


def promote_types(type1: Any, type2: Any) -> np.dtype:
    """The smallest dtype that holds the values of both."""
    return np.dtype(result_type(as_dtype(type1), as_dtype(type2)).as_numpy_dtype)


def finfo(dtype: Any) -> Any:
    """The limits of a float dtype."""
    dtype = as_dtype(dtype)
    if issubclass(dtype.as_numpy_dtype, np.inexact):
        return np.finfo(dtype.as_numpy_dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype.as_numpy_dtype)


def _holds_tensors(value: Any) -> bool:
    is_list = isinstance(value, (list, tuple))
    return any(map(_holds_tensors, value)) if is_list else tf.is_tensor(value)


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """Convert to a tensor, casting if `dtype` is given. Python's numbers take 64 bits."""
    if isinstance(a, (range, tf.TensorShape)):
        a = list(a)
    dtype = _common(_operands(a)) if dtype is None else as_dtype(dtype)
    if tf.is_tensor(a) or dtype is tf.string:
        a = tf.convert_to_tensor(a)
        return a if a.dtype is dtype else tf.cast(a, dtype)
    if _holds_tensors(a):
        return tf.stack([asarray(item, dtype) for item in a])
    return tf.constant(np.asarray(a).astype(dtype.as_numpy_dtype))


asanyarray = asarray


def array(val: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """Like `asarray`, with at least `ndmin` axes. Tensors never change, so none is copied."""
    result = asarray(val, dtype)
    return result[(None,) * (ndmin - rank(result))] if ndmin and ndmin > rank(result) else result


def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    """Like `asarray`, with at least one axis."""
    return array(a, dtype, ndmin=1)


def copy(a: Any) -> Tensor:
    """The present value of `a`."""
    return asarray(a)


def promoted(*values: Any) -> Any:
    """The values as tensors of their common dtype."""
    dtype = _common(_operands([list(x) if isinstance(x, range) else x for x in values]))
    return [asarray(value, dtype) for value in values]


def floats(*values: Any) -> Any:
    """Like `promoted`, but integers and booleans go on to float64."""
    tensors = promoted(*values)
    is_inexact = tensors[0].dtype.is_floating or tensors[0].dtype.is_complex
    return tensors if is_inexact else [tf.cast(x, tf.float64) for x in tensors]


def rank(x: Tensor) -> int:
    """The rank, which must be known."""
    if x.shape.rank is None:
        raise ValueError("This NumPy function needs to know the rank. Use tf.ensure_shape.")
    return x.shape.rank


def sizes(x: Tensor) -> list[Any]:
    """The size of each axis: an int if it is known, else a tensor."""
    return [tf.shape(x)[i] if x.shape[i] is None else x.shape[i] for i in range(rank(x))]


def axis_of(axis: Any, count: int) -> int:
    """An axis as a number from 0."""
    if not -count <= axis < count:
        raise np.exceptions.AxisError(axis, count)
    return int(axis) % count


def flat_if_none(a: Any, axis: Any) -> tuple[Tensor, int]:
    """An array and an axis of it, where None stands for the flattened array."""
    a = asarray(a)
    return (tf.reshape(a, [-1]), 0) if axis is None else (a, axis_of(axis, rank(a)))


def shape(a: Any) -> Any:
    """The static shape if all of it is known, else a tensor."""
    a = asarray(a)
    return a.shape if a.shape.is_fully_defined() else tf.shape(a)


def ndim(a: Any) -> Any:
    """The number of axes."""
    a = asarray(a)
    return tf.rank(a) if a.shape.rank is None else a.shape.rank


def size(x: Any, axis: Any = None) -> Any:
    """The number of elements, in all or along one axis."""
    x = asarray(x)
    if axis is not None:
        return sizes(x)[axis]
    return np.int64(x.shape.num_elements()) if x.shape.is_fully_defined() else tf.size(x)


def isscalar(num: Any) -> Any:
    """Whether the rank is 0."""
    return ndim(num) == 0


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return asarray(x).dtype.is_complex


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)
