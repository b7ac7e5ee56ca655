"""Writes graphs and functions as the messages that TensorFlow reads."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import REQUIRED
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.signature import Attrs
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor
from headrace._engine.formats import protos
from headrace._engine.formats.attr_values import is_writable, write_attr
from headrace._engine.formats.function_library import GRAPH_VERSION
from headrace._engine.formats.graph_import import producer_of
from headrace._engine.formats.tensor_protos import write_shape
from headrace._engine.transforms import legacy
from headrace._engine.transforms.legacy.missing import MissingOp, refuse_missing

_OLDEST_READER_OF_FUNCTIONS = 12
# TensorFlow has two types for an op that calls functions: without and with effects.
_VARIANTS = [(f"Stateless{name}", name) for name in ("If", "Case", "While")]
_VARIANTS.append(("PartitionedCall", "StatefulPartitionedCall"))
_VARIANTS_OF = {name: pair for pair in _VARIANTS for name in pair}


def _unique(base: str, taken: set[str]) -> str:
    name, count = base, len(taken)
    while name in taken:
        name, count = f"{base}_{count}", count + 1
    taken.add(name)
    return name


def _function_name(function: Function) -> str:
    return re.sub(r"[^A-Za-z0-9_.>-]", "_", function.name)


def _argument_name(name: str) -> str:
    name = re.sub(r"[^a-z0-9_]", "_", name.lower())
    return name if name[:1].isalpha() else f"arg_{name}"


def _tensor_name(tensor: SymbolicTensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def _port_name(tensor: SymbolicTensor) -> str:
    """How the nodes of a FunctionDef refer to a tensor."""
    node, index = tensor.op, tensor.value_index
    if isinstance(node.definition, MissingOp):
        if index >= len(node.definition.ports):  # Only the op's definition names its outputs.
            refuse_missing([node])
        return "{}:{}:{}".format(node.name, *node.definition.ports[index])
    for arg in node.definition.signature.outputs:
        size = len(arg.dtypes(node.attrs))
        if index < size:
            return f"{node.name}:{arg.name}:{index}"
        index -= size
    raise ValueError(f"{node.type} does not declare the output {tensor.name}.")


def _program_order(nodes: Iterable[Operation]) -> dict[Operation, list[Operation]]:
    """The control edges that make TensorFlow keep the order of the nodes which touch state."""
    edges: dict[Operation, list[Operation]] = {}
    last_write: list[Operation] = []
    reads: list[Operation] = []
    for node in nodes:
        effect = node.effect
        if effect is Effect.WRITES:
            edges[node], last_write, reads = reads or last_write, [node], []
        elif effect and node.inputs:
            edges[node] = last_write
            reads.append(node)
    return edges


class LibraryWriter:
    """Collects FunctionDefs in a FunctionDefLibrary, `proto`. `add` gives a function's name."""

    def __init__(self, proto: Any = None) -> None:
        self.proto = protos.FunctionDefLibrary() if proto is None else proto
        self._names: dict[Function, str] = {}
        self._taken = {each.signature.name for each in self.proto.function}

    def add(self, function: Function, name: str | None = None) -> str:
        """Write a function, and those that it calls, unless that has been done."""
        if function not in self._names:
            self._names[function] = name = _unique(name or _function_name(function), self._taken)
            self.write(self.proto.function.add(), legacy.replayable(function), name)
            if gradient := getattr(function, "saved_gradient", None):
                self.proto.gradient.add(function_name=name, gradient_func=self.add(gradient()))
        return self._names[function]

    def write(self, proto: Any, function: Function, name: str) -> None:
        """Fill in an empty FunctionDef."""
        signature, nodes = proto.signature, function.nodes
        signature.name, signature.is_stateful = name, bool(function.effect)
        taken = {node.name for node in nodes}
        arguments: dict[int, str] = {}
        for index, tensor in enumerate(function.inputs):
            arguments[id(tensor)] = _unique(_argument_name(tensor.op.name), taken)
            _write_argument(signature.input_arg.add(name=arguments[id(tensor)]), tensor)
            attrs = proto.arg_attr[index].attr
            write_attr(attrs["_output_shapes"], [tensor.shape], self.add)
            write_attr(attrs["_user_specified_name"], tensor.op.name, self.add)

        def name_of(tensor: SymbolicTensor) -> str:
            return arguments.get(id(tensor)) or _port_name(tensor)

        _write_nodes(proto.node_def, nodes, name_of, self.add, ordered=True, add_shapes=True)
        for node_def in proto.node_def:
            node_def.attr.pop("_class", None)  # It may name a node that is not needed here.
        names = getattr(function, "output_names", None) or [t.op.name for t in function.outputs]
        taken = set(arguments.values())
        for output_name, tensor in zip(names, function.outputs, strict=True):
            arg = signature.output_arg.add(name=_unique(_argument_name(output_name), taken))
            _write_argument(arg, tensor)
            proto.ret[arg.name] = name_of(tensor)
        targets = set(function.targets)
        for node in nodes:
            if node in targets or node.effect is Effect.WRITES:
                signature.control_output.append(node.name)
                proto.control_ret[node.name] = node.name
        attrs = function.attrs | {"_input_shapes": [tensor.shape for tensor in function.inputs]}
        _write_attrs(proto.attr, attrs, self.add)


def _write_argument(proto: Any, tensor: SymbolicTensor) -> None:
    proto.type = tensor.dtype.as_datatype_enum
    if tensor.contents is not None and tensor.dtype is dtypes.resource:
        held = proto.handle_data.add(dtype=tensor.contents.dtype.as_datatype_enum)
        write_shape(held.shape, tensor.contents.shape)


def _write_attrs(attr_map: Any, attrs: Attrs, name_of: Callable[[Function], str]) -> None:
    dtype = attrs.get("dtype")
    dtype = dtype if isinstance(dtype, dtypes.DType) and dtype.is_quantized else None
    for key, value in attrs.items():
        if is_writable(value):
            write_attr(attr_map[key], value, name_of, dtype)


def _write_node(proto: Any, node: Operation, name_of: Callable[[Function], str]) -> None:
    """Everything but the inputs."""
    op = node.definition
    proto.name, proto.op, proto.device = node.name, op.name, node.device
    attrs = op.file_attrs if isinstance(op, MissingOp) else node.attrs
    if op.name in _VARIANTS_OF:
        proto.op = _VARIANTS_OF[op.name][bool(node.effect)]
    _write_attrs(proto.attr, getattr(node, "extra_attrs", {}) | attrs, name_of)


def _write_nodes(
    node_defs: Any,
    nodes: Sequence[Operation],
    tensor_name: Callable[[SymbolicTensor], str],
    function_name: Callable[[Function], str],
    ordered: bool,
    add_shapes: bool,
) -> None:
    present, order = set(nodes), _program_order(nodes) if ordered else {}
    for node in nodes:
        proto = node_defs.add()
        _write_node(proto, node, function_name)
        controls = dict.fromkeys([*node.control_inputs, *order.get(node, ())])
        proto.input.extend(map(tensor_name, node.inputs))
        proto.input.extend(f"^{control.name}" for control in controls if control in present)
        if add_shapes and node.outputs:
            write_attr(proto.attr["_output_shapes"], [t.shape for t in node.outputs], str)


def node_def(node: Operation) -> Any:
    """A node as a NodeDef."""
    proto = protos.NodeDef(input=map(_tensor_name, node.inputs))
    proto.input.extend(f"^{control.name}" for control in node.control_inputs)
    _write_node(proto, node, _function_name)
    return proto


def _finish(proto: Any, producer: int) -> Any:
    proto.versions.producer = producer
    if proto.library.function:
        proto.versions.min_consumer = _OLDEST_READER_OF_FUNCTIONS
    return proto


def _make_constant(proto: Any, tensor: EagerTensor) -> None:
    proto.op = "Const"
    del proto.attr["shape"]
    write_attr(proto.attr["value"], tensor._value, str, tensor.dtype)


def graph_def(graph: Graph, add_shapes: bool = False, library: LibraryWriter | None = None) -> Any:
    """A graph as a GraphDef. The eager tensors that a function captured become constants."""
    proto, nodes = protos.GraphDef(), graph.get_operations()
    # Control edges would carry the dead tensors of a Switch to nodes that must run.
    ordered = graph.keeps_program_order and not any(node.type in legacy.OLD_FLOW for node in nodes)
    library = library or LibraryWriter()
    _write_nodes(proto.node, nodes, _tensor_name, library.add, ordered, add_shapes)
    for outer, inner in graph.captures if isinstance(graph, FuncGraph) else ():
        if isinstance(outer, EagerTensor) and outer.dtype.is_numpy_compatible:
            _make_constant(proto.node[inner.op.index], outer)
    if library.proto.function:
        proto.library.CopyFrom(library.proto)
    return _finish(proto, producer_of(graph))


def function_as_graph_def(function: Function) -> tuple[Any, list[str], list[str]]:
    """A GraphDef of what a function runs, and the names of its input and output tensors."""
    function = legacy.replayable(function)
    proto, taken = protos.GraphDef(), {node.name for node in function.nodes}
    inputs = {id(tensor): _unique(tensor.op.name, taken) for tensor in function.inputs}
    for tensor in function.inputs:
        placeholder = proto.node.add(name=inputs[id(tensor)], op="Placeholder")
        _write_attrs(placeholder.attr, {"dtype": tensor.dtype, "shape": tensor.shape}, str)

    def name_of(tensor: SymbolicTensor) -> str:
        return inputs.get(id(tensor)) or _tensor_name(tensor)

    library = LibraryWriter(proto.library)
    _write_nodes(proto.node, function.nodes, name_of, library.add, ordered=True, add_shapes=False)
    for each in proto.node:
        each.attr.pop("_class", None)
    names = [
        [f"{inputs[id(t)]}:0" if id(t) in inputs else t.name for t in side]
        for side in (function.inputs, function.outputs)
    ]
    return _finish(proto, GRAPH_VERSION), names[0], names[1]


def function_def(function: Function) -> Any:
    """A function as a FunctionDef, without those that it calls."""
    library = LibraryWriter()
    library.add(function)
    return library.proto.function[0]


def op_def(op: OpDef) -> Any:
    """An op's signature as an OpDef."""
    is_stateful = bool(op.effect) or op.name in (pair[1] for pair in _VARIANTS)
    proto = protos.OpDef(name=op.name, is_stateful=is_stateful)
    for side, args in (
        (proto.input_arg, op.signature.inputs),
        (proto.output_arg, op.signature.outputs),
    ):
        for arg in args:
            fields = arg._asdict()
            side.add(type=int(fields.pop("dtype") or 0), **fields)
    for name, attr in op.signature.attrs.items():
        declared = proto.attr.add(name=name, type=attr.kind)
        if attr.default is not REQUIRED and attr.default is not None:
            write_attr(declared.default_value, op.signature.defaults[name], _function_name)
        if attr.allowed is not None and attr.kind != "int":
            write_attr(declared.allowed_values, sorted(attr.allowed, key=repr), _function_name)
    return proto
