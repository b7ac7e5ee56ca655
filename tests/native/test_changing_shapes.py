"""A plan that is replayed from a trace of sizes equals one that is lowered anew."""

import math

import numpy as np
import pytest

import headrace as tf
from headrace._engine.backends.cpu.lowering import implied_attrs
from headrace._engine.backends.cpu.single_op import OpPlanner, build_plan
from headrace._engine.backends.cpu.sizes import Trace, unpinned
from headrace._engine.core.lookup import find_op
from tests.native.planning import assert_same, normal

WINDOW = {"ksize": (1, 3, 3, 1), "strides": (1, 2, 2, 1), "padding": "SAME"}
CONV = {"strides": (1, 1, 1, 1), "padding": "SAME"}
CASES = {
    "AddV2": (lambda m, n: [normal(m, n), normal(n)], {}),
    "Mul": (lambda m, n: [normal(m, 1, 4), normal(n, 1)], {}),
    "Sum": (lambda m, n: [normal(m, n, 3), np.int32([0, 2])], {}),
    "Mean": (lambda m, n: [normal(m, n), np.int32([0])], {}),
    "Softmax": (lambda m, n: [normal(m, n)], {}),
    "MatMul": (lambda m, n: [normal(m, n), normal(m, 8)], {"transpose_a": True}),
    "Transpose": (lambda m, n: [normal(m, 3, n), np.int32([2, 0, 1])], {}),
    "Pad": (lambda m, n: [normal(m, n), np.int32([[1, 0], [2, 3]])], {}),
    "Reshape": (lambda m, n: [normal(m, n, 2), np.int32([-1, 2])], {}),
    "Conv2D": (lambda m, n: [normal(1, m, n, 3), normal(3, 3, 3, 8)], CONV),
    "MaxPool": (lambda m, n: [normal(1, m, n, 4)], WINDOW),
}


@pytest.mark.parametrize("op_type", CASES)
def test_replayed_plans_give_the_same_bits(op_type):
    make, given = CASES[op_type]
    op = find_op(op_type)
    attrs = implied_attrs(op_type, make(2, 2)) | given
    planner = OpPlanner(op, attrs)
    for m, n in np.random.default_rng(0).integers(1, 24, (50, 2)).tolist():
        arrays = make(m, n)
        (actual,) = planner(arrays).run(arrays)
        (expected,) = build_plan(op, attrs, arrays).run(arrays)
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_most_new_shapes_are_not_lowered():
    op = find_op("MatMul")
    planner = OpPlanner(op, implied_attrs("MatMul", [normal(1, 1)] * 2))
    for rows in range(10, 110):
        planner([normal(rows, 8), normal(8, 8)])
    (maker,) = planner._makers.values()
    assert maker.replayed > 80


def test_sizes_that_stop_matching_are_still_refused():
    spec = tf.TensorSpec([None, None])
    function = tf.function(lambda x, y: tf.tanh(x @ y), input_signature=[spec, spec])
    for size in range(2, 20):
        x, y = normal(3, size), normal(size, 4)
        assert_same(function(x, y), np.tanh(x @ y))
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        function(normal(3, 21), normal(22, 4))


def test_a_trace_holds_while_its_comparisons_do():
    trace = Trace([10, 4])
    x, y = trace.inputs
    results = [max(x, 6) * 2, -(-x // 3), -x % 4, unpinned(math.gcd, x, 14), len(range(y))]
    trace.close()
    *places, pinned = trace.template(results)
    values = np.frombuffer(trace.replay([7, 4]), np.int64)
    assert ([values[place] for place in places], pinned) == ([14, 3, 1, 7], 4)
    assert trace.replay([5, 4]) is None
    assert trace.replay([10, 5]) is None
    assert x + 1 == 11
