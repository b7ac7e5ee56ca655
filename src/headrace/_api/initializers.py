"""Initializers: callables that make a variable's first value from its shape and dtype."""

from __future__ import annotations

import inspect
from typing import Any, Self

import numpy as np

from headrace import random
from headrace._api.core import constant
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace.random._common import shape_tensor

__all__ = [
    "constant_initializer", "ones_initializer", "random_normal_initializer",
    "random_uniform_initializer", "zeros_initializer",
]  # fmt: skip


class Initializer:
    """Keeps each argument of its constructor as an attribute, which is also its configuration."""

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `from_config` makes an equal initializer."""
        names = [name for name in inspect.signature(type(self)).parameters if hasattr(self, name)]
        values = {name: getattr(self, name) for name in names}
        return {k: v.name if isinstance(v, DType) else v for k, v in values.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """An initializer from what `get_config` returned."""
        return cls(**config)


def filled(shape: Any, value: Any, dtype: Any, name: str) -> Tensor:
    """A tensor with one value throughout. The shape may be a tensor."""
    dtype = dtypes.as_dtype(dtype)
    if not (dtype.is_numeric or dtype.is_bool):
        raise ValueError(f"Expected a numeric or boolean dtype, got {dtype.name}.")
    sizes = shape_tensor([shape] if isinstance(shape, int) else shape)
    return raw.Fill(sizes, np.array(value, dtype.numpy), T=dtype, name=name)


def floating(dtype: Any) -> DType:
    """A dtype that must be floating-point."""
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"Expected a floating-point dtype, got {dtype.name}.")
    return dtype


def checked_constant(value: Any) -> Any:
    """The value of a constant initializer."""
    if not (np.isscalar(value) or isinstance(value, (list, tuple, np.ndarray))):
        raise TypeError(f"Expected a scalar, a list or a NumPy array, got {type(value).__name__}.")
    return value


def _own_shape(shape: Any, options: dict[str, Any]) -> Any:
    """The shape to make: that of one partition of the variable, if one is asked for."""
    unknown = options.keys() - {"partition_shape", "partition_offset"}
    if unknown:
        raise TypeError(f"Unknown keyword arguments for an initializer: {sorted(unknown)}.")
    return options.get("partition_shape", shape)


class zeros_initializer(Initializer):
    """Makes zeros."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return filled(_own_shape(shape, kwargs), 0, dtype, "zeros")


class ones_initializer(Initializer):
    """Makes ones."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return filled(_own_shape(shape, kwargs), 1, dtype, "ones")


class constant_initializer(Initializer):
    """Repeats a scalar, or reshapes an array."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        self.value, self._partitions = checked_constant(value), support_partition

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        own, whole = _own_shape(shape, kwargs), constant(self.value, dtype, shape)
        if kwargs and not self._partitions:
            raise ValueError("Pass support_partition=True to initialize partitions of a variable.")
        return raw.Slice(whole, kwargs["partition_offset"], own) if kwargs else whole


class random_normal_initializer(Initializer):
    """Draws normal numbers. With a seed, each call gives the same ones."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        shape, dtype = _own_shape(shape, kwargs), floating(dtype)
        if self.seed is None:
            return random.normal(shape, self.mean, self.stddev, dtype)
        return random.stateless_normal(shape, [self.seed, 0], self.mean, self.stddev, dtype)


class random_uniform_initializer(Initializer):
    """Draws numbers from [minval, maxval). With a seed, each call gives the same ones."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = _own_shape(shape, kwargs)
        if self.seed is None:
            return random.uniform(shape, self.minval, self.maxval, dtype)
        return random.stateless_uniform(shape, [self.seed, 0], self.minval, self.maxval, dtype)
