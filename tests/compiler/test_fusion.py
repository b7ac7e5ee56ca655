import numpy as np
import pytest

import headrace as tf
from headrace._engine.backends.cpu.lowering import Builder
from headrace._engine.compiler.rewrite import Pattern, Phase, Var, uses
from tests.compiler.running import assert_all_close, compiled, op_types, step_through, traced

MATRIX = tf.TensorSpec([256, 96])


def instructions(function, rows=256):
    """Those of each fused op, with `rows` for every unknown size."""
    b = Builder()
    for node in function.nodes:
        if node.type == "_Fused":
            shapes = [[rows if size is None else size for size in x.shape] for x in node.inputs]
            inputs = [b.argument(0, s, x.dtype) for s, x in zip(shapes, node.inputs, strict=True)]
            assert b.lower("_Fused", [inputs], node.attrs) is not None
    return b.instructions


def layer_norm(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


@pytest.mark.parametrize("spec", [MATRIX, tf.TensorSpec([None, None])])
def test_rows_are_normalized_in_one_pass(spec):
    function = compiled(lambda x: tf.nn.softmax(layer_norm(x + tf.nn.gelu(x))), spec)
    assert op_types(function) == ["_Fused"]
    assert len(instructions(function)) == 1


def test_the_gradient_of_a_layer_norm_joins_that_pass():
    def program(x, upstream):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer_norm(x)
        return tape.gradient(y, x, upstream)

    assert len(instructions(compiled(program, MATRIX, MATRIX))) == 1


def test_an_optimizer_step_is_one_pass_in_place():
    weights, first, second = (tf.Variable(tf.ones(MATRIX.shape)) for _ in range(3))

    def step(gradient):
        first.assign_add((gradient - first) * 0.1)
        second.assign(0.999 * second + 0.001 * gradient * gradient)
        weights.assign(weights - 0.01 * first / (tf.sqrt(second) + 1e-7))

    (only,) = instructions(compiled(step, MATRIX))
    assert only.in_place
    assert len(only.writes) == 3


def test_what_is_cheap_is_computed_again_and_not_stored():
    def program(x):
        half = 0.5 * x
        return tf.reverse(tf.tanh(half), [0]) * half

    fused = [node for node in compiled(program, MATRIX).nodes if node.type == "_Fused"]
    assert [len(node.outputs) for node in fused] == [1, 1]


def test_an_error_names_the_op_and_not_its_cluster():
    @tf.function(input_signature=[tf.TensorSpec([None])] * 2)
    def program(x, y):
        return tf.tanh(tf.subtract(x * 2, y, name="gap"))

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"^Sub 'gap' at test_fusion"):
        program(np.ones(2, np.float32), np.ones(3, np.float32))


def test_rules_see_how_often_a_tensor_is_read():
    phase, seen = Phase(), []

    @phase.rule(Pattern("Neg", Pattern("Sub", Var("a"), Var("b"), sole=True)))
    def swap_difference(node, a, b):
        seen.append((uses(a), uses(b)))
        return b - a

    def program(x, y):
        shared = y - x
        return -(x - y), -shared, shared

    function = phase(compiled(program, MATRIX, MATRIX).cleaned)
    assert op_types(function) == ["Sub", "Sub", "Neg"]
    assert seen == [(2, 2)]


def test_one_function_serves_sizes_that_keep_changing():
    def program(x, scale):
        y = tf.nn.softmax(layer_norm(x * scale))
        return y, tf.reduce_mean(y * x, 0), tf.reduce_sum(tf.reshape(x, [-1, 1]) * 0.5)

    general = tf.function(program, input_signature=[tf.TensorSpec([None, None])] * 2)
    function, _ = traced(program, *[tf.TensorSpec([None, None])] * 2)
    generator = np.random.default_rng(0)
    for _ in range(150):
        rows, width = generator.choice([1, 2, 3, 7, 16, 33, 33, 300, 2100], 2)
        x = generator.random((min(rows, 300), width), np.float32)
        scale = x[: generator.choice([1, rows]), : generator.choice([1, width])] + 1
        assert_all_close(general(x, scale), step_through(function, [x, scale]), 1e-4)
