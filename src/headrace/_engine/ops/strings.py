"""Joining, measuring, cutting and converting strings."""

from __future__ import annotations

import binascii
import functools
import math
import re
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape, unknown_shape
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import check_indices
from headrace._engine.ops._numerals import to_numbers
from headrace._engine.ops._rules import Batched, broadcast_shape, normalize_axis
from headrace._engine.ops._strings import (
    UNIT,
    characters,
    elementwise,
    encoded,
    mapped,
    scalar,
    shown,
    strings,
)

join = define_op("StringJoin", "inputs: N * string -> output: string", separator="").no_gradient()


@join.shape
def _join_shape(inputs: list[Any]) -> TensorShape:
    shapes = [shape for x in inputs if (shape := TensorShape(x.shape)).rank != 0]
    try:
        return functools.reduce(TensorShape.merge_with, shapes) if shapes else SCALAR
    except ValueError:
        listed = ", ".join(map(str, shapes))
        raise ValueError(f"the inputs must be scalars or have one shape, got {listed}.") from None


@join.kernel
def _join_kernel(inputs: list[np.ndarray], *, separator: str) -> np.ndarray:
    shape = _join_shape(inputs).as_list()
    columns = [x.ravel().tolist() * (1 if x.ndim else math.prod(shape)) for x in inputs]
    rows = zip(*columns, strict=True) if columns else [()]
    return strings(map(encoded(separator).join, rows), shape)


@join.batching
def _join_batching(inputs: list[Batched], *, separator: str) -> Tensor:
    rank = max(each.row_rank for each in inputs)
    if any(each.is_stacked and each.row_rank != rank for each in inputs):
        raise NotImplementedError("a scalar differs between rows")
    parts = [each.stacked if each.row_rank == rank else each.value for each in inputs]
    return join(parts, separator=separator)


reduce_join = define_op(
    "ReduceJoin",
    "inputs: string, reduction_indices: int32 -> output: string",
    keep_dims=False,
    separator="",
).no_gradient()


def _reduced(sizes: Any, given: np.ndarray, keep_dims: bool) -> tuple[list[int], list[Any]]:
    """The axes to join, and the shape of the result."""
    axes = [normalize_axis(axis, len(sizes)) for axis in given.ravel().tolist()]
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {given.tolist()} name one axis twice.")
    kept = [1 if i in axes else n for i, n in enumerate(sizes) if keep_dims or i not in axes]
    return axes, kept


@reduce_join.shape
def _reduce_join_shape(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Any:
    given = static_value(axes)
    if given is None or x.shape.rank is None:
        return unknown_shape(x.shape.rank) if keep_dims else UNKNOWN
    return _reduced(x.shape.sizes, given, keep_dims)[1]


@reduce_join.kernel
def _reduce_join_kernel(
    x: np.ndarray, given: np.ndarray, *, keep_dims: bool, separator: str
) -> np.ndarray:
    axes, shape = _reduced(x.shape, given, keep_dims)
    # The first axis named is joined first, so it varies fastest.
    moved = x.transpose([i for i in range(x.ndim) if i not in axes] + axes[::-1])
    rows = moved.reshape(math.prod(shape), math.prod(x.shape[i] for i in axes))
    return strings(map(encoded(separator).join, rows.tolist()), shape)


segment_join = define_op(
    "UnsortedSegmentJoin",
    "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string",
    separator="",
    Tindices=dtypes.INDICES,
    Tnumsegments=INDEX_TYPE,
).no_gradient()


@segment_join.shape
def _segment_join_shape(x: Tensor, ids: Tensor, count: Tensor) -> TensorShape:
    rank = ids.shape.rank
    return UNKNOWN if rank is None else TensorShape([static_int(count)]) + x.shape[rank:]


@segment_join.kernel
def _segment_join_kernel(
    x: np.ndarray, ids: np.ndarray, count: np.ndarray, *, separator: str
) -> np.ndarray:
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"the shape {x.shape} must start with that of segment_ids, {ids.shape}.")
    inner, segments = x.shape[ids.ndim :], scalar(count, "num_segments")
    check_indices(ids, segments, "segment_ids")
    width = math.prod(inner)
    groups: list[list[bytes]] = [[] for _ in range(segments * width)]
    places = ids.reshape(-1, 1) * width + np.arange(width)
    for place, item in zip(places.flat, x.flat, strict=True):
        if item or groups[place]:  # As in TensorFlow, no separator follows empty strings alone.
            groups[place].append(item)
    return strings(map(encoded(separator).join, groups), (segments, *inner))


length = elementwise("StringLength", "input: string -> output: int32", unit=UNIT)
_CONTINUATIONS = bytes(range(0x80, 0xC0))


@length.kernel
def _length_kernel(x: np.ndarray, *, unit: str) -> np.ndarray:
    if unit == "BYTE":
        return mapped(len, x, np.int32)
    return mapped(lambda item: len(item.translate(None, _CONTINUATIONS)), x, np.int32)


def _define_case(op_type: str, method: str) -> None:
    @elementwise(op_type, "input: string -> output: string", encoding="").kernel
    def kernel(x: np.ndarray, *, encoding: str) -> np.ndarray:
        if encoding not in ("", "utf-8"):
            raise ValueError(f"encoding must be '' (ASCII) or 'utf-8', got {encoding!r}.")
        if not encoding:
            return mapped(getattr(bytes, method), x)
        return mapped(lambda item: getattr(item.decode(errors="replace"), method)().encode(), x)


_define_case("StringLower", "lower")
_define_case("StringUpper", "upper")
elementwise("StringStrip", "input: string -> output: string").kernel(
    lambda x: mapped(bytes.strip, x)
)

substr = define_op(
    "Substr", "input: string, pos: T, len: T -> output: string", T=dtypes.INDICES, unit=UNIT
).no_gradient()


@substr.shape
def _substr_shape(x: Tensor, pos: Tensor, size: Tensor) -> TensorShape:
    if not pos.shape.is_compatible_with(size.shape):
        raise ValueError(f"pos and len must have one shape, got {pos.shape} and {size.shape}.")
    return broadcast_shape(x, pos)


@substr.kernel
def _substr_kernel(x: np.ndarray, pos: np.ndarray, size: np.ndarray, *, unit: str) -> np.ndarray:
    def cut(item: bytes, start: int, count: int) -> bytes:
        units: Any = item if unit == "BYTE" else characters(item)
        if abs(start) > len(units):
            raise ValueError(f"pos {start} is out of range for the string {shown(item)}.")
        if unit == "BYTE":
            return item[start:] if count < 0 else item[start:][:count]
        return b"".join(units[start:][: max(count, 0)])

    if pos.shape != size.shape:
        raise ValueError
    arrays = np.broadcast_arrays(x, pos, size)
    return strings(map(cut, *[each.ravel().tolist() for each in arrays]), arrays[0].shape)


as_string = elementwise(
    "AsString",
    "input: T -> output: string",
    T=dtypes.NUMBERS | {dtypes.bool, dtypes.string},
    precision=-1,
    scientific=False,
    shortest=False,
    width=-1,
    fill="",
)


@as_string.kernel
def _as_string_kernel(
    x: np.ndarray, *, T: DType, precision: int, scientific: bool, shortest: bool, width: int,
    fill: str,
) -> np.ndarray:  # fmt: skip
    is_inexact = T in dtypes.INEXACT
    if not is_inexact and (precision >= 0 or scientific or shortest):
        raise ValueError(f"precision, scientific and shortest do not apply to {T.name}.")
    if scientific and shortest:
        raise ValueError("scientific and shortest exclude each other.")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise ValueError(f"fill must be one of ' ', '+', '-', '0' and '#', got {fill!r}.")
    if T is dtypes.bool:
        return mapped((b"false", b"true").__getitem__, x)
    size = str(width) if width > 0 else ""
    digits = f".{precision}" if precision >= 0 else ""
    style = "g" if shortest else "e" if scientific else "f"
    rest = size + (digits + style if is_inexact else "s" if T is dtypes.string else "d")
    form, unpadded = f"%{fill}{rest}".encode(), f"%{fill.strip('0')}{rest}".encode()
    if not is_inexact:
        return mapped(form.__mod__, x)

    def real(value: float) -> bytes:
        return (form if math.isfinite(value) else unpadded) % value

    if T.is_complex:
        return mapped(lambda value: b"(%s,%s)" % (real(value.real), real(value.imag)), x)
    return mapped(real, x.astype(np.float64))


_READABLE = {dtypes.float32, dtypes.float64, dtypes.uint32, dtypes.uint64, *dtypes.INDICES}
to_number = elementwise(
    "StringToNumber",
    "string_tensor: string -> output: out_type",
    out_type=Attr("type", dtypes.float32, frozenset(_READABLE)),
)
to_number.kernel(lambda x, *, out_type: to_numbers(x.ravel().tolist(), out_type).reshape(x.shape))

_TO_WEB, _FROM_WEB = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")
encode_base64 = elementwise("EncodeBase64", "input: string -> output: string", pad=False)
decode_base64 = elementwise("DecodeBase64", "input: string -> output: string")


@encode_base64.kernel
def _encode_base64_kernel(x: np.ndarray, *, pad: bool) -> np.ndarray:
    dropped = b"\n" if pad else b"\n="
    return mapped(lambda item: binascii.b2a_base64(item).translate(_TO_WEB, dropped), x)


@decode_base64.kernel
def _decode_base64_kernel(x: np.ndarray) -> np.ndarray:
    def decode(item: bytes) -> bytes:
        digits = item if len(item) % 4 else item.removesuffix(b"=").removesuffix(b"=")
        if len(digits) % 4 == 1 or re.search(rb"[^\w-]", digits):
            hint = ", which has - and _ for + and /" if re.search(rb"[+/]", digits) else ""
            raise ValueError(f"{shown(item)} is not web-safe base64{hint}.")
        return binascii.a2b_base64(digits.translate(_FROM_WEB) + b"==")

    return mapped(decode, x)
