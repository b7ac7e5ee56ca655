"""Operators that are made from tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined
from headrace._engine.ops._matrices import product, triangle
from headrace._engine.ops._numeric import cast, size_along, sizes_between
from headrace._engine.ops._rules import conjugate, shape_of
from headrace.linalg._operators.base import Hint, LinearOperator, Structured, kept, settled
from headrace.linalg._solvers import compact_diagonals

__all__ = [
    "LinearOperatorDiag", "LinearOperatorFullMatrix", "LinearOperatorHouseholder",
    "LinearOperatorIdentity", "LinearOperatorLowerTriangular", "LinearOperatorPermutation",
    "LinearOperatorScaledIdentity", "LinearOperatorTridiag", "LinearOperatorZeros",
]  # fmt: skip


def _at_least(value: Any, rank: int, name: str, dtype: Any = None) -> Any:
    value = kept(value, dtype)
    if value.shape.rank is not None and value.shape.rank < rank:
        raise ValueError(f"`{name}` must have at least {rank} dimensions, got shape {value.shape}.")
    return value


def _square_layout(vectors: Any) -> Any:
    size = size_along(vectors, -1)
    return [sizes_between(vectors, None, -1)], size, size


class LinearOperatorFullMatrix(Structured):
    """A batch of dense matrices."""

    def __init__(
        self,
        matrix: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self._matrix = _at_least(matrix, 2, "matrix")
        if self._matrix.dtype not in dtypes.INEXACT:
            raise TypeError(f"The matrix must be float or complex, got {self._matrix.dtype.name}.")
        super().__init__(
            self._matrix.dtype,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    matrix = property(lambda self: self._matrix)

    def _layout(self) -> Any:
        x = self._matrix
        return [sizes_between(x, None, -2)], size_along(x, -2), size_along(x, -1)

    def _to_dense(self) -> Tensor:
        return convert_to_tensor(self._matrix)


class _Triangular(Structured):
    """An operator whose diagonal gives its determinant and its eigenvalues."""

    def _determinant(self) -> Tensor:
        return tf.reduce_prod(self.diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return cast(tf.reduce_sum(tf.math.log(tf.abs(self.diag_part())), -1), self.dtype)

    def _eigvals(self) -> Tensor:
        return self.diag_part()


class LinearOperatorLowerTriangular(_Triangular, LinearOperatorFullMatrix):
    """The lower triangles of a batch of square matrices."""

    def __init__(
        self,
        tril: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        is_square = settled("is_square", is_square, True)
        super().__init__(
            tril, is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    tril = property(lambda self: self._matrix)

    def _get_diag(self) -> Tensor:
        return tf.linalg.diag_part(self._matrix)

    def _to_dense(self) -> Tensor:
        return triangle(self._matrix, lower=True)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return tf.linalg.triangular_solve(self._matrix, rhs, adjoint=adjoint)


class _Diagonal(_Triangular):
    """An operator that its `_diag_part` defines."""

    def _scales(self, adjoint: bool) -> Tensor:
        return (conjugate(self.diag_part()) if adjoint else self.diag_part())[..., None]

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._scales(adjoint) * x

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return rhs / self._scales(adjoint)

    def _to_dense(self) -> Tensor:
        return tf.linalg.diag(self.diag_part())

    def _cholesky(self) -> LinearOperator:
        return LinearOperatorDiag(tf.sqrt(self.diag_part()), True, True, True)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        """The operator of the inverses, which is diagonal too."""
        if self.is_non_singular is False:
            return super().inverse(name)
        hints = self.is_non_singular, self.is_self_adjoint, self.is_positive_definite
        return LinearOperatorDiag(1 / self.diag_part(), *hints)


class LinearOperatorDiag(_Diagonal):
    """A batch of diagonal matrices."""

    def __init__(
        self,
        diag: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        self._diag = _at_least(diag, 1, "diag")
        is_self_adjoint = settled(
            "is_self_adjoint", is_self_adjoint, not self._diag.dtype.is_complex or None
        )
        is_square = settled("is_square", is_square, True)
        super().__init__(
            self._diag.dtype,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    diag = property(lambda self: self._diag)

    def _layout(self) -> Any:
        return _square_layout(self._diag)

    def _diag_part(self) -> Tensor:
        return convert_to_tensor(self._diag)


def _size(value: Any, name: str) -> Tensor:
    size = convert_to_tensor(value, dtype_hint=dtypes.int32, name=name)
    if not size.dtype.is_integer:
        raise TypeError(f"`{name}` must be an integer, got {size.dtype.name}.")
    if (known := static_value(size)) is not None and (known < 0).any():
        raise ValueError(f"`{name}` must be non-negative, got {known}.")
    return cast(size, dtypes.int32)


class LinearOperatorScaledIdentity(_Diagonal):
    """The identity times a batch of scalars. A bad size fails with or without the assertion."""

    def __init__(
        self,
        num_rows: Any,
        multiplier: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        self._rows, self._multiplier = _size(num_rows, "num_rows"), kept(multiplier)
        dtype = self._multiplier.dtype
        is_self_adjoint = settled("is_self_adjoint", is_self_adjoint, not dtype.is_complex or None)
        is_square = settled("is_square", is_square, True)
        super().__init__(
            dtype, None, is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    multiplier = property(lambda self: self._multiplier)

    def _layout(self) -> Any:
        return [shape_of(self._multiplier)], self._rows, self._rows

    def _diag_part(self) -> Tensor:
        return self._multiplier[..., None] * tf.ones([self._rows], self.dtype)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    """A batch of identity matrices."""

    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        if not all(hints):
            raise ValueError("An identity is always square, self-adjoint and positive definite.")
        ones = tf.ones(
            _size([] if batch_shape is None else batch_shape, "batch_shape"),
            dtype or dtypes.float32,
        )
        super().__init__(num_rows, ones, *hints, assert_proper_shapes, name)


class LinearOperatorZeros(_Triangular):
    """A batch of matrices of zeros."""

    def __init__(
        self,
        num_rows: Any,
        num_columns: Any = None,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = False,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = False,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorZeros",
    ) -> None:
        if is_non_singular or is_positive_definite:
            raise ValueError("A zero operator is always singular, and never positive definite.")
        self._rows = _size(num_rows, "num_rows")
        self._columns = self._rows if num_columns is None else _size(num_columns, "num_columns")
        self._batch = _size([] if batch_shape is None else batch_shape, "batch_shape")
        super().__init__(
            dtype or dtypes.float32,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    def _layout(self) -> Any:
        return [self._batch], self._rows, self._columns

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        batch = raw.BroadcastArgs(self._batch, sizes_between(x, None, -2))
        return tf.zeros(
            joined(batch, [self._size(-1 if adjoint else -2), size_along(x, -1)]), x.dtype
        )


class LinearOperatorPermutation(Structured):
    """Matrices that reorder rows: row `i` of a product is row `perm[i]` of its operand."""

    def __init__(
        self,
        perm: Any,
        dtype: Any = dtypes.float32,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorPermutation",
    ) -> None:
        self._perm = _at_least(perm, 1, "perm")
        if not self._perm.dtype.is_integer:
            raise TypeError(f"`perm` must hold integers, got {self._perm.dtype.name}.")
        known = static_value(self._perm)
        if known is not None and (np.sort(known) != np.arange(known.shape[-1])).any():
            raise ValueError(f"`perm` must hold each number from 0 once, got {known}.")
        settled("is_non_singular", is_non_singular, True)
        is_square = settled("is_square", is_square, True)
        super().__init__(
            dtype, None, is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    perm = property(lambda self: self._perm)

    def _layout(self) -> Any:
        return _square_layout(self._perm)

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        order, x = self._broadcast(
            (tf.argsort(self._perm) if adjoint else self._perm)[..., None], x
        )
        return tf.gather(x, order[..., 0], batch_dims=len(x.shape) - 2)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self._times(rhs, not adjoint)


class LinearOperatorHouseholder(Structured):
    """Reflections in the planes to which these vectors are normal."""

    def __init__(
        self,
        reflection_axis: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorHouseholder",
    ) -> None:
        self._axis = _at_least(reflection_axis, 1, "reflection_axis")
        is_self_adjoint = settled("is_self_adjoint", is_self_adjoint, True)
        is_positive_definite = settled("is_positive_definite", is_positive_definite, False)
        super().__init__(
            self._axis.dtype,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    reflection_axis = property(lambda self: self._axis)

    def _layout(self) -> Any:
        return _square_layout(self._axis)

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        normal = tf.linalg.normalize(self._axis, axis=-1)[0][..., None]
        return x - 2 * normal * product(normal, x, adj_x=True)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self._times(rhs, adjoint)

    def _determinant(self) -> Tensor:
        return -tf.ones(self.batch_shape_tensor(), self.dtype)

    def _log_abs_determinant(self) -> Tensor:
        return tf.zeros(self.batch_shape_tensor(), self.dtype)


class LinearOperatorTridiag(Structured):
    """Tridiagonal matrices, in a format of `tridiagonal_solve`."""

    def __init__(
        self,
        diagonals: Any,
        diagonals_format: str = "compact",
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorTridiag",
    ) -> None:
        self._format = diagonals_format
        is_list = diagonals_format == "sequence"
        self._diagonals = [kept(each) for each in diagonals] if is_list else kept(diagonals)
        super().__init__(
            self._rows().dtype,
            None,
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    diagonals = property(lambda self: self._diagonals)
    diagonals_format = property(lambda self: self._format)

    def _rows(self, adjoint: bool = False) -> Tensor:
        rows = compact_diagonals(self._diagonals, self._format)
        if not adjoint:
            return rows
        above, main, below = tf.unstack(conjugate(rows), 3, -2)
        return tf.stack([tf.roll(below, -1, -1), main, tf.roll(above, 1, -1)], -2)

    def _layout(self) -> Any:
        return _square_layout(self._diag_part())

    def _diag_part(self) -> Tensor:
        return self._rows()[..., 1, :]

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return tf.linalg.tridiagonal_matmul(*self._broadcast(self._rows(adjoint), x))

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return tf.linalg.tridiagonal_solve(*self._broadcast(self._rows(adjoint), rhs))
