"""State that outlives one op: variables, tables, iterators and random counters."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.locks import new_lock
from headrace._engine.core.origin import Origin
from headrace._engine.core.state import state
from headrace._native import VariableCell as VariableCell

_T = TypeVar("_T")
_lock = new_lock()


def box(value: object) -> np.ndarray:
    """Wrap any object as the value of a scalar resource or variant tensor. `item()` unwraps."""
    array = np.empty((), object)
    array[()] = value
    return array


def uninitialized_error(name: str) -> errors.OpError:
    """What a VariableCell raises if it is read before its first assignment."""
    return errors.FailedPreconditionError.of(
        f"Could not find variable {name}: it is uninitialized. Run its initializer "
        "first, for example with sess.run(tf.compat.v1.global_variables_initializer())."
    )


class ResourceStore:
    """The state of eager mode, or of one Session."""

    def __init__(self) -> None:
        self._named: dict[Hashable, Any] = {}
        self._of_node: weakref.WeakKeyDictionary[Origin, Any] = weakref.WeakKeyDictionary()

    def get(self, key: Hashable, create: Callable[[], _T]) -> _T:
        """The resource under a key, made on first use. An Origin key dies with its node."""
        table: Any = self._of_node if isinstance(key, Origin) else self._named
        try:
            return table[key]
        except KeyError:
            with _lock:
                if key not in table:
                    table[key] = create()
                return table[key]

    def clear(self) -> None:
        """Forget every resource."""
        self._named.clear()
        self._of_node.clear()


eager_store = ResourceStore()


def current_store() -> ResourceStore:
    """The store of the running Session, or else that of eager mode."""
    return state.store or eager_store
