"""Adds the nodes of a GraphDef to a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.graph import Graph, Operation, get_default_graph
from headrace._engine.core.state import state
from headrace._engine.formats import protos
from headrace._engine.formats.function_library import GRAPH_VERSION, FunctionLibrary
from headrace._engine.formats.node_import import Edge, NodeImporter, output_of, parse_edge

UNBOUND = "$unbound_inputs_"  # Marks an input from outside the scope that was exported.


def as_graph_def(message: Any) -> Any:
    """Our own GraphDef for one that may come from another library's copy of the class."""
    if isinstance(message, protos.GraphDef):
        return message
    if getattr(getattr(message, "DESCRIPTOR", None), "name", None) != "GraphDef":
        raise TypeError(f"Expected a GraphDef, got {type(message).__name__}.")
    return protos.GraphDef.FromString(message.SerializeToString())


def _text(name: Any) -> str:
    if not isinstance(name, (str, bytes)):
        raise TypeError(f"The names of nodes and tensors are strings, got {name!r}.")
    return name.decode() if isinstance(name, bytes) else name


def _replacements(graph: Graph, input_map: Mapping[Any, Any]) -> dict[Edge, Any]:
    given: dict[Edge, Any] = {}
    for key, value in input_map.items():
        edge = parse_edge(_text(key))
        if edge[1] is None:
            given[edge] = value if isinstance(value, Operation) else graph.capture(value).op
        else:
            with graph.name_scope("_inputs"):
                given[edge] = graph.capture(convert_to_tensor(value))
    return given


def _element(importer: NodeImporter, name: str) -> Any:
    node_name, port = parse_edge(name)
    node = importer.nodes.get(node_name)
    if node is None or (":" in name and output_of(node, port) is None):
        raise ValueError(f"Requested return element {name!r} not found in the graph def.")
    return importer.tensor((node_name, port), name) if ":" in name else node


def import_into(
    graph: Graph,
    graph_def: Any,
    prefix: str = "",
    input_map: Mapping[Any, Any] | None = None,
    return_elements: Iterable[Any] = (),
    library: FunctionLibrary | None = None,
    source: object = None,
) -> tuple[dict[str, Any], list[Any]]:
    """Add a GraphDef's nodes, with `prefix` before their names. On an error none is added.

    Returns the new nodes by their names in the GraphDef, and the requested elements. `source`
    names the file, for errors and for the rules on file access. `library` saves reading the
    GraphDef's functions again, and then has the source.
    """
    versions = graph_def.versions
    if versions.min_consumer > GRAPH_VERSION or GRAPH_VERSION in versions.bad_consumers:
        raise ValueError(
            f"The GraphDef needs a reader of version {versions.min_consumer} or later, other than "
            f"{list(versions.bad_consumers)}. This one is {GRAPH_VERSION}."
        )
    if graph.finalized:
        raise RuntimeError("Graph is finalized and cannot be modified.")
    if library is None:
        library = FunctionLibrary(graph_def.library, versions.producer, source or "The GraphDef")
    recorders = state.recorders if state.graph is graph else ()
    with graph.as_default():
        given = _replacements(graph, input_map or {})
        importer = NodeImporter(graph, library, given, prefix)
        importer.build(graph_def.node)
    unused = [
        name if port is None else f"{name}:{port}"
        for name, port in given
        if not name.startswith(UNBOUND)
        if name not in importer.nodes
        or (port is not None and output_of(importer.nodes[name], port) is None)
    ]
    if unused:
        raise ValueError(f"Attempted to map inputs that were not found in graph_def: {unused}.")
    elements = [_element(importer, _text(name)) for name in return_elements]
    importer.commit()
    if importer.nodes:  # TensorFlow refuses ops that it has retired unless the graph is as old.
        vars(graph)["producer"] = min(versions.producer, producer_of(graph))
    outside = {id(inner): outer for outer, inner in getattr(graph, "captures", ())}
    for recorder in recorders:
        for node in importer.nodes.values():
            inputs = [outside.get(id(tensor), tensor) for tensor in node.inputs]
            recorder.record(node.definition, inputs, node.outputs, node.attrs)
    return dict(importer.nodes), elements


def producer_of(graph: Graph) -> int:
    """The version of the oldest GraphDef in a graph, or else ours."""
    return vars(graph).get("producer", GRAPH_VERSION)


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[Any, Any] | None = None,
    return_elements: Iterable[Any] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add a GraphDef's nodes to the default graph, under the scope `name` ("import" if None).

    `input_map` gives tensors to use in place of some of the GraphDef's. Returns the nodes and
    tensors that `return_elements` names. `op_dict` and `producer_op_list` are not needed: an
    attribute that an op does not declare is kept, and has no effect.
    """
    if input_map is not None and not isinstance(input_map, Mapping):
        raise TypeError(f"input_map must be a dictionary, got {type(input_map).__name__}.")
    graph_def, graph = as_graph_def(graph_def), get_default_graph()
    name = "import" if name is None else name
    prefix = graph.full_name(name) + "/" if name else ""
    _, elements = import_into(graph, graph_def, prefix, input_map, return_elements or ())
    return None if return_elements is None else elements
