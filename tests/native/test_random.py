import numpy as np
import pytest

from tests.native.harness import check_native, native_plan

SAMPLERS = ["StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2"]
KEY = np.array([0x9E3779B97F4A7C15], np.uint64)


@pytest.mark.parametrize("op", SAMPLERS)
@pytest.mark.parametrize("shape", [[], [0, 3], [7], [3, 43], [40_001]], ids=str)
@pytest.mark.parametrize("counter", [[0, 5], [2**32 - 3, 0], [2**64 - 9, 2**64 - 1]], ids=str)
def test_draws_what_numpy_draws(op, shape, counter):
    sizes, counter = np.array(shape, np.int32), np.array(counter, np.uint64)
    check_native(op, sizes, KEY, counter, 1, tol=0 if "Uniform" in op else 3e-6)


@pytest.mark.parametrize("op", SAMPLERS[:2])
@pytest.mark.parametrize("count", [0, 1, 7, 64, 20_001])
def test_draws_the_same_doubles(op, count):
    source = np.int32([count]), KEY, np.array([2**64 - 9, 1], np.uint64), 1
    check_native(op, *source, dtype=np.float64, tol=0 if "Uniform" in op else 1e-14)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("count", [0, 3, 20_001])
def test_draws_the_same_integers(dtype, count):
    source = np.int32([count]), KEY, np.array([2**64 - 9, 1], np.uint64), 3
    check_native("StatelessRandomUniformFullIntV2", *source, dtype=dtype)
    for low, high in [(-3, 9), (np.iinfo(dtype).min, np.iinfo(dtype).max)]:
        check_native("StatelessRandomUniformIntV2", *source, dtype(low), dtype(high))


@pytest.mark.parametrize("seed", [np.int32([-1, 7]), np.int64([2**40, -3])], ids=str)
def test_seeds_are_mixed_alike(seed):
    check_native("StatelessRandomGetKeyCounter", seed)


@pytest.mark.parametrize(("shape", "algorithm"), [([-1], 1), ([2], 2)])
def test_bad_arguments_are_left_to_numpy(shape, algorithm):
    assert native_plan(SAMPLERS[0], shape, KEY, np.zeros(2, np.uint64), algorithm) is None
