"""Whole functions on XLA give what the CPU back end gives."""

import numpy as np
import pytest

import headrace as tf
from tests.op_table.case import normal

pytestmark = pytest.mark.usefixtures("on_xla")
X = normal(4, 3)


def leaves(result):
    return [np.asarray(tf.convert_to_tensor(x)) for x in tf.nest.flatten(result)]


def check(make, *args, calls=1, **options):
    """`make` gives a Python function with its own state, once for each back end."""
    results = []
    for jit_compile in (False, True):
        tf.random.set_seed(7)
        function = tf.function(make(), jit_compile=jit_compile, **options)
        results.append([x for _ in range(calls) for x in leaves(function(*map(tf.constant, args)))])
    tf.random.set_seed(None)
    for expected, got in zip(*results, strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, 2e-5, 2e-5)
        else:
            np.testing.assert_array_equal(got, expected)


def with_gradient(function):
    def both(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
            loss = tf.reduce_sum(y * y)
        return y, tape.gradient(loss, x)

    return both


def branch(x, n):
    return tf.cond(
        n > 2, lambda: tf.tanh(tf.reshape(x, [-1]) * 2)[:3], lambda: tf.reduce_sum(x * x, 0)
    )


def case(x, n):
    return tf.switch_case(n, [lambda: x + 1, lambda: tf.sin(x) * x, lambda: tf.exp(x)])


def counted(x, n):
    for _ in tf.range(n):
        x = tf.sin(x) + tf.reduce_mean(x, 0)
    return x


def while_below(x, n):
    i = tf.constant(0)
    while i < n:
        x, i = tf.tanh(x) * 2, i + 2
    return x


def limited(x, n):
    more = lambda x: tf.reduce_sum(x * x) < 500  # noqa: E731
    return tf.while_loop(more, lambda x: [x * 2 + tf.sin(x)], [x], maximum_iterations=9)[0]


def left_early(x, n):
    for _ in tf.range(20):
        x = x * 1.5 + tf.cos(x)
        if tf.reduce_max(x) > 9:
            break
    return x


def nested(x, n):
    for i in tf.range(n):
        for _ in tf.range(2):
            x = tf.sin(x) + x / 2
        if i % 2 == 0:
            x = tf.map_fn(lambda row: row * tf.reduce_sum(tf.tanh(row)), x)
    return x


def scanned(x, n):
    return tf.scan(lambda total, row: tf.tanh(total * row + 1), x)


def growing(x, n):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for i in tf.range(n):
        rows = rows.write(rows.size(), x[i] * x[i])
    return rows.concat()


def looked_up(x, n):
    total = tf.zeros([2, 3])
    for i in tf.range(n):
        total = tf.tanh(total + tf.gather(x, [i, 0]))
    return total


def lengthening(x, n):
    body = lambda i, y: (i + 1, tf.concat([y, tf.sin(y[:1])], 0))  # noqa: E731
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 3])]
    return tf.while_loop(lambda i, y: i < n, body, [0, x], shapes)[1]


def scattered(x, n):
    rows = tf.TensorArray(tf.float32, 6).scatter([5, 0, 2, 3], x).write(1, x[0] * 2)
    return rows.gather([1, 5, 4]) + rows.read(n) + tf.reduce_sum(rows.stack())


def second_order(x, n):
    return with_gradient(counted)(x, n)[1] / 50


FLOWS = [branch, case, counted, while_below, limited, left_early, nested, scanned, growing]
FLOWS += [looked_up, scattered, second_order]


@pytest.mark.parametrize("function", FLOWS)
def test_control_flow_and_its_gradient(function):
    # With a size left open, the gradient also has shapes to carry through the control flow.
    signature = [tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32)]
    check(lambda: with_gradient(function), X, 3, input_signature=signature)


@pytest.mark.parametrize("function", [branch, case, counted])
def test_other_paths(function):
    check(lambda: with_gradient(function), X, 0)


def test_a_loop_whose_shapes_change_is_written_out():
    check(lambda: lengthening, X, 3)


def test_a_gradient_needs_a_bound():
    def endless(x):
        return tf.while_loop(lambda x: tf.reduce_sum(x * x) < 500, lambda x: [x * x + 1], [x])[0]

    check(lambda: endless, X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="maximum_iterations"):
        tf.function(with_gradient(endless), jit_compile=True)(X)


def test_variables_change_in_branches_and_loops():
    def make():
        v, steps = tf.Variable(X), tf.Variable(2**40, dtype=tf.int64)

        def function(x):
            while tf.reduce_sum(v) < tf.reduce_sum(x) + tf.cast(steps - 2**40, tf.float32) + 30:
                v.assign_add(tf.ones_like(v))
                if v[0, 0] > 2:
                    steps.assign_add(3)
            v.scatter_sub(tf.IndexedSlices(x[:2] + 9, [3, 3]))
            v.scatter_nd_update([[0, 1]], [-7.0])
            v[1, 1:].assign([1.0, 2.0])
            return v, steps, v.sparse_read([2])

        return function

    check(make, X, calls=2)


def test_one_variable_in_two_arguments():
    v = tf.Variable(1.0)
    function = tf.function(lambda a, b: a.assign_add(1.0) * b, jit_compile=True)
    assert function(v, v) == 4


@pytest.mark.parametrize("name", ["Momentum", "Adagrad", "Adam", "RMSProp", "Ftrl"])
def test_optimizers(name):
    def make():
        options = {"momentum": 0.9} if name == "Momentum" else {}
        optimizer = getattr(tf.compat.v1.train, f"{name}Optimizer")(0.1, **options)
        dense, table = tf.Variable(X), tf.Variable(X)

        def step(x):
            optimizer.apply_gradients(
                [(x, dense), (tf.IndexedSlices(x[:2], tf.constant([2, 0]), tf.shape(x)), table)]
            )
            return dense, table

        return step

    check(make, X, calls=2)


def test_a_repeated_index_takes_a_step_each_time():
    def make():
        v, slot = tf.Variable(X), tf.Variable(X * X)

        def step(x, i):
            inputs = {"var": v.handle, "accum": slot.handle, "lr": 0.1, "grad": x, "indices": i}
            tf.raw_ops.ResourceSparseApplyAdagrad(**inputs)
            return v, slot

        return step

    check(make, X, [1, 3, 1, 1])


def test_seeded_draws_are_the_kernels_and_advance():
    def make():
        generator = tf.random.Generator.from_seed(5)
        return lambda x, seed: [
            tf.random.uniform([5]),
            tf.random.normal([3], dtype=tf.float64, seed=3),
            tf.random.truncated_normal([40]),
            tf.random.uniform([4], -5, 2**40, tf.int64),
            tf.random.shuffle(x),
            tf.random.categorical(x, 3),
            tf.random.stateless_normal([3], seed),
            generator.normal([3]),
        ]

    check(make, X, [-1, 2], calls=2)


def test_draws_differ_between_steps_and_calls():
    draw = tf.function(
        lambda: tf.map_fn(lambda x: tf.random.uniform([]), X[:, 0]), jit_compile=True
    )
    assert len({*draw().numpy(), *draw().numpy()}) == 8


def test_a_failed_assertion_keeps_the_effects_before_it(capsys):
    v = tf.Variable(0)

    @tf.function(jit_compile=True)
    def function(n):
        for i in tf.range(n):
            v.assign_add(1)
            tf.print("step", i, tf.cast(i, tf.int64) + 2**40)
            tf.debugging.assert_less(i, 1, "too far")

    function(tf.constant(1))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too far"):
        function(tf.constant(5))
    assert v.numpy() == 3
    assert capsys.readouterr().err.splitlines() == [f"step {i} {2**40 + i}" for i in (0, 0, 1)]


def test_check_numerics():
    function = tf.function(lambda x: tf.debugging.check_numerics(1 / x, "oh"), jit_compile=True)
    assert function(tf.constant(2.0)) == 0.5
    with pytest.raises(tf.errors.InvalidArgumentError, match="oh : Tensor had Inf"):
        function(tf.constant(0.0))


def test_a_bad_branch_fails_only_if_taken():
    @tf.function(
        input_signature=[tf.TensorSpec([None]), tf.TensorSpec([], tf.bool)], jit_compile=True
    )
    def function(x, as_square):
        return tf.reduce_max(tf.reshape(x, [2, 2])) if as_square else x[0]

    assert function([1.0, 2.0, 3.0], False) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="Reshape"):
        function([1.0, 2.0, 3.0], True)


def test_the_host_takes_a_branch_whose_sizes_depend_on_data():
    def function(x):
        return tf.cond(x[0, 0] > 0, lambda: tf.reduce_sum(x[x > 0]), lambda: x[1, 1])

    check(lambda: function, X)
    check(lambda: function, -X)


@pytest.mark.parametrize("seed", [None, 3])
def test_the_host_repeats_a_call_with_the_same_draws(seed):
    @tf.function(jit_compile=True)
    def function(x):
        drawn = tf.map_fn(lambda _: tf.random.uniform([], seed=seed), x)[-1]
        return tf.cond(drawn < 0.5, lambda: tf.size(tf.unique(x)[0]), lambda: 0)

    # With new draws, a quarter of the calls would end up in that branch. This allows 6 sigma.
    assert abs(np.mean([function(tf.ones(2)) for _ in range(400)]) - 0.5) < 0.15


def test_one_error_lists_all_that_cannot_compile():
    @tf.function(jit_compile=True)
    def function(x):
        x += tf.random.uniform([2])
        text = tf.cond(
            x[0] > 0, lambda: tf.strings.length(tf.as_string(x)), lambda: tf.zeros(2, tf.int32)
        )
        return (
            tf.unique(x)[0],
            tf.range(tf.cast(x[0], tf.int32) + tf.random.uniform([], 0, 5, tf.int32)),
            text,
        )

    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        function(tf.constant([1.0, 2.0]))
    assert all(
        op in caught.value.message for op in ("Unique", "Range", "AsString", "test_graphs.py")
    )


def test_programs_are_kept_for_each_shape_up_to_a_bound(monkeypatch):
    from headrace._engine.backends.xla import programs

    monkeypatch.setattr(programs, "MAX_PROGRAMS", 2)
    made, real = [], programs._Program
    monkeypatch.setattr(programs, "_Program", lambda *args: made.append(1) or real(*args))
    function = tf.function(lambda x: x + 1, [tf.TensorSpec([None])], jit_compile=True)
    counts = [(function(tf.zeros(size)), len(made))[1] for size in (1, 2, 1, 3, 1, 2)]
    assert counts == [1, 2, 2, 3, 3, 4]


def test_sizes_can_be_arguments_or_variables():
    width = tf.Variable(2)
    function = tf.function(lambda x, n: tf.reshape(x[:n], [-1, width]), jit_compile=True)
    assert function(X, tf.constant(2)).shape == (3, 2)
    width.assign(3)
    assert function(X, tf.constant(4)).shape == (4, 3)


def test_a_large_constant_is_not_part_of_the_code():
    table = tf.constant(normal(600, 600))
    check(lambda: lambda i: tf.gather(table, i), [5, 599])
    function = tf.function(lambda i: tf.gather(table, i), jit_compile=True)
    assert len(function.experimental_get_compiler_ir(tf.constant(1))("stablehlo")) < 10_000


def test_wide_values_stay_wide_and_jax_keeps_its_settings():
    import jax

    assert tf.function(lambda x: x + 1, jit_compile=True)(np.int64(2**60)) == 2**60 + 1
    assert not jax.config.jax_enable_x64


def test_a_session_compiles_old_flow_if_its_config_asks(monkeypatch):
    from headrace._engine.backends.xla import programs

    made, real = [], programs._Program
    monkeypatch.setattr(programs, "_Program", lambda *args: made.append(1) or real(*args))
    v1, config = tf.compat.v1, tf.compat.v1.ConfigProto()
    config.graph_options.optimizer_options.global_jit_level = v1.OptimizerOptions.ON_1
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        x, total = v1.placeholder(tf.float32, []), v1.Variable(1.0)
        low, high = tf.raw_ops.Switch(data=x, pred=x > 0)
        update = total.assign_add(tf.raw_ops.Merge(inputs=[-low, high * 10])[0])
        session.run(total.initializer)
        assert [session.run(update, {x: value}) for value in (-2, 3)] == [3, 33]
    assert len(made) == 2


def test_older_ways_to_ask():
    assert tf.xla.experimental.compile(lambda x: x * 2, [3.0])[0] == 6
    with pytest.raises(RuntimeError), tf.xla.experimental.jit_scope():
        pass

    @tf.function
    def scoped(x):
        with tf.xla.experimental.jit_scope():
            return tf.gather(x, tf.cast(x[0], tf.int32))

    assert scoped(tf.constant([7.0, 8.0])) == 8  # XLA clamps an index that the CPU would refuse.


@pytest.mark.parametrize("stage", ["hlo", "stablehlo", "optimized_hlo"])
def test_compiler_ir(stage):
    function = tf.function(lambda x: tf.tanh(x), jit_compile=True)
    assert "tanh" in function.experimental_get_compiler_ir(X)(stage=stage)
