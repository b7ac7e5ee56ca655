"""Creating, reading and assigning whole variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.resources import VariableCell, box, current_store
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._rules import scalar_shape

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # The shared name that means "not shared".

var_handle = define_op(
    "VarHandleOp",
    "-> resource: resource",
    Effect.READS,
    container="",
    shared_name="",
    debug_name="",
    dtype=DType,
    shape=Attr("shape"),
    allowed_devices=Attr("list(string)", ()),
).no_gradient()
var_handle.shape(lambda *, shape, dtype: Contents(shape, dtype))


@var_handle.kernel
def _var_handle_kernel(*, container: str, shared_name: str, origin: Origin | None) -> np.ndarray:
    name = shared_name or (origin.name if origin else _ANONYMOUS)
    if name == _ANONYMOUS:
        return box(VariableCell("Variable"))
    return box(current_store().get((VariableCell, container, name), lambda: VariableCell(name)))


def variable_shape(resource: Tensor) -> TensorShape:
    """The static shape of the variable behind a handle."""
    return UNKNOWN if resource.contents is None else resource.contents.shape


read = define_op("ReadVariableOp", "resource: resource -> value: dtype", Effect.READS)
read.shape(variable_shape)
read.raw_gradient(slices=True)(lambda call, upstream: (upstream,))


@read.kernel
def _read_kernel(resource: np.ndarray, *, dtype: DType) -> np.ndarray:
    value = resource.item().read()
    if value.dtype != dtype.numpy:
        raise ValueError(f"cannot read a variable of dtype {value.dtype} as {dtype.name}.")
    return value


assign = define_op(
    "AssignVariableOp", "resource: resource, value: dtype ->", Effect.WRITES, validate_shape=False
)


@assign.kernel
def _assign_kernel(resource: np.ndarray, value: np.ndarray, *, validate_shape: bool) -> None:
    cell = resource.item()
    if validate_shape and cell.value is not None:
        _check_same_shape(cell.value.shape, value.shape)
    cell.assign(value)


def _check_same_shape(variable: Any, value: Any) -> None:
    if not TensorShape(variable).is_compatible_with(value):
        raise ValueError(
            f"cannot update a variable of shape {variable} by a value of shape {value}."
        )


def _define_update(op_type: str, combine: np.ufunc) -> None:
    op = define_op(op_type, "resource: resource, value: dtype ->", Effect.WRITES)
    op.shape(lambda resource, value: _check_same_shape(variable_shape(resource), value.shape))

    @op.kernel
    def kernel(resource: np.ndarray, value: np.ndarray) -> None:
        def change(old: np.ndarray) -> np.ndarray:
            _check_same_shape(old.shape, value.shape)
            return combine(old, value, dtype=old.dtype, casting="no")

        resource.item().update(change)


_define_update("AssignAddVariableOp", np.add)
_define_update("AssignSubVariableOp", np.subtract)

is_initialized = define_op(
    "VarIsInitializedOp", "resource: resource -> is_initialized: bool", Effect.READS
).no_gradient()
is_initialized.shape(scalar_shape)
is_initialized.kernel(lambda resource: resource.item().value is not None)

shape = define_op(
    "VariableShape", "input: resource -> output: out_type", Effect.READS, out_type=INDEX_TYPE
).no_gradient()
shape.shape(lambda resource: [variable_shape(resource).rank])
shape.kernel(lambda resource: np.array(resource.item().read().shape, dtypes.int64.numpy))
