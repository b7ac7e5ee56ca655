"""Seeded random programs, whose results and gradients must agree however they are run."""

import importlib.util
import random

import numpy as np
import pytest

import headrace as tf
from tests.op_table.checks import CALLS_UNTIL_PLANNED

NAMES = ["a", "b", "c"]
FORMS = ["tf.sin({} + {})", "tf.tanh({} * {})", "0.5 * ({} - {})", "tf.cos({}) * tf.tanh({} * w)"]


def _condition(rng):
    first = f"{rng.choice(NAMES)}[{rng.randrange(2)}] > {rng.uniform(-0.5, 0.5):.2f}"
    return first if rng.random() < 0.7 else f"{first} {rng.choice(['and', 'or'])} {_condition(rng)}"


def _block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(
            ["set", "if", "for", "while", "jump"] if depth else ["set", "set", "jump"]
        )
        inner = lambda loop: ["    " + line for line in _block(rng, depth - 1, loop)]  # noqa: E731
        if kind == "if":
            lines += [f"if {_condition(rng)}:", *inner(in_loop), "else:", *inner(in_loop)]
        elif kind == "for":
            lines += [f"for _ in {rng.choice(['tf.range(2)', 'x', '[0, 1]'])}:", *inner(True)]
        elif kind == "while":
            count = f"n{depth}"
            header = f"while {count} < 2 and ({_condition(rng)}):"
            lines += [f"{count} = 0", header, f"    {count} += 1", *inner(True)]
        elif kind == "jump":
            jump = rng.choice([f"return {rng.choice(NAMES)} * w"] + ["break", "continue"] * in_loop)
            lines += [f"if {_condition(rng)}:", f"    {jump}"]
        lines.append(f"{rng.choice(NAMES)} = {rng.choice(FORMS).format(*rng.sample(NAMES, 2))}")
    return lines


def random_program(seed, folder):
    lines = [
        "a, b, c = x, w * 1.0, x * w",
        *_block(random.Random(seed), 2, False),
        "return a + b * c",
    ]
    path = folder / f"program{seed}.py"
    path.write_text("\n    ".join(["import headrace as tf\ndef program(x, w):", *lines]) + "\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program


@pytest.mark.parametrize("seed", range(10))
def test_all_ways_of_running_agree(seed, tmp_path):
    program = random_program(seed, tmp_path)
    rng = np.random.default_rng(seed)
    batch, w = tf.constant(rng.standard_normal((3, 2))), tf.Variable(rng.standard_normal(2))

    def with_gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = program(x, w)
        return [y, *tape.gradient(y, [x, w], unconnected_gradients="zero")]

    expected = [np.stack(column) for column in zip(*map(with_gradients, batch), strict=True)]
    traced = tf.function(with_gradients)
    for _ in range(CALLS_UNTIL_PLANNED - 1):
        for index, x in enumerate(batch):
            np.testing.assert_allclose(traced(x), [each[index] for each in expected], 1e-9, 1e-12)
    np.testing.assert_allclose(tf.vectorized_map(traced, batch), expected, 1e-9, 1e-12)

    @tf.function
    def mapped():
        with tf.GradientTape() as tape:
            tape.watch(batch)
            y = tf.map_fn(lambda x: program(x, w), batch)
        return [y, tape.gradient(y, batch, unconnected_gradients="zero")]

    np.testing.assert_allclose(mapped(), expected[:2], 1e-9, 1e-12)
