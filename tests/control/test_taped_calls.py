"""A function that is called again and again under an eager tape is compiled, with its gradient."""

import numpy as np
import pytest

import headrace as tf


def looped(w, x):
    for _ in tf.range(3):
        x = tf.tanh(x @ w)
    return x


BODIES = {
    "dense": lambda w, x: tf.nn.softmax(tf.nn.relu(x @ w)) * x,
    "sparse": lambda w, x: tf.gather(w, tf.argmax(x, 1)),
    "argument": lambda w, x: x,
    "unconnected": lambda w, x: tf.stop_gradient(x @ w),
    "branch": lambda w, x: tf.cond(x[0, 0] > 0, lambda: tf.exp(x @ w), lambda: x * x + w[0]),
    "loop": looped,
    "assignment": lambda w, x: tf.exp(x @ w) * w.assign(w * 0.5)[0],
    "two_results": lambda w, x: (x @ w, tf.sin(x)),
    "with_labels": lambda w, x: (x @ w, tf.argmax(x, 1)),
}


def steps(body, wrap):
    random, found = np.random.default_rng(0), []
    w = tf.Variable(random.normal(size=(3, 3)).astype("float32"))
    function = wrap(lambda x: body(w, x))
    for step in range(9):
        x = tf.constant(random.normal(size=(2 + step % 2, 3)), tf.float32)
        with tf.GradientTape() as tape:
            if step != 6:
                tape.watch(x)
            y = tf.nest.flatten(function(x))[0]
            loss = tf.reduce_sum(tf.nest.flatten(function(y))[0] ** 2)
        w.assign(w * 0.9)  # The gradient is that of the values that were read.
        found += [y, *tape.gradient(loss, [w, x])]
    return found


@pytest.mark.parametrize("name", BODIES)
def test_gradients_are_those_of_eager_mode(name):
    traced = steps(BODIES[name], lambda f: tf.function(f, [tf.TensorSpec([None, 3])]))
    for actual, expected in zip(traced, steps(BODIES[name], lambda f: f), strict=True):
        assert type(actual) is type(expected)
        if expected is not None:
            pair = map(tf.convert_to_tensor, (actual, expected))
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5)


def test_the_tape_gets_one_record_and_higher_derivatives_still_work():
    cube, x = tf.function(lambda x: x * x * x), tf.Variable([2.0, 3.0])
    for _ in range(4):
        with tf.GradientTape() as tape:
            y = cube(x.value())
        records = len(tape._records)
        np.testing.assert_allclose(tape.jacobian(y, x), np.diag([12, 27]))
    assert records <= 3
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = cube(x.value())
        slope = inner.gradient(y, x)
    np.testing.assert_allclose(outer.gradient(slope, x), [12, 18])


def test_a_missing_gradient_is_an_error_only_when_asked_for():
    function, x = tf.function(lambda x: tf.raw_ops.PreventGradient(input=x)), tf.Variable(1.0)
    for _ in range(4):
        with tf.GradientTape() as tape:
            y = function(x.value())
    with pytest.raises(LookupError):
        tape.gradient(y, x)
