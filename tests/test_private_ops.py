"""What libraries reach through private modules, where the op table has nothing to record."""

import numpy as np
import pytest

import headrace as tf
from headrace._alias import context, private_ops
from headrace._engine.core.devices import placement
from tests.op_table.case import normal
from tests.op_table.cases.private_ops import multiply, sparse


def test_dynamic_slice_gradients_follow_the_moved_start():
    x, update, weights = tf.constant(normal(4)), tf.constant(normal(2)), normal(4, seed=1)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, update])
        written = private_ops.dynamic_update_slice(x, update, [7]) * weights
        read = private_ops.dynamic_slice(x, [-1], [3])
    outside, inside = tape.gradient(written, [x, update])
    np.testing.assert_array_equal(outside, weights * [1, 1, 0, 0])
    np.testing.assert_array_equal(inside, weights[2:])
    np.testing.assert_array_equal(tape.gradient(read, x), [1, 1, 1, 0])


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("adjoint_b", [False, True])
def test_sparse_product_has_the_gradients_of_the_dense_one(transpose_a, adjoint_b):
    a, b = sparse(tf, (2, 4, 4)), sparse(tf, (2, 4, 4), 1)
    flips = {"transpose_a": transpose_a, "adjoint_b": adjoint_b}
    sources = [a.values, b.values]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        ours = multiply(tf, a, b, **flips)[1] ** 2
        dense = tf.matmul(tf.sparse.to_dense(a), tf.sparse.to_dense(b), **flips) ** 2
    for got, wanted in zip(*[tape.gradient(y, sources) for y in (ours, dense)], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def test_tests_can_undo_device_settings(monkeypatch):
    for name in ("configuration", "is_fixed", "hidden", "splits", "is_deterministic"):
        monkeypatch.setattr(placement, name, getattr(placement, name))
    for count in (2, 3):
        context._reset_context()
        (cpu,) = tf.config.list_physical_devices("CPU")
        parts = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, parts)
        assert len(tf.config.list_logical_devices("CPU")) == count
    tf.config.experimental.enable_op_determinism()
    tf.config.experimental.disable_op_determinism()
    assert not tf.config.experimental.is_op_determinism_enabled()
