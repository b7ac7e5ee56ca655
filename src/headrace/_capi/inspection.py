"""Reads an operation's edges and attributes."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from headrace._capi.values import CTensor, Out, Port, from_array, port_of, tensor_at
from headrace._engine.core import dtypes
from headrace._engine.core.graph import Operation
from headrace._engine.core.signature import Arg
from headrace._engine.formats.graph_export import node_def
from headrace._engine.formats.tensor_protos import read_tensor

# In the order of TF_AttrType.
_FIELDS = ("s", "i", "f", "b", "type", "shape", "tensor", "placeholder", "func")
_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func")

TF_OperationName = operator.attrgetter("name")
TF_OperationOpType = operator.attrgetter("type")
TF_OperationDevice = operator.attrgetter("device")


def TF_OperationNumOutputs(node: Operation) -> int:
    return len(node.outputs)


def TF_OperationNumInputs(node: Operation) -> int:
    return len(node.inputs)


def TF_OperationOutputType(output: Port) -> int:
    return tensor_at(output).dtype.as_datatype_enum


def TF_OperationInput(port: Port) -> Port:
    return port_of(port[0].inputs[port[1]])


def TF_OperationInputType(port: Port) -> int:
    return TF_OperationOutputType(TF_OperationInput(port))


def _list_length(node: Operation, args: Sequence[Arg], name: str) -> int:
    for arg in args:
        if arg.name == name:
            return len(arg.dtypes(node.attrs))
    raise ValueError(f"{node.type} has no argument {name!r}, only {[arg.name for arg in args]}.")


def TF_OperationInputListLength(node: Operation, name: str) -> int:
    return _list_length(node, node.definition.signature.inputs, name)


def TF_OperationOutputListLength(node: Operation, name: str) -> int:
    return _list_length(node, node.definition.signature.outputs, name)


def _consumers(output: Port) -> list[Port]:
    tensor = tensor_at(output)
    nodes = dict.fromkeys(tensor.op.graph.consumers_of(tensor))
    return [(node, i) for node in nodes for i, each in enumerate(node.inputs) if each is tensor]


def _control_outputs(node: Operation) -> list[Operation]:
    return [each for each in node.graph.nodes if node in each.control_inputs]


def _listers(find: Callable[[Any], list[Any]]) -> tuple[Any, Any]:
    """The function that counts some neighbours, and the one that lists them."""

    def fill(subject: Any, out: Out, limit: int) -> int:
        found = find(subject)
        out += found[: max(limit, 0)]
        return len(found)

    return lambda subject: len(find(subject)), fill


TF_OperationOutputNumConsumers, TF_OperationOutputConsumers = _listers(_consumers)
TF_OperationNumControlOutputs, TF_OperationGetControlOutputs = _listers(_control_outputs)
TF_OperationNumControlInputs, TF_OperationGetControlInputs = _listers(lambda n: n.control_inputs)


def TF_OperationToNodeDef(node: Operation, out: Out) -> None:
    out.append(node_def(node).SerializeToString())


def _attr(node: Operation, name: str) -> Any:
    attrs = node_def(node).attr
    if name not in attrs:
        raise ValueError(f"Operation {node.name!r} has no attr named {name!r}.")
    return attrs[name]


def _one(node: Operation, name: str, field: str) -> Any:
    attr = _attr(node, name)
    if attr.WhichOneof("value") != field:
        raise ValueError(f"The attr {name!r} is not one {_KINDS[_FIELDS.index(field)]}.")
    return getattr(attr, field)


def _many(node: Operation, name: str, field: str, limit: int) -> list[Any]:
    attr = _attr(node, name)
    if not attr.HasField("list") or any(f.name != field for f, _ in attr.list.ListFields()):
        raise ValueError(f"The attr {name!r} is not a list({_KINDS[_FIELDS.index(field)]}).")
    return getattr(attr.list, field)[: max(limit, 0)]


def _getters(field: str, convert: Callable[..., Any]) -> tuple[Any, Any]:
    """The functions that read one value, and a list of values, from a field of an AttrValue."""

    def get_one(node: Operation, name: str, out: Out) -> None:
        out.append(convert(_one(node, name, field)))

    def get_list(node: Operation, name: str, out: Out, limit: int) -> None:
        out += map(convert, _many(node, name, field, limit))

    return get_one, get_list


def _tensor(proto: Any) -> CTensor:
    return from_array(read_tensor(proto), dtypes.as_dtype(proto.dtype))


TF_OperationGetAttrInt, TF_OperationGetAttrIntList = _getters("i", int)
TF_OperationGetAttrFloat, TF_OperationGetAttrFloatList = _getters("f", float)
TF_OperationGetAttrBool, TF_OperationGetAttrBoolList = _getters("b", int)
TF_OperationGetAttrType, TF_OperationGetAttrTypeList = _getters("type", int)
TF_OperationGetAttrTensor, TF_OperationGetAttrTensorList = _getters("tensor", _tensor)
TF_OperationGetAttrTensorShapeProto, TF_OperationGetAttrTensorShapeProtoList = _getters(
    "shape", operator.methodcaller("SerializeToString")
)


def TF_OperationGetAttrValueProto(node: Operation, name: str, out: Out) -> None:
    out.append(_attr(node, name).SerializeToString())


def TF_OperationGetAttrString(node: Operation, name: str, address: int, limit: int) -> None:
    value = _one(node, name, "s")
    ctypes.memmove(address, value, min(len(value), limit))


def TF_OperationGetAttrShape(node: Operation, name: str, dims: Out, limit: int) -> None:
    dims += [dim.size for dim in _one(node, name, "shape").dim[: max(limit, 0)]]


def _store(items: list[bytes], address: int, room: int) -> list[int]:
    """Copy items one after another into the caller's memory, and return their addresses."""
    if (needed := sum(map(len, items))) > room:
        raise ValueError(f"The storage has {room} bytes, but the list needs {needed}.")
    addresses = []
    for item in items:
        ctypes.memmove(address, item, len(item))
        addresses.append(address)
        address += len(item)
    return addresses


def TF_OperationGetAttrStringList(
    node: Operation, name: str, values: Out, lengths: Out, limit: int, storage: int, room: int
) -> None:
    strings = _many(node, name, "s", limit)
    values += _store(strings, storage, room)
    lengths += map(len, strings)


def TF_OperationGetAttrShapeList(
    node: Operation, name: str, dims: Out, ranks: Out, limit: int, storage: int, room: int
) -> None:
    shapes = _many(node, name, "shape", limit)
    packed = [b"".join(struct.pack("q", dim.size) for dim in shape.dim) for shape in shapes]
    dims += _store(packed, storage, room * struct.calcsize("q"))
    ranks += [-1 if shape.unknown_rank else len(shape.dim) for shape in shapes]


def TF_OperationGetAttrMetadata(node: Operation, name: str) -> bytes:
    attr = _attr(node, name)
    field = attr.WhichOneof("value")
    is_list = field == "list"
    if not is_list:
        items = [getattr(attr, field)]
    elif filled := attr.list.ListFields():
        field, items = filled[0][0].name, filled[0][1]
    elif declared := node.definition.signature.attrs.get(name):
        field, items = _FIELDS[_KINDS.index(declared.kind[5:-1])], []
    else:
        raise ValueError(f"The attr {name!r} is an empty list of no declared type.")
    total = -1
    if field == "s":
        total = sum(map(len, items))
    elif field == "shape" and (is_list or not items[0].unknown_rank):
        total = sum(len(shape.dim) for shape in items)
    return struct.pack("Bqiq", is_list, len(items) if is_list else -1, _FIELDS.index(field), total)
