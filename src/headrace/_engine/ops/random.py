"""Random ops that keep their place in a stream, which their seed attributes choose."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import hooks
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import FLOATS, INDICES, REALS, float64, int64
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int, static_ints, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _distributions
from headrace._engine.ops._nn_rules import batch_by_merging, sizes_of
from headrace._engine.ops._numeric import scipy_module
from headrace._engine.ops._philox import BLOCKS_PER_OUTPUT, PHILOX
from headrace._engine.ops._rules import (
    Batched,
    Gradients,
    batch_elementwise,
    broadcast_shape,
    same_shape,
    unbroadcast,
)
from headrace._engine.ops._seeds import SEED_ATTRS, reserve

COUNTS = FLOATS | INDICES  # The types in which counts can be drawn.
_PHILOX = np.array(PHILOX, np.int32)


def requested_shape(sizes: Tensor, *others: Any) -> TensorShape:
    """The shape rule of an op whose first input is the shape of its output."""
    sizes_of(sizes.shape, 1, "the shape, which is a list of sizes,")
    if any(size is not None and size < 0 for size in static_ints(sizes) or ()):
        raise ValueError(f"sizes must not be negative, got {static_ints(sizes)}.")
    return value_as_shape(sizes)


def requested_sizes(sizes: np.ndarray) -> list[int]:
    """The sizes in a shape input."""
    values = sizes.tolist()
    if sizes.ndim != 1 or min(values, default=0) < 0:
        raise ValueError(f"the shape must be a list of sizes from 0, got {values}.")
    return values


def categorical_shape(logits: Tensor, count: Tensor, *seed: Any) -> Any:
    """The shape rule of an op that draws classes."""
    return sizes_of(logits.shape, 2, "the logits")[0], static_int(count)


def _define_stateful(op_type: str, signature: str, **attrs: Any) -> OpDef:
    return define_op(op_type, signature, Effect.READS, **SEED_ATTRS, **attrs).no_gradient()


def _batch_by_drawing_more(op: OpDef) -> None:
    @op.batching
    def batching(sizes: Batched, *parameters: Batched, **attrs: Any) -> Tensor:
        return op(sizes.with_batch_size(sizes.shared), *[x.shared for x in parameters], **attrs)


def _define_sampler(
    op_type: str, signature: str, sampler: Callable[..., Any], appends: bool = False, **attrs: Any
) -> OpDef:
    """If it `appends`, the output's shape is the requested one followed by the parameter's."""
    op = _define_stateful(op_type, signature, **attrs)
    op.shape((lambda sizes, x: requested_shape(sizes) + x.shape) if appends else requested_shape)

    @op.kernel
    def kernel(
        sizes: np.ndarray, *parameters: np.ndarray, origin: Origin | None, **given: Any
    ) -> Any:
        shape = [*requested_sizes(sizes), *(parameters[0].shape if appends else ())]
        stream = reserve(op_type, origin, given, math.prod(shape) * BLOCKS_PER_OUTPUT)
        return sampler(stream, shape, op.signature.output_dtypes(given)[0].numpy, *parameters)

    _batch_by_drawing_more(op)
    return op


def _define_by_stateless(op_type: str, stateless: str, signature: str, **attrs: Any) -> None:
    """An op that takes a stretch of its stream, and leaves drawing to the back end's fast op."""
    op = _define_stateful(op_type, signature, T=INDICES, **attrs)
    op.shape(requested_shape)
    _batch_by_drawing_more(op)
    result_type = op.signature.outputs[0].type_attr or ""

    @op.kernel
    def kernel(sizes: np.ndarray, *bounds: np.ndarray, origin: Origin | None, **given: Any) -> Any:
        blocks = math.prod(requested_sizes(sizes)) * BLOCKS_PER_OUTPUT
        state = reserve(op_type, origin, given, blocks).as_state()
        inputs = [sizes, state[2:], state[:2], _PHILOX, *bounds]
        types = {"dtype": given[result_type], "Tshape": given["T"]}
        return hooks.run_op(getattr(raw, stateless), inputs, types, None)[0]


for _name, _stateless in {
    "RandomUniform": "StatelessRandomUniformV2",
    "RandomStandardNormal": "StatelessRandomNormalV2",
    "TruncatedNormal": "StatelessTruncatedNormalV2",
}.items():
    _define_by_stateless(_name, _stateless, "shape: T -> output: dtype", dtype=FLOATS)
_define_by_stateless(
    "RandomUniformInt",
    "StatelessRandomUniformIntV2",
    "shape: T, minval: Tout, maxval: Tout -> output: Tout",
    Tout=INDICES,
)
_define_sampler(
    "RandomPoissonV2",
    "shape: S, rate: R -> output: dtype",
    _distributions.poisson,
    appends=True,
    S=INDICES,
    R=Attr("type", float64, COUNTS),
    dtype=Attr("type", int64, COUNTS),
)
random_gamma = _define_sampler(
    "RandomGamma",
    "shape: S, alpha: T -> output: T",
    _distributions.gamma,
    appends=True,
    S=INDICES,
    T=FLOATS,
)


def _bounded_normal_by_row(stream: Any, shape: Any, dtype: Any, *given: np.ndarray) -> np.ndarray:
    """Each parameter is a scalar, or has one value per row of the output."""
    if not shape or any(x.ndim > 1 for x in given):
        raise ValueError("the shape needs an axis, and parameters must be scalars or vectors.")
    columns = [x.reshape(-1, *[1] * (len(shape) - 1)) for x in given]
    return _distributions.bounded_normal(stream, shape, dtype, *columns)


_define_sampler(
    "ParameterizedTruncatedNormal",
    "shape: T, means: dtype, stdevs: dtype, minvals: dtype, maxvals: dtype -> output: dtype",
    _bounded_normal_by_row,
    dtype=FLOATS,
    T=INDICES,
).batching_rule = None


def gamma_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    """The gradient of gamma samples for their last input, alpha, with their quantiles fixed."""
    alpha = call.inputs[-1]
    by_alpha = unbroadcast(upstream * gamma_grad(alpha, call.outputs[0]), alpha)
    return *[None] * len(call.inputs[:-1]), by_alpha


random_gamma.differentiable = True
random_gamma.gradient(gamma_gradient)
gamma_grad = define_op("RandomGammaGrad", "alpha: T, sample: T -> output: T", T=FLOATS)
gamma_grad.shape(broadcast_shape)
batch_elementwise(gamma_grad)


@gamma_grad.kernel
def _gamma_grad_kernel(alpha: np.ndarray, sample: np.ndarray) -> np.ndarray:
    special = scipy_module("special")
    a, x = alpha.astype(np.float64), sample.astype(np.float64)
    step = 1e-5 * np.minimum(a, np.sqrt(a))
    # The smaller tail has the more digits.
    lower = special.gammainc(a - step, x) - special.gammainc(a + step, x)
    upper = special.gammaincc(a + step, x) - special.gammaincc(a - step, x)
    density = np.exp((a - 1) * np.log(x) - x - special.gammaln(a))
    return np.where(x == 0, 0, np.where(x < a, lower, upper) / (2 * step * density))


shuffle = _define_stateful("RandomShuffle", "value: T -> output: T")
shuffle.shape(same_shape)


@shuffle.kernel
def _shuffle_kernel(values: np.ndarray, *, origin: Origin | None, **attrs: Any) -> np.ndarray:
    swaps = max(len(values) - 1, 0) if values.ndim and values.size > 1 else 0
    return _distributions.shuffled(reserve(shuffle.name, origin, attrs, -(-swaps // 4)), values)


multinomial = _define_stateful(
    "Multinomial",
    "logits: T, num_samples: int32 -> output: output_dtype",
    T=REALS,
    output_dtype=Attr("type", int64, INDICES),
)
multinomial.shape(categorical_shape)
batch_by_merging(multinomial, 0)


@multinomial.kernel
def _multinomial_kernel(
    logits: np.ndarray, count: np.ndarray, *, origin: Origin | None, **attrs: Any
) -> np.ndarray:
    outputs = len(logits) * -(-count.item() // 4) * 8
    stream = reserve(multinomial.name, origin, attrs, outputs * BLOCKS_PER_OUTPUT)
    return _distributions.categorical(stream, logits, count)
