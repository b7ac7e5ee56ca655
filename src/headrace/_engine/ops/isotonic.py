"""The nearest decreasing sequence."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, REALS, float32
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import Gradients, batch_elementwise

isotonic = define_op(
    "IsotonicRegression",
    "input: T -> output: output_dtype, segments: int32",
    T=REALS,
    output_dtype=Attr("type", float32, FLOATS),
)
isotonic.shape(lambda x: [x.shape.with_rank_at_least(1)] * 2)
batch_elementwise(isotonic)


@isotonic.kernel
def _isotonic_kernel(x: np.ndarray) -> Any:
    fitted, segments = np.empty(x.shape), np.empty(x.shape, np.int32)
    for row in np.ndindex(x.shape[:-1]):
        sums: list[float] = []
        counts: list[int] = []
        for total in x[row].tolist():
            count = 1
            while sums and total / count >= sums[-1] / counts[-1]:  # Pool what does not decrease.
                total, count = total + sums.pop(), count + counts.pop()
            sums.append(total)
            counts.append(count)
        fitted[row] = np.repeat(np.divide(sums, counts), counts)
        segments[row] = np.repeat(np.arange(len(counts)), counts)
    return fitted, segments


@isotonic.gradient
def _isotonic_gradient(call: OpCall, upstream: Tensor, _: None) -> Gradients:
    shape, size = raw.Shape(upstream), raw.Size(upstream)
    starts = raw.Reshape(raw.Range(0, size, 1) // shape[-1] * shape[-1], shape)
    segments = call.outputs[1] + starts
    sums, counts = (
        raw.GatherV2(raw.UnsortedSegmentSum(values, segments, size), segments, 0)
        for values in (upstream, raw.OnesLike(upstream))
    )
    return (cast(sums / counts, call.inputs[0].dtype),)
