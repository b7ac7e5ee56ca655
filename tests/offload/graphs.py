import numpy as np

import headrace as tf
from tests.op_table.case import normal

IMAGES = normal(2, 6, 6, 3)


def graph_of(build, shape=(None, 6, 6, 3)):
    with tf.Graph().as_default() as graph:
        build(tf.compat.v1.placeholder(tf.float32, shape, "x"))
    return graph.as_graph_def()


def network(x):
    y = tf.nn.relu(
        tf.nn.bias_add(tf.nn.conv2d(x, normal(3, 3, 3, 4), 1, "SAME", name="conv"), normal(4))
    )
    y = tf.nn.max_pool2d(y, 2, 2, "VALID", name="pool")
    y = tf.concat([y, tf.nn.avg_pool2d(y, 2, 1, "SAME")], -1)
    y = tf.transpose(tf.pad(tf.reduce_mean(y, [1]), [[0, 0], [1, 0], [0, 0]]), [0, 2, 1])
    y = tf.reshape(tf.expand_dims(y, 1), [-1, 32]) @ normal(32, 5)
    return tf.nn.softmax(y, name="y")


def run(graph_def, fetches, feed):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        return session.run(fetches, feed)


def assert_close(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got.astype(float), expected.astype(float), 1e-4, 1e-4)
