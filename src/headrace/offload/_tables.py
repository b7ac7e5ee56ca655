"""Lowers a graph to the flat tables of a GraphTransferInfo."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.attrs import REQUIRED
from headrace._engine.core.graph import Operation
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.formats import protos
from headrace.offload._graphs import Cut

AGGREGATED_INPUT = "graph_transfer_aggregated_input"
PADDING_IDS = {"VALID": 1, "SAME": 2}
WITH_RANK = ("Transpose", "ExpandDims")
_HINTS = {"use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y"}
# The input that holds axes. The tables have four axes, so these must count from the end.
_AXES = dict.fromkeys(
    [
        "Sum",
        "Mean",
        "Max",
        "Min",
        "Prod",
        "All",
        "Any",
        "ArgMax",
        "ArgMin",
        "ConcatV2",
        "ReverseV2",
    ],
    -1,
) | {"Split": 0}
_ELEMENTWISE = [
    "Add",
    "AddV2",
    "AddN",
    "Sub",
    "Mul",
    "RealDiv",
    "Neg",
    "Maximum",
    "Minimum",
    "Exp",
    "Sqrt",
    "Rsqrt",
    "Relu",
    "Relu6",
    "Sigmoid",
    "Tanh",
    "Identity",
]
_LAST_AXES = ["BiasAdd", "Softmax", "MatMul", "Reshape", "Pad"]
_ANY_RANK = {*WITH_RANK, *_AXES, *_ELEMENTWISE, *_LAST_AXES}


class OpTable:
    """The op types that a target can run. An op's id is its position."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self._ids = {name: index for index, name in enumerate(self.names)}
        if len(self._ids) != len(self.names):
            raise ValueError("An op table may name each op only once.")

    def id_of(self, op_type: str) -> int:
        """The id of an op type, or -1 if the target lacks it."""
        return self._ids.get(op_type, -1)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, op_type: object) -> bool:
        return op_type in self._ids


HEXAGON_OPS = OpTable(
    [
        *["INPUT", "OUTPUT", "FLATTEN", "NoOp", "Const", *_ELEMENTWISE, *_LAST_AXES, *WITH_RANK],
        *["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "ConcatV2", "ArgMax"],
        *["Sum", "Mean", "Max", "Min"],
    ]
)


def four_sizes(shape: Iterable[int]) -> list[int]:
    """A shape brought to rank 4 with leading ones."""
    sizes = list(shape)
    return [1] * (4 - len(sizes)) + sizes


def _unrecorded_attrs(node: Operation) -> list[str]:
    signature = node.definition.signature
    implied = {
        name
        for arg in signature.inputs
        for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
    }
    if node.attrs.get("padding") in PADDING_IDS and len(node.attrs.get("strides", ())) == 4:
        implied |= {"padding", "strides", "ksize"}
    free = signature.attrs.keys() - implied - _HINTS
    return sorted(
        name for name in free if node.attrs[name] != signature.defaults.get(name, REQUIRED)
    )


def _depends_on_rank(node: Operation, shapes: dict[int, TensorShape]) -> bool:
    """Whether leading axes of size 1 would change what the node does."""
    if node.type in _AXES:
        axes = static_value(node.inputs[_AXES[node.type]])
        data = node.inputs[-1 - _AXES[node.type]]
        return shapes[id(data)].rank != 4 and (axes is None or bool((axes >= 0).any()))
    if node.type == "Pad":
        return node.inputs[1].op.type != "Const" and shapes[id(node.inputs[0])].rank != 4
    ranks = {shapes[id(tensor)].rank for tensor in node.outputs + node.inputs[:1]}
    return node.type not in _ANY_RANK and bool(ranks - {4})


def _problems(
    node: Operation, op_type: str, table: OpTable, shapes: dict[int, TensorShape]
) -> Iterator[str]:
    if op_type != "Const" and op_type not in table:
        note = ", and each input becomes one" * (op_type != node.type)
        yield f"{op_type} is not in the op table{note}"
    for tensor in node.outputs:
        shape = shapes[id(tensor)]
        if not tensor.dtype.is_numeric and tensor.dtype is not dtypes.bool:
            yield f"it gives a {tensor.dtype.name} tensor"
        elif not shape.is_fully_defined():
            yield f"its shape {shape} is not fully known"
        elif len(shape) > 4:
            yield f"its shape {shape} has a rank above 4"
        elif (shape.num_elements() or 0) * tensor.dtype.size >= 2**31:
            yield f"its shape {shape} needs 2 GB or more"
    if op_type == node.type != "Const" and op_type in table:
        if attrs := _unrecorded_attrs(node):
            yield f"the tables cannot hold its attributes {attrs}"
        elif _depends_on_rank(node, shapes):
            yield "its meaning would change with its tensors at rank 4"


def _shapes(cut: Cut, method: str, strict: bool) -> dict[int, TensorShape]:
    tensors = [tensor for node in cut.graph.nodes for tensor in node.outputs]
    seen = cut.observed_specs() if strict or method == "dry_run" else {}
    wrong = [
        f"\n  {t.name}: inferred {t.shape}, but a run gave {seen[t.name].shape}"
        for t in tensors
        if strict and t.name in seen and not t.shape.is_compatible_with(seen[t.name].shape)
    ]
    if wrong:
        raise errors.InvalidArgumentError.of(
            "Shape inference and the dry run disagree:" + "".join(wrong)
        )
    return {
        id(t): seen[t.name].shape if method == "dry_run" and t.name in seen else t.shape
        for t in tensors
    }


class _Writer:
    def __init__(self, cut: Cut, table: OpTable, shapes: dict[int, TensorShape]) -> None:
        self.info, self.table, self.shapes = protos.GraphTransferInfo(), table, shapes
        inputs = list(cut.examples)
        others = [node.name for node in cut.graph_def.node if node.name not in cut.examples]
        # Two ids after the inputs belong to a source and a sink, which are never written.
        self.ids = dict(zip(inputs, itertools.count(1))) | dict(
            zip(others, itertools.count(len(inputs) + 3))
        )
        self._free_ids = itertools.count(len(self.ids) + 3)
        self._made_up: dict[str, int] = {}

    def constant(self, name: str, node_id: int, value: np.ndarray, dtype: Any) -> None:
        self.info.const_node_info.add(
            name=name,
            node_id=node_id,
            shape=four_sizes(value.shape),
            data=value.tobytes(),
            dtype=dtype.as_datatype_enum,
        )

    def _made_up_constant(
        self, name: str, value: np.ndarray | None, sizes: Sequence[int] = ()
    ) -> tuple[int, int]:
        if name not in self._made_up:
            node_id = self._made_up[name] = next(self._free_ids)
            if value is None:
                self.info.const_node_info.add(name=name, node_id=node_id, shape=sizes)
            else:
                self.constant(name, node_id, value, dtypes.as_dtype(value.dtype))
        return self._made_up[name], 0

    def row(
        self,
        name: str,
        op_type: str,
        wires: list[tuple[int, int]],
        outputs: Sequence[SymbolicTensor],
        **fields: Any,
    ) -> None:
        node_id = self.ids.get(name, 0)
        fields = {"soc_op_id": self.table.id_of(op_type)} | fields
        self.info.node_info.add(
            name=name,
            node_id=node_id,
            type_name=op_type,
            input_count=len(wires),
            output_count=len(outputs),
            **fields,
        )
        self.info.node_input_info.add(
            node_id=node_id, node_input=[{"node_id": i, "output_port": port} for i, port in wires]
        )
        sizes = [(self.shapes[id(t)].num_elements() or 0) * t.dtype.size for t in outputs]
        self.info.node_output_info.add(node_id=node_id, max_byte_size=sizes)

    def op(self, node: Operation) -> None:
        wires, fields = [(self.ids[t.op.name], t.value_index) for t in node.inputs], {}
        rank = len(self.shapes[id(node.inputs[0])]) if node.inputs else 0
        if "padding" in node.attrs and "strides" in node.attrs:
            fields["padding_id"] = PADDING_IDS[node.attrs["padding"]]
            for sizes in (node.attrs[name] for name in ("ksize", "strides") if name in node.attrs):
                wires.append(
                    self._made_up_constant("const_shape_" + "x".join(map(str, sizes)), None, sizes)
                )
        elif node.type in WITH_RANK:
            name = f"const_val_{self.ids[node.name]}_{len(wires)}"
            wires.append(self._made_up_constant(name, np.array(rank, np.int32)))
        elif node.type == "Pad" and rank != 4:
            # A constant of its own, since other nodes may read the original.
            paddings = np.pad(node.inputs[1].op.attrs["value"], [(4 - rank, 0), (0, 0)])
            wires[1] = self._made_up_constant(f"const_val_{self.ids[node.name]}_1", paddings)
        elif (
            node.type == "Reshape"
            and "FLATTEN" in self.table
            and four_sizes(self.shapes[id(node.outputs[0])])[:3] == [1] * 3
        ):
            fields["soc_op_id"] = self.table.id_of("FLATTEN")
        self.row(node.name, node.type, wires, node.outputs, **fields)


def _producers_first(nodes: list[Operation], ids: dict[str, int]) -> list[Operation]:
    """Ties go by id."""
    depth: dict[Operation, int] = {}
    for node in nodes:
        depth[node] = 1 + max((depth.get(tensor.op, 0) for tensor in node.inputs), default=0)
    return sorted(nodes, key=lambda node: (depth[node], ids[node.name]))


def transfer(
    graph: Any,
    table: OpTable,
    *,
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    shapes: str = "infer",
    strict: bool = True,
) -> Any:
    """A GraphDef, or a binary or text file of one, as a GraphTransferInfo.

    Buffer sizes come from shape inference or, with `shapes="dry_run"`, from running the graph
    once. `strict` does both, and requires them to agree wherever both know.
    """
    if shapes not in ("infer", "dry_run"):
        raise ValueError(f"shapes must be 'infer' or 'dry_run', got {shapes!r}.")
    cut = Cut(graph, inputs)
    function, nodes = cut.function(outputs), cut.graph.nodes
    types = {node: "Identity" if node.name in cut.examples else node.type for node in nodes}
    # A graph that the target cannot take is not run first: it may not be runnable at all.
    runs = shapes == "dry_run" or all(op_type in ("Const", *table) for op_type in types.values())
    known = _shapes(cut, shapes, strict and runs)
    found = [f"\n  {n.name}: {why}" for n in nodes for why in _problems(n, types[n], table, known)]
    found += ["\n  INPUT is not in the op table"] * ("INPUT" not in table)
    if found:
        raise errors.InvalidArgumentError.of("The graph cannot be transferred:" + "".join(found))
    writer = _Writer(cut, table, known)
    writer.row(
        AGGREGATED_INPUT,
        "RemoteFusedGraphExecute",
        [],
        function.inputs,
        soc_op_id=table.id_of("INPUT"),
    )
    for port, tensor in enumerate(function.inputs):
        writer.row(tensor.op.name, "Identity", [(0, port)], [tensor])
    for node in (node for node in nodes if types[node] == "Const"):
        writer.constant(node.name, writer.ids[node.name], node.attrs["value"], node.attrs["dtype"])
    for node in _producers_first([n for n in nodes if types[n] == n.type != "Const"], writer.ids):
        writer.op(node)
    info = writer.info
    for side, tensors in (
        (info.graph_input_node_info, function.inputs),
        (info.graph_output_node_info, function.outputs),
    ):
        for tensor in tensors:
            name = tensor.op.name if side is info.graph_input_node_info else tensor.name
            side.add(
                name=name, shape=four_sizes(known[id(tensor)]), dtype=tensor.dtype.as_datatype_enum
            )
    return info
