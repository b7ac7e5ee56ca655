"""Nests of specs and plain values as StructuredValue messages, and tensors as TensorInfo."""

from __future__ import annotations

import collections
import functools
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors, nest, specs
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.dtypes import DType
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import EagerTensor, TensorSpec
from headrace._engine.formats import protos
from headrace._engine.formats.tensor_protos import read_tensor, write_shape, write_tensor

INIT_SIGNATURE = "__saved_model_init_op"  # Not a real one: it names the node that fills tables.
_PLAIN = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}
# The specs that have a number in the file format, and where they are defined if not loaded yet.
_SPEC_CLASSES = {
    "SparseTensorSpec": (1, "core.sparse_tensor"),
    "IndexedSlicesSpec": (2, "core.indexed_slices"),
    "RaggedTensorSpec": (3, "ragged.tensor"),
    "TensorArraySpec": (4, "transforms.control.tensor_array"),
    "DatasetSpec": (5, None),
    "IteratorSpec": (6, None),
    "OptionalSpec": (7, None),
    "PerReplicaSpec": (8, None),
    "VariableSpec": (9, None),
    "RowPartitionSpec": (10, None),
}
_REGISTERED, _EXTENSION_TYPE = 12, 13  # A file knows such specs by their registered names.


def _write_spec(proto: Any, spec: TypeSpec) -> None:
    name = type(spec).__name__
    if name in _SPEC_CLASSES:
        number = _SPEC_CLASSES[name][0]
    elif type(spec) in specs._TYPE_SPEC_TO_NAME:
        name = specs.get_name(type(spec))
        number = _EXTENSION_TYPE if hasattr(spec, "__validate__") else _REGISTERED
    else:
        raise NotImplementedError(
            f"a SavedModel cannot describe a {type(spec).__qualname__}, which has no registered "
            "name. An ExtensionType gets one from a class attribute __name__"
        )
    proto.type_spec_class, proto.type_spec_class_name = number, name
    proto.num_flat_components = len(nest.flatten(spec, expand_composites=True))
    write_structure(proto.type_state, spec._serialize())


def write_structure(proto: Any, value: Any) -> Any:
    """Fill in an empty StructuredValue. Raises NotImplementedError for what it cannot hold."""
    plain = next((field for cls, field in _PLAIN.items() if isinstance(value, cls)), None)
    if value is None:
        proto.none_value.SetInParent()
    elif plain is not None:
        setattr(proto, plain, value)
    elif isinstance(value, TensorShape):
        write_shape(proto.tensor_shape_value, value)
    elif isinstance(value, DType):
        proto.tensor_dtype_value = value.as_datatype_enum
    elif isinstance(value, TensorSpec):
        spec = proto.tensor_spec_value
        spec.name, spec.dtype = value.name or "", value.dtype.as_datatype_enum
        write_shape(spec.shape, value.shape)
    elif isinstance(value, TypeSpec):
        _write_spec(proto.type_spec_value, value)
    elif isinstance(value, EagerTensor) and value.dtype.is_numpy_compatible:
        write_tensor(proto.tensor_value, value._value, value.dtype)
    elif isinstance(value, (np.ndarray, np.generic)):
        write_tensor(proto.numpy_value, np.asarray(value), dtypes.as_dtype(value.dtype))
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        proto.named_tuple_value.name = type(value).__name__
        for key, item in zip(value._fields, value, strict=True):
            write_structure(proto.named_tuple_value.values.add(key=key).value, item)
    elif isinstance(value, (list, tuple)):
        items = proto.list_value if isinstance(value, list) else proto.tuple_value
        items.SetInParent()
        for item in value:
            write_structure(items.values.add(), item)
    elif isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        proto.dict_value.SetInParent()
        for key, item in value.items():
            write_structure(proto.dict_value.fields[key], item)
    else:
        raise NotImplementedError(f"a SavedModel cannot describe a {type(value).__name__}")
    return proto


def _subclasses(cls: Any) -> Iterator[Any]:
    for each in cls.__subclasses__():
        yield each
        yield from _subclasses(each)


def _read_spec(proto: Any) -> Any:
    if proto.type_spec_class in (_REGISTERED, _EXTENSION_TYPE):
        if proto.type_spec_class_name not in specs._NAME_TO_TYPE_SPEC:
            raise NotImplementedError(
                f"The SavedModel uses the type {proto.type_spec_class_name!r}. Import the module "
                "that defines it first."
            )
        cls: Any = specs.lookup(proto.type_spec_class_name)
        return cls._deserialize(read_structure(proto.type_state))
    rows = [
        (name, row[1]) for name, row in _SPEC_CLASSES.items() if row[0] == proto.type_spec_class
    ]
    name, module = rows[0] if rows else (None, None)
    if module is not None:
        importlib.import_module(f"headrace._engine.{module}")
    cls = next((each for each in _subclasses(TypeSpec) if each.__name__ == name), None)
    if cls is None:
        shown = name or proto.type_spec_class_name
        raise NotImplementedError(f"The SavedModel uses a {shown}, which is not available.")
    return cls._deserialize(read_structure(proto.type_state))


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)


def read_structure(proto: Any) -> Any:
    """The value of a StructuredValue."""
    try:
        return _read_structure(proto)
    except (TypeError, ValueError, AttributeError, LookupError) as error:
        raise errors.DataLossError.of(
            f"The SavedModel is damaged: it has an invalid {proto.WhichOneof('kind')} ({error})."
        ) from error


def _read_structure(proto: Any) -> Any:
    kind = proto.WhichOneof("kind")
    if kind in (None, "none_value"):
        return None
    value = getattr(proto, kind)
    match kind.removesuffix("_value"):
        case "tensor_shape":
            return TensorShape(value)
        case "tensor_dtype":
            return dtypes.as_dtype(value)
        case "tensor_spec" | "bounded_tensor_spec":
            return TensorSpec(TensorShape(value.shape), value.dtype, value.name or None)
        case "type_spec":
            return _read_spec(value)
        case "list":
            return [*map(read_structure, value.values)]
        case "tuple":
            return tuple(map(read_structure, value.values))
        case "dict":
            return {key: read_structure(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple":
            cls = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return cls(*[read_structure(pair.value) for pair in value.values])
        case "tensor":
            return EagerTensor(read_tensor(value), dtypes.as_dtype(value.dtype))
        case "numpy":
            return np.array(read_tensor(value))
    return value


def tensor_info(value: Any) -> Any:
    """A TensorInfo that names a graph's tensor, composite tensor, variable or node."""
    proto = protos.TensorInfo()
    if isinstance(value, Operation):
        proto.name = value.name
        write_shape(proto.tensor_shape, None)
        return proto
    if isinstance(value, SparseTensor):
        for part in ("indices", "values", "dense_shape"):
            setattr(proto.coo_sparse, f"{part}_tensor_name", getattr(value, part).name)
    elif isinstance(value, CompositeTensor):
        _write_spec(proto.composite_tensor.type_spec, value._type_spec)
        proto.composite_tensor.components.extend(map(tensor_info, nest.flatten(value, True)))
        return proto
    else:
        value = value._as_graph_element() if hasattr(value, "_as_graph_element") else value
        proto.name = value.name
    proto.dtype = value.dtype.as_datatype_enum
    write_shape(proto.tensor_shape, value.shape)
    return proto


def element_of(info: Any, graph: Graph, prefix: str = "") -> Any:
    """The tensor, composite tensor or node of a graph that a TensorInfo names."""
    encoding = info.WhichOneof("encoding")
    if encoding == "name":
        return graph.as_graph_element(prefix + info.name)
    if encoding == "coo_sparse":
        parts = ("indices", "values", "dense_shape")
        names = [getattr(info.coo_sparse, f"{part}_tensor_name") for part in parts]
        with graph.as_default():
            return SparseTensor(*[graph.get_tensor_by_name(prefix + name) for name in names])
    if encoding == "composite_tensor":
        components = [element_of(each, graph, prefix) for each in info.composite_tensor.components]
        with graph.as_default():
            spec = _read_spec(info.composite_tensor.type_spec)
            return nest.pack_sequence_as(spec, components, expand_composites=True)
    raise ValueError("The TensorInfo names no tensor.")
