import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, flags, i32, i64, integers, normal
from tests.op_table.cases.arithmetic import INF, NAN, C, each, gradients

OPS, SCANS = "Sum Mean Max Min Prod EuclideanNorm", "Cumsum Cumprod CumulativeLogsumexp"
NAMES = "sum mean max min prod euclidean_norm logsumexp variance std"
X, ZEROS = normal(2, 3, 2), f32([[0, 2, 3], [0, 0, 4], [1, 2, 3], [2, 0, 0]])


def with_unknown_rank(tf, reduce, axes):
    specs = [tf.TensorSpec(None), tf.TensorSpec(None, tf.int32)]

    @tf.function(input_signature=specs, autograph=False)
    def function(x, axes):
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = reduce(x, axes)
            loss = tf.reduce_sum(result * result + result)
        return result, loss, tape.gradient(loss, x)

    return function(ZEROS, axes)


CASES = [
    *each(OPS, X, i32([0, -1])),
    *each(OPS, X, i64(1), id="kept", attrs={"keep_dims": True}),
    *each(OPS, X, i32([0]), id="leading"),
    *each(OPS, X, i32([0, 1, 2]), id="all"),
    *each("Sum Mean Max Prod", normal(2), i32([]), id="none"),
    *each(OPS, normal(0, 2), i32(0), id="empty", grad=0),
    *each(OPS, integers(-9, 9, 2, 3), i32(1), id="int"),
    *each("Sum Mean Max Min", integers(0, 9, 0, 3), i32(0), id="int-empty"),
    *each("Sum Mean Max Min", f32([[1, NAN], [INF, 2]]), i32(1), id="nan", grad=0),
    *each("Sum Mean Prod EuclideanNorm", normal(2, 3, dtype=C), i32(1), id="complex"),
    *each(f"{OPS} ArgMax Cumsum", normal(2, 3, dtype=np.float16), i32(1), id="half"),
    *each(f"{OPS} ArgMax Cumsum", normal(2, 3, dtype=bfloat16), i32(1), id="bfloat16"),
    *each("All Any ArgMax", flags(3, 2), i32(0), id="bool"),
    *each("All Any", flags(0, 2), i32(0), id="empty"),
    *each("Sum ArgMax Cumsum", X, i32(3), id="bad-axis"),
    OpCase("Sum", X, i32([1, -2]), id="repeated-axis"),
    OpCase("Mean", np.uint8([200, 250, 255]), i32(0), id="bytes"),
    *each("Prod Cumprod", ZEROS, i32(1), id="zeros", grad=1),
    *each("ArgMax ArgMin", X, i32(-2), attrs={"output_type": "int32"}),
    *each("ArgMax ArgMin", f32([[1, NAN, 3, 0], [NAN, 2, 2, 1]]), i32(1), id="nan"),
    *each("ArgMax ArgMin", normal(0, 2), i32(0), id="empty"),
    *each(SCANS, X, i32(1)),
    *each(SCANS, X, i32(-2), id="backwards", attrs={"exclusive": True, "reverse": True}, grad=0),
    *each("Cumsum Cumprod", X, i32(1), id="exclusive", attrs={"exclusive": True}),
    *each("Cumsum Cumprod", integers(-3, 4, 5), i32(0), id="int", attrs={"reverse": True}),
    *each(SCANS, normal(2, 0), i32(1), id="empty", attrs={"exclusive": True}),
    *[
        Program(
            f"reduce_{name}",
            lambda tf, name=name: [
                gradients(tf, lambda x, a=arguments: getattr(tf.math, f"reduce_{name}")(x, *a), X)
                for arguments in ((), (1,), ([0, -1], True), (None, True))
            ],
        )
        for name in NAMES.split()
    ],
    Program(
        "unknown-rank",
        lambda tf: [
            with_unknown_rank(tf, reduce, axes)
            for reduce in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_prod)
            for axes in (-1, [0])
        ],
        traced=False,
    ),
    Program("ties", lambda tf: gradients(tf, tf.reduce_max, f32([1, 3, 3]))),
    Program(
        "infinite-logsumexp",
        lambda tf: tf.reduce_logsumexp(f32([[-INF, -INF], [INF, 1], [900, 900]]), 1),
    ),
    Program("variance-of-complex", lambda tf: tf.math.reduce_std(normal(4, dtype=C))),
    Program("variance-of-integers", lambda tf: tf.math.reduce_variance([1, 2])),
    Program("truth", lambda tf: [tf.reduce_all(flags(2, 3), 1), tf.reduce_any([False, True])]),
    Program(
        "counting",
        lambda tf: [
            tf.math.count_nonzero(ZEROS),
            tf.math.count_nonzero(ZEROS, 1, True, tf.float32),
            tf.math.count_nonzero(["", "a"]),
            tf.math.count_nonzero(flags(5)),
            tf.math.zero_fraction(ZEROS),
            tf.math.zero_fraction(normal(0)),
        ],
    ),
    Program(
        "scans",
        lambda tf: [
            tf.cumsum(X),
            tf.math.cumprod(X, -1, True),
            tf.math.cumulative_logsumexp(X, 1, reverse=True),
        ],
    ),
    Program(
        "order",
        lambda tf: [
            tf.argmax(X),
            tf.argmin(X, -1, tf.int32),
            tf.math.top_k(X, 2),
            tf.math.top_k(ZEROS).indices,
            tf.math.in_top_k([0, 1], X[0].T, 1),
            tf.math.invert_permutation([2, 0, 1]),
            tf.math.is_non_decreasing([1, 1, 2]),
            tf.math.is_strictly_increasing([1, 1, 2]),
            tf.math.is_strictly_increasing(1.0),
        ],
    ),
    Program(
        "approximate",
        lambda tf: tf.function(
            lambda x: [tf.math.approx_max_k(x, 2, 1), tf.math.approx_min_k(x, 1)], jit_compile=True
        )(X),
        traced=False,
    ),
    Program(
        "l2_normalize",
        lambda tf: [
            tf.math.l2_normalize(X),
            tf.linalg.l2_normalize(ZEROS * 0, 1),
            tf.math.l2_normalize(normal(2, 2, dtype=C), dim=0),
        ],
    ),
    Program(
        "tf1",
        lambda tf: [
            tf.compat.v1.reduce_sum(X, reduction_indices=[1], keep_dims=True),
            tf.compat.v1.reduce_mean(X, 0),
            tf.compat.v1.argmax(X, dimension=1),
            tf.compat.v1.argmin(X, 1, "name"),
            tf.compat.v1.arg_max(X, 0),
            tf.compat.v1.arg_min(X, 0),
            tf.compat.v1.count_nonzero(ZEROS, reduction_indices=0),
            tf.compat.v1.math.softmax(X, dim=0),
            tf.compat.v1.math.log_softmax(X),
            tf.compat.v1.math.in_top_k(X[0].T, [0, 1], 1),
        ],
    ),
    Program("tf1-both-names", lambda tf: tf.compat.v1.reduce_sum(X, 0, reduction_indices=1)),
]
