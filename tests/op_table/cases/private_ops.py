"""Ops that libraries reach through private modules: XLA's slices and sparse matrices."""

import numpy as np

from tests.op_table.case import Program, normal


def xla_op(tf, name):
    if tf.__name__ == "tensorflow":  # Its `raw_ops` leaves these out.
        from tensorflow.compiler.tf2xla.python import xla
    else:
        from headrace._alias import private_ops as xla
    return getattr(xla, name)


def slices(start, size=(2, 2)):
    return lambda tf: [
        xla_op(tf, "dynamic_update_slice")(normal(3, 4), normal(*size), start),
        xla_op(tf, "dynamic_slice")(normal(3, 4), start, size),
    ]


def multiply(tf, a, b, **flips):
    left, right = (
        tf.raw_ops.SparseTensorToCSRSparseMatrix(
            indices=x.indices, values=x.values, dense_shape=x.dense_shape
        )
        for x in (a, b)
    )
    c = tf.raw_ops.SparseMatrixSparseMatMul(a=left, b=right, type=np.float32, **flips)
    return list(tf.raw_ops.CSRSparseMatrixToSparseTensor(sparse_matrix=c, type=np.float32))


def sparse(tf, shape, seed=0):
    values = normal(*shape, seed=seed)
    return tf.sparse.from_dense(values * (values > -0.2))


def product(a_shape, b_shape, **flips):
    return lambda tf: multiply(tf, sparse(tf, a_shape), sparse(tf, b_shape, 1), **flips)


MATRIX_OPS = "SparseTensorToCSRSparseMatrix SparseMatrixSparseMatMul CSRSparseMatrixToSparseTensor"
CASES = [
    Program("slices", slices([1, 2]), covers="XlaDynamicSlice XlaDynamicUpdateSlice"),
    Program("slices-moved", slices([-1, 9])),
    Program("slices-too-large", slices([0, 0], (4, 2)), traced=False),
    Program("product", product((3, 4), (4, 5)), covers=MATRIX_OPS),
    Program("product-batch", product((2, 3, 4), (2, 4, 2))),
    Program("product-flip-a", product((4, 3), (4, 5), transpose_a=True)),
    Program("product-flip-b", product((3, 4), (5, 4), adjoint_b=True)),
    Program("product-flip-both", product((4, 3), (5, 4), adjoint_a=True, transpose_b=True)),
    Program("product-mismatch", product((3, 4), (3, 5)), traced=False),
]
