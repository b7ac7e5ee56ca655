"""Plans compute what eager execution does, whatever splits them."""

import gc
import weakref

import numpy as np
import pytest

import headrace as tf
from headrace import _native
from tests.native.planning import assert_same, check_planned, is_one_plan, normal, runner_of


def test_a_dense_network_is_one_plan():
    w, b = tf.Variable(normal(8, 5)), tf.constant(normal(5))
    check_planned(lambda x: tf.nn.softmax(tf.nn.relu(x @ w + b)), normal(3, 8))


def test_results_may_be_inputs_constants_views_and_repeats():
    def outputs(x):
        y = x @ x
        return x, y, y, tf.reshape(y, [-1]), tf.reshape(x, [2, 8]), tf.constant([1, 2]), tf.shape(y)

    check_planned(outputs, normal(4, 4))


def test_inputs_need_not_be_contiguous():
    function = check_planned(lambda x: x @ x + 1, normal(4, 4))
    x = normal(8, 4)[::2].T
    (result,) = runner_of(function, tf.constant(x))([x])
    assert_same(result, x @ x + 1)


def test_empty_arrays():
    check_planned(lambda x: tf.reduce_sum(x * 2 + 1, 0), normal(0, 3), native=None)


def test_the_arena_reuses_memory():
    def chain(x):
        for _ in range(20):
            x = x @ x
        return x

    x = np.eye(64, dtype=np.float32)
    (plan,) = runner_of(check_planned(chain, x), tf.constant(x)).plans.values()
    assert plan.arena_bytes <= 5 * x.nbytes


def test_an_op_without_a_native_kernel_runs_between_segments():
    def mixed(x):
        y = x @ x
        return (
            tf.numpy_function(np.sort, [y], tf.float32) @ y,
            tf.math.cumulative_logsumexp(x),
            "text",
        )

    check_planned(mixed, normal(4, 4), native=False)


def test_sizes_that_depend_on_data():
    def masked(x):
        y = tf.gather_nd(x, tf.where(x[:, 0] > 0))
        for _ in range(4):
            y = tf.nn.softmax(y @ tf.ones([3, 3]) + y)
        return y, tf.shape(y), x + 1

    function = tf.function(masked)
    for seed in [0, 0, 0, 1, 0, 2, 1, 1, 0, 3] * 2:
        x = tf.constant(normal(9, 3, seed=seed))
        assert_same(function(x), masked(x))


def test_a_wrong_static_shape_does_not_reach_native_code():
    def lying(x):
        y = tf.numpy_function(lambda x: x[: int(x[0])], [x], tf.float32)
        y.set_shape([2])
        return y * 2 + 1

    function = tf.function(lying)
    for count in [2, 2, 2, 3, 1]:
        x = np.float32([count, 5, 6, 7])
        assert_same(function(x), x[:count] * 2 + 1)


def test_changing_shapes_are_not_planned_and_recurring_ones_are():
    spec = tf.TensorSpec([None, 4])
    function = tf.function(lambda x: tf.nn.softmax(x @ tf.ones([4, 2])), input_signature=[spec])
    for rows in range(1, 40):
        function(normal(rows, 4))
    assert not runner_of(function, normal(1, 4)).plans
    function(normal(7, 4))
    assert is_one_plan(function, normal(1, 4))


def test_the_number_of_plans_is_bounded(monkeypatch):
    monkeypatch.setattr("headrace._engine.backends.cpu.runner._MAX_PLANS", 3)
    monkeypatch.setattr("headrace._engine.backends.cpu.runner._CALLS_PER_PLAN", 0)
    function = tf.function(lambda x: x + 1, input_signature=[tf.TensorSpec([None])])
    for size in range(10):
        for _ in range(3):
            assert_same(function(normal(size)), normal(size) + 1)
    assert len(runner_of(function, normal(1)).plans) == 3


def test_plans_die_with_their_function():
    w = tf.constant(normal(32, 32))
    function = check_planned(lambda x: x @ w, normal(8, 32))
    (plan,) = map(weakref.ref, runner_of(function, tf.constant(normal(8, 32))).plans.values())
    del function
    gc.collect()
    assert plan() is None


def test_bad_data_in_a_plan_is_worded_as_in_eager_mode():
    function = tf.function(lambda x, i: tf.gather(x * 2, i))
    x = tf.constant(normal(3, 2))
    for _ in range(3):
        function(x, tf.constant([0, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"GatherV2.*test_planner.py.*7"):
        function(x, tf.constant([0, 7]))


def test_running_out_of_memory():
    function = tf.function(lambda x: tf.reshape(x, [-1, 1, 1]) * x[:, None] * x)
    for _ in range(3):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            function(tf.zeros([1 << 17]))


def test_large_results_reuse_freed_memory():
    function = tf.function(lambda x: x + 1)
    x = tf.zeros([1 << 18])
    for _ in range(3):
        function(x)
    addresses = {function(x)._value.ctypes.data for _ in range(5)}
    assert len(addresses) == 1
    assert _native.cached_bytes() >= 1 << 20
    _native.release_cached_memory()
    assert _native.cached_bytes() == 0


def test_two_sessions_share_a_graph_but_not_its_variables():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None])
        v = tf.Variable([0.0, 0.0])
        step = v.assign_add(x * 2)
        sessions = [tf.compat.v1.Session() for _ in range(2)]
    for session in sessions:
        session.run(v.initializer)
    for _ in range(5):
        for scale, session in enumerate(sessions, 1):
            result = session.run(step, {x: [scale, 0]})
    assert result.tolist() == [20, 0]
    assert sessions[0].run(v).tolist() == [10, 0]
