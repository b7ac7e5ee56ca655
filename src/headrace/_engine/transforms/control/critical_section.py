"""`tf.CriticalSection`."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies, init_scope, op_scope
from headrace._engine.core.state import override, state


class _Open(threading.local):
    sections: tuple[CriticalSection, ...] = ()


_open = _Open()


class CriticalSection:
    """Runs functions one at a time, whichever threads call them. Equal `shared_name`s share."""

    def __init__(self, name: str | None = None, shared_name: str | None = None) -> None:
        with init_scope():
            self._handle = raw.MutexV2(shared_name=shared_name, name=name or "CriticalSection")

    @property
    def name(self) -> str:
        """The name of the node that holds the lock, in a graph."""
        return self._handle.op.name

    def execute(
        self, fn: Callable[[], Any], exclusive_resource_access: bool = True, name: Any = None
    ) -> Any:
        """Call `fn` while holding the lock. `exclusive_resource_access` is only a hint."""
        if self in _open.sections:
            raise ValueError(
                "Attempting to lock a CriticalSection in which we are already running would "
                "deadlock."
            )
        graph = state.graph
        with (
            op_scope(name, "critical_section_execute"),
            override(_open, sections=(*_open.sections, self)),
        ):
            hold = raw.MutexLock(self._handle)
            if graph is None:
                try:
                    return fn()
                finally:
                    raw.ConsumeMutexLock(hold)
            with control_dependencies([hold]):
                result = nest.map_structure(_passed_on, fn(), expand_composites=True)
            leaves = nest.flatten(result, expand_composites=True)
            with control_dependencies([leaf for leaf in leaves if leaf is not None]):
                released = raw.ConsumeMutexLock(hold)
            with control_dependencies([released]):
                return nest.map_structure(_passed_on, result, expand_composites=True)


def _passed_on(value: Any) -> Any:
    """A new node for a result, which waits for the open control dependencies."""
    if isinstance(value, Operation):
        with control_dependencies([value]):
            return raw.NoOp()
    return None if value is None else raw.Identity(value)
