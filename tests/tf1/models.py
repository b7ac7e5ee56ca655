"""Small TensorFlow 1 models. This file also runs under TensorFlow 1.15 on Python 3.7."""

import numpy as np

MODELS = {}


def model(function):
    MODELS[function.__name__] = function
    return function


def data(tf, *shape):
    """An input whose batch size is unknown."""
    values = np.random.RandomState(len(shape)).randn(*shape).astype("float32")
    return tf.placeholder_with_default(values, (None, *shape[1:]))


def flag(tf, value):
    """A value that is unknown while the graph is built."""
    return tf.placeholder_with_default(value, [None] * np.ndim(value))


def observe(tf, name, checkpoint, save):
    """Build a model, and report its names, shapes, values, gradients and updated variables."""
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = tf.nest.flatten(MODELS[name](tf))
        variables, updates = tf.global_variables(), tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        losses = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
        trained = tf.trainable_variables()
        total = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in outputs + losses])
        gradients = [tf.convert_to_tensor(g) for g in tf.gradients(total, trained)]
        if save:
            random = np.random.RandomState(0)
            for variable in variables:
                low = 0.5 if "variance" in variable.name else -0.6
                variable.load(random.uniform(low, low + 1.2, variable.shape.as_list()))
            tf.train.Saver().save(session, checkpoint, write_meta_graph=False, write_state=False)
        else:
            tf.train.Saver().restore(session, checkpoint)
        values = session.run(outputs + losses + gradients)
        session.run(updates)
        values += session.run([v for v in variables if "moving" in v.name])
        return {
            "variables": [[v.name, v.shape.as_list()] for v in variables],
            "trainable": [v.name for v in trained],
            "counts": [len(updates), len(losses)],
            "shapes": [y.shape.as_list() for y in outputs],
            "names": [y.name for y in outputs] if name.startswith("named") else [],
            "values": [[float(f"{x:.6g}") for x in np.ravel(value)] for value in values],
        }


@model
def named_dense(tf):
    x, layer = data(tf, 2, 3), tf.layers.Dense(2, name="shared")
    outputs = [tf.layers.dense(x, 2), tf.layers.dense(x, 2, tf.nn.relu), layer(x), layer(x)]
    outputs += [tf.layers.dense(x, 2, name="fc", reuse=reuse) for reuse in (None, True)]
    outputs += [tf.layers.dense(x, 2, "tanh", use_bias=False, trainable=False)]
    outputs += [tf.layers.dense(x, 2, reuse=True), tf.layers.dense(data(tf, 2, 2, 3), 2)]
    for _ in range(2):
        with tf.variable_scope("tower", reuse=tf.AUTO_REUSE), tf.name_scope("inner"):
            outputs += [tf.layers.dense(x, 1), tf.layers.Dense(1).apply(x)]
    assert [layer.name, layer.scope_name, layer.count_params()] == ["shared", "shared", 8]
    return outputs


@model
def named_image_layers(tf):
    x, layers = data(tf, 2, 4, 4, 2), tf.layers
    return [
        layers.conv2d(x, 2, 3),
        layers.conv2d(x, 1, (2, 3), 2, "SAME", activation=tf.nn.relu, name="first"),
        layers.conv2d(x, 1, 2, use_bias=False),
        layers.conv2d_transpose(x, 1, 3, 2, "same"),
        layers.separable_conv2d(x, 1, 3, depth_multiplier=2),
        layers.max_pooling2d(x, 2, 2),
        layers.max_pooling2d(x, 3, 2, "same", name="pool"),
        layers.average_pooling2d(x, [2, 3], [2, 1]),
        layers.flatten(x),
        layers.dropout(x),
        layers.batch_normalization(x),
        layers.batch_normalization(layers.flatten(x)[:, :2], training=True),
    ]


@model
def other_windows(tf):
    row, image, volume = data(tf, 2, 5, 2), data(tf, 1, 4, 4, 2), data(tf, 1, 3, 3, 3, 1)
    layers = tf.layers
    return [
        layers.conv1d(row, 2, 2, 2),
        layers.conv1d(row, 1, 2, padding="causal", dilation_rate=2),
        layers.separable_conv1d(row, 2, 2, 2, "same"),
        layers.separable_conv1d(row, 1, 2, dilation_rate=2),
        layers.conv2d(image, 1, 2, dilation_rate=2, padding="same"),
        layers.conv2d_transpose(image, 1, (3, 1), 2),
        layers.conv3d(volume, 2, 2),
        layers.conv3d_transpose(volume, 1, 2, (1, 2, 1)),
        layers.max_pooling1d(row, 2, 2, "same"),
        layers.average_pooling1d(row, 3, 1),
        layers.max_pooling3d(volume, 2, 1),
        layers.average_pooling3d(volume, 2, 2, "same"),
        layers.flatten(image, data_format="channels_first"),
        layers.dropout(row, 0.4, seed=3, training=True),
        layers.dropout(row, 0.4, [None, 1, 2], seed=4, training=flag(tf, True)),
        layers.dropout(row, training=flag(tf, False)),
    ]


@model
def batch_normalization(tf):
    image, row, normalize = data(tf, 2, 2, 2, 2), data(tf, 3, 2, 2), tf.layers.batch_normalization
    modes = [True, False, flag(tf, True), flag(tf, False)]
    return [normalize(x, momentum=0.6, training=mode) for x in (image, row) for mode in modes] + [
        normalize(image, training=True, momentum=0.5, fused=False),
        normalize(image, training=True, center=False, scale=False),
        normalize(image, training=True, trainable=False),
        normalize(row, axis=1, training=True),
        normalize(row, axis=[1, 2], training=True),
    ]


@model
def regularizers(tf):
    def penalty(x):
        return tf.reduce_sum(x * x)

    x = data(tf, 2, 3)
    first = tf.layers.dense(x, 2, kernel_regularizer=penalty, activity_regularizer=penalty)
    with tf.variable_scope("scoped", regularizer=penalty):
        second = tf.layers.dense(x, 2, name="fc")
    with tf.variable_scope("scoped", reuse=True):
        return first, second, tf.layers.dense(x, 2, name="fc", kernel_regularizer=penalty)


@model
def own_layer(tf):
    class ScaledDense(tf.layers.Layer):
        def build(self, shape):
            self.inner = tf.layers.Dense(2)
            self.scale = self.add_variable("scale", [shape[-1]])

        def call(self, x):
            return self.inner(x * self.scale) + tf.get_variable("shift", [])

    layer, x = ScaledDense(), data(tf, 2, 3)
    outputs = [layer(x), layer(x + 1), ScaledDense()(x)]
    assert [v.name for v in layer.trainable_weights] == ["scaled_dense/scale:0"]
    return outputs


def _cells(tf):
    cells = tf.nn.rnn_cell
    return [
        cells.BasicRNNCell(2),
        cells.GRUCell(2),
        cells.BasicLSTMCell(2, forget_bias=0.5),
        cells.LSTMCell(3, True, cell_clip=0.3, num_proj=2, proj_clip=0.05),
        cells.LSTMCell(2, state_is_tuple=False, activation=tf.nn.relu, name="joined"),
        cells.MultiRNNCell(
            [cells.ResidualWrapper(cells.GRUCell(2)), cells.DropoutWrapper(cells.LSTMCell(1))]
        ),
        cells.MultiRNNCell([cells.DeviceWrapper(cells.GRUCell(2), "/cpu:0")] * 2, False),
    ]


@model
def dynamic(tf):
    x = data(tf, 2, 4, 2)
    return [
        tf.nn.dynamic_rnn(
            cell, x, flag(tf, [3, 0]) if i % 2 else None, dtype=tf.float32, scope=f"net{i}"
        )
        for i, cell in enumerate(_cells(tf))
    ]


@model
def unrolled(tf):
    x = tf.unstack(data(tf, 2, 3, 2), axis=1)
    return [
        tf.nn.static_rnn(cell, x, None, tf.float32, None if i % 2 else flag(tf, [1, 2]), f"net{i}")
        for i, cell in enumerate(_cells(tf))
    ]


@model
def named_dynamic(tf):
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicLSTMCell(2) for _ in range(2)])
    x, state = data(tf, 2, 3, 2), cell.zero_state(2, tf.float32)
    outputs = [tf.nn.dynamic_rnn(cell, x, initial_state=state)[0] for _ in range(2)]
    assert len(cell.weights) == 4
    return outputs, state


@model
def bidirectional(tf):
    x, cells = data(tf, 3, 3, 2), tf.nn.rnn_cell
    looped, unrolled = tf.nn.bidirectional_dynamic_rnn, tf.nn.static_bidirectional_rnn
    options = {"dtype": tf.float32, "sequence_length": flag(tf, [2, 3, 1])}
    steps = tf.unstack(x, axis=1)
    return [
        looped(cells.GRUCell(2), cells.LSTMCell(1), x, **options),
        looped(cells.GRUCell(1), cells.GRUCell(1), x, dtype=tf.float32, time_major=True, scope="a"),
        unrolled(cells.GRUCell(2), cells.LSTMCell(1), steps, scope="b", **options),
        unrolled(cells.GRUCell(1), cells.GRUCell(1), steps, dtype=tf.float32, scope="c"),
    ]


@model
def own_cells(tf):
    class Leaky(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 2

        def call(self, x, state):
            state = state * tf.get_variable("leak", [2]) + tf.layers.dense(x, 2)
            return state, state

    class Oldest(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 2

        def __init__(self):
            pass

        def __call__(self, x, state, scope=None):
            with tf.variable_scope(scope or "Oldest"):
                state = tf.tanh(state + x * tf.get_variable("w", [2]))
            return state, state

    x = data(tf, 2, 3, 2)
    return [
        tf.nn.dynamic_rnn(Leaky(), x, dtype=tf.float32),
        tf.nn.dynamic_rnn(Oldest(), x, dtype=tf.float32),
        tf.nn.static_rnn(Leaky(), tf.unstack(x, axis=1), dtype=tf.float32, scope="a"),
        tf.nn.static_rnn(Oldest(), tf.unstack(x, axis=1), dtype=tf.float32, scope="a"),
    ]


@model
def cell_dropout(tf):
    x, cells = data(tf, 2, 3, 2), tf.nn.rnn_cell
    fresh = cells.DropoutWrapper(cells.LSTMCell(3), 0.7, flag(tf, 0.6), 0.5, seed=1)
    fixed = cells.DropoutWrapper(cells.GRUCell(3), 0.7, 0.6, 0.5, True, 2, tf.float32, seed=2)
    # Parallel iterations would draw in any order.
    return [tf.nn.dynamic_rnn(cell, x, None, None, tf.float32, 1) for cell in (fresh, fixed)]


@model
def named_slim(tf):
    slim, x = tf.contrib.slim, data(tf, 2, 4, 4, 2)
    normalized = {"normalizer_fn": slim.batch_norm, "normalizer_params": {"decay": 0.5}}
    with slim.arg_scope([slim.conv2d], weights_regularizer=slim.l2_regularizer(0.1)) as scope:
        first = slim.repeat(x, 2, slim.conv2d, 2, [3, 3], scope="block")
    with slim.arg_scope(scope), slim.arg_scope([slim.conv2d], padding="VALID", **normalized):
        second = slim.conv2d(x, 2, 2, stride=2)
    flat = slim.flatten(slim.max_pool2d(x, 2))
    outputs = [
        first,
        second,
        flat,
        slim.avg_pool2d(x, [3, 3], 1, scope="pool"),
        slim.conv2d_transpose(x, 1, 2, 2, activation_fn=None),
        slim.stack(flat, slim.fully_connected, [2, 1], scope="fc"),
        slim.fully_connected(flat, 1, None, biases_initializer=None),
        slim.fully_connected(flat, 1, None, weights_regularizer=slim.l1_l2_regularizer(0.1, 0.2)),
        slim.dropout(flat, is_training=False),
        slim.batch_norm(x, scale=True, is_training=False),
    ]
    assert len(slim.get_model_variables()) == len(slim.get_variables_to_restore()) == 21
    return outputs


@model
def contrib(tf):
    layers, x = tf.contrib.layers, data(tf, 2, 3, 2)
    ids, weights = tf.constant([[0, 1, 1], [1, 0, 1]]), tf.constant([[1.0, 1, 0], [1, 0.5, 1]])
    steps = [tf.unstack(value, axis=1) for value in (x, ids, weights)]
    old, cell = tf.contrib.legacy_seq2seq, tf.contrib.rnn.GRUCell(2)
    return [
        layers.layer_norm(x),
        layers.batch_norm(x, decay=0.5, activation_fn=tf.tanh),
        layers.batch_norm(x[:, 0], decay=0.5, scale=True, is_training=flag(tf, True)),
        layers.batch_norm(x[:, 0], decay=0.5, updates_collections=None),
        layers.dropout(x, 0.7, seed=1),
        layers.embed_sequence(ids, 2, 2),
        layers.one_hot_encoding(ids, 2),
        layers.apply_regularization(layers.l1_regularizer(0.5), [x, x * x]),
        layers.xavier_initializer(seed=1)([2, 3]),
        layers.xavier_initializer(False, seed=1)([2, 3]),
        layers.variance_scaling_initializer(seed=2)([2, 1, 3]),
        layers.variance_scaling_initializer(1.0, "FAN_OUT", True, seed=2)([2, 3]),
        tf.contrib.seq2seq.sequence_loss(x, ids, weights),
        tf.contrib.seq2seq.sequence_loss(x, ids, weights, average_across_timesteps=False),
        tf.contrib.seq2seq.sequence_loss(x, ids, weights, False, False),
        old.sequence_loss_by_example(*steps),
        old.sequence_loss(*steps),
        old.rnn_decoder(steps[0], cell.zero_state(2, tf.float32), cell, lambda y, i: y * i),
    ]


@model
def raw_loop(tf):
    x, cell, lengths = data(tf, 2, 2), tf.nn.rnn_cell.LSTMCell(2), flag(tf, [1, 3])

    def loop(time, output, state, total):
        if output is None:
            return time >= lengths, x, cell.zero_state(tf.shape(x)[0], tf.float32), None, 0.0
        return time >= lengths, output + x, state, output, total + tf.reduce_sum(output)

    outputs, state, total = tf.nn.raw_rnn(cell, loop)
    return outputs.stack(), state, total
