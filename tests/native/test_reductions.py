import itertools

import numpy as np
import pytest

from headrace._engine.core import dtypes
from tests.native.harness import check_native
from tests.native.test_elementwise import sample

SHAPES_AND_AXES = [
    ((), []),
    ((0, 3), [1]),
    ((3,), [0]),
    ((100_003,), [0]),
    ((1000, 2), [1]),
    ((1000, 3), [0]),
    ((37, 83), [-1]),
    ((37, 83), [0]),
    ((3, 70_001), [1]),
    ((5000, 20), [0]),
    ((9, 2500), [0]),
    ((4, 49, 35), [1]),
    ((3, 4, 1, 5, 6), [0, 3]),
    ((3, 4, 5, 6), [3, 1]),
]


@pytest.mark.parametrize(("shape", "axes"), SHAPES_AND_AXES)
def test_reductions(shape, axes):
    axes = np.array(axes, np.int32)
    for dtype in (np.float32, np.float64, np.int32, np.int64):
        for op in ("Sum", "Max", "Min"):
            check_native(op, abs(sample(shape, dtype)) * (-1 if op == "Max" else 1), axes)
    check_native("Mean", sample(shape), axes, keep_dims=True)
    check_native("Mean", sample(shape, np.int32) * 9, axes)
    check_native("Prod", 1 + sample(shape, np.float64) / 1000, axes, tol=1e-10)
    check_native("Prod", sample(shape, np.int32) | 1, axes)
    check_native("EuclideanNorm", sample(shape), axes)
    check_native("All", sample(shape) > -7, axes)
    check_native("Any", sample(shape) > 7, axes)


@pytest.mark.parametrize("op", ["Max", "Min"])
def test_extremes_pass_nan_on(op):
    x = sample((85, 85))
    np.fill_diagonal(x, np.nan)
    for axis in (0, 1):
        assert np.isnan(check_native(op, x, [axis])[0]).all()


@pytest.mark.parametrize(("shape", "axis"), [((3_000_000,), 0), ((1_000_000, 3), 0)])
def test_long_sums_stay_accurate(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    check_native("Sum", x, [axis], tol=4e-6)
    check_native("EuclideanNorm", x, [axis])
    check_native("L2Loss", x, tol=4e-6)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_positions_of_extremes(op):
    for dtype, axis in itertools.product([np.float32, np.int64], [0, 1, -1]):
        check_native(op, sample((50, 41, 37), dtype), axis)
    long = np.round(sample((9, 1001)))
    long[0], long[1, ::3], long[2] = np.nan, np.nan, np.where(long[2] > 5, np.inf, -np.inf)
    check_native(op, long, 1)
    check_native(op, sample((9, 1001), np.int32), 1)
    odd = np.array([[np.nan, 1, 2], [np.nan] * 3, [-np.inf, np.nan, np.inf]], np.float32)
    check_native(op, odd, 1, output_type=dtypes.int32)
