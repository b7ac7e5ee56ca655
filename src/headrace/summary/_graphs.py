"""Graphs for TensorBoard."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.graph import Graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import executing_eagerly
from headrace._engine.formats import protos
from headrace.summary._writing import record

__all__ = ["graph"]


def graph(graph_data: Any) -> bool:
    """Log a Graph or GraphDef, such as `function.get_concrete_function(x).graph`."""
    if not executing_eagerly():
        raise ValueError("graph() cannot be invoked inside a graph context.")
    message = graph_data.as_graph_def() if isinstance(graph_data, Graph) else graph_data
    if not isinstance(message, protos.GraphDef):
        raise ValueError(f"graph_data must be a Graph or a GraphDef, got {type(graph_data)}.")

    def write_at(handle: Any, step: Any) -> Any:
        return raw.WriteGraphSummary(handle, step, message.SerializeToString())

    return bool(record(write_at, 0, None, "graph"))
