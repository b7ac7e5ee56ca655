"""Public namespaces that import their contents on first use.

A namespace's `__init__.pyi` lists what it exports, for editors and for this loader alike:
`from module import name as name`, `from module import *`, or `from . import child as child`.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

_IMPORT = re.compile(r"^from (\S+) import (\([^)]*\)|[^#\n]+)", re.MULTILINE)
_MISSING = object()
_V1 = "headrace.compat.v1"


class _MissingNameError(AttributeError):
    """Words its message only when asked, since programs probe for names with `hasattr`."""

    def __str__(self) -> str:
        if len(self.args) != 2:  # Keras raises a copy, with a message of its own.
            return super().__str__()
        namespace, name = self.args
        advice = "If TensorFlow has this name, headrace does not provide it."
        if namespace.startswith("headrace") and not namespace.startswith("headrace.compat"):
            path = [*namespace.split(".")[1:], name]
            old: Any = importlib.import_module(_V1)
            for part in path:
                old = getattr(old, part, _MISSING)
            if old is not _MISSING:
                advice = (
                    f"It is a TensorFlow 1 name: write tf.compat.v1.{'.'.join(path)}, or run the "
                    "program with `headrace run --tf1`."
                )
        shown = namespace.replace("headrace", "tensorflow", 1)
        return f"module {shown!r} has no attribute {name!r}. {advice}"

    def __repr__(self) -> str:
        return f"AttributeError({str(self)!r})"


_MissingNameError.__name__ = _MissingNameError.__qualname__ = "AttributeError"
_MissingNameError.__module__ = "builtins"


def missing_name(namespace: str, name: str) -> AttributeError:
    """The error for a name that a namespace lacks."""
    return _MissingNameError(namespace, name)


def public_names(module: ModuleType) -> list[str]:
    """What `from module import *` gives."""
    return list(getattr(module, "__all__", None) or (n for n in dir(module) if n[0] != "_"))


def _is_child(package: ModuleType, name: str) -> bool:
    path = os.path.join(package.__path__[0], name)
    found = os.path.exists(f"{path}.py") or os.path.exists(os.path.join(path, "__init__.py"))
    # Some file systems ignore case, and `tf.Tensor` is not `tensor.py`.
    return found and name.islower()


class _Exports:
    def __init__(self, namespace: str) -> None:
        self.module = sys.modules[namespace]
        self.named: dict[str, tuple[str, str]] = {}
        self.starred: list[str] = []
        with open(
            os.path.splitext(self.module.__file__ or "")[0] + ".pyi", encoding="utf-8"
        ) as stub:
            for source, items in _IMPORT.findall(stub.read()):
                for item in items.strip("()").split(","):
                    words = item.split()
                    if words == ["*"]:
                        self.starred.append(source)
                    elif words:
                        self.named[words[-1]] = source, words[0]

    def _load(self, source: str) -> ModuleType:
        return importlib.import_module(source, self.module.__package__)

    def _candidates(self, name: str) -> Iterator[Any]:
        if name in self.named:
            source, original = self.named[name]
            parent = self._load(source)
            is_own = parent is self.module
            yield _MISSING if is_own else getattr(parent, original, _MISSING)
            yield importlib.import_module(f"{parent.__name__}.{original}")
        elif not name.startswith("_"):
            if _is_child(self.module, name):
                yield self._load(f".{name}")
            # Searched in order, so a namespace lists its most used modules first.
            for source in self.starred:
                module = self._load(source)
                if name in vars(module).get("__all__", (name,)):
                    yield getattr(module, name, _MISSING)

    def get(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in self.names() if not each.startswith("_")]
        for value in self._candidates(name):
            if value is not _MISSING:
                setattr(self.module, name, value)
                return value
        raise missing_name(self.module.__name__, name)

    def names(self) -> list[str]:
        starred = (name for source in self.starred for name in public_names(self._load(source)))
        return sorted({*self.named, *starred})


def exports(namespace: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a namespace that has a stub."""
    table = _Exports(namespace)
    return table.get, table.names
