"""Ragged tensors as elements of variant tensors, which can be stacked and sliced."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import UNKNOWN
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Gradients
from headrace._engine.ops.ragged import PARTS, SPLITS_TYPE, check_splits, splits_of


class PackedRagged:
    """A ragged tensor as one element of a variant tensor."""

    def __init__(self, nested: Sequence[np.ndarray], values: np.ndarray) -> None:
        self.nested, self.values = nested, values

    def zeros_like(self) -> PackedRagged:
        """The same rows, filled with zeros."""
        return PackedRagged(self.nested, np.zeros_like(self.values))

    def __add__(self, other: Any) -> PackedRagged:
        is_zero = not isinstance(other, PackedRagged)  # Gradients add, and may be missing.
        return self if is_zero else PackedRagged(self.nested, self.values + other.values)

    __radd__ = __add__


_to_variant = define_op(
    "RaggedTensorToVariant",
    PARTS + "Tvalues -> encoded_ragged: variant",
    batched_input=bool,
    **SPLITS_TYPE,
)


@_to_variant.shape
def _to_variant_shape(nested: Any, values: Tensor, *, batched_input: bool) -> Any:
    if not batched_input:
        return []
    size = nested[0].shape[0] if nested else values.shape[0]
    return [size and size - bool(nested)]


@_to_variant.kernel
def _to_variant_kernel(nested: Any, values: np.ndarray, *, batched_input: bool) -> Any:
    if not batched_input:
        return box(PackedRagged(nested, values))
    check_splits(nested, values)
    if not nested:
        return [PackedRagged([], values[row, ...]) for row in range(len(values))]
    rows = []
    for start, limit in itertools.pairwise(nested[0].tolist()):
        own = []
        for splits in nested[1:]:
            own.append(splits[start : limit + 1] - splits[start])
            start, limit = splits[start], splits[limit]
        rows.append(PackedRagged(own, values[start:limit]))
    return rows


@_to_variant.gradient
def _to_variant_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    *nested, values = call.inputs
    sizes = raw.Shape(values)
    if not call.attrs["batched_input"]:
        splits = raw.Pack([0, sizes[0]])
    else:
        splits = nested[0] if nested else raw.Range(0, sizes[0] + 1, 1)
        for inner in nested[1:]:
            splits = raw.GatherV2(inner, splits, 0)
    gradient = raw.RaggedTensorToVariantGradient(upstream, splits, sizes, Tvalues=values.dtype)
    return [*[None] * len(nested), gradient]


_variant_gradient = define_op(
    "RaggedTensorToVariantGradient",
    "encoded_ragged_grad: variant, row_splits: Tsplits, dense_values_shape: int32 "
    "-> dense_values_grad: Tvalues",
    **SPLITS_TYPE,
)
_variant_gradient.shape(lambda packed, splits, shape: value_as_shape(shape))


@_variant_gradient.kernel
def _variant_gradient_kernel(packed: Any, splits: Any, shape: Any, *, Tvalues: DType) -> Any:
    result = np.zeros(shape, Tvalues.numpy)
    for row, (start, limit) in zip(packed.flat, itertools.pairwise(splits), strict=True):
        if isinstance(row, PackedRagged):
            result[start:limit] = row.values
    return result


_from_variant = define_op(
    "RaggedTensorFromVariant",
    "encoded_ragged: variant -> output_nested_splits: output_ragged_rank * Tsplits, "
    "output_dense_values: Tvalues",
    input_ragged_rank=int,
    **SPLITS_TYPE,
)


@_from_variant.shape
def _from_variant_shape(packed: Tensor, *, output_ragged_rank: int) -> Any:
    return [[None]] * output_ragged_rank, UNKNOWN


@_from_variant.kernel
def _from_variant_kernel(packed: np.ndarray, *, output_ragged_rank: int, Tvalues: DType) -> Any:
    rows, sizes = packed.ravel().tolist(), packed.shape
    depth = output_ragged_rank - packed.ndim
    for row in rows:
        if not isinstance(row, PackedRagged):
            raise ValueError(f"an element is a {type(row).__name__}, not a ragged tensor.")
        if len(row.nested) != max(depth, 0) or row.values.dtype != Tvalues.numpy:
            raise ValueError(
                f"expected {Tvalues.name} elements of ragged rank {depth}, got "
                f"{row.values.dtype} of ragged rank {len(row.nested)}."
            )
    if not sizes:
        return rows[0].nested, rows[0].values
    if depth < 0:
        return [], np.array([row.values for row in rows], Tvalues.numpy)
    nested = [np.arange(np.prod(sizes[:i]) + 1) * sizes[i] for i in range(1, len(sizes))]
    nested.append(splits_of([len(r.nested[0]) - 1 if depth else len(r.values) for r in rows]))
    for level in range(depth):
        nested.append(splits_of(np.concatenate([[], *[np.diff(r.nested[level]) for r in rows]])))
    filled = [row.values for row in rows if len(row.values)] or [row.values for row in rows]
    return nested, np.concatenate(filled) if rows else np.empty(0, Tvalues.numpy)


@_from_variant.gradient
def _from_variant_gradient(call: OpCall, *upstream: Any) -> Gradients:
    rank = call.inputs[0].shape.rank
    if rank not in (0, 1):
        raise ValueError("A gradient needs the packed ragged tensors to be a scalar or a vector.")
    options = {"batched_input": rank == 1, "Tsplits": call.attrs["Tsplits"]}
    return [raw.RaggedTensorToVariant(call.outputs[:-1], upstream[-1], **options)]
