"""Seeded random programs give the same results however they are run."""

import random

import numpy as np
import pytest

import headrace as tf
from headrace import _native
from headrace._engine.compiler.pipeline import optimize, specialize
from tests.compiler.running import assert_all_close, step_through, traced
from tests.native.harness import native_settings

SHAPES = [(3, 5, 7), (4, 4, 4), (1, 9, 1), (2, 70, 130), (300, 6, 33), (1, 1, 5000), (64, 16, 32)]


def some_axes(pick, x):
    return pick.sample(range(-x.shape.rank, 0), pick.randint(min(1, x.shape.rank), x.shape.rank))


def reduced_and_restored(pick, x, y):
    axis = pick.randrange(3)
    return tf.expand_dims(tf.reduce_sum(x, axis), axis) / 50


def over_wider_rows(pick, x, y):
    rows = tf.reshape(x, [tf.shape(x)[0], -1])
    return tf.reshape(tf.nn.log_softmax(rows), tf.shape(x)) / 8


def through_integers(pick, x, y):
    signs = tf.cast(tf.abs(x) >= 0, pick.choice([tf.int32, tf.int64]))
    counts = tf.reduce_sum(signs * 7, some_axes(pick, x), keepdims=True) // 3 % 5 + signs
    return y * tf.cast(counts, x.dtype) / 4


STEPS = [
    lambda pick, x, y: x + y,
    lambda pick, x, y: x - y,
    lambda pick, x, y: tf.tanh(x * y + x),
    lambda pick, x, y: x * 0.5 + y * y * 0.1,
    lambda pick, x, y: x / (1 + tf.square(y)),
    lambda pick, x, y: tf.maximum(x, y),
    lambda pick, x, y: tf.sigmoid(x) * 1.0,
    lambda pick, x, y: tf.nn.relu(x),
    lambda pick, x, y: tf.where(x > y, x, y),
    lambda pick, x, y: x * tf.cast(x > 0, x.dtype),
    lambda pick, x, y: tf.cast(tf.cast(x, tf.float64) * 0.9, x.dtype),
    lambda pick, x, y: tf.nn.softmax(x),
    lambda pick, x, y: tf.reduce_mean(x, -1, keepdims=True),
    lambda pick, x, y: tf.reduce_mean(x, [0, 1], keepdims=True),
    lambda pick, x, y: tf.reduce_mean(x, some_axes(pick, x), keepdims=True),
    lambda pick, x, y: tf.reduce_max(x, some_axes(pick, x), keepdims=True),
    lambda pick, x, y: tf.broadcast_to(x, tf.shape(x + y)),
    lambda pick, x, y: tf.ones_like(y) - x,
    lambda pick, x, y: tf.reverse(x, [pick.randrange(3)]),
    lambda pick, x, y: tf.reshape(tf.tanh(tf.reshape(x, [-1])), tf.shape(x)),
    lambda pick, x, y: tf.add_n([tf.sin(x * y), *[tf.cos(y - x)] * 2]),
    reduced_and_restored,
    over_wider_rows,
    through_integers,
]


def random_program(seed, handles):
    def program(*inputs):
        pick, values = random.Random(seed), list(inputs)
        for _ in range(pick.choice([5, 20, 40, 150])):
            x, y = pick.choice(values[-3:]), pick.choice(values)
            values.append(pick.choice(STEPS)(pick, x, y))
            if pick.random() < 0.15:
                # The last handle is an argument, so it may be any of the others.
                write = pick.choice([tf.raw_ops.AssignVariableOp, tf.raw_ops.AssignSubVariableOp])
                write(resource=pick.choice(handles), value=tf.tanh(values[-1] + inputs[0]))
                read = tf.raw_ops.ReadVariableOp(resource=pick.choice(handles), dtype=x.dtype)
                values.append(tf.ensure_shape(read, inputs[0].shape) * 0.5)
        return [values[-1], *pick.sample(values, 4)]

    return program


@pytest.mark.parametrize("seed", range(42))
def test_all_ways_to_run_agree(seed):
    generator, full = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    dtype, tol = (np.float32, 2e-4) if seed % 3 else (np.float64, 1e-10)
    shapes = [full, full, *[np.where(generator.random(3) < 0.5, 1, full) for _ in range(3)]]
    arrays = [generator.standard_normal(shape).astype(dtype) for shape in shapes]
    variables = [tf.Variable(arrays[0]) for _ in range(2)]

    def program(alias, *inputs):
        return random_program(seed, [*[v.handle for v in variables] * 3, alias])(*inputs)

    def outcome(run):
        for variable in variables:
            variable.assign(arrays[1])
        return [*run(), *[variable.numpy() for variable in variables]]

    sizes = [[None] * 3 if seed % 4 == 0 else array.shape for array in arrays]
    specs = [tf.TensorSpec(shape, dtype) for shape in sizes]
    function, captured = traced(program, tf.TensorSpec([], tf.resource), *specs)
    args = [variables[0].handle._value, *arrays, *captured]
    expected = outcome(lambda: step_through(function, args))

    def check(run):
        assert_all_close(outcome(run), expected, tol)

    check(lambda: step_through(optimize(function), args))
    exact = specialize(function, [array.shape for array in args])
    for instruction_set in _native.instruction_sets():
        with native_settings(instruction_set):
            check(lambda: step_through(exact, args, native=True))
    with native_settings(threads=1):
        alone = outcome(lambda: step_through(exact, args, native=True))
    assert_all_close(outcome(lambda: step_through(exact, args, native=True)), alone, 0)
    check(lambda: program(variables[0].handle, *map(tf.constant, arrays)))
    for _ in range(4):  # The first calls are interpreted, and the later ones planned.
        check(lambda: function.run(args))
