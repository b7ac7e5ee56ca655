"""Whether `tf.function` traces."""

from __future__ import annotations

from headrace._engine.core.state import settings

__all__ = [
    "experimental_functions_run_eagerly", "experimental_run_functions_eagerly",
    "functions_run_eagerly", "run_functions_eagerly",
]  # fmt: skip


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make every `tf.function` call its Python function directly, which helps debugging."""
    settings.run_functions_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """What `run_functions_eagerly` last set."""
    return settings.run_functions_eagerly


experimental_run_functions_eagerly = run_functions_eagerly
experimental_functions_run_eagerly = functions_run_eagerly
