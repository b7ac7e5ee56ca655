"""Edits of a GraphDef that need no knowledge of its ops: pruning, cleaning and freezing."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.lookup import find_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.formats import protos
from headrace._engine.formats.graph_import import as_graph_def
from headrace._engine.formats.node_import import parse_edge


def node_name(edge: str) -> str:
    """The node that an input such as `^a` or `a:1` names."""
    return parse_edge(edge)[0]


def colocated_with(node: Any) -> list[str]:
    """The names of the nodes that a NodeDef must share a device with."""
    peers = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [peer.decode().removeprefix("loc:@") for peer in peers]


def _with_nodes(source: Any, nodes: Iterable[Any]) -> Any:
    result = protos.GraphDef(node=nodes, versions=source.versions)
    if source.HasField("library"):
        result.library.CopyFrom(source.library)
    return result


def extract_sub_graph(graph_def: Any, dest_nodes: Iterable[str]) -> Any:
    """A new GraphDef with only the nodes that `dest_nodes` need, in the same order."""
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list of names, not one string.")
    graph_def = as_graph_def(graph_def)
    nodes = {node.name: node for node in graph_def.node}
    pending, kept = list(dest_nodes), set()
    for name in pending:
        if name not in nodes:
            raise AssertionError(f"{name} is not in graph")  # The class that TensorFlow raises.
    while pending:
        name = pending.pop()
        if name not in kept and name in nodes:
            kept.add(name)
            pending += [*map(node_name, nodes[name].input), *colocated_with(nodes[name])]
    return _with_nodes(graph_def, [node for node in graph_def.node if node.name in kept])


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """A new GraphDef without CheckNumerics, and without Identity nodes that only pass a value."""
    graph_def, protected = as_graph_def(input_graph), set(protected_nodes or ())
    candidates = [n for n in graph_def.node if n.name not in protected and n.input]
    checks = {node.name for node in candidates if node.op == "CheckNumerics"}
    for node in graph_def.node:
        controls = [edge[1:] for edge in node.input if edge[0] == "^" and edge[1:] not in checks]
        protected.update(controls, colocated_with(node), [node.name] if controls else ())
    replaced = {
        node.name: node.input[0]
        for node in candidates
        if node.name in checks or (node.op == "Identity" and node.name not in protected)
    }
    result = _with_nodes(graph_def, [n for n in graph_def.node if n.name not in replaced])
    for node in result.node:
        edges = [edge for edge in node.input if edge[0] != "^" or edge[1:] not in replaced]
        node.input[:] = [_followed(edge, replaced) for edge in edges]
    return result


def _followed(edge: str, replaced: dict[str, str]) -> str:
    path = []
    while node_name(edge) in replaced:
        path.append(node_name(edge))
        if len(path) > len(replaced):
            raise ValueError(f"The graph has a cycle through {edge!r}.")
        edge = replaced[path[-1]]
    replaced.update(dict.fromkeys(path, edge))
    return edge


def tensor_shape_from_node_def_name(graph: Any, input_name: str) -> TensorShape:
    """The static shape of the tensor that a NodeDef's input names."""
    return graph.get_tensor_by_name(input_name + ":0" * (":" not in input_name)).shape


def must_run_on_cpu(node: Any, pin_variables_on_cpu: bool = False) -> bool:
    """Whether TensorFlow 1 would keep a node or NodeDef off a GPU."""
    node = getattr(node, "node_def", node)
    on_host = (dtypes.int32.as_datatype_enum, dtypes.string.as_datatype_enum)
    if node.op == "Const":
        return node.attr["dtype"].type in on_host
    if node.op in ("DynamicStitch", "ParallelDynamicStitch", "Cast"):
        return node.attr["SrcT" if node.op == "Cast" else "T"].type == on_host[0]
    op = find_op(node.op) if pin_variables_on_cpu else None
    return op is not None and any(a.is_ref and not a.dtype for a in op.signature.outputs)
