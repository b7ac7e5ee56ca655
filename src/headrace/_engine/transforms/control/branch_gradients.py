"""The gradient of If, Case and a call, which counts as a choice among one branch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.graph import Operation
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.replay import replay
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms.control import STAND_IN
from headrace._engine.transforms.control.backward import (
    BackwardGraph,
    Forward,
    aside,
    dense_shape,
    origin_of,
    widen,
    zeros_for,
)
from headrace._engine.transforms.control.bodies import add_branches, scalar, stand_in
from headrace._engine.transforms.graph_gradients import graph_backprop


def branch_gradient(call: OpCall, *upstream: Any) -> list[Any]:
    """Differentiate each branch, and choose among the gradients as the node chose."""
    node = call.node
    first = 0 if "f" in node.attrs else 1  # The first input of a choice is its selector.
    given = call.inputs[first:]
    wanted = [index for index, needed in enumerate(call.needed[first:]) if needed]
    live = [index for index, gradient in enumerate(upstream) if gradient is not None]
    forwards = [Forward(branch, given) for branch in node.functions()]
    graphs, rows = [], []
    for forward in forwards:
        outer = dict(zip(map(id, forward.inputs), given, strict=True))
        graph = BackwardGraph(f"{forward.graph.name}_grad", forward, outer)
        with graph.as_default():
            # Captured first, because the walk sharpens their shapes for this branch alone.
            seeds = [_captured(graph, upstream[index]) for index in live]
            targets = [forward.outputs[index] for index in live]
            rows.append(graph_backprop(targets, seeds, [forward.inputs[i] for i in wanted]))
        graphs.append(graph)

    results: list[list[Tensor]] = [[] for _ in graphs]
    is_sparse = {}
    for index, column in zip(wanted, zip(*rows, strict=True), strict=True):
        found = [gradient for gradient in column if gradient is not None]
        if found:
            is_sparse[index] = sparse = all(isinstance(each, IndexedSlices) for each in found)
            for graph, gradient, own in zip(graphs, column, results, strict=True):
                with graph.as_default():
                    parts = _filled(gradient, given[index], found[0], sparse)
                    own += map(graph.capture, parts)
    gradients: list[Any] = [None] * len(call.inputs)
    if not is_sparse:
        return gradients

    saved = _save(node, forwards, graphs)
    if first:
        outputs = add_branches(call.inputs[0], graphs, results, saved, by_index="Case" in node.type)
    else:
        outputs = replay(graphs[0].finish(results[0]), saved + graphs[0].external_captures)
    remaining = iter(outputs)
    for index, sparse in is_sparse.items():
        gradient = next(remaining)
        if sparse:
            gradient = IndexedSlices(gradient, next(remaining), dense_shape(given[index]))
        gradients[first + index] = gradient
    return gradients


def _captured(graph: BackwardGraph, gradient: Any) -> Any:
    return nest.map_structure(
        lambda x: graph.capture(convert_to_tensor(x)), gradient, expand_composites=True
    )


def _filled(gradient: Any, source: Tensor, like: Any, sparse: bool) -> list[Tensor]:
    """A branch's gradient for one input, as the tensors that all branches agree on."""
    if not sparse:
        return [zeros_for(source, like.dtype) if gradient is None else convert_to_tensor(gradient)]
    index_type = like.indices.dtype
    if gradient is None:
        shape = raw.ConcatV2([scalar([0]), dense_shape(source)[1:]], 0)
        return [raw.Fill(shape, scalar(0, like.dtype)), scalar([], index_type)]
    indices = gradient.indices
    is_right = indices.dtype is index_type
    return [gradient.values, indices if is_right else raw.Cast(indices, DstT=index_type)]


def _filler(like: Tensor) -> Any:
    tensor: Any = stand_in(like)
    tensor.op.attrs[STAND_IN] = True
    return tensor


def _save(node: Operation, forwards: Sequence[Forward], graphs: Sequence[BackwardGraph]) -> Any:
    """Make the node return what the gradients read, and make those outputs their arguments."""
    added, places = [], []
    for forward, graph in zip(forwards, graphs, strict=True):
        returned = {id(origin_of(tensor)): i for i, tensor in enumerate(forward.outputs)}
        for tensor, restored in graph.saved:
            if id(tensor) not in returned:
                returned[id(tensor)] = len(forward.outputs)
                added.append(tensor)
                for other in forwards:
                    with aside(other.graph):
                        other.outputs.append(tensor if other is forward else _filler(tensor))
            places.append((returned[id(tensor)], restored))
    if added:
        functions = tuple(forward.function() for forward in forwards)
        names = ["f"] if "f" in node.attrs else ["then_branch", "else_branch"]
        attrs: dict[str, Any] = {"branches": functions}
        if "branches" not in node.attrs:
            attrs = dict(zip(names, functions, strict=True))
        types = tuple(t.dtype for t in functions[0].outputs)
        widen(node, attrs | {"Tout": types}, (), added)
    for graph in graphs:
        graph.arguments = [t if t.graph is graph else graph.add_argument(t) for _, t in places]
    return [node.outputs[index] for index, _ in places]
