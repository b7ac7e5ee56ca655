"""Products, shifts and searches of float64 and integers, and arithmetic on floats of 16 bits."""

import ml_dtypes
import numpy as np
import pytest

import headrace as tf
from tests.native.harness import check_native, native_plan, run_native
from tests.native.planning import check_planned, normal
from tests.native.test_matmul import FLIPS

NARROW = [np.float16, ml_dtypes.bfloat16]


def numbers(dtype, *shape):
    if dtype is np.float64:
        return normal(*shape).astype(dtype)
    limits = np.iinfo(dtype)
    return np.random.default_rng(1).integers(limits.min, limits.max, shape, dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
@pytest.mark.parametrize(("flip_a", "flip_b"), FLIPS)
def test_products(dtype, flip_a, flip_b):
    for rows, depth, columns in (1, 1, 1), (6, 6, 6), (5, 37, 1), (3, 7, 155):
        a, b = numbers(dtype, rows, depth), numbers(dtype, depth, columns)
        a, b = a.T.copy() if flip_a else a, b.T.copy() if flip_b else b
        check_native("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b)
    for batch in (), (50, 2):
        a, b = numbers(dtype, 50, 2, 17, 17), numbers(dtype, *batch, 17, 17)
        check_native("BatchMatMulV2", a, b, adj_x=flip_a, adj_y=flip_b)


def test_large_products_of_doubles_are_left_to_blas():
    assert native_plan("MatMul", *[numbers(np.float64, 64, 64)] * 2) is None


@pytest.mark.parametrize("op", ["LeftShift", "RightShift"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_shifts(op, dtype):
    amounts = np.arange(-3, 70, dtype=dtype)
    check_native(op, numbers(dtype, 73), amounts)
    check_native(op, numbers(dtype, 70_001), dtype(5))
    check_native(op, numbers(dtype, 3, 1), amounts)
    check_native(op, dtype(-7), amounts)
    assert native_plan(op, numbers(dtype, 3), amounts) is None


@pytest.mark.parametrize("op", ["LowerBound", "UpperBound"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("length", [1, 2, 7, 64])
def test_searches(op, dtype, length):
    rows, values = (np.round(4 * normal(3, n, seed=n)).astype(dtype) for n in (length, 2000))
    if rows.dtype.kind == "f":
        rows[0, 0] = values[0, 0] = values[1, 0] = np.nan
    for out_type in np.int32, np.int64:
        check_native(op, np.sort(rows), values, out_type=out_type)


def test_a_filter_of_doubles_and_a_hash_loop_natively():
    def step(i, x, bits):
        noise = tf.random.stateless_normal([4, 4], [i, 1], dtype=tf.float64)
        return i + 1, tf.tanh(x @ noise), bits ^ tf.bitwise.right_shift(bits, i)

    check_planned(
        lambda *state: tf.while_loop(lambda i, *_: i < 5, step, (0, *state)),
        numbers(np.float64, 3, 4),
        numbers(np.int32, 9),
    )


@pytest.mark.filterwarnings("ignore:invalid value")  # From comparing signalling NaNs.
@pytest.mark.parametrize("dtype", NARROW)
def test_every_narrow_float_converts_exactly(dtype):
    every = np.arange(2**16 + 3).astype(np.uint16).view(dtype)
    (wide,) = check_native("Cast", every, DstT=np.float32, tol=0)
    # Each halfway point between neighbours, and the numbers on either side of it.
    half = 1 << (12 if dtype is np.float16 else 15)
    small = (np.arange(4096, dtype=np.float32) * np.float32(2.0**-25)).view(np.uint32)
    for bits in wide.view(np.uint32) + np.uint32(half), wide.view(np.uint32), small:
        for near in bits - np.uint32(1), bits, bits + np.uint32(1):
            check_native("Cast", near.view(np.float32), DstT=dtype, tol=0)
    assert np.signbit(run_native("Cast", np.float32([-0.0, -0.0]), DstT=dtype)[0]).all()


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_compute_in_float32(dtype):
    x, y = normal(5, 33).astype(dtype), normal(33, seed=1).astype(dtype)
    for op in "AddV2", "Mul", "RealDiv", "Maximum", "Less":
        check_native(op, x, y, tol=0)
    check_native("Mul", x, np.array(3, dtype), stable=[1], tol=0)
    check_native("AddN", [x, x], tol=0)
    check_native("Cast", x, DstT=np.int32)
    check_native("Cast", np.arange(-3000, 3000), DstT=dtype, tol=0)
    check_native("ArgMax", x, 1)
    check_native("Softmax", x, tol=1e-2)
    check_native("Sum", x, 1, tol=1e-2)
    check_native("MatMul", x, x, transpose_b=True, tol=1e-2)
    images, filters = normal(1, 6, 6, 3).astype(dtype), normal(3, 3, 3, 4).astype(dtype)
    check_native("Conv2D", images, filters, strides=[1] * 4, padding="SAME", tol=1e-2)
    assert native_plan("Cast", np.float64([1, 2]), DstT=dtype) is None


@pytest.mark.parametrize("op", ["segment_sum", "segment_mean"])
def test_large_segments_agree_with_small_ones(op):
    data, ids = normal(900, 20), np.repeat(2 * np.arange(300), 3)
    whole = getattr(tf.math, op)(data, ids)
    np.testing.assert_allclose(whole[:, :2], getattr(tf.math, op)(data[:, :2], ids), atol=1e-6)
    np.testing.assert_allclose(getattr(tf.sparse, op)(data, np.arange(900), ids), whole, atol=1e-6)
