"""The largest elements of tensors, and permutations."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor

__all__ = ["approx_max_k", "approx_min_k", "invert_permutation", "top_k"]


def top_k(
    input: Any,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """The `k` largest `values` along the last axis, and their `indices`."""
    return raw.TopKV2(input, k, sorted=sorted, index_type=index_type, name=name)


def _best_along(operand: Any, k: int, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    x = convert_to_tensor(operand, name="operand")
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    values, indices = raw.TopKV2(raw.Transpose(x if largest else -x, order), k)
    return raw.Transpose(values if largest else -values, order), raw.Transpose(indices, order)


def approx_max_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest values along an axis, and their indices. They are always exact."""
    with op_scope(name, "approx_max_k"):
        return _best_along(operand, k, reduction_dimension, largest=True)


def approx_min_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` smallest values along an axis, and their indices. They are always exact."""
    with op_scope(name, "approx_min_k"):
        return _best_along(operand, k, reduction_dimension, largest=False)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`."""
    return raw.InvertPermutation(x, name=name)
