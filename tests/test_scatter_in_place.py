"""Updates to part of a variable cost no copy of it, and change no tensor that was read."""

import numpy as np
import pytest

import headrace as tf

UPDATES = {
    "rows": lambda v, row: v.scatter_add(tf.IndexedSlices(tf.ones([2, 2]), [0, row])),
    "coordinates": lambda v, row: v.scatter_nd_add([[0], [row]], tf.ones([2, 2])),
    "slice": lambda v, row: v[row].assign([1.0, 1.0]),
}
each_update = pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)


def address(variable):
    return np.asarray(variable.read_value(), copy=False).ctypes.data


@each_update
def test_the_buffer_is_kept(update):
    variable = tf.Variable(np.zeros((64, 2), np.float32))
    update(variable, 1)
    before = address(variable)
    update(variable, 2)
    assert address(variable) == before
    assert variable[2].numpy().tolist() == [1, 1]


@each_update
def test_earlier_reads_keep_their_values(update):
    variable = tf.Variable(np.zeros((4, 2), np.float32))
    update(variable, 1)
    view = variable.read_value()[2:]
    update(variable, 2)
    assert not view.numpy().any()


@each_update
def test_a_refused_update_writes_nothing(update):
    variable = tf.Variable(np.zeros((4, 2), np.float32))
    with pytest.raises(tf.errors.InvalidArgumentError):
        update(variable, 4)
    assert not variable.numpy().any()
