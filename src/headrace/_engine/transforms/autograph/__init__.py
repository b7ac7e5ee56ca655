"""Rewrites Python control flow so that it can depend on symbolic tensors."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any


class Status(threading.local):
    """Whether this thread is running converted code."""

    is_active = False


status = Status()


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The callable to trace in place of `function`."""
    return function


def converted_if_active(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callback of the user's, converted if the code that passed it on was."""
    return converted(function) if status.is_active else function
