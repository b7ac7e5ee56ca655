"""Trains a small convolutional network on scikit-learn's 1,797 handwritten digits.

This is an ordinary TensorFlow program: `headrace run examples/digits.py`.
"""

import sys
import tempfile
import time

import numpy as np
import tensorflow as tf
from rich.progress import track
from sklearn.datasets import load_digits

EPOCHS, BATCH, HELD_OUT, GOAL = 25, 50, 397, 0.97
IMAGES = tf.TensorSpec([None, 8, 8, 1])


class Network(tf.Module):
    def __init__(self):
        super().__init__()
        shapes = [(3, 3, 1, 32), (3, 3, 32, 64), (4 * 4 * 64, 128), (128, 10)]
        spreads = [np.sqrt(2 / np.prod(shape[:-1])) for shape in shapes]
        self.kernels = [
            tf.Variable(tf.random.normal(s, stddev=d)) for s, d in zip(shapes, spreads, strict=True)
        ]
        self.biases = [tf.Variable(tf.zeros(shape[-1])) for shape in shapes]

    @tf.function(input_signature=[IMAGES])
    def __call__(self, images):
        x = images
        for kernel, bias in zip(self.kernels[:2], self.biases[:2], strict=True):
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias)
        x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [-1, 4 * 4 * 64])
        x = tf.nn.relu(x @ self.kernels[2] + self.biases[2])
        return x @ self.kernels[3] + self.biases[3]


def train(network, images, labels, rng):
    velocities = [tf.Variable(tf.zeros_like(v)) for v in network.trainable_variables]

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, network(x)))
        variables = network.trainable_variables
        for v, g, velocity in zip(
            variables, tape.gradient(loss, variables), velocities, strict=True
        ):
            v.assign_sub(0.02 * velocity.assign(0.9 * velocity + g))

    for _ in track(range(EPOCHS), "Training"):
        for batch in rng.permutation(len(images)).reshape(-1, BATCH):
            step(images[batch], labels[batch])


def main():
    digits, rng = load_digits(), np.random.default_rng(0)
    order = rng.permutation(len(digits.target))
    images, labels = (digits.images[order, ..., None] / 16).astype(np.float32), digits.target[order]
    tf.random.set_seed(0)

    start = time.perf_counter()
    network = Network()
    train(network, images[HELD_OUT:], labels[HELD_OUT:], rng)
    print(f"Trained {EPOCHS} epochs in {time.perf_counter() - start:.1f} s.")

    with tempfile.TemporaryDirectory() as folder:
        folder = sys.argv[1] if sys.argv[1:] else folder
        tf.saved_model.save(network, folder, signatures=network.__call__)
        reloaded = tf.saved_model.load(folder)
    guesses = np.argmax(reloaded(images[:HELD_OUT]), axis=1)
    accuracy = np.mean(guesses == labels[:HELD_OUT])
    print(
        f"Saved and reloaded, the model reads {accuracy:.1%} of {HELD_OUT} held-out digits right."
    )
    print("First ten: predicted", guesses[:10], "true", labels[:10])
    return 0 if accuracy >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
