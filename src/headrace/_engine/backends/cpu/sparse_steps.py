"""Native forms, outside a function's plan, of the ops that train some rows of a variable.

They write to variables or have results of unknown size, so they are not one-op plans like the
others. Whatever a plan here cannot do, from bad indices to repeated ones in an optimizer's step, it
finds before it writes, and leaves to the NumPy kernel.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.assembler import describe_plan
from headrace._engine.backends.cpu.lowering import Buffer, Builder, Instruction
from headrace._engine.backends.cpu.lowerings.elementwise import lower_values
from headrace._engine.backends.cpu.lowerings.scatter import (
    VARIABLE_SCATTERS,
    merge_rows,
    number_rows,
    take_rows,
)
from headrace._engine.backends.cpu.plan_makers import PlanMaker, Shapes
from headrace._engine.backends.cpu.single_op import attrs_key
from headrace._engine.compiler.expansions import FLOATS, INTEGERS
from headrace._engine.compiler.fused import expand
from headrace._engine.compiler.primitives import Value, compute
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs
from headrace._engine.ops.optimizers import FORMS

_MAX_PLANS = 256
_AS_PRIMITIVES = types.SimpleNamespace(
    sqrt=functools.partial(compute, "sqrt"),
    sign=lambda a: expand("Sign", {}, [a])[0],
    maximum=functools.partial(compute, "maximum"),
    minimum=functools.partial(compute, "minimum"),
)


class _RefusedError(Exception):
    """A plan met data that it cannot handle, and has changed nothing."""


class _Source(str):
    """A plan's name. Unlike those that only compute, a plan that assigns must raise if it fails."""

    def raise_failure(self, index: int, memory: list[Any]) -> None:
        raise _RefusedError


def _assign(b: Builder, variable: Buffer, value: Buffer | None) -> list[tuple[Buffer, Buffer]]:
    b.instructions.append(Instruction("assigned", (), (), (), owner=variable))
    return [(variable, value)] if value else []


def _scatter(op: OpDef, attrs: Attrs, b: Builder, inputs: list[Buffer]) -> Any:
    assignments = _assign(b, inputs[0], VARIABLE_SCATTERS[op.name](b, *inputs, **attrs))
    return assignments and ([], assignments)


def _optimize(op: OpDef, attrs: Attrs, b: Builder, inputs: list[Buffer]) -> Any:
    step, names, count = FORMS[op.name]
    at = names.index("indices")
    states, gradient, indices = inputs[:count], inputs[at - 1], inputs[at]
    shape, settings = states[0].shape, inputs[count : at - 1] + inputs[at + 1 :]
    if len(indices.shape) != 1 or gradient.shape != indices.shape + shape[1:] or not gradient.size:
        return None
    if any(x.shape != shape for x in states) or any(x.shape for x in settings):
        return None
    if gradient.dtype not in FLOATS or not (rows := number_rows(b, indices, shape[:1])):
        return None
    b.emit("check_distinct", [rows.dtype.size, rows.size], [rows], [])
    old: list[Any] = [take_rows(b, state, 1, rows) for state in states]
    options = {key: attrs[key] for key in step.__kwdefaults__ or ()}

    def expansion(values: list[Value]) -> Sequence[Value]:
        return step(_AS_PRIMITIVES, *values, **options)

    new = all(old) and lower_values(b, old + inputs[count:at] + inputs[at + 1 :], expansion)
    if not new:
        return None
    assignments = []
    for state, values in zip(states, new, strict=True):
        assignments += _assign(b, state, merge_rows(b, "Update", state, shape, 1, rows, values))
    return [], assignments


def _unique(op: OpDef, attrs: Attrs, b: Builder, inputs: list[Buffer]) -> Any:
    (x,), number_type = inputs, attrs["out_idx"]
    if x.dtype not in INTEGERS or len(x.shape) != 1 or not 0 < x.size <= number_type.max:
        return None
    results = [b.allocate(x.shape, x.dtype), b.allocate(x.shape, number_type)]
    results.append(b.allocate((), dtypes.int64))
    b.emit("find_distinct", [x.dtype.size, x.size, number_type.size], [x], results)
    return results, []


class _Plans:
    """Runs an op whose first inputs may be variables, by a plan for the shapes at hand."""

    def __init__(self, op: OpDef, attrs: Attrs, rule: Callable[..., Any]) -> None:
        self._name = _Source(op.name)
        self._rule = functools.partial(rule, op, attrs)
        declared = [dtype for arg in op.signature.inputs for dtype in arg.dtypes(attrs)]
        self._variables = declared.count(dtypes.resource)
        held: DType = attrs.get("dtype") or attrs["T"]
        self._types = [held] * self._variables + declared[self._variables :]
        self._plans: dict[Any, _native.Plan | None] = {}
        self._makers: dict[Any, PlanMaker] = {}

    def _describe(self, shapes: Shapes) -> Any:
        b = Builder()
        inputs = [
            b.argument(i, shape, dtype, "variable" if i < self._variables else "input")
            for i, (shape, dtype) in enumerate(zip(shapes, self._types, strict=True))
        ]
        lowered = self._rule(b, inputs)
        if not lowered:
            return None
        results, assignments = lowered
        return describe_plan(b.instructions, results, assignments, name=self._name)

    def _plan(self, arrays: Sequence[np.ndarray]) -> _native.Plan | None:
        try:
            shapes = [handle.item().value.shape for handle in arrays[: self._variables]]
        except (AttributeError, ValueError):  # Not a variable, or one without a value.
            return None
        shapes += [array.shape for array in arrays[self._variables :]]
        key = _native.instruction_set(), *shapes
        try:
            return self._plans[key]
        except KeyError:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            ranks = key[0], *map(len, shapes)
            maker = self._makers.setdefault(ranks, PlanMaker(self._describe))
            plan = self._plans[key] = maker(shapes)
            return plan

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        plan = self._plan(arrays)
        try:
            results = plan.run(arrays) if plan else None
        except _RefusedError:
            return None
        if results and self._name == "Unique":
            values, numbers, count = results
            return [values[: count.item()].copy(), numbers]
        return results


_by_op: dict[Any, _Plans] = {}


def sparse_step(op: OpDef, attrs: Attrs) -> _Plans:
    """A callable that runs an op natively, or returns None and leaves it to NumPy."""
    key = op, attrs_key(op, attrs)
    if key not in _by_op:
        rule = _optimize if op.name in FORMS else _scatter
        _by_op[key] = _Plans(op, attrs, _unique if op.name == "Unique" else rule)
    return _by_op[key]
