"""Matrix decompositions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.dtypes import FLOATS, INEXACT
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._matrices import (
    adjoint,
    batch_leading,
    check_matrices,
    each_matrix,
    matrix_sizes,
    product,
    square_shape,
    triangle,
    with_half_diagonal,
    without_imaginary,
)
from headrace._engine.ops._numeric import (
    cast,
    scipy_module,
    size_along,
    widened,
)
from headrace._engine.ops._rules import (
    Gradients,
)
from headrace._engine.ops.matmul import adjoint_array

_UNUSED = np.zeros(())  # In place of vectors that were not asked for.


def _define(op_type: str, outputs: str, **attrs: Any) -> OpDef:
    op = define_op(op_type, f"input: T -> {outputs}", T=INEXACT, **attrs)
    batch_leading(op)
    return op


def _where_finite(decompose: Callable[..., Any], x: np.ndarray) -> list[np.ndarray]:
    """The factors of each matrix. One that is not finite gets NaNs, where LAPACK would fail."""
    check_matrices(x)
    finite = np.isfinite(x).all((-2, -1))
    factors = list(
        decompose(widened(x) if finite.all() else np.where(finite[..., None, None], widened(x), 0))
    )
    for factor in factors:
        factor[~finite] = np.nan
    return factors


def _gaps_inverted(values: Tensor) -> Tensor:
    """`1 / (values[j] - values[i])`, and zero where they are equal."""
    return raw.DivNoNan(1, values[..., None, :] - values[..., None])


cholesky = _define("Cholesky", "output: T")
cholesky.shape(square_shape)
cholesky_grad = define_op("CholeskyGrad", "l: T, grad: T -> output: T", T=FLOATS)
cholesky_grad.shape(lambda factor, upstream: square_shape(factor))


def _cholesky_or_nan(x: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return (
            np.tril(np.full_like(x, np.nan)) if x.ndim == 2 else each_matrix(_cholesky_or_nan, x, x)
        )


@cholesky.kernel
def _cholesky_kernel(x: np.ndarray) -> np.ndarray:
    check_matrices(x, square=True)
    return _cholesky_or_nan(widened(x))


@cholesky_grad.kernel
def _cholesky_grad_kernel(factor: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    factor = np.tril(widened(factor))
    middle = np.tril(factor.mT @ np.tril(widened(upstream)))
    inverted = np.linalg.inv(factor)
    return inverted.mT @ (middle + np.tril(middle, -1).mT) @ inverted / 2


@cholesky.gradient
def _cholesky_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    factor = call.outputs[0]
    middle = with_half_diagonal(triangle(product(factor, upstream, adj_x=True), lower=True))
    half = raw.MatrixTriangularSolve(factor, middle, adjoint=True)
    whole = raw.MatrixTriangularSolve(factor, adjoint(half), adjoint=True)
    return (
        (whole + adjoint(whole)) * 0.5,
    )  # Shared between the triangles, as inputs are symmetric.


def _inner_size(rows: Any, columns: Any) -> Any:
    return None if None in (rows, columns) else min(rows, columns)


qr = _define("Qr", "q: T, r: T", full_matrices=False)


@qr.shape
def _qr_shape(x: Tensor, *, full_matrices: bool) -> list[TensorShape]:
    batch, rows, columns = matrix_sizes(x)
    inner = rows if full_matrices else _inner_size(rows, columns)
    return [batch + TensorShape(sizes) for sizes in ([rows, inner], [inner, columns])]


@qr.kernel
def _qr_kernel(x: np.ndarray, *, full_matrices: bool) -> Any:
    return np.linalg.qr(widened(x), "complete" if full_matrices else "reduced")


@qr.gradient
def _qr_gradient(call: OpCall, of_q: Tensor, of_r: Tensor) -> Gradients:
    x, (q, r) = call.inputs[0], call.outputs
    _, rows, columns = matrix_sizes(x)
    if call.attrs["full_matrices"] and (None in (rows, columns) or rows > columns):
        raise NotImplementedError(
            "The QR of a tall matrix has a gradient only without full_matrices."
        )
    # Columns past the square part of `r` are just a product with `q`.
    inner = size_along(q, -1)
    square, of_square, of_rest = r[..., :inner], of_r[..., :inner], of_r[..., inner:]
    of_q = of_q + product(x[..., inner:], of_rest, adj_y=True)
    upper = triangle(product(of_square, square, adj_y=True) - product(q, of_q, adj_x=True), False)
    scaled = of_q + product(q, with_half_diagonal(upper + adjoint(upper)))
    first = adjoint(raw.MatrixTriangularSolve(square, adjoint(scaled), lower=False))
    return (raw.ConcatV2([first, product(q, of_rest)], -1),)


svd = _define("Svd", "s: T, u: T, v: T", compute_uv=True, full_matrices=False)


@svd.shape
def _svd_shape(x: Tensor, *, compute_uv: bool, full_matrices: bool) -> list[TensorShape]:
    batch, rows, columns = matrix_sizes(x)
    inner = _inner_size(rows, columns)
    vectors = [batch + TensorShape([n, n if full_matrices else inner]) for n in (rows, columns)]
    return [batch + TensorShape([inner]), *(vectors if compute_uv else [UNKNOWN] * 2)]


@svd.kernel
def _svd_kernel(x: np.ndarray, *, compute_uv: bool, full_matrices: bool) -> Any:
    if not compute_uv:
        return *_where_finite(lambda a: [np.linalg.svdvals(a)], x), _UNUSED, _UNUSED
    u, s, vh = _where_finite(lambda a: np.linalg.svd(a, full_matrices), x)
    return s, u, adjoint_array(vh)


def _svd_side(s: Tensor, vectors: Tensor, upstream: Tensor) -> Tensor:
    """What the vectors of one side add to the gradient, before the other side's are applied."""
    inner, row = size_along(s, -1), s[..., None, :]
    u, of_u, extra, of_extra = (
        x[..., part] for part in (slice(inner), slice(inner, None)) for x in (vectors, upstream)
    )
    overlap = product(u, of_u, adj_x=True)
    skew = overlap - adjoint(overlap)
    inside = skew * _gaps_inverted(s * s) * row
    if s.dtype.is_complex:  # Each side takes half of the phase that they share.
        inside += raw.MatrixDiag(raw.DivNoNan(raw.MatrixDiagPart(skew), s * 4))
    if u.shape.rank and u.shape.as_list()[-2] == u.shape.as_list()[-1] is not None:
        return product(u, inside)
    outside = of_u - product(u, overlap) - product(extra, product(of_extra, u, adj_x=True))
    return product(u, inside) + raw.DivNoNan(outside, row)


@svd.raw_gradient(none=True)
def _svd_gradient(call: OpCall, of_s: Any, of_u: Any, of_v: Any) -> Gradients:
    s, whole_u, whole_v = call.outputs if call.attrs["compute_uv"] else svd(call.inputs[0])
    u, v = (x[..., : size_along(s, -1)] for x in (whole_u, whole_v))
    terms = []
    if of_s is not None:
        terms.append(product(u * without_imaginary(of_s)[..., None, :], v, adj_y=True))
    if of_u is not None and call.attrs["compute_uv"]:
        terms.append(product(_svd_side(s, whole_u, of_u), v, adj_y=True))
    if of_v is not None and call.attrs["compute_uv"]:
        terms.append(product(u, _svd_side(s, whole_v, of_v), adj_y=True))
    return (raw.AddN(terms) if terms else None,)


eigh = _define("SelfAdjointEigV2", "e: T, v: T", compute_v=True)
eig = _define("Eig", "e: Tout, v: Tout", compute_v=True, Tout=dtypes.COMPLEX)


@eigh.shape
@eig.shape
def _eig_shape(x: Tensor, *, compute_v: bool) -> list[TensorShape]:
    shape = square_shape(x)
    return [shape[:-1], shape if compute_v else UNKNOWN]


@eigh.kernel
def _eigh_kernel(x: np.ndarray, *, compute_v: bool) -> Any:
    check_matrices(x, square=True)
    if compute_v:
        return _where_finite(np.linalg.eigh, np.tril(x))
    return *_where_finite(lambda a: [np.linalg.eigvalsh(a)], np.tril(x)), _UNUSED


@eig.kernel
def _eig_kernel(x: np.ndarray, *, compute_v: bool) -> Any:
    values, vectors = _where_finite(np.linalg.eig, x)
    if x.dtype.kind == "c":  # TensorFlow sorts only these.
        order = np.argsort(np.abs(values), kind="stable")
        values = np.take_along_axis(values, order, -1)
        vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return values, vectors if compute_v else _UNUSED


def _eigenvectors(call: OpCall) -> Any:
    if call.attrs["compute_v"]:
        return call.outputs
    attrs: dict[str, Any] = call.attrs | {"compute_v": True}
    return call.definition(call.inputs[0], **attrs)


@eigh.gradient
def _eigh_gradient(call: OpCall, of_e: Tensor, of_v: Tensor) -> Gradients:
    e, v = _eigenvectors(call)
    middle = raw.MatrixDiag(of_e)
    if call.attrs["compute_v"]:
        middle += _gaps_inverted(e) * product(v, of_v, adj_x=True)
    whole = product(v, product(middle, v, adj_y=True))
    return (with_half_diagonal(triangle(whole + adjoint(whole), lower=True)),)  # Only it was read.


@eig.gradient
def _eig_gradient(call: OpCall, of_e: Tensor, of_v: Tensor) -> Gradients:
    e, v = _eigenvectors(call)
    middle = raw.MatrixDiag(of_e)
    if call.attrs["compute_v"]:
        overlap = product(v, of_v, adj_x=True)
        stretch = without_imaginary(raw.MatrixDiagPart(overlap))[..., None, :]  # Lengths are fixed.
        middle += _gaps_inverted(raw.Conj(e)) * (overlap - product(v, v, adj_x=True) * stretch)
    gradient = raw.MatrixSolve(v, product(middle, v, adj_y=True), adjoint=True)
    return (cast(gradient, call.inputs[0].dtype),)


lu = _define("Lu", "lu: T, p: output_idx_type", output_idx_type=INDEX_TYPE)
lu.shape(lambda x: [square_shape(x), square_shape(x)[:-1]])


@lu.kernel
def _lu_kernel(x: np.ndarray) -> Any:
    check_matrices(x, square=True)
    if not x.size:
        return x, np.zeros(x.shape[:-1])
    rows, lower, upper = scipy_module("linalg").lu(widened(x), p_indices=True, check_finite=False)
    if not upper.diagonal(0, -2, -1).all():
        raise ValueError("Input is not invertible.")
    return np.tril(lower, -1) + upper, np.argsort(rows, -1).reshape(x.shape[:-1])
