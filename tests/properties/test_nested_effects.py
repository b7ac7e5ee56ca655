"""Random programs of variables, branches, loops, lists and assertions: plans match eager mode."""

import random

import numpy as np
import pytest

import headrace as tf
from tests.native.planning import assert_same, normal

ARITHMETIC = [
    lambda x, y: tf.tanh(x + y),
    lambda x, y: x * 0.5 - y * 0.25,
    lambda x, y: tf.sin(x @ y),
    lambda x, y: tf.transpose(x),
    lambda x, y: tf.concat([x[2:], y[:2]], 0),
    lambda x, y: x - tf.reduce_mean(y, 0),
    lambda x, y: tf.reshape(tf.reshape(x, [-1]), [4, 4]),
    lambda x, y: tf.ones([4, 4]),
]


def block(seed, values, variables, count, depth):
    """Three new values from some old ones. The same seed makes the same program."""
    rng, values = random.Random(seed), list(values)
    for _ in range(rng.randint(2, 7)):
        x, y, z = (rng.choice(values) for _ in range(3))
        variable, kind, inner = rng.choice(variables), rng.random(), rng.random()

        def nested(*args, seed=inner, outer=tuple(values[:2])):
            return block(seed, [*args, *outer], variables, count, depth + 1)

        if kind < 0.35:
            values.append(rng.choice(ARITHMETIC)(x, y))
        elif kind < 0.47:
            values.append(variable.read_value())
        elif kind < 0.57:
            variable.assign(x)
        elif kind < 0.67:
            variable.assign_sub(0.1 * x)
        elif kind < 0.70:
            values.append(tf.numpy_function(np.cos, [x], tf.float32))
            values[-1].set_shape([4, 4])
        elif kind < 0.73 and depth == 0:
            tf.debugging.Assert(count != 3, [x])
        elif depth == 2:
            values.append(tf.tanh(x))
        elif kind < 0.82:
            first, second = (lambda s=s, x=x: nested(x, seed=s) for s in (inner, inner + 1))
            values += tf.cond(count > depth, first, second)
        elif kind < 0.92:
            body = lambda i, *state, f=nested: (i + 1, *f(*state))  # noqa: E731
            values += tf.while_loop(lambda i, *_: i < count, body, (0, x, y, z))[1:]
        else:
            values.append(scan(x, y, nested))
    return [rng.choice(values) for _ in range(2)] + values[-1:]


def scan(x, y, nested):
    rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)

    def body(i, out, state):
        state = nested(state + rows.read(i))[-1]
        return i + 1, out.write(3 - i, state[0]), state

    start = 0, tf.TensorArray(tf.float32, 4, element_shape=[4]), y
    return tf.reshape(tf.while_loop(lambda i, *_: i < 4, body, start)[1].stack(), [4, 4])


def outcomes(seed, compile):
    variables = [tf.Variable(normal(4, 4, seed=index)) for index in range(3)]
    program = compile(lambda x, count: block(seed, [x, x * 0.3], variables, count, 0))
    results = []
    for count in [2, 1, 0, 3, 2]:
        try:
            results.append(program(tf.constant(normal(4, 4, seed=count)), tf.constant(count)))
        except tf.errors.InvalidArgumentError:
            results.append("failed")
        results.append([variable.numpy() for variable in variables])
    return results


@pytest.mark.parametrize("seed", range(25))
def test_plans_match_eager_execution(seed):
    planned = outcomes(seed, lambda program: tf.function(program, autograph=False))
    assert_same(planned, outcomes(seed, lambda program: program), tol=2e-3)
