"""Trains and drops Keras models."""

import gc
import weakref

import numpy as np

import headrace as tf

keras = tf.keras


def train():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dropout(0.5), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(np.ones([8, 3]), np.ones([8, 1]), batch_size=2, verbose=0)
    model.predict(np.ones([2, 3]), verbose=0)
    return [weakref.ref(each) for each in (model, model.optimizer, model.weights[0].value)]


references = [reference for _ in range(3) for reference in train()]
keras.backend.clear_session()
while gc.collect():
    pass
assert [each() for each in references] == [None] * len(references)
assert not [each for each in gc.get_objects() if type(each).__name__ == "FuncGraph"]
