"""Graphs, placeholders and Sessions."""

from __future__ import annotations

from typing import Any

from headrace._engine.backends.session import InteractiveSession, Session, get_default_session
from headrace._engine.core.graph import get_default_graph, reset_default_graph, set_eager_by_default
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import Dimension, TensorShape
from headrace._engine.core.state import state
from headrace._engine.core.tensor import Tensor

__all__ = [
    "Dimension", "InteractiveSession", "Session", "disable_eager_execution", "get_default_graph",
    "get_default_session", "placeholder", "placeholder_with_default", "reset_default_graph",
]  # fmt: skip


def disable_eager_execution() -> None:
    """Send ops to the default graph from now on."""
    set_eager_by_default(False)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value each `Session.run` must feed."""
    if state.graph is None:
        raise RuntimeError(
            "tf.placeholder() is not compatible with eager execution. Call "
            "tf.compat.v1.disable_eager_execution() first, or use tf.function."
        )
    return raw.Placeholder(dtype=dtype, shape=TensorShape(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that has the value of `input` unless it is fed."""
    return raw.PlaceholderWithDefault(input, shape=TensorShape(shape), name=name)
