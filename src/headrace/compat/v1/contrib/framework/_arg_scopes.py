"""Default arguments for the length of a `with` block."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core.state import override

__all__ = ["add_arg_scope", "arg_scope", "has_arg_scope"]


class _Open(threading.local):
    defaults: dict[Any, dict[str, Any]] = {}  # noqa: RUF012  (replaced, never mutated)


_open = _Open()


def add_arg_scope(func: Callable[..., Any]) -> Any:
    """Let `arg_scope` set a function's keyword arguments."""

    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **_open.defaults.get(func, {}) | kwargs)

    scoped._arg_scope_key = func  # type: ignore[attr-defined]
    return scoped


def has_arg_scope(func: Any) -> bool:
    """Whether a function was decorated with `add_arg_scope`."""
    return hasattr(func, "_arg_scope_key")


@contextlib.contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[dict[Any, Any]]:
    """Give the listed functions default arguments, or enter a scope that was yielded before."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("A scope that is entered again takes no further arguments.")
        defaults = dict(list_ops_or_scope)
    else:
        defaults = dict(_open.defaults)
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                raise ValueError(f"{function!r} is not decorated with @add_arg_scope.")
            defaults[function._arg_scope_key] = defaults.get(function._arg_scope_key, {}) | kwargs
    with override(_open, defaults=defaults):
        yield defaults
