import gzip
import zlib

import numpy as np

from tests.op_table.case import Program, bfloat16, f32, i32, i64, normal
from tests.op_table.cases.strings import case, s

BYTES = s([[bytes(range(16))], [b"\0\1" * 8]])
WAV = (
    b"RIFF\x3a\0\0\0WAVEfmt \x10\0\0\0\1\0\2\0@\x1f\0\0\0\x7d\0\0\4\0\x10\0"
    b"LIST\2\0\0\0abdata\x0c\0\0\0\xff\x7f\0\x80\1\0\xfe\xff\0\0\0\x40"
)
DEFAULTS = [i32([]), f32([0.5]), s(["none"])]
ROWS = [
    {"n": [1, -2], "x": [0.5], "w": [b"a", b"", b"c\0"], "at": [4, 0, 2], "none": None},
    {"n": [3, 2**40], "w": [b"d"], "at": [1]},
    {"n": [0, 0], "x": [-1.0], "other": [1]},
]
STEPS = [{"p": [[1, 2], [3, 4]], "q": [[b"a"], None, [b"b", b"c"]]}, {"p": [[5, 6]]}]


def feature(values):
    kinds = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
    return {} if values is None else {kinds[type(values[0])]: {"value": values}}


def features(row):
    return {"feature": {key: feature(values) for key, values in row.items()}}


def examples(tf, rows=ROWS):
    return tf.constant([tf.train.Example(features=features(r)).SerializeToString() for r in rows])


def sequences(tf, steps=STEPS):
    def message(row, lists):
        listed = {key: {"feature": list(map(feature, each))} for key, each in lists.items()}
        return tf.train.SequenceExample(
            context=features(row), feature_lists={"feature_list": listed}
        )

    return tf.constant(
        [message(*each).SerializeToString() for each in zip(ROWS, steps, strict=False)]
    )


def described(tf):
    return {
        "n": tf.io.FixedLenFeature([2, 1], tf.int64),
        "x": tf.io.FixedLenFeature([], tf.float32, 7),
        "none": tf.io.FixedLenFeature([2], tf.string, ["a", "b"]),
        "other": tf.io.FixedLenSequenceFeature([], tf.int64, True, -1),
        "absent": tf.io.FixedLenSequenceFeature([2], tf.string, True),
        "w": tf.io.VarLenFeature(tf.string),
        "placed": tf.io.SparseFeature("at", "w", tf.string, 5),
    }


def lists(tf):
    return {
        "p": tf.io.FixedLenSequenceFeature([2], tf.int64),
        "r": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
        "q": tf.io.VarLenFeature(tf.string),
    }


def refused(id, key, *description, data=None):
    def run(tf):
        serialized = examples(tf) if data is None else [data]
        return tf.io.parse_example(serialized, {key: tf.io.FixedLenFeature(*description)})

    return Program(id, run)


def old_ops(tf):
    common = {"sparse_types": [tf.string], "dense_shapes": [[1]], "dense_defaults": [f32([9])]}
    common |= {"sparse_keys": ["w"], "dense_keys": ["x"]}
    return [
        tf.raw_ops.ParseExample(serialized=examples(tf), names=[], **common),
        tf.raw_ops.ParseSingleExample(serialized=examples(tf)[0], num_sparse=1, **common),
        tf.raw_ops.ParseSingleSequenceExample(
            serialized=sequences(tf)[0],
            feature_list_dense_missing_assumed_empty=["r"],
            context_sparse_keys=["w"],
            context_dense_keys=["x"],
            feature_list_sparse_keys=["p"],
            feature_list_dense_keys=["r"],
            context_dense_defaults=[f32([9])],
            debug_name="",
            context_sparse_types=[tf.string],
            feature_list_dense_types=[tf.float32],
            context_dense_shapes=[[1]],
            feature_list_sparse_types=[tf.int64],
            feature_list_dense_shapes=[[]],
        ),
    ]


def proto_round_trip(tf):
    names = ["tag", "simple_value", "metadata"]
    values = [[["a"], ["b"]], [[1.5], [2.0]], [[b"\x12\1n"], [b""]]]
    data = tf.io.encode_proto([[1, 1, 1], [1, 0, 0]], values, names, "tensorflow.Summary.Value")
    types = [tf.string, tf.float64, tf.string]
    numbers = tf.io.encode_proto([[3]], [i64([[1, -2, 3, 4]])], ["value"], "tensorflow.Int64List")
    return [
        tf.io.decode_proto(data, "tensorflow.Summary.Value", names, types),
        tf.io.decode_proto(numbers, "tensorflow.Int64List", ["value"], [tf.int64]),
        tf.io.decode_proto(
            ["value: 1 value: 2", ""],
            "tensorflow.FloatList",
            ["value"],
            [tf.float32],
            message_format="text",
        ),
    ]


def sparse_round_trip(tf, io):
    x = tf.sparse.from_dense([[0, 1], [0, 0], [2, 3]])
    rows, whole = io.serialize_many_sparse(x), io.serialize_sparse(x)
    return io.deserialize_many_sparse(rows, tf.int32), io.deserialize_many_sparse(
        [whole], tf.int32, 3
    )


CASES = [
    *[
        case("DecodeRaw", f"{np.dtype(t)}{little}", BYTES, out_type=t, little_endian=little)
        for t in (np.uint8, np.int16, np.float64, np.float16, bfloat16, np.complex64)
        for little in (True, False)
    ],
    case("DecodeRaw", "flags", s(b"\0\1"), out_type=np.bool_),
    case("DecodeRaw", "empty", s([""]), out_type=np.int32),
    case("DecodeRaw", "lengths", s(["a", "bc"]), out_type=np.uint8),
    case("DecodeRaw", "fraction", s("abc"), out_type=np.int16),
    case("DecodePaddedRaw", "", s(["a", "bcdefg"]), i32(4), out_type=np.int16),
    case("DecodeCompressed", "zlib", s([zlib.compress(b"ab")]), compression_type="ZLIB"),
    case("DecodeCompressed", "gzip", s(gzip.compress(b"ab", mtime=0)), compression_type="GZIP"),
    case("DecodeCompressed", "wrong", s("abc"), compression_type="ZLIB"),
    case(
        "DecodeCSV",
        "",
        s([["1,2.5,a b", '" 2",,"x,""y""\n"'], ["3,NA,", '4,1e3,""']]),
        DEFAULTS,
        na_value="NA",
    ),
    case(
        "DecodeCSV",
        "select",
        s('a;1;;"b;c'),
        DEFAULTS,
        field_delim=";",
        select_cols=[1, 2, 3],
        use_quote_delim=False,
    ),
    *[
        case("DecodeCSV", f"({x})", s([x]), DEFAULTS)
        for x in ("1,2", "1,2,3,", ",1,a", "x,1,a", '1,2,a"b', '1,2,"a', "")
    ],
    case(
        "DecodeJSONExample",
        "",
        s(['{"features": {"feature": {"a": {"bytesList": {"value": ["YQ=="]}}}}}']),
    ),
    case("DecodeJSONExample", "bad", s("{]")),
    *[
        case("SerializeTensor", str(i), x)
        for i, x in enumerate(
            [f32(1), normal(2, 3).T, s(["a", ""]), i32([]), np.array([True]), np.float16([2])]
        )
    ],
    case(
        "ParseTensor", "", s(b'\x08\x03\x12\x04\x12\x02\x08\x01"\x04\x01\0\0\0'), out_type=np.int32
    ),
    case("ParseTensor", "dtype", s(b"\x08\x03\x12\0"), out_type=np.float32),
    case("ParseTensor", "damaged", s(b"\xff"), out_type=np.float32),
    case("EncodeWav", "", f32([[1, -1], [0.5 / 32768, -1.5 / 32768], [3, 0.25]]), i32(8000)),
    case("DecodeWav", "", s(WAV)),
    case("DecodeWav", "more", s(WAV), desired_channels=3, desired_samples=5),
    case("DecodeWav", "fewer", s(WAV), desired_channels=1, desired_samples=2),
    case("AudioSpectrogram", "", normal(20, 2), window_size=6, stride=5),
    case(
        "AudioSpectrogram", "short", normal(3, 1), window_size=4, stride=1, magnitude_squared=True
    ),
    case(
        "Mfcc",
        "",
        normal(1, 2, 65) ** 2,
        i32(16000),
        filterbank_channel_count=10,
        dct_coefficient_count=4,
    ),
    case(
        "Mfcc",
        "narrow",
        normal(2, 1, 17) ** 2,
        i32(8000),
        lower_frequency_limit=300.0,
        upper_frequency_limit=3000.0,
    ),
    case("DecodeWav", "short", s(WAV[:-3])),
    Program(
        "batch",
        lambda tf: tf.io.parse_example(examples(tf), described(tf)),
        covers="ParseExampleV2",
    ),
    Program("no-rows", lambda tf: tf.io.parse_example(examples(tf)[:0], described(tf))),
    Program(
        "single",
        lambda tf: [tf.io.parse_single_example(examples(tf)[i], described(tf)) for i in range(3)],
    ),
    Program(
        "concatenated",
        lambda tf: tf.io.parse_single_example(tf.strings.reduce_join(examples(tf)), described(tf)),
    ),
    Program(
        "unpacked-lists",
        lambda tf: tf.io.parse_single_example(
            b"\n\x1b\n\x0b\n\1n\x12\6\x1a\4\x08\1\x08\2\n\x0c\n\1x\x12\7\x12\5\x0d\0\0\x80\x3f",
            described(tf),
        ),
    ),
    Program(
        "vectorized",
        lambda tf: tf.vectorized_map(
            lambda x: tf.io.parse_single_example(x, {"x": described(tf)["x"]}), examples(tf)
        ),
    ),
    refused("required", "x", [], "float32"),
    refused("count", "n", [3], "int64"),
    refused("kind", "n", [2], "float32"),
    refused("unknown-size", "n", [None], "int64"),
    refused("damaged", "n", [2], "int64", data=b"\n\x05abc"),
    refused("empty-list", "n", [], "int64", 5, data=b"\n\x09\n\7\n\1n\x12\2\x1a\0"),
    Program(
        "sequences",
        lambda tf: tf.io.parse_sequence_example(
            sequences(tf), {k: described(tf)[k] for k in "nw"}, lists(tf)
        ),
        covers="ParseSequenceExampleV2",
    ),
    Program(
        "single-sequence",
        lambda tf: tf.io.parse_single_sequence_example(
            sequences(tf)[0], {"x": described(tf)["x"]}, lists(tf)
        ),
    ),
    Program(
        "required-list",
        lambda tf: tf.io.parse_sequence_example(
            sequences(tf), None, {"r": tf.io.FixedLenSequenceFeature([], tf.int64)}
        ),
    ),
    Program(
        "old-ops", old_ops, covers="ParseExample ParseSingleExample ParseSingleSequenceExample"
    ),
    Program("protos", proto_round_trip, covers="EncodeProto DecodeProtoV2"),
    Program("sparse", lambda tf: [sparse_round_trip(tf, io) for io in (tf.io, tf.compat.v1)]),
    Program(
        "wrappers",
        lambda tf: [
            tf.io.decode_raw(["ab"], tf.int16, False),
            tf.io.decode_raw("ab", tf.uint8, fixed_length=3),
            tf.io.decode_csv(["1,a,2"], [0, tf.constant([], tf.float64)], select_cols=[0, 2]),
            tf.io.decode_base64(tf.io.encode_base64("abcd", True)),
            tf.io.decode_compressed(zlib.compress(b"a"), "ZLIB"),
            tf.io.decode_json_example("{}"),
            tf.io.parse_tensor(tf.io.serialize_tensor([[1j]]), tf.complex128),
            tf.audio.decode_wav(tf.audio.encode_wav([[0.5]], 44100)).audio,
            (v1 := tf.compat.v1).decode_csv("1 a", [[0], [""]], " ", True, "n"),
            v1.decode_raw(bytes="ab", out_type=tf.int8),
            v1.parse_example(examples(tf), {"w": v1.VarLenFeature(tf.string)}, "n"),
            v1.parse_single_example(examples(tf)[0], {"n": v1.FixedLenFeature(2, tf.int64)}, "n"),
        ],
    ),
]

TESTED_ELSEWHERE = dict.fromkeys(
    ["ReadFile", "WriteFile", "MatchingFiles"], "tests/text/test_files.py"
)
