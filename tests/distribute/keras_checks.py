"""Keras in a strategy's scope. It needs HEADRACE_EMULATED_TPUS=4: `test_tpu.py` runs it."""

import functools

import numpy as np
import pytest

import headrace as tf

(CPU,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(CPU, [tf.config.LogicalDeviceConfiguration()] * 2)
keras = tf.keras
layers = keras.layers
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 3, 20)  # Batches of 8, 8 and 4 rows.
STRATEGIES = {
    "one": tf.distribute.get_strategy,
    "mirrored": lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
    "tpu": tf.distribute.TPUStrategy,
}


def convolutional(x, synchronized=True, rate=0.0):
    x = layers.Conv2D(3, 3, use_bias=False)(x)
    x = layers.MaxPooling2D()(
        layers.ReLU()(layers.BatchNormalization(synchronized=synchronized)(x))
    )
    return layers.Dropout(rate)(layers.Flatten()(x))


def attending(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 3)(x, x))
    return layers.GlobalAveragePooling1D()(x)


IMAGES = RANDOM.standard_normal((20, 6, 6, 2), np.float32)
MODELS = {
    "dense": (IMAGES[:, 0, :, 0], lambda x: layers.Dense(5, "tanh")(x)),
    "convolutional": (IMAGES, convolutional),
    "recurrent": (
        RANDOM.integers(0, 9, (20, 4), np.int32),
        lambda x: layers.LSTM(3)(layers.Embedding(9, 4)(x)),
    ),
    "attention": (IMAGES[:, 0], attending),
}


def built(strategy, x, body, optimizer=None, **options):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
        model = keras.Model(inputs, layers.Dense(3, "softmax")(body(inputs)))
        optimizer = optimizer() if optimizer else keras.optimizers.SGD(0.1, momentum=0.9)
        model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


@functools.cache
def trained(strategy, name, optimizer=None, **options):
    x, body = MODELS[name]
    model = built(STRATEGIES[strategy](), x, body, optimizer, **options)
    size = 20 if name == "dense" else 16  # A second shape of batch is a second compilation.
    history = model.fit(
        x[:size], LABELS[:size], batch_size=8, epochs=2, shuffle=False, verbose=0
    ).history
    return model, history


def assert_same_training(own, expected):
    np.testing.assert_allclose(own[1]["loss"], expected[1]["loss"], 1e-4)
    for a, b in zip(own[0].weights, expected[0].weights, strict=True):
        for copy in a.value.values:
            np.testing.assert_allclose(copy, b, atol=2e-5, err_msg=a.path)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("strategy", ["mirrored", "tpu"])
def test_fit_gives_the_weights_of_one_device(strategy, name):
    assert_same_training(trained(strategy, name), trained("one", name))


@pytest.mark.parametrize("strategy", ["mirrored", "tpu"])
def test_evaluate_and_predict_take_a_last_batch_that_splits_unevenly(strategy):
    name = "dense"
    own, expected, x = trained(strategy, name)[0], trained("one", name)[0], MODELS[name][0][:9]
    results = [model.predict(x, batch_size=8, verbose=0) for model in (own, expected)]
    np.testing.assert_allclose(*results, atol=1e-4)
    results = [model.evaluate(x, LABELS[:9], 8, verbose=0) for model in (own, expected)]
    np.testing.assert_allclose(*results, 1e-4)


def adam():
    return keras.optimizers.AdamW(0.01, weight_decay=0.1, use_ema=True)


@pytest.mark.parametrize("strategy", ["mirrored", "tpu"])
def test_several_steps_in_one_execution(strategy):
    own = trained(strategy, "dense", adam, steps_per_execution=2)
    assert_same_training(own, trained("one", "dense", adam))
    assert int(own[0].optimizer.iterations.numpy()) == 6


def scaling():
    inner = keras.optimizers.SGD(0.1)
    return keras.optimizers.LossScaleOptimizer(inner, dynamic_growth_steps=2)


@pytest.mark.parametrize("strategy", ["mirrored", "tpu"])
def test_an_optimizer_goes_back_into_the_replicas_from_a_branch(strategy):
    assert_same_training(trained(strategy, "dense", scaling), trained("one", "dense", scaling))


@pytest.mark.parametrize("strategy", ["mirrored", "tpu"])
def test_dropout_and_unsynchronized_normalization_learn(strategy):
    body = functools.partial(convolutional, synchronized=False, rate=0.2)
    model = built(STRATEGIES[strategy](), IMAGES, body, adam)
    losses = model.fit(IMAGES[:16], LABELS[:16], 16, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < 0.9 * losses[0]
    for weight in model.trainable_weights:  # Keras lets each replica keep its own moving mean.
        for copy in weight.value.values:
            np.testing.assert_array_equal(copy, weight)


@pytest.mark.parametrize("strategy", ["mirrored", "tpu"])
def test_saved_models_load_inside_and_outside_a_scope(strategy, tmp_path):
    model, x = trained(strategy, "dense")[0], MODELS["dense"][0][:8]
    expected = trained("one", "dense")[0](x)
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"), verbose=False)
    with model.distribute_strategy.scope():
        inside = keras.models.load_model(tmp_path / "model.keras")
    results = [
        inside.predict(x, verbose=0),
        keras.models.load_model(tmp_path / "model.keras")(x),
        tf.saved_model.load(tmp_path / "exported").serve(x),
    ]
    np.testing.assert_allclose(results, [expected] * 3, atol=1e-4)
