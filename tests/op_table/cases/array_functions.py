"""The public functions over arrays, and what they know of shapes while a graph is built."""

import numpy as np

from tests.op_table.case import Program, f32, flags, i32, i64, integers, normal

X, CUBE, IMAGE = normal(2, 3), normal(2, 3, 4), normal(1, 2, 4, 4)
MASK = np.array([True, False, True])


def v1(tf):
    return tf.compat.v1


CALLS = {
    "cast": lambda tf: [tf.cast(1.8, tf.int32), tf.cast([1, 0], bool), tf.dtypes.cast(X, "half")],
    "cast-slices": lambda tf: tf.cast(tf.IndexedSlices(tf.ones([1]), tf.constant([0])), tf.int32),
    "saturate_cast": lambda tf: [
        tf.saturate_cast(f32([-1e20, -3.5, 200.5, 1e20]), t)
        for t in (tf.uint8, tf.int8, tf.int32, tf.float16, tf.float64)
    ],
    "saturate_cast-integers": lambda tf: [
        tf.dtypes.saturate_cast(i32([-70000, 5, 70000]), t) for t in (tf.uint16, tf.uint64, tf.half)
    ],
    "saturate_cast-complex": lambda tf: tf.saturate_cast(np.array([1e300 - 2j]), tf.complex64),
    "bitcast": lambda tf: tf.bitcast(X, tf.uint32),
    "zeros": lambda tf: [
        tf.zeros(2), tf.zeros([]), tf.zeros([2], tf.string), tf.zeros(i64([1, 2]), tf.bool),
        tf.zeros(tf.TensorShape([2])), tf.zeros([tf.constant(1), 2]), tf.zeros([40, 40])[0, :2],
    ],
    "zeros-negative": lambda tf: tf.zeros([-1]),
    "ones": lambda tf: [tf.ones((1, 2), tf.complex64), tf.ones([2], bool), tf.fill([2], "a")],
    "like": lambda tf: [
        tf.zeros_like(X, tf.int8), tf.ones_like([1, 2]), tf.zeros_like(["a"]),
        tf.guarantee_const(X),
        v1(tf).zeros_like(X, optimize=False), v1(tf).ones_like(tensor=X, dtype=tf.int64),
    ],
    "range": lambda tf: [
        tf.range(3), tf.range(1, 2, 0.25), tf.range(3, dtype=tf.float64), tf.range(i64(2)),
        tf.range(tf.constant(3), dtype=tf.float32), tf.range(5, 0, -2), tf.range(2.5),
        tf.range(0, 1, 0.1), tf.range(0, 0.3, 0.1), tf.range(0, 2.1, 0.3), tf.range(1, 1.6, 0.2),
    ],
    "linspace": lambda tf: [
        tf.linspace(0.0, 1.0, 4), tf.linspace(0, 10, 3), tf.linspace(2.0, 3.0, 1),
        tf.linspace([0.0, 5.0], [1.0, 6.0], 3, axis=-1), tf.linspace(0.0, [1.0, 2.0], 2),
        tf.linspace(0.0, 1.0, 0), v1(tf).lin_space(np.float64(1), 2, 3),
    ],
    "meshgrid": lambda tf: [
        tf.meshgrid([1, 2, 3], [4, 5], [6]), tf.meshgrid([1.0], [4.0, 5.0], indexing="ij"),
        tf.meshgrid([1, 2]), tf.meshgrid(),
    ],
    "one_hot": lambda tf: [
        tf.one_hot([0, 2, -1], 3), tf.one_hot([1], 2, 5), tf.one_hot(1, 2, True, False),
        tf.one_hot([1, 0], 3, "y", "n", axis=0), tf.one_hot([1], 2, 1, 0, dtype=tf.float64),
    ],
    "one_hot-mixed": lambda tf: tf.one_hot([1], 2, 1, 0.0),
    "sequence_mask": lambda tf: [
        tf.sequence_mask([1, 3, 0]), tf.sequence_mask(i64([[1], [4]]), 2, tf.float32),
        tf.sequence_mask(i32([])),
    ],
    "measures": lambda tf: [
        tf.shape(X), tf.shape(1.0), tf.size(CUBE, tf.int64), tf.rank(X),
        tf.size(X, tf.float32), tf.shape_n([X, CUBE]),
        v1(tf).shape(X, "name", tf.int64), v1(tf).size(X, "name"),
    ],
    "reshape": lambda tf: [tf.reshape(X, [-1]), tf.reshape([7], [])],
    "axes": lambda tf: [
        tf.expand_dims(X, 1), tf.squeeze(IMAGE, 0), tf.squeeze(IMAGE), tf.squeeze(IMAGE, []),
        v1(tf).squeeze(IMAGE, squeeze_dims=[0]), v1(tf).expand_dims(X, dim=-1),
    ],
    "transpose": lambda tf: [
        tf.transpose(CUBE), tf.transpose(1), tf.transpose([[1j, 2]], conjugate=True),
        v1(tf).transpose(CUBE, [0, 2, 1], "name"), v1(tf).invert_permutation([1, 2, 0]),
    ],
    "broadcast": lambda tf: [
        tf.broadcast_to([1, 2], [2, 2]), tf.broadcast_dynamic_shape([2, 1], [3]),
        str(tf.broadcast_static_shape(tf.TensorShape([None, 1]), tf.TensorShape([3]))),
    ],
    "concat": lambda tf: [
        tf.concat([X, [[1, 2, 3]] * tf.ones([1, 1])], 0), tf.concat([X], 1), tf.concat(X, 0),
        tf.concat([[1], tf.constant([2], tf.int64)], 0), tf.concat([tf.shape(X), []], 0),
    ],
    "concat-mixed": lambda tf: tf.concat([tf.ones([1]), tf.ones([1], tf.int32)], 0),
    "stack": lambda tf: [
        tf.stack([1, 2]), tf.stack([X, X], -1), tf.stack([]), tf.stack([tf.constant(1.0), 2]),
        tf.stack(X), tf.stack([[1, 2], [3, 4]], 1), tf.unstack(X, axis=1),
        tf.unstack(normal(0, 2)),
    ],
    "stack-bad-axis": lambda tf: tf.stack([X, X], 3),
    "parallel_stack": lambda tf: tf.function(
        lambda: tf.parallel_stack([X, X + 1]), autograph=False
    )(),
    "split": lambda tf: [tf.split(X, 3, 1), tf.split(X, [1, -1], -1), tf.split(X, np.int64(2))],
    "tile": lambda tf: tf.tile([[1, 2]], [2, 2]),
    "repeat": lambda tf: [
        tf.repeat(X, 2), tf.repeat(X, [2, 0, 1], -1), tf.repeat(X, [2], 0), tf.repeat("a", 3),
        tf.repeat([1, 2], i64([0, 0])), tf.repeat(X, 0, 1),
    ],
    "pad": lambda tf: [
        tf.pad(X, [[1, 0], [0, 1]]), tf.pad([1], [[1, 1]], constant_values=7),
        tf.pad(X, [[0, 0], [2, 1]], "reflect"),
        v1(tf).pad(X, [[1, 0], [0, 0]], "SYMMETRIC", "name"),
    ],
    "reverse": lambda tf: [
        tf.reverse(X, [1]), tf.reverse_sequence(X, [2, 3], 1), tf.roll(X, -1, 1),
        v1(tf).reverse_v2(X, [0]), v1(tf).reverse_sequence(X.T, [2, 3], seq_dim=0, batch_dim=1),
        v1(tf).manip.roll(X, 1, 0),
    ],
    "slice": lambda tf: [
        tf.slice(X, [0, 1], [1, -1]), tf.strided_slice(X, [0, 1], [2, 3]),
        tf.strided_slice(X, [1], [0], [-1], end_mask=1),
    ],
    "brackets": lambda tf: [
        tf.constant(CUBE)[key]
        for key in (-1, np.s_[:, None, ::-2], np.s_[..., tf.constant(1)], np.s_[5:], (), MASK[:2])
    ],
    "gather": lambda tf: [
        tf.gather(X, [1, 1]), tf.gather(X, 2, axis=-1), tf.gather(X, [[2], [0]], batch_dims=1),
        tf.gather(X, [2, 0], batch_dims=1), tf.gather(X, [[2], [0]], batch_dims=-1),
        tf.gather(CUBE, [[2], [0]], batch_dims=-1), v1(tf).gather(X, [1], None, "name", 1),
        v1(tf).batch_gather(CUBE, [[2, 1], [0, 0]]),
    ],
    "gather_nd": lambda tf: [
        tf.gather_nd(X, [[1, 2]]), tf.gather_nd(CUBE, [[1], [2]], 1),
        tf.gather_nd(CUBE, integers(0, 4, 2, 3, 2, 1), 2),
        v1(tf).gather_nd(X, [[1], [0]], "name", 1),
    ],
    "where": lambda tf: [
        tf.where(MASK), tf.where(MASK, X, 0), tf.where(MASK, 1.0, 2.0), v1(tf).where(MASK),
        v1(tf).where(MASK[:2], X, -X), v1(tf).where_v2(MASK, X, 1),
    ],
    "boolean_mask": lambda tf: [
        tf.boolean_mask(X, MASK[:2]), tf.boolean_mask(CUBE, flags(3, 4), 1),
        tf.boolean_mask(CUBE, flags(2, 3)), v1(tf).boolean_mask(X, MASK, "name", 1),
        tf.boolean_mask([5, 6, 7], [1, 0, 1]),
    ],
    "boolean_mask-mismatch": lambda tf: tf.boolean_mask(X, MASK),
    "scatter": lambda tf: [
        tf.scatter_nd([[1], [1]], [2, 3], [3]), tf.scatter_nd(i64([[1]]), [2.0], [2]),
        *[getattr(tf, f"tensor_scatter_nd_{kind}")(tf.constant(X), [[0, 1]], [2])
          for kind in ("add", "sub", "min", "max", "update")],
        *[getattr(v1(tf), f"tensor_scatter_{kind}")(X, [[0, 1]], [2.0])
          for kind in ("add", "sub", "update")],
    ],
    "partition": lambda tf: tf.dynamic_stitch(
        [[1], [0, 2]], tf.dynamic_partition(X.T, [1, 0, 1], 2)
    ),
    "sort": lambda tf: [
        tf.sort(X), tf.sort(CUBE, 0, "DESCENDING"), tf.sort(i32([3, -(2**31), 2**31 - 1])),
        tf.sort(np.uint8([3, 0, 255])), tf.argsort([2, 1, 2, 1]), tf.argsort(CUBE, 1),
        tf.argsort([1.0, 2.0, 1.0], direction="DESCENDING", stable=True), tf.sort(f32([])),
    ],
    "approx_top_k": lambda tf: tf.function(
        lambda: [[*tf.approx_top_k(X, 2)], [*tf.approx_top_k(X, 1, 0, is_max_k=False)]],
        jit_compile=True, autograph=False,
    )(),
    "searchsorted": lambda tf: [
        tf.searchsorted([1, 3, 3], [3, 0]), tf.searchsorted(np.sort(CUBE), CUBE, "right", tf.int64),
    ],
    "unique": lambda tf: [
        tf.unique([2, 1, 2]).idx, tf.unique_with_counts([2.0, 1.0, 2.0], tf.int64).count,
        v1(tf).setdiff1d([1, 2, 3], [2]), tf.unravel_index([4], [2, 3]),
    ],
    "batch-blocks": lambda tf: [
        tf.space_to_batch(X, [2], [[1, 0]]), tf.space_to_batch_nd(X, [3], [[0, 0]]),
        tf.batch_to_space(X, [2], [[0, 1]]),
        tf.batch_to_space(IMAGE.reshape(4, 2, 2, 2), 2, [[0, 0]] * 2),
        tf.required_space_to_batch_paddings([5, 4], [3, 2], [[1, 1], [0, 0]]),
        tf.required_space_to_batch_paddings([5], [3]), v1(tf).batch_to_space_nd(X, [2], [[0, 0]]),
        v1(tf).batch_to_space(v1(tf).space_to_batch(IMAGE, [[0, 0]] * 2, 2), [[1, 0]] * 2, 2),
    ],
    "depth-blocks": lambda tf: [
        v1(tf).depth_to_space(IMAGE, 2), v1(tf).space_to_depth(IMAGE, 2),
        tf.extract_volume_patches(IMAGE[..., None], [1, 2, 2, 2, 1], [1, 2, 2, 2, 1], "VALID"),
    ],
    "to-dtype": lambda tf: [
        getattr(v1(tf), f"to_{name}")([1.5])
        for name in ("float", "double", "int32", "int64", "bfloat16", "complex64", "complex128")
    ],
    "dtypes": lambda tf: [
        tf.dtypes.as_dtype("int8").name, tf.qint8 in tf.dtypes.QUANTIZED_DTYPES,
        tf.dtypes.complex(1.0, 2.0), tf.dtypes.experimental.float8_e5m2.name,
        v1(tf).dtypes.cast(1, "int8"),
    ],
}  # fmt: skip

# Functions of a tensor whose shape is (None, 3, 4).
STATIC_SHAPES = {
    "from-sizes": lambda tf, x: [
        tf.reshape(x, [tf.shape(x)[0], -1]), tf.reshape(x, [-1, tf.shape(x)[2]]),
        tf.zeros(tf.concat([tf.shape(x)[:2], [5]], 0)), tf.ones(tf.cast(tf.shape(x), tf.int64)),
        tf.fill(tf.stack([tf.shape(x)[0], 7]), 1), tf.zeros_like(x, tf.int32),
        tf.broadcast_to(1, tf.shape(x)), tf.tile(x, [tf.shape(x)[0], 2, 1]),
        tf.reshape(x[0], [tf.shape(x)[0], 2]), tf.tile(x, [0, 1, 1]),
    ],
    "joins": lambda tf, x: [
        tf.concat([x, x], 0), tf.concat([x, x], -1), tf.stack([x, x], 1), tf.unstack(x, axis=1),
        tf.split(x, [1, -1], 2), tf.split(x, 2), tf.pad(x, [[1, 1]] * 3), tf.transpose(x),
        tf.squeeze(x, 0), tf.expand_dims(x, -2), tf.repeat(x, 2, 1), tf.repeat(x, [1, 2, 3], 1),
    ],
    "picks": lambda tf, x: [
        x[1:, ::2, None], x[..., tf.shape(x)[0]], x[:, : tf.shape(x)[0]],
        tf.gather(x, [[0]], axis=1),
        tf.slice(x, [0, 1, 0], [2, -1, 3]), tf.gather_nd(x, [[0, 0]]), tf.where(x > 0),
        tf.boolean_mask(x, x[:, 0, 0] > 0), tf.boolean_mask(x, x[0] > 0, 1), tf.sort(x, 0),
        tf.argsort(x), tf.one_hot(tf.cast(x, tf.int32), 5), tf.sequence_mask(tf.shape(x), 6),
        tf.gather_nd(x, tf.cast(x[:, :, :1], tf.int32), 1), tf.searchsorted(x, x),
        tf.linspace(x, x, 5, axis=1), tf.meshgrid(x[:, 0, 0], x[0, 0]),
    ],
}  # fmt: skip


def static_shapes(function):
    def program(tf):
        with tf.Graph().as_default():
            results = function(tf, v1(tf).placeholder(tf.float32, [None, 3, 4]))
        return [str(result.shape) for result in tf.nest.flatten(results)]

    return program


def node_names(tf):
    with tf.Graph().as_default():
        x = v1(tf).placeholder(tf.float32, [None, 2])
        results = [
            tf.zeros([2]), tf.zeros(tf.shape(x)), tf.ones_like(x), tf.zeros_like(x), tf.range(3),
            tf.cast(x, tf.int32), tf.cast([1], tf.float32, name="c"), tf.shape(x), tf.size(x),
            tf.concat([x, x], 0), tf.stack([x, x]), tf.stack([1, 2]), tf.unstack(x, axis=1)[1],
            tf.split(x, 2)[1], tf.transpose(x), tf.one_hot([1], 2), tf.gather(x, [0]), x[0],
            tf.where(x > 0, x, x), v1(tf).where(x > 0, x, x), tf.pad(x, [[1, 1]] * 2),
            v1(tf).to_int32(x), tf.squeeze(x), tf.reshape(x, [-1], name="out"), tf.fill([1], 1),
        ]  # fmt: skip
    return [result.name for result in results]


def gradient_forms(tf):
    """Which gradients are IndexedSlices, and what they hold."""
    x, results = tf.constant(X), []
    for function in (
        lambda: tf.gather(x, [1, 1]),
        lambda: tf.gather(x, [1, 1], axis=-2),
        lambda: tf.gather_nd(x, [[1]]),
        lambda: tf.gather(tf.cast(x, tf.float64), [0]),
        lambda: tf.gather(tf.concat([x, tf.ones([2, 1])], -1), [1]),
        lambda: tf.gather(tf.concat([tf.ones([1, 3]), x, tf.ones([1, 3])], 0), i64([3, 2, 0, 2])),
        lambda: tf.boolean_mask(x, MASK[:2]),
    ):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function()
        gradient = tape.gradient(y, x)
        results += [isinstance(gradient, tf.IndexedSlices), tf.convert_to_tensor(gradient)]
    return results


CASES = [
    Program("gradient-forms", gradient_forms),
    *[Program(name, function) for name, function in CALLS.items()],
    *[Program(f"static-{k}", static_shapes(f), traced=False) for k, f in STATIC_SHAPES.items()],
    Program("node-names", node_names, traced=False),
]
