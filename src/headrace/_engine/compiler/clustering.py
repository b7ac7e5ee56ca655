"""Gathers connected elementwise ops and reductions into fused ops.

It needs no shapes. A back end that knows them cuts each cluster into passes over memory.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable

from headrace._engine.compiler.copying import Copy, has_effect
from headrace._engine.compiler.expansions import EXPANSIONS, TYPES
from headrace._engine.compiler.fused import RESHAPES, Program, fused, is_embedded
from headrace._engine.compiler.recomputing import with_cheap_producers
from headrace._engine.compiler.variables import ASSIGNMENTS, STARTS_UPDATE, identity_of
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.tensor import SymbolicTensor

_MAX_NODES = 256
_REDUCTIONS = frozenset({"Sum", "Mean", "BiasAddGrad", "L2Loss"})
_SHAPE_QUERIES = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_ACCESSES = ASSIGNMENTS | {"ReadVariableOp"}


def _is_fusible(node: Operation) -> bool:
    expansion = EXPANSIONS.get(node.type)
    if expansion is None or not expansion.takes(node.inputs) or node.attrs.get("Truncate"):
        return False
    is_known = all(is_embedded(node.inputs[position]) for position in expansion.by_value)
    return is_known and node.outputs[0].dtype in TYPES


class _Cluster:
    """It is open to more nodes until a node outside reads one of its results."""

    def __init__(self) -> None:
        self.nodes: list[Operation] = []
        self.assignments: list[Operation] = []  # Of its results. They wait until it closes.


class _Scheduler:
    """Orders nodes and clusters. Open clusters never depend on each other, so any may merge."""

    def __init__(self, function: Function) -> None:
        self.done: list[Operation | _Cluster] = []
        self.open: dict[Operation, _Cluster] = {}
        self._waiting: dict[Hashable, Operation] = {}  # By variable: what computes its new value.
        self._readers: dict[Hashable, list[Operation]] = collections.defaultdict(list)
        fusible, sizes = set(), set[Operation]()
        reductions = collections.defaultdict(list)
        for node in function.nodes:
            # Arithmetic on shapes stays apart, since a planner needs its values.
            unknown = [x.op for x in node.inputs if x.op.type != "Const"]
            on_sizes = node.type in _SHAPE_QUERIES or (unknown and sizes.issuperset(unknown))
            if on_sizes and all(x.dtype.is_integer for x in node.outputs):
                sizes.add(node)
            elif _is_fusible(node):
                fusible.add(node)
                if node.type in _REDUCTIONS:
                    reductions[node.inputs[0].op].append(node)
        early: set[Operation] = set()
        for node in function.nodes:
            if node not in fusible:
                self._add_other(node)
            elif node not in early:
                # A reduction joins at once, before another reader can close the cluster.
                early.update(reductions.get(node, ()))
                for each in node, *reductions.get(node, ()):
                    self._add_fusible(each)
        rest = list(dict.fromkeys(self.open.values()))
        scalars = [c for c in rest if all(x.shape.rank == 0 for n in c.nodes for x in n.outputs)]
        self._merged(scalars)
        self._close(list(self.open))

    def _close(self, members: Iterable[Operation]) -> None:
        pending, assignments = collections.deque(members), []
        while pending:
            cluster = self.open.get(pending.popleft())
            if cluster is None:
                continue
            self.done.append(cluster)
            for node in cluster.nodes:
                del self.open[node]
            assignments += cluster.assignments
            for assignment in cluster.assignments:
                variable = identity_of(assignment.inputs[0])
                del self._waiting[variable]
                # With the old value's readers done, the new value can take its memory.
                pending += self._readers.pop(variable, ())
        self.done += assignments

    def _merged(self, clusters: list[_Cluster]) -> _Cluster:
        result = _Cluster()
        for cluster in dict.fromkeys(clusters):
            if cluster.nodes[0] not in self.open:
                continue
            if len(result.nodes) + len(cluster.nodes) >= _MAX_NODES:
                self._close(cluster.nodes[:1])
                if result.nodes and result.nodes[0] not in self.open:
                    result = _Cluster()
            elif not result.nodes:
                result = cluster
            else:
                result.nodes += cluster.nodes
                result.assignments += cluster.assignments
                self.open.update(dict.fromkeys(cluster.nodes, result))
        return result

    def _add_fusible(self, node: Operation) -> None:
        cluster = self._merged([self.open[x.op] for x in node.inputs if x.op in self.open])
        cluster.nodes.append(node)
        self.open[node] = cluster
        for tensor in node.inputs:
            if tensor.op.type == "ReadVariableOp":
                self._readers[identity_of(tensor.op.inputs[0])].append(node)

    def _add_other(self, node: Operation) -> None:
        variable = identity_of(node.inputs[0]) if node.type in _ACCESSES else None
        if variable in self._waiting:
            self._close([self._waiting[variable]])
        elif variable is None and self._waiting and has_effect(node):
            self._close(list(self._waiting.values()))
        if node.type in ASSIGNMENTS:
            source = node.inputs[1].op
            if variable is not None and source in self.open:
                self.open[source].assignments.append(node)
                self._waiting[variable] = source
                return
            self._close(self._readers.pop(variable, ()))
        self._close([x.op for x in node.inputs])
        self.done.append(node)


def _with_late_reads(schedule: list[Operation | _Cluster]) -> list[Operation | _Cluster]:
    """Move the read of a `+=` to its addition. Apart, they might land in different plans."""
    result: list[Operation | _Cluster] = []
    waiting: set[Operation] = set()
    for item in schedule:
        if isinstance(item, Operation) and STARTS_UPDATE in item.attrs:
            waiting.add(item)
            continue
        nodes = item.nodes if isinstance(item, _Cluster) else [item]
        for source in [x.op for node in nodes for x in node.inputs] if waiting else ():
            if source in waiting:
                waiting.remove(source)
                result.append(source)
        result.append(item)
    return [*result, *sorted(waiting, key=lambda node: node.index)]


def fuse_elementwise(function: Function) -> Function:
    """A new function, in which each cluster of several ops has become one `_Fused` op."""
    copy, schedule = Copy(function), _with_late_reads(_Scheduler(function).done)
    plain = [item for item in schedule if isinstance(item, Operation)]
    wanted = {id(x) for node in plain for x in node.inputs} | set(map(id, copy.results))
    stored = (
        wanted | {id(x) for node in plain for x in node.outputs} | set(map(id, function.inputs))
    )
    parts = {}
    for item in reversed(schedule):
        if isinstance(item, _Cluster):
            outputs = [x for node in item.nodes for x in node.outputs if id(x) in wanted]
            nodes = with_cheap_producers(item.nodes, outputs, stored)
            inputs = _inputs_of(nodes)
            wanted.update(map(id, inputs))
            parts[item] = nodes, inputs, outputs
    copy.bind(function.inputs, copy.inputs)
    for node in plain:  # A cluster may come before the constants of a node that joined it early.
        if node.type == "Const":
            copy.bind(node.outputs, copy.clone(node).outputs)
    for item in schedule:
        if isinstance(item, _Cluster):
            _add_cluster(copy, *parts[item])
        elif item.type != "Const":
            copy.bind(item.outputs, copy.clone(item).outputs)
    return copy.finish()


def _inputs_of(nodes: list[Operation]) -> list[SymbolicTensor]:
    inside = set(nodes)
    outside = {id(x): x for node in nodes for x in node.inputs if x.op not in inside}
    return [x for x in outside.values() if not is_embedded(x)]


def _add_cluster(
    copy: Copy, nodes: list[Operation], inputs: list[SymbolicTensor], outputs: list[SymbolicTensor]
) -> None:
    if len(nodes) <= 1 or all(node.type in RESHAPES for node in nodes):
        for node in nodes:
            copy.bind(node.outputs, copy.clone(node).outputs)
        return
    attrs = {
        "Tin": tuple([x.dtype for x in inputs]),
        "Tout": tuple([x.dtype for x in outputs]),
        "program": Program(nodes, inputs, outputs),
    }
    args, last = [copy.values[id(x)] for x in inputs], nodes[-1]
    copy.bind(outputs, copy.graph.add_node(fused, args, attrs, last.name, last.origin).outputs)
