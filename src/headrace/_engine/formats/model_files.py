"""Opens a model file of any format, which it tells by the content."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from headrace._engine.core import errors
from headrace._engine.core.file_access import ModelSource
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints.reader import checkpoint_exists
from headrace._engine.formats.checkpoints.table import MAGIC
from headrace._engine.formats.graph_editing import node_name
from headrace._engine.formats.message_files import parse_message, read_message
from headrace._engine.formats.saved_model import directory

SAVED_MODEL, META_GRAPH, GRAPH_DEF, CHECKPOINT = (
    "SavedModel",
    "meta graph",
    "GraphDef",
    "checkpoint",
)
_NOT_RESULTS = re.compile(r"Const|Placeholder.*|NoOp|Assert|Save.*|.*(Var|Assign|Apply|Summary).*")


class ModelFile(NamedTuple):
    """What was found at a path. A GraphDef counts as a meta graph with nothing else in it."""

    kind: str
    source: ModelSource
    meta_graphs: Sequence[Any] = ()
    checkpoint: str | None = None  # The prefix of the variables' values, if there are any.

    def meta_graph(self, tags: Iterable[str] | None = None) -> Any:
        """The meta graph with these tags, or the only one."""
        if not self.meta_graphs:
            raise ValueError(f"{self.source} is a checkpoint: it has values, but no graph.")
        return directory.meta_graph_with(self, tags, str(self.source))


def _saved_model(folder: str) -> ModelFile:
    folder = directory.current_folder(folder)
    graphs, prefix = (
        directory.read_saved_model(folder).meta_graphs,
        directory.variables_prefix(folder),
    )
    checkpoint = prefix if checkpoint_exists(prefix) else None
    return ModelFile(SAVED_MODEL, ModelSource(folder, folder), graphs, checkpoint)


def _in_file(path: str) -> ModelFile:
    source = ModelSource(path, os.path.dirname(os.path.abspath(path)))
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise as_op_error(error) from None
    with contextlib.suppress(errors.DataLossError):
        meta_graph = parse_message(protos.MetaGraphDef, data, path)
        if meta_graph.graph_def.node and meta_graph.graph_def.node[0].op:
            prefix = os.path.splitext(path)[0]
            has_values = prefix != path and checkpoint_exists(prefix)
            return ModelFile(META_GRAPH, source, [meta_graph], prefix if has_values else None)
    graph_def = parse_message(protos.GraphDef, data, path)
    if not graph_def.node:
        raise errors.DataLossError.of(f"{path} holds no graph, checkpoint or SavedModel.")
    return ModelFile(GRAPH_DEF, source, [protos.MetaGraphDef(graph_def=graph_def)])


def _is_table(path: str) -> bool:
    """Whether a file ends as the index of a checkpoint does."""
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - len(MAGIC), 0))
        return file.read() == MAGIC


def open_model(path: Any) -> ModelFile:
    """Open a SavedModel, a GraphDef, a meta graph, or a checkpoint's prefix, file or folder."""
    path = os.fsdecode(path)
    if os.path.isdir(path):
        state = os.path.join(path, "checkpoint")
        if directory.contains_saved_model(path) or not os.path.isfile(state):
            return _saved_model(path)
        path = os.path.join(path, read_message(protos.CheckpointState, state).model_checkpoint_path)
    elif os.path.basename(path) in (directory.BINARY, directory.TEXT) and os.path.isfile(path):
        with contextlib.suppress(errors.DataLossError):
            if (found := _in_file(path)).meta_graphs[0].graph_def.node[0].op:
                return found  # A bare graph, under a misleading name.
        return _saved_model(os.path.dirname(path) or ".")
    prefix = re.sub(r"\.(index|data-\d+-of-\d+)$", "", path)
    if prefix == path and os.path.isfile(path) and not _is_table(path):
        return _in_file(path)
    if not checkpoint_exists(prefix):
        raise errors.NotFoundError.of(f"There is no model at {path}.")
    if os.path.isfile(f"{prefix}.meta"):
        return _in_file(f"{prefix}.meta")
    return ModelFile(CHECKPOINT, ModelSource(prefix), checkpoint=prefix)


def likely_outputs(graph_def: Any) -> list[str]:
    """The nodes that nothing reads, but for those that only save, update or read state."""
    nodes = {node.name: node for node in graph_def.node}
    read = {node_name(edge) for node in graph_def.node for edge in node.input}

    def computes(node: Any) -> bool:
        seen = set()
        while node.op == "Identity" and node.input and node.name not in seen:
            seen.add(node.name)
            node = nodes.get(node_name(node.input[0]), node)
        return not _NOT_RESULTS.fullmatch(node.op)

    return [name for name, node in nodes.items() if name not in read and computes(node)]
