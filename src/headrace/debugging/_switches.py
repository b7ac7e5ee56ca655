"""Switches that make every op report more."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.devices import HOST_NAME
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import describe
from headrace._engine.core.registry import OpDef
from headrace._engine.core.state import State, paused_recording, state
from headrace._engine.core.tensor import Tensor

__all__ = [
    "disable_check_numerics", "disable_traceback_filtering", "enable_check_numerics",
    "enable_traceback_filtering", "get_log_device_placement", "is_traceback_filtering_enabled",
    "set_log_device_placement",
]  # fmt: skip

_FULL_TRACEBACKS = "HEADRACE_FULL_TRACEBACKS"


class _Observer:
    """A recorder that stays on in every thread, and in functions traced while it is on."""

    follows_into_graphs = True

    def __init__(self, observe: Callable[[OpDef, Sequence[Tensor]], None]) -> None:
        self._observe = observe

    def record(self, op: OpDef, inputs: Any, outputs: Sequence[Tensor], attrs: Any) -> None:
        with paused_recording():
            self._observe(op, outputs)

    def variable_accessed(self, variable: Any) -> None:
        pass

    def switch(self, on: bool) -> None:
        for holder in (State, state):
            others = tuple(each for each in holder.recorders if each is not self)
            holder.recorders = (*others, self) if on else others


def _check_outputs(op: OpDef, outputs: Sequence[Tensor]) -> None:
    # Constants are infinite on purpose, as in a mask.
    for output in outputs if op.name not in ("Const", "Placeholder", "CheckNumericsV2") else ():
        if output.dtype.is_floating:
            message = f"Detected Infinity or NaN in an output of {describe(op.name, None)}"
            raw.CheckNumericsV2(output, message=message)


def _log_placement(op: OpDef, outputs: Sequence[Tensor]) -> None:
    device = (outputs[0].device if outputs else state.device) or HOST_NAME  # type: ignore[attr-defined]
    print(f"Executing op {op.name} in device {device}", file=sys.stderr)


_numerics, _placement = _Observer(_check_outputs), _Observer(_log_placement)


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Fail at the first op that gives NaN or infinity. The error shows a single line."""
    _numerics.switch(True)


def disable_check_numerics() -> None:
    """Undo `enable_check_numerics`."""
    _numerics.switch(False)


def set_log_device_placement(enabled: bool) -> None:
    """Print each op and its device to standard error."""
    _placement.switch(enabled)


def get_log_device_placement() -> bool:
    """What `set_log_device_placement` last set."""
    return _placement in State.recorders


def enable_traceback_filtering() -> None:
    """Hide headrace's own frames in tracebacks, which is the default."""
    os.environ.pop(_FULL_TRACEBACKS, None)


def disable_traceback_filtering() -> None:
    """Show headrace's own frames in tracebacks."""
    os.environ[_FULL_TRACEBACKS] = "1"


def is_traceback_filtering_enabled() -> bool:
    """Whether headrace's own frames are hidden."""
    return not os.environ.get(_FULL_TRACEBACKS)
