"""Eager ops on the CPU. Python works a call out once, and `native/eager` repeats it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.cpu.lowering import find_lowering
from headrace._engine.backends.cpu.observing import observed
from headrace._engine.backends.cpu.op_sites import has_sparse_step, with_sparse_step
from headrace._engine.backends.cpu.single_op import by_value_arguments, plan_for
from headrace._engine.core import dtypes
from headrace._engine.core.dispatch import match_call, run_reference, value_of
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import paused_recording

_COMPUTE, _READ_VARIABLE, _ASSIGN_VARIABLE = range(3)


class Recipe(NamedTuple):
    """How to run all calls that have the same summary (see `native/eager/call_key.h`)."""

    attrs: Attrs
    constants: tuple[Any, ...]  # Per input: a plain value's tensor, or a float's NumPy type number.
    input_types: tuple[DType, ...]
    output_types: tuple[DType, ...]
    action: int
    plan: Any
    kernel: Callable[..., list[np.ndarray]]


def _without_plan(
    op: OpDef, attrs: Attrs, origin: Origin | None
) -> Callable[..., list[np.ndarray]]:
    in_numpy = observed(op, attrs, run_reference(op, attrs, origin))
    if not has_sparse_step(op):
        return in_numpy
    kernel = with_sparse_step(op, attrs, lambda arrays: in_numpy(*arrays))
    return lambda *arrays: list(kernel(arrays))


def run_op(
    op: OpDef, values: Sequence[np.ndarray], attrs: Attrs, origin: Origin | None
) -> list[np.ndarray]:
    """Run one op by its native plan, or else by its NumPy kernel."""
    plan = plan_for(op, attrs, values)
    results = None if plan is None else plan.run(values)
    return _without_plan(op, attrs, origin)(*values) if results is None else results


def traits(op: OpDef) -> tuple[int, int, bool, int]:
    """What goes into the summary of a call, and the form of its result."""
    signature = op.signature
    lists = sum(1 << index for index, arg in enumerate(signature.inputs) if arg.is_list)
    values = sum(1 << index for index in by_value_arguments(op))
    form = 1 if signature.has_one_output else 2 if signature.outputs else 0
    return lists, values, find_lowering(op.name) is not None, form


def recipe(op: OpDef, args: Sequence[Any], keywords: Attrs | None) -> Recipe | None:
    """The recipe for a call, or None if it must take the general path each time."""
    given = {key: value for key, value in (keywords or {}).items() if key != "name"}
    with paused_recording():
        tensors, attrs = match_call(op, args, given)
    by_value = by_value_arguments(op)
    items = [
        (item, index in by_value)
        for index, (arg, value) in enumerate(zip(op.signature.inputs, args, strict=True))
        for item in (value if arg.is_list else [value])
    ]
    constants: list[Any] = []
    for (item, is_fixed), tensor in zip(items, tensors, strict=True):
        if type(item) is not float or is_fixed:
            constants.append(None if hasattr(item, "__tf_tensor__") else tensor)
        elif tensor.dtype in (dtypes.float32, dtypes.float64):
            constants.append(tensor.dtype.numpy.num)
        else:
            return None
    plan: Any = plan_for(op, attrs, [value_of(tensor) for tensor in tensors])
    action = _COMPUTE
    if op.name == "ReadVariableOp":
        action, plan = _READ_VARIABLE, attrs["dtype"].numpy
    elif op.name == "AssignVariableOp" and not attrs["validate_shape"]:
        action = _ASSIGN_VARIABLE
    types = tuple(tensor.dtype for tensor in tensors), tuple(op.signature.output_dtypes(attrs))
    return Recipe(attrs, tuple(constants), *types, action, plan, _without_plan(op, attrs, None))
