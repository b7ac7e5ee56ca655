"""The variable that counts training steps."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.graph import Graph, get_default_graph
from headrace._engine.core.scopes import name_scope
from headrace._engine.core.state import executing_eagerly, override, state
from headrace.compat.v1._graphs import GraphKeys
from headrace.compat.v1._variable_scopes import get_variable

__all__ = [
    "assert_global_step", "create_global_step", "get_global_step", "get_or_create_global_step",
    "global_step",
]  # fmt: skip


def assert_global_step(global_step_tensor: Any) -> None:
    """Raise TypeError unless the value is an integer scalar."""
    step = global_step_tensor
    if not hasattr(step, "__tf_tensor__") or not step.dtype.is_integer or step.shape.rank:
        raise TypeError(f"The global step must be an integer scalar, got {step!r}.")


def get_global_step(graph: Graph | None = None) -> Any:
    """The global step of a graph, or None if it has none."""
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    found = found or graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0")
    if not found:
        return None
    assert_global_step(found[0])
    return found[0]


def create_global_step(graph: Graph | None = None) -> Any:
    """Make the global step. Raises ValueError if there is one."""
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with override(state, graph=graph or state.graph), name_scope(""):
        keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        step = get_variable(
            "global_step", [], dtypes.int64, _zero, trainable=False, collections=keys
        )
        if executing_eagerly():
            get_default_graph().add_to_collection(GraphKeys.GLOBAL_STEP, step)
        return step


def _zero(shape: Any, dtype: Any) -> int:
    return 0


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """The global step, made on first use."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The current value of the global step."""
    return int(global_step_tensor if sess is None else sess.run(global_step_tensor))
