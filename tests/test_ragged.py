"""What the op table cannot compare: ragged tensors in files, in print, and their dispatch."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import headrace as tf

ROWS = [[1.0, 2.0], [], [3.0]]
ANY_ROWS = tf.RaggedTensorSpec([None, None], tf.float32)


def test_dense_functions_are_untouched_until_a_ragged_tensor_exists():
    program = """
import headrace as tf
from headrace import exp
assert not isinstance(exp(0.0), tf.RaggedTensor) and "x" in exp.__code__.co_varnames
assert exp(tf.ragged.constant([[0.0], []])).to_list() == [[1.0], []]
assert exp is tf.exp and float(exp(x=0.0)) == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_dispatch_keeps_signatures_and_documentation():
    assert tf.reduce_sum(input_tensor=tf.ragged.constant(ROWS), axis=1).numpy().tolist() == [
        3,
        0,
        3,
    ]
    parameters = inspect.signature(tf.reduce_sum).parameters
    assert list(parameters) == ["input_tensor", "axis", "keepdims", "name"]
    assert "sum" in tf.reduce_sum.__doc__
    with pytest.raises(TypeError, match=r"reduce_sum.*colour"):
        tf.reduce_sum([1], colour=1)


def test_an_array_on_the_left_gives_a_ragged_result():
    assert (np.float32([[2]]) * tf.ragged.constant(ROWS)).to_list() == [[2, 4], [], [6]]


def test_an_index_never_reaches_into_the_next_row():
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of range for its row"):
        tf.gather_nd(tf.ragged.constant(ROWS), [[0, 2]])


def test_a_dense_function_says_what_to_do():
    with pytest.raises(ValueError, match=r"to_tensor\(\)"):
        tf.linalg.inv(tf.ragged.constant(ROWS))


def test_rows_are_checked_when_a_graph_runs():
    add = tf.function(lambda x, y: x + y, input_signature=[ANY_ROWS, ANY_ROWS])
    x = tf.ragged.constant(ROWS)
    for _ in range(5):
        assert add(x, x).to_list() == [[2, 4], [], [6]]
        with pytest.raises(tf.errors.InvalidArgumentError, match="broadcast"):
            add(x, x[::-1])


def test_autograph_loops_over_rows():
    @tf.function(input_signature=[ANY_ROWS])
    def weighted(x):
        total = 0.0
        for row in x:
            total = total * 10 + tf.reduce_sum(row)
        return total

    assert float(weighted(tf.ragged.constant(ROWS))) == 303


def test_gradients_reach_variables_through_functions():
    table = tf.Variable(np.ones((4, 2), np.float32))
    ids = tf.ragged.constant([[0, 3], [], [3]])
    scaled = tf.function(lambda x: x * 3.0)
    with tf.GradientTape() as tape:
        result = scaled(tf.gather(table, ids))
    gradient = tf.convert_to_tensor(tape.gradient(result, table))
    np.testing.assert_array_equal(gradient[:, 0], [3, 0, 0, 6])


def test_copies_and_pickles():
    x = tf.ragged.constant(ROWS)
    assert copy.deepcopy(x).to_list() == pickle.loads(pickle.dumps(x)).to_list() == ROWS


def test_print_shows_rows(capfd):
    tf.print(tf.ragged.constant([list(range(10)), []]), tf.ragged.constant([[["a"], []]]))
    assert capfd.readouterr().err == "[[0, 1, 2, ..., 7, 8, 9], []] [[['a'], []]]\n"


def test_saved_model(tmp_path):
    module = tf.Module()
    module.double = tf.function(lambda x: x[:, :1] * 2, input_signature=[ANY_ROWS])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert loaded.double(tf.ragged.constant(ROWS)).to_list() == [[2], [], [6]]
