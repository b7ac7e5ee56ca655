"""Colours, crops and warps of images. Resizing has a module of its own."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    lower_as_kernels,
)
from headrace._engine.core.lookup import raw
from headrace._engine.ops._numeric import widened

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
    crop = raw.CropAndResize.kernel_rule.bind({"method": method, "extrapolation_value": 0.0})
    size, image = np.array(dy.shape[1:3]), jnp.zeros(sizes.tolist(), np.float32)
    return jax.vjp(lambda x: crop(x, boxes, owners, size), image)[1](jnp.asarray(dy))[0]
