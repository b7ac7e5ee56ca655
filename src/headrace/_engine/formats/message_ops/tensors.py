"""Tensors as strings."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import define_op
from headrace._engine.formats import protos
from headrace._engine.formats.tensor_protos import read_tensor, write_shape
from headrace._engine.ops._rules import scalar_shape
from headrace._engine.ops._strings import one_string, scalar, shown


def parsed(cls: Any, data: bytes) -> Any:
    """A message from an op's input."""
    from google.protobuf.message import DecodeError

    try:
        return cls.FromString(data)
    except DecodeError:
        raise ValueError(f"could not parse {shown(data)} as a {cls.__name__}.") from None


def tensor_message(x: np.ndarray, dtype: DType) -> Any:
    """A TensorProto that has every element, so that equal tensors give equal bytes."""
    if not dtype.is_numpy_compatible:
        raise NotImplementedError(f"a tensor of dtype {dtype.name} cannot be serialized.")
    message = protos.TensorProto(dtype=dtype.as_datatype_enum)
    write_shape(message.tensor_shape, x.shape)
    if dtype is dtypes.string:
        message.string_val.extend(x.flat)
    else:
        message.tensor_content = x.tobytes()
    return message


def _serialized(x: np.ndarray, dtype: DType) -> bytes:
    return tensor_message(x, dtype).SerializeToString()


def _deserialized(data: bytes, dtype: DType) -> np.ndarray:
    message = parsed(protos.TensorProto, data)
    if message.dtype != dtype.as_datatype_enum:
        found = dtypes.as_dtype(message.dtype).name if message.dtype else "no dtype"
        raise ValueError(f"the serialized tensor has {found}, but {dtype.name} was asked for.")
    return read_tensor(message)


serialize = define_op("SerializeTensor", "tensor: T -> serialized: string").no_gradient()
serialize.shape(scalar_shape)
serialize.kernel(lambda x, *, T: one_string(_serialized(x, T)))

parse = define_op("ParseTensor", "serialized: string -> output: out_type").no_gradient()
parse.kernel(lambda data, *, out_type: _deserialized(scalar(data, "serialized"), out_type))
