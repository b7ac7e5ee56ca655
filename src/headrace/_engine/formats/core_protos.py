"""The protobuf forms of the core's objects, which it reaches through its hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.variable import VariableAggregation, VariableSynchronization
from headrace._engine.formats import graph_export, protos
from headrace._engine.formats.tensor_protos import shape_proto
from headrace._engine.transforms.legacy.variables import handle_for


def _variable_def(variable: Any, export_scope: str | None = None) -> Any:
    if variable.graph is None:
        raise RuntimeError("A variable has a VariableDef only in a graph, not in eager mode.")
    prefix = export_scope.rstrip("/") + "/" if export_scope else ""
    ref = getattr(variable, "_ref", None)
    stored = variable.handle if ref is None else ref
    if not stored.name.startswith(prefix):
        return None
    elements = {
        "variable_name": stored,
        "initializer_name": variable.initializer,
        "snapshot_name": variable._graph_element,
        "initial_value_name": variable._initial_value,
    }
    return protos.VariableDef(
        **{key: x.name.removeprefix(prefix) for key, x in elements.items() if x is not None},
        is_resource=ref is None,
        trainable=variable.trainable,
        synchronization=variable.synchronization.value,
        aggregation=variable.aggregation.value,
    )


def variable_from_proto(variable: Any, proto: Any, import_scope: str | None = None) -> None:
    """Fill in a new variable from a VariableDef, whose nodes are in the default graph."""
    graph, prefix = get_default_graph(), import_scope.rstrip("/") + "/" if import_scope else ""

    def element(name: str) -> Any:
        return graph.as_graph_element(prefix + name) if name else None

    stored = element(proto.variable_name)
    variable.name = stored.name
    variable.dtype, variable.shape = stored.dtype, stored.shape
    if proto.is_resource:
        variable.handle = stored
        variable.shape, variable.dtype = stored.contents
    else:  # A handle to the same storage lets it behave like any other variable.
        variable._ref, variable.handle = stored, handle_for(stored.op)
    variable.initializer = element(proto.initializer_name)
    variable._graph_element = element(proto.snapshot_name)
    variable._initial_value = element(proto.initial_value_name)
    variable._initialized_by_call = False
    variable.trainable = proto.trainable
    variable.synchronization = VariableSynchronization(proto.synchronization)
    variable.aggregation = VariableAggregation(proto.aggregation)


_WRITERS: dict[str, Callable[..., Any]] = {
    "function_def": graph_export.function_def,
    "graph_def": graph_export.graph_def,
    "node_def": graph_export.node_def,
    "op_def": graph_export.op_def,
    "shape": shape_proto,
    "variable_def": _variable_def,
}


def to_proto(kind: str, value: Any, **options: Any) -> Any:
    """The message of the given kind for a core object."""
    return _WRITERS[kind](value, **options)
