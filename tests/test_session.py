import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1


@pytest.fixture
def session():
    with tf.Graph().as_default(), v1.Session() as opened:
        yield opened


def test_fetches_keep_their_nesting_and_any_tensor_can_be_fed(session):
    x = v1.placeholder(tf.float32, [None], "x")
    two = tf.constant(2.0)
    y = tf.identity(x * (two + 1.0), "y")
    for _ in range(4):
        result = session.run({"y": ["y:0"], "op": tf.no_op()}, {"x:0": [1.0]})
        assert result == {"y": [[3]], "op": None}
        assert session.run(y, {x: [1.0], two: 4.0}) == [5]
    assert session.make_callable(y, [x])([2.0]) == [6]


def test_only_what_is_needed_runs(session):
    counter = tf.Variable(0)
    increment = counter.assign_add(1)
    with tf.control_dependencies([increment]):
        after = tf.identity(counter)
    called = tf.function(lambda: counter.assign_add(10) * 0 + 1)()
    session.run(counter.initializer)
    assert [session.run(x) for x in (counter, after, called, counter)] == [0, 1, 1, 11]


def test_sessions_do_not_share_variables(session):
    v = tf.Variable(1.0)
    session.run(v.initializer)
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"):
        v1.Session().run(v)
    assert v1.Session().run(v1.report_uninitialized_variables()).tolist() == [b"Variable"]


def test_fed_and_fetched_arrays_are_not_shared(session):
    v, value = tf.Variable([0.0]), np.ones(1, np.float32)
    v.load(value)
    value[0] = session.run(v)[0] = 9
    assert session.run(v) == [1]


def test_mistakes(session):
    x = tf.raw_ops.PlaceholderV2(dtype=tf.float32, shape=[2], name="input")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must feed.*'input'"):
        session.run(x + 1)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        session.run(x, {x: [1, 2, 3]})
    with pytest.raises(ValueError, match="Did you mean 'input'"):
        session.run("inputs:0")
    session.graph.finalize()
    with pytest.raises(RuntimeError, match="finalized"):
        tf.constant(1)


def test_variable_scopes_share_by_name(session):
    def layer():
        with v1.variable_scope(None, "dense"):
            return v1.get_variable("w", [2], regularizer=tf.nn.l2_loss)

    with v1.variable_scope("net", initializer=tf.ones_initializer()) as scope:
        made = [layer(), layer()]
    with v1.variable_scope(scope, reuse=True):
        assert layer() is made[0]
        with pytest.raises(ValueError, match="does not exist"):
            v1.get_variable("other", [1])
    with pytest.raises(ValueError, match="already exists"), v1.variable_scope("net"):
        layer()
    template = v1.make_template("shared", layer)
    assert template() is template()
    assert [v.name for v in v1.trainable_variables()] == [
        "net/dense/w:0",
        "net/dense_1/w:0",
        "shared/dense/w:0",
    ]
    session.run(v1.global_variables_initializer())
    assert session.run(v1.losses.get_regularization_loss("net")) == 2


def test_a_tuple_waits_for_all_its_parts(session):
    counter = tf.Variable(0)
    first, nothing = tf.tuple([1, None], control_inputs=[counter.assign_add(1)])
    session.run(counter.initializer)
    assert (session.run(first), nothing, session.run(counter)) == (1, None, 1)


def test_an_op_can_be_declared_without_a_gradient(session):
    op = tf.define_op("TestOpaque", "x: T -> y: T")
    tf.no_gradient("TestOpaque")
    x = tf.constant(1.0)
    assert tf.gradients(op(x), x, aggregation_method=tf.AggregationMethod.ADD_N) == [None]


def test_a_saver_keeps_mutable_tables(session, tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, name="ids")
    saver = v1.train.Saver()
    session.run(table.insert(["a"], [7]))
    path = saver.save(session, tmp_path / "m", write_meta_graph=False)
    assert [key for key, _ in tf.train.list_variables(path)] == ["ids-keys", "ids-values"]
    session.run(table.remove(["a"]))
    saver.restore(session, path)
    assert session.run(table.lookup(tf.constant("a"))) == 7


def test_a_config_is_honoured_or_refused(session):
    assert len(v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})).list_devices()) == 2
    with pytest.raises(NotImplementedError, match="timeout"):
        session.run(tf.constant(1), options=v1.RunOptions(timeout_in_ms=5))
