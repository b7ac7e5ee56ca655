"""Steps of arithmetic, reductions, movement, random numbers and indexing."""

import math

from tests.properties.steps.parts import AXES, Blanks, each, forms, indices, step

# Elementwise.
forms(
    7, "f", each("tf.@({x})", "tanh sigmoid sin cos atan asinh exp nn.relu nn.relu6 nn.elu nn.selu")
)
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
forms(
    3, "ffi", "tf.where({mask}, {x}, {y}); tf.where({x} > {y}, {x}, {z}); tf.where({mask}, {x}, 1)"
)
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
    tf.nn.l2_loss({x})
    {x} - tf.reduce_mean({x}, {axes}, keepdims=True); tf.math.count_nonzero({x}, {axes})
    tf.math.l2_normalize({x}, {axes}, epsilon=0.01)""",
)
forms(
    5,
    "f",
    """tf.nn.softmax({x}); tf.nn.softmax({x}, {axis}); tf.nn.log_softmax({x}, {axis})
    tf.nn.bias_add({x}, {bias}); tf.nn.sparse_softmax_cross_entropy_with_logits({labels}, {x})
    tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax({same}), {x})
    tf.nn.batch_normalization({x}, *tf.nn.moments({x}, [{axis}], None, True), {bias}, None, 0.1)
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


@step(0.5)
def product(g):
    x = g.pick(where=lambda x: math.prod(x.shape) < 1000)  # Rounding grows with the factors.
    return "tf.reduce_prod(tf.cos({x} * 0.3), {axes}, {flag})".format_map(Blanks(g, x))


# Movement.
forms(
    6,
    "ffffibc",
    """tf.transpose({x}, {order}); tf.transpose({x}); tf.reshape({x}, [-1]); tf.expand_dims({x}, -1)
    tf.reshape({x}, tf.reverse(tf.shape({x}), [0])); tf.reshape({x}, [{k}, -1])
    tf.squeeze({x}[None], 0)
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
    tf.dynamic_stitch([[2, 0, 1], [1]], [tf.gather({x}, {picks}), {same}[:1]])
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
    # Whether an extreme keeps a NaN depends on the order in TensorFlow.
    how = g.choice(["add", "sub", "update", "new", *["max", "min"] * (not g.is_odd)])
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
