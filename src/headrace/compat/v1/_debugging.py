"""TensorFlow 1's assertions, `Print` and `py_func`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._api.callbacks import numpy_function
from headrace._engine.core.lookup import raw
from headrace.debugging import _assertions as _v2
from headrace.debugging._assertions import (
    assert_integer,
    assert_proper_iterable,
    assert_same_float_dtype,
    assert_scalar,
    assert_type,
    check_numerics,
    is_numeric_tensor,
)

__all__ = [
    "Print", "assert_equal", "assert_greater", "assert_greater_equal", "assert_integer",
    "assert_less", "assert_less_equal", "assert_near", "assert_negative", "assert_non_negative",
    "assert_non_positive", "assert_none_equal", "assert_positive", "assert_proper_iterable",
    "assert_rank", "assert_rank_at_least", "assert_rank_in", "assert_same_float_dtype",
    "assert_scalar", "assert_type", "check_numerics", "is_numeric_tensor", "py_func",
    "verify_tensor_all_finite",
]  # fmt: skip


def _of_two(label: str, op_type: str) -> Callable[..., Any]:
    def function(
        x: Any,
        y: Any,
        data: Any = None,
        summarize: Any = None,
        message: Any = None,
        name: Any = None,
    ) -> Any:
        return _v2.check_pair(op_type, x, y, message, summarize, name or label, data)

    function.__doc__ = getattr(_v2, label).__doc__
    return function


def _against_zero(label: str, op_type: str) -> Callable[..., Any]:
    def function(
        x: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
    ) -> Any:
        return _v2.check_pair(op_type, x, 0, message, summarize, name or label, data)

    function.__doc__ = getattr(_v2, label).__doc__
    return function


def _with_data(message: Any, data: Any) -> Any:
    """Assertions that choose what they show get the caller's `data` as part of their message."""
    return message if data is None else " ".join(map(str, [message or "", *data])).strip()


def _of_rank(check: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        x: Any,
        rank: Any,
        data: Any = None,
        summarize: Any = None,
        message: Any = None,
        name: Any = None,
    ) -> Any:
        return check(x, rank, _with_data(message, data), name)

    function.__doc__ = check.__doc__
    return function


assert_equal = _of_two("assert_equal", "Equal")
assert_none_equal = _of_two("assert_none_equal", "NotEqual")
assert_less = _of_two("assert_less", "Less")
assert_less_equal = _of_two("assert_less_equal", "LessEqual")
assert_greater = _of_two("assert_greater", "Greater")
assert_greater_equal = _of_two("assert_greater_equal", "GreaterEqual")
assert_positive = _against_zero("assert_positive", "Greater")
assert_negative = _against_zero("assert_negative", "Less")
assert_non_negative = _against_zero("assert_non_negative", "GreaterEqual")
assert_non_positive = _against_zero("assert_non_positive", "LessEqual")
assert_rank = _of_rank(_v2.assert_rank)
assert_rank_at_least = _of_rank(_v2.assert_rank_at_least)
assert_rank_in = _of_rank(_v2.assert_rank_in)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Any:
    """Assert that `|x - y| < atol + rtol * |y|`."""
    return _v2.assert_near(x, y, rtol, atol, _with_data(message, data), summarize, name)


def verify_tensor_all_finite(
    t: Any = None, msg: Any = None, name: Any = None, x: Any = None, message: Any = None
) -> Any:
    """The same values, after failing if one is NaN or infinite."""
    return check_numerics(x if t is None else t, msg or message or "", name)


def Print(
    input_: Any,
    data: Any,
    message: Any = None,
    first_n: Any = None,
    summarize: Any = None,
    name: Any = None,
) -> Any:
    """The value of `input_`. Computing it prints `data` to standard error."""
    return raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """Call a function of NumPy arrays as an op."""
    return numpy_function(func, inp, Tout, stateful, name)
