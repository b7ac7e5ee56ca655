"""Greyscale dilation: a convolution with the maximum for the sum and the sum for the product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.dtypes import REALS
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import INTS, PADDING, attrs_for, batch_by_merging, sizes_of
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import Gradients
from headrace._engine.ops._windows import Windows, lay_windows
from headrace._engine.ops.pooling import add_at

_ATTRS: dict[str, Any] = {"T": REALS, "strides": INTS, "rates": INTS, "padding": PADDING}
_BACKPROP = "input: T, filter: T, out_backprop: T -> "
dilation = define_op("Dilation2D", "input: T, filter: T -> output: T", **_ATTRS)
by_input = define_op("Dilation2DBackpropInput", _BACKPROP + "in_backprop: T", **_ATTRS)
by_filter = define_op("Dilation2DBackpropFilter", _BACKPROP + "filter_backprop: T", **_ATTRS)
batch_by_merging(dilation, 0)


def _lay(sizes: Sequence[Any], filter_sizes: Sequence[Any], attrs: dict[str, Any]) -> Windows:
    *window, depth = filter_sizes
    if None not in (sizes[-1], depth) and sizes[-1] != depth:
        raise ValueError(f"the input has {sizes[-1]} channels, but the filter has {depth}.")
    return lay_windows(sizes, window, attrs["strides"], attrs["padding"], "NHWC", attrs["rates"])


@dilation.shape
def _dilation_shape(x: Tensor, filters: Tensor, **attrs: Any) -> Any:
    sizes = sizes_of(x.shape, 4, "the input")
    return sizes[0], *_lay(sizes, sizes_of(filters.shape, 3, "the filter"), attrs).output, sizes[3]


def _search(x: np.ndarray, filters: np.ndarray, attrs: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Each window's greatest sum, and where its terms lie in the flattened input and filter."""
    windows, x = _lay(x.shape, filters.shape, attrs), widened(x)
    padded, places = windows.pad(x), windows.pad(np.arange(x.size).reshape(x.shape), -1)
    taps = np.arange(filters.size).reshape(filters.shape)
    shape = (len(x), *windows.output, x.shape[3])
    best = np.full(shape, (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype).min, x.dtype)
    in_input, in_filter = np.zeros(shape, np.intp), np.zeros(shape, np.intp)
    for position, seen in windows.taps():
        sums = padded[seen] + filters[position]
        better = (sums > best) & (places[seen] >= 0)
        for target, new in ((best, sums), (in_input, places[seen]), (in_filter, taps[position])):
            np.copyto(target, new, where=better)
    return best, in_input, in_filter


dilation.kernel(lambda x, filters, **attrs: _search(x, filters, attrs)[0])
by_input.shape(lambda x, filters, upstream: x.shape)
by_input.kernel(lambda x, w, upstream, **attrs: add_at(x.shape, _search(x, w, attrs)[1], upstream))
by_filter.shape(lambda x, filters, upstream: filters.shape)
by_filter.kernel(lambda x, w, upstream, **attrs: add_at(w.shape, _search(x, w, attrs)[2], upstream))


@dilation.gradient
def _dilation_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    return [
        op(*call.inputs, upstream, **attrs_for(op, call)) if needed else None
        for op, needed in zip((by_input, by_filter), call.needed, strict=True)
    ]
