"""Ops that change the dtype of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.ops._rules import Gradients, batch_elementwise, same_shape

_FRACTION_BITS = {dtypes.float64: 52, dtypes.float32: 23, dtypes.float16: 10, dtypes.bfloat16: 7}

cast = define_op("Cast", "x: SrcT -> y: DstT", Truncate=False)
cast.moved_inputs = 1
cast.shape(same_shape)
batch_elementwise(cast)


@cast.kernel
def _cast_kernel(x: np.ndarray, *, SrcT: DType, DstT: DType, Truncate: bool) -> np.ndarray:
    if SrcT is DstT:
        return x
    if x.dtype.kind == "O" or DstT.numpy.kind == "O":
        if {SrcT, DstT} == dtypes.INDICES:
            return x  # A partly known vector of sizes.
        hint = " Use tf.strings.to_number or tf.as_string." * (dtypes.string in (SrcT, DstT))
        raise NotImplementedError(f"Cast {SrcT.name} to {DstT.name} is not supported.{hint}")
    if SrcT.is_complex and not DstT.is_complex:
        x, SrcT = x.real, SrcT.real_dtype
    if Truncate and SrcT in _FRACTION_BITS and DstT in _FRACTION_BITS:
        dropped = max(_FRACTION_BITS[SrcT] - _FRACTION_BITS[DstT], 0)
        bits = x.view(f"u{x.itemsize}") >> dropped << dropped
        x = np.where(np.isnan(x), x, np.asarray(bits).view(x.dtype))
    return x.astype(DstT.numpy)


@cast.raw_gradient(slices=True)
def _cast_gradient(call: OpCall, upstream: Any) -> Gradients:
    dtype = call.inputs[0].dtype
    if {dtype, call.outputs[0].dtype} & {dtypes.float8_e4m3fn, dtypes.float8_e5m2}:
        return (None,)  # As in TensorFlow: so few bits would leave little of a gradient.
    if isinstance(upstream, IndexedSlices):
        values = cast(upstream.values, DstT=dtype)
        return (IndexedSlices(values, upstream.indices, upstream.dense_shape),)
    return (cast(upstream, DstT=dtype),)


bitcast = define_op(
    "Bitcast",
    "input: T -> output: type",
    T=dtypes.NUMBERS | dtypes.QUANTIZED,
    type=dtypes.NUMBERS | dtypes.QUANTIZED,
).no_gradient()
bitcast.batching(lambda x, *, type: bitcast(x.value, type=type))


def _bitcast_sizes(shape: TensorShape, old: DType, new: DType) -> TensorShape:
    if old.size >= new.size:
        return shape + TensorShape([old.size // new.size] * (old.size > new.size))
    ratio = new.size // old.size
    if shape.with_rank_at_least(1)[-1] not in (None, ratio):
        raise ValueError(
            f"cannot view {old.name} of shape {shape} as {new.name}: the last size must be {ratio}."
        )
    return shape[:-1]


bitcast.shape(lambda x, *, T, type: _bitcast_sizes(x.shape, T, type))


@bitcast.kernel
def _bitcast_kernel(x: np.ndarray, *, T: DType, type: DType) -> np.ndarray:
    shape = _bitcast_sizes(TensorShape.of(x.shape), T, type)
    return np.ascontiguousarray(x).reshape(-1).view(type.numpy).reshape(shape.as_list())
