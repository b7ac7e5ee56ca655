"""A caller's graph, cut at its inputs and with their shapes pushed through it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.session import Session
from headrace._engine.compiler.cleanup import clean_up, own_facts
from headrace._engine.core import errors
from headrace._engine.core.convert import to_array
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Graph, Operation
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import SymbolicTensor, TensorSpec
from headrace._engine.formats import protos
from headrace._engine.formats.graph_import import as_graph_def, import_into
from headrace._engine.formats.message_files import read_graph_def
from headrace._engine.formats.node_import import parse_edge
from headrace._engine.formats.tensor_protos import write_shape
from headrace._engine.transforms import legacy

# How a node changes the number of open TensorFlow 1 branches and loop frames around its outputs.
_NESTING = {"Switch": 1, "Enter": 1, "Merge": -1, "Exit": -2}


def tensor_name(name: str) -> str:
    """`a` and `a:0` both become `a:0`."""
    node, port = parse_edge(name)
    return f"{node}:{port}"


def imported(graph_def: Any, source: object = None) -> Graph:
    """A new graph with a GraphDef's nodes under their own names."""
    graph = Graph()
    import_into(graph, graph_def, source=source)
    return graph


def placeholder_def(name: str, dtype: DType, shape: Any) -> Any:
    """The NodeDef of a Placeholder."""
    node = protos.NodeDef(
        name=name, op="Placeholder", attr={"dtype": {"type": dtype.as_datatype_enum}}
    )
    write_shape(node.attr["shape"].shape, shape)
    return node


def find_tensor(graph: Graph, name: str) -> SymbolicTensor:
    """The tensor that a caller named as an input or output."""
    try:
        return graph.get_tensor_by_name(tensor_name(name))
    except KeyError as error:
        raise errors.InvalidArgumentError.of(error.args[0]) from None


def _example(value: Any, tensor: SymbolicTensor) -> np.ndarray:
    if isinstance(value, TensorSpec):
        if not value.shape.is_fully_defined() or value.dtype is not tensor.dtype:
            raise ValueError(
                f"The input {tensor.name} needs a full shape and dtype {tensor.dtype!r}: {value}."
            )
        value = np.full(
            value.shape.as_list(), b"" if value.dtype.numpy.hasobject else 0, value.dtype.numpy
        )
    array = to_array(value, tensor.dtype)[0]
    if not tensor.shape.is_compatible_with(array.shape):
        raise errors.InvalidArgumentError.of(
            f"The input {tensor.name} has shape {tensor.shape}, not {array.shape}."
        )
    return array


class Cut:
    """A copy of a GraphDef in which each input is a Placeholder with its example's shape."""

    def __init__(self, graph: Any, inputs: Mapping[str, Any]) -> None:
        given = read_graph_def(graph) if isinstance(graph, (str, os.PathLike)) else graph
        given = given.as_graph_def() if isinstance(given, Graph) else as_graph_def(given)
        self.graph_def = protos.GraphDef.FromString(given.SerializeToString())
        original = imported(self.graph_def)
        self.examples: dict[str, np.ndarray] = {}  # By node name.
        self.declared: dict[str, TensorSpec] = {}
        for name, value in inputs.items():
            tensor = find_tensor(original, name)
            if tensor.value_index or any(other.consumers() for other in tensor.op.outputs[1:]):
                raise errors.InvalidArgumentError.of(
                    f"{name} cannot be an input: its node has other outputs in use."
                )
            self.examples[tensor.op.name] = _example(value, tensor)
            self.declared[tensor.op.name] = TensorSpec(tensor.shape, tensor.dtype)
        for node in self.graph_def.node:
            if node.name in self.examples:
                node.CopyFrom(
                    placeholder_def(
                        node.name, self.declared[node.name].dtype, self.examples[node.name].shape
                    )
                )
        self.graph = imported(self.graph_def)

    def function(self, outputs: Iterable[str]) -> Function:
        """The function from the inputs to some tensors."""
        if isinstance(outputs, str):
            raise TypeError("outputs must be a list of names, not one string.")
        inputs = [find_tensor(self.graph, name) for name in self.examples]
        return Function(
            "main", self.graph, inputs, [find_tensor(self.graph, name) for name in outputs]
        )

    def observed_specs(self) -> dict[str, TensorSpec]:
        """Run once, and report each tensor that has a single value in a run."""
        depths = nesting_depths(self.graph.nodes)
        tensors = [
            t
            for n in self.graph.nodes
            if not depths[n]
            for t in n.outputs
            if t.dtype.is_numpy_compatible
        ]
        feeds = {f"{name}:0": array for name, array in self.examples.items()}
        values = Session(graph=self.graph).run(tensors, feeds)
        return {
            t.name: TensorSpec(np.shape(v), t.dtype) for t, v in zip(tensors, values, strict=True)
        }


def nesting_depths(nodes: Sequence[Operation]) -> dict[Operation, int]:
    """How many Switch and Enter nodes are open around each node's outputs."""
    depths: dict[Operation, int] = {}
    for node in nodes:
        sources = [tensor.op for tensor in node.inputs] + node.control_inputs
        outer = max((depths.get(source, 0) for source in sources), default=0)
        heads_loop = any(source.type.endswith("NextIteration") for source in sources)
        depths[node] = max(
            0, outer + (0 if heads_loop else _NESTING.get(node.type.removeprefix("Ref"), 0))
        )
    return depths


def specialized(
    function: Function, arrays: Sequence[np.ndarray], fixed: Sequence[int] = ()
) -> Function:
    """A flat, folded function for inputs shaped like `arrays`, with those at `fixed` built in."""
    facts = [
        fact._replace(shape=TensorShape(array.shape), value=array if index in fixed else None)
        for index, (fact, array) in enumerate(zip(own_facts(function), arrays, strict=True))
    ]
    return clean_up(legacy.modernized(function), facts)


def dry_run(graph_def: Any, *, inputs: Mapping[str, Any]) -> dict[str, TensorSpec]:
    """The spec of every tensor by name, found by running the graph once.

    An input is an array, or a TensorSpec that stands for zeros. Handles, and tensors inside
    TensorFlow 1 branches and loops, are left out.
    """
    return Cut(graph_def, inputs).observed_specs()
