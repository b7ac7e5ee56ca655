import gc
import weakref

import pytest

import headrace as tf

v1, Index = tf.compat.v1, tf.lookup.TextFileIndex


def vocabulary(path, **options):
    return tf.lookup.TextFileInitializer(
        path, tf.string, Index.WHOLE_LINE, tf.int64, Index.LINE_NUMBER, **options
    )


@pytest.mark.parametrize(
    "data",
    [
        b"a\nb c\n",
        b"a\nb c",
        b"a\r\nb c\r\n",
        b"a\rb c\r",
        b"\xef\xbb\xbfa\nb c\n\n",
        "a\r\nb c".encode("utf-16"),
    ],
)
def test_vocabulary_files_as_people_save_them(tmp_path, data):
    (tmp_path / "v").write_bytes(data)
    table = tf.lookup.StaticHashTable(vocabulary(tmp_path / "v", value_index_offset=1), 0)
    assert table[tf.constant(["b c", "a", ""])].numpy().tolist() == [2, 1, 0]


def test_columns(tmp_path):
    (tmp_path / "v").write_text("1.5,7\n2,8\nx,9")
    filler = tf.lookup.TextFileInitializer(tmp_path / "v", tf.int64, 1, tf.float32, 0, 2, ",")
    assert tf.lookup.StaticHashTable(filler, 0).lookup([7, 9]).numpy().tolist() == [1.5, 0]


@pytest.mark.parametrize(
    ("text", "size", "cause"),
    [
        ("a\t1\n\nb\t2", None, "line 2: the line is empty"),
        ("a\t1\nb 2", None, "line 2: 'b 2' has no column 1"),
        ("a\tone", None, "line 1: 'one' is not a valid int64"),
        ("a\t1", 2, "has only 1 lines"),
        ("a\t1\na\t2", None, "'a' is given both 1 and 2 in"),
        ("", None, "is empty"),
    ],
)
def test_bad_files_name_line_and_cause(tmp_path, text, size, cause):
    (tmp_path / "words").write_text(text)
    with pytest.raises(tf.errors.OpError, match=cause) as caught:
        tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(tmp_path / "words", tf.string, 0, tf.int64, 1, size), 0
        )
    assert "words" in str(caught.value)


def test_sessions_have_their_own_tables(tmp_path):
    (tmp_path / "v").write_text("a\nb")
    with tf.Graph().as_default() as graph:
        table = v1.lookup.StaticVocabularyTable(vocabulary(tmp_path / "v"), 1)
        named = tf.raw_ops.HashTable(key_dtype=tf.int64, value_dtype=tf.string)
        fill = tf.raw_ops.InitializeTableFromTextFile(
            table_handle=named, filename=str(tmp_path / "v"), key_index=-1, value_index=-2
        )
        words = tf.raw_ops.LookupTableFind(
            table_handle=named, keys=table[tf.constant(["b", "z"])], default_value="?"
        )
        assert len(graph.get_collection(v1.GraphKeys.ASSET_FILEPATHS)) == 1
        with v1.Session() as first, v1.Session() as second:
            first.run([table.initializer, fill])
            assert first.run(words).tolist() == [b"b", b"?"]
            with pytest.raises(tf.errors.FailedPreconditionError, match="tables_initializer"):
                second.run(words)


def test_an_eager_table_dies_with_its_object():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
    state = weakref.ref(table.resource_handle._value.item())
    del table
    gc.collect()
    assert state() is None


class Model(tf.Module):
    def __init__(self, path):
        self.ids = tf.lookup.StaticVocabularyTable(vocabulary(path), 1)
        self.names = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(tf.range(2, dtype=tf.int64), ["A", "B"]), "?"
        )
        self.seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
        self.last = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int32, 0, -1, -2, 4)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, words):
        ids, counts = self.ids[words], self.seen[words] + 1
        before = self.last[ids]
        self.seen.insert(words, counts)
        self.last.insert(ids, counts)
        return self.names[ids], counts, before


def test_tables_survive_saving(tmp_path):
    (tmp_path / "v").write_text("a\nb")
    model, restored = Model(tmp_path / "v"), Model(tmp_path / "v")
    model(["b"])
    tf.train.Checkpoint(restored).read(
        tf.train.Checkpoint(model).write(tmp_path / "c")
    ).assert_consumed()
    tf.saved_model.save(model, tmp_path / "model")
    (tmp_path / "v").unlink()
    for each in (model, restored, *[tf.saved_model.load(tmp_path / "model") for _ in range(2)]):
        assert [x.numpy().tolist() for x in each(["b", "z"])] == [[b"B", b"?"], [2, 1], [1, 0]]
