"""`inspect`, with argument lists that see through wrappers."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from headrace.__internal__.decorator import unwrap

_inspect = inspect


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """The arguments that the outermost wrapper declares, or else those of what it wraps."""
    records, target = unwrap(obj)
    declared = (record.decorator_argspec for record in records if record.decorator_argspec)
    if (spec := next(declared, None)) is not None:
        return spec
    if getattr(target, "__module__", "").startswith("headrace."):
        # Libraries compare these with the arguments of their own versions of our functions.
        return inspect.getfullargspec(inspect.unwrap(target))._replace(annotations={})
    return inspect.getfullargspec(target)


def getargspec(obj: Any) -> ArgSpec:
    """Python 2's form of `getfullargspec`."""
    return ArgSpec(*getfullargspec(obj)[:4])


def getcallargs(func: Any, /, *positional: Any, **named: Any) -> dict[str, Any]:
    """The arguments of a call by name, with the defaults of those that it leaves out."""
    spec = getfullargspec(func)
    given = (func.__self__, *positional) if inspect.ismethod(func) else positional
    defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1], strict=False))
    names = [name for name in spec.args if name not in named]
    return defaults | (spec.kwonlydefaults or {}) | dict(zip(names, given, strict=False)) | named


def __getattr__(name: str) -> Any:
    value = getattr(inspect, name)
    if name in ("isclass", "isfunction", "ismethod", "isroutine", "getfile", "getsource"):
        return lambda obj: value(unwrap(obj)[1])
    return value
