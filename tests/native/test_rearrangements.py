"""Rolls, mirrored pads, moves of blocks, bands, and ops that work along each row."""

import numpy as np
import pytest

import headrace as tf
from tests.native.harness import check_native, native_plan, run_native
from tests.native.planning import check_planned, normal

DTYPES = [np.float32, np.float64, np.uint8, np.complex128]


def counted(*shape, dtype=np.float32):
    return (1 + np.arange(np.prod(shape))).reshape(shape).astype(dtype)


@pytest.mark.parametrize("stable", [(), (1,)])
@pytest.mark.parametrize(
    ("shift", "axis"),
    [(2, 0), (-23, -1), (0, 1), ([1, -1, 40], [0, 1, 2]), ([2, 3], [1, -2]), (-(2**31), 2)],
    ids=str,
)
def test_roll(shift, axis, stable):
    for dtype in DTYPES:
        check_native("Roll", counted(3, 5, 19, dtype=dtype), shift, axis, stable=stable)
    check_native("Roll", counted(3, 5, 19), np.int64(shift), axis, stable=stable)


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_mirror_pad(mode, dtype):
    x, edge = counted(3, 4, 20, dtype=dtype), mode == "SYMMETRIC"
    for paddings in (
        [[0, 0]] * 3,
        [[1, 2], [0, 3], [17, 1]],
        [[2 + edge, 0], [0, 0], [0, 19 + edge]],
    ):
        check_native("MirrorPad", x, paddings, mode=mode)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [2, 3])
def test_depth_and_space(dtype, size):
    check_native("SpaceToDepth", counted(2, 6, 12, 5, dtype=dtype), block_size=size)
    check_native("DepthToSpace", counted(2, 3, 5, 36, dtype=dtype), block_size=size)


@pytest.mark.parametrize(
    ("shape", "block", "edges"),
    [
        ((2, 5, 7, 3), [2, 3], [[1, 0], [0, 2]]),
        ((3, 8), [4], [[0, 0]]),
        ((1, 4, 2, 3), [3], [[1, 1]]),
    ],
)
def test_batch_and_space(shape, block, edges):
    (moved,) = check_native("SpaceToBatchND", counted(*shape), block, edges)
    (restored,) = check_native("BatchToSpaceND", moved, block, edges)
    np.testing.assert_array_equal(restored, counted(*shape))


@pytest.mark.parametrize("limits", [(-1, 0), (0, -1), (2, 1), (-1, -1), (5, 9)], ids=str)
def test_band(limits):
    x = counted(2, 5, 9)
    x[0, 0, -1] = x[0, -1, 0] = np.nan
    check_native("MatrixBandPart", x, *limits)
    for dtype in DTYPES:
        check_native("MatrixBandPart", counted(40, 9, dtype=dtype), *limits)


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (40, 41, 33)], ids=str)
@pytest.mark.parametrize("seq_dim", [0, 1])
def test_reverse_sequence(shape, seq_dim):
    axes = {"seq_dim": seq_dim, "batch_dim": 1 - seq_dim}
    lengths = 5 * np.arange(shape[1 - seq_dim]) % (shape[seq_dim] + 1)
    for dtype in DTYPES:
        check_native("ReverseSequence", counted(*shape, dtype=dtype), lengths, **axes)
    for bad in -1, shape[seq_dim] + 1:
        lengths[-1] = bad
        assert run_native("ReverseSequence", counted(*shape), np.int32(lengths), **axes) is None


@pytest.mark.parametrize(
    ("picks", "axis", "batch"),
    [((6,), 1, 1), ((6, 1001), 2, 1), ((6, 5, 2, 3), 2, 2), ((6, 5, 707), -1, 2)],
    ids=str,
)
def test_gather_with_batches(picks, axis, batch):
    x = counted(6, 5, 7, 9)
    indices = np.random.default_rng(0).integers(0, x.shape[axis], picks)
    check_native("GatherV2", x, indices, axis, batch_dims=batch)
    assert native_plan("GatherV2", x, indices[1:], axis, batch_dims=batch) is None
    indices.flat[0] = x.shape[axis]  # Not a row of the next batch.
    assert run_native("GatherV2", x, indices, axis, batch_dims=batch) is None


@pytest.mark.parametrize("beta", [0.5, 0.75, 1.3])
@pytest.mark.parametrize(("channels", "radius"), [(1, 2), (3, 0), (37, 4), (16, 99)])
def test_local_response_normalization(beta, channels, radius):
    x, upstream = (normal(2, 30, 17, channels, seed=seed) for seed in (0, 1))
    attrs = {"depth_radius": radius, "bias": 2.0, "alpha": 0.3, "beta": beta}
    (y,) = check_native("LRN", x, **attrs)
    check_native("LRNGrad", upstream, x, y, **attrs)


def test_bad_arguments_are_left_to_numpy():
    x = counted(2, 4, 4, 3)
    assert native_plan("Roll", x, 1, 4) is None
    assert native_plan("Roll", x, [1, 2], [0]) is None
    assert native_plan("MirrorPad", x[0, 0], [[4, 0], [0, 0]], mode="REFLECT") is None
    assert native_plan("SpaceToDepth", x, block_size=3) is None
    assert native_plan("DepthToSpace", x, block_size=2) is None
    assert native_plan("SpaceToBatchND", x, [3], [[0, 1]]) is None
    assert native_plan("BatchToSpaceND", x, [2], [[5, 4]]) is None
    assert native_plan("MatrixBandPart", x, 5, 0) is None


def test_a_stencil_loops_natively():
    def step(i, u):
        padded = tf.pad(u, [[1, 1], [0, 0]], "SYMMETRIC")
        return i + 1, (padded[2:] + padded[:-2] + tf.roll(u, 1, 1) + tf.roll(u, i, 0)) / 4

    check_planned(
        lambda u: tf.while_loop(lambda i, u: i < 9, step, (0, u)), counted(6, 7, dtype=np.float64)
    )
