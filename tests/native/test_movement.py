import itertools

import numpy as np
import pytest

from tests.native.harness import check_native, native_plan, run_native

pytestmark = pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "int16", "complex128"])


def counting(shape, dtype):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def test_transposes(dtype):
    for shape in [(3, 1, 4), (17, 35, 50), (2, 0, 3), (3, 300, 70)]:
        for order in itertools.permutations(range(3)):
            check_native("Transpose", counting(shape, dtype), list(order))
    assert native_plan("Transpose", counting((2, 3), dtype), [0, 0]) is None


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joins_and_splits(dtype, axis):
    x = counting((6, 4, 38), dtype)
    check_native("ConcatV2", [x, x.take([], axis), x.take([1], axis)], axis)
    check_native("Concat", axis, [x, x + 1])
    check_native("Pack", [x, x + 1, x], axis=axis)
    check_native("Unpack", x, num=x.shape[axis], axis=axis)
    check_native("Split", axis, x, num_split=2)
    check_native("SplitV", x, [1, -1, 0, 2], axis, num_split=4)
    check_native("ReverseV2", x, [axis])
    assert native_plan("SplitV", x, [1, 1], axis, num_split=2) is None
    assert native_plan("ConcatV2", [x, x[1:, 1:]], axis) is None


def test_pads(dtype):
    x = counting((2, 5, 3), dtype)
    check_native("Pad", x, [[0, 0], [2, 1], [0, 0]])
    check_native("PadV2", x, [[1, 2], [0, 30], [3, 1]], x[1, 1, 1])
    check_native("Pad", x[:0], [[1, 0], [0, 0], [0, 1]])


@pytest.mark.parametrize(
    ("begin", "end", "strides", "masks"),
    [
        ([1], [3], [1], {}),
        ([0, 1, -1], [9, 1, 0], [2, 1, -3], {}),
        ([3, 1, -1], [0, 4, 0], [-1, 2, -3], {"end_mask": 4}),
        (
            [0, 0, -2],
            [0, 0, 0],
            [1, 1, 1],
            {"new_axis_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4},
        ),
        ([1, 2, 3], [2, 3, 4], [1, 1, 1], {"shrink_axis_mask": 7}),
    ],
)
def test_strided_slices(dtype, begin, end, strides, masks):
    x, bounds = counting((4, 5, 20), dtype), (begin, end, strides)
    (part,) = check_native("StridedSlice", x, *bounds, stable=(1, 2), **masks)
    check_native("StridedSliceGrad", x.shape, *bounds, part, stable=(1, 2), **masks)


def test_slices_whose_start_is_known_only_at_run_time(dtype):
    x = counting((4, 5, 20), dtype)
    masks = {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}
    for index in (0, 4, -5):
        bounds = [0, index], [0, index + 1], [1, 1]
        (part,) = check_native("StridedSlice", x, *bounds, **masks)
        check_native("StridedSliceGrad", x.shape, *bounds, part, **masks)
    for index in (5, -6):
        assert run_native("StridedSlice", x, [0, index], [0, 0], [1, 1], **masks) is None
    check_native("Slice", x, [1, 2, 3], [3, 1, 17])
    check_native("Slice", x, [1, 0, 0], [2, -1, -1], stable=(1,))
    for begin in ([2, 0, 0], [0, -1, 0]):
        assert run_native("Slice", x, begin, [3, 1, 17]) is None


def test_gathers(dtype):
    x = counting((7, 9, 33), dtype)
    many = np.random.default_rng(0).integers(7, size=(30, 9))
    for axis, indices in itertools.product([0, 1, -1], [np.int32(3), many, many[:0]]):
        check_native("GatherV2", x, indices, axis)
    check_native("Gather", x, [6, 0])
    for index in (7, -1):
        assert run_native("GatherV2", x, [0, index], 0) is None


def test_segment_sums(dtype):
    data = counting((600, 300), dtype) if dtype != "float32" else np.ones((600, 300), dtype)
    ids = np.random.default_rng(0).integers(-1, 50, size=600)
    if dtype in ("float32", "int64"):
        check_native("UnsortedSegmentSum", data, ids, 51)
        check_native("UnsortedSegmentSum", data[:, 0], ids, 51)
        assert run_native("UnsortedSegmentSum", data, ids, 40) is None
    else:
        assert native_plan("UnsortedSegmentSum", data, ids, 51) is None
