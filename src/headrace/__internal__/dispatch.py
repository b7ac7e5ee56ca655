"""Lets a library handle the calls that fail because an argument is of its own type.

Public functions pay nothing for this until a global dispatcher is registered, as Keras 2 does.
Each namespace then hands out wrappers in their place.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from headrace import _lazy
from headrace.__internal__.decorator import make_decorator
from headrace._engine.core import hooks

__all__ = ["GlobalOpDispatcher", "OpDispatcher", "add_dispatch_support"]

# A function is known by its name in the first of these that has it.
_NAMESPACES = (
    "__operators__", "math", "linalg", "nn", "image", "random", "signal", "strings", "sparse",
    "bitwise", "", "compat.v1.nn", "compat.v1.image", "compat.v1.math", "compat.v1",
)  # fmt: skip
_global: list[GlobalOpDispatcher] = []


class OpDispatcher:
    """Handles the failed calls of one function."""

    NOT_SUPPORTED: Any = object()

    def handle(self, args: Any, kwargs: Any) -> Any:
        """The call's result, or NOT_SUPPORTED."""
        return self.NOT_SUPPORTED

    def register(self, op: Any) -> None:
        """Start to handle the calls of `op`."""
        if inspect.ismethod(op) and not hasattr(op, "_dispatchers"):  # A class method of ours.
            owner, op = op.__self__, add_dispatch_support(op.__func__)
            setattr(owner, op.__name__, classmethod(op))
        if not hasattr(op, "_dispatchers"):
            raise AssertionError(f"Dispatching is not enabled for {op}.")
        op._dispatchers.append(self)


class GlobalOpDispatcher:
    """Handles the failed calls of all functions."""

    NOT_SUPPORTED = OpDispatcher.NOT_SUPPORTED

    def handle(self, op: Any, args: Any, kwargs: Any) -> Any:
        """The call's result, or NOT_SUPPORTED."""
        return self.NOT_SUPPORTED

    def register(self) -> None:
        """Start to handle calls."""
        if not _global:
            _wrap_public_functions()
        _global.append(self)


def _handled(function: Any, args: Any, kwargs: Any) -> Any:
    for dispatcher in function._dispatchers:
        if (result := dispatcher.handle(args, kwargs)) is not OpDispatcher.NOT_SUPPORTED:
            return result
    for each in _global:
        if (result := each.handle(function, args, kwargs)) is not OpDispatcher.NOT_SUPPORTED:
            return result
    return OpDispatcher.NOT_SUPPORTED


def add_dispatch_support(target: Any = None, iterable_parameters: Any = None) -> Any:
    """Decorator that offers a function's failed calls to the dispatchers.

    The `iterable_parameters` become lists, so that a failed call does not use them up.
    """
    if target is None:
        return functools.partial(add_dispatch_support, iterable_parameters=iterable_parameters)

    def dispatching(*args: Any, **kwargs: Any) -> Any:
        if iterable_parameters:
            call = inspect.signature(target).bind(*args, **kwargs)
            for name in call.arguments.keys() & set(iterable_parameters):
                call.arguments[name] = list(call.arguments[name])
            args, kwargs = call.args, call.kwargs
        try:
            return target(*args, **kwargs)
        except (TypeError, ValueError, AttributeError):
            result = _handled(wrapper, args, kwargs)
            if result is OpDispatcher.NOT_SUPPORTED:
                raise
        return result

    wrapper = make_decorator(target, dispatching)
    wrapper._dispatchers = []
    return wrapper


class _ByType(OpDispatcher):
    def __init__(self, function: Callable[..., Any], types: tuple[type, ...]) -> None:
        self._function, self._types = function, types

    def handle(self, args: Any, kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            items = value if isinstance(value, (list, tuple)) else [value]
            if any(isinstance(item, self._types) for item in items):
                return self._function(*args, **kwargs)
        return self.NOT_SUPPORTED


def dispatch_for_types(op: Any, *types: type) -> Callable[[Any], Any]:
    """Decorator for the version of `op` that takes arguments of these types."""

    def decorate(function: Any) -> Any:
        _ByType(function, types).register(op)
        return function

    return decorate


def _wrap_public_functions() -> None:
    modules = {
        path: importlib.import_module(f"headrace.{path}".rstrip(".")) for path in _NAMESPACES
    }
    # All are read first, because one namespace takes names from another.
    found = [
        (path, module, name, getattr(module, name))
        for path, module in modules.items()
        for name in _lazy.public_names(module)
        if name.islower()
        and name not in ("keras", "losses", "metrics", "initializers", "optimizers")
    ]
    wrappers: dict[Any, Any] = {}
    for path, module, name, function in found:
        if inspect.isfunction(function):
            if function not in wrappers:
                wrappers[function] = add_dispatch_support(function)
                wrappers[function]._tf_api_names = (f"{path}.{name}".lstrip("."),)
            setattr(module, name, wrappers[function])
    hooks.operator_failed = _operator_failed


def _operator_failed(name: str, *operands: Any) -> Any:
    function = getattr(importlib.import_module("headrace.__operators__"), name)
    result = _handled(function, operands, {})
    return NotImplemented if result is OpDispatcher.NOT_SUPPORTED else result
