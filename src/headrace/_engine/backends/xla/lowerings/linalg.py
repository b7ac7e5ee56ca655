"""Decompositions and solvers. A singular matrix gives infinities or NaNs, not an error."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import expm

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    lower_all,
    widened,
)
from headrace._engine.backends.xla.lowerings.diagonals import unpacked
from headrace._engine.ops.matmul import adjoint_array

_UNUSED = np.zeros(())
_product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)

lower_all(
    {
        "Cholesky": lambda x: jnp.tril(lax.linalg.cholesky(x, symmetrize_input=False)),
        "MatrixDeterminant": jnp.linalg.det,
        "LogMatrixDeterminant": lambda x: tuple(jnp.linalg.slogdet(x)),
        "MatrixExponential": lambda x: expm(x, max_squarings=64) if x.size else x,
    },
    wide=True,
)


def _oriented(x: Value, adjoint: bool) -> Value:
    return widened(adjoint_array(x) if adjoint else x)


lowers("MatrixInverse")(lambda x, *, adjoint: jnp.linalg.inv(_oriented(x, adjoint)))
lowers("MatrixSolve")(lambda a, b, *, adjoint: jnp.linalg.solve(_oriented(a, adjoint), widened(b)))


@lowers("MatrixTriangularSolve")
def _triangular_solve(matrix: Value, rhs: Value, *, lower: bool, adjoint: bool) -> Value:
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    a, b = (jnp.broadcast_to(widened(x), batch + x.shape[-2:]) for x in (matrix, rhs))
    return lax.linalg.triangular_solve(
        a, b, left_side=True, lower=lower, transpose_a=adjoint, conjugate_a=adjoint
    )


@lowers("BandedTriangularSolve")
def _banded_solve(bands: Value, rhs: Value, *, lower: bool, adjoint: bool) -> Value:
    count = bands.shape[-2]
    packed, band = (
        bands if count > 1 else bands[..., 0, :],
        [1 - count, 0] if lower else [0, count - 1],
    )
    matrix = unpacked(packed, band, -1, -1, 0, align="LEFT_RIGHT")
    return _triangular_solve(matrix, rhs, lower=lower, adjoint=adjoint)


@lowers("MatrixSolveLs")
def _least_squares(matrix: Value, rhs: Value, l2: Value, *, fast: bool) -> Value:
    a, b = widened(matrix), widened(rhs)
    if not fast:
        noise = max(a.shape[-2:]) * np.finfo(a.dtype).eps
        return _product(jnp.linalg.pinv(a, rtol=noise), b)
    flipped, ridge = (
        adjoint_array(a),
        l2.astype(a.dtype) * jnp.eye(min(a.shape[-2:]), dtype=a.dtype),
    )
    if a.shape[-2] >= a.shape[-1]:
        return jnp.linalg.solve(_product(flipped, a) + ridge, _product(flipped, b))
    return _product(flipped, jnp.linalg.solve(_product(a, flipped) + ridge, b))


@lowers("CholeskyGrad")
def _cholesky_grad(factor: Value, dy: Value) -> Value:
    factor = jnp.tril(widened(factor))
    middle, inverse = jnp.tril(_product(factor.mT, jnp.tril(widened(dy)))), jnp.linalg.inv(factor)
    return _product(_product(inverse.mT, middle + jnp.tril(middle, -1).mT), inverse) / 2


lowers("Qr")(lambda x, *, full_matrices: lax.linalg.qr(widened(x), full_matrices=full_matrices))


def _where_finite(decompose: Callable[[Value], Any], x: Value) -> list[Value]:
    """The factors of each matrix, or NaNs for one that an iteration would never settle on."""
    finite = jnp.isfinite(x).all((-2, -1))
    factors = decompose(jnp.where(finite[..., None, None], widened(x), 0))
    return [
        jnp.where(jnp.expand_dims(finite, range(finite.ndim, f.ndim)), f, np.nan) for f in factors
    ]


@lowers("Svd")
def _svd(x: Value, *, compute_uv: bool, full_matrices: bool) -> list[Value]:
    if not compute_uv:
        return [*_where_finite(lambda a: [jnp.linalg.svdvals(a)], x), _UNUSED, _UNUSED]
    u, s, vh = _where_finite(lambda a: jnp.linalg.svd(a, full_matrices), x)
    return [s, u, adjoint_array(vh)]


@lowers("SelfAdjointEigV2")
def _eigh(x: Value, *, compute_v: bool) -> list[Value]:
    vectors, values = _where_finite(
        lambda a: lax.linalg.eigh(a, symmetrize_input=False), jnp.tril(x)
    )
    return [values, vectors if compute_v else _UNUSED]


@lowers("Lu")
def _lu(x: Value) -> list[Value]:
    factors, _, rows = lax.linalg.lu(widened(x))
    return [factors, rows]


@lowers("TridiagonalMatMul")
def _tridiagonal_product(*inputs: Value) -> Value:
    above, main, below = (jnp.asarray(diagonal).mT for diagonal in inputs[:3])
    rhs = inputs[3]
    result = (main * rhs).at[..., :-1, :].add(above[..., :-1, :] * rhs[..., 1:, :])
    return result.at[..., 1:, :].add(below[..., 1:, :] * rhs[..., :-1, :])


@lowers("TridiagonalSolve")
def _tridiagonal_solve(diagonals: Value, rhs: Value, *, perturb_singular: bool) -> Value:
    if perturb_singular:
        raise NotImplementedError("XLA's solver cannot perturb a singular matrix.")
    if not rhs.size:
        return rhs
    above, main, below = jnp.moveaxis(widened(diagonals), -2, 0)
    return lax.linalg.tridiagonal_solve(
        below.at[..., 0].set(0), main, above.at[..., -1].set(0), widened(rhs)
    )


@lowers("Eig")
def _eig(x: Value, *, compute_v: bool) -> list[Value]:
    values, vectors = _where_finite(jnp.linalg.eig, x)
    if x.dtype.kind == "c":
        order = jnp.argsort(abs(values))
        values = jnp.take_along_axis(values, order, -1)
        vectors = jnp.take_along_axis(vectors, order[..., None, :], -1)
    return [values, vectors if compute_v else _UNUSED]
