"""Ops that build, read and replace diagonals.

A band `k = (low, high)` is packed as one row per diagonal, from the highest down. Shorter
diagonals are padded on the side that `align` says, first for those above the main one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import NUMBERS
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import blank
from headrace._engine.ops._matrices import batch_leading, check_matrices, matrix_sizes
from headrace._engine.ops._numeric import (
    size_along,
)
from headrace._engine.ops._rules import (
    Gradients,
    zeros_like,
)

_ALIGN = Attr(
    "string", "RIGHT_LEFT", frozenset({"LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"})
)
_OLD_ALIGN = "LEFT_LEFT"  # Of the versions without the attribute.


def _band(k: Any) -> tuple[int, int]:
    values = np.ravel(k).tolist()
    if len(values) not in (1, 2) or values[0] > values[-1]:
        raise ValueError(f"`k` must be one diagonal or a pair (low, high), got {values}.")
    return values[0], values[-1]


def _static_band(k: Tensor | None) -> tuple[int, int] | None:
    value = 0 if k is None else static_value(k)
    return None if value is None else _band(value)


def _packed_sizes(rows: Any, columns: Any, low: int, high: int) -> tuple[Any, ...]:
    count = (high - low + 1,) if high > low else ()
    if rows is None or columns is None:
        return *count, None
    if any(d and not -rows < d < columns for d in (low, high)):
        raise ValueError(f"a {rows} by {columns} matrix has no diagonals {low} to {high}.")
    return *count, min(rows + min(high, 0), columns - max(low, 0))


def _places(rows: int, columns: int, low: int, high: int, align: str) -> Iterator[tuple[Any, Any]]:
    """For each diagonal, its index in the matrices and its index in the packed form."""
    longest = _packed_sizes(rows, columns, low, high)[-1]
    for row, d in enumerate(range(high, low - 1, -1)):
        length = min(rows + min(d, 0), columns - max(d, 0))
        start = 0 if align.split("_")[d < 0] == "LEFT" else longest - length
        steps, span = np.arange(length), slice(start, start + length)
        yield (
            (..., steps - min(d, 0), steps + max(d, 0)),
            (..., row, span) if high > low else (..., span),
        )


def _matrix_sizes(packed: Sequence[Any], low: int, high: int, rows: Any, columns: Any) -> list[Any]:
    """The shape of the matrices that a packed band fills. A size of -1 is worked out."""
    depth = 1 + (high > low)
    if len(packed) < depth or (high > low and packed[-2] not in (None, high - low + 1)):
        raise ValueError(f"shape {tuple(packed)} does not hold the diagonals {low} to {high}.")
    if packed[-1] is None or rows is None or columns is None:
        return [*packed[:-depth], *[None if size == -1 else size for size in (rows, columns)]]
    least = packed[-1] - min(high, 0), packed[-1] + max(low, 0)
    if rows == columns == -1:
        rows = columns = max(least)
    rows, columns = least[0] if rows == -1 else rows, least[1] if columns == -1 else columns
    if min(rows - least[0], columns - least[1]) != 0:
        raise ValueError(
            f"diagonals of length {packed[-1]} do not fit a {rows} by {columns} matrix."
        )
    return [*packed[:-depth], rows, columns]


def _diag_shape(packed: Tensor, k: Any = None, *rest: Tensor) -> TensorShape:
    band, sizes = _static_band(k), [static_int(each) for each in rest[:2]] or [-1, -1]
    if band is None or packed.shape.sizes is None:
        return UNKNOWN
    return TensorShape(_matrix_sizes(packed.shape.sizes, *band, *sizes))


def unpack_band(
    packed: np.ndarray,
    k: Any = 0,
    rows: Any = -1,
    columns: Any = -1,
    padding: Any = None,
    *,
    align: str = _OLD_ALIGN,
) -> np.ndarray:
    """Matrices that hold a packed band."""
    shape = _matrix_sizes(packed.shape, *_band(k), int(rows), int(columns))
    result = np.full(shape, 0 if padding is None else padding.reshape(()), packed.dtype)
    for inside, outside in _places(shape[-2], shape[-1], *_band(k), align):
        result[inside] = packed[outside]
    return result


def _part_shape(x: Tensor, k: Any = None, padding: Any = None) -> TensorShape:
    (batch, rows, columns), band = matrix_sizes(x), _static_band(k)
    return UNKNOWN if band is None else batch + TensorShape(_packed_sizes(rows, columns, *band))


def _part_kernel(x: np.ndarray, k: Any = 0, padding: Any = 0, *, align: str = _OLD_ALIGN) -> Any:
    check_matrices(x)
    layout = x.shape[-2], x.shape[-1], *_band(k)
    result = np.full(x.shape[:-2] + _packed_sizes(*layout), np.reshape(padding, ()), x.dtype)
    for inside, outside in _places(*layout, align):
        result[outside] = x[inside]
    return result


def _set_shape(x: Tensor, packed: Tensor, k: Any = None) -> TensorShape:
    if not (wanted := _part_shape(x, k)).is_compatible_with(packed.shape):
        raise ValueError(f"for input {x.shape}, the diagonal must be {wanted}, not {packed.shape}.")
    return x.shape


def _set_kernel(x: np.ndarray, packed: np.ndarray, k: Any = 0, *, align: str = _OLD_ALIGN) -> Any:
    check_matrices(x)
    layout = x.shape[-2], x.shape[-1], *_band(k)
    if packed.shape != x.shape[:-2] + _packed_sizes(*layout):
        raise ValueError("the diagonal does not fit the input.")
    result = x.copy()
    for inside, outside in _places(*layout, align):
        result[inside] = packed[outside]
    return result


def _layout(call: OpCall, position: int) -> tuple[Any, str]:
    return call.inputs[position] if len(call.inputs) > position else 0, call.attrs.get(
        "align", _OLD_ALIGN
    )


def _diag_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    k, align = _layout(call, 1)
    return raw.MatrixDiagPartV3(upstream, k, 0, align=align), *[None] * (len(call.inputs) - 1)


def _part_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (k, align), (x, *rest) = _layout(call, 1), call.inputs
    sizes = size_along(x, -2), size_along(x, -1)
    return raw.MatrixDiagV3(upstream, k, *sizes, 0, align=align), *[None] * len(rest)


def _set_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (k, align), (_, packed, *rest) = _layout(call, 2), call.inputs
    outside = raw.MatrixSetDiagV3(upstream, zeros_like(packed), k, align=align)
    return outside, raw.MatrixDiagPartV3(upstream, k, 0, align=align), *[None] * len(rest)


def _define_versions(op_type: str, signature: str, later_inputs: str, *rules: Any) -> None:
    for version in ("", "V2", "V3"):
        text = signature.replace(" ->", f", {later_inputs} ->") if version else signature
        attrs: dict[str, Any] = {"align": _ALIGN} if version == "V3" else {}
        op = define_op(op_type + version, text, **attrs)
        for setter, rule in zip((op.shape, op.kernel, op.gradient), rules, strict=True):
            setter(rule)
        batch_leading(op, signature.count(",") + 1)


_define_versions(
    "MatrixDiag",
    "diagonal: T -> output: T",
    "k: int32, num_rows: int32, num_cols: int32, padding_value: T",
    _diag_shape,
    unpack_band,
    _diag_gradient,
)
_define_versions(
    "MatrixDiagPart",
    "input: T -> diagonal: T",
    "k: int32, padding_value: T",
    _part_shape,
    _part_kernel,
    _part_gradient,
)
_define_versions(
    "MatrixSetDiag",
    "input: T, diagonal: T -> output: T",
    "k: int32",
    _set_shape,
    _set_kernel,
    _set_gradient,
)

band_part = define_op(
    "MatrixBandPart",
    "input: T, num_lower: Tindex, num_upper: Tindex -> band: T",
    Tindex=Attr("type", dtypes.int64, dtypes.INDICES),
)
band_part.shape(lambda x, lower, upper: x.shape.with_rank_at_least(2))
band_part.gradient(lambda call, upstream: (band_part(upstream, *call.inputs[1:]), None, None))
batch_leading(band_part)


@band_part.kernel
def _band_part_kernel(x: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    rows, columns = x.shape[-2:]
    lower, upper = below.item(), above.item()
    if lower > rows or upper > columns:
        raise ValueError(
            f"a {rows} by {columns} matrix has no {lower} lower and {upper} upper diagonals."
        )
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    inside = ((offsets >= -lower) | (lower < 0)) & ((offsets <= upper) | (upper < 0))
    return np.where(inside, x, blank((), x.dtype))


diag = define_op("Diag", "diagonal: T -> output: T", T=NUMBERS)
diag.shape(lambda x: x.shape.with_rank_at_least(1) + x.shape)
diag.gradient(lambda call, upstream: (raw.DiagPart(upstream),))
diag_part = define_op("DiagPart", "input: T -> diagonal: T", T=NUMBERS)
diag_part.gradient(lambda call, upstream: (diag(upstream),))


@diag.kernel
def _tensor_diag_kernel(x: np.ndarray) -> np.ndarray:
    if not x.ndim:
        raise ValueError("the input must not be a scalar.")
    return np.diag(x.ravel()).reshape(x.shape * 2)


@diag_part.shape
def _tensor_part_shape(x: Any) -> TensorShape:
    shape = TensorShape(x.shape)
    if shape.rank is None:
        return UNKNOWN
    if not shape.rank or shape.rank % 2:
        raise ValueError(f"the input must have an even rank above 0, got shape {shape}.")
    return shape[: shape.rank // 2].merge_with(shape[shape.rank // 2 :])


@diag_part.kernel
def _tensor_part_kernel(x: np.ndarray) -> np.ndarray:
    half = _tensor_part_shape(x).as_list()
    return x.reshape(math.prod(half), math.prod(half)).diagonal().reshape(half)
