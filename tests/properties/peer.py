"""The half of `make oracle` that runs on real TensorFlow. It writes programs and their outcomes."""

import dataclasses
import os
import pickle
import sys

from tests.properties.generator import Writer
from tests.properties.programs import FLOATS, Instance

LENGTH = 30
SHORT = 10  # Programs of one step for each long one, with bad operands, empty ones, ties and NaN.


def attempt(function):
    """What a function gives, or the name and text of what it raises."""
    try:
        return function()
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip()[:400]}"


def static_shapes(tf, program):
    outputs = Instance(tf, program, gradients=False).traced.structured_outputs
    return {k: None if x.shape.rank is None else tuple(x.shape) for k, x in outputs.items()}


def outcomes(tf, seed):
    """Yield the kind of each question, its program and its answer."""
    writer = Writer(tf, seed, wild=0.12 * (seed % 2))
    program = writer.finish(LENGTH)
    whole = dataclasses.replace(program, outputs=[value.name for value in writer.values])
    yield "values", whole, attempt(Instance(tf, whole, gradients=False).observe)
    yield "static shapes", whole, attempt(lambda: static_shapes(tf, whole))
    yield "gradients", program, attempt(Instance(tf, program).observe)
    edges = writer.refused
    for index in range(SHORT):
        short = Writer(tf, seed * SHORT + index, without=["nested"], wild=0.3 * (index % 2))
        short.is_large, short.is_odd, short.sizes = False, index % 4 == 0, [0, 1, 1, 2, 2, 3, 4]
        short.floats = list(FLOATS)
        program = short.finish(1)
        edges += short.refused
        yield "one step, values", program, attempt(Instance(tf, program, gradients=False).observe)
        yield "one step, static shapes", program, attempt(lambda p=program: static_shapes(tf, p))
        yield "one step, gradients", program, attempt(Instance(tf, program).observe)
    for refused in edges:
        yield "edge cases", refused, attempt(Instance(tf, refused, gradients=False).observe)


def main(start, stop):
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        for seed in range(start, stop):
            pickle.dump((seed, list(outcomes(tf, seed))), pipe)
            pipe.flush()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
