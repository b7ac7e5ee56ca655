"""Finds ops by their TensorFlow type name, importing their modules on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headrace._engine.core import hooks

if TYPE_CHECKING:
    from headrace._engine.core.registry import OpDef

OPS: dict[str, OpDef] = {}


def find_op(op_type: str) -> OpDef | None:
    """The op with this type name, or None if there is none."""
    if op_type not in OPS:
        for _ in hooks.load_op_modules(op_type):
            if op_type in OPS:
                break
    return OPS.get(op_type)


def all_ops() -> dict[str, OpDef]:
    """Every op, by type name."""
    for _ in hooks.load_op_modules():
        pass
    return OPS


class _Raw:
    """`raw.MatMul(a, b)` applies an op without importing the module that defines it."""

    def __getattr__(self, op_type: str) -> OpDef:
        op = None if op_type.startswith("__") else find_op(op_type)
        if op is None:
            raise AttributeError(f"headrace has no op named {op_type!r}.")
        setattr(self, op_type, op)
        return op


raw = _Raw()
