"""Makes `import tensorflow` resolve to headrace."""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from headrace import _lazy

__all__ = ["alias_tensorflow"]

SHIM_FOLDER = os.path.join(os.path.dirname(__file__), "shim")
TF1_VARIABLE = "HEADRACE_TF1"


def _load(source: str) -> Any:
    """The object that `module` or `module:attribute.attribute` names, within headrace."""
    module, _, path = source.partition(":")
    value: Any = importlib.import_module(f"headrace.{module}".rstrip("."))
    for attribute in filter(None, path.split(".")):
        value = getattr(value, attribute)
    return value


def _private_module(name: str, row: Sequence[str]) -> ModuleType:
    """A module that takes its names from a row of the alias table."""
    module = ModuleType(name)
    renamed = dict(entry.split("=") for entry in row if "=" in entry)

    def lookup(attribute: str) -> Any:
        if attribute in renamed:
            return _load(renamed[attribute])
        if not attribute.startswith("__"):
            for source in (entry for entry in row if "=" not in entry):
                if hasattr(_load(source), attribute):
                    return getattr(_load(source), attribute)
            if _find_private(f"{name}.{attribute}") is not None:
                return importlib.import_module(f"{name}.{attribute}")
        raise _lazy.missing_name(name, attribute)

    vars(module).update(__getattr__=lookup, __path__=[])
    return module


def _find_private(name: str) -> ModuleType | None:
    from headrace._alias.table import PRIVATE_PATHS, PROTO_PACKAGES

    path = name.removeprefix("tensorflow.")
    if name.endswith("_pb2"):
        return _load("_engine.formats.protos").module_for(name)
    known = [*PRIVATE_PATHS, *PROTO_PACKAGES]
    if any(each == path or each.startswith(f"{path}.") for each in known):
        return _private_module(name, PRIVATE_PATHS.get(path, ()))
    return None


class _Finder:
    """Finds and loads `tensorflow` and everything below it."""

    def __init__(self, tf1: bool) -> None:
        self.tf1 = tf1

    def _find(self, name: str) -> ModuleType | None:
        parent, _, child = name.rpartition(".")
        if not parent:
            return _load("compat.v1" if self.tf1 else "")
        module = _find_private(name) or getattr(sys.modules[parent], child, None)
        return module if isinstance(module, ModuleType) else None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] != "tensorflow":
            return None
        module = self._find(name)
        if module is None:
            raise ModuleNotFoundError(
                f"No module named {name!r}. If TensorFlow has it, headrace does not provide it.",
                name=name,
            )
        return importlib.machinery.ModuleSpec(name, self, loader_state=module, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        # The import system returns whatever stands under the name afterwards.
        spec = stand_in.__spec__
        assert spec is not None
        if spec.loader_state.__spec__ is None:
            spec.loader_state.__spec__ = spec
        sys.modules[spec.name] = spec.loader_state


def alias_tensorflow(tf1: bool = False) -> None:
    """Make `import tensorflow` give headrace, in this process and in those that it starts.

    With `tf1`, it gives the names and defaults of TensorFlow 1.15.
    """
    for finder in sys.meta_path:
        if isinstance(finder, _Finder):
            if finder.tf1 != tf1:
                raise RuntimeError(f"tensorflow is already an alias, with tf1={finder.tf1}.")
            return
    if "tensorflow" in sys.modules:
        raise RuntimeError("TensorFlow is already imported. Call alias_tensorflow() before that.")
    sys.meta_path.insert(0, _Finder(tf1))
    sys.path.append(SHIM_FOLDER)  # A spawned worker takes over its parent's sys.path.
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, [SHIM_FOLDER, *paths])))
    os.environ[TF1_VARIABLE] = "1" if tf1 else ""
    if tf1:
        v1 = _load("compat.v1")
        v1.__version__ = v1.VERSION = "1.15.5"
        v1.disable_v2_behavior()
