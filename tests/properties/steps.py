"""The steps that random programs are made of.

A step takes a `generator.Writer`, and returns an expression or adds lines itself. Its traits are:
`rough` (its gradient is not the derivative), `sized` (a shape depends on data, so XLA cannot compile
it), `stateful` (it updates a variable or a random stream) and `nested`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    write: Callable
    weight: float
    traits: frozenset


STEPS = []
FORMATS = {1: "NWC", 2: "NHWC", 3: "NDHWC"}
AXES = range(1, 5)  # The ranks that have an axis.


def step(weight, *traits):
    def register(write):
        STEPS.append(Step(write, weight, frozenset(traits)))
        return write

    return register


def axis_of(g, x):
    slack = g.chance(g.wild / 2) or not x.rank
    return g.randrange(-x.rank - slack, x.rank + slack)


def indices(g, shape, limit):
    """An expression for indices below a limit. Few are constants, so that kernels must read them."""
    g.need(limit or g.chance(g.wild))
    source = g.like(shape, g.choice(["int32", "int64"]))
    return f"{source} % {max(1, limit) + g.chance(g.wild)}"


class Blanks(dict):
    """Fills in the blanks of a form, for an operand `x`. A blank that recurs has one value."""

    def __init__(self, g, x):
        super().__init__(x=x)
        self.g, self.x = g, x

    def __missing__(self, key):
        g, x = self.g, self.x

        def axes():
            chosen = g.sample(range(x.rank), g.randint(0, x.rank))
            return [axis - x.rank * g.chance(0.4) for axis in chosen]

        self[key] = {
            "y": lambda: g.partner(x),
            "z": lambda: g.partner(x),
            "same": lambda: g.like(x.shape, x.dtype),
            "bias": lambda: g.like(x.shape[-1:], x.dtype),
            "mask": lambda: g.partner(x, "bool"),
            "rows": lambda: g.like(x.shape[:1], "bool"),
            "labels": lambda: indices(g, x.shape[:-1], x.shape[-1] if x.rank else 1),
            "picks": lambda: indices(g, [3], x.shape[0] if x.rank else 1),
            "lengths": lambda: indices(g, x.shape[:1], min([4, *x.shape[1:2]]) + 1),
            "number": lambda: g.choice([0, 1, 2, 3] + [-1, 0.5, -1.5, 1.0] * (x.kind in "fc")),
            "axis": lambda: axis_of(g, x),
            "axes": lambda: None if g.chance(0.2) else axes(),
            "some_axes": axes,
            "order": lambda: g.sample(range(x.rank), x.rank),
            "pads": lambda: [[g.randint(0, 2), g.randint(0, 1)] for _ in x.shape],
            "multiples": lambda: [g.choice([1, 1, 2, 3]) for _ in x.shape],
            "flag": lambda: g.chance(0.5),
            "other_flag": lambda: g.chance(0.5),
            "k": lambda: g.randint(1, 3),
            "shift": lambda: g.randint(-3, 3),
            "float": lambda: "tf." + g.dtype("f"),
            "integer": lambda: "tf." + g.dtype("i"),
            "index": lambda: g.choice(["tf.int32", "tf.int64"]),
            "seed": lambda: [g.randrange(99), g.randrange(99)],
            "unique": lambda: g.name(""),
        }[key]()
        return self[key]


def forms(weight, kinds, texts, *traits, ranks=range(5)):
    """Register forms, separated by semicolons or lines, for an `x` of these kinds and ranks."""
    texts = [text.strip() for text in texts.strip().replace("\n", ";").split(";")]
    step(weight, *traits)(lambda g: g.choice(texts).format_map(Blanks(g, g.pick(kinds, ranks))))


def each(form, names):
    return ";".join(form.replace("@", name) for name in names.split())


# Elementwise.
forms(7, "f", each("tf.@({x})", "tanh sigmoid sin cos atan asinh exp nn.relu nn.relu6 nn.elu nn.selu"))
forms(3, "f", each("tf.nn.@({x})", "softplus softsign silu leaky_relu"))
forms(2, "f", each("tf.math.@({x})", "erf erfc expm1 log_sigmoid sinh cosh floor ceil round"))
forms(2, "f", each("tf.math.@(0.5 + {x} * {x})", "log log1p sqrt rsqrt reciprocal lgamma"))
forms(3, "fffic", each("tf.@({x})", "abs negative square sign identity zeros_like ones_like"))
forms(14, "fffic", each("{x} @ {y}; {x} @ {number}; {number} @ {x}; {y} @ {x}", "+ - *"))
forms(3, "ffi", each("tf.math.@({x}, {y})", "maximum minimum squared_difference"))
forms(
    5,
    "f",
    """{x} / (1 + tf.square({y})); {x} ** {k}; (0.5 + tf.abs({x})) ** tf.tanh({y}); {x} * {y} + {z}
    tf.add_n([{x}, {same}, {x}]); tf.clip_by_value({x}, -0.5, 1.0); tf.atan2({x}, 1 + {y} * {y})
    tf.math.divide_no_nan({x}, tf.floor({y})); tf.math.xlogy({x}, 1 + {y} * {y}); {x} % 1.5
    {x} // 0.75; tf.math.multiply_no_nan({x}, {y})
    tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid({same}), {x})""",
)
forms(2, "i", each("{x} @ {k}; {x} @ (tf.abs({y}) % 5 + 1); {x} @ -2", "// %") + "; {x} ** {k}")
forms(1, "i", each("tf.bitwise.bitwise_@({x}, {y})", "and or xor") + "; tf.bitwise.invert({x})")
forms(3, "ffi", each("{x} @ {y}; {x} @ {number}", "< <= > >=") + "; tf.equal({x}, {y})")
forms(1, "b", "{x} & {y}; {x} | {y}; {x} ^ {y}; ~{x}; tf.not_equal({x}, {y})")
forms(3, "ffi", "tf.where({mask}, {x}, {y}); tf.where({x} > {y}, {x}, {z}); tf.where({mask}, {x}, 1)")
forms(4, "fib", "tf.cast({x}, {float}); tf.cast({x}, {float}); tf.cast({x}, tf.bool)")
forms(1, "f", "tf.cast({x}, {index}); tf.cast(tf.abs({x}), {integer})")
forms(1, "ib", "tf.cast(tf.cast({x}, {index}), {integer})")
# TensorFlow rounds the constants of gelu to float32.
forms(0.7, "f", "tf.nn.gelu(tf.cast({x}, tf.float32), approximate={flag})", "rough")
forms(1, "f", "tf.stop_gradient({x}); tf.complex({x}, {same})", "rough")
forms(0.5, "c", each("tf.math.@({x})", "real imag conj abs exp"), "rough")
forms(0.3, "i", "{x} / {k}", "rough")

# Reductions.
forms(7, "fffi", each("tf.reduce_@({x}, {axes}, {flag})", "sum sum mean mean max min"))
forms(1, "b", each("tf.reduce_@({x}, {axes}, {flag})", "any all"))
forms(
    3,
    "f",
    """tf.reduce_logsumexp({x}, {axes}, {flag}); tf.math.reduce_variance({x}, {axes}, {flag})
    tf.reduce_prod(tf.cos({x} * 0.3), {axes}, {flag}); tf.nn.l2_loss({x})
    {x} - tf.reduce_mean({x}, {axes}, keepdims=True); tf.math.count_nonzero({x}, {axes})
    tf.math.l2_normalize({x}, {axes}, epsilon=0.01)""",
)
forms(
    5,
    "f",
    """tf.nn.softmax({x}); tf.nn.softmax({x}, {axis}); tf.nn.log_softmax({x}, {axis})
    tf.nn.bias_add({x}, {bias}); tf.nn.sparse_softmax_cross_entropy_with_logits({labels}, {x})
    tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax({same}), {x})
    tf.nn.batch_normalization({x}, *tf.nn.moments({x}, [{axis}], keepdims=True), {bias}, None, 0.1)
    tf.math.cumprod(0.9 + 0.1 * tf.cos({x}), {axis}, {flag}, {other_flag})""",
    ranks=AXES,
)
forms(
    3,
    "ffi",
    """tf.argmax({x}, {axis}); tf.argmin({x}, {axis}, {index}); tf.sort({x}, {axis})
    tf.cumsum({x}, {axis}, {flag}, {other_flag}); tf.math.top_k({x}, {k}).values""",
    ranks=AXES,
)

# Movement.
forms(
    6,
    "ffffibc",
    """tf.transpose({x}, {order}); tf.transpose({x}); tf.reshape({x}, [-1]); tf.expand_dims({x}, -1)
    tf.reshape({x}, tf.reverse(tf.shape({x}), [0])); tf.reshape({x}, [{k}, -1]); tf.squeeze({x}[None], 0)
    tf.stack([{x}, {same}], {axis}); tf.tile({x}, {multiples}); tf.reverse({x}, {some_axes})
    tf.broadcast_to({x}, tf.broadcast_dynamic_shape(tf.shape({x}), tf.shape({y})))
    tf.fill(tf.shape({y}), tf.reshape({x}, [-1])[0]); tf.shape({x}, {index}); tf.size({x})""",
)
forms(
    6,
    "ffffib",
    """tf.concat([{x}, {same}, {x}], {axis}); tf.concat([{same}, {x}], {axis}); tf.pad({x}, {pads})
    tf.pad({x}, {pads}, "REFLECT"); tf.pad({x}, {pads}, "SYMMETRIC"); tf.roll({x}, {shift}, {axis})
    tf.pad({x}, {pads}, constant_values=tf.ones([], {x}.dtype)); tf.split({x}, {k}, {axis})[-1]
    tf.split({x}, [1, -1], {axis})[{flag}]; tf.repeat({x}, {k}, {axis}); tf.range(tf.shape({x})[0])
    tf.reshape({x}, [tf.shape({x})[0], -1]); tf.unstack({x}[:2], 2)[{flag}]
    tf.linalg.band_part({x}, {k} - 2, 0); tf.linalg.diag_part({x}); tf.linalg.diag({x}[..., :4])""",
    ranks=AXES,
)
forms(0.5, "i", "tf.one_hot(tf.cast({x}, {index}), {k} + 2, axis={k} % 2 - 1, dtype={float})")
forms(
    1.5,
    "ffi",
    """tf.boolean_mask({x}, {rows}); tf.where({x} > 0); tf.gather_nd({x}, tf.where({x} > {same}))
    tf.unique(tf.cast(tf.reshape({x}, [-1]), {index}))[{flag}]""",
    "sized",
    ranks=AXES,
)

# Rarer ops.
forms(
    4,
    "f",
    """tf.math.cumulative_logsumexp({x}, {axis}); tf.clip_by_norm({x} + 0.1, 1.0, [{axis}])
    tf.norm({x} * {x} + 0.1, {k}, {axis}, {flag}); tf.argsort({x}, {axis}, stable=True)
    tf.searchsorted(tf.sort({x}), {same}); tf.linalg.matvec({x}[None], {bias}); tf.linalg.trace({x})
    tf.nn.embedding_lookup({x}, {picks}); tf.nn.embedding_lookup({x} + 0.1, {picks}, max_norm=1.0)
    tf.linspace({x}, {same}, {k} + 1, axis={axis}); tf.math.polyval([{x}, {y}], {same})
    tf.meshgrid({x}[..., :1], {bias})[{flag}]; tf.math.reduce_euclidean_norm({x} + 0.1, {axes})
    tf.reverse_sequence({x}, {lengths}, 1, 0); tf.sequence_mask({lengths}, 5, {float})
    tf.linalg.set_diag({x}, tf.linalg.diag_part({same})); tf.linalg.matrix_transpose({x})
    tf.dynamic_stitch([tf.reverse(tf.range(tf.shape({x})[0]), [0])], [{x}])
    tf.raw_ops.Select(condition={rows}, x={x}, y={same}); tf.nn.crelu({x}, {axis})""",
    ranks=AXES,
)
forms(
    1,
    "f",
    """tf.math.segment_sum({x}, tf.sort({lengths})); tf.math.segment_mean({x}, tf.sort({lengths}))
    tf.dynamic_partition({x}, tf.cast({rows}, tf.int32), 2)[{flag}]; tf.repeat({x}, {lengths}, 0)
    tf.math.bincount(tf.cast({lengths}, tf.int32)); {x}[{rows}]
    tf.sparse.segment_sum({x}, {picks}, [0, 0, 2])""",
    "sized",
    ranks=AXES,
)
forms(
    1.5,
    "f",
    """tf.nn.space_to_depth(tf.tile({x}, [1, 2, 2, 1]), 2)
    tf.nn.depth_to_space(tf.tile({x}, [1, 1, 1, 4]), 2)
    tf.image.extract_patches({x}, [1, 2, {k}, 1], [1, {k}, 1, 1], [1, 1, 1, 1], "SAME")""",
    ranks=[4],
)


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
    square = g.let(f"tf.matmul({x}, {x}, transpose_b=True) * {0.1 / (x.shape[-1] or 1):.2g} + {unit}")
    form = g.choice(["inv({0})", "cholesky({0})", "det({0})", "logdet({0})", "solve({0}, {1})"])
    return "tf.linalg." + form.format(square, x)


# Random numbers.
forms(
    2,
    "f",
    """{x} + tf.random.stateless_uniform(tf.shape({x}), {seed}, -1, 2, {x}.dtype)
    {x} * tf.random.stateless_normal(tf.shape({x}), {seed}, dtype={x}.dtype)
    tf.random.stateless_truncated_normal(tf.shape({x}), {seed}, dtype={x}.dtype)
    tf.random.stateless_uniform(tf.shape({x}), {seed}, -3, 9, {index})
    tf.nn.experimental.stateless_dropout({x}, 0.25, {seed})""",
)


@step(1, "stateful")
def seeded_stream(g):
    g.need(g.depth == 0)  # Where an op runs again, TensorFlow's eager and traced draws differ.
    form = g.choice(
        [
            "{x} + tf.random.uniform(tf.shape({x}), dtype={x}.dtype, seed={unique})",
            "{x} * tf.random.normal(tf.shape({x}), dtype={x}.dtype, seed={unique})",
            "tf.nn.dropout({x}, 0.5, seed={unique})",
        ]
    )
    return form.format_map(Blanks(g, g.pick()))


# Slices, gathers and scatters.
@step(5)
def subscript(g):
    x = g.pick("ffffib", AXES)
    g.need(x.rank)

    def item(size):
        def end():
            return g.choice(["", "", g.randint(-size - 1, size + 1)])

        if size and g.chance(0.12):
            return f"tf.cast({indices(g, [], size)}, tf.int32)"
        if size and g.chance(0.15):
            return str(g.randrange(-size, size))
        start, stop = end(), end()
        if "" not in (start, stop) and g.chance(0.8):
            stop = ""
        return f"{start}:{stop}:{g.choice(['', '', '', 2, -1, -2])}" + ", None" * g.chance(0.1)

    count = g.randint(1, max(1, x.rank))
    if g.chance(0.3):
        return f"{x}[..., {', '.join(map(item, x.shape[-count:]))}]"
    return f"{x}[{', '.join(map(item, x.shape[:count]))}]"


@step(1)
def window(g):
    x = g.pick("ffi", AXES)
    begin = [g.randint(0, size // 2) for size in x.shape]
    return f"tf.slice({x}, {begin}, {[g.choice([-1, (size + 1) // 2]) for size in x.shape]})"


def index_rows(g, x, count):
    """Indices into the first axes of `x`, and the shape of what they select."""
    g.need(x.rank)
    depth = g.randint(1, min(2, x.rank))
    columns = ", ".join(f"tf.cast({indices(g, [count], n)}, tf.int32)" for n in x.shape[:depth])
    return f"tf.stack([{columns}], -1)", (count, *x.shape[depth:])


@step(4)
def gather(g):
    x = g.pick("ffffib", AXES)
    g.need(x.rank)
    if g.chance(0.3):
        return f"tf.gather_nd({x}, {index_rows(g, x, g.choice(g.sizes))[0]})"
    axis = g.randrange(x.rank)
    batch = g.randint(0, axis) * g.chance(0.4)
    shape = [*x.shape[:batch], *g.choices(g.sizes, k=g.randint(0, 2))]
    where = indices(g, shape, x.shape[axis])
    return f"tf.gather({x}, {where}, axis={axis - x.rank * g.chance(0.3)}, batch_dims={batch})"


@step(3)
def scatter(g):
    x = g.pick("fffi", AXES)
    how = g.choice(["add", "sub", "max", "min", "update", "new"])
    where, shape = index_rows(g, x, 1 if how == "update" else g.choice(g.sizes))
    updates = g.fresh(shape, x.dtype)
    if how == "new":
        return f"tf.scatter_nd({where}, {updates}, tf.shape({x}))"
    return f"tf.tensor_scatter_nd_{how}({x}, {where}, {updates})"


@step(1.5)
def segments(g):
    x, count = g.pick("fffi", AXES), g.randint(1, 4)
    how = g.choice(["sum", "sum", "mean", "sqrt_n", "max", "min"])
    ids = f"{indices(g, x.shape[: g.randint(1, 2)], count + 1)} - 1"
    result = f"tf.math.unsorted_segment_{how}({x}, {ids}, {count})"
    return f"tf.clip_by_value({result}, -9, 9)" if how in ("max", "min") else result


# Products, convolutions and pooling.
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
    g.need(padding == "SAME" or all(n <= min(rest) for n, *rest in zip(window, *sides, strict=True)))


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
        call = f"conv{spatial}d({x}, {w}, {spread(stride)}, {padding!r}, dilations={spread(dilation)})"
    return finished(g, f"tf.nn.{call}")


@step(3)
def pooling(g):
    spatial = g.choice([1, 2, 2, 2, 3])
    x, how = images(g, spatial + 2), g.choice(["max", "avg"])
    window, strides = ([g.randint(1, 3) for _ in range(spatial)] for _ in range(2))
    padding = g.choice(["SAME", "VALID"])
    must_fit(g, x, window, padding)
    return f"tf.nn.{how}_pool({x}, {window}, {strides}, {padding!r}, {FORMATS[spatial]!r})"


@step(1, "rough")  # These work in float32, whatever they are given.
def image_op(g):
    x, size = images(g), [g.randint(1, 9), g.randint(1, 9)]
    return f"tf.image.resize({x}, {size}, {g.choice(['bilinear', 'nearest'])!r})"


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


# Variables.
@step(5, "stateful", "rough")
def update(g):
    x = g.pick("ffffi", where=lambda x: x.dtype[0] in "fb" or x.dtype in ("int32", "int64"))
    g.need(x.kind in "fi" and not g.resized.keys() & set(x.shape))
    found = [s.name for s in g.arguments if s.name[0] == "s" and s[1:3] == x[1:]]
    state = g.choice(found) if found else g.argument("s", x.shape, x.dtype)
    if g.chance(0.5):
        g.let(f"{state}.read_value()")
    if x.rank and g.chance(0.4):
        rows, where = g.like([3, *x.shape[1:]], x.dtype), indices(g, [3], x.shape[0])
        how = g.choice(["add", "sub", "max", "min"])
        g.run(f"{state}.scatter_{how}(tf.IndexedSlices({rows}, {where}))")
    else:
        g.run(f"{state}.{g.choice(['assign', 'assign_add', 'assign_sub'])}({x})")
    if x.rank and g.chance(0.3):
        return f"tf.gather({state}, {indices(g, [2], x.shape[0])})"
    return f"{state} * {g.partner(x)}"


# Control flow, and gradients.
def body(g, like=None):
    """Write a few steps, and give the last value, or an expression with the type of `like`."""
    g.write(g.randint(1, 4))
    y = g.values[-1]
    if like is None:
        return y
    y = next(value for value in reversed(g.values) if value.kind != "c")
    term = f"tf.cast({y}, {like}.dtype)"
    if y.shape != like.shape:
        term = f"tf.reduce_sum({term}) * {1 / max(1, math.prod(y.shape)):.2g}"
    mixed = g.let(f"tf.sin({like} * 0.5 + {term})")
    return f"tf.ensure_shape(tf.reshape({mixed}, tf.shape({like})), {like}.shape)"


def nested(weight, *traits, ranks=range(5)):
    def register(write):
        def guarded(g):
            g.need(g.depth < 2)
            x = g.pick("f", ranks, lambda x: x.kind == "f" and x.rank in ranks)
            return write(g, x)

        return step(weight, "nested", *traits)(guarded)

    return register


def define(g, parameters, lines, result):
    name = g.name("f")
    g.run(f"def {name}({parameters}):", *lines, f"    return {result}")
    return name


@nested(2.5)
def branch(g, x):
    names = []
    for _ in range(g.choice([2, 2, 3])):
        with g.block() as lines:
            result = body(g, x)
        names.append(define(g, "", lines, result))
    if len(names) == 3:
        return f"tf.switch_case(tf.cast({indices(g, [], 4)}, tf.int32), [{', '.join(names)}])"
    condition = g.choice([f"tf.reduce_sum({x}) > 0.1", g.like([], "bool")])
    return f"tf.cond({condition}, {names[0]}, {names[1]})"


@nested(2.5)
def loop(g, x):
    with g.block() as lines:
        i, state = g.bind("tf.constant(0)"), g.bind(x)
        result = body(g, state)
    if g.chance(0.5):
        name = define(g, f"{i}, {state}", lines, f"{i} + 1, {result}")
        test = f"lambda i, _: i < tf.cast({indices(g, [], 5)}, tf.int32)"
        return f"tf.while_loop({test}, {name}, (0, {x}), maximum_iterations=3)[1]"
    count = g.randint(1, 3)
    name = define(g, f"{i}, {state}, a", lines, f"{i} + 1, {result}, a.write({i}, {state})")
    array = f"tf.TensorArray({x}.dtype, {g.choice([count, '0, dynamic_size=True'])})"
    ending = g.choice(["stack()", f"read({count - 1})", "gather([0])", *["concat()"] * (x.rank > 0)])
    return f"tf.while_loop(lambda i, *_: i < {count}, {name}, (0, {x}, {array}))[2].{ending}"


@nested(2.5, ranks=AXES)
def over_rows(g, x):
    g.need(0 < x.shape[0] < 9)
    how = g.choice(["map_fn", "map_fn", "scan", "foldl"])
    with g.block("sized") as lines:
        state, row = g.bind(f"{x}[0]") if how != "map_fn" else None, g.bind(f"{x}[-1]")
        result = body(g, state)
    if state:
        return f"tf.{how}({define(g, f'{state}, {row}', lines, result)}, {x})"
    name = define(g, row, lines, result)
    return f"tf.map_fn({name}, {x}, fn_output_signature=tf.{result.dtype})"


@nested(1.5, ranks=AXES)
def vectorized(g, x):
    g.need(0 < x.shape[0] < 9)
    with g.block("sized", "stateful", "nested") as lines:
        row = g.bind(f"{x}[-1]")
        result = body(g, row)
    return f"tf.vectorized_map({define(g, row, lines, result)}, {x})"


@nested(1)
def call(g, x):
    with g.block() as lines:
        parameter = g.bind(x)
        result = body(g)
    return f"tf.function({define(g, parameter, lines, result)}, autograph=False)({x})"


@nested(1.5)
def gradient(g, x):
    with g.block("stateful", "nested") as lines:
        source = g.bind(x)
        result = body(g, source)
    inner = define(g, source, lines, result)
    lines = ["with tf.GradientTape() as tape:", "    tape.watch(x)", f"    y = {inner}(x)"]
    result = "tf.convert_to_tensor(tape.gradient(y, x))"
    return f"{define(g, 'x', ['    ' + line for line in lines], result)}(tf.identity({x}))"
