"""Trains a classifier of scikit-learn's handwritten digits in several processes.

    headrace run --workers 2 examples/cluster_digits.py [CHECKPOINT_FOLDER]

With a folder, a run that was interrupted goes on from the chief's last checkpoint.
"""

import sys

import tensorflow as tf
from sklearn.datasets import load_digits

EPOCHS, GLOBAL_BATCH, HELD_OUT = 10, 50, 397

strategy = tf.distribute.MultiWorkerMirroredStrategy()
is_chief = strategy.extended.should_checkpoint

with strategy.scope():  # Every worker starts from the chief's random values.
    kernels = [tf.Variable(tf.random.normal(shape, stddev=0.15)) for shape in ([64, 96], [96, 10])]
    epoch = tf.Variable(0, trainable=False)


def network(images):
    return tf.nn.relu(images @ kernels[0]) @ kernels[1]


def gradients(images, labels):
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, network(images))
        loss = tf.reduce_sum(losses) / GLOBAL_BATCH
    return tape.gradient(loss, kernels)


@tf.function
def train_step(batch):
    totals = strategy.reduce("SUM", strategy.run(gradients, batch), axis=None)
    for kernel, total in zip(kernels, totals, strict=True):
        kernel.assign_sub(0.4 * total)


def hits(images, labels):
    return tf.cast(tf.argmax(network(images), 1) == labels, tf.float32)


digits = load_digits()
data = tf.data.Dataset.from_tensor_slices(((digits.data / 16).astype("float32"), digits.target))
held_out = strategy.experimental_distribute_dataset(data.take(HELD_OUT).batch(HELD_OUT))

checkpoint, manager = tf.train.Checkpoint(kernels=kernels, epoch=epoch), None
if len(sys.argv) > 1:
    manager = tf.train.CheckpointManager(checkpoint, sys.argv[1], max_to_keep=2)
    checkpoint.restore(manager.latest_checkpoint)

while epoch < EPOCHS:
    # Each worker keeps its rows of every batch, so all must shuffle with the same seed.
    batches = data.skip(HELD_OUT).shuffle(2000, seed=int(epoch) + 1).batch(GLOBAL_BATCH)
    for batch in strategy.experimental_distribute_dataset(batches):
        train_step(batch)
    epoch.assign_add(1)
    accuracy = strategy.reduce("MEAN", strategy.run(hits, next(iter(held_out))), axis=0)
    if is_chief:
        print(f"epoch {int(epoch)}: accuracy {float(accuracy):.3f}")
        if manager:
            manager.save()
