"""Compares long random programs with real TensorFlow: `make oracle PEER=python [SEEDS=0:100]`."""

import collections
import os
import pickle
import re
import subprocess
import sys

import headrace as tf
from tests.properties.comparing import Expected
from tests.properties.peer import attempt, static_shapes
from tests.properties.programs import Instance

# What TensorFlow raises for want of a kernel, a gradient rule, or support for empty tensors.
# headrace may do the work instead.
LACKING = re.compile(
    "Could not find device for node|No OpKernel|not in the list of allowed values"
    "|do not yet support dilation|grouped convolutions|^LookupError|^UnimplementedError"
    "|params is empty|for empty output|0 was not less than 0|is empty in shape|positive, got 0"
    r"|depth must be non-zero|Requires delta != 0|segment_ids.shape = \[0\]"
)
# TensorFlow multiplies a number by a bool as integers, and gives a bool: 0.5 * True is False.
REFUSED_ON_PURPOSE = re.compile(r"(Mul .* has type bool|LogicalAnd .*), but must be")


def error_difference(got, wanted):
    """Compare outcomes of which one is an error, which is text."""
    if isinstance(got, str) and isinstance(wanted, str):
        return None  # A call that is wrong in two ways may be refused for either.
    if isinstance(got, str):
        return None if REFUSED_ON_PURPOSE.search(got) else (None, f"only headrace raises {got}")
    return None if LACKING.search(wanted) else (None, f"only TensorFlow raises {wanted}")


def shape_difference(program, wanted):
    """The first static shape that says less than TensorFlow's, or something else."""
    got = attempt(lambda: static_shapes(tf, program))
    if isinstance(got, str) or isinstance(wanted, str):
        return error_difference(got, wanted)
    for name in program.outputs:
        if not tf.TensorShape(got[name]).is_subtype_of(tf.TensorShape(wanted[name])):
            return name, f"{name} is traced with shape {got[name]}, not {wanted[name]}"
    return None


def value_difference(program, wanted, gradients):
    """The first result that differs eagerly, or with gradients, when interpreted or planned."""
    instance = Instance(tf, program, gradients)
    for way in ["eager", *["interpreted", "planned"] * gradients]:
        got = attempt(lambda way=way: instance.observe(None if way == "eager" else instance.traced))
        if isinstance(got, str) or isinstance(wanted, str):
            return error_difference(got, wanted)
        expected = Expected(tf, instance, wanted)
        for name in wanted:
            if text := expected.difference(name, got[name]):
                return name, f"{way}: {text}"
    return None


def difference(kind, program, wanted):
    if kind.endswith("static shapes"):
        return shape_difference(program, wanted)
    return value_difference(program, wanted, kind.endswith("gradients"))


def compare(answers):
    """Print each difference with its program, then the counts. Return whether there was none."""
    asked, differing, lacking = (collections.Counter() for _ in range(3))
    for seed, questions in answers:
        for kind, program, wanted in questions:
            asked[kind] += 1
            lacking[kind] += isinstance(wanted, str) and bool(LACKING.search(wanted))
            if found := difference(kind, program, wanted):
                differing[kind] += 1
                name, text = found
                shown = program.pruned([name]) if name in program.outputs else program
                print(f"== Seed {seed}, {kind}: {text}\n{shown}\n", flush=True)
    for kind, count in asked.items():
        print(
            f"{kind}: {count} programs, {differing[kind]} differ, TensorFlow lacks {lacking[kind]}"
        )
    return not differing


def unpickled(stream):
    while stream.peek(1):
        yield pickle.load(stream)


def main(peer, seeds="0:100"):
    command = [peer, "-m", "tests.properties.peer", *seeds.split(":")]
    settings = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=settings) as process:
        agree = compare(unpickled(process.stdout))
    if process.returncode:
        sys.exit(f"{peer} ended with status {process.returncode} before the last seed")
    sys.exit(not agree)


if __name__ == "__main__":
    main(*sys.argv[1:])
