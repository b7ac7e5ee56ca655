"""Assertions. One whose outcome is known while tracing fails at once; the others become ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.convert import convert_to_tensor, find_dtype, is_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import eager_mode
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import per_element, per_pair

__all__ = [
    "Assert", "assert_all_finite", "assert_equal", "assert_greater", "assert_greater_equal",
    "assert_integer", "assert_less", "assert_less_equal", "assert_near", "assert_negative",
    "assert_non_negative", "assert_non_positive", "assert_none_equal", "assert_positive",
    "assert_proper_iterable", "assert_rank", "assert_rank_at_least", "assert_rank_in",
    "assert_same_float_dtype", "assert_scalar", "assert_shapes", "assert_type", "check_numerics",
    "is_numeric_tensor",
]  # fmt: skip


def Assert(
    condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None
) -> Any:
    """Fail with InvalidArgumentError, showing `data`, if `condition` is false."""
    return raw.Assert(condition, list(data), summarize=summarize, name=name or "Assert")


def _everywhere(condition: Tensor, data: list[Any], summarize: int | None) -> Any:
    known = static_value(condition)
    if known is None:
        return Assert(raw.All(raw.Reshape(condition, [-1]), 0), data, summarize)
    if not known.all():
        values = [static_value(x) if isinstance(x, Tensor) else x for x in data]
        with eager_mode():
            Assert(False, [value for value in values if value is not None], summarize)
    return raw.NoOp()


def check_pair(
    op_type: str, x: Any, y: Any, message: Any, summarize: Any, name: str, data: Any = None
) -> Any:
    """Assert that a comparison op is true for all elements."""
    symbol = _SYMBOLS[op_type]
    with op_scope(name, name):
        op = getattr(raw, op_type)
        x, y = op.convert_inputs((x, y), {})
        data = data or [f"Condition x {symbol} y did not hold element-wise:", "x =", x, "y =", y]
        return _everywhere(op(x, y), [*([] if message is None else [message]), *data], summarize)


_SYMBOLS = {
    "Equal": "==",
    "NotEqual": "!=",
    "Less": "<",
    "LessEqual": "<=",
    "Greater": ">",
    "GreaterEqual": ">=",
}


def _of_two(function_name: str, op_type: str) -> Callable[..., Any]:
    @per_pair
    def function(
        x: Any, y: Any, message: Any = None, summarize: Any = None, name: Any = None
    ) -> Any:
        return check_pair(op_type, x, y, message, summarize, name or function_name)

    function.__name__ = function_name
    function.__doc__ = f"Assert that `x {_SYMBOLS[op_type]} y` for all elements."
    return function


def _against_zero(function_name: str, op_type: str) -> Callable[..., Any]:
    def function(x: Any, message: Any = None, summarize: Any = None, name: Any = None) -> Any:
        x = convert_to_tensor(x)
        data = [f"Condition x {_SYMBOLS[op_type]} 0 did not hold element-wise:", "x =", x]
        return check_pair(op_type, x, 0, message, summarize, name or function_name, data)

    function.__name__ = function_name
    function.__doc__ = f"Assert that `x {_SYMBOLS[op_type]} 0` for all elements."
    return function


assert_equal = _of_two("assert_equal", "Equal")
assert_less = _of_two("assert_less", "Less")
assert_less_equal = _of_two("assert_less_equal", "LessEqual")
assert_greater = _of_two("assert_greater", "Greater")
assert_greater_equal = _of_two("assert_greater_equal", "GreaterEqual")
assert_positive = _against_zero("assert_positive", "Greater")
assert_negative = _against_zero("assert_negative", "Less")
assert_non_negative = _against_zero("assert_non_negative", "GreaterEqual")
assert_non_positive = _against_zero("assert_non_positive", "LessEqual")


@per_pair
def assert_none_equal(
    x: Any, y: Any, summarize: Any = None, message: Any = None, name: Any = None
) -> Any:
    """Assert that `x != y` for all elements."""
    return check_pair("NotEqual", x, y, message, summarize, name or "assert_none_equal")


@per_pair
def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: Any = None,
    name: Any = None,
) -> Any:
    """Assert that `|x - y| < atol + rtol * |y|`. Both default to ten times the dtype's epsilon."""
    x, y = raw.Sub.convert_inputs((x, y), {})
    default = 10 * float(x.dtype.real_dtype._limits().eps)
    limit = (default if atol is None else atol) + (default if rtol is None else rtol) * abs(y)
    data = ["x and y not equal to tolerance:", "x =", x, "y =", y]
    return check_pair("Less", abs(x - y), limit, message, summarize, name or "assert_near", data)


def _check_rank(
    x: Any, ranks: Iterable[Any], op_type: str, wording: str, message: Any, name: str
) -> Any:
    with op_scope(name, name):
        x = x if is_tensor(x) else convert_to_tensor(x)
        wanted = raw.Pack([convert_to_tensor(rank, dtypes.int32) for rank in ranks])
        wanted.shape.with_rank(1)
        rank = raw.Rank(x) if x.shape.rank is None else x.shape.rank
        holds = raw.Any(getattr(raw, op_type)(rank, wanted), 0)
        known = static_value(holds)
        if known is not None and not known:
            raise ValueError(
                f"{message or ''} The tensor must have rank {wording}{static_value(wanted)}. "
                f"Received rank {rank}, shape {x.shape}.".lstrip()
            )
        return _everywhere(
            holds, [message or "", f"The tensor must have rank {wording}", wanted], None
        )


def assert_rank(x: Any, rank: Any, message: Any = None, name: Any = None) -> Any:
    """Assert the rank of `x`."""
    return _check_rank(x, [rank], "Equal", "", message, name or "assert_rank")


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: Any = None) -> Any:
    """Assert a lower bound on the rank of `x`."""
    return _check_rank(
        x, [rank], "GreaterEqual", "at least ", message, name or "assert_rank_at_least"
    )


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: Any = None) -> Any:
    """Assert that the rank of `x` is one of `ranks`."""
    return _check_rank(x, ranks, "Equal", "in ", message, name or "assert_rank_in")


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Any:
    """Assert pairs of a tensor and its sizes. A size is a number, a shared name, or None or ".".

    A leading `...` or "*" stands for any outer axes.
    """
    named: dict[Any, Any] = {}
    checks = []
    with op_scope(name, "assert_shapes"):
        for value, spec in shapes.items() if isinstance(shapes, dict) else shapes:
            if spec is None:
                continue
            x, sizes = value if is_tensor(value) else convert_to_tensor(value), list(spec)
            is_open = bool(sizes) and (
                sizes[0] is Ellipsis or (isinstance(sizes[0], str) and sizes[0] == "*")
            )
            sizes = sizes[is_open:]
            if x.shape.rank == 0 and len(sizes) == 1:  # A scalar counts as one element.
                x = raw.Reshape(x, [1])
            checks.append(
                (assert_rank_at_least if is_open else assert_rank)(x, len(sizes), message)
            )
            for axis, size in enumerate(sizes, -len(sizes)):
                if size is None or (isinstance(size, str) and size == "."):
                    continue
                actual = raw.Shape(x)[axis] if x.shape[axis] is None else x.shape[axis]
                is_number = is_tensor(size) or isinstance(size, (int, np.integer))
                expected = size if is_number else named.setdefault(size, actual)
                problem = f"Axis {axis} of a tensor of shape {x.shape} must have size {size}:"
                try:
                    shown = data or [problem, expected]
                    checks.append(
                        check_pair("Equal", actual, expected, message, summarize, "size", shown)
                    )
                except errors.InvalidArgumentError:
                    raise ValueError(f"{message or ''} {problem} {expected}.".lstrip()) from None
        nodes = [check for check in checks if check is not None]
        with nodes[0].graph.control_dependencies(nodes) if nodes else op_scope(None, "done"):
            return raw.NoOp()


def assert_scalar(tensor: Any, message: Any = None, name: Any = None) -> None:
    """Raise ValueError unless the tensor is known to be a scalar."""
    shape = TensorShape(convert_to_tensor(tensor).shape)
    if shape.rank != 0:
        raise ValueError(f"{message or ''} Expected scalar shape, saw shape: {shape}.".lstrip())


@per_element
def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: Any = None) -> None:
    """Raise TypeError unless the tensor has this dtype."""
    dtype = (tensor if is_tensor(tensor) else convert_to_tensor(tensor)).dtype
    if dtype != tf_type:
        raise TypeError(
            f"{message or ''} The tensor must be of type {tf_type!r}; got {dtype!r}.".lstrip()
        )


def assert_integer(x: Any, message: Any = None, name: Any = None) -> None:
    """Raise TypeError unless `x` has an integer dtype."""
    dtype = convert_to_tensor(x).dtype
    if not dtype.is_integer:
        raise TypeError(f"{message or ''} Expected an integer type, found {dtype.name}.".lstrip())


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> Any:
    """The floating dtype that all `tensors` share, by default float32, or else ValueError."""
    found = {find_dtype(x) for x in tensors or () if x is not None} | {dtype}
    types = {dtypes.as_dtype(each) for each in found if each is not None} or {dtypes.float32}
    if len(types) > 1 or not all(each.is_floating for each in types):
        raise ValueError(f"Expected one floating point type, got {sorted(t.name for t in types)}.")
    return types.pop()


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless `values` is a collection, and not one tensor, array or string."""
    if (
        is_tensor(values)
        or isinstance(values, (np.ndarray, str, bytes))
        or not hasattr(values, "__iter__")
    ):
        raise TypeError(f"Expected a proper iterable of values, found {type(values).__name__}.")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric


@per_element
def check_numerics(tensor: Any, message: str, name: Any = None) -> Tensor:
    """The same values, after failing with InvalidArgumentError if one is NaN or infinite."""
    return raw.CheckNumerics(tensor, message=message, name=name)


def assert_all_finite(x: Any, message: str, name: Any = None) -> Tensor:
    """The same as `check_numerics`."""
    return check_numerics(x, message, name)
