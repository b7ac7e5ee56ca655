"""Corners of TensorFlow's behaviour that ordinary programs rely on."""

import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1


@pytest.fixture
def session():
    with tf.Graph().as_default(), v1.Session() as session:
        yield session


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([np.float32(1), 2.0], tf.float32),
        ([np.float32(1), 1], tf.float32),
        ([np.float64(1), 2.0], tf.float64),
        ([np.int64(1), 2.5], tf.float32),
        ([np.int32(1), 2], tf.int32),
        ([np.array([1])], tf.int32),
        ([np.uint8(1)], tf.int32),
        ([np.int64(2**40)], tf.int64),
    ],
)
def test_lists_of_numpy_values_are_not_promoted(value, dtype):
    assert tf.constant(value).dtype == dtype


def test_round_gives_a_tensor():
    assert round(tf.constant(1.5)).numpy() == 2


def test_keywords_arrive_sorted_whichever_call_traces():
    stack = tf.function(lambda **parts: tf.stack(list(parts.values())))
    assert stack(b=tf.constant(1), a=tf.constant(2)).numpy().tolist() == [2, 1]


def test_specs_that_differ_in_name_get_their_own_traces():
    identity = tf.function(lambda x: x)
    for name in "ab":
        concrete = identity.get_concrete_function(tf.TensorSpec([None], name=name))
        assert concrete.inputs[0].name == f"{name}:0"


def test_a_traced_graph_describes_its_function():
    weight = tf.Variable(1.0)
    concrete = tf.function(lambda x: {"y": x * weight}).get_concrete_function(tf.TensorSpec([2]))
    assert concrete.graph.structured_outputs["y"] is concrete.outputs[0]
    assert concrete.graph.trainable_variables[0] is weight
    assert "-> {'y': TensorSpec(shape=(2,)" in concrete.pretty_printed_signature()


def test_custom_gradient_gets_arrays_as_tensors_in_a_graph():
    scale = tf.custom_gradient(lambda x: (x * x.dtype.size, lambda upstream: upstream))
    assert tf.function(lambda: scale(np.ones(())))().numpy() == 8


def test_the_name_of_a_reference_variable_stands_for_its_value(session):
    variable = v1.Variable([1.0], name="w", use_resource=False)
    session.run(variable.initializer)
    found = session.graph.get_tensor_by_name("w:0")
    session.run(v1.assign(found, [2.0]))
    found += 1
    assert session.run(["w:0", found]) == [2, 3]


def test_feeding_a_reference_variable_reaches_its_readers(session):
    variable = v1.Variable(1.0, name="w", use_resource=False)
    doubled = variable * 2
    session.run(variable.initializer)
    assert [session.run(doubled, feed) for feed in ({variable: 3}, {"w:0": 4}, {})] == [6, 8, 2]


def test_initialized_value_works_before_and_after_initialization(session):
    first = v1.Variable(2.0)
    second = v1.Variable(first.initialized_value() * 2)
    session.run(second.initializer)
    assert session.run(second) == 4
    first.load(5.0)
    session.run(second.initializer)
    assert session.run(second) == 10


def test_a_feed_that_overflows_is_a_type_error(session):
    number = v1.placeholder(tf.int32)
    with pytest.raises(TypeError, match="wider dtype"):
        session.run(number, {number: 2**40})


@pytest.mark.filterwarnings("error")
def test_passing_many_variables_is_silent():
    double = tf.function(lambda variable: variable * 2)
    variables = [tf.Variable(index) for index in range(8)]
    assert [int(double(variable)) for variable in variables] == list(range(0, 16, 2))
