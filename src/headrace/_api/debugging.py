"""Printing, assertions and Python callbacks."""

__all__: list[str] = []
