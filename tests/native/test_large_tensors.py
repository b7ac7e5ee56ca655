"""Tensors of more than 2**31 elements. Set HEADRACE_TEST_LARGE=1 to run these: they need 10 GB.

The inputs are zeros with a few marks. Their untouched pages take no memory.
"""

import os

import numpy as np
import pytest

from headrace import _native
from tests.native.harness import run_native

pytestmark = pytest.mark.skipif(
    not os.environ.get("HEADRACE_TEST_LARGE"), reason="HEADRACE_TEST_LARGE is not set."
)

ROWS, WIDTH = (1 << 21) + 8, 1 << 10
SIZE = ROWS * WIDTH
# Past 2 GB and 4 GB of floats, and past 2**31 elements.
MARKS = np.int64([5, (1 << 29) + 6, (1 << 30) + 7, (1 << 31) + 8, SIZE - 1])
VALUES = np.arange(1, len(MARKS) + 1)


@pytest.fixture(autouse=True)
def _give_back_memory():
    yield
    _native.release_cached_memory()


def marked(dtype, *shape):
    x = np.zeros(SIZE, dtype)
    x[MARKS] = VALUES
    return x.reshape(shape or -1)


def run(*args, **attrs):
    return run_native(*args, **attrs)[0]


def assert_marked(x, places=MARKS, values=VALUES):
    """Assert that `x` has these values at these flat positions, and zeros elsewhere."""
    np.testing.assert_array_equal(x.reshape(-1)[places], values)
    assert np.count_nonzero(x) == len(places)


def test_elementwise():
    assert_marked(run("Mul", marked(np.float32), 2.0), values=2 * VALUES)


def test_broadcast():
    scale = np.arange(WIDTH, dtype=np.float32)
    scaled = run("Mul", marked(np.float32, ROWS, WIDTH), scale)
    assert_marked(scaled, values=VALUES * (MARKS % WIDTH))


def test_reductions():
    x = marked(np.float32, ROWS, WIDTH)
    assert run("Sum", x, [0, 1]) == VALUES.sum()
    assert_marked(run("Sum", x, 1), MARKS // WIDTH)
    assert_marked(run("Max", x, 0), MARKS % WIDTH)
    assert run("ArgMax", x.reshape(-1), 0) == MARKS[-1]


def test_copies():
    x = marked(np.uint8)
    assert_marked(run("ConcatV2", [np.zeros(3, np.uint8), x], 0), MARKS + 3)
    assert_marked(run("ReverseV2", x, [0]), SIZE - 1 - MARKS)
    assert run("Slice", x, MARKS[3:4], np.int64([2])).tolist() == [VALUES[3], 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_transpose(dtype):
    turned = run("Transpose", marked(dtype, ROWS, WIDTH), [1, 0])
    assert_marked(turned, MARKS % WIDTH * ROWS + MARKS // WIDTH)


def test_gathers():
    x = marked(np.float32, ROWS, WIDTH)
    rows, columns = np.int32(np.divmod(MARKS, WIDTH))
    np.testing.assert_array_equal(run("GatherV2", x.reshape(-1), MARKS, 0), VALUES)
    np.testing.assert_array_equal(run("GatherV2", x, rows, 0).sum(1), VALUES)
    np.testing.assert_array_equal(run("GatherNd", x, np.stack([rows, columns], 1)), VALUES)


def test_scatter():
    places = np.int32(np.divmod(MARKS, WIDTH)).T.copy()
    x = run("TensorScatterUpdate", marked(np.uint8, ROWS, WIDTH), places, np.uint8(VALUES * 2))
    assert_marked(x, values=VALUES * 2)


def test_products():
    x, ones = marked(np.float32, ROWS, WIDTH), np.ones((ROWS, 2), np.float32)
    assert_marked(run("MatMul", x, ones[:WIDTH])[:, 1], MARKS // WIDTH)
    assert_marked(run("MatMul", x, ones, transpose_a=True)[:, 1], MARKS % WIDTH)
    assert_marked(run("MatMul", ones[:WIDTH].T.copy(), x, transpose_b=True)[1], MARKS // WIDTH)


def test_a_large_product():
    left, right = np.zeros((ROWS, 2), np.float32), np.zeros((2, WIDTH), np.float32)
    left[MARKS // WIDTH, 0], right[0, -1] = VALUES, 1
    assert_marked(run("MatMul", left, right), MARKS | (WIDTH - 1))


@pytest.mark.parametrize("size", [1, 3])
def test_convolution(size):
    x, kernel = marked(np.float32, 1, ROWS, 32, 32), np.zeros((size, size, 32, 1), np.float32)
    kernel[size // 2, size // 2] = 1
    assert_marked(run("Conv2D", x, kernel, strides=[1] * 4, padding="SAME"), MARKS // 32)


def test_pooling():
    window = [1, 2, 32, 1]
    x = marked(np.float32, 1, ROWS, 32, 32)
    pooled = run("MaxPool", x, ksize=window, strides=window, padding="VALID")
    assert_marked(pooled, MARKS // (2 * WIDTH) * 32 + MARKS % 32)
