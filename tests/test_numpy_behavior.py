"""`experimental_enable_numpy_behavior`, against NumPy itself."""

import operator

import numpy as np
import pytest

import headrace as tf
from headrace.experimental.numpy import _behavior, _types
from tests.op_table.case import flags, integers, normal

tnp = tf.experimental.numpy
X = normal(3, 4, 5)


@pytest.fixture(autouse=True)
def numpy_behavior(monkeypatch):
    monkeypatch.setattr(_types.Preference, "float32", False)
    for owner, name, value in _behavior.additions():  # So that all is undone afterwards.
        monkeypatch.setattr(owner, name, value, raising=False)
    tnp.experimental_enable_numpy_behavior()


def assert_same(function, *arrays):
    tensors = [tf.constant(array) for array in arrays]
    for run in (function, tf.function(function, autograph=False)):
        np.testing.assert_allclose(run(*tensors), function(*arrays), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "pow", "lt", "eq"])
def test_operators_promote(name):
    function, whole = getattr(operator, name), integers(1, 5, 4)
    assert_same(lambda x, y: function(x, y), whole, normal(4))
    assert_same(lambda x: function(1.5, x), whole)
    assert_same(lambda x: function(x, np.ones(4)), normal(4))


@pytest.mark.parametrize(
    "key",
    [
        np.s_[[0, -1]], np.s_[[0, 1], [1, 2]], np.s_[:, [[0], [2]], [1, 2]], np.s_[0, :, [1, 2]],
        np.s_[..., [0]], np.s_[None, [1], ..., 2], np.s_[::-1, flags(4, 5)], flags(3, 4),
        np.s_[1:, None, 2], np.s_[:, [1], ..., [2]],
    ],
    ids=str,
)  # fmt: skip
def test_arrays_index(key):
    assert_same(lambda x: x[key], X)


def test_methods():
    assert_same(lambda x: (+x).T.reshape(5, -1).astype(int).clip(-1, 1).max(0) + x.size, X)
    assert_same(lambda x: x.transpose(1, 0, 2).ravel()[:4] @ x, X)
    assert tf.constant([[1, 2]]).flatten().tolist() == [1, 2]


def test_gradients_keep_their_dtype():
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        y = tnp.mean(tf.nn.gelu(x)[[1, 1]] * np.ones(2))
    np.testing.assert_allclose(tape.gradient(y, x), np.float32([0, 1.0852319]), 1e-5, strict=True)


def test_options():
    tnp.experimental_enable_numpy_behavior(prefer_float32=True)
    assert tnp.asarray(1.0).dtype == tf.float32
    with pytest.raises(ValueError, match="dtype_conversion_mode"):
        tnp.experimental_enable_numpy_behavior(dtype_conversion_mode="all")
