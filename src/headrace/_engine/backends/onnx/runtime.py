"""Runs a lowered function on one of ONNX Runtime's execution providers."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.backends.onnx.models import optional_module, to_model
from headrace._engine.core import errors
from headrace._engine.core.function import Function
from headrace._engine.core.hooks import Runner

_SUFFIX = "ExecutionProvider"


def _plugin_devices(runtime: Any, name: str) -> list[Any]:
    """The devices of a provider that is a plug-in, as QNN's is from its version 2."""

    def devices() -> list[Any]:
        return [d for d in getattr(runtime, "get_ep_devices", list)() if d.ep_name == name]

    if not devices() and name == f"QNN{_SUFFIX}" and importlib.util.find_spec("onnxruntime_qnn"):
        library = importlib.import_module("onnxruntime_qnn").get_library_path()
        runtime.register_execution_provider_library(name, library)
    return devices()


def _session(model: Any, provider: str, options: Mapping[str, str]) -> Any:
    runtime = optional_module("onnxruntime")
    name = provider.removesuffix(_SUFFIX) + _SUFFIX
    settings = runtime.SessionOptions()
    settings.log_severity_level = 4  # Failures come back as exceptions.
    settings.intra_op_num_threads = _native.thread_count()
    # Host ops run between its calls, on the same cores.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if name != f"CPU{_SUFFIX}":
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = None
    if name in runtime.get_available_providers():
        providers = [(name, dict(options))]
    elif devices := _plugin_devices(runtime, name):
        settings.add_provider_for_devices(devices, dict(options))
    else:
        available = [each.removesuffix(_SUFFIX) for each in runtime.get_available_providers()]
        raise errors.UnavailableError.of(
            f"ONNX Runtime has no provider {provider!r} here, only {available}."
        )
    try:
        session = runtime.InferenceSession(
            model.SerializeToString(), settings, providers, enable_fallback=False
        )
    except Exception as error:
        raise errors.UnavailableError.of(
            f"The provider {provider!r} refused the model: {error}"
        ) from None
    if session.get_providers()[0] != name:
        raise errors.UnavailableError.of(f"ONNX Runtime could not start the provider {provider!r}.")
    session.disable_fallback()
    return session


def compile_function(function: Function, provider: str, options: Mapping[str, str]) -> Runner:
    """A callable on arrays for a cleaned function with fixed input shapes."""
    if all(tensor.shape.num_elements() == 0 for tensor in function.outputs):  # An empty batch.
        return lambda arrays: [np.empty(t.shape.as_list(), t.dtype.numpy) for t in function.outputs]
    inputs = [f"input_{index}" for index in range(len(function.inputs))]
    outputs = [f"output_{index}" for index in range(len(function.outputs))]
    session = _session(to_model(function, inputs, outputs), provider, options)

    def run(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        try:
            return session.run(outputs, dict(zip(inputs, arrays, strict=True)))
        except Exception as error:
            is_bad_data = type(error).__name__ == "InvalidArgument"
            raise (errors.InvalidArgumentError if is_bad_data else errors.InternalError).of(
                str(error)
            ) from None

    return run
