"""Arguments that may be one image or a batch, and sizes that may be unknown until the run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor


def as_images(value: Any, max_rank: int | None = 4) -> Tensor:
    """A tensor whose last axes are height, width and channels."""
    images = convert_to_tensor(value, name="image")
    rank = images.shape.rank
    if rank is not None and not 3 <= rank <= (max_rank or rank):
        raise ValueError(
            "expected an image [height, width, channels] or a batch of them, got shape "
            f"{images.shape}. A grey image needs a channel axis: image[..., None]."
        )
    return images


def with_known_rank(value: Any) -> Tensor:
    """An image or a batch. A tensor of unknown rank is taken for one image."""
    images = as_images(value)
    return tf.ensure_shape(images, [None] * 3) if images.shape.rank is None else images


def as_batch(value: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of a batch to a batch or to one image."""
    images = with_known_rank(value)
    if images.shape.rank == 4:
        return function(images)
    return raw.Squeeze(function(raw.ExpandDims(images, 0)), squeeze_dims=[0])


def height_and_width(images: Tensor) -> list[Any]:
    """Each is an int if it is known, else a tensor."""
    sizes = images.shape.sizes or (None,) * 3
    return [tf.shape(images)[axis] if sizes[axis] is None else sizes[axis] for axis in (-3, -2)]


def is_known(*values: Any) -> bool:
    """Whether all are plain numbers."""
    return not any(map(tf.is_tensor, values))


def require_least(least: int, **values: Any) -> None:
    """Check the sizes that are plain numbers. The ops that get the others check those."""
    for name, value in values.items():
        if is_known(value) and value < least:
            raise ValueError(f"{name} must be at least {least}, got {value}.")
