"""What single ops cannot show: indices that only the running program knows, and gradients."""

import numpy as np
import pytest

import headrace as tf
from tests.op_table.case import bfloat16, i32, integers, normal
from tests.op_table.checks import assert_same

pytest.importorskip("jax")

from headrace._engine.backends.xla.devices import host_device
from headrace._engine.backends.xla.programs import Compiled, prepared
from headrace._engine.backends.xla.translator import NotCompilable


def compiled(function, *arrays):
    traced = tf.function(function, autograph=False).get_concrete_function(*map(tf.constant, arrays))
    program = Compiled(prepared(traced.function), host_device())
    return lambda *values: list(map(np.asarray, program(values)))


def eagerly(function, *arrays):
    return [x.numpy() for x in tf.nest.flatten(function(*map(tf.constant, arrays)))]


def with_gradient(function):
    def both(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *others)
        return y, tf.convert_to_tensor(tape.gradient(y, x, tf.sin(y) + 2))

    return both


def drawn(i):
    """`i`, plus a random zero so that it cannot be made a constant of the program."""
    return i + tf.random.uniform((), 0, 1, tf.int32, seed=1)


SLICES = {
    "index": lambda x, i: x[i],
    "index-and-range": lambda x, i: x[1:3, i, ::-1],
    "after-ellipsis": lambda x, i: x[None, ..., i, 1:],
    "window": lambda x, i: x[:, i : i + 2],
    "stepped-window": lambda x, i: x[i : i + 4 : 3, 1],
    "block": lambda x, i: x[2 * i : 2 * (i + 1)],
    "slice": lambda x, i: tf.slice(x, [abs(i) % 3, 1, 0], [2, -1, 1]),
    "range": lambda x, i: tf.gather(x, tf.range(i, i + 2) % 6),
}


@pytest.mark.parametrize("name", SLICES)
def test_slices_at_run_time_places(name):
    function = with_gradient(lambda x, i: SLICES[name](x, drawn(i)))
    x = normal(6, 5, 3)
    program = compiled(function, x, i32(0))
    for i in map(i32, [0, 2, 4, -1, -2, -5]):  # The ranges run over either end for some.
        assert_same(program(x, i), eagerly(function, x, i))


def test_a_size_that_is_computed_is_refused():
    program = compiled(lambda x, i: x[: drawn(i)], normal(4), i32(2))
    with pytest.raises(NotCompilable, match="size of the slice"):
        program(normal(4), i32(2))


def test_bad_indices_are_clamped_by_gathers_and_dropped_by_scatters():
    def function(x, indices):
        return (
            tf.gather(x, indices),
            tf.gather_nd(x, indices[:, None]),
            tf.tensor_scatter_nd_update(x, indices[:, None], -x),
            tf.math.unsorted_segment_sum(x, indices, 3),
        )

    inputs = i32([10, 20, 30]), i32([-1, 1, 3])
    expected = [[10, 20, 30], [10, 20, 30], [10, -20, 30], [0, 20, 0]]
    assert_same(compiled(function, *inputs)(*inputs), list(map(i32, expected)))


def test_a_bad_index_that_is_known_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="3"):
        compiled(lambda x: tf.gather(x, [3]), normal(3))(normal(3))


def test_a_bad_label_gives_nan():
    inputs = i32([1, 3]), normal(2, 3)
    (losses,) = compiled(tf.nn.sparse_softmax_cross_entropy_with_logits, *inputs)(*inputs)
    assert np.isnan(losses).tolist() == [False, True]


def test_sorting_keeps_the_order_of_ties():
    x = np.float32([0.0, -0.0, 1, np.nan, 0.0, -np.inf, 1])
    function = lambda x: tf.math.top_k(x, 7)  # noqa: E731
    assert_same(compiled(function, x)(x), eagerly(function, x))


def network(x):
    def weights(*shape):
        return tf.constant(normal(*shape, dtype=x.dtype.as_numpy_dtype)) / 4

    x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 2, 4), 2, "SAME"))
    x = tf.nn.depthwise_conv2d(x, weights(2, 2, 4, 2), [1, 1, 1, 1], "SAME", dilations=[2, 2])
    x = tf.nn.conv2d_transpose(x, weights(2, 2, 3, 8), [2, 8, 8, 3], 2)
    x = tf.nn.avg_pool2d(x, 3, 2, "SAME") + tf.nn.max_pool2d(x, 2, 2, "VALID")
    x = tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]], "REFLECT")
    return tf.nn.log_softmax(tf.einsum("nhwc,cd->nd", x, weights(3, 4)) / 8)


@pytest.mark.parametrize(
    ("dtype", "tol"), [(np.float32, 1e-4), (np.float64, None), (bfloat16, 0.1)]
)
def test_gradients_through_a_network(dtype, tol):
    x, function = normal(2, 8, 8, 4, dtype=dtype), with_gradient(network)
    assert_same(compiled(function, x)(x), eagerly(function, x), tol)


def test_max_pooling_sends_a_tied_gradient_to_the_first():
    x = integers(0, 2, 1, 4, 5, 2, dtype=np.float32)
    function = with_gradient(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"))
    assert_same(compiled(function, x)(x), eagerly(function, x))


def test_ctc_loss_of_padded_labels():
    function = with_gradient(lambda x, *rest: tf.nn.ctc_loss(rest[0], x, *rest[1:]))
    inputs = normal(6, 3, 4), i32([[1, 1, 3], [2, 0, 0], [3, 3, 3]]), i32([3, 1, 0]), i32([6, 4, 2])
    assert_same(compiled(function, *inputs)(*inputs), eagerly(function, *inputs))
