"""`tf.experimental.numpy`, and the other experimental names that Keras uses."""

import numpy as np

from tests.op_table.case import Program, flags, integers, normal, uniform

X, Y, CUBE, V = normal(2, 3), normal(2, 3, seed=1), normal(2, 3, 4), normal(3)
P, I, J = uniform(0.1, 0.9, 2, 3), integers(-6, 9, 2, 3), integers(1, 5, 2, 3)  # noqa: E741
B, Z = flags(2, 3), normal(3, dtype=np.complex64)
GAPS = np.where(B, X, np.float32("nan"))

# The names of some functions, and the arguments of each call to them.
CALLS = {
    """abs absolute angle arcsinh arctan around cbrt ceil conj conjugate cos cosh deg2rad exp exp2
    expm1 fix floor imag isfinite isinf isnan isneginf isposinf iscomplex isreal iscomplexobj
    isrealobj isscalar logical_not negative positive rad2deg real round sign signbit sin sinc sinh
    square tan tanh copy ravel flatten transpose flip fliplr flipud rot90 nonzero sort argsort
    diag diagflat diagonal trace tril triu diff zeros_like ones_like empty_like ndim size
    atleast_3d""": [(X,), (I,)],
    "arccos arcsin arctanh log log10 log1p log2 reciprocal sqrt fabs": [(P,)],
    "arccosh bitwise_not": [(J,)],
    """add subtract multiply divide true_divide floor_divide mod remainder divmod power
    equal not_equal greater greater_equal less less_equal maximum minimum heaviside hypot
    logaddexp logaddexp2 logical_and logical_or logical_xor array_equal append
    inner outer kron""": [(P, Y), (J, 2), (P, J)],
    "arctan2 float_power isclose allclose": [(P, Y), (P, P)],
    "bitwise_and bitwise_or bitwise_xor gcd lcm": [(I, J)],
    "add multiply maximum minimum less": [(B, B[0])],
    """all any amax amin max min argmax argmin average count_nonzero cumsum cumprod mean prod ptp
    std sum var""": [(X,), (I, 1), (CUBE, -2)],
    "nanmean nanprod nansum": [(GAPS,), (GAPS, 1)],
    "array asarray asanyarray ascontiguousarray atleast_1d atleast_2d": [(1,), ([1, 2.5],), (Z,)],
    "zeros ones empty": [(2,), ((2, 1), int), ((), np.float16)],
    "eye tri": [(2,), (2, 4, 1, np.int32), (3, 2, -1)],
    "identity diag_indices arange": [(3,)],
    "arange": [(1, 2, 0.25), (5, 0, -2), (3, 1)],
    "linspace logspace geomspace": [(1, 3, 4), (1.0, 2.0, 3, False)],
    "full": [((2, 3), V), (2, 1)],
    "full_like": [(I, 2.5)],
    "vander": [(V,), (V, 2, True)],
    "meshgrid broadcast_arrays nextafter vdot cross dot matmul polyval": [(V, Y[0])],
    "dot matmul": [(X, CUBE), (V, CUBE), (X, V), (I, J.T)],
    "vdot": [(Z, Z)],
    "cross": [(X[:, :2], Y[:, :2]), (X[:, :2], Y)],
    "tensordot": [(X, CUBE)],
    "einsum": [("ij,ijk->k", I, CUBE)],
    "ix_": [([0, 1], [2, 0, 1])],
    "concatenate stack hstack vstack dstack": [([X, I],), ([V, V],)],
    "split hsplit vsplit": [(CUBE, [1]), (CUBE[:, :2], 2)],
    "dsplit repeat roll tile rot90 expand_dims flip": [(CUBE, 2)],
    "repeat roll diff": [(CUBE, 2, 1)],
    "diag tril triu diagonal trace diagflat": [(X, 1), (X, -1)],
    "moveaxis swapaxes": [(CUBE, 0, -1)],
    "transpose tile": [(CUBE, (1, 0, 2))],
    "reshape": [(X, -1), (CUBE, (4, 6), "F")],
    "squeeze": [(CUBE[:1],)],
    "broadcast_to": [(V, (2, 3))],
    "pad": [(X, [(1, 0), (0, 2)], "constant"), (X, [(1, 1), (2, 0)], "reflect")],
    "around": [(100 * X, 1), (100 * X, -1)],
    "clip": [(I, 0, 1.5), (X, None, 0)],
    "average": [(X, 1, P[0], True), (X, None, P)],
    "where": [(B,), (B, X, 0), (I, 1, 2.5)],
    "select": [([B, X > 0], [X, Y], 7)],
    "compress": [([True, False], X, 1)],
    "take": [(X, I), (X, J, 1, None, "wrap")],
    "take_along_axis": [(X, J % 3, 1), (X, J[:1] % 2, 0)],
    "promote_types result_type": [(np.int8, np.uint8), (np.float32, np.int32)],
}


def calls(name):
    rows = [row for names, rows in CALLS.items() if name in names.split() for row in rows]

    def run(tf):
        function = getattr(tf.experimental.numpy, name)
        results = [function(*row) for row in rows]
        return str(results) if "type" in name else results

    return Program(name, run, traced=name not in PLAIN_RESULTS)


def row_partitions(tf):
    kind = tf.experimental.RowPartition
    made = [
        kind.from_value_rowids([0, 0, 2], nrows=4),
        kind.from_row_lengths([2, 0, 1], dtype=tf.int32),
        kind.from_row_splits([0, 1, 3]),
    ]
    views = "row_splits row_starts row_limits row_lengths value_rowids offsets_in_rows nrows nvals"
    return [[getattr(rows, view)() for view in views.split()] for rows in made]


def random_values(tf):
    random = tf.experimental.numpy.random
    random.seed(3)
    values = [random.randn(2), random.rand(2), random.random(), random.standard_normal((1, 2))]
    return [
        *values,
        random.uniform(1, 3, [2]),
        random.randint(9, size=[3]),
        random.poisson(2, [3]).shape[0],
    ]


PLAIN_RESULTS = {"ndim", "size"}
CASES = [
    Program("row-partition", row_partitions),
    Program("row-partition-bad", lambda tf: tf.experimental.RowPartition.from_row_splits([1, 2])),
    Program("random", random_values, traced=False),
    Program(
        "finfo",
        lambda tf: [float(tf.experimental.numpy.finfo(t).eps) for t in (tf.bfloat16, float)],
        traced=False,
    ),
    Program("build-info", lambda tf: tf.sysconfig.get_build_info()["is_rocm_build"]),
]
CASES += map(calls, sorted(set(" ".join(CALLS).split())))
