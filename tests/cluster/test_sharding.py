"""Which part of a dataset each worker reads."""

import pytest

import headrace as tf
from headrace.distribute._workers.sharding import own_part

Dataset, Policy = tf.data.Dataset, tf.data.experimental.AutoShardPolicy
Lines, HINT = tf.data.TextLineDataset, tf.data.experimental.SHARD_HINT


@pytest.fixture
def files(tmp_path):
    """Three files, whose lines start with the file's number."""
    for number in range(3):
        (tmp_path / f"{number}.txt").write_text(f"{number}0\n{number}1\n")
    return sorted(map(str, tmp_path.iterdir()))


def with_policy(dataset, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return dataset.with_options(options)


PIPELINES = {
    "reader": Lines,
    "parallel": lambda files: Lines(files, num_parallel_reads=2),
    "listed": lambda files: Lines(Dataset.list_files(files)),
    "shuffled then cut": lambda files: Dataset.list_files(files).take(3).flat_map(Lines),
    "nested": lambda files: Dataset.from_tensor_slices(files).interleave(
        lambda f: Lines(f).take(9)
    ),
    "csv": lambda files: tf.data.experimental.CsvDataset(files, [tf.string]).map(lambda x: x),
    "zipped": lambda files: Dataset.zip(Lines(files), Lines(files)).map(lambda a, b: b),
    "counted": lambda files: Lines(files).apply(tf.data.experimental.assert_cardinality(6)),
    "long": lambda files: Lines(files).cache().shuffle(9).batch(3).unbatch().prefetch(1),
}


@pytest.mark.parametrize("make", PIPELINES.values(), ids=PIPELINES)
@pytest.mark.parametrize("traced", [False, True])
def test_each_file_goes_to_one_worker(files, make, traced):
    def read(worker):
        return own_part(make(files), 2, worker).batch(9).get_single_element()

    parts = [(tf.function(read) if traced else read)(worker) for worker in range(2)]
    assert [sorted(map(int, part.numpy())) for part in parts] == [[0, 1, 20, 21], [10, 11]]


def test_the_users_dataset_stays_whole(files):
    dataset = Lines(files).cache()
    assert len(list(own_part(dataset, 3, 0))) == 2 and len(list(dataset)) == 6


def test_without_enough_files_auto_shares_the_data_and_file_refuses(files):
    for dataset, reason in [
        (Dataset.range(4), "RangeDataset, which reads no files"),
        (Lines(files).enumerate(), "RangeDataset, which reads no files"),
        (Lines(files), "4 workers, and only 3 files"),
        (Lines(Dataset.list_files(files)), "4 workers, and only 3 files"),
    ]:
        assert own_part(dataset, 4, 0) is None
        with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
            own_part(with_policy(dataset, Policy.FILE), 4, 0)


def test_too_few_files_that_cannot_be_counted_fail_when_read(files):
    dataset = Lines(Dataset.from_tensor_slices(files).filter(lambda name: True).skip(1))
    with pytest.raises(tf.errors.InvalidArgumentError, match="2 elements for 3 shards"):
        list(own_part(dataset, 3, 2))


def test_a_hint_is_replaced_and_cannot_be_read_as_it_is():
    dataset = with_policy(Dataset.range(7).shard(HINT, HINT).batch(9), Policy.HINT)
    assert own_part(dataset, 3, 1).get_single_element().numpy().tolist() == [1, 4]
    alone = tf.distribute.MultiWorkerMirroredStrategy().experimental_distribute_dataset(dataset)
    assert [len(step) for step in alone] == [7]
    with pytest.raises(tf.errors.FailedPreconditionError, match="SHARD_HINT"):
        list(dataset)
