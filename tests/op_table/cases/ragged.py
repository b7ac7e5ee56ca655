"""Ragged ops, RaggedTensor, tf.ragged, and ragged arguments to the common functions."""

import numpy as np

from tests.op_table.case import OpCase, Program, f32, i32, i64, normal

SPLITS, INNER = i64([0, 2, 2, 3]), i64([0, 1, 3, 5])
ROWS = {"row_partition_types": ["ROW_SPLITS"]}


def matrix(tf):
    return tf.ragged.constant([[1.0, 2.5], [], [3.0, -4.0, 5.0], [0.5]])


def nested(tf):
    return tf.ragged.constant([[[1, 2], [3]], [], [[], [4, 5, 6], [7]]])


def vectors(tf):
    return tf.RaggedTensor.from_row_lengths(normal(5, 2), [2, 0, 3])


def uniform(tf):
    return tf.RaggedTensor.from_uniform_row_length(matrix(tf), 2)


def hidden(tf, function, *values):
    """Call a function that is traced without knowing any size."""
    specs = [
        tf.RaggedTensorSpec(
            [None] * (x.ragged_rank + 1) + x.shape[x.ragged_rank + 1 :], x.dtype, x.ragged_rank
        )
        if isinstance(x, tf.RaggedTensor)
        else tf.TensorSpec([None] * x.shape.rank, x.dtype)
        for x in values
    ]
    return tf.function(function, input_signature=specs, autograph=False)(*values)


def of_each(id, function, makers=(matrix, nested, vectors), **options):
    """Programs that apply a function to several tensors, with known and with unknown sizes."""

    def program(make):
        return lambda tf: [function(tf, make(tf)), hidden(tf, lambda x: function(tf, x), make(tf))]

    return [Program(f"{id}-{make.__name__}", program(make), **options) for make in makers]


def gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
        loss = tf.reduce_sum(tf.sin(y))
    result = tape.gradient(loss, x)
    return tf.convert_to_tensor(result.flat_values)


def factories(tf):
    ragged, values = tf.RaggedTensor, [3, 1, 4, 1, 5]
    return [
        ragged.from_row_splits(values, [0, 2, 2, 5]),
        ragged.from_row_lengths(values, i32([2, 0, 3])),
        ragged.from_row_starts(values, [0, 2, 2]),
        ragged.from_row_limits(values, [2, 2, 5]),
        ragged.from_value_rowids(values, [0, 0, 2, 2, 2], nrows=5),
        ragged.from_value_rowids(tf.zeros([0]), tf.zeros([0], tf.int64)),
        ragged.from_nested_row_splits(values, [SPLITS, INNER]),
        ragged.from_nested_row_lengths(values, [[2, 0, 1], [1, 2, 2]]),
        ragged.from_nested_value_rowids(values, [[0, 0, 2], [0, 1, 1, 2, 2]], [4, 3]),
        uniform(tf),
        str(uniform(tf).shape),
        ragged.from_sparse(matrix(tf).to_sparse()),
    ]


def from_tensors(tf):
    make, x = tf.RaggedTensor.from_tensor, [[5, 7, 0], [0, 3, 0], [0, 0, 0]]
    cube = np.arange(12).reshape(2, 3, 2) % 5
    return [
        make(x),
        make(x, lengths=[1, -1, 9]),
        make(x, padding=0, row_splits_dtype=tf.int32),
        make(cube, ragged_rank=2),
        make(cube, lengths=([3, 1], [1, 2, 0, 1])),
        make(cube, padding=[0, 1]),
        make(cube, padding=0, ragged_rank=2),
    ]


def constants(tf):
    make = tf.ragged.constant
    return [
        make([["a"], ["b", "c"]]),
        make([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1),
        make([[[1, 2]], []], inner_shape=(2,), dtype=tf.float64, row_splits_dtype=tf.int32),
        make([]),
        make([[], []], ragged_rank=2),
        make([1, 2]),
        make(3),
        make([np.array([1.5]), np.array([2.0, 3.0])]),
        make([[1, 2.5], [3]]),
    ]


def parts(tf, x):
    return [
        x.nrows(), x.row_starts(), x.row_limits(), x.row_lengths(), x.row_lengths(-1),
        x.value_rowids(), x.nested_row_lengths(), x.nested_value_rowids(), x.bounding_shape(),
        x.bounding_shape(1, out_type=tf.int32), x.with_row_splits_dtype(tf.int32),
        x.merge_dims(0, -1), x.merge_dims(1, -1), tf.size(x), tf.rank(x), tf.shape(x)[0],
    ]  # fmt: skip


def slices(tf, x):
    return [
        x[0], x[-1], x[1:], x[::-1], x[2:1], x[:, 1:], x[:, -2:], x[:, ::-1], x[:, 2:0:-1],
        x[2, 1], x[..., :1], x[None], x[:, None], x[tf.constant(2), 1:], x[::2, :5:2],
    ]  # fmt: skip


def broadcasts(tf):
    x, y, z = matrix(tf), nested(tf), vectors(tf)
    column = tf.constant([[1.0], [2.0], [3.0], [4.0]])
    return [
        x + column, column - x, x * f32([[2]]), x / x, 2**x, x // 2, x % 2, -x, abs(x), x > 1,
        (x > 1) & (x < 4), ~(x > 1), x == x, x != 1.0, y / 2, y + tf.reshape([1, 2, 3], [3, 1, 1]),
        z * [1.0, 2.0], z + tf.ones([3, 1, 2]), z + z[:, :, :1], x + tf.ones([2, 1, 1]),
        y + tf.ragged.constant([[[1], [2]], [], [[3], [4], [5]]], ragged_rank=1),
        tf.RaggedTensor.from_tensor([[1, 2]]) + tf.constant([[1], [2], [3]]),
        hidden(tf, lambda a, b: a + b, x, column), hidden(tf, lambda a, b: a + b, x, column[:1]),
        tf.maximum(x, column), tf.add_n([x, x]), tf.where(x > 1, x, column), tf.where(y > 2),
        tf.compat.v1.where([True, False, True, False], x, x[::-1]), tf.add(y=x, x=1.0),
    ]  # fmt: skip


def elementwise(tf):
    x, y = matrix(tf), nested(tf)
    functions = tf.abs, tf.exp, tf.round, tf.nn.relu, tf.nn.gelu, tf.zeros_like, tf.identity
    return [
        [function(x) for function in functions], tf.cast(y, tf.float16), tf.clip_by_value(x, 0, 2),
        tf.bitwise.bitwise_and(y, 3), tf.one_hot(y, 3), tf.nn.embedding_lookup(normal(8, 2), y),
        tf.nn.experimental.stateless_dropout(x, 0.5, [1, 2]), tf.nn.dropout(x, 0.0),
        tf.ragged.map_flat_values(tf.multiply, x, y=x), tf.math.scalar_mul(2.0, x),
        tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=x), tf.divide(y, 2),
    ]  # fmt: skip


def reductions(tf, x):
    functions = tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean
    return [
        [function(x, axis) for function in functions for axis in (None, 0, 1, -1)],
        [tf.reduce_sum(x, axis, keepdims=True) for axis in (0, 1, [0, 1])],
        tf.reduce_any(x > 2, 1),
        tf.reduce_all(x > 0, -1),
        tf.math.reduce_std(tf.cast(x, tf.float32), 1),
        tf.math.reduce_variance(tf.cast(x, tf.float32)),
        tf.cumsum(x, -1, exclusive=True),
    ]


def segments(tf):
    names = "sum", "prod", "min", "max", "mean", "sqrt_n"
    functions = [getattr(tf.math, f"unsorted_segment_{name}") for name in names]
    ids = tf.ragged.constant([[0, 1], [], [1, 1, 3], [0]])
    return [[f(matrix(tf), [1, 0, 1, 3], 4), f(matrix(tf), ids, 4)] for f in functions[:4]] + [
        f(matrix(tf), [1, 0, 1, 3], 4) for f in functions[4:]
    ]


def joins(tf, x):
    return [
        [tf.concat([x, x * 2], axis) for axis in (0, 1)],
        [tf.stack([x, x * 2], axis) for axis in (0, 1)],
        [tf.expand_dims(x, axis) for axis in (0, 1, -1)],
        [tf.squeeze(tf.expand_dims(x, axis), [axis]) for axis in (0, 1)],
        tf.tile(x, [2, 3, 2][: x.shape.rank]),
        tf.reverse(x, [0, -1]),
        tf.concat([x, x], -1),
    ]


def gathers(tf, x):
    return [
        tf.gather(x, [2, 0, 0]), tf.gather(x, 2), tf.gather(x, [[2, 0], [1, 1]]),
        tf.gather(x, tf.ragged.constant([[2], [], [0, 1]])), tf.gather(x[::2], [1, 0], axis=1),
        tf.gather(x[:3], tf.ragged.constant([[1, 0], [], [2]]), batch_dims=1),
        tf.gather_nd(x, [[2, 1], [0, 0]]), tf.gather_nd(x, [[2], [0]]),
        tf.ragged.boolean_mask(x, x > 2), tf.ragged.boolean_mask(x[:3], [True, False, True]),
        tf.ragged.stack_dynamic_partitions(x[:3], [2, 0, 2], 4),
        tf.dynamic_partition(x[:3], [1, 0, 1], 2),
        tf.compat.v1.batch_gather(x[:3], tf.ragged.constant([[1], [], [0, 2]])),
    ]  # fmt: skip


def namespace(tf):
    words = tf.ragged.constant([["a", "b"], [], ["c"]])
    columns = [
        tf.constant([["x"], ["y"], ["z"]]),
        words,
        tf.ragged.constant([[1], [2], [3, 4]], tf.int64),
    ]
    return [
        tf.ragged.range([3, 0, 2]), tf.ragged.range([0.5, 5], 3, [1, -1]),
        tf.ragged.row_splits_to_segment_ids([0, 3, 3, 5]),
        tf.ragged.segment_ids_to_row_splits([0, 0, 2], 4, tf.int32),
        tf.ragged.stack([tf.range(2), tf.range(3)]), tf.ragged.stack([words, words[1:]]),
        tf.ragged.stack([tf.ones([2, 1]), tf.ones([3, 2])]), tf.ragged.stack([1, 2]),
        tf.ragged.boolean_mask([[1, 2], [3, 4]], [[True, False], [False, False]]),
        tf.ragged.stack_dynamic_partitions(["a", "b", "c"], [2, 0, 2], 3),
        tf.ragged.cross_hashed(columns, 100), tf.ragged.cross_hashed([words, words], hash_key=7),
        tf.ragged.cross(columns), tf.ragged_fill_empty_rows([0, 2], [1, 2], 4, 9),
        tf.ragged_fill_empty_rows_grad([0, 2], [1.0, 2.0, 3.0]),
    ]  # fmt: skip


def products(tf):
    x, y = vectors(tf), tf.ragged.constant([[[1.0, 2.0]], [[3.0], [4.0]]])
    return [
        tf.matmul(x, normal(3, 2, 4)),
        tf.matmul(y, y, transpose_b=True),
        tf.matmul(y, y, transpose_a=True),
        tf.matmul(tf.ragged.constant([[1.0, 2.0], [3.0, 4.0]]), normal(2, 3)),
    ]


def control_flow(tf):
    x = matrix(tf)
    shape = [tf.TensorShape([]), tf.RaggedTensorSpec([None, None], tf.float32)]
    step = lambda i, x: [i + 1, tf.concat([x, x[:, :1]], 1)]  # noqa: E731
    return [
        tf.cond(tf.reduce_sum(x) > 0, lambda: x[:, 1:], lambda: x * 2),
        tf.while_loop(lambda i, x: i < 2, step, [0, x], shape_invariants=shape),
    ]


def maps(tf):
    rows = tf.RaggedTensorSpec([None], tf.int32)
    return [
        tf.map_fn(tf.square, matrix(tf)),
        tf.map_fn(tf.square, matrix(tf)[:0]),
        tf.map_fn(lambda row: row[:1], tf.RaggedTensor.from_tensor([[1, 2], [3, 4]])),
        tf.map_fn(lambda row: row[:, :1] + 1, nested(tf)),
        tf.map_fn(tf.reduce_sum, matrix(tf), fn_output_signature=tf.float32),
        tf.map_fn(tf.range, tf.constant([2, 0, 3]), fn_output_signature=rows),
    ]


def gradients(tf, x):
    functions = [
        lambda x: x * x[:, ::-1], lambda x: x.to_tensor(), lambda x: tf.reduce_sum(x, 0),
        lambda x: tf.concat([x, x[:, 1:]], 1), lambda x: tf.gather(x, [2, 2, 0]),
        lambda x: tf.nn.softmax(x, 1) * x, lambda x: tf.map_fn(lambda row: row * row, x),
    ]  # fmt: skip
    return [gradient(tf, function, x) for function in functions]


def session(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as runner:
        x = v1.ragged.placeholder(tf.int32, 2, [])
        fed = v1.ragged.constant_value([[[1], [2, 3]], []], np.int32)
        value = runner.run(x + 1, {x: fed})
        return str(value), value.shape, value.flat_values, value.nested_row_splits


def texts(tf):
    x = nested(tf)
    spec = tf.type_spec_from_value(x)
    long = tf.RaggedTensor.from_row_lengths(tf.range(2000), [1998, 2])
    return [
        repr(x), str(matrix(tf)), str(long), repr(x.numpy()), repr(uniform(tf).to_list()),
        repr(spec), repr(spec._component_specs), repr(tf.shape(vectors(tf))), str(x == x[:2]),
        [row.shape.rank for row in x], str(tf.ragged.constant([["a"], []])),
    ]  # fmt: skip


def shapes(tf):
    x = matrix(tf)
    shape = tf.shape(x)
    return [
        tf.zeros(shape), tf.fill(shape, 3), tf.reshape(tf.range(6), shape), tf.reshape(x, [2, 3]),
        tf.broadcast_to([[1], [2], [3], [4]], shape), tf.split(x, 2), tf.split(vectors(tf), 2, 2),
        uniform(tf)[:, 1], tf.split(uniform(tf), 2, 1),
    ]  # fmt: skip


def refused(id, function):
    return Program(f"refuses-{id}", function, traced=False)


CASES = [
    OpCase("RaggedRange", i32([0, 5, 2]), i32([3, 0, 2]), i32([1, -2, 1])),
    OpCase("RaggedRange", f32(0.5), f32([2, 0]), f32(0.5), id="float", attrs={"Tsplits": np.int32}),
    OpCase("RaggedRange", i32(0), i32(3), i32(0), id="zero-delta"),
    *[
        OpCase(
            "RaggedGather",
            [SPLITS, INNER],
            normal(5, 2),
            i32(rows),
            id=id,
            attrs={"OUTPUT_RAGGED_RANK": rank},
        )
        for id, rows, rank in [
            ("vector", [2, 0, 2], 2),
            ("matrix", [[1], [0]], 3),
            ("outside", [3], 2),
        ]
    ],
    OpCase("RaggedTensorToSparse", [SPLITS, INNER], normal(5, 2)),
    OpCase("RaggedTensorToSparse", [i64([0, 4])], normal(3), id="bad-splits"),
    OpCase("RaggedTensorToTensor", i64(-1), normal(3, 2), f32([7, 8]), [SPLITS], attrs=ROWS),
    OpCase(
        "RaggedTensorToTensor",
        i64([4, 1, 2]),
        normal(3, 2),
        f32(7),
        [SPLITS],
        id="resized",
        attrs=ROWS,
    ),
    OpCase(
        "RaggedTensorToTensor",
        i64([-1, -1]),
        normal(3),
        f32(0),
        [i64(4), i64([0, 0, 2])],
        id="row-ids",
        attrs={"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]},
    ),
    OpCase("RaggedBincount", SPLITS, i32([1, 1, 4]), i32(3), normal(3)),
    OpCase("RaggedFillEmptyRows", i64([0, 0, 2]), normal(3), i64(4), f32(9), grad=1),
    OpCase("RaggedFillEmptyRowsGrad", i64([0, 1, 3]), normal(5)),
    *[
        Program(f.__name__, f)
        for f in (factories, from_tensors, constants, broadcasts, elementwise)
    ],
    *[Program(f.__name__, f) for f in (segments, namespace, products, control_flow, shapes)],
    *[Program(f.__name__, f, traced=False) for f in (session, texts)],
    Program("maps", maps, covers="RaggedTensorToVariant RaggedTensorFromVariant"),
    *[case for f in (parts, slices, reductions, joins, gathers) for case in of_each(f.__name__, f)],
    *of_each("gradients", gradients, (matrix, vectors), covers="RaggedTensorToVariantGradient"),
    *of_each(
        "dense",
        lambda tf, x: [
            x.to_tensor(),
            x.to_tensor(-1, shape=[2, 4, 2][: x.shape.rank]),
            x.to_sparse(),
        ],
    ),
    *of_each("softmax", lambda tf, x: [tf.nn.softmax(x), tf.nn.softmax(x, 1)], (matrix, vectors)),
    Program(
        "bincount", lambda tf: [tf.math.bincount(nested(tf)[2], axis=axis) for axis in (0, -1)]
    ),
    refused("short-splits", lambda tf: tf.RaggedTensor.from_row_splits([1, 2], [0, 1])),
    refused("negative-length", lambda tf: tf.RaggedTensor.from_row_lengths([1, 2], [3, -1])),
    refused("unsorted-ids", lambda tf: tf.RaggedTensor.from_value_rowids([1, 2], [1, 0], 2)),
    refused("mixed-depths", lambda tf: tf.ragged.constant([[1], 2])),
    refused("other-rows", lambda tf: matrix(tf) + matrix(tf)[::-1]),
    refused("inner-index", lambda tf: matrix(tf)[:, 0]),
    refused("row-outside", lambda tf: matrix(tf)[4]),
    refused("dense-only", lambda tf: tf.transpose(matrix(tf))),
]
