"""Two networks that share variables by scope and train in turn."""

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim


def linear(x, size, scope):
    with tf.variable_scope(scope):
        shape = [x.get_shape()[1], size]
        w = tf.get_variable("w", shape, initializer=tf.random_normal_initializer(0, 0.3, seed=size))
        return tf.matmul(x, w) + tf.get_variable("b", [size], initializer=tf.zeros_initializer)


def generator(z):
    with tf.variable_scope("generator"):
        net = tf.reshape(linear(z, 2 * 2 * 4, "project"), [-1, 2, 2, 4])
        net = tf.contrib.layers.batch_norm(net, 0.9, scale=True, updates_collections=None)
        initializer = tf.contrib.layers.xavier_initializer(seed=1)
        return tf.layers.conv2d_transpose(
            tf.nn.relu(net), 1, 4, 2, "same", activation=tf.tanh, kernel_initializer=initializer
        )


def discriminator(images, reuse=False):
    with tf.variable_scope("discriminator") as scope:
        if reuse:
            scope.reuse_variables()
        initializer = tf.truncated_normal_initializer(stddev=0.2, seed=3)
        net = slim.conv2d(images, 4, 3, 2, activation_fn=None, weights_initializer=initializer)
        return linear(slim.flatten(tf.maximum(net, 0.2 * net)), 1, "score")


def loss_of(logits, label):
    labels = tf.ones_like(logits) * label
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(logits=logits, labels=labels))


real = tf.placeholder("float", [None, 4, 4, 1])
fake = generator(tf.random_normal([6, 3], seed=4))
on_real, on_fake = discriminator(real), discriminator(fake, reuse=True)
d_loss, g_loss = loss_of(on_real, 0.9) + loss_of(on_fake, 0.0), loss_of(on_fake, 1.0)
d_vars = [v for v in tf.trainable_variables() if v.name.startswith("discriminator")]
g_vars = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope="generator")
d_train = tf.train.RMSPropOptimizer(0.02).minimize(d_loss, var_list=d_vars)
g_train = tf.train.GradientDescentOptimizer(0.1).minimize(g_loss, var_list=g_vars)
clip = [v.assign(tf.clip_by_value(v, -0.3, 0.3)) for v in d_vars]
print([v.op.name for v in tf.global_variables()])

sess = tf.InteractiveSession()
tf.global_variables_initializer().run()
images = np.random.RandomState(0).rand(6, 4, 4, 1)
for _ in range(5):
    first, _ = sess.run([d_loss, d_train], {real: images})
    sess.run(clip)
    print(first, sess.run([g_loss, g_train])[0])
print(*slim.get_variables(suffix="moving_variance")[0].eval())
