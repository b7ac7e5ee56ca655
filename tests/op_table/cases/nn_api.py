"""The functions of `tf.nn` and `tf.compat.v1.nn`: each case is a function of the namespace."""

import numpy as np

from tests.op_table.case import Program, f32, i32, normal, uniform
from tests.op_table.cases.nn_sequences import with_gradient

X, CUBE = normal(2, 3) * 2, normal(2, 3, 2)
LINE, IMAGE, VOLUME = normal(1, 6, 2), normal(1, 5, 4, 2), normal(1, 3, 3, 2, 2)
W1, W2, W3, MIXER = normal(2, 2, 2), normal(2, 2, 2, 2), normal(2, 2, 1, 2, 2), normal(1, 1, 4, 1)
CHANCES, PAIR = uniform(0, 1, 2, 3), uniform(0.5, 2, 2)
ONES, HALVING = [1, 1, 1, 1], [1, 2, 2, 1]
UNARY = "relu relu6 leaky_relu elu selu softplus softsign sigmoid tanh silu swish gelu crelu"
UNARY += " softmax log_softmax l2_loss l2_normalize zero_fraction top_k isotonic_regression"


def dilated_sum(nn, padding):
    def op(x, _, padding):
        return nn.conv2d(x, W2, 1, padding)

    return nn.with_space_to_batch(IMAGE, [2, 3], padding, op, [2, 2])


V2 = {
    "unary": lambda nn: [getattr(nn, name)(X) for name in UNARY.split()],
    "activation-options": lambda nn: [
        nn.leaky_relu([-2, 3], 0.5),
        nn.gelu(X, approximate=True),
        nn.silu(X, 2.0),
        nn.softmax(CUBE, 0),
        nn.log_softmax(CUBE, -2),
        nn.bias_add(CUBE, X[0], "NCW"),
        nn.isotonic_regression(CUBE, False, 1),
        nn.top_k(X, 2),
    ],
    "softmax-bad-axis": lambda nn: nn.softmax(X, 2),
    "losses": lambda nn: [
        nn.softmax_cross_entropy_with_logits(CHANCES, X),
        nn.softmax_cross_entropy_with_logits(np.abs(CUBE), CUBE, 1),
        nn.softmax_cross_entropy_with_logits([0, 1, 0], X[0]),
        nn.sparse_softmax_cross_entropy_with_logits([2, 0], X),
        nn.sparse_softmax_cross_entropy_with_logits([[1, 0, 1], [0, 0, 1]], CUBE),
        nn.sparse_softmax_cross_entropy_with_logits(1, X[0]),
        nn.sigmoid_cross_entropy_with_logits(CHANCES, X * 30),
        nn.weighted_cross_entropy_with_logits(CHANCES, X, 3.0),
        nn.log_poisson_loss(CHANCES * 3, X, compute_full_loss=True),
        nn.in_top_k([0, 2], X, 2),
        nn.compute_average_loss(X, PAIR, 8),
        nn.compute_average_loss(X),
        nn.scale_regularization_loss(X),
    ],
    "one-hot-for-sparse": lambda nn: nn.sparse_softmax_cross_entropy_with_logits(i32(X), X),
    "moments": lambda nn: [
        nn.moments(CUBE, [0, -1]),
        nn.moments(CUBE.astype(np.float16), 1, keepdims=True),
        nn.weighted_moments(CUBE, [1], CHANCES[..., None]),
        nn.normalize_moments(*nn.sufficient_statistics(CUBE, [0, 1], f32(1))),
        nn.sufficient_statistics(CUBE, [1], keepdims=True)[:3],
        nn.batch_normalization(CUBE, PAIR, PAIR, None, None, 0.1),
        nn.batch_norm_with_global_normalization(IMAGE, PAIR, PAIR, PAIR, -PAIR, 0.1, True),
        nn.lrn(IMAGE, 1),
        nn.local_response_normalization(IMAGE, bias=2),
    ],
    "convolutions": lambda nn: [
        nn.conv1d(LINE, W1, 2, "SAME"),
        nn.conv1d(LINE[None], W1, [1], "VALID", dilations=2),
        nn.conv2d(IMAGE, W2, [2, 1], [[0, 0], [1, 0], [0, 2], [0, 0]]),
        nn.conv2d(np.stack([IMAGE, -IMAGE]), W2, 2, "VALID"),
        nn.conv3d(VOLUME, W3, [1, 1, 2, 1, 1], "SAME"),
        nn.convolution(LINE, W1),
        nn.convolution(IMAGE, W2, padding="SAME", dilations=[2, 3]),
        nn.convolution(VOLUME, W3, dilations=2),
        nn.atrous_conv2d(IMAGE, W2, 2, "SAME"),
        nn.depthwise_conv2d(IMAGE, W2, ONES, "SAME", dilations=[2, 2]),
        nn.separable_conv2d(IMAGE, W2, MIXER, HALVING, "SAME"),
        dilated_sum(nn, "SAME"),
        dilated_sum(nn, "VALID"),
    ],
    "transposes": lambda nn: [
        nn.conv1d_transpose(LINE, W1, [1, 12, 2], 2),
        nn.conv2d_transpose(IMAGE, W2, [1, 6, 5, 2], 1, "VALID"),
        nn.conv3d_transpose(VOLUME, W3, [1, 3, 5, 2, 2], [1, 2, 1]),
        nn.conv_transpose(LINE, W1, [1, 11, 2], 2),
        nn.atrous_conv2d_transpose(IMAGE, W2, [1, 7, 6, 2], 2, "VALID"),
        nn.atrous_conv2d_transpose(IMAGE, W2, [1, 5, 4, 2], 3, "SAME"),
        nn.depthwise_conv2d_backprop_input(IMAGE.shape, W2, normal(1, 2, 2, 4), HALVING, "VALID"),
        nn.depthwise_conv2d_backprop_filter(IMAGE, W2.shape, normal(1, 2, 2, 4), HALVING, "VALID"),
    ],
    "pooling": lambda nn: [
        *[
            pool(x, 2, 2, "SAME")
            for pool in (nn.max_pool, nn.avg_pool)
            for x in (LINE, IMAGE, VOLUME)
        ],
        *[pool(LINE, 3, [2], "VALID") for pool in (nn.max_pool1d, nn.avg_pool1d)],
        *[pool(IMAGE, [3, 2], HALVING, "SAME") for pool in (nn.max_pool2d, nn.avg_pool2d)],
        *[pool(VOLUME, 2, 1, "VALID") for pool in (nn.max_pool3d, nn.avg_pool3d)],
        nn.max_pool_with_argmax(IMAGE, 2, 2, "SAME"),
        nn.pool(LINE, [3], "AVG", [2], "SAME"),
        nn.pool(IMAGE, [2, 2], "MAX", dilations=[2, 3]),
        nn.fractional_max_pool(IMAGE, 1.5, seed=1),
        nn.fractional_avg_pool(IMAGE, [1, 1.5, 1, 1], True, True, seed=1),
    ],
    "morphology": lambda nn: [
        nn.dilation2d(IMAGE, W1, HALVING, "VALID", "NHWC", ONES),
        nn.erosion2d(IMAGE, W1, ONES, "SAME", "NHWC", HALVING),
    ],
    "blocks": lambda nn: [
        nn.space_to_depth(IMAGE[:, :4], 2),
        nn.depth_to_space(normal(1, 1, 2, 4), 2),
        nn.space_to_batch(LINE, [2], [[0, 0]]),
    ],
}

V1 = {
    "layers": lambda nn: [
        nn.softmax(X, dim=0),
        nn.log_softmax(X, dim=0),
        nn.crelu(X, "both", 0),
        nn.xw_plus_b(X, X.T, PAIR),
        nn.relu_layer(X, X.T, PAIR),
        nn.moments(CUBE, [1], keep_dims=True),
        nn.weighted_moments(X, [1], CHANCES, keep_dims=True),
        nn.sufficient_statistics(X, [0], keep_dims=True)[:3],
        nn.batch_norm_with_global_normalization(IMAGE, PAIR, PAIR, PAIR, PAIR, 0.1, False),
        nn.fused_batch_norm(IMAGE, PAIR, PAIR),
        nn.fused_batch_norm(IMAGE, PAIR, PAIR, PAIR, PAIR, 0.0, is_training=False),
    ],
    "losses": lambda nn: [
        nn.softmax_cross_entropy_with_logits(labels=CHANCES, logits=X, dim=0),
        nn.softmax_cross_entropy_with_logits_v2(CHANCES, X),
        nn.weighted_cross_entropy_with_logits(targets=CHANCES, logits=X, pos_weight=2),
        nn.in_top_k(X, [0, 2], 1),
    ],
    "convolutions": lambda nn: [
        nn.conv1d(LINE, W1, 2, "SAME"),
        nn.conv2d(IMAGE, filter=W2, strides=HALVING, padding="SAME"),
        nn.conv3d(VOLUME, W3, [1] * 5, "VALID"),
        nn.convolution(IMAGE, W2, "VALID", dilation_rate=[2, 2]),
        nn.conv2d_transpose(IMAGE, W2, [1, 5, 4, 2], ONES),
        nn.conv3d_transpose(VOLUME, W3, VOLUME.shape, [1] * 5),
        nn.conv2d_backprop_input(IMAGE.shape, W2, IMAGE, ONES, "SAME"),
        nn.conv2d_backprop_filter(IMAGE, W2.shape, IMAGE, ONES, "SAME"),
        nn.conv3d_backprop_filter_v2(VOLUME, W3.shape, VOLUME, [1] * 5, "SAME"),
        nn.depthwise_conv2d(IMAGE, W2, ONES, "VALID", rate=[2, 2]),
        nn.depthwise_conv2d_native(IMAGE, W2, HALVING, "VALID"),
        nn.separable_conv2d(IMAGE, W2, MIXER, ONES, "VALID", rate=[2, 2]),
    ],
    "pooling": lambda nn: [
        *[pool(IMAGE, HALVING, HALVING, "SAME") for pool in (nn.max_pool, nn.avg_pool)],
        *[pool(LINE, 2, 2, "SAME") for pool in (nn.max_pool_v2, nn.avg_pool_v2)],
        nn.max_pool_with_argmax(IMAGE, HALVING, HALVING, "VALID"),
        nn.pool(IMAGE, [2, 2], "AVG", "VALID", [2, 1]),
        nn.fractional_max_pool(IMAGE, [1, 1.5, 1.5, 1], deterministic=True, seed=1),
        nn.fractional_avg_pool(IMAGE, [1, 1.5, 1.5, 1], deterministic=True, seed2=1),
        nn.dilation2d(IMAGE, W1, ONES, HALVING, "VALID"),
        nn.erosion2d(IMAGE, W1, HALVING, ONES, "VALID"),
    ],
    "two-names": lambda nn: nn.conv2d(IMAGE, W2, ONES, "SAME", filters=W2),
}


def gradients(tf):
    nn, at_zero = tf.nn, f32([[0, -3, 40], [0, 1, -40]])
    return [
        with_gradient(tf, lambda x: nn.sigmoid_cross_entropy_with_logits(CHANCES, x), at_zero),
        with_gradient(tf, nn.gelu, X),
        with_gradient(tf, nn.silu, at_zero),
        with_gradient(tf, lambda x: nn.softmax_cross_entropy_with_logits(x, X), CHANCES),
        with_gradient(
            tf, lambda x: nn.batch_normalization(x, *nn.moments(x, 1, None, True), X, X, 0.1), X
        ),
    ]


def node_names(tf):
    with tf.Graph().as_default():
        nn, x, image = tf.compat.v1.nn, tf.constant(X), tf.constant(IMAGE)
        tensors = [
            nn.relu(x),
            nn.softmax(x),
            nn.softmax(x, name="probabilities"),
            nn.bias_add(x, X[0]),
            nn.xw_plus_b(x, X.T, PAIR, name="scores"),
            nn.dropout(x, 0.5),
            nn.conv2d(image, W2, ONES, "SAME"),
            nn.conv2d_transpose(image, W2, IMAGE.shape, ONES),
            nn.convolution(image, W2, "SAME"),
            nn.depthwise_conv2d(image, W2, ONES, "SAME"),
            nn.conv1d(LINE, W1, 1, "SAME"),
            nn.max_pool(image, HALVING, HALVING, "SAME"),
            nn.avg_pool(image, HALVING, HALVING, "SAME"),
            *nn.moments(x, [0]),
            nn.batch_normalization(x, x, x, x, x, 0.1),
            nn.sigmoid_cross_entropy_with_logits(labels=x, logits=x),
            nn.sparse_softmax_cross_entropy_with_logits(labels=[0, 1], logits=x, name="loss"),
            nn.embedding_lookup(x, [0]),
            nn.in_top_k(x, [0, 1], 1),
            tf.random.normal([2]),
            tf.random.uniform([2]),
            tf.random.uniform([2], -1, 1),
            tf.random.truncated_normal([2], stddev=0.1),
        ]
    return [f"{tensor.name} {tensor.shape.as_list()}" for tensor in tensors]


CASES = [
    *[Program(id, lambda tf, case=case: case(tf.nn)) for id, case in V2.items()],
    *[Program(f"v1-{id}", lambda tf, case=case: case(tf.compat.v1.nn)) for id, case in V1.items()],
    Program("gradients", gradients),
    Program("node-names", node_names, traced=False),
    Program(
        "approximate-top-k",
        lambda tf: tf.function(
            lambda x: [tf.nn.approx_max_k(x, 2), tf.nn.approx_min_k(x, 1, 0)], jit_compile=True
        )(X),
        traced=False,
    ),
]
