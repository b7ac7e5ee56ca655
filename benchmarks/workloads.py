"""The speed workloads, as ordinary TensorFlow programs.

Each builder takes the framework module and a `compiled` decorator (`tf.function`, with or
without XLA) and returns a step. A step runs one unit of work and returns a NumPy value, so
nothing can be left pending. Weights come from a seeded NumPy generator: the first results
of two frameworks must agree.
"""

import itertools
import json
import os
from pathlib import Path

import numpy as np

WORKLOADS = {}


def workload(group, target):
    """`target` is the speed to reach, as a multiple of TensorFlow's best set-up."""

    def register(build):
        WORKLOADS[build.__name__] = (group, build, target)
        return build

    return register


class Weights:
    """Seeded variables, inputs and a written-out Adam step."""

    def __init__(self, tf):
        self.tf, self.rng, self.variables = tf, np.random.default_rng(0), []

    def array(self, *shape, scale=1.0):
        return (self.rng.standard_normal(shape) * scale).astype(np.float32)

    def input(self, *shape):
        return self.tf.constant(self.array(*shape))

    def labels(self, classes, *shape):
        return self.tf.constant(self.rng.integers(0, classes, shape))

    def variable(self, value):
        self.variables.append(self.tf.Variable(value))
        return self.variables[-1]

    def kernel(self, *shape, fan_in=None):
        return self.variable(self.array(*shape, scale=(fan_in or np.prod(shape[:-1])) ** -0.5))

    def filled(self, size, value=0.0):
        return self.variable(np.full(size, value, np.float32))

    def adam_step(self, loss_fn):
        tf = self.tf
        slots = [[tf.Variable(tf.zeros_like(v)) for _ in range(2)] for v in self.variables]

        def step(*batch):
            with tf.GradientTape() as tape:
                loss = loss_fn(*batch)
            grads = tape.gradient(loss, self.variables)
            for v, g, (m, s) in zip(self.variables, grads, slots, strict=True):
                m.assign(0.9 * m + 0.1 * g)
                s.assign(0.999 * s + 0.001 * g * g)
                v.assign_sub(1e-5 * m / (tf.sqrt(s) + 1e-4))
            return loss

        return step


def cross_entropy(tf, labels, logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def layer_norm(tf, x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def mlp_step(tf, batch, sizes):
    w = Weights(tf)
    layers = [(w.kernel(a, b), w.filled(b)) for a, b in itertools.pairwise(sizes)]

    def loss(x, y):
        for kernel, bias in layers[:-1]:
            x = tf.nn.relu(x @ kernel + bias)
        return cross_entropy(tf, y, x @ layers[-1][0] + layers[-1][1])

    return w.adam_step(loss), w.input(batch, sizes[0]), w.labels(sizes[-1], batch)


@workload("overhead", 15)
def eager_small_ops(tf, compiled):
    x = Weights(tf).input(16)

    def step():
        y = x
        for _ in range(25):
            y = tf.tanh(y * x + x) - x
        return y.numpy()

    return step


@workload("overhead", 10)
def eager_mlp_train(tf, compiled):
    step, x, y = mlp_step(tf, 32, [64, 64, 10])
    return lambda: step(x, y).numpy()


@workload("overhead", 20)
def function_call(tf, compiled):
    x, fn = Weights(tf).input(16), compiled(lambda x: x * x + 1.0)
    return lambda: fn(x).numpy()


@workload("overhead", 8)
def session_run(tf, compiled):
    w = Weights(tf)
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None, 16])
        y = tf.nn.softmax(x @ w.input(16, 4))
        session = tf.compat.v1.Session()
    feed = {x: w.array(1, 16)}
    return lambda: session.run(y, feed)


@workload("loops", 4)
def map_fn_rows(tf, compiled):
    w = Weights(tf)
    x, kernel = w.input(2000, 32), w.input(32, 32)
    fn = compiled(lambda x: tf.map_fn(lambda r: tf.nn.softmax(tf.linalg.matvec(kernel, r)), x))
    return lambda: fn(x).numpy()


@workload("loops", 1.0)
def scalar_while(tf, compiled):
    def spring(i, x, v):
        return i + 1, x + 1e-3 * v, v - 1e-3 * (x + 0.1 * v)

    fn = compiled(lambda n, x: tf.while_loop(lambda i, *_: i < n, spring, (0, x, 0.0))[1])
    n, x = tf.constant(5000), tf.constant(1.0)
    return lambda: fn(n, x).numpy()


@workload("train", 1.8)
def mlp_train(tf, compiled):
    step, x, y = mlp_step(tf, 128, [784, 512, 256, 10])
    step = compiled(step)
    return lambda: step(x, y).numpy()


@workload("train", 1.6)
def cnn_train(tf, compiled):
    w = Weights(tf)
    widths = [(3, 32), (32, 64), (64, 128)]
    layers = [(w.kernel(3, 3, a, b), w.filled(b, 1.0), w.filled(b)) for a, b in widths]
    head = w.kernel(4 * 4 * 128, 10)

    def loss(x, y):
        for kernel, scale, offset in layers:
            x = tf.nn.conv2d(x, kernel, 1, "SAME")
            mean, variance = tf.nn.moments(x, [0, 1, 2])
            x = tf.nn.relu(tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        return cross_entropy(tf, y, tf.reshape(x, [64, -1]) @ head)

    step, x, y = compiled(w.adam_step(loss)), w.input(64, 32, 32, 3), w.labels(10, 64)
    return lambda: step(x, y).numpy()


@workload("train", 1.35)
def transformer_train(tf, compiled):
    w = Weights(tf)
    shapes = [(256, 768), (256, 256), (256, 1024), (1024, 256)]
    blocks = [[w.kernel(*shape) for shape in shapes] for _ in range(2)]
    head = w.kernel(256, 100)
    future = tf.constant(np.triu(np.full((128, 128), -1e9, np.float32), 1))

    def loss(x, y):
        for qkv, out, up, down in blocks:
            q, k, v = tf.unstack(tf.reshape(layer_norm(tf, x) @ qkv, [8, 128, 3, 4, 64]), axis=2)
            scores = tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", q, k) / 8.0 + future)
            x += tf.reshape(tf.einsum("bhqk,bkhd->bqhd", scores, v), [8, 128, 256]) @ out
            x += tf.nn.gelu(layer_norm(tf, x) @ up, approximate=True) @ down
        return cross_entropy(tf, y, x @ head)

    step, x, y = compiled(w.adam_step(loss)), w.input(8, 128, 256), w.labels(100, 8, 128)
    return lambda: step(x, y).numpy()


@workload("train", 2.2)
def lstm_train(tf, compiled):
    w = Weights(tf)
    kernel, bias, head = w.kernel(64 + 128, 512), w.filled(512), w.kernel(128, 10)

    def loss(x, y):
        def cell(t, h, c):
            i, f, g, o = tf.split(tf.concat([x[t], h], 1) @ kernel + bias, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            return t + 1, tf.sigmoid(o) * tf.tanh(c), c

        start = (0, tf.zeros([32, 128]), tf.zeros([32, 128]))
        _, h, _ = tf.while_loop(lambda t, *_: t < 50, cell, start, maximum_iterations=50)
        return cross_entropy(tf, y, h @ head)

    step, x, y = compiled(w.adam_step(loss)), w.input(50, 32, 64), w.labels(10, 32)
    return lambda: step(x, y).numpy()


@workload("train", 1.5)
def embedding_train(tf, compiled):
    """Bags of words from a table of 200,000 rows, of which Adagrad updates only those read."""
    w = Weights(tf)
    table, head = w.kernel(200_000, 64, fan_in=1), w.kernel(64, 10)
    squares = w.filled((200_000, 64), 0.1)

    @compiled
    def step(words, y):
        with tf.GradientTape() as tape:
            loss = cross_entropy(tf, y, tf.reduce_mean(tf.gather(table, words), 1) @ head)
        rows, dense = tape.gradient(loss, [table, head])
        squares.scatter_add(tf.IndexedSlices(tf.square(rows.values), rows.indices))
        scaled = rows.values * tf.math.rsqrt(tf.gather(squares, rows.indices))
        table.scatter_sub(tf.IndexedSlices(10 * scaled, rows.indices))
        head.assign_sub(0.01 * dense)
        return loss

    batches = itertools.cycle([(w.labels(200_000, 256, 20), w.labels(10, 256)) for _ in range(50)])
    return lambda: step(*next(batches)).numpy()


def frozen_conv(tf, w, x, size, width, stride=1, depthwise=False):
    """A convolution and an inference batch norm over constants, as in a frozen graph."""
    depth = x.shape[-1]
    if depthwise:
        kernel = w.array(size, size, depth, 1, scale=1 / size)
        x = tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], "SAME")
    else:
        kernel = w.array(size, size, depth, width, scale=(size * size * depth) ** -0.5)
        x = tf.nn.conv2d(x, kernel, stride, "SAME")
    scale, offset, mean, variance = (w.array(width, scale=0.05) + c for c in (1, 0, 0, 1))
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]


def resnet50(tf, x):
    w = Weights(tf)
    x = tf.nn.max_pool2d(tf.nn.relu(frozen_conv(tf, w, x, 7, 64, 2)), 3, 2, "SAME")
    for width, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            stride = 1 if block else first_stride
            y = tf.nn.relu(frozen_conv(tf, w, x, 1, width))
            y = tf.nn.relu(frozen_conv(tf, w, y, 3, width, stride))
            y = frozen_conv(tf, w, y, 1, 4 * width)
            x = tf.nn.relu(y + (x if block else frozen_conv(tf, w, x, 1, 4 * width, stride)))
    return tf.reduce_mean(x, [1, 2]) @ w.array(2048, 1000, scale=0.02)


def mobilenet_v2(tf, x):
    w = Weights(tf)
    x = tf.nn.relu6(frozen_conv(tf, w, x, 3, 32, 2))
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    for expand, width, blocks, first_stride in [*stages, (6, 160, 3, 2), (6, 320, 1, 1)]:
        for block in range(blocks):
            wide, stride = expand * x.shape[-1], 1 if block else first_stride
            y = tf.nn.relu6(frozen_conv(tf, w, x, 1, wide)) if expand > 1 else x
            y = tf.nn.relu6(frozen_conv(tf, w, y, 3, wide, stride, depthwise=True))
            y = frozen_conv(tf, w, y, 1, width)
            x = x + y if block else y
    x = tf.nn.relu6(frozen_conv(tf, w, x, 1, 1280))
    return tf.reduce_mean(x, [1, 2]) @ w.array(1280, 1000, scale=0.03)


@workload("infer", 1.4)
def resnet50_infer(tf, compiled):
    x, fn = Weights(tf).input(1, 224, 224, 3), compiled(lambda x: resnet50(tf, x))
    return lambda: fn(x).numpy()


@workload("infer", 2.5)
def mobilenet_v2_infer(tf, compiled):
    x, fn = Weights(tf).input(1, 224, 224, 3), compiled(lambda x: mobilenet_v2(tf, x))
    return lambda: fn(x).numpy()


def mtcnn_faces(tf, compiled):
    """A published face detector: a TF1 loop over image scales, with shapes that depend on data."""
    folder = Path(os.environ["MTCNN_FOLDER"])
    case, arrays = json.loads((folder / "case.json").read_text()), np.load(folder / "io.npz")
    feed = {name: arrays[key] for name, key in case["inputs"].items()}
    with tf.Graph().as_default():
        graph_def = tf.compat.v1.GraphDef.FromString((folder / case["path"]).read_bytes())
        tf.import_graph_def(graph_def, name="")
        session = tf.compat.v1.Session()
    return lambda: session.run("box:0", feed)


# The model is other people's and is not in this repository. Its folder holds the frozen graph,
# `io.npz`, and a `case.json` with the graph's `path` and the array for each of its `inputs`.
if "MTCNN_FOLDER" in os.environ:
    workload("infer", 1.5)(mtcnn_faces)


@workload("infer", 1.5)
def changing_lengths(tf, compiled):
    """A server's load: 500 sequence lengths in turn, twenty a step."""
    w = Weights(tf)
    tokens, up, down = w.array(520, 128), w.input(128, 256) / 11, w.input(256, 128) / 16

    def encode(x):
        x += tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 11) @ x
        return tf.reduce_mean(layer_norm(tf, x + tf.nn.relu(x @ up) @ down), 0)

    fn = tf.function(encode, input_signature=[tf.TensorSpec([None, 128])])
    offsets = itertools.cycle(range(1, 26))
    return lambda: sum(fn(tokens[:n]).numpy() for n in range(next(offsets), 501, 25))


@workload("kernels", 1.2)
def gelu_layer_norm(tf, compiled):
    x = Weights(tf).input(2048, 1024)
    fn = compiled(lambda x: layer_norm(tf, x + tf.nn.gelu(x, approximate=True)))
    return lambda: fn(x).numpy()


@workload("kernels", 1.1)
def matmul_1024(tf, compiled):
    w = Weights(tf)
    a, b, fn = w.input(1024, 1024), w.input(1024, 1024), compiled(lambda a, b: a @ b)
    return lambda: fn(a, b).numpy()
