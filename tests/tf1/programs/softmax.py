"""Softmax regression on files in MNIST's format, then a second model that starts from it."""

import contextlib
import gzip
import struct

import numpy as np
import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

random = np.random.RandomState(0)
for part, count in (("train", 14), ("t10k", 5)):
    with gzip.open(f"{part}-images-idx3-ubyte.gz", "wb") as file:
        file.write(struct.pack(">4I", 2051, count, 4, 4) + random.bytes(count * 16))
    with gzip.open(f"{part}-labels-idx1-ubyte.gz", "wb") as file:
        file.write(struct.pack(">2I", 2049, count) + bytes(i % 10 for i in range(count)))

with contextlib.redirect_stdout(None):  # TensorFlow prints the files' names.
    mnist = input_data.read_data_sets(".", one_hot=True, validation_size=4)
print([(d.num_examples, d.images.dtype.name, d.labels.dtype.name) for d in mnist])
x, labels = tf.placeholder(tf.float32, [None, 16]), tf.placeholder(tf.float32, [None, 10])
with tf.variable_scope("model"):
    w = tf.get_variable(
        "w", [16, 10], initializer=lambda shape, dtype, partition_info: tf.zeros(shape)
    )
y = tf.nn.softmax(tf.matmul(x, w))
loss = tf.reduce_mean(-tf.reduce_sum(labels * tf.log(y), reduction_indices=[1]))
train = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.initialize_all_variables())
    for _ in range(6):
        images, answers = mnist.train.next_batch(4, shuffle=False)
        train.run({x: images, labels: answers})
    print(
        loss.eval({x: mnist.test.images, labels: mnist.test.labels}), mnist.train.epochs_completed
    )
    tf.train.Saver().save(sess, "./first/model")
print(sorted(mnist.validation.next_batch(4)[1].argmax(1).tolist()))

tf.reset_default_graph()
w = tf.get_variable("renamed", [16, 10])
tf.train.warm_start("./first", "renamed", var_name_to_prev_var_name={"renamed": "model/w"})
window = [1, 2, 2, 1]
patches = tf.extract_image_patches(tf.reshape(w, [1, 16, 10, 1]), window, window, [1] * 4, "VALID")
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(*patches.eval()[0, 0, 0], tf.fixed_size_partitioner(3)(w.shape, dtype=w.dtype))
