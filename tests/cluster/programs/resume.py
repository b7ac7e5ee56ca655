"""Trains with checkpoints. Arguments: their folder, and a step at which worker 1 is killed."""

import json
import os
import signal
import sys

import numpy as np
import tensorflow as tf

folder, fatal_step = sys.argv[1], int(sys.argv[2])
strategy = tf.distribute.MultiWorkerMirroredStrategy()
me = strategy.cluster_resolver.task_id or 0
with strategy.scope():
    weights = tf.Variable(np.random.default_rng(me).standard_normal([20, 30], np.float32))
    velocity = tf.Variable(tf.zeros_like(weights))
    steps = tf.Variable(0, dtype=tf.int64)
checkpoint = tf.train.Checkpoint(weights=weights, velocity=velocity, steps=steps)
manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
checkpoint.restore(manager.latest_checkpoint)
first = int(steps)


def gradient(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum((tf.tanh(x @ weights) - y) ** 2) / 8
    return tape.gradient(loss, weights)


@tf.function
def train(batch):
    velocity.assign(0.9 * velocity + strategy.reduce("SUM", strategy.run(gradient, batch), None))
    weights.assign_sub(0.05 * velocity)
    steps.assign_add(1)


draw = np.random.default_rng(7).standard_normal
data = tf.data.Dataset.from_tensor_slices((draw([96, 20], np.float32), draw([96, 30], np.float32)))
for batch in strategy.experimental_distribute_dataset(data.batch(8).skip(first)):
    if me == 1 and int(steps) == fatal_step:
        os.kill(os.getpid(), signal.SIGKILL)
    train(batch)
    if int(steps) % 3 == 0 and strategy.extended.should_checkpoint:
        manager.save()
print(json.dumps({"first": first, "weights": weights.numpy().tolist()}))
