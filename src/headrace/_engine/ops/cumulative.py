"""Running sums and products along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import LONG_SUM, cast, widened
from headrace._engine.ops._rules import Batched, Gradients, conjugate, normalize_axis
from headrace._engine.ops.reductions import past_batch_axis


def _scan_shape(x: Tensor, axis: Tensor) -> TensorShape:
    index = static_int(axis)
    if index is not None and x.shape.rank is not None:
        normalize_axis(index, x.shape.rank)
    return x.shape


def _define_scan(op_type: str, ufunc: np.ufunc, types: Any) -> OpDef:
    signature = "x: T, axis: Tidx -> out: T"
    op = define_op(op_type, signature, exclusive=False, reverse=False, T=types, Tidx=INDEX_TYPE)
    op.shape(_scan_shape)
    op.batching(lambda x, axis, **attrs: _batched(op, x, axis, attrs))

    @op.kernel
    def kernel(x: np.ndarray, axis: np.ndarray, *, exclusive: bool, reverse: bool) -> np.ndarray:
        index, x = normalize_axis(axis.item(), x.ndim), widened(x)
        if x.dtype.char in "fF" and x.shape[index] > LONG_SUM:
            x = x.astype(np.promote_types(x.dtype, np.float64))
        result = np.empty(x.shape, x.dtype)
        source, target = (np.moveaxis(a, index, 0)[:: -1 if reverse else 1] for a in (x, result))
        if exclusive:
            target[:1] = ufunc.identity
            source, target = source[:-1], target[1:]
        ufunc.accumulate(source, 0, x.dtype, target)
        return result

    return op


def _batched(op: OpDef, x: Batched, axis: Batched, attrs: dict[str, Any]) -> Tensor:
    return op(x.stacked, past_batch_axis(axis), **attrs)


cumsum = _define_scan("Cumsum", np.add, dtypes.NUMBERS)
cumprod = _define_scan("Cumprod", np.multiply, dtypes.NUMBERS)
cumulative_logsumexp = _define_scan("CumulativeLogsumexp", np.logaddexp, dtypes.FLOATS)


def _backwards(op: OpDef, call: OpCall, values: Tensor) -> Tensor:
    """A scan in the other direction: it gathers, for each input, the outputs that it reached."""
    exclusive, reverse = call.attrs["exclusive"], call.attrs["reverse"]
    return op(values, call.inputs[1], exclusive=exclusive, reverse=not reverse)


cumsum.gradient(lambda call, upstream: (_backwards(cumsum, call, upstream), None))


@cumprod.gradient
def _cumprod_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, axis = conjugate(call.inputs[0]), call.inputs[1]
    is_zero = raw.Equal(x, 0)
    nonzero = raw.SelectV2(is_zero, 1, x)
    plain = _backwards(cumsum, call, upstream * conjugate(call.outputs[0])) / nonzero
    # The first zero cannot be divided out, so its products are taken again without it.
    zeros = cumsum(cast(is_zero, dtypes.int32), axis, reverse=call.attrs["reverse"])
    is_first = is_zero & raw.Equal(zeros, 1)
    without = cumprod(raw.SelectV2(is_first, 1, x), axis, **call.attrs)
    return raw.SelectV2(is_first, _backwards(cumsum, call, upstream * without), plain), None


@cumulative_logsumexp.gradient
def _cumulative_logsumexp_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, y = call.inputs[0], call.outputs[0]

    def spread(weights: Tensor) -> Tensor:
        """The share of the positive weights, summed as logarithms so that nothing overflows."""
        counts = (weights > 0) & (y > -np.inf)
        logs = raw.Log(raw.SelectV2(counts, weights, 1)) - y
        logs = raw.SelectV2(counts, logs, x.dtype.min)
        return raw.Exp(_backwards(cumulative_logsumexp, call, logs) + x)

    return spread(upstream) - spread(-upstream), None
