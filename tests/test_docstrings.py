"""Every public function, class and method has a docstring."""

import inspect
import types

import headrace as tf
from headrace._lazy import public_names


def is_ours(value):
    module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    return str(module).partition(".")[0] == "headrace"


def public_callables(module, prefix, seen):
    for name in public_names(module):
        value = getattr(module, name)
        is_module = isinstance(value, types.ModuleType)
        if not (is_module or inspect.isclass(value) or inspect.isfunction(value)):
            continue
        if id(value) in seen or not is_ours(value):
            continue
        seen[id(value)] = value
        if is_module:
            yield from public_callables(value, f"{prefix}.{name}", seen)
        else:
            yield f"{prefix}.{name}", value


def undocumented(name, value):
    text = (value.__doc__ or "").strip()
    # Dataclasses and named tuples make one up from their signature.
    if not text or text.startswith(f"{value.__name__}("):
        yield name
    if inspect.isclass(value):
        for key, method in inspect.getmembers(value, inspect.isroutine):
            # An override may inherit its text, and an alias of `__next__` needs none.
            is_public = not key.startswith("_") and not method.__name__.startswith("__")
            if is_public and inspect.isfunction(getattr(method, "__func__", method)):
                texts = [
                    inspect.getdoc(getattr(base, key, None) or method) for base in value.__mro__
                ]
                if is_ours(method) and not any(texts):
                    yield f"{name}.{key}"


def test_public_names_have_docstrings():
    found = dict(public_callables(tf, "tf", {}))
    assert len(found) > 1000
    assert [each for name, value in found.items() for each in undocumented(name, value)] == []
