"""Iterative solvers."""

from __future__ import annotations

from typing import Any, NamedTuple

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import conjugate, shape_of

__all__ = ["conjugate_gradient"]


class CGState(NamedTuple):
    """Where the conjugate gradient method stands."""

    i: Any  # The number of steps taken.
    x: Any  # The solution.
    r: Any  # The residual.
    p: Any  # The direction of the next step.
    gamma: Any  # The squared length of the residual, as the preconditioner measures it.


def conjugate_gradient(
    operator: Any,
    rhs: Any,
    preconditioner: Any = None,
    x: Any = None,
    tol: Any = 1e-5,
    max_iter: Any = 20,
    name: str = "conjugate_gradient",
) -> CGState:
    """Solve a self-adjoint, positive definite system, until residuals shrink by `tol`."""
    if not (operator.is_self_adjoint and operator.is_positive_definite):
        raise ValueError("Expected a self-adjoint, positive definite operator.")

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return tf.reduce_sum(conjugate(a) * b, -1)

    def conditioned(r: Tensor) -> Tensor:
        return r if preconditioner is None else preconditioner.matvec(r)

    def goes_on(state: CGState) -> Tensor:
        return (state.i < max_iter) & tf.reduce_any(tf.abs(dot(state.r, state.r)) > limit)

    def step(state: CGState) -> list[CGState]:
        moved = operator.matvec(state.p)
        length = tf.math.divide_no_nan(state.gamma, dot(state.p, moved))[..., None]
        r = state.r - length * moved
        gamma = dot(r, z := conditioned(r))
        p = z + tf.math.divide_no_nan(gamma, state.gamma)[..., None] * state.p
        return [CGState(state.i + 1, state.x + length * state.p, r, p, gamma)]

    with op_scope(name, "conjugate_gradient"):
        rhs = convert_to_tensor(rhs, operator.dtype)
        x = tf.zeros_like(rhs) if x is None else convert_to_tensor(x, operator.dtype)
        p = conditioned(r := rhs - operator.matvec(x))
        x, r = (tf.broadcast_to(each, shape_of(p)) for each in (x, r))
        limit = tf.abs(dot(r, r)) * tol * tol
        return tf.while_loop(goes_on, step, [CGState(tf.constant(0), x, r, p, dot(r, p))])[0]
