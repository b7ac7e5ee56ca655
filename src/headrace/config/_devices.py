"""The devices that ops can run on."""

from __future__ import annotations

from typing import NamedTuple

__all__ = [
    "LogicalDevice", "PhysicalDevice", "get_visible_devices", "list_logical_devices",
    "list_physical_devices",
]  # fmt: skip


class PhysicalDevice(NamedTuple):
    """A piece of hardware."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that `tf.device` can name."""

    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware that headrace can use, or only that of one type such as "GPU"."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


get_visible_devices = list_physical_devices


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that `tf.device` can name, or only those of one type."""
    found = list_physical_devices(device_type)
    return [LogicalDevice(name.replace("physical_", ""), kind) for name, kind in found]
