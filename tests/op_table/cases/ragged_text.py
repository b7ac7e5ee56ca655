from tests.op_table.case import Program
from tests.op_table.cases.parsing import examples, sequences
from tests.op_table.cases.tables import static

TEXTS = [["a b", "é😀 c  d"], ["", "e"]]
CUT = [
    {
        "v": [1, 2, 3, 4],
        "splits": [0, 1, 1, 4],
        "lengths": [1, 0, 3],
        "starts": [0, 1, 1],
        "limits": [1, 1, 4],
        "ids": [0, 2, 2, 2],
        "outer": [2, 1],
    },
    {"splits": [0]},
    {
        "v": [5, 6],
        "splits": [0, 2],
        "lengths": [2],
        "starts": [0],
        "limits": [2],
        "ids": [0, 0],
        "outer": [1],
    },
]


def ranks(tf):
    return [TEXTS[0][1], TEXTS[0], tf.constant(TEXTS), tf.ragged.constant([TEXTS[0], ["x"], []])]


def words(tf):
    return tf.ragged.constant([[["a", "b", "c"], []], [], [["d"], ["e", "f"]]])


def partitioned(tf):
    feature = tf.io.RaggedFeature
    ways = [
        [],
        [feature.RowSplits("splits")],
        [feature.RowLengths("lengths")],
        [feature.RowStarts("starts")],
        [feature.RowLimits("limits")],
        [feature.ValueRowIds("ids")],
        [feature.UniformRowLength(2)],
        [feature.RowLengths("outer"), feature.RowSplits("splits")],
    ]
    return {str(i): feature(tf.int64, "v", way, validate=True) for i, way in enumerate(ways)}


def steps(tf):
    lists = [{"v": [[1, 2, 3], [4]], "lengths": [[1, 2], [1]]}, {}]
    feature = tf.io.RaggedFeature
    described = {
        "v": feature(tf.int64),
        "cut": feature(tf.int64, "v", [feature.RowLengths("lengths")]),
    }
    data, context = sequences(tf, lists), {"w": feature(tf.string, row_splits_dtype=tf.int64)}
    return tf.io.parse_sequence_example(
        data, context, described
    ), tf.io.parse_single_sequence_example(data[0], context, described)


def each_rank(name, *args):
    return Program(name, lambda tf: [getattr(tf.strings, name)(x, *args) for x in ranks(tf)])


CASES = [
    each_rank("split"),
    each_rank("bytes_split"),
    each_rank("unicode_decode", "UTF-8"),
    each_rank("unicode_decode_with_offsets", "UTF-8"),
    each_rank("unicode_split", "UTF-8"),
    each_rank("unicode_split_with_offsets", "UTF-8"),
    each_rank("upper"),
    each_rank("substr", 0, 1),
    each_rank("reduce_join"),
    Program(
        "encode",
        lambda tf: [
            tf.strings.unicode_encode(tf.strings.unicode_decode(x, "UTF-8"), "UTF-16-BE")
            for x in ranks(tf)
        ],
    ),
    Program(
        "ngrams",
        lambda tf: [tf.strings.ngrams(x, 2, "_", "$") for x in (words(tf), words(tf).values)],
    ),
    Program("join", lambda tf: [tf.strings.join([words(tf), "-", words(tf)])]),
    Program(
        "reduce-axes",
        lambda tf: [
            tf.strings.reduce_join(words(tf), axis, separator=",") for axis in (0, 1, -1, [1, 2])
        ],
    ),
    Program("reduce-keep", lambda tf: tf.strings.reduce_join(words(tf).values, -1, True)),
    Program(
        "format",
        lambda tf: tf.strings.format(
            "{} {} {}", [words(tf), tf.ragged.range([9, 1]), tf.range(2)], summarize=2
        ),
    ),
    Program("lookup", lambda tf: static(tf)[words(tf).values]),
    Program(
        "v1",
        lambda tf: [
            tf.compat.v1.strings.split(TEXTS),
            tf.compat.v1.string_split(TEXTS[0], result_type="RaggedTensor"),
        ],
    ),
    Program("batch", lambda tf: tf.io.parse_example(examples(tf, CUT), partitioned(tf))),
    Program("single", lambda tf: tf.io.parse_single_example(examples(tf, CUT)[0], partitioned(tf))),
    Program("steps", steps),
]
