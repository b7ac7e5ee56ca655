"""Loads a SavedModel as objects: `tf.saved_model.load`."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Iterable
from typing import Any

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.convert import constant_of, convert_to_tensor
from headrace._engine.core.file_access import ModelSource, passing_models_own
from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.resources import eager_store
from headrace._engine.core.scopes import init_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import state
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.core.variable import Variable
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints.object_graph import OBJECT_GRAPH_KEY
from headrace._engine.formats.checkpoints.reader import open_checkpoint
from headrace._engine.formats.function_library import FunctionLibrary
from headrace._engine.formats.meta_graphs import asset_defs
from headrace._engine.formats.saved_model import directory, restored
from headrace._engine.formats.saved_model.structures import read_structure
from headrace._engine.formats.tensor_protos import read_tensor
from headrace._engine.tracking import revived
from headrace._engine.tracking.autotrackable import NoDependency
from headrace._engine.tracking.resources import Asset
from headrace._engine.tracking.view import escaped
from headrace._engine.transforms.concrete_function import Arguments, ConcreteFunction, input_specs

_ATTRIBUTES = "/.ATTRIBUTES/"
_LISTS = ("trackable_list_wrapper", "trackable_tuple_wrapper")
_DICT, _SIGNATURES = "trackable_dict_wrapper", "signature_map"


class _Loader:
    """Makes the object for each node of a SavedObjectGraph, when something refers to it."""

    def __init__(
        self, meta_graph: Any, folder: str, library: FunctionLibrary, options: Any
    ) -> None:
        self.meta_graph, self.folder, self.library = meta_graph, folder, library
        self.nodes = meta_graph.object_graph_def.nodes
        self.functions = meta_graph.object_graph_def.concrete_functions
        self.may_lack_values = getattr(options, "allow_partial_checkpoint", False)
        self.objects: dict[int, Any] = {}
        self.setters: dict[int, Any] = {}  # How a revived object takes its children, by its id.
        self.concrete = functools.cache(self._concrete)
        self.reader: Any = None
        self.stored: dict[int, dict[str, str]] = {}  # The checkpoint's key for each attribute.
        if getattr(options, "experimental_skip_checkpoint", False):
            self.may_lack_values = True
        else:
            self._open_checkpoint()
        library.call_gradient = lambda name, upstream: self.concrete(name).call_flat(upstream)

    def _damaged(self, problem: str) -> errors.OpError:
        return errors.DataLossError.of(f"The SavedModel in {self.folder} is damaged: {problem}")

    def _node(self, index: int) -> Any:
        if not 0 <= index < len(self.nodes):
            raise self._damaged(f"it has no object number {index}.")
        return self.nodes[index]

    def _open_checkpoint(self) -> None:
        """The checkpoint has an object graph of its own. Walk both by the children's names."""
        self.reader = open_checkpoint(directory.variables_prefix(self.folder))
        graph = self.reader.read(OBJECT_GRAPH_KEY).item()
        theirs = protos.TrackableObjectGraph.FromString(graph).nodes
        matched, pending = {}, [(0, 0)]
        while pending:
            own, other = pending.pop()
            if own not in matched and 0 <= other < len(theirs):
                matched[own] = other
                named = {child.local_name: child.node_id for child in theirs[other].children}
                pending += [
                    (c.node_id, named.get(c.local_name, -1)) for c in self._node(own).children
                ]
        for own, other in list(matched.items()):
            slots = {
                (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
                for slot in theirs[other].slot_variables
            }
            for slot in self.nodes[own].slot_variables:
                key = matched.get(slot.original_variable_node_id), slot.slot_name
                if key in slots:
                    matched[slot.slot_variable_node_id] = slots[key]
        for own, other in matched.items():
            self.stored[own] = {each.name: each.checkpoint_key for each in theirs[other].attributes}

    def load(self) -> Any:
        """Make all objects but the traces of functions, and give them their state."""
        holders = []
        for index, node in enumerate(self.nodes):
            kind = node.WhichOneof("kind")
            if kind in ("variable", "asset", "constant", "resource", "user_object"):
                self.object(index)
            if kind in ("resource", "user_object"):
                holders.append(index)
        resources = [index for index in holders if self.nodes[index].HasField("resource")]
        for index in resources:
            self._add_children(index)
        for index in reversed(holders):  # Children mostly come after their parents.
            if index not in resources:
                self._add_children(index)
        for index in holders:
            self._restore_state(index)
        for index in resources:
            done = self.objects[index]._initialize()
            if state.graph is not None and done is not None:
                get_default_graph().add_to_collection("table_initializer", done)
        return self.object(0)

    def aliases(self) -> dict[str, Any]:
        """For each alias, the function that has its traces, or else a list of those."""
        traces: dict[str, set[str]] = {}
        for name, alias in self.meta_graph.meta_info_def.function_aliases.items():
            if name in self.functions:
                traces.setdefault(alias, set()).add(name)
        owners = {frozenset(n.function.concrete_functions): i for i, n in enumerate(self.nodes)}
        return {
            alias: self.object(owners[frozenset(names)])
            if frozenset(names) in owners
            else [*map(self.concrete, sorted(names))]
            for alias, names in traces.items()
        }

    def object(self, index: int, name: str = "restored_function") -> Any:
        """The object for a node. One that has children gets them later."""
        if index not in self.objects:
            with directory.blaming(self.folder):
                self.objects[index] = self._create(index, self._node(index), name)
        return self.objects[index]

    def _create(self, index: int, node: Any, name: str) -> Any:
        match node.WhichOneof("kind"):
            case "variable":
                return self._variable(index, node.variable)
            case "asset":
                filename = asset_defs(self.meta_graph)[node.asset.asset_file_def_index].filename
                return Asset(directory.asset_path(self.folder, filename))
            case "constant":
                value = self._constants[node.constant.operation].attr["value"].tensor
                return constant_of(read_tensor(value), dtypes.as_dtype(value.dtype))
            case "resource":
                cls = (
                    restored.StatefulResource
                    if node.saveable_objects
                    else restored.RestoredResource
                )
                return cls(node.resource.device)
            case "function":
                return restored.RestoredFunction(name, node.function, self._specs, self.concrete)
            case "bare_concrete_function":
                return self._bare(node.bare_concrete_function)
            case "captured_tensor":
                graph = self.library[node.captured_tensor.concrete_function].graph
                return graph.get_tensor_by_name(node.captured_tensor.name)
            case "user_object":
                return self._user_object(node)
        raise self._damaged(f"object number {index} is of no known kind.")

    @functools.cached_property
    def _constants(self) -> dict[str, Any]:
        return {node.name: node for node in self.meta_graph.graph_def.node if node.op == "Const"}

    def _variable(self, index: int, proto: Any) -> Any:
        dtype, shape = dtypes.as_dtype(proto.dtype), TensorShape(proto.shape)
        key = self.stored.get(index, {}).get("VARIABLE_VALUE")
        if key is not None:
            value = self.reader.read(key)
            if self.reader.dtypes[key] is not dtype or not shape.is_compatible_with(value.shape):
                raise self._damaged(f"its checkpoint's {key} is not a {dtype.name} of {shape}.")
            initial = constant_of(value, dtype)
        elif self.may_lack_values:
            initial = raw.ZerosLike(raw.FakeParam(dtype=dtype, shape=shape))
        else:
            raise self._damaged(f"its checkpoint has no value for the variable {proto.name!r}.")
        variable = Variable(
            initial,
            trainable=proto.trainable,
            name=f"{proto.name or 'Variable'}/" if state.graph is None else proto.name or None,
            shape=shape,
            synchronization=proto.synchronization,
            aggregation=proto.aggregation,
        )
        if variable._distribute_strategy is not None and state.graph is None:
            variable.assign(initial)  # Copies that are summed on reading must share the value.
        return variable

    def _user_object(self, node: Any) -> Any:
        identifier = node.user_object.identifier
        if identifier == _SIGNATURES:
            load = functools.partial
            return restored.SignatureMap(
                {c.local_name: load(self.object, c.node_id) for c in node.children}
            )
        if identifier in _LISTS or identifier == _DICT:
            return {} if identifier == _DICT else []
        if node.saveable_objects:
            return restored.StatefulObject()
        if node.slot_variables:
            return restored.RestoredOptimizer()
        if (registration := revived.registration_for(node.user_object)) is not None:
            result = registration.object_factory(node.user_object)
            self.setters[id(result)] = registration.setter
            return result
        is_callable = any(child.local_name == "__call__" for child in node.children)
        return restored.RestoredCallable() if is_callable else restored.RestoredObject()

    def _add_children(self, index: int) -> None:
        node, owner = self.nodes[index], self.objects[index]
        if isinstance(owner, restored.SignatureMap):
            return
        children = {c.local_name: self.object(c.node_id, c.local_name) for c in node.children}
        if id(owner) in self.setters:
            for name, child in children.items():
                self.setters[id(owner)](owner, name, child)
        elif isinstance(owner, list):
            # Items that could not be saved, such as numbers, come back as None.
            places = [int(name) for name in children if name.isdecimal()]
            if max(places, default=0) > 2**24:
                raise self._damaged(f"a list has an item at index {max(places)}.")
            owner.extend(children.get(str(i)) for i in range(max(places, default=-1) + 1))
        elif isinstance(owner, dict):
            owner.update(children)
        else:
            for name, child in children.items():
                if name == "__call__" or not name.startswith("__"):
                    setattr(owner, name, child)
        for slot in node.slot_variables if isinstance(owner, restored.RestoredOptimizer) else ():
            pair = (
                self.object(slot.original_variable_node_id),
                self.object(slot.slot_variable_node_id),
            )
            owner._slots[id(pair[0]), slot.slot_name] = pair

    def _restore_state(self, index: int) -> None:
        """An object with state other than variables brings its own save and restore functions."""
        owner, stored = self.objects[index], self.stored.get(index)
        if not isinstance(owner, restored.StatefulObject):
            return
        owner._saveables = NoDependency(
            {
                name: (self.object(saveable.save_function), self.object(saveable.restore_function))
                for name, saveable in sorted(self.nodes[index].saveable_objects.items())
            }
        )
        if stored:
            start = next(iter(stored.values())).rpartition(_ATTRIBUTES)[0] + _ATTRIBUTES
            names = [name for saveable in owner._saveables for name in owner._keys(saveable)]
            keys = {
                name: stored.get(name) or stored.get(escaped(name)) or start + escaped(name)
                for name in names
            }
            read, types = self.reader.read, self.reader.dtypes
            owner._restore_from_tensors(
                {n: constant_of(read(k), types[k]) for n, k in keys.items()}
            )

    def _specs(self, name: str) -> Arguments:
        if name not in self.functions:
            raise self._damaged(f"it does not describe the function {name!r}.")
        saved = self.functions[name]
        specs = read_structure(saved.canonicalized_input_signature)
        if specs is None:  # A part of a TensorFlow 1 graph just takes its feeds in order.
            inputs = self.library[name].inputs
            arguments = inputs[: len(inputs) - len(saved.bound_inputs)]
            return tuple(map(TensorSpec.from_tensor, arguments)), {}
        match specs:
            case [list() | tuple() as args, dict() as kwargs]:
                return tuple(args), kwargs
        raise self._damaged(f"it does not describe the arguments of the function {name!r}.")

    def _captured(self, index: int) -> Tensor:
        value = self.object(index)
        if isinstance(value, Variable):
            return value.handle
        is_resource = isinstance(value, restored.RestoredResource)
        return value.resource_handle if is_resource else convert_to_tensor(value)

    def _concrete(self, name: str) -> ConcreteFunction:
        specs, saved, function = self._specs(name), self.functions[name], self.library[name]
        outputs = read_structure(saved.output_signature)
        with init_scope():
            captured = [*map(self._captured, saved.bound_inputs)]
        leaves = input_specs(specs)
        aliases = [x.alias_id for x in leaves if getattr(x, "alias_id", None) is not None]
        if len(set(aliases)) < len(aliases):
            raise NotImplementedError(f"{name} was traced with one variable as two arguments.")
        results = [x for x in nest.flatten(outputs, True) if x is not None]
        if (len(leaves) + len(captured), len(results)) != (
            len(function.inputs),
            len(function.outputs),
        ):
            raise self._damaged(f"the function {name!r} does not match its description.")
        for tensor, spec in zip(function.outputs, results, strict=True):
            if isinstance(spec, TensorSpec) and tensor.shape.is_compatible_with(spec.shape):
                tensor.set_shape(spec.shape)
        variables = [self.objects[index] for index in dict.fromkeys(saved.bound_inputs)]
        variables = [each for each in variables if isinstance(each, Variable)]
        return restored.RestoredConcrete(function, captured, specs, outputs, variables)

    def _bare(self, proto: Any) -> ConcreteFunction:
        concrete = self.concrete(proto.concrete_function_name)
        if proto.HasField("function_spec"):
            concrete._python_signature = restored.python_signature(proto.function_spec)
        specs = nest.flatten(concrete.structured_input_signature)
        specs = [spec for spec in specs if isinstance(spec, TensorSpec)]
        if len(specs) == len(proto.argument_keywords):
            for spec, keyword in zip(specs, proto.argument_keywords, strict=True):
                spec.name = keyword
        return concrete


def _forget_resources(suffix: str) -> None:
    for key in list(eager_store._named):
        if any(isinstance(part, str) and part.endswith(suffix) for part in nest.flatten(key)):
            eager_store._named.pop(key, None)


def load(export_dir: Any, tags: Iterable[str] | str | None = None, options: Any = None) -> Any:
    """Load a SavedModel as an object with its variables, functions and `signatures`.

    `tags` chooses among the graphs of a TensorFlow 1 model that has several.
    """
    folder = directory.current_folder(export_dir)
    saved_model = directory.read_saved_model(folder)
    has_objects = saved_model.meta_graphs[0].HasField("object_graph_def")
    try:
        meta_graph = directory.meta_graph_with(saved_model, tags, folder)
    except RuntimeError as error:
        raise (ValueError(*error.args) if has_objects else error) from None
    graph_def, source = meta_graph.graph_def, ModelSource(folder, folder)
    library = FunctionLibrary(graph_def.library, graph_def.versions.producer, source)
    # Resources are found by name, and two loads of one model must not share theirs.
    library.shared_suffix = f"_load_{os.urandom(6).hex()}"
    weakref.finalize(source, _forget_resources, library.shared_suffix)
    with init_scope(), passing_models_own(), directory.blaming(folder):
        if meta_graph.HasField("object_graph_def"):
            loader = _Loader(meta_graph, folder, library, options)
            root = loader.load()
            if getattr(options, "experimental_load_function_aliases", False):
                root.function_aliases = NoDependency(loader.aliases())
        else:
            from headrace._engine.formats.saved_model.loading_v1 import load_graph

            root = load_graph(meta_graph, folder, library)
    if hasattr(root, "__dict__"):
        root.tensorflow_version = meta_graph.meta_info_def.tensorflow_version
        root.tensorflow_git_version = meta_graph.meta_info_def.tensorflow_git_version
    return root
