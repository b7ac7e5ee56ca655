"""TensorFlow's rules for turning Python and NumPy values into tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.dtypes import DType, as_dtype
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import Dimension, TensorShape
from headrace._engine.core.state import state
from headrace._engine.core.tensor import EagerTensor, Tensor

_conversions: list[tuple[int, Any, Callable[..., Any]]] = []
_PLAIN = frozenset({bool, int, float, complex, str, bytes})
# The kinds of dtype that a Python value of each NumPy kind may take.
_ALLOWED_KINDS = {"b": "biufc", "i": "iufcq", "u": "iufcq", "f": "fc", "c": "c", "s": "s"}
_INT32 = np.iinfo(np.int32)


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Convert instances of `base_type` by `conversion_func(value, dtype, name, as_ref)`."""
    types = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(each, type) for each in types) or not callable(conversion_func):
        raise TypeError("Pass a type or a tuple of types, and a function that converts them.")
    _conversions.append((priority, base_type, conversion_func))
    _conversions.sort(key=lambda entry: entry[0])


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable or a composite tensor."""
    return hasattr(type(x), "__tf_tensor__") or isinstance(x, CompositeTensor)


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, (bytes, bytearray)):
        return bytes(item)
    raise ValueError(f"Can't convert a sequence of mixed types to a tensor: it holds {item!r}.")


def string_array(value: Any) -> np.ndarray:
    """An object array of bytes, from text or bytes in any nesting."""
    source = np.asarray(value, object)
    result = np.empty(source.shape, object)
    result.reshape(-1)[:] = [_as_bytes(item) for item in source.flat]
    return result


def _cannot_convert(value: Any, dtype: DType) -> TypeError:
    text = repr(value)
    text = text if len(text) < 80 else text[:76] + " ..."
    return TypeError(f"Cannot convert {text} to a tensor of dtype {dtype.name}. Use tf.cast.")


def _from_numpy(value: Any, dtype: DType | None) -> tuple[np.ndarray, DType]:
    if value.dtype.kind == "O" and value.size and not isinstance(value.flat[0], (str, bytes)):
        return _from_python(value.tolist(), dtype)
    own = as_dtype(value.dtype)
    dtype = dtype or own
    if (own is dtypes.string) != (dtype is dtypes.string) and value.size:
        raise _cannot_convert(value, dtype)
    if dtype is dtypes.string:
        return string_array(value), dtype
    with np.errstate(all="ignore"):
        return np.array(value, dtype.numpy, order="C"), dtype  # A copy: the caller may write to it.


def _first_leaf(value: Any) -> Any:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return value


def _from_python(value: Any, dtype: DType | None) -> tuple[np.ndarray, DType]:
    first = _first_leaf(value)
    try:
        array = np.array(value, object if isinstance(first, (str, bytes)) else None)
    except ValueError:
        raise ValueError(
            "Can't convert non-rectangular Python sequence to Tensor. "
            "Pad the rows to one length, or use tf.ragged.constant."
        ) from None
    if array.dtype.kind in "OSU":
        array = _from_objects(np.array(value, object), dtype)
    if not array.size and not isinstance(first, np.ndarray):
        return array.astype((dtype or dtypes.float32).numpy), dtype or dtypes.float32
    own = as_dtype(array.dtype)
    if isinstance(first, (np.ndarray, np.generic)):
        if dtype is not None or own._kind not in "iuf":
            return _from_numpy(array, dtype)
        # NumPy would promote; TensorFlow lets a leading float decide, and treats integers as ints.
        if first.dtype.kind == "f":
            return _from_numpy(array, as_dtype(first.dtype))
        if own.is_integer:
            if not array.size or (own is not dtypes.int64 and state.graph is not None):
                return array, own
            if array.max() < 2**63:
                array, own = array.astype(np.int64), dtypes.int64
    if dtype is None:
        narrow = own is dtypes.int64 and _INT32.min <= array.min() and array.max() <= _INT32.max
        dtype = dtypes.int32 if narrow else dtypes.float32 if own is dtypes.float64 else own
    elif dtype._kind not in _ALLOWED_KINDS[own._kind]:
        raise _cannot_convert(value, dtype)
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, copy=False), dtype


def _from_objects(array: np.ndarray, dtype: DType | None) -> np.ndarray:
    """Make sense of values for which NumPy has no numeric type."""
    items = array.ravel().tolist()
    if any(isinstance(item, (list, tuple)) for item in items):
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.")
    if any(isinstance(item, (str, bytes, bytearray)) for item in items):
        return string_array(array)
    for item in items:
        if isinstance(item, Dimension) and item.value is None:
            raise ValueError("Cannot convert an unknown Dimension to a tensor. Use tf.shape(x).")
        if not isinstance(item, (int, float, np.number, Dimension)):
            hint = " For an unknown size, use -1 or tf.shape(x)." if item is None else ""
            raise ValueError(
                f"Attempt to convert a value ({item!r}) with an unsupported type "
                f"({type(item)}) to a Tensor.{hint}"
            )
    floating = dtype is not None and dtype.is_floating
    if floating or any(isinstance(item, (float, np.floating)) for item in items):
        return array.astype(np.float64)
    try:
        return np.array([int(item) for item in items], np.int64).reshape(array.shape)
    except OverflowError:
        raise ValueError("Can't convert a Python integer beyond 64 bits to a tensor.") from None


def to_array(value: Any, dtype: DType | None = None) -> tuple[np.ndarray, DType]:
    """A new array, and its dtype, from a value that holds no symbolic tensor."""
    if type(value) is float and dtype in (None, dtypes.float32) and abs(value) < 3e38:
        return np.array(value, np.float32), dtypes.float32
    if isinstance(value, (np.ndarray, np.generic)):
        return _from_numpy(value, dtype)
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(
                f"Cannot convert a partially known TensorShape {value} to a Tensor. Use tf.shape."
            )
        return _from_python(value.as_list(), dtype or (None if value.rank else dtypes.int32))
    if hasattr(value, "__array__"):
        return _from_numpy(np.asarray(value), dtype)
    return _from_python(value, dtype)


def constant_of(array: np.ndarray, dtype: DType, name: str | None = None) -> Tensor:
    """A tensor that takes over an array which nobody will write to."""
    graph = state.graph
    return EagerTensor(array, dtype) if graph is None else graph.constant(array, dtype, name)


def find_dtype(value: Any) -> DType | None:
    """The dtype of the first tensor in nested lists, or None if there is no tensor."""
    if isinstance(value, (list, tuple)):
        if not _PLAIN.issuperset(map(type, value)):
            for item in value:
                if (dtype := find_dtype(item)) is not None:
                    return dtype
        return None
    return (
        as_dtype(value.dtype)
        if hasattr(value, "__tf_tensor__") and hasattr(value, "dtype")
        else None
    )


def _convert(value: Any, dtype: DType | None, name: str | None) -> Tensor:
    cls = type(value)
    if cls not in _PLAIN and cls is not np.ndarray:
        for _, base_type, function in _conversions:
            if isinstance(value, base_type):
                result = function(value, dtype=dtype, name=name, as_ref=False)
                if result is not NotImplemented:
                    return result
        if hasattr(value, "__tf_tensor__"):
            return convert_to_tensor(value.__tf_tensor__(dtype, name))
        if (inner := find_dtype(value)) is not None:
            parts = [convert_to_tensor(item, dtype_hint=dtype or inner) for item in value]
            if dtype is not None:
                parts = [p if p.dtype is dtype else raw.Cast(p, DstT=dtype) for p in parts]
            return raw.Pack(parts, name=name or "packed")
    return constant_of(*to_array(value, dtype), name)


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """Convert to a tensor. `dtype` is required of the result; `dtype_hint` is only preferred."""
    if dtype is not None and type(dtype) is not DType:
        dtype = as_dtype(dtype)
    if isinstance(value, Tensor):
        tensor = value
    elif dtype is None and dtype_hint is not None and not hasattr(value, "__tf_tensor__"):
        hint = as_dtype(dtype_hint)
        loses_fraction = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "fc"
        try:
            tensor = _convert(value, None if loses_fraction and hint.is_integer else hint, name)
        except TypeError:
            tensor = _convert(value, None, name)
    else:
        tensor = _convert(value, dtype, name)
    if dtype is not None and tensor.dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype "
            f"{tensor.dtype.name}. Use tf.cast to change the dtype."
        )
    return tensor


def convert_to_tensor_or_composite(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Like `convert_to_tensor`, but composite tensors pass unchanged."""
    if isinstance(value, CompositeTensor):
        return value
    return convert_to_tensor(value, dtype, name=name)


def type_spec_from_value(value: Any) -> TypeSpec:
    """The TypeSpec that describes a value."""
    spec = getattr(value, "_type_spec", None)
    if isinstance(spec, TypeSpec):
        return spec
    try:
        array, dtype = to_array(value)
    except (TypeError, ValueError):
        raise TypeError(f"Could not build a TypeSpec for {value!r}.") from None
    return EagerTensor(array, dtype)._type_spec
