import itertools

import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, integers, normal
from tests.op_table.cases.arithmetic import C, each

FLIPS = list(itertools.product((False, True), repeat=2))
EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 2)],
    "bij,bkj->kbi": [(2, 1, 3), (2, 2, 3)],
    "i,j->ij": [(2,), (3,)],
    "i,i->": [(3,), (3,)],
    ",i->i": [(), (3,)],
    "ij,kl->i": [(2, 3), (2, 2)],
    "iij,j->i": [(2, 2, 3), (3,)],
    "...ij,...jk->...ik": [(2, 1, 2, 3), (2, 3, 1)],
    "...c,cd->...d": [(2, 2, 3), (3, 2)],
    "i...j,...jk->k...": [(2, 1, 3), (2, 2, 3, 2)],
    "ab,bc->ac": [(2, 0), (0, 2)],
    "xy,yz->xz": [(2, 1), (3, 2)],
    "ii->": [(3, 3)],
    "i->ii": [(3,)],
    "ijk->kj": [(2, 3, 2)],
    "a...b->b...": [(2, 3, 2)],
    "...i->i": [(2, 3)],
}
A, B, BATCH, Z = normal(2, 3), normal(3, 2), normal(2, 2, 3), normal(2, 2, 2, dtype=C)


def product(op, flips, left, right, dtype=np.float32):
    names = ("transpose_a", "transpose_b") if op == "MatMul" else ("adj_x", "adj_y")
    a = normal(*left, *(2, 3)[:: -1 if flips[0] else 1], dtype=dtype)
    b = normal(*right, *(3, 1)[:: -1 if flips[1] else 1], dtype=dtype)
    label = f"{flips}{left}{right}{np.dtype(dtype).name}".replace(" ", "")
    return OpCase(
        op, a, b, id=label, attrs=dict(zip(names, flips, strict=True)), grad=1 + (not any(flips))
    )


def without_shapes(tf, function, *values):
    specs = [tf.TensorSpec(None) for _ in values]
    return tf.function(lambda *inputs: function(*inputs), specs, autograph=False)(*values)


CASES = [
    *[product("MatMul", flips, (), (), dtype) for flips in FLIPS for dtype in (np.float32, C)],
    *[
        product("BatchMatMulV2", flips, left, right, C)
        for flips in FLIPS
        for left, right in (((2, 1), (2,)), ((2,), ()), ((), (2,)))
    ],
    product("BatchMatMulV2", (False, False), (2, 2), ()),
    product("BatchMatMulV2", (False, False), (0,), ()),
    product("BatchMatMul", (True, False), (2,), (2,)),
    product("BatchMatMul", (False, False), (2,), (1,)),
    *[product("MatMul", (False, False), (), (), dtype) for dtype in (np.float16, bfloat16)],
    OpCase("MatMul", integers(-5, 5, 2, 3), integers(-5, 5, 3, 2), id="int"),
    *each("MatMul BatchMatMulV2", normal(2, 0), normal(0, 2), id="empty"),
    *each("MatMul BatchMatMulV2", A, A, id="mismatch"),
    *each("MatMul BatchMatMulV2", A, normal(3), id="vector"),
    OpCase("BatchMatMulV3", BATCH, B, attrs={"Tout": "float32"}),
    OpCase(
        "BatchMatMulV3", *[np.int8([[100, 100], [-7, 3]])] * 2, id="bytes", attrs={"Tout": "int32"}
    ),
    OpCase("SparseMatMul", A, A, attrs={"transpose_a": True}),
    OpCase("Cross", A, normal(2, 3, seed=1)),
    *[
        OpCase(
            "Einsum",
            [normal(*s, seed=i) for i, s in enumerate(shapes)],
            id=text,
            attrs={"equation": text},
        )
        for text, shapes in EQUATIONS.items()
    ],
    OpCase("Einsum", [Z, Z[0]], id="complex", attrs={"equation": "bij,jk->bik"}),
    Program(
        "matmul",
        lambda tf: [
            tf.matmul(A, B),
            tf.matmul(A, A, transpose_b=True),
            tf.matmul(BATCH, B),
            tf.matmul([[1]], [[2]]),
            tf.matmul(Z, Z, transpose_a=True, adjoint_b=True),
            tf.matmul(Z[0], Z[1], adjoint_a=True),
            tf.matmul(np.int8([[100]]), np.int8([[100]]), output_type=tf.int32),
            tf.linalg.matvec(BATCH, B[:, 0]),
            tf.linalg.matvec(Z, Z[0], adjoint_a=True),
            tf.linalg.matrix_transpose(BATCH),
            tf.linalg.adjoint(Z),
            tf.linalg.cross(A, A[::-1]),
            tf.compat.v1.sparse_matmul(A, B, a_is_sparse=True),
            tf.compat.v1.linalg.transpose(A),
        ],
    ),
    Program(
        "tensordot",
        lambda tf: [
            tf.tensordot(BATCH, B, 1),
            tf.tensordot(A[0], B, 0),
            tf.tensordot(BATCH, A, 2),
            tf.tensordot(BATCH, B, [[0, -1], [1, 0]]),
            tf.linalg.tensordot(A, B, [0, 1]),
            tf.tensordot(A, B, tf.constant([[1], [0]])),
        ],
    ),
    Program(
        "einsum",
        lambda tf: [
            tf.einsum("ij,jk", A, B),
            tf.einsum("ba", A),
            tf.linalg.einsum("... j, jk -> ... k", BATCH, B),
            tf.einsum("ij,jk,kl->il", A, B, A),
            tf.einsum("...j,jk,kl,l", BATCH, B, A, A[0]),
            tf.einsum("ij,ij,ij->j", A, A, A, optimize="optimal"),
            tf.einsum("i,j,k->kji", *B),
        ],
    ),
    Program("einsum-of-too-few", lambda tf: tf.einsum("ij,jk->ik", A)),
    Program(
        "unknown-ranks",
        lambda tf: [
            without_shapes(tf, tf.matmul, BATCH, B),
            without_shapes(tf, tf.linalg.matrix_transpose, BATCH),
            without_shapes(tf, lambda a, b: tf.tensordot(a, b, [[-1], [0]]), BATCH, B),
            without_shapes(tf, lambda a, b: tf.einsum("...j,jk,lk->...l", a, b, b), BATCH, B),
        ],
        traced=False,
    ),
]
