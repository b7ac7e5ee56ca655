"""Native convolutions, pooling and their gradients against NumPy."""

import numpy as np
import pytest

from headrace._engine.compiler.contractions_ops import fused_op
from tests.native.harness import check_native, native_plan, run_native
from tests.native.test_matmul import normal

CONV = ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
DEPTHWISE = tuple(f"DepthwiseConv2dNative{end}" for end in ("", "BackpropInput", "BackpropFilter"))


def window(strides=(1, 1), padding="SAME", **more):
    attrs = {"strides": [1, *strides, 1], "padding": padding}
    if not isinstance(padding, str):
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *padding, 0, 0]}
    return attrs | {name: [1, *values, 1] for name, values in more.items()}


def check_with_gradients(ops, shape, filter_shape, attrs):
    x, w = normal(*shape), normal(*filter_shape, scale=np.prod(filter_shape[:-1]) ** -0.5)
    (y,) = check_native(ops[0], x, w, tol=3e-5, **attrs)
    np.testing.assert_array_equal(check_native(ops[0], x, w, stable=(1,), tol=3e-5, **attrs)[0], y)
    upstream = normal(*y.shape, scale=(y.size / y.shape[-1]) ** -0.5)
    check_native(ops[1], list(shape), w, upstream, **attrs)
    check_native(ops[2], x, list(filter_shape), upstream, tol=3e-5, **attrs)


WINDOWS = [
    ((1, 1), window()),
    ((1, 1), window((2, 2))),
    ((3, 3), window()),
    ((3, 3), window((2, 2))),
    ((3, 3), window((2, 2), "VALID")),
    ((5, 5), window()),
    ((5, 5), window((2, 2))),
    ((2, 4), window((3, 2), "VALID")),
    ((3, 2), window(dilations=(2, 3))),
    ((3, 3), window((2, 4), dilations=(2, 2))),
    ((3, 3), window((1, 2), (4, 0, 1, 5))),
    ((13, 20), window()),
]


@pytest.mark.parametrize(("size", "attrs"), WINDOWS, ids=str)
def test_convolution(size, attrs):
    for images, channels, filters in [(1, 1, 1), (2, 3, 19), (3, 13, 5)]:
        check_with_gradients(CONV, (images, 11, 17, channels), (*size, channels, filters), attrs)


@pytest.mark.parametrize(("size", "attrs"), WINDOWS, ids=str)
def test_depthwise(size, attrs):
    for images, channels, times in [(1, 3, 1), (3, 37, 1), (2, 9, 2)]:
        check_with_gradients(DEPTHWISE, (images, 11, 17, channels), (*size, channels, times), attrs)


@pytest.mark.parametrize("strides", [(1, 1), (2, 1), (2, 3)], ids=str)
@pytest.mark.parametrize("size", [(7, 8), (4, 5), (5, 1)], ids=str)
def test_filters_nearly_as_large_as_the_image(size, strides):
    for images in (1, 30):
        check_with_gradients(CONV, (images, 7, 8, 3), (*size, 3, 5), window(strides, "VALID"))


def test_groups():
    check_with_gradients(CONV, (2, 7, 8, 12), (3, 3, 4, 15), window((2, 1)))
    check_with_gradients(CONV, (2, 7, 8, 4), (3, 3, 1, 4), window())


@pytest.mark.parametrize(("size", "attrs"), WINDOWS[2:-1], ids=str)
def test_a_group_for_each_channel(size, attrs):
    for channels, filters in [(19, 19), (5, 15)]:
        check_with_gradients(CONV, (2, 9, 11, channels), (*size, 1, filters), attrs)


def test_many_pixels_and_few_channels():
    check_with_gradients(CONV, (9, 32, 32, 3), (3, 3, 3, 20), window())


def test_volumes():
    ops = ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
    check_with_gradients(ops, (2, 5, 6, 7, 3), (3, 2, 3, 3, 9), window((2, 1, 2)))


def test_channels_first():
    attrs = {"strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
    check_with_gradients(CONV, (2, 5, 7, 8), (3, 2, 5, 6), attrs)
    check_with_gradients(DEPTHWISE, (2, 5, 7, 8), (3, 2, 5, 1), attrs)
    x, attrs["ksize"] = normal(2, 5, 7, 8), [1, 1, 3, 2]
    (y,) = check_native("MaxPool", x, **attrs)
    check_native("MaxPoolGrad", x, y, normal(*y.shape), **attrs)
    check_native("AvgPoolGrad", list(x.shape), y, **attrs)


def test_input_gradient_from_height_and_width_alone():
    check_native(CONV[1], [7, 9], normal(3, 3, 2, 5), normal(2, 4, 5, 5), **window((2, 2)))


@pytest.mark.parametrize(
    ("shape", "filters", "padding"),
    [
        ((3, 21, 22, 19), 35, "SAME"),
        ((9, 17, 18, 32), 16, "VALID"),
        ((1, 7, 7, 131), 140, "SAME"),
        ((1, 14, 13, 140), 131, "SAME"),
        ((2, 15, 16, 24), 40, (3, 0, 0, 4)),
    ],
    ids=str,
)
def test_winograd(shape, filters, padding, monkeypatch):
    filter_shape, attrs = (3, 3, shape[3], filters), window(padding=padding)
    check_with_gradients(CONV, shape, filter_shape, attrs)
    inputs = normal(*shape), normal(*filter_shape)
    (fast,) = run_native("Conv2D", *inputs, **attrs)
    monkeypatch.setenv("HEADRACE_WINOGRAD", "0")
    (plain,) = run_native("Conv2D", *inputs, **attrs)
    assert 0 < np.abs(fast - plain).max() < 5e-6 * np.abs(plain).max()


def test_winograd_keeps_the_zeros_of_a_blank_background():
    x = normal(8, 26, 26, 32) * (normal(8, 26, 26, 1) > 2)
    (result,) = check_native("Conv2D", x, normal(3, 3, 32, 64, scale=0.05), **window())
    (reached,) = run_native("MaxPool", np.abs(x[..., :1]), **window(ksize=(3, 3)))
    blank = result[reached[..., 0] == 0]
    assert np.count_nonzero(blank) < blank.size / 1000


@pytest.mark.parametrize(
    ("op", "shape", "filter_shape"),
    [
        ("Conv2D", (2, 9, 10, 5), (3, 3, 5, 21)),
        ("Conv2D", (2, 9, 10, 6), (1, 1, 2, 21)),
        ("Conv2D", (2, 21, 22, 21), (3, 3, 21, 21)),
        ("DepthwiseConv2dNative", (2, 9, 10, 21), (3, 3, 21, 1)),
        ("DepthwiseConv2dNative", (2, 9, 10, 7), (2, 2, 7, 3)),
    ],
    ids=str,
)
def test_epilogues(op, shape, filter_shape):
    operands = [normal(21), normal(21)[::-1].copy(), normal(*shape[:3], 21), normal(21)]
    inputs = normal(*shape), normal(*filter_shape, scale=0.2), operands
    attrs = {"epilogue": ["scale", "bias", "residual", "slope"], "activation": "PRelu"} | window()
    check_native(fused_op(op).name, *inputs, tol=1e-4, **attrs)


POOLS = [
    window((2, 2), "VALID", ksize=(2, 2)),
    window((2, 2), ksize=(3, 3)),
    window((1, 1), ksize=(2, 3)),
    window((4, 3), ksize=(2, 2)),
    window((3, 3), ksize=(3, 3)),
    window((1, 1), "VALID", ksize=(11, 17)),
]


@pytest.mark.parametrize("attrs", POOLS, ids=str)
@pytest.mark.parametrize("shape", [(1, 11, 17, 1), (2, 11, 17, 19), (5, 23, 30, 32)], ids=str)
def test_pooling(shape, attrs):
    x = normal(*shape).round()  # Windows have ties.
    (y,) = check_native("MaxPool", x, tol=0, **attrs)
    check_native("MaxPoolGrad", x, y, normal(*y.shape), **attrs)
    check_native("AvgPool", x, **attrs)
    check_native("AvgPoolGrad", list(shape), y, **attrs)


def test_max_pooling_of_special_values_and_given_windows():
    x = normal(2, 7, 9, 11)
    x[0, 2, 3], x[1, :3] = np.nan, -np.inf
    attrs = window((2, 1), (1, 2, 0, 1), ksize=(3, 2))
    (y,) = check_native("MaxPool", x, **attrs)
    check_native("MaxPoolGrad", x, y, normal(*y.shape), **attrs)
    given = [1, 3, 2, 1], [1, 2, 1, 1]
    (y,) = check_native("MaxPoolV2", x, *given, padding="SAME")
    check_native("MaxPoolGradV2", x, y, normal(*y.shape), *given, padding="SAME")


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Conv2D", [normal(1, 5, 5, 3), normal(3, 3, 2, 4)]),
        ("Conv2D", [normal(0, 5, 5, 3), normal(3, 3, 3, 4)]),
        ("Conv2D", [normal(1, 2, 2, 3), normal(3, 3, 3, 4)]),
        ("Conv2D", [normal(5, 5, 3), normal(3, 3, 3, 4)]),
        (CONV[1], [[1, 9, 9, 3], normal(3, 3, 3, 4), normal(1, 3, 3, 4)]),
        (CONV[2], [normal(1, 5, 5, 3), [3, 3, 3, -4], normal(1, 3, 3, 4)]),
        (DEPTHWISE[0], [normal(1, 5, 5, 4), normal(3, 3, 2, 1)]),
        (DEPTHWISE[2], [normal(1, 5, 5, 4), [3, 3, 4, 1], normal(2, 3, 3, 4)]),
    ],
)
def test_leaves_invalid_and_empty_inputs_to_numpy(op, inputs):
    assert native_plan(op, *inputs, **window(padding="VALID")) is None
