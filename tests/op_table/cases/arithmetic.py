import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, flags, i32, normal, uniform

C = np.complex64
NAN, INF = np.nan, np.inf
EDGES = f32([0.0, -0.0, 1.0, -2.5, INF, -INF, NAN])
SMOOTH = "Add AddV2 Sub Mul RealDiv Div DivNoNan MulNoNan SquaredDifference Xdivy"
REAL = "Maximum Minimum FloorMod Mod TruncateMod FloorDiv TruncateDiv Atan2"
ON_INTEGERS = "AddV2 Sub Mul Div FloorDiv TruncateDiv FloorMod Mod TruncateMod Maximum Minimum"
ORDERS = "Equal NotEqual Less LessEqual Greater GreaterEqual"
BITS = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"
BINARY = """add subtract multiply divide truediv floordiv floormod mod pow maximum minimum equal
not_equal less less_equal greater greater_equal squared_difference divide_no_nan multiply_no_nan
xlogy xlog1py xdivy atan2 nextafter"""
X, Y = uniform(0.5, 2, 2, 3), uniform(0.5, 2, 3, seed=1)
LEFT, RIGHT = i32([7, -7, 7, -7, 0]), i32([2, 2, -2, -2, 3])


def each(ops, *inputs, **options):
    return [OpCase(op, *inputs, **options) for op in ops.split()]


def slices(tf, dense=True):
    shape = tf.constant([4, 3]) if dense else None
    return tf.IndexedSlices(tf.constant(X), tf.constant([0, 2]), shape)


def gradients(tf, function, *points):
    inputs = [tf.constant(point) for point in points]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    return result, tape.gradient(result, inputs)


CASES = [
    *each(f"{SMOOTH} {REAL}", normal(2, 1), normal(3, seed=1)),
    *each("AddV2 Mul RealDiv Maximum", normal(2, 2), f32(0.7), id="scalar"),
    *each("AddV2 Mul RealDiv", normal(0, 2), normal(2), id="empty"),
    *each("AddV2 Mul", normal(2), normal(3), id="mismatch"),
    *each(f"{SMOOTH} Pow Xlogy", normal(2, 1, dtype=C), normal(2, dtype=C), id="complex"),
    *each("AddV2 RealDiv DivNoNan Maximum Pow FloorMod", X.astype("f2"), Y.astype("f2"), id="half"),
    *each(
        "AddV2 RealDiv DivNoNan Maximum Pow FloorDiv Less",
        X.astype(bfloat16),
        Y.astype(bfloat16),
        id="bfloat16",
    ),
    *each(f"{ON_INTEGERS} SquaredDifference {ORDERS}", LEFT, RIGHT, id="int"),
    *each("Div FloorDiv FloorMod Mod", LEFT, i32(0), id="by-zero"),
    *each(f"Maximum Minimum RealDiv Pow {ORDERS}", EDGES[:, None], EDGES, id="edges", grad=0),
    *each("Xlogy Xlog1py Xdivy", f32(0), EDGES, id="zero", grad=0),
    *each("DivNoNan MulNoNan", EDGES, f32(0), id="zero", grad=0),
    *each("Pow Xlogy Xlog1py", X, Y),
    *each(BITS, np.int8([5, -5, 64, -128]), np.int8([1, 9, 1, -1])),
    *each("Invert PopulationCount", np.int16([0, -1, 5])),
    *each("LogicalAnd LogicalOr Equal", flags(2, 1), flags(4), id="bool"),
    *each("IsNan IsInf IsFinite", EDGES),
    OpCase("LogicalNot", flags(4)),
    OpCase("FloorDiv", f32([1, -1]), f32(0.1), id="rounded"),
    OpCase("Pow", LEFT, i32(3), id="int"),
    OpCase("Pow", LEFT, i32(-1), id="int-negative"),
    OpCase("Add", np.array([b"a", b"b"], object), np.array(b"c", object), id="string"),
    OpCase("Equal", np.array([b"a", b"b"], object), np.array(b"a", object), id="string"),
    OpCase("ApproximateEqual", f32([1, 2]), f32([1.05, 2.5]), attrs={"tolerance": 0.1}),
    OpCase("NextAfter", X, Y, tol=1e-9),
    OpCase("ClipByValue", normal(2, 3), f32(-0.5), f32(0.4)),
    OpCase("Neg", normal(3)),
    OpCase("AddN", [normal(3), normal(3, seed=1)]),
    OpCase("AddN", [normal(3), normal(1)], id="mismatch"),
    Program("binary", lambda tf: [getattr(tf.math, name)(X, Y) for name in BINARY.split()]),
    Program(
        "plain-numbers",
        lambda tf: [
            tf.add(1, 2),
            tf.add(tf.constant(2.0), 1),
            tf.add("a", "b"),
            tf.divide(tf.constant(1), 2),
            tf.truediv(3, 2),
            tf.maximum(0, tf.constant([1.5, -1])),
            tf.pow(2.0, [1, 2]),
            tf.realdiv(X, 2),
            tf.truncatediv(LEFT, RIGHT),
            tf.truncatemod(LEFT, RIGHT),
            tf.negative(1),
            tf.math.divide_no_nan(LEFT, 2),
        ],
    ),
    Program(
        "incompatible-equality", lambda tf: [tf.ones(2) == tf.ones(3), tf.ones(2) != tf.ones(3)]
    ),
    Program(
        "logic",
        lambda tf: [
            tf.logical_not(flags(4)),
            *[
                f(flags(4), flags(2, 1))
                for f in (tf.logical_and, tf.logical_or, tf.math.logical_xor)
            ],
        ],
    ),
    Program(
        "bitwise",
        lambda tf: [
            tf.bitwise.invert(LEFT),
            tf.bitwise.left_shift(LEFT, 2),
            tf.bitwise.right_shift(LEFT, 1),
            *[getattr(tf.bitwise, f"bitwise_{name}")(LEFT, RIGHT) for name in ("and", "or", "xor")],
        ],
    ),
    Program(
        "sums",
        lambda tf: [
            tf.add_n([X, X, X]),
            tf.add_n([X]),
            tf.add_n([slices(tf), tf.ones([4, 3])]),
            tf.math.accumulate_n([X, X], [2, 3], tf.float32),
            tf.scalar_mul(2, tf.constant(X)),
            tf.scalar_mul(2, slices(tf)),
        ],
        covers="AccumulateNV2",
    ),
    Program(
        "accumulate-op",
        lambda tf: tf.function(lambda x: tf.raw_ops.AccumulateNV2(inputs=[x, x], shape=[2, 3]))(X),
    ),
    Program("no-terms", lambda tf: tf.add_n([])),
    Program(
        "kinks",
        lambda tf: [
            gradients(tf, tf.maximum, f32([1, 2]), f32([1, 3])),
            gradients(tf, tf.minimum, f32([1, 2]), f32([1, 3])),
            gradients(tf, tf.pow, f32([0, -2, 2]), f32([2, 2, 0])),
            gradients(tf, tf.math.divide_no_nan, f32([1, 0]), f32([0, 0])),
            gradients(tf, tf.math.xlogy, f32([0, 0]), f32([0, 2])),
            gradients(tf, lambda x: tf.clip_by_value(x, 0, 1), f32([-1, 0, 0.5, 1, 2])),
            gradients(tf, lambda x: tf.clip_by_norm(x, 1), f32([0, 0])),
        ],
    ),
    Program(
        "clipping",
        lambda tf: [
            tf.clip_by_value(LEFT, -1, 3),
            tf.clip_by_value(slices(tf), 1, 1.5),
            tf.clip_by_norm(X, 2),
            tf.clip_by_norm(X, 2.0, axes=[1]),
            tf.linalg.global_norm([X, None, Y]),
            tf.clip_by_global_norm([X, None, slices(tf, dense=False)], 1.0),
            tf.clip_by_global_norm([Y], 100.0),
            tf.clip_by_global_norm([f32([INF, 1])], 1.0),
            tf.clip_by_global_norm((Y,), 1.0, use_norm=tf.constant(4.0)),
            tf.compat.v1.clip_by_average_norm(X, 0.1),
        ],
    ),
    Program(
        "tf1",
        lambda tf: [
            tf.compat.v1.div(LEFT, RIGHT),
            tf.compat.v1.div(X, 2),
            tf.compat.v1.floor_div(LEFT, 2),
            tf.compat.v1.div_no_nan(X, 0),
            tf.compat.v1.mod(LEFT, 3),
            tf.compat.v1.log(X),
        ],
    ),
]
