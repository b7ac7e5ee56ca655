"""Eager ops on a device. Each is a program of one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.backends.xla.devices import jax_device
from headrace._engine.backends.xla.lowering import find_lowering
from headrace._engine.backends.xla.partition import device_kernel
from headrace._engine.backends.xla.programs import Compiled, prepared
from headrace._engine.backends.xla.translator import NO_RULE, NotCompilable
from headrace._engine.compiler.folding import value_key
from headrace._engine.core import dtypes
from headrace._engine.core.devices import placement
from headrace._engine.core.errors import InvalidArgumentError
from headrace._engine.core.function import FuncGraph
from headrace._engine.core.origin import Origin, describe
from headrace._engine.core.registry import OpDef
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import state
from headrace._engine.core.tensor import TensorSpec

_MAX_OPS = 1024
_ON_HOST = frozenset({"Assert", "Const", "VarHandleOp"})  # A device has nothing to add to these.
_compiled: dict[Any, Compiled] = {}


def _attr_key(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_attr_key, value))
    return (TensorShape, value.sizes) if isinstance(value, TensorShape) else value_key(value)


def _compile(
    op: OpDef, attrs: Attrs, types: Sequence[dtypes.DType], name: str, is_soft: bool
) -> Compiled:
    # A global seed gives each random op new seeds, which reach the program as an argument.
    named = [key for key in op.signature.attrs if key not in ("seed", "seed2")]
    key = op, name, is_soft, *[_attr_key(attrs[key]) for key in named]
    compiled = _compiled.pop(key, None)
    if compiled is None:
        graph = FuncGraph(op.name)
        inputs = [graph.add_argument(TensorSpec(UNKNOWN, dtype)) for dtype in types]
        own = {key: attrs[key] for key in op.signature.attrs}
        function = graph.finish(graph.add_node(op, inputs, own, None, Origin("", None)).outputs)
        function.name = "an eager call"
        compiled = Compiled(prepared(function), jax_device(name), resident=True, only_sizes=is_soft)
    _compiled[key] = compiled
    if len(_compiled) > _MAX_OPS:
        _compiled.pop(list(_compiled)[0], None)  # noqa: RUF015 (another thread may be adding one)
    return compiled


def run_op(
    op: OpDef, arrays: Sequence[Any], attrs: Attrs, origin: Origin | None, name: Any
) -> Sequence[Any] | None:
    """The outputs of an op on an accelerator, or None if the host must run it."""
    if op.takes_device_arrays:
        return device_kernel(op, attrs, origin)(arrays)
    may_fall_back = state.allows_fallback and (placement.is_soft or state.device is None)
    if op.name in _ON_HOST:
        return None
    if find_lowering(op.name) is None:
        if may_fall_back:
            return None
        raise InvalidArgumentError.of(
            f"{describe(op.name, origin)} cannot run on {name}: {NO_RULE} "
            "Allow soft placement to run it on the CPU."
        )
    types = [dtype for arg in op.signature.inputs for dtype in arg.dtypes(attrs)]
    if {dtypes.string, dtypes.variant} & {*types, *op.signature.output_dtypes(attrs)}:
        return None
    try:
        return _compile(op, attrs, types, name, may_fall_back)(arrays, (attrs, origin))
    except NotCompilable:
        if may_fall_back:
            return None
        raise
    except ValueError:
        return None  # The shape rule refuses the attributes, and the host words that as an OpError.
