"""Iterators in checkpoints, and datasets that are kept in files."""

import itertools

import numpy as np
import pytest

import headrace as tf
from headrace._engine.formats.checkpoints import object_graph
from headrace.data._ops import sources

Dataset, experimental, v1 = tf.data.Dataset, tf.data.experimental, tf.compat.v1
R = Dataset.range


def read(iterator, count):
    found = []
    for _ in range(count):
        try:
            found.append([x.numpy().tolist() for x in tf.nest.flatten(next(iterator))])
        except tf.errors.InvalidArgumentError:
            found.append("error")
        except StopIteration:
            break
    return found


def fails_at_five(x):
    return x // (x - 5)


def captured():
    inner = R(4).shuffle(4)
    return R(9).flat_map(lambda _: inner)


# No shuffle has a seed, so each call gives another order.
PIPELINES = {
    "training": lambda: R(50).shuffle(7).map(lambda x: x * 2).batch(8).repeat().prefetch(3),
    "batches across epochs": lambda: R(11).shuffle(11).repeat(7).batch(4),
    "shuffled epochs": lambda: R(5).shuffle(3).repeat().shuffle(9).enumerate(),
    "one order": lambda: R(6).shuffle(6, reshuffle_each_iteration=False).repeat(),
    "unknown length": lambda: R(40).shuffle(9).take(12).filter(lambda x: x % 2 == 0).repeat(),
    "nested repeats": lambda: R(3).shuffle(3).repeat().take(5).repeat().skip(4).take(25),
    "cache": lambda: R(7).shuffle(7).map(tf.negative).cache().shuffle(3).batch(2).repeat(),
    "inner shuffles": lambda: R(3).interleave(lambda n: R(n, 5).shuffle(4), 2, 1, 2).repeat(),
    "captured shuffle": captured,
    "listed shuffles": lambda: Dataset.from_tensor_slices(
        [R(5).shuffle(5), R(9).shuffle(9)]).interleave(lambda x: x, 2).repeat(),
    "sampled": lambda: Dataset.sample_from_datasets([R(4).repeat(), R(9).shuffle(4).repeat()]),
    "zipped": lambda: Dataset.zip(*[R(4).shuffle(4).repeat()] * 2),
    "scan": lambda: R(9).shuffle(9).scan(np.int64(0), lambda s, x: (s + x, s)).repeat(2),
    "windows": lambda: R(30).shuffle(5).shard(2, 1).window(3, 1).flat_map(lambda w: w.batch(3)),
    "padded": lambda: R(4).shuffle(4).map(tf.range).repeat().padded_batch(3).unbatch(),
    "errors": lambda: R(9).shuffle(9).map(fails_at_five).repeat().batch(2),
    "ignored errors": lambda: R(9).shuffle(9).map(fails_at_five).ignore_errors().repeat(),
    "many tiny epochs": lambda: R(2).shuffle(2).repeat().map(tf.square),
}  # fmt: skip


@pytest.mark.parametrize("name", PIPELINES)
def test_a_new_dataset_goes_on_where_the_saved_one_was(name):
    make = PIPELINES[name]
    dataset = make()
    iterator, position, expected = dataset.as_numpy_iterator(), None, None
    for steps in (0, 1, 2, 4, 7, 13, 1):
        read(iterator._iterator, steps)
        read(iter(dataset), 2)  # Other readers take passes in between.
        position = iterator.save()
        expected = read(iterator._iterator, 15)
        for each in (dataset, make()):
            iterator = each.as_numpy_iterator()
            iterator.restore(position)
            iterator.restore(iterator.save())
            assert read(iterator._iterator, 15) == expected
        iterator.restore(position)
        dataset = each


def test_checkpoint_manager_resumes_a_traced_loop(tmp_path):
    def start():
        iterator = iter(R(10).shuffle(10).batch(3).repeat())
        checkpoint = tf.train.Checkpoint(step=tf.Variable(0), data={"train": iterator})
        manager = tf.train.CheckpointManager(checkpoint, tmp_path, 2)
        if manager.latest_checkpoint:
            checkpoint.restore(manager.latest_checkpoint).assert_consumed()
        return tf.function(lambda: next(iterator)), manager

    step, manager = start()
    for _ in range(6):
        step()
    manager.save()
    again, _ = start()
    for _ in range(9):
        np.testing.assert_array_equal(again(), step())


def test_resuming_skips_whole_epochs_and_the_last_maps(monkeypatch):
    calls, passes, blocks = [], [], sources.Range.blocks

    def make():
        def note(x):
            return tf.numpy_function(lambda x: calls.append(x) or x, [x], tf.int64)

        return R(10).shuffle(4).map(note).batch(2).repeat().as_numpy_iterator()

    first, second = make(), make()
    list(itertools.islice(first, 503))
    second.restore(first.save())
    expected = next(first)
    calls.clear()
    monkeypatch.setattr(sources.Range, "blocks", lambda *a: passes.append(1) or blocks(*a))
    np.testing.assert_array_equal(next(second), expected)
    assert (len(calls), len(passes)) == (2, 1)


def test_what_cannot_be_repeated_is_refused(tmp_path):
    def save(dataset):
        return tf.train.Checkpoint(it=iter(dataset)).write(str(tmp_path / "ck"))

    generated = Dataset.from_generator(lambda: range(3), tf.int32)
    random = R(9).filter(lambda _: tf.random.uniform([]) < 0.5)
    for dataset, cause in [
        (generated.batch(2), "Python generator"),
        (R(2).flat_map(lambda _: Dataset.from_generator(list, tf.int32)), "Python generator"),
        (random, "RandomUniform is stateful"),
        (R(9).group_by_window(lambda x: x % 2, lambda _, w: w.shuffle(3), 3), "ShuffleDataset"),
    ]:
        with pytest.raises(tf.errors.FailedPreconditionError, match=cause):
            save(dataset)
    options = tf.data.Options()
    options.experimental_external_state_policy = experimental.ExternalStatePolicy.IGNORE
    save(random.with_options(options))
    path = save(R(9).batch(2))
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"Batch\(2\).*Batch\(3\)"):
        tf.train.Checkpoint(it=iter(R(9).batch(3))).read(path)
    with pytest.raises(tf.errors.DataLossError, match="no position"):
        R(3).as_numpy_iterator().restore("3")


def test_a_saver_holds_a_position(tmp_path):
    with tf.Graph().as_default():
        iterator = v1.data.make_one_shot_iterator(R(20).shuffle(20))
        saveable = experimental.make_saveable_from_iterator(iterator)
        v1.add_to_collection(v1.GraphKeys.SAVEABLE_OBJECTS, saveable)
        element, saver = iterator.get_next(), v1.train.Saver()
        with v1.Session() as session:
            first = [session.run(element) for _ in range(8)]
            path = saver.save(session, str(tmp_path / "model"))
        with v1.Session() as session:
            saver.restore(session, path)
            assert sorted(first + [session.run(element) for _ in range(12)]) == list(range(20))


def test_a_saved_dataset_knows_its_length_and_resumes(tmp_path):
    R(7).save(tmp_path, shard_func=lambda x: x % 2)
    first, second = (Dataset.load(tmp_path).as_numpy_iterator() for _ in range(2))
    next(first)
    second.restore(first.save())
    assert (len(Dataset.load(tmp_path)), list(second)) == (7, [1, 2, 3, 4, 5, 6])


def test_a_snapshot_serves_equal_datasets_only(tmp_path):
    calls = tf.Variable(0)

    def make(factor):
        def work(x):
            calls.assign_add(1)
            return {"rows": tf.ragged.range([x * factor, 1]), "x": x}

        return R(3).map(work).apply(experimental.snapshot(tmp_path / "kept"))

    def rows(dataset):
        return [each["rows"].to_list()[0] for each in dataset]

    assert rows(make(1)) == rows(make(1)) == [[], [0], [0, 1]]
    assert int(calls) == 3
    assert rows(make(2))[1] == [0, 1]
    assert int(calls) == 6
    last = R(5).snapshot(tmp_path, reader_func=lambda shards: shards.flat_map(lambda x: x.skip(3)))
    assert list(last.as_numpy_iterator()) == [3, 4]


def test_fingerprints_follow_values_and_functions():
    def variants():
        def generated(n):
            return Dataset.from_generator(lambda: range(n), tf.int32)

        slices = Dataset.from_tensor_slices
        made = [R(3), R(4), R(3).map(tf.abs), R(3).map(tf.square), R(3).shuffle(2).cache()]
        made += [slices(["a"]), slices(["b"]), slices([1.0]), generated(1), generated(2)]
        for dataset in made:
            list(dataset)
        return [int(dataset.fingerprint()) for dataset in made]

    assert variants() == variants()
    assert len(set(variants())) == 10


def test_the_iterator_of_a_tensorflow_checkpoint_does_not_cost_the_weights(tmp_path, monkeypatch):
    def as_tensorflow(self):
        return {"ITERATOR_STATE": "unreadable"}

    with monkeypatch.context() as patch:
        patch.setattr(tf.data.Iterator, "_serialize_to_tensors", as_tensorflow)
        path = tf.train.Checkpoint(it=iter(R(3)), v=tf.Variable(5)).write(str(tmp_path / "ck"))
    reader = tf.train.load_checkpoint(path)
    reader.dtypes["it/.ATTRIBUTES/ITERATOR_STATE"] = tf.variant
    monkeypatch.setattr(object_graph, "open_checkpoint", lambda prefix: reader)
    checkpoint = tf.train.Checkpoint(it=iter(R(3)), v=tf.Variable(0))
    with pytest.warns(UserWarning, match="stays where it is"):
        checkpoint.read(path).expect_partial()
    assert (int(checkpoint.v), int(next(checkpoint.it))) == (5, 0)
