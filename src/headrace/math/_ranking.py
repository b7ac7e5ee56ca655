"""The largest elements of tensors, and permutations."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace.nn._ordering import approx_max_k, approx_min_k, top_k

__all__ = ["approx_max_k", "approx_min_k", "invert_permutation", "top_k"]


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`."""
    return raw.InvertPermutation(x, name=name)
