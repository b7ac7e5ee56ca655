"""The greatest values along an axis, and the nearest values that are in order."""

from __future__ import annotations

from typing import Any

from headrace._api.arrays import approx_top_k
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace.nn._arguments import move_axis_last

__all__ = ["approx_max_k", "approx_min_k", "isotonic_regression", "top_k"]


def top_k(
    input: Any,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """The `k` greatest values along the last axis, and their indices."""
    return raw.TopKV2(input, k, sorted=sorted, index_type=index_type, name=name)


def approx_max_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> Any:
    """The `k` greatest values along an axis, and their indices. The result is exact."""
    hints = reduction_input_size_override, aggregate_to_topk
    return approx_top_k(operand, k, reduction_dimension, recall_target, True, *hints, name)


def approx_min_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> Any:
    """The `k` least values along an axis, and their indices. The result is exact."""
    hints = reduction_input_size_override, aggregate_to_topk
    return approx_top_k(operand, k, reduction_dimension, recall_target, False, *hints, name)


def isotonic_regression(
    inputs: Any, decreasing: bool = True, axis: Any = -1
) -> tuple[Tensor, Tensor]:
    """The nearest monotonic values along `axis`, and the number of the flat stretch of each."""
    x = convert_to_tensor(inputs)
    if not x.dtype.is_floating:
        x = cast(x, dtypes.float32 if x.dtype.size <= 2 else dtypes.float64)
    moved, order = move_axis_last(x if decreasing else -x, axis)
    results, back = (
        raw.IsotonicRegression(moved, output_dtype=x.dtype),
        raw.InvertPermutation(order),
    )
    fitted, segments = (raw.Transpose(each, back) for each in results)
    return fitted if decreasing else -fitted, segments
