"""The kinds of fault that TensorFlow's users report. Expected values come from the mathematics."""

import enum
import os

import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1


def check(function, arguments, expected, rtol=1e-6):
    """Eagerly, interpreted and planned."""
    traced, arguments = tf.function(function), [tf.convert_to_tensor(x) for x in arguments]
    for run in (function, traced, traced, traced):
        np.testing.assert_allclose(np.asarray(run(*arguments), float), expected, rtol, 1e-30)


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.convert_to_tensor(tape.gradient(y, x))

    return gradient


def zero_ids(x):
    return tf.zeros(len(x), tf.int32)


MEANS = {
    "reduce_mean": lambda x: tf.reduce_mean(x, 0),
    "moments": lambda x: tf.nn.moments(x, [0])[0],
    "segment_mean": lambda x: tf.math.segment_mean(x, zero_ids(x))[0],
    "unsorted_segment_mean": lambda x: tf.math.unsorted_segment_mean(x, zero_ids(x), 1)[0],
    "norm": lambda x: tf.cast(tf.norm(x / 64, axis=0), tf.float32) * (64 / len(x) ** 0.5),
    "logsumexp": lambda x: tf.cast(tf.reduce_logsumexp(x, 0), tf.float32) - np.log(len(x)),
}
SUMS = {
    "cumsum": lambda x: tf.cumsum(x)[-1],
    "einsum": lambda x: tf.einsum("ab->b", x),
    "scatter_nd": lambda x: tf.scatter_nd(zero_ids(x)[:, None], x, [1, 2])[0],
    "segment_sum": lambda x: tf.math.unsorted_segment_sum(x, zero_ids(x), 1)[0],
    "gather_gradient": lambda x: gradient_of(lambda v: tf.gather(v, zero_ids(x)) * x)(x[:1])[0],
}


@pytest.mark.parametrize(
    ("dtype", "count", "rtol"), [("float32", 400_000, 1e-4), ("float16", 70_000, 1e-2)]
)
@pytest.mark.parametrize("name", MEANS)
def test_the_mean_of_many_equal_values(name, dtype, count, rtol):
    check(MEANS[name], [np.full([count, 2], 201, dtype)], [201] * 2, rtol)


@pytest.mark.parametrize(
    ("dtype", "count", "rtol"), [("float32", 400_000, 1e-4), ("bfloat16", 2000, 1e-2)]
)
@pytest.mark.parametrize("name", SUMS)
def test_the_sum_of_many_equal_values(name, dtype, count, rtol):
    check(SUMS[name], [tf.cast(tf.fill([count, 2], 201), dtype)], [201 * count] * 2, rtol)


def test_many_weights_in_one_bin():
    weights = np.full(400_000, 201, np.float32)
    check(lambda x: tf.math.bincount(zero_ids(x), x), [weights], [201 * 400_000], 1e-4)


@pytest.mark.parametrize(("dtype", "value"), [("int8", 100), ("uint8", 200), ("int32", -(2**30))])
def test_the_mean_of_integers_whose_sum_overflows(dtype, value):
    check(tf.reduce_mean, [np.full(1000, value, dtype)], value, 0)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (tf.linalg.det, [[2, 6], [1, 3]], [[3, -1], [-6, 2]]),
        (tf.reduce_prod, [0, 2, 3], [6, 0, 0]),
        (tf.math.cumprod, [2, 0, 3], [1, 8, 0]),
        (tf.norm, [0, 0], [0, 0]),
        (lambda x: tf.math.reduce_euclidean_norm(x, 1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
        (lambda x: x ** tf.range(3.0), [0, 0, 0], [0, 1, 0]),
        (gradient_of(lambda x: x ** tf.range(3.0)), [0, 0, 0], [0, 0, 2]),
        (tf.math.cumulative_logsumexp, [-np.inf, 0], [0, 1]),
    ],
)
def test_gradients_where_the_usual_formula_divides_by_zero(function, x, expected):
    check(gradient_of(function), [np.float32(x)], expected, 1e-5)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: 1e-10 + (1 - x), 1, 1e-10),
        (lambda x: (x + 1e10) - 1e10, 1, 0),
        (lambda x: x * 0, np.inf, np.nan),
        (lambda x: 1 / (x + 0.0), -0.0, np.inf),
        (lambda x: tf.logical_not(x < 1), np.nan, 1),
        (lambda x: tf.cast(x, tf.float16) + 2048 - 2048, 1, 0),
        (lambda x: tf.math.log(tf.nn.softmax([x, 0])), 200, [0, -np.inf]),
    ],
)
def test_a_function_computes_what_is_written(function, x, expected):
    check(function, [np.float32(x)], expected)


def conditions(x):
    while 0 <= x < 3:
        x += 3
    facts = [1 < x <= 4 != x + 1, x in (3, 5), x not in [4], x in range(5)]
    return [*facts, any([False, x > 4]), all(x > limit for limit in (2, 3)), any(x < [0, 4])]


@pytest.mark.parametrize("x", [-1, 0, 1, 5])
def test_python_s_conditions_on_tensors(x):
    check(conditions, [x], conditions(np.int32(x)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.map_fn(lambda row: tf.map_fn(tf.square, row), x),
        lambda x: tf.scan(tf.add, x, tf.zeros([4])),
        lambda x: tf.vectorized_map(lambda row: tf.unique(row)[1], x),
        gradient_of(lambda x: tf.map_fn(tf.square, x)),
    ],
)
def test_loops_over_no_rows(function):
    assert tf.function(function, [tf.TensorSpec([None, 4])])(tf.zeros([0, 4])).shape == [0, 4]


Color = enum.Enum("Color", "RED BLUE")


@pytest.mark.parametrize("keys", [(0, "a"), (None, 1.5), tuple(Color), ((1, "a"), (1, 2))])
def test_a_module_with_keys_that_do_not_sort(keys):
    module = tf.Module()
    module.gain, module.labels = tf.Variable(2.0), dict.fromkeys(keys, "label")
    assert [each is module.gain for each in module.trainable_variables] == [True]


@pytest.mark.parametrize("name", ["w=[8,4]", "a*b?", 'q"u\\o te', "größe%d{x}", "a.index"])
def test_paths_are_never_patterns(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint = tf.train.Checkpoint(step=tf.Variable(3))
    for _ in range(3):
        tf.train.CheckpointManager(checkpoint, name, 1, checkpoint_name=name).save()
    assert len(os.listdir(name)) == 3
    assert tf.train.load_variable(name, "step/.ATTRIBUTES/VARIABLE_VALUE") == 3
    tf.saved_model.save(checkpoint, f"{name}/model")
    assert tf.saved_model.load(f"{name}/model").step == 3
    tf.data.Dataset.range(3).save(f"{name}/data")
    assert len(list(tf.data.Dataset.load(f"{name}/data"))) == 3
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(v1.Variable(1.0).initializer)
        saver = v1.train.Saver(max_to_keep=1, sharded=True)
        for step in range(3):
            saver.save(session, f"{name}/old/{name}", step)
        saver.restore(session, tf.train.latest_checkpoint(f"{name}/old"))
    assert len(os.listdir(f"{name}/old")) == 4


def noise(*_):
    return tf.random.normal([4])


@pytest.mark.parametrize(
    "draw",
    [
        lambda flag: tf.switch_case(tf.cast(flag, tf.int32), [lambda: tf.zeros([4]), noise]),
        lambda flag: tf.while_loop(lambda i, _: i < 1, lambda i, _: (i + 1, noise()), (0, noise()))[
            1
        ],
        lambda flag: tf.map_fn(noise, tf.zeros([1]))[0],
        lambda flag: tf.recompute_grad(lambda x: x + noise())(tf.zeros([4])),
    ],
)
def test_draws_differ_across_control_flow(draw):
    tf.random.set_seed(11)
    try:
        function = tf.function(lambda flag: [draw(flag), draw(flag), noise()])
        rows = [tuple(row.numpy()) for _ in range(3) for row in function(tf.constant(True))]
    finally:
        tf.random.set_seed(None)
    assert len(set(rows)) == 9


@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_complex_product_keeps_both_parts_of_an_infinity(batch):
    a = np.broadcast_to([[6 - 1j, 2 + 1j]], (*batch, 1, 2))
    b = np.broadcast_to([[complex(np.inf, -1)], [3j]], (*batch, 2, 1))
    product = tf.matmul(a, b).numpy()
    assert (product.real == np.inf).all() and (product.imag == -np.inf).all()
