"""The base class of linear operators."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Sequence
from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import Dimension, TensorShape, broadcast_shapes
from headrace._engine.core.specs import convert_variables_to_tensors
from headrace._engine.core.static import static_int, value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import joined
from headrace._engine.ops._matrices import adjoint as adjoint_of, product
from headrace._engine.ops._numeric import sizes_between
from headrace._engine.tracking.module import Module
from headrace.linalg._operators.specs import OperatorSpec

__all__ = ["LinearOperator"]


Hint = bool | None


def kept(value: Any, dtype: Any = None) -> Any:
    """A tensor, or the variable itself, so that an operator follows its changes."""
    return value if isinstance(value, tf.Variable) else convert_to_tensor(value, dtype_hint=dtype)


def settled(name: str, hint: Hint, fact: Hint) -> Hint:
    """A hint, which must not contradict what is known."""
    if None not in (hint, fact) and hint != fact:
        raise ValueError(f"`{name}` was given as {hint}, but it is {fact} for this operator.")
    return hint if fact is None else fact


def make_composite_tensor(cls: type, module_name: str = "") -> type:
    """Decorator for a subclass, which is a composite tensor already."""
    return cls


class LinearOperator(Module, CompositeTensor):
    """A batch of matrices that is known by what it does, and need not be stored.

    A subclass defines `_shape` and `_matmul`, and `_shape_tensor` if the shape may be unknown.
    The rest goes through the dense matrix unless the subclass knows a better way. The `is_`
    arguments are promises, which are not checked.
    """

    _overrides_tensor_operators = True
    __array_priority__ = 200
    _TF_MODULE_IGNORED_PROPERTIES = Module._TF_MODULE_IGNORED_PROPERTIES | {"_arguments"}
    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self)["_arguments"] = dict(list(bound.arguments.items())[1:])
        return self

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
        parameters: Any = None,
    ) -> None:
        name = name or type(self).__name__
        super().__init__(re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII))
        self._name, self._dtype = name, dtype and dtypes.as_dtype(dtype)
        self._graph_parents = tuple(graph_parents or ())
        self._is_self_adjoint, self._is_positive_definite = is_self_adjoint, is_positive_definite
        self._is_non_singular = settled(
            "is_non_singular", is_non_singular, is_positive_definite or None
        )
        self._is_square = settled(
            "is_square", is_square, self._is_non_singular or is_self_adjoint or None
        )
        if parameters is not None:
            vars(self)["_arguments"] = dict(parameters)

    dtype = property(lambda self: self._dtype)
    graph_parents = property(lambda self: list(self._graph_parents))
    parameters = property(lambda self: dict(self._arguments), doc="The constructor's arguments.")
    is_non_singular = property(lambda self: self._is_non_singular)
    is_self_adjoint = property(lambda self: self._is_self_adjoint)
    is_positive_definite = property(lambda self: self._is_positive_definite)
    shape = property(lambda self: self._shape())
    batch_shape = property(lambda self: self.shape[:-2])
    tensor_rank = property(lambda self: self.shape.rank)
    range_dimension = property(lambda self: Dimension(self.shape[-2]), doc="The number of rows.")
    domain_dimension = property(
        lambda self: Dimension(self.shape[-1]), doc="The number of columns."
    )
    H = property(lambda self: self.adjoint(), doc="The adjoint.")

    @property
    def _type_spec(self) -> OperatorSpec:
        return OperatorSpec.of(self)

    def _convert_variables_to_tensors(self) -> LinearOperator:
        spec = self._type_spec
        return spec._from_components(convert_variables_to_tensors(spec._to_components(self)))

    @property
    def is_square(self) -> Hint:
        """Whether the matrices are square, or None if that is not known."""
        rows, columns = self.range_dimension.value, self.domain_dimension.value
        return settled(
            "is_square", self._is_square, None if None in (rows, columns) else rows == columns
        )

    def _shape(self) -> TensorShape:
        raise NotImplementedError(f"{type(self).__name__} must define _shape.")

    def _shape_tensor(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _shape_tensor.")

    def _matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _matmul.")

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return self.matmul(x[..., None], adjoint)[..., 0]

    def _to_dense(self) -> Tensor:
        return self.matmul(tf.eye(self._size(-1), None, self.batch_shape_tensor(), self.dtype))

    def _solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return raw.MatrixSolve(
            *self._broadcast(self.to_dense(), adjoint_of(rhs) if adjoint_arg else rhs),
            adjoint=adjoint,
        )

    def _solvevec(self, rhs: Tensor, adjoint: bool = False) -> Tensor:
        return self.solve(rhs[..., None], adjoint)[..., 0]

    def _determinant(self) -> Tensor:
        return tf.linalg.det(self.to_dense())

    def _log_abs_determinant(self) -> Tensor:
        return tf.linalg.slogdet(self.to_dense())[1]

    def _diag_part(self) -> Tensor:
        return tf.linalg.diag_part(self.to_dense())

    def _trace(self) -> Tensor:
        return tf.reduce_sum(self.diag_part(), -1)

    def _eigvals(self) -> Tensor:
        return (tf.linalg.eigvalsh if self.is_self_adjoint else tf.linalg.eigvals)(self.to_dense())

    def _cond(self) -> Tensor:
        values = tf.linalg.svd(self.to_dense(), compute_uv=False)
        return values[..., 0] / values[..., -1]

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return self.to_dense() + x

    def _cholesky(self) -> LinearOperator:
        factor = tf.linalg.cholesky(self.to_dense())
        return tf.linalg.LinearOperatorLowerTriangular(factor, is_non_singular=True)

    def _size(self, axis: int) -> Any:
        """The rows (-2) or the columns (-1): an int if that is known, else a tensor."""
        size = self.shape[axis]
        return self.shape_tensor()[axis] if size is None else size

    @staticmethod
    def _broadcast(*matrices: Tensor) -> list[Any]:
        """The matrices with one batch shape."""
        batch = functools.reduce(raw.BroadcastArgs, [sizes_between(x, None, -2) for x in matrices])
        return [raw.BroadcastTo(x, joined(batch, sizes_between(x, -2, None))) for x in matrices]

    def _operand(self, x: Any, own_axis: int, axis: int) -> Tensor:
        x = convert_to_tensor(x, dtype_hint=self.dtype, name="x")
        if x.dtype is not self.dtype:
            raise TypeError(f"Expected an argument of dtype {self.dtype.name}, got {x.dtype.name}.")
        if not Dimension(self.shape[own_axis]).is_compatible_with(x.shape[axis]):
            raise ValueError(f"An operator of shape {self.shape} is not compatible with {x.shape}.")
        return x

    def _need_square(self, action: str) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"Only a square operator has {action}. Got {self.shape}.")

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        """The shape, as a tensor."""
        with op_scope(name, name):
            known = self.shape.is_fully_defined()
            return convert_to_tensor(self.shape) if known else self._shape_tensor()

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        """The batch shape, as a tensor."""
        with op_scope(name, name):
            return self.shape_tensor()[:-2]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        """The rank of the dense form, as a tensor."""
        with op_scope(name, name):
            return raw.Size(self.shape_tensor())

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        """The number of rows, as a tensor."""
        with op_scope(name, name):
            return convert_to_tensor(self._size(-2))

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        """The number of columns, as a tensor."""
        with op_scope(name, name):
            return convert_to_tensor(self._size(-1))

    def to_dense(self, name: str = "to_dense") -> Tensor:
        """The matrices."""
        with op_scope(name, name):
            return self._to_dense()

    def diag_part(self, name: str = "diag_part") -> Tensor:
        """The diagonal of each matrix."""
        with op_scope(name, name):
            return self._diag_part()

    def trace(self, name: str = "trace") -> Tensor:
        """The sum of each diagonal."""
        with op_scope(name, name):
            return self._trace()

    def determinant(self, name: str = "det") -> Tensor:
        """The determinant of each matrix."""
        self._need_square("a determinant")
        with op_scope(name, name):
            return self._determinant()

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        """The logarithm of the absolute value of each determinant."""
        self._need_square("a determinant")
        with op_scope(name, name):
            return self._log_abs_determinant()

    def eigvals(self, name: str = "eigvals") -> Tensor:
        """The eigenvalues of each matrix."""
        self._need_square("eigenvalues")
        with op_scope(name, name):
            return self._eigvals()

    def cond(self, name: str = "cond") -> Tensor:
        """The largest singular value of each matrix over its smallest."""
        with op_scope(name, name):
            return self._cond()

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        """The matrices plus `x`."""
        with op_scope(name, name):
            return self._add_to_tensor(convert_to_tensor(x, self.dtype))

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        """The product with matrices, or with another operator, which gives an operator."""
        if isinstance(x, LinearOperator):
            factors = [self.H if adjoint else self, x.H if adjoint_arg else x]
            return tf.linalg.LinearOperatorComposition(factors)
        with op_scope(name, name):
            x = self._operand(x, -2 if adjoint else -1, -1 if adjoint_arg else -2)
            return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return adjoint_of(self.matmul(other, adjoint=True, adjoint_arg=True))

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        """The product with vectors."""
        with op_scope(name, name):
            return self._matvec(self._operand(x, -2 if adjoint else -1, -1), adjoint=adjoint)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Any:
        """The `x` of `self @ x = rhs`."""
        self._need_square("exact solutions")
        if self.is_non_singular is False:
            raise NotImplementedError("A singular operator has no exact solutions.")
        if isinstance(rhs, LinearOperator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        with op_scope(name, name):
            rhs = self._operand(rhs, -1, -1 if adjoint_arg else -2)
            return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        """Like `solve`, for vectors."""
        with op_scope(name, name):
            return self._solvevec(self._operand(rhs, -1, -1), adjoint=adjoint)

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        """The operator of the conjugate transposes."""
        return self if self.is_self_adjoint else tf.linalg.LinearOperatorAdjoint(self)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        """The operator of the inverses."""
        if self.is_square is False or self.is_non_singular is False:
            raise ValueError("Only a square operator that is not singular has an inverse.")
        return tf.linalg.LinearOperatorInversion(self)

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        """The operator of the lower Cholesky factors."""
        if not (self.is_self_adjoint and self.is_positive_definite):
            raise ValueError("A Cholesky factor needs is_self_adjoint and is_positive_definite.")
        with op_scope(name, name):
            return self._cholesky()

    def _assert(self, holds: Tensor, quality: str, name: str) -> Any:
        return tf.debugging.Assert(
            tf.reduce_all(holds), [f"{self.name} is not {quality}."], name=name
        )

    def assert_non_singular(self, name: str = "assert_non_singular") -> Any:
        """An op that fails if a matrix is singular to within rounding."""
        dense = self.to_dense()
        values = tf.linalg.svd(dense, compute_uv=False)
        epsilon = tf.math.nextafter(tf.ones((), values.dtype), 2) - 1
        noise = values[..., 0] * epsilon * tf.cast(tf.maximum(self._size(-1), 100), values.dtype)
        return self._assert(values[..., -1] > noise, "invertible", name)

    def assert_positive_definite(self, name: str = "assert_positive_definite") -> Any:
        """An op that fails unless `adjoint(x) @ self @ x` has a positive real part for all `x`."""
        dense = self.to_dense()
        values = tf.math.real(tf.linalg.eigvalsh(dense + adjoint_of(dense)))
        return self._assert(values > 0, "positive definite", name)

    def assert_self_adjoint(self, name: str = "assert_self_adjoint") -> Any:
        """An op that fails unless each matrix equals its adjoint exactly."""
        dense = self.to_dense()
        return self._assert(tf.equal(dense, adjoint_of(dense)), "self-adjoint", name)


class Structured(LinearOperator):
    """An operator whose subclass gives its sizes, and applies itself to plain matrices."""

    def _layout(self) -> tuple[Sequence[Any], Any, Any]:
        """Batch shapes that broadcast, as tensors, then the rows and the columns."""
        raise NotImplementedError

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return product(self.to_dense(), x, adjoint)

    def _divide(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return LinearOperator._solve(self, rhs, adjoint)

    def _matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._times(adjoint_of(x) if adjoint_arg else x, adjoint)

    def _solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._divide(adjoint_of(rhs) if adjoint_arg else rhs, adjoint)

    def _shape(self) -> TensorShape:
        batches, *sizes = self._layout()
        batch = functools.reduce(broadcast_shapes, map(value_as_shape, batches))
        return batch + TensorShape([static_int(convert_to_tensor(size)) for size in sizes])

    def _shape_tensor(self) -> Tensor:
        batches, *sizes = self._layout()
        return joined(functools.reduce(raw.BroadcastArgs, batches), sizes)
