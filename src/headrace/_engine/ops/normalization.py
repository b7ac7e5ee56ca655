"""Batch normalization and local response normalization."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, float32
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import (
    FORMAT_2D,
    attrs_for,
    batch_by_merging,
    check_shape,
    sizes_of,
)
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import Gradients, zeros_like
from headrace._engine.ops._windows import (
    from_channels_last,
    is_channels_first,
    join_axes,
    split_axes,
    to_channels_last,
)


def _image_and_channels(x: Tensor, vectors: Any, data_format: str) -> tuple[Any, TensorShape]:
    sizes = sizes_of(x.shape, len(data_format), f"the input, laid out as {data_format},")
    batch, spatial, depth = split_axes(sizes, data_format)
    channels = TensorShape([depth])
    for vector in vectors:
        if not channels.is_compatible_with(vector.shape):
            raise ValueError(
                f"the input {x.shape} needs one value per channel, got shape {vector.shape}."
            )
        channels = channels.merge_with(vector.shape)
    return join_axes(batch, spatial, channels[0], data_format), channels


def _checked_image(x: np.ndarray, vectors: Any, data_format: str) -> np.ndarray:
    """The image with its channels last, each of which has one value in each vector."""
    if x.ndim != len(data_format):
        raise ValueError(f"the input must be laid out as {data_format}, got shape {x.shape}.")
    x = to_channels_last(widened(x), data_format)
    for vector in vectors:
        check_shape("a per-channel input", vector.shape, x.shape[-1:])
    return x


def _channel_sums(x: np.ndarray) -> np.ndarray:
    return x.sum(tuple(range(x.ndim - 1)), np.float64).astype(x.dtype)


def _batch_norm(
    x: np.ndarray,
    scale: np.ndarray,
    offset: np.ndarray,
    old_mean: np.ndarray,
    old_variance: np.ndarray,
    attrs: dict[str, Any],
) -> list[Any]:
    training, factor = attrs["is_training"], attrs["exponential_avg_factor"]
    running = () if training and factor == 1 else (old_mean, old_variance)
    x = _checked_image(x, (scale, offset, *running), attrs["data_format"])
    count = math.prod(x.shape[:-1])
    mean = _channel_sums(x) / count if training else old_mean
    centered = x - mean
    variance = _channel_sums(np.square(centered)) / count if training else old_variance
    y = centered * (scale / np.sqrt(variance + attrs["epsilon"])) + offset
    # The variance for later inference is the unbiased one; the gradient needs the plain one.
    new = [mean, variance * (count / max(count - 1, 1)) if training else variance]
    if training and running:
        new = [(1 - factor) * old + factor * now for old, now in zip(running, new, strict=True)]
    return [from_channels_last(y, attrs["data_format"]), *new, mean, variance]


def _batch_norm_grad_kernel(
    upstream: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    *unused: np.ndarray,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> Any:
    check_shape("the gradient", upstream.shape, x.shape)
    x, upstream = (_checked_image(a, (scale, mean, variance), data_format) for a in (x, upstream))
    inverse = 1 / np.sqrt(variance + epsilon)
    normalized = (x - mean) * inverse
    by_scale, by_offset = _channel_sums(upstream * normalized), _channel_sums(upstream)
    if is_training:
        upstream = upstream - (by_offset + normalized * by_scale) / math.prod(x.shape[:-1])
    by_x = from_channels_last(upstream * (scale * inverse), data_format)
    return by_x, by_scale, by_offset, (), ()


def _batch_norm_grad_shape(upstream: Tensor, x: Tensor, *vectors: Tensor, data_format: str) -> Any:
    sizes, channels = _image_and_channels(x, vectors[:3], data_format)
    return upstream.shape.merge_with(sizes), channels, channels, [0], [0]


def _batch_norm_second_gradient(call: OpCall, *upstream: Tensor | None) -> Gradients:
    """In training, the saved mean and variance count as the functions of `x` that they are."""
    rank, training = len(call.attrs["data_format"]), call.attrs["is_training"]
    channel = 1 if is_channels_first(call.attrs["data_format"]) else rank - 1
    axes = [axis for axis in range(rank) if axis != channel]
    given = [
        zeros_like(y) if g is None else g for g, y in zip(upstream[:3], call.outputs, strict=False)
    ]
    own, wide = call.inputs[0].dtype, call.inputs[2].dtype
    first, x, of_x = (raw.Cast(t, DstT=wide) for t in (*call.inputs[:2], given[0]))
    scale, mean, variance, of_scale, of_offset = (
        raw.Reshape(vector, [-1 if axis == channel else 1 for axis in range(rank)])
        for vector in (*call.inputs[2:5], *given[1:])
    )
    if training:
        mean = raw.Mean(x, axes, keep_dims=True)
        variance = raw.Mean(raw.SquaredDifference(x, mean), axes, keep_dims=True)
    inverse = raw.Rsqrt(variance + call.attrs["epsilon"])
    normalized = (x - mean) * inverse

    def average(values: Tensor) -> Tensor:
        return raw.Mean(values, axes, keep_dims=True)

    def project(values: Tensor) -> Tensor:
        return values - average(values) - normalized * average(values * normalized)

    free_first, free_of_x = (project(first), project(of_x)) if training else (first, of_x)
    by_first = scale * inverse * free_of_x + of_scale * normalized + of_offset
    by_x = of_scale * inverse * free_first
    if training:
        by_x -= (scale * inverse * inverse) * (
            normalized * average(of_x * free_first)
            + free_of_x * average(first * normalized)
            + free_first * average(of_x * normalized)
        )
    by_scale = raw.Sum(of_x * free_first * inverse, axes)
    unused = [None] * len(call.inputs[3:])
    return raw.Cast(by_first, DstT=own), raw.Cast(by_x, DstT=own), by_scale, *unused


def _define_batch_norm(version: str, kind: str, spaces: int, formats: Attr) -> None:
    """`kind` is the type attribute of the per-channel values. `spaces` counts reserve outputs."""

    def reserves(first: int, count: int) -> str:
        return ", ".join(f"reserve_space_{first + i}: {kind}" for i in range(count))

    attrs: dict[str, Any] = {"epsilon": 0.0001, "data_format": formats, "is_training": True}
    attrs |= {"T": FLOATS, kind: frozenset({float32})}
    op = define_op(
        f"FusedBatchNorm{version}",
        f"x: T, scale: {kind}, offset: {kind}, mean: {kind}, variance: {kind} -> y: T, "
        f"batch_mean: {kind}, batch_variance: {kind}, {reserves(1, spaces)}",
        exponential_avg_factor=1.0,
        **attrs,
    )
    grad = define_op(
        f"FusedBatchNormGrad{version}",
        f"y_backprop: T, x: T, scale: {'float32' if version else 'T'}, {reserves(1, spaces)} -> "
        f"x_backprop: T, scale_backprop: {kind}, offset_backprop: {kind}, "
        f"{reserves(spaces + 1, 2)}",
        **attrs,
    )
    op.kernel(lambda x, a, b, m, v, **given: _batch_norm(x, a, b, m, v, given) + [0] * (spaces - 2))
    grad.shape(_batch_norm_grad_shape)
    grad.kernel(_batch_norm_grad_kernel)
    grad.raw_gradient(none=True)(_batch_norm_second_gradient)

    @op.shape
    def shape(x: Tensor, *vectors: Tensor, data_format: str, is_training: bool) -> Any:
        sizes, channels = _image_and_channels(x, vectors[: 2 if is_training else 4], data_format)
        return [sizes, *[channels] * 4, *[TensorShape(None)] * (spaces - 2)]

    @op.raw_gradient(none=True)
    def gradient(call: OpCall, upstream: Tensor | None, *of_statistics: Any) -> Gradients:
        if upstream is None:
            return [None] * 5
        moments = call.outputs[3:5] if call.attrs["is_training"] else call.inputs[3:]
        inputs = (upstream, *call.inputs[:2], *moments, *call.outputs[5:])
        return *grad(*inputs, **attrs_for(grad, call))[:3], None, None


_define_batch_norm("", "T", 2, FORMAT_2D)
_define_batch_norm("V2", "U", 2, FORMAT_2D)
_define_batch_norm("V3", "U", 3, Attr("string", "NHWC", ("NHWC", "NCHW", "NDHWC", "NCDHW")))

global_norm = define_op(
    "BatchNormWithGlobalNormalization",
    "t: T, m: T, v: T, beta: T, gamma: T -> result: T",
    T=FLOATS,
    variance_epsilon=float,
    scale_after_normalization=bool,
)
global_norm.shape(lambda x, *vectors: _image_and_channels(x, vectors, "NHWC")[0])


@global_norm.kernel
def _global_norm_kernel(
    x: np.ndarray, *vectors: np.ndarray, variance_epsilon: float, scale_after_normalization: bool
) -> np.ndarray:
    mean, variance, offset, scale = map(widened, vectors)
    factor = (scale if scale_after_normalization else 1) / np.sqrt(variance + variance_epsilon)
    return (_checked_image(x, vectors, "NHWC") - mean) * factor + offset


@global_norm.gradient
def _global_norm_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, mean, variance, _, scale = call.inputs
    scales = call.attrs["scale_after_normalization"]
    inverse = raw.Rsqrt(variance + call.attrs["variance_epsilon"])
    factor = inverse * scale if scales else inverse
    total, moment = raw.Sum(upstream, [0, 1, 2]), raw.Sum(upstream * (x - mean), [0, 1, 2])
    by_variance = moment * factor * inverse * inverse * -0.5
    return (
        upstream * factor,
        -total * factor,
        by_variance,
        total,
        moment * inverse if scales else None,
    )


_LRN: dict[str, Any] = {"depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5}
_LRN["T"] = Attr("type", float32, FLOATS)
lrn = define_op("LRN", "input: T -> output: T", **_LRN)
lrn_grad = define_op(
    "LRNGrad", "input_grads: T, input_image: T, output_image: T -> output: T", **_LRN
)
lrn.shape(lambda x: sizes_of(x.shape, 4, "the input"))
lrn_grad.shape(lambda upstream, x, y: upstream.shape.merge_with(x.shape).with_rank(4))
lrn.gradient(lambda call, dy: (lrn_grad(dy, *call.inputs, *call.outputs, **attrs_for(lrn, call)),))
batch_by_merging(lrn, 0)
batch_by_merging(lrn_grad, 0, 1, 2)


def _neighbour_sums(x: np.ndarray, radius: int) -> np.ndarray:
    if x.ndim != 4 or radius < 0:
        raise ValueError(f"expected an input of rank 4 and a depth_radius from 0, got {radius}.")
    total = x.copy()
    for shift in range(1, min(radius + 1, x.shape[-1])):
        total[..., shift:] += x[..., :-shift]
        total[..., :-shift] += x[..., shift:]
    return total


@lrn.kernel
def _lrn_kernel(x: np.ndarray, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Any:
    x = widened(x)
    return x * (bias + alpha * _neighbour_sums(x * x, depth_radius)) ** -beta


@lrn_grad.kernel
def _lrn_grad_kernel(
    *inputs: np.ndarray, depth_radius: int, bias: float, alpha: float, beta: float
) -> np.ndarray:
    upstream, x, y = map(widened, inputs)
    check_shape("the gradient", upstream.shape, x.shape)
    check_shape("output_image", y.shape, x.shape)
    norm = bias + alpha * _neighbour_sums(x * x, depth_radius)
    shared = _neighbour_sums(upstream * y / norm, depth_radius)
    return upstream * norm**-beta - 2 * alpha * beta * x * shared
