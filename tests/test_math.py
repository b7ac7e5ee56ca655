"""What the op table cannot check: accuracy at size, the shape of gradient graphs, and errors."""

import subprocess
import sys

import numpy as np
import pytest

import headrace as tf
from headrace._engine.core.lookup import find_op
from tests.op_table.case import normal


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("shape", "axis"), [((2**20, 2), 0), ((2, 2**20), 1), ((2**10, 2, 2**10), [0, 2])]
)
def test_long_means_are_accurate(shape, axis, dtype):
    x = np.full(shape, 0.1, dtype)
    mean = find_op("Mean")
    kernel = mean.bind_kernel(mean.signature.complete_attrs({"T": tf.as_dtype(dtype)}))
    for result in (kernel(x, np.array(axis))[0], tf.reduce_mean(x, axis).numpy()):
        np.testing.assert_allclose(result, np.full(2, dtype(0.1)), 1e-5)


def gradient_ops(function, *shapes):
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(tf.float32, shape) for shape in shapes]
        result = function(*inputs)
        upstream = tf.compat.v1.placeholder(tf.float32, result.shape)
        before = len(graph.get_operations())
        tf.gradients(result, inputs, upstream)
    added = [node.type for node in graph.get_operations()[before:]]
    return sorted(each for each in added if each not in ("Const", "Identity"))


def test_gradient_of_a_sum_is_a_broadcast():
    assert gradient_ops(lambda x: tf.reduce_sum(x, 1), [2, 3]) == ["BroadcastTo", "Reshape"]


def test_gradient_of_shared_weights_is_one_product():
    ops = gradient_ops(tf.matmul, [None, 5, 3], [3, 4])
    assert ops == ["BatchMatMulV2", "MatMul", "Reshape", "Reshape"]


def test_gradient_of_einsum_is_two_contractions():
    ops = gradient_ops(lambda x, y: tf.einsum("...c,cd->...d", x, y), [None, 5, 3], [3, 4])
    assert ops == ["Einsum", "Einsum"]


def test_gradient_of_a_singular_determinant_is_the_cofactors():
    x = tf.Variable([[1.0, 2.0], [2.0, 4.0]])
    with tf.GradientTape() as tape:
        value = tf.linalg.det(x)
    np.testing.assert_allclose(tape.gradient(value, x), [[4, -2], [-2, 1]], 1e-5)


def test_gradient_of_cumprod_passes_a_zero():
    x = tf.Variable([2.0, 0.0, 3.0])
    with tf.GradientTape() as tape:
        value = tf.math.cumprod(x)
    np.testing.assert_array_equal(tape.gradient(value, x), [1, 8, 0])


def test_eigenvectors_of_a_tridiagonal_matrix():
    main, above = normal(4), normal(3)
    values, vectors = tf.linalg.eigh_tridiagonal(main, above, False, "v", (0.0, 99.0))
    dense = np.diag(main) + np.diag(above, 1) + np.diag(above, -1)
    assert len(values) == (np.linalg.eigvalsh(dense) > 0).sum()
    np.testing.assert_allclose(dense @ vectors, vectors * values, atol=1e-5)


def test_transforms_over_any_axes_match_numpy():
    x = normal(3, 4, 5, dtype=np.float64)
    spectrum = tf.signal.rfftnd(x, [6, 2], [2, 0], "ortho")
    np.testing.assert_allclose(spectrum, np.fft.rfftn(x, [6, 2], [2, 0], "ortho"), atol=1e-12)
    np.testing.assert_allclose(tf.signal.irfftnd(tf.signal.rfftnd(x), [3, 4, 5]), x, atol=1e-12)
    np.testing.assert_allclose(tf.signal.ifftnd(tf.signal.fftnd(x + 0j)), x, atol=1e-12)


def test_tensor_lists_add():
    rows = tf.raw_ops.TensorListFromTensor(tensor=[1.0, 2.0], element_shape=tf.zeros([0], tf.int32))
    total = tf.add_n([rows] * 3)
    stacked = tf.raw_ops.TensorListStack(
        input_handle=total, element_shape=-1, element_dtype=tf.float32
    )
    np.testing.assert_array_equal(stacked, [3, 6])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: tf.matmul(tf.ones([8, 3]), tf.ones([5, 3])), "Did you mean to transpose b"),
        (lambda: tf.matmul(tf.ones([8, 3]), tf.ones([3])), "tf.linalg.matvec"),
        (lambda: tf.einsum("ij,jk", tf.ones([2, 3]), tf.ones([4, 2])), "'j' has sizes 3 and 4"),
        (lambda: tf.linalg.cross(tf.ones(2), tf.ones(2)), "size 3"),
        (lambda: tf.math.segment_sum(tf.ones(2), [1, 0]), "unsorted_segment_sum"),
    ],
)
def test_errors_name_the_cause(function, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        function()


def test_without_scipy():
    program = """
import sys
sys.modules["scipy"] = None
import headrace as tf
print(round(float(tf.math.erf(tf.constant(1.0, tf.float64))), 4))
print(float(tf.linalg.cholesky_solve(tf.linalg.cholesky([[4.0]]), [[2.0]])))
try:
    tf.math.digamma(1.0)
except tf.errors.UnimplementedError as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split()[:2] == ["0.8427", "0.5"]
    assert "pip install '.[scipy]'" in output
