"""The classes of the object graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from headrace._alias.absent import CheckpointInitialValueCallable
from headrace._alias.keras2 import offer_callback as register_session_provider
from headrace._engine.core.trackable import Trackable, TrackableReference as TrackableReference
from headrace._engine.tracking.autotrackable import AutoTrackable, no_automatic_dependency_tracking
from headrace._engine.tracking.wrappers import (
    TrackableDataStructure,
    sticky_attribute_assignment,
    wrap,
)

__all__ = [
    "AutoTrackable", "CheckpointInitialValueCallable", "DelegatingTrackableMixin", "Trackable",
    "TrackableDataStructure", "no_automatic_dependency_tracking", "register_session_provider",
    "sticky_attribute_assignment", "wrap",
]  # fmt: skip


class DelegatingTrackableMixin:
    """Makes a wrapper look, in checkpoints, like the Trackable that it wraps."""

    def __init__(self, trackable_obj: Any) -> None:
        vars(self)["_trackable"] = trackable_obj


for _name, _method in vars(Trackable).items():
    if callable(_method):
        _delegated = property(lambda self, name=_name: getattr(self._trackable, name))  # type: ignore[misc]
        setattr(DelegatingTrackableMixin, _name, _delegated)


@contextlib.contextmanager
def no_automatic_dependency_tracking_scope(obj: Any) -> Iterator[None]:
    """In the `with` block, assignments to `obj` add no children."""
    own = vars(obj)
    before, own["_self_setattr_tracking"] = own.get("_self_setattr_tracking", True), False
    try:
        yield
    finally:
        own["_self_setattr_tracking"] = before
