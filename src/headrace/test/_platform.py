"""What tests ask about the build and the machine."""

from __future__ import annotations

import functools
import importlib.util
import pkgutil
from collections.abc import Callable
from typing import Any

from headrace import config

__all__ = [
    "disable_with_predicate", "gpu_device_name", "is_built_with_cuda", "is_built_with_gpu_support",
    "is_built_with_rocm", "is_built_with_xla", "is_gpu_available",
]  # fmt: skip


def gpu_device_name() -> str:
    """The name of the first GPU, or an empty string."""
    return next((device.name for device in config.list_logical_devices("GPU")), "")


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether a GPU is visible, or one from NVIDIA, or one of at least some (major, minor)."""
    if not cuda_only and min_cuda_compute_capability is None:
        return bool(config.get_visible_devices("GPU"))
    found = map(config.experimental.get_device_details, config.get_visible_devices("GPU"))
    versions = [each["compute_capability"] for each in found if "compute_capability" in each]
    return any(version >= tuple(min_cuda_compute_capability or ()) for version in versions)


def _has_plugin(prefix: str) -> bool:
    spec = importlib.util.find_spec("jax_plugins")
    folders = spec.submodule_search_locations if spec else None
    return any(module.name.startswith(prefix) for module in pkgutil.iter_modules(folders or []))


def is_built_with_cuda() -> bool:
    """Whether JAX's plugin for NVIDIA GPUs is installed."""
    return _has_plugin("xla_cuda")


def is_built_with_rocm() -> bool:
    """Whether JAX's plugin for AMD GPUs is installed."""
    return _has_plugin("xla_rocm")


def is_built_with_gpu_support() -> bool:
    """Whether either of those plugins is installed."""
    return is_built_with_cuda() or is_built_with_rocm()


def is_built_with_xla() -> bool:
    """Whether the XLA back end can be loaded."""
    return importlib.util.find_spec("jax") is not None


def disable_with_predicate(pred: Callable[[], bool], skip_message: str) -> Callable[..., Any]:
    """Decorator that skips a test method if `pred()` is true when it is about to run."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            return self.skipTest(skip_message) if pred() else method(self, *args, **kwargs)

        return wrapper

    return decorate
