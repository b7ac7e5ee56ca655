"""Arrays and shapes as TensorProto and TensorShapeProto messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.convert import to_array
from headrace._engine.core.dtypes import DType
from headrace._engine.core.shape import TensorShape, as_shape
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.formats import protos

# A few bytes can declare any size, because the last value given is repeated.
MAX_TENSOR_BYTES = 2**34
_MAX_PADDED_BYTES = 2**29  # Repeating a single value takes no memory, but padding several does.

# The field that lists the values of a dtype, and the NumPy type that they are listed as.
_LISTED = {
    dtypes.float32: ("float_val", np.float32),
    dtypes.float64: ("double_val", np.float64),
    dtypes.float16: ("half_val", np.uint16),
    dtypes.bfloat16: ("half_val", np.uint16),
    dtypes.complex64: ("scomplex_val", np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64),
    dtypes.int64: ("int64_val", np.int64),
    dtypes.uint32: ("uint32_val", np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64),
    dtypes.bool: ("bool_val", np.bool_),
}


def write_shape(proto: Any, shape: Any) -> Any:
    """Fill in an empty TensorShapeProto."""
    sizes = as_shape(shape).sizes
    proto.unknown_rank = sizes is None  # Setting a field also marks a scalar shape as present.
    for size in sizes or ():
        proto.dim.add(size=-1 if size is None else size)
    return proto


def shape_proto(shape: Any) -> Any:
    """A shape as a TensorShapeProto. `TensorShape(proto)` goes the other way."""
    return write_shape(protos.TensorShapeProto(), shape)


def write_tensor(proto: Any, array: np.ndarray, dtype: DType, shape: Any = None) -> Any:
    """Fill in an empty TensorProto. With a larger `shape`, the last value stands for the rest."""
    if not dtype.is_numpy_compatible:
        raise ValueError(f"A constant of dtype {dtype.name} cannot be written to a file.")
    proto.dtype = dtype.as_datatype_enum
    write_shape(proto.tensor_shape, array.shape if shape is None else shape)
    is_whole = shape is None or math.prod(shape) == array.size
    if array.size > 1 and not any(array.strides):
        array = array.flat[:1]
    if dtype is dtypes.string:
        proto.string_val.extend(array.flat)
    elif array.size > 1 and is_whole:
        if array.nbytes >= 2**31:
            raise ValueError("Cannot create a tensor proto whose content is larger than 2GB.")
        proto.tensor_content = array.tobytes()
    elif dtype in _LISTED:
        field, kind = _LISTED[dtype]
        getattr(proto, field).extend(array.flatten().view(kind).tolist())
    elif dtype.is_floating:
        proto.float8_val = array.tobytes()
    else:
        proto.int_val.extend(array.ravel().astype(np.int32).tolist())
    return proto


def _listed_values(proto: Any, dtype: DType) -> np.ndarray:
    if dtype is dtypes.string:
        return np.array(list(proto.string_val), object)
    if dtype in _LISTED:
        field, kind = _LISTED[dtype]
        values = getattr(proto, field)[:]
        listed = np.array(values).astype(kind) if kind is np.uint16 else np.array(values, kind)
        return listed.view(dtype.numpy)
    if dtype.is_floating:
        return np.frombuffer(proto.float8_val, dtype.numpy)
    return np.array(proto.int_val[:], np.int32).astype(dtype.numpy)


def _packed_strings(content: bytes, count: int) -> np.ndarray:
    """Strings stored as all their lengths, in base 128, and then all their bytes."""
    lengths: list[int] = []
    position = length = shift = 0
    while len(lengths) < count and position < len(content):
        byte, position = content[position], position + 1
        length, shift = length | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            lengths.append(length)
            length = shift = 0
    if len(lengths) != count or position + sum(lengths) != len(content):
        raise ValueError(f"the tensor's {len(content)} bytes do not hold {count} strings.")
    ends = np.cumsum([position, *lengths]).tolist()
    return np.array([content[ends[i] : ends[i + 1]] for i in range(count)], object)


def read_tensor(proto: Any) -> np.ndarray:
    """The value of a TensorProto, which the caller must not write to."""
    dtype = dtypes.as_dtype(proto.dtype)
    if not dtype.is_numpy_compatible:
        raise NotImplementedError(f"constants of dtype {dtype.name} are not supported.")
    shape = [dim.size for dim in proto.tensor_shape.dim]
    if min(shape, default=0) < 0 or proto.tensor_shape.unknown_rank:
        raise ValueError(f"a tensor's shape must be known, got {TensorShape(proto.tensor_shape)}.")
    count, content = math.prod(shape), proto.tensor_content
    if count * dtype.numpy.itemsize > MAX_TENSOR_BYTES:
        raise errors.ResourceExhaustedError.of(
            f"A {dtype.name} tensor declares the shape {tuple(shape)}, which takes "
            f"{count * dtype.numpy.itemsize} bytes. The limit is {MAX_TENSOR_BYTES >> 30} GiB."
        )
    if content and dtype is dtypes.string:
        return _packed_strings(content, count).reshape(shape)
    if content:
        if len(content) != count * dtype.size:
            raise ValueError(
                f"a {dtype.name} tensor of shape {tuple(shape)} needs {count * dtype.size} bytes, "
                f"but has {len(content)}."
            )
        return np.frombuffer(content, dtype.numpy).reshape(shape)
    values = _listed_values(proto, dtype)[:count]
    if len(values) == count:
        return values.reshape(shape)
    if not len(values):
        values = np.full(1, b"" if dtype is dtypes.string else 0, dtype.numpy)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), shape)
    if count * values.itemsize > _MAX_PADDED_BYTES:
        raise errors.ResourceExhaustedError.of(
            f"A {dtype.name} tensor lists {len(values)} values for the shape {tuple(shape)}. The "
            f"limit for repeating the last is {_MAX_PADDED_BYTES >> 20} MiB."
        )
    return np.pad(values, (0, count - len(values)), "edge").reshape(shape)


def make_ndarray(tensor: Any) -> np.ndarray:
    """The value of a TensorProto as a new NumPy array."""
    return np.array(read_tensor(tensor), order="C")


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A TensorProto of `values`. If `shape` holds more elements, the last value is repeated.

    With `verify_shape` the shapes must be equal. With `allow_broadcast` only one value may repeat.
    """
    if verify_shape and allow_broadcast:
        raise ValueError("allow_broadcast and verify_shape are not both allowed.")
    if isinstance(values, protos.TensorProto):
        return values
    if isinstance(values, Tensor):
        dtype, values = dtype or values.dtype, static_value(values)
        if values is None:
            raise TypeError("Expected any non-tensor type, but got a symbolic tensor instead.")
    array, dtype = to_array(values, None if dtype is None else dtypes.as_dtype(dtype))
    sizes = array.shape if shape is None else tuple(int(size) for size in shape)
    count = math.prod(sizes)
    if (verify_shape and sizes != array.shape) or (
        allow_broadcast and array.size not in (1, count)
    ):
        raise TypeError(f"Expected a tensor of shape {sizes}, but got shape {array.shape}.")
    if array.size > count and not allow_broadcast:
        raise ValueError(f"Too many elements provided: {array.size} for the shape {sizes}.")
    return write_tensor(protos.TensorProto(), array, dtype, sizes)
