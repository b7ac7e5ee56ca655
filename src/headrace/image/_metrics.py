"""Measuring images: their edges, and how alike two are."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import float32
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace.image._arguments import as_images, height_and_width
from headrace.image._colors import convert_image_dtype

__all__ = ["image_gradients", "psnr", "sobel_edges", "ssim", "ssim_multiscale", "total_variation"]


def _as_batch(image: Any) -> Tensor:
    batch = convert_to_tensor(image, name="image")
    if batch.shape.rank not in (None, 4):
        raise ValueError(f"expected a batch of images, of rank 4, got shape {batch.shape}.")
    return batch


def _steps(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """Per image, the sum of the absolute differences of neighbouring pixels."""
    with op_scope(name, "total_variation"):
        down, across = (tf.reduce_sum(tf.abs(x), [-3, -2, -1]) for x in _steps(as_images(images)))
        return down + across


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """The step from each pixel of a batch to the one below, and to the one on its right."""
    down, across = _steps(_as_batch(image))
    none, last = [0, 0], [0, 1]
    return tf.pad(down, [none, last, none, none]), tf.pad(across, [none, none, last, none])


def sobel_edges(image: Any) -> Tensor:
    """The vertical and horizontal Sobel response of a batch, along a new last axis."""
    batch = _as_batch(image)
    if not batch.dtype.is_floating:
        message = f"sobel_edges needs a float image, got {batch.dtype.name}. Use tf.cast."
        raise tf.errors.InvalidArgumentError(None, None, message)
    x = tf.pad(batch, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return tf.stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


def _comparable(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    """Two images and their range, in float32."""
    a, b = as_images(a, None), as_images(b, None)
    if not a.shape[-3:].is_compatible_with(b.shape[-3:]):
        raise ValueError(f"the images must have one size, got shapes {a.shape} and {b.shape}.")
    return [convert_image_dtype(x, float32) for x in (a, b, tf.cast(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    with op_scope(name, "PSNR"):
        a, b, peak = _comparable(a, b, max_val)
        error = tf.reduce_mean(tf.math.squared_difference(a, b), [-3, -2, -1])
        return (20 * tf.math.log(peak) - 10 * tf.math.log(error)) / math.log(10)


def _on_flat_batch(images: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of a batch to images with any number of leading axes."""
    shape = tf.shape(images)
    result = function(tf.reshape(images, tf.concat([[-1], shape[-3:]], 0)))
    return tf.reshape(result, tf.concat([shape[:-3], tf.shape(result)[1:]], 0))


def _similarity(
    x: Tensor, y: Tensor, peak: Tensor, size: Any, sigma: Any, k1: Any, k2: Any
) -> tuple[Tensor, Tensor]:
    """Per window and channel, how alike the brightness is, and the contrast and structure."""
    smallest = tf.reduce_min(tf.stack(height_and_width(x)))
    message = ["ssim: an image of shape", tf.shape(x), "is smaller than filter_size", size]
    with tf.control_dependencies([tf.Assert(smallest >= size, message)]):
        distances = tf.cast(tf.range(size), float32) - tf.cast(size - 1, float32) / 2
    bell = tf.nn.softmax(-0.5 * tf.square(distances / sigma))
    column = tf.tile(bell[:, None, None, None], [1, 1, tf.shape(x)[-1], 1])

    def blurred(batch: Tensor) -> Tensor:
        for weights in (column, tf.transpose(column, [1, 0, 2, 3])):
            batch = tf.nn.depthwise_conv2d(batch, weights, [1, 1, 1, 1], "VALID")
        return batch

    mean_x, mean_y, products, squares = (
        _on_flat_batch(each, blurred) for each in (x, y, x * y, x * x + y * y)
    )
    cross, power = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    c1, c2 = tf.square(k1 * peak), tf.square(k2 * peak)
    return (cross + c1) / (power + c1), (2 * products - cross + c2) / (squares - power + c2)


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: Any = 0.01,
    k2: Any = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity (Wang et al., 2004) of each pair of images, or of each window."""
    with op_scope(None, "SSIM"):
        x, y, peak = _comparable(img1, img2, max_val)
        brightness, structure = _similarity(x, y, peak, filter_size, filter_sigma, k1, k2)
        return tf.reduce_mean(brightness * structure, [-1] if return_index_map else [-3, -2, -1])


def _halved(batch: Tensor) -> Tensor:
    return tf.nn.avg_pool2d(batch, 2, 2, "SAME")


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: Any = 0.01,
    k2: Any = 0.03,
) -> Tensor:
    """Structural similarity over one halving of the images per further power factor."""
    with op_scope(None, "MS-SSIM"):
        (x, y, peak), scores = _comparable(img1, img2, max_val), []
        for level in range(len(power_factors)):
            if level:
                x, y = _on_flat_batch(x, _halved), _on_flat_batch(y, _halved)
            brightness, structure = _similarity(x, y, peak, filter_size, filter_sigma, k1, k2)
            score = brightness * structure if level == len(power_factors) - 1 else structure
            scores.append(tf.nn.relu(tf.reduce_mean(score, [-3, -2])))
        return tf.reduce_mean(tf.reduce_prod(tf.stack(scores, -1) ** power_factors, -1), -1)
