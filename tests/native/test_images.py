import numpy as np
import pytest

from tests.native.harness import check_native, native_plan, run_native
from tests.op_table.case import f32, i32, integers, normal, uniform

GRIDS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SIZES = [
    ((2, 9, 7, 3), [20, 31]),
    ((1, 30, 41, 1), [7, 1]),
    ((3, 1, 2, 21), [4, 5]),
    ((2, 60, 50, 4), [90, 75]),
    ((1, 4, 5, 2), [4, 5]),
]


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("op", ["ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"])
def test_resizes_and_their_gradients(op, grid):
    for shape, size in SIZES:
        x, grads = normal(*shape), normal(shape[0], *size, shape[3])
        check_native(op, x, size, **grid)
        check_native(op, integers(0, 256, *shape, dtype=np.uint8), size, tol=1e-4, **grid)
        check_native(f"{op}Grad", grads, shape[1:3] if "Nearest" in op else x, **grid)


def test_filters():
    for shape, size in SIZES:
        x, motion = normal(*shape), (f32(size) / f32(shape[1:3]), f32([0.5, -1]))
        check_native("ResizeArea", x, size)
        check_native("ScaleAndTranslate", x, size, *motion)
        check_native("ScaleAndTranslateGrad", normal(shape[0], *size, shape[3]), x, *motion)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int32])
def test_crops(dtype):
    boxes = np.concatenate([uniform(-0.2, 1.2, 40, 4), f32([[i / 23, 0, 1, 1] for i in range(20)])])
    for shape, size in SIZES[:3]:
        x, owners = integers(0, 99, *shape, dtype=dtype), integers(0, shape[0], len(boxes))
        check_native("CropAndResize", x, boxes, owners, size, extrapolation_value=-3.0, tol=1e-4)


def test_bad_arguments_are_left_to_numpy():
    x, box = normal(1, 4, 4, 1), f32([[0, 0, 1, 1]])
    assert run_native("CropAndResize", x, box, i32([1]), [2, 2]) is None
    assert run_native("CropAndResize", x, box * np.nan, i32([0]), [2, 2]) is None
    assert native_plan("ResizeBilinear", x, [0, 2]) is None
    assert native_plan("ScaleAndTranslate", x, [2, 2], f32([0, 1]), f32([0, 0])) is None


@pytest.mark.parametrize("count", [1, 7, 300])
def test_suppression(count):
    boxes = integers(0, 12, count, 4).astype(np.float32)  # Many are flipped, empty or tied.
    scores = integers(-5, 5, count).astype(np.float32)
    scores[3::11] = np.nan
    for limit, threshold, floor in [(999, 0.5, -np.inf), (5, 0.0, -2.0), (0, 1.0, 0.0)]:
        check_native("_SuppressBoxes", boxes, scores, limit, threshold, floor)


@pytest.mark.parametrize("mode", ["CONSTANT", "REFLECT", "WRAP", "NEAREST"])
@pytest.mark.parametrize("method", ["NEAREST", "BILINEAR"])
def test_projections(method, mode):
    transforms = normal(3, 8) * f32([1, 1, 9, 1, 1, 9, 0.002, 0.002])
    odd = f32([[1, 0, 0.5, 0, 1, -0.5, 0, 0], [1, 0, 0, 0, 1, 0, -0.5, 0], [np.nan] * 8])
    for x in (normal(3, 9, 7, 3), normal(3, 1, 2, 1)):
        for each in (transforms, transforms[:1], odd):
            attrs = {"interpolation": method, "fill_mode": mode}
            check_native("ImageProjectiveTransformV3", x, each, [20, 31], 0.5, tol=1e-4, **attrs)


@pytest.mark.parametrize("op", ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"])
def test_adjustments(op):
    for x in (uniform(-0.2, 1, 2, 70, 71, 3), integers(0, 3, 5, 9, 3).astype(np.float32)):
        for amount in (-0.3, 0.0, 0.6, 2.5):
            check_native(op, x, amount)


@pytest.mark.parametrize(("across", "down"), [(2, 2), (2, 1), (1, 2)])
def test_chroma(across, down):
    for height, width in [(1, 5), (6, 8), (7, 9), (300, 301)]:
        planes = integers(0, 256, height, width, 3, dtype=np.uint8)
        chroma = planes[::down, ::across, 1:].repeat(down, 0).repeat(across, 1)
        planes[..., 1:] = chroma[:height, :width]
        check_native("_SmoothChroma", planes, across=across, down=down)
