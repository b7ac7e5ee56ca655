"""Sparse tensors as three strings or variants each, which can be stacked and split like rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, hooks
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import define_op

_PACKED_TYPE = Attr("type", dtypes.string, frozenset({dtypes.string, dtypes.variant}))
_PARTS = "sparse_indices: int64, sparse_values: {}, sparse_shape: int64"


def _packed(parts: Sequence[np.ndarray], dtype: DType, out_type: DType) -> np.ndarray:
    packed = np.empty(3, object)
    for index, part in enumerate(parts):
        if out_type is dtypes.string:
            packed[index] = hooks.make_tensor_proto(
                part, dtype if index == 1 else None
            ).SerializeToString()
        else:
            packed[index] = _Part(part)
    return packed


class _Part:
    """An array inside a variant, where NumPy must not take it for further axes."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array


def _check_parts(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> None:
    if values.ndim != 1 or shape.ndim != 1 or indices.shape != (len(values), len(shape)):
        shapes = indices.shape, values.shape, shape.shape
        raise ValueError(f"the indices, values and shape of a sparse tensor do not fit: {shapes}.")


serialize = define_op(
    "SerializeSparse", _PARTS.format("T") + " -> serialized_sparse: out_type", out_type=_PACKED_TYPE
).no_gradient()
serialize.shape(lambda *parts: [3])


@serialize.kernel
def _serialize_kernel(*parts: np.ndarray, T: DType, out_type: DType) -> np.ndarray:
    _check_parts(*parts)
    return _packed(parts, T, out_type)


serialize_many = define_op(
    "SerializeManySparse",
    _PARTS.format("T") + " -> serialized_sparse: out_type",
    out_type=_PACKED_TYPE,
).no_gradient()
serialize_many.shape(lambda *parts: [None, 3])


@serialize_many.kernel
def _serialize_many_kernel(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, T: DType, out_type: DType
) -> np.ndarray:
    _check_parts(indices, values, shape)
    if len(shape) < 2 or (indices < 0).any() or (indices >= shape).any():
        raise ValueError(f"the rank must be at least 2, and all indices within the shape {shape}.")
    order = np.argsort(indices[:, 0], kind="stable")
    starts = np.searchsorted(indices[order, 0], np.arange(shape[0] + 1))
    rows = np.empty((shape[0], 3), object)
    for row in range(shape[0]):
        own = order[starts[row] : starts[row + 1]]
        rows[row] = _packed((indices[own, 1:], values[own], shape[1:]), T, out_type)
    return rows


def _unpacked(part: Any) -> np.ndarray:
    if not isinstance(part, (bytes, _Part)):
        raise ValueError(f"a {type(part).__name__} is no part of a sparse tensor.")
    if isinstance(part, _Part):
        return part.array
    from google.protobuf.message import DecodeError

    proto = hooks.new_tensor_proto()
    try:
        proto.ParseFromString(part)
    except DecodeError:
        raise ValueError("a part of a sparse tensor is no serialized tensor.") from None
    return hooks.read_tensor_proto(proto)


def _deserialize_kernel(packed: np.ndarray, *, dtype: DType) -> Any:
    if packed.shape[-1:] != (3,) or not packed.size:
        raise ValueError(f"expected one or more rows of 3 elements, got shape {packed.shape}.")
    columns = []
    for row in packed.reshape(-1, 3).tolist():
        indices, values, shape = map(_unpacked, row)
        _check_parts(indices, values, shape)
        if values.dtype != dtype.numpy:
            raise ValueError(f"a sparse tensor holds {values.dtype}, not {dtype.name}.")
        columns.append((indices, values, shape))
    all_indices, all_values, shapes = zip(*columns, strict=True)
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError("the sparse tensors must all have the same rank.")
    dense_shape = [*packed.shape[:-1], *np.max(shapes, 0)]
    positions = np.indices(packed.shape[:-1], np.int64).reshape(packed.ndim - 1, len(columns)).T
    leading = np.repeat(positions, [*map(len, all_values)], axis=0)
    return (
        np.hstack([leading, np.concatenate(all_indices)]),
        np.concatenate(all_values),
        dense_shape,
    )


for _op in (
    define_op(
        "DeserializeSparse",
        "serialized_sparse: Tserialized -> " + _PARTS.format("dtype"),
        Tserialized=_PACKED_TYPE,
    ),
    define_op("DeserializeManySparse", "serialized_sparse: string -> " + _PARTS.format("dtype")),
):
    _op.no_gradient().kernel(_deserialize_kernel)
    _op.shape(lambda packed: ([None, None], [None], [None]))
