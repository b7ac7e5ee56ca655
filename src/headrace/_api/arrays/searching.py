"""Functions that sort, search and find distinct values."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import count_between, reshaped_like
from headrace._engine.ops._numeric import size_along
from headrace._engine.ops._rules import normalize_axis, rank_of

__all__ = [
    "approx_top_k", "argsort", "searchsorted", "sort", "unique", "unique_with_counts",
    "unravel_index",
]  # fmt: skip


def _swapped_with_last(x: Tensor, axis: int) -> Tensor:
    rank = rank_of(x)
    if axis == -1 or (isinstance(rank, int) and normalize_axis(axis, rank) == rank - 1):
        return x
    if isinstance(rank, int):
        order = list(range(rank))
        order[axis], order[-1] = order[-1], order[axis]
        return raw.Transpose(x, order)
    ends = raw.Pack([axis % rank, rank - 1])
    return raw.Transpose(
        x, raw.TensorScatterUpdate(raw.Range(0, rank, 1), ends[:, None], ends[::-1])
    )


def _mirrored(x: Tensor) -> Tensor:
    """Values in the opposite order. Doing it twice gives the same values, with no overflow."""
    if not x.dtype.is_integer:
        return -x
    return (x.dtype.max if x.dtype.is_unsigned else -1) - x


def _first(x: Tensor, k: Any, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    x = _swapped_with_last(x, axis)
    k = size_along(x, -1) if k is None else k
    values, places = raw.TopKV2(x if largest else _mirrored(x), k)
    values = values if largest else _mirrored(values)
    if x.shape.rank is not None and isinstance(k, Tensor):
        values.set_shape(x.shape)
    return _swapped_with_last(values, axis), _swapped_with_last(places, axis)


def _sorted(values: Any, axis: Any, direction: str) -> tuple[Tensor, Tensor]:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be 'ASCENDING' or 'DESCENDING', got {direction!r}.")
    known = static_int(axis) if isinstance(axis, Tensor) else int(axis)
    if known is None:
        raise ValueError("The axis to sort along must be known before the graph runs.")
    return _first(convert_to_tensor(values, name="values"), None, known, direction == "DESCENDING")


def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: Any = None) -> Tensor:
    """The values in order along an axis."""
    with op_scope(name, "sort"):
        return _sorted(values, axis, direction)[0]


def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The int32 indices that sort the values along an axis. The sort is always stable."""
    with op_scope(name, "argsort"):
        return _sorted(values, axis, direction)[1]


def approx_top_k(
    input: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    is_max_k: bool = True,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest values and their indices. Being exact, they meet any recall."""
    with op_scope(name, "ApproxTopK"):
        return _first(convert_to_tensor(input), k, reduction_dimension, is_max_k)


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in the sorted last axis: at the left or right of equal ones."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}.")
    op = raw.LowerBound if side == "left" else raw.UpperBound
    with op_scope(name, "searchsorted"):
        inputs = op.convert_inputs((sorted_sequence, values), {})
        for x in inputs:
            x.shape.with_rank_at_least(1)
        rows = [raw.Reshape(x, [count_between(x, 0, -1), size_along(x, -1)]) for x in inputs]
        return reshaped_like(op(*rows, out_type=out_type), inputs[1])


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """The distinct values of a vector in order of first appearance, and each element's number."""
    return raw.Unique(x, out_idx=out_idx, name=name)


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """Like `unique`, and also how often each value occurs."""
    return raw.UniqueWithCounts(x, out_idx=out_idx, name=name)


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates of flat indices in a shape, with a row for each axis."""
    return raw.UnravelIndex(indices, dims, name=name)
