"""Runs the op table. Select one family with `-k family/`."""

import builtins

import pytest

import headrace as tf
from headrace._engine.core.attrs import REQUIRED
from headrace._engine.core.lookup import all_ops, find_op
from tests.op_table import checks, results
from tests.op_table.case import OpCase, families

FAMILIES = families()


def rows(wanted):
    cases = [(name, case) for name, module in FAMILIES.items() for case in module.CASES]
    chosen = [pytest.param(name, case, id=f"{name}/{case}") for name, case in cases if wanted(case)]
    return pytest.mark.parametrize(("family", "case"), chosen)


def expected_error(name):
    return getattr(builtins, name, None) or getattr(tf.errors, name)


@rows(lambda case: isinstance(case, OpCase))
def test_op(family, case):
    recorded = results.load(family)[case.id]
    if isinstance(recorded, str):
        with pytest.raises(expected_error(recorded)):
            checks.run_eagerly(checks.Call(case))
        return
    call = checks.Call(case)
    expected = [results.decode(entry) for entry in recorded]
    for run in (checks.run_reference, checks.run_eagerly, checks.run_compiled):
        if run is not checks.run_reference or not call.op.effect:
            checks.assert_same(run(call), expected, case.tol)
    checks.check_shape_rule(call)
    if case.grad and call.op.differentiable and call.op.gradient_rule is not None:
        checks.check_gradients(call)
    if call.op.batching_rule is not None and not call.op.effect:
        checks.check_batching(call)


@rows(lambda case: not isinstance(case, OpCase))
def test_program(family, case):
    tf.random.set_seed(None)  # An earlier program may have set one.
    recorded = results.load(family)[case.id]
    if isinstance(recorded, str):
        with pytest.raises(expected_error(recorded)):
            case.function(tf)
        return
    expected = [results.decode(entry) for entry in recorded]
    checks.assert_same(results.leaves(tf, case.function(tf)), expected, case.tol)
    if case.traced:
        traced = tf.function(lambda: case.function(tf), autograph=False)
        checks.assert_same(results.leaves(tf, traced()), expected, case.tol)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda name: f"{name}/")
def test_signatures_are_tensorflows(family):
    recorded = {k[3:]: v for k, v in results.load(family).items() if k.startswith("op ")}
    for op_type, expected in recorded.items():
        signature = find_op(op_type).signature
        assert {
            "inputs": [arg.name for arg in signature.inputs],
            "outputs": [arg.name for arg in signature.outputs],
            "attrs": {k: [a.kind, a.default is not REQUIRED] for k, a in signature.attrs.items()},
        } == expected, op_type


def test_every_op_has_a_case():
    covered = {op for module in FAMILIES.values() for case in module.CASES for op in case.covers}
    for module in FAMILIES.values():
        covered |= set(getattr(module, "TESTED_ELSEWHERE", ()))
    # Ops that only the compiler makes start with an underscore, and have tests beside it.
    assert {name for name in all_ops() if not name.startswith(("_", "Test"))} - covered == set()
