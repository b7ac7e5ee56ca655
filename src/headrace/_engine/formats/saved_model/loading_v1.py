"""Loads a TensorFlow 1 SavedModel, which is one graph: into a Session, or as an object."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.file_access import ModelSource, passing_models_own
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.resource_variable import ResourceVariable
from headrace._engine.core.state import state
from headrace._engine.core.tensor import Contents, Tensor, TensorSpec
from headrace._engine.formats import protos
from headrace._engine.formats.function_library import FunctionLibrary
from headrace._engine.formats.graph_import import import_into
from headrace._engine.formats.meta_graphs import asset_defs, import_meta_graph
from headrace._engine.formats.node_import import check_printable
from headrace._engine.formats.saved_model import directory, restored
from headrace._engine.formats.saved_model.structures import INIT_SIGNATURE, element_of
from headrace._engine.tracking.resources import Asset
from headrace._engine.transforms.wrapped_function import WrappedFunction, WrappedGraph

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


def _init_op(meta_graph: Any) -> str | None:
    """The name of the node that fills the tables and other resources."""
    if INIT_SIGNATURE in meta_graph.signature_def:
        return meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name
    for key in ("saved_model_main_op", "legacy_init_op"):
        if key in meta_graph.collection_def:
            names = meta_graph.collection_def[key].node_list.value
            if len(names) != 1:
                raise RuntimeError(f"Expected exactly one SavedModel init op, found {names[:]}.")
            return names[0]
    return None


def _asset_paths(meta_graph: Any, folder: str) -> dict[str, str]:
    assets = asset_defs(meta_graph)
    return {each.tensor_info.name: directory.asset_path(folder, each.filename) for each in assets}


def _has_values(meta_graph: Any, folder: str) -> bool:
    """A graph without variables may have a Saver, and then has no checkpoint."""
    if not meta_graph.saver_def.restore_op_name:
        return False
    has_variables = any(node.op in _VARIABLES for node in meta_graph.graph_def.node)
    return has_variables or os.path.exists(directory.variables_prefix(folder) + ".index")


@passing_models_own()
def load_into_session(
    session: Any,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **options: Any,
) -> Any:
    """Add a model's graph to a Session's, restore its state, and return its MetaGraphDef."""
    folder = directory.current_folder(export_dir)
    meta_graph = directory.meta_graph_with(directory.read_saved_model(folder), tags, folder)
    source = ModelSource(folder, folder)
    with directory.blaming(folder):
        prefix = import_meta_graph(meta_graph, session.graph, import_scope, source, **options)
    feeds = {prefix + name: path for name, path in _asset_paths(meta_graph, folder).items()}
    if _has_values(meta_graph, folder):
        saver = meta_graph.saver_def
        path = {prefix + saver.filename_tensor_name: directory.variables_prefix(folder)}
        session.run(prefix + saver.restore_op_name, feeds | path)
    if (init_op := _init_op(meta_graph)) is not None:
        session.run(prefix + init_op, feeds)
    return meta_graph


class _GraphFunction(WrappedFunction):
    """A part of a loaded graph. It captures the variables, so tapes and saves can see them."""

    def __init__(self, graph: Any, name: str, feeds: Any, fetches: Any, specs: Any) -> None:
        super().__init__(graph, name, feeds, fetches, specs)
        old, named = self.function, graph.variables_by_name
        nodes = [
            n for n in old.nodes if n.type == "VarHandleOp" and n.attrs["shared_name"] in named
        ]
        variables = [named[node.attrs["shared_name"]] for node in nodes]
        inputs = old.inputs + [node.outputs[0] for node in nodes]
        self.function = Function(old.name, old.graph, inputs, old.outputs, old.targets)
        self.captured_inputs += [variable.handle for variable in variables]
        self.variables = tuple({id(each): each for each in variables}.values())
        self._handles = inputs[len(old.inputs) :]

    @property
    def inputs(self) -> list[Any]:  # type: ignore[override]
        """The feeds, and what stands for each captured tensor."""
        count = len(self.captured_inputs) - len(self._handles)
        return self._feeds + self._graph.internal_captures[:count] + self._handles

    def call_flat(self, tensors: Sequence[Tensor]) -> Any:
        """Call with the argument tensors in flat order, which the caller has checked."""
        restored.note_paths(tensors)
        return super().call_flat(tensors)


def _variable(node: Operation, trainable: bool) -> Any:
    """A variable with the storage that a node refers to, and no value yet."""
    shape, dtype = node.attrs["shape"], node.attrs["dtype"]
    names = {key: node.attrs[key] for key in ("container", "shared_name")}
    variable = object.__new__(ResourceVariable)
    variable.name, variable.shape, variable.dtype = f"{node.name}:0", shape, dtype
    variable.trainable = trainable
    variable.handle = raw.VarHandleOp(shape=shape, dtype=dtype, **names)
    variable.handle.contents = Contents(shape, dtype)
    return variable


def _collected(meta_graph: Any, key: str) -> list[str]:
    listed = (
        meta_graph.collection_def[key].bytes_list.value if key in meta_graph.collection_def else ()
    )
    return [protos.VariableDef.FromString(each).variable_name for each in listed]


def _signature(whole: WrappedFunction, name: str, proto: Any, folder: str) -> WrappedFunction:
    check_printable(name, *proto.inputs)
    with directory.blaming(folder):
        feeds, fetches = (
            {key: element_of(infos[key], whole.graph) for key in sorted(infos)}
            for infos in (proto.inputs, proto.outputs)
        )
        specs = {
            key: TensorSpec(x.shape, x.dtype, key) if isinstance(x, Tensor) else x._type_spec
            for key, x in feeds.items()
        }
        return whole.prune(nest.flatten(feeds), fetches, name, ((), specs))


class _Initializer(restored.RestoredResource):
    """Fills the graph's tables, also after this model has become part of another SavedModel."""

    def __init__(self, function: WrappedFunction) -> None:
        super().__init__()
        self._run = lambda: function()

    def _create_resource(self) -> Any:
        return raw.VarHandleOp(shape=(), dtype="bool", shared_name="unused")

    def _initialize(self) -> Any:
        return self._run()


def load_graph(meta_graph: Any, folder: str, library: FunctionLibrary) -> Any:
    """An object with the graph's `signatures`, `variables` and `prune`."""
    if state.graph is not None:
        raise NotImplementedError(
            "In graph mode, load a TensorFlow 1 model with tf.compat.v1.saved_model.load."
        )
    graph: Any = WrappedGraph("model")
    assets = {name: Asset(path) for name, path in _asset_paths(meta_graph, folder).items()}
    paths = {name: asset.asset_path for name, asset in assets.items()}
    nodes, _ = import_into(graph, meta_graph.graph_def, input_map=paths, library=library)
    trainable = set(_collected(meta_graph, "trainable_variables"))
    graph.variables_by_name = {
        node.attrs["shared_name"]: _variable(node, f"{node.name}:0" in trainable)
        for node in reversed(nodes.values())
        if node.type in _VARIABLES and "shared_name" in node.attrs
    }
    whole = _GraphFunction(graph, "model", [], None, ((), {}))
    root: Any = restored.RestoredObject()
    if _has_values(meta_graph, folder):
        saver = meta_graph.saver_def
        restore = whole.prune(saver.filename_tensor_name, saver.restore_op_name)
        restore(convert_to_tensor(directory.variables_prefix(folder)))
    if (init_op := _init_op(meta_graph)) is not None:
        root.initializer = _Initializer(whole.prune([], init_op))
        root.initializer._initialize()
    variables = reversed(graph.variables_by_name.values())
    root.variables = [each for each in variables if raw.VarIsInitializedOp(each.handle)]
    root.asset_paths = list(assets.values())
    root.signatures = restored.SignatureMap(
        {
            name: functools.partial(_signature, whole, name, proto, folder)
            for name, proto in sorted(meta_graph.signature_def.items())
            if not name.startswith("__saved_model_")
        }
    )
    root.graph, root.prune = graph, whole.prune
    return root
