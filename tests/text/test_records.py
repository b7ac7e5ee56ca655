import gzip

import numpy as np
import pytest

import headrace as tf
from headrace._engine.formats.message_ops import features

read = tf.compat.v1.io.tf_record_iterator
RECORDS = [b"", b"a", np.random.default_rng(0).bytes(600_000), *[b"%d" % i for i in range(20_000)]]
FROM_TENSORFLOW = bytes.fromhex(
    "0300000000000000b099490e6162636e57f121000000000000000029039807d8ea82a2"
)


def write(path, records, options=None):
    with tf.io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return path


def test_bytes_are_tensorflows(tmp_path):
    assert write(tmp_path / "a", ["abc", tf.constant("")]).read_bytes() == FROM_TENSORFLOW


@pytest.mark.parametrize("options", [None, "ZLIB", tf.io.TFRecordOptions(2, compression_level=1)])
def test_round_trip(tmp_path, options):
    path = write(tmp_path / "a", RECORDS, options)
    path.write_bytes(path.read_bytes() * 2)
    assert list(read(path, options)) == RECORDS * 2


@pytest.mark.parametrize("position", range(19, 35))
def test_damage_names_file_and_offset_after_the_good_records(tmp_path, position):
    path, flipped = tmp_path / "rows", bytearray(FROM_TENSORFLOW)
    flipped[position] ^= 1
    for data in (flipped, FROM_TENSORFLOW[: max(position, 20)]):
        path.write_bytes(data)
        records = read(path)
        assert next(records) == b"abc"
        with pytest.raises(tf.errors.DataLossError, match=r"offset 19 of .*rows"):
            next(records)


def test_wrong_or_unfinished_compression(tmp_path):
    path, packed = tmp_path / "rows", gzip.compress(FROM_TENSORFLOW)
    for data, options, cause in [
        (packed, None, "compression_type='GZIP'"),
        (FROM_TENSORFLOW, "GZIP", "not compressed that way"),
        (packed[:-9], "GZIP", "cut short"),
    ]:
        path.write_bytes(data)
        with pytest.raises(tf.errors.DataLossError, match=cause):
            list(read(path, options))


def test_misuse(tmp_path):
    with pytest.raises(ValueError, match="gzip"):
        tf.io.TFRecordWriter(tmp_path / "a", "gzip")
    with pytest.raises(tf.errors.NotFoundError):
        tf.io.TFRecordWriter(tmp_path / "missing" / "a")
    writer = tf.io.TFRecordWriter(tmp_path / "a")
    with pytest.raises(TypeError, match="SerializeToString"):
        writer.write(tf.train.Example())
    writer.write(b"seen")
    writer.flush()
    assert list(read(tmp_path / "a")) == [b"seen"]
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError):
        writer.write(b"")


def test_the_quick_parser_agrees_with_protobuf(monkeypatch):
    lists = {
        "i": ("int64_list", [-1, 300]),
        "f": ("float_list", [0.5]),
        "b": ("bytes_list", [b"x", b""]),
    }
    row = {key: {kind: {"value": values}} for key, (kind, values) in lists.items()}
    whole = tf.train.Example(features={"feature": row}).SerializeToString()
    variants = [whole[:end] for end in range(len(whole) + 1)] + [whole * 2]
    variants += [
        whole[:i] + bytes([whole[i] ^ bit]) + whole[i + 1 :]
        for i in range(len(whole))
        for bit in (1, 2, 8)
    ]

    def parse(data):
        try:
            batch = features.Batch(np.array([whole, data], object))
            columns = batch.columns([b"i", b"f", b"b"], [tf.int64, tf.float32, tf.string])
        except ValueError as error:
            return str(error)
        return [(column.values.tolist(), column.counts.tolist()) for column in columns]

    quick = list(map(parse, variants))
    assert quick[len(whole)][0] == ([-1, 300] * 2, [2, 2])
    monkeypatch.setattr(tf._native, "read_features", lambda *inputs: None, raising=False)
    for data, found in zip(variants, quick, strict=True):
        expected = parse(data)
        # Damage within a feature that nobody asks for goes unseen, as in TensorFlow.
        assert found == expected or "could not parse" in expected
