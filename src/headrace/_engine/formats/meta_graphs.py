"""Meta graphs: a GraphDef with its collections and its Saver."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from headrace import __version__
from headrace._engine.core.graph import Graph
from headrace._engine.core.lookup import find_op
from headrace._engine.core.resource_variable import ResourceVariable
from headrace._engine.formats import graph_export, protos
from headrace._engine.formats.graph_import import UNBOUND, import_into
from headrace._engine.formats.node_import import parse_edge

_OF_VARIABLES = {"variables", "global_step"} | {
    f"{kind}_variables" for kind in ("local", "metric", "model", "moving_average", "trainable")
}


def asset_defs(meta_graph: Any) -> list[Any]:
    """The AssetFileDefs, which older files keep in a collection."""
    if meta_graph.asset_file_def or "saved_model_assets" not in meta_graph.collection_def:
        return list(meta_graph.asset_file_def)
    packed = meta_graph.collection_def["saved_model_assets"].any_list.value
    return [protos.AssetFileDef.FromString(each.value) for each in packed]


def _all_nodes(graph_def: Any) -> list[Any]:
    inner = [node for function in graph_def.library.function for node in function.node_def]
    return [*graph_def.node, *inner]


def describe(meta_graph: Any, strip_default_attrs: bool) -> None:
    """Note our version and the graph's ops, and maybe drop attributes that have their default."""
    info, nodes = meta_graph.meta_info_def, _all_nodes(meta_graph.graph_def)
    info.tensorflow_version, info.tensorflow_git_version = __version__, f"v{__version__}-headrace"
    ops = filter(None, map(find_op, sorted({node.op for node in nodes})))
    described = {op.name: graph_export.op_def(op) for op in ops}
    if not info.stripped_op_list.op:
        info.stripped_op_list.op.extend(described.values())
    info.stripped_default_attrs = strip_default_attrs
    for node in nodes if strip_default_attrs else ():
        for attr in described[node.op].attr if node.op in described else ():
            # A type stays: it is the one default that we may have where TensorFlow has another.
            if attr.type != "type" and node.attr.get(attr.name) == attr.default_value:
                del node.attr[attr.name]


def _scoped(graph_def: Any, prefix: str) -> tuple[Any, list[str]]:
    """The nodes under a name scope, without it, and their inputs from outside."""
    result = protos.GraphDef(library=graph_def.library, versions=graph_def.versions)
    result.node.extend(node for node in graph_def.node if node.name.startswith(prefix))
    unbound = []
    for node in result.node:
        node.name = node.name.removeprefix(prefix)
        node.attr.pop("_class", None)
        for position, edge in enumerate(node.input):
            mark, name = ("^", edge[1:]) if edge[0] == "^" else ("", edge)
            inside = name.startswith(prefix)
            node.input[position] = mark + (name.removeprefix(prefix) if inside else UNBOUND + name)
            unbound += [] if inside else [node.input[position]]
    return result, unbound


def _write_collection(proto: Any, key: str, items: list[Any], scope: str | None) -> None:
    prefix = f"{scope}/" if scope else ""
    for item in items:
        is_variable = hasattr(item, "_should_act_as_resource_variable")
        if hasattr(item, "to_proto") and (key in _OF_VARIABLES or not is_variable):
            if (message := item.to_proto(export_scope=scope)) is not None:
                proto.bytes_list.value.append(message.SerializeToString())
        elif hasattr(item, "name") and hasattr(item, "graph"):
            if item.name.startswith(prefix):
                proto.node_list.value.append(item.name.removeprefix(prefix))
        elif isinstance(item, (str, bytes)):
            proto.bytes_list.value.append(item.encode() if isinstance(item, str) else item)
        elif isinstance(item, numbers.Real):
            is_whole = all(isinstance(each, numbers.Integral) for each in items)
            (proto.int64_list if is_whole else proto.float_list).value.append(item)
        elif isinstance(item, type(protos.CollectionDef.AnyList().value.add())):
            proto.any_list.value.append(item)


def export_meta_graph(
    graph: Graph,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Iterable[str] | None = None,
    meta_info_def: Any = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    strip_default_attrs: bool = False,
) -> Any:
    """A graph as a MetaGraphDef. Python objects in collections are left out."""
    graph_def = graph.as_graph_def(add_shapes=True) if graph_def is None else graph_def
    scope = export_scope and export_scope.rstrip("/")
    unbound: list[str] = []
    if scope:
        graph_def, unbound = _scoped(graph_def, f"{scope}/")
    result = protos.MetaGraphDef(
        graph_def=graph_def, saver_def=saver_def, meta_info_def=meta_info_def
    )
    for node in _all_nodes(result.graph_def) if clear_devices else ():
        node.device = ""
    describe(result, strip_default_attrs)
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        _write_collection(result.collection_def[key], key, graph.get_collection(key), scope)
        if not result.collection_def[key].ListFields():
            del result.collection_def[key]
    if unbound:
        result.collection_def["unbound_inputs"].bytes_list.value.extend(map(str.encode, unbound))
    return result


def import_meta_graph(
    meta_graph: Any,
    graph: Graph,
    import_scope: str | None = None,
    source: object = None,
    clear_devices: bool = False,
    input_map: Mapping[str, Any] | None = None,
) -> str:
    """Add the nodes and collections of a MetaGraphDef to a graph, and return their name prefix."""
    scope = import_scope.rstrip("/") if import_scope else graph.get_name_scope()
    prefix = (graph.full_name(scope) if import_scope else scope) + "/" if scope else ""
    nodes, _ = import_into(graph, meta_graph.graph_def, prefix, input_map, source=source)
    for node in nodes.values() if clear_devices else ():
        node.device = ""

    def renamed(name: str) -> str:
        """A name that was taken in the graph has got a number."""
        node = nodes.get(parse_edge(name)[0])
        return name and (node.name + name[len(name.partition(":")[0]) :] if node else prefix + name)

    variables: dict[str, Any] = {}

    def variable(data: bytes, key: str) -> Any:
        proto = protos.VariableDef.FromString(data)
        for field in ("variable", "initializer", "snapshot", "initial_value"):
            setattr(proto, f"{field}_name", renamed(getattr(proto, f"{field}_name")))
        if proto.variable_name not in variables:
            with graph.as_default():
                variables[proto.variable_name] = ResourceVariable(variable_def=proto)
        variables[proto.variable_name].trainable |= key == "trainable_variables"
        return variables[proto.variable_name]

    for key, collection in sorted(meta_graph.collection_def.items()):
        kind = collection.WhichOneof("kind")
        items = [] if kind is None else list(getattr(collection, kind).value)
        if kind == "node_list":
            items = [graph.as_graph_element(renamed(name)) for name in items]
        elif kind == "bytes_list" and key in _OF_VARIABLES:
            items = [variable(data, key) for data in items]
        elif key in ("savers", "unbound_inputs") or (prefix and key.endswith("_context")):
            continue  # They name nodes, and we do not keep those names up to date.
        graph.get_collection_ref(key).extend(items)
    return prefix
