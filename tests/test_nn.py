"""What TensorFlow cannot do on a CPU, checked against forms that the op table has recorded."""

import numpy as np
import pytest

import headrace as tf
from headrace._api import convolution
from tests.op_table.case import normal, uniform

nn, ops = tf.nn, tf.raw_ops


def value_and_gradient(function, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
        loss = tf.sin(y)
    return y.numpy(), tape.gradient(loss, x).numpy()


@pytest.mark.parametrize("formats", [("NWC", "NCW"), ("NHWC", "NCHW"), ("NDHWC", "NCDHW")])
@pytest.mark.parametrize("layer", ["convolution", "transpose", "max_pool", "avg_pool"])
def test_channels_first_equals_channels_last(formats, layer):
    spatial = len(formats[0]) - 2
    x, filters = normal(2, *[5, 4, 3][:spatial], 2), normal(*[2] * spatial, 2, 2)

    def run(data_format, x):
        if layer == "convolution":
            return nn.convolution(x, filters, 2, "SAME", data_format)
        if layer == "transpose":
            return nn.conv_transpose(x, filters, x.shape, 1, "SAME", data_format, 2)
        return getattr(nn, layer)(x, 3, 2, "SAME", data_format)

    last = value_and_gradient(lambda x: run(formats[0], x), x)
    first = value_and_gradient(lambda x: run(formats[1], x), np.moveaxis(x, -1, 1))
    for ours, expected in zip(first, last, strict=True):
        np.testing.assert_allclose(np.moveaxis(ours, 1, -1), expected, atol=1e-5)


@pytest.mark.parametrize(("rank", "suffixes"), [(2, ("V2", "")), (3, ("", "V2"))])
def test_gradient_ops_that_take_a_tensor_for_its_shape(rank, suffixes):
    x, filters = normal(1, *[3] * rank, 2), normal(*[2] * rank, 2, 2)
    given = {"out_backprop": -x, "strides": [1] * (rank + 2), "padding": "SAME"}
    for part, sized in [
        ("Input", {"input_sizes": x.shape, "filter": filters}),
        ("Filter", {"input": x, "filter_sizes": filters.shape}),
    ]:
        old, new = (getattr(ops, f"Conv{rank}DBackprop{part}{suffix}") for suffix in suffixes)
        expected = new(**sized, **given)
        np.testing.assert_allclose(old(input=x, filter=filters, **given), expected, atol=1e-5)


def test_global_normalization_of_old_files():
    x, mean, variance = normal(2, 2, 2, 3), normal(3), uniform(0.5, 2, 3)

    def old(x):
        m, v, beta, gamma = x[0, 0, 0] + mean, x[0, 1, 0] ** 2 + variance, x[1, 0, 0], x[1, 1, 0]
        return ops.BatchNormWithGlobalNormalization(
            t=x,
            m=m,
            v=v,
            beta=beta,
            gamma=gamma,
            variance_epsilon=0.1,
            scale_after_normalization=True,
        )

    def new(x):
        moments = x[0, 0, 0] + mean, x[0, 1, 0] ** 2 + variance
        return nn.batch_normalization(x, *moments, x[1, 0, 0], x[1, 1, 0], 0.1)

    np.testing.assert_allclose(value_and_gradient(old, x), value_and_gradient(new, x), atol=1e-5)


def test_labels_that_cannot_fit_have_an_infinite_loss_and_spare_the_others():
    def loss(logits):
        return nn.ctc_loss([[1, 2, 1], [1, 0, 0]], logits, [3, 1], [2, 2])

    logits = tf.constant(normal(2, 2, 3))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = loss(logits)
    assert np.isfinite(losses).tolist() == [False, True]
    assert np.isfinite(tape.gradient(losses, logits)).all()


def test_a_lookup_in_a_variable_has_a_sparse_gradient():
    table = tf.Variable(normal(100, 2))
    with tf.GradientTape() as tape:
        rows = nn.embedding_lookup(table, [3, 7])
    assert tape.gradient(rows, table).indices.numpy().tolist() == [3, 7]


def test_layers_keep_what_is_known_of_a_shape():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None, 8, 6, 2])
        line, filters = x[:, 0], normal(3, 3, 2, 2)
        shapes = [
            nn.conv2d(x, filters, 2, "SAME").shape,
            nn.conv1d(x, filters[0], 1, "VALID").shape,
            nn.conv2d_transpose(x, filters, [tf.shape(x)[0], 16, 12, 2], 2).shape,
            nn.conv1d_transpose(line, filters[0], [tf.shape(x)[0], 12, 2], 2).shape,
            nn.pool(x, [2, 2], "MAX", dilations=[2, 2]).shape,
            nn.dropout(nn.softmax(line, 1), 0.5).shape,
        ]
        with pytest.raises(ValueError, match="does not fit"):
            nn.max_pool(x, 7, 1, "VALID")
    assert [shape[1:] for shape in shapes] == [
        [4, 3, 2],
        [8, 4, 2],
        [16, 12, 2],
        [12, 2],
        [6, 4, 2],
        [6, 2],
    ]


def test_top_level_convolutions():
    x, filters, strides = normal(1, 4, 4, 4), normal(2, 2, 2, 4), [1, 1, 1, 1]
    y, by_input = value_and_gradient(lambda x: nn.conv2d(x, filters, 1, "SAME"), x)
    _, by_filter = value_and_gradient(lambda w: nn.conv2d(x, w, 1, "SAME"), filters)
    given = x, filters, np.cos(y), strides, "SAME"
    np.testing.assert_allclose(
        convolution.conv(x, filters, strides, "SAME", groups=2), y, atol=1e-5
    )
    np.testing.assert_allclose(convolution.conv2d_backprop_input_v2(*given), by_input, atol=1e-5)
    np.testing.assert_allclose(convolution.conv2d_backprop_filter_v2(*given), by_filter, atol=1e-5)
    with pytest.raises(ValueError, match="groups"):
        convolution.conv(x, filters, strides, "SAME")


def test_backprop_functions_give_the_gradients_of_conv2d():
    rng = np.random.default_rng(0)
    shapes = (1, 3, 3, 2), (2, 2, 2, 1), (1, 2, 2, 1)
    x, kernel, upstream = (tf.constant(rng.standard_normal(shape), tf.float32) for shape in shapes)
    with tf.GradientTape() as tape:
        tape.watch([x, kernel])
        y = tf.nn.conv2d(x, kernel, 1, "VALID")
    for_x, for_kernel = tape.gradient(y, [x, kernel], upstream)
    arguments = x, kernel, upstream, [1, 1, 1, 1], "VALID"
    np.testing.assert_allclose(tf.conv2d_backprop_input_v2(*arguments), for_x, 1e-5)
    np.testing.assert_allclose(tf.conv2d_backprop_filter_v2(*arguments), for_kernel, 1e-5)


def test_the_variance_has_the_right_second_derivative():
    x = tf.Variable([1.0, 2.0, 4.0])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            variance = tf.nn.moments(x, [0])[1]
        slope = inner.gradient(variance, x)
    np.testing.assert_allclose(outer.jacobian(slope, x), 2 / 3 * (np.eye(3) - 1 / 3), 1e-5)


def test_batch_normalization_learns_the_channels_from_its_scale():
    @tf.function(input_signature=[tf.TensorSpec([None] * 4)])
    def normalized(x):
        return tf.compat.v1.nn.fused_batch_norm(x, tf.ones(3), tf.zeros(3))[0]

    assert normalized.get_concrete_function().structured_outputs.shape == [None, None, None, 3]
