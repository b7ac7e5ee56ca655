import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, i32, i64, normal

SEED = i32([3, -4])
# The counter is about to carry into its high word.
SOURCE = np.array([2**63 + 5], np.uint64), np.array([2**64 - 2, 7], np.uint64), i32(1)
LOGITS = f32([[0, 1, 2], [1, -np.inf, 0]])
ALPHAS = f32([0.3, 1, 2.5, 40])
RATES = f32([0, 0.5, 9, 10, 300])
FLOATS = ["float16", "bfloat16", "float32", "float64"]
TESTED_ELSEWHERE = [
    "NonDeterministicInts",
    "ParameterizedTruncatedNormal",
    "StatelessParameterizedTruncatedNormal",
]


def seeded(id, function, covers=""):
    """Draws twice after seeding, which also checks how far one draw moves a stream."""

    def program(tf):
        tf.random.set_seed(7)
        try:
            return function(tf), function(tf)
        finally:
            tf.random.set_seed(None)

    return Program(id, program, traced=False, covers=covers)


def in_function(tf):
    function = tf.function(
        lambda: [tf.random.uniform([2]), tf.random.normal([2], seed=3), tf.random.uniform([2])]
    )
    first = function(), function()
    tf.random.set_seed(7)
    return first, function()


def in_loop(tf):
    def body(i, total):
        return i + 1, total * 2 + tf.random.uniform([2])

    return tf.function(
        lambda: tf.while_loop(lambda i, _: i < 3, body, (0, tf.zeros([2])), parallel_iterations=1)
    )()


def in_sessions(tf):
    v1, draws = tf.compat.v1, []
    with tf.Graph().as_default():
        only_op_seed = v1.random_uniform([2], seed=1)
        v1.set_random_seed(5)
        both = v1.truncated_normal([3], seed=9)
        for _ in range(2):
            with v1.Session() as session:
                draws += [session.run([only_op_seed, both]) for _ in range(2)]
        return draws, v1.get_seed(4), v1.random.get_seed(2**40)


def generator_draws(tf):
    g = tf.random.Generator.from_seed(2**70 + 3)
    return [
        g.normal([3], 1.0, 2.0),
        g.truncated_normal([5], dtype=tf.float64),
        g.uniform([3], -1, 1),
        g.uniform([3], 2, 9, tf.int32),
        g.uniform([2], None, None, tf.int64),
        g.uniform_full_int([2]),
        g.binomial([3, 2], [5.0, 90.0], [0.3, 0.6]),
        g.make_seeds(2),
        g.skip(3),
        [child.normal([]) for child in g.split(2)],
        tf.identity(g.state),
        g.key,
        g.algorithm,
    ]


def generator_states(tf):
    Generator = tf.random.experimental.Generator
    g = Generator.from_key_counter(5, [1, 2], "philox")
    states = [tf.identity(g.state), tf.identity(Generator(g).state)]
    for change in (
        lambda: g.reset([4, 5, 6]),
        lambda: g.reset_from_seed([8, 9]),
        lambda: g.reset_from_seed(-1),
        lambda: g.reset_from_key_counter(1, [2, 3]),
    ):
        change()
        states.append(tf.identity(g.state))
    tf.random.set_global_generator(Generator.from_state([1, 2, 3], tf.random.Algorithm.PHILOX))
    return states, tf.random.get_global_generator().normal([2]), tf.random.create_rng_state(9, 1)


def ops_on_state(tf):
    state, ops = tf.Variable(i64([1, 2, 3])), tf.raw_ops
    given = {"resource": state.handle, "algorithm": 1, "shape": [3]}
    ops.RngSkip(resource=state.handle, algorithm=1, delta=2)
    return [
        ops.StatefulUniform(**given),
        ops.StatefulStandardNormalV2(**given),
        ops.StatefulTruncatedNormal(**given),
        ops.StatefulUniformFullInt(**given),
        ops.StatefulUniformInt(**given, minval=i64(1), maxval=i64(9)),
        tf.identity(state),
    ]


def gamma_gradient(tf):
    alpha = tf.constant(ALPHAS)
    with tf.GradientTape() as tape:
        tape.watch(alpha)
        total = tf.random.gamma([2], alpha) + tf.random.stateless_gamma([2, 4], SEED, alpha, 2.0)
    return tape.gradient(total, alpha)


def v2_initializers(tf):
    made = [
        tf.zeros_initializer(),
        tf.ones_initializer(),
        tf.constant_initializer(2.5),
        tf.constant_initializer(np.arange(6.0)),
        tf.random_normal_initializer(),
        tf.random_normal_initializer(1.0, 2.0, seed=3),
        tf.random_uniform_initializer(),
        tf.random_uniform_initializer(seed=3),
    ]
    copy = tf.random_normal_initializer.from_config(made[5].get_config())
    return [make([2, 3], tf.float32) for make in [*made, copy]], made[5].get_config()


def v1_initializers(tf):
    v1, names = tf.compat.v1, tf.compat.v1.initializers
    made = [
        *[getattr(v1, f"{name}_initializer")() for name in ("zeros", "ones", "constant")],
        v1.random_normal_initializer(seed=1),
        v1.random_uniform_initializer(),
        v1.truncated_normal_initializer(1.0, 0.1),
        v1.uniform_unit_scaling_initializer(2.0),
        v1.variance_scaling_initializer(2.0, "fan_out", "untruncated_normal"),
        v1.glorot_normal_initializer(),
        v1.glorot_uniform_initializer(),
        *[make(4) for make in (names.he_normal, names.he_uniform)],
        *[make() for make in (names.lecun_normal, names.lecun_uniform)],
    ]
    return (
        [make(shape) for make in made for shape in ([2, 2, 3], [3])],
        names.identity(2.0)([2, 3]),
        names.variance_scaling().get_config(),
    )


CASES = [
    *[
        OpCase(f"Stateless{op}V2", i32([3, 7]), *SOURCE, attrs={"dtype": dtype}, id=dtype)
        for op in ("RandomUniform", "RandomNormal", "TruncatedNormal")
        for dtype in FLOATS
    ],
    *[
        OpCase(f"Stateless{op}", i32(shape), SEED, id=str(shape))
        for op in ("RandomUniform", "RandomNormal", "TruncatedNormal", "RandomUniformFullInt")
        for shape in ([], [0, 2], [75])
    ],
    OpCase("StatelessRandomUniformFullIntV2", i64([3]), *SOURCE, attrs={"dtype": "int32"}),
    OpCase("StatelessRandomUniformInt", i32([5]), SEED, i32(-(2**31)), i32(2**31 - 1)),
    OpCase("StatelessRandomUniformIntV2", i32([5]), *SOURCE, i64(-3), i64(2**40)),
    OpCase("StatelessRandomUniformIntV2", i32([5]), *SOURCE, i32(3), i32(3), id="no-range"),
    OpCase("StatelessRandomUniform", i32([2]), i32([1]), id="short-seed"),
    OpCase("StatelessRandomUniform", i32([-2]), SEED, id="negative-size"),
    OpCase("StatelessRandomPoisson", i32([6, 5]), SEED, RATES, attrs={"dtype": "int32"}),
    OpCase(
        "StatelessRandomBinomial",
        i32([6, 6]),
        SEED,
        f32([0, 5, 8, 100, 400, 7]),
        f32([0.5, 0.2, 0.9, 0.3, 0.8, 1]),
    ),
    OpCase("StatelessRandomGammaV2", i32([8, 4]), SEED, ALPHAS, grad=0),
    OpCase("StatelessRandomGammaV3", i32([2, 4]), *SOURCE, ALPHAS, grad=0),
    OpCase("RandomGammaGrad", ALPHAS, f32([[5], [9], [45]]), tol=1e-4),
    OpCase("StatelessMultinomial", LOGITS, i32(7), SEED),
    OpCase("StatelessMultinomial", LOGITS.astype(bfloat16), i32(2), SEED, id="few"),
    OpCase("StatelessShuffle", normal(9, 2), *SOURCE),
    OpCase("StatelessRandomGetKeyCounter", SEED),
    OpCase("StatelessRandomGetKeyCounterAlg", i64([2**40, 1])),
    Program(
        "default-algorithm",
        lambda tf: tf.raw_ops.StatelessRandomGetAlg(),
        covers="StatelessRandomGetAlg",
    ),
    Program(
        "stateless",
        lambda tf: [
            tf.random.stateless_uniform([3], [1, 2], -2.0, 5.0),
            tf.random.stateless_uniform([3], [1, 2], 0, 9, tf.int64, alg="philox"),
            tf.random.stateless_normal([tf.constant(2), 2], [1, 2], [0.0, 10.0], 2.0),
            tf.random.stateless_truncated_normal([3], [1, 2], 1.0, 0.5),
            tf.random.stateless_categorical(LOGITS, 3, [1, 2], tf.int32),
            tf.compat.v1.random.stateless_multinomial(LOGITS, 3, [1, 2]),
            tf.random.stateless_gamma([2, 2], [1, 2], 0.5, [1.0, 3.0]),
            tf.random.stateless_poisson([3], [1, 2], 4.0),
            tf.random.stateless_binomial([3], [1, 2], 30, 0.4),
            tf.random.experimental.stateless_shuffle(tf.range(6), [1, 2]),
            tf.random.stateless_uniform([2], np.uint32([1, 2])),
            tf.random.split([1, 2], 3),
            tf.random.fold_in([1, 2], 5),
            tf.random.experimental.stateless_split(i64([1, 2])),
            tf.random.experimental.stateless_fold_in([1, 2], i64(5)),
        ],
    ),
    Program("empty-range", lambda tf: tf.random.uniform([2], 3, 3, tf.int32)),
    Program("integers-need-bounds", lambda tf: tf.random.uniform([2], dtype=tf.int32)),
    seeded("uniform", lambda tf: tf.random.uniform([3], 1, 4, seed=2), "RandomUniform"),
    seeded("global-seed-only", lambda tf: [tf.random.uniform([]), tf.random.normal(())]),
    seeded("integers", lambda tf: tf.random.uniform([5], -3, 9, tf.int64, 2), "RandomUniformInt"),
    seeded("normal", lambda tf: tf.random.normal([3], 1, 2, seed=2), "RandomStandardNormal"),
    seeded("truncated", lambda tf: tf.random.truncated_normal([9], seed=2), "TruncatedNormal"),
    seeded("shuffle", lambda tf: tf.random.shuffle(list("abcdefg"), 2), "RandomShuffle"),
    seeded("categorical", lambda tf: tf.random.categorical(LOGITS, 5, seed=2), "Multinomial"),
    seeded("gamma", lambda tf: tf.random.gamma([2], ALPHAS, [[1], [2]], seed=2), "RandomGamma"),
    seeded("gamma-gradient", gamma_gradient),
    seeded("poisson", lambda tf: tf.random.poisson([3], RATES, seed=2), "RandomPoissonV2"),
    seeded(
        "v1",
        lambda tf: [
            tf.compat.v1.multinomial(LOGITS, 2, output_dtype=tf.int32),
            tf.compat.v1.random_poisson([3.0], [2]),
            tf.compat.v1.random_gamma([2], 3.0),
            tf.compat.v1.random_shuffle([1, 2, 3, 4]),
        ],
    ),
    seeded(
        "dropout",
        lambda tf: [
            tf.nn.dropout(normal(2, 4), 0.4),
            tf.nn.dropout(normal(2), 0.0),
            tf.nn.dropout(normal(3, 4), tf.constant(0.5), [None, 1]),
            tf.compat.v1.nn.dropout(normal(2, 4), 0.7),
            tf.compat.v1.nn.dropout(normal(2, 4), rate=0.7, seed=3),
            tf.nn.experimental.stateless_dropout(normal(2, 4), 0.5, [1, 2]),
            tf.nn.experimental.general_dropout(normal(2, 4), 0.5, tf.random.uniform),
        ],
    ),
    Program("dropout-of-all", lambda tf: tf.nn.dropout([1.0], 1.0)),
    seeded("function", in_function),
    seeded("loop", in_loop),
    Program("sessions", in_sessions, traced=False),
    Program(
        "generator", generator_draws, traced=False, covers="RngReadAndSkip StatefulRandomBinomial"
    ),
    Program("generator-states", generator_states, traced=False),
    Program(
        "ops-on-state",
        ops_on_state,
        traced=False,
        covers="RngSkip StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal "
        "StatefulUniformFullInt StatefulUniformInt",
    ),
    seeded("initializers", v2_initializers),
    seeded("v1-initializers", v1_initializers),
    seeded(
        "orthogonal",
        lambda tf: [tf.compat.v1.orthogonal_initializer(2.0)(s) for s in ([2, 2, 3], [2, 4])],
    ),
]
