"""The top level's functions on strings."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace.strings._basic import as_string

__all__ = ["as_string", "fingerprint"]


def fingerprint(data: Any, method: Any = "farmhash64", name: str | None = None) -> Any:
    """Eight bytes for each row of `data`, which are the same on every machine."""
    return raw.Fingerprint(data, method, name=name)
