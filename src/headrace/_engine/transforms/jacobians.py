"""Matrices of derivatives: one gradient for each row of an identity matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import name_scope, op_scope
from headrace._engine.core.state import state
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import shape_of
from headrace._engine.transforms.backprop import UnconnectedGradients, source_tensor
from headrace._engine.transforms.control.backward import dense_shape
from headrace._engine.transforms.control.bodies import scalar
from headrace._engine.transforms.control.rows import Traced, map_rows, row_spec
from headrace._engine.transforms.graph_gradients import gradients, graph_backprop
from headrace._engine.transforms.vectorize.batches import map_vectorized


def _stacked_gradients(
    gradient: Callable[[Tensor], list[Any]], count: Tensor, dtype: Any, rows: Any, vectorize: bool
) -> list[Any]:
    """Stack `gradient(unit)` over the unit vectors of this length. None stays None."""
    indices = raw.Range(0, count, 1)
    found: list[Any] = []

    def row(args: list[Tensor]) -> list[Tensor]:
        found[:] = gradient(raw.Cast(raw.Equal(indices, args[0]), DstT=dtype))
        return [convert_to_tensor(each) for each in found if each is not None]

    if vectorize or static_int(count) == 0:
        traced = Traced("jacobian", [row_spec(indices)], row)
        results = map_vectorized(traced, [indices], rows=rows)
    else:
        results = map_rows(row, [indices], count)
    remaining = iter(results)
    return [None if each is None else next(remaining) for each in found]


def _reshaped(tensor: Tensor, *shapes: Tensor) -> Tensor:
    return raw.Reshape(tensor, raw.ConcatV2(list(shapes), 0))


def jacobian(
    tape: Any, target: Any, sources: Any, unconnected: Any, rows: int | None, vectorize: bool
) -> Any:
    """For each source, a tensor whose shape is the target's followed by the source's."""
    ((target,), _), flat = tape._targets(target, None), nest.flatten(sources)
    with op_scope(None, "jacobian"):
        shape = shape_of(target)

        def gradient(unit: Tensor) -> list[Any]:
            return tape._gradient(target, flat, raw.Reshape(unit, shape), unconnected)

        stacks = _stacked_gradients(gradient, raw.Prod(shape, 0), target.dtype, rows, vectorize)
        results = [
            None if stack is None else _reshaped(stack, shape, dense_shape(source_tensor(source)))
            for source, stack in zip(flat, stacks, strict=True)
        ]
        return nest.pack_sequence_as(sources, results)


def batch_jacobian(
    tape: Any, target: Any, source: Any, unconnected: Any, rows: int | None, vectorize: bool
) -> Tensor:
    """The Jacobians of the rows of a batch, none of which depends on another."""
    (target,), _ = tape._targets(target, None)
    ranks = [each.shape.rank for each in (target, source)]
    if {0, 1} & {*ranks} or not target.shape[:1].is_compatible_with(source.shape[:1]):
        raise ValueError(
            "target and source must have two axes or more, and the same size on the first, but "
            f"their shapes are {target.shape} and {source.shape}."
        )
    UnconnectedGradients(unconnected)  # Either way, what is unconnected gets zeros.
    with op_scope(None, "batch_jacobian"):
        shape, source_shape = shape_of(target), dense_shape(source_tensor(source))

        def gradient(unit: Tensor) -> list[Any]:
            seed = raw.BroadcastTo(raw.Reshape(unit, shape[1:]), shape)
            return [tape._gradient(target, source, seed, UnconnectedGradients.ZERO)]

        count = raw.Prod(shape[1:], 0)
        (stack,) = _stacked_gradients(gradient, count, target.dtype, rows, vectorize)
        matrix = raw.Reshape(stack, [count, shape[0], raw.Prod(source_shape[1:], 0)])
        return _reshaped(raw.Transpose(matrix, [1, 0, 2]), shape, source_shape[1:])


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Tensor]:
    """Add the ops for the second derivative of `sum(ys)` by each of `xs` to the graph."""
    sources = list(xs) if isinstance(xs, (list, tuple)) else [xs]
    firsts = gradients(ys, sources, unconnected_gradients=UnconnectedGradients.ZERO)
    with name_scope(name or "hessians"):
        return [*map(_hessian, firsts, map(source_tensor, sources))]


def _hessian(first: Any, source: Tensor) -> Tensor:
    assert state.graph is not None
    target, shape = state.graph.capture(convert_to_tensor(first)), dense_shape(source)

    def gradient(unit: Tensor) -> list[Any]:
        return graph_backprop([target], [raw.Reshape(unit, shape)], [source])

    (stack,) = _stacked_gradients(gradient, raw.Prod(shape, 0), target.dtype, None, True)
    if stack is None:
        return raw.Fill(raw.ConcatV2([shape, shape], 0), scalar(0, target.dtype))
    return _reshaped(stack, shape, shape)
