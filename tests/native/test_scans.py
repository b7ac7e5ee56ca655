"""The native running sum and top-k test."""

import itertools

import numpy as np
import pytest

from tests.native.harness import check_native


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((1,), 0), ((3, 5), -1), ((2, 3, 70), 1), ((9, 9000), 1), ((300, 200), 0)]
)
def test_cumsum(dtype, shape, axis):
    x = np.random.default_rng(0).uniform(-2e9, 2e9, shape).astype(dtype)  # Integers wrap around.
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        check_native("Cumsum", x, np.int32(axis), exclusive=exclusive, reverse=reverse, tol=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("k", [0, 1, 3, 40])
def test_in_top_k(dtype, k):
    scores = np.random.default_rng(0).integers(0, 9, (24, 19)).astype("float32")  # With ties.
    scores[5, 2], scores[6, 18], scores[7, 0] = np.nan, np.inf, -np.inf
    check_native("InTopKV2", scores, np.arange(-2, 22, dtype=dtype), dtype(k))
