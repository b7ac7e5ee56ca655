import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, i32, i64, integers, normal, uniform

ACTIVATIONS = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]
EDGES = f32([-np.inf, -200, -1, 0, 6, 200, np.inf, np.nan])
X, LOGITS = normal(2, 3) * 4, normal(3, 4)
IMAGE, VOLUME = normal(2, 3, 2, 2), normal(2, 2, 1, 2, 3)
SOFT_LABELS = np.abs(LOGITS[::-1]) / np.abs(LOGITS[::-1]).sum(1, keepdims=True)
TESTED_ELSEWHERE = ["BatchNormWithGlobalNormalization"]


def batch_norm(version, id, x=IMAGE, **attrs):
    """The reserve outputs are TensorFlow's own business, so they only pass to the gradient."""
    names = f"FusedBatchNorm{version}", f"FusedBatchNormGrad{version}"
    channels = x.shape[1 if attrs.get("data_format", "").startswith("NC") else -1]
    scale, offset, mean = (normal(channels, seed=seed) for seed in range(3))

    def program(tf):
        points = [tf.constant(value) for value in (x, scale, offset)]
        given = dict(zip(["x", "scale", "offset"], points, strict=True))
        with tf.GradientTape() as outer:
            outer.watch(points)
            with tf.GradientTape() as tape:
                tape.watch(points)
                op = getattr(tf.raw_ops, names[0])
                outputs = op(**given, mean=mean, variance=uniform(0.5, 2, channels), **attrs)
                loss = tf.sin(outputs[0])
            first = tape.gradient(loss, points)
            total = sum(tf.reduce_sum(tf.cast(g * g, tf.float32)) for g in first)
        return outputs[:3], first, outer.gradient(total, points) if x.itemsize == 4 else ()

    tol = 2e-4 if x.itemsize == 4 else 2e-2
    return Program(f"{names[0]}-{id}", program, covers=" ".join(names), tol=tol)


CASES = [
    *[OpCase(op, X) for op in ACTIVATIONS],
    *[OpCase(op, EDGES, id="edges", grad=0) for op in ACTIVATIONS],
    *[OpCase(op, X.astype(np.float16), id="half") for op in ACTIVATIONS if op != "LeakyRelu"],
    *[OpCase(op, X.astype(bfloat16), id="bfloat16") for op in ("Relu", "Softplus")],
    *[OpCase(op, i32([-2, 3, 9]), id="integers") for op in ("Relu", "Relu6")],
    *[OpCase(f"{op}Grad", normal(2, 3, seed=1), X) for op in ACTIVATIONS],
    *[OpCase(f"{op}Grad", f32([2, 3]), f32([0, 6]), id="kinks", grad=0) for op in ACTIVATIONS],
    OpCase("LeakyRelu", X, attrs={"alpha": 1.5}, id="steep"),
    OpCase("ReluGrad", normal(3), X, id="mismatch"),
    OpCase("BiasAdd", X, normal(3)),
    OpCase("BiasAdd", IMAGE, normal(3), attrs={"data_format": "NCHW"}, id="channels-first"),
    OpCase("BiasAdd", normal(0, 3), normal(3), id="empty"),
    OpCase("BiasAdd", X, normal(1), id="mismatch"),
    OpCase("BiasAddV1", integers(0, 9, 2, 3), i32([1, 2, 3])),
    OpCase("BiasAddGrad", IMAGE),
    OpCase("BiasAddGrad", IMAGE, attrs={"data_format": "NCHW"}, id="channels-first"),
    *[
        OpCase(op, logits, id=id, grad=grad)
        for op in ("Softmax", "LogSoftmax")
        for id, logits, grad in [
            ("", IMAGE, 2),
            ("empty", normal(2, 0), 0),
            ("extreme", f32([[1000, 0, -np.inf], [np.nan, 0, 1]]), 0),
            ("half", X.astype(np.float16), 0),
            ("scalar", f32(1), 0),
        ]
    ],
    OpCase("SoftmaxCrossEntropyWithLogits", LOGITS, SOFT_LABELS),
    OpCase("SoftmaxCrossEntropyWithLogits", LOGITS, SOFT_LABELS[:1], id="broadcast"),
    OpCase("SoftmaxCrossEntropyWithLogits", LOGITS, X, id="mismatch"),
    OpCase("SparseSoftmaxCrossEntropyWithLogits", LOGITS, i64([3, 0, 1])),
    OpCase("SparseSoftmaxCrossEntropyWithLogits", normal(0, 2), i32([]), id="empty"),
    OpCase("SparseSoftmaxCrossEntropyWithLogits", LOGITS, i32([3, -1, 1]), id="bad-label"),
    OpCase("L2Loss", IMAGE),
    OpCase("L2Loss", f32(3), id="scalar"),
    OpCase("InTopK", LOGITS, i32([0, 1, 2]), attrs={"k": 2}),
    OpCase("InTopKV2", f32([[1, 1, 0], [1, np.nan, 0], [0, 1, 2]]), i64([1, 0, 5]), i64(1)),
    batch_norm("", "training"),
    batch_norm("V2", "inference", is_training=False, epsilon=0.1),
    batch_norm("V3", "running", exponential_avg_factor=0.25),
    batch_norm("V3", "channels-first", data_format="NCHW"),
    batch_norm("V3", "volume", VOLUME, data_format="NDHWC"),
    batch_norm("V3", "half", IMAGE.astype(np.float16)),
    OpCase(
        "LRN", normal(1, 2, 1, 5), attrs={"depth_radius": 1, "alpha": 0.3, "beta": 0.75}, grad=1
    ),
    OpCase("LRNGrad", IMAGE, IMAGE[::-1], IMAGE * 0.5, attrs={"bias": 2.0}),
    OpCase("IsotonicRegression", normal(2, 6), attrs={"output_dtype": "float32"}),
    OpCase("DataFormatDimMap", i32([[0, 1], [-1, 2]])),
    OpCase("DataFormatVecPermute", i32([5, 6, 7, 8])),
    OpCase("DataFormatVecPermute", i32([[1, 2], [3, 4]]), attrs={"dst_format": "NCWH"}, id="pairs"),
]
