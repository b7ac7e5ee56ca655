"""Compares Keras in a cluster with Keras alone. A worker has one replica, and then two."""

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

config = tf.distribute.cluster_resolver.TFConfigClusterResolver()
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
rng = np.random.default_rng(0)
x, y = rng.integers(0, 20, [48, 5]), rng.integers(0, 3, 48)
dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(16)


def train(scope, seed, **options):
    keras.utils.set_random_seed(seed)
    with scope:
        layers = keras.layers
        model = keras.Sequential(
            [keras.Input([5]), layers.Embedding(20, 4), layers.Flatten(), layers.Dense(3)]
        )
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"], **options)
    history = model.fit(dataset, epochs=2, shuffle=False, verbose=0).history
    model.fit(x, y, batch_size=8, shuffle=False, verbose=0, validation_data=(x[:8], y[:8]))
    scores = model.evaluate(x[:45], y[:45], batch_size=16, verbose=0)
    predictions = model.predict(x[:33], batch_size=16, verbose=0)
    return [*model.get_weights(), history["loss"], history["accuracy"], scores, predictions]


alone = train(tf.distribute.get_strategy().scope(), 0)
for replicas in (1, 2):
    strategy = tf.distribute.MultiWorkerMirroredStrategy(
        tf.distribute.cluster_resolver.SimpleClusterResolver(
            config.cluster_spec(), "", config.task_type, config.task_id, "", {"CPU": replicas}
        )
    )
    together = train(strategy.scope(), config.task_id, steps_per_execution=replicas)
    for ours, expected in zip(together, alone, strict=True):
        assert_allclose(ours, expected, atol=1e-4)
    print("same")
