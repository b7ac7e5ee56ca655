"""Plans of one op, which serve eager mode and the interpreter."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.assembler import assemble
from headrace._engine.backends.cpu.hoisting import hoist_from_plan
from headrace._engine.backends.cpu.lowering import Buffer, Builder, find_lowering
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs

_MAX_PLANS = 4096
_MAX_VALUE_BYTES = 1024  # A larger input is data, and is not made part of a key.
_plans: dict[Any, _native.Plan | None] = {}


def by_value_inputs(op: OpDef, attrs: Attrs) -> tuple[int, ...] | None:
    """The flat positions of the inputs whose values a plan depends on. None if there is no plan."""
    lowering = find_lowering(op.name)
    if lowering is None:
        return None
    signature = op.signature
    if any(
        t.numpy.hasobject for a in signature.inputs + signature.outputs for t in a.dtypes(attrs)
    ):
        return None
    count = len(signature.inputs)
    chosen = {position % count for position in lowering.by_value if position < count}
    owners = [index for index, arg in enumerate(signature.inputs) for _ in arg.dtypes(attrs)]
    return tuple([position for position, owner in enumerate(owners) if owner in chosen])


def lower_op(builder: Builder, op: OpDef, inputs: Sequence[Buffer], attrs: Attrs) -> Any:
    """Lower an op with flat inputs to a flat list of buffers, or None."""
    result = builder.lower(op.name, op.signature.group_inputs(inputs, attrs), attrs)
    if result is None:
        return None
    if isinstance(result, Buffer):
        return [result]
    return [each for item in result for each in ([item] if isinstance(item, Buffer) else item)]


def build_plan(
    op: OpDef, attrs: Attrs, arrays: Sequence[np.ndarray], constants: Container[int] = ()
) -> _native.Plan | None:
    """A new plan for arrays of these shapes. Those at the positions in `constants` are built in."""
    by_value = by_value_inputs(op, attrs)
    if by_value is None:
        return None
    builder = Builder()
    builder.owner = op.name
    types = [dtype for arg in op.signature.inputs for dtype in arg.dtypes(attrs)]
    inputs = []
    for position, (array, dtype) in enumerate(zip(arrays, types, strict=True)):
        if position in constants:
            inputs.append(builder.constant(array, dtype))
        else:
            inputs.append(builder.argument(position, array.shape, dtype))
            if position in by_value and array.nbytes <= _MAX_VALUE_BYTES:
                inputs[-1].value = array.copy()
    outputs = lower_op(builder, op, inputs, attrs)
    if outputs is None:
        return None
    return assemble(hoist_from_plan(builder.instructions, outputs), outputs, name=op.name)


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, (tuple, list)):
        return tuple(map(_hashable, value))
    if isinstance(value, float):
        return value.hex()  # Tells -0.0 from 0.0, and makes NaN equal itself.
    return value if type(value).__hash__ else repr(value)


def attrs_key(op: OpDef, attrs: Attrs) -> tuple[Any, ...]:
    """A dictionary key that is equal for equal attributes."""
    return tuple([_hashable(attrs[name]) for name in op.signature.attrs])


def plan_for(op: OpDef, attrs: Attrs, arrays: Sequence[np.ndarray]) -> _native.Plan | None:
    """The cached plan for arrays like these, or None if the NumPy kernel must run.

    It is valid for the same dtypes and shapes, and the same values at `by_value_inputs`.
    """
    by_value = by_value_inputs(op, attrs)
    if by_value is None:
        return None
    key = (
        op,
        _native.instruction_set(),
        attrs_key(op, attrs),
        tuple([array.shape for array in arrays]),
        *[arrays[i].tobytes() for i in by_value if arrays[i].nbytes <= _MAX_VALUE_BYTES],
    )
    try:
        return _plans[key]
    except KeyError:
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = build_plan(op, attrs, arrays)
        return plan
