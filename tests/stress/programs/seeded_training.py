"""Trains a small convolutional network from a seed, and prints a digest of its weights."""

import hashlib

import headrace as tf

tf.random.set_seed(5)
images, labels = tf.random.normal([96, 24, 24, 3]), tf.random.uniform([96], 0, 10, tf.int32)
data = (
    tf.data.Dataset.from_tensor_slices((images, labels))
    .shuffle(40)
    .map(lambda x, y: (tf.image.random_flip_left_right(x) + tf.random.normal([3]), y), 4)
    .batch(32)
    .map(lambda x, y: (x + tf.numpy_function(abs, [x], tf.float32) * tf.random.uniform([]), y), 4)
    .prefetch(tf.data.AUTOTUNE)
)
shapes = [3, 3, 3, 16], [3, 3, 16, 1], [3, 3, 16, 32], [32], [32 * 36, 10], [10, 10]
weights = [tf.Variable(tf.random.truncated_normal(shape, stddev=0.1)) for shape in shapes]
optimizer = tf.compat.v1.train.AdamOptimizer(0.01)


@tf.function
def step(x, y):
    first, depthwise, second, bias, dense, table = weights
    with tf.GradientTape() as tape:
        x = tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME"))
        x = tf.nn.max_pool2d(tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME"), 2, 2, "SAME")
        x = tf.nn.conv2d(x, second, 2, "SAME")
        x = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), bias, None, 1e-3)
        logits = tf.nn.dropout(tf.reshape(tf.nn.relu(x), [32, -1]), 0.3) @ dense
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits + tf.gather(table, y))
        loss = tf.reduce_mean(loss)
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return loss


losses = [float(step(*batch)) for _ in range(3) for batch in data]
print(losses, hashlib.sha256(b"".join(each.numpy().tobytes() for each in weights)).hexdigest())
