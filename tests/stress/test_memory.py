"""Whatever a program makes and drops is freed."""

import collections
import gc
import importlib.util
import os
import weakref

import numpy as np
import pytest

import headrace as tf
from tests.saved_models import models
from tests.stress.harness import assert_leaves_nothing

v1 = tf.compat.v1
shared = tf.Variable(tf.ones([8, 8]))
WORK = {}


def work(function):
    WORK[function.__name__] = function
    return function


@work
def functions(index):
    own = tf.Variable(tf.fill([8, 8], float(index)))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            y = tf.nn.dropout(x @ shared @ own, 0.5, seed=index) + index
            if y[0, 0] > 0:
                y = -y
        own.assign_sub(tape.gradient(y, own))

    for _ in range(3):
        step(tf.ones([2, 8]))


@work
def functions_from_new_source(index):
    scope = {"tf": tf}
    exec(f"def f{index}(x): return tf.map_fn(lambda row: row + {index}, x)", scope)
    tf.function(scope[f"f{index}"])(tf.ones([2]))


class Layer(tf.Module):
    @tf.function
    def __call__(self, x):
        return x * self.scale


@tf.function
def apply(layer, variable):
    return layer(variable)


@work
def arguments_of_a_lasting_function(index):
    layer = Layer()
    layer.scale = tf.Variable(2.0)
    apply(layer, tf.Variable(1.0))


@work
def sessions(index):
    with tf.Graph().as_default():
        x, weights = v1.placeholder(tf.float32, [None, 8]), v1.get_variable("w", [8, 8])
        step = v1.train.GradientDescentOptimizer(0.1).minimize(x @ weights)
        session = v1.Session()
        session.run(v1.global_variables_initializer())
        for _ in range(3):
            session.run(step, {x: np.ones([2, 8])})


@work
def datasets(index):
    data = tf.data.Dataset.range(9).shuffle(4).map(lambda x: x + index, 2).cache().batch(2)
    next(iter(data.prefetch(1)))
    made = tf.data.Dataset.from_generator(lambda: [index], tf.int32)
    list(made.map(lambda x: tf.py_function(lambda y: y * y, [x], tf.int32)))


@work
def tables_and_tapes(index):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([f"{index}"], [1]), 0)
    tf.function(lambda: table.lookup(tf.constant("1")))()
    tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0).insert(index, 1)
    tf.queue.FIFOQueue(2, tf.int32).enqueue(index)
    doubled = tf.custom_gradient(lambda x: (x * 2, lambda upstream: upstream * index))
    with tf.GradientTape(persistent=True) as tape:
        y = doubled(shared[0, :2])
    tape.jacobian(y, shared)


@work
def checkpoints(index):
    checkpoint = tf.train.Checkpoint(shared=shared, own=tf.Variable(index))
    checkpoint.read(checkpoint.write("checkpoint"))


@work
def loaded_models(index):
    if not os.path.exists("model"):
        models.write_objects(tf, "model")
    model = tf.saved_model.load("model")
    for _ in range(3):
        model.signatures["serving_default"](rows=tf.constant(models.X))
    model.state()


@work
def loaded_graphs(index):
    if not os.path.exists("graph"):
        models.write_graph(tf, os.path.abspath("graph"))
    tf.saved_model.load("graph", ["serve"]).signatures["f"](rows=tf.constant(models.X))


@work
def errors(index):
    for function in (tf.gather, tf.function(tf.gather)):
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(shared, tf.constant(index + 8))


@pytest.mark.filterwarnings("ignore:.*traced again")
@pytest.mark.parametrize("name", WORK)
def test_nothing_is_left_behind(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_leaves_nothing(WORK[name])


def test_a_function_and_a_graph_do_not_keep_each_other_alive():
    lasting, graph = tf.function(lambda x: x + 1), tf.Graph()
    with graph.as_default():
        brief = tf.function(lambda x: x * 2)
        with v1.Session() as session:
            assert session.run(lasting(lasting(brief(tf.constant(3))))) == 8
        trace = weakref.ref(brief.get_concrete_function(tf.constant(3)))
    assert lasting.experimental_get_tracing_count() == 1
    del brief, session
    gc.collect()
    assert trace() is None
    graph = weakref.ref(graph)
    gc.collect()
    assert graph() is None


def test_a_function_does_not_keep_its_arguments_alive():
    layer = Layer()
    layer.scale, variable = tf.Variable(2.0), tf.Variable(3.0)
    concrete = apply.get_concrete_function(layer, variable)
    assert concrete.structured_input_signature[0][0] is layer
    assert {id(each) for each in concrete.variables} == {id(layer.scale), id(variable)}
    references = [weakref.ref(each) for each in (layer, variable)]
    del layer, variable
    gc.collect()
    assert [each() for each in references] == [None, None]
    assert concrete() == 6


def test_ever_changing_shapes_fill_only_bounded_caches(monkeypatch):
    for limit in ("op_sites._MAX_PLANS", "runner._MAX_PLANS", "single_op._MAX_PLANS"):
        monkeypatch.setattr(f"headrace._engine.backends.cpu.{limit}", 4)
    # The queue that earlier tests filled would evict their plans, and not these.
    monkeypatch.setattr("headrace._engine.backends.cpu.op_sites._oldest_first", collections.deque())
    function = tf.function(lambda x: tf.nn.softmax(x @ shared), [tf.TensorSpec([None, 8])])

    def call(index):
        for size in range(10 * index + 1, 10 * index + 11):
            function(np.ones([size, 8], np.float32))

    assert_leaves_nothing(call)


def test_dropped_keras_models_are_freed(run_program):
    if importlib.util.find_spec("keras") is None:
        pytest.skip("Keras is not installed")
    run_program("keras_models")


def test_new_objects_as_arguments_are_named_in_one_warning():
    function = tf.function(lambda x, activation: activation(x))
    with pytest.warns(RuntimeWarning, match="because activation changes") as caught:
        for _ in range(12):
            function(tf.ones([1]), lambda x: x)
    assert len(caught) == 1
