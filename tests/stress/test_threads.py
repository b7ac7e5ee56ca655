"""Many threads that share a function, a Session, a loaded model or a variable."""

import gc
import random
import runpy
import time

import numpy as np
import pytest

import headrace as tf
from tests.stress.harness import THREADS, in_threads

v1 = tf.compat.v1
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) - 5
ROUNDS = 25


def network(x, weights):
    y = tf.nn.relu(x @ weights)
    y = tf.cond(tf.shape(x)[0] > 2, lambda: y * 2, lambda: y)
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y + 1), (0, y))[1]
    return tf.map_fn(tf.reduce_sum, y)


def check_calls(call):
    def work(index):
        for step in range(ROUNDS):
            x = np.full([1 + (index + step) % 5, 4], index - step, np.float32)
            expected = np.maximum(x @ WEIGHTS, 0) * (2 if len(x) > 2 else 1) + 3
            np.testing.assert_array_equal(call(x), expected.sum(1))

    in_threads(work)


class Model(tf.Module):
    weights = None

    def compute(self, x):
        if self.weights is None:
            self.weights = tf.Variable(WEIGHTS)
        return network(x, self.weights)

    by_shape = tf.function(compute)
    relaxed = tf.function(compute, reduce_retracing=True)
    typed = tf.function(compute, input_signature=[tf.TensorSpec([None, 4], name="x")])


@pytest.mark.filterwarnings("ignore:.*traced again")
@pytest.mark.parametrize("method", ["by_shape", "relaxed", "typed"])
def test_a_function_from_its_first_call_on(method):
    model = Model()
    check_calls(lambda x: getattr(model, method)(tf.constant(x)))
    assert getattr(model, method).experimental_get_tracing_count() <= 6


def test_a_loaded_model_from_its_first_call_on(tmp_path):
    model = Model()
    tf.saved_model.save(model, tmp_path, model.typed)
    loaded = tf.saved_model.load(tmp_path)
    check_calls(lambda x: loaded.typed(x))
    loaded = tf.saved_model.load(tmp_path)
    check_calls(lambda x: loaded.signatures["serving_default"](x=tf.constant(x))["output_0"])
    assert in_threads(lambda _: tf.saved_model.load(tmp_path).typed(WEIGHTS.T * 0)[0]) == [9] * 8


def test_a_session_while_its_graph_grows(monkeypatch):
    monkeypatch.setattr("headrace._engine.backends.session._MAX_CACHED_CALLS", 2)
    with tf.Graph().as_default(), v1.Session() as session:
        x, weights = v1.placeholder(tf.float32, [None, 4]), v1.Variable(WEIGHTS)
        y = network(x, weights)
        session.run(weights.initializer)
        check_calls(lambda value: session.run(y, {x: value}))

        def extend(i):
            with session.graph.as_default():
                return [session.run((weights + i * j)[0, 0]) for j in range(8)]

        results = in_threads(extend)
        assert results == [[i * j - 5 for j in range(8)] for i in range(THREADS)]
        names = [node.name for node in session.graph.get_operations()]
        assert len(names) == len(set(names))


def test_gradients_of_a_shared_function():
    weights = tf.Variable(WEIGHTS)
    function = tf.function(lambda x: network(x, weights), [tf.TensorSpec([None, 4])])

    def gradient(index, function=function):
        with tf.GradientTape() as tape:
            y = function(tf.fill([3, 4], float(index)))
        return tape.gradient(y, weights).numpy().tolist()

    expected = [gradient(index, function.python_function) for index in range(THREADS)]
    assert in_threads(gradient) == expected
    assert in_threads(gradient) == expected


def looped(variable):
    body = lambda i: i + 1 + tf.cast(variable.assign_add(tf.ones([2, 3]))[0, 0] < 0, tf.int32)  # noqa: E731
    return tf.while_loop(lambda i: i < 1, body, [0])


ONES = np.ones([2, 3], np.float32)
UPDATES = {
    "assign_add": lambda v: v.assign_add(ONES),
    "assign_sub": lambda v: v.assign_sub(-ONES),
    "scatter_add": lambda v: v.scatter_add(tf.IndexedSlices(ONES, [1, 0])),
    "scatter_nd_add": lambda v: v.scatter_nd_add([[1], [0]], ONES),
    "in_a_branch": lambda v: tf.cond(v[0, 0] >= 0, lambda: v.assign_add(ONES), lambda: v + 0),
    "in_a_loop": looped,
    "beside_python": lambda v: v.assign_add(tf.numpy_function(np.ones_like, [v], tf.float32)),
    "after_a_read": lambda v: v.assign_add(tf.exp(v * 0)),
    "after_a_product": lambda v: v.assign_add(tf.exp(v * 0) @ tf.eye(3)),
    "after_a_read_and_numpy": lambda v: v.assign_sub(-tf.exp(tf.linalg.det(v[:, :2] * 0) + v * 0)),
    "descent": lambda v: tf.raw_ops.ResourceApplyGradientDescent(
        var=v.handle, alpha=1.0, delta=-ONES, use_locking=True
    ),
}


@pytest.mark.parametrize("mode", ["eager", "function", "session"])
@pytest.mark.parametrize("name", UPDATES)
def test_no_update_is_lost(name, mode):
    update = UPDATES[name]
    if mode == "session":
        with tf.Graph().as_default(), v1.Session() as session:
            variable = v1.Variable(0 * ONES)
            step = update(variable)
            session.run(variable.initializer)
            in_threads(lambda _: [session.run(step) for _ in range(ROUNDS)])
            total = session.run(variable)
    else:
        total = tf.Variable(0 * ONES)
        step = tf.function(update) if mode == "function" else update
        in_threads(lambda _: [step(total) for _ in range(ROUNDS)])
    np.testing.assert_array_equal(total, ONES * THREADS * ROUNDS)


@pytest.mark.parametrize("sizes", [1, 10**6], ids=["planned", "interpreted"])
def test_no_update_is_lost_by_a_function_of_any_shape(sizes):
    first, second = tf.Variable(0 * ONES), tf.Variable(0 * ONES)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def step(x):
        one = tf.exp(first * second * tf.reduce_sum(x))
        first.assign_add(one * tf.linalg.det(tf.eye(2) + first[:, :2] * 0))
        second.assign_add(one * tf.linalg.det(tf.eye(2) + second[:, :2] * 0))

    in_threads(lambda i: [step(tf.zeros([(i * ROUNDS + j) % sizes])) for j in range(ROUNDS)])
    np.testing.assert_array_equal([first, second], [ONES * THREADS * ROUNDS] * 2)


@pytest.mark.parametrize("seed", [1, 3, 7, 8])
def test_no_update_is_lost_among_ops_that_split_plans(seed):
    rng, variables = random.Random(seed), [tf.Variable(tf.zeros([2, 2])) for _ in range(3)]
    program = [(rng.randrange(7), rng.randrange(3), rng.random()) for _ in range(12)]
    updates = {
        0: lambda v, one: v.assign_add(one),
        1: lambda v, one: v.assign_add(one),
        5: lambda v, one: v.assign_sub(-(one @ tf.eye(2))),
        6: lambda v, one: tf.cond(v[0, 0] >= 0, lambda: v.assign_add(one + v * 0), lambda: v + 0),
    }
    detours = {
        2: lambda v, one: one * tf.linalg.det(tf.eye(2) + v * 0),
        3: lambda v, one: one @ (tf.eye(2) + v * 0),
        4: lambda v, one: one * tf.reduce_mean(tf.boolean_mask(one, one > 0)),
    }

    @tf.function(autograph=False)
    def step(x):
        ones = [tf.exp(tf.add_n(variables) * tf.reduce_sum(x))]
        for kind, index, place in program:
            result = (updates | detours)[kind](variables[index], ones[int(place * len(ones))])
            ones += [result] * (kind in detours)
        return ones

    in_threads(lambda _: [step(tf.zeros([1])) for _ in range(ROUNDS)])
    counts = [sum(k in updates and i == index for k, i, _ in program) for index in range(3)]
    assert [v[0, 0] for v in variables] == [THREADS * ROUNDS * count for count in counts]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_shared_state_hands_out_each_thing_once(wrap):
    items = iter(tf.data.Dataset.range(10**6).map(lambda x: x + 0, 2).prefetch(2))
    generator = tf.random.Generator.from_seed(1)
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)

    @wrap
    def step():
        item = next(items)
        table.insert(item, item)
        return item, generator.uniform_full_int([]), tf.random.uniform([], 0, 2**62, tf.int64, 7)

    rows = in_threads(lambda _: [step() for _ in range(ROUNDS)])
    columns = np.array([[int(x) % 2**62 for x in row] for part in rows for row in part]).T
    assert [len(set(column)) for column in columns] == [THREADS * ROUNDS] * 3
    assert table.size() == THREADS * ROUNDS


def test_threads_are_the_first_to_use_each_part(run_program):
    run_program("first_use")


def test_threads_convert_new_sources_while_collections_switch_between_them(tmp_path):
    def work(index):
        path = tmp_path / f"source{index}.py"
        path.write_text(f"def f(x):\n    return x + {index}\n" + "y = [[[1], [2]]]\n" * 500)
        assert int(tf.function(runpy.run_path(str(path))["f"])(tf.constant(1))) == index + 1

    gc.callbacks.append(switch := lambda phase, info: time.sleep(1e-4))
    try:
        in_threads(work)
    finally:
        gc.callbacks.remove(switch)
