"""Jacobians by backpropagation and by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.state import eager_mode
from headrace._engine.core.static import static_value
from headrace._engine.transforms.tape import GradientTape


def _reals(array: np.ndarray) -> np.ndarray:
    """A flat view in which a complex number is two real ones."""
    flat = array.reshape(-1)
    return flat.view(flat.real.dtype)


def _by_backprop(f: Callable[..., Any], points: list[np.ndarray]) -> list[np.ndarray]:
    inputs = [convert_to_tensor(point) for point in points]
    with GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        output = f(*inputs)
    seed = np.zeros(output.shape.as_list(), output.dtype.numpy)
    jacobians = [np.zeros((_reals(seed).size, _reals(p).size), _reals(p).dtype) for p in points]
    for row in range(_reals(seed).size):
        _reals(seed)[row] = 1
        gradients = tape.gradient(output, inputs, convert_to_tensor(seed), "zero")
        for jacobian, gradient in zip(jacobians, gradients, strict=True):
            jacobian[row] = _reals(np.array(convert_to_tensor(gradient)))
        _reals(seed)[row] = 0
    return jacobians


def _by_differences(
    f: Callable[..., Any], points: list[np.ndarray], delta: float
) -> list[np.ndarray]:
    def evaluate() -> np.ndarray:
        return _reals(np.array(f(*map(convert_to_tensor, points))))

    jacobians = []
    for flat in map(_reals, points):
        jacobian = np.zeros((evaluate().size, flat.size), flat.dtype)
        for column, original in enumerate(flat.copy()):
            flat[column] = original + delta
            ahead = evaluate()
            flat[column] = original - delta
            jacobian[:, column] = (ahead - evaluate()) / (2 * delta)
            flat[column] = original
        jacobians.append(jacobian)
    return jacobians


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """The Jacobians of `f` by each argument in `x`: by backpropagation, and numerically.

    Each has one row per element of the result and one column per element of the argument.
    """
    if not isinstance(x, (list, tuple)):
        raise ValueError(f"`x` must be a list with one value for each argument of `f`, got {x!r}.")
    values = [static_value(convert_to_tensor(value)) for value in x]
    if any(value is None for value in values):
        raise ValueError("compute_gradient needs the values of `x`, but some are symbolic.")
    points = [np.array(value, order="C") for value in values]
    with eager_mode():
        return tuple(_by_backprop(f, points)), tuple(_by_differences(f, points, delta or 1 / 1024))
