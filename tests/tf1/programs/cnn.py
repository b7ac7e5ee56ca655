"""A convolutional network with batch normalization, saved and then used by tensor names."""

import numpy as np
import tensorflow as tf

tf.app.flags.DEFINE_integer("steps", 8, "Number of training steps.")
FLAGS = tf.app.flags.FLAGS


def network(images, training):
    net = tf.reshape(images, [-1, 8, 8, 1])
    for filters in (4, 8):
        net = tf.layers.conv2d(net, filters, 3, padding="same", use_bias=False)
        net = tf.nn.relu(tf.layers.batch_normalization(net, momentum=0.7, training=training))
        net = tf.layers.max_pooling2d(net, 2, 2)
    size = net.get_shape()[1].value * net.get_shape()[2].value * int(net.shape[3])
    net = tf.layers.dense(tf.reshape(net, [-1, size]), 16, tf.nn.relu)
    net = tf.layers.dropout(net, 0.2, seed=5, training=training)
    return tf.layers.dense(net, 3, name="logits")


def main(_):
    random = np.random.RandomState(0)
    labels = random.randint(3, size=24)
    images = random.randn(24, 64) + labels[:, None] * np.sin(np.arange(64))
    x = tf.placeholder(tf.float32, [None, 64], name="x")
    y = tf.placeholder(tf.int64, [None])
    training = tf.placeholder_with_default(False, [], name="training")
    with tf.variable_scope("net", initializer=tf.glorot_uniform_initializer(seed=1)):
        logits = network(x, training)
    loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
    accuracy, update = tf.metrics.accuracy(y, tf.argmax(logits, 1))
    step = tf.Variable(0, trainable=False, name="global_step")
    rate = tf.train.exponential_decay(0.05, step, 4, 0.5, staircase=True)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss, step)
    with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        for _ in range(FLAGS.steps):
            print("loss", sess.run([train, loss], {x: images, y: labels, training: True})[1])
        sess.run(update, {x: images, y: labels})
        print("accuracy", accuracy.eval())
        path = tf.train.Saver().save(sess, "./model/cnn", global_step=step)
    print(path, [name for name, _ in tf.train.list_variables(path)])

    tf.reset_default_graph()
    with tf.Session() as sess:
        saver = tf.train.import_meta_graph(path + ".meta")
        saver.restore(sess, tf.train.latest_checkpoint("./model"))
        print(*sess.run("net/logits/BiasAdd:0", {"x:0": images[:2]}).ravel())


if __name__ == "__main__":
    tf.app.run()
