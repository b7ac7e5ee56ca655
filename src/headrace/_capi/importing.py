"""Adds a GraphDef to a graph."""

from __future__ import annotations

import ctypes
from typing import Any

from headrace._capi.graphs import CGraph
from headrace._capi.values import Out, Port, output_array, port_of, tensor_at
from headrace._engine.core.graph import Operation
from headrace._engine.formats import protos
from headrace._engine.formats.graph_import import import_into


class Options:
    """A TF_ImportGraphDefOptions."""

    def __init__(self) -> None:
        self.prefix = self.device = ""
        self.unique_names = self.unique_prefix = False
        self.inputs: dict[tuple[str, int], Port] = {}
        self.control_inputs: dict[str, Operation] = {}
        self.controls: list[Operation] = []
        self.outputs: list[str] = []
        self.operations: list[str] = []


class Results:
    """A TF_ImportGraphDefResults. It owns the arrays that the caller reads."""

    def __init__(self, outputs: list[Any], nodes: list[Any], missing: list[Any]) -> None:
        self.tensors = outputs
        self.outputs = output_array(outputs)
        self.operations = (ctypes.c_void_p * len(nodes))(*map(id, nodes))
        self.names = (ctypes.c_char_p * len(missing))(*[name.encode() for name, _ in missing])
        self.indexes = (ctypes.c_int * len(missing))(*[index for _, index in missing])


def _setter(field: str) -> Any:
    return lambda options, value: setattr(options, field, value)


def _reader(*fields: str) -> Any:
    def read(results: Results, count: Out, *outs: Out) -> None:
        count.append(len(getattr(results, fields[0])))
        for field, out in zip(fields, outs, strict=True):
            out.append(ctypes.addressof(getattr(results, field)))

    return read


TF_NewImportGraphDefOptions = Options
TF_ImportGraphDefOptionsSetPrefix = _setter("prefix")
TF_ImportGraphDefOptionsSetDefaultDevice = _setter("device")
TF_ImportGraphDefOptionsSetUniquifyNames = _setter("unique_names")
TF_ImportGraphDefOptionsSetUniquifyPrefix = _setter("unique_prefix")
TF_ImportGraphDefResultsReturnOutputs = _reader("outputs")
TF_ImportGraphDefResultsReturnOperations = _reader("operations")
TF_ImportGraphDefResultsMissingUnusedInputMappings = _reader("names", "indexes")


def TF_ImportGraphDefOptionsAddInputMapping(
    options: Options, name: str, index: int, replacement: Port
) -> None:
    options.inputs[name, index] = replacement


def TF_ImportGraphDefOptionsRemapControlDependency(
    options: Options, name: str, replacement: Operation
) -> None:
    options.control_inputs[name] = replacement


def TF_ImportGraphDefOptionsAddControlDependency(options: Options, node: Operation) -> None:
    options.controls.append(node)


def TF_ImportGraphDefOptionsAddReturnOutput(options: Options, name: str, index: int) -> None:
    options.outputs.append(f"{name}:{index}")


def TF_ImportGraphDefOptionsAddReturnOperation(options: Options, name: str) -> None:
    options.operations.append(name)


def TF_ImportGraphDefOptionsNumReturnOutputs(options: Options) -> int:
    return len(options.outputs)


def TF_ImportGraphDefOptionsNumReturnOperations(options: Options) -> int:
    return len(options.operations)


def _prefix(graph: CGraph, names: set[str], options: Options) -> str:
    """What goes before the new names, which must be free unless the options say to make them so."""
    base = (options.prefix or "").removesuffix("/")
    if not base:
        if not options.unique_names and (taken := names & graph._by_name.keys()):
            raise ValueError(f"Node name {min(taken)!r} already exists in the Graph.")
        return ""
    prefix, count = f"{base}/", 0
    while any(f"{name}/".startswith(prefix) for name in graph._by_name):
        if not options.unique_prefix:
            raise ValueError(f"The prefix {base!r} is already used in the Graph.")
        count += 1
        prefix = f"{base}_{count}/"
    return prefix


def TF_GraphImportGraphDefWithResults(graph: CGraph, data: bytes, options: Options) -> Results:
    proto = protos.GraphDef.FromString(data)
    names = {node.name for node in proto.node}
    if any(n.graph is not graph for n in (*options.controls, *options.control_inputs.values())):
        raise ValueError("A control dependency belongs to another graph.")
    mapped: dict[str, Any] = {
        f"{name}:{index}": tensor_at(port, graph)
        for (name, index), port in options.inputs.items()
        if name in names
    }
    mapped |= {f"^{name}": node for name, node in options.control_inputs.items() if name in names}
    missing = [key for key in options.inputs if key[0] not in names]
    missing += [(name, -1) for name in options.control_inputs if name not in names]
    with graph._lock:
        prefix, wanted = _prefix(graph, names, options), options.outputs + options.operations
        nodes, found = import_into(graph, proto, prefix, mapped, wanted)
        graph.add_functions(proto.library)
        new = set(nodes.values())
        for node in new:
            node.device = node.device or options.device or ""
            if new.isdisjoint([*node.control_inputs, *(tensor.op for tensor in node.inputs)]):
                node.control_inputs += [n for n in options.controls if n not in node.control_inputs]
    return Results(found[: len(options.outputs)], found[len(options.outputs) :], missing)


TF_GraphImportGraphDef = TF_GraphImportGraphDefWithResults


def TF_GraphImportGraphDefWithReturnOutputs(
    graph: CGraph, data: bytes, options: Options, outputs: Out, count: int
) -> None:
    if count != len(options.outputs):
        raise ValueError(f"The options ask for {len(options.outputs)} outputs, not {count}.")
    outputs += map(port_of, TF_GraphImportGraphDefWithResults(graph, data, options).tensors)
