"""Steps of variables, control flow and gradients."""

import math

from tests.properties.steps.parts import AXES, indices, step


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
        return f"tf.while_loop({test}, {name}, (tf.constant(0), {x}), maximum_iterations=3)[1]"
    count = g.randint(1, 3)
    name = define(g, f"{i}, {state}, a", lines, f"{i} + 1, {result}, a.write({i}, {state})")
    array = f"tf.TensorArray({x}.dtype, {g.choice([count, '0, dynamic_size=True'])})"
    ending = g.choice(
        ["stack()", f"read({count - 1})", "gather([0])", *["concat()"] * (x.rank > 0)]
    )
    start = f"(tf.constant(0), {x}, {array})"
    return f"tf.while_loop(lambda i, *_: i < {count}, {name}, {start})[2].{ending}"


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
