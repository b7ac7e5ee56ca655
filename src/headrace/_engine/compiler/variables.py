"""Which handles are surely different variables, and what a function knows of their values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.resources import VariableCell, eager_store
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor
from headrace._engine.ops.variables import _ANONYMOUS

# On a handle's placeholder: a key that is equal for the same variable, and only for that.
_IDENTITY = "_variable_identity"

# On a read: it and the next assignment to its variable were one `+=` or `-=`, which is atomic.
STARTS_UPDATE = "_starts_update"

# The ops that write to the variable of their first input, and to nothing else.
ASSIGNMENTS = frozenset({"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"})


def identity_of(handle: SymbolicTensor) -> Hashable | None:
    """The key of a handle's variable, or None if it could be any variable."""
    node = handle.op
    if node.type == "VarHandleOp":
        name = node.attrs["shared_name"] or node.origin.name
        return None if name == _ANONYMOUS else (node.attrs["container"], name)
    return node.attrs.get(_IDENTITY)


def set_identity(placeholder: SymbolicTensor, identity: Hashable | None) -> None:
    """Record which variable an input of a compiled function always is."""
    if identity is not None:
        placeholder.op.attrs[_IDENTITY] = identity


def input_identities(function: Function) -> list[Hashable | None]:
    """The variable of each input. Captured ones are known; an argument may be any of them."""
    captured: dict[int, Any] = {}
    named = set(map(id, list(eager_store._named.values())))  # A VarHandleOp could find those too.
    for outer, inner in getattr(function.graph, "captures", ()):
        if (
            isinstance(outer, EagerTensor)
            and outer.dtype is dtypes.resource
            and not outer.shape.rank
        ):
            cell = outer._value.item()
            captured[id(inner)] = (
                id(cell) if isinstance(cell, VariableCell) and id(cell) not in named else None
            )
    return [captured.get(id(x), x.op.attrs.get(_IDENTITY)) for x in function.inputs]


class KnownValues:
    """The tensor that each variable holds at the point that a pass has reached."""

    def __init__(self) -> None:
        self._identified: dict[Hashable, SymbolicTensor] = {}
        self._others: dict[Hashable, SymbolicTensor] = {}

    def _entry(self, handle: SymbolicTensor) -> tuple[dict[Hashable, SymbolicTensor], Hashable]:
        identity = identity_of(handle)
        return (self._others, id(handle)) if identity is None else (self._identified, identity)

    def get(self, handle: SymbolicTensor) -> SymbolicTensor | None:
        """The value, if it was read or assigned and cannot have changed since."""
        table, key = self._entry(handle)
        return table.get(key)

    def remember(self, handle: SymbolicTensor, value: SymbolicTensor) -> None:
        """Note a read or an assignment."""
        table, key = self._entry(handle)
        table[key] = value

    def forget_what_changes(self, writer: Operation) -> None:
        """Note a node that has effects."""
        if writer.type in ("Assert", "PrintV2"):
            return
        self._others.clear()
        identity = identity_of(writer.inputs[0]) if writer.type in ASSIGNMENTS else None
        if identity is None:
            self._identified.clear()
        else:
            self._identified.pop(identity, None)
        if writer.type == "AssignVariableOp":
            self.remember(*writer.inputs)
