"""Drops the results of branches and the variables of loops that nothing needs.

Saved graphs are full of them: they keep intermediate values for gradients that may never be taken.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.signature import Attrs


def only(items: Sequence[Any], kept: Sequence[int]) -> list[Any]:
    """The items at some positions."""
    return [items[position] for position in kept]


def narrowed(
    function: Function, inputs: Sequence[int] | None, outputs: Sequence[int] | None
) -> Function:
    """A function with only some of its inputs and outputs. None keeps them all."""
    return Function(
        function.name,
        function.graph,
        function.inputs if inputs is None else only(function.inputs, inputs),
        function.outputs if outputs is None else only(function.outputs, outputs),
        function.targets,
    )


def with_outputs(attrs: Attrs, types: str, kept: Sequence[int]) -> Attrs:
    """The attributes of a branch or a loop that has only some of its outputs."""
    shapes = attrs["output_shapes"] and tuple(only(attrs["output_shapes"], kept))
    return attrs | {types: tuple(only(attrs[types], kept)), "output_shapes": shapes}


def live_variables(cond: Function, body: Function, read_after: Sequence[int]) -> list[int]:
    """The positions of the variables that a loop's test, effects or later readers depend on."""
    tested = {id(x) for node in cond.nodes for x in node.inputs} | set(map(id, cond.outputs))
    live = {i for i, x in enumerate(cond.inputs) if id(x) in tested}.union(read_after)
    position = {id(x): index for index, x in enumerate(body.inputs)}
    tensors, nodes, seen = only(body.outputs, list(live)), list(body.targets), set[Operation]()
    while tensors or nodes:
        if nodes:
            node = nodes.pop()
            if node not in seen:
                seen.add(node)
                tensors += node.inputs
                nodes += node.control_inputs
        elif id(tensor := tensors.pop()) not in position:
            nodes.append(tensor.op)
        elif position[id(tensor)] not in live:
            live.add(position[id(tensor)])
            tensors.append(body.outputs[position[id(tensor)]])
    return sorted(live)
