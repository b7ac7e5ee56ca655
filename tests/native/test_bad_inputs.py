"""Spoils an input or attribute of the op table's cases. What a plan then accepts, so must NumPy.

Under `make sanitize` this also shows that no kernel goes outside its buffers on the way.
"""

import numpy as np
import pytest

from headrace._engine.backends.cpu.lowering import find_lowering
from headrace._engine.backends.cpu.single_op import build_plan
from tests.op_table.case import OpCase, families
from tests.op_table.checks import Call

_CASES_PER_OP = 3


def _cases():
    by_op = {}
    for module in families().values():
        for case in module.CASES:
            if isinstance(case, OpCase) and find_lowering(case.op):
                by_op.setdefault(case.op, []).append(case)
    return {op: cases[:_CASES_PER_OP] for op, cases in by_op.items()}


CASES = _cases()


def _spoiled(x):
    yield x[None]
    if x.ndim and len(x):
        yield x[0, ...]
    for axis, size in enumerate(x.shape):
        for other in {0, size - 1, size + 1} - {-1, size}:
            yield np.resize(x, (*x.shape[:axis], other, *x.shape[axis + 1 :]))
    if x.dtype.kind == "i":
        for position in {0, x.size - 1} if x.size else ():
            for value in 0, -1, -37, 37:
                changed = x.copy()
                changed.flat[position] = value
                yield changed


def _spoiled_attribute(value):
    if type(value) is int:
        yield from (0, -1, 37)
    elif type(value) is tuple and all(type(item) is int for item in value):
        yield from (value[:-1], (*value, 1))
        for i in range(len(value)):
            yield from [(*value[:i], item, *value[i + 1 :]) for item in (0, -1, 37)]


def _spoiled_calls(call):
    arrays = [tensor._value for tensor in call.tensors]
    for i, x in enumerate(arrays):
        for bad in () if x.dtype.hasobject else _spoiled(x):
            yield [*arrays[:i], bad, *arrays[i + 1 :]], call.attrs
    counts = {arg.number_attr for arg in call.op.signature.inputs}
    for name, value in call.attrs.items():
        for bad in () if name in counts else _spoiled_attribute(value):
            try:
                yield arrays, call.attrs | call.op.signature.normalize_attrs({name: bad})
            except (TypeError, ValueError):
                continue


@pytest.mark.parametrize("op_type", CASES)
def test_a_plan_accepts_only_what_numpy_does(op_type):
    for case in CASES[op_type]:
        try:
            call = Call(case)
        except (TypeError, ValueError):  # The case is about a call that is refused.
            continue
        for arrays, attrs in _spoiled_calls(call):
            plan = build_plan(call.op, attrs, arrays)
            if results := plan and plan.run(arrays):
                where = f"{case} with {attrs} on {[x.shape for x in arrays]}"
                try:
                    with np.errstate(all="ignore"):
                        expected = call.op.bind_kernel(attrs)(*arrays)
                except Exception as error:
                    pytest.fail(f"NumPy raised {error!r} for {where}")
                assert [y.shape for y in results] == [y.shape for y in expected], where
