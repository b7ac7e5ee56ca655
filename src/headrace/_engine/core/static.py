"""What is known about tensors while a graph is being built: shapes, and small values.

A tensor's `known` is its value, or for an integer tensor possibly an object array with None
for each unknown element. Ops that only move elements run their ordinary kernel on such arrays,
which is how `tf.stack([tf.shape(x)[0], 4])` gives a Reshape its static shape.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.errors import OpError
from headrace._engine.core.origin import describe
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape, as_shape, unknown_shape
from headrace._engine.core.tensor import Contents, EagerTensor, SymbolicTensor

if TYPE_CHECKING:
    from headrace._engine.core.graph import Operation

_MAX_FOLDED_SIZE = 64


def partial_value(tensor: Any) -> np.ndarray | None:
    """The known elements of a tensor, with None in place of the others, or None."""
    if isinstance(tensor, SymbolicTensor):
        return tensor.known
    return tensor._value if isinstance(tensor, EagerTensor) else None


def static_value(tensor: Any) -> np.ndarray | None:
    """The value of a tensor if all of it is known now. Do not write to it."""
    value = partial_value(tensor)
    if value is None or (value.dtype.kind == "O" and tensor.dtype is not dtypes.string):
        return None
    return value


def static_int(tensor: Any) -> int | None:
    """The value of a one-element integer tensor, if it is known now."""
    value = static_value(tensor)
    if value is not None and value.size != 1:
        raise ValueError(f"expected a scalar, got shape {value.shape}.")
    return None if value is None else int(value.item())


def static_ints(tensor: Any) -> list[Any] | None:
    """The elements of an integer vector, with None for unknown ones. None if its length is."""
    value = partial_value(tensor)
    if value is not None:
        return value.ravel().tolist()
    length = tensor.shape.num_elements()
    return None if length is None else [None] * length


def value_as_shape(tensor: Any) -> TensorShape:
    """The shape that an integer vector describes. Negative sizes count as unknown."""
    value = static_value(tensor)
    if value is not None and value.ndim == 0 and value == -1:
        return UNKNOWN
    sizes = static_ints(tensor)
    if sizes is None:
        return unknown_shape()
    return TensorShape([None if size is None or size < 0 else size for size in sizes])


def infer(node: Operation) -> None:
    """Set the shapes, contents and known values of a new node's outputs."""
    op, attrs = node.definition, node.attrs
    inputs = op.signature.group_inputs(node.inputs, attrs)
    if op.shape_rule is not None:
        try:
            shapes = op.signature.flatten_outputs(op.shape_rule.bind(attrs)(*inputs))
        except ValueError as error:
            raise ValueError(f"{describe(op.name, node.origin)}: {error}") from None
        for output, shape in zip(node.outputs, shapes, strict=True):
            if isinstance(shape, Contents):
                output.contents, shape = shape, SCALAR
            output.shape = as_shape(shape)
    if op.known_value_rule is not None:
        values = op.signature.flatten_outputs(op.known_value_rule.bind(attrs)(*inputs))
    else:
        values = _fold(node)
    for output, value in zip(node.outputs, values, strict=False):
        output.known = _settled(value, output.dtype)


def _settled(value: Any, dtype: dtypes.DType) -> np.ndarray | None:
    if value is None:
        return None
    array = np.asarray(value)
    if array.dtype.kind == "O" and dtype is not dtypes.string:
        unknown = [item is None for item in array.flat]
        if any(unknown):
            return None if all(unknown) or not dtype.is_integer else array
    return array.astype(dtype.numpy, copy=False)


def _is_small(tensor: SymbolicTensor) -> bool:
    size = tensor.shape.num_elements()
    return size is not None and size <= _MAX_FOLDED_SIZE and tensor.dtype.is_numpy_compatible


def _fold(node: Operation) -> list[Any]:
    op = node.definition
    if not node.inputs or op.kernel_rule is None or op.effect or node.functions():
        return []
    if not op.moved_inputs and node.inputs[0].known is None:
        return []
    if not all(map(_is_small, node.outputs)):
        return []
    values = [static_value(tensor) for tensor in node.inputs]
    if any(value is None for value in values):
        moved = sum(len(arg.dtypes(node.attrs)) for arg in op.signature.inputs[: op.moved_inputs])
        data = node.inputs[:moved]
        movable = all(t.dtype.is_integer and _is_small(t) for t in data)
        if not movable or any(value is None for value in values[moved:]):
            return []
        values[:moved] = [
            np.full(t.shape.as_list(), None) if t.known is None else t.known.astype(object)
            for t in data
        ]
    try:
        with np.errstate(all="ignore"):
            kernel = op.kernel_rule.bind(node.attrs)
            return op.signature.flatten_outputs(
                kernel(*op.signature.group_inputs(values, node.attrs))
            )
    except (ValueError, TypeError, IndexError, ArithmeticError, NotImplementedError, OpError):
        return []  # The failure belongs to the run, if the node is ever needed.
