"""Pooling layers."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.compat.v1.layers._base import (
    InputSpec,
    Layer,
    as_function,
    checked_format,
    one_of,
    op_format,
    per_axis,
)  # fmt: skip

__all__ = [
    "AveragePooling1D", "AveragePooling2D", "AveragePooling3D", "MaxPooling1D", "MaxPooling2D",
    "MaxPooling3D", "average_pooling1d", "average_pooling2d", "average_pooling3d",
    "max_pooling1d", "max_pooling2d", "max_pooling3d",
]  # fmt: skip


class _Pooling(Layer):
    rank: int
    _kind: str

    def __init__(
        self, pool_size: Any, strides: Any, padding: str = "valid",
        data_format: str = "channels_last", name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        if strides is None:
            raise ValueError("A pooling layer needs `strides`.")
        super().__init__(name=name, **kwargs)
        self.pool_size = per_axis(pool_size, self.rank, "pool_size")
        self.strides = per_axis(strides, self.rank, "strides")
        self.padding = one_of(padding, "padding", "valid", "same")
        self.data_format = checked_format(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Any) -> Any:
        pool = getattr(tf.nn, f"{self._kind}_pool{self.rank}d")
        layout = op_format(self.data_format, self.rank)
        name = f"{self._kind.title()}Pool{'3D' * (self.rank == 3)}"
        return pool(inputs, self.pool_size, self.strides, self.padding.upper(), layout, name)


class MaxPooling1D(_Pooling):
    """The largest value of each window of a sequence."""

    rank, _kind = 1, "max"


class MaxPooling2D(_Pooling):
    """The largest value of each window of an image."""

    rank, _kind = 2, "max"


class MaxPooling3D(_Pooling):
    """The largest value of each window of a volume."""

    rank, _kind = 3, "max"


class AveragePooling1D(_Pooling):
    """The mean of each window of a sequence."""

    rank, _kind = 1, "avg"


class AveragePooling2D(_Pooling):
    """The mean of each window of an image."""

    rank, _kind = 2, "avg"


class AveragePooling3D(_Pooling):
    """The mean of each window of a volume."""

    rank, _kind = 3, "avg"


max_pooling1d = as_function(MaxPooling1D, "max_pooling1d")
max_pooling2d = as_function(MaxPooling2D, "max_pooling2d")
max_pooling3d = as_function(MaxPooling3D, "max_pooling3d")
average_pooling1d = as_function(AveragePooling1D, "average_pooling1d")
average_pooling2d = as_function(AveragePooling2D, "average_pooling2d")
average_pooling3d = as_function(AveragePooling3D, "average_pooling3d")
