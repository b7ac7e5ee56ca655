"""Sparse and ragged tensors."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorSpec, as_sparse
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.tensor import RaggedTensor, RaggedTensorSpec

__all__ = [
    "RaggedTensor",
    "RaggedTensorSpec",
    "SparseTensor",
    "SparseTensorSpec",
    "edit_distance",
    "ragged_fill_empty_rows",
    "ragged_fill_empty_rows_grad",
]


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str = "edit_distance"
) -> Tensor:
    """The Levenshtein distance between sparse sequences, by default over the truth's length."""
    pair = as_sparse(hypothesis), as_sparse(truth)
    inputs = [part for x in pair for part in (x.indices, x.values, x.dense_shape)]
    return raw.EditDistance(*inputs, normalize=normalize, name=name)


def ragged_fill_empty_rows(
    value_rowids: Any, values: Any, nrows: Any, default_value: Any, name: str | None = None
) -> Any:
    """Give each empty row one value. Also returns which rows those were, and where values went."""
    return raw.RaggedFillEmptyRows(value_rowids, values, nrows, default_value, name=name)


def ragged_fill_empty_rows_grad(reverse_index_map: Any, grad_values: Any, name: Any = None) -> Any:
    """The gradients of `ragged_fill_empty_rows` for its values and its default value."""
    return raw.RaggedFillEmptyRowsGrad(reverse_index_map, grad_values, name=name)
