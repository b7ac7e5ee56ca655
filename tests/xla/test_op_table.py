"""Runs the op table on XLA. Select one family with `-k family/`, and see refusals with `-rs`."""

import numpy as np
import pytest

import headrace as tf
from tests.op_table import checks, results
from tests.op_table.case import OpCase, families

pytest.importorskip("jax")

from headrace._engine.backends.xla.devices import host_device
from headrace._engine.backends.xla.lowering import find_lowering
from headrace._engine.backends.xla.programs import Compiled, prepared
from headrace._engine.backends.xla.translator import NotCompilable

ROWS = [
    pytest.param(family, case, id=f"{family}/{case}")
    for family, module in families().items()
    for case in module.CASES
    if isinstance(case, OpCase) and find_lowering(case.op)
    # A compiled program does not check the values of its data.
    if not isinstance(results.load(family)[case.id], str)
]


@pytest.mark.parametrize(("family", "case"), ROWS)
def test_op(family, case):
    call = checks.Call(case)
    expected = [results.decode(entry) for entry in results.load(family)[case.id]]
    if any(x.dtype == object for x in [*expected, *[x._value for x in call.tensors]]):
        pytest.skip("XLA has no strings")
    traced = tf.function(lambda *tensors: call(*tensors), autograph=False)
    function = traced.get_concrete_function(*call.tensors).function
    try:
        outputs = Compiled(prepared(function), host_device())(
            [tensor._value for tensor in call.tensors]
        )
    except NotCompilable as error:
        pytest.skip(error.problems[0][1])
    checks.assert_same(list(map(np.asarray, outputs)), expected, case.tol)
