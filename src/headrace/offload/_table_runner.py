"""Runs a GraphTransferInfo from its tables alone, as a target would."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.lookup import find_op
from headrace._engine.core.signature import group
from headrace._engine.core.state import eager_mode
from headrace.offload._graphs import tensor_name
from headrace.offload._tables import AGGREGATED_INPUT, PADDING_IDS, WITH_RANK, four_sizes

# The rank that an op wants of an input, where that is not 4.
_RANKS: dict[str, dict[int, int]] = {
    "MatMul": {0: 2, 1: 2},
    "BiasAdd": {1: 1},
    "Pad": {1: 2},
    "ConcatV2": {-1: 0},
    "Split": {0: 0},
    **{op: {1: 0} for op in ("ArgMax", "ArgMin", "ExpandDims")},
    **{
        op: {1: 1}
        for op in [
            "Reshape",
            "Transpose",
            "ReverseV2",
            "Sum",
            "Mean",
            "Max",
            "Min",
            "Prod",
            "All",
            "Any",
        ]
    },
}


def _at_rank(array: np.ndarray, rank: int) -> np.ndarray:
    return array.reshape(array.shape[array.ndim - rank :])


def _run_row(row: Any, inputs: list[Any]) -> list[np.ndarray]:
    op = find_op(row.type_name)
    if op is None:
        raise errors.NotFoundError.of(f"{row.name} has the unknown type {row.type_name}.")
    attrs: dict[str, Any] = {}
    if row.padding_id:
        attrs["padding"] = {number: name for name, number in PADDING_IDS.items()}[row.padding_id]
        attrs |= {name: inputs.pop() for name in ("strides", "ksize") if name in op.signature.attrs}
    elif row.type_name in WITH_RANK:
        rank = inputs.pop().item()
        inputs[0] = _at_rank(inputs[0], rank)
    for position, rank in _RANKS.get(row.type_name, {}).items():
        inputs[position] = _at_rank(inputs[position], rank)
    lengths = {
        arg.number_attr: len(inputs) - len(op.signature.inputs) + 1
        for arg in op.signature.inputs
        if arg.number_attr
    }
    with eager_mode():
        result = op(
            *group(
                op.signature.inputs,
                inputs,
                lengths | dict.fromkeys(op.signature.attrs.keys() - lengths.keys()),
            ),
            **attrs,
        )
    return [np.asarray(tensor) for tensor in nest.flatten(result) if tensor is not None]


def run_tables(info: Any, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The graph's outputs by name, each at rank 4. A result larger than its buffer is an error."""
    given = {tensor_name(name): value for name, value in inputs.items()}
    if given.keys() != {tensor_name(each.name) for each in info.graph_input_node_info}:
        names = [each.name for each in info.graph_input_node_info]
        raise errors.InvalidArgumentError.of(f"The inputs must be {names}, got {list(inputs)}.")
    values: dict[tuple[int, int], Any] = {}
    for row in info.const_node_info:  # One without a dtype stands for the numbers in its shape.
        shape = list(row.shape)
        values[row.node_id, 0] = (
            np.frombuffer(row.data, dtypes.as_dtype(row.dtype).numpy).reshape(shape)
            if row.dtype
            else shape
        )
    wires = {each.node_id: each.node_input for each in info.node_input_info}
    capacities = {each.node_id: each.max_byte_size for each in info.node_output_info}
    for row in info.node_info:
        if row.name == AGGREGATED_INPUT:
            results = [
                np.asarray(given[tensor_name(each.name)], dtypes.as_dtype(each.dtype).numpy)
                for each in info.graph_input_node_info
            ]
        else:
            results = _run_row(
                row, [values[wire.node_id, wire.output_port] for wire in wires[row.node_id]]
            )
        for port, (result, capacity) in enumerate(
            zip(results, capacities[row.node_id], strict=True)
        ):
            if result.nbytes > capacity:
                raise errors.OutOfRangeError.of(
                    f"{row.name}:{port} needs {result.nbytes} bytes, but its buffer has {capacity}."
                )
            values[row.node_id, port] = result.reshape(four_sizes(result.shape))
    ids = {row.name: row.node_id for row in [*info.const_node_info, *info.node_info]}
    edges = [each.name.rpartition(":") for each in info.graph_output_node_info]
    return {f"{name}:{port}": values[ids[name], int(port)] for name, _, port in edges}
