"""Decides which nodes leave the host, and groups them into regions."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Sequence

from headrace._engine.core import errors
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.static import static_value
from headrace.offload._executors import Executor
from headrace.offload._graphs import nesting_depths

_ONLY_MOVES = {"Identity", "Snapshot", "StopGradient", "Reshape", "Squeeze", "ExpandDims"}


def sources_of(node: Operation) -> list[Operation]:
    """The nodes that must run before one."""
    return [tensor.op for tensor in node.inputs] + node.control_inputs


def constant_nodes(nodes: Iterable[Operation]) -> set[Operation]:
    """Constants and their aliases. Each region that reads one gets a copy."""
    found: set[Operation] = set()
    for node in nodes:
        if (
            node.type in ("Const", "Identity")
            and not node.control_inputs
            and found.issuperset(sources_of(node))
        ):
            found.add(node)
    return found


def _reads_reference(node: Operation) -> bool:
    """Such a node passes a TensorFlow 1 variable on, and not its value."""
    while node.type == "Identity":
        node = node.inputs[0].op
    return any(arg.is_ref for arg in node.definition.signature.outputs)


def refusals(function: Function, executor: Executor) -> dict[Operation, str | None]:
    """For each node but the constants, why it must stay on the host, or None."""
    nodes, used = function.nodes, collections.defaultdict(list)
    for tensor in [*function.outputs, *(tensor for node in nodes for tensor in node.inputs)]:
        used[tensor.op].append(tensor.value_index)
    depths, constants = nesting_depths(nodes), constant_nodes(nodes)

    def reason(node: Operation) -> str | None:
        if depths[node]:
            return "it is inside a TensorFlow 1 branch or loop"
        if node.effect or _reads_reference(node):
            return "it has state or an effect"
        return executor.refusal(node, used[node])

    return {node: reason(node) for node in nodes if node not in constants}


def between(
    function: Function, border_inputs: Sequence[object], border_outputs: Sequence[object]
) -> list[Operation]:
    """The nodes that compute some tensors from some others."""
    inner = Function("region", function.graph, border_inputs, border_outputs).nodes  # type: ignore[arg-type]
    unbounded = [node.name for node in inner if node.type == "Placeholder"]
    if unbounded:
        raise errors.InvalidArgumentError.of(
            f"The border outputs also depend on {unbounded}. Add border inputs for them."
        )
    return inner


def regions(nodes: Sequence[Operation], chosen: Collection[Operation]) -> list[list[Operation]]:
    """The fewest groups of the chosen nodes such that no path leaves a group and comes back."""
    stages: dict[Operation, int] = {}
    groups = collections.defaultdict(list)
    for node in nodes:
        leaves = node not in chosen
        stages[node] = max(
            (stages.get(s, 0) + (leaves and s in chosen) for s in sources_of(node)), default=0
        )
        if not leaves:
            groups[stages[node]].append(node)
    return [groups[stage] for stage in sorted(groups)]


def computes(region: Iterable[Operation]) -> bool:
    """Whether a region does any work that would pay for the trip."""
    return any(
        node.type not in _ONLY_MOVES and static_value(node.outputs[0]) is None for node in region
    )
