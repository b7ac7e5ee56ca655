"""Initializers of variables."""

__all__: list[str] = []
