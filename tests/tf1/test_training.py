"""Threads, hooks and wrappers, in what the recorded programs do not reach."""

import logging
import threading

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def test_coordinator_raises_the_first_failure_of_its_threads():
    coord = tf.train.Coordinator()
    waiter = threading.Thread(target=coord.wait_for_stop)
    waiter.start()
    tf.train.LooperThread.loop(coord, 0, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        coord.join([waiter])
    assert coord.joined and not waiter.is_alive()


def test_coordinator_names_threads_that_do_not_stop():
    coord, release = tf.train.Coordinator(), threading.Event()
    threading.Thread(target=release.wait, name="slow", daemon=True).start()
    coord.request_stop(tf.errors.OutOfRangeError(None, None, "the end"))
    with pytest.raises(RuntimeError, match="slow"):
        coord.join([t for t in threading.enumerate() if t.name == "slow"], 0.01)
    release.set()


def test_a_failed_dequeue_loses_no_element():
    queue = tf.FIFOQueue(3, tf.int32, [[]])
    queue.enqueue_many([[1, 2]])
    queue.close()
    with pytest.raises(tf.errors.OutOfRangeError):
        queue.dequeue_many(3)
    assert queue.dequeue_many(2).numpy().tolist() == [1, 2]


def test_hooks_feed_log_and_stop(graph, caplog):
    x = tf.placeholder(tf.float32, [])
    step = tf.train.get_or_create_global_step().assign_add(1)
    values = iter([1.0, 2.0, np.nan])
    hooks = [
        tf.train.FeedFnHook(lambda: {x: next(values)}),
        tf.train.LoggingTensorHook({"twice": x * 2}, every_n_iter=5),
        tf.train.NanTensorHook(x, fail_on_nan_loss=False),
        tf.train.GlobalStepWaiterHook(0),
    ]
    with (
        caplog.at_level(logging.INFO, tf.get_logger().name),
        tf.train.MonitoredSession(None, hooks) as session,
    ):
        assert [session.run(step) for _ in range(3)] == [1, 2, 3]
        assert session.should_stop()
        with pytest.raises(RuntimeError, match="should_stop"):
            session.run(step)
    assert [m for m in caplog.messages if "twice" in m] == ["twice = 2.0"]


def test_a_nan_loss_leaves_the_last_good_checkpoint(graph, tmp_path):
    step = tf.train.get_or_create_global_step().assign_add(1)
    hooks = [tf.train.NanTensorHook(tf.constant(np.nan))]
    with (
        pytest.raises(tf.train.NanLossDuringTrainingError),
        tf.train.MonitoredTrainingSession(checkpoint_dir=str(tmp_path), hooks=hooks) as session,
    ):
        session.run(step)
    tf.summary.FileWriterCache.clear()
    assert tf.train.latest_checkpoint(str(tmp_path)).endswith("model.ckpt-0")


def test_a_model_that_is_not_ready_names_its_variables(graph):
    tf.Variable(1.0, name="forgotten")
    with pytest.raises(RuntimeError, match="forgotten"):
        tf.train.SingularMonitoredSession(scaffold=tf.train.Scaffold(init_op=tf.no_op()))


def test_supervisor_saves_from_a_thread_and_resumes(graph, tmp_path):
    counter = tf.Variable(0)
    bump, saved = counter.assign_add(5), threading.Event()
    tf.summary.scalar("counter", counter)
    supervisor = tf.train.Supervisor(logdir=str(tmp_path))
    with supervisor.managed_session(start_standard_services=False) as session:
        session.run(bump)
        supervisor.start_standard_services(session)
        for _ in range(500):
            if tf.train.latest_checkpoint(str(tmp_path)) or saved.wait(0.01):
                break
    with supervisor.managed_session(start_standard_services=False) as session:
        assert session.run(counter) == 5


def test_layers_name_the_fault_in_their_input(graph):
    with pytest.raises(ValueError, match=r"conv2d must have rank 4.*\(2, 3\)"):
        tf.layers.conv2d(tf.zeros([2, 3]), 1, 1)
    with pytest.raises(ValueError, match="known size along axis -1"):
        tf.layers.dense(tf.placeholder(tf.float32, [2, None]), 1)
    with pytest.raises(ValueError, match="must give a dtype"):
        tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(1), tf.zeros([1, 1, 1]))


def test_channels_first_equals_channels_last(graph):
    x = tf.random_normal([2, 5, 5, 3], seed=1)

    def network(x, layout, axis):
        with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
            for layer in (tf.layers.conv2d, tf.layers.conv2d_transpose, tf.layers.separable_conv2d):
                x = layer(x, 4, 2, 2, data_format=layout, bias_initializer="random_normal")
            x = tf.layers.batch_normalization(x, axis, training=True)
            x = tf.layers.average_pooling2d(x, 2, 1, "same", layout)
            return tf.layers.flatten(x, data_format=layout)

    both = (
        network(x, "channels_last", 3),
        network(tf.transpose(x, [0, 3, 1, 2]), "channels_first", 1),
    )
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        np.testing.assert_allclose(*session.run(both), atol=1e-4)


def test_layers_and_wrappers_work_eagerly():
    cell, x = tf.nn.rnn_cell.GRUCell(2), tf.ones([1, 3, 2])
    with headrace.GradientTape() as tape:
        outputs, _ = tf.nn.dynamic_rnn(cell, x, [2], dtype=tf.float32)
    assert all(g is not None for g in tape.gradient(outputs, cell.trainable_variables))
    assert not outputs.numpy()[0, 2].any()
    wrapped = headrace.nn.RNNCellResidualWrapper(headrace.nn.RNNCellDeviceWrapper(cell, "/cpu:0"))
    wrapped = headrace.nn.RNNCellDropoutWrapper(wrapped)
    first, _ = wrapped(x[:, 0], wrapped.get_initial_state(x))
    np.testing.assert_allclose(first, outputs[:, 0] + 1, atol=1e-6)

    norm = tf.layers.BatchNormalization(momentum=0.5, gamma_regularizer=tf.reduce_sum)
    norm(np.float32([[2], [6]]), training=True)
    assert [float(norm.moving_mean[0]), float(norm.losses[0])] == [2, 1]
    assert tf.layers.Dense(4).compute_output_shape([None, 3]).as_list() == [None, 4]
