import numpy as np

from tests.op_table.case import Program, f32, normal
from tests.op_table.cases.arithmetic import C

M, D, U = (
    normal(2, 2, dtype=C) + 2 * np.eye(2, dtype=C),
    normal(2, 2, dtype=C, seed=1),
    normal(2, 1, dtype=C),
)
SPD = f32([[4, 1], [1, 3]])
DEFINITE = {"is_self_adjoint": True, "is_positive_definite": True}


def make(tf, kind, *arguments, **options):
    return getattr(tf.linalg, f"LinearOperator{kind}")(*arguments, **options)


def pair(tf):
    return [make(tf, "FullMatrix", M), make(tf, "Diag", D)]


ARGUMENTS = {
    "FullMatrix": lambda tf: [M],
    "LowerTriangular": lambda tf: [M],
    "Diag": lambda tf: [D],
    "Identity": lambda tf: [2, [1], tf.complex64],
    "ScaledIdentity": lambda tf: [2, D[0]],
    "Permutation": lambda tf: [[[1, 2, 0]], tf.complex64],
    "Householder": lambda tf: [D],
    "Tridiag": lambda tf: [normal(3, 3, dtype=C)],
    "Toeplitz": lambda tf: [np.append(D[0], U[0]), np.append(D[0, 0], M[0])],
    "Circulant": lambda tf: [normal(3, dtype=C)],
    "Circulant2D": lambda tf: [M],
    "Circulant3D": lambda tf: [D[:, None]],
    "Adjoint": lambda tf: pair(tf)[:1],
    "Inversion": lambda tf: pair(tf)[:1],
    "Composition": lambda tf: [pair(tf)],
    "Kronecker": lambda tf: [[pair(tf)[0], make(tf, "Diag", D[0])]],
    "BlockDiag": lambda tf: [[pair(tf)[0], make(tf, "Diag", U)]],
    "BlockLowerTriangular": lambda tf: [[pair(tf)[:1], [make(tf, "Diag", D[0]), pair(tf)[0]]]],
    "LowRankUpdate": lambda tf: [pair(tf)[1], U, U[0], U[::-1]],
}


def behaviour(tf, kind):
    operator = make(tf, kind, *ARGUMENTS[kind](tf))
    x = tf.constant(normal(operator.shape[-1], 1, dtype=C))
    return [
        tf.constant(operator.shape.as_list()),
        operator.to_dense(),
        operator.matmul(x),
        operator.solve(x),
        operator.matvec(x[:, 0], adjoint=True),
        operator.solve(tf.transpose(x), True, True),
        operator.determinant(),
        tf.math.real(operator.log_abs_determinant()),
        operator.diag_part(),
    ]


def common_methods(tf):
    a = make(tf, "FullMatrix", SPD, **DEFINITE)
    b = make(tf, "Diag", [2.0, 4.0], **DEFINITE)
    derived = [a @ b, a.solve(b), a.cholesky(), b.cholesky(), a.inverse(), b.inverse(), a.H]
    for check in (a.assert_non_singular, a.assert_positive_definite, a.assert_self_adjoint):
        check()
    return [
        [each.to_dense() for each in derived],
        a.trace(),
        a.cond(),
        a.eigvals(),
        a.add_to_tensor(SPD),
        a.shape_tensor(),
        a.batch_shape_tensor(),
        a.tensor_rank_tensor(),
        a.range_dimension_tensor(),
        a.domain_dimension_tensor(),
        a.solvevec([1.0, 2.0]),
        a.is_non_singular,
        a.is_square,
        b.name,
        make(tf, "Zeros", 2, batch_shape=[1]).matmul(SPD),
        make(tf, "BlockDiag", [a, b]).matvec(tf.unstack(SPD)),
        tf.linalg.experimental.conjugate_gradient(a, tf.constant([1.0, 2.0]), b.inverse())[:2],
    ]


def follows_variable(tf):
    scale = tf.Variable([1.0, 2.0])
    operator = make(tf, "Diag", scale)
    scale.assign([3.0, 4.0])
    with tf.GradientTape() as tape:
        value = operator.log_abs_determinant()
    return value, tape.gradient(value, operator.trainable_variables), sorted(operator.parameters)


def subclass(tf):
    class Reversal(tf.linalg.LinearOperator):
        def _shape(self):
            return tf.TensorShape([2, 2])

        def _matmul(self, x, adjoint=False, adjoint_arg=False):
            return 2 * x[::-1]

    return Reversal(tf.float32).to_dense(), Reversal(tf.float32).solve(SPD)


def unknown_sizes(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, None])], autograph=False)
    def function(x):
        parts = [make(tf, "FullMatrix", x, is_square=True), make(tf, "Diag", x[0])]
        wholes = [make(tf, kind, parts) for kind in ("Kronecker", "BlockDiag", "Composition")]
        return [(whole.to_dense(), whole.shape_tensor()) for whole in wholes]

    return function(SPD)


CASES = [
    *[Program(kind, lambda tf, kind=kind: behaviour(tf, kind), tol=1e-4) for kind in ARGUMENTS],
    Program("common-methods", common_methods),
    Program("follows-variable", follows_variable, traced=False),
    Program("subclass", subclass),
    Program("unknown-sizes", unknown_sizes, traced=False),
    Program("singular", lambda tf: make(tf, "FullMatrix", tf.ones([2, 2])).assert_non_singular()),
    Program("wrong-size", lambda tf: make(tf, "Diag", [1.0]).matmul(SPD)),
    Program("false-hint", lambda tf: make(tf, "Diag", [1.0], is_self_adjoint=False)),
]
