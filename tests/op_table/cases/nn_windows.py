import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, i32, integers, normal

IMAGE, VOLUME = normal(2, 5, 4, 2), normal(1, 3, 4, 3, 2)
FILTER, FILTER_3D = normal(3, 2, 2, 3), normal(2, 2, 1, 2, 2)
ONES = [1, 1, 1, 1]
PADS = [0, 0, 1, 2, 0, 1, 0, 0]


def window(strides=(1, 1), padding="VALID", **attrs):
    for name in {"ksize", "dilations", "rates"} & attrs.keys():
        attrs[name] = [1, *attrs[name], 1]
    return {"attrs": {"strides": [1, *strides, 1], "padding": padding, **attrs}}


STRIDED = window((2, 2), "SAME")
POOL, POOL_3D = window((2, 1), "SAME", ksize=(3, 2)), window((1, 2, 2), "SAME", ksize=(2, 2, 2))
POOLED, POOLED_3D = normal(2, 3, 4, 2), normal(1, 3, 2, 2, 2)
SAME_3D = window((1, 2, 2), "SAME")
DILATION = window((1, 2), "SAME", rates=(2, 1))
ARGMAX = integers(0, 40, 2, 3, 4, 2, dtype=np.int64)


def derivatives(id, function, x, covers, order=2):
    """For gradient ops that need the matching forward result."""

    def program(tf):
        point = tf.constant(x)
        with tf.GradientTape() as outer:
            outer.watch(point)
            with tf.GradientTape() as tape:
                tape.watch(point)
                outputs = tf.nest.flatten(function(tf.raw_ops, point))
                loss = tf.sin(outputs[0])
            first = tape.gradient(loss, point)
            total = first * first
        return outputs, first, outer.gradient(total, point) if order > 1 else ()

    return Program(id, program, covers=covers)


def fractional(op, **attrs):
    attrs |= {"pooling_ratio": [1, 1.6, 2, 1], "deterministic": True, "seed": 3, "seed2": 4}
    return derivatives(
        f"{op}-{'-'.join(sorted(attrs))}",
        lambda ops, x: getattr(ops, op)(value=x, **attrs),
        normal(1, 8, 7, 2),
        f"{op} {op}Grad",
        order=1,
    )


CASES = [
    OpCase("Conv2D", IMAGE, FILTER, **window()),
    OpCase("Conv2D", IMAGE, FILTER, id="strided", **STRIDED),
    OpCase("Conv2D", IMAGE, FILTER, id="dilated", **window(padding="SAME", dilations=(2, 3))),
    OpCase(
        "Conv2D", IMAGE, FILTER, id="explicit", **window((2, 1), "EXPLICIT", explicit_paddings=PADS)
    ),
    OpCase("Conv2D", normal(1, 3, 3, 4), normal(2, 2, 2, 6), id="groups", **window()),
    OpCase("Conv2D", normal(1, 3, 3, 2), normal(2, 2, 1, 4), id="group-per-channel", **window()),
    OpCase(
        "Conv2D",
        IMAGE.astype(np.float16),
        FILTER.astype(np.float16),
        id="half",
        tol=2e-2,
        **STRIDED,
    ),
    OpCase(
        "Conv2D",
        IMAGE.astype(bfloat16),
        FILTER.astype(bfloat16),
        id="bfloat16",
        tol=5e-2,
        **STRIDED,
    ),
    OpCase(
        "Conv2D", integers(0, 9, 1, 3, 3, 1), integers(0, 9, 2, 2, 1, 1), id="integers", **window()
    ),
    OpCase("Conv2D", normal(0, 5, 4, 2), FILTER, id="empty", **window()),
    OpCase("Conv2D", normal(1, 5, 4, 3), FILTER, id="wrong-channels", **window()),
    OpCase("Conv2D", normal(1, 1, 1, 2), FILTER, id="too-small", **window()),
    OpCase("Conv2D", IMAGE[0], FILTER, id="wrong-rank", **window()),
    OpCase("Conv2DBackpropInput", i32(IMAGE.shape), FILTER, normal(2, 3, 2, 3), **STRIDED),
    OpCase("Conv2DBackpropInput", i32([5, 4]), FILTER, normal(2, 3, 2, 3), id="spatial", **STRIDED),
    OpCase(
        "Conv2DBackpropInput",
        i32(IMAGE.shape),
        FILTER,
        normal(2, 2, 2, 3),
        id="mismatch",
        **STRIDED,
    ),
    OpCase("Conv2DBackpropFilter", IMAGE, i32(FILTER.shape), normal(2, 3, 2, 3), **STRIDED),
    OpCase("DepthwiseConv2dNative", IMAGE, FILTER, **STRIDED),
    OpCase(
        "DepthwiseConv2dNative",
        IMAGE,
        FILTER[..., :1],
        id="explicit",
        **window(padding="EXPLICIT", explicit_paddings=PADS),
    ),
    OpCase("DepthwiseConv2dNative", IMAGE[..., :1], FILTER[:, :, :1], id="one-channel", **window()),
    OpCase(
        "DepthwiseConv2dNativeBackpropInput",
        i32(IMAGE.shape),
        FILTER,
        normal(2, 3, 2, 6),
        **STRIDED,
    ),
    OpCase(
        "DepthwiseConv2dNativeBackpropFilter",
        IMAGE,
        i32(FILTER.shape),
        normal(2, 3, 2, 6),
        **STRIDED,
    ),
    OpCase("Conv3D", VOLUME, FILTER_3D, **SAME_3D),
    OpCase("Conv3DBackpropInputV2", i32(VOLUME.shape), FILTER_3D, POOLED_3D, **SAME_3D),
    OpCase("Conv3DBackpropFilterV2", VOLUME, i32(FILTER_3D.shape), POOLED_3D, **SAME_3D),
    OpCase("MaxPool", IMAGE, **POOL),
    OpCase("MaxPool", IMAGE, id="valid", **window((2, 2), ksize=(2, 2))),
    OpCase(
        "MaxPool",
        -np.abs(IMAGE),
        id="explicit",
        grad=1,
        **window((2, 1), "EXPLICIT", ksize=(3, 2), explicit_paddings=PADS),
    ),
    Program(
        "max-pool-types",
        lambda tf: [
            tf.nn.max_pool(tf.cast(-np.abs(IMAGE) * 9, t), 3, 2, "SAME")
            for t in ("int32", "bfloat16")
        ],
    ),
    OpCase("MaxPool", normal(0, 5, 4, 2), id="empty", **POOL),
    OpCase(
        "MaxPool",
        normal(1, 2, 2, 4),
        id="channels",
        grad=0,
        attrs={"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"},
    ),
    OpCase("MaxPool3D", VOLUME, **POOL_3D),
    derivatives(
        "max-pool-ties",
        lambda ops, x: ops.MaxPool(input=x, **POOL["attrs"]),
        np.round(IMAGE),
        "MaxPoolGrad MaxPoolGradGrad",
    ),
    derivatives(
        "max-pool-3d",
        lambda ops, x: ops.MaxPool3D(input=x, **POOL_3D["attrs"]),
        VOLUME,
        "MaxPool3DGrad",
        order=1,
    ),
    OpCase("MaxPoolV2", IMAGE, i32([1, 3, 2, 1]), i32([1, 2, 1, 1]), attrs={"padding": "SAME"}),
    OpCase("MaxPoolWithArgmax", IMAGE, **POOL),
    OpCase(
        "MaxPoolWithArgmax",
        IMAGE,
        id="batch",
        attrs=POOL["attrs"] | {"include_batch_in_index": True},
    ),
    OpCase("MaxPoolGradWithArgmax", IMAGE, POOLED, ARGMAX, **POOL),
    OpCase("AvgPool", IMAGE, **POOL),
    OpCase("AvgPool", normal(1, 9, 9, 2), id="global", **window(ksize=(9, 9))),
    OpCase("AvgPool", IMAGE.astype(np.float16), id="half", **POOL),
    OpCase("AvgPoolGrad", i32(IMAGE.shape), POOLED, **POOL),
    OpCase("AvgPool3D", VOLUME, **POOL_3D),
    OpCase("AvgPool3DGrad", i32(VOLUME.shape), POOLED_3D, **POOL_3D),
    OpCase("Dilation2D", IMAGE, FILTER[..., 0], grad=1, **DILATION),
    OpCase("Dilation2DBackpropInput", IMAGE, FILTER[..., 0], normal(2, 5, 2, 2), **DILATION),
    OpCase("Dilation2DBackpropFilter", IMAGE, FILTER[..., 0], normal(2, 5, 2, 2), **DILATION),
    fractional("FractionalMaxPool"),
    fractional("FractionalMaxPool", pseudo_random=True, overlapping=True),
    fractional("FractionalAvgPool", overlapping=True),
    fractional("FractionalAvgPool", pseudo_random=True),
]
# TensorFlow has no CPU kernel for some of these. The second derivatives above run the others.
TESTED_ELSEWHERE = [
    "Conv2DBackpropInputV2",
    "Conv2DBackpropFilterV2",
    "Conv3DBackpropInput",
    "Conv3DBackpropFilter",
    "MaxPool3DGradGrad",
    "MaxPoolGradV2",
    "MaxPoolGradGradV2",
    "MaxPoolGradGradWithArgmax",
]
