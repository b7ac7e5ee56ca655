"""Random changes to images. Each has a stateless form, whose `seed` is two integers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import float32, int32
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.image import _colors as colors
from headrace.image._arguments import is_known, with_known_rank

__all__ = [
    "random_brightness", "random_contrast", "random_crop", "random_flip_left_right",
    "random_flip_up_down", "random_hue", "random_jpeg_quality", "random_saturation",
    "stateless_random_brightness", "stateless_random_contrast", "stateless_random_crop",
    "stateless_random_flip_left_right", "stateless_random_flip_up_down", "stateless_random_hue",
    "stateless_random_jpeg_quality", "stateless_random_saturation",
]  # fmt: skip

_Draw = Callable[..., Tensor]  # From a shape, and `minval`, `maxval` and `dtype`.


def _stateful(seed: Any) -> _Draw:
    return functools.partial(tf.random.uniform, seed=seed)


def _stateless(seed: Any) -> _Draw:
    return functools.partial(tf.random.stateless_uniform, seed=seed)


def _flip(image: Any, axis: int, draw: _Draw, scope: str) -> Tensor:
    with op_scope(None, scope):
        image = with_known_rank(image)
        if image.shape.rank == 3:
            return tf.cond(draw([]) < 0.5, lambda: raw.ReverseV2(image, [axis]), lambda: image)
        chosen = raw.Reshape(draw(tf.shape(image)[:1]) > 0.5, [-1, 1, 1, 1])
        return raw.SelectV2(chosen, raw.ReverseV2(image, [axis]), image)


def _crop(value: Any, size: Any, draw: _Draw, name: str | None) -> Tensor:
    with op_scope(name, "random_crop") as scope:
        value, size = convert_to_tensor(value, name="value"), convert_to_tensor(size, int32)
        shape = tf.shape(value)
        message = ["random_crop: the size", size, "does not fit in the shape", shape]
        with tf.control_dependencies([tf.Assert(tf.reduce_all(shape >= size), message)]):
            choices = shape - size + 1
        offsets = draw(tf.shape(shape), maxval=int32.max, dtype=int32) % choices
        return raw.Slice(value, offsets, size, name=scope)


def _delta(max_delta: Any, limit: float, draw: _Draw) -> Tensor:
    if not tf.is_tensor(max_delta) and not 0 <= max_delta <= limit:
        raise ValueError(f"max_delta must be in [0, {limit}], got {max_delta}.")
    return draw([], minval=-max_delta, maxval=max_delta)


def _between(lower: Any, upper: Any, draw: _Draw, dtype: Any = float32) -> Tensor:
    if is_known(lower, upper) and not 0 <= lower < upper:
        raise ValueError(f"the bounds must satisfy 0 <= lower < upper, got {lower} and {upper}.")
    return draw([], minval=lower, maxval=upper, dtype=dtype)


def _quality(lower: Any, upper: Any, draw: _Draw) -> Tensor:
    if is_known(upper) and upper > 100:
        raise ValueError(f"max_jpeg_quality must be at most 100, got {upper}.")
    return _between(lower, upper, draw, int32)


def random_flip_left_right(image: Any, seed: Any = None) -> Tensor:
    """Mirror each image along its width, half of the time."""
    return _flip(image, -2, _stateful(seed), "random_flip_left_right")


def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    """`random_flip_left_right`, decided by the seed alone."""
    return _flip(image, -2, _stateless(seed), "stateless_random_flip_left_right")


def random_flip_up_down(image: Any, seed: Any = None) -> Tensor:
    """Mirror each image along its height, half of the time."""
    return _flip(image, -3, _stateful(seed), "random_flip_up_down")


def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    """`random_flip_up_down`, decided by the seed alone."""
    return _flip(image, -3, _stateless(seed), "stateless_random_flip_up_down")


def random_crop(value: Any, size: Any, seed: Any = None, name: str | None = None) -> Tensor:
    """A random part of a tensor. `size` has one entry per axis."""
    return _crop(value, size, _stateful(seed), name)


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
    """`random_crop`, decided by the seed alone."""
    return _crop(value, size, _stateless(seed), name)


def random_brightness(image: Any, max_delta: Any, seed: Any = None) -> Tensor:
    """Add one random amount to all pixels."""
    return colors.adjust_brightness(image, _delta(max_delta, np.inf, _stateful(seed)))


def stateless_random_brightness(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """`random_brightness`, decided by the seed alone."""
    return colors.adjust_brightness(image, _delta(max_delta, np.inf, _stateless(seed)))


def random_contrast(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """Scale the contrast by a random factor."""
    return colors.adjust_contrast(image, _between(lower, upper, _stateful(seed)))


def stateless_random_contrast(image: Any, lower: Any, upper: Any, seed: Any) -> Tensor:
    """`random_contrast`, decided by the seed alone."""
    return colors.adjust_contrast(image, _between(lower, upper, _stateless(seed)))


def random_hue(image: Any, max_delta: Any, seed: Any = None) -> Tensor:
    """Turn the hue by a random fraction of the circle, of at most 0.5."""
    return colors.adjust_hue(image, _delta(max_delta, 0.5, _stateful(seed)))


def stateless_random_hue(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """`random_hue`, decided by the seed alone."""
    return colors.adjust_hue(image, _delta(max_delta, 0.5, _stateless(seed)))


def random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """Scale the saturation by a random factor."""
    return colors.adjust_saturation(image, _between(lower, upper, _stateful(seed)))


def stateless_random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """`random_saturation`, decided by the seed alone."""
    return colors.adjust_saturation(image, _between(lower, upper, _stateless(seed)))


def random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any = None
) -> Tensor:
    """Add the artefacts of a JPEG file of random quality."""
    return colors.adjust_jpeg_quality(
        image, _quality(min_jpeg_quality, max_jpeg_quality, _stateful(seed))
    )


def stateless_random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any
) -> Tensor:
    """`random_jpeg_quality`, decided by the seed alone."""
    return colors.adjust_jpeg_quality(
        image, _quality(min_jpeg_quality, max_jpeg_quality, _stateless(seed))
    )
