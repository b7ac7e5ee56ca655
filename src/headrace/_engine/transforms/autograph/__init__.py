"""Rewrites Python control flow so that it can depend on symbolic tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The callable to trace in place of `function`."""
    return function
