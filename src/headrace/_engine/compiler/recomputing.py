"""Repeats cheap ops inside a cluster, where that spares storing and loading a large tensor.

Gradients gain most: they read many of the values that lie within a fused forward pass.
"""

from __future__ import annotations

from collections.abc import Container

from headrace._engine.compiler.expansions import EXPANSIONS
from headrace._engine.compiler.fused import is_embedded
from headrace._engine.core.graph import Operation
from headrace._engine.core.tensor import SymbolicTensor

_REPEATING = frozenset({"Fill", "BroadcastTo", "Tile"})
_CHEAP = _REPEATING | {"Add", "AddV2", "BiasAdd", "Sub", "Mul", "Neg", "Square", "Relu"}
_LARGE = 1 << 14  # Elements. Anything smaller stays in the cache.
_MAX_DEPTH = 3


def _is_worth_repeating(x: SymbolicTensor, stored: Container[int], read: Container[int]) -> bool:
    node, size = x.op, x.shape.num_elements() or 0
    if node.type not in _CHEAP or size < _LARGE:
        return False
    expansion = EXPANSIONS[node.type]
    if not expansion.takes(node.inputs):
        return False
    if node.type in _REPEATING:
        return all(is_embedded(node.inputs[position]) for position in expansion.by_value)
    large = {id(y): y for y in node.inputs if 4 * (y.shape.num_elements() or size) > size}
    # Reading a variable later than before could force its update to copy it.
    if id(x) in stored or any(y.op.type == "ReadVariableOp" for y in large.values()):
        return False
    return sum(key not in read for key in large) <= 1


def with_cheap_producers(
    members: list[Operation], outputs: list[SymbolicTensor], stored: Container[int]
) -> list[Operation]:
    """The members that `outputs` need, in order, and the nodes worth repeating among them.

    `stored` has the ids of tensors that are in memory anyway.
    """
    inside, needed = set(members), set()
    read = {id(x) for node in members for x in node.inputs}
    pending = [(x, 0) for x in outputs]
    while pending:
        x, depth = pending.pop()
        if x.op in needed:
            continue
        if x.op in inside or (depth < _MAX_DEPTH and _is_worth_repeating(x, stored, read)):
            needed.add(x.op)
            pending += [(y, depth + (x.op not in inside)) for y in x.op.inputs]
    return sorted(needed, key=lambda node: node.index)
