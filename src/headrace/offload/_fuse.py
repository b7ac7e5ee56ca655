"""Swaps regions of a graph for nodes that run them on an executor."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.file_access import note_passed
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.formats import protos
from headrace._engine.formats.graph_editing import extract_sub_graph
from headrace._engine.formats.node_import import parse_edge
from headrace._engine.formats.tensor_protos import write_shape
from headrace.offload import _regions
from headrace.offload._executors import INFO, execute, find_executor, paths_among
from headrace.offload._graphs import Cut, find_tensor, placeholder_def, tensor_name

Reasons = dict[Operation, str | None]


def _choose(
    function: Function,
    executor: str,
    nodes: Collection[str] | None = None,
    op_types: Collection[str] | None = None,
    border_inputs: Sequence[str] | None = None,
    border_outputs: Sequence[str] | None = None,
) -> tuple[list[list[Operation]], Reasons]:
    """The regions, and why each other node stays."""
    reasons, graph = _regions.refusals(function, find_executor(executor)), function.graph
    if sum(each is not None for each in (nodes, op_types, border_outputs)) > 1 or (
        border_inputs is None
    ) != (border_outputs is None):
        raise ValueError("Choose by one of: nodes, op_types, or border_inputs with border_outputs.")
    wanted: Any = None
    if nodes is not None:
        wanted = [find_tensor(graph, name).op for name in nodes]
    elif op_types is not None:
        wanted = [node for node in reasons if node.type in op_types]
    elif border_inputs is not None and border_outputs is not None:
        sides = (
            [find_tensor(graph, name) for name in side] for side in (border_inputs, border_outputs)
        )
        wanted = _regions.between(function, *sides)
    if wanted is not None:
        refused = [f"\n  {n.name} ({n.type}): {reasons[n]}" for n in wanted if reasons.get(n)]
        if refused:
            raise errors.InvalidArgumentError.of(
                f"{executor} cannot run these nodes:{''.join(refused)}"
            )
        reasons |= dict.fromkeys(reasons.keys() - set(wanted), "it was not chosen")
    regions = _regions.regions(
        function.nodes, {node for node, why in reasons.items() if why is None}
    )
    idle = [region for region in regions if wanted is None and not _regions.computes(region)]
    reasons |= {node: "it is not worth a transfer" for region in idle for node in region}
    return [region for region in regions if reasons[region[0]] is None], reasons


def placement(
    graph_def: Any,
    *,
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    executor: str = "onnxruntime",
    **choice: Any,
) -> dict[str, str | None]:
    """For each node that computes, why `fuse` leaves it on the host, or None if it does not."""
    reasons = _choose(Cut(graph_def, inputs).function(outputs), executor, **choice)[1]
    return {node.name: why for node, why in reasons.items()}


def _unique(tensors: Any) -> list[SymbolicTensor]:
    return list({id(tensor): tensor for tensor in tensors}.values())


def _edge(tensor: SymbolicTensor) -> str:
    return tensor.name.removesuffix(":0")


class _Rewriter:
    """Builds the fused GraphDef from the cut one."""

    def __init__(
        self, cut: Cut, function: Function, executor: str, options: dict[str, str]
    ) -> None:
        self.function, self.executor, self.options = function, executor, options
        self.versions = cut.graph_def.versions
        self.defs = {node.name: node for node in cut.graph_def.node}
        self.constants = _regions.constant_nodes(function.nodes)
        self.added: list[Any] = []
        self.moved: dict[str, str] = {}  # The new edge for each old tensor or control edge.
        self.removed: set[str] = set()

    def _new_name(self, base: str) -> str:
        return self.function.graph.unique_name(base)

    def _info(
        self, region: list[Operation], inputs: list[SymbolicTensor], outputs: list[SymbolicTensor]
    ) -> Any:
        info = protos.RemoteFusedGraphExecuteInfo(executor_name=self.executor)
        info.serialized_executor_parameters = json.dumps(self.options, sort_keys=True).encode()
        inner, stand_ins = (
            info.remote_graph,
            {t.name: self._new_name("remote_input") for t in inputs},
        )
        inner.versions.CopyFrom(self.versions)
        inner.node.extend(
            placeholder_def(stand_ins[t.name], t.dtype, [None] * len(t.shape) if t.shape else None)
            for t in inputs
        )
        read = _unique(t for node in region for t in node.inputs if t.op in self.constants)
        for node in [*Function("constants", self.function.graph, [], read).nodes, *region]:
            copy = inner.node.add()
            copy.CopyFrom(self.defs[node.name])
            copy.input[:] = [stand_ins.get(tensor.name) or _edge(tensor) for tensor in node.inputs]
            copy.attr.pop("_class", None)
        info.graph_input_node_name.extend(f"{name}:0" for name in stand_ins.values())
        info.graph_output_node_name.extend(tensor.name for tensor in outputs)
        sides = info.default_graph_input_tensor_shape, info.default_graph_output_tensor_shape
        for side, tensors in zip(sides, (inputs, outputs), strict=True):
            for tensor in tensors:
                write_shape(side.add(dtype=tensor.dtype.as_datatype_enum).shape, tensor.shape)
        return info

    def replace(self, region: list[Operation]) -> None:
        """Put one fused node in the place of a region."""
        members = set(region)
        inputs = _unique(
            t
            for n in region
            for t in n.inputs
            if t.op not in members and t.op not in self.constants
        )
        # An output keeps its name through a node that repeats all ports up to its own.
        named = _unique(
            t
            for out in self.function.outputs
            if out.op in members
            for t in out.op.outputs[: out.value_index + 1]
        )
        read = (
            t for n in self.function.nodes if n not in members for t in n.inputs if t.op in members
        )
        outputs = _unique([*named, *read]) or region[-1].outputs[:1]
        takes_name = len(outputs) == 1 and outputs[0].value_index == 0
        name = outputs[0].op.name if takes_name else self._new_name("remote_fused_graph")
        controls = dict.fromkeys(
            f"^{c.name}" for n in region for c in n.control_inputs if c not in members
        )
        fused = protos.NodeDef(name=name, op=execute.name, input=[*map(_edge, inputs), *controls])
        for attr, tensors in (("Tinputs", inputs), ("Toutputs", outputs)):
            fused.attr[attr].list.type.extend(tensor.dtype.as_datatype_enum for tensor in tensors)
            fused.attr[attr].list.SetInParent()
        fused.attr[INFO].s = self._info(region, inputs, outputs).SerializeToString(
            deterministic=True
        )
        self.added.append(fused)
        self.removed |= {node.name for node in region}
        self.moved |= {f"^{node.name}": f"^{name}" for node in region}
        self.moved |= {
            tensor.name: f"{name}:{port}".removesuffix(":0") for port, tensor in enumerate(outputs)
        }
        for node in () if takes_name else dict.fromkeys(tensor.op for tensor in named):
            self.added.append(self._alias(node.name, [t for t in named if t.op is node]))

    def _alias(self, name: str, tensors: list[SymbolicTensor]) -> Any:
        types = [tensor.dtype.as_datatype_enum for tensor in tensors]
        op, attr = (
            ("Identity", {"type": types[0]})
            if len(types) == 1
            else ("IdentityN", {"list": {"type": types}})
        )
        return protos.NodeDef(
            name=name, op=op, input=[self.moved[t.name] for t in tensors], attr={"T": attr}
        )

    def nodes(self) -> list[Any]:
        """The nodes of the result, rewired."""
        nodes = [node for name, node in self.defs.items() if name not in self.removed]
        for node in nodes + [each for each in self.added if each.op == execute.name]:
            edges = [self.moved.get(e if e[0] == "^" else tensor_name(e), e) for e in node.input]
            node.input[:] = [e for e in edges if e[0] != "^"] + [
                *dict.fromkeys(e for e in edges if e[0] == "^")
            ]
            node.attr.pop("_class", None)
        return nodes + self.added


def fuse(
    graph_def: Any,
    *,
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    executor: str = "onnxruntime",
    options: Mapping[str, Any] | None = None,
    nodes: Collection[str] | None = None,
    op_types: Collection[str] | None = None,
    border_inputs: Sequence[str] | None = None,
    border_outputs: Sequence[str] | None = None,
) -> Any:
    """A new GraphDef for `outputs`, in which RemoteFusedGraphExecute nodes stand for regions.

    `inputs` has an example array or a TensorSpec for each input. By default the regions are the
    largest that the executor supports; `nodes`, `op_types` or the borders choose others.
    """
    cut = Cut(graph_def, inputs)
    function = cut.function(outputs)
    settings = {key: str(value) for key, value in (options or {}).items()}
    note_passed([np.array([path.encode() for path in paths_among(settings)], object)])
    rewriter = _Rewriter(cut, function, executor, settings)
    for region in _choose(function, executor, nodes, op_types, border_inputs, border_outputs)[0]:
        rewriter.replace(region)
    result = protos.GraphDef(
        node=rewriter.nodes(), library=cut.graph_def.library, versions=cut.graph_def.versions
    )
    for node in result.node:
        if node.name in cut.declared:  # Other shapes than the examples' may be fed.
            spec = cut.declared[node.name]
            node.CopyFrom(placeholder_def(node.name, spec.dtype, spec.shape))
    return extract_sub_graph(result, [*cut.declared, *(parse_edge(name)[0] for name in outputs)])
