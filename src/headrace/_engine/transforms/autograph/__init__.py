"""Rewrites Python control flow so that it can depend on symbolic tensors.

`source` finds a function's syntax tree, `statements` and `expressions` rewrite it to call
`branching` and `looping`, and `conversion` compiles and caches it. They load at the first trace.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from headrace._engine.core.state import override


class Status(threading.local):
    """Whether this thread is running converted code."""

    is_active = False


status = Status()


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The callable to trace in place of `function`."""
    from headrace._engine.transforms.autograph.conversion import callee

    def traced(*args: Any, **kwargs: Any) -> Any:
        with override(status, is_active=True):
            return callee(function)(*args, **kwargs)

    return traced


def converted_if_active(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callback of the user's, converted if the code that passed it on was."""
    return converted(function) if status.is_active else function
