"""Colours, crops, warps and boxes. Resizing has a module of its own."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    kernel_of,
    lower_as_kernels,
    widened,
)
from headrace._engine.core.lookup import raw

lower_as_kernels("RGBToHSV HSVToRGB AdjustHue AdjustSaturation")


@lowers("AdjustContrastv2")
def _contrast(images: Value, factor: Value) -> Value:
    images = widened(images)
    mean = jnp.mean(images, (-3, -2), keepdims=True)
    return (images - mean) * factor + mean


def _lower_sampling(op_type: str, static: tuple[int, ...] = ()) -> None:
    kernel = getattr(raw, op_type).kernel_rule

    @lowers(op_type, static=static)
    def rule(*inputs: Value, **attrs: Any) -> Value:
        # A tracer cannot index an ndarray.
        traced = [x if i in static else jnp.asarray(x) for i, x in enumerate(inputs)]
        return kernel.bind(attrs)(*traced)


_lower_sampling("CropAndResize", static=(3,))
_lower_sampling("CropAndResizeGradBoxes")
_lower_sampling("ImageProjectiveTransformV2", static=(2,))
_lower_sampling("ImageProjectiveTransformV3", static=(2,))


@lowers("CropAndResizeGradImage", static=(3,))
def _crop_grad(dy: Value, boxes: Value, owners: Value, sizes: np.ndarray, *, method: str) -> Value:
    crop = functools.partial(kernel_of("CropAndResize"), method=method, extrapolation_value=0.0)
    size, image = np.array(dy.shape[1:3]), jnp.zeros(sizes.tolist(), np.float32)
    return jax.vjp(lambda x: crop(x, boxes, owners, size), image)[1](jnp.asarray(dy))[0]


def _overlaps(boxes: Value, one: Value) -> Value:
    low, high = jnp.minimum(boxes[:, :2], boxes[:, 2:]), jnp.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)
    shared = jnp.maximum(jnp.minimum(high, high[one]) - jnp.maximum(low, low[one]), 0).prod(1)
    return jnp.fmax(shared / (areas + areas[one] - shared), 0)


@lowers("NonMaxSuppressionV5", static=(2,))
def _suppress(*inputs: Value, pad_to_max_output_size: bool) -> list[Value]:
    if not pad_to_max_output_size:
        raise NotImplementedError("its size depends on the data, unless pad_to_max_output_size.")
    limit = inputs[2].item()
    boxes, scores, _, threshold, floor, sigma = (jnp.asarray(x, np.float32) for x in inputs)
    if not scores.size:
        return [np.zeros(limit), np.zeros(limit), np.zeros(())]

    def choose(scores: Value, _: None) -> tuple[Value, tuple[Value, ...]]:
        scores = jnp.where(scores > floor, scores, -np.inf)
        best = scores.argmax()
        shared, found = _overlaps(boxes, best), scores[best] > floor
        softened = scores * jnp.exp(-0.5 / sigma * shared * shared)
        left = jnp.where(sigma > 0, softened, jnp.where(shared > threshold, -np.inf, scores))
        return left.at[best].set(-np.inf), (best * found, jnp.where(found, scores[best], 0), found)

    chosen, values, found = lax.scan(choose, scores, length=limit)[1]
    return [chosen, values, found.sum()]


@lowers("NonMaxSuppressionV4", static=(2,))
def _suppress_hard(*inputs: Value, pad_to_max_output_size: bool) -> list[Value]:
    return _suppress(*inputs, np.zeros(()), pad_to_max_output_size=pad_to_max_output_size)[::2]
