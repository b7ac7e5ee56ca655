"""Python's operators, shared by tensors and variables. They find their ops by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._engine.core import dtypes, hooks
from headrace._engine.core.indexing import index_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import executing_eagerly_outside_functions, settings

if TYPE_CHECKING:
    from headrace._engine.core.dtypes import DType
    from headrace._engine.core.shape import TensorShape
    from headrace._engine.core.tensor import Tensor


_ARITHMETIC = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor",
)  # fmt: skip


class Reference:
    """A hashable stand-in for a tensor or variable, equal only to one for the same object."""

    __slots__ = ("_wrapped",)

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        """The tensor or variable."""
        return self._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._wrapped is self._wrapped

    def __lt__(self, other: Reference) -> bool:  # `nest` sorts the keys of dicts.
        if not isinstance(other, Reference):
            return NotImplemented
        return id(self._wrapped) < id(other._wrapped)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"


def add(x: Any, y: Any, dtype: DType, name: str | None) -> Tensor:
    """`x + y`, which joins strings."""
    return (raw.Add if dtype is dtypes.string else raw.AddV2)(x, y, name=name)


def true_divide(x: Any, y: Any, dtype: DType, name: str | None) -> Tensor:
    """`x / y`, which gives floats for integers."""
    if dtype.is_integer:
        x, y = raw.Mul.convert_inputs((x, y), {})
        wide = dtypes.float32 if dtype.size <= 2 else dtypes.float64
        x, y = raw.Cast(x, DstT=wide), raw.Cast(y, DstT=wide)
    return raw.RealDiv(x, y, name=name)


def _matmul(x: Any, y: Any, dtype: DType, name: str | None) -> Tensor:
    if not (isinstance(x, Operators) and isinstance(y, Operators)):
        x, y = raw.MatMul.convert_inputs((x, y), {})
    ranks = x.shape.rank, y.shape.rank
    batched = None in ranks or max(ranks) > 2
    return (raw.BatchMatMulV2 if batched else raw.MatMul)(x, y, name=name)


def _op(numeric: str, logical: str | None = None) -> Any:
    def function(x: Any, y: Any, dtype: DType, name: str | None) -> Tensor:
        return getattr(raw, logical if logical and dtype is dtypes.bool else numeric)(
            x, y, name=name
        )

    return function


def _rescued(error: Exception, operator: str, *operands: Any) -> Any:
    """The result of a library's handler, if the failed operator had an operand of its own."""
    result = hooks.operator_failed(operator, *operands) if hooks.operator_failed else NotImplemented
    if result is NotImplemented:
        raise error
    return result


def _unary(function: Any, operator: str) -> Any:
    def method(self: Operators) -> Any:
        try:
            return function(self)
        except (TypeError, ValueError) as error:
            return _rescued(error, operator, self)

    return method


def _absolute(x: Any) -> Tensor:
    if x.dtype.is_complex:
        return raw.ComplexAbs(x, Tout=x.dtype.real_dtype, name="Abs")
    return raw.Abs(x)


def _binary(function: Any, operator: str) -> tuple[Any, Any]:
    """An operator and its reflection."""
    name = operator if operator in _ARITHMETIC else None

    def forward(self: Operators, other: Any) -> Any:
        if getattr(other, "_overrides_tensor_operators", False):
            return NotImplemented
        try:
            return function(self, other, self.dtype, name)
        except (TypeError, ValueError) as error:
            return _rescued(error, operator, self, other)

    def reflected(self: Operators, other: Any) -> Any:
        try:
            return function(other, self, self.dtype, name)
        except (TypeError, ValueError) as error:
            return _rescued(error, operator, other, self)

    return forward, reflected


class TensorValued:
    """Marks what acts as a dense tensor. Keras's variables derive from it too."""

    __slots__ = ()


class Operators(TensorValued):
    """Arithmetic, comparison and indexing for anything that converts to a tensor.

    Another class, such as a ragged tensor, gets its reflected operators called by
    setting `_overrides_tensor_operators`.
    """

    __slots__ = ()
    __array_priority__ = 100  # So that `array + tensor` gives a tensor.
    _overrides_tensor_operators = False
    dtype: DType
    shape: TensorShape

    __add__, __radd__ = _binary(add, "add")
    __sub__, __rsub__ = _binary(_op("Sub"), "sub")
    __mul__, __rmul__ = _binary(_op("Mul", "LogicalAnd"), "mul")
    __truediv__, __rtruediv__ = _binary(true_divide, "truediv")
    __floordiv__, __rfloordiv__ = _binary(_op("FloorDiv"), "floordiv")
    __mod__, __rmod__ = _binary(_op("FloorMod"), "mod")
    __pow__, __rpow__ = _binary(_op("Pow"), "pow")
    __matmul__, __rmatmul__ = _binary(_matmul, "matmul")
    __and__, __rand__ = _binary(_op("BitwiseAnd", "LogicalAnd"), "and")
    __or__, __ror__ = _binary(_op("BitwiseOr", "LogicalOr"), "or")
    __xor__, __rxor__ = _binary(_op("BitwiseXor", "NotEqual"), "xor")
    __lt__ = _binary(_op("Less"), "lt")[0]
    __le__ = _binary(_op("LessEqual"), "le")[0]
    __gt__ = _binary(_op("Greater"), "gt")[0]
    __ge__ = _binary(_op("GreaterEqual"), "ge")[0]

    OVERLOADABLE_OPERATORS = frozenset(
        f"__{name}__"
        for names in (
            _ARITHMETIC,
            [f"r{name}" for name in _ARITHMETIC],
            ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "getitem"],
        )
        for name in names
    )

    __neg__ = _unary(lambda x: raw.Neg(x), "neg")
    __abs__ = _unary(_absolute, "abs")
    __invert__ = _unary(
        lambda x: (raw.LogicalNot if x.dtype is dtypes.bool else raw.Invert)(x), "invert"
    )

    def __getitem__(self, key: Any) -> Tensor:
        try:
            return index_tensor(self, key)
        except (TypeError, ValueError) as error:
            return _rescued(error, "getitem", self, key)

    def _compares_by_value(self) -> bool:
        graph = getattr(self, "graph", None)
        in_plain_graph = graph is not None and not graph.building_function
        return settings.tensor_equality and not in_plain_graph

    def _compare(self, other: Any, op_type: str, identical: bool) -> Any:
        if (
            other is None
            or not Operators._compares_by_value(self)
            or not executing_eagerly_outside_functions()
        ):
            return (self is other) == identical
        if getattr(other, "_overrides_tensor_operators", False):
            return NotImplemented
        plain = (bool, int, float, complex, str, bytes, list, tuple, np.ndarray, np.generic)
        if not isinstance(other, plain) and not hasattr(other, "__tf_tensor__"):
            return NotImplemented
        try:
            return getattr(raw, op_type)(self, other, incompatible_shape_error=False)
        except TypeError as error:
            return _rescued(error, "eq" if identical else "ne", self, other)

    def __eq__(self, other: Any) -> Any:
        return Operators._compare(self, other, "Equal", True)

    def __ne__(self, other: Any) -> Any:
        return Operators._compare(self, other, "NotEqual", False)

    def __hash__(self) -> int:
        if self._compares_by_value():
            kind = "Variable" if hasattr(self, "assign") else "Tensor"
            raise TypeError(f"{kind} is unhashable. Instead, use {kind.lower()}.ref() as the key.")
        return id(self)

    def ref(self) -> Reference:
        """A hashable stand-in, for use in sets and as a dict key."""
        return Reference(self)

    experimental_ref = ref
