"""The graph through which Sessions, servers and the C API use a SavedModel of objects."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import constant_of
from headrace._engine.core.dispatch import apply_with_node, match_call
from headrace._engine.core.graph import Graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import EagerTensor, Tensor
from headrace._engine.formats import protos
from headrace._engine.formats.saved_model.structures import INIT_SIGNATURE, tensor_info
from headrace._engine.tracking.resources import Asset, TrackableResource
from headrace._engine.tracking.view import ObjectGraph, escaped
from headrace._engine.transforms.concrete_function import ConcreteFunction


def is_variable(node: Any) -> bool:
    """Whether an object is a variable, or another library's wrapper of one."""
    return hasattr(type(node), "_should_act_as_resource_variable")


def _node_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_./]", "_", name).strip("_/") or "unnamed"


class ServingGraph:
    """Has a tensor for each variable, constant, asset and resource, and calls the signatures."""

    def __init__(self, view: ObjectGraph, owners: Mapping[int, int], meta_graph: Any) -> None:
        """`owners` has the index of the object for each captured tensor, by its id."""
        self.view, self.owners, self.meta_graph = view, owners, meta_graph
        self.graph = Graph()
        self._tensors: dict[int, Any] = {}

    def build(
        self,
        signatures: Mapping[str, ConcreteFunction],
        saveables: Mapping[int, Sequence[int]],
        stored: Mapping[str, Any],
        copy_asset: Callable[[bytes], str],
    ) -> None:
        """Add all nodes, and name them in the meta graph. `stored` is what the checkpoint holds."""
        nodes, graph = self.view.nodes, self.graph
        with graph.as_default():
            done = [
                self._add_asset(i, copy_asset) for i, n in enumerate(nodes) if isinstance(n, Asset)
            ]
            for index, node in enumerate(nodes):
                if isinstance(node, TrackableResource):
                    with graph.control_dependencies(done):
                        done = [self._call(self._method(index, "_initialize"), [])]
                elif isinstance(node, EagerTensor):
                    saved = self.meta_graph.object_graph_def.nodes[index]
                    saved.constant.operation = self._tensor(index).op.name
            with graph.control_dependencies(done):
                init_op = raw.NoOp(name="init")
            self.meta_graph.collection_def["saved_model_main_op"].node_list.value.append(
                init_op.name
            )
            outputs = self.meta_graph.signature_def[INIT_SIGNATURE].outputs
            outputs[INIT_SIGNATURE].CopyFrom(tensor_info(init_op))
            for name, concrete in signatures.items():
                self._add_signature(name, concrete)
            self._add_saver(saveables, stored)

    def _method(self, index: int, name: str) -> ConcreteFunction:
        function = self.view.nodes[self.view.children[index][name]]
        return (
            function if isinstance(function, ConcreteFunction) else function.get_concrete_function()
        )

    def _handle(self, name: str, dtype: Any, shape: Any) -> Any:
        name = self.graph.unique_name(_node_name(name))
        return raw.VarHandleOp(dtype=dtype, shape=shape, shared_name=name, name=f"{name}/")

    def _add_asset(self, index: int, copy_asset: Callable[[bytes], str]) -> Any:
        """The path is fed only while the model is set up, so a variable keeps it."""
        path = raw.Placeholder(dtype=dtypes.string, shape=(), name="asset_path")
        defs = self.meta_graph.asset_file_def
        self.meta_graph.object_graph_def.nodes[index].asset.asset_file_def_index = len(defs)
        filename = copy_asset(self.view.nodes[index].asset_path.numpy())
        defs.add(filename=filename, tensor_info={"name": path.name})
        self._tensors[index] = self._handle("asset", dtypes.string, ())
        return raw.AssignVariableOp(self._tensors[index], path)

    def _tensor(self, index: int) -> Any:
        node = self.view.nodes[index]
        if isinstance(node, Asset):
            return raw.ReadVariableOp(self._tensors[index], dtype=dtypes.string)
        if index not in self._tensors:
            with self.graph.control_dependencies(None):
                if isinstance(node, EagerTensor):
                    tensor = constant_of(node._value, node.dtype)
                elif isinstance(node, TrackableResource):
                    tensor = self._call(self._method(index, "_create_resource"), []).outputs[0]
                else:
                    name = self.meta_graph.object_graph_def.nodes[index].variable.name
                    tensor = self._handle(name, node.dtype, node.shape)
            self._tensors[index] = tensor
        return self._tensors[index]

    def _call(self, concrete: ConcreteFunction, args: Sequence[Tensor]) -> Any:
        """Add a node that calls a function."""
        captured = [self._tensor(self.owners[id(tensor)]) for tensor in concrete.captured_inputs]
        op, function = raw.StatefulPartitionedCall, concrete.function
        given = {"f": function, "Tout": [tensor.dtype for tensor in function.outputs]}
        return apply_with_node(op, *match_call(op, [[*args, *captured]], given))[1]

    def _add_signature(self, name: str, concrete: ConcreteFunction) -> None:
        proto, inputs = self.meta_graph.signature_def[name], []
        proto.method_name = "tensorflow/serving/predict"
        for key, spec in sorted(concrete.structured_input_signature[1].items()):
            options = {
                "dtype": spec.dtype,
                "shape": spec.shape,
                "name": _node_name(f"{name}_{key}"),
            }
            inputs.append(raw.Placeholder(**options))
            proto.inputs[key].CopyFrom(tensor_info(inputs[-1]))
        outputs = self._call(concrete, inputs).outputs
        for key, value in nest.pack_sequence_as(concrete.structured_outputs, outputs, True).items():
            proto.outputs[key].CopyFrom(tensor_info(value))

    def _add_saver(self, saveables: Mapping[int, Sequence[int]], stored: Mapping[str, Any]) -> None:
        prefix = raw.Placeholder(dtype=dtypes.string, shape=(), name="saver_filename")
        keys, whole = list(stored), [""] * len(stored)
        read = raw.RestoreV2(prefix, keys, whole, dtypes=[stored[key].dtype for key in keys])
        restored, updates = dict(zip(keys, read, strict=True)), []
        current: dict[str, Tensor] = {}
        for index, node in enumerate(self.view.nodes):
            start = f"{self.view.paths[index]}/.ATTRIBUTES/"
            if index in saveables:
                save, restore = (self.view.nodes[each] for each in saveables[index])
                own = [start + escaped(name) for name in sorted(save.structured_outputs)]
                current.update(zip(own, self._call(save, []).outputs, strict=True))
                updates.append(self._call(restore, [restored[key] for key in own]))
            elif is_variable(node):
                key, handle = start + "VARIABLE_VALUE", self._tensor(index)
                current[key] = raw.ReadVariableOp(handle, dtype=stored[key].dtype)
                updates.append(raw.AssignVariableOp(handle, restored[key]))
        values = [current[key] if key in current else stored[key] for key in keys]
        with self.graph.control_dependencies([raw.SaveV2(prefix, keys, whole, values)]):
            saved = raw.Identity(prefix, name="saved_filename")
        with self.graph.control_dependencies(updates):
            restore_op = raw.NoOp(name="restore_all")
        saver = self.meta_graph.saver_def
        saver.filename_tensor_name, saver.save_tensor_name = prefix.name, saved.name
        saver.restore_op_name, saver.version = restore_op.name, protos.SaverDef.V2
