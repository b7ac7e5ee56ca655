"""Endless loops stop at Ctrl-C, and a lack of memory is an error that the process outlives."""

import contextlib
import signal
import subprocess
import sys

import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1


def _native_loop(x):
    return tf.while_loop(lambda x: x > 0, lambda x: [x + 1], [x])[0]


def _growing_loop(x):
    def body(x, seen):
        return x, tf.concat([seen, [x]], 0)[-3:]

    shapes = tf.TensorShape([]), tf.TensorShape([None])
    return tf.while_loop(lambda x, _: x > 0, body, (x, tf.zeros([0])), shapes)[1]


def _string_loop(x):
    return tf.while_loop(
        lambda x: x > 0, lambda x: [tf.strings.to_number(tf.strings.as_string(x))], [x]
    )[0]


def _nested_loop(x):
    return tf.while_loop(lambda x: x > 0, lambda x: [_native_loop(x)], [x])[0]


def _in_function(loop):
    function = tf.function(loop, autograph=False)
    return lambda x: function(tf.constant(x))


def _in_session(loop):
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [])
        y, session = loop(x), v1.Session()
    return lambda value: session.run(y, {x: value})


@contextlib.contextmanager
def _interrupted():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.15)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("runner", [_in_function, _in_session])
@pytest.mark.parametrize("loop", [_native_loop, _growing_loop, _string_loop, _nested_loop])
def test_ctrl_c_stops_an_endless_loop(loop, runner):
    run = runner(loop)
    expected = run(0.0)
    with _interrupted():
        run(1.0)
    np.testing.assert_array_equal(run(0.0), expected)


def test_slow_iterations_after_quick_ones_still_look_for_ctrl_c():
    done, matrix = tf.Variable(0), tf.ones([800, 800]) / 800

    def slow(x):
        done.assign_add(1)
        return [x @ matrix]

    @tf.function(autograph=False)
    def run(count, limit):
        total = tf.while_loop(lambda i: i < count, lambda i: [i + 1], [0])[0]
        start = matrix + 0 * tf.cast(total, tf.float32)
        return tf.while_loop(lambda x: done < limit, slow, [start])

    run(tf.constant(0), tf.constant(0))
    with _interrupted():
        run(tf.constant(100_100), tf.constant(250))
    assert done < 250


HUGE = 1 << 23  # Its square is more than an address space holds.


def _result(x):
    return x[:, None] * x


def _temporary(x):
    return tf.reverse(_result(x), [1])[0]


def _in_loop(x):
    return tf.while_loop(lambda x: x[0] == 0, lambda x: [_temporary(x) + 1], [x])[0]


def _in_numpy(x):
    return tf.cumsum(_result(tf.cast(x, tf.complex64)))[0]


def _filled(x):
    return tf.fill([tf.size(x)] * 2, x[0])


def _random(x):
    return tf.random.normal([tf.size(x)] * 2)


@pytest.mark.parametrize("compute", [_result, _temporary, _in_loop, _in_numpy, _filled, _random])
def test_a_tensor_too_large_for_memory_is_an_error(compute):
    with tf.Graph().as_default():
        fed = v1.placeholder(tf.float32, [None])
        result, session = compute(fed), v1.Session()
    for run in compute, tf.function(compute), lambda x: session.run(result, {fed: x}):
        for _ in range(3):  # Interpreted, and then planned.
            with pytest.raises(tf.errors.ResourceExhaustedError):
                run(tf.zeros([HUGE]))
        assert np.size(run(tf.zeros([2]))) in (2, 4)


@pytest.mark.parametrize("shape", [[1 << 48], 1 << 48, tf.TensorShape([2, 1 << 47])], ids=str)
def test_a_size_beyond_int32_does_not_wrap_around(shape):
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.zeros(shape)


def test_a_constant_too_large_for_memory_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.constant(1.0, shape=[HUGE, HUGE])


def test_a_variable_is_whole_and_free_after_memory_ran_out():
    total = tf.Variable(0.0)
    step = tf.function(lambda x: total.assign_add(tf.reduce_sum(_temporary(x))))
    for _ in range(3):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            step(tf.ones([HUGE]))
    assert step(tf.ones([2])) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_lack_of_scratch_memory_is_an_error():
    program = """
import resource
import headrace as tf

x = tf.zeros([1 << 23], tf.int32) + 1
tf.unique(x[:9])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
# There is room for the 64 MB of results, but not for the kernel's 256 MB hash table.
resource.setrlimit(resource.RLIMIT_AS, [used + (160 << 20)] * 2)
try:
    tf.unique(x)
except tf.errors.ResourceExhaustedError as error:
    print("working memory" in error.message, tf.unique(x[:9]).y.numpy())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env={})
    assert done.stdout == "True [1]\n", done.stderr
