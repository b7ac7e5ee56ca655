"""How a function of dense tensors comes to take ragged ones, at no cost to other programs.

`@accepts_ragged("joins.concat")` names a rule in this package, which gets the dense function
and the arguments of each call that has a ragged one. A wrapper would slow every eager op, so
the function stays as it is until the program makes its first ragged tensor. Its code is then
replaced in place, because the program may already hold a reference to it.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from headrace._engine.core.locks import new_lock

_F = TypeVar("_F", bound=Callable[..., Any])
_waiting: list[tuple[Any, str]] = []
_ragged_types: set[type] = set()
_lock = new_lock()


def _holds_ragged(values: Iterable[Any]) -> bool:
    for value in values:
        cls = type(value)
        if cls in _ragged_types:
            return True
        if (cls is list or cls is tuple) and not _ragged_types.isdisjoint(map(type, value)):
            return True
    return False


def _chooser(dense: Callable[..., Any], rule_name: str) -> Callable[[Any, Any], Any]:
    @functools.cache
    def load() -> tuple[Any, inspect.Signature]:
        module, name = rule_name.split(".")
        rules = importlib.import_module(f"{__package__}.{module}")
        return getattr(rules, name), inspect.signature(dense)

    def choose(args: Any, kwargs: Any) -> Any:
        if not (_holds_ragged(args) or (kwargs and _holds_ragged(kwargs.values()))):
            return dense(*args, **kwargs)
        # Rules get every argument by position, so one serves functions that name them differently.
        rule, signature = load()
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return rule(dense, *call.args, **call.kwargs)

    return choose


def _redirected(*args: Any, _choose: Any, **kwargs: Any) -> Any:
    return _choose(args, kwargs)


def _redirect(function: Any, rule_name: str) -> None:
    dense = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    dense.__kwdefaults__ = function.__kwdefaults__
    function.__wrapped__ = dense
    chooser = {"_choose": _chooser(dense, rule_name)}
    function.__kwdefaults__ = (dense.__kwdefaults__ or {}) | chooser
    function.__code__ = _redirected.__code__.replace(co_name=function.__name__)


def accepts_ragged(rule_name: str) -> Callable[[_F], _F]:
    """Send the calls that have a ragged argument to the rule `module.function` of this package."""

    def decorate(function: Any) -> Any:
        if function.__closure__:  # Its code cannot be replaced.
            choose = _chooser(function, rule_name)
            return functools.wraps(function)(lambda *args, **kwargs: choose(args, kwargs))
        _waiting.append((function, rule_name))
        if _ragged_types:
            activate()
        return function

    return decorate


def activate(*classes: type) -> None:
    """Start to look for arguments of these classes."""
    _ragged_types.update(classes)
    if _waiting:
        with _lock:  # An entry stays listed until it is done, so that other threads wait here.
            while _waiting:
                _redirect(*_waiting[0])
                del _waiting[0]


# For a function that treats each element of its first argument alone.
per_element = accepts_ragged("elementwise.unary")
# For one that broadcasts its first two arguments against each other.
per_pair = accepts_ragged("elementwise.binary")
