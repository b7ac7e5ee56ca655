"""Starts JAX, and finds its devices."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.devices import (
    ACCELERATORS,
    HOST,
    HOST_NAME,
    DeviceSpec,
    is_accelerator,
    placement,
)
from headrace._engine.core.extras import install_advice

# JAX reaches no accelerator of a kind without its package.
_PLUGINS = {"GPU": "jax_plugins", "TPU": "libtpu"}
JAX_RELEASE = (0, 10)  # The one that the extra `xla` installs.


def wrong_jax(jax: ModuleType, user: str) -> errors.OpError:
    """The error for a release of JAX that some part of headrace cannot use."""
    wanted = ".".join(map(str, JAX_RELEASE))
    return errors.FailedPreconditionError.of(
        f"{user} needs JAX {wanted}, but {jax.__version__} is installed. {install_advice('xla')}"
    )


@functools.cache
def load_jax() -> ModuleType:
    """JAX, with as many host devices as are emulated. Call it before anything else uses JAX."""
    # Programs ask for memory growth after they have listed the GPUs, which is too late for JAX.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        import jax
    except ImportError as error:
        raise errors.FailedPreconditionError.of(
            f"XLA needs JAX, which could not be imported ({error}). {install_advice('xla')}"
        ) from None
    if jax.__version_info__ < JAX_RELEASE:
        raise wrong_jax(jax, "XLA")
    if emulated_tpu_count() > max(jax.config.jax_num_cpu_devices, 1):  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # JAX has started: `accelerators` will say so.
            jax.config.update("jax_num_cpu_devices", emulated_tpu_count())
    return jax


def emulated_tpu_count() -> int:
    """How many host devices stand in for TPU cores."""
    text = os.environ.get("HEADRACE_EMULATED_TPUS") or "0"
    if not text.isdecimal():
        raise ValueError(f"HEADRACE_EMULATED_TPUS must be a number of devices, got {text!r}.")
    return int(text)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """JAX warns of hardware that it has no plugin for. Finding none is no news here."""
    import logging  # Every Session imports this module, and few get here.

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


def _real_devices(kind: str) -> list[Any]:
    if not all(map(importlib.util.find_spec, (_PLUGINS[kind], "jax"))):
        return []
    try:
        with _quietly():
            return load_jax().local_devices(backend=kind.lower())
    except RuntimeError:
        return []
    except errors.FailedPreconditionError as error:  # The program can still run on the CPU.
        warnings.warn(f"No {kind} can be used. {error.message}", RuntimeWarning, stacklevel=2)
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
def physical_devices(kind: str) -> list[Any]:
    """JAX's devices of one kind, "GPU" or "TPU", in this process."""
    count = emulated_tpu_count() if kind == "TPU" else 0
    return _emulated_tpus(count) if count else _real_devices(kind)


def count_devices(kind: str) -> int:
    """How many physical devices of a kind there are."""
    return len(physical_devices(kind))


def accelerators() -> dict[DeviceSpec, Any]:
    """JAX's device for each logical GPU and TPU core."""
    return {
        HOST.replace(device_type=kind, device_index=index): physical_devices(kind)[physical]
        for kind in ACCELERATORS
        for index, physical in enumerate(placement.physical_indices(kind))
    }


@functools.cache
def _by_name() -> dict[str, Any]:
    return {spec.to_string(): device for spec, device in accelerators().items()}


def jax_device(name: str) -> Any:
    """JAX's device for the full name of a logical device."""
    if not is_accelerator(name):
        return host_device()
    if name not in _by_name():
        load_jax()
        raise errors.NotFoundError.of(f"There is no {name}, only {[HOST_NAME, *_by_name()]}.")
    placement.activate()
    return _by_name()[name]


def name_of(array: Any, likely: str | None = None) -> str | None:
    """The logical device that holds a JAX array, or its first shard. Several may fit."""
    holders, names = array.sharding.device_set, _by_name()
    placement.activate()
    if likely in names and names[likely] in holders:
        return likely
    return next((name for name, device in names.items() if device in holders), None)


def copy_to(array: Any, name: str) -> Any:
    """An array of the host or of any device, on a logical device."""
    device, jax = jax_device(name), load_jax()
    with jax.enable_x64(True):
        return jax.device_put(array, device)
