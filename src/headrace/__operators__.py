"""Python's operators as functions, by which Keras 2 names them in a model's configuration."""

from __future__ import annotations

import operator as _operator
from typing import Any as _Any

from headrace._engine.core.operators import Operators as _Operators


def _function(method: str) -> _Any:
    def function(x: _Any, y: _Any = None, name: str | None = None) -> _Any:
        is_unary = method in ("__neg__", "__abs__", "__invert__")
        return getattr(_operator, method)(*([x] if is_unary else [x, y]))

    function.__name__ = function.__qualname__ = method.strip("_")
    return function


globals().update(
    (method.strip("_"), _function(method))
    for method in _Operators.OVERLOADABLE_OPERATORS
    if hasattr(_operator, method)
)


def getitem(tensor: _Any, slice_spec: _Any, var: _Any = None) -> _Any:
    """`tensor[slice_spec]`."""
    return tensor[tuple(slice_spec) if isinstance(slice_spec, list) else slice_spec]


def ragged_getitem(rt_input: _Any, key: _Any) -> _Any:
    """`rt_input[key]`."""
    return rt_input[key]


__all__ = [name for name in globals() if not name.startswith("_") and name != "annotations"]
