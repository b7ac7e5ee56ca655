"""Constants, placeholders, and ops that pass their input on."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import partial_value
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._rules import Batched, Gradients, batch_elementwise

const = define_op("Const", "-> output: dtype", value=Attr("tensor")).no_gradient()


@const.shape
def _const_shape(*, value: np.ndarray) -> TensorShape:
    return TensorShape.of(value.shape)


@const.kernel
@const.known_value
def _const_kernel(*, value: np.ndarray) -> np.ndarray:
    return value


def _define_placeholder(op_type: str, shape: Attr) -> None:
    op = define_op(op_type, "-> output: dtype", shape=shape).no_gradient()
    op.shape(lambda *, shape: shape)

    @op.kernel
    def kernel(*, dtype: DType, shape: TensorShape, origin: Origin | None) -> None:
        name = origin.name if origin else op_type
        raise ValueError(
            f"You must feed a value for placeholder tensor {name!r} with dtype {dtype.name} "
            f"and shape {shape}."
        )


_define_placeholder("Placeholder", Attr("shape", UNKNOWN))
_define_placeholder("PlaceholderV2", Attr("shape"))

no_op = define_op("NoOp", "->")
no_op.kernel(lambda: None)


def _passed_shape(x: Tensor) -> TensorShape | Contents:
    return x.contents if x.contents is not None and x.shape.rank == 0 else x.shape


def _define_passthrough(
    op_type: str, signature: str = "input: T -> output: T", **attrs: Any
) -> OpDef:
    op = define_op(op_type, signature, **attrs)
    op.shape(_passed_shape)
    op.kernel(lambda x: x)
    op.known_value(partial_value)
    op.raw_gradient(slices=True)(lambda call, upstream: (upstream,))
    batch_elementwise(op)
    return op


identity = _define_passthrough("Identity")
snapshot = _define_passthrough("Snapshot")
stop_gradient = _define_passthrough("StopGradient").no_gradient()
prevent_gradient = _define_passthrough("PreventGradient", message="")


@prevent_gradient.gradient
def _prevent_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    raise LookupError(f"Gradient explicitly disabled. Reason: {call.attrs['message']}")


with_default = _define_passthrough(
    "PlaceholderWithDefault", "input: dtype -> output: dtype", shape=Attr("shape")
)
with_default.known_value(lambda x: None)  # A feed may replace it.
with_default.batching(lambda x: x.value)


@with_default.shape
def _with_default_shape(x: Tensor, *, shape: TensorShape) -> TensorShape:
    shape.assert_is_compatible_with(x.shape)
    return shape


ensure_shape = _define_passthrough("EnsureShape", shape=Attr("shape"))
ensure_shape.shape(lambda x, *, shape: x.shape.merge_with(shape))


@ensure_shape.kernel
def _ensure_shape_kernel(x: np.ndarray, *, shape: TensorShape) -> np.ndarray:
    shape.assert_is_compatible_with(x.shape)
    return x


@ensure_shape.batching
def _ensure_shape_batching(x: Batched, *, shape: TensorShape) -> Tensor:
    return ensure_shape(x.value, shape=TensorShape([None]) + shape)


identity_n = define_op("IdentityN", "input: *T -> output: *T")
identity_n.shape(lambda inputs: [_passed_shape(x) for x in inputs])
identity_n.kernel(lambda inputs: inputs)
identity_n.raw_gradient(none=True, slices=True)(lambda call, *upstream: upstream)
identity_n.batching(lambda inputs: identity_n([each.stacked for each in inputs]))
