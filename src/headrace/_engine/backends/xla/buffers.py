"""Moves arrays to devices, and knows when a program may overwrite a variable's memory."""

from __future__ import annotations

import weakref
from sys import getrefcount
from typing import Any

import jax
import numpy as np

from headrace._engine.backends.xla.values import is_traced
from headrace._engine.core.resources import VariableCell

# The version of each variable that a program last gave it: no other library shares that buffer.
_written: weakref.WeakKeyDictionary[VariableCell, int] = weakref.WeakKeyDictionary()


def _references(cell: VariableCell) -> int:
    return getrefcount(cell.value)


_probe = VariableCell()
_probe.value = object()
_UNSHARED = _references(_probe)


def placed(value: Any, device: Any) -> Any:
    """An array on one of JAX's devices, or on the host if that is None."""
    if device is None:
        return np.asarray(value)
    if is_traced(value) and value.sharding.device_set == {device}:
        return value
    return jax.device_put(value, device)


def for_overwriting(cell: VariableCell, device: Any) -> Any:
    """A variable's value on a device, in memory that nothing else sees."""
    if _written.get(cell) == cell.version and _references(cell) == _UNSHARED:
        return placed(cell.value, device)
    # Sending an array of the host may share its memory, whatever is asked: so it is copied there.
    return jax.device_put(placed(cell.value, device), device, may_alias=False)


def assign_result(cell: VariableCell, value: Any) -> None:
    """Give a variable an array that a program has just made."""
    cell.assign(value)
    _written[cell] = cell.version
