"""Old ops that are written in terms of current ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.replay import replay
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.transforms.legacy.flow import (
    BACK_EDGES,
    ENTERS,
    EXITS,
    MERGES,
    SWITCHES,
)

# From a node's new inputs and its attributes to its new outputs.
Expansion = Callable[[Sequence[Any], Attrs], Sequence[Any]]
NO_HANDLE = object()  # What the handle of an array becomes, once its flow is the list itself.
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Tanh", "Sigmoid")


def _fused(first: str) -> Expansion:
    def expand(inputs: Sequence[Any], attrs: Attrs) -> list[Any]:
        op, rest = getattr(raw, first), iter(inputs[2:])
        y = op(*inputs[:2], **{k: v for k, v in attrs.items() if k in op.signature.attrs})
        layout = attrs.get("data_format", "NHWC")
        for name in attrs["fused_ops"]:
            if name == "BiasAdd":
                y = raw.BiasAdd(y, next(rest), data_format=layout)
            elif name == "Add":
                y = raw.AddV2(y, next(rest))
            elif name == "FusedBatchNorm":
                statistics = [next(rest) for _ in range(4)]
                options = {"epsilon": attrs["epsilon"], "data_format": layout, "is_training": False}
                y = raw.FusedBatchNormV3(y, *statistics, **options)[0]
            elif name == "LeakyRelu":
                y = raw.LeakyRelu(y, alpha=attrs["leakyrelu_alpha"])
            elif name == "GeluExact":
                y = y * 0.5 * (1 + raw.Erf(y * 0.5**0.5))
            elif name == "GeluApproximate":
                y = y * 0.5 * (1 + raw.Tanh(0.7978845608028654 * (y + 0.044715 * y * y * y)))
            elif name in _ACTIVATIONS:
                y = getattr(raw, name)(y)
            else:
                raise errors.UnimplementedError.of(f"Cannot run {name} fused with {first}.")
        return [y]

    return expand


def _symbolic_gradient(inputs: Sequence[Any], attrs: Attrs) -> list[Any]:
    from headrace._engine.transforms.backprop import zero_gradient
    from headrace._engine.transforms.graph_gradients import graph_backprop

    function = attrs["f"]
    count = len(function.inputs)
    if gradient := getattr(function, "saved_gradient", None):
        return replay(gradient(), inputs)
    args = [raw.Identity(tensor) for tensor in inputs[:count]]  # One tensor may be two arguments.
    results = graph_backprop(replay(function, args), inputs[count:], args)
    pairs = zip(args, results, strict=True)
    return [zero_gradient(x) if g is None else convert_to_tensor(g) for x, g in pairs]


EXPANSIONS: dict[str, Expansion] = {
    "SymbolicGradient": _symbolic_gradient,
    "_FusedMatMul": _fused("MatMul"),
    "_FusedConv2D": _fused("Conv2D"),
    "Stack": lambda inputs, attrs: [raw.StackV2(-1, elem_type=attrs["elem_type"])],
    "StackPush": lambda inputs, attrs: [raw.StackPushV2(*inputs)],
    "StackPop": lambda inputs, attrs: [raw.StackPopV2(*inputs, elem_type=attrs["elem_type"])],
}

_PASSES_HANDLE = ENTERS | SWITCHES | {"Identity"}
_PASSES_FLOW = _PASSES_HANDLE | MERGES | EXITS | BACK_EDGES
_ARRAY_WRITES = {f"TensorArray{name}V3" for name in ("Write", "Scatter", "Split")}
ARRAY_READS = {f"TensorArray{name}V3" for name in ("Read", "Gather", "Concat", "Size")}


def _reached(start: Any, readers: dict[int, list[Operation]], through: Any) -> tuple[Any, Any]:
    """The ids of the tensors that carry the value of `start`, and the other nodes that read it."""
    tensors, users, pending = set(), set(), [start]
    while pending:
        tensor = pending.pop()
        if id(tensor) not in tensors:
            tensors.add(id(tensor))
            for node in readers.get(id(tensor), ()):
                if node.type in through:
                    pending += node.outputs[: 2 if node.type in SWITCHES else 1]
                if node.type not in through or node.type in _ARRAY_WRITES | MERGES:
                    users.add(node)
    return tensors, users


def arrays_as_lists(function: Function) -> dict[Operation, Attrs]:
    """The nodes of each TensorArray that can be a tensor list, with that array's attributes.

    Such an array is only used in the order of its flow, a float that every write passes on.
    """
    arrays = [node for node in function.nodes if node.type == "TensorArrayV3"]
    readers: dict[int, list[Operation]] = {}
    for node in function.nodes if arrays else ():
        for tensor in node.inputs:
            readers.setdefault(id(tensor), []).append(node)
    exposed = {id(tensor) for tensor in function.inputs + function.outputs}
    found: dict[Operation, Attrs] = {}
    for array in arrays:
        handles, users = _reached(array.outputs[0], readers, _PASSES_HANDLE)
        flows, followers = _reached(array.outputs[1], readers, _PASSES_FLOW | _ARRAY_WRITES)
        merges = {node for node in followers if node.type in MERGES}
        if (
            followers - merges == users
            and exposed.isdisjoint(handles | flows)
            and all(id(tensor) in flows for node in merges for tensor in node.inputs)
            and all(_follows_flow(node, flows, readers) for node in users)
        ):
            found |= dict.fromkeys([array, *users], array.attrs)
    return found


def _follows_flow(node: Operation, flows: set[int], readers: dict[int, Any]) -> bool:
    is_used = node.type in _ARRAY_WRITES and id(node.outputs[0]) in readers
    takes_flow = [id(tensor) in flows for tensor in node.inputs]
    return (is_used or node.type in ARRAY_READS) and takes_flow[-1] and sum(takes_flow) == 1


def _sizes(shape: TensorShape) -> Any:
    from headrace._engine.ops.tensor_lists import shape_vector

    return shape_vector(shape)


def list_op(node: Operation, inputs: Sequence[Any], array: Attrs) -> Sequence[Any]:
    """Apply the tensor list op for a node of a TensorArray, whose flow has become the list."""
    of_type = {"element_dtype": array["dtype"]}
    if node.type == "TensorArrayV3":
        return NO_HANDLE, raw.TensorListReserve(_sizes(array["element_shape"]), *inputs, **of_type)
    _, *args, items = inputs
    match node.type.removeprefix("TensorArray").removesuffix("V3"):
        case "Write":
            grows = array["dynamic_size"]
            return [raw.TensorListSetItem(items, *args, resize_if_index_out_of_bounds=grows)]
        case "Scatter":
            return [raw.TensorListScatterIntoExistingList(items, args[1], args[0])]
        case "Split":
            return [raw.TensorListSplit(args[0], _sizes(array["element_shape"]), args[1])]
        case "Read":
            return [raw.TensorListGetItem(items, *args, -1, **of_type)]
        case "Gather":
            sizes = _sizes(node.attrs["element_shape"])
            return [raw.TensorListGather(items, *args, sizes, **of_type)]
        case "Concat":
            shape = TensorShape([None]) + node.attrs["element_shape_except0"]
            return raw.TensorListConcat(items, element_shape=shape, **of_type)
    return [raw.TensorListLength(items)]
