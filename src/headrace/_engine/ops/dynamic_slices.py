"""XLA's slices, whose start is moved as far as is needed for the slice to fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import Gradients, shape_of, zeros_like

_INDICES = frozenset({dtypes.int32, dtypes.int64})


def _check_fit(whole: TensorShape, part: TensorShape, start: Tensor) -> None:
    rank = part.rank if whole.rank is None else whole.rank
    fits = part.rank in (None, rank) and start.shape.is_compatible_with([rank])
    pairs = zip(whole.sizes or (), part.sizes or (), strict=False)
    if not fits or any(a is not None and b is not None and a < b for a, b in pairs):
        raise ValueError(
            f"a slice of shape {part} must fit into the shape {whole}, with one start for each "
            f"axis; the starts have shape {start.shape}."
        )


def _window(whole: Sequence[int], part: Sequence[int], start: np.ndarray) -> Any:
    rows = list(zip(whole, part, start.tolist(), strict=True))
    if any(not 0 <= size <= limit for limit, size, _ in rows):
        raise ValueError(f"a slice of shape {list(part)} does not fit into {list(whole)}.")
    firsts = [min(max(first, 0), limit - size) for limit, size, first in rows]
    return (*[slice(first, first + size) for first, size in zip(firsts, part, strict=True)], ...)


dynamic_slice = define_op(
    "XlaDynamicSlice",
    "input: T, start_indices: Tindices, size_indices: Tindices -> output: T",
    Tindices=_INDICES,
)
dynamic_slice.kernel(lambda x, start, sizes: x[_window(x.shape, sizes.tolist(), start)])


@dynamic_slice.shape
def _slice_shape(x: Tensor, start: Tensor, sizes: Tensor) -> TensorShape:
    shape = value_as_shape(sizes)
    _check_fit(x.shape, shape, start)
    return shape


@dynamic_slice.gradient
def _slice_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, start, _ = call.inputs
    return dynamic_update_slice(zeros_like(x), upstream, start), None, None


dynamic_update_slice = define_op(
    "XlaDynamicUpdateSlice",
    "input: T, update: T, indices: Tindices -> output: T",
    Tindices=_INDICES,
)


@dynamic_update_slice.shape
def _update_shape(x: Tensor, update: Tensor, start: Tensor) -> TensorShape:
    _check_fit(x.shape, update.shape, start)
    return x.shape


@dynamic_update_slice.kernel
def _update_kernel(x: np.ndarray, update: np.ndarray, start: np.ndarray) -> np.ndarray:
    result = x.copy()
    result[_window(x.shape, update.shape, start)] = update
    return result


@dynamic_update_slice.gradient
def _update_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    _, update, start = call.inputs
    outside = dynamic_update_slice(upstream, zeros_like(update), start) if call.needed[0] else None
    return outside, dynamic_slice(upstream, start, cast(shape_of(update), start.dtype)), None
