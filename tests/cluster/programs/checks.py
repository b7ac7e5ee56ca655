"""Runs each `check_` function in every worker. Arguments: a shared folder, replicas per worker."""

import contextlib
import glob
import os
import sys
import traceback
import unittest
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

folder, LOCAL = sys.argv[1], int(sys.argv[2])
config = tf.distribute.cluster_resolver.TFConfigClusterResolver()
resolver = config
if LOCAL > 1:
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * LOCAL
    )
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        config.cluster_spec(), "", config.task_type, config.task_id, "", {"CPU": LOCAL}
    )
strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
ME, WORKERS = config.task_id, config.cluster_spec().num_tasks("worker")
ALL = WORKERS * LOCAL
Policy = tf.data.experimental.AutoShardPolicy
Options = tf.distribute.experimental.CommunicationOptions
raises = unittest.TestCase().assertRaisesRegex
local = strategy.experimental_local_results


def each(function):
    """`function(number)` as the value of each replica."""
    return strategy.experimental_distribute_values_from_function(
        lambda context: tf.convert_to_tensor(function(context.replica_id_in_sync_group))
    )


def both_ways(function):
    yield function()
    traced = tf.function(function)
    for _ in range(4):  # The later calls run a plan.
        yield traced()


def steps_of(distributed):
    """For each step, the rows of all replicas."""
    return [strategy.gather(step, 0).numpy().tolist() for step in distributed]


def with_policy(dataset, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return dataset.with_options(options)


def check_place():
    assert strategy.num_replicas_in_sync == ALL
    assert strategy.cluster_resolver.task_id == ME
    assert strategy.extended._in_multi_worker_mode()
    assert strategy.extended.should_checkpoint == strategy.extended.should_save_summary == (ME == 0)
    ids = strategy.run(lambda: tf.distribute.get_replica_context().replica_id_in_sync_group)
    assert [int(x) for x in local(ids)] == list(range(ME * LOCAL, (ME + 1) * LOCAL))


def check_initial_values_are_the_chiefs():
    special = np.array([np.nan, -0.0, np.inf] * 1001, np.float32)
    values = [
        special if ME == 0 else np.ones_like(special),
        np.int64(2**40 + ME),
        np.array([ME == 0]),
        np.zeros((0, 2)),
        tf.constant(["a" * (3000 - ME), ""]),
    ]
    with strategy.scope():
        variables = [tf.Variable(value, trainable=False) for value in values]
    assert all(copy.numpy().tobytes() == special.tobytes() for copy in local(variables[0]))
    assert variables[1].numpy() == 2**40 and variables[2].numpy().all()
    assert variables[4].numpy().tolist() == [b"a" * 3000, b""]


def check_variables_made_in_a_function():
    made = []

    @tf.function
    def first_use():
        if not made:
            made.append(tf.Variable(lambda: tf.fill([2], 5.0 + ME)))
        return made[0] + 0

    with strategy.scope():
        assert_array_equal(first_use(), [5, 5])


def check_reduce():
    values = each(lambda r: np.full([r + 1, 2], r + 1, np.float32))
    whole = np.concatenate([np.full([r + 1, 2], r + 1) for r in range(ALL)])
    for result in both_ways(lambda: strategy.reduce("MEAN", values, axis=0)):
        assert_allclose(result, whole.mean(0), rtol=1e-6)
    assert strategy.reduce("SUM", each(lambda r: np.int64(2**40)), None) == ALL * 2**40
    assert strategy.reduce("SUM", tf.constant(1.0), None) == ALL


def check_all_reduce_of_many_types():
    types = [tf.float32, tf.float64, tf.float16, tf.bfloat16, tf.int32, tf.int64, tf.float32]
    shapes = [(), (0, 3), (2, 3), (40, 50)]

    def replica():
        context = tf.distribute.get_replica_context()
        number = context.replica_id_in_sync_group
        parts = [tf.cast(tf.fill(shape, number), dtype) for dtype in types for shape in shapes]
        return context.all_reduce("SUM", parts)

    for results in both_ways(lambda: strategy.run(replica)):
        results = local(results)[-1]
        assert [(x.dtype, x.shape) for x in results] == [(t, s) for t in types for s in shapes]
        assert all((x.numpy() == sum(range(ALL))).all() for x in results)


def check_gradients_are_packed():
    def transfers(options):
        def replica():
            parts = [tf.ones([100]) for _ in range(6)]
            return tf.distribute.get_replica_context().all_reduce("SUM", parts, options)

        function = tf.function(lambda: strategy.run(replica)).get_concrete_function()
        assert_array_equal(local(function())[0], np.full([6, 100], ALL))
        return [op for op in function.graph.get_operations() if op.type == "CollectiveReduceV2"]

    assert len(transfers(None)) == 1
    packs = transfers(Options(bytes_per_pack=800, timeout_seconds=500))
    assert [op.get_attr("timeout_seconds") for op in packs] == [500] * 3


def check_sizes_known_only_when_running():
    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec(None)])
    def run(x, y):
        return strategy.reduce("SUM", (x, y), None), strategy.gather(each(lambda r: y), -1)

    for size in (1, 700):
        (x, y), joined = run(tf.ones([size]), tf.ones([2, size]))
        assert_array_equal(y, np.full([2, size], ALL))
        assert x.shape == [size] and joined.shape == [2, size * ALL]


def check_gather():
    def part(r):
        return np.arange(2 * 400 * r, dtype=np.float32).reshape(2, 400 * r)

    values = each(part)
    for result in both_ways(lambda: strategy.gather(values, 1)):
        assert_array_equal(result, np.hstack([part(r) for r in range(ALL)]))
    texts = strategy.gather(each(lambda r: ["x" * r]), 0)
    assert texts.numpy().tolist() == [b"x" * r for r in range(ALL)]


def check_gradient_of_all_reduce():
    def replica(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.distribute.get_replica_context().all_reduce("SUM", x * x)
        return tape.gradient(loss, x)

    values = each(lambda r: r + 1.0)
    for result in both_ways(lambda: strategy.run(replica, (values,))):
        assert_allclose(local(result), [2 * ALL * x for x in local(values)])


def check_raw_ops():
    group = {"group_size": WORKERS, "group_key": 1, "instance_key": 2, "ordering_token": []}
    value = tf.constant([-ME - 2, ME + 2])
    parts = np.array([[-w - 2, w + 2] for w in range(WORKERS)])
    for merge, expected in {"Min": np.min, "Max": np.max, "Mul": np.prod}.items():
        result = tf.raw_ops.CollectiveReduceV2(input=value, merge_op=merge, final_op="Id", **group)
        assert_array_equal(result, expected(parts, 0))
    x = tf.constant(1.0 + ME)
    with tf.GradientTape() as tape:
        tape.watch(x)
        mean = tf.raw_ops.CollectiveReduceV2(input=x, merge_op="Add", final_op="Div", **group)
    assert mean == (WORKERS + 1) / 2 and tape.gradient(mean, x) == 1
    rounded = tf.raw_ops.CollectiveReduceV2(input=value, merge_op="Add", final_op="Div", **group)
    assert_array_equal(rounded, np.trunc(parts.mean(0)))


def check_order_in_loops_and_unused_results():
    @tf.function
    def run():
        total = 0.0
        for step in tf.range(3):
            if ME:  # The chief alone uses this result.
                strategy.reduce("SUM", tf.ones([7]), None)
            else:
                total += strategy.reduce("SUM", tf.ones([7]), None)[0]
            if step > 0:
                total += strategy.reduce("SUM", tf.cast(step, tf.float32), None)
        return total

    assert [float(run()) for _ in range(4)] == [ALL * (3 if ME else 6)] * 4


def check_variable_aggregation():
    on_read, kinds = tf.VariableSynchronization.ON_READ, tf.VariableAggregation
    with strategy.scope():
        total = tf.Variable(0, synchronization=on_read, aggregation=kinds.SUM)
        mean = tf.Variable(0.0, aggregation=kinds.MEAN)
        first = tf.Variable([0.0, 0.0], aggregation=kinds.ONLY_FIRST_REPLICA)

    def replica():
        number = tf.distribute.get_replica_context().replica_id_in_sync_group + 1
        total.assign_add(number)
        mean.assign(tf.cast(number, tf.float32))
        rows = tf.ones([number], tf.int32)
        first.scatter_add(tf.IndexedSlices(tf.cast(rows, tf.float32), rows))

    strategy.run(replica)
    tf.function(lambda: strategy.run(replica))()
    assert total.numpy() == ALL * (ALL + 1) and mean.numpy() == (ALL + 1) / 2
    assert_array_equal(first.numpy(), [0, 2])
    total.assign(7)
    assert total.numpy() == 7


def check_workers_out_of_step_are_told():
    with raises(tf.errors.InvalidArgumentError, r"out of step.*task:0.*\(1000,\).*task:1.*\(1001,"):
        strategy.reduce("SUM", tf.ones([1000 + ME]), None)
    with raises(tf.errors.InvalidArgumentError, "out of step.*gather.*reduction"):
        strategy.reduce("SUM", tf.ones([900]), None) if ME else strategy.gather(tf.ones([900]), 0)
    assert strategy.reduce("SUM", 1, None) == ALL


def check_data_policy():
    dataset = tf.data.Dataset.range(4 * ALL + 1).batch(2 * ALL)
    steps = steps_of(strategy.experimental_distribute_dataset(dataset))
    assert [sorted(step) for step in steps] == [batch.numpy().tolist() for batch in dataset]


def check_file_policy_with_uneven_files():
    own, lines = f"{folder}/files{ME}", []
    os.mkdir(own)
    for number in range(WORKERS + 1):
        rows = [f"{number}.{row}" for row in range(3 + 4 * number)]
        lines += rows
        with open(f"{own}/{number}.txt", "w") as file:
            file.write("\n".join(rows))
    files = tf.data.Dataset.list_files(f"{own}/*.txt")  # Each worker shuffles them its own way.
    dataset = files.interleave(tf.data.TextLineDataset, 2).map(tf.strings.to_number).batch(2 * ALL)
    distributed = strategy.experimental_distribute_dataset(dataset)
    expected = sorted(map(float, lines))
    steps = steps_of(distributed)
    assert_allclose(sorted(row for step in steps for row in step), expected, rtol=1e-6)
    assert len(steps[0]) == 2 * ALL

    @tf.function
    def total():
        result = 0.0
        for step in distributed:
            result += strategy.reduce("SUM", step, 0)
        return result

    assert_allclose(total(), sum(expected), rtol=1e-5)


def check_data_policy_with_uneven_ends():
    known = tf.data.Dataset.range(ALL * (ME + 1)).batch(ALL, drop_remainder=True)
    for dataset in (known, known.filter(lambda batch: True)):
        steps = steps_of(strategy.experimental_distribute_dataset(dataset))
        assert [len(step) for step in steps] == list(range(ALL, 0, -LOCAL))


def check_steps_keep_a_global_size_that_does_not_divide():
    dataset = with_policy(tf.data.Dataset.range(2 * ALL + 3).batch(ALL + 1), Policy.OFF)
    steps = steps_of(strategy.experimental_distribute_dataset(dataset))
    assert [len(step) for step in steps] == [ALL + 1] * 2 * WORKERS + [WORKERS]


def check_elements_of_any_kind():
    def features(n):
        row = tf.range(n)
        return {"ragged": row, "sparse": tf.sparse.from_dense([n]), "none": None}, n

    def sums(x, n):
        return tf.reduce_sum(x["ragged"]) + tf.sparse.reduce_sum(x["sparse"]) + tf.reduce_sum(n)

    def count(worker):
        return 2 * ALL + 3 * worker

    dataset = tf.data.Dataset.range(count(ME)).map(features).ragged_batch(ALL)
    steps = strategy.experimental_distribute_dataset(with_policy(dataset, Policy.OFF))
    total = sum(strategy.reduce("SUM", strategy.run(sums, step), None) for step in steps)
    assert total == sum(sum(range(n)) + 2 * n for w in range(WORKERS) for n in range(count(w)))


def check_off_and_hint_policies():
    numbers = tf.data.Dataset.range(2 * ALL)
    off = strategy.experimental_distribute_dataset(with_policy(numbers.batch(ALL), Policy.OFF))
    assert sorted(np.ravel(steps_of(off))) == sorted([*range(2 * ALL)] * WORKERS)
    hint = tf.data.experimental.SHARD_HINT
    hinted = with_policy(numbers.shard(hint, hint).batch(ALL), Policy.HINT)
    steps = steps_of(strategy.experimental_distribute_dataset(hinted))
    assert sorted(row for step in steps for row in step) == [*range(2 * ALL)]


def check_datasets_from_function_with_uneven_ends():
    def make(context):
        assert (context.num_input_pipelines, context.input_pipeline_id) == (WORKERS, ME)
        return tf.data.Dataset.range(3 * LOCAL * ME).batch(1)  # The chief has none at all.

    distributed = strategy.distribute_datasets_from_function(make)
    assert len(steps_of(distributed)) == 3 * (WORKERS - 1)
    iterator, rows = iter(distributed), 0
    step = tf.function(lambda: strategy.gather(next(iterator), 0))
    with raises(tf.errors.OutOfRangeError, ""):
        while True:
            rows += len(step())
    assert rows == 3 * LOCAL * sum(range(WORKERS))


def check_training_gives_the_weights_of_one_device():
    rng = np.random.default_rng(0)
    ids, targets = rng.integers(0, 9, 50), rng.standard_normal([50, 30], np.float32)
    dataset = tf.data.Dataset.from_tensor_slices((ids, targets)).batch(12).repeat(2)

    def train(strategy, seed):
        draw = np.random.default_rng(seed).standard_normal
        with strategy.scope():
            weights = [tf.Variable(draw(s, np.float32)) for s in ([9, 20], [20, 30], [30])]

        def update(strategy, gradients):
            for weight, gradient in zip(weights, gradients, strict=True):
                strategy.extended.update(
                    weight, lambda w, g: w.assign_sub(0.1 * tf.convert_to_tensor(g)), (gradient,)
                )

        def replica(ids, targets):
            with tf.GradientTape() as tape:
                outputs = tf.tanh(tf.gather(weights[0], ids)) @ weights[1] + weights[2]
                loss = tf.reduce_sum((outputs - targets) ** 2) / 120
            context = tf.distribute.get_replica_context()
            context.merge_call(update, (context.all_reduce("SUM", tape.gradient(loss, weights)),))

        step = tf.function(lambda batch: strategy.run(replica, batch))
        for batch in strategy.experimental_distribute_dataset(dataset):
            step(batch)
        return weights

    together, alone = train(strategy, ME), train(tf.distribute.get_strategy(), 0)
    for ours, expected in zip(together, alone, strict=True):
        assert_allclose(ours.numpy(), expected.numpy(), atol=1e-5)
        copies = strategy.gather(each(lambda r, ours=ours: ours.numpy()[None]), 0).numpy()
        assert (copies == copies[0]).all()


def check_checkpoints():
    kinds = {"synchronization": tf.VariableSynchronization.ON_READ}
    with strategy.scope():
        weight = tf.Variable([1.0, 2.0])
        seen = tf.Variable(0, aggregation=tf.VariableAggregation.SUM, **kinds)
    strategy.run(lambda: seen.assign_add(3))
    if ME == 0:  # Mirrored variables need no other worker.
        tf.train.Checkpoint(weight=weight).write(f"{folder}/alone")
    checkpoint = tf.train.Checkpoint(weight=weight, seen=seen)
    checkpoint.save(f"{folder}/worker{ME}/all")
    strategy.reduce("SUM", 0, None)  # The chief has finished writing.
    weight.assign([0, 0]), seen.assign(0)
    checkpoint.restore(tf.train.latest_checkpoint(f"{folder}/worker0")).assert_consumed()
    assert weight.numpy().tolist() == [1, 2] and seen.numpy() == 3 * ALL
    plain = tf.Variable([0.0, 0.0])
    tf.train.Checkpoint(weight=plain).read(f"{folder}/alone").assert_consumed()
    assert plain.numpy().tolist() == [1, 2]


def check_chief_saves_alone_in_scope():
    with strategy.scope():
        module = tf.Module()
        module.weight = tf.Variable(3.0)
        module.scale = tf.function(lambda x: x * module.weight, [tf.TensorSpec([])])
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(m=module), f"{folder}/managed", 1)
        if ME == 0:
            manager.save()
            tf.saved_model.save(module, f"{folder}/model")
    assert strategy.reduce("SUM", 1, None) == ALL
    assert tf.saved_model.load(f"{folder}/model").scale(2.0) == 6


def check_session():
    with tf.Graph().as_default():
        with strategy.scope():
            weight = tf.Variable(5.0 + ME)
        total = strategy.reduce("SUM", strategy.run(lambda: weight * 1), None)
        with tf.compat.v1.Session() as session:
            session.run(tf.compat.v1.global_variables_initializer())
            assert session.run(total) == 5 * ALL


def check_sockets_use_only_the_tasks_own_address():
    own = set()
    for path in glob.glob("/proc/self/fd/*"):  # Only Linux has these tables.
        with contextlib.suppress(OSError):
            own.add(os.readlink(path))
    tables = [Path(table).read_text() for table in glob.glob("/proc/net/tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()]
    hosts = [row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in own]
    hosts = {host.removeprefix("0000000000000000FFFF0000") for host in hosts}
    assert hosts == {"0100007F"} or not tables


def check_second_strategy():
    other = tf.distribute.MultiWorkerMirroredStrategy(communication_options=Options(0, 500))
    assert other.reduce("SUM", 1.0, None) == WORKERS


for name, check in list(globals().items()):
    if name.startswith("check_"):
        try:
            check()
            print("passed", name)
        except Exception:
            traceback.print_exc()
