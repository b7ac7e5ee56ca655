"""Gradients read off a graph: `tf.gradients`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.function import FuncGraph
from headrace._engine.core.scopes import name_scope
from headrace._engine.core.state import state
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms import legacy
from headrace._engine.transforms.backprop import (
    UnconnectedGradients,
    backprop,
    source_tensor,
    zero_gradient,
)


def graph_backprop(
    targets: Sequence[Any],
    seeds: Sequence[Any],
    sources: Sequence[Tensor],
    stops: Sequence[Tensor] = (),
) -> list[Any]:
    """Differentiate tensors of one graph. The new ops go to the current graph, maybe another."""
    if not targets:
        return [None] * len(sources)
    graph = targets[0].graph

    def inside(tensor: Tensor) -> Tensor:
        captured = isinstance(graph, FuncGraph) and id(tensor) in graph._captures
        return graph.capture(tensor) if captured else tensor

    sources = [*map(inside, sources)]
    records = legacy.gradient_records(targets, sources)
    return backprop(records, targets, seeds, sources, [*map(inside, stops)])


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Add the ops for the derivative of `sum(ys)` by each of `xs` to the graph.

    `gate_gradients` and `aggregation_method` are hints: a Session runs nodes in one fixed order.
    """
    graph = state.graph
    if graph is None:
        raise RuntimeError(
            "tf.gradients is not supported when eager execution is enabled. "
            "Use tf.GradientTape instead."
        )
    zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    with name_scope(name or "gradients"):
        targets = [graph.capture(convert_to_tensor(y)) for y in _as_list(ys)]
        seeds = [None] * len(targets) if grad_ys is None else _as_list(grad_ys)
        if len(seeds) != len(targets):
            raise ValueError(f"Got {len(seeds)} grad_ys for {len(targets)} ys.")
        sources = [convert_to_tensor(source_tensor(x)) for x in _as_list(xs)]
        stops = [] if stop_gradients is None else [*map(source_tensor, _as_list(stop_gradients))]
        results = graph_backprop(targets, seeds, sources, stops)
        return [
            zero_gradient(source) if result is None and zeros else result
            for source, result in zip(sources, results, strict=True)
        ]
