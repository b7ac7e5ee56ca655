"""Gradients through traced branches and loops, against the same program run eagerly."""

import numpy as np
import pytest

import headrace as tf
from headrace._engine.core.lookup import raw

v1 = tf.compat.v1
X = np.array([[0.3, -0.8], [1.1, 0.4], [-0.5, 0.9]])
W = np.array([[0.7, -0.2], [0.4, 0.5]])


def cond(x, w):
    inner = lambda: tf.cond(x[0, 1] > 0, lambda: x, lambda: tf.sin(x @ w) * x)  # noqa: E731
    return tf.cond(x[0, 0] > 0, inner, lambda: x * x)


def switch(x, w):
    index = tf.cast(x[1, 0], tf.int32)
    return tf.switch_case(index, [lambda: x, lambda: tf.tanh(x @ w) ** 2], lambda: x * 3)


def loop(x, w):
    def step(i, h, untouched):
        return i + 1, tf.tanh(h @ tf.transpose(w) + x[i]), untouched

    return tf.add(*tf.while_loop(lambda i, *_: i < 3, step, (0, x, x * x))[1:])


def no_steps(x, w):
    return tf.while_loop(lambda h: False, lambda h: [h @ w], [tf.sin(x)])[0] * w[0]


def swapping(x, w):
    body = lambda a, b, c: (b, c * a, tf.sin(a @ w))  # noqa: E731
    return tf.while_loop(lambda *_: True, body, (x, tf.ones_like(x), x), maximum_iterations=4)[0]


def nested(x, w):
    def outer(i, h):
        def inner(j, h):
            return j + 1, tf.cond(j % 2 < 1, lambda: tf.sin(h @ w), lambda: h * x)

        return i + 1, tf.while_loop(lambda j, h: j <= i, inner, (0, h))[1]

    return tf.while_loop(lambda i, h: i < 3, outer, (0, x))[1]


def loop_in_cond(x, w):
    return tf.cond(x[0, 0] > 0, lambda: loop(x, w), lambda: swapping(x, w))


def growing(x, w):
    step = lambda h: [tf.concat([h, tf.sin(h[-1:] @ w)], 0)]  # noqa: E731
    invariants = [tf.TensorShape([None, 2])]
    return tf.while_loop(lambda h: tf.shape(h)[0] < 6, step, [x], invariants)[0]


def arrays(x, w):
    rows = tf.TensorArray(x.dtype, 3, clear_after_read=False).unstack(x)

    def step(i, out):
        return i + 1, out.write(i + 1, tf.sin(out.read(i) * rows.read(i)) * w[0] + rows.read(0))

    start = tf.TensorArray(x.dtype, 0, dynamic_size=True).write(0, w[1])
    out = tf.while_loop(lambda i, _: i < 3, step, (0, start))[1]
    return out.stack() * out.gather([1, 1, 3, 0]) + tf.reduce_sum(out.concat() ** 2)


def gathers(x, w):
    def step(i, h):
        row = tf.cond(i > 0, lambda: tf.gather(w, [i % 2, 0]), lambda: h[:2])
        return i + 1, tf.sin(h @ row) * tf.gather(x, i)

    return tf.while_loop(lambda i, h: i < 3, step, (0, x))[1]


def maps(x, w):
    return tf.map_fn(lambda row: tf.map_fn(lambda e: tf.sin(e * w[0, 0]), row) * w[1] * row, x)


def map_with_cond(x, w):
    return tf.map_fn(lambda r: tf.cond(r[0] > 0, lambda: r**3 * w[0], lambda: tf.exp(r * w[1])), x)


def folds(x, w):
    step = lambda a, row: tf.sin(a * row + w[0])  # noqa: E731
    return tf.scan(step, x, reverse=True) * tf.foldl(step, x, w[1]) + tf.foldr(step, x)


def custom(x, w):
    @tf.custom_gradient
    def halved(h):
        y = tf.sin(h)
        return y, lambda upstream: upstream * y * 0.5

    return tf.while_loop(lambda h: True, lambda h: [halved(h @ w)], [x], maximum_iterations=2)[0]


def call(x, w):
    if tf.executing_eagerly():
        return nested(x, w)
    inner = tf.function(nested).get_concrete_function(x, tf.convert_to_tensor(w)).function
    return raw.PartitionedCall([x, w], Tout=[x.dtype], f=inner)[0]


PROGRAMS = [
    cond, switch, loop, no_steps, swapping, nested, loop_in_cond, growing, arrays, gathers, maps,
    map_with_cond, folds, custom, call,
]  # fmt: skip


def derivatives(program, x, w, order):
    """A scalar, then the gradients of it, of their squares' sum, and so on."""
    if not order:
        return [tf.reduce_sum(program(x, w) ** 2)], []
    with tf.GradientTape() as tape:
        tape.watch(x)
        last, earlier = derivatives(program, x, w, order - 1)
        total = sum(tf.reduce_sum(each**2) for each in last)
    gradients = tape.gradient(total, [x, w], unconnected_gradients="zero")
    return [*map(tf.convert_to_tensor, gradients)], earlier + last


def assert_close(got, expected):
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("program", [arrays, growing, maps, folds])
def test_eager_gradients_match_differences(program):
    def loss(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.sin(program(x, tf.constant(W))))
        return total, tape.gradient(total, x)

    ahead, behind = (loss(tf.constant(X + step * X[::-1]))[0] for step in (1e-6, -1e-6))
    slope = np.sum(loss(tf.constant(X))[1] * X[::-1])
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("shape", [[3, 2], [None, 2]])
@pytest.mark.parametrize("program", PROGRAMS)
def test_tapes_in_a_function(program, shape):
    w, order = tf.Variable(W), 3 if program in (cond, loop) else 2
    signature = [tf.TensorSpec(shape, tf.float64)]
    traced = tf.function(lambda x: derivatives(program, x, w, order), signature, autograph=False)
    for x in (X, -X):
        assert_close(traced(x), derivatives(program, tf.constant(x), w, order))


@pytest.mark.parametrize("program", PROGRAMS)
def test_tapes_around_a_function(program):
    x, w = tf.constant(X), tf.Variable(W)
    traced = tf.function(program, autograph=False)
    assert_close(derivatives(traced, x, w, 2), derivatives(program, x, w, 2))
    inlined = tf.function(lambda: derivatives(traced, x, w, 1), autograph=False)
    assert_close(inlined(), derivatives(program, x, w, 1))
    assert_close(traced(x, w), program(x, w))  # The gradients have left the trace as it was.


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients_in_a_session(program):
    expected = derivatives(program, tf.constant(X), tf.Variable(W), 1)
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float64, [None, 2]), tf.Variable(W)
        loss = tf.reduce_sum(program(x, w) ** 2)
        session.run(w.initializer)
        assert_close(session.run(loss, {x: X}), expected[1])
        for _ in range(2):
            gradients = tf.gradients(loss**2, [x, w], unconnected_gradients="zero")
            assert_close(session.run([*map(tf.convert_to_tensor, gradients)], {x: X}), expected[0])


@pytest.mark.parametrize("program", PROGRAMS)
def test_jacobians_and_forward_mode(program):
    x, w = tf.constant(X), tf.Variable(W)

    def both(x, vectorize):
        with (
            tf.GradientTape(persistent=True) as tape,
            tf.autodiff.ForwardAccumulator([x, w], [X[::-1], W.T]) as forward,
        ):
            tape.watch(x)
            y = program(x, w)
        return tape.jacobian(y, [x, w], "zero", experimental_use_pfor=vectorize), forward.jvp(y)

    (of_x, of_w), tangent = expected = both(x, False)
    assert_close(tangent, np.tensordot(of_x, X[::-1]) + np.tensordot(of_w, W.T))
    assert_close(both(x, True), expected)
    assert_close(tf.function(both, autograph=False)(x, True), expected)


@pytest.mark.parametrize("program", PROGRAMS)
def test_per_example_gradients(program):
    batch, w = tf.constant(np.stack([X, -X, X * 1.2])), tf.Variable(W)
    example = lambda x: derivatives(program, x, w, 1)  # noqa: E731
    expected = tf.nest.map_structure(lambda *rows: np.stack(rows), *map(example, batch))
    assert_close(tf.vectorized_map(example, batch), expected)


@pytest.mark.parametrize("program", [p for p in PROGRAMS if p is not custom])
def test_gradients_of_an_imported_graph(program):
    with tf.Graph().as_default() as graph:
        x, w = (v1.placeholder(tf.float64, [None, 2], name) for name in "xw")
        tf.identity(tf.reduce_sum(program(x, w) ** 2) ** 2, name="loss")
    with tf.Graph().as_default(), v1.Session() as session:
        names = ["loss:0", "x:0", "w:0"]
        loss, x, w = tf.import_graph_def(graph.as_graph_def(), return_elements=names)
        gradients = tf.gradients(loss, [x, w], unconnected_gradients="zero")
        got = session.run([*map(tf.convert_to_tensor, gradients)], {x: X, w: W})
    assert_close(got, derivatives(program, tf.constant(X), tf.Variable(W), 1)[0])


@pytest.mark.parametrize("program", [loop, nested, cond])
def test_forward_over_reverse(program):
    def product(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
            gradients, _ = derivatives(program, x, tf.constant(W), 1)
        return forward.jvp(gradients[0])

    first = lambda x: derivatives(program, tf.constant(x), tf.constant(W), 1)[0][0]  # noqa: E731
    estimate = (first(X + 1e-6) - first(X - 1e-6)) / 2e-6
    for run in (product, tf.function(product)):
        np.testing.assert_allclose(run(tf.constant(X)), estimate, rtol=1e-5, atol=1e-6)


def test_effects_happen_once():
    count, w = tf.Variable(0.0), tf.Variable(2.0)

    @tf.function
    def step(flag):
        with tf.GradientTape() as tape:
            y = w + 0
            for _ in tf.range(3):
                if flag:
                    y *= count.assign_add(1.0)
        return tape.gradient(y, w)

    assert (float(step(tf.constant(True))), float(count)) == (6, 3)


def test_embedding_gradients_are_summed_after_the_loop():
    table = tf.Variable(np.ones((50, 2), np.float32))

    @tf.function
    def gradient(ids):
        with tf.GradientTape() as tape:
            total = 0.0
            for row in ids:
                if row[0] > 0:
                    total += tf.reduce_sum(tf.gather(table, row))
        return tape.gradient(total, table)

    ids = tf.constant([[3, 4], [0, 9], [3, 7]])
    assert gradient(ids).numpy()[:, 0].tolist() == np.bincount([3, 3, 4, 7], minlength=50).tolist()
    assert not gradient(ids[:0]).numpy().any()
    backward = [n for n in gradient.get_concrete_function(ids).graph.nodes if "While" in n.type][1]
    assert all(t.shape != [50, 2] for n in backward.attrs["body"].nodes for t in n.outputs)


def test_loops_save_only_what_changes():
    w = tf.Variable(np.eye(7))

    @tf.function
    def gradient(h):
        with tf.GradientTape() as tape:
            for _ in tf.range(5):
                h = tf.tanh(h @ tf.transpose(w))
        return tape.gradient(h, w)

    graph = gradient.get_concrete_function(tf.zeros([3, 7], tf.float64)).graph
    forward = next(node for node in graph.get_operations() if "While" in node.type)
    saved = [t.contents.shape for t in forward.outputs if t.dtype == tf.variant]
    assert saved == [[3, 7], [3, 7]]
