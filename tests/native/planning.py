"""Helpers for tests of the interpreter and the planner."""

import numpy as np

import headrace as tf
from headrace import _native


def runner_of(function, *args):
    """The native dispatcher behind a tf.function's trace for some arguments."""
    return function.get_concrete_function(*args).function.run


def is_one_plan(function, *args):
    """Whether a tf.function has been planned, and all of it is native."""
    plans = runner_of(function, *args).plans.values()
    return bool(plans) and all(isinstance(plan, _native.Plan) for plan in plans)


def address_of(variable):
    return variable.handle._value.item().value.ctypes.data


def assert_same(actual, expected, tol=1e-5):
    for x, y in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        x, y = np.asarray(tf.convert_to_tensor(x)), np.asarray(tf.convert_to_tensor(y))
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        if x.dtype.kind == "f":
            np.testing.assert_allclose(x, y, rtol=tol, atol=tol)
        else:
            np.testing.assert_array_equal(x, y)


def check_planned(python_function, *args, native=True):
    """Assert that the interpreter and the plan match eager execution, and return the function."""
    args = [tf.constant(arg) for arg in args]
    expected = python_function(*args)
    function = tf.function(python_function, autograph=False)
    results = [function(*args) for _ in range(4)]
    for result in results:  # Only now, to see that no later call wrote over an earlier result.
        assert_same(result, expected)
    assert native is None or is_one_plan(function, *args) == native
    return function


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
