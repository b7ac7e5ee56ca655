"""Runs ops on constants while compiling, and recognises work that has been done already."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor

_SMALL = 1024  # A result of this many elements is always worth keeping.
_LARGEST = 1 << 22  # The most elements that one folded op may read.
# These cost nothing inside a fused op, while their results would have to be read from memory.
_REPEATING = frozenset({"Fill", "BroadcastTo", "Tile"})


def folded(node: Operation) -> Sequence[np.ndarray] | None:
    """The values of a pure node's outputs, if they are known or cheap to compute and to keep."""
    known: list[Any] = [static_value(x) for x in node.outputs]
    if all(value is not None for value in known):
        return known or None
    values: list[Any] = []
    for tensor in node.inputs:
        values.append(static_value(tensor))
        if values[-1] is None:
            return None
    if not values or node.type in _REPEATING or node.functions():
        return None
    read = sum(value.size for value in values)
    sizes = [x.shape.num_elements() for x in node.outputs]
    if read > _LARGEST or sum(filter(None, sizes)) > max(read, _SMALL):
        return None
    if (None in sizes and read > _SMALL) or not all(map(holds_plain_values, node.outputs)):
        return None
    try:
        with np.errstate(all="ignore"):
            results = node.definition.bind_kernel(node.attrs, node.origin)(*values)
    except Exception:
        return None  # The failure belongs to the run, if that gets here.
    return [x if x.flags.c_contiguous else x.copy() for x in results]


def holds_plain_values(tensor: SymbolicTensor) -> bool:
    """Whether a tensor is neither a handle nor a list, whose identities may matter."""
    return tensor.dtype.is_numpy_compatible


def value_key(value: Any) -> Hashable:
    """A key that is equal for equal attributes. A large array equals only itself."""
    if isinstance(value, np.ndarray):
        if value.size > _SMALL or value.dtype.kind == "O":
            return id(value)
        return value.shape, value.tobytes()
    if isinstance(value, float):
        return value.hex()  # It tells -0.0 from 0.0.
    return tuple(map(value_key, value)) if isinstance(value, tuple) else value


def work_key(op: OpDef, inputs: Sequence[SymbolicTensor], attrs: Attrs) -> Hashable:
    """A key that is equal for pure nodes which compute the same."""
    return op, *map(id, inputs), None, *[value_key(attrs[name]) for name in op.signature.attrs]
