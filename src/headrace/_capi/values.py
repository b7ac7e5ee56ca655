"""Tensors, arrays and errors as they cross between C and Python."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from headrace._engine.core import dtypes, errors
from headrace._engine.core.dtypes import DType
from headrace._engine.core.graph import Graph
from headrace._engine.core.tensor import SymbolicTensor

CTensor = tuple[int, tuple[int, ...], Any]  # The dtype, the shape, and bytes or a tuple of them.
Port = tuple[Any, int]  # A TF_Output or a TF_Input.
Out = list[Any]

_CODES = (
    (NotImplementedError, errors.UNIMPLEMENTED),
    (MemoryError, errors.RESOURCE_EXHAUSTED),
    (PermissionError, errors.PERMISSION_DENIED),
    ((ValueError, TypeError, IndexError, KeyError, DecodeError), errors.INVALID_ARGUMENT),
    ((LookupError, FileNotFoundError), errors.NOT_FOUND),
)


class COutput(ctypes.Structure):
    """A TF_Output in memory. The operation's address is its `id`."""

    _fields_ = (("oper", ctypes.c_void_p), ("index", ctypes.c_int))

    def port(self) -> Port:
        return ctypes.cast(self.oper, ctypes.py_object).value if self.oper else None, self.index


def output_array(tensors: Sequence[Any]) -> Any:
    """Tensors as a C array of TF_Output."""
    return (COutput * len(tensors))(*[COutput(id(t.op), t.value_index) for t in tensors])


def status_of(error: BaseException) -> tuple[int, bytes]:
    """The code and the message of a TF_Status."""
    code = next((code for cls, code in _CODES if isinstance(error, cls)), errors.INTERNAL)
    code = error.error_code if isinstance(error, errors.OpError) else code
    return code, (str(error) or type(error).__name__).encode(errors="replace")


def _check_plain(dtype: DType) -> None:
    if dtype is dtypes.resource or dtype is dtypes.variant:
        raise NotImplementedError(f"A TF_Tensor cannot hold a {dtype.name}.")


def to_array(tensor: CTensor | None) -> tuple[np.ndarray, DType]:
    """The value and the dtype of a TF_Tensor."""
    if tensor is None:
        raise ValueError("A tensor is NULL.")
    number, shape, content = tensor
    dtype = dtypes.as_dtype(number)
    _check_plain(dtype)
    if content is None:
        raise ValueError(f"The data of a tensor of shape {list(shape)} is NULL.")
    if dtype is dtypes.string:
        return np.array(content, object).reshape(shape), dtype
    return np.ndarray(shape, dtype.numpy, content), dtype


def from_array(array: np.ndarray, dtype: DType) -> CTensor:
    """What becomes a new TF_Tensor."""
    _check_plain(dtype)
    content = tuple(array.flat) if dtype is dtypes.string else array.tobytes()
    return dtype.as_datatype_enum, array.shape, content


def tensor_at(port: Port, graph: Graph | None = None) -> SymbolicTensor:
    """The tensor that a TF_Output names, which must be in `graph` if that is given."""
    node, index = port
    if node is None:
        raise ValueError("The operation of a TF_Output is NULL.")
    if graph is not None and node.graph is not graph:
        raise ValueError(f"Node {node.name!r} belongs to another graph.")
    if not 0 <= index < len(node.outputs):
        raise errors.OutOfRangeError.of(
            f"Node {node.name!r} has {len(node.outputs)} outputs, so it has no output {index}."
        )
    return node.outputs[index]


def tensors_at(ports: Iterable[Port], graph: Graph) -> list[SymbolicTensor]:
    """The tensors of a graph that some TF_Outputs name."""
    return [tensor_at(port, graph) for port in ports]


def port_of(tensor: Any) -> Port:
    """A tensor as a TF_Output."""
    return tensor.op, tensor.value_index
