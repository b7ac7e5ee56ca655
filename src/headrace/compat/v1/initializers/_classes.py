"""TensorFlow 1's initializers, which have a default dtype and draw with stateful ops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace import random
from headrace._api import core, initializers
from headrace._api.initializers import checked_constant, filled, floating
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor

__all__ = [
    "constant", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform", "identity",
    "lecun_normal", "lecun_uniform", "ones", "orthogonal", "random_normal", "random_uniform",
    "truncated_normal", "uniform_unit_scaling", "variance_scaling", "zeros",
]  # fmt: skip

_TRUNCATED_STDDEV = 0.87962566103423978  # Of a standard normal that is cut off at -2 and 2.


class Initializer(initializers.Initializer):
    """Called with a shape and, for a part of a variable, `partition_info` with the whole shape."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        whole = shape if partition_info is None else partition_info.full_shape
        return self._make(shape, self.dtype if dtype is None else dtypes.as_dtype(dtype), whole)

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        raise NotImplementedError


class zeros(Initializer):
    """Makes zeros."""

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        if dtype is dtypes.string:
            return core.constant("", shape=shape, name="zeros")
        return filled(shape, 0, dtype, "zeros")


class ones(Initializer):
    """Makes ones."""

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        return filled(shape, 1, dtype, "ones")


class constant(Initializer):
    """Repeats a scalar, or reshapes an array. With `verify_shape`, the shape must already fit."""

    def __init__(
        self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False
    ) -> None:
        super().__init__(dtype)
        self.value, self._verify_shape = checked_constant(value), verify_shape

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: Any = None, verify_shape: Any = None
    ) -> Tensor:
        value, wanted = self.value, TensorShape(shape)
        verify = self._verify_shape if verify_shape is None else verify_shape
        if verify and wanted != np.shape(value):
            raise TypeError(f"Expected a value of shape {wanted}, got {np.shape(value)}.")
        missing = (wanted.num_elements() or 0) - np.size(value)
        if missing < 0 and np.size(value) > 1:
            raise ValueError(f"Too many elements for shape {wanted}: got {np.size(value)}.")
        if missing > 0 and np.size(value) > 1 and not isinstance(value, np.ndarray):
            value = np.pad(np.ravel(value), (0, missing), "edge")  # The last value fills the rest.
        return core.constant(value, self.dtype if dtype is None else dtype, shape)


class random_uniform(Initializer):
    """Draws numbers from [minval, maxval)."""

    def __init__(
        self, minval: Any = 0.0, maxval: Any = None, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        return random.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class _Normal(Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(floating(dtype))
        self.mean, self.stddev, self.seed = mean, stddev, seed


class random_normal(_Normal):
    """Draws normal numbers."""

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, dtype, self.seed)


class truncated_normal(_Normal):
    """Draws normal numbers within two `stddev` of the mean."""

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class uniform_unit_scaling(Initializer):
    """Draws uniform weights that keep the variance of a linear layer's input, times `factor`."""

    def __init__(self, factor: float = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(floating(dtype))
        self.factor, self.seed = factor, seed

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        limit = math.sqrt(3 / max(math.prod(map(int, whole[:-1])), 1)) * self.factor
        return random.uniform(shape, -limit, limit, dtype, self.seed)


def _fans(shape: Any) -> dict[str, float]:
    sizes = [int(size) for size in shape] or [1]
    *window, inputs, outputs = sizes * 2 if len(sizes) == 1 else sizes
    fan_in, fan_out = inputs * math.prod(window), outputs * math.prod(window)
    return {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}


class variance_scaling(Initializer):
    """Draws weights whose variance is `scale` over a unit's inputs, outputs or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(floating(dtype))
        self.scale, self.mode, self.distribution, self.seed = (
            scale,
            mode,
            distribution.lower(),
            seed,
        )
        if scale <= 0:
            raise ValueError(f"scale must be positive, got {scale}.")
        if mode not in _fans(()):
            raise ValueError(f"mode must be one of {list(_fans(()))}, got {mode!r}.")
        known = ["normal", "truncated_normal", "untruncated_normal", "uniform"]
        if self.distribution not in known:
            raise ValueError(f"distribution must be one of {known}, got {distribution!r}.")

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        variance = self.scale / max(1, _fans(whole)[self.mode])
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return random.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        stddev = math.sqrt(variance) / _TRUNCATED_STDDEV
        return random.truncated_normal(shape, 0.0, stddev, dtype, self.seed)


class glorot_uniform(variance_scaling):
    """Draws uniform weights of variance 2 / (inputs + outputs)."""

    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class glorot_normal(variance_scaling):
    """Draws truncated normal weights of variance 2 / (inputs + outputs)."""

    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def he_normal(seed: Any = None) -> variance_scaling:
    """An initializer for truncated normal weights of variance 2 / inputs."""
    return variance_scaling(2.0, seed=seed)


def he_uniform(seed: Any = None) -> variance_scaling:
    """An initializer for uniform weights of variance 2 / inputs."""
    return variance_scaling(2.0, distribution="uniform", seed=seed)


def lecun_normal(seed: Any = None) -> variance_scaling:
    """An initializer for truncated normal weights of variance 1 / inputs."""
    return variance_scaling(seed=seed)


def lecun_uniform(seed: Any = None) -> variance_scaling:
    """An initializer for uniform weights of variance 1 / inputs."""
    return variance_scaling(distribution="uniform", seed=seed)


class orthogonal(Initializer):
    """Draws an orthogonal matrix, times `gain`. All axes but the last count as its rows."""

    def __init__(self, gain: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(floating(dtype))
        self.gain, self.seed = gain, seed

    def _make(self, shape: Any, dtype: dtypes.DType, whole: Any) -> Tensor:
        sizes = [int(size) for size in shape]
        if len(sizes) < 2:
            raise ValueError(f"An orthogonal initializer needs at least two axes, got {sizes}.")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        q, r = raw.Qr(
            random.normal([max(rows, columns), min(rows, columns)], 0, 1, dtype, self.seed)
        )
        q = q * raw.Sign(raw.DiagPart(r))  # This makes every orthogonal matrix equally likely.
        return raw.Reshape(raw.Transpose(q, [1, 0]) if rows < columns else q, sizes) * self.gain


class identity(Initializer):
    """Makes an identity matrix, times `gain`."""

    def __init__(self, gain: Any = 1.0, dtype: Any = dtypes.float32) -> None:
        super().__init__(floating(dtype))
        self.gain = gain

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        if len(shape) != 2:
            raise ValueError(f"An identity initializer needs two axes, got shape {shape}.")
        row, column = (0, 0) if partition_info is None else partition_info.var_offset
        matrix = np.eye(int(shape[0]), int(shape[1]), row - column)
        return core.constant(matrix, self.dtype if dtype is None else dtype) * self.gain
