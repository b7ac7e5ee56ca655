"""Matrix decompositions, determinants and norms."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast, masked, size_along
from headrace._engine.ops._rules import (
    conjugate,
    rank_of,
    shape_of,
)
from headrace._engine.ops.complex_numbers import complex_type, real_part
from headrace.math import _elementary, _reductions

__all__ = [
    "cholesky", "det", "eig", "eigh", "eigh_tridiagonal", "eigvals", "eigvalsh", "logdet", "lu",
    "matrix_rank", "norm", "normalize", "pinv", "qr", "slogdet", "svd",
]  # fmt: skip


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower factor `L` of `L @ adjoint(L)`, with NaNs if a matrix is not positive definite."""
    return raw.Cholesky(input, name=name)


def det(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return raw.MatrixDeterminant(input, name=name)


def slogdet(input: Any, name: str | None = None) -> Any:
    """The `sign` of each determinant, and its `log_abs_determinant`."""
    return raw.LogMatrixDeterminant(input, name=name)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of Hermitian positive definite matrices."""
    with op_scope(name, "logdet"):
        return 2.0 * raw.Sum(raw.Log(real_part(raw.MatrixDiagPart(raw.Cholesky(matrix)))), -1)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Any:
    """Factors `q`, with orthonormal columns, and `r`, an upper triangle."""
    return raw.Qr(input, full_matrices=full_matrices, name=name)


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """Both triangular factors in one matrix `lu`, and the order `p` of the rows that they give."""
    return raw.Lu(input, output_idx_type=output_idx_type, name=name)


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """Singular values `s`, largest first, and `u` and `v` of `u @ diag(s) @ adjoint(v)`."""
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (real_part(s), u, v) if compute_uv else real_part(s)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues of Hermitian matrices, and the eigenvectors as columns."""
    values, vectors = raw.SelfAdjointEigV2(tensor, name=name)
    return values, vectors


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """The rising eigenvalues of Hermitian matrices."""
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues, in no set order, and the eigenvectors as columns."""
    x = convert_to_tensor(tensor)
    values, vectors = raw.Eig(x, Tout=complex_type(x.dtype), name=name)
    return values, vectors


def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """The complex eigenvalues, in no set order."""
    x = convert_to_tensor(tensor)
    return raw.Eig(x, Tout=complex_type(x.dtype), compute_v=False, name=name)[0]


def eigh_tridiagonal(
    alpha: Any,
    beta: Any,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    name: str | None = None,
) -> Any:
    """The eigenvalues of a Hermitian matrix with diagonal `alpha`, and `beta` above it.

    `select` keeps all ("a"), a range of indices ("i"), or the values in `(low, high]` ("v").
    The results have full precision, so they meet any `tol`.
    """
    if select not in ("a", "i", "v"):
        raise ValueError(f"`select` must be 'a', 'i' or 'v', got {select!r}.")
    with op_scope(name, "eigh_tridiagonal"):
        alpha = convert_to_tensor(alpha, name="alpha")
        below = raw.MatrixDiagV3(conjugate(convert_to_tensor(beta, alpha.dtype)), -1, -1, -1, 0)
        values, vectors = raw.SelfAdjointEigV2(
            raw.MatrixSetDiag(below, alpha), compute_v=not eigvals_only
        )
        values = real_part(values)
        if select == "a":
            return values if eigvals_only else (values, vectors)
        low, high = select_range
        if select == "i":
            kept = raw.Range(low, high + 1, 1)
        else:
            kept = raw.Where((values > low) & (values <= high))[:, 0]
        values = raw.GatherV2(values, kept, 0)
        return values if eigvals_only else (values, raw.GatherV2(vectors, kept, 1))


def _real_matrices(a: Any) -> Tensor:
    a = convert_to_tensor(a, name="a")
    if not a.dtype.is_floating:
        raise TypeError(f"`a` must hold floats, got {a.dtype.name}.")
    return a


def _noise_level(a: Tensor) -> Tensor:
    """The share of the largest singular value that rounding alone can make."""
    size = raw.Maximum(size_along(a, -2), size_along(a, -1))
    return cast(size, a.dtype) * float(np.spacing(a.dtype.numpy.type(1)))


def matrix_rank(
    a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The number of singular values above `tol`, which by default is the level of rounding."""
    with op_scope(name, "matrix_rank"):
        a = _real_matrices(a)
        s = svd(a, compute_uv=False)
        tol = _noise_level(a) * raw.Max(s, -1, keep_dims=True) if tol is None else tol
        return raw.Sum(cast(s > tol, dtypes.int32), -1)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values below `rcond` times the largest count as zero."""
    with op_scope(name, "pinv"):
        a = _real_matrices(a)
        s, u, v = svd(a)
        cutoff = raw.Max(s, -1) * (10 * _noise_level(a) if rcond is None else rcond)
        kept = masked(s > cutoff[..., None], s)[..., None, :]
        return raw.BatchMatMulV2(raw.DivNoNan(v, kept), u, adj_y=True)


def _vector_norm(x: Tensor, ord: Any, axis: Any, keepdims: bool) -> Tensor:
    if ord in ("euclidean", 2):
        return _reductions.reduce_euclidean_norm(x, axis, keepdims)
    sizes = _elementary.abs(x)
    if ord in (1, math.inf):
        return (_reductions.reduce_sum if ord == 1 else _reductions.reduce_max)(
            sizes, axis, keepdims
        )
    return _reductions.reduce_sum(sizes**ord, axis, keepdims) ** (1.0 / ord)


def _matrix_norm(x: Tensor, ord: Any, axes: list[int], keepdims: bool) -> Tensor:
    if ord in ("euclidean", "fro"):
        return _vector_norm(x, 2, axes, keepdims)
    if ord != 2:
        sums = raw.Sum(_elementary.abs(x), axes[0 if ord == 1 else 1], keep_dims=True)
        return raw.Max(sums, axes, keep_dims=keepdims)
    rank = rank_of(x)
    last = convert_to_tensor(axes) % rank
    order = raw.ConcatV2([raw.ListDiff(raw.Range(0, rank, 1), last)[0], last], 0)
    largest = raw.Max(svd(raw.Transpose(x, order), compute_uv=False), -1)
    kept = raw.Max(_elementary.abs(x), axes, keep_dims=keepdims)
    return raw.Reshape(largest, shape_of(kept))


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of all elements, of vectors along one axis, or of matrices along a pair of axes."""
    of_matrices = isinstance(axis, (tuple, list)) and len(axis) == 2 and axis[0] != axis[1]
    if not of_matrices and not (axis is None or isinstance(axis, numbers.Integral)):
        raise ValueError(f"`axis` must be None, an integer or two different integers, got {axis}.")
    if of_matrices and ord not in ("euclidean", "fro", 1, 2, math.inf):
        raise ValueError(f"For matrices, `ord` is 'euclidean', 'fro', 1, 2 or inf. Got {ord!r}.")
    if not of_matrices and ord != "euclidean" and (isinstance(ord, str) or ord <= 0):
        raise ValueError(f"For vectors, `ord` is 'euclidean' or a positive number. Got {ord!r}.")
    with op_scope(name, "norm"):
        x = convert_to_tensor(tensor, name="tensor")
        if of_matrices:
            return _matrix_norm(x, ord, list(axis), bool(keepdims))
        return _vector_norm(x, ord, axis, bool(keepdims))


def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor divided by its norm, and that norm with the reduced axes kept."""
    with op_scope(name, "normalize"):
        x = convert_to_tensor(tensor, name="tensor")
        length = cast(norm(x, ord, axis, keepdims=True), x.dtype)
        return x / length, length
