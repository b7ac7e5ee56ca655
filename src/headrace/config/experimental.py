"""Older names for parts of `tf.config`, and switches that headrace has no need of."""

from headrace.config import _devices
from headrace.config._devices import (
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
)

VirtualDeviceConfiguration = _devices.LogicalDeviceConfiguration
get_virtual_device_configuration = _devices.get_logical_device_configuration
set_virtual_device_configuration = _devices.set_logical_device_configuration
set_visible_devices = _devices.set_visible_devices

__all__ = [
    "VirtualDeviceConfiguration", "get_virtual_device_configuration",
    "set_virtual_device_configuration", "set_visible_devices",
    "enable_op_determinism", "get_visible_devices", "is_op_determinism_enabled",
    "list_logical_devices", "list_physical_devices",
]  # fmt: skip

_determinism_requested = False


def enable_op_determinism() -> None:
    """Ask for the same results in every run, which the CPU kernels give anyway."""
    global _determinism_requested
    _determinism_requested = True


def is_op_determinism_enabled() -> bool:
    """Whether `enable_op_determinism` was called."""
    return _determinism_requested
