"""The devices that ops can run on."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._engine.core import hooks
from headrace._engine.core.devices import ACCELERATORS, placement

__all__ = [
    "LogicalDevice", "LogicalDeviceConfiguration", "PhysicalDevice",
    "get_logical_device_configuration", "get_soft_device_placement", "get_visible_devices",
    "list_logical_devices", "list_physical_devices", "set_logical_device_configuration",
    "set_soft_device_placement", "set_visible_devices",
]  # fmt: skip


class PhysicalDevice(NamedTuple):
    """A piece of hardware."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that `tf.device` can name."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One logical device's share of a physical one. A CPU takes none of these settings."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


def identify(device: Any) -> tuple[str, int]:
    """The kind and the index of a physical device."""
    found = list_physical_devices(device.device_type) if isinstance(device, PhysicalDevice) else []
    if device not in found:
        raise ValueError(f"Unrecognized device: {device!r}.")
    return device.device_type, found.index(device)


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware that headrace can use, or only that of one type such as "GPU"."""
    return [
        PhysicalDevice(f"/physical_device:{kind}:{index}", kind)
        for kind in ("CPU", *ACCELERATORS)
        if device_type in (None, kind)
        for index in range(1 if kind == "CPU" else hooks.count_devices(kind))
    ]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that `set_visible_devices` has not hidden."""
    return [x for x in list_physical_devices(device_type) if identify(x) not in placement.hidden]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Use only these devices, or among those of `device_type` only these. The CPU must stay."""
    shown = set(map(identify, [devices] if isinstance(devices, PhysicalDevice) else devices))
    concerned = set(map(identify, list_physical_devices(device_type)))
    if ("CPU", 0) in concerned and not shown:
        raise ValueError("The CPU cannot be hidden.")
    hidden = (placement.hidden | concerned) - shown - {("CPU", 0)}
    if placement.is_fixed and hidden != placement.hidden:
        raise RuntimeError("Visible devices cannot be modified after being initialized.")
    placement.hidden = hidden


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that `tf.device` can name, or only those of one type."""
    found = [(spec.device_type or "", spec.device_index) for spec in placement.devices(device_type)]
    return [LogicalDevice(f"/device:{kind}:{index}", kind) for kind, index in found]


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Present one physical device as several. Call it before the devices are first used."""
    key, wanted = identify(device), list(logical_devices)
    if key[0] == "TPU":
        raise ValueError("A TPU core cannot be split into logical devices.")
    if key[0] == "CPU" and (not wanted or any(x != LogicalDeviceConfiguration() for x in wanted)):
        raise ValueError(
            "A CPU needs at least one logical device, with no memory limit or priority."
        )
    if key[0] == "GPU" and (not wanted or any(x.memory_limit is None for x in wanted)):
        raise ValueError("A GPU needs at least one logical device, each with a memory limit.")
    if any(each.experimental_device_ordinal is not None for each in wanted):
        raise NotImplementedError("Logical devices are numbered in their order, with no ordinal.")
    if placement.is_fixed and wanted != get_logical_device_configuration(device):
        raise RuntimeError("Virtual devices cannot be modified after being initialized.")
    if key[0] == "CPU":
        placement.configuration = wanted
        return
    placement.splits[key] = wanted
    warnings.warn(
        "The logical devices of a GPU share its memory, and memory_limit is not enforced. "
        "XLA_PYTHON_CLIENT_MEM_FRACTION caps what the process takes.",
        RuntimeWarning,
        stacklevel=2,
    )


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """What `set_logical_device_configuration` last set."""
    key = identify(device)
    return placement.configuration if key[0] == "CPU" else placement.splits.get(key)


def set_soft_device_placement(enabled: bool) -> None:
    """Choose whether the CPU stands in for a device that is missing or cannot run an op."""
    placement.is_soft = bool(enabled)


def get_soft_device_placement() -> bool:
    """What `set_soft_device_placement` last set."""
    return placement.is_soft
