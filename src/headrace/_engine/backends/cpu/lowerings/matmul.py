"""Matrix products and Einsum. Operands of float32 are read in place, whatever their order."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._copies import Window, can_copy, densified
from headrace._engine.backends.cpu.lowerings._encoding import TYPE_CODES
from headrace._engine.backends.cpu.lowerings._products import (
    NO_EPILOGUE,
    Axis,
    Epilogue,
    are_native,
    emit_product,
    strides_of,
)
from headrace._engine.core.dtypes import float64, int32, int64
from headrace._engine.ops.einsum import label_sizes, spell_out

_BLAS_WORK = 1 << 17  # From this many multiply-adds in a matrix, NumPy is quicker for float64.


def _multiply_plainly(b: Builder, x: Buffer, y: Buffer, flips: tuple[bool, bool]) -> Buffer | None:
    if x.dtype is not y.dtype or not (x.size and y.size and can_copy(x) and can_copy(y)):
        return None
    windows = [Window.whole(x), Window.whole(y)]
    for index, rank in enumerate([len(x.shape), len(y.shape)]):
        if flips[index]:
            windows[index] = windows[index].with_axes([*range(rank - 2), rank - 1, rank - 2])
    (*batch, rows, depth), (*y_batch, y_depth, columns) = (each.shape for each in windows)
    if depth != y_depth or y_batch not in ([], batch):
        return None
    if x.dtype is float64 and rows * depth * columns >= _BLAS_WORK:
        return None
    count, result = math.prod(y_batch), b.allocate((*batch, rows, columns), x.dtype)
    params = [TYPE_CODES[x.dtype], count, math.prod(batch) // count * rows, depth, columns]
    b.emit("multiply_plainly", params, densified(b, windows), [result])
    return result


def _multiply(
    b: Builder, x: Buffer, y: Buffer, flip_x: bool, flip_y: bool, epilogue: Epilogue
) -> Buffer | None:
    if len(x.shape) < 2 or len(y.shape) < 2:
        return None
    if x.dtype in (float64, int32, int64) and epilogue is NO_EPILOGUE:
        return _multiply_plainly(b, x, y, (flip_x, flip_y))
    if not are_native(x, y):
        return None
    (x_rows, x_columns), (y_rows, y_columns) = x.shape[-2:], y.shape[-2:]
    rows, depth = (x_columns, x_rows) if flip_x else (x_rows, x_columns)
    y_depth, columns = (y_columns, y_rows) if flip_y else (y_rows, y_columns)
    if depth != y_depth:
        return None
    axes: list[Axis] = [
        (rows, 1 if flip_x else depth, 0, columns),
        (columns, 0, depth if flip_y else 1, 1),
        (depth, rows if flip_x else 1, 1 if flip_y else columns, 0),
    ]
    shape: tuple[int, ...] = (rows, columns)
    in_x, in_y, in_result = rows * depth, depth * columns, rows * columns
    for axis in range(3, max(len(x.shape), len(y.shape)) + 1):
        m, n = (each.shape[-axis] if axis <= len(each.shape) else 1 for each in (x, y))
        if m != n and 1 not in (m, n):
            return None
        shape = (max(m, n), *shape)
        axes.append((shape[0], in_x if m > 1 else 0, in_y if n > 1 else 0, in_result))
        in_x, in_y, in_result = in_x * m, in_y * n, in_result * shape[0]
    return emit_product(b, x, y, shape, axes, epilogue) if epilogue.fits(shape) else None


@lowers("MatMul", "_ContractionMatMul")
def _mat_mul(b: Builder, x: Buffer, y: Buffer, operands: Any = (), **attrs: Any) -> Buffer | None:
    if len(x.shape) != 2 or len(y.shape) != 2:
        return None
    epilogue = Epilogue.of(operands, attrs)
    return _multiply(b, x, y, attrs["transpose_a"], attrs["transpose_b"], epilogue)


@lowers("BatchMatMulV2", "BatchMatMulV3", "_ContractionBatchMatMulV2")
def _batch(b: Builder, x: Buffer, y: Buffer, operands: Any = (), **attrs: Any) -> Buffer | None:
    if attrs.get("Tout", x.dtype) is not x.dtype:
        return None
    return _multiply(b, x, y, attrs["adj_x"], attrs["adj_y"], Epilogue.of(operands, attrs))


@lowers("BatchMatMul")
def _batch_v1(b: Builder, x: Buffer, y: Buffer, **attrs: Any) -> Buffer | None:
    return _batch(b, x, y, **attrs) if x.shape[:-2] == y.shape[:-2] else None


def _label_strides(labels: str, shape: tuple[int, ...]) -> dict[str, int]:
    """A repeated label walks a diagonal, and one that is broadcast stays in place."""
    strides = dict.fromkeys(labels, 0)
    for label, size, stride in zip(labels, shape, strides_of(shape), strict=True):
        strides[label] += stride if size > 1 else 0
    return strides


@lowers("_ContractionEinsum")
def _two_operands(
    b: Builder, x: Buffer, y: Buffer, operands: Any = (), **attrs: Any
) -> Buffer | None:
    if not are_native(x, y):
        return None
    try:
        # Past its cache, which must not keep sizes that are being traced.
        sizes = label_sizes.__wrapped__(attrs["equation"], (x.shape, y.shape))
        (left, right), output, _ = spell_out(attrs["equation"], (len(x.shape), len(y.shape)))
    except ValueError:
        return None
    shape, epilogue = tuple(sizes[label] for label in output), Epilogue.of(operands, attrs)
    if len(set(output)) < len(output) or not epilogue.fits(shape):
        return None
    in_x, in_y = _label_strides(left, x.shape), _label_strides(right, y.shape)
    in_result = _label_strides(output, shape)
    axes = [(n, in_x.get(k, 0), in_y.get(k, 0), in_result.get(k, 0)) for k, n in sizes.items()]
    return emit_product(b, x, y, shape, axes, epilogue) if _suits_tiles(axes) else None


def _suits_tiles(axes: list[Axis]) -> bool:
    """Whether this is a matrix product whose result has a row or a column as its last axis."""
    depth, matrix, shares_last = 1, 1, False
    for size, x, y, result in axes:
        if size > 1 and not result and not (x and y):
            return False  # One operand should be summed by itself first.
        depth *= 1 if result else size
        matrix *= size if result and not (x and y) else 1
        shares_last |= bool(x and y and result == 1)
    return not shares_last or (matrix == 1 and depth >= 16)


@lowers("Einsum")
def _einsum(b: Builder, inputs: list[Buffer], *, equation: str) -> Buffer | None:
    return _two_operands(b, *inputs, equation=equation) if len(inputs) == 2 else None
