import gc
import weakref

import numpy as np
import pytest

import headrace as tf


def test_traces_once_for_each_kind_of_argument():
    f = tf.function(lambda x, scale=2: x * scale)
    for _ in range(2):
        results = [
            f(tf.ones(2)),
            f(x=np.ones(2, np.float32)),
            f(tf.ones(2), 2),
            f(tf.ones(3)),
            f(tf.ones(2), 3),
        ]
    assert [float(result[0]) for result in results] == [2, 2, 2, 2, 3]
    assert f.experimental_get_tracing_count() == 3


def test_input_signature_converts_and_refuses():
    f = tf.function(lambda x: tf.reduce_sum(x["a"]), input_signature=[{"a": tf.TensorSpec([None])}])
    assert [float(f({"a": [1, 2]})), float(f({"a": tf.ones(5)}))] == [3, 5]
    assert f.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError, match="'x' must be"):
        f({"a": tf.ones([1, 1])})


def test_reduce_retracing_generalizes_shapes():
    f = tf.function(lambda x: tf.size(x), reduce_retracing=True)
    assert [int(f(tf.ones(n))) for n in range(1, 6)] == [1, 2, 3, 4, 5]
    assert f.experimental_get_tracing_count() == 2


def test_retracing_warns_once_and_names_the_argument():
    f = tf.function(lambda x, rate: x * rate)
    with pytest.warns(RuntimeWarning, match="because rate changes") as caught:
        for rate in range(12):
            f(tf.constant(1), rate)
    assert len(caught) == 1


def test_concrete_functions_take_names_and_know_their_outputs():
    f = tf.function(lambda x, y: {"sum": x + y, "nothing": None})
    concrete = f.get_concrete_function(tf.TensorSpec([None], name="first"), 1.0)
    assert concrete.output_shapes["sum"] == [None]
    assert concrete(tf.ones(2))["sum"].numpy().tolist() == [2, 2]
    assert concrete(first=tf.ones(1))["nothing"] is None
    with pytest.raises(TypeError):
        concrete(tf.ones(2), 2.0)


def test_effects_run_in_program_order_also_when_planned():
    v = tf.Variable(0.0)
    inner = tf.function(lambda: v.assign(v * 2.0))

    @tf.function
    def f():
        before = v.read_value()
        v.assign_add(1.0)
        inner()
        return before, v + 0.0

    assert [[float(x) for x in f()] for _ in range(5)] == [
        [0, 2],
        [2, 6],
        [6, 14],
        [14, 30],
        [30, 62],
    ]


def test_variables_are_made_on_the_first_call_only():
    class Model:
        scale = offset = None

        @tf.function
        def __call__(self, x):
            if self.scale is None:
                self.scale, self.offset = tf.Variable(tf.fill([], 2.0)), tf.Variable(x + 1.0)
            return self.offset.assign_add(x * self.scale)

    for model in (Model(), Model()):
        assert [float(model(tf.constant(1.0))) for _ in range(3)] == [4, 6, 8]
    with pytest.raises(ValueError, match="first call"):
        tf.function(lambda: tf.Variable(1.0))()


def test_traces_do_not_keep_their_objects_alive():
    class Model(tf.Module):
        @tf.function
        def __call__(self, other):
            return self.w * other.w

    model, other = Model(), tf.Module()
    model.w, other.w = tf.Variable(2.0), tf.Variable(3.0)
    assert float(model(other)) == 6
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_leaked_tensor_says_where_it_came_from():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    with pytest.raises(TypeError, match=r"out of scope.*test_functions.py"):
        leaked[0] * 2


def test_a_run_time_error_names_the_line_that_made_the_op():
    f = tf.function(lambda a, b: a + b, input_signature=[tf.TensorSpec([None])] * 2)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"test_functions.py:\d+.*\(2,\) and \(3,\)"
    ):
        f(tf.ones(2), tf.ones(3))


def test_deep_graphs_need_no_recursion():
    @tf.function
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in range(3000):
                y = -y
        return tape.gradient(y, x)

    assert float(f(tf.constant(1.0))) == 1
