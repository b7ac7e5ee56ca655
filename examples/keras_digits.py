"""Trains a Keras model on scikit-learn's 1,797 handwritten digits, saves it and exports it.

This is an ordinary Keras program: `headrace run examples/keras_digits.py`. It needs the extras
`keras` and `demo`.
"""

import sys
import tempfile

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from tensorflow.keras import layers

HELD_OUT, GOAL = 397, 0.97


def main():
    tf.keras.utils.set_random_seed(0)
    digits = load_digits()
    order = np.random.permutation(len(digits.target))
    images, labels = digits.images[order, ..., None].astype(np.float32), digits.target[order]

    model = tf.keras.Sequential(
        [
            layers.Input((8, 8, 1)),
            layers.Rescaling(1 / 16),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.Conv2D(64, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(images[HELD_OUT:], labels[HELD_OUT:], epochs=15, validation_split=0.1, verbose=2)

    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/digits.keras")  # For Keras, on any back end.
        reloaded = tf.keras.models.load_model(f"{folder}/digits.keras")
        reloaded.export(f"{folder}/served", verbose=False)  # For servers and the C API.
        served = tf.saved_model.load(f"{folder}/served")
    accuracy = np.mean(np.argmax(served.serve(images[:HELD_OUT]), axis=1) == labels[:HELD_OUT])
    print(f"The exported model reads {accuracy:.1%} of {HELD_OUT} held-out digits right.")
    return 0 if accuracy >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
