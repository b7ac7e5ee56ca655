"""When `map_fn` vectorizes, and that it then behaves as its loop does."""

import numpy as np
import pytest

import headrace as tf
from headrace._engine.ops._list_value import TensorList
from headrace._engine.transforms.vectorize import batches

ROWS = np.arange(21, dtype=np.float32).reshape(7, 3) / 10


def loops_in(function, *args):
    graph = tf.function(function).get_concrete_function(*args).graph
    return [node for node in graph.get_operations() if "While" in node.type]


def test_a_pure_body_needs_no_loop():
    w = tf.Variable(np.ones((3, 2), np.float32))
    assert not loops_in(lambda x: tf.map_fn(lambda row: tf.tanh(row[None] @ w)[0], x), ROWS)


@pytest.mark.parametrize("shape", [[7, 3], [None, 3], [None, None]])
def test_large_intermediates_go_in_chunks(monkeypatch, shape):
    monkeypatch.setattr(batches, "_CHUNK_ELEMENTS", 27)
    monkeypatch.setattr(batches, "_ROWS_OF_UNKNOWN_SIZE", 3)

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.map_fn(lambda row: tf.reduce_sum(tf.sin(row[:, None] * row), 0), x)
        return y, tape.gradient(y, x)

    traced = tf.function(run, input_signature=[tf.TensorSpec(shape)])
    np.testing.assert_allclose(traced(ROWS), run(tf.constant(ROWS)), 1e-5, 1e-6)
    assert traced.get_concrete_function().output_shapes[0] == shape
    body = loops_in(run, tf.TensorSpec(shape))[0].attrs["body"]
    assert next(node for node in body.nodes if node.type == "Sin").outputs[0].shape.rank == 3


def test_no_rows_keep_the_static_shape_and_run_nothing():
    @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32)])
    def run(x, divisor):
        return tf.map_fn(lambda row: row[:2] * tf.cast(1 // divisor, tf.float32), x)

    assert run.get_concrete_function().output_shapes == [None, 2]
    assert run(ROWS[:0], 0).shape == (0, 2)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(ROWS, 0)


def test_a_bad_row_is_still_an_error():
    lookup = tf.function(lambda ids: tf.map_fn(lambda i: tf.gather(ROWS, i), ids, tf.float32))
    with pytest.raises(tf.errors.InvalidArgumentError):
        lookup(tf.constant([0, 7]))


def test_effects_happen_for_each_row_in_order():
    total = tf.Variable(0)
    running = tf.function(lambda x: tf.map_fn(lambda n: total.assign_add(n) + 0, x))
    assert running(tf.constant([1, 2, 3])).numpy().tolist() == [1, 3, 6]


@pytest.mark.parametrize("map_", [tf.map_fn, tf.vectorized_map])
def test_each_row_gets_its_own_random_numbers(map_):
    draws = tf.function(lambda: map_(lambda _: tf.random.uniform([]), tf.zeros(5)))()
    assert len(set(draws.numpy())) == 5


@pytest.mark.parametrize(("elems", "message"), [(1, "not a scalar"), ([1, 2], "not scalars")])
def test_scalars_are_refused(elems, message):
    with pytest.raises(ValueError, match=message):
        tf.map_fn(lambda x: x, elems)


def test_sparse_elems_need_a_signature():
    with pytest.raises(TypeError, match="fn_output_signature"):
        tf.map_fn(lambda x: x, tf.SparseTensor([[0, 0]], [1], [2, 2]))


def test_fallback_can_be_refused():
    with pytest.raises(ValueError, match="Unique cannot be vectorized"):
        tf.vectorized_map(lambda row: tf.unique(row).idx, ROWS, fallback_to_while_loop=False)


def test_a_loop_of_equal_length_is_vectorized_as_one():
    scan = lambda row: tf.scan(lambda a, x: tf.sin(a) + x, row)  # noqa: E731
    result = tf.vectorized_map(scan, ROWS, fallback_to_while_loop=False)
    np.testing.assert_allclose(result, [*map(scan, tf.constant(ROWS))], 1e-6)


def test_list_values_never_change():
    versions = [TensorList(tf.int32, tf.TensorShape([]))]
    for index in range(1100):  # Past two depths of the tree.
        versions.append(versions[-1].pushed(np.array(index)))
    changed = versions[-1].set(40, np.array(-1)).resized(41).resized(43)
    assert list(changed)[39:] == [39, -1, None, None]
    for length in (0, 1, 32, 33, 1024, 1100):
        assert list(versions[length]) == list(range(length))
        assert list(versions[length] + versions[-1].resized(length)) == list(
            range(0, 2 * length, 2)
        )


def test_a_tensor_array_passes_through_a_function():
    array = tf.TensorArray(tf.float32, 2).write(0, 1.0)
    assert tf.TensorArraySpec([], tf.float32).is_compatible_with(array)
    assert tf.function(lambda a: a.write(1, 5.0))(array).stack().numpy().tolist() == [1, 5]


def test_the_gradient_of_a_lookup_is_dense():
    table = tf.Variable([1.0, 2.0, 3.0])

    @tf.function
    def gradient():
        with tf.GradientTape() as tape:
            picked = tf.map_fn(lambda i: tf.gather(table, i), tf.constant([2, 2]), tf.float32)
        return tape.gradient(picked, table)

    assert gradient().numpy().tolist() == [0, 0, 2]


@pytest.mark.parametrize("initializer", [None, ROWS[0]])
@pytest.mark.parametrize("count", [1, 2])
def test_a_scan_of_few_rows_of_unknown_size(count, initializer):
    scan = lambda x: tf.scan(lambda a, row: a + row, x, initializer)  # noqa: E731
    traced = tf.function(scan, [tf.TensorSpec([None, None], ROWS.dtype)])
    for _ in range(3):
        np.testing.assert_allclose(traced(ROWS[:count]), scan(ROWS[:count]), 1e-6, strict=True)
