"""Steps of products, convolutions and pooling, and large ones for particular kernels."""

from tests.properties.steps.parts import AXES, Blanks, axis_of, step

FORMATS = {1: "NWC", 2: "NHWC", 3: "NDHWC"}


def finished(g, product):
    """A product with what the compiler may fuse into it."""
    y = g.let(product, offered=False)
    form = g.choice(["{x}", "{x} + {bias}", "tf.nn.bias_add({x}, {bias})", "{x} * 0.25 + {same}"])
    activations = ["tf.nn.relu", "tf.nn.relu6", "tf.tanh", "tf.nn.leaky_relu", "tf.identity"]
    if y.kind != "f":
        return f"tf.identity({y})"
    return f"{g.choice(activations)}({form.format_map(Blanks(g, y))})"


@step(6)
def matmul(g):
    x, flip_x, flip_y = g.pick("fffffffic", range(2, 5)), g.chance(0.3), g.chance(0.3)
    g.need(x.rank > 1)
    batch = [1 if g.chance(0.3) else size for size in x.shape[g.choice([0, 0, 1, 2]) : -2]]
    sizes = [x.shape[-1 - flip_x], g.choice(g.sizes)]
    y = g.like(batch + sizes[:: -1 if flip_y else 1], x.dtype)
    return finished(g, f"tf.matmul({x}, {y}, {flip_x}, {flip_y})")


@step(2.5)
def einsum(g):
    x = g.pick("f", AXES)
    sizes = dict(zip("abcde", x.shape, strict=False)) | {"n": g.choice(g.sizes)}
    left, right = "abcde"[: x.rank], g.sample(list(sizes), g.randint(1, min(3, len(sizes))))
    letters = sorted({*left, *right})
    result = "".join(g.sample(letters, g.randint(0, len(letters))))
    y = g.like([sizes[letter] for letter in right], x.dtype)
    if g.chance(0.3):
        shared = [letter for letter in right if letter in left]
        axes = [[*map(left.index, shared)], [*map(right.index, shared)]]
        return f"tf.tensordot({x}, {y}, {axes})"
    return finished(g, f"tf.einsum('{left},{''.join(right)}->{result}', {x}, {y})")


def images(g, rank=4):
    if g.chance(0.7):
        return g.pick("f", [rank], lambda x: x.rank == rank and min(x.shape[1:-1]) > 1)
    sides = [g.randint(3, 9) for _ in range(rank - 2)]
    return g.fresh([g.choice(g.sizes), *sides, g.choice([1, 2, 3, 4, 8, 17])], g.dtype("f"))


def must_fit(g, x, window, padding):
    """A window that is one too large gives an empty result eagerly, but cannot be traced."""
    sides = [g.resized.get(side, side) for side in x.shape[1:-1]], x.shape[1:-1]
    g.need(
        padding == "SAME" or all(n <= min(rest) for n, *rest in zip(window, *sides, strict=True))
    )


@step(5)
def convolution(g):
    spatial = g.choice([1, 2, 2, 2, 2, 3])
    x, padding = images(g, spatial + 2), g.choice(["SAME", "VALID"])
    window, channels = [g.randint(1, 3) for _ in range(spatial)], x.shape[-1]
    stride, dilation = g.choice([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2 if spatial < 3 else 1)])

    def spread(size):
        return size if spatial == 1 else [1, *[size] * spatial, 1]

    must_fit(g, x, [(size - 1) * dilation + 1 for size in window], padding)
    filters, how = g.choice([1, 2, 5, 16]), g.choice(["plain", "plain", "depthwise", "transposed"])
    if how == "depthwise" and spatial == 2:
        w = g.fresh([*window, channels, g.randint(1, 2)], x.dtype)
        g.need(x.shape[0])  # TensorFlow leaves the filter's gradient of an empty batch unwritten.
        w, strides = f"tf.ensure_shape({w}, {w.shape})", spread(stride)
        call = f"depthwise_conv2d({x}, {w}, {strides}, {padding!r}, dilations={[dilation] * 2})"
    elif how == "transposed":
        w = g.fresh([*window, filters, channels], x.dtype)
        extra = [(size - 1) * (padding == "VALID") for size in window]
        sides = [(n - 1) * stride + 1 + e for n, e in zip(x.shape[1:-1], extra, strict=True)]
        shape = f"tf.stack([tf.shape({x})[0], *{[*sides, filters]}])"
        call = f"conv{spatial}d_transpose({x}, {w}, {shape}, {stride}, {padding!r})"
    else:
        groups = 2 if channels % 2 == 0 and spatial == 2 and g.chance(0.15) else 1
        w = g.fresh([*window, channels // groups, filters * groups], x.dtype)
        if spatial == 2 and g.chance(0.2):
            padding = [[0, 0], *[[g.randint(0, 2), g.randint(0, 2)] for _ in window], [0, 0]]
        call = (
            f"conv{spatial}d({x}, {w}, {spread(stride)}, {padding!r}, dilations={spread(dilation)})"
        )
    return finished(g, f"tf.nn.{call}")


@step(3)
def pooling(g):
    spatial = g.choice([1, 2, 2, 2, 3])
    x, how = images(g, spatial + 2), g.choice(["max", "avg"])
    window, strides = ([g.randint(1, 3) for _ in range(spatial)] for _ in range(2))
    padding = g.choice(["SAME", "VALID"])
    must_fit(g, x, window, padding)
    if spatial == 3:  # With a longer stride, TensorFlow's windows are not those of its gradient.
        strides = [*map(min, strides, window)]
    return f"tf.nn.{how}_pool({x}, {window}, {strides}, {padding!r}, {FORMATS[spatial]!r})"


@step(1, "rough")  # These work in float32, whatever they are given.
def image_op(g):
    x, size = images(g), [g.randint(1, 9), g.randint(1, 9)]
    return f"tf.image.resize({x}, {size}, {g.choice(['bilinear', 'nearest'])!r})"


@step(1, "rough")
def batch_norm(g):
    x = images(g)
    scale, shift, mean = (g.like(x.shape[-1:], "float32") for _ in range(3))
    moments = f"{mean}, 1 + {mean} * {mean}, 0.1, is_training={g.chance(0.5)}"
    return f"tf.compat.v1.nn.fused_batch_norm({x}, {scale}, {shift}, {moments})[0]"


@step(1)
def linear_algebra(g):
    x = g.pick("f", [2, 3], lambda x: x.rank > 1 and x.shape[-2] < 9 and x.dtype[-2:] != "16")
    unit = f"tf.eye(tf.shape({x})[-2], dtype={x}.dtype)"
    square = g.let(
        f"tf.matmul({x}, {x}, transpose_b=True) * {0.1 / (x.shape[-1] or 1):.2g} + {unit}"
    )
    form = g.choice(["inv({0})", "cholesky({0})", "det({0})", "logdet({0})", "solve({0}, {1})"])
    return "tf.linalg." + form.format(square, x)


def sparse_layers(g):
    """A ReLU's output into a product that is large enough to skip zeros."""
    rows, inner, columns = g.randint(64, 99), g.randint(256, 300), g.randint(128, 150)
    x, w = g.fresh([rows, 20], "float32"), g.fresh([20, inner], "float32")
    hidden = g.let(f"tf.nn.relu({x} @ {w} * 0.2 - 0.5)")
    return finished(g, f"{hidden} @ {g.fresh([inner, columns], 'float32')} * 0.1")


def winograd_layer(g):
    channels, filters = g.choice([32, 40]), g.choice([32, 48, 35])
    x = g.fresh([2, g.randint(15, 20), g.randint(15, 20), channels], "float32")
    w, padding = g.fresh([3, 3, channels, filters], "float32"), g.choice(["SAME", "VALID"])
    return finished(g, f"tf.nn.conv2d({x}, {w}, 1, {padding!r}) * 0.06")


def threaded_rows(g):
    x = g.fresh([g.randint(200, 400), g.randint(200, 370)], g.floats[0])
    return f"tf.nn.softmax({x} * {g.partner(x)}, {axis_of(g, x)})"


LARGE = [sparse_layers, winograd_layer, threaded_rows]
