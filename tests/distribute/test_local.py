import contextlib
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


def lists(value):
    return [x.numpy().tolist() for x in value.values]


def own_number():
    return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)


@pytest.fixture
def mirrored(three_cpus):
    return tf.distribute.MirroredStrategy(DEVICES)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(("op", "unit"), [("SUM", 12), ("MEAN", 4), (None, 12)])
def test_gradients_flow_back_through_collectives(mirrored, wrap, op, unit):
    def step():
        context, x = tf.distribute.get_replica_context(), own_number()[None] + 1
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = context.all_reduce(op, x * x) if op else context.all_gather(x * x, 0)
            y *= own_number() + 1
        return tape.gradient(y, x)

    assert lists(wrap(lambda: mirrored.run(step))()) == [[unit], [2 * unit], [3 * unit]]


def test_a_tape_around_run_sees_through_all_reduce(mirrored):
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = mirrored.run(lambda: tf.distribute.get_replica_context().all_reduce("SUM", x * x))
    assert float(tape.gradient(y.values[0], x)) == 12


def test_optimizers_reduce_and_update_sparse_rows(mirrored):
    with mirrored.scope():
        table = tf.Variable(tf.zeros(3))
        with mirrored.extended.colocate_vars_with(table):
            assert mirrored.extended.variable_created_in_scope(tf.Variable(0))
        with pytest.raises(ValueError, match="not created in the scope"):
            mirrored.extended.colocate_vars_with(tf.constant(1))

    def apply(strategy, rows):
        (mean,) = strategy.extended.batch_reduce_to("MEAN", [(rows, table)])
        assert [x.values.device[-5:] for x in mean.values] == DEVICES
        strategy.extended.update(table, lambda copy, own: copy.scatter_add(own), (mean,))

    def step():
        index = tf.cast(own_number(), tf.int32) // 2
        rows = tf.IndexedSlices(tf.constant([3.0]), index[None], tf.constant([3]))
        tf.distribute.get_replica_context().merge_call(apply, (rows,))

    mirrored.run(step)
    assert lists(table) == [[2, 1, 0]] * 3
    total = mirrored.extended.reduce_to("SUM", mirrored.run(own_number), table)
    assert (lists(total), float(total * 2)) == ([3] * 3, 6)


def test_cross_device_ops():
    assert issubclass(tf.distribute.NcclAllReduce, tf.distribute.CrossDeviceOps)
    largest = tf.distribute.ReductionToOneDevice(accumulation_fn=lambda x: tf.reduce_max(x))
    strategy = tf.distribute.MirroredStrategy(DEVICES, largest)
    numbers = strategy.run(own_number)
    assert float(strategy.reduce("SUM", numbers, None)) == 2
    ops = tf.distribute.HierarchicalCopyAllReduce()
    assert lists(ops.batch_reduce("MEAN", [(numbers, numbers)])[0]) == [1] * 3
    assert ops.broadcast(tf.constant(1), "CPU:1").device.endswith("CPU:1")


def test_batches_are_split_as_tensorflow_splits_them(mirrored):
    data = mirrored.experimental_distribute_dataset(tf.data.Dataset.range(10).batch(8))
    assert list(map(lists, data)) == [[[0, 1, 2], [3, 4, 5], [6, 7]], [[8], [9], []]]
    assert int(data.reduce(np.int64(0), lambda t, x: t + mirrored.reduce("SUM", x, 0))) == 45
    even = mirrored.experimental_distribute_dataset(tf.data.Dataset.range(6).batch(6, True))
    first = tf.function(lambda iterator: tf.constant(next(iterator).values[0].shape))
    assert first(iter(even)).numpy().tolist() == [2]
    ragged = tf.data.Dataset.range(4).map(tf.range).ragged_batch(4)
    (parts,) = mirrored.experimental_distribute_dataset(ragged)
    assert [x.to_list() for x in parts.values] == [[[], [0]], [[0, 1], [0, 1, 2]], []]
    with pytest.raises(ValueError, match="batch"):
        mirrored.experimental_distribute_dataset(tf.data.Dataset.range(3))


def test_datasets_from_a_function(mirrored):
    def steps(make, options=None):
        return list(map(lists, mirrored.distribute_datasets_from_function(make, options)))

    numbers = tf.data.Dataset.range(7)
    assert steps(lambda _: numbers.batch(2)) == [[[0, 1], [2, 3], [4, 5]], [[6], [], []]]
    assert steps(lambda _: numbers) == [[0, 1, 2], [3, 4, 5]]  # A scalar cannot be empty.
    mode = tf.distribute.InputReplicationMode.PER_REPLICA
    options = tf.distribute.InputOptions(experimental_replication_mode=mode)
    assert steps(lambda c: numbers.skip(c.input_pipeline_id * 3), options) == [[0, 3, 6]]


def test_iterators_and_datasets_are_arguments_of_traced_loops(mirrored):
    @tf.function
    def by_optional(iterator):
        total = tf.constant(0, tf.int64)
        for _ in tf.range(9):
            step = iterator.get_next_as_optional()
            if not step.has_value():
                break
            total += mirrored.reduce("SUM", mirrored.run(tf.reduce_sum, (step.get_value(),)), None)
        return total

    @tf.function
    def by_loop(data):
        total = tf.constant(0, tf.int64)
        for step in data:
            total += mirrored.reduce("SUM", step, 0)
        return total

    for size in (5, 7):
        batches = tf.data.Dataset.range(size).batch(2)
        data = mirrored.distribute_datasets_from_function(lambda _, own=batches: own)
        assert int(by_optional(iter(data))) == int(by_loop(data)) == sum(range(size))
    assert by_loop.experimental_get_tracing_count() == 1


def test_replicas_share_the_variables_that_they_create(mirrored):
    assert lists(mirrored.run(lambda: tf.Variable(own_number() + 1))) == [1] * 3


def test_a_method_is_traced_once_and_a_relaxed_function_once_for_each_replica(mirrored):
    with mirrored.scope():
        v, traces = tf.Variable(0.0), []

    class Model:
        @tf.function
        def step(self):
            traces.append(tf.distribute.get_replica_context().all_reduce("SUM", 1))

    model, add = Model(), tf.function(lambda x: v.assign_add(x), reduce_retracing=True)
    mirrored.run(model.step), mirrored.run(model.step)
    mirrored.run(lambda: add(own_number()))
    assert (len(traces), lists(v)) == (3, [0, 1, 2])


def test_a_generator_gives_each_replica_tensorflows_stream(mirrored):
    with mirrored.scope():
        generator = tf.random.Generator.from_seed(1)
    draws = lists(mirrored.run(lambda: generator.normal([])))
    np.testing.assert_allclose(draws, [-0.8793045, 0.02066157, -2.397752], 1e-5)
    assert len(set(lists(mirrored.run(lambda: generator.binomial([], 1e6, 0.5))))) == 3


def test_a_saved_model_holds_one_copy_and_loads_as_several(mirrored, tmp_path):
    module, on_read = tf.Module(), tf.VariableSynchronization.ON_READ
    with mirrored.scope():
        module.v = tf.Variable(2.0)
        module.n = tf.Variable(1.0, synchronization=on_read, aggregation=tf.VariableAggregation.SUM)
    module.f = tf.function(lambda x: module.v.assign_add(x) + module.n, [tf.TensorSpec([])])
    tf.saved_model.save(module, tmp_path / "a", signatures=module.f)
    assert float(tf.saved_model.load(tmp_path / "a").f(1.0)) == 6
    with mirrored.scope():
        loaded = tf.saved_model.load(tmp_path / "a")
    mirrored.run(lambda: loaded.f(own_number()))
    assert (lists(loaded.v), float(loaded.n)) == ([2, 3, 4], 3)
    module.g = tf.function(lambda: mirrored.run(lambda: module.v + 1).values[2] + module.v, [])
    with pytest.raises(ValueError, match="runs several replicas"):
        tf.saved_model.save(module, tmp_path / "b")


def test_a_strategy_can_be_set_for_good(mirrored):
    tf.distribute.experimental_set_strategy(mirrored)
    try:
        assert len(tf.Variable(1).values) == 3
    finally:
        tf.distribute.experimental_set_strategy(None)
    assert not tf.distribute.has_strategy()


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize(
    "make", [tf.distribute.MirroredStrategy, tf.distribute.experimental.CentralStorageStrategy]
)
def test_a_tf1_optimizer_applies_the_sum_of_the_gradients(make, in_session):
    v1 = tf.compat.v1

    def weights(strategy):
        with strategy.scope():
            w, count = v1.Variable(tf.eye(2), name="w"), v1.Variable(0, trainable=False)
            optimizer = v1.train.AdamOptimizer(0.1)

        def step(x, y):
            return optimizer.minimize(lambda: tf.reduce_sum((x @ w - y) ** 2), count, [w])

        updates = [strategy.run(step, shares(strategy, X, Y)) for _ in range(3)]
        results = [count, *strategy.experimental_local_results(w)]
        if not in_session:
            return [x.numpy() for x in results]
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            for update in updates:
                session.run(update)
            return session.run(results)

    with tf.Graph().as_default() if in_session else contextlib.nullcontext():
        (_, expected), (count, *copies) = map(
            weights, [tf.distribute.get_strategy(), make(DEVICES)]
        )
    assert count == 3
    np.testing.assert_allclose(copies, [expected] * len(copies), 1e-5)


def test_training_on_real_gpus_gives_the_weights_of_one_device():
    if not tf.config.list_physical_devices("GPU"):
        pytest.skip("There is no GPU.")

    def wrap(strategy, step):
        return tf.function(lambda batch: strategy.run(step, batch))

    _, (expected,) = train(tf.distribute.OneDeviceStrategy("CPU:0"), wrap)
    _, copies = train(tf.distribute.MirroredStrategy(), wrap)
    assert [x.device[-5:] for x in copies] == [f"GPU:{i}" for i in range(len(copies))]
    np.testing.assert_allclose(copies, [expected] * len(copies), 1e-2)


def test_replicas_that_meet_in_a_nested_function_get_an_error():
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    inner = tf.function(lambda: tf.distribute.get_replica_context().all_reduce("SUM", 1.0))
    with pytest.raises(RuntimeError, match="cannot meet"):
        tf.function(lambda: strategy.run(lambda: inner()))()


def test_a_slice_is_assigned_in_every_copy():
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    with strategy.scope():
        v = tf.Variable([1, 2])
        summed = tf.Variable(
            [1, 2],
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
    v[0].assign(5)
    strategy.run(lambda: v[1].assign(6))
    summed[0].assign(7)
    assert [copy.numpy().tolist() for copy in v.values] == [[5, 6]] * 3
    assert summed.numpy().tolist() == [7, 6]


@pytest.mark.parametrize(
    "kind", [tf.distribute.MirroredStrategy, tf.distribute.experimental.CentralStorageStrategy]
)
def test_a_moving_average_takes_one_step_for_all_replicas(kind):
    strategy = kind(DEVICES)
    with strategy.scope():
        v, averages = tf.Variable(1.0), tf.train.ExponentialMovingAverage(0.5)
        averages.apply([v])
    v.assign(3.0)
    strategy.run(averages.apply, ([v],))
    assert averages.average(v).numpy() == 2


def test_a_draw_outside_the_replicas_advances_every_copy_of_a_generator():
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    with strategy.scope():
        generator = tf.random.Generator.from_seed(1)
    generator.normal([])
    tf.function(lambda: generator.normal([]))()
    assert [copy.numpy().tolist() for copy in generator.state.values] == [[513, 0, 0]] * 3
