"""Branches, loops, maps, folds and matrices of derivatives."""

import collections

import numpy as np

from tests.op_table.case import OpCase, Program, f32, i32, normal

X = normal(4, 3)
Pair = collections.namedtuple("Pair", "a b")


def _raw_calls(tf):
    ops, x = tf.raw_ops, tf.constant(2.0)
    double, negate, small = (
        tf.function(f).get_concrete_function(x)
        for f in (lambda x: x * 2, lambda x: -x, lambda x: x < 9)
    )
    io = {"input": [x], "Tout": [tf.float32]}
    calls = (ops.PartitionedCall, ops.StatefulPartitionedCall)
    return [
        [
            op(cond=0, then_branch=double, else_branch=negate, **io)
            for op in (ops.If, ops.StatelessIf)
        ],
        [
            op(branch_index=-1, branches=[negate, double], **io)
            for op in (ops.Case, ops.StatelessCase)
        ],
        [op(input=[x], cond=small, body=double) for op in (ops.While, ops.StatelessWhile)],
        [op(args=[x], Tout=[tf.float32], f=negate) for op in calls],
        tf.shape(ops.FakeParam(dtype=tf.float32, shape=[2, None])),
    ]


def _traced(function):
    return lambda tf: tf.function(lambda: function(tf))()


def _cond(tf):
    yes = tf.constant(True)
    slices = lambda n: tf.IndexedSlices(tf.ones([n, 2]), tf.range(n), tf.constant([3, 2]))  # noqa: E731
    return [
        tf.cond(yes, lambda: {"a": tf.ones(2), "b": Pair(tf.constant("x"), tf.ones([]))},
                lambda: {"a": tf.ones(3), "b": Pair(tf.constant("y"), tf.zeros([]))}),
        tf.convert_to_tensor(tf.cond(~yes, lambda: slices(1), lambda: slices(2))),
        tf.compat.v1.cond(yes, lambda: [tf.ones(1)], lambda: [tf.zeros(1)]) + 1,
    ]  # fmt: skip


def _case(tf, first, second, **options):
    pairs = [(tf.constant(first), lambda: tf.ones([])), (tf.constant(second), lambda: tf.zeros([]))]
    return tf.case(pairs, **options)


def _switch(tf):
    branches = {1: lambda: tf.constant(10), 0: lambda: tf.constant(20)}
    default = lambda: tf.constant(30)  # noqa: E731
    return [
        tf.switch_case(tf.constant(i), branches, d) for i in (-1, 0, 2) for d in (None, default)
    ]


def _while(tf):
    start = [0, Pair(tf.ones([1]), {"text": tf.constant("")})]

    def body(i, pair):
        return [i + 1, Pair(tf.concat([pair.a, pair.a * 2], 0), {"text": pair.b["text"] + "x"})]

    shapes = [tf.TensorShape([]), Pair(tf.TensorShape([None]), {"text": tf.TensorShape([])})]
    return [
        tf.while_loop(lambda i, _: i < 5, body, start, shapes, maximum_iterations=2),
        tf.while_loop(lambda i: i < 0, lambda i: [i + 1], [tf.constant(3)]),
        tf.compat.v1.while_loop(lambda i: i < 3, lambda i: i + 1, [tf.constant(0)]) + 1,
    ]


def _no_back_prop(tf):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.while_loop(
            lambda h: True, lambda h: [h * x], [x], back_prop=False, maximum_iterations=2
        )
        y = y[0] * x
    return tape.gradient(y, x)


def _maps(tf):
    x = tf.constant(X)
    signature = {"sum": tf.float32, "order": tf.TensorSpec([3], tf.int32)}
    both = lambda p: {"sum": tf.reduce_sum(p[0]) * p[1], "order": tf.argsort(p[0])}  # noqa: E731
    return [
        tf.map_fn(both, (x, x[:, 0]), fn_output_signature=signature),
        tf.map_fn(lambda s: s + "!", tf.constant(["a", "bc"])),
        tf.map_fn(lambda n: tf.reduce_sum(tf.range(n)), tf.constant([3, 0, 5])),
        tf.map_fn(lambda _: 7, x, dtype=tf.int32),
        tf.map_fn(tf.reduce_sum, x[:0]),
    ]


def _sparse_maps(tf):
    sparse = tf.SparseTensor([[0, 1], [2, 0], [2, 2]], [1.0, 2, 3], [3, 4])
    spec = tf.SparseTensorSpec([None, None])
    results = [
        tf.map_fn(lambda n: tf.sparse.eye(n), tf.constant([1, 2]), fn_output_signature=spec),
        tf.map_fn(lambda row: row * 2.0, sparse, fn_output_signature=tf.SparseTensorSpec([4])),
    ]
    sums = tf.map_fn(tf.sparse.reduce_sum, sparse, fn_output_signature=tf.float32)
    return sums, [tf.sparse.to_dense(each) for each in results]


def _sparse_strings(tf):
    ops = tf.raw_ops
    parts = {
        "sparse_indices": [[0, 1], [2, 0]],
        "sparse_values": ["a", "b"],
        "sparse_shape": [3, 2],
    }
    one, many = ops.SerializeSparse(**parts), ops.SerializeManySparse(**parts)
    return [
        ops.DeserializeSparse(serialized_sparse=one, dtype=tf.string),
        ops.DeserializeManySparse(serialized_sparse=many, dtype=tf.string),
    ]


def _folds(tf):
    step = lambda a, row: a * 2 + row  # noqa: E731
    x = tf.constant(X)
    return [
        [tf.scan(step, x, start, reverse=r) for start in (None, x[0]) for r in (False, True)],
        [fold(step, x, start) for start in (None, x[0]) for fold in (tf.foldl, tf.foldr)],
        tf.scan(lambda a, _: (a[1], a[0] + a[1]), tf.zeros(5), (0, 1)),
        tf.scan(step, x[:1]),
    ]


def _vectorized(tf):
    x = tf.constant(X)

    def row(pair):
        a, b = pair
        chosen = tf.cond(a[0] > 0, lambda: a, lambda: -b)
        return tf.tensordot(a, b, 0), chosen, tf.size(a), tf.unique(tf.ones_like(a)).y

    return tf.vectorized_map(row, (x, x[:1]))


def _jacobians(tf):
    x, unused = tf.constant(X), tf.ones([4, 2])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, unused])
        y = tf.tanh(x @ X[:3, :2])
        picked = tf.gather(x, [1, 1])[:, 0]
    return [
        tape.jacobian(y, x, parallel_iterations=3),
        tape.jacobian(picked, x),
        tape.jacobian(y, unused) is None,
        tape.jacobian(y, unused, "zero"),
        tape.batch_jacobian(y, x),
        tape.batch_jacobian(y, x, experimental_use_pfor=False),
        tape.batch_jacobian(y, unused),
    ]


def _hessians(tf):
    x, w = tf.constant(X[:2, :2]), tf.constant(X[0, :2])
    y = tf.sin(x @ x) * w**3
    return tf.hessians(y, [x, w]), tf.compat.v1.hessians(y, w)


def _forward(tf):
    x = tf.constant(X[0])
    with (
        tf.autodiff.ForwardAccumulator(x, tf.ones(3)) as outer,
        tf.autodiff.ForwardAccumulator(x, X[1]) as inner,
    ):
        y, constant = tf.nn.softmax(x) * tf.gather(x, [2, 2, 0]), tf.ones(2)
    zeros = inner.jvp(constant, "zero")
    return inner.jvp(y), outer.jvp(inner.jvp(y)), inner.jvp(constant) is None, zeros


def _session_effects(tf):
    """In a Session's graph, a body runs only the effects that its results depend on."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        ignored, counted = tf.Variable(0), tf.Variable(0)
        bump = tf.function(lambda: counted.assign_add(100))

        def body(i):
            ignored.assign_add(1)
            with tf.control_dependencies([counted.assign_add(1), bump()]):
                return i + 1

        result = tf.while_loop(lambda i: i < 3, body, [0], name="loop")
        train = tf.cond(result[0] > 0, lambda: tf.group(counted.assign_add(10)), tf.no_op)
        session.run(v1.global_variables_initializer())
        session.run(train)
        return [session.run([ignored, counted]), result[0].name, train.name]


def _error(name, function):
    return Program(name, _traced(function), traced=False)


CASES = [
    OpCase("ToBool", i32(0), id="zero"),
    OpCase("ToBool", f32([0]), id="vector"),
    OpCase("ToBool", f32([]), id="empty"),
    OpCase("ToBool", np.array(b"a", object), id="string"),
    Program(
        "raw-calls",
        _traced(_raw_calls),
        covers="If StatelessIf Case StatelessCase While StatelessWhile PartitionedCall "
        "StatefulPartitionedCall FakeParam",
    ),
    OpCase("DeviceIndex", attrs={"device_names": ["GPU", "CPU"]}),
    Program("cond", _cond),
    Program("case-first", lambda tf: _case(tf, True, True)),
    Program("case-default", lambda tf: _case(tf, False, False, default=lambda: tf.constant(5.0))),
    Program("switch-case", _switch),
    Program("while", _while),
    Program("while-no-back-prop", _traced(_no_back_prop)),
    Program("map", _maps),
    Program("map-sparse", _sparse_maps),
    Program(
        "sparse-strings",
        _sparse_strings,
        covers="SerializeSparse SerializeManySparse DeserializeSparse DeserializeManySparse",
    ),
    OpCase("DeserializeSparse", np.array([b"x"] * 3, object), attrs={"dtype": "float32"}),
    Program("folds", _folds),
    Program("vectorized-map", _vectorized),
    Program("jacobians", _jacobians),
    Program("hessians", _traced(_hessians)),
    Program("forward", _forward),
    Program("session-effects", _session_effects, traced=False),
    Program(
        "case-exclusive", lambda tf: _case(tf, True, True, exclusive=True, default=lambda: 2.0)
    ),
    _error("case-none-true", lambda tf: _case(tf, False, False)),
    _error("cond-dtypes", lambda tf: tf.cond(tf.constant(True), lambda: 1, lambda: 1.0)),
    _error("cond-none", lambda tf: tf.cond(tf.constant(True), lambda: None, lambda: 1.0)),
    _error("switch-gap", lambda tf: tf.switch_case(tf.constant(0), {0: tf.no_op, 2: tf.no_op})),
    _error("while-dtype", lambda tf: tf.while_loop(lambda i: i < 3, lambda i: 1.5, [0])),
    _error("while-shape", lambda tf: tf.while_loop(lambda i: False, lambda i: i[1:], [X])),
    _error("map-lengths", lambda tf: tf.map_fn(lambda p: p, (X, X[1:]))),
]
