"""What the op table cannot check about array ops: old ops, messages and unknown shapes."""

import numpy as np
import pytest

import headrace as tf

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) ** 2 % 17


def test_ops_that_only_old_files_hold():
    values, indices = tf.raw_ops.TopK(input=[1.0, 3.0, 2.0], k=2)
    assert (values.numpy().tolist(), indices.numpy().tolist()) == ([3, 2], [1, 2])
    joined = tf.raw_ops.ParallelConcat(values=[[[1]], [[2]]], shape=[2, 1])
    assert joined.numpy().tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tf.gather(X, [[0, 1], [2, 0]]), r"indices\[1,0\] = 2 is not in \[0, 2\)"),
        (lambda: tf.gather_nd(X, [[0, 0], [1, 3]]), r"indices\[1\] = \[1, 3\] does not index"),
        (lambda: tf.concat([X, X[:, :2]], 0), r"\(2, 3, 4\), \(2, 2, 4\) along axis 0"),
        (lambda: tf.concat([1, 2], 0), "Use tf.stack"),
        (lambda: tf.constant(X)[:, 5], "slice index 5 of dimension 1 out of bounds"),
        (lambda: tf.tile(X, [2]), r"a count for each axis of \(2, 3, 4\)"),
        (lambda: tf.pad(X, [[1, 1]]), r"a \[before, after\] pair for each axis"),
        (lambda: tf.sparse.to_dense(tf.SparseTensor([[1], [0]], [1, 2], [2])), "sparse.reorder"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call()


FUNCTIONS = {
    "transpose": tf.transpose,
    "gather": lambda x: tf.gather(x, [[1, 1]], axis=-1),
    "gather-rows": lambda x: tf.gather(x, [[1, 1]]),
    "gather-batch": lambda x: tf.gather(x, [[1], [2]], batch_dims=1),
    "concat": lambda x: tf.concat([x, x * 2], -1),
    "tile": lambda x: tf.tile(x, tf.shape(x)),
    "sort": lambda x: tf.sort(x, 1),
    "repeat": lambda x: tf.repeat(x, [1, 0, 2], 1),
    "mask": lambda x: tf.boolean_mask(x, [True, False, True], 1),
    "linspace": lambda x: tf.linspace(x, x * 2, 3, axis=-1),
    "slice": lambda x: tf.pad(tf.slice(x, [1, 0, 0], [1, -1, 2]), [[1, 0]] * 3)[..., 1:],
    "where": lambda x: tf.where(x > 3, x, tf.ones_like(x)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_with_unknown_rank(name):
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = FUNCTIONS[name](x)
            loss = y * y
        return y, tf.convert_to_tensor(tape.gradient(loss, x))

    traced = tf.function(run, [tf.TensorSpec(None)], autograph=False)
    for got, expected in zip(traced(X), run(tf.constant(X)), strict=True):
        np.testing.assert_allclose(got, expected, strict=True)


def test_a_failed_scatter_leaves_the_variable_unchanged():
    variable = tf.Variable([1.0, 2.0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        variable.scatter_nd_add([[0], [2]], [5.0, 5.0])
    assert variable.numpy().tolist() == [1, 2]


def test_a_mask_of_the_wrong_length_fails_when_it_runs():
    specs = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.bool)]
    masked = tf.function(lambda x, mask: tf.boolean_mask(x, mask), specs, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError):
        masked([1.0, 2.0, 3.0], [True, False])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16])
def test_long_sorts_are_stable(dtype):
    values = np.random.default_rng(0).integers(-9, 9, (3, 700)).astype(dtype)
    if values.dtype.kind == "f":
        values[:, :5] = [np.inf, -0.0, np.nan, 0.0, -np.inf]
    np.testing.assert_array_equal(tf.argsort(values), values.argsort(kind="stable"))
    descending = tf.argsort(values, direction="DESCENDING")
    np.testing.assert_array_equal(descending, (-values).argsort(kind="stable"))


@pytest.mark.parametrize("name", ["depth_to_space", "space_to_depth"])
def test_channels_first_blocks_agree_with_channels_last(name):
    move, images = getattr(tf.compat.v1, name), np.arange(64).reshape(1, 2, 4, 8)
    moved = move(images.transpose(0, 3, 1, 2), 2, data_format="NCHW")
    np.testing.assert_array_equal(tf.transpose(moved, [0, 2, 3, 1]), move(images, 2), strict=True)


def test_a_failed_reshape_names_the_shape_that_was_asked_for():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"to \(-1, 2\)"):
        tf.reshape(tf.zeros([3, 3]), [-1, 2])


def test_a_stitched_row_that_is_overwritten_has_no_gradient():
    first, second = tf.Variable(tf.ones([1, 3, 2])), tf.Variable(tf.ones([2]))
    with tf.GradientTape() as tape:
        stitched = tf.dynamic_stitch([[[0, 1, 0]], 1], [first, second]) * [[2.0], [3.0]]
    of_first, of_second = tape.gradient(stitched, [first, second])
    np.testing.assert_array_equal(of_first, [[[0, 0], [0, 0], [2, 2]]])
    np.testing.assert_array_equal(of_second, [3, 3])


def test_a_gather_of_empty_rows_does_not_check_its_indices():
    assert tf.gather(tf.zeros([3, 0]), [5]).shape == [1, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="5 is not in"):
        tf.gather(tf.zeros([0, 3]), [5])


def test_empty_updates_must_match_their_indices():
    with pytest.raises(tf.errors.InvalidArgumentError, match="updates must have the shape"):
        tf.tensor_scatter_nd_add(tf.ones([4, 2]), tf.zeros([2, 0, 1], tf.int32), tf.ones([0, 2]))


def test_a_known_zero_size_settles_a_reshape():
    flatten = tf.function(lambda x: tf.reshape(x, [-1, 2]), [tf.TensorSpec([None, 0])])
    assert flatten.get_concrete_function().structured_outputs.shape == [0, 2]
