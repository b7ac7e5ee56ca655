"""A model file as a frozen graph with example inputs, for the commands that hand it on."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._cli._model_runs import open_run
from headrace._engine.backends.session import Session
from headrace._engine.compiler.pipeline import cleaned
from headrace._engine.core import dtypes
from headrace._engine.core.convert import constant_of
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.formats import protos
from headrace._engine.formats.freezing import convert_variables_to_constants
from headrace._engine.formats.graph_editing import extract_sub_graph
from headrace._engine.formats.graph_export import function_as_graph_def
from headrace._engine.formats.node_import import parse_edge
from headrace._engine.ops._tables import Table
from headrace.offload._graphs import imported, tensor_name


class Frozen(NamedTuple):
    """A graph without variables or calls, whose inputs and outputs have the model's names."""

    graph_def: Any
    inputs: dict[str, np.ndarray]
    expected: dict[str, np.ndarray]  # What the host computes for each output.


def _invented(name: str, tensor: SymbolicTensor) -> np.ndarray:
    if tensor.shape.rank is None:
        raise ValueError(f"The rank of {name!r} is unknown. Give an example, as {name}=FILE.npy.")
    sizes = [1 if size is None else size for size in tensor.shape]
    if not tensor.dtype.is_floating:
        return np.zeros(sizes, "S1" if tensor.dtype.numpy.hasobject else tensor.dtype.numpy)
    return np.random.default_rng(0).random(sizes).astype(tensor.dtype.numpy)


def _renamed(graph_def: Any, inputs: dict[str, str], outputs: dict[str, str]) -> Any:
    """Put the inner nodes under a scope, which frees the model's own names for both ends."""
    names = {parse_edge(edge)[0]: name for name, edge in inputs.items()}

    def moved(edge: str) -> str:
        name = parse_edge(edge)[0]
        return edge.replace(name, names.get(name, f"inner/{name}"), 1)

    graph = imported(graph_def)
    for node in graph_def.node:
        node.name, node.input[:] = moved(node.name), [*map(moved, node.input)]
    for name, edge in outputs.items():
        dtype = graph.get_tensor_by_name(tensor_name(edge)).dtype.as_datatype_enum
        graph_def.node.append(
            protos.NodeDef(
                name=name, op="Identity", input=[moved(edge)], attr={"T": {"type": dtype}}
            )
        )
    return graph_def


def _with_tables(session: Session, nodes: Sequence[Operation], graph_def: Any) -> Any:
    """Let each lookup table be filled from constants, since a bare graph has no initializer."""
    fills = {}
    sources = [node for node in nodes if all(x.op.type == "Const" for x in node.inputs)]
    for handle in [x for node in sources for x in node.outputs if x.dtype is dtypes.resource]:
        is_free = handle.op.type != "VarHandleOp" and "Placeholder" not in handle.op.type
        if is_free and isinstance(table := session.run(handle), Table):
            with session.graph.as_default():
                items = map(constant_of, table.export(), (table.key_dtype, table.value_dtype))
                fill = raw.LookupTableImportV2(handle, *items)
            graph_def.node.extend(n.node_def for n in (fill.inputs[1].op, fill.inputs[2].op, fill))
            fills[handle.op.name] = fill.name
    for node in graph_def.node:
        if node.name not in fills.values():
            read = [parse_edge(edge)[0] for edge in node.input]
            node.input.extend([f"^{fills[name]}" for name in read if name in fills])
    return graph_def


def _node_name(name: str) -> str:
    return name.removesuffix(":0").replace(":", "_")


def frozen_model(options: argparse.Namespace) -> Frozen:
    """Load, run once and freeze. Inputs that were not given get values, with unknown sizes at 1."""
    session, fetches, tensors, arrays = open_run(options, _invented)
    expected = session.run(fetches, {tensors[name].name: x for name, x in arrays.items()})
    # Cut at the inputs first: what lies behind a fed tensor need not have a value.
    whole = Function("main", session.graph, [*tensors.values()], [*fetches.values()])
    ends = [tensor.op.name for tensor in whole.inputs + whole.outputs]
    used = {node.name for node in whole.nodes} - {*ends[: len(tensors)]}
    graph_def = _with_tables(
        session, whole.nodes, extract_sub_graph(session.graph.as_graph_def(), ends)
    )
    unused = [node.name for node in graph_def.node if node.name not in used]
    graph = imported(convert_variables_to_constants(session, graph_def, ends, None, unused))
    fed, fetched = (
        [graph.get_tensor_by_name(t.name) for t in side.values()] for side in (tensors, fetches)
    )
    graph_def, inputs, outputs = function_as_graph_def(
        cleaned(Function("main", graph, fed, fetched))
    )
    input_names = [*map(_node_name, tensors)]
    output_names = [name + "_out" * (name in input_names) for name in map(_node_name, fetches)]
    _renamed(
        graph_def,
        dict(zip(input_names, inputs, strict=True)),
        dict(zip(output_names, outputs, strict=True)),
    )
    examples = dict(zip(input_names, (arrays[name] for name in tensors), strict=True))
    return Frozen(graph_def, examples, dict(zip(output_names, expected.values(), strict=True)))
