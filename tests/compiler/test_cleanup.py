import numpy as np
import pytest

import headrace as tf
from headrace._engine.compiler.pipeline import cleaned, optimize, specialize
from headrace._engine.core.function import Function
from tests.compiler.running import op_types, step_through, traced

VECTOR, ROWS = tf.TensorSpec([3]), tf.TensorSpec([None, 3])


def clean_ops(python_function, *specs):
    return op_types(cleaned(traced(python_function, *specs)[0]))


def test_identities_constants_and_repeated_work_go():
    table = tf.constant(np.arange(300, dtype=np.float32).reshape(100, 3))

    def program(x):
        x = tf.stop_gradient(tf.identity(x)) * 1.0
        return tf.exp(x) + tf.exp(-(-x)) * tf.reduce_sum(tf.sqrt(table), 0)  # noqa: B002

    assert clean_ops(program, VECTOR) == ["Exp", "Mul", "AddV2"]


def test_nothing_that_changes_a_result_is_simplified():
    assert clean_ops(lambda x: x * 0.0, VECTOR) == ["Mul"]
    assert clean_ops(lambda x: x + 0.0, VECTOR) == ["AddV2"]
    assert clean_ops(lambda x: x + 1e-30 + 1.0, VECTOR) == ["AddV2", "AddV2"]
    assert clean_ops(lambda x: x * tf.ones([2, 3]), VECTOR) == ["Mul"]
    assert clean_ops(lambda x: (x * 0.0, x * -0.0), VECTOR) == ["Mul", "Mul"]


def test_transposes_merge():
    def there_and_back(x):
        return tf.transpose(tf.transpose(x, [1, 2, 0]), [2, 0, 1])

    assert clean_ops(there_and_back, tf.TensorSpec([None, 2, 3])) == []


def test_large_results_are_not_folded():
    assert "Mul" in clean_ops(lambda: tf.range(2000.0)[:, None] * tf.range(2000.0))


def test_reads_are_shared_until_a_write():
    first, second = tf.Variable([1.0, 2, 3]), tf.Variable([1.0, 2, 3])

    def program(x):
        total = first + first
        second.assign(x)
        return total + first + second

    assert clean_ops(program, VECTOR).count("ReadVariableOp") == 1


def test_an_argument_may_be_a_captured_variable():
    variable = tf.Variable([1.0, 2.0])

    @tf.function
    def program(other):
        before = variable * 2
        tf.raw_ops.AssignVariableOp(resource=other, value=before + 1)
        return variable * 3

    assert [program(variable.handle).numpy()[0] for _ in range(4)] == [9, 21, 45, 93]


def test_a_counter_keeps_its_atomic_update():
    total = tf.Variable([0.0, 0, 0])
    assert "AssignAddVariableOp" in clean_ops(lambda x: total.assign_add(x), VECTOR)


def test_a_fed_tensor_is_not_taken_for_a_constant():
    with tf.Graph().as_default() as graph:
        sizes = tf.constant([2, 3])
        count = tf.shape(tf.reshape(tf.range(6), sizes))[0] * 10
        length = tf.raw_ops.Shape(input=tf.reshape(tf.range(6), sizes))
    function = optimize(Function("fed", graph, [sizes], [length]))
    assert step_through(function, [np.array([3, 2], np.int32)])[0].tolist() == [3, 2]
    assert step_through(optimize(Function("plain", graph, [], [count])), []) == [20]


def test_a_check_that_only_a_control_edge_needs_still_runs():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.int32)
        with tf.control_dependencies([1 // x + 1]):
            y = tf.identity(x)
        assert session.run(y, {x: 2}) == 2
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"FloorDiv.*division by zero"):
            session.run(y, {x: 0})


def test_a_failure_waits_for_the_branch_that_has_it():
    zero = tf.constant(0)

    @tf.function
    def program(flag):
        return tf.cond(flag, lambda: 1 // zero, lambda: zero + 7)

    assert program(tf.constant(False)) == 7
    with pytest.raises(tf.errors.InvalidArgumentError):
        program(tf.constant(True))


def test_specializing_folds_shapes_and_branches():
    def program(x):
        rows = tf.shape(x)[0]
        return tf.cond(rows > 2, lambda: tf.reshape(x, [rows * 3]), lambda: x[0])

    function, _ = traced(program, ROWS)
    assert op_types(specialize(optimize(function), [(4, 3)])) == ["Reshape"]
    assert specialize(function, [(1, 3)]).outputs[0].shape == [3]


def test_loops_keep_the_shapes_that_do_not_change():
    def program(x):
        def body(i, same, growing):
            return i + 1, same * 2, tf.concat([growing, same], 0)

        shapes = [tf.TensorShape([]), ROWS.shape, ROWS.shape]
        return tf.while_loop(lambda i, *_: i < 3, body, [0, x, x], shapes)[1:]

    function, captured = traced(program, ROWS)
    args = [np.ones((2, 3), np.float32), *captured]
    exact = specialize(function, [x.shape for x in args])
    assert [x.shape.as_list() for x in exact.outputs] == [[2, 3], [None, 3]]
    assert [x.shape for x in step_through(exact, args)] == [(2, 3), (8, 3)]


def test_deep_graphs_need_no_recursion():
    def program(x):
        for _ in range(1500):
            x = tf.identity(x + 1)
        return x

    function, _ = traced(program, VECTOR)
    result = step_through(optimize(function), [np.zeros(3, np.float32)], native=True)
    assert result[0].tolist() == [1500] * 3


def test_loops_and_branches_compute_only_what_is_read():
    def program(x):
        def body(i, used, unused):
            return i + 1, used * 2, tf.exp(unused)

        y = tf.while_loop(lambda i, *_: i < 3, body, [0, x, x])[1]
        return tf.cond(x[0] > 0, lambda: (tf.exp(y), y), lambda: (tf.exp(x), x))[1]

    function, captured = traced(program, VECTOR)
    clean = cleaned(function)
    inner = [kind for node in clean.nodes for f in node.functions() for kind in op_types(f)]
    assert "Mul" in inner
    assert "Exp" not in inner
    assert step_through(clean, [np.ones(3, np.float32), *captured])[0].tolist() == [8, 8, 8]


def test_handles_are_told_apart_by_their_variables_and_not_their_nodes():
    ops = tf.raw_ops

    def handle(name):
        return ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name=name)

    def last_value_of_first(first, second):
        ops.AssignVariableOp(resource=first, value=1)
        ops.AssignVariableOp(resource=second, value=2)
        return ops.ReadVariableOp(resource=first, dtype=tf.int32)

    captured, anonymous = handle("told_apart"), "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
    assert tf.function(lambda: last_value_of_first(captured, handle("told_apart")))() == 2
    assert tf.function(lambda: last_value_of_first(handle(anonymous), handle(anonymous)))() == 1
