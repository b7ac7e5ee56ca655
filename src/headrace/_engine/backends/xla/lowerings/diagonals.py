"""Diagonals and bands of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    kernel_of,
    lower_as_kernels,
)
from headrace._engine.ops.diagonals import unpack_band

_NOWHERE = np.array(-1)

lower_as_kernels("DiagPart")
lowers("Diag")(lambda x: jnp.diag(x.ravel()).reshape(x.shape * 2))


def _numbered(shape: Sequence[int]) -> np.ndarray:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _moved(x: Value, depth: int, places: np.ndarray, others: Any) -> Value:
    """Pick from the last `depth` axes of `x` as if they were flat, and from `others` at -1.

    The kernels give the places: they are run on the numbers of the elements.
    """
    flat = jnp.reshape(x, (*x.shape[:-depth], math.prod(x.shape[-depth:])))
    others = jnp.asarray(others, x.dtype)
    if not flat.size or not places.size:
        return jnp.broadcast_to(others, flat.shape[:-1] + places.shape)
    return jnp.where(places >= 0, jnp.take(flat, places, -1, mode="clip"), others)


def _packed_depth(k: Any) -> int:
    return 1 + int(np.ravel(k)[0] != np.ravel(k)[-1])


@lowers("MatrixDiag")
def _matrix_diag(x: Value) -> Value:
    return jnp.where(jnp.eye(x.shape[-1], dtype=bool), x[..., None], jnp.zeros((), x.dtype))


@lowers("MatrixDiagV2", "MatrixDiagV3", static=(1, 2, 3))
def unpacked(
    x: Value, k: Any, rows: Any, columns: Any, fill: Any, *, align: str = "LEFT_LEFT"
) -> Value:
    """Matrices with the diagonals `k` taken from `x`, and `fill` elsewhere."""
    depth = _packed_depth(k)
    places = unpack_band(_numbered(x.shape[-depth:]), k, rows, columns, _NOWHERE, align=align)
    return _moved(x, depth, places, fill)


@lowers("MatrixDiagPartV2", "MatrixDiagPartV3", static=(1,))
def _part(x: Value, k: Any, fill: Any, *, align: str = "LEFT_LEFT") -> Value:
    kernel = kernel_of("MatrixDiagPartV3")
    return _moved(x, 2, kernel(_numbered(x.shape[-2:]), k, _NOWHERE, align=align), fill)


@lowers("MatrixSetDiagV2", "MatrixSetDiagV3", static=(2,))
def _set(x: Value, packed: Value, k: Any, *, align: str = "LEFT_LEFT") -> Value:
    kernel, depth = kernel_of("MatrixSetDiagV3"), _packed_depth(k)
    nowhere = np.full(x.shape[-2:], -1, np.int32)
    return _moved(
        packed, depth, kernel(nowhere, _numbered(packed.shape[-depth:]), k, align=align), x
    )


lowers("MatrixDiagPart")(lambda x: _part(x, 0, 0))
lowers("MatrixSetDiag")(lambda x, packed: _set(x, packed, 0))


@lowers("MatrixBandPart")
def _band_part(x: Value, lower: Value, upper: Value) -> Value:
    rows, columns = (lax.broadcasted_iota(lower.dtype, x.shape[-2:], axis) for axis in (0, 1))
    inside = ((rows - columns <= lower) | (lower < 0)) & ((columns - rows <= upper) | (upper < 0))
    return jnp.where(inside, x, jnp.zeros((), x.dtype))
