"""TensorFlow's protobuf messages, by name: `protos.GraphDef`, `protos.Example`, `protos.DT_FLOAT`.

They live in a descriptor pool of their own, so TensorBoard's copies can load in the same process.
Nothing is loaded, not even protobuf, before the first name is asked for.
"""

from __future__ import annotations

import functools
import importlib
import os
from types import ModuleType
from typing import Any

from headrace._engine.core.locks import new_lock

# Each .proto file, in the order of search, with the files that it imports.
_FILES = {
    "tensors": "",
    "graphs": "tensors",
    "examples": "",
    "checkpoints": "tensors google/protobuf/wrappers",
    "collections": "status",
    "handle_data": "graphs",
    "saved_models": "checkpoints collections graphs google/protobuf/any",
    "events": "tensors",
    "statistics": "tensors",
    "clusters": "",
    "config": "clusters graphs statistics",
    "status": "",
    "offload": "graphs tensors",
    "tpus": "",
}
# The `_pb2` modules under `tensorflow` that each file stands for.
_MODULES = {
    "tensors": {
        "core.framework": "types tensor_shape resource_handle tensor tensor_slice versions",
        "core.protobuf": "named_tensor",
    },
    "graphs": {
        "core.framework": "attr_value full_type function graph graph_debug_info kernel_def "
        "node_def op_def"
    },
    "examples": {"core.example": "example feature"},
    "checkpoints": {
        "core.protobuf": "saver tensor_bundle trackable_object_graph",
        "core.util": "saved_tensor_slice",
        "python.training": "checkpoint_state",
    },
    "collections": {"core.framework": "variable", "core.protobuf": "control_flow queue_runner"},
    "handle_data": {"core.framework": "cpp_shape_inference"},
    "saved_models": {
        "core.protobuf": "fingerprint meta_graph saved_model saved_object_graph struct"
    },
    "events": {"core.framework": "summary", "core.util": "event"},
    "statistics": {
        "core.framework": "allocation_description cost_graph device_attributes step_stats "
        "tensor_description"
    },
    "clusters": {"core.protobuf": "cluster device_filters rpc_options"},
    "config": {"core.protobuf": "config debug rewriter_config tensorflow_server verifier_config"},
    "offload": {"core.framework": "graph_transfer_info remote_fused_graph_execute_info"},
    "tpus": {"core.protobuf.tpu": "topology"},
    "status": {"core.protobuf": "error_codes", "core.lib.core": "error_codes"},
}
MODULE_PATHS = {
    f"tensorflow.{package}.{name}_pb2": file
    for file, packages in _MODULES.items()
    for package, names in packages.items()
    for name in names.split()
}
_lock = new_lock()


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pool

    return descriptor_pool.DescriptorPool()


@functools.cache
def _descriptor(file: str) -> Any:
    if file not in _FILES:
        module = importlib.import_module(file.replace("/", ".") + "_pb2")
        return _pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for needed in _FILES[file].split():
        _descriptor(needed)
    with open(os.path.join(os.path.dirname(__file__), "compiled", f"{file}.pb"), "rb") as compiled:
        return _pool().AddSerializedFile(compiled.read())


def _message_class(descriptor: Any) -> Any:
    from google.protobuf import message_factory

    cls: Any = message_factory.GetMessageClass(descriptor)
    # Pickle must find the class here, and not in protobuf's default pool.
    cls.__reduce__ = lambda self: (cls, (), self.__getstate__())
    cls.__module__ = __name__
    cls.__qualname__ = descriptor.full_name.removeprefix(descriptor.file.package + ".")
    fields = ", ".join(descriptor.fields_by_name) or "none"
    cls.__doc__ = f"The protobuf message `{descriptor.full_name}`. Its fields: {fields}."
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _message_class(nested))
    return cls


def _find(file: str, name: str) -> Any:
    """The message class, enum or enum value that a file declares under a name, or None."""
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

    with _lock:
        descriptor = _descriptor(file)
        if name in descriptor.message_types_by_name:
            return _message_class(descriptor.message_types_by_name[name])
    for enum in descriptor.enum_types_by_name.values():
        if name == enum.name:
            return EnumTypeWrapper(enum)
        if name in enum.values_by_name:
            return enum.values_by_name[name].number
    return None


def __getattr__(name: str) -> Any:
    for file in _FILES if name[:1].isupper() else ():
        if (found := _find(file, name)) is not None:
            globals()[name] = found
            return found
    raise AttributeError(f"There is no protobuf message named {name!r}.")


@functools.cache
def module_for(path: str) -> ModuleType | None:
    """The module for a path such as `tensorflow.core.framework.graph_pb2`, or None."""
    file = MODULE_PATHS.get(path)
    if file is None:
        return None
    with _lock:
        descriptor = _descriptor(file)
    names = list(descriptor.message_types_by_name)
    for enum in descriptor.enum_types_by_name.values():
        names += [enum.name, *enum.values_by_name]
    module = ModuleType(path)
    vars(module).update({name: _find(file, name) for name in names}, DESCRIPTOR=descriptor)
    return module
