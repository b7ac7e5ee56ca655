"""Plans update variables in place only when no one can tell."""

import threading

import numpy as np
import pytest

import headrace as tf
from headrace import _native
from tests.native.planning import address_of, assert_same, is_one_plan, normal


def planned(python_function, *args):
    function = tf.function(python_function, autograph=False)
    for _ in range(3):
        function(*args)
    return function


def test_an_update_reuses_the_variable_s_memory():
    v = tf.Variable(np.zeros(1000, np.float32))
    step = planned(lambda: [v.assign(v * 1 + 1, read_value=False), None][1])
    before = address_of(v)
    step()
    assert is_one_plan(step)
    assert address_of(v) == before
    assert_same(v, np.full(1000, 4, np.float32))


@pytest.mark.parametrize("read", [tf.identity, lambda v: v[2:], lambda v: np.asarray(v.value())])
def test_an_earlier_read_keeps_its_value(read):
    v = tf.Variable(np.zeros(1000, np.float32))
    step = planned(lambda: [v.assign_add(tf.ones(1000)), None][1])
    kept = read(v)
    step()
    step()
    assert set(np.asarray(kept).tolist()) == {3}
    assert set(v.numpy().tolist()) == {5}


def test_a_read_is_still_right_after_the_write():
    v = tf.Variable(np.eye(3, dtype=np.float32))

    def step():
        old = v.read_value()
        new = v.assign(old * 2)
        return old @ new, old, new

    function = tf.function(step)
    results = [function() for _ in range(5)]
    for index, result in enumerate(results):
        old = np.eye(3, dtype=np.float32) * 2**index
        assert_same(result, (2 * old @ old, old, 2 * old))


def test_variables_trade_and_share_values():
    a, b, c = (tf.Variable(np.full(500, x, np.float32)) for x in (1, 2, 3))

    def step():
        x, y = a.read_value(), b.read_value()
        a.assign(y)
        total = x + y
        b.assign(total)
        c.assign(total)

    planned(step)()
    assert [float(v[0]) for v in (a, b, c)] == [8, 13, 13]
    planned(lambda: [b.assign_add(a), None][1])
    assert [float(v[0]) for v in (a, b, c)] == [8, 37, 13]


def test_a_variable_s_own_value_as_an_argument():
    v = tf.Variable(np.ones(500, np.float32))
    function = tf.function(lambda x: [v.assign_add(x), tf.reduce_sum(x)][1])
    assert [float(function(v.read_value())) for _ in range(4)] == [500, 1000, 2000, 4000]


def test_two_handles_of_one_variable():
    def step(x, y):
        for handle in (x, y):
            tf.raw_ops.AssignAddVariableOp(resource=handle, value=[1.0])

    a, b = tf.Variable([0.0]), tf.Variable([0.0])
    function = planned(step, a.handle, b.handle)
    function(a.handle, a.handle)
    assert (float(a[0]), float(b[0])) == (5, 3)


def test_packed_weights_follow_assignments():
    w, x = tf.Variable(normal(64, 48)), tf.constant(normal(40, 64))
    function = planned(lambda: x @ (w * 2))
    decay = planned(lambda: [w.assign(w * 0.5), None][1])
    for change in [lambda: w.assign(normal(64, 48, seed=1)), decay, decay, lambda: None]:
        change()
        assert_same(function(), x.numpy() @ (w.numpy() * 2), tol=1e-4)


def test_a_variable_changes_its_shape():
    v = tf.Variable([1.0], shape=[None])
    total = planned(lambda: tf.reduce_sum(v * 2))
    grow = tf.function(lambda: v.assign(tf.concat([v, [1.0]], 0)))
    for size in range(2, 6):
        grow()
        assert [float(total()) for _ in range(3)] == [2 * size] * 3


def test_a_failure_keeps_earlier_assignments_and_prevents_later_ones():
    early, late = tf.Variable(np.zeros(500, np.float32)), tf.Variable(np.zeros(500, np.float32))

    def step(x):
        early.assign_add(tf.ones(500))
        new = late + x
        tf.debugging.Assert(x > 0, ["not positive:", x])
        late.assign(new)
        early.assign_add(tf.ones(500))

    function = planned(step, tf.constant(1.0))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"not positive:.*-5"):
        function(tf.constant(-5.0))
    assert (float(early[0]), float(late[0])) == (7, 3)


def test_a_bad_index_into_a_variable_is_named():
    table, count = tf.Variable(normal(4, 2)), tf.Variable(0)
    function = planned(lambda i: (count.assign_add(1), tf.gather(table, i)), tf.constant([1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="17"):
        function(tf.constant([17]))
    assert int(count) == 4


def test_threads_lose_no_update_and_see_no_partial_one():
    v, ones = tf.Variable(np.zeros(50_000, np.float32)), tf.ones(50_000)
    step = planned(lambda: [v.assign_add(ones), None][1])
    torn = []

    def work(update):
        for _ in range(100):
            update()
            value = v.numpy()
            torn.append(value.min() != value.max())

    updates = [step, step, lambda: v.assign_add(ones)]
    threads = [threading.Thread(target=work, args=(update,)) for update in updates]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not any(torn)
    assert set(v.numpy().tolist()) == {303}


def test_a_cell_is_modified_in_place_unless_its_value_is_shared():
    cell = _native.VariableCell("v")
    cell.assign(np.zeros(4))
    address, version = cell.value.ctypes.data, cell.version
    cell.modify(lambda value: value.fill(1))
    assert (cell.value.ctypes.data, cell.version > version) == (address, True)
    kept = cell.read()[1:]
    cell.modify(lambda value: value.fill(2))
    assert (kept.tolist(), cell.read().tolist()) == ([1] * 3, [2] * 4)
