"""Counts of values."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import (
    shape_of,
)
from headrace._engine.ragged.overloads import accepts_ragged
from headrace._engine.ragged.partition import checked
from headrace.math._reductions import reduce_max

__all__ = ["bincount", "confusion_matrix", "histogram_fixed_width", "histogram_fixed_width_bins"]


def _weights_at(x: SparseTensor, weights: Any) -> Tensor | None:
    """The weight of each stored value, from dense weights or sparse ones at the same places."""
    if not isinstance(weights, SparseTensor):
        return None if weights is None else raw.GatherNd(weights, x.indices)
    same = raw.Equal(x.indices, weights.indices, incompatible_shape_error=False)
    return checked(weights.values, same, "`weights` and `arr` must have the same indices.")


@accepts_ragged("reductions.bincount")
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each number from 0 occurs, or the sum of its weights. Per row if `axis` is -1."""
    if weights is not None and binary_output:
        raise ValueError("Give `weights` or `binary_output`, not both.")
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be 0 or -1, got {axis}.")
    with op_scope(name, "bincount"):
        sparse = arr if isinstance(arr, SparseTensor) else None
        if sparse is not None:
            arr, weights = sparse.values, _weights_at(sparse, weights)
        values = convert_to_tensor(arr, dtype_hint=dtypes.int32, name="arr")
        if values.dtype not in dtypes.INDICES:
            values = cast(values, dtypes.int32)
        size = raw.Maximum(reduce_max(values), -1) + 1
        if minlength is not None:
            size = raw.Maximum(size, cast(convert_to_tensor(minlength), size.dtype))
        if maxlength is not None:
            size = raw.Minimum(size, cast(convert_to_tensor(maxlength), size.dtype))
        if weights is None:
            weights = convert_to_tensor([], dtype)
        else:
            weights = convert_to_tensor(weights, name="weights")
            values.shape.assert_is_compatible_with(weights.shape)
        if axis and sparse is not None:
            parts = sparse.indices, values, sparse.dense_shape
            return raw.SparseBincount(*parts, size, weights, binary_output=binary_output)
        if not axis:
            values, weights = raw.Reshape(values, [-1]), raw.Reshape(weights, [-1])
        return raw.DenseBincount(values, size, weights, binary_output=binary_output)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, by row, met each prediction, by column."""
    with op_scope(name, "confusion_matrix"):
        pair = [
            raw.Reshape(cast(convert_to_tensor(x), dtypes.int64), [-1])
            for x in (labels, predictions)
        ]
        places = raw.Pack(pair, axis=1)
        if num_classes is None:
            size = raw.Maximum(reduce_max(places), -1) + 1
        else:
            size = cast(convert_to_tensor(num_classes), dtypes.int64)
        amounts = convert_to_tensor(1 if weights is None else weights, dtype_hint=dtype)
        amounts = raw.Reshape(cast(amounts, dtypes.as_dtype(dtype)), [-1])
        return raw.ScatterNd(places, raw.BroadcastTo(amounts, shape_of(pair[0])), [size, size])


def histogram_fixed_width(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The number of values in each of equal bins. Those outside the range go to the outer bins."""
    return raw.HistogramFixedWidth(
        values, value_range, nbins, dtype=dtype, name=name or "histogram_fixed_width"
    )


def histogram_fixed_width_bins(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The bin of each value, among equal bins that cover a range."""
    with op_scope(name, "histogram_fixed_width_bins"):
        values, limits, bins = raw.HistogramFixedWidth.convert_inputs(
            (values, value_range, nbins), {}
        )
        known, count = static_value(limits), static_int(bins)
        if (known is not None and not known[0] < known[1]) or (count is not None and count < 1):
            raise ValueError(f"Expected a rising range and some bins, got {known} and {count}.")
        share = (values - limits[0]) / (limits[1] - limits[0])
        bins = cast(bins, share.dtype)
        return cast(raw.ClipByValue(raw.Floor(share * bins), 0, bins - 1), dtypes.as_dtype(dtype))
