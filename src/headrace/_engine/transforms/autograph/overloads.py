"""Python's built-in functions, for the symbolic tensors that they cannot take."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import as_shape
from headrace._engine.core.state import state
from headrace._engine.core.tensor import EagerTensor
from headrace._engine.transforms.autograph.branching import is_staged
from headrace._engine.transforms.autograph.looping import Rows, is_ragged, rows_of
from headrace._engine.transforms.autograph.syntax import PREFIX
from headrace._engine.transforms.control.tensor_array import TensorArray
from headrace._engine.transforms.control.values import as_predicate


def _has_no_value(x: Any) -> bool:
    return is_staged(x) and not isinstance(x, EagerTensor)


def _number(builtin: Any, dtype: dtypes.DType, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or not _has_no_value(args[0]):
        return builtin(*args, **kwargs)
    if dtypes.string == args[0].dtype:
        return raw.StringToNumber(args[0], out_type=dtype)
    return raw.Cast(args[0], DstT=dtype)


def _len(x: Any) -> Any:
    if isinstance(x, TensorArray):
        return x.size()
    if not is_staged(x):
        return len(x)
    shape = as_shape(x.shape)
    if shape.rank == 0:
        raise ValueError("len requires a tensor with at least one axis, but got a scalar.")
    return raw.Shape(x)[0] if shape[0] is None else shape[0]


def _range(*args: Any) -> Any:
    if not any(map(is_staged, args)) or len(args) > 3:
        return range(*args)
    start, limit, delta = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    start, limit, delta = raw.Range.convert_inputs((start, limit, delta), {})
    # Where Python gives an empty range, the op gives an error.
    limit = raw.SelectV2(delta > 0, raw.Maximum(start, limit), raw.Minimum(start, limit))
    return raw.Range(start, limit, delta)


def _extreme(builtin: Any, op_type: str, *args: Any, **kwargs: Any) -> Any:
    items = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if kwargs or not any(map(_has_no_value, items)):
        return builtin(*args, **kwargs)
    values = convert_to_tensor(list(items))
    return getattr(raw, op_type)(raw.Reshape(values, [-1]), 0)


def _any_or_all(deciding: bool, iterable: Any) -> Any:
    """`any` if `deciding` is True, or `all`. A symbolic item cannot end the search early."""
    if _has_no_value(iterable) and iterable.shape.rank == 1:
        return (raw.Any if deciding else raw.All)(raw.Cast(iterable, DstT=dtypes.bool), 0)
    unknown = []
    for item in iterable:
        if _has_no_value(item):
            unknown.append(as_predicate(item, "An item of `any` or `all`"))
        elif bool(item) is deciding:
            return deciding
    return (raw.Any if deciding else raw.All)(unknown, 0) if unknown else not deciding


def _has_unknown_length(x: Any) -> bool:
    if is_staged(x) or is_ragged(x):
        return not as_shape(x.shape)[:1].is_fully_defined()
    return isinstance(x, Rows)


def _is_dataset(x: Any, method: str) -> bool:
    return state.graph is not None and hasattr(type(x), "_traced_iterator") and hasattr(x, method)


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if _is_dataset(iterable, "enumerate"):
        return iterable.enumerate(start)
    rows = rows_of(iterable) if _has_unknown_length(iterable) else None
    if rows is None:
        return enumerate(iterable, start)
    return Rows(rows.length, lambda index: (index + start, rows.read(index)))


def _zip(*iterables: Any, strict: bool = False) -> Any:
    if iterables and not strict and all(_is_dataset(each, "zip") for each in iterables):
        return iterables[0].zip(iterables)
    sequences: list[Any] = []
    if not strict and any(map(_has_unknown_length, iterables)):
        sequences = [*map(rows_of, iterables)]
    if not sequences or any(each is None for each in sequences):
        return zip(*iterables, strict=strict)
    lengths = [raw.Cast(each.length, DstT=dtypes.int32) for each in sequences]
    length = functools.reduce(raw.Minimum, lengths)
    return Rows(length, lambda index: tuple(each.read(index) for each in sequences))


def _locals() -> dict[str, Any]:
    found = sys._getframe(1).f_locals
    return {name: value for name, value in found.items() if not name.startswith(PREFIX)}


# By id, because what is called need not be hashable.
OVERLOADS: dict[int, Callable[..., Any]] = {
    id(int): functools.partial(_number, int, dtypes.int32),
    id(float): functools.partial(_number, float, dtypes.float32),
    id(max): functools.partial(_extreme, max, "Max"),
    id(min): functools.partial(_extreme, min, "Min"),
    id(any): functools.partial(_any_or_all, True),
    id(all): functools.partial(_any_or_all, False),
    id(len): _len,
    id(range): _range,
    id(enumerate): _enumerate,
    id(zip): _zip,
    id(locals): _locals,
}
