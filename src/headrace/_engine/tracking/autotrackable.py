"""Objects whose attributes are their children in the object graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._engine.core.trackable import AWAITED, DEPENDENCIES, Trackable
from headrace._engine.tracking.containers import is_tracked

UNTRACKED = "_self_untracked_names"
ANY_NAME = ...  # What awaits this key is told of every child that is set later.
RECORDS = frozenset({AWAITED, DEPENDENCIES, UNTRACKED, "_self_setattr_tracking"})


class NoDependency:
    """Assigning `NoDependency(value)` to an attribute stores `value` without tracking it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class AutoTrackable(Trackable):
    """A Trackable that needs no call to declare its children.

    Attributes are stored as they are given, and searched when something is saved or restored.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, NoDependency) or not own.get("_self_setattr_tracking", True):
            value = value.value if isinstance(value, NoDependency) else value
            if own.get(name) is not value:
                own.setdefault(UNTRACKED, set()).add(name)
        elif UNTRACKED in own and own.get(name) is not value:
            own[UNTRACKED].discard(name)
        super().__setattr__(name, value)
        if AWAITED in own and name not in own.get(UNTRACKED, ()):
            self._handle_deferred_dependencies(name, value)
            if ANY_NAME in own[AWAITED] and is_tracked(value):
                own[AWAITED][ANY_NAME](value)

    def _no_dependency(self, value: Any) -> NoDependency:
        return NoDependency(value)

    def __delattr__(self, name: str) -> None:
        self._delete_tracking(name)
        super().__delattr__(name)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        own = vars(self)
        attributes = dict(own)
        if save_type == "savedmodel":  # It also holds the functions that the class defines.
            for name in dir(type(self)):
                if name not in own and _is_function(getattr(type(self), name, None)):
                    attributes[name] = getattr(self, name)
        skipped = RECORDS | own.get(UNTRACKED, set())
        children = {
            name: value
            for name, value in attributes.items()
            if name not in skipped and is_tracked(value)
            if save_type == "savedmodel" or not _is_function(value)
        }
        return children | {
            name: child
            for name, child in super()._trackable_children(save_type, **kwargs).items()
            if name not in own or (name in skipped and not _is_function(child))
        }


def _is_function(value: Any) -> bool:
    return isinstance(value, Trackable) and any(
        hasattr(type(value), method) for method in ("get_concrete_function", "call_flat")
    )


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorator for a method whose assignments to `self` add no children."""

    @functools.wraps(method)
    def untracked(self: Any, *args: Any, **kwargs: Any) -> Any:
        own = vars(self)
        before, own["_self_setattr_tracking"] = own.get("_self_setattr_tracking", True), False
        try:
            return method(self, *args, **kwargs)
        finally:
            own["_self_setattr_tracking"] = before

    return untracked
