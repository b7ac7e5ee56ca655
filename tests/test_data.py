"""What the op table cannot see of tf.data: threads, streaming, files and messages."""

import gc
import gzip
import itertools
import threading
import time
import tracemalloc

import numpy as np
import pytest

import headrace as tf
from headrace.data._ops import threads

Dataset, experimental, v1 = tf.data.Dataset, tf.data.experimental, tf.compat.v1
INT = tf.TensorSpec([], tf.int64)


def values(dataset):
    return [
        tf.nest.map_structure(
            lambda x: x.numpy().tolist() if x.ndim or x.dtype != tf.string else x.numpy(), each
        )
        for each in dataset
    ]


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "headrace-data"]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    assert condition()


def through_python(function):
    return lambda x: tf.numpy_function(function, [x], tf.int64)


def endless():
    return Dataset.from_generator(itertools.count, output_signature=INT)


def test_abandoned_iterators_leave_no_threads():
    dataset = Dataset.range(3).interleave(lambda _: endless(), 3, num_parallel_calls=3)
    iterator = iter(dataset.map(through_python(abs), 3).prefetch(2))
    assert [int(next(iterator)) for _ in range(6)] == [0, 0, 0, 1, 1, 1]
    assert len(workers()) >= 7
    del iterator
    wait_until(lambda: not workers())


def test_closing_a_session_ends_its_threads():
    with tf.Graph().as_default(), v1.Session() as session:
        step = v1.get_variable("step", initializer=tf.constant(3, tf.int64))
        iterator = v1.data.make_initializable_iterator(
            endless().map(lambda x: x * step).prefetch(1)
        )
        element = iterator.get_next()
        with pytest.raises(tf.errors.FailedPreconditionError, match="not been initialized"):
            session.run(element)
        session.run([step.initializer, iterator.initializer])
        assert [session.run(element) for _ in range(3)] == [0, 3, 6]
    gc.collect()
    wait_until(lambda: not workers())


def test_parallel_calls_overlap_and_keep_their_order():
    barrier = threading.Barrier(3, timeout=20)
    meet = through_python(lambda x: (barrier.wait(), x)[1])
    assert values(Dataset.range(9).map(meet, 3)) == list(range(9))


def test_a_slow_map_moves_to_threads_by_itself(monkeypatch):
    monkeypatch.setattr(threads, "core_count", lambda: 2)
    seen = set()

    def slow(x):
        time.sleep(0.001)
        seen.add(threading.current_thread().name)
        return x

    assert values(Dataset.range(20).map(through_python(slow), tf.data.AUTOTUNE)) == [*range(20)]
    assert "headrace-data" in seen


def test_debug_mode_uses_no_threads(monkeypatch):
    monkeypatch.setattr(threads.Debug, "is_on", False)
    experimental.enable_debug_mode()
    is_main = through_python(
        lambda x: np.int64(threading.current_thread() is threading.main_thread())
    )
    assert values(Dataset.range(3).map(is_main, 2).prefetch(2)) == [1, 1, 1]


def test_prefetch_reads_only_as_far_as_its_buffer():
    made = []
    source = Dataset.from_generator(lambda: (made.append(n) or n for n in range(99)), tf.int64)
    iterator = iter(source.prefetch(3))
    next(iterator)
    wait_until(lambda: len(made) == 4)
    time.sleep(0.02)
    assert len(made) == 4


def test_a_generator_is_not_read_early():
    made = []
    source = Dataset.from_generator(lambda: (made.append(n) or n for n in range(999)), tf.int64, [])
    assert values(source.map(lambda x: x + 1).take(5).batch(4)) == [[1, 2, 3, 4], [5]]
    assert len(made) == 5


def test_an_error_in_a_worker_reaches_the_caller_in_order():
    def divide(x):
        return np.int64(6 // (2 - int(x)))

    iterator = iter(Dataset.range(4).map(through_python(divide), 2).prefetch(2))
    assert [int(next(iterator)), int(next(iterator))] == [3, 6]
    with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError"):
        next(iterator)
    assert int(next(iterator)) == -6


def test_a_map_sees_a_variable_change_between_batches():
    scale = tf.Variable(1, dtype=tf.int64)
    iterator = iter(Dataset.range(1, 999).map(lambda x: x * scale).batch(2))
    first = next(iterator).numpy().tolist()
    scale.assign(10)
    assert (first, next(iterator).numpy().tolist()) == ([1, 2], [30, 40])


def test_random_maps_draw_for_each_element():
    (batch,) = Dataset.range(64).map(lambda _: tf.random.uniform([])).batch(64)
    assert len(set(batch.numpy().tolist())) > 60


def test_rows_that_decode_to_different_lengths():
    rows = [b"\x01" * (n % 3) for n in range(50)]
    dataset = Dataset.from_tensor_slices(rows).map(lambda x: tf.io.decode_raw(x, tf.uint8))
    assert values(dataset) == [[1] * len(row) for row in rows]


def write_records(path, count, size=1000):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for index in range(count):
            writer.write(bytes([index % 256]) * size)


def test_memory_does_not_grow_with_the_file(tmp_path):
    write_records(tmp_path / "big", 3000, 10_000)
    dataset = tf.data.TFRecordDataset(tmp_path / "big").map(tf.strings.length).batch(8).prefetch(2)
    next(iter(dataset))
    tracemalloc.start()
    try:
        assert sum(int(batch.numpy().sum()) for batch in dataset) == 30_000_000
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_damaged_record_names_file_and_offset(tmp_path):
    write_records(tmp_path / "good", 2, 4)
    data = bytearray((tmp_path / "good").read_bytes())
    data[33] ^= 1
    (tmp_path / "bad").write_bytes(data)
    dataset = tf.data.TFRecordDataset([tmp_path / "bad", tmp_path / "good"])
    with pytest.raises(tf.errors.DataLossError, match=r"offset 20 of .*bad"):
        list(dataset)
    assert len(list(dataset.ignore_errors())) == 3


@pytest.mark.parametrize(
    "text",
    [
        b'\xef\xbb\xbf"n",name\r\n1,"a, b"\r\n2,c\r\n',
        b'n,name\r1,"a, b"\r2,c',
        b'n,name\n\n1,"a, b"\n"2",c\n  \n',
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text)
    dataset = experimental.make_csv_dataset(tmp_path / "t.csv", 9, num_epochs=1, shuffle=False)
    assert values(dataset) == [{"n": [1, 2], "name": [b"a, b", b"c"]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'1,"a\nb"\n2\n', "line 3: Expect 2 fields but have 1"),
        (b"1;a\n", "line 1: .*delimiter"),
        (b"n,name\n1,a\n", "line 1: .*header=True"),
        (b'1,a\n2,"b\n3,c\n', "line 2: a quote is never closed"),
        ("1,a\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_csv_errors_name_line_and_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_bytes(text)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"t.csv.*{message}"):
        list(experimental.CsvDataset(tmp_path / "t.csv", [tf.int32, tf.string]))


def test_a_header_with_another_delimiter_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"n;name\n1;a\n")
    with pytest.raises(ValueError, match=r"line 1 .* field_delim=';'"):
        experimental.make_csv_dataset(tmp_path / "t.csv", 2)


def test_compressed_lines_longer_than_a_read(tmp_path):
    lines = [b"first", b"x" * 700_000, b"", b"last"]
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + b"\r\n".join(lines)))
    assert values(tf.data.TextLineDataset(tmp_path / "t.gz", "GZIP")) == lines


@pytest.mark.parametrize("in_file", [False, True])
def test_only_a_complete_pass_fills_a_cache(tmp_path, in_file):
    passes = []
    source = Dataset.from_generator(lambda: passes.append(1) or ["a", "b"], tf.string)
    dataset = source.cache(tmp_path / "cache" if in_file else "")
    next(iter(dataset))
    assert values(dataset) == values(dataset) == [b"a", b"b"]
    assert len(passes) == 2
    assert len(list(tmp_path.iterdir())) == in_file


def test_saved_shards_take_turns(tmp_path):
    Dataset.range(9).save(tmp_path)
    Dataset.range(5).save(tmp_path, shard_func=lambda x: x // 3)
    assert values(Dataset.load(tmp_path)) == [0, 3, 1, 4, 2]


def test_resampling_reaches_the_target():
    skewed = Dataset.range(2000).map(lambda x: tf.cast(x % 5 == 0, tf.int32))
    resample = experimental.rejection_resample(lambda x: x, [0.5, 0.5], seed=1)
    assert np.mean([label for label, _ in values(skewed.apply(resample))]) == pytest.approx(
        0.5, abs=0.06
    )


def test_a_pipeline_survives_a_graph_def_and_a_saved_model(tmp_path):
    def pipeline(limit):
        return Dataset.range(limit).map(lambda x: x * limit).filter(lambda x: x > 0).batch(2)

    with tf.Graph().as_default() as graph:
        v1.data.make_one_shot_iterator(pipeline(tf.constant(4, tf.int64))).get_next(name="next")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(graph.as_graph_def(), name="")
        assert [session.run("next:0").tolist() for _ in range(2)] == [[4, 8], [12]]

    @tf.function(input_signature=[INT])
    def total(limit):
        result = limit * 0
        for batch in pipeline(limit):
            result += tf.reduce_sum(batch)
        return result

    module = tf.Module()
    module.total = total
    tf.saved_model.save(module, str(tmp_path))
    assert int(tf.saved_model.load(str(tmp_path)).total(4)) == 24


def test_steps_of_a_traced_loop_share_an_iterator():
    @tf.function
    def steps(iterator):
        total = tf.zeros([], tf.int64)
        for _ in tf.range(3):
            optional = iterator.get_next_as_optional()
            if not optional.has_value():
                break
            total += optional.get_value()
        return total

    for _ in range(2):
        iterator = iter(Dataset.range(11))
        assert [int(steps(iterator)) for _ in range(5)] == [3, 12, 21, 19, 0]
    assert steps.experimental_get_tracing_count() == 1


def test_specs_and_options():
    assert tf.data.IteratorSpec(INT) == tf.type_spec_from_value(iter(Dataset.range(1)))
    assert tf.data.DatasetSpec(INT).is_compatible_with(Dataset.range(1))
    assert tf.OptionalSpec(INT).is_compatible_with(tf.experimental.Optional.empty(INT))
    assert experimental.get_structure(Dataset.from_tensors(None)) == tf.NoneTensorSpec()
    with pytest.raises(AttributeError, match="no option 'determinstic'"):
        tf.data.Options().determinstic = True


def test_a_map_that_only_starts_with_batchable_ops():
    offset, calls = tf.constant(100, tf.int64), []

    def step(text, index):
        number = tf.strings.to_number(text, tf.int64) * 2 + offset
        echo = through_python(lambda x: calls.append(x) or x)(number * number)
        return echo - number, tf.range(index % 3), text

    texts = [str(n) if n != 40 else "x" for n in range(300)]
    dataset = Dataset.from_tensor_slices((texts, np.arange(300))).map(step).ignore_errors()
    next(iter(dataset))
    assert len(calls) == 1
    kept = [(2 * n + 100, n) for n in range(300) if n != 40]
    assert values(dataset) == [(m * m - m, [*range(n % 3)], b"%d" % n) for m, n in kept]
