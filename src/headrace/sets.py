"""Set operations along the last axis of dense or sparse tensors. Results are sparse and sorted."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorValue
from headrace._engine.core.tensor import Tensor
from headrace.sparse._layout import parts

__all__ = ["difference", "intersection", "size", "union"]


def _combine(a: Any, b: Any, operation: str, validate: bool) -> SparseTensor:
    left, right = (
        parts(x) if isinstance(x, (SparseTensor, SparseTensorValue)) else (x,) for x in (a, b)
    )
    if len(left) > len(right):  # The ops take the dense operand first.
        return _combine(b, a, {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation), validate)
    kinds = ["Dense" if len(side) == 1 else "Sparse" for side in (left, right)]
    op = getattr(raw, f"{kinds[0]}To{kinds[1]}SetOperation")
    return SparseTensor(*op(*left, *right, set_operation=operation, validate_indices=validate))


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The values that are in both sets."""
    return _combine(a, b, "intersection", validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The values that are in either set."""
    return _combine(a, b, "union", validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The values of `a` that are not in `b`, or without `aminusb` the reverse."""
    return _combine(a, b, "a-b" if aminusb else "b-a", validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """The number of distinct values in each set of a sparse tensor."""
    return raw.SetSize(*parts(a), validate_indices=validate_indices)
