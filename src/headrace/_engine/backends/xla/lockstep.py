"""Lets one program serve replicas whose inputs differ in shape, as those of a last batch do.

XLA's cores all run one program, with fixed shapes. So the function is laid out once for each
kind of replica, and every core computes all kinds. Wherever replicas exchange values, a core
gives those of its own kind. Nothing is padded, so every result is exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.compiler.cleanup import LOOPS
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops.replicas import replica_concat, replica_pick, replica_sum


def _reports(node: Operation) -> bool:
    """Whether a node only has the host do something, which it must do for one kind alone."""
    return node.type in ("PrintV2", "WriteSummary", "_OnHost") and not node.outputs


def _exchanges(node: Operation) -> bool:
    """Whether the kinds must pass a node together: replicas meet or report at it, or inside it."""
    if node.type == "_OnHost" or _reports(node):
        return _reports(node)
    inner = (each for function in node.functions() for each in function.nodes)
    return node.definition in (replica_sum, replica_concat) or any(map(_exchanges, inner))


def in_lockstep(function: Function, kinds: Sequence[int], is_test: bool = False) -> Function:
    """A function with the inputs, and the outputs, of each kind in turn.

    `kinds` has the kind of each replica. A loop's test gives only the replica's own answer.
    """
    graph = FuncGraph(function.name)
    with graph.as_default():
        values: list[dict[int, Tensor]] = [
            {id(x): graph.add_argument(x) for x in function.inputs} for _ in range(max(kinds) + 1)
        ]
        for node in function.nodes:
            args = [[own[id(x)] for x in node.inputs] for own in values]
            if _exchanges(node):
                results = _joint_results(graph, node, args, kinds)
            else:
                results = [_added(graph, node, own, node.attrs) for own in args]
            for own, outputs in zip(values, results, strict=True):
                for old, new in zip(node.outputs, outputs, strict=True):
                    own.setdefault(id(old), new)
        outputs = [own[id(x)] for own in values for x in function.outputs]
        return graph.finish([replica_pick(outputs, kinds=kinds)] if is_test else outputs)


def _added(graph: FuncGraph, node: Operation, inputs: Sequence[Tensor], attrs: Any) -> list[Any]:
    return graph.add_node(node.definition, inputs, attrs, node.name, node.origin).outputs


def _branch(node: Operation, inputs: list[Tensor], kind: int) -> Function:
    """A function of the inputs of all kinds that applies a node to those of one."""
    graph, size = FuncGraph(node.type), len(node.inputs)
    arguments = list(map(graph.add_argument, inputs))
    _added(graph, node, arguments[kind * size : (kind + 1) * size], node.attrs)
    return graph.finish([])


def _joint_results(
    graph: FuncGraph, node: Operation, args: list[list[Tensor]], kinds: Sequence[int]
) -> list[list[Any]]:
    """The outputs, for each kind, of one node that does the work of all kinds."""
    count, attrs = len(args), dict(node.attrs)
    if node.definition is replica_sum:
        picked = [replica_pick(column, kinds=kinds) for column in zip(*args, strict=True)]
        return [_added(graph, node, picked, attrs)] * count
    if node.definition is replica_concat:
        attrs |= {"N": count, "kinds": tuple(kinds)}
        return [_added(graph, node, [own[0] for own in args], attrs)] * count
    if _reports(node):
        flat = [x for own in args for x in own]
        kind = replica_pick(list(range(count)), kinds=kinds)
        raw.Case(kind, flat, Tout=[], branches=[_branch(node, flat, i) for i in range(count)])
        return [[]] * count
    selector = []
    if node.type not in LOOPS and not node.type.endswith("Call"):
        selector, args = [replica_pick([a[0] for a in args], kinds=kinds)], [a[1:] for a in args]
    for name, value in node.attrs.items():
        if isinstance(value, Function):
            attrs[name] = in_lockstep(value, kinds, is_test=name == "cond")
        elif name == "branches":
            attrs[name] = tuple(in_lockstep(branch, kinds) for branch in value)
        elif name in ("T", "Tin", "Tout", "output_shapes"):
            attrs[name] = value * count
    outputs = _added(graph, node, selector + [x for own in args for x in own], attrs)
    size = len(node.outputs)
    return [outputs[kind * size : (kind + 1) * size] for kind in range(count)]
