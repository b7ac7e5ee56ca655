"""The memory, the precision and the description of accelerators."""

from __future__ import annotations

from typing import Any

from headrace._engine.backends.xla import devices
from headrace._engine.core.devices import HOST, DeviceSpec, placement
from headrace.config._devices import PhysicalDevice, identify

_growth: dict[tuple[str, int], bool] = {}


def _gpu(device: PhysicalDevice) -> tuple[str, int]:
    key = identify(device)
    if key[0] != "GPU":
        raise ValueError(f"Only a GPU has memory growth, not {device.name}.")
    return key


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """A hint: a GPU's memory is always taken as it is needed."""
    _growth[_gpu(device)] = bool(enable)


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    """What `set_memory_growth` last set."""
    return _growth.get(_gpu(device))


def get_memory_info(device: str) -> dict[str, int]:
    """The bytes that are in use on an accelerator such as "GPU:0", now and at their peak."""
    spec = HOST.make_merged_spec(DeviceSpec.from_string(device))
    if spec not in placement.devices(spec.device_type):
        raise ValueError(f"No matching devices found for {device!r}.")
    stats = spec.device_type != "CPU" and devices.jax_device(spec.to_string()).memory_stats()
    if not stats:
        raise ValueError(f"The memory of {device!r} is not tracked.")
    return {"current": stats["bytes_in_use"], "peak": stats["peak_bytes_in_use"]}


def get_memory_usage(device: str) -> int:
    """The bytes that are in use on an accelerator."""
    return get_memory_info(device)["current"]


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    """An accelerator's `device_name`, and the `compute_capability` of a CUDA GPU."""
    kind, index = identify(device)
    if kind == "CPU":
        return {}
    found = devices.physical_devices(kind)[index]
    details: dict[str, Any] = {"device_name": found.device_kind}
    version = str(getattr(found, "compute_capability", "")).split(".")
    if len(version) == 2 and all(map(str.isdecimal, version)):
        details["compute_capability"] = tuple(map(int, version))
    return details


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Let accelerators round the inputs of float32 products, which by default they may not."""
    placement.allows_tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    """What `enable_tensor_float_32_execution` last set."""
    return placement.allows_tensor_float_32
