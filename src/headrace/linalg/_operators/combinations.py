"""Operators that are made from other operators."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined
from headrace._engine.ops._matrices import adjoint as adjoint_of, product
from headrace._engine.ops._numeric import size_along, sizes_between, transposed
from headrace._engine.ops._rules import conjugate
from headrace.linalg._operators.base import Hint, LinearOperator, Structured, kept, settled

__all__ = [
    "LinearOperatorAdjoint", "LinearOperatorBlockDiag", "LinearOperatorBlockLowerTriangular",
    "LinearOperatorComposition", "LinearOperatorInversion", "LinearOperatorKronecker",
    "LinearOperatorLowRankUpdate",
]  # fmt: skip


_QUALITIES = "is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square"


def _inherited(parts: Sequence[LinearOperator], hints: Sequence[Hint], passed: Any) -> list[Any]:
    """The hints, with those that follow because all parts have that quality."""
    if not parts:
        raise ValueError("Expected at least one operator.")
    if len({part.dtype for part in parts}) > 1:
        raise TypeError(f"The operators must have one dtype, got {[p.dtype.name for p in parts]}.")
    return [
        settled(name, hint, (name in passed and all(getattr(part, name) for part in parts)) or None)
        for name, hint in zip(_QUALITIES, hints, strict=True)
    ]


def _batches(parts: Iterable[LinearOperator]) -> list[Tensor]:
    return [part.batch_shape_tensor() for part in parts]


class _Derived(Structured):
    _suffix: str

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self._operator = operator
        given = zip(
            _QUALITIES,
            (is_non_singular, is_self_adjoint, is_positive_definite, is_square),
            strict=True,
        )
        hints: Any = [settled(quality, hint, getattr(operator, quality)) for quality, hint in given]
        super().__init__(operator.dtype, None, *hints, name=name or operator.name + self._suffix)  # type: ignore[misc]

    operator = property(lambda self: self._operator)

    def _layout(self) -> Any:
        return _batches([self._operator]), self._operator._size(-1), self._operator._size(-2)


class LinearOperatorAdjoint(_Derived):
    """The conjugate transpose of an operator."""

    _suffix = "_adjoint"

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._operator.matmul(x, not adjoint)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self._operator.solve(rhs, not adjoint)

    def _determinant(self) -> Tensor:
        return conjugate(self._operator.determinant())

    def _log_abs_determinant(self) -> Tensor:
        return self._operator.log_abs_determinant()


class LinearOperatorInversion(_Derived):
    """The inverse of an operator."""

    _suffix = "_inv"

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._operator.solve(x, adjoint)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self._operator.matmul(rhs, adjoint)

    def _determinant(self) -> Tensor:
        return 1 / self._operator.determinant()

    def _log_abs_determinant(self) -> Tensor:
        return -self._operator.log_abs_determinant()


class _Combination(Structured):
    """An operator that is solved part by part, if its parts are square."""

    _joiner: str
    _passed: tuple[str, ...] = _QUALITIES

    def __init__(
        self,
        operators: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self._operators = parts = list(operators)
        hints = _inherited(
            parts, (is_non_singular, is_self_adjoint, is_positive_definite, is_square), self._passed
        )
        name = name or self._joiner.join(part.name for part in parts)
        super().__init__(parts[0].dtype, None, *hints, name=name)  # type: ignore[misc]
        self._shape()  # Raises if the parts do not fit.

    operators = property(lambda self: self._operators)

    def _has_square_parts(self) -> bool:
        return all(part.is_square for part in self._operators)

    def _through_parts(self, x: Tensor, adjoint: bool, inverse: bool) -> Tensor:
        raise NotImplementedError

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._through_parts(x, adjoint, inverse=False)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        if self._has_square_parts():
            return self._through_parts(rhs, adjoint, inverse=True)
        return super()._divide(rhs, adjoint)

    def _repeats(self, part: LinearOperator) -> Any:
        """The power to which a part's determinant enters the whole."""
        return 1

    def _determinant(self) -> Any:
        if not self._has_square_parts():
            return super()._determinant()
        return math.prod(part.determinant() ** self._repeats(part) for part in self._operators)

    def _log_abs_determinant(self) -> Any:
        if not self._has_square_parts():
            return super()._log_abs_determinant()
        return sum(part.log_abs_determinant() * self._repeats(part) for part in self._operators)


def _apply(part: LinearOperator, x: Tensor, adjoint: bool, inverse: bool) -> Tensor:
    return (part.solve if inverse else part.matmul)(x, adjoint)


class LinearOperatorComposition(_Combination):
    """The product of operators. The last one is applied first."""

    _joiner, _passed = "_o_", ("is_non_singular", "is_square")

    def _layout(self) -> Any:
        parts = self._operators
        for left, right in itertools.pairwise(parts):
            if not left.domain_dimension.is_compatible_with(right.range_dimension):
                raise ValueError(
                    f"Cannot compose operators of shapes {left.shape} and {right.shape}."
                )
        return _batches(parts), parts[0]._size(-2), parts[-1]._size(-1)

    def _through_parts(self, x: Tensor, adjoint: bool, inverse: bool) -> Tensor:
        for part in self._operators[:: -1 if adjoint == inverse else 1]:
            x = _apply(part, x, adjoint, inverse)
        return x


class LinearOperatorKronecker(_Combination):
    """The Kronecker product of operators."""

    _joiner, _passed = "_x_", ("is_non_singular", "is_self_adjoint", "is_square")

    def __init__(
        self,
        operators: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        parts = list(operators)
        if all(part.is_self_adjoint and part.is_positive_definite for part in parts):
            is_positive_definite = settled("is_positive_definite", is_positive_definite, True)
        super().__init__(
            parts, is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    def _layout(self) -> Any:
        parts = self._operators
        return _batches(parts), *[math.prod(part._size(i) for part in parts) for i in (-2, -1)]

    def _repeats(self, part: LinearOperator) -> Any:
        return tf.cast(self._size(-1) // part._size(-1), self.dtype)

    def _through_parts(self, x: Tensor, adjoint: bool, inverse: bool) -> Tensor:
        columns = size_along(x, -1)
        for part in self._operators:  # Each takes the leading axis, and leaves its result last.
            leading = [part._size(-2 if adjoint else -1), -1]
            x = tf.reshape(x, joined(sizes_between(x, None, -2), leading))
            x = transposed(_apply(part, x, adjoint, inverse))
        return transposed(tf.reshape(x, joined(sizes_between(x, None, -2), [columns, -1])))


class _Blocks(_Combination):
    """An operator with its parts along the diagonal. It also takes one operand per block."""

    def _layout(self) -> Any:
        parts = self._operators
        return _batches(parts), *[sum(part._size(i) for part in parts) for i in (-2, -1)]

    def _split(self, x: Tensor, adjoint: bool) -> list[Tensor]:
        return tf.split(x, [part._size(-2 if adjoint else -1) for part in self._operators], -2)

    def _joined(self, blocks: Sequence[Tensor]) -> Tensor:
        return tf.concat(self._broadcast(*blocks), -2)

    def _diag_part(self) -> Tensor:
        if not self._has_square_parts():
            return super()._diag_part()
        return self._joined([part.diag_part()[..., None] for part in self._operators])[..., 0]

    def _is_blockwise(self, x: Any) -> bool:
        is_list = isinstance(x, (list, tuple)) and len(x) == len(self._operators)
        return is_list and all(
            np.ndim(each)
            if isinstance(each, np.ndarray)
            else tf.is_tensor(each) and each.shape.rank != 0
            for each in x
        )

    def _blockwise(self, method: Any, x: Any, adjoint: bool, adjoint_arg: bool) -> list[Tensor]:
        blocks = [convert_to_tensor(each, self.dtype) for each in x]
        whole = self._joined([adjoint_of(each) if adjoint_arg else each for each in blocks])
        return self._split(method(whole, adjoint), not adjoint)

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        """As for any operator. A list with a tensor per block gives such a list."""
        if self._is_blockwise(x):
            return self._blockwise(super().matmul, x, adjoint, adjoint_arg)
        return super().matmul(x, adjoint, adjoint_arg, name)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Any:
        """Like `matmul`, for vectors."""
        if self._is_blockwise(x):
            return [y[..., 0] for y in self.matmul([each[..., None] for each in x], adjoint)]
        return super().matvec(x, adjoint, name)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Any:
        """As for any operator. A list with a tensor per block gives such a list."""
        if self._is_blockwise(rhs):
            return self._blockwise(super().solve, rhs, adjoint, adjoint_arg)
        return super().solve(rhs, adjoint, adjoint_arg, name)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Any:
        """Like `solve`, for vectors."""
        if self._is_blockwise(rhs):
            return [y[..., 0] for y in self.solve([each[..., None] for each in rhs], adjoint)]
        return super().solvevec(rhs, adjoint, name)


class LinearOperatorBlockDiag(_Blocks):
    """Operators along the diagonal, with zeros elsewhere."""

    _joiner = "_ds_"

    def _through_parts(self, x: Tensor, adjoint: bool, inverse: bool) -> Tensor:
        pairs = zip(self._operators, self._split(x, adjoint), strict=True)
        return self._joined([_apply(part, block, adjoint, inverse) for part, block in pairs])


class LinearOperatorBlockLowerTriangular(_Blocks):
    """Rows of operators, of which row `i` has `i + 1`. Those on the diagonal are square."""

    _passed = ("is_non_singular", "is_square")

    def __init__(
        self,
        operators: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorBlockLowerTriangular",
    ) -> None:
        self._rows = rows = [list(row) for row in operators]
        if [len(row) for row in rows] != list(range(1, len(rows) + 1)):
            raise ValueError(f"Row i must have i + 1 operators, got {[len(row) for row in rows]}.")
        for row in rows:
            for part, above in zip(row, rows, strict=False):
                part.shape[-2:].assert_is_compatible_with([row[-1].shape[-1], above[-1].shape[-2]])
        super().__init__(
            [row[-1] for row in rows],
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    operators = property(lambda self: self._rows)

    def _layout(self) -> Any:
        return _batches(itertools.chain(*self._rows)), *super()._layout()[1:]

    def _has_square_parts(self) -> bool:
        return True

    def _through_parts(self, x: Tensor, adjoint: bool, inverse: bool) -> Tensor:
        blocks, rows = self._split(x, adjoint), self._rows
        results: dict[int, Tensor] = {}
        known: Any = results if inverse else blocks
        for i in range(len(rows))[:: -1 if adjoint else 1]:
            others = sum(
                (rows[j][i] if adjoint else rows[i][j]).matmul(known[j], adjoint) for j in results
            )
            own = _apply(rows[i][i], blocks[i] - others if inverse else blocks[i], adjoint, inverse)
            results[i] = own if inverse else own + others
        return self._joined([results[i] for i in range(len(rows))])


class LinearOperatorLowRankUpdate(Structured):
    """An operator plus `u @ diag(diag_update) @ adjoint(v)`. `v` is `u` by default."""

    def __init__(
        self,
        base_operator: LinearOperator,
        u: Any,
        diag_update: Any = None,
        v: Any = None,
        is_diag_update_positive: Hint = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowRankUpdate",
    ) -> None:
        base, dtype = base_operator, base_operator.dtype
        self._base, self._u = base, kept(u, dtype)
        self._v = self._u if v is None else kept(v, dtype)
        self._update = None if diag_update is None else kept(diag_update, dtype)
        self._is_positive = settled(
            "is_diag_update_positive", is_diag_update_positive, diag_update is None or None
        )
        base.shape[-2:].assert_is_compatible_with([self._u.shape[-2], self._v.shape[-2]])
        if v is None and base.is_self_adjoint and not dtype.is_complex:
            is_self_adjoint = settled("is_self_adjoint", is_self_adjoint, True)
        if v is None and base.is_self_adjoint and base.is_positive_definite and self._is_positive:
            is_positive_definite = settled("is_positive_definite", is_positive_definite, True)
        super().__init__(
            dtype, None, is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    base_operator = property(lambda self: self._base)
    u = property(lambda self: self._u)
    v = property(lambda self: self._v)
    diag_update = property(lambda self: self._update)
    is_diag_update_positive = property(lambda self: self._is_positive)

    @property
    def diag_operator(self) -> LinearOperator:
        """The operator between `u` and `v`."""
        if self._update is None:
            return tf.linalg.LinearOperatorIdentity(size_along(self._u, -1), dtype=self.dtype)
        return tf.linalg.LinearOperatorDiag(self._update, is_positive_definite=self._is_positive)

    def _factors(self, adjoint: bool = False) -> tuple[Tensor, Tensor]:
        """Two matrices, of which the first times the adjoint of the second is the update."""
        u, v = convert_to_tensor(self._u), convert_to_tensor(self._v)
        u = u if self._update is None else u * self._update[..., None, :]
        return (v, u) if adjoint else (u, v)

    def _layout(self) -> Any:
        batches = [
            self._base.batch_shape_tensor(),
            *[sizes_between(x, None, -2) for x in self._factors()],
        ]
        return batches, self._base._size(-2), self._base._size(-1)

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        left, right = self._factors(adjoint)
        return self._base.matmul(x, adjoint) + product(left, product(right, x, adj_x=True))

    def _capacitance(self, adjoint: bool = False) -> tuple[Tensor, Tensor]:
        """The small matrix of the Woodbury identity, and the base's solution for `u`."""
        left, right = self._factors(adjoint)
        solved = self._base.solve(left, adjoint)
        return tf.eye(size_along(left, -1), dtype=self.dtype) + product(right, solved, True), solved

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        if self._base.is_non_singular is False:
            return super()._divide(rhs, adjoint)
        (small, solved), plain = self._capacitance(adjoint), self._base.solve(rhs, adjoint)
        reduced = product(self._factors(adjoint)[1], plain, adj_x=True)
        return plain - product(solved, raw.MatrixSolve(*self._broadcast(small, reduced)))

    def _determinant(self) -> Tensor:
        if self._base.is_non_singular is False:
            return super()._determinant()
        return self._base.determinant() * tf.linalg.det(self._capacitance()[0])

    def _log_abs_determinant(self) -> Tensor:
        if self._base.is_non_singular is False:
            return super()._log_abs_determinant()
        return self._base.log_abs_determinant() + tf.linalg.slogdet(self._capacitance()[0])[1]
