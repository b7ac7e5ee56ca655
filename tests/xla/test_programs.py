"""The op table's programs that have control flow, lists, variables or draws, compiled by XLA."""

import pytest

import headrace as tf
from tests.op_table import checks, results
from tests.op_table.case import Program, families

pytest.importorskip("jax")

from headrace._engine.backends.xla.translator import NotCompilable

ROWS = [
    pytest.param(family, case, id=f"{family}/{case}")
    for family in ("basic", "control_flow", "optimizers", "random", "tensor_lists")
    for case in families()[family].CASES
    if isinstance(case, Program) and case.traced
    if not isinstance(results.load(family)[case.id], str)
]


@pytest.mark.parametrize(("family", "case"), ROWS)
def test_program(family, case, on_xla):
    tf.random.set_seed(None)
    compiled = tf.function(lambda: case.function(tf), autograph=False, jit_compile=True)
    try:
        got = results.leaves(tf, compiled())
    except NotCompilable as error:
        pytest.skip(f"{error.problems[0][0].type}: {error.problems[0][1]}")
    checks.assert_same(got, [results.decode(x) for x in results.load(family)[case.id]], case.tol)
