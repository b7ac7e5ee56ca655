"""Runs functions in the ways that must agree."""

import numpy as np

import headrace as tf
from headrace._engine.backends.cpu.single_op import build_plan
from headrace._engine.compiler.pipeline import optimize


def traced(python_function, *specs):
    """The concrete function's core Function, and the arrays that it captured."""
    function = tf.function(python_function, autograph=False).get_concrete_function(*specs).function
    return function, [tensor._value for tensor in function.graph.external_captures]


def compiled(python_function, *specs):
    return optimize(traced(python_function, *specs)[0])


def op_types(function):
    return [node.type for node in function.nodes if node.type != "Const"]


def step_through(function, arrays, native=False):
    """Run each node's NumPy kernel, or its native plan. A fused op must have one."""
    values = {id(x): np.asarray(array) for x, array in zip(function.inputs, arrays, strict=True)}
    for node in function.nodes:
        args = [values[id(x)] for x in node.inputs]
        if native and node.type == "_Fused":
            results = build_plan(node.definition, node.attrs, args).run(args)
        else:
            with np.errstate(all="ignore"):
                results = node.definition.bind_kernel(node.attrs, node.origin)(*args)
        for output, result in zip(node.outputs, results, strict=True):
            values.setdefault(id(output), result)
    return [values[id(x)] for x in function.outputs]


def assert_all_close(actual, expected, tol):
    for got, wanted in zip(actual, expected, strict=True):
        got = np.asarray(got)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        scale = max(1, np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tol * scale)
