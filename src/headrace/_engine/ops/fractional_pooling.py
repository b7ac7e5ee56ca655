"""Pooling by a ratio that need not be whole, over regions of random sizes (Graham, 2014)."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import REALS, int64
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._distributions import shuffled, uniform
from headrace._engine.ops._nn_rules import check_shape, sizes_of
from headrace._engine.ops._philox import Stream
from headrace._engine.ops._rules import same_shape
from headrace._engine.ops._seeds import SEED_ATTRS, stream_of_seeds

_SEQUENCES = "row_pooling_sequence: int64, col_pooling_sequence: int64"


def _pooled_sizes(sizes: Sequence[Any], ratios: Sequence[float]) -> list[Any]:
    if len(sizes) != 4 or len(ratios) != 4 or min(ratios) < 1:
        raise ValueError(f"expected an image and four ratios from 1, got {sizes} and {ratios}.")
    if ratios[0] != 1 or ratios[3] != 1:
        raise NotImplementedError("the batch and channel axes cannot be pooled.")
    pooled = [n and int(np.float32(n) / np.float32(r)) for n, r in zip(sizes, ratios, strict=True)]
    if 0 in pooled[1:3]:
        raise ValueError(f"the ratios {ratios} leave nothing of an input of shape {sizes}.")
    return pooled


def _shape(x: Tensor, *, pooling_ratio: Sequence[float]) -> Any:
    sizes = _pooled_sizes(sizes_of(x.shape, 4, "the input"), pooling_ratio)
    return sizes, *[[size and size + 1] for size in sizes[1:3]]


def _edges(stream: Stream, size: int, count: int, pseudo_random: bool) -> tuple[np.ndarray, Stream]:
    """Where to cut an axis into `count` regions, and the stream after drawing that."""
    least, longer = divmod(size, count)
    if not pseudo_random:
        lengths = shuffled(stream, least + (np.arange(count) < longer))
        return np.cumsum([0, *lengths]), stream.skipped(-(-count // 4))
    ratio = size / count
    # The offset is bounded so that the first and last regions have an allowed length too.
    bound = min((least + 2) / ratio - 1, (size + 1 - least) / ratio - (count - 1))
    offset = uniform(stream, (), np.dtype(np.float64)) * bound
    inner = np.ceil(ratio * (np.arange(1, count) + offset)).astype(np.int64) - 1
    return np.concatenate([[0], inner, [size]]), stream.skipped(1)


def _regions(rows: np.ndarray, columns: np.ndarray, overlapping: bool) -> Iterator[Any]:
    """The index of each output position, and of the part of the input that it pools."""
    spans = [
        enumerate(slice(start, end + overlapping) for start, end in itertools.pairwise(edges))
        for edges in (rows, columns)
    ]
    for (i, height), (j, width) in itertools.product(*spans):
        yield (slice(None), i, j), (slice(None), height, width)


def _define_pool(op_type: str, reduce: Any) -> OpDef:
    op = define_op(
        op_type,
        f"value: T -> output: T, {_SEQUENCES}",
        Effect.READS,
        pooling_ratio=Attr("list(float)"),
        pseudo_random=False,
        overlapping=False,
        deterministic=False,
        T=REALS,
        **SEED_ATTRS,
    )
    op.shape(_shape)

    @op.kernel
    def kernel(x: np.ndarray, **attrs: Any) -> Any:
        if not attrs["deterministic"] and (attrs["seed"] or attrs["seed2"]):
            raise ValueError("seeds need deterministic=True.")
        result = np.empty(_pooled_sizes(x.shape, attrs["pooling_ratio"]), x.dtype)
        stream, pseudo = stream_of_seeds(attrs["seed"], attrs["seed2"]), attrs["pseudo_random"]
        rows, stream = _edges(stream, x.shape[1], result.shape[1], pseudo)
        columns, _ = _edges(stream, x.shape[2], result.shape[2], pseudo)
        for position, region in _regions(rows, columns, attrs["overlapping"]):
            result[position] = reduce(x[region], (1, 2))
        return result, rows, columns

    return op


max_pool = _define_pool("FractionalMaxPool", np.max)
average_pool = _define_pool("FractionalAvgPool", np.mean)
max_grad = define_op(
    "FractionalMaxPoolGrad",
    f"orig_input: T, orig_output: T, out_backprop: T, {_SEQUENCES} -> output: T",
    overlapping=False,
    T=REALS,
)
average_grad = define_op(
    "FractionalAvgPoolGrad",
    f"orig_input_tensor_shape: int64, out_backprop: T, {_SEQUENCES} -> output: T",
    overlapping=False,
    T=REALS,
)
max_grad.shape(same_shape)
average_grad.shape(lambda sizes, *rest: value_as_shape(sizes).with_rank(4))


def _spread(shape: Any, upstream: np.ndarray, edges: Any, overlapping: bool, shares: Any) -> Any:
    check_shape("out_backprop", upstream.shape, (shape[0], *[len(e) - 1 for e in edges], shape[3]))
    result = np.zeros(shape, np.promote_types(upstream.dtype, np.float32))
    for position, region in _regions(edges[0], edges[1], overlapping):
        result[region] += shares(region, result[region].shape) * upstream[position][:, None, None]
    return result


@max_grad.kernel
def _max_grad_kernel(x: Any, y: Any, upstream: Any, *edges: np.ndarray, overlapping: bool) -> Any:
    def first_maximum(region: Any, shape: Sequence[int]) -> np.ndarray:
        places = np.arange(shape[1] * shape[2]).reshape(shape[1], shape[2], 1)
        return places == x[region].reshape(shape[0], 1, places.size, shape[3]).argmax(
            2, keepdims=True
        )

    return _spread(x.shape, upstream, edges, overlapping, first_maximum)


@average_grad.kernel
def _average_grad_kernel(sizes: Any, upstream: Any, *edges: np.ndarray, overlapping: bool) -> Any:
    return _spread(sizes.tolist(), upstream, edges, overlapping, lambda _, s: 1 / (s[1] * s[2]))


@max_pool.gradient
def _max_gradient(call: Any, upstream: Tensor, *_: None) -> Any:
    y, *edges = call.outputs
    return (max_grad(call.inputs[0], y, upstream, *edges, overlapping=call.attrs["overlapping"]),)


@average_pool.gradient
def _average_gradient(call: Any, upstream: Tensor, *_: None) -> Any:
    sizes, edges = raw.Shape(call.inputs[0], out_type=int64), call.outputs[1:]
    return (average_grad(sizes, upstream, *edges, overlapping=call.attrs["overlapping"]),)
