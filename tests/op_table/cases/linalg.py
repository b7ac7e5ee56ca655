import numpy as np

from tests.op_table.case import OpCase, Program, f32, normal
from tests.op_table.cases.arithmetic import NAN, C, each, gradients

A, Z = normal(2, 3, 3) + 3 * np.eye(3, dtype="f"), normal(3, 3, dtype=C) + 3 * np.eye(3, dtype=C)
SPD, HERMITIAN = A @ A.swapaxes(1, 2), Z @ Z.conj().T
RHS, Z_RHS, TALL, WIDE = normal(2, 3, 2), normal(3, 2, dtype=C), normal(4, 2), normal(2, 4)
SINGULAR, RIDGE = f32([[1, 2], [2, 4]]), np.float64(0.3)
BANDS = f32([[1, 2, 9], [5, 6, 7], [9, 1, -2]])
FUNCTIONS = "MatrixInverse MatrixDeterminant LogMatrixDeterminant MatrixSquareRoot"
SWITCHES = [
    {"lower": lower, "adjoint": adjoint} for lower in (True, False) for adjoint in (True, False)
]


def svd_parts(tf, x, **options):
    """What does not depend on the signs that the vectors happen to get."""
    s, u, v = tf.linalg.svd(x, **options)
    count = s.shape[-1]
    return s, abs(u[..., :count]), abs(v[..., :count]), u[..., :1] @ tf.linalg.adjoint(v[..., :1])


def weighted(tf, parts):
    return sum(tf.reduce_sum(tf.math.real(x * normal(*x.shape))) for x in parts)


def gradient_of(tf, function, x):
    return gradients(tf, lambda x: weighted(tf, function(x)), x)


def unsigned(tf, pair):
    return tf.math.real(pair[0]), abs(pair[1])


CASES = [
    *each(f"{FUNCTIONS} Qr", A),
    *each(f"{FUNCTIONS} MatrixLogarithm", Z, id="complex", tol=1e-4),
    *each("MatrixInverse MatrixDeterminant Cholesky", normal(2, 0, 0), id="empty", grad=0),
    *each("MatrixInverse MatrixDeterminant Cholesky Lu", TALL, id="not-square"),
    *each("MatrixInverse Lu", SINGULAR, id="singular"),
    OpCase(
        "MatrixDeterminant", np.stack([SINGULAR, SINGULAR * 0, A[0, :2, :2]]), id="singular", grad=1
    ),
    OpCase("MatrixDeterminant", SINGULAR * C(1 + 2j), id="singular-complex", grad=1),
    OpCase("LogMatrixDeterminant", SINGULAR, id="singular", grad=0),
    OpCase("MatrixInverse", Z, id="adjoint", attrs={"adjoint": True}),
    OpCase("Cholesky", SPD, grad=0),
    OpCase("Cholesky", HERMITIAN, id="complex", grad=0),
    OpCase("Cholesky", np.stack([-SPD[0], SPD[1]]), id="indefinite", grad=0),
    OpCase("CholeskyGrad", np.linalg.cholesky(SPD), A),
    OpCase("Lu", normal(2, 3, 3)),
    *[OpCase("Qr", x, id=str(x.shape)) for x in (TALL, WIDE)],
    OpCase("Qr", TALL, id="full", attrs={"full_matrices": True}, grad=0),
    OpCase("Qr", Z_RHS, id="complex"),
    OpCase("MatrixSolve", A, RHS),
    OpCase("MatrixSolve", Z, Z_RHS, id="adjoint", attrs={"adjoint": True}),
    OpCase("MatrixSolve", SINGULAR, WIDE, id="singular"),
    *each("MatrixSolve MatrixTriangularSolve", A[0], TALL, id="mismatch"),
    *[
        OpCase("MatrixTriangularSolve", Z, Z_RHS, id=str(i), attrs=a)
        for i, a in enumerate(SWITCHES)
    ],
    *[
        OpCase("BandedTriangularSolve", BANDS[:2], RHS, id=str(i), attrs=a)
        for i, a in enumerate(SWITCHES)
    ],
    OpCase("MatrixTriangularSolve", A[0], RHS, id="broadcast"),
    OpCase(
        "MatrixTriangularSolve",
        np.eye(70, dtype="f") + normal(70, 70) / 50,
        normal(70, 1),
        id="blocks",
        grad=0,
    ),
    OpCase("MatrixSolveLs", TALL, normal(4, 1), RIDGE, id="tall"),
    OpCase("MatrixSolveLs", WIDE, normal(2, 1), RIDGE, id="wide"),
    OpCase("MatrixSolveLs", Z_RHS, Z, RIDGE, id="complex"),
    OpCase("MatrixSolveLs", WIDE, normal(2, 1), RIDGE, id="slow", attrs={"fast": False}),
    OpCase("MatrixSolveLs", SINGULAR, WIDE, RIDGE, id="deficient", attrs={"fast": False}, grad=0),
    OpCase("TridiagonalSolve", BANDS, RHS[0]),
    OpCase("TridiagonalSolve", BANDS + Z, Z_RHS, id="complex"),
    OpCase("TridiagonalMatMul", *[normal(1, 3, dtype=C, seed=i) for i in range(3)], Z_RHS),
    Program(
        "svd",
        lambda tf: [
            [
                svd_parts(tf, x, full_matrices=full)
                for x in (A, TALL, WIDE, Z_RHS)
                for full in (False, True)
            ],
            tf.linalg.svd(A, compute_uv=False),
            tf.linalg.svd(f32([[NAN, 1], [0, 1]]), compute_uv=False),
        ],
        covers="Svd",
    ),
    Program(
        "svd-gradients",
        lambda tf: [
            [gradient_of(tf, lambda x: svd_parts(tf, x), x) for x in (A, TALL, WIDE, Z_RHS)],
            gradient_of(tf, lambda x: svd_parts(tf, x, full_matrices=True), RHS),
            gradient_of(tf, lambda x: [tf.linalg.svd(x, compute_uv=False)], TALL),
        ],
        tol=2e-4,
    ),
    Program(
        "eigh",
        lambda tf: [
            [gradient_of(tf, lambda x: unsigned(tf, tf.linalg.eigh(x)), x) for x in (A, HERMITIAN)],
            gradient_of(tf, lambda x: [tf.linalg.eigvalsh(x)], SPD),
            tf.compat.v1.self_adjoint_eigvals(A),
        ],
        covers="SelfAdjointEigV2",
        tol=2e-4,
    ),
    Program(
        "eig",
        lambda tf: [
            [gradient_of(tf, lambda x: unsigned(tf, tf.eig(x)), x) for x in (A[0, :2, :2], Z)],
            gradient_of(tf, lambda x: [tf.eigvals(x)], Z),
            tf.sort(abs(tf.linalg.eigvals(SPD + A))),
            abs(tf.linalg.eig(Z)[1]),
        ],
        covers="Eig",
        tol=2e-4,
    ),
    Program(
        "eigh_tridiagonal",
        lambda tf: [
            tf.linalg.eigh_tridiagonal(BANDS[1], BANDS[0, :2], select=select, select_range=limits)
            for select, limits in (("a", None), ("i", (1, 2)))
        ],
        tol=1e-4,
    ),
    Program(
        "cholesky",
        lambda tf: [
            [gradient_of(tf, lambda x: [tf.linalg.cholesky(x)], x) for x in (SPD, HERMITIAN)],
            tf.linalg.cholesky_solve(tf.linalg.cholesky(SPD), RHS),
            gradients(tf, tf.linalg.logdet, SPD),
        ],
    ),
    Program(
        "functions",
        lambda tf: [
            gradient_of(tf, lambda x: [tf.linalg.expm(x)], A / 3),
            tf.linalg.expm(Z / 3),
            tf.linalg.logm(Z),
            tf.linalg.sqrtm(A),
            tf.matrix_square_root(SPD),
            tf.linalg.inv(A),
            tf.linalg.det(A),
            tf.linalg.slogdet(-A),
            tf.linalg.qr(TALL).r,
        ],
        covers="MatrixExponential",
        tol=1e-4,
    ),
    Program(
        "solvers",
        lambda tf: [
            tf.linalg.solve(A, RHS),
            tf.linalg.triangular_solve(A, RHS, lower=False),
            tf.linalg.lstsq(RHS, A, 0.1),
            tf.linalg.banded_triangular_solve(BANDS[:1], RHS[0]),
            tf.linalg.pinv(RHS),
            tf.linalg.pinv(SINGULAR),
            tf.linalg.matrix_rank(SINGULAR),
            tf.linalg.matrix_rank(A, tol=2.5),
        ],
    ),
    Program(
        "lu",
        lambda tf: [
            [
                tf.linalg.lu_reconstruct(*pair),
                tf.linalg.lu_solve(*pair, RHS),
                tf.linalg.lu_matrix_inverse(*pair),
            ]
            for pair in (tf.linalg.lu(A[:, [1, 2, 0]]), tf.linalg.lu(A[0, ::-1]))
        ],
    ),
    Program(
        "tridiagonal",
        lambda tf: [
            tf.linalg.tridiagonal_solve(tf.constant(BANDS), tf.constant(A[0, 0])),
            tf.linalg.tridiagonal_solve(tf.constant(A), tf.constant(RHS), "matrix"),
            tf.linalg.tridiagonal_solve(
                [*map(tf.constant, (BANDS[0, :2], BANDS[1], BANDS[2, 1:]))],
                tf.constant(RHS[0].T),
                "sequence",
                True,
            ),
            tf.linalg.tridiagonal_matmul(BANDS, RHS[0]),
            tf.linalg.tridiagonal_matmul(A, RHS, "matrix"),
            tf.linalg.tridiagonal_matmul(list(BANDS), RHS[0], "sequence"),
        ],
    ),
    Program(
        "norms",
        lambda tf: [
            [
                tf.norm(x, order, axis)
                for x in (RHS, Z)
                for order in ("euclidean", 1, 2, np.inf)
                for axis in (None, -1, (1, 0))
            ],
            tf.norm(RHS, 3, 1, True),
            tf.linalg.norm(RHS, "fro", [-2, -1]),
            tf.norm(RHS, 2, (0, 2), True),
            tf.linalg.normalize(RHS, axis=1),
            tf.compat.v1.norm(RHS, keep_dims=True),
        ],
    ),
    Program("bad-norm", lambda tf: tf.norm(RHS, "fro")),
]
