"""Branches, loops and tensor lists inside a plan."""

import signal

import numpy as np
import pytest

import headrace as tf
from tests.native.planning import assert_same, check_planned, is_one_plan, normal


def count_to(limit, body, *state):
    return tf.while_loop(lambda i, *_: i < limit, lambda i, *s: (i + 1, *body(i, *s)), (0, *state))


@pytest.mark.parametrize("count", [0, 1, 7])
@pytest.mark.parametrize(
    "body",
    [
        lambda i, a, b: (b, a),
        lambda i, a, b: (b, a + b),
        lambda i, a, b: (a * 0.5 + b, a * 0.5 + b),
        lambda i, a, b: (tf.tanh(a @ b), tf.transpose(a)),
        lambda i, a, b: (tf.ones([3, 3]), b + a),
        lambda i, a, b: (a + tf.exp(b @ b / 9), b),
        lambda i, a, b: (tf.cond(i % 2 == 0, lambda: a + b, lambda: a), b * 0.9),
        lambda i, a, b: (count_to(i, lambda j, c: (c * 0.5 + a,), b)[1], tf.sin(a)),
    ],
)
def test_loops_carry_values(body, count):
    check_planned(
        lambda n, a, b: count_to(n, body, a, b), count, normal(3, 3), normal(3, 3, seed=1)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_scalar_loops(dtype):
    def body(i, x, y):
        bigger = tf.where((x > y) & (i != 3) | (x <= -y), x - y, -x)
        return tf.minimum(bigger * 3 + tf.cast(i, dtype), 1000), tf.maximum(y - 1, -x)

    check_planned(lambda n, x, y: count_to(n, body, x, y), 20, dtype(5), dtype(2))


def test_branches():
    def choose(index, x):
        first = tf.cond(index > 0, lambda: (x + 1, x), lambda: (x @ x, x))
        branches = [lambda: x * 2, lambda: first[0], lambda: tf.zeros([2, 2])]
        return first, tf.switch_case(index, branches)

    x = tf.constant(normal(2, 2))
    function = check_planned(choose, 0, x)
    for index in map(tf.constant, [1, 2, -1, 5, 0]):
        assert_same(function(index, x), choose(index, x))


def test_values_that_change_shape_leave_the_loop_to_python():
    def grow(x):
        body = lambda x: [tf.concat([x, x * 2], 0)]  # noqa: E731
        return tf.while_loop(lambda x: tf.size(x) < 20, body, [x], [tf.TensorShape([None])])

    check_planned(grow, [1.0, 2.0], native=False)


def test_loops_and_branches_assign_variables():
    v, odd = tf.Variable([1.0, 2.0]), tf.Variable(0)

    def body(i, total):
        before = v.read_value()
        v.assign(before * 2)
        tf.cond(i % 2 == 1, lambda: odd.assign_add(1), lambda: odd.read_value())
        return (total + before,)

    function = tf.function(lambda n: count_to(n, body, tf.zeros(2))[1], autograph=False)
    totals = [function(tf.constant(n)).numpy().tolist() for n in (3, 0, 2)]
    assert totals == [[7, 14], [0, 0], [24, 48]]
    assert (v.numpy().tolist(), int(odd)) == ([32, 64], 2)
    assert is_one_plan(function, tf.constant(1))


def test_invariant_work_does_not_run_for_a_loop_of_no_iterations():
    def loop(n, x, index):
        return count_to(n, lambda i, y: (y + tf.gather(x, index),), 0.0)

    check_planned(loop, 0, normal(3), 99)


def test_a_tensor_array_is_filled_and_read():
    def scan(x):
        rows = tf.TensorArray(tf.float32, 5).unstack(x)

        def body(i, out, h):
            h = tf.tanh(h + rows.read(i))
            return out.write(4 - i, h), h

        return count_to(5, body, tf.TensorArray(tf.float32, 5), tf.zeros(3))[1].stack()

    check_planned(scan, normal(5, 3))


def test_a_tensor_array_is_scattered_and_gathered():
    def shuffle(x, order):
        rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).scatter(order, x)
        start = tf.TensorArray(tf.float32, 4)
        return count_to(4, lambda i, out: (out.write(i, -rows.read(i)),), start)[1].gather(
            order[1:]
        )

    check_planned(shuffle, normal(4, 3), [2, 0, 3, 1])


def test_a_growing_tensor_array_leaves_the_plan_as_a_list():
    def squares(n):
        start = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        return count_to(n, lambda i, out: (out.write(i, i * i),), start)[1].stack()

    function = check_planned(squares, 4, native=False)
    assert_same(function(tf.constant(3000)), np.arange(3000, dtype=np.int32) ** 2)


def test_changing_a_list_leaves_its_earlier_value_alone():
    ops, shape = tf.raw_ops, tf.constant([2])

    def stacked(handle):
        return ops.TensorListStack(input_handle=handle, element_shape=shape, element_dtype="float")

    def loop(x):
        start = ops.TensorListFromTensor(tensor=x, element_shape=shape)

        def body(i, a, b):
            item = ops.TensorListGetItem(
                input_handle=start, index=0, element_shape=shape, element_dtype="float"
            )
            changed = ops.TensorListSetItem(input_handle=b, index=i, item=item * 3)
            b = tf.cond(i > 0, lambda: changed, lambda: b)
            return ops.TensorListSetItem(input_handle=a, index=i, item=item + 1), b

        _, a, b = count_to(3, body, start, start)
        return stacked(a), stacked(b), stacked(start)

    function, x = tf.function(loop, autograph=False), normal(3, 2)
    for _ in range(3):
        assert_same(function(x), (x[[0, 0, 0]] + 1, x[[0, 0, 0]] * np.float32([[1], [3], [3]]), x))


def recurrence(x, w):
    rows = tf.TensorArray(tf.float32, 6).unstack(x)

    def body(i, h, out):
        h = tf.tanh(h @ w + rows.read(i))
        return h, out.write(i, h)

    _, h, out = count_to(6, body, tf.zeros([2, 4]), tf.TensorArray(tf.float32, 6))
    return tf.reduce_sum(h) + tf.reduce_sum(out.stack() ** 2)


def gradients_of(loss):
    def gradients(*args):
        with tf.GradientTape() as tape:
            tape.watch(args)
            value = loss(*args)
        return tape.gradient(value, args)

    return gradients


def test_the_gradient_of_a_loop_is_native():
    check_planned(gradients_of(recurrence), normal(6, 2, 4), normal(4, 4))


def test_lists_pass_between_a_forward_and_a_backward_call():
    args = tf.constant(normal(6, 2, 4)), tf.constant(normal(4, 4))
    through_call = gradients_of(tf.function(recurrence, autograph=False))
    for _ in range(3):
        assert_same(through_call(*args), gradients_of(recurrence)(*args))


def test_an_error_in_a_loop_names_the_op():
    def loop(n, x):
        return count_to(n, lambda i, y: (y + tf.gather(x, i),), 0.0)

    function = check_planned(loop, 3, normal(3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2"):
        function(tf.constant(4), tf.constant(normal(3)))


def test_a_signal_interrupts_an_endless_loop():
    v = tf.Variable(0.0)

    def body(x):
        v.assign_add(1.0)
        return [x + 1]

    function = tf.function(lambda x: tf.while_loop(lambda x: x != 0, body, [x]), autograph=False)
    function(tf.constant(-1.0))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            function(tf.constant(0.5))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert is_one_plan(function, tf.constant(0.5))
    assert float(v) > 1
