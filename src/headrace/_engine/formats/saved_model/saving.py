"""Saves an object as a SavedModel: `tf.saved_model.save`."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from typing import Any

from headrace._engine.core.dispatch import value_of
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.core.trackable import Trackable
from headrace._engine.core.variable import Variable
from headrace._engine.formats import graph_export, protos
from headrace._engine.formats.checkpoints.bundle import write_bundle
from headrace._engine.formats.checkpoints.object_graph import has_state, saved_tensors
from headrace._engine.formats.meta_graphs import describe
from headrace._engine.formats.saved_model import directory
from headrace._engine.formats.saved_model.copies import container_of, for_one_copy
from headrace._engine.formats.saved_model.restored import TENSORS, SignatureMap
from headrace._engine.formats.saved_model.saved_functions import (
    FunctionWriter,
    can_describe,
    for_any_variables,
    variables_as_specs,
    write_function_spec,
)
from headrace._engine.formats.saved_model.serving import ServingGraph, is_variable
from headrace._engine.formats.saved_model.signatures import as_signatures
from headrace._engine.tracking import revived
from headrace._engine.tracking.containers import children_of
from headrace._engine.tracking.resources import Asset, TrackableResource
from headrace._engine.tracking.view import ObjectGraph, escaped
from headrace._engine.transforms.concrete_function import ConcreteFunction, trace
from headrace._engine.transforms.polymorphic_function import PolymorphicFunction
from headrace._engine.transforms.trace_key import trace_key

_RESOURCE_METHODS = ("_create_resource", "_initialize", "_destroy_resource")
_IDENTIFIERS = {
    SignatureMap: "signature_map",
    list: "trackable_list_wrapper",
    tuple: "trackable_tuple_wrapper",
    dict: "trackable_dict_wrapper",
}


def _traces(function: PolymorphicFunction) -> list[ConcreteFunction]:
    """Those whose arguments a file can describe."""
    traces = function._list_all_concrete_functions()
    kept: dict[Any, ConcreteFunction] = {}
    for each in traces:
        signature = variables_as_specs(each.structured_input_signature)
        if can_describe(signature):
            # Traces that differ only in which variables they were passed become one.
            kept.setdefault((trace_key(signature, id), each.trace_context), each)
        else:
            message = f"Traces of {function._name} that take Python objects are not saved."
            warnings.warn(message, stacklevel=2)
    return [for_one_copy(for_any_variables(each)) for each in kept.values()]


class _ByIdentity(dict[int, Any]):
    """The maps that a variable's export hook fills. Variables and tensors cannot be hashed."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(id(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(id(key), value)


def _handles(variable: Any, options: Any) -> list[Tensor]:
    """The handles by which functions reach a variable. A wrapper asks the one that it wraps."""
    if not hasattr(variable, "_export_to_saved_model_graph"):
        return [variable.handle]
    with override(state, variable_creators=()):  # Keras makes a variable here, for the first map.
        return variable._export_to_saved_model_graph(
            object_map=_ByIdentity(), tensor_map=_ByIdentity(), options=options
        )


def _aliased_traces(aliases: dict[str, Any]) -> list[tuple[str, ConcreteFunction]]:
    pairs = []
    for alias, given in aliases.items():
        for each in given if isinstance(given, (list, tuple)) else [given]:
            if isinstance(each, PolymorphicFunction):
                pairs += [(alias, trace) for trace in each._list_all_concrete_functions()]
            elif isinstance(each, ConcreteFunction):
                pairs.append((alias, each))
            else:
                raise TypeError(
                    f"function_aliases[{alias!r}] must be a tf.function or concrete functions, "
                    f"got {each!r}."
                )
    return pairs


def _traced_method(resource: TrackableResource, name: str) -> PolymorphicFunction:
    def method() -> Any:
        result = getattr(resource, name)()
        return result if name == "_create_resource" else 1

    method.__name__ = name
    return PolymorphicFunction(method, input_signature=(), autograph=False)


def _state_functions(node: Any) -> tuple[ConcreteFunction, ConcreteFunction]:
    """The traces of `_serialize_to_tensors` and `_restore_from_tensors`."""

    def save() -> dict[str, Any]:
        return {k: v() if callable(v) else v for k, v in node._serialize_to_tensors().items()}

    def restore(restored_tensors: dict[str, Any]) -> int:
        node._restore_from_tensors(restored_tensors)
        return 1

    saving = trace("save", save, ((), {}), inspect.signature(save))
    specs = {key: TensorSpec(x.shape, x.dtype) for key, x in saving.structured_outputs.items()}
    return saving, trace("restore", restore, ((specs,), {}), inspect.signature(restore))


class _Saver:
    def __init__(self, root: Any, signatures: Any, options: Any) -> None:
        self.signatures, self.options = as_signatures(signatures, root), options
        own = children_of(root, "savedmodel", cache={}).get("signatures", SignatureMap({}))
        if not isinstance(own, SignatureMap):
            raise ValueError("The attribute 'signatures' is reserved in a saved object. Rename it.")
        for node in ObjectGraph(root, "savedmodel", cache={SignatureMap: own}).nodes:
            if isinstance(node, PolymorphicFunction):
                node._list_all_concrete_functions()  # Tracing may create variables.
        view = self.view = ObjectGraph(root, "savedmodel", cache={SignatureMap: own})
        holder = self._add_child(0, "signatures", own)
        for name, concrete in self.signatures.items():
            self._add_child(holder, name, concrete)
        self.owners: dict[int, int] = {}  # The object for each captured tensor, by its id.
        self._resources: list[int] = []
        self.saveables: dict[int, list[int]] = {}
        for index, node in enumerate(list(view.nodes)):
            self._prepare(index, node)
        self.meta_graph = protos.MetaGraphDef()
        self.aliases = _aliased_traces(getattr(options, "function_aliases", None) or {})
        saves_gradients = getattr(options, "experimental_custom_gradients", True)
        self.writer = FunctionWriter(
            self.meta_graph.object_graph_def, self._node_of, saves_gradients
        )

    def _add_child(self, parent: int, name: str, node: Any) -> int:
        path = f"{self.view.paths[parent]}/{escaped(name)}"
        index = self.view.children[parent][name] = self.view._add(node, path)
        return index

    def _prepare(self, index: int, node: Any) -> None:
        if is_variable(node):
            for handle in _handles(node, self.options):
                first = self.owners.setdefault(id(handle), index)
                for copy in getattr(container_of(handle), "values", ()):
                    self.owners[id(copy.handle)] = first
            return
        if hasattr(type(node), "_export_to_saved_model_graph"):
            raise NotImplementedError(
                f"{type(node).__name__} at {self.view.paths[index]!r} defines the private hook "
                "_export_to_saved_model_graph, which is not supported. Keep its state in variables "
                "or a TrackableResource, or define _serialize_to_tensors."
            )
        if isinstance(node, Asset):
            self.owners.setdefault(id(node.asset_path), index)
        elif isinstance(node, TrackableResource):
            self._resources.append(index)
            for name in _RESOURCE_METHODS:
                if name not in self.view.children[index]:
                    self._add_child(index, name, _traced_method(node, name))
        if has_state(node):
            self.saveables[index] = [self.view._add(each, "") for each in _state_functions(node)]

    def _node_of(self, tensor: Tensor) -> int:
        for index in () if id(tensor) in self.owners else self._resources:
            # Asking for `resource_handle` would create it, which not every loaded resource can.
            if self.view.nodes[index]._resource_handle is tensor:
                self.owners[id(tensor)] = index
        if id(tensor) not in self.owners:
            if not isinstance(tensor, EagerTensor) or not tensor.dtype.is_numpy_compatible:
                held = tensor._value.item() if isinstance(tensor, EagerTensor) else tensor
                raise AssertionError(  # The class that TensorFlow raises.
                    f"Tried to export a function which references an 'untracked' resource: "
                    f"{getattr(held, 'name', type(held).__name__)}. Make it an attribute of the "
                    "saved object, or of one of its attributes."
                )
            self.owners[id(tensor)] = self.view._add(tensor, "")
        return self.owners[id(tensor)]

    def _write_object(self, proto: Any, node: Any) -> None:
        if is_variable(node):
            write = getattr(type(node), "_write_object_proto", Variable._write_object_proto)
            write(node, proto, self.options)
        elif isinstance(node, PolymorphicFunction):
            proto.function.concrete_functions.extend(map(self.writer.add_concrete, _traces(node)))
            write_function_spec(proto.function.function_spec, node._signature, node.input_signature)
        elif isinstance(node, ConcreteFunction):
            self.writer.write_bare(
                proto.bare_concrete_function, for_one_copy(for_any_variables(node))
            )
        elif isinstance(node, TrackableResource):
            proto.resource.device = node._resource_device
        elif not isinstance(node, (Asset, Tensor)):  # The serving graph names these two.
            names = (name for cls, name in _IDENTIFIERS.items() if isinstance(node, cls))
            is_record = hasattr(node, "_fields")
            proto.user_object.identifier = (
                "_generic_user_object" if is_record else next(names, "_generic_user_object")
            )
            if hasattr(type(node), "get_slot_names"):
                proto.user_object.identifier = "tf_deprecated_optimizer"
            proto.user_object.version.producer = proto.user_object.version.min_consumer = 1
            revived.describe(node, proto.user_object)

    def write(self, folder: str, tags: list[str]) -> None:
        """Write all the files of the model."""
        view, meta_graph = self.view, self.meta_graph
        objects = meta_graph.object_graph_def.nodes
        for index, node in enumerate(view.nodes):  # Constants are added on the way.
            proto = objects.add()
            self._write_object(proto, node)
            for name, child in view.children[index].items():
                proto.children.add(node_id=child, local_name=name)
            for variable, name, slot in view.slots.get(index, ()):
                proto.slot_variables.add(
                    original_variable_node_id=variable, slot_name=name, slot_variable_node_id=slot
                )
            if index in self.saveables:
                saveable = proto.saveable_objects[TENSORS]
                saveable.save_function, saveable.restore_function = self.saveables[index]
        tensors = saved_tensors(view)
        values = {key: (value_of(tensor), tensor.dtype) for key, tensor in tensors.items()}
        write_bundle(directory.variables_prefix(folder), values)
        serving = ServingGraph(view, self.owners, meta_graph)
        copied = functools.cache(lambda path: directory.copy_asset(os.fsdecode(path), folder))
        serving.build(self.signatures, self.saveables, tensors, copied)
        for alias, concrete in self.aliases:
            meta_graph.meta_info_def.function_aliases[self.writer.add(concrete.function)] = alias
        meta_graph.graph_def.CopyFrom(graph_export.graph_def(serving.graph, True, self.writer))
        self.writer.add_captured_tensors()
        meta_graph.meta_info_def.tags.extend(tags)
        describe(meta_graph, strip_default_attrs=True)
        saved_model = protos.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
        directory.write_saved_model(saved_model, folder)


def save(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> None:
    """Save an object with its variables, assets and traced functions, atomically.

    `signatures` is a function, or a dict of them, for serving. Each must have one fixed trace.
    """
    if state.graph is not None:
        raise AssertionError(
            "tf.saved_model.save needs eager execution, outside any tf.function. To save a graph, "
            "use tf.compat.v1.saved_model.Builder."
        )
    if not isinstance(obj, Trackable):
        raise ValueError(
            f"Expected an object of type `Trackable`, such as a tf.Module, got {obj!r}."
        )
    with override(state, recorders=()):
        saver = _Saver(obj, signatures, options)
        with directory.replacing(export_dir) as folder:
            saver.write(folder, ["serve", *(getattr(options, "extra_tags", None) or ())])
