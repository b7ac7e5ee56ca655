"""What the compiler is asked to do."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.devices import placement

__all__ = ["get_experimental_options", "get_jit", "set_experimental_options", "set_jit"]

_options: dict[str, Any] = {}


def set_jit(enabled: bool | str) -> None:
    """Ask for XLA in every function and Session run that is first called from now on."""
    if enabled not in (True, False, None, "", "autoclustering"):
        raise ValueError(f"enabled must be a bool or 'autoclustering', got {enabled!r}.")
    placement.wants_xla = bool(enabled)


def get_jit() -> str:
    """The word "autoclustering" if `set_jit` is on, or else an empty string."""
    return "autoclustering" if placement.wants_xla else ""


def set_experimental_options(options: dict[str, Any]) -> None:
    """Hints for TensorFlow's graph optimizer. The compiler here chooses its own passes."""
    _options.update(options)


def get_experimental_options() -> dict[str, Any]:
    """What `set_experimental_options` has set."""
    return dict(_options)
