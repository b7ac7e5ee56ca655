import numpy as np
import pytest

import headrace as tf

WRAPPERS = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["plain", "traced"])


def derivative(f):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return slope


@WRAPPERS
@pytest.mark.parametrize("outer", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_third_derivative_through_calls(wrap, outer):
    f = wrap(lambda x: x * x * x * x)
    assert float(outer(derivative(wrap(derivative(derivative(f)))))(tf.constant(2.0))) == 48


@WRAPPERS
def test_custom_gradient_keeps_its_closure_and_variables(wrap):
    v = tf.Variable(3.0)

    @tf.custom_gradient
    def f(x):
        unused_forward = x + 10.0
        return x * v, lambda g, variables: (g * unused_forward, [g * 7.0])

    x, call = tf.constant(1.0), wrap(wrap(lambda x: f(x) * 2.0))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = call(x)
    assert [float(g) for g in tape.gradient(y, [x, v])] == [22, 14]


@WRAPPERS
def test_recomputing_and_passing_through(wrap):
    v = tf.Variable(3.0)
    f = wrap(
        lambda x: tf.recompute_grad(lambda a: a * a * v)(x) + tf.grad_pass_through(tf.floor)(x)
    )
    x = tf.constant(1.5)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    assert [float(g) for g in tape.gradient(y, [x, v])] == [10, 2.25]


def test_what_a_tape_watches():
    trained, frozen, x = tf.Variable(1.0), tf.Variable(2.0, trainable=False), tf.constant(3.0)
    with tf.GradientTape(persistent=True) as tape:
        y = trained * frozen * x + tf.stop_gradient(trained)
        with tape.stop_recording():
            hidden = trained * 5.0
        y += hidden
    gradients = tape.gradient(y, {"t": trained, "f": frozen, "x": x})
    assert (float(gradients["t"]), gradients["f"], gradients["x"]) == (6, None, None)
    assert float(tape.gradient(y, frozen, unconnected_gradients="zero")) == 0
    assert [v is trained for v in tape.watched_variables()] == [True]


def test_a_tape_is_spent_by_one_gradient():
    v = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = v * v
    tape.gradient(y, v)
    with pytest.raises(RuntimeError, match="persistent"):
        tape.gradient(y, v)


def test_gathered_rows_give_sparse_gradients():
    table = tf.Variable(tf.ones([4, 2]))
    with tf.GradientTape() as tape:
        y = tf.gather(table, [1, 1]) + tf.gather(table, [3, 0])
    gradient = tape.gradient(y, table)
    assert isinstance(gradient, tf.IndexedSlices)
    np.testing.assert_array_equal(tf.convert_to_tensor(gradient)[:, 0], [1, 2, 0, 1])


def test_graph_gradients_stop_and_override():
    tf.RegisterGradient("TestTripled")(lambda op, g: 3.0 * g)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        a = tf.constant(1.0)
        with graph.gradient_override_map({"Identity": "TestTripled"}):
            b = 2.0 * tf.identity(a)
        total = tf.gradients(a + b, [a, b])
        partial = tf.gradients(a + b, [a, b], stop_gradients=[a, b])
        assert session.run([total, partial]) == [[7, 1], [1, 1]]
