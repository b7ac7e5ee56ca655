"""Printing, assertions and Python callbacks."""

from __future__ import annotations

import pprint
import sys
from typing import Any

from headrace._api.callbacks import numpy_function, py_function
from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import is_tensor
from headrace._engine.core.lookup import raw
from headrace.debugging._assertions import (
    Assert,
    assert_equal,
    assert_greater,
    assert_less,
    assert_rank,
)

__all__ = [
    "Assert", "assert_equal", "assert_greater", "assert_less", "assert_rank", "numpy_function",
    "print", "py_function", "timestamp",
]  # fmt: skip

_HOLE = "\x00tensor\x00"  # Stands for a tensor in the template, and is in no text of the user's.


class _Hole:
    def __init__(self, composite: Any = None) -> None:
        self._composite = composite

    def __repr__(self) -> str:
        if self._composite is None:
            return _HOLE
        count = len(nest.flatten(self._composite, expand_composites=True))
        return f"{type(self._composite).__name__}({', '.join([_HOLE] * count)})"


def _printable(leaf: Any) -> Any:
    """A ragged tensor as one variant, which StringFormat shows as rows."""
    return (
        leaf._type_spec._to_tensor_list(leaf)[0]
        if hasattr(leaf, "ragged_rank") and is_tensor(leaf)
        else leaf
    )


def _hole_for(leaf: Any) -> Any:
    if not is_tensor(leaf):
        return leaf
    return _Hole(leaf if nest.is_nested(leaf, expand_composites=True) else None)


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Any:
    """Print tensors and plain values, also from a graph, by default to standard error.

    `output_stream` is `sys.stdout`, `sys.stderr` or `"file://path"`. `summarize` is the number of
    items shown at each end of each axis, or -1 for all.
    """
    if output_stream is sys.stdout or output_stream is sys.__stdout__:
        output_stream = "stdout"
    elif output_stream in (None, sys.stderr, sys.__stderr__) or callable(output_stream):
        output_stream = "stderr"  # A function is one of the logging functions.
    elif not (isinstance(output_stream, str) and output_stream.startswith("file://")):
        raise ValueError(
            f"Cannot print to {output_stream!r}. Use sys.stdout, sys.stderr or 'file://path'."
        )
    inputs = nest.map_structure(_printable, inputs)
    texts = [
        x if isinstance(x, str) else pprint.pformat(nest.map_structure(_hole_for, x), width=10**6)
        for x in inputs
    ]
    tensors = [leaf for leaf in nest.flatten(inputs, expand_composites=True) if is_tensor(leaf)]
    template = sep.join(texts)
    if template == _HOLE and tensors[0].dtype is dtypes.string and tensors[0].shape.rank == 0:
        text = tensors[0]  # A lone string is printed without quotes.
    else:
        text = raw.StringFormat(tensors, template=template, placeholder=_HOLE, summarize=summarize)
    return raw.PrintV2(text, output_stream=output_stream, end=end, name=name)


def timestamp(name: str | None = None) -> Any:
    """The seconds since the epoch at which the op runs."""
    return raw.Timestamp(name=name)
