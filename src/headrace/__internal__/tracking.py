"""The classes of the object graph."""

from headrace._engine.core.trackable import Trackable
from headrace._engine.tracking.autotrackable import AutoTrackable, no_automatic_dependency_tracking

__all__ = ["AutoTrackable", "Trackable", "no_automatic_dependency_tracking"]
