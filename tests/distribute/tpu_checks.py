"""Checks that need HEADRACE_EMULATED_TPUS=4. `test_tpu.py` runs them."""

import jax.monitoring
import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1
replica = tf.distribute.get_replica_context
X, Y = np.random.default_rng(0).standard_normal((2, 21, 3), np.float32)
SUMMED = {"synchronization": tf.VariableSynchronization.ON_READ}
SUMMED["aggregation"] = tf.VariableAggregation.SUM
compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: "backend_compile" in event and compilations.append(event)
)


@pytest.fixture(scope="module")
def tpu():
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu="")
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    yield tf.distribute.TPUStrategy(resolver)
    tf.tpu.experimental.shutdown_tpu_system()


def lists(value):
    return [x.numpy().tolist() for x in value.values]


def cores_of(variable):
    return [[d.id for d in copy.handle._value.item().value.devices()] for copy in variable.values]


def rows(strategy, *sizes):
    parts = np.split(X[: sum(sizes)], np.cumsum(sizes)[:-1])
    return strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(parts[context.replica_id_in_sync_group])
    )


def train(strategy):
    """Two epochs of batches of 8, 8 and 5 rows. The last leaves one replica without any."""
    with strategy.scope():
        w = tf.Variable(tf.eye(3), aggregation=tf.VariableAggregation.SUM)
        b, seen = tf.Variable(tf.zeros(3)), tf.Variable(0, **SUMMED)

    def step(x, y):
        with tf.GradientTape() as tape:
            errors = tf.reduce_sum((tf.tanh(x @ w + b) - y) ** 2, 1)
            loss = tf.nn.compute_average_loss(errors, global_batch_size=8)
        of_w, of_b = tape.gradient(loss, [w, b])
        w.assign_sub(0.1 * of_w)
        b.assign_sub(0.1 * replica().all_reduce("SUM", of_b))
        seen.assign_add(tf.shape(x)[0])
        return loss

    @tf.function
    def epoch(iterator):
        total = 0.0
        for _ in tf.range(3):
            total += strategy.reduce("SUM", strategy.run(step, next(iterator)), None)
        return total

    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(8)
    data = strategy.experimental_distribute_dataset(data)
    first, compiled = epoch(iter(data)), len(compilations)
    losses = [first, epoch(iter(data))]
    return w, b, seen, losses, len(compilations) - compiled


@pytest.mark.parametrize("kind", ["tpu", "mirrored"])
def test_training_on_four_cores_gives_the_weights_of_one_device(tpu, kind):
    strategy = tpu if kind == "tpu" else tf.distribute.MirroredStrategy(tpu.extended.worker_devices)
    *expected, losses, _ = train(tf.distribute.get_strategy())
    w, b, seen, own_losses, recompiled = train(strategy)
    assert int(tf.function(lambda: seen + 0)()) == 42
    assert cores_of(w) == cores_of(b) == cores_of(seen) == [[0], [1], [2], [3]]
    assert recompiled == 0 or kind == "mirrored"
    np.testing.assert_allclose(own_losses, losses, 1e-5)
    for copy in w.values:
        np.testing.assert_allclose(copy, expected[0], atol=1e-6)
    for copy in b.values:
        np.testing.assert_allclose(copy, expected[1], atol=1e-6)
    assert (lists(seen), int(seen)) == ([12, 12, 10, 8], 42)


@pytest.mark.parametrize("sizes", [(2, 2, 2, 2), (3, 3, 1, 0)])
def test_collectives_and_their_gradients(tpu, sizes):
    def step(x):
        own = replica().replica_id_in_sync_group
        with tf.GradientTape() as tape:
            tape.watch(x)
            everything = replica().all_gather(x * x, 0)
            total = replica().all_reduce("MEAN", tf.reduce_sum(x))
            y = (tf.reduce_sum(everything) + total) * tf.cast(own, tf.float32)
        sparse = tf.IndexedSlices(x[:, 0], tf.range(tf.shape(x)[0]), tf.constant([3]))
        dense = tf.convert_to_tensor(replica().all_reduce("SUM", sparse))
        return {"all": everything, "gradient": tape.gradient(y, x), "dense": dense, "none": None}

    given, whole = rows(tpu, *sizes), X[: sum(sizes)]
    result = tpu.run(tf.function(step), (given,))
    for part in result["all"].values:
        np.testing.assert_allclose(part, whole**2, 1e-6)
    np.testing.assert_allclose(tpu.gather(result["gradient"], 0), 12 * whole + 1.5, 1e-5)
    dense = sum(np.pad(x[:, 0], (0, 3 - len(x))) for x in map(np.asarray, given.values))
    np.testing.assert_allclose(lists(result["dense"]), [dense] * 4, 1e-5)
    assert result["none"] is None


def test_uneven_replicas_meet_inside_loops_and_branches(tpu):
    @tf.function
    def step(x):
        total = 0
        for i in tf.range(replica().all_reduce("SUM", tf.shape(x)[0]) // 2):
            if i > 0:
                total += replica().all_reduce("SUM", tf.size(x)) + tf.shape(x)[0]
        return total

    assert lists(tpu.run(step, (rows(tpu, 3, 3, 1, 0),))) == [48, 48, 44, 42]


def test_variables_follow_their_aggregation(tpu):
    with tpu.scope():
        made = {each.name: tf.Variable(1.0, aggregation=each) for each in tf.VariableAggregation}
        summed = tf.Variable(0.0, **SUMMED)
    plain, late = tf.Variable(0.0), []

    @tf.function
    def step():
        own = tf.cast(replica().replica_id_in_sync_group, tf.float32) + 1
        if not late:
            late.append(tf.Variable(own * 5))
        for variable in [*made.values(), summed, plain, *late]:
            variable.assign_add(own)
        return replica().merge_call(lambda _: summed + 0)

    assert lists(tpu.run(step)) == [10] * 4
    assert {name: lists(variable) for name, variable in made.items()} == {
        "NONE": [2, 3, 4, 5],
        "SUM": [11] * 4,
        "MEAN": [3.5] * 4,
        "ONLY_FIRST_REPLICA": [2] * 4,
    }
    assert (float(plain), lists(late[0])) == (1, [6, 7, 8, 9])


def test_each_replica_draws_its_own_numbers(tpu):
    with tpu.scope():
        generator = tf.random.Generator.from_seed(1)
    step = tf.function(lambda: (tf.random.normal([]), generator.normal([])))
    first, second = tpu.run(step), tpu.run(step)
    assert len({x for each in (*first, *second) for x in lists(each)}) == 16
    np.testing.assert_allclose(lists(first[1])[:3], [-0.8793045, 0.02066157, -2.397752], 1e-5)


def test_sizes_may_depend_on_arguments_and_on_the_replica(tpu):
    step = tf.function(lambda n: tf.range(n + replica().replica_id_in_sync_group))
    for n in (0, 1):
        assert lists(tpu.run(step, (tf.constant(n),))) == [list(range(n + i)) for i in range(4)]


def test_errors_name_their_cause_and_change_nothing(tpu):
    with tpu.scope():
        v = tf.Variable(0)

    @tf.function
    def checked():
        v.assign_add(1)
        tf.debugging.assert_less(replica().replica_id_in_sync_group, 3)

    with pytest.raises(tf.errors.InvalidArgumentError, match="check failed on a TPU: Assert"):
        tpu.run(checked)
    assert lists(v) == [0] * 4
    with pytest.raises(NotImplementedError, match="eager"):
        tpu.run(lambda: 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="AsString"):
        tpu.run(tf.function(lambda: tf.strings.length(tf.as_string(tf.random.normal([])))))
    with pytest.raises(tf.errors.InvalidArgumentError, match="one shape"):
        tpu.run(tf.function(lambda x: replica().all_reduce("SUM", x)), (rows(tpu, 2, 2, 2, 1),))


def test_a_core_whose_check_failed_still_meets_the_others(tpu):
    @tf.function
    def step(steps):
        own = replica().replica_id_in_sync_group
        tf.debugging.assert_less(own, 3)
        for _ in tf.range(steps):
            own = replica().all_reduce("SUM", own)
        return own

    with pytest.raises(tf.errors.InvalidArgumentError, match="check failed"):
        tpu.run(step, (tf.constant(2),))


def test_a_step_overwrites_a_variable_unless_something_still_sees_it(tpu):
    with tpu.scope():
        v, other = tf.Variable(X), tf.Variable(X)
    step = tf.function(lambda: tpu.run(lambda: v.assign(v * 2)[:-1]))

    def addresses():
        return [x.handle._value.item().value.unsafe_buffer_pointer() for x in v.values]

    step()
    before = addresses()
    step()
    assert addresses() == before
    read = v.values[1].read_value()
    step()
    other.assign(v)
    step()
    viewed = np.asarray(v.values[2].read_value(), copy=False)
    step()
    for power, value in enumerate([read, other, viewed, v.values[3]], 2):
        np.testing.assert_array_equal(value, X * 2**power)


@pytest.mark.parametrize("name", ["Adagrad", "Adam"])
def test_an_old_optimizer_sums_repeated_rows(tpu, name):
    def trained(strategy):
        with strategy.scope():
            table, optimizer = tf.Variable(X[:7]), getattr(v1.train, f"{name}Optimizer")(0.1)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.gather(table, [5, 1 + replica().replica_id_in_sync_group, 1]) ** 2
            optimizer.apply_gradients([(tape.gradient(loss, table), table)])

        run = tf.function(lambda: strategy.run(step))
        run(), run()
        return table

    mirrored = tf.distribute.MirroredStrategy(tpu.extended.worker_devices)
    np.testing.assert_allclose(trained(tpu), trained(mirrored), atol=1e-6)


def test_files_move_between_a_tpu_and_one_device(tpu, tmp_path):
    with tpu.scope():
        module = tf.Module()
        module.v = tf.Variable(2.0, aggregation=tf.VariableAggregation.SUM)
    module.f = tf.function(lambda x: module.v.assign_add(1.0) * x, [tf.TensorSpec([])])
    assert lists(tpu.run(tf.function(lambda: module.f(2.0)))) == [12] * 4
    tf.saved_model.save(module, tmp_path / "model")
    assert float(tf.saved_model.load(tmp_path / "model").f(2.0)) == 14
    with tpu.scope():
        loaded = tf.saved_model.load(tmp_path / "model")
    assert lists(tpu.run(tf.function(lambda: loaded.f(1.0)))) == lists(loaded.v) == [7] * 4
    path = tf.train.Checkpoint(v=tf.Variable(5.0)).write(tmp_path / "checkpoint")
    tf.train.Checkpoint(v=module.v).read(path)
    assert lists(tpu.run(tf.function(lambda: module.v + 0))) == [5] * 4
    assert cores_of(module.v) == [[0], [1], [2], [3]]


def test_an_assignment_chooses_the_cores(tpu):
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver.connect()
    metadata = resolver.get_tpu_system_metadata()
    assert isinstance(metadata, tf.tpu.experimental.TPUSystemMetadata)
    assert (metadata.num_cores, resolver.num_accelerators()) == (4, {"TPU": 4})
    build = tf.tpu.experimental.DeviceAssignment.build
    assignment = build(metadata.topology, computation_shape=[1, 1, 1, 2], num_replicas=2)
    strategy = tf.distribute.experimental.TPUStrategy(resolver, device_assignment=assignment)
    with strategy.scope():
        v = tf.Variable([1, 1])

    @tf.function
    def step():
        x = strategy.experimental_split_to_logical_devices(v + 1, [2])
        x = strategy.experimental_replicate_to_logical_devices(x)
        v.assign(replica().all_reduce("SUM", strategy.experimental_assign_to_logical_device(x, 1)))

    strategy.run(
        step, options=tf.distribute.RunOptions(experimental_xla_options=tf.tpu.XLAOptions())
    )
    assert (cores_of(v), lists(v)) == ([[0], [2]], [[4, 4]] * 2)


def test_tf1_computations():
    with tf.Graph().as_default(), v1.Session() as session:
        topology = tf.tpu.experimental.Topology(session.run(v1.tpu.initialize_system()))
        assert topology.mesh_shape.tolist() == [2, 1, 1, 2]
        x = v1.placeholder(tf.float32, [None, 3])
        groups = [[0, 3], [2, 1]]

        def scaled(a):
            with v1.tpu.bfloat16_scope(), tf.device(v1.tpu.core(0)):
                two = v1.get_variable("two", [], tf.bfloat16, v1.constant_initializer(2))
            return {"a": a * tf.cast(two, a.dtype)}

        fetches = [
            v1.contrib.tpu.rewrite(scaled, [x])["a"],
            v1.tpu.batch_parallel(lambda a: a + 1, [x], num_shards=4),
            v1.tpu.shard(
                lambda a: (a, v1.tpu.cross_replica_sum(tf.reduce_sum(a))),
                [x], 3, [1], [True, False], [1, 0],
            ),
            v1.tpu.replicate(
                lambda a: v1.tpu.cross_replica_sum(a, groups),
                [[1], [2], [4], [8]], padding_spec=v1.tpu.PaddingSpec.AUTO,
            ),
        ]  # fmt: skip
        session.run(v1.global_variables_initializer())
        doubled, (added,), (same, total), grouped = session.run(fetches, {x: X[:8]})
        session.run(v1.tpu.shutdown_system())
    np.testing.assert_allclose([doubled, added, same], [X[:8] * 2, X[:8] + 1, X[:8]], 1e-6)
    np.testing.assert_allclose(total, X[:8].sum(), 1e-5)
    assert grouped == [[9], [6], [6], [9]]


def test_tf1_training_on_shards_gives_the_weights_of_one_device():
    def weights(on_tpu):
        def step(x, y):
            w = v1.get_variable("w", initializer=np.eye(3, dtype=np.float32))
            optimizer = v1.train.AdamOptimizer(0.1)
            optimizer = v1.tpu.CrossShardOptimizer(optimizer) if on_tpu else optimizer
            count = v1.train.get_or_create_global_step()
            return optimizer.minimize(tf.reduce_mean((x @ w - y) ** 2), count)

        with tf.Graph().as_default(), v1.Session() as session:
            batch = [tf.constant(X[:8]), tf.constant(Y[:8])]
            update = v1.tpu.shard(step, batch, 4) if on_tpu else step(*batch)
            session.run(v1.global_variables_initializer())
            for _ in range(3):
                session.run(update)
            return session.run(v1.global_variables())

    for own, expected in zip(weights(True), weights(False), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-5)


def test_the_host_computes_what_is_compiled_outside(tpu):
    names = tf.lookup.KeyValueTensorInitializer(["0", "2"], tf.constant([2**40, 7], tf.int64))
    table = tf.lookup.StaticHashTable(names, -1)
    with tpu.scope():
        v = tf.Variable(2, dtype=tf.int64)

    @tf.function
    def step():
        own = replica().replica_id_in_sync_group
        return v1.tpu.outside_compilation(lambda i: table[tf.as_string(i)] * v, own) + 1

    assert lists(tpu.run(step)) == [2**41 + 1, -1, 15, -1]


@pytest.mark.parametrize("sizes", [(2, 2, 2, 2), (3, 3, 1, 0)])
def test_each_replica_prints_once_and_the_first_writes_summaries(tpu, sizes, tmp_path, capfd):
    @tf.function
    def step(x):
        tf.print("rows", tf.shape(x)[0])
        tf.summary.scalar("total", tf.reduce_sum(x), step=3)

    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        tpu.run(step, (rows(tpu, *sizes),))
    assert sorted(capfd.readouterr().err.splitlines()) == sorted(f"rows {n}" for n in sizes)
    (path,) = tmp_path.iterdir()
    (value,) = [x for e in v1.train.summary_iterator(str(path)) for x in e.summary.value]
    np.testing.assert_allclose(tf.make_ndarray(value.tensor), X[: sizes[0]].sum(), 1e-5)
