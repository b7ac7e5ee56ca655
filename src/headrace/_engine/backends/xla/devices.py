"""Starts JAX, and finds its devices."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import logging
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.devices import HOST, DeviceSpec

_PLUGINS = ("jax_plugins", "libtpu")  # JAX reaches no accelerator without one of these.


def load_jax() -> ModuleType:
    """JAX, with as many host devices as are emulated. Call it before anything else uses JAX."""
    try:
        import jax
    except ImportError as error:
        raise errors.FailedPreconditionError.of(
            f"XLA needs JAX, which could not be imported ({error}). "
            "Install it with: pip install 'headrace[xla]'"
        ) from None
    if emulated_tpu_count() > max(jax.config.jax_num_cpu_devices, 1):  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # JAX has started: `accelerators` will say so.
            jax.config.update("jax_num_cpu_devices", emulated_tpu_count())
    return jax


def _count(variable: str) -> int:
    text = os.environ.get(variable) or "0"
    if not text.isdecimal():
        raise ValueError(f"{variable} must be a number of devices, got {text!r}.")
    return int(text)


def emulated_tpu_count() -> int:
    """How many host devices stand in for TPU cores."""
    return _count("HEADRACE_EMULATED_TPUS")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """JAX warns of hardware that it has no plugin for. Finding none is no news here."""
    logger = logging.getLogger("jax")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@functools.cache
def host_device() -> Any:
    """JAX's device for the CPU."""
    with _quietly():
        return load_jax().local_devices(backend="cpu")[0]


def _real_devices(platform: str) -> list[Any]:
    if not any(map(importlib.util.find_spec, _PLUGINS)) or not importlib.util.find_spec("jax"):
        return []
    try:
        with _quietly():
            return load_jax().local_devices(backend=platform)
    except RuntimeError:
        return []


def _emulated_tpus(count: int) -> list[Any]:
    host_device()
    found = load_jax().local_devices(backend="cpu")
    if len(found) < count:
        raise errors.FailedPreconditionError.of(
            f"HEADRACE_EMULATED_TPUS is {count}, but JAX has already started with {len(found)} "
            f"CPU devices. List the devices before using JAX, or set JAX_NUM_CPU_DEVICES={count}."
        )
    return found[:count]


@functools.cache
def accelerators() -> dict[DeviceSpec, Any]:
    """JAX's device for each GPU and TPU core of this process."""
    count = emulated_tpu_count()
    found = {
        "GPU": _real_devices("gpu"),
        "TPU": _emulated_tpus(count) if count else _real_devices("tpu"),
    }
    return {
        HOST.replace(device_type=kind, device_index=index): device
        for kind, devices in found.items()
        for index, device in enumerate(devices)
    }
