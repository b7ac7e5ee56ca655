import collections
import copy
import pickle
import threading

import numpy as np
import pytest

import headrace as tf


def test_a_tensor_never_changes():
    source = np.ones(2, np.float32)
    tensor, variable = tf.constant(source), tf.Variable(source)
    read = variable.read_value()
    source[0] = tensor.numpy()[1] = np.asarray(tensor)[1] = variable.numpy()[0] = 9
    variable.assign_add([1.0, 1.0])
    assert (tensor.numpy().tolist(), read.numpy().tolist()) == ([1, 1], [1, 1])
    assert variable.numpy().tolist() == [2, 2]


def test_text_forms():
    assert (
        repr(tf.constant([1, 2]))
        == "<tf.Tensor: shape=(2,), dtype=int32, numpy=array([1, 2], dtype=int32)>"
    )
    assert str(tf.constant(1.5)) == "tf.Tensor(1.5, shape=(), dtype=float32)"
    assert f"{tf.constant(1.25):.1f} {tf.Variable(3):d}" == "1.2 3"
    assert repr(tf.Variable(2, name="n")) == "<tf.Variable 'n:0' shape=() dtype=int32, numpy=2>"


def test_repeated_calls_follow_their_arguments():
    # The native dispatcher repeats calls, and must tell these apart.
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    for _ in range(3):
        for factor in (2.0, -0.5, 3):
            np.testing.assert_array_equal(x * factor, x.numpy() * factor)
        for axis in (0, 1, tf.constant(0), tf.constant(1), [0, 1]):
            np.testing.assert_array_equal(
                tf.reduce_sum(x, axis), x.numpy().sum(tuple(np.ravel(axis)))
            )
        for dtype in (tf.float16, tf.float32, tf.float64):
            assert (tf.cast(x, dtype) + 0.1).numpy()[0, 0] == dtype.as_numpy_dtype(
                1
            ) + dtype.as_numpy_dtype(0.1)
        with pytest.raises(TypeError):
            tf.constant(1) * 1.5


def test_errors_name_the_op_the_shapes_and_the_line():
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"MatMul at test_tensors.py:\d+.*\(8, 3\).*transpose"
    ):
        tf.ones([8, 3]) @ tf.ones([5, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tf\.cast"):
        tf.ones(2) + tf.ones(2, tf.int32)
    with pytest.raises(AttributeError, match="headrace does not provide"):
        _ = tf.math.no_such_function
    with pytest.raises(AttributeError, match="--tf1"):
        _ = tf.train.AdamOptimizer


def test_shapes_with_unknown_parts():
    shape = tf.TensorShape([None, 3])
    assert shape.merge_with([2, None]) == [2, 3]
    assert shape.most_specific_compatible_shape([2, 4]) == [None, None]
    assert (shape + [1])[1:].as_list() == [3, 1]  # noqa: RUF005
    assert not shape.is_compatible_with([2]) and shape.is_compatible_with(None)
    with pytest.raises(ValueError, match="unknown"):
        tf.TensorShape(None).as_list()


def test_nests_keep_their_form():
    Pair = collections.namedtuple("Pair", "a b")
    structure = {"z": Pair(1, [2]), 0: (3,), "a": "text"}
    assert tf.nest.flatten(structure) == [3, "text", 1, 2]
    doubled = tf.nest.map_structure(lambda x: x * 2, structure)
    assert list(doubled.items()) == [("z", Pair(2, [4])), (0, (6,)), ("a", "texttext")]
    with pytest.raises(TypeError):
        tf.nest.assert_same_structure([1], (1,))
    with pytest.raises(ValueError, match="keys"):
        tf.nest.assert_same_structure({"a": 1}, {"b": 1})
    with pytest.raises(ValueError, match="2 atoms"):
        tf.nest.pack_sequence_as([0, 0], [1])


class Layer(tf.Module):
    def __init__(self):
        super().__init__()
        with self.name_scope:
            self.w = self.tied = tf.Variable([1.0], name="w")
            self.parts = {1: tf.Variable(2, trainable=False), "c": tf.constant(3.0)}

    @tf.function
    def __call__(self, x):
        return self.w * x


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_modules_copy_with_their_own_variables(clone):
    layer = Layer()
    layer(2.0)
    other = clone(layer)
    other.w.assign([5.0])
    assert (layer(2.0).numpy(), other(2.0).numpy()) == (2, 10)
    assert other.tied is other.w
    assert [(v.name, v.trainable) for v in other.variables] == [
        ("layer/Variable:0", False),
        ("layer/w:0", True),
    ]


def test_updates_from_many_threads_are_not_lost():
    total = tf.Variable(tf.zeros(20_000))
    compiled = tf.function(lambda: total.assign_add(tf.ones(20_000), read_value=False))

    def work():
        for _ in range(50):
            compiled()
            total.assign_add(tf.ones(20_000))

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(total.numpy()) == {800}


def test_mirrored_variables_keep_their_copies_equal():
    from headrace.distribute._variables import MirroredVariable

    copies = [tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0])]
    mirrored = MirroredVariable(None, copies, tf.VariableAggregation.SUM)
    tf.function(lambda: mirrored.assign_add([1.0, 1.0]))()
    mirrored.scatter_update(tf.IndexedSlices([7.0], [0]))
    with tf.GradientTape() as tape:
        loss = mirrored * mirrored
    assert [v.numpy().tolist() for v in copies] == [[7, 3]] * 2
    assert tape.gradient(loss, mirrored).numpy().tolist() == [14, 6]


def test_a_large_value_is_handed_over_only_if_nothing_else_holds_it():
    kept, variable = tf.ones(50_000) * 1, tf.Variable(tf.ones(50_000) * 1)
    held, constant = [tf.ones(50_000) * 1], tf.function(lambda: tf.ones(50_000) * 1)
    readers = [
        lambda: kept.numpy(),
        (tf.ones(50_000) * 1).numpy,
        lambda: tf.identity(kept).numpy(),
        lambda: tf.reshape(kept, [-1, 2]).numpy(),
        lambda: held[0].numpy(),
        lambda: next(map(type(kept).numpy, held)),
        lambda: variable.read_value().numpy(),
        variable.numpy,
        lambda: constant().numpy(),
    ]
    for read in readers * 4:
        array = read()
        assert array.min() == 1
        array[...] = 0
