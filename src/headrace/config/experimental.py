"""Older names for parts of `tf.config`, and the settings of accelerators."""

from headrace._engine.core.devices import placement
from headrace.config import _devices
from headrace.config._devices import (
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
)
from headrace.config._hardware import (
    enable_tensor_float_32_execution,
    get_device_details,
    get_memory_growth,
    get_memory_info,
    get_memory_usage,
    set_memory_growth,
    tensor_float_32_execution_enabled,
)

VirtualDeviceConfiguration = _devices.LogicalDeviceConfiguration
get_virtual_device_configuration = _devices.get_logical_device_configuration
set_virtual_device_configuration = _devices.set_logical_device_configuration
set_visible_devices = _devices.set_visible_devices

__all__ = [
    "VirtualDeviceConfiguration", "get_virtual_device_configuration",
    "set_virtual_device_configuration", "set_visible_devices",
    "enable_op_determinism", "get_visible_devices", "is_op_determinism_enabled",
    "list_logical_devices", "list_physical_devices", "enable_tensor_float_32_execution",
    "get_device_details", "get_memory_growth", "get_memory_info", "get_memory_usage",
    "set_memory_growth", "tensor_float_32_execution_enabled",
]  # fmt: skip


def enable_op_determinism() -> None:
    """Ask for the same results in every run, which the CPU kernels give anyway.

    On a GPU it holds for the programs that are compiled from now on.
    """
    placement.is_deterministic = True


def is_op_determinism_enabled() -> bool:
    """Whether `enable_op_determinism` was called."""
    return placement.is_deterministic


def disable_op_determinism() -> None:
    """Undo `enable_op_determinism`. TensorFlow has this only in a private module."""
    placement.is_deterministic = False
