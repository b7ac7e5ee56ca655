"""The engine. This file joins the core's hooks to later layers, which load on first use."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core import hooks

# Most programs need these, so they are searched first.
_COMMON_OPS = ["basic", "arithmetic", "shapes", "variables"]


def _deferred(module: str, name: str) -> Callable[..., Any]:
    def first_call(*args: Any, **kwargs: Any) -> Any:
        function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        vars(hooks).update({key: function for key, old in vars(hooks).items() if old is first_call})
        return function(*args, **kwargs)

    return first_call


def _load_op_modules() -> Iterator[None]:
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), "ops")))
    names = [file.removesuffix(".py") for file in files if not file.startswith(("_", "."))]
    modules = [f"{__name__}.ops.{name}" for name in dict.fromkeys(_COMMON_OPS + names)]
    for module in modules + op_modules:
        importlib.import_module(module)
        yield None


# Further modules that define ops, in later layers or on top of the engine.
op_modules = [f"{__name__}.formats.checkpoints.kernels"]

hooks.load_op_modules = _load_op_modules
hooks.compile_function = _deferred("backends.cpu.runner", "compile_function")
hooks.run_op = _deferred("backends.cpu.eager", "run_op")
hooks.eager_traits = _deferred("backends.cpu.eager", "traits")
hooks.eager_recipe = _deferred("backends.cpu.eager", "recipe")
hooks.to_proto = _deferred("formats.core_protos", "to_proto")
hooks.variable_from_proto = _deferred("formats.core_protos", "variable_from_proto")
