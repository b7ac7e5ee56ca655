"""Objects whose attributes are their children in the object graph."""

from __future__ import annotations

from headrace._engine.core.trackable import Trackable


class AutoTrackable(Trackable):
    """A Trackable that needs no call to declare its children."""
