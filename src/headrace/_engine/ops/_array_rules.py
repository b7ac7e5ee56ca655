"""What the ops that move, pick and scatter elements share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.convert import constant_of, convert_to_tensor
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import LONG_SUM, cast, is_narrow_float
from headrace._engine.ops._rules import Batched, int_vector, shape_of

SHORT_INDICES = dtypes.INDICES | {dtypes.int16}
LONG_INDEX_TYPE = Attr("type", dtypes.int64, dtypes.INDICES)
BAD_INDICES_POLICY = Attr("string", "", frozenset({"", "DEFAULT", "ERROR", "IGNORE"}))


def blank(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """An array of zeros, or of empty strings."""
    return np.full(shape, b"", object) if dtype.kind == "O" else np.zeros(shape, dtype)


def zero_of(dtype: DType) -> Tensor:
    """A scalar zero, or an empty string."""
    return constant_of(blank((), dtype.numpy), dtype)


def with_size(shape: TensorShape, axis: int, size: int | None) -> TensorShape:
    """A shape with one size replaced. The axis counts from 0."""
    return shape[:axis] + TensorShape([size]) + shape[axis + 1 :]


def sizes_of(x: Tensor) -> list[Any]:
    """The sizes of a tensor of known rank: ints where they are known, else int32 tensors."""
    sizes = x.shape.as_list()
    shape = raw.Shape(x) if None in sizes else None
    return [
        shape[i] if size is None and shape is not None else size for i, size in enumerate(sizes)
    ]


def count_between(x: Tensor, start: Any, stop: Any) -> Any:
    """The product of the sizes `start:stop`: an int if it is known, else an int32 tensor."""
    if not isinstance(start, Tensor) and not isinstance(stop, Tensor):
        count = 1 if stop == 0 else x.shape[start:stop].num_elements()
        if count is not None:
            return count
    return raw.Prod(raw.Shape(x)[start:stop], 0)


def joined(*parts: Any) -> Tensor:
    """An int32 vector made of several: tensors, and lists of ints and scalar tensors."""
    vectors = [
        cast(convert_to_tensor(part, dtype_hint=dtypes.int32), dtypes.int32) for part in parts
    ]
    values = [static_value(vector) for vector in vectors]
    known = [value for value in values if value is not None]
    if len(known) == len(values):
        return int_vector(np.concatenate(known).tolist())
    return raw.ConcatV2(vectors, 0) if len(vectors) > 1 else vectors[0]


def int_or_tensor(scalar: Tensor) -> Any:
    """A one-element integer tensor as an int if its value is known, else as an int32 scalar."""
    known = static_int(scalar)
    return raw.Reshape(cast(scalar, dtypes.int32), []) if known is None else known


def reshaped_like(value: Tensor, x: Tensor) -> Tensor:
    """`value` in the shape of `x`."""
    return raw.Reshape(value, shape_of(x))


def past_batch(axis: int) -> int:
    """Where an axis of a row lies once the batch axis leads."""
    return axis + (axis >= 0)


def known(each: Batched) -> Any:
    """The value of an input that all rows share, as Python values. Declines if it is unknown."""
    value = static_value(each.shared)
    if value is None:
        raise NotImplementedError("an input is not known until the graph runs")
    return value.tolist()


def known_axis(each: Batched) -> int:
    """An axis input of a batching rule, moved past the batch axis."""
    return past_batch(int(np.ravel(known(each))[0]))


def prepended(first: Any, vector: Tensor) -> Tensor:
    """A tensor of indices or sizes with one more row in front."""
    return raw.ConcatV2([[first], vector], 0)


def check_indices(indices: np.ndarray, limit: int, name: str = "indices") -> None:
    """Raise ValueError unless all indices are in `range(limit)`."""
    if indices.size and (indices.min() < 0 or indices.max() >= limit):
        place = np.argwhere((indices < 0) | (indices >= limit))[0].tolist()
        where = f"[{','.join(map(str, place))}]" if place else ""
        raise ValueError(f"{name}{where} = {indices[tuple(place)]} is not in [0, {limit}).")


def flat_rows(
    indices: np.ndarray, shape: tuple[int, ...], policy: str = ""
) -> tuple[np.ndarray, np.ndarray | None]:
    """Coordinates along the last axis of `indices`, as row numbers in a flattened `shape`.

    The second result marks the coordinates that lie inside, or is None if all do.
    """
    if not indices.ndim or indices.shape[-1] > len(shape):
        raise ValueError(f"indices of shape {indices.shape} cannot index the shape {shape}.")
    sizes = shape[: indices.shape[-1]]
    table = indices.reshape(math.prod(indices.shape[:-1]), len(sizes)).astype(np.int64, copy=False)
    rows = np.zeros(len(table), np.int64)
    inside = np.ones(len(table), bool)
    for column, size in zip(table.T, sizes, strict=True):
        inside &= column.view(np.uint64) < size
        rows = rows * size + column
    if inside.all():
        return rows, None
    if policy != "IGNORE":
        first = int(inside.argmin())
        place = ",".join(map(str, np.unravel_index(first, indices.shape[:-1])))
        raise ValueError(
            f"indices[{place}] = {table[first].tolist()} does not index into shape {list(shape)}."
        )
    return rows, inside


def _needs_wider_sums(dtype: np.dtype, rows: np.ndarray) -> bool:
    if dtype.char in "fF" and len(rows) > LONG_SUM:
        return np.bincount(rows.astype(np.intp, copy=False)).max() > LONG_SUM
    return is_narrow_float(dtype)


def combine_rows(
    combine: np.ufunc | None, target: np.ndarray, rows: np.ndarray, updates: np.ndarray
) -> None:
    """Merge `updates[i]` into `target[rows[i]]` in order, or overwrite it if `combine` is None.

    `target` is a C-ordered matrix, and `rows` are in range.
    """
    width = target.shape[1]
    if combine is None:
        target[rows] = updates
    elif combine is np.add and _needs_wider_sums(target.dtype, rows):
        touched, places = np.unique(rows, return_inverse=True)
        sums = target[touched].astype(np.complex128 if target.dtype.kind == "c" else np.float64)
        combine_rows(np.add, sums, places, updates.astype(sums.dtype))
        target[touched] = sums.astype(target.dtype)
    elif width >= 512:
        for row, update in zip(rows.tolist(), updates, strict=True):
            combine(target[row], update, out=target[row])
    else:
        # NumPy's `at` is fast only with one axis.
        places = rows.astype(np.intp)[:, None] * width + np.arange(width)
        combine.at(target.reshape(-1), places.reshape(-1), updates.reshape(-1))
