"""Describes an operation piece by piece, and adds it to a graph."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Sequence
from typing import Any

from headrace._capi.graphs import CGraph
from headrace._capi.values import CTensor, Port, tensors_at, to_array
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import find_op
from headrace._engine.core.registry import OpDef
from headrace._engine.formats import protos
from headrace._engine.formats.attr_values import write_attr
from headrace._engine.formats.node_import import NodeImporter
from headrace._engine.formats.tensor_protos import write_tensor
from headrace._engine.transforms.legacy.missing import refuse_missing

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")


class Description:
    """An op's type, attributes and inputs so far, for a graph or for an eager call."""

    def __init__(self, owner: Any, op_type: str, name: str = "") -> None:
        self.owner, self.op_type, self.name = owner, op_type, name
        self.device = ""
        self.attrs: dict[str, Any] = {}  # AttrValues, which are checked when the op is used.
        self.inputs: list[Any] = []  # Per input of the op: one item, or a list of them.
        self.controls: list[Operation] = []
        self.colocated: list[str] = []

    def flat_inputs(self) -> list[Any]:
        return [x for each in self.inputs for x in (each if isinstance(each, list) else [each])]


TF_NewOperation = Description


def TF_SetDevice(desc: Description, device: str) -> None:
    desc.device = device


def TF_AddInput(desc: Description, source: Any) -> None:
    desc.inputs.append(source)


def TF_AddInputList(desc: Description, sources: Sequence[Any]) -> None:
    desc.inputs.append(list(sources))


def TF_AddControlInput(desc: Description, node: Operation) -> None:
    desc.controls.append(node)


def TF_ColocateWith(desc: Description, node: Operation) -> None:
    desc.colocated.append(f"loc:@{node.name}")


def _setters(field: str, convert: Callable[..., Any]) -> tuple[Any, Any]:
    """The functions that set one value, and a list of values, in a field of an AttrValue."""

    def set_one(desc: Description, name: str, value: Any) -> None:
        desc.attrs[name] = protos.AttrValue(**{field: convert(value)})

    def set_list(desc: Description, name: str, values: Sequence[Any]) -> None:
        desc.attrs[name] = protos.AttrValue(list={field: [*map(convert, values)]})

    return set_one, set_list


def _shape_proto(dims: Sequence[int] | None) -> Any:
    sizes = [{"size": size} for size in dims or ()]
    return protos.TensorShapeProto(dim=sizes, unknown_rank=dims is None)


def _tensor_proto(tensor: CTensor) -> Any:
    proto = protos.TensorProto()
    write_tensor(proto, *to_array(tensor))
    return proto


TF_SetAttrInt, TF_SetAttrIntList = _setters("i", int)
TF_SetAttrFloat, TF_SetAttrFloatList = _setters("f", float)
TF_SetAttrBool, TF_SetAttrBoolList = _setters("b", bool)
TF_SetAttrType, TF_SetAttrTypeList = _setters("type", int)
TF_SetAttrTensor, TF_SetAttrTensorList = _setters("tensor", _tensor_proto)
TF_SetAttrString, _set_strings = _setters("s", bytes)
TF_SetAttrShape, _set_shapes = _setters("shape", _shape_proto)
TF_SetAttrTensorShapeProto, _set_shape_protos = _setters(
    "shape", protos.TensorShapeProto.FromString
)


def TF_SetAttrStringList(desc: Description, name: str, addresses: Any, lengths: Any) -> None:
    _set_strings(desc, name, map(ctypes.string_at, addresses, lengths))


def TF_SetAttrTensorShapeProtoList(
    desc: Description, name: str, addresses: Any, lengths: Any
) -> None:
    _set_shape_protos(desc, name, map(ctypes.string_at, addresses, lengths))


def TF_SetAttrShapeList(desc: Description, name: str, addresses: Any, ranks: Any) -> None:
    shapes = [
        None if rank < 0 else (ctypes.c_int64 * rank).from_address(address)[:]
        for address, rank in zip(addresses, ranks, strict=True)
    ]
    _set_shapes(desc, name, shapes)


def TF_SetAttrFuncName(desc: Description, name: str, value: bytes) -> None:
    desc.attrs[name] = protos.AttrValue(func={"name": value.decode()})


def TF_SetAttrValueProto(desc: Description, name: str, data: bytes) -> None:
    desc.attrs[name] = protos.AttrValue.FromString(data)


def _implied_attrs(op: OpDef, groups: list[Any], graph: CGraph) -> dict[str, Any]:
    """The attributes that follow from the types and the number of the inputs."""
    args = op.signature.inputs
    if len(groups) != len(args):
        raise ValueError(f"{op.name} takes {len(args)} inputs, but {len(groups)} were added.")
    implied: dict[str, Any] = {}
    for arg, group in zip(args, groups, strict=True):
        if arg.is_list != isinstance(group, list):
            wanted = "TF_AddInputList" if arg.is_list else "TF_AddInput"
            raise ValueError(f"The input {arg.name!r} of {op.name} needs {wanted}.")
        ports: list[Port] = group if arg.is_list else [group]
        types = [tensor.dtype for tensor in tensors_at(ports, graph)]
        if arg.type_list_attr:
            implied.setdefault(arg.type_list_attr, types)
        if arg.number_attr:
            implied.setdefault(arg.number_attr, len(types))
        if arg.type_attr and types:
            implied.setdefault(arg.type_attr, types[0])
    return {name: write_attr(protos.AttrValue(), value, str) for name, value in implied.items()}


def TF_FinishOperation(desc: Description) -> Operation:
    graph, name, attrs = desc.owner, desc.name, desc.attrs
    if not _NODE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a valid name for a node.")
    if any(node is None or node.graph is not graph for node in desc.controls):
        raise ValueError(f"A control input of {name!r} is not in its graph.")
    if desc.op_type not in graph.library:
        if (op := find_op(desc.op_type)) is None:
            raise ValueError(f"Op type not registered {desc.op_type!r}, for the node {name!r}.")
        attrs = _implied_attrs(op, desc.inputs, graph) | attrs
    inputs = tensors_at(desc.flat_inputs(), graph)
    given: dict[Any, Any] = {(f"${i}", 0): tensor for i, tensor in enumerate(inputs)}
    edges = [source for source, _ in given]
    proto = protos.NodeDef(name=name, op=desc.op_type, device=desc.device, input=edges, attr=attrs)
    with graph._lock, graph.as_default():
        if name in graph._by_name:
            raise ValueError(f"Duplicate node name in graph: {name!r}.")
        importer = NodeImporter(graph, graph.library, given)
        importer.build([proto])
        node = importer.nodes[name]
        refuse_missing([node])
        node.control_inputs = list(dict.fromkeys(desc.controls))
        peers = (*node.extra_attrs.pop("_class", ()), *desc.colocated)
        importer.commit()
    if peers:
        node.extra_attrs["_class"] = tuple(sorted(set(peers)))
    return node
