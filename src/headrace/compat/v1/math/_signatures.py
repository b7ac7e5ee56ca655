"""The functions whose arguments TensorFlow 2 renamed or reordered."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace import math
from headrace._engine.core import dtypes
from headrace._engine.core.tensor import Tensor

__all__ = [
    "argmax", "argmin", "bincount", "confusion_matrix", "count_nonzero", "in_top_k", "log_softmax",
    "reduce_all", "reduce_any", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_sum", "softmax",
]  # fmt: skip


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that also has an old name."""
    if value is not None and old_value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{name}'.")
    return old_value if value is None else value


def _with_old_names(reduction: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        return reduction(
            input_tensor, axis, bool(either("keepdims", keepdims, "keep_dims", keep_dims)), name
        )

    reduce.__name__ = reduce.__qualname__ = reduction.__name__
    reduce.__doc__ = reduction.__doc__
    return reduce


reduce_all = _with_old_names(math.reduce_all)
reduce_any = _with_old_names(math.reduce_any)
reduce_logsumexp = _with_old_names(math.reduce_logsumexp)
reduce_max = _with_old_names(math.reduce_max)
reduce_mean = _with_old_names(math.reduce_mean)
reduce_min = _with_old_names(math.reduce_min)
reduce_prod = _with_old_names(math.reduce_prod)
reduce_sum = _with_old_names(math.reduce_sum)


def argmax(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The index of the first largest element along `axis`."""
    return math.argmax(input, either("axis", axis, "dimension", dimension), output_type, name)


def argmin(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The index of the first smallest element along `axis`."""
    return math.argmin(input, either("axis", axis, "dimension", dimension), output_type, name)


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    """The number of elements along `axis` that are not zero."""
    x, axis = (
        either("input", input, "input_tensor", input_tensor),
        either("axis", axis, "reduction_indices", reduction_indices),
    )
    return math.count_nonzero(
        x, axis, either("keepdims", keepdims, "keep_dims", keep_dims), dtype, name
    )


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
) -> Tensor:
    """How often each number from 0 occurs, or the sum of its weights."""
    return math.bincount(arr, weights, minlength, maxlength, dtype)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """How often each label, by row, met each prediction, by column."""
    return math.confusion_matrix(labels, predictions, num_classes, weights, dtype, name)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each target is among the `k` best predictions of its row."""
    return math.in_top_k(targets, predictions, k, name)


def softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Probabilities from logits, along the last axis by default."""
    return math.softmax(logits, either("axis", axis, "dim", dim), name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """The logarithm of `softmax`."""
    return math.log_softmax(logits, either("axis", axis, "dim", dim), name)
