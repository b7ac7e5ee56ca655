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


def _model_files():
    example, spec = np.ones([3, 4], np.float32), tf.TensorSpec([None, 4], name="x")
    np.save("x.npy", example)
    np.savez("inputs.npz", x=example)
    model = tf.Module()
    model.weights = tf.Variable(tf.ones([4, 2]))
    serve = tf.function(lambda x: tf.nn.relu(x @ model.weights), [spec])
    tf.saved_model.save(model, "saved_model", signatures=serve)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, spec.shape, "x")
        tf.matmul(x, tf.ones([4, 2]), name="logits")
    tf.io.write_graph(graph, ".", "frozen.pb", as_text=False)
    return {"graph_def": graph.as_graph_def(), "example": example}


README = model_files = offload = _model_files


def cpu_backend():
    return {"train_step": tf.function(tf.matmul), "x": tf.eye(4), "y": tf.eye(4)}


def data():
    return {"dataset": tf.data.Dataset.range(100), "model": tf.Module()}


def distribution():
    os.environ["HEADRACE_EMULATED_TPUS"] = "4"
    return {}


def keras():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return {"model": model, "x": np.ones([8, 3]), "y": np.ones([8, 1])}
