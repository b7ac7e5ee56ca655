"""Wrappers that remember what they wrap."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

__all__ = ["make_decorator", "unwrap"]


class TFDecorator(NamedTuple):
    """What `make_decorator` records on a wrapper."""

    decorator_name: str
    decorated_target: Any
    decorator_doc: str = ""
    decorator_argspec: Any = None


def _signature_of(spec: inspect.FullArgSpec) -> inspect.Signature:
    parameter, keywords = inspect.Parameter, spec.kwonlydefaults or {}
    defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1], strict=False)) | keywords
    groups = {
        parameter.POSITIONAL_OR_KEYWORD: spec.args,
        parameter.VAR_POSITIONAL: [spec.varargs],
        parameter.KEYWORD_ONLY: spec.kwonlyargs or (),
        parameter.VAR_KEYWORD: [spec.varkw],
    }
    return inspect.Signature(
        [
            parameter(name, kind, default=defaults.get(name, parameter.empty))
            for kind, names in groups.items()
            for name in filter(None, names)
        ]
    )


def make_decorator(
    target: Any,
    decorator_func: Any,
    decorator_name: str | None = None,
    decorator_doc: str = "",
    decorator_argspec: Any = None,
) -> Any:
    """Give a wrapper the name, documentation and signature of its target, and return it."""
    own = dict(vars(decorator_func))
    functools.update_wrapper(decorator_func, target, updated=())
    if inspect.isfunction(target):
        vars(decorator_func).update(vars(target) | own | {"__wrapped__": target})
    name = decorator_name or getattr(decorator_func, "__name__", "")
    decorator_func._tf_decorator = TFDecorator(name, target, decorator_doc, decorator_argspec)
    decorator_func.__original_wrapped__ = target
    if decorator_argspec is not None:
        decorator_func.__signature__ = _signature_of(decorator_argspec)
    elif inspect.ismethod(target):
        with contextlib.suppress(TypeError, ValueError):
            decorator_func.__signature__ = inspect.signature(target)
    return decorator_func


def unwrap(maybe_tf_decorator: Any) -> tuple[list[TFDecorator], Any]:
    """The records of all wrappers, the outermost first, and what the innermost one wraps."""
    records, target = [], maybe_tf_decorator
    while isinstance(record := getattr(target, "_tf_decorator", None), TFDecorator):
        records.append(record)
        target = record.decorated_target
    return records, target


def contextmanager(target: Callable[..., Any]) -> Any:
    """`contextlib.contextmanager`, as a wrapper that `unwrap` sees through."""
    return make_decorator(target, contextlib.contextmanager(target), "contextmanager")
