"""Turns what only old files hold into the ops that the rest of the engine knows.

Calls are inlined, Switch and Merge become If, loop frames become While, TensorArrays become
tensor lists, and reference variables become resource variables. The modules that do this load
only when a function needs them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.signature import Signature
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms.legacy.missing import MissingOp, refuse_missing

OLD_FLOW = frozenset(
    f"{prefix}{name}"
    for prefix in ("", "Ref")
    for name in ("Switch", "Merge", "Enter", "Exit", "NextIteration")
) | {"LoopCond", "ControlTrigger"}
_OLD_STATE = {"Variable", "VariableV2", "TemporaryVariable", "TensorArrayV3", "Stack"}
_NOT_DIFFERENTIABLE = OLD_FLOW | {"_FusedMatMul", "_FusedConv2D", "SymbolicGradient"}
_OLD = _NOT_DIFFERENTIABLE | _OLD_STATE
_REWRITTEN = _OLD | {"PartitionedCall", "StatefulPartitionedCall"}


class _Survey(NamedTuple):
    needs_rewriting: bool
    missing: Sequence[Operation]


@functools.cache
def _has_functions(signature: Signature) -> bool:
    return any("func" in attr.kind for attr in signature.attrs.values())


def _survey(function: Function) -> _Survey:
    """What a function holds, with those that it calls."""
    if "_survey" not in vars(function):
        needs_rewriting, missing = False, []
        for node in function.nodes:
            op = node.definition
            if op.name in _REWRITTEN:
                needs_rewriting = True
            if type(op) is MissingOp:
                missing.append(node)
            elif _has_functions(op.signature):
                for inner in map(_survey, node.functions()):
                    needs_rewriting |= inner.needs_rewriting
                    missing += inner.missing
        vars(function)["_survey"] = _Survey(needs_rewriting, list(dict.fromkeys(missing)))
    return vars(function)["_survey"]


def _copied(function: Function, trusts_values: bool) -> Function:
    from headrace._engine.transforms.legacy.raising import Raiser, finish

    graph = FuncGraph(function.name)
    graph.outer_graph = None
    args = [graph.add_argument(tensor, tensor.op.name) for tensor in function.inputs]
    for index, value in function.constant_inputs().items() if trusts_values else ():
        args[index].known = value
    with graph.as_default():
        rewrite = rewritten if trusts_values else functools.partial(_copied, trusts_values=False)
        outputs = Raiser(function, args, rewrite, keeps_shapes=trusts_values).run()
    result = finish(graph, args, outputs)
    result.name, result.attrs = function.name, function.attrs
    vars(result)["_survey"] = _survey(function)._replace(needs_rewriting=False)
    return result


def rewritten(function: Function) -> Function:
    """Like `modernized`, but nodes that cannot run stay as they are."""
    # Shapes and values that were worked out from a constant do not hold once that is fed.
    if any(x.known is not None and x.op.type != "Placeholder" for x in function.inputs):
        return _copied(function, trusts_values=False)
    if not _survey(function).needs_rewriting:
        return function
    if "_rewritten" not in vars(function):
        vars(function)["_rewritten"] = _copied(function, trusts_values=True)
    return vars(function)["_rewritten"]


def modernized(function: Function) -> Function:
    """A function with the same inputs, outputs and effects that holds only current ops.

    Raises one error for all the nodes, read from a file, that it needs and that cannot run.
    """
    refuse_missing(_survey(function).missing)
    return rewritten(function)


def has_old_flow(function: Function) -> bool:
    """Whether a function's own nodes cannot be applied one by one, as `replay` does."""
    if "_has_old_flow" not in vars(function):
        vars(function)["_has_old_flow"] = any(n.definition.name in _OLD for n in function.nodes)
    return vars(function)["_has_old_flow"]


def replayable(function: Function) -> Function:
    """The function, or if it cannot be replayed, its rewritten form."""
    return rewritten(function) if has_old_flow(function) else function


def gradient_records(targets: Sequence[Any], sources: Sequence[Tensor]) -> list[Any]:
    """What `backprop` needs to know of the nodes that compute some tensors of a graph.

    Old branches and loops between the sources and the targets are first rebuilt in that graph.
    """
    forward = Function("forward", targets[0].graph, [], targets)
    if any(node.type in _NOT_DIFFERENTIABLE for node in forward.nodes):
        from headrace._engine.transforms.legacy.in_place import raise_in_place

        raise_in_place(forward, sources, rewritten)
        forward = Function("forward", forward.graph, [], targets)
    return [_record(node) for node in forward.nodes]


def _record(node: Operation) -> Any:
    if node.type in _OLD_STATE and "handle" in vars(node):  # See `variables.handle_for`.
        from headrace._engine.core.lookup import raw

        attrs = {"dtype": node.attrs["dtype"]}
        return raw.ReadVariableOp, [vars(node)["handle"]], node.outputs, attrs
    return node.definition, node.inputs, node.outputs, node.attrs
