"""NumPy's random functions, on TensorFlow's global seed."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy._shapes import ravel
from headrace.experimental.numpy._types import as_dtype, asarray

__all__ = ["poisson", "rand", "randint", "randn", "random", "seed", "standard_normal", "uniform"]


def _shape(size: Any, *parameters: Any) -> Tensor:
    if size is None:
        return tf.shape(sum((asarray(x, float) for x in parameters), asarray(0, float)))
    return ravel(asarray(size, tf.int32))


def seed(s: int) -> None:
    """Set the global seed."""
    tf.random.set_seed(int(s))


def standard_normal(size: Any = None) -> Tensor:
    """Normal values with mean 0 and variance 1."""
    return tf.random.normal(_shape(size), dtype=tf.float64)


def randn(*args: int) -> Tensor:
    """`standard_normal`, with the sizes as arguments."""
    return standard_normal(args)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    """Values from `low` up to `high`."""
    low, high = asarray(low, float), asarray(high, float)
    return tf.random.uniform(_shape(size, low, high), low, high, tf.float64)


def random(size: Any = None) -> Tensor:
    """Values from 0 up to 1."""
    return uniform(size=size)


def rand(*size: int) -> Tensor:
    """`random`, with the sizes as arguments."""
    return uniform(size=size)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Tensor:
    """Integers from `low` up to `high`, or from 0 up to `low`."""
    low, high = (0, low) if high is None else (low, high)
    return tf.random.uniform(_shape(size), low, high, as_dtype(dtype))


def poisson(lam: Any = 1.0, size: Any = None) -> Tensor:
    """Counts of events that have the rate `lam`."""
    return tf.random.poisson([], tf.broadcast_to(asarray(lam, float), _shape(size, lam)), tf.int64)
