"""What the manual takes for granted. A function, named for its page, returns that page's names."""

import os

import numpy as np

import headrace as tf

PROGRAMS = {
    "train.py": """
import tensorflow as tf
assert tf.function(tf.reduce_sum)([1, 2]) == 3
""",
    "old.py": """
import tensorflow as tf
assert tf.Session().run(tf.constant(1) + 2) == 3
""",
}


def _saved_model():
    model = tf.Module()
    model.weights = tf.Variable(tf.ones([4, 2]))
    serve = tf.function(lambda x: tf.nn.relu(x @ model.weights), [tf.TensorSpec([None, 4], name="x")])
    tf.saved_model.save(model, "saved_model", signatures=serve)
    np.save("x.npy", np.ones([3, 4], np.float32))
    return {}


README = getting_started = offload = _saved_model


def distribution():
    os.environ["HEADRACE_EMULATED_TPUS"] = "4"
    return {}


def keras():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return {"model": model, "x": np.ones([8, 3]), "y": np.ones([8, 1])}
