"""Writes a Session's graph and variables as a SavedModel."""

from __future__ import annotations

import os
from typing import Any

import headrace as tf
from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.static import static_value
from headrace._engine.formats import protos
from headrace._engine.formats.meta_graphs import export_meta_graph
from headrace._engine.formats.saved_model import directory
from headrace.compat.v1.saved_model.signature_def_utils import predict_signature_def
from headrace.compat.v1.train._saver import Saver

__all__ = ["SavedModelBuilder"]


class SavedModelBuilder:
    """Collects graphs that share one set of variables. The folder is a model once `save` ran."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        if os.path.isdir(self._folder) and os.listdir(self._folder):
            raise AssertionError(  # The class that TensorFlow raises.
                f"Export directory {self._folder} already exists, and isn't empty. Choose another."
            )
        os.makedirs(self._folder, exist_ok=True)
        self._saved_model = protos.SavedModel(saved_model_schema_version=1)
        self._assets: dict[bytes, str] = {}

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Any,
        signature_def_map: Any = None,
        assets_collection: Any = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        """Add the first graph, the Session's, and write its variables."""
        if self._saved_model.meta_graphs:
            raise AssertionError("The variables are saved already. Call add_meta_graph instead.")
        with sess.graph.as_default():
            saver = saver or Saver(allow_empty=True)
            prefix = directory.variables_prefix(self._folder)
            os.makedirs(os.path.dirname(prefix), exist_ok=True)
            saver.save(sess, prefix, write_meta_graph=False, write_state=False)
            init_op = legacy_init_op if main_op is None else main_op
            options = {"clear_devices": clear_devices, "strip_default_attrs": strip_default_attrs}
            self._add(tags, signature_def_map, assets_collection, init_op, saver, options)

    def add_meta_graph(
        self,
        tags: Any,
        signature_def_map: Any = None,
        assets_collection: Any = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        """Add the default graph, which uses the variables that were saved with the first."""
        if not self._saved_model.meta_graphs:
            raise AssertionError("No variables are saved. Call add_meta_graph_and_variables first.")
        saver = saver or Saver(allow_empty=True)
        init_op = legacy_init_op if main_op is None else main_op
        options = {"clear_devices": clear_devices, "strip_default_attrs": strip_default_attrs}
        self._add(tags, signature_def_map, assets_collection, init_op, saver, options)

    def _add(
        self, tags: Any, signatures: Any, assets: Any, init_op: Any, saver: Any, options: Any
    ) -> None:
        meta_graph = export_meta_graph(get_default_graph(), saver_def=saver.saver_def, **options)
        meta_graph.meta_info_def.tags.extend([tags] if isinstance(tags, str) else tags)
        for name, signature in (signatures or {}).items():
            meta_graph.signature_def[name].CopyFrom(signature)
        collections = meta_graph.collection_def
        if init_op is not None:
            if not isinstance(init_op, tf.Operation):
                raise TypeError(f"Expected {init_op!r} to be an Operation.")
            collections["saved_model_main_op"].node_list.value[:] = [init_op.name]
        collections.pop("saved_model_assets", None)
        for tensor in assets or ():
            path = static_value(tensor)
            if path is None or tensor.dtype is not tf.string or path.ndim:
                raise TypeError(f"An asset must be a constant scalar string, got {tensor!r}.")
            if path.item() not in self._assets:
                self._assets[path.item()] = directory.copy_asset(
                    os.fsdecode(path.item()), self._folder
                )
            filename, info = self._assets[path.item()], {"name": tensor.name}
            asset = meta_graph.asset_file_def.add(filename=filename, tensor_info=info)
            collections["saved_model_assets"].any_list.value.add().Pack(asset)
        self._saved_model.meta_graphs.append(meta_graph)

    def save(self, as_text: bool = False) -> bytes:
        """Write the graph file, and return its path."""
        return os.fsencode(directory.write_saved_model(self._saved_model, self._folder, as_text))


Builder = SavedModelBuilder


def simple_save(
    session: Any, export_dir: Any, inputs: Any, outputs: Any, legacy_init_op: Any = None
) -> None:
    """Save a Session's model for serving, with one signature between two dicts of tensors."""
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        ["serve"],
        {"serving_default": predict_signature_def(inputs, outputs)},
        session.graph.get_collection("asset_filepaths"),
        main_op=legacy_init_op,
        clear_devices=True,
    )
    builder.save()
