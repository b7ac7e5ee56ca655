"""Keras relies on some values being unknown while tracing that headrace knows."""

import pytest

import headrace as tf


def test_int_of_a_symbolic_tensor_needs_a_known_value():
    @tf.function(input_signature=[tf.TensorSpec([None, 3])], autograph=False)
    def f(x):
        with pytest.raises(TypeError, match="symbolic"):
            int(tf.shape(x)[0])
        return int(tf.where(True, tf.rank(x), 0))

    assert f(tf.ones([1, 3])) == 2


@pytest.mark.parametrize("first_is_dead", [False, True])
def test_only_a_branch_that_is_never_taken_may_have_bad_shapes(first_is_dead):
    def choose(pred, x):
        branches = [lambda: x * x, lambda: x + tf.ones(3)]
        return tf.cond(pred, *branches[:: -1 if first_is_dead else 1])

    x = tf.constant([1.0, 2.0])
    known = tf.function(lambda x, pred: choose(tf.constant(pred), x))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = known(x, not first_is_dead)
    assert tape.gradient(y, x).numpy().tolist() == [2, 4]
    with pytest.raises(ValueError, match="AddV2"):
        known(x, first_is_dead)
    with pytest.raises(ValueError, match="AddV2"):
        tf.function(choose)(tf.constant(not first_is_dead), x)
