"""What tests ask about the build and the machine."""

from __future__ import annotations

import functools
import importlib.util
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
    """Whether there is a GPU. None counts as a CUDA device of some capability."""
    return bool(gpu_device_name()) and not cuda_only and min_cuda_compute_capability is None


def is_built_with_cuda() -> bool:
    """False: the package itself holds no code for a GPU."""
    return False


is_built_with_rocm = is_built_with_gpu_support = is_built_with_cuda


def is_built_with_xla() -> bool:
    """Whether the XLA back end can be loaded."""
    modules = ("headrace._engine.backends.xla", "jax")
    return all(importlib.util.find_spec(name) is not None for name in modules)


def disable_with_predicate(pred: Callable[[], bool], skip_message: str) -> Callable[..., Any]:
    """Decorator that skips a test method if `pred()` is true when it is about to run."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            return self.skipTest(skip_message) if pred() else method(self, *args, **kwargs)

        return wrapper

    return decorate
