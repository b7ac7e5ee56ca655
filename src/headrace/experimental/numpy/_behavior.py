"""Gives tensors NumPy's methods, promotion and indexing, on request."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from headrace._engine.core.operators import Operators
from headrace._engine.core.tensor import Tensor
from headrace.experimental.numpy import _elementwise, _picks, _products, _reductions, _shapes
from headrace.experimental.numpy._types import Preference, asarray, promoted, size

__all__ = ["experimental_enable_numpy_behavior"]

_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
_OPERATORS = [
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
]
_PLAIN = (Operators, int, float, complex, list, tuple, np.ndarray, np.generic)


def _is_called_by_headrace() -> bool:
    # Gradient rules and wrappers count on TensorFlow's rules, whatever the program has chosen.
    return sys._getframe(2).f_globals.get("__name__", "").startswith("headrace.")


def _method(name: str, numpy_way: Any = None) -> Any:
    usual = getattr(Operators, name)
    usual = getattr(usual, "usual", usual)

    def method(self: Any, other: Any) -> Any:
        if _is_called_by_headrace() or not (name == "__getitem__" or isinstance(other, _PLAIN)):
            return usual(self, other)
        return numpy_way(self, other) if numpy_way else usual(*promoted(self, other))

    method.usual = usual  # type: ignore[attr-defined]
    return method


def _one_or_tuple(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 else args


def additions() -> list[tuple[Any, str, Any]]:
    """Each class, attribute name and new value that makes up NumPy's behaviour."""
    operators = {f"__{name}__": _method(f"__{name}__") for name in _OPERATORS} | {
        "__matmul__": _method("__matmul__", _products.matmul),
        "__rmatmul__": _method("__rmatmul__", lambda self, other: _products.matmul(other, self)),
        "__getitem__": _method("__getitem__", _picks.index),
        "__pos__": asarray,
    }
    methods = {
        "T": property(_shapes.transpose),
        "astype": asarray,
        "clip": _elementwise.clip,
        "data": property(asarray),
        "flatten": _shapes.flatten,
        "max": _reductions.amax,
        "mean": _reductions.mean,
        "min": _reductions.amin,
        "ravel": _shapes.ravel,
        "reshape": lambda self, *shape, order="C": _shapes.reshape(
            self, _one_or_tuple(shape), order
        ),
        "size": property(size),
        "tolist": lambda self: np.asarray(self).tolist(),
        "transpose": lambda self, *axes: _shapes.transpose(
            self, _one_or_tuple(axes) if axes else None
        ),
    }
    return [(Operators, *row) for row in operators.items()] + [
        (Tensor, *row) for row in methods.items()
    ]


def experimental_enable_numpy_behavior(
    prefer_float32: bool = False, dtype_conversion_mode: str = "legacy"
) -> None:
    """From now on, let operators mix dtypes, arrays index tensors, and `x.T` and its kin work."""
    if dtype_conversion_mode != "legacy":
        raise ValueError(
            f"headrace has only the dtype_conversion_mode 'legacy', got {dtype_conversion_mode!r}."
        )
    Preference.float32 = prefer_float32
    for owner, name, value in additions():
        setattr(owner, name, value)
