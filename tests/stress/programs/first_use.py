"""Threads that all need modules which have not been loaded yet."""

import random
import sys

import headrace as tf
from tests.stress.harness import in_threads


def round_trip(folder):
    model = tf.Module()
    model.v = tf.Variable(2.0)
    model.f = tf.function(lambda: model.v * 2, input_signature=[])
    tf.saved_model.save(model, folder)
    return tf.saved_model.load(folder).f()


def in_session(_):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.constant(2.0)
        return session.run(tf.gradients(x * x, x)[0])


def counted(_):
    @tf.function
    def count(n):
        total = 0
        for _ in tf.range(n):
            total += 1
        return total

    return count(tf.constant(4))


def convolved(_):
    f = tf.function(lambda x: tf.nn.relu(tf.nn.conv2d(x, tf.ones([2, 2, 1, 1]), 1, "VALID")))
    return [f(tf.ones([1, 2, 2, 1])) for _ in range(3)][-1][0, 0, 0, 0]


USES = [
    round_trip,
    in_session,
    counted,
    convolved,
    lambda _: tf.strings.length(tf.strings.join(["ab", "cd"])),
    lambda _: tf.reduce_sum(tf.ragged.constant([[1, 2], [1]])),
    lambda _: tf.linalg.det(tf.eye(2) * 2),
    lambda _: tf.data.Dataset.range(3).map(lambda x: x + 2).skip(2).get_single_element(),
    lambda _: tf.sparse.reduce_sum(tf.sparse.from_dense([1, 0, 3])),
    lambda _: tf.io.parse_tensor(tf.io.serialize_tensor(4), tf.int32),
    lambda _: tf.size(tf.image.resize(tf.random.normal([1, 1, 1]), [2, 2])),
    lambda _: tf.vectorized_map(lambda x: x * 2, tf.constant([2]))[0],
    lambda _: tf.cast(2, tf.bfloat16) * 2,
]


def work(index):
    for use in random.Random(f"{index} {sys.argv[1:]}").sample(USES, len(USES)):
        assert float(use(f"model{index}")) == 4


in_threads(work)
