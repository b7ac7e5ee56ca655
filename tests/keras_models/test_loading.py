"""How `tf.keras` finds Keras, and how Keras recognises headrace's objects."""

import importlib.metadata
import importlib.util
import os
import pickle
import subprocess
import sys

import pytest

import headrace as tf
from headrace._alias.keras import load_keras


def run(program):
    """The output of a fresh process, which does not inherit this one's alias."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def is_installed(package):
    """By its metadata, since an alias that another test made would answer an import."""
    return any(importlib.metadata.distributions(name=package))


@pytest.mark.skipif(
    any(map(is_installed, ["tensorflow", "tensorflow-cpu"])),
    reason="Keras would import the TensorFlow that is installed",
)
def test_keras_is_imported_on_request_only():
    program = """
import pickle, sys
import headrace as tf
exec("from headrace import *", {})
sparse = pickle.loads(pickle.dumps(tf.sparse.from_dense([0, 2])))
print(pickle.loads(pickle.dumps(tf.Tensor)) is tf.Tensor, int(sparse.values[0]))
print("keras" in sys.modules, "tensorflow" in sys.modules)
import keras
print(isinstance(keras.ops.ones(1), tf.Tensor))
"""
    assert run(program) == ["True", "2", "False", "False", "True"]


def test_all_import_paths_lead_to_keras():
    keras = tf.keras
    import tensorflow.keras.backend as K
    from tensorflow.keras.layers import Dense
    from tensorflow.keras.preprocessing.sequence import pad_sequences

    from headrace.keras.models import Sequential

    assert (Dense, Sequential) == (keras.layers.Dense, keras.Sequential)
    assert tf.compat.v1.keras is keras
    assert K.mean(K.constant([1, 3])) == 2
    assert pad_sequences([[1], [2, 3]]).tolist() == [[0, 1], [2, 3]]
    assert tf.optimizers.Adam is keras.optimizers.Adam
    assert tf.losses.Huber is keras.losses.Huber
    assert tf.metrics.Mean is keras.metrics.Mean
    assert tf.initializers.Ones is keras.initializers.Ones


def test_without_keras_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[keras\]'"):
        load_keras()


@pytest.mark.parametrize(
    ("module", "message"), [(tf.compat.v1, "without --tf1"), (os, "beside TensorFlow itself")]
)
def test_another_tensorflow_is_refused(monkeypatch, module, message):
    monkeypatch.setitem(sys.modules, "tensorflow", module)
    with pytest.raises(ImportError, match=message):
        load_keras()


def test_ragged_tensors_are_recognised_and_still_pickle():
    ragged = pickle.loads(pickle.dumps(tf.ragged.constant([[1.0], [2.0, 3.0]])))
    assert "tensorflow.python." in type(ragged).__module__
    assert repr(ragged) == "<tf.RaggedTensor [[1.0], [2.0, 3.0]]>"


def test_is_tensor():
    dataset = tf.data.Dataset.range(1)
    tensors = [tf.keras.Variable(1.0), tf.IndexedSlices([1.0], [0]), tf.ragged.constant([[1]])]
    others = [tf.keras.Input([1]), dataset, iter(dataset), tf.TensorArray(tf.int32, 1)]
    assert [*map(tf.is_tensor, tensors + others)] == [True] * 3 + [False] * 4
