"""The engine. This file joins the core's hooks to later layers, which load on first use."""

from __future__ import annotations

import functools
import importlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core import hooks


def _deferred(module: str, name: str) -> Callable[..., Any]:
    def first_call(*args: Any, **kwargs: Any) -> Any:
        function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        vars(hooks).update({key: function for key, old in vars(hooks).items() if old is first_call})
        return function(*args, **kwargs)

    return first_call


@functools.cache
def _op_sources() -> dict[str, bytes]:
    folder = os.path.join(os.path.dirname(__file__), "ops")
    sources = {}
    for file in sorted(os.listdir(folder)):
        if file.endswith(".py") and not file.startswith(("_", ".")):
            with open(os.path.join(folder, file), "rb") as source:
                sources[f"{__name__}.ops.{file[:-3]}"] = source.read()
    return sources


def _load_op_modules(op_type: str = "") -> Iterator[None]:
    # Searching the text is far quicker than importing, so modules that name the op come first.
    sources, quoted = _op_sources(), f'"{op_type}"'.encode()
    likely = (module for module, text in sources.items() if quoted in text)
    for module in itertools.chain(likely, _FORMAT_OPS, _DATASET_OPS, sources, _RARE_OPS):
        importlib.import_module(module)
        yield None


_FORMAT_OPS = [
    f"{__name__}.formats.{module}"
    for module in ("checkpoints.kernels", "message_ops", "record_reader")
]
# The one place where the engine names packages above it. A model file may hold their ops before the
# program has touched them, so they are imported, only to register those ops; nothing of theirs is
# called from here. The rare ones are heavy, and are searched last.
_DATASET_OPS = ["headrace.data._ops"]
_RARE_OPS = ["headrace.distribute._workers.ops", "headrace.offload._executors"]

hooks.load_op_modules = _load_op_modules
hooks.compile_function = _deferred("backends.cpu.runner", "compile_function")
hooks.run_op = _deferred("backends.cpu.eager", "run_op")
hooks.eager_traits = _deferred("backends.cpu.eager", "traits")
hooks.eager_recipe = _deferred("backends.cpu.eager", "recipe")
hooks.count_devices = _deferred("backends.xla.devices", "count_devices")
hooks.device_of = _deferred("backends.placing", "device_of")
hooks.move_tensor = _deferred("backends.placing", "moved")
hooks.needs_placing = _deferred("backends.placing", "needs_placing")
hooks.place_call = _deferred("backends.placing", "call_function")
hooks.place_op = _deferred("backends.placing", "run_op")
hooks.compiler_text = _deferred("backends.placing", "compiler_text")
hooks.to_proto = _deferred("formats.core_protos", "to_proto")
hooks.variable_from_proto = _deferred("formats.core_protos", "variable_from_proto")
hooks.branch_gradient = _deferred("transforms.control.branch_gradients", "branch_gradient")
hooks.loop_gradient = _deferred("transforms.control.loop_gradients", "loop_gradient")
hooks.run_on_cores = _deferred("backends.xla.replicas", "run_on_cores")
hooks.make_tensor_proto = _deferred("formats.tensor_protos", "make_tensor_proto")
hooks.new_tensor_proto = _deferred("formats.protos", "TensorProto")
hooks.read_tensor_proto = _deferred("formats.tensor_protos", "read_tensor")
