"""tf.data: sources, transformations and iterators."""

import collections
import tempfile
from pathlib import Path

import numpy as np

from ..case import Program, f32, i64, normal

TESTED_ELSEWHERE = ["DatasetFingerprint"]  # Its values are not TensorFlow's.
Pair = collections.namedtuple("Pair", "left right")
WORDS = ["a", "bb", "a", "ccc", "bb"]


def _text(spec):
    """`str`, with an OrderedDict as Python 3.11 shows it, on any version."""
    text = str(spec)
    for part in spec if isinstance(spec, tuple) else [spec]:
        if isinstance(part, collections.OrderedDict):
            text = text.replace(repr(part), f"OrderedDict({list(part.items())})")
    return text


def _described(tf, dataset):
    """All that a program can see of a dataset."""
    elements = list(dataset)
    spec = _text(dataset.element_spec).replace("TensorShape(", "").replace("),", ",")
    return [spec, dataset.cardinality(), len(elements), elements]


def pipeline(id, make, covers=""):
    """A dataset made by `make(tf, Dataset)`, and read eagerly."""
    function = lambda tf: _described(tf, make(tf, tf.data.Dataset))  # noqa: E731
    return Program(id, function, traced=False, covers=covers)


def applied(id, make, source=lambda D: D.range(7), covers=""):
    """A transformation from `make(tf, tf.data.experimental)`."""
    return pipeline(id, lambda tf, D: source(D).apply(make(tf, tf.data.experimental)), covers)


def eager(id, function, covers=""):
    return Program(id, function, traced=False, covers=covers)


def passes(id, make, covers=""):
    def function(tf):
        dataset = make(tf, tf.data.Dataset).batch(10_000)
        return [list(dataset) for _ in range(3)]

    return eager(id, function, covers)


def with_files(id, contents, make, covers=""):
    def function(tf):
        with tempfile.TemporaryDirectory() as folder:
            names = [str(Path(folder, f"{index}.data")) for index in range(len(contents))]
            for name, data in zip(names, contents, strict=True):
                Path(name).write_bytes(data)
            return _described(tf, make(tf, names))

    return eager(id, function, covers)


def _steps(tf, D):
    return D.range(1, 6).map(lambda n: tf.range(n))


def _sparse(tf):
    return tf.SparseTensor([[0, 0], [1, 2], [2, 1]], [1.0, 2.0, 3.0], [3, 4])


def _records(tf, names):
    for offset, name in enumerate(names):
        examples = [
            tf.train.Example(features={"feature": {"n": {"int64_list": {"value": [n + offset]}}}})
            for n in range(0, 80, 2)
        ]
        dataset = tf.data.Dataset.from_tensor_slices([x.SerializeToString() for x in examples])
        tf.data.experimental.TFRecordWriter(name).write(dataset)
    return names


def _features(tf):
    return {"n": tf.io.FixedLenFeature([], tf.int64), "m": tf.io.VarLenFeature(tf.float32)}


def _parsed_by_the_op(tf, names):
    records = tf.data.TFRecordDataset(_records(tf, names)).batch(30)
    variant = tf.raw_ops.ParseExampleDatasetV2(
        input_dataset=tf.data.experimental.to_variant(records),
        num_parallel_calls=2,
        dense_defaults=[i64([])],
        sparse_keys=["m"],
        dense_keys=["n"],
        sparse_types=[tf.float32],
        dense_shapes=[[]],
        output_types=[tf.variant, tf.int64],
        output_shapes=[None, [None]],
    )
    spec = tf.SparseTensorSpec([None, None]), tf.TensorSpec([None], tf.int64)
    return tf.data.experimental.from_variant(variant, spec)


def _parsed_one_by_one(tf, D):
    def example(n):
        features = {
            "n": {"int64_list": {"value": [n]}},
            "m": {"float_list": {"value": [n] * (n % 3)}},
        }
        return tf.train.Example(features={"feature": features}).SerializeToString()

    records = [example(n) if n != 30 else b"\xff" for n in range(70)]
    features = _features(tf) | {"absent": tf.io.VarLenFeature(tf.string)}
    dataset = tf.data.Dataset.from_tensor_slices(records)
    return dataset.map(lambda x: tf.io.parse_single_example(x, features)).ignore_errors().batch(40)


def _generated(tf, D):
    def rows(count):
        for n in range(count):
            yield {"n": n, "row": [0.5] * n}, "text", tf.ragged.constant([[n], []])

    dense = {"n": tf.TensorSpec([], tf.int32), "row": tf.TensorSpec([None])}
    spec = dense, tf.TensorSpec([], tf.string), tf.RaggedTensorSpec([2, None], tf.int32)
    return D.from_generator(rows, args=[3], output_signature=spec)


def _optionals(tf):
    iterator = iter(tf.data.Dataset.range(2))
    first, second = iterator.get_next(), tf.data.experimental.get_next_as_optional(iterator)
    last = iterator.get_next_as_optional()
    held = tf.experimental.Optional.from_value({"x": [1.0, 2.0]})
    empty = tf.experimental.Optional.empty(tf.TensorSpec([]))
    return first, second.get_value(), last.has_value(), held.get_value(), empty.has_value()


def _loops(tf):
    @tf.function
    def total(dataset, iterator):
        result = next(iterator)
        for index, (x, y) in enumerate(dataset):
            if index > 3:
                break
            result += x * y
        for z in iterator:
            result += 100 * z
        return result

    D = tf.data.Dataset
    pairs = D.zip(D.range(9), D.range(1, 9))
    return [total(pairs.skip(n), iter(D.range(n, 5))) for n in range(3)]


def _sessions(tf):
    v1, results = tf.compat.v1, []
    with tf.Graph().as_default():
        limit, handle = v1.placeholder(tf.int64, []), v1.placeholder(tf.string, [])
        fed = v1.data.Dataset.range(limit).map(lambda x: x * limit).make_initializable_iterator()
        once = v1.data.make_one_shot_iterator(v1.data.Dataset.range(9).shuffle(9, seed=1))
        shared = v1.data.Iterator.from_structure(tf.int64, [])
        start = shared.make_initializer(v1.data.Dataset.range(5, 9))
        chosen = v1.data.Iterator.from_string_handle(handle, fed.output_types, fed.output_shapes)
        fetches = [fed.get_next(), once.get_next(), shared.get_next()]
        for _ in range(2):
            with v1.Session() as session:
                session.run([fed.initializer, start], {limit: 3})
                results += [session.run(fetches) for _ in range(2)]
                name = session.run(once.string_handle())
                results.append(session.run(chosen.get_next(), {handle: name}))
        return [results, fetches[0].name, v1.data.get_output_classes(once) is tf.Tensor]


def _past_errors(tf):
    numbers = tf.data.Dataset.from_tensor_slices([str(n) if n % 17 else "x" for n in range(1, 60)])
    iterator, seen = iter(numbers.map(tf.strings.to_number).batch(4)), []
    while len(seen) < 12:
        try:
            seen.append(next(iterator))
        except tf.errors.InvalidArgumentError:
            seen.append(-1)
    return seen[:5]


def _saved(tf):
    D = tf.data.Dataset
    dataset = D.from_tensor_slices({"s": _sparse(tf), "w": WORDS[:3]})
    with tempfile.TemporaryDirectory() as folder:
        tf.data.experimental.save(dataset, folder, compression="GZIP")
        return list(tf.data.experimental.load(folder, compression="GZIP"))


def _tables(tf):
    experimental, keys = tf.data.experimental, tf.data.Dataset.from_tensor_slices(["a", "b"])
    pairs = tf.data.Dataset.zip(keys, tf.data.Dataset.range(5, 7))
    tables = [
        experimental.index_table_from_dataset(keys, num_oov_buckets=3),
        experimental.table_from_dataset(pairs, default_value=-2),
        tf.lookup.StaticHashTable(experimental.DatasetInitializer(pairs), -1),
    ]
    return [table.lookup(tf.constant(["b", "z"])) for table in tables]


def _options(tf):
    first, second = tf.data.Options(), tf.data.Options()
    first.deterministic = False
    second.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    merged = tf.data.Dataset.range(3).with_options(first).batch(2).with_options(second).options()
    return merged.deterministic, int(merged.experimental_distribute.auto_shard_policy)


def _sql(tf, names):
    query = "select 1, 'a' union select 2, 'b'"
    return tf.data.experimental.SqlDataset("sqlite", names[0], query, (tf.int32, tf.string))


def _buckets(tf, D, **options):
    lengths = D.from_tensor_slices([1, 5, 2, 6, 3, 4, 7]).map(tf.range)
    return lengths.bucket_by_sequence_length(tf.size, [3, 8], [2, 3, 2], **options)


CSV = b'n,x,name\r\n1,0.5,"a,""b"""\r\n3000000000,,"two\nlines"\r\n3,1e2,c'

CASES = [
    pipeline("tensors", lambda tf, D: D.from_tensors(([1, 2], {"a": "x"}, None)), "TensorDataset"),
    pipeline(
        "slices",
        lambda tf, D: D.from_tensor_slices(Pair(normal(5, 2), WORDS)),
        "TensorSliceDataset",
    ),
    pipeline("slices-mismatched", lambda tf, D: D.from_tensor_slices(([1, 2], [1]))),
    pipeline("slices-scalar", lambda tf, D: D.from_tensor_slices(1)),
    pipeline("slices-empty", lambda tf, D: D.from_tensor_slices(f32([])).batch(2)),
    pipeline(
        "slices-of-datasets",
        lambda tf, D: D.from_tensor_slices([D.range(2), D.range(3)]).flat_map(lambda d: d),
    ),
    pipeline(
        "sparse",
        lambda tf, D: (
            D.from_tensor_slices(_sparse(tf)).map(lambda x: x * 2.0).batch(2).unbatch().batch(3)
        ),
    ),
    pipeline(
        "ragged", lambda tf, D: D.from_tensor_slices(tf.ragged.constant([[1], [], [2, 3]])).batch(2)
    ),
    pipeline(
        "ragged-unbatch",
        lambda tf, D: D.from_tensors(tf.ragged.constant([[[1]], [[], [2]]])).unbatch(),
    ),
    pipeline("range", lambda tf, D: D.range(5, -3, -3, output_type=tf.float32), "RangeDataset"),
    pipeline("range-step-zero", lambda tf, D: D.range(0, 3, 0)),
    pipeline(
        "counter",
        lambda tf, D: tf.data.experimental.Counter(10, -2, tf.int32).take(3),
        "TakeDataset",
    ),
    pipeline("generator", _generated),
    pipeline("variable-length", _parsed_one_by_one),
    pipeline(
        "generator-types",
        lambda tf, D: D.from_generator(lambda: [(1, [2])], (tf.int64, tf.float32)),
    ),
    pipeline("generator-shape", lambda tf, D: D.from_generator(lambda: [[1]], tf.int64, [2])),
    pipeline("list", lambda tf, D: tf.data.experimental.from_list([(1, "a"), (2, "b"), (3, "c")])),
    pipeline(
        "map",
        lambda tf, D: D.range(70).map(lambda x: [x * 2, {"odd": x % 2 == 1}]).batch(32),
        "MapDataset BatchDatasetV2",
    ),
    pipeline(
        "map-branches",
        lambda tf, D: D.range(40).map(lambda x: x if x > 20 else -x, 3).batch(16, True),
        "ParallelMapDatasetV2",
    ),
    pipeline(
        "map-python",
        lambda tf, D: D.range(5).map(lambda x: tf.numpy_function(np.square, [x], tf.int64), 2),
    ),
    pipeline("batch-mismatched", lambda tf, D: _steps(tf, D).batch(2)),
    pipeline("batch-zero", lambda tf, D: D.range(3).batch(0)),
    pipeline(
        "filter",
        lambda tf, D: D.range(300).filter(lambda x: x % 7 == 0).skip(3).batch(9),
        "FilterDataset SkipDataset",
    ),
    pipeline("filter-not-bool", lambda tf, D: D.range(3).filter(lambda x: x)),
    pipeline(
        "flat_map",
        lambda tf, D: D.range(5).flat_map(lambda n: D.range(n)).batch(4),
        "FlatMapDataset",
    ),
    pipeline(
        "interleave",
        lambda tf, D: D.range(7).interleave(lambda n: D.from_tensors(n).repeat(n), 3, 2).batch(30),
        "InterleaveDataset RepeatDataset",
    ),
    pipeline(
        "interleave-parallel",
        lambda tf, D: D.range(7).interleave(lambda n: D.range(n * 10, n * 11), 3, 2, 2).batch(30),
        "ParallelInterleaveDatasetV4",
    ),
    pipeline(
        "zip",
        lambda tf, D: D.zip({"a": D.range(3), "b": (D.range(5), D.range(9).repeat())}),
        "ZipDataset",
    ),
    pipeline("zip-list", lambda tf, D: D.zip([D.range(3), D.range(3)])),
    pipeline(
        "concatenate",
        lambda tf, D: D.from_tensors([1]).concatenate(D.from_tensors([2, 3])),
        "ConcatenateDataset",
    ),
    pipeline("concatenate-dtypes", lambda tf, D: D.range(2).concatenate(D.from_tensors(1.0))),
    pipeline(
        "enumerate",
        lambda tf, D: D.from_tensor_slices(WORDS).unique().enumerate(5),
        "UniqueDataset",
    ),
    pipeline(
        "shard",
        lambda tf, D: D.range(10).shard(3, 1).cache().repeat(2).prefetch(2),
        "ShardDataset CacheDataset PrefetchDataset",
    ),
    pipeline("repeat-empty", lambda tf, D: D.range(3).filter(lambda x: x < 0).repeat().take(2)),
    pipeline(
        "repeat-across-batches", lambda tf, D: D.range(50).repeat(3).skip(7).take(100).batch(32)
    ),
    pipeline(
        "take_while", lambda tf, D: D.counter().take_while(lambda x: x < 4), "TakeWhileDataset"
    ),
    pipeline(
        "scan",
        lambda tf, D: D.range(3).scan(i64([]), lambda s, x: (tf.concat([s, [x]], 0), s)),
        "ScanDataset",
    ),
    pipeline(
        "padded",
        lambda tf, D: D.zip(_steps(tf, D), D.from_tensor_slices(WORDS)).padded_batch(2),
        "PaddedBatchDatasetV2",
    ),
    pipeline("padded-given", lambda tf, D: _steps(tf, D).padded_batch(2, [6], i64(-1), True)),
    pipeline("padded-too-small", lambda tf, D: _steps(tf, D).padded_batch(5, 2)),
    pipeline("ragged_batch", lambda tf, D: D.zip(_steps(tf, D), D.range(9)).ragged_batch(2)),
    pipeline("sparse_batch", lambda tf, D: _steps(tf, D).sparse_batch(2, [6])),
    pipeline("unbatch", lambda tf, D: D.range(7).batch(3, True).unbatch(), "UnbatchDataset"),
    pipeline("rebatch", lambda tf, D: D.range(11).batch(4).rebatch([2, 1, 3]), "RebatchDatasetV2"),
    pipeline("rebatch-even", lambda tf, D: D.range(8).batch(4, True).rebatch(2)),
    pipeline(
        "window",
        lambda tf, D: D.range(8).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
        "WindowDataset",
    ),
    pipeline(
        "window-pairs",
        lambda tf, D: (
            D.range(9).enumerate().window(2, 3, 1, True).flat_map(lambda a, b: D.zip(a, b))
        ),
    ),
    eager(
        "window-counts",
        lambda tf: [
            len(tf.data.Dataset.range(9).window(3, s, 2, d)) for s in (1, 4) for d in (False, True)
        ],
    ),
    pipeline(
        "group_by_window",
        lambda tf, D: D.range(11).group_by_window(lambda x: 2 - x % 3, lambda k, w: w.batch(3), 3),
        "GroupByWindowDataset",
    ),
    pipeline("buckets", _buckets),
    pipeline("buckets-to-boundary", lambda tf, D: _buckets(tf, D, pad_to_bucket_boundary=True)),
    pipeline(
        "choose",
        lambda tf, D: D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat()),
        "DirectedInterleaveDataset",
    ),
    pipeline(
        "choose-all",
        lambda tf, D: tf.data.experimental.choose_from_datasets(
            [D.range(2), D.range(5, 9)], D.range(2).repeat()
        ),
    ),
    pipeline(
        "sample",
        lambda tf, D: tf.data.experimental.sample_from_datasets(
            [D.range(9), D.range(10, 19)], [0.7, 0.3], 3
        ).batch(20),
    ),
    pipeline(
        "ignore_errors",
        lambda tf, D: (
            D.from_tensor_slices(["1", "x"] * 20).map(tf.strings.to_number).ignore_errors().batch(9)
        ),
        "IgnoreErrorsDataset",
    ),
    passes("shuffle", lambda tf, D: D.range(30).shuffle(7, seed=3), "ShuffleDataset"),
    passes("shuffle-table", lambda tf, D: D.from_tensor_slices(np.arange(30)).shuffle(99, seed=0)),
    passes("shuffle-fixed", lambda tf, D: D.range(9).shuffle(9, 3, False).repeat(2)),
    passes("shuffle-repeat", lambda tf, D: D.range(9).shuffle(4, seed=3).repeat(3)),
    passes(
        "shuffle-all",
        lambda tf, D: (
            D.range(9).filter(lambda x: True).shuffle(tf.data.UNKNOWN_CARDINALITY, seed=2)
        ),
    ),
    passes(
        "random",
        lambda tf, D: tf.data.experimental.RandomDataset(3).take(5),
        "RandomDatasetV2 DummySeedGenerator",
    ),
    passes("random-again", lambda tf, D: D.random(3, True).take(5)),
    applied(
        "assert_cardinality",
        lambda tf, e: e.assert_cardinality(4),
        lambda D: D.range(4).filter(lambda x: True),
        "AssertCardinalityDataset",
    ),
    applied(
        "assert_cardinality-wrong",
        lambda tf, e: e.assert_cardinality(4),
        lambda D: D.range(3).filter(lambda x: True),
    ),
    applied("map_and_batch", lambda tf, e: e.map_and_batch(lambda x: -x, 3)),
    applied(
        "parallel_interleave",
        lambda tf, e: e.parallel_interleave(lambda n: tf.data.Dataset.range(n, n + 2), 2),
    ),
    applied("shuffle_and_repeat", lambda tf, e: e.shuffle_and_repeat(7, 1, 5)),
    applied(
        "reducer",
        lambda tf, e: e.group_by_reducer(
            lambda x: x % 2, e.Reducer(lambda k: k, lambda s, x: s + x, lambda s: -s)
        ),
        covers="GroupByReducerDataset",
    ),
    applied(
        "pad_to_cardinality",
        lambda tf, e: e.pad_to_cardinality(3),
        lambda D: D.from_tensor_slices({"a": [1, 2]}),
    ),
    applied(
        "to-device",
        lambda tf, e: (
            lambda d: (
                d.apply(e.copy_to_device("/cpu:0"))
                .apply(e.prefetch_to_device("/cpu:0"))
                .filter(lambda x: True)
            )
        ),
    ),
    applied(
        "old-names",
        lambda tf, e: (
            lambda d: (
                d.apply(e.take_while(lambda x: x < 5))
                .apply(e.unique())
                .apply(e.ignore_errors())
                .apply(e.scan(i64(0), lambda s, x: (s + x, s)))
                .apply(e.group_by_window(lambda x: x % 2, lambda k, w: w.batch(2), 2))
                .apply(e.unbatch())
                .apply(e.enumerate_dataset())
            )
        ),
    ),
    with_files(
        "lines",
        [b"a\r\n\nb", b"", b"c\n"],
        lambda tf, n: tf.data.TextLineDataset(n),
        "TextLineDataset",
    ),
    with_files(
        "lines-in-turn",
        [b"a\nb\nc", b"d\n"],
        lambda tf, n: tf.data.TextLineDataset(n, num_parallel_reads=2),
    ),
    with_files("lines-missing", [b""], lambda tf, n: tf.data.TextLineDataset(n[0] + "x")),
    with_files(
        "list_files",
        [b"a", b"b", b"c"],
        lambda tf, n: tf.data.Dataset.list_files(n[0][:-6] + "*", seed=4).map(tf.io.read_file),
    ),
    with_files("list_files-none", [b""], lambda tf, n: tf.data.Dataset.list_files(n[0] + "*x")),
    with_files(
        "fixed",
        [b"Haabbccff"],
        lambda tf, n: tf.data.FixedLengthRecordDataset(n, 2, 1, 2),
        "FixedLengthRecordDatasetV2",
    ),
    with_files("fixed-cut", [b"aab"], lambda tf, n: tf.data.FixedLengthRecordDataset(n, 2)),
    with_files(
        "records",
        [b"", b""],
        lambda tf, n: (
            tf.data.TFRecordDataset(_records(tf, n))
            .batch(32)
            .apply(tf.data.experimental.parse_example_dataset(_features(tf)))
        ),
        "TFRecordDataset DatasetToTFRecord",
    ),
    with_files("records-op", [b""], _parsed_by_the_op, "ParseExampleDatasetV2"),
    with_files("records-damaged", [b"no record at all"], lambda tf, n: tf.data.TFRecordDataset(n)),
    with_files(
        "features",
        [b"", b""],
        lambda tf, n: tf.data.experimental.make_batched_features_dataset(
            _records(tf, n), 50, _features(tf), label_key="n", num_epochs=1, shuffle_seed=1
        ),
    ),
    with_files(
        "csv",
        [CSV],
        lambda tf, n: tf.data.experimental.CsvDataset(n, [tf.int64, [-1.0], ""], header=True),
        "CSVDatasetV2",
    ),
    with_files(
        "csv-columns",
        [CSV],
        lambda tf, n: tf.data.experimental.CsvDataset(n, ["", ""], exclude_cols=[1]),
    ),
    with_files(
        "csv-required",
        [CSV],
        lambda tf, n: tf.data.experimental.CsvDataset(
            n, [tf.float32], header=True, select_cols=[1]
        ),
    ),
    with_files(
        "csv-inferred",
        [CSV],
        lambda tf, n: tf.data.experimental.make_csv_dataset(
            n, 2, label_name="x", num_epochs=2, shuffle_seed=1
        ),
    ),
    with_files("sql", [b""], _sql),
    Program(
        "reduce",
        lambda tf: (
            tf.data.Dataset.range(5)
            .batch(2)
            .reduce((0, i64([])), lambda s, x: (s[0] + 1, tf.concat([s[1], x], 0)))
        ),
        covers="ReduceDataset",
    ),
    Program(
        "single",
        lambda tf: tf.data.experimental.get_single_element(tf.data.Dataset.range(5).batch(9)),
        covers="DatasetToSingleElement",
    ),
    Program("single-of-two", lambda tf: tf.data.Dataset.range(2).get_single_element()),
    Program("at", lambda tf: tf.data.experimental.at(tf.data.Dataset.range(3, 9), 2)),
    Program(
        "cardinality",
        lambda tf: [
            tf.data.experimental.cardinality(d)
            for d in (tf.data.Dataset.counter(), tf.data.Dataset.range(3).repeat().enumerate())
        ],
        covers="DatasetCardinality",
    ),
    Program(
        "optionals",
        _optionals,
        covers="AnonymousIteratorV3 MakeIterator IteratorGetNext IteratorGetNextAsOptional",
    ),
    eager(
        "numpy",
        lambda tf: list(
            tf.data.Dataset.from_tensor_slices((WORDS[:3], {"a": normal(3, 2)})).as_numpy_iterator()
        ),
    ),
    eager("len-infinite", lambda tf: len(tf.data.Dataset.range(2).repeat())),
    eager("loops", _loops),
    eager(
        "sessions",
        _sessions,
        "IteratorV2 OneShotIterator IteratorToStringHandle IteratorFromStringHandleV2",
    ),
    eager("past-errors", _past_errors),
    eager("saved", _saved),
    eager("tables", _tables),
    eager("options", _options),
    eager(
        "options-op",
        lambda tf: tf.raw_ops.DatasetCardinality(
            input_dataset=tf.raw_ops.OptionsDataset(
                input_dataset=tf.data.experimental.to_variant(tf.data.Dataset.range(3)),
                serialized_options="",
                output_types=[tf.int64],
                output_shapes=[[]],
            )
        ),
        "OptionsDataset",
    ),
]
