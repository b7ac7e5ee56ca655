"""What libraries take from `tensorflow.python.eager.context`."""

from __future__ import annotations

import contextlib
from typing import Any

from headrace._engine.core.devices import DeviceSpec, placement
from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.state import current_scopes, eager_mode, executing_eagerly

__all__ = ["async_wait", "context", "eager_mode", "executing_eagerly", "graph_mode"]


def graph_mode() -> contextlib.AbstractContextManager[Any]:
    """Add the ops of the `with` block to the default graph."""
    return get_default_graph().as_default()


def async_wait() -> None:
    """Wait for pending eager ops. There are none, since each op ends before it returns."""


class _Context:
    executing_eagerly = staticmethod(executing_eagerly)

    @property
    def scope_name(self) -> str:
        return current_scopes().name

    @property
    def device_name(self) -> str:
        devices = [device for device in current_scopes().devices if isinstance(device, str)]
        return devices[-1] if devices else ""

    @property
    def device_spec(self) -> DeviceSpec:
        return DeviceSpec.from_string(self.device_name)

    def devices(self) -> list[str]:
        return [spec.to_string() for spec in placement.devices()]

    def clear_kernel_cache(self) -> None:
        """A hint to free memory. Plans die with their functions, and other caches are bounded."""


def context() -> _Context:
    """A view of this thread's state."""
    return _Context()


def _reset_context() -> None:
    """Forget the logical devices, so that a test can configure others. Variables survive."""
    placement.configuration, placement.is_fixed = None, False
    placement.hidden, placement.splits = set(), {}
