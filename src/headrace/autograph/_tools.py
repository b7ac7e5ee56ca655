"""Converts a function by hand, and shows what conversion does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from headrace._engine.transforms.autograph import conversion, converted
from headrace._engine.transforms.autograph.source import find_source

__all__ = ["set_verbosity", "to_code", "to_graph", "trace"]


def _check_options(recursive: bool, features: Any) -> None:
    if not recursive or features:
        raise NotImplementedError("Conversion is always recursive, and has no optional features.")


def to_graph(
    entity: Callable[..., Any], recursive: bool = True, experimental_optional_features: Any = None
) -> Callable[..., Any]:
    """A version of a function whose control flow may depend on symbolic tensors."""
    _check_options(recursive, experimental_optional_features)
    return functools.wraps(entity)(converted(entity))


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The source of a function after conversion."""
    _check_options(recursive, experimental_optional_features)
    function = entity.__func__ if inspect.ismethod(entity) else entity
    if not inspect.isfunction(function):
        raise ValueError(
            f"Cannot convert {entity!r}, which is not a Python function. For a tf.function, pass "
            "its `python_function`."
        )
    source = find_source(function.__code__, function.__globals__)
    if source is None:
        raise ValueError(f"The source of {entity!r} cannot be found.")
    return conversion.to_text(conversion.converted_tree(source) or source.node)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """At a level above 0, log each function as it is converted, to standard error."""
    conversion.log_streams = () if level <= 0 else ("stderr", "stdout")[: 1 + bool(alsologtostdout)]


def trace(*args: Any) -> None:
    """Print while a function is being traced, and not when it runs."""
    print(*args)
