"""Branches, loops and maps."""

__all__: list[str] = []
