"""A graph with its collections, in a file beside a checkpoint."""

from __future__ import annotations

import os
from typing import Any

from headrace._engine.core.file_access import ModelSource
from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.state import state
from headrace._engine.formats import meta_graphs, protos
from headrace._engine.formats.message_files import read_message, write_graph
from headrace.compat.v1.train._saver import Saver
from headrace.compat.v1.train._threads import QueueRunner

__all__ = ["export_meta_graph", "import_meta_graph"]


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Any = None,
    as_text: bool = False,
    graph: Any = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """A graph as a MetaGraphDef, which is also written to `filename` if that is given.

    `clear_extraneous_savers` and `save_debug_info` are hints about the file's size.
    """
    if state.graph is None and graph is None:
        raise RuntimeError("Exporting a meta graph needs a graph, and eager execution has none.")
    meta_graph = meta_graphs.export_meta_graph(
        graph or get_default_graph(),
        graph_def,
        saver_def,
        collection_list,
        meta_info_def,
        export_scope,
        clear_devices,
        strip_default_attrs,
    )
    if filename:
        write_graph(meta_graph, *os.path.split(os.fsdecode(filename)), as_text=as_text)
    return meta_graph


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    *,
    input_map: Any = None,
    graph: Any = None,
) -> Saver | None:
    """Add a meta graph to the default graph. Returns its Saver, or None if it has no variables."""
    if state.graph is None and graph is None:
        raise RuntimeError("Importing a meta graph needs a graph, and eager execution has none.")
    graph, meta_graph, source = graph or get_default_graph(), meta_graph_or_file, None
    if not isinstance(meta_graph, protos.MetaGraphDef):
        path = os.fsdecode(meta_graph_or_file)
        if not os.path.exists(path):
            raise OSError(f"File does not exist. Received: {path}.")
        meta_graph = read_message(protos.MetaGraphDef, path)
        source = ModelSource(path, os.path.dirname(os.path.abspath(path)))
    prefix = meta_graphs.import_meta_graph(
        meta_graph, graph, import_scope, source, clear_devices, input_map
    )
    with graph.as_default():
        if "queue_runners" in meta_graph.collection_def:
            runners = graph.get_collection_ref("queue_runners")
            for at, item in enumerate(runners):
                if isinstance(item, bytes):
                    message = protos.QueueRunnerDef.FromString(item)
                    runners[at] = QueueRunner.from_proto(message, prefix[:-1])
        if meta_graph.saver_def.restore_op_name:
            return Saver.from_proto(meta_graph.saver_def, prefix[:-1])
        variables = graph.get_collection("variables", prefix)
        return Saver({v.op.name.removeprefix(prefix): v for v in variables}) if variables else None
