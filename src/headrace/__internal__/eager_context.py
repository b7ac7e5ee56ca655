"""Switching to eager mode."""

from headrace._engine.core.state import eager_mode

__all__ = ["eager_mode"]
