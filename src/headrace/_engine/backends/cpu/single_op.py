"""Plans of one op, which serve eager mode and the interpreter."""

from __future__ import annotations

import functools
from collections.abc import Container, Hashable, Sequence
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.assembler import describe_plan
from headrace._engine.backends.cpu.hoisting import hoist_from_plan
from headrace._engine.backends.cpu.lowering import Buffer, Builder, find_lowering
from headrace._engine.backends.cpu.plan_makers import PlanMaker, Shapes
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs

_MAX_PLANS = 4096
_MAX_VALUE_BYTES = 1024  # A larger input is data, and is not made part of a key.
_MAX_PLANNERS = 1024
_MAX_MAKERS = 32
_plans: dict[Any, _native.Plan | None] = {}
_planners: dict[Any, OpPlanner | None] = {}


def by_value_arguments(op: OpDef) -> set[int]:
    """The positions, in the op's signature, of the inputs whose values its lowering asks for."""
    lowering, count = find_lowering(op.name), len(op.signature.inputs)
    return {i % count for i in lowering.by_value if i < count} if lowering else set()


def by_value_inputs(op: OpDef, attrs: Attrs) -> tuple[int, ...] | None:
    """The flat positions of the inputs whose values a plan depends on. None if there is no plan."""
    if find_lowering(op.name) is None:
        return None
    signature = op.signature
    if any(
        t.numpy.hasobject for a in signature.inputs + signature.outputs for t in a.dtypes(attrs)
    ):
        return None
    chosen = by_value_arguments(op)
    owners = [index for index, arg in enumerate(signature.inputs) for _ in arg.dtypes(attrs)]
    return tuple([position for position, owner in enumerate(owners) if owner in chosen])


def op_label(op: OpDef, attrs: Attrs) -> str:
    """What a profile calls an op. A fused one is named after its parts."""
    if "program" in attrs:
        return repr(attrs["program"])
    parts = [op.name.removeprefix("_Contraction"), *attrs.get("epilogue", ())]
    return "+".join(filter(None, [*parts, attrs["activation"] if "epilogue" in attrs else ""]))


def lower_op(builder: Builder, op: OpDef, inputs: Sequence[Buffer], attrs: Attrs) -> Any:
    """Lower an op with flat inputs to a flat list of buffers, or None."""
    result = builder.lower(op.name, op.signature.group_inputs(inputs, attrs), attrs)
    if result is None:
        return None
    if isinstance(result, Buffer):
        return [result]
    return [each for item in result for each in ([item] if isinstance(item, Buffer) else item)]


class OpPlanner:
    """Makes plans for one op and its attributes. Inputs at `constants` positions are built in."""

    def __init__(self, op: OpDef, attrs: Attrs, constants: Container[int] = ()) -> None:
        self._op, self._attrs, self._constants = op, attrs, constants
        self._types = [dtype for arg in op.signature.inputs for dtype in arg.dtypes(attrs)]
        self.by_value = tuple(i for i in by_value_inputs(op, attrs) or () if i not in constants)
        self._makers: dict[Any, PlanMaker] = {}

    def __call__(self, arrays: Sequence[np.ndarray]) -> _native.Plan | None:
        """A new plan for arrays like these, or None if the op's rule declines them."""
        small = [i for i in self.by_value if arrays[i].nbytes <= _MAX_VALUE_BYTES]
        values = [(i, arrays[i].tobytes()) for i in small]
        key = (_native.instruction_set(), *[x.ndim for x in arrays], *values)
        maker = self._makers.get(key)
        if maker is None:
            if len(self._makers) >= _MAX_MAKERS:
                self._makers.clear()
            known = {i: arrays[i].copy() for i in small}
            known |= {i: array for i, array in enumerate(arrays) if i in self._constants}
            maker = self._makers[key] = PlanMaker(functools.partial(self._describe, known))
        return maker([array.shape for array in arrays])

    def _describe(self, known: dict[int, np.ndarray], shapes: Shapes) -> Any:
        builder = Builder()
        builder.owner = op_label(self._op, self._attrs)
        inputs = []
        for position, (shape, dtype) in enumerate(zip(shapes, self._types, strict=True)):
            if position in self._constants:
                inputs.append(builder.constant(known[position], dtype))
            else:
                inputs.append(builder.argument(position, shape, dtype))
                if position in known:
                    inputs[-1].value = known[position].reshape(shape)
        outputs = lower_op(builder, self._op, inputs, self._attrs)
        if outputs is None:
            return None
        code = hoist_from_plan(builder.instructions, outputs)
        return describe_plan(code, outputs, name=builder.owner)


def build_plan(
    op: OpDef, attrs: Attrs, arrays: Sequence[np.ndarray], constants: Container[int] = ()
) -> _native.Plan | None:
    """A new plan for arrays of these shapes. Those at the positions in `constants` are built in."""
    return None if by_value_inputs(op, attrs) is None else OpPlanner(op, attrs, constants)(arrays)


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, (tuple, list)):
        return tuple(map(_hashable, value))
    if isinstance(value, float):
        return value.hex()  # Tells -0.0 from 0.0, and makes NaN equal itself.
    return value if isinstance(value, Hashable) else repr(value)


def attrs_key(op: OpDef, attrs: Attrs) -> tuple[Any, ...]:
    """A dictionary key that is equal for equal attributes."""
    return tuple([_hashable(attrs[name]) for name in op.signature.attrs])


def plan_for(op: OpDef, attrs: Attrs, arrays: Sequence[np.ndarray]) -> _native.Plan | None:
    """The cached plan for arrays like these, or None if the NumPy kernel must run.

    It is valid for the same dtypes and shapes, and the same values at `by_value_inputs`.
    """
    if find_lowering(op.name) is None:
        return None  # And the cache must not keep its attributes, which may hold whole graphs.
    op_key = op, _native.instruction_set(), attrs_key(op, attrs)
    try:
        planner = _planners[op_key]
    except KeyError:
        if len(_planners) >= _MAX_PLANNERS:
            _planners.clear()
        has_plans = by_value_inputs(op, attrs) is not None
        planner = _planners[op_key] = OpPlanner(op, attrs) if has_plans else None
    if planner is None:
        return None
    values = [arrays[i].tobytes() for i in planner.by_value if arrays[i].nbytes <= _MAX_VALUE_BYTES]
    key = (planner, *[array.shape for array in arrays], *values)
    try:
        return _plans[key]
    except KeyError:
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = planner(arrays)
        return plan
