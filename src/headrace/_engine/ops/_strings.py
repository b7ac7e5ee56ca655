"""What the ops on strings share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.ops._rules import Batched

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
UNIT = Attr("string", "BYTE", ("BYTE", "UTF8_CHAR"))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


def strings(items: Iterable[Any], shape: Sequence[int] = (-1,)) -> np.ndarray:
    """Bytes as a tensor's value. NumPy's own string types would drop final zero bytes."""
    return np.fromiter(items, object).reshape(shape)


def one_string(item: bytes) -> np.ndarray:
    """Bytes as the value of a scalar."""
    return np.array(item, object)


def mapped(function: Callable[[Any], Any], x: np.ndarray, dtype: Any = object) -> np.ndarray:
    """`function` of each element."""
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def encoded(attr: str) -> bytes:
    """The bytes of a string attribute."""
    return attr.encode("utf-8", "surrogateescape")


def shown(item: Any) -> str:
    """A value as an error message quotes it."""
    text = repr(item.decode(errors="backslashreplace") if isinstance(item, bytes) else item)
    return text if len(text) <= 80 else text[:76] + " ..."


def check_scalar(x: Any, name: str) -> None:
    """Raise ValueError if a tensor or array cannot be a scalar."""
    if TensorShape(x.shape).rank:
        raise ValueError(f"{name} must be a scalar, got shape {x.shape}.")


def scalar(x: np.ndarray, name: str) -> Any:
    """The Python value of an input that must be a scalar."""
    if x.ndim:
        check_scalar(x, name)
    return x.item()


def characters(item: bytes) -> list[bytes]:
    """UTF-8 text cut into characters, without checking it."""
    return _CHARACTER.findall(item)


def row_splits(counts: Any) -> np.ndarray:
    """Where each row starts and the last one ends, from the rows' lengths."""
    splits = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=splits[1:])
    return splits


def checked_splits(values: np.ndarray, splits: np.ndarray) -> list[int]:
    """The places at which a vector is cut into rows."""
    if values.ndim != 1 or splits.ndim != 1:
        raise ValueError(f"values and splits must be vectors, got {values.shape}, {splits.shape}.")
    bounds = splits.tolist()
    if bounds[:1] != [0] or bounds[-1] != len(values) or bounds != sorted(bounds):
        raise ValueError(f"the splits must rise from 0 to {len(values)}, got {shown(bounds)}.")
    return bounds


def elementwise(op_type: str, signature: str, /, **attrs: Any) -> OpDef:
    """Define an op that works on each element of its first input. Further inputs are scalars."""
    op = define_op(op_type, signature, **attrs).no_gradient()

    @op.shape
    def shape(x: Any, *others: Any) -> TensorShape:
        for other, arg in zip(others, op.signature.inputs[1:], strict=True):
            check_scalar(other, arg.name)
        return x.shape

    @op.batching
    def batching(x: Batched, *others: Batched, **attrs: Any) -> Any:
        return op(x.stacked, *[other.shared for other in others], **attrs)

    return op
