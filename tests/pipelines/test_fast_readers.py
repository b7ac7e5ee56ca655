"""The paths that read many records at once must give what one record at a time gives."""

import random
import warnings

import numpy as np
import pytest

import headrace as tf
from headrace._engine.ops import decoding
from headrace.data._ops import parsing

Dataset, io = tf.data.Dataset, tf.io


def outcome(compute):
    try:
        parts = tf.nest.flatten(compute(), expand_composites=True)
    except tf.errors.InvalidArgumentError:
        return "refused"
    return [(x.dtype, x.shape, repr(np.asarray(x).tolist())) for x in parts]


def example(n):
    feature = {"label": {"int64_list": {"value": [n]}}}
    if n % 7:
        feature["ids"] = {"int64_list": {"value": range(n % 4 * 2 + (n == 150))}}
        feature["words"] = {"bytes_list": {"value": [b"w%d" % n] * (n % 3)}}
    if n == 20:
        feature["ids"] = {"float_list": {"value": [1.0]}}
    return tf.train.Example(features={"feature": feature}).SerializeToString()


def densified(parsed):
    return tf.sparse.to_dense(parsed["ids"], -1), parsed["words"]


@pytest.mark.parametrize(
    ("features", "finish"),
    [
        ({"ids": io.VarLenFeature(tf.int64), "words": io.VarLenFeature(tf.string)}, densified),
        ({"ids": io.FixedLenSequenceFeature([2], tf.int64, True)}, dict),
        ({"words": io.RaggedFeature(tf.string, row_splits_dtype=tf.int64)}, dict),
        ({"ids": io.RaggedFeature(tf.int64)}, lambda parsed: tf.reduce_sum(parsed["ids"])),
        ({"ids": io.VarLenFeature(tf.int64)}, lambda parsed: parsed["label"]),
    ],
)
def test_features_of_varying_length(features, finish):
    def parse(record):
        label = {"label": io.FixedLenFeature([], tf.int64)}
        return finish(io.parse_single_example(record, features | label))

    records = [example(n) for n in range(300)]
    iterator = iter(Dataset.from_tensor_slices(records).map(parse))
    for record in records:
        assert outcome(iterator.get_next) == outcome(lambda: parse(record))  # noqa: B023


def test_dense_form_of_a_feature_needs_no_work_for_each_record(monkeypatch):
    def parse(record):
        parsed = io.parse_single_example(record, {"words": io.VarLenFeature(tf.string)})
        return tf.sparse.to_dense(parsed["words"])

    monkeypatch.setattr(parsing._Parsed, "_one", None)
    dataset = Dataset.from_tensor_slices([example(n) for n in range(40)]).map(parse)
    assert next(iter(dataset.padded_batch(3))).numpy().tolist() == [
        [b"", b""], [b"w1", b""], [b"w2", b"w2"],
    ]  # fmt: skip
    rest, _ = vars(dataset._recipe[2]["f"])["after_parsing"]
    assert "SparseToDense" not in {node.type for node in rest.nodes}


FIELDS = [
    "", "1", "-7", "+3", " 4", "2147483648", "1.5", "1e3", "1e99", "-inf", "nan", "0x10", "1_0",
    "NA", "a", '"5"', '""', '"a,b"', '"a""b"', '"a"b', 'a"', '"', '"a\nb"', "a\r", "\ufeff1", "1\0",
]  # fmt: skip


def test_native_csv_reader_agrees_with_the_general_one(monkeypatch):
    rng, cases = random.Random(0), []
    for _ in range(1500):
        delimiter = rng.choice(",,;e.")
        record = delimiter.join(rng.choices(FIELDS, k=rng.choice([2, 2, 2, 1, 3])))
        defaults = rng.choices([[9], [0.5], ["z"], ["z"], np.zeros(0, np.int64)], k=2)
        chosen = rng.choice([None, None, [0, 2]])
        cases.append(([record], defaults, delimiter, rng.random() < 0.8, "NA", chosen))
    fast = [outcome(lambda: io.decode_csv(*case)) for case in cases]  # noqa: B023
    monkeypatch.setattr(decoding, "regular_columns", lambda *args: None)
    assert fast == [outcome(lambda: io.decode_csv(*case)) for case in cases]  # noqa: B023
    assert 100 < fast.count("refused") < 1400


def column_types(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text)
    dataset = tf.data.experimental.make_csv_dataset(str(tmp_path / "t.csv"), 2, **options)
    return [spec.dtype for spec in dataset.element_spec.values()]


def test_one_word_among_numbers_is_pointed_out(tmp_path):
    text = "id,price\n1,2.5\n2,1\nTotal,3.5\n"
    with pytest.warns(UserWarning, match="line 4: column 'id' .* 'Total'"):
        assert column_types(tmp_path, text) == [tf.string, tf.float32]
    with warnings.catch_warnings(action="error"):
        assert column_types(tmp_path, text, na_value="Total") == [tf.int32, tf.float32]
        assert column_types(tmp_path, "code\n1\n2\n3\nA5\nB7\n") == [tf.string]


def test_numbers_beyond_float32_make_a_float64_column(tmp_path):
    assert column_types(tmp_path, "a,b\n1,3e38\n-4e38,1\n") == [tf.float64, tf.float32]


def test_sparse_bincount_counts_in_the_dtype_of_its_input():
    assert tf.sparse.bincount(tf.constant([1, 1])).dtype == tf.int32


def test_titles_and_empty_rows_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"line 1 .* remove any title"):
        column_types(tmp_path, "Report,,\na,b,c\n1,2,3\n")
    with pytest.warns(UserWarning, match="line 3 has no values"):
        column_types(tmp_path, "a,b\n1,2\n,\n")
    (tmp_path / "t.csv").write_text("Report\na,b\n1,2\n")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"line 2: .* remove any title"):
        next(iter(tf.data.experimental.make_csv_dataset(str(tmp_path / "t.csv"), 2)))
