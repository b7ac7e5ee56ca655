"""Products whose operands are mostly zero take another kernel, which must change no result."""

import itertools

import numpy as np
import pytest

import headrace as tf
from tests.native.harness import check_native, native_settings, run_native
from tests.native.test_matmul import FLIPS, normal, operands

SIZES = [(64, 256, 128), (133, 701, 77), (37, 1100, 203), (530, 65, 301), (301, 130, 67)]


def thinned(x, share=0.15):
    return np.where(np.random.default_rng(0).random(x.shape) < share, x, np.float32(0))


@pytest.mark.parametrize(("flip_a", "flip_b"), FLIPS)
@pytest.mark.parametrize(("sizes", "side"), list(itertools.product(SIZES, [0, 1])))
def test_either_operand_in_either_order(sizes, side, flip_a, flip_b):
    pair = list(operands(*sizes, flip_a, flip_b))
    pair[side] = thinned(pair[side])
    check_native("MatMul", *pair, transpose_a=flip_a, transpose_b=flip_b)


@pytest.mark.parametrize("sizes", SIZES)
def test_packed_weights(sizes):
    a, b = operands(*sizes)
    check_native("MatMul", thinned(a), b, stable=[1])


@pytest.mark.parametrize("sizes", SIZES)
def test_a_row_does_not_depend_on_the_zeros_of_other_rows(sizes):
    a, b = operands(*sizes)
    sparse = thinned(a)
    a[-1] = sparse[-1]
    (skipped,), (whole,) = run_native("MatMul", sparse, b), run_native("MatMul", a, b)
    np.testing.assert_array_equal(skipped[-1], whole[-1])


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize(("side", "spoiled"), list(itertools.product([0, 1], repeat=2)))
def test_zero_times_infinity_is_nan(value, side, spoiled):
    pair = list(operands(131, 200, 141))
    pair[side] = thinned(pair[side])
    pair[spoiled][-1, -1] = pair[spoiled][70, 3] = value
    (result,) = check_native("MatMul", *pair)
    assert not np.isfinite(result).all()


@pytest.mark.parametrize(("depth", "side"), list(itertools.product([128, 700], [0, 1])))
def test_with_bias_residual_and_activation(depth, side):
    pair = list(operands(150, depth, 139))
    pair[side] = thinned(pair[side])
    bias, residual = normal(139), normal(150, 139)
    layer = tf.function(lambda a, b, r: tf.nn.relu(a @ b + bias + 2 * r))
    expected = np.maximum(pair[0] @ pair[1] + bias + 2 * residual, 0)
    for _ in range(3):
        np.testing.assert_allclose(layer(*pair, residual), expected, atol=1e-5)


@pytest.mark.parametrize("share", [0.15, 0.45, 1])
@pytest.mark.parametrize(
    "sizes", [(133, 256, 203), (40, 1500, 300), (24, 2047, 211), (9, 4096, 999)]
)
def test_any_number_of_threads_gives_the_same_bits(sizes, share):
    """The number decides whether zeros are skipped, and whether the depth is cut into parts."""
    (a, b), bias, residual = operands(*sizes), normal(sizes[2]), normal(sizes[0], sizes[2])
    layer = tf.function(lambda a, b, r: tf.nn.relu(a @ b + bias + 2 * r))
    results = set()
    for threads in 1, 1, 2, 3, 4, 8:
        with native_settings(threads=threads):
            results.add(layer(thinned(a, share), b, residual).numpy().tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("stable", [(), (1,)])
@pytest.mark.parametrize(("shape", "window"), [((2, 9, 11, 130), 1), ((1, 1, 201, 35), 3)])
def test_convolutions(shape, window, stable):
    x, w = thinned(normal(*shape)), normal(1, window, shape[3], 99, scale=0.1)
    check_native("Conv2D", x, w, stable=stable, strides=[1] * 4, padding="VALID")
