"""Adding one value per channel."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.dtypes import NUMBERS
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import FORMAT_2D, sizes_of
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import Batched, Gradients, int_vector, zeros_like
from headrace._engine.ops._windows import from_channels_last, to_channels_last

_SIGNATURE = "value: T, bias: T -> output: T"
bias_add = define_op("BiasAdd", _SIGNATURE, T=NUMBERS, data_format=FORMAT_2D)
bias_add_v1 = define_op("BiasAddV1", _SIGNATURE, T=NUMBERS)
bias_add_grad = define_op(
    "BiasAddGrad", "out_backprop: T -> output: T", T=NUMBERS, data_format=FORMAT_2D
)


def _channel_axis(data_format: str) -> int:
    return 1 if data_format == "NCHW" else -1


@bias_add.shape
@bias_add_v1.shape
def _bias_add_shape(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> TensorShape:
    (count,) = sizes_of(bias.shape, 1, "the bias")
    if x.shape.rank is None:
        return x.shape
    sizes, axis = x.shape.with_rank_at_least(2).as_list(), _channel_axis(data_format)
    if sizes[axis] is None:
        sizes[axis] = count
    elif count not in (None, sizes[axis]):
        raise ValueError(
            f"the bias has {count} values, but the input {x.shape} has {sizes[axis]} channels."
        )
    return TensorShape(sizes)


@bias_add.kernel
@bias_add_v1.kernel
def _bias_add_kernel(x: np.ndarray, bias: np.ndarray, *, data_format: str = "NHWC") -> np.ndarray:
    if x.ndim < 2 or bias.shape != (x.shape[_channel_axis(data_format)],):
        raise ValueError("the bias must have one value per channel.")
    return from_channels_last(to_channels_last(x, data_format) + bias, data_format)


@bias_add.gradient
@bias_add_v1.gradient
def _bias_add_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    if not call.needed[1]:
        return upstream, None
    return upstream, bias_add_grad(upstream, data_format=call.attrs.get("data_format"))


@bias_add.batching
@bias_add_v1.batching
def _bias_add_batching(x: Batched, bias: Batched, *, data_format: str = "NHWC") -> Tensor:
    if data_format == "NHWC" and not bias.is_stacked:
        return bias_add(x.value, bias.value)
    sizes = [1] * x.row_rank
    sizes[_channel_axis(data_format)] = -1
    return x.stacked + raw.Reshape(bias.stacked, bias.with_batch_size(int_vector(sizes)))


@bias_add_grad.shape
def _bias_add_grad_shape(upstream: Tensor, *, data_format: str) -> Any:
    sizes = upstream.shape.with_rank_at_least(2).sizes
    return [None if sizes is None else sizes[_channel_axis(data_format)]]


@bias_add_grad.kernel
def _bias_add_grad_kernel(upstream: np.ndarray, *, data_format: str) -> np.ndarray:
    if upstream.ndim < 2:
        raise ValueError("the input must have at least two axes.")
    rows = widened(to_channels_last(upstream, data_format))
    # NumPy adds leading axes one by one, which needs a wide sum.
    wide = np.promote_types(rows.dtype, np.float64) if rows.dtype.kind in "fc" else None
    return rows.sum(tuple(range(rows.ndim - 1)), wide)


@bias_add_grad.gradient
def _bias_add_grad_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return (bias_add(zeros_like(call.inputs[0]), upstream, data_format=call.attrs["data_format"]),)


@bias_add_grad.batching
def _bias_add_grad_batching(upstream: Batched, *, data_format: str) -> Tensor:
    axes = list(range(1, upstream.row_rank + 1))
    del axes[_channel_axis(data_format)]
    return raw.Sum(upstream.value, axes)
