"""Products and solutions with tridiagonal matrices.

Element `i` of each diagonal lies in row `i`, so the last one above and the first below are unused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core.dtypes import INEXACT
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._matrices import (
    batch_leading,
    check_matrices,
    each_matrix,
)
from headrace._engine.ops._numeric import (
    scipy_module,
    widened,
)
from headrace._engine.ops._rules import (
    Gradients,
    conjugate,
)


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The next and the previous element along one of the last two axes, or zero past the end."""

    def part(span: slice) -> Tensor:
        return x[..., span] if axis == -1 else x[..., span, :]

    zero = raw.ZerosLike(part(slice(1)))
    return raw.ConcatV2([part(slice(1, None)), zero], axis), raw.ConcatV2(
        [zero, part(slice(-1))], axis
    )


def _adjoint(above: Tensor, main: Tensor, below: Tensor) -> list[Tensor]:
    return [conjugate(x) for x in (_neighbours(below, -1)[0], main, _neighbours(above, -1)[1])]


def _outer_diagonals(left: Tensor, right: Tensor) -> list[Tensor]:
    """The three diagonals of `left` times the adjoint of `right`."""
    following, previous = _neighbours(right, -2)
    return [raw.Sum(left * conjugate(x), -1)[..., None, :] for x in (following, right, previous)]


multiply = define_op(
    "TridiagonalMatMul", "superdiag: T, maindiag: T, subdiag: T, rhs: T -> output: T", T=INEXACT
)
multiply.shape(lambda above, main, below, rhs: rhs.shape)
batch_leading(multiply, 4)


def _check_diagonals(diagonals: np.ndarray, count: int, rhs: np.ndarray) -> None:
    check_matrices(rhs)
    if diagonals.shape != (wanted := (*rhs.shape[:-2], count, rhs.shape[-2])):
        raise ValueError(f"for rhs {rhs.shape}, diagonals must be {wanted}, not {diagonals.shape}.")


@multiply.kernel
def _multiply_kernel(*inputs: np.ndarray) -> np.ndarray:
    *diagonals, rhs = inputs
    for diagonal in diagonals:
        _check_diagonals(diagonal, 1, rhs)
    above, main, below = (diagonal.swapaxes(-1, -2) for diagonal in diagonals)
    result = main * rhs
    result[..., :-1, :] += above[..., :-1, :] * rhs[..., 1:, :]
    result[..., 1:, :] += below[..., 1:, :] * rhs[..., :-1, :]
    return result


@multiply.gradient
def _multiply_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    *diagonals, rhs = call.inputs
    return *_outer_diagonals(upstream, rhs), multiply(*_adjoint(*diagonals), upstream)


solve = define_op(
    "TridiagonalSolve",
    "diagonals: T, rhs: T -> output: T",
    partial_pivoting=True,
    perturb_singular=False,
    T=INEXACT,
)
solve.shape(lambda diagonals, rhs: rhs.shape)
batch_leading(solve, 2)


@solve.kernel
def _solve_kernel(diagonals: np.ndarray, rhs: np.ndarray, *, perturb_singular: bool) -> np.ndarray:
    _check_diagonals(diagonals, 3, rhs)
    solve_banded = scipy_module("linalg").solve_banded

    def of_one(rows: np.ndarray, right: np.ndarray, nudge: Any = 0) -> Any:
        by_column = np.stack([np.roll(rows[0], 1), rows[1] + nudge, np.roll(rows[2], -1)])
        try:
            return solve_banded((1, 1), by_column, right, check_finite=False)
        except np.linalg.LinAlgError:
            if nudge or not perturb_singular:
                return np.nan
            return of_one(rows, right, np.finfo(rows.dtype).eps * (np.abs(rows).max() or 1))

    return each_matrix(of_one, rhs, widened(diagonals), widened(rhs))


@solve.gradient
def _solve_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    flipped = raw.ConcatV2(_adjoint(*raw.Split(-2, call.inputs[0], num_split=3)), -2)
    of_rhs = solve(flipped, upstream, **call.attrs)
    return -raw.ConcatV2(_outer_diagonals(of_rhs, call.outputs[0]), -2), of_rhs
