import math

import numpy as np
import pytest

import headrace as tf
from headrace import _native
from headrace._engine.compiler.expansions import EXPANSIONS, FLOATS
from headrace._engine.core import dtypes
from tests.native.harness import check_native, native_plan, native_settings, run_native

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 3.0, -3.0, 6.0, 1e-20, 90.0, -110.0, 1e30]
SPECIAL += [-1e30, np.inf, -np.inf, np.nan]
UNARY = """Abs Ceil Cos Elu Erf Erfc Exp Expm1 Floor Inv Invert IsFinite IsInf IsNan LeakyRelu Log
    Log1p LogicalNot Neg OnesLike Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin
    Softplus Softsign Sqrt Square Tanh ZerosLike""".split()  # noqa: SIM905
BINARY = """Add AddV2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan EluGrad Equal FloorDiv FloorMod
    Greater GreaterEqual InvGrad LeakyReluGrad Less LessEqual LogicalAnd LogicalOr Maximum Minimum
    Mod Mul MulNoNan NotEqual Pow RealDiv ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad
    SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad SquaredDifference Sub TanhGrad TruncateDiv
    TruncateMod Xdivy Xlog1py Xlogy""".split()  # noqa: SIM905
DIVISIONS = ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"]
TYPES = [np.float32, np.float64, np.int32, np.int64, np.bool_]


def sample(shape, dtype=np.float32, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape) * 3
    return np.asarray(values > 0 if dtype is np.bool_ else values).astype(dtype)


def types_of(op):
    kinds = {"Bitw": "i", "Logi": "b"}.get(op[:4], "fib")
    return [t for t in EXPANSIONS[op].types if t.numpy.kind in kinds]


def edge_values(dtype):
    if dtype in FLOATS:
        return np.array(SPECIAL, dtype.numpy)
    if dtype is dtypes.bool:
        return np.array([False, True])
    return np.array([0, 1, -1, 2, 7, -7, dtype.min, dtype.max], dtype.numpy)


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    for dtype in types_of(op):
        check_native(op, np.concatenate([edge_values(dtype), sample(50, dtype.numpy.type)]))
        check_native(op, edge_values(dtype)[-1])


@pytest.mark.parametrize("op", BINARY)
def test_binary(op):
    for dtype in types_of(op):
        left = right = edge_values(dtype)
        if dtype.is_integer and op in DIVISIONS:
            right = right[right != 0]
        x, y = (grid.ravel() for grid in np.meshgrid(left, right))
        check_native(op, x, y)
        check_native(op, x[3], y[-1])


@pytest.mark.parametrize("op", ["Sqrt", "Tanh", "Sin", "Expm1", "Log1p", "Erf", "Ceil", "Rint"])
def test_zeros_keep_their_sign(op):
    (result,) = check_native(op, np.array([0.0, -0.0], np.float32))
    assert np.signbit(result).tolist() == [False, True]


def wide_range(low, high):
    return np.geomspace(low, high, 4001)


def both_signs(low, high):
    return np.concatenate([wide_range(low, high), np.linspace(-high, high, 4000)])


@pytest.mark.parametrize(
    ("op", "exact", "points"),
    [
        ("Exp", np.exp, both_signs(1e-9, 86.9)),
        ("Expm1", np.expm1, both_signs(1e-30, 88.7)),
        ("Log", np.log, np.concatenate([wide_range(1e-37, 1e38), wide_range(0.5, 2)])),
        ("Log1p", np.log1p, np.concatenate([both_signs(1e-30, 0.999), wide_range(1, 1e30)])),
        ("Tanh", np.tanh, both_signs(1e-30, 25)),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), both_signs(1e-9, 80)),
        ("Sin", np.sin, np.concatenate([both_signs(1e-9, 1e7), np.arange(999) * np.pi])),
        ("Cos", np.cos, both_signs(1e-9, 2e5)),
        ("Erf", np.vectorize(math.erf), both_signs(1e-30, 5)),
        ("Erfc", np.vectorize(math.erfc), both_signs(1e-9, 9)),
        ("Rsqrt", lambda x: 1 / np.sqrt(x), wide_range(1e-37, 1e37)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_a_few_units_in_the_last_place(op, exact, points, dtype):
    x = points.astype(dtype)
    expected = exact(x.astype(np.longdouble))
    for instruction_set in _native.instruction_sets():
        with native_settings(instruction_set):
            (actual,) = run_native(op, x)
        assert (abs(actual - expected) / abs(np.spacing(expected.astype(dtype)))).max() <= 6


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), (5,)),
        ((0, 3), (3,)),
        ((1, 1), (1,)),
        ((7, 3), (3,)),
        ((700, 33), (33,)),
        ((5, 4099), (4099,)),
        ((9, 4096), (4096,)),
        ((301, 1), (1, 77)),
        ((3, 1, 5, 1), (1, 4, 1, 6)),
        ((4, 3, 64, 64), (4, 1, 1, 64)),
        ((250_007,), ()),
        ((2001, 130), (2001, 1)),
    ],
)
def test_broadcasting(left, right):
    check_native("Sub", sample(left), sample(right, seed=1))
    check_native("Less", sample(right, np.int64), sample(left, np.int64, 1))
    check_native("SelectV2", sample(right, np.bool_), sample(left, np.float64), np.float64(2))


@pytest.mark.parametrize("source", [*TYPES, np.uint8])
def test_casts(source):
    x = np.arange(200, 237).astype(source) if source is np.uint8 else sample(37, source)
    for target in TYPES:
        check_native("Cast", x, DstT=dtypes.as_dtype(target))
        check_native("Cast", x[1], DstT=dtypes.as_dtype(target))


@pytest.mark.parametrize("exponent", [2, 3, 4, -1, 0.5, 1.5, -2])
def test_powers_of_one_exponent(exponent):
    for dtype in (np.float32, np.float64):
        x = np.array(SPECIAL, dtype)
        with np.errstate(all="ignore"):
            expected = x ** np.full_like(x, exponent)  # NumPy takes shortcuts with a scalar.
        np.testing.assert_allclose(run_native("Pow", x, dtype(exponent))[0], expected, 1e-6, 1e-37)


@pytest.mark.parametrize("op", DIVISIONS)
def test_integer_division_is_exact(op):
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 1003), np.int32)
    x[:2] = -(2**31), 2**31 - 1
    check_native(op, x, y)
    check_native(op, x, y % 1000 + 1)
    check_native(op, x, -7)


@pytest.mark.parametrize("op", DIVISIONS)
def test_integer_division_by_zero_is_reported(op):
    divisors = np.ones(100_000, np.int32)
    divisors[-1] = 0
    assert run_native(op, divisors, divisors) is None
    assert run_native(op, 1, 0) is None


def test_shapes_that_do_not_fit_are_declined():
    assert native_plan("AddV2", sample(3), sample(4)) is None
    assert native_plan("AddV2", sample(0), sample(4)) is None
    assert native_plan("AddN", [sample(3), sample(1)]) is None
    assert native_plan("ReluGrad", sample(3), sample(1)) is None
    assert native_plan("BiasAdd", sample((2, 3)), sample(1)) is None
    assert native_plan("Sum", sample((2, 3)), [1, -1]) is None
    assert native_plan("Softmax", sample(())) is None


def test_ops_of_several_inputs():
    x, y = sample((5, 7)), sample((5, 7), seed=1)
    check_native("AddN", [sample((5, 7), seed=seed) for seed in range(300)], tol=1e-4)
    check_native("ClipByValue", x, -1.0, abs(y))
    check_native("Pow", x, 3.0, stable=(1,))
    for shape in [(), (5,), (5, 7)]:
        check_native("Select", sample(shape, np.bool_), x, y)
    for layout, size in [("NHWC", 5), ("NCHW", 3)]:
        check_native("BiasAdd", sample((2, 3, 4, 5)), sample(size), data_format=layout)
        check_native("BiasAddGrad", sample((2, 3, 4, 5)), data_format=layout)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_repetitions(dtype):
    check_native("Fill", [3, 0], sample((), dtype))
    check_native("Fill", [300, 701], sample((), dtype))
    check_native("BroadcastTo", sample((3, 1), dtype), [2, 3, 5])
    check_native("Tile", sample((3, 1, 2), dtype), [2, 3, 5])
    for axis in (-1, 0, 1):
        indices = np.array([[0, 3, -1], [4, 9, 1]])
        check_native("OneHot", indices, 5, dtype(1), dtype(0), axis=axis)


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (1, 9), (37, 10), (130, 1001), (2, 20_000)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_softmax_and_cross_entropies(shape, dtype):
    logits = sample(shape, dtype) * 30
    labels = np.random.default_rng(0).integers(shape[1], size=shape[0])
    check_native("Softmax", logits)
    check_native("LogSoftmax", logits)
    check_native("SoftmaxCrossEntropyWithLogits", logits, abs(sample(shape, dtype, 1)))
    check_native("SparseSoftmaxCrossEntropyWithLogits", logits, labels)
    labels[-1] = shape[1]
    assert run_native("SparseSoftmaxCrossEntropyWithLogits", logits, labels) is None


@pytest.mark.parametrize("shape", [(2, 3, 3, 5), (16, 24, 24, 32), (1, 1, 1, 1)])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(shape, layout, training):
    x, upstream = sample(shape) + 10, sample(shape, seed=1) / 100
    scale, offset, mean, variance = abs(sample((4, shape[layout.index("C")]), seed=2)) + 1
    attrs = {"data_format": layout, "is_training": training, "tol": 2e-4}
    check_native("FusedBatchNorm", x, scale, offset, mean, variance, **attrs)
    inputs = x, scale, offset, mean, variance
    check_native("FusedBatchNormV3", *inputs, exponential_avg_factor=0.25, **attrs)
    check_native("FusedBatchNormGradV3", upstream, x, scale, mean + 8, variance, 0.0, **attrs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_root_or_a_quotient_joins_the_next_step_without_changing_a_bit(dtype):
    def steps(sqrt, x, y, z):
        return z - x / (sqrt(y) + 0.25), y / x + z, x / z - y, 3 - 2 / (1 + sqrt(x))

    arrays = np.random.default_rng(0).uniform(0.1, 9, (3, 1003)).astype(dtype)
    fused = tf.function(lambda *args: steps(tf.sqrt, *args))
    for _ in range(3):
        np.testing.assert_array_equal(fused(*arrays), steps(np.sqrt, *arrays))
