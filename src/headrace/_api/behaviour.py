"""The switches between TensorFlow 1's behaviour and TensorFlow 2's."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.graph import get_default_graph, set_eager_by_default
from headrace._engine.core.state import executing_eagerly_outside_functions, settings

__all__ = [
    "control_flow_v2_enabled", "disable_control_flow_v2", "disable_eager_execution",
    "disable_resource_variables", "disable_tensor_equality", "disable_v2_behavior",
    "disable_v2_tensorshape", "enable_control_flow_v2", "enable_eager_execution",
    "enable_resource_variables", "enable_tensor_equality", "enable_v2_behavior",
    "enable_v2_tensorshape", "executing_eagerly_outside_functions", "resource_variables_enabled",
]  # fmt: skip


def tf2_enabled() -> bool:
    """Whether TensorFlow 2's behaviour is on."""
    return settings.tf2


def enable_tf2() -> None:
    """Set only the flag that `tf2_enabled` reports."""
    settings.tf2 = True


def disable_tf2() -> None:
    """Clear only the flag that `tf2_enabled` reports."""
    settings.tf2 = False


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> None:
    """Run ops at once from now on. The arguments are hints about placement and scheduling."""
    if not executing_eagerly_outside_functions() and get_default_graph().nodes:
        raise ValueError("tf.enable_eager_execution must be called at program startup.")
    set_eager_by_default(True)


def disable_eager_execution() -> None:
    """Send ops to the default graph from now on."""
    set_eager_by_default(False)


def enable_v2_tensorshape() -> None:
    """Make indexing a TensorShape give an int or None."""
    settings.plain_dimensions = True


def disable_v2_tensorshape() -> None:
    """Make indexing a TensorShape give a Dimension."""
    settings.plain_dimensions = False


def enable_tensor_equality() -> None:
    """Make `==` compare tensors by element, and tensors unhashable."""
    settings.tensor_equality = True


def disable_tensor_equality() -> None:
    """Make `==` compare tensors by identity, and tensors hashable."""
    settings.tensor_equality = False


def enable_v2_behavior() -> None:
    """Switch everything to TensorFlow 2's behaviour, which is the default."""
    enable_eager_execution()
    settings.tf2 = settings.plain_dimensions = settings.tensor_equality = True


def disable_v2_behavior() -> None:
    """Switch to TensorFlow 1's behaviour: graphs, Dimension objects and hashable tensors."""
    disable_eager_execution()
    settings.tf2 = settings.plain_dimensions = settings.tensor_equality = False


def _choose_implementation() -> None:
    """A hint. headrace has one kind of variable and one kind of control flow, which serve both."""


def _is_current_implementation() -> bool:
    """True: variables are always resources, and branches and loops always functions."""
    return True


enable_control_flow_v2 = disable_control_flow_v2 = _choose_implementation
enable_resource_variables = disable_resource_variables = _choose_implementation
control_flow_v2_enabled = resource_variables_enabled = _is_current_implementation
