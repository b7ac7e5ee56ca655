"""Inverses, determinants, functions of matrices, and solutions of linear systems."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.dtypes import INEXACT
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape, broadcast_shapes
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined
from headrace._engine.ops._matrices import (
    adjoint,
    batch_leading,
    check_matrices,
    each_matrix,
    identity,
    matrix_sizes,
    product,
    square_shape,
    triangle,
    without_imaginary,
)
from headrace._engine.ops._numeric import (
    cast,
    masked,
    scipy_module,
    size_along,
    sizes_between,
    widened,
)
from headrace._engine.ops._rules import (
    Gradients,
    batch_elementwise,
    conjugate,
    unbroadcast,
    zeros_like,
)
from headrace._engine.ops.diagonals import unpack_band
from headrace._engine.ops.matmul import adjoint_array

_SYSTEM = "matrix: T, rhs: T -> output: T"
_BLOCK = 64  # Larger triangular systems are split, so that matrix products do most of the work.


def _solve(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(widened(matrix), widened(rhs))
    except np.linalg.LinAlgError:
        raise ValueError("Input matrix is not invertible.") from None


inverse = define_op("MatrixInverse", "input: T -> output: T", adjoint=False, T=INEXACT)
inverse.shape(square_shape)
batch_leading(inverse)


@inverse.kernel
def _inverse_kernel(x: np.ndarray, *, adjoint: bool) -> np.ndarray:
    check_matrices(x, square=True)
    result = _solve(x, np.eye(x.shape[-1], dtype=x.dtype))
    return adjoint_array(result) if adjoint else result


@inverse.gradient
def _inverse_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    y, flipped = call.outputs[0], call.attrs["adjoint"]
    return (-product(product(y, upstream, not flipped, flipped), y, adj_y=not flipped),)


determinant = define_op("MatrixDeterminant", "input: T -> output: T", T=INEXACT)
determinant.shape(lambda x: square_shape(x)[:-2])
determinant.kernel(lambda x: np.linalg.det(widened(x)))
log_determinant = define_op(
    "LogMatrixDeterminant", "input: T -> sign: T, log_abs_determinant: T", T=INEXACT
)
log_determinant.shape(lambda x: [square_shape(x)[:-2]] * 2)
log_determinant.kernel(lambda x: np.linalg.slogdet(widened(x)))
batch_leading(determinant)
batch_leading(log_determinant)


@determinant.gradient
def _determinant_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    x, value = call.inputs[0], call.outputs[0][..., None, None]
    singular = raw.Equal(value, 0)
    invertible = raw.SelectV2(singular, identity(size_along(x, -1), x.dtype), x)
    cofactors = conjugate(value) * inverse(invertible, adjoint=True)
    # A singular matrix has cofactors too. They follow from its singular values.
    s, u, v = raw.Svd(masked(singular, x))
    others = raw.Cumprod(s, -1, exclusive=True) * raw.Cumprod(s, -1, exclusive=True, reverse=True)
    others *= (conjugate(determinant(u)) * determinant(v))[..., None]
    cofactors = raw.SelectV2(singular, product(u * others[..., None, :], v, adj_y=True), cofactors)
    return (upstream[..., None, None] * cofactors,)


@log_determinant.gradient
def _log_determinant_gradient(call: OpCall, of_sign: Tensor, of_log: Tensor) -> Gradients:
    scale = without_imaginary(of_log)
    if scale.dtype.is_complex:
        turn = of_sign * raw.Conj(call.outputs[0])
        scale += turn - without_imaginary(turn)
    return (scale[..., None, None] * inverse(call.inputs[0], adjoint=True),)


def _define_matrix_function(op_type: str, scipy_name: str) -> None:
    op = define_op(op_type, "input: T -> output: T", T=INEXACT)
    op.shape(square_shape)
    batch_leading(op)

    @op.kernel
    def kernel(x: np.ndarray) -> np.ndarray:
        check_matrices(x, square=True)
        function = getattr(scipy_module("linalg"), scipy_name)

        def of_one(matrix: np.ndarray) -> Any:
            if not np.isfinite(matrix).all():
                return np.nan
            result = function(matrix)
            return (
                result
                if x.dtype.kind == "c"
                else np.where(np.iscomplex(result), np.nan, result.real)
            )

        return each_matrix(
            of_one, x, x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)
        )

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        # Applied to [[a, e], [0, a]], a function gives its derivative along `e` in that corner.
        a, size = adjoint(call.inputs[0]), size_along(upstream, -1)
        rows = [raw.ConcatV2([a, upstream], -1), raw.ConcatV2([zeros_like(a), a], -1)]
        return (op(raw.ConcatV2(rows, -2))[..., :size, size:],)


_define_matrix_function("MatrixExponential", "expm")
_define_matrix_function("MatrixLogarithm", "logm")
_define_matrix_function("MatrixSquareRoot", "sqrtm")


def _solution_shape(matrix: Tensor, rhs: Tensor, *other: Tensor) -> TensorShape:
    (batch, rows, columns), (rhs_batch, rhs_rows, count) = matrix_sizes(matrix), matrix_sizes(rhs)
    if None not in (rows, rhs_rows) and rows != rhs_rows:
        raise ValueError(
            f"the matrix {matrix.shape} and the right side {rhs.shape} differ in rows."
        )
    return broadcast_shapes(batch, rhs_batch) + TensorShape([columns, count])


def _check_system(matrix: np.ndarray, rhs: np.ndarray, square: bool = True) -> None:
    check_matrices(matrix, square)
    if rhs.ndim < 2 or rhs.shape[-2] != matrix.shape[-2]:
        raise ValueError("the right side does not fit the matrix.")


solve = define_op("MatrixSolve", _SYSTEM, adjoint=False, T=INEXACT)
triangular_solve = define_op("MatrixTriangularSolve", _SYSTEM, lower=True, adjoint=False, T=INEXACT)
banded_solve = define_op("BandedTriangularSolve", _SYSTEM, lower=True, adjoint=False, T=INEXACT)
batch_leading(solve, 2)
batch_elementwise(triangular_solve)
batch_elementwise(banded_solve)


@solve.shape
@triangular_solve.shape
def _square_solution_shape(matrix: Tensor, rhs: Tensor) -> TensorShape:
    square_shape(matrix)
    return _solution_shape(matrix, rhs)


@banded_solve.shape
def _banded_shape(bands: Tensor, rhs: Tensor) -> TensorShape:
    (batch, _, size), (rhs_batch, rows, count) = matrix_sizes(bands), matrix_sizes(rhs)
    return broadcast_shapes(batch, rhs_batch) + TensorShape([size, count]).merge_with([rows, count])


@solve.kernel
def _solve_kernel(matrix: np.ndarray, rhs: np.ndarray, *, adjoint: bool) -> np.ndarray:
    _check_system(matrix, rhs)
    return _solve(adjoint_array(matrix) if adjoint else matrix, rhs)


def _back_substitute(upper: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    size = upper.shape[-1]
    if size <= 1:
        return rhs / upper if size else upper @ rhs
    # Elimination finds nothing to do in an upper triangle. It refuses zeros, which give infinities.
    if size <= _BLOCK and upper.diagonal(0, -2, -1).all():
        return np.linalg.solve(upper, rhs)
    half = size // 2
    last = _back_substitute(upper[..., half:, half:], rhs[..., half:, :])
    rest = rhs[..., :half, :] - upper[..., :half, half:] @ last
    return np.concatenate([_back_substitute(upper[..., :half, :half], rest), last], -2)


@triangular_solve.kernel
def _triangular_kernel(matrix: np.ndarray, rhs: np.ndarray, *, lower: bool, adjoint: bool) -> Any:
    _check_system(matrix, rhs)
    matrix, rhs = widened(adjoint_array(matrix) if adjoint else matrix), widened(rhs)
    if lower == adjoint:
        return _back_substitute(np.triu(matrix), rhs)
    return _back_substitute(np.triu(matrix[..., ::-1, ::-1]), rhs[..., ::-1, :])[..., ::-1, :]


def _stored_band(count: Any, lower: bool) -> list[Any]:
    return [1 - count, 0] if lower else [0, count - 1]


@banded_solve.kernel
def _banded_kernel(bands: np.ndarray, rhs: np.ndarray, *, lower: bool, adjoint: bool) -> Any:
    count = bands.shape[-2]
    packed = bands if count > 1 else bands[..., 0, :]
    matrix = unpack_band(packed, _stored_band(count, lower), align="LEFT_RIGHT")
    return _triangular_kernel(matrix, rhs, lower=lower, adjoint=adjoint)


@solve.gradient
@triangular_solve.gradient
@banded_solve.gradient
def _solve_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (matrix, rhs), x, flipped = call.inputs, call.outputs[0], call.attrs["adjoint"]
    attrs: dict[str, Any] = call.attrs | {"adjoint": not flipped}
    of_rhs = call.definition(matrix, upstream, **attrs)
    if not call.needed[0]:
        return None, unbroadcast(of_rhs, rhs)
    of_matrix = -(product(x, of_rhs, adj_y=True) if flipped else product(of_rhs, x, adj_y=True))
    if call.definition is triangular_solve:
        of_matrix = triangle(of_matrix, call.attrs["lower"])
    elif call.definition is banded_solve:
        k = _stored_band(size_along(matrix, -2), call.attrs["lower"])
        bands = raw.MatrixDiagPartV3(of_matrix, k, 0, align="LEFT_RIGHT")
        of_matrix = raw.Reshape(
            bands, joined(sizes_between(x, None, -2), sizes_between(matrix, -2, None))
        )
    return unbroadcast(of_matrix, matrix), unbroadcast(of_rhs, rhs)


least_squares = define_op(
    "MatrixSolveLs", "matrix: T, rhs: T, l2_regularizer: float64 -> output: T", T=INEXACT, fast=True
)
least_squares.shape(_solution_shape)
batch_leading(least_squares, 2)


@least_squares.kernel
def _least_squares_kernel(
    matrix: np.ndarray, rhs: np.ndarray, l2: np.ndarray, *, fast: bool
) -> Any:
    _check_system(matrix, rhs, square=False)
    if not fast:  # The solution of least norm, whatever the rank. It takes no regularizer.
        matrix = widened(matrix)
        noise = max(matrix.shape[-2:]) * np.finfo(matrix.dtype).eps
        return np.linalg.pinv(matrix, noise) @ widened(rhs)
    wide = np.complex128 if matrix.dtype.kind == "c" else np.float64
    a, b = matrix.astype(wide), rhs.astype(wide)
    flipped, ridge = adjoint_array(a), l2 * np.eye(min(a.shape[-2:]))
    if a.shape[-2] >= a.shape[-1]:
        return _solve(flipped @ a + ridge, flipped @ b)
    return flipped @ _solve(a @ flipped + ridge, b)


@least_squares.gradient
def _least_squares_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    (a, b, l2), x = call.inputs, call.outputs[0]
    rows, columns, fast = size_along(a, -2), size_along(a, -1), call.attrs["fast"]
    is_tall = rows >= columns

    def gradients(tall: bool, ridge: Tensor) -> list[Tensor]:
        gram = product(a, a, tall, not tall) + ridge * identity(columns if tall else rows, a.dtype)
        if tall:
            z = solve(gram, upstream)
            of_b, of_l2 = product(a, z), conjugate(z) * x
            rest = product(b - product(a, x), z, adj_y=True)
        else:
            of_b, t = solve(gram, product(a, upstream)), solve(gram, b)
            of_l2 = conjugate(of_b) * t
            rest = product(t, upstream - product(a, of_b, adj_x=True), adj_y=True)
        total = cast(raw.Sum(raw.Reshape(of_l2, [-1]), 0), l2.dtype)
        return [rest - product(of_b, x, adj_y=True), of_b, total * -float(fast)]

    ridge = cast(l2 * float(fast), a.dtype)
    if isinstance(is_tall, bool):
        return gradients(is_tall, ridge)
    # Both forms run. The one that is not used gets a ridge, which keeps it solvable.
    tall = gradients(True, raw.SelectV2(is_tall, ridge, 1))
    wide = gradients(False, raw.SelectV2(is_tall, 1, ridge))
    return [raw.SelectV2(is_tall, *pair) for pair in zip(tall, wide, strict=True)]
