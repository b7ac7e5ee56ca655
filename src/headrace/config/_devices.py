"""The devices that ops can run on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._engine.core.devices import placement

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


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")


def _check_known(device: Any) -> None:
    if device != _CPU:
        raise ValueError(f"Unrecognized device: {device!r}.")


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware that headrace can use, or only that of one type such as "GPU"."""
    return [_CPU] if device_type in (None, "CPU") else []


get_visible_devices = list_physical_devices


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Use only these devices, or among those of `device_type` only these. The CPU must stay."""
    listed = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for device in listed:
        _check_known(device)
    if not listed and device_type in (None, "CPU"):
        raise ValueError("The CPU cannot be hidden.")


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that `tf.device` can name, or only those of one type."""
    found = placement.devices() if device_type in (None, "CPU") else []
    return [LogicalDevice(f"/device:CPU:{spec.device_index}", "CPU") for spec in found]


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Present one physical device as several. Call it before the devices are first used."""
    _check_known(device)
    wanted = list(logical_devices)
    if not wanted or any(each != LogicalDeviceConfiguration() for each in wanted):
        raise ValueError(
            "A CPU needs at least one logical device, with no memory limit or priority."
        )
    if placement.is_fixed and wanted != placement.configuration:
        raise RuntimeError("Virtual devices cannot be modified after being initialized.")
    placement.configuration = wanted


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """What `set_logical_device_configuration` last set."""
    _check_known(device)
    return placement.configuration


def set_soft_device_placement(enabled: bool) -> None:
    """Choose whether an eager request for a missing device falls back to the CPU, or fails."""
    placement.is_soft = bool(enabled)


def get_soft_device_placement() -> bool:
    """What `set_soft_device_placement` last set."""
    return placement.is_soft
