"""Small top-level names of TensorFlow 1 that belong to no larger group."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.errors import OpError
from headrace._engine.core.lookup import raw
from headrace.compat import v1
from headrace.version import GIT_VERSION

__all__ = [
    "GIT_VERSION", "OpError", "count_up_to", "extract_image_patches",
    "fixed_size_partitioner", "random_crop", "tuple", "variable_op_scope",
]  # fmt: skip


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Any:
    """Add one to a variable and return its old value. At `limit` it fails with OutOfRangeError."""
    return raw.ResourceCountUpTo(ref.handle, limit=limit, T=ref.dtype, name=name)


def extract_image_patches(
    images: Any, ksizes: Any = None, strides: Any = None, rates: Any = None, padding: Any = None,
    name: str | None = None, sizes: Any = None,
) -> Any:  # fmt: skip
    """`tf.image.extract_patches`, with TensorFlow 1's arguments."""
    window = {"ksizes": sizes or ksizes, "strides": strides, "rates": rates, "padding": padding}
    return raw.ExtractImagePatches(images, **window, name=name)


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Any:
    """A function from a shape to the number of pieces along each axis. Scopes take it as a hint."""
    return lambda shape, **_: [
        min(num_shards, int(size)) if at == axis else 1 for at, size in enumerate(shape)
    ]


def random_crop(value: Any, size: Any, seed: Any = None, name: str | None = None) -> Any:
    """`tf.image.random_crop`."""
    from headrace import image

    return image.random_crop(value, size, seed, name)


def tuple(tensors: Any, name: str | None = None, control_inputs: Any = None) -> list[Any]:
    """The same tensors, none of which is ready before all of them and `control_inputs` are."""
    return tf.tuple(tensors, control_inputs, name)


def variable_op_scope(
    values: Any, name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> Any:
    """`variable_scope`, with its arguments in an older order."""
    return v1.variable_scope(name_or_scope, default_name, values, *args, **kwargs)
