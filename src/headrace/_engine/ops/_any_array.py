"""Lets a kernel run on JAX's tracers too, so that it serves as its own XLA lowering."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def _is_traced(value: Any) -> bool:
    return hasattr(value, "__array_namespace__") and not isinstance(value, (np.ndarray, np.generic))


def surely(condition: Any) -> bool:
    """Whether some element is true. Nothing is known of a tracer's, so it passes every check."""
    return not _is_traced(condition) and bool(np.any(condition))


class _Functions:
    """`xp.where(...)` is NumPy's function, unless an argument is another library's array."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def function(*args: Any) -> Any:
            for arg in args[0] if isinstance(args[0], list) else args:
                if _is_traced(arg):
                    return getattr(arg.__array_namespace__(), name)(*args)
            return getattr(np, name)(*args)

        setattr(self, name, function)
        return function


xp = _Functions()
