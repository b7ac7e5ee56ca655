"""Inverses, functions of matrices, and solutions of linear systems."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._matrices import identity, triangle
from headrace._engine.ops._numeric import cast, size_along, transposed
from headrace._engine.ops._rules import (
    conjugate,
)

__all__ = [
    "banded_triangular_solve", "cholesky_solve", "expm", "inv", "logm", "lstsq",
    "lu_matrix_inverse", "lu_reconstruct", "lu_solve", "solve", "sqrtm", "triangular_solve",
    "tridiagonal_matmul", "tridiagonal_solve",
]  # fmt: skip


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint."""
    return raw.MatrixInverse(input, adjoint=adjoint, name=name)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` of `matrix @ x = rhs`."""
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solve a system that reads only one triangle of `matrix`."""
    with op_scope(name, "triangular_solve"):
        return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint)


def banded_triangular_solve(
    bands: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solve a triangular system given as diagonals, packed as by `align="LEFT_RIGHT"`."""
    return raw.BandedTriangularSolve(bands, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """Solve a system from the lower Cholesky factor of its matrix."""
    with op_scope(name, "cholesky_solve"):
        return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The least-squares solution. Without `fast`, any rank will do and nothing is regularized."""
    ridge = cast(convert_to_tensor(l2_regularizer, dtype_hint=dtypes.float64), dtypes.float64)
    return raw.MatrixSolveLs(matrix, rhs, ridge, fast=fast, name=name or "matrix_solve_ls")


def expm(input: Any, name: str | None = None) -> Tensor:
    """The exponential of each matrix."""
    return raw.MatrixExponential(input, name=name)


def logm(input: Any, name: str | None = None) -> Tensor:
    """The principal logarithm of each matrix."""
    return raw.MatrixLogarithm(input, name=name)


def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """The principal square root of each matrix."""
    return raw.MatrixSquareRoot(input, name=name)


def _lu_factors(lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The permutation matrix, the lower factor and the upper one."""
    both = convert_to_tensor(lower_upper, dtype_hint=dtypes.float32, name="lower_upper")
    unit = identity(size_along(both, -1), both.dtype)
    upper = triangle(both, lower=False)
    return raw.GatherV2(unit, perm, 0), both - upper + unit, upper


def lu_reconstruct(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrices that `lu` gave these results for. Shapes are always checked."""
    with op_scope(name, "lu_reconstruct"):
        order, lower, upper = _lu_factors(lower_upper, perm)
        return raw.BatchMatMulV2(order, lower @ upper, adj_x=True)


def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Solve a system from the results of `lu` for its matrix."""
    with op_scope(name, "lu_solve"):
        order, lower, upper = _lu_factors(lower_upper, perm)
        return triangular_solve(upper, triangular_solve(lower, order @ rhs), lower=False)


def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of a matrix, from the results of `lu`."""
    with op_scope(name, "lu_matrix_inverse"):
        order, lower, upper = _lu_factors(lower_upper, perm)
        return triangular_solve(upper, triangular_solve(lower, order), lower=False)


def compact_diagonals(diagonals: Any, diagonals_format: str) -> Tensor:
    """The upper, main and lower diagonal as three rows."""
    if diagonals_format == "compact":
        return convert_to_tensor(diagonals, name="diagonals")
    if diagonals_format == "matrix":
        return raw.MatrixDiagPartV3(diagonals, (-1, 1), 0, align="LEFT_RIGHT")
    if diagonals_format != "sequence":
        raise ValueError(
            f"`diagonals_format` is 'compact', 'sequence' or 'matrix', got {diagonals_format!r}."
        )
    above, main, below = raw.Pack.convert_inputs([diagonals], {})
    # The outer diagonals may come with or without their unused element.
    size, zero = size_along(main, -1), raw.ZerosLike(main[..., :1])
    if any(
        None not in (x.shape[-1], main.shape[-1]) and size - x.shape[-1] not in (0, 1)
        for x in (above, below)
    ):
        raise ValueError(f"The diagonals do not fit: {above.shape}, {main.shape}, {below.shape}.")
    rows = (
        raw.ConcatV2([above, zero], -1)[..., :size],
        main,
        raw.ConcatV2([zero, below], -1)[..., -size:],
    )
    return raw.Pack(rows, axis=-2)


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of tridiagonal matrices and `rhs`."""
    rows = raw.Split(-2, compact_diagonals(diagonals, diagonals_format), num_split=3)
    return raw.TridiagonalMatMul(*rows, rhs, name=name)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solve tridiagonal systems, for right sides that are matrices or vectors."""
    if perturb_singular and not partial_pivoting:
        raise ValueError("`perturb_singular` needs `partial_pivoting`.")
    rows = compact_diagonals(diagonals, diagonals_format)
    rhs = convert_to_tensor(rhs, dtype_hint=rows.dtype, name="rhs")
    rhs = conjugate(rhs) if conjugate_rhs else rhs
    is_vector = rhs.shape.rank is not None and rhs.shape.rank + 1 == rows.shape.rank
    rhs = rhs[..., None] if is_vector else transposed(rhs) if transpose_rhs else rhs
    x = raw.TridiagonalSolve(
        rows, rhs, partial_pivoting=partial_pivoting, perturb_singular=perturb_singular, name=name
    )
    return x[..., 0] if is_vector else x
