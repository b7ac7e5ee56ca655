"""Every op under its type name, with keyword arguments as in TensorFlow's op definitions."""

from __future__ import annotations

import keyword as _keyword
from typing import Any as _Any

from headrace import _lazy
from headrace._engine.core import lookup as _lookup

# Where TensorFlow's Python keyword differs from the name in the op's definition.
_RENAMED = {
    "ExpandDims": {"axis": "dim"},
    "Select": {"x": "t", "y": "e"},
    "Split": {"axis": "split_dim"},
    "SplitV": {"axis": "split_dim"},
    "Squeeze": {"axis": "squeeze_dims"},
    "Where": {"condition": "input"},
} | {
    op_type: {"axis": "reduction_indices"}
    for op_type in ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
}


def _python_name(name: str) -> str:
    return f"{name}_" if _keyword.iskeyword(name) else name


def __getattr__(op_type: str) -> _Any:
    op = None if op_type.startswith("__") else _lookup.find_op(op_type)
    if op is None:
        raise _lazy.missing_name(__name__, op_type)
    names = [_python_name(arg.name) for arg in op.signature.inputs]

    def function(**kwargs: _Any) -> _Any:
        kwargs = {_RENAMED.get(op_type, {}).get(key, key): item for key, item in kwargs.items()}
        missing = [name for name in names if name not in kwargs]
        if missing:
            raise TypeError(f"{op_type} is missing the inputs {missing}.")
        return op(*[kwargs.pop(name) for name in names], **kwargs)

    function.__name__ = function.__qualname__ = op_type
    function.__doc__ = f"Apply {op_type} to {', '.join(names) or 'no input'}."
    globals()[op_type] = function
    return function


def __dir__() -> list[str]:
    return sorted(name for name in _lookup.all_ops() if not name.startswith("_"))
