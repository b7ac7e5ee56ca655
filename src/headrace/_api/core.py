"""Tensors, dtypes, variables, graphs and scopes."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import nest as _nest
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.convert import (
    constant_of,
    convert_to_tensor,
    find_dtype,
    register_tensor_conversion_function,
    to_array,
    type_spec_from_value,
)
from headrace._engine.core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.indexed_slices import IndexedSlices, IndexedSlicesSpec
from headrace._engine.core.lookup import raw
from headrace._engine.core.operators import TensorValued
from headrace._engine.core.origin import as_op_error
from headrace._engine.core.resource_variable import Variable
from headrace._engine.core.scopes import (
    control_dependencies,
    get_current_name_scope,
    init_scope,
    name_scope,
    on_current_device,
)
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import executing_eagerly, inside_function, state
from headrace._engine.core.static import partial_value, static_value
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor, Tensor, TensorSpec
from headrace._engine.core.variable import (
    VariableAggregation,
    VariableSynchronization,
    variable_creator_scope,
)

__all__ = [
    "DType", "Graph", "IndexedSlices", "IndexedSlicesSpec", "Operation", "Tensor", "TensorShape",
    "TensorSpec", "TypeSpec", "Variable", "VariableAggregation", "VariableSynchronization",
    "as_dtype", "bfloat16", "bool", "complex64", "complex128", "constant", "control_dependencies",
    "convert_to_tensor", "double", "ensure_shape", "executing_eagerly", "float16",
    "float32", "float64", "get_current_name_scope", "get_static_value", "group", "half",
    "identity", "identity_n", "init_scope", "inside_function", "int8", "int16", "int32", "int64",
    "is_symbolic_tensor", "is_tensor", "name_scope", "newaxis", "no_op", "qint8", "qint16",
    "qint32", "quint8", "quint16", "register_tensor_conversion_function", "resource",
    "stop_gradient", "string", "type_spec_from_value", "uint8", "uint16", "uint32", "uint64",
    "variable_creator_scope", "variant",
]  # fmt: skip

newaxis = None


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """A tensor with a fixed value. With `shape`, a scalar is repeated and an array reshaped."""
    dtype = None if dtype is None else as_dtype(dtype)
    if find_dtype(value) is not None:
        tensor = convert_to_tensor(value, dtype_hint=dtype)
        if dtype not in (None, tensor.dtype):
            raise TypeError(f"Expected a tensor of dtype {dtype.name}, got {tensor.dtype.name}.")
        known = static_value(tensor)
        if known is None:
            raise TypeError(f"tf.constant needs a value, but {tensor!r} is symbolic.")
        if shape is None and state.graph is None:
            return tensor
        array, dtype = known, tensor.dtype
    else:
        array, dtype = to_array(value, dtype)
    if shape is not None:
        sizes = TensorShape(shape)
        if array.size not in (1, sizes.num_elements()):
            raise TypeError(f"Cannot give a value of shape {array.shape} the shape {sizes}.")
        if array.size == 1:
            try:
                array = np.full(sizes.as_list(), array.reshape(()), array.dtype)
            except MemoryError as error:
                raise as_op_error(error) from None
        array = array.reshape(sizes.as_list())
    return on_current_device(constant_of(array, dtype, name))


def is_tensor(x: Any) -> Any:
    """Whether `x` is a variable, or a dense, sparse or ragged tensor, or indexed slices."""
    return isinstance(x, TensorValued) or getattr(type(x), "_counts_as_tensor", False)


def is_symbolic_tensor(tensor: Any) -> Any:
    """Whether `tensor` belongs to a graph."""
    return isinstance(tensor, SymbolicTensor)


def get_static_value(tensor: Any, partial: Any = False) -> Any:
    """The value of a tensor if it is known without running a graph, else None."""
    if not is_tensor(tensor):
        return tensor
    if isinstance(tensor, EagerTensor):
        return tensor.numpy()
    value = partial_value(tensor) if partial else static_value(tensor)
    return None if value is None else value.copy()[()]


def _on_components(op_type: str, value: Any, name: str | None) -> Any:
    op = getattr(raw, op_type)
    if _nest.is_nested(value, expand_composites=True) and not _nest.is_nested(value):
        return _nest.map_structure(op, value, expand_composites=True)
    return op(value, name=name)


def identity(input: Any, name: str | None = None) -> Any:
    """A tensor with the same value."""
    return _on_components("Identity", input, name)


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    """Tensors with the same values."""
    return raw.IdentityN(input, name=name)


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """A tensor with the same value, through which no gradient flows."""
    return _on_components("StopGradient", input, name)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """Declare the shape of `x`, and check it when `x` is computed."""
    return raw.EnsureShape(x, shape=TensorShape(shape), name=name)


def no_op(name: str | None = None) -> Operation | None:
    """A node that does nothing."""
    return raw.NoOp(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation | None:
    """A node that completes when all `inputs` have."""
    items = [item for item in _nest.flatten(inputs, expand_composites=True) if item is not None]
    with control_dependencies(items):
        return raw.NoOp(name=name or "group_deps")
