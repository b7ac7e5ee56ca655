"""The base of every object that checkpoints and SavedModels can reach."""

from __future__ import annotations


class Trackable:
    """A node of the object graph."""
