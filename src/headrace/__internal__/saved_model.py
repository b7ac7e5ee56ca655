"""Registering classes for loaded SavedModels."""

from headrace._engine.tracking import revived as load

__all__ = ["load"]
