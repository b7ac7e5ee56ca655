"""Decides which files an op may touch."""

from __future__ import annotations

from headrace._engine.core.origin import Origin


def check_file_access(path: str, origin: Origin | None, writing: bool = False) -> None:
    """Raise PermissionDeniedError if the op at `origin` may not use `path`."""
