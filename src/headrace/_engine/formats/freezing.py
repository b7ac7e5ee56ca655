"""Replaces the variables of a GraphDef by constants."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Contents
from headrace._engine.formats import protos
from headrace._engine.formats.attr_values import write_attr
from headrace._engine.formats.graph_editing import extract_sub_graph
from headrace._engine.formats.node_import import Edge, parse_edge

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_PASSES_ON = ("Identity", "Enter", "Switch")
# For an op that calls functions: how many of its inputs they do not get.
_CALLERS = {"PartitionedCall": 0, "StatefulPartitionedCall": 0, "While": 0, "If": 1, "Case": 1}
_CALLERS |= {f"Stateless{name}": _CALLERS[name] for name in ("While", "If", "Case")}


def _become(node: Any, op: str, **attrs: Any) -> None:
    node.op = op
    node.attr.clear()
    for key, value in attrs.items():
        write_attr(node.attr[key], value, str, attrs.get("dtype"))


def _flat_edge(text: str) -> Edge:
    """An edge with a plain index, which is right for the ops that pass handles on."""
    name, port = parse_edge(text)
    return name, (port[1] + (port[0] == "output_true") if isinstance(port, tuple) else port)


class _Freezer:
    """Makes the nodes that took the handles of frozen variables take their values."""

    def __init__(self, library: Any) -> None:
        self.library = library
        self.functions = {function.signature.name: function for function in library.function}
        self._frozen: dict[Any, str] = {}

    def convert(self, nodes: Any, frozen: dict[Edge, Contents], in_function: bool) -> None:
        """`frozen` describes the value of each edge that was a handle. More are added to it."""
        readers: dict[Edge, list[Any]] = {}
        for node in nodes:
            for position, text in enumerate(node.input):
                readers.setdefault(_flat_edge(text), []).append((node, position))
        pending = list(frozen)
        callers: dict[str, tuple[Any, dict[int, Contents]]] = {}
        while pending:
            edge = pending.pop()
            for node, position in readers.get(edge, ()):
                if node.op in _CALLERS:
                    given = callers.setdefault(node.name, (node, {}))[1]
                    given[position - _CALLERS[node.op]] = frozen[edge]
                    ports = [position] * node.op.endswith("While")
                else:
                    ports = self._take_value(node, nodes, frozen[edge], in_function)
                node.attr.pop("_output_shapes", None)
                for port in ports:
                    frozen[node.name, port] = frozen[edge]
                    pending.append((node.name, port))
        for node, given in callers.values():
            self._call_with_values(node, given)

    def _take_value(self, node: Any, nodes: Any, value: Any, in_function: bool) -> list[int]:
        """Change a node that reads a handle, and return which of its outputs pass that on."""
        dtype, index_type = value.dtype, None
        if "Tindices" in node.attr:
            index_type = dtypes.as_dtype(node.attr["Tindices"].type)
        if node.op in _PASSES_ON:
            node.attr["T"].type = dtype.as_datatype_enum
            return [0, 1] if node.op == "Switch" else [0]
        if node.op == "ReadVariableOp":
            _become(node, "Identity", T=dtype)
        elif node.op == "VariableShape":
            _become(
                node, "Shape", T=dtype, out_type=dtypes.as_dtype(node.attr["out_type"].type or 3)
            )
        elif node.op == "ResourceGatherNd":
            _become(node, "GatherNd", Tparams=dtype, Tindices=index_type)
        elif node.op == "ResourceGather":
            batch_dims = node.attr["batch_dims"].i
            axis = nodes.add(name=f"{node.name}/frozen_axis")
            _become(axis, "Const", dtype=dtypes.int32, value=np.array(batch_dims, np.int32))
            types = {"Tparams": dtype, "Tindices": index_type, "Taxis": dtypes.int32}
            _become(node, "GatherV2", batch_dims=batch_dims, **types)
            if not in_function:  # This puts the constant in the same loop frame as its reader.
                axis.input.append("^" + parse_edge(node.input[1])[0])
            node.input.insert(2, axis.name + ":output:0" * in_function)
        elif node.op == "VarIsInitializedOp":
            _become(node, "Const", dtype=dtypes.bool, value=np.array(True))
            node.input[0] = "^" + parse_edge(node.input[0])[0]
        else:
            raise ValueError(
                f"Cannot freeze the variable that {node.op} {node.name!r} uses: the outputs "
                "need that op. Leave the variable out with variable_names_blacklist."
            )
        return []

    def _call_with_values(self, node: Any, given: dict[int, Any]) -> None:
        is_loop = node.op.endswith("While")
        for index, value in given.items():
            node.attr["T" if is_loop else "Tin"].list.type[index] = value.dtype.as_datatype_enum
            if is_loop and index < len(node.attr["output_shapes"].list.shape):
                node.attr["output_shapes"].list.shape[index].CopyFrom(value.shape.as_proto())
        for attr in node.attr.values():
            for func in [attr.func] if attr.HasField("func") else attr.list.func:
                func.name = self._frozen_function(func.name, given)

    def _frozen_function(self, name: str, given: dict[int, Any]) -> str:
        """A copy of a function that takes values for some handles. Others may call the original."""
        key = name, frozenset(given.items())
        if key in self._frozen:
            return self._frozen[key]
        function = self.library.function.add()
        function.CopyFrom(self.functions[name])
        function.signature.name = self._frozen[key] = f"{name}_frozen_{len(self.library.function)}"
        function.attr.pop("_input_shapes", None)
        frozen: dict[Edge, Any] = {}
        for index, value in given.items():
            arg = function.signature.input_arg[index]
            _retype(arg, value)
            function.arg_attr.pop(index, None)
            write_attr(function.arg_attr[index].attr["_output_shapes"], [value.shape], str)
            frozen[arg.name, 0] = value
        ops = {node.name: node.op for node in function.node_def}
        self.convert(function.node_def, frozen, in_function=True)
        for arg in function.signature.output_arg:
            if (edge := _flat_edge(function.ret[arg.name])) in frozen:
                _retype(arg, frozen[edge])
        # Inside a function, an edge spells out the name of the op's output.
        changed = {node.name for node in function.node_def if ops.get(node.name) != node.op}

        def renamed(text: str) -> str:
            source, port = parse_edge(text)
            return f"{source}:output:0" if source in changed and isinstance(port, tuple) else text

        for node in function.node_def:
            node.input[:] = [renamed(text) for text in node.input]
        for output in list(function.ret):
            function.ret[output] = renamed(function.ret[output])
        return function.signature.name


def _retype(arg: Any, value: Any) -> None:
    arg.type = value.dtype.as_datatype_enum
    arg.ClearField("handle_data")
    arg.ClearField("experimental_full_type")


def _drop_unused_functions(graph_def: Any) -> None:
    library = graph_def.library
    functions = {function.signature.name: function for function in library.function}
    gradients = {each.function_name: each.gradient_func for each in library.gradient}
    gradients |= {
        each.registered_op_type: each.gradient_func for each in library.registered_gradients
    }
    used: set[Any] = set()
    pending = list(graph_def.node)
    while pending:
        node = pending.pop()
        names = [f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func)]
        names.append(node.op)
        if "_gradient_op_type" in node.attr:
            names.append(node.attr["_gradient_op_type"].s.decode())
        for name in {*names, *map(gradients.get, names)} & functions.keys() - used:
            used.add(name)
            pending += functions[name].node_def
    kept = protos.FunctionDefLibrary(
        function=[function for name, function in functions.items() if name in used],
        gradient=[each for each in library.gradient if each.function_name in used],
        registered_gradients=[e for e in library.registered_gradients if e.gradient_func in used],
    )
    library.CopyFrom(kept)


def freeze(graph_def: Any, values: dict[str, np.ndarray]) -> None:
    """Turn the nodes that `values` names into constants, in place."""
    frozen: dict[Edge, Any] = {}
    for node in graph_def.node:
        if node.name in values:
            value, dtype = values[node.name], dtypes.as_dtype(node.attr["dtype"].type)
            is_handle = node.op == "VarHandleOp" or dtype is dtypes.resource
            dtype = dtypes.as_dtype(value.dtype) if dtype is dtypes.resource else dtype
            _become(node, "Const", dtype=dtype, value=value)
            if is_handle:
                frozen[node.name, 0] = Contents(TensorShape(value.shape), dtype)
    _Freezer(graph_def.library).convert(graph_def.node, frozen, in_function=False)
    _unreference(graph_def, values.keys() - {name for name, _ in frozen})
    _drop_unused_functions(graph_def)


def _unreference(graph_def: Any, constants: set[str]) -> None:
    """Let the ops that passed on references to what are now constants pass on values."""
    readers: dict[str, list[Any]] = {}
    for node in graph_def.node if constants else ():
        if node.op in ("RefSwitch", "RefEnter", "RefIdentity"):
            readers.setdefault(parse_edge(node.input[0])[0], []).append(node)
    pending = list(constants)
    while pending:
        for node in readers.pop(pending.pop(), ()):
            node.op = node.op.removeprefix("Ref")
            pending.append(node.name)


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Iterable[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """The part of a GraphDef that some nodes need, with the Session's variables as constants.

    The two lists name the only variables to freeze, and those to leave alone.
    """
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    allowed, denied = variable_names_whitelist, variable_names_blacklist or ()
    names = [node.name for node in graph_def.node if node.op in _VARIABLES]
    names = [name for name in names if name not in denied and (allowed is None or name in allowed)]
    tensors = [sess.graph.get_tensor_by_name(f"{name}:0") for name in names]
    # A handle is read without adding to the graph, which may be finalized.
    fetched = sess.run(tensors) if tensors else []
    values = [
        got.read() if tensor.dtype is dtypes.resource else np.asarray(got, tensor.dtype.numpy)
        for tensor, got in zip(tensors, fetched, strict=True)
    ]
    freeze(graph_def, dict(zip(names, values, strict=True)))
    return graph_def
