"""What libraries rely on in functions, variables and test cases."""

import concurrent.futures

import numpy as np
import pytest

import headrace as tf


def test_a_function_shows_the_attributes_of_its_callable():
    class Scale(tf.Module):
        def __call__(self, x):
            return self.factor * x

    module = Scale()
    function = tf.function(module)
    module.factor = tf.Variable(2.0)
    assert function.factor is module.factor
    assert not hasattr(function, "other")


def test_a_function_is_decorated_only_before_tracing():
    function = tf.function(lambda x: x + 1)
    function._decorate(lambda inner: lambda x, y: inner(x) * y)
    assert function(tf.constant(1), y=3) == 6
    with pytest.raises(ValueError, match="after they have been traced"):
        function._decorate(lambda inner: inner)


def test_references_are_keys_of_nests():
    values = {tf.Variable(n).ref(): n for n in range(3)}
    doubled = tf.nest.map_structure(lambda n: 2 * n, values)
    assert all(key.deref() * 2 == value for key, value in doubled.items())


def test_operators_read_a_variable_subclass_through_value():
    class Fixed(tf.Variable):
        dtype = tf.int32

        def value(self):
            return tf.constant(3)

    tf.register_tensor_conversion_function(Fixed, lambda *args, **kwargs: tf.constant(0))
    assert [1 + Fixed(), -Fixed(), Fixed() * 2] == [4, -3, 6]


@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
def test_cudnn_rnn_follows_its_formulas(mode):
    rng, gates = np.random.default_rng(0), {"lstm": 4, "gru": 3}.get(mode, 1)
    shapes = (3, 2, 4), (2, 5), (2, 5), (gates, 5, 4), (gates, 5, 5), (gates, 1, 5), (gates, 1, 5)
    x, h, c, *weights = (rng.standard_normal(shape) for shape in shapes)
    params = tf.constant(np.concatenate([each.ravel() for each in weights]))
    inputs = {"input": x, "input_h": h[None], "input_c": c[None], "rnn_mode": mode}
    for row in x:
        a, b = row @ weights[0].mT + weights[2], h @ weights[1].mT + weights[3]
        gate = 1 / (1 + np.exp(-a - b))
        if mode == "lstm":
            c = gate[1] * c + gate[0] * np.tanh(a[2] + b[2])
            h = gate[3] * np.tanh(c)
        elif mode == "gru":
            h = gate[1] * h + (1 - gate[1]) * np.tanh(a[2] + gate[0] * b[2])
        else:
            h = np.tanh(a + b)[0] if mode == "rnn_tanh" else np.maximum(a + b, 0)[0]

    def last(params):
        return tf.raw_ops.CudnnRNN(params=params, **inputs).output[-1]

    np.testing.assert_allclose(last(params), h)
    np.testing.assert_allclose(tf.function(last)(params), h)
    padded = inputs | {"input": np.concatenate([x, x]), "sequence_lengths": [3, 3]}
    output, final, *_ = tf.raw_ops.CudnnRNNV3(params=params, **padded)
    np.testing.assert_allclose([output[2], output[3], final[0]], [h, 0 * h, h])
    if mode == "rnn_tanh":
        np.testing.assert_allclose(*tf.test.compute_gradient(last, [params]), atol=1e-3)


@pytest.mark.parametrize("wrap", [tf.function, lambda function: function])
def test_a_critical_section_keeps_threads_apart(wrap):
    section, count = tf.CriticalSection(), tf.Variable(0)

    def add_slowly():
        ones = tf.reduce_max(tf.random.uniform([20_000], 1, 2, tf.int32) + count * 0)
        return count.assign(count + tf.numpy_function(np.int32, [ones], tf.int32))

    step = wrap(lambda: section.execute(add_slowly))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: step(), range(40)))
    assert count == 40
    with pytest.raises(ValueError, match="deadlock"):
        section.execute(lambda: section.execute(add_slowly))


def test_a_critical_section_runs_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        count = tf.Variable(1)
        result = tf.CriticalSection().execute(lambda: (count.assign_add(2), tf.no_op()))
        session.run(count.initializer)
        assert [session.run(result)[0] for _ in range(2)] == [3, 5]


class ShapeErrorTest(tf.test.TestCase):
    def test_incompatible_shapes(self):
        with self.assertRaisesIncompatibleShapesError():
            tf.ones(2) + tf.ones(3)
        with self.assertRaisesOpError("with 6 values, but the requested shape has 4"):
            tf.reshape(tf.ones(6), [2, 2])


def test_each_module_says_which_of_its_attributes_to_ignore():
    class Secretive(tf.Module):
        _TF_MODULE_IGNORED_PROPERTIES = tf.Module._TF_MODULE_IGNORED_PROPERTIES | {"hidden"}

    outer = tf.Module()
    outer.inner = Secretive()
    outer.inner.hidden, outer.inner.shown = tf.Variable(1), tf.Variable(2)
    assert outer.variables == (2,)
    assert [child.name for child in outer._unconditional_checkpoint_dependencies] == ["inner"]
