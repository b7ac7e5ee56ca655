import threading

import numpy as np
import pytest

import headrace as tf
from headrace._engine.core.devices import placement

DEVICES = ["CPU:0", "CPU:1", "CPU:2"]
X, Y = np.random.default_rng(0).standard_normal((2, 8, 2), np.float32)


@pytest.fixture(autouse=True)
def three_cpus(monkeypatch):
    monkeypatch.setattr(placement, "is_fixed", False)
    monkeypatch.setattr(placement, "configuration", None)
    (cpu,) = tf.config.list_physical_devices()
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)


def shares(strategy, *arrays):
    def share(context):
        count, index = context.num_replicas_in_sync, context.replica_id_in_sync_group
        return [tf.constant(np.array_split(array, count)[index]) for array in arrays]

    return strategy.experimental_distribute_values_from_function(share)


def train(strategy, wrap):
    with strategy.scope():
        w = tf.Variable(tf.eye(2), aggregation=tf.VariableAggregation.SUM)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(
                tf.reduce_sum((x @ w - y) ** 2, 1), global_batch_size=8
            )
        w.assign_sub(0.1 * tape.gradient(loss, w))
        return loss

    run = wrap(strategy, step)
    losses = [strategy.reduce("SUM", run(shares(strategy, X, Y)), None) for _ in range(4)]
    return losses, strategy.experimental_local_results(w)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda s, f: lambda batch: s.run(f, batch),
        lambda s, f: tf.function(lambda batch: s.run(f, batch)),
        lambda s, f: lambda batch, f=tf.function(f): s.run(f, batch),  # noqa: B008
    ],
    ids=["eager", "function-outside", "function-inside"],
)
@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.distribute.MirroredStrategy(DEVICES),
        lambda: tf.distribute.experimental.CentralStorageStrategy(DEVICES),
        lambda: tf.distribute.OneDeviceStrategy("CPU:1"),
    ],
    ids=["mirrored", "central", "one"],
)
def test_training_gives_the_weights_of_one_device(make, wrap):
    expected_losses, (expected,) = train(tf.distribute.get_strategy(), wrap)
    losses, copies = train(make(), wrap)
    np.testing.assert_allclose(losses, expected_losses, 1e-5)
    for copy in copies:
        np.testing.assert_allclose(copy, expected, 1e-5)


def test_replicas_meet_and_know_their_number():
    strategy = tf.distribute.MirroredStrategy(DEVICES)

    def step():
        context = tf.distribute.get_replica_context()
        own = context.replica_id_in_sync_group
        return context.all_reduce("SUM", own) * 10 + own, context.all_gather(own[None], 0)

    sums, gathered = strategy.run(step)
    assert [int(x) for x in sums.values] == [30, 31, 32]
    assert [x.numpy().tolist() for x in gathered.values] == [[0, 1, 2]] * 3
    (rows,) = shares(strategy, X)
    np.testing.assert_allclose(strategy.reduce("MEAN", rows, axis=0), X.mean(0), 1e-5)
    np.testing.assert_array_equal(strategy.gather(rows, 0), X)


def test_totals_are_summed_on_read_and_move_between_strategies(tmp_path):
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    options = {
        "synchronization": tf.VariableSynchronization.ON_READ,
        "aggregation": tf.VariableAggregation.SUM,
    }
    with strategy.scope():
        total = tf.Variable(0, **options)
    strategy.run(lambda: total.assign_add(2))
    plain = tf.Variable(0)
    tf.train.Checkpoint(v=plain).read(tf.train.Checkpoint(v=total).write(tmp_path / "a"))
    assert int(plain.assign_add(1)) == 7
    tf.train.Checkpoint(v=total).read(tf.train.Checkpoint(v=plain).write(tmp_path / "b"))
    assert int(total) == 7


def test_a_failing_replica_leaves_no_thread():
    strategy, before = tf.distribute.MirroredStrategy(DEVICES), threading.active_count()

    def step():
        context = tf.distribute.get_replica_context()
        return context.all_reduce("SUM", 1 // (1 - int(context.replica_id_in_sync_group)))

    with pytest.raises(ZeroDivisionError):
        strategy.run(step)
    assert threading.active_count() == before


def test_placement(monkeypatch):
    with tf.device("CPU:1"):
        v = tf.Variable(1.0)
        with tf.device("/cpu:0"):
            inner = v + 1
        assert [x.device[-5:] for x in (v, v + 1, inner)] == ["CPU:1", "CPU:1", "CPU:0"]
    with tf.device("GPU:0"):
        assert tf.ones(1).device.endswith("CPU:0")
    monkeypatch.setattr(placement, "is_soft", False)
    with pytest.raises(RuntimeError, match="no device"), tf.device("GPU:0"):
        pass
    with tf.Graph().as_default(), tf.device("/job:ps/cpu:0"), tf.device("gpu:1"):
        assert tf.constant(1).device == "/job:ps/device:GPU:1"
