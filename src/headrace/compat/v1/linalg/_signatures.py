"""The functions that TensorFlow 2 renamed, or whose arguments it did."""

from __future__ import annotations

from typing import Any

from headrace import linalg
from headrace._engine.core.tensor import Tensor
from headrace.compat.v1.math._signatures import either

__all__ = ["norm", "transpose"]


transpose = linalg.matrix_transpose


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The norm of all elements, of vectors along one axis, or of matrices along a pair of axes."""
    return linalg.norm(
        tensor, ord, axis, either("keepdims", keepdims, "keep_dims", keep_dims), name
    )
