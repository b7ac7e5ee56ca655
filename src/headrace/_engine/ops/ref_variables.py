"""TensorFlow 1's reference variables. `transforms.legacy` turns them into resource variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import INDICES
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import same_shape, scalar_shape


def _define_variable(op_type: str, **attrs: Any) -> None:
    op = define_op(op_type, "-> ref: Ref(dtype)", Effect.READS, shape=Attr("shape"), **attrs)
    op.no_gradient().shape(lambda *, shape: shape)


_define_variable("Variable", container="", shared_name="")
_define_variable("VariableV2", container="", shared_name="")
_define_variable("TemporaryVariable", var_name="")
define_op("DestroyTemporaryVariable", "ref: Ref(T) -> value: T", var_name=str).shape(same_shape)
ref_identity = define_op("RefIdentity", "input: Ref(T) -> output: Ref(T)")
ref_identity.shape(same_shape)
ref_identity.raw_gradient(slices=True)(lambda call, upstream: (upstream,))
define_op(
    "IsVariableInitialized", "ref: Ref(dtype) -> is_initialized: bool", Effect.READS
).no_gradient().shape(scalar_shape)


def _define_update(op_type: str, inputs: str, shape: Any = same_shape, **attrs: Any) -> None:
    signature = f"ref: Ref(T), {inputs} -> output_ref: Ref(T)"
    define_op(op_type, signature, Effect.WRITES, **attrs).no_gradient().shape(shape)


def _assigned_shape(ref: Tensor, value: Tensor, *, validate_shape: bool) -> TensorShape:
    return ref.shape.merge_with(value.shape) if validate_shape else value.shape


_define_update("Assign", "value: T", _assigned_shape, validate_shape=True, use_locking=True)
_define_update("AssignAdd", "value: T", use_locking=False)
_define_update("AssignSub", "value: T", use_locking=False)
for _kind in ("Update", "Add", "Sub", "Min", "Max", "Mul", "Div"):
    _attrs: dict[str, Any] = {"Tindices": INDICES, "use_locking": _kind == "Update"}
    _inputs = "indices: Tindices, updates: T"
    _define_update(f"Scatter{_kind}", _inputs, **_attrs)
    if _kind not in ("Mul", "Div"):
        _define_update(f"ScatterNd{_kind}", _inputs, bad_indices_policy="", **_attrs)
_masks: dict[str, Any] = {
    f"{name}_mask": 0 for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
}
_define_update("StridedSliceAssign", "begin: Index, end: Index, strides: Index, value: T", **_masks)

for _op_type, _input in (("CountUpTo", "ref: Ref(T)"), ("ResourceCountUpTo", "resource: resource")):
    count_up_to = define_op(_op_type, f"{_input} -> output: T", Effect.WRITES, limit=int, T=INDICES)
    count_up_to.no_gradient().shape(scalar_shape)


@count_up_to.kernel
def _count_up_to_kernel(resource: np.ndarray, *, limit: int) -> np.ndarray:
    before = []

    def change(old: np.ndarray) -> np.ndarray:
        if old.ndim:
            raise ValueError(f"the variable must be a scalar, got shape {old.shape}.")
        if old >= limit:
            raise errors.OutOfRangeError.of(f"Reached limit of {limit}.")
        before.append(old)
        return old + 1

    resource.item().update(change)
    return before[0]
