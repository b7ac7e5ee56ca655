"""Seeded Keras programs. Each takes `tf` and an empty folder, and returns numbers and names.

`record.py` stores what they return on real TensorFlow.
"""

import functools
import os
import pickle

import numpy as np

SCENARIOS = {}
OPTIMIZERS = "SGD RMSprop Adam AdamW Adadelta Adagrad Adamax Adafactor Nadam Ftrl Lion Lamb"


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def variants(**named):
    """One scenario for each keyword, whose value is the function's third argument."""

    def register(function):
        for name, value in named.items():
            SCENARIOS[f"{function.__name__}-{name}"] = functools.partial(function, given=value)
        return function

    return register


def run(name, tf, folder):
    tf.keras.backend.clear_session()
    tf.keras.utils.set_random_seed(3)
    return plain(SCENARIOS[name](tf, str(folder)))


def plain(value):
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return plain(np.asarray(value).tolist()) if hasattr(value, "__array__") else value


def data(*shape, count=22, classes=3):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, *(shape or [4]))).astype("float32")
    return x, random.integers(0, classes, count)


def dense(tf, *middle, optimizer="adam", **options):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [tf.keras.Input([4]), layers.Dense(5, "tanh"), *middle, layers.Dense(3, "softmax")]
    )
    model.compile(optimizer, "sparse_categorical_crossentropy", **options)
    return model


def weights(model):
    return [float(np.abs(np.asarray(each, "float64")).sum()) for each in model.get_weights()]


def fitted(model, *args, **options):
    history = model.fit(*args, **({"epochs": 2, "verbose": 0} | options)).history
    return {"history": history, "weights": weights(model)}


@variants(
    default={},
    eagerly={"run_eagerly": True},
    jit={"jit_compile": True},
    two_steps={"steps_per_execution": 2},
)
def arrays(tf, folder, given):
    layers = tf.keras.layers
    model = dense(tf, layers.BatchNormalization(), metrics=["accuracy"], **given)
    x, y = data()
    result = fitted(model, x, y, batch_size=4, validation_split=0.2, shuffle=False)
    return [
        result,
        model.evaluate(x, y, batch_size=8, verbose=0),
        model.predict(x, batch_size=4, verbose=0)[-3:],
        model.predict(x[:1], verbose=0),
    ]


@scenario
def shuffling_and_dropout(tf, folder):
    return fitted(dense(tf, tf.keras.layers.Dropout(0.3)), *data(), batch_size=8)


def _py_dataset(tf, x, y, **options):
    class Batches(tf.keras.utils.PyDataset):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return x[index * 8 : index * 8 + 8], y[index * 8 : index * 8 + 8]

    return {"x": Batches(**options)}


def _dataset(tf, x, y):
    return tf.data.Dataset.from_tensor_slices((x, y))


@variants(
    dataset=lambda tf, x, y: {"x": _dataset(tf, x, y).batch(8).prefetch(1)},
    unknown_length=lambda tf, x, y: {"x": _dataset(tf, x, y).filter(lambda x, y: y > 0).batch(4)},
    repeated=lambda tf, x, y: {"x": _dataset(tf, x, y).repeat().batch(8), "steps_per_epoch": 2},
    dataset_classes=lambda tf, x, y: {"x": _dataset(tf, x, y).batch(8), "class_weight": {1: 3.0}},
    tensors=lambda tf, x, y: {"x": tf.constant(x), "y": tf.constant(y), "batch_size": 8},
    generator=lambda tf, x, y: {
        "x": ((x[i : i + 4], y[i : i + 4]) for i in range(12)),
        "steps_per_epoch": 4,
    },
    py_dataset=_py_dataset,
    py_dataset_threads=functools.partial(_py_dataset, workers=2),
    samples=lambda tf, x, y: {"x": x, "y": y, "sample_weight": np.abs(x[:, 0])},
    classes=lambda tf, x, y: {"x": x, "y": y, "class_weight": {0: 1.0, 1: 3.0, 2: 0.5}},
)
def inputs(tf, folder, given):
    model = dense(tf, weighted_metrics=["accuracy"])
    return fitted(model, **given(tf, *data()), shuffle=False)


@scenario
def sparse_inputs(tf, folder):
    x, y = data()
    model = tf.keras.Sequential([tf.keras.Input([4], sparse=True), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return fitted(model, tf.sparse.from_dense(np.maximum(x, 0)), y, batch_size=8, shuffle=False)


@variants(
    **{name: (name, {}) for name in OPTIMIZERS.split()},
    nesterov=("SGD", {"momentum": 0.9, "nesterov": True, "global_clipnorm": 0.1}),
    centered=("RMSprop", {"centered": True, "momentum": 0.5, "clipvalue": 0.01}),
    amsgrad=("Adam", {"amsgrad": True, "clipnorm": 0.1, "weight_decay": 0.1}),
    averaged=("Adam", {"use_ema": True, "ema_overwrite_frequency": 2}),
    accumulated=("SGD", {"gradient_accumulation_steps": 2}),
)
def optimizer(tf, folder, given):
    """The embedding's gradient is sparse, and the others are dense."""
    layers, (name, options) = tf.keras.layers, given
    model = tf.keras.Sequential([layers.Embedding(5, 2), layers.Flatten(), layers.Dense(1)])
    model.compile(getattr(tf.optimizers, name)(0.05, **options), "mse")
    x = np.array([[0, 1], [1, 1], [3, 0], [2, 3]])
    return [model.train_on_batch(x, x[:, :1] * 1.5) for _ in range(4)], weights(model)


@variants(float16="mixed_float16", bfloat16="mixed_bfloat16")
def low_precision(tf, folder, given):
    tf.keras.mixed_precision.set_global_policy(given)
    try:
        model = dense(tf, tf.keras.layers.LayerNormalization(), optimizer="sgd")
        result = fitted(model, *data(), batch_size=11, shuffle=False)
        return result["history"], model(data()[0]).dtype.name, type(model.optimizer).__name__
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")


@variants(
    cnn=lambda L: [
        L.Reshape([6, 4, 1]),
        L.Conv2D(4, 3, padding="same", activation="relu"),
        L.BatchNormalization(),
        L.MaxPooling2D(),
        L.SeparableConv2D(3, 2),
        L.GlobalAveragePooling2D(),
    ],
    lstm=lambda L: [L.LSTM(4, return_sequences=True), L.LSTM(3, dropout=0.2)],
    gru=lambda L: [L.Masking(), L.Bidirectional(L.GRU(3))],
    rnn=lambda L: [L.SimpleRNN(3, unroll=True)],
)
def architecture(tf, folder, given):
    x, y = data(6, 4)
    x[::2, 4:] = 0
    stack = [tf.keras.Input([6, 4]), *given(tf.keras.layers), tf.keras.layers.Dense(3)]
    model = tf.keras.Sequential(stack)
    model.compile(tf.optimizers.SGD(0.1), tf.losses.SparseCategoricalCrossentropy(from_logits=True))
    return fitted(model, x, y, batch_size=8, shuffle=False), model.predict(x[:2], verbose=0)


@scenario
def two_inputs_and_outputs(tf, folder):
    keras, layers = tf.keras, tf.keras.layers
    tokens, extra = keras.Input([5], dtype="int32", name="tokens"), keras.Input([4], name="extra")
    embedded = layers.Embedding(7, 4, mask_zero=True)(tokens)
    mixed = layers.LayerNormalization()(embedded + layers.MultiHeadAttention(2, 2)(*[embedded] * 2))
    joined = layers.Concatenate()([layers.GlobalAveragePooling1D()(mixed), extra])
    outputs = {
        "flag": layers.Dense(1, "sigmoid", kernel_regularizer="l2", name="flag")(joined),
        "size": layers.Dense(1, name="size")(joined),
    }
    model = keras.Model({"tokens": tokens, "extra": extra}, outputs)
    metrics = {"flag": [tf.metrics.AUC(), tf.metrics.Precision()], "size": ["mae"]}
    model.compile("sgd", {"flag": "binary_crossentropy", "size": "huber"}, metrics=metrics)
    x, y = data(classes=2)
    words = np.random.default_rng(1).integers([1, 0, 0, 0, 0], 7, (len(x), 5))
    targets = {"flag": y, "size": x[:, 0]}
    return fitted(model, {"tokens": words, "extra": x}, targets, batch_size=11, shuffle=False)


@scenario
def callbacks(tf, folder):
    calls, (x, y) = tf.keras.callbacks, data()

    def stop(epoch, logs):
        if epoch == 2:
            raise InterruptedError

    shared = [
        calls.BackupAndRestore(f"{folder}/backup"),
        calls.ModelCheckpoint(folder + "/{epoch}.keras"),
        calls.CSVLogger(f"{folder}/log.csv"),
        calls.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch)),
        calls.EarlyStopping("loss", patience=9, restore_best_weights=True),
        calls.TerminateOnNaN(),
    ]
    try:
        interrupting = [*shared, calls.LambdaCallback(on_epoch_begin=stop)]
        fitted(dense(tf), x, y, epochs=4, shuffle=False, callbacks=interrupting)
    except InterruptedError:
        result = fitted(dense(tf), x, y, epochs=4, shuffle=False, callbacks=shared)
    return result, sorted(os.listdir(folder))


@scenario
def custom_layer_and_step(tf, folder):
    class Gate(tf.keras.layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight(shape=shape[1:], initializer=tf.initializers.Ones())
            self.calls = self.add_weight(shape=(), initializer="zeros", trainable=False)

        def call(self, x, training=False):
            if training:
                self.calls.assign_add(1.0)
            self.add_loss(0.01 * tf.reduce_sum(tf.square(self.scale)))
            x = tf.cond(tf.reduce_mean(x) > 0, lambda: x * self.scale, lambda: x)
            return tf.nn.relu(x) + self.scale[0]

    class Model(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.stack = [tf.keras.layers.Dense(4), Gate(), tf.keras.layers.Dense(1)]
            self.tracker = tf.metrics.Mean(name="loss")

        def call(self, x, training=False):
            for layer in self.stack:
                x = layer(x, training=training)
            return x

        def train_step(self, batch):
            with tf.GradientTape() as tape:
                error = self(batch[0], training=True)[:, 0] - tf.cast(batch[1], tf.float32)
                loss = tf.reduce_mean(error**2) + tf.add_n(self.losses)
            self.optimizer.apply(
                tape.gradient(loss, self.trainable_weights), self.trainable_weights
            )
            self.tracker.update_state(loss)
            return {"loss": self.tracker.result()}

    model = Model()
    model.compile(tf.optimizers.Adam(tf.optimizers.schedules.CosineDecay(0.1, 10)))
    return fitted(model, *data(), batch_size=8, shuffle=False)


@variants(eager=False, traced=True)
def tape_loop(tf, folder, given):
    model = tf.keras.Sequential([tf.keras.layers.Dense(4, "relu"), tf.keras.layers.Dense(3)])
    offset = tf.Variable(0.5)
    adam, accuracy = tf.optimizers.Adam(0.05), tf.metrics.SparseCategoricalAccuracy()
    loss_of = tf.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step(x, y):
        with tf.GradientTape() as tape:
            logits = model(x + offset, training=True)
            loss = loss_of(y, logits)
        variables = [*model.trainable_variables, offset]
        adam.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        accuracy.update_state(y, logits)
        return loss

    step = tf.function(step) if given else step
    losses = [step(x, y) for x, y in _dataset(tf, *data()).batch(8).repeat(2)]
    return losses, accuracy.result(), offset, weights(model), adam.iterations


@scenario
def variables_as_arguments(tf, folder):
    a, b = tf.keras.Variable([1.0, 2.0]), tf.keras.Variable([3.0, 4.0])

    @tf.function
    def double(variable):
        return variable * 2

    with tf.GradientTape() as tape:
        y = tf.reduce_sum(tf.gather(a, [1]) * b)
    gradients = [tf.convert_to_tensor(each) for each in tape.gradient(y, [a, b])]
    return double(a), double(b), double(a), gradients, tf.is_tensor(a), tf.shape(a)


@scenario
def layers_in_a_module(tf, folder):
    module = tf.Module()
    module.layer, module.own = tf.keras.layers.Dense(2), tf.Variable(1.0)
    module.layer(tf.ones([1, 3]))
    module.weight = tf.keras.Variable([1.0])
    module.call = tf.function(lambda x: module.layer(x) * module.own + module.weight)
    module.call.get_concrete_function(tf.TensorSpec([None, 3]))
    tf.saved_model.save(module, folder)
    loaded = tf.saved_model.load(folder)
    return len(module.variables), loaded.call(tf.ones([1, 3]))


def checkpoint_keys(tf, path):
    return sorted(name for name, _ in tf.train.list_variables(path))


@scenario
def checkpoint(tf, folder):
    x, y = data()
    first, second = (dense(tf, tf.keras.layers.BatchNormalization()) for _ in range(2))
    first.train_on_batch(x, y)
    path = tf.train.Checkpoint(model=first, optimizer=first.optimizer).save(f"{folder}/ckpt")
    second.optimizer.build(second.trainable_variables)
    status = tf.train.Checkpoint(model=second, optimizer=second.optimizer).restore(path)
    status.expect_partial()
    second.train_on_batch(x, y)
    return checkpoint_keys(tf, path), weights(second), second.optimizer.iterations


@scenario
def checkpoint_before_building(tf, folder):
    class Net(tf.Module):
        def __init__(self):
            super().__init__()
            self.first, self.rest = tf.keras.layers.Dense(2), [tf.keras.layers.Dense(1)]

        def __call__(self, x):
            return self.rest[0](self.first(x))

    first, second, x = Net(), Net(), data(count=2)[0]
    expected = first(x)
    path = tf.train.Checkpoint(net=first).write(f"{folder}/ckpt")
    tf.train.Checkpoint(net=second).read(path).expect_partial()
    return checkpoint_keys(tf, path), expected, second(x)


@variants(keras="model.keras", weights="model.weights.h5", legacy="model.h5", pickle=None)
def files(tf, folder, given):
    (x, y), model, path = data(), dense(tf), f"{folder}/{given}"
    model.train_on_batch(x, y)
    if given is None:
        loaded = pickle.loads(pickle.dumps(model))
    elif "weights" in given:
        model.save_weights(path)
        loaded = dense(tf)
        loaded.optimizer.build(loaded.trainable_variables)
        loaded.load_weights(path)
    else:
        model.save(path)
        loaded = tf.keras.models.load_model(path)
    return loaded.test_on_batch(x, y), loaded.predict_on_batch(x[:2]), loaded.optimizer.iterations


def described(loaded):
    return {
        name: [list(each.structured_input_signature[1]), list(each.structured_outputs)]
        for name, each in loaded.signatures.items()
    }


@scenario
def export(tf, folder):
    layers, x = tf.keras.layers, data(count=2)[0]
    middle = [layers.Dropout(0.5), layers.Reshape([5, 1]), layers.LSTM(2)]
    model = dense(tf, layers.BatchNormalization(), *middle)
    model.export(folder)
    loaded = tf.saved_model.load(folder)
    layer = layers.TFSMLayer(folder)
    outer = tf.keras.Sequential([tf.keras.Input([4]), layer])
    outer.compile("sgd", "mse")
    before = layer(x)
    outer.train_on_batch(x, np.eye(3)[:2])
    counts = len(loaded.variables), len(loaded.trainable_variables), len(layer.trainable_weights)
    return (
        described(loaded),
        counts,
        loaded.serve(x),
        before,
        layer(x),
        checkpoint_keys(tf, f"{folder}/variables/variables"),
    )


@scenario
def export_archive(tf, folder):
    layers = tf.keras.layers
    words = layers.TextVectorization(output_sequence_length=3, vocabulary=["a", "b"])
    model = tf.keras.Sequential([layers.Embedding(4, 2), layers.Dropout(0.5)])
    model(words(["a"]))
    archive = tf.keras.export.ExportArchive()
    archive.track(model)
    archive.track(words)
    texts = [tf.TensorSpec([None], tf.string, "texts")]
    archive.add_endpoint("embed", lambda texts: model(words(texts)), texts)
    archive.add_endpoint("train", lambda texts: model(words(texts), training=True), texts)
    archive.add_variable_collection("own", model.weights)
    archive.write_out(folder)
    loaded, x = tf.saved_model.load(folder), tf.constant(["B a, c"])
    return described(loaded), loaded.embed(x), loaded.train(x), loaded.train(x), len(loaded.own)


@scenario
def saved_model_of_a_model(tf, folder):
    (x, y), model = data(), dense(tf, tf.keras.layers.Dropout(0.5))
    fitted(model, x, y, shuffle=False)
    tf.saved_model.save(model, folder)
    loaded = tf.saved_model.load(folder)
    return described(loaded), loaded.signatures["serving_default"](tf.constant(x[:2]))


@scenario
def application(tf, folder):
    model = tf.keras.applications.MobileNetV3Small((32, 32, 3), 0.25, weights=None, classes=3)
    x = data(32, 32, 3, count=4)[0] * 50
    return model.count_params(), model(x, training=True)
