"""TensorFlow 1 programs. `record.py` runs them in real TensorFlow and keeps graphs and results.

Each builds a graph and returns its runs: pairs of what to fetch and what to feed. A program with
tensors `x` and `loss` also has the gradient of the one by the other recorded.
"""

import numpy as np

from tests.op_table.case import normal

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def inputs(tf, *shape):
    """A float input, a flag, a count, and some values to feed them."""
    x = tf.placeholder(tf.float32, [None, *shape[1:]], "x")
    flag, count = tf.placeholder(tf.bool, [], "flag"), tf.placeholder(tf.int32, [], "count")
    rows = [(True, 3), (False, 2), (True, 0)]
    return x, flag, count, [{x: normal(*shape, seed=n), flag: f, count: n} for f, n in rows]


def with_gradient(tf, y, x, feeds):
    loss = tf.reduce_sum(y * y, name="loss")
    return [([y, *tf.gradients(loss, x)], feed) for feed in feeds] + [([loss], feeds[0])]


def ref(tf, value, name):
    return tf.Variable(value, name=name, use_resource=False)


@program
def nested_branches(tf):
    x, flag, count, feeds = inputs(tf, 3)

    def inner():
        return tf.cond(
            count > 2, lambda: tf.sin(x) * x, lambda: tf.cond(flag, lambda: -x, lambda: x)
        )

    y = tf.cond(flag, inner, lambda: tf.exp(x))
    return with_gradient(tf, tf.cond(flag, lambda: y * x, lambda: y + 1), x, feeds)


@program
def case(tf):
    x, _, count, feeds = inputs(tf, 2)
    pairs = [(tf.equal(count, 0), lambda: x * 2), (tf.equal(count, 2), lambda: x * x)]
    return with_gradient(tf, tf.case(pairs, lambda: tf.cos(x), exclusive=True), x, feeds)


@program
def bare_switches(tf):
    x, flag, count, feeds = inputs(tf, 2)
    no, yes = tf.raw_ops.Switch(data=x, pred=flag)
    _, even = tf.raw_ops.Switch(data=x + 1, pred=tf.equal(count, 2))
    either = tf.raw_ops.Merge(inputs=[yes * 2, even])
    last = tf.raw_ops.Merge(inputs=[no, yes * 3])
    dead = yes + 1
    return [([*either, *last], feed) for feed in feeds] + [([dead], feed) for feed in feeds]


@program
def branch_in_loop(tf):
    x, flag, count, feeds = inputs(tf, 3)

    def step(i, y):
        y = tf.cond(
            i % 2 < 1, lambda: tf.tanh(y) * x, lambda: tf.cond(flag, lambda: y * y, lambda: x)
        )
        return i + 1, y

    return with_gradient(tf, tf.while_loop(lambda i, _: i < count, step, (0, x))[1], x, feeds)


@program
def nested_loops(tf):
    x, flag, count, feeds = inputs(tf, 2)

    def outer(i, y):
        _, z = tf.while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, tf.sin(z) + x * y), (0, y))
        return i + 1, z

    def loop():
        return tf.while_loop(lambda i, _: i < count, outer, (0, x))[1]

    return with_gradient(tf, tf.cond(flag, loop, lambda: x * x), x, feeds)


@program
def scan(tf):
    x, _, _, feeds = inputs(tf, 4, 2)
    weights = tf.constant(normal(2, 2))
    states = tf.scan(lambda h, row: tf.tanh(tf.tensordot(h, weights, 1) + row), x, tf.zeros(2))
    return with_gradient(tf, tf.map_fn(lambda row: row * row[0], states), x, feeds[:2])


@program
def growing_array(tf):
    x, _, count, feeds = inputs(tf, 3)
    start = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    _, array = tf.while_loop(
        lambda i, _: i < count, lambda i, a: (i + 1, a.write(i, x[: i + 1] * x[i])), (0, start)
    )
    parts = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2])
    y = tf.concat([array.concat(), parts.read(1)], 0)
    return [*with_gradient(tf, y, x, feeds[:2]), ([array.size()], feeds[0])]


@program
def growing_shape(tf):
    x, _, count, feeds = inputs(tf, 2)
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    shared = []

    def test(i, y):
        shared.append(tf.reduce_sum(y))
        return i < count

    def step(i, y):
        return i + 1, tf.concat([y, [shared[0]]], 0)

    _, y = tf.while_loop(test, step, (0, tf.ones(1) * x[0]), shapes)
    return [([y, tf.shape(y)], feed) for feed in feeds]


@program
def reference_variables(tf):
    v, step = ref(tf, normal(3, 2), "v"), ref(tf, 0, "step")
    doubled = ref(tf, v.initialized_value() * 2, "doubled")
    ready = tf.is_variable_initialized(v)
    with tf.control_dependencies([tf.assign_add(v, tf.ones((3, 2)))]):
        after = v * 1
    updates = [
        tf.assign_sub(v, doubled),
        tf.scatter_update(v, [2], [[5.0, 6.0]]),
        tf.scatter_add(v, [0, 0], normal(2, 2)),
        tf.scatter_mul(v, [1], [[2.0, 3.0]]),
        *(op(v, [1], [[2.0, -3.0]]) for op in (tf.scatter_sub, tf.scatter_div, tf.scatter_min)),
        tf.scatter_max(v, [0], [[9.0, -9.0]]),
        *(
            getattr(tf.raw_ops, f"ScatterNd{kind}")(ref=v, indices=[[index % 3, 1]], updates=[4.0])
            for index, kind in enumerate(["Update", "Add", "Sub", "Min", "Max"])
        ),
        v[1:, 0].assign([7.0, 8.0]),
        tf.assign(doubled, [1.0], validate_shape=False),
        tf.assign_add(tf.assign_add(step, 1), -1),
    ]
    count = tf.count_up_to(step, 2)
    runs = [ready, v, tf.global_variables_initializer(), ready, doubled, after, *updates]
    return [([fetch], {}) for fetch in [*runs, count, count, count, step]]


@program
def effects_in_flow(tf):
    x, flag, count, feeds = inputs(tf, 2)
    total, training = ref(tf, [0.0, 0.0], "total"), ref(tf, True, "training")
    update = tf.cond(flag, lambda: tf.assign_add(total, x).op, tf.no_op)

    def step(i):
        with tf.control_dependencies([tf.assign_add(total, x * total + 1)]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < count, step, [0])]):
        after = total + 0
    chosen = tf.cond(tf.identity(training), lambda: x, lambda: total)
    summed = tf.accumulate_n([x, x * 2], shape=[2])
    runs = [([tf.global_variables_initializer()], {})]
    runs += [([fetch], feed) for feed in feeds for fetch in (update, total, after)]
    return runs + [([f], feeds[0]) for f in (chosen, tf.assign(training, False), chosen, summed)]


@program
def training(tf):
    x, _, _, feeds = inputs(tf, 4, 2)
    weights, table = ref(tf, normal(2, 2), "weights"), ref(tf, normal(5, 2), "table")
    start = tf.gather(table, [1, 3])[0]
    y = tf.foldl(lambda h, row: tf.tanh(tf.tensordot(h + row, weights, 1)), x, start)
    loss = tf.reduce_sum(y * y, name="loss")
    optimizers = tf.train.AdamOptimizer(0.1), tf.train.MomentumOptimizer(0.1, 0.9)
    steps = [optimizer.minimize(loss) for optimizer in optimizers]
    runs = [([tf.global_variables_initializer()], {})]
    return runs + [([fetch], feeds[0]) for fetch in (loss, *steps, *steps, loss, weights, table)]


@program
def fed_constants(tf):
    sizes, flag = tf.constant([2, 3]), tf.constant(True)
    filled = tf.fill(sizes, 1.0)
    y = tf.cond(flag, lambda: tf.size(filled), lambda: tf.shape(filled)[0])
    feeds = [{}, {sizes: [4, 5]}, {flag: False}, {filled: np.zeros((2, 3))}]
    return [([y, filled], feed) for feed in feeds]


@program
def functions(tf):
    x, flag, count, feeds = inputs(tf, 2, 2)
    tf.enable_control_flow_v2()
    calls = tf.Variable(0.0, name="calls", use_resource=True)

    @tf.function(autograph=False)
    def inner(x):
        calls.assign_add(1.0)
        _, y = tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, tf.tanh(y @ x)), (0, x))
        return tf.cond(flag, lambda: y * 2, lambda: tf.map_fn(tf.sin, y))

    y = inner(inner(x) + 1)
    runs = with_gradient(tf, y, x, feeds)
    tf.disable_control_flow_v2()
    return [([calls.initializer], {}), *runs, ([calls.read_value()], {})]


@program
def old_functions(tf):
    from tensorflow.python.framework.function import Defun

    x, flag, _, feeds = inputs(tf, 2)

    @Defun(tf.float32, tf.float32)
    def steep(x, upstream):
        return upstream * 100

    @Defun(tf.float32, grad_func=steep)
    def plain(x):
        return x * 2

    @Defun(tf.float32, tf.bool)
    def choose(x, flag):
        return tf.cond(flag, lambda: x + 1, lambda: x - 1), tf.unstack(x, 2)[1]

    first, second = choose(tf.constant([1.0, 2.0]), flag)
    return with_gradient(tf, plain(x) + first * second, x, feeds)


@program
def oldest_forms(tf):
    x, flag, _, feeds = inputs(tf, 2)
    ops = tf.raw_ops
    v = ops.Variable(shape=[], dtype=tf.float32)  # The empty shape meant "any".
    stack, array = ops.Stack(elem_type=tf.float32), tf.TensorArray(tf.float32, 2)
    with tf.control_dependencies([ops.StackPush(handle=stack, elem=x * 2)]):
        popped = ops.StackPop(handle=stack, elem_type=tf.float32)
    newer = ops.StackV2(max_size=1, elem_type=tf.float32)
    with tf.control_dependencies([array.write(0, x).flow]):
        early = array.read(0)  # Only a control edge orders this after the write.
    with tf.control_dependencies([early]):
        closed = [array.close(), ops.StackCloseV2(handle=newer)]
    chosen = ops.RefMerge(inputs=list(ops.RefSwitch(data=ops.RefIdentity(input=v), pred=flag)))
    entered = ops.RefEnter(data=v, frame_name="loop")
    variable = ops.RefMerge(inputs=[entered, entered])[0]
    goes_on = ops.LoopCond(input=ops.Enter(data=False, frame_name="loop", is_constant=True))
    done, again = ops.RefSwitch(data=variable, pred=goes_on)
    variable.op._update_input(1, ops.RefNextIteration(data=again))
    first = ops.Assign(ref=v, value=x, validate_shape=False)
    fetches = [[first], [popped], [early, *closed], chosen, [ops.RefExit(data=done)]]
    return [(each, feeds[0]) for each in fetches]
