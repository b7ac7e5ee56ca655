"""Attribute values as AttrValue messages, and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import Function
from headrace._engine.core.shape import TensorShape
from headrace._engine.formats.tensor_protos import read_tensor, write_shape, write_tensor

# The field of an AttrValue, and of its list, for each kind of attribute.
_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s"}
_FIELDS |= {kind: kind for kind in ("type", "shape", "tensor", "func")}
_FIELD_OF_CLASS = {
    bool: "b", int: "i", float: "f", str: "s", bytes: "s", DType: "type", TensorShape: "shape",
    np.ndarray: "tensor", Function: "func",
}  # fmt: skip
_READERS: dict[str, Callable[[Any], Any]] = {
    "i": int,
    "f": float,
    "b": bool,
    "s": lambda data: data.decode("utf-8", "surrogateescape"),
    "type": dtypes.as_dtype,
    "shape": TensorShape,
    "tensor": read_tensor,
}


def read_attr(proto: Any, load: Callable[[Any], Any], kind: str | None = None) -> Any:
    """The value of an AttrValue. `load` turns a NameAttrList into a function."""
    field = proto.WhichOneof("value")
    if field in _READERS and (kind is None or _FIELDS.get(kind) == field):
        return _READERS[field](getattr(proto, field))
    if field == "func" and kind in (None, "func"):
        return load(proto.func)
    if field in ("list", None) and (kind is None or kind.startswith("list")):
        filled = proto.list.ListFields()
        if not filled:
            return ()
        field, items = filled[0][0].name, filled[0][1]
        if kind is None or _FIELDS[kind[5:-1]] == field:
            return tuple(map(_READERS.get(field, load), items))
    raise ValueError(f"expected a value of kind {kind}, but the field {field!r} is set")


def _field_of(value: Any) -> str | None:
    return next((f for cls, f in _FIELD_OF_CLASS.items() if isinstance(value, cls)), None)


def is_writable(value: Any) -> bool:
    """Whether an AttrValue can hold a value. Private attributes may be any Python object."""
    return all(map(_field_of, value if isinstance(value, (list, tuple)) else [value]))


def write_attr(
    proto: Any, value: Any, name_of: Callable[[Function], str], dtype: DType | None = None
) -> Any:
    """Fill in an empty AttrValue. `dtype` is a tensor's, which a quantized array cannot tell."""
    is_list = isinstance(value, (list, tuple))
    if is_list:
        proto.list.SetInParent()
    for item in value if is_list else [value]:
        field = _field_of(item) or ""
        if field in ("shape", "tensor", "func"):
            part = getattr(proto.list, field).add() if is_list else getattr(proto, field)
            if field == "shape":
                write_shape(part, item)
            elif field == "tensor":
                write_tensor(part, item, dtype or dtypes.as_dtype(item.dtype))
            else:
                part.name = name_of(item)
            continue
        plain = item.as_datatype_enum if field == "type" else item
        plain = plain.encode("utf-8", "surrogateescape") if isinstance(plain, str) else plain
        if is_list:
            getattr(proto.list, field).append(plain)
        else:
            setattr(proto, field, plain)
    return proto
